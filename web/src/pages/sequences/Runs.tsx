import { Box, Button, Group, NavLink, Progress, Text, Title } from "@mantine/core";
import { IconArrowUpRight, IconPlayerPlay, IconPlayerStop, IconReload } from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "wouter";
import { useCan } from "@/api/session";
import { comparisonLink } from "@/pages/compare/sides";
import { statusOf, targetsOf } from "@/runs/ownStatus";
import { inWords } from "@/runs/parameters";
import { StatusBadge } from "@/runs/StatusBadge";
import { Targets } from "@/runs/Targets";
import { type Running, type RunState, type RunSummary, useRuns } from "@/runs/useRun";
import { linkTo, linkToLineage } from "@/shell/links";
import { onSingleClick } from "@/state/action";
import { counted, moment, number } from "@/ui/format";
import { Empty, Failure, Loaded, Loading, Notices } from "@/ui/states";
import { tellFailure } from "@/ui/tell";

const PAGE = 25;
const TRIGGERS: Record<RunSummary["trigger"], string> = {
  manual: "By hand",
  schedule: "Scheduled",
  changes: "On changes",
  files: "On arrival",
  upstream: "After its sources",
  automation: "Automatic",
  backfill: "Backfill",
  retry: "Retry",
};

interface Props {
  running: Running;
  /** Its own flows. A run of a sequence that holds it has others too. */
  flows: string[];
  isMigration: boolean;
  onRetry: () => void;
}

export function Runs({ name, ...props }: Props & { name: string }) {
  const { running } = props;
  if (running.hasNeverRun) {
    return (
      <Empty icon={IconPlayerPlay} title="No runs yet">
        Each run shows here, with the progress and the verification of every target.
      </Empty>
    );
  }
  return (
    <div className="row stacking">
      <div className="column">
        <Loaded query={running.query}>{(state) => <Run {...props} name={name} state={state} />}</Loaded>
      </div>
      <History name={name} shown={running.run} />
    </div>
  );
}

function Run({ name, state, running, flows, isMigration, onRetry }: Props & { name: string; state: RunState }) {
  const { run, notices_parts: notices, error_parts: error } = state;
  const isOwn = run.name === name;
  const targets = targetsOf(state, name, flows);
  const can = useCan();
  const written = targets.filter((each) => each.phase === "ok");
  const failed = targets.filter((each) => each.phase === "failed").length;
  const skipped = targets.filter((each) => each.phase === "skipped").length;
  const tally = [
    run.partition,
    ...inWords(run.parameters),
    `${number(written.length)} of ${counted(targets.length, "target")} written`,
    failed > 0 && `${number(failed)} failed`,
    skipped > 0 && `${number(skipped)} skipped`,
    counted(
      written.reduce((sum, each) => sum + (each.rows ?? 0), 0),
      "row",
    ),
    isOwn ? duration(run) : `as part of ${run.name}`,
  ];
  const compared = isMigration && run.is_over && can("reader") ? name : undefined;
  const shares = { teal: written.length, red: failed, gray: skipped };
  return (
    <>
      <div className="bar" style={{ minHeight: 48, borderBottom: 0 }}>
        <Group role="status" aria-label="Run" gap="sm" wrap="nowrap" flex={1} miw={0}>
          <StatusBadge status={statusOf(state, name, flows)} />
          <Text truncate>{targets.length > 0 && tally.filter(Boolean).join(" · ")}</Text>
        </Group>
        {compared && (
          <Button component={Link} href={comparisonLink({ migration: compared })} variant="subtle" color="gray">
            Compare all
          </Button>
        )}
        {run.is_over && run.name && written.length > 0 && (
          <Button
            component={Link}
            href={`${linkToLineage(`sequence:${run.name}`, run.id)}&view=summary`}
            variant="subtle"
            color="gray"
          >
            This run's lineage
          </Button>
        )}
        {running.link && (
          <Button
            component="a"
            href={running.link}
            target="_blank"
            variant="subtle"
            color="gray"
            rightSection={<IconArrowUpRight />}
          >
            Open in Dagster
          </Button>
        )}
        {can("editor") && !run.is_over && (
          <Button
            variant="default"
            leftSection={<IconPlayerStop />}
            disabled={run.status === "canceling"}
            onClick={onSingleClick(() => running.cancel.mutate(undefined, { onError: tellFailure }))}
          >
            Cancel
          </Button>
        )}
        {can("editor") && isOwn && run.is_over && running.isLatest && targets.some((each) => each.error_parts) && (
          <Button variant="light" leftSection={<IconReload />} loading={running.start.isPending} onClick={onRetry}>
            Retry failed
          </Button>
        )}
      </div>
      <Progress.Root size={3} radius={0} flex="none" transitionDuration={300} aria-hidden>
        {Object.entries(shares).map(([color, count]) => (
          <Progress.Section key={color} color={color} value={(100 * count) / (targets.length || 1)} />
        ))}
      </Progress.Root>
      <Notices notices={notices} />
      {error && (
        <Box p="md">
          <Failure error={error} />
        </Box>
      )}
      {targets.length > 0 ? (
        <Targets key={run.id} targets={targets} migration={compared} />
      ) : (
        !run.is_over && <Loading label="The run is starting" />
      )}
    </>
  );
}

function History({ name, shown }: { name: string; shown?: RunSummary }) {
  const [limit, setLimit] = useState(PAGE);
  const runs = useRuns(name, limit);
  return (
    <aside className="inspector" style={{ width: 300 }}>
      <div className="bar" style={{ minHeight: 51 }}>
        <Title order={2}>History</Title>
      </div>
      <Loaded query={runs}>
        {(all) => (
          <nav className="scroll" aria-label="History" style={{ padding: 6 }}>
            {all.map((run) => (
              <NavLink
                key={run.id}
                component={Link}
                href={linkTo("sequences", name, { run: run.id })}
                label={moment(run.started)}
                description={[
                  run.partition,
                  run.name === name ? TRIGGERS[run.trigger] : `Part of ${run.name}`,
                  run.full_refresh && "full refresh",
                  duration(run),
                ]
                  .filter(Boolean)
                  .join(" · ")}
                rightSection={<StatusBadge status={(run.id === shown?.id && run.name === name ? shown : run).status} />}
                active={run.id === shown?.id}
                aria-current={run.id === shown?.id ? "page" : undefined}
                noWrap
                bdrs={5}
                px={10}
                py={4}
              />
            ))}
            {all.length >= limit && (
              <Button variant="subtle" fullWidth mt={4} onClick={() => setLimit(limit + PAGE)}>
                Show older runs
              </Button>
            )}
          </nav>
        )}
      </Loaded>
    </aside>
  );
}

function duration({ started, ended }: RunSummary): string | undefined {
  if (!ended) return undefined;
  const seconds = (Date.parse(ended) - Date.parse(started)) / 1000;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}
