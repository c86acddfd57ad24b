import { Switch } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { change, http, type Schemas } from "@/api/client";
import { useCan } from "@/api/session";
import { inWords } from "@/schedules/presets";
import { whyStalled } from "@/schedules/ScheduleEditor";
import { tellFailure } from "@/ui/tell";

export type Sequence = Schemas["SequenceSummary"];

/** A sequence's schedule in words, with the switch that pauses it. */
export function Schedule({ sequence: { name, settings, is_paused } }: { sequence: Sequence }) {
  const can = useCan();
  const pause = useMutation({
    mutationFn: (paused: boolean) =>
      change(http.PUT("/api/sequences/{name}/pause", { params: { path: { name } }, body: { is_paused: paused } })),
    onError: tellFailure,
  });
  const schedule = settings?.schedule;
  if (!schedule) return null;
  const words = `${inWords(schedule.cron)} (${schedule.timezone})`;
  if (!can("editor")) return words;
  return (
    <Switch
      size="xs"
      wrapperProps={{ title: is_paused ? "Resume the schedule" : "Pause the schedule" }}
      aria-label={`Run ${name} on its schedule`}
      label={words}
      styles={{ label: { fontSize: 13 } }}
      checked={!(pause.isPending ? pause.variables : is_paused)}
      onChange={({ target }) => pause.mutate(!target.checked)}
    />
  );
}

/** Why the schedules of these sequences will not start. */
/** All sequences have one scheduler. */
export const scheduleNotices = (sequences: Sequence[]) =>
  sequences
    .map(({ timetable, is_paused }) => (is_paused ? undefined : whyStalled(timetable)))
    .filter((why) => why !== undefined)
    .slice(0, 1);
