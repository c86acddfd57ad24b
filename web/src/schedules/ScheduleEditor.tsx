import { Alert, Group, NativeSelect, Select, Stack, Text, TextInput } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { IconClockOff } from "@tabler/icons-react";
import { keepPreviousData } from "@tanstack/react-query";
import { useState } from "react";
import { api, type Schemas } from "@/api/client";
import { Message } from "@/ui/Message";
import { Failure } from "@/ui/states";
import { type Choice, choiceOf, cronOf, DAYS, PRESETS, type Preset, USUAL, WEEKDAYS } from "./presets";

export type Timing = Schemas["Timing"];

const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const ZONES = [OWN_ZONE, "UTC", ...Intl.supportedValuesOf("timeZone")];
const REPEATS = [
  { value: "never", label: "Never" },
  ...Object.entries(PRESETS).map(([value, { label }]) => ({ value, label })),
  { value: "custom", label: "By a cron expression" },
];

export function ScheduleEditor({ value, onChange }: { value: Timing | null; onChange: (next: Timing | null) => void }) {
  // An expression that is being typed may pass through a preset.
  const [isCustom, setCustom] = useState(false);
  const choice = value && !isCustom ? choiceOf(value.cron) : undefined;
  const setCron = (cron: string) => onChange({ cron, timezone: value?.timezone ?? OWN_ZONE });
  const choose = (change: Partial<Choice>) => setCron(cronOf({ preset: "daily", ...USUAL, ...choice, ...change }));
  const pattern = choice ? PRESETS[choice.preset].pattern : "";
  function repeat(chosen: string) {
    setCustom(chosen === "custom");
    if (chosen === "never") onChange(null);
    else if (chosen !== "custom") choose({ preset: chosen as Preset });
    else if (!value) choose({});
  }
  return (
    <Stack gap="sm">
      <Group gap="xs" grow align="start">
        <NativeSelect
          label="Repeat"
          data={REPEATS}
          value={value ? (choice?.preset ?? "custom") : "never"}
          onChange={({ target }) => repeat(target.value)}
        />
        {choice && pattern.includes("H") && <Time value={choice.time} onChange={(time) => choose({ time })} />}
      </Group>
      {pattern.includes("W") && (
        <NativeSelect
          label="Weekday"
          data={WEEKDAYS.map((label, index) => ({ value: String(index), label }))}
          value={choice?.weekday}
          onChange={({ target }) => choose({ weekday: target.value })}
        />
      )}
      {pattern.includes("D") && (
        <NativeSelect
          label="Day of the month"
          data={DAYS}
          value={choice?.day}
          onChange={({ target }) => choose({ day: target.value })}
        />
      )}
      {value && !choice && (
        <TextInput
          label="Cron expression"
          description="Minute, hour, day, month and weekday."
          spellCheck={false}
          styles={{ input: { fontFamily: "var(--mantine-font-family-monospace)" } }}
          value={value.cron}
          onChange={({ target }) => {
            setCustom(true);
            setCron(target.value);
          }}
        />
      )}
      {value && (
        <>
          <Select
            label="Time zone"
            searchable
            selectFirstOptionOnChange
            allowDeselect={false}
            nothingFoundMessage="No such zone"
            data={[...new Set([value.timezone, ...ZONES])]}
            value={value.timezone}
            onFocus={({ target }) => target.select()}
            onChange={(timezone) => timezone && onChange({ ...value, timezone })}
          />
          <NextRuns {...value} />
        </>
      )}
    </Stack>
  );
}

/** A time field is empty while it is half typed. */
function Time({ value, onChange }: { value: string; onChange: (time: string) => void }) {
  const [isPartial, setPartial] = useState(false);
  return (
    <TextInput
      label="At"
      type="time"
      value={isPartial ? "" : value}
      onBlur={() => setPartial(false)}
      onChange={({ target }) => {
        setPartial(!target.value);
        if (target.value) onChange(target.value);
      }}
    />
  );
}

function NextRuns({ cron: typed, timezone }: Timing) {
  const [cron] = useDebouncedValue(typed, 300);
  const query = { params: { query: { cron, timezone } } };
  const { data, error } = api.useQuery("get", "/api/timetable", query, { placeholderData: keepPreviousData });
  if (error) return <Failure error={error} />;
  return (
    <>
      <div>
        <Text size="xs" fw={500} mb={2}>
          Next runs, in that zone
        </Text>
        <Stack role="list" aria-label="Next runs" gap={0} mih={100} c="dimmed">
          {data?.next_runs.map((iso) => (
            <Group
              role="listitem"
              key={iso}
              justify="space-between"
              fz="xs"
              h={20}
              style={{ fontVariantNumeric: "tabular-nums" }}
            >
              {/* The text has the zone's own clock, which a Date would turn into the browser's. */}
              <span>{new Date(`${iso.slice(0, 10)}T12:00`).toLocaleDateString(undefined, { dateStyle: "full" })}</span>
              <span>{iso.slice(11, 16)}</span>
            </Group>
          ))}
        </Stack>
      </div>
      {whyStalled(data) && (
        <Alert color="yellow" role="status" p="xs" icon={<IconClockOff />} styles={{ message: { fontSize: 12 } }}>
          <Message text={whyStalled(data) ?? ""} />
        </Alert>
      )}
    </>
  );
}

const NO_SCHEDULER =
  "No scheduler is running, so scheduled runs will not start. It starts with the server, unless that leaves Dagster out. Ask whoever runs the server.";

export const whyStalled = (timetable?: Schemas["Timetable"] | null) =>
  timetable?.load_fault_parts ?? (timetable?.scheduler_is_alive === false ? NO_SCHEDULER : undefined);
