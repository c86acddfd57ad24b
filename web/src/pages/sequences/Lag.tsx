import { Text } from "@mantine/core";
import { api, type Schemas } from "@/api/client";
import { bytes, moment } from "@/ui/format";
import { Notices } from "@/ui/states";

function inWords({ connection, slot, held, behind_since, is_begun }: Schemas["Lag"]): string {
  if (!is_begun) return `The next run begins to follow the log of ${connection}.`;
  const lag = behind_since
    ? `Behind ${connection}: changes since ${moment(behind_since)} wait for a run.`
    : `In step with the log of ${connection}.`;
  return slot ? `${lag} The slot ${slot} holds ${bytes(held ?? 0)}.` : lag;
}

/** How far a sequence is behind the logs that it follows. `after` changes when a run has ended. */
export function Lag({ name, follows, after }: { name: string; follows: boolean; after?: string | null }) {
  const { data: lags = [] } = api.useQuery(
    "get",
    "/api/sequences/{name}/lag",
    { params: { path: { name } }, after },
    { refetchInterval: ({ state }) => (state.data?.length ? 10_000 : false), placeholderData: (last) => last },
  );
  const sound = lags.filter((each) => !each.fault_parts);
  return (
    <>
      <Notices
        notices={lags.flatMap((each) => (each.fault_parts ? [[`${each.connection}: `, ...each.fault_parts]] : []))}
      />
      {sound.length > 0 && (
        <Text role="status" aria-label="Lag" size="sm" c="dimmed" px="md" py={6}>
          {[...sound.map(inWords), ...(follows ? ["It runs whenever the log has moved."] : [])].join(" ")}
        </Text>
      )}
    </>
  );
}
