import { Anchor, Group, Table, Text } from "@mantine/core";
import { IconShieldCheck } from "@tabler/icons-react";
import { memo, useMemo } from "react";
import { Link } from "wouter";
import { readable } from "@/api/address";
import { comparisonLink } from "@/pages/compare/sides";
import { number } from "@/ui/format";
import { LongTable } from "@/ui/LongTable";
import { Message, Offering, readSettingsOf } from "@/ui/Message";
import { References } from "@/ui/References";
import { Remarks } from "@/ui/Remarks";
import { Structure, tally } from "@/ui/Structure";
import { StatusBadge } from "./StatusBadge";
import type { RunTarget } from "./useRun";

const MOST_SOURCES = 8;

const nameOf = (target: RunTarget) => readable(target.dataset);
const lateness = (target: RunTarget) => (target.is_from_earlier ? 1 : 0);
const hasFailed = (target: RunTarget) => target.error_parts !== null;

interface TargetsProps {
  targets: RunTarget[];
  isOfOneFlow?: boolean;
  /** With it, each target can be compared with its source. */
  migration?: string;
}

/** Each target of a run, with its progress and its verification. */
export function Targets({ targets, isOfOneFlow, migration }: TargetsProps) {
  // A retry's own few would be lost among those of the earlier run.
  const ordered = useMemo(() => targets.toSorted((a, b) => lateness(a) - lateness(b)), [targets]);
  const head = (
    <>
      <Table.Th w={112} pr={0}>
        Status
      </Table.Th>
      <Table.Th>Target</Table.Th>
      <Table.Th className="wide">From</Table.Th>
      <Table.Th w={96} pl={0} ta="right">
        Rows
      </Table.Th>
      <Table.Th w={152}>Verification</Table.Th>
      {migration && <Table.Th w={80} pl={0} aria-label="Comparison" />}
    </>
  );
  return (
    <LongTable
      label="Targets"
      head={head}
      items={ordered}
      nameOf={nameOf}
      failing={["Only failed or skipped", hasFailed]}
    >
      {(target) => <Target target={target} namesFlow={!isOfOneFlow} migration={migration} />}
    </LongTable>
  );
}

const Target = memo(
  ({ target, namesFlow, migration }: { target: RunTarget; namesFlow: boolean; migration?: string }) => {
    const { dataset, phase, rows, sources, notices_parts: notices, error_parts: error, structure = [] } = target;
    const [source] = sources;
    const tallied =
      target.inserted != null &&
      (["inserted", "updated", "deleted"] as const).map((each) => `${number(target[each] ?? 0)} ${each}`).join(", ");
    return (
      <>
        <Table.Tr>
          <Table.Td pr={0}>
            <StatusBadge status={phase} />
          </Table.Td>
          <Table.Td fw={500} pr={0}>
            <References ids={[dataset]} />
          </Table.Td>
          <Table.Td className="wide" c="dimmed" style={{ "--mantine-color-anchor": "currentcolor" }}>
            <References ids={sources.slice(0, MOST_SOURCES)} isShort={sources.length > 1} />
            {sources.length > MOST_SOURCES && ` and ${number(sources.length - MOST_SOURCES)} more`}
          </Table.Td>
          <Table.Td pl={0} ta="right">
            {rows != null && (rows > 0 || phase === "ok") && number(rows)}
          </Table.Td>
          <Table.Td pr={0}>
            {phase === "ok" && (
              <Group gap={6} wrap="nowrap" c={target.verified ? "var(--mantine-color-teal-light-color)" : "dimmed"}>
                <IconShieldCheck />
                {target.verified ? "Values match" : "Count matches"}
              </Group>
            )}
          </Table.Td>
          {migration && (
            <Table.Td pl={0}>
              <Anchor component={Link} href={comparisonLink({ migration, right: dataset })} inherit>
                Compare
              </Anchor>
            </Table.Td>
          )}
        </Table.Tr>
        {(error || notices.length > 0 || tallied || structure.length > 0 || target.is_from_earlier) && (
          <Table.Tr>
            <Table.Td />
            <Table.Td colSpan={migration ? 5 : 4} pt={0}>
              {(target.is_from_earlier || (error && phase !== "failed")) && (
                <Text size="xs" c="dimmed">
                  <Message text={error ?? "Written by the earlier run."} />
                </Text>
              )}
              {tallied && (
                <Text size="xs" c="dimmed">
                  {tallied}
                </Text>
              )}
              <Offering offer={source !== undefined && sources.length === 1 && readSettingsOf(source)}>
                <Remarks error={phase === "failed" ? error : null} notices={notices} />
              </Offering>
              {structure.length > 0 && (
                <details open={structure.some((each) => each.outcome === "left out")}>
                  <Text component="summary" size="xs" c="dimmed" style={{ cursor: "pointer" }}>
                    Structure: {tally(structure)}
                  </Text>
                  <Structure of={dataset} structure={structure} />
                </details>
              )}
              {phase === "failed" && namesFlow && target.flow && (
                <Text size="xs" c="dimmed" mt={2}>
                  In the <References ids={[`flow:${target.flow}`]} />
                </Text>
              )}
            </Table.Td>
          </Table.Tr>
        )}
      </>
    );
  },
);
