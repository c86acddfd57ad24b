import { Anchor, Group, Text } from "@mantine/core";
import { IconPlayerPlay } from "@tabler/icons-react";
import { Link } from "wouter";
import { statusOf, targetsOf } from "@/runs/ownStatus";
import { inWords } from "@/runs/parameters";
import { StatusBadge } from "@/runs/StatusBadge";
import { Targets } from "@/runs/Targets";
import type { Running } from "@/runs/useRun";
import { linkTo } from "@/shell/links";
import { moment } from "@/ui/format";
import { Empty, Failure, Loaded, Notices } from "@/ui/states";

type Props = { flow: string; running: Running };

export function RunFacts({ flow, running: { run, state, link } }: Props) {
  const status = state ? statusOf(state, flow) : run?.name === flow && run.status;
  return (
    <Group gap="xs" flex={1} wrap="nowrap" role="status">
      {status && <StatusBadge status={status} />}
      <Text size="xs" c="dimmed" flex={1} truncate>
        {run &&
          [run.partition, ...inWords(run.parameters), `Started ${moment(run.started)}`].filter(Boolean).join(" · ")}
        {run?.name && run.name !== flow && (
          <>
            , as part of{" "}
            <Anchor component={Link} href={linkTo("sequences", run.name, { run: run.id })} inherit>
              {run.name}
            </Anchor>
            {run.status === "failed" && status !== "failed" && ", which failed at another step"}
          </>
        )}
      </Text>
      {link && (
        <Anchor href={link} target="_blank" rel="noreferrer" size="xs">
          Open in Dagster
        </Anchor>
      )}
    </Group>
  );
}

export function LastRun({ flow, running }: Props) {
  if (running.hasNeverRun) return <Empty icon={IconPlayerPlay} title="This flow has not run yet" />;
  return (
    <Loaded query={running.query}>
      {(state) => {
        const own = targetsOf(state, flow);
        // What a sequence says of itself matters here only if it kept this flow from its work.
        const isConcerned = state.run.name === flow || !["succeeded", "failed"].includes(statusOf(state, flow));
        return (
          <>
            {isConcerned && <Failure error={state.error_parts} />}
            {isConcerned && <Notices notices={state.notices_parts} />}
            {own.length > 0 && <Targets targets={own} isOfOneFlow />}
          </>
        );
      }}
    </Loaded>
  );
}
