import { Anchor, Badge, Group, Stack, Text, Title } from "@mantine/core";
import { IconAlertCircle, IconClock, IconColumnsOff } from "@tabler/icons-react";
import { Link } from "wouter";
import { addressOf, readable } from "@/api/address";
import { api, at } from "@/api/client";
import { useCan, useSession } from "@/api/session";
import { linkToLineage } from "@/shell/links";
import { ColumnTable } from "@/ui/ColumnTable";
import { showDialog } from "@/ui/Dialog";
import { bytes, moment, number } from "@/ui/format";
import { Message } from "@/ui/Message";
import { Facts } from "@/ui/page";
import { References } from "@/ui/References";
import { Empty, Loaded, Notices } from "@/ui/states";
import { isReadable } from "./commands";
import type { Dataset } from "./DatasetView";
import { DescriptionDialog } from "./dialogs/DescriptionDialog";

const COLORS: Record<string, string> = { written: "teal", passed: "teal", running: "indigo", warned: "yellow" };
const WITHHELD_COLUMNS =
  "Columns that a pivot may have named after values are left out, since a viewer does not see values.";

export function Information({ dataset }: { dataset: Dataset }) {
  const { entry, description, rows, read_by, written_by } = dataset;
  const can = useCan();
  const describe = can("editor", entry.address) && isReadable(entry) && (
    <Anchor component="button" inherit onClick={() => showDialog(DescriptionDialog, { address: entry.address })}>
      {description ? "Edit" : "Add a description"}
    </Anchor>
  );
  const flows = (ids: string[]) =>
    ids.length ? (
      <References ids={ids} />
    ) : (
      <Text span c="dimmed">
        No flow
      </Text>
    );
  return (
    <div className="row">
      <div className="column">
        <Notices notices={dataset.withholds_columns ? [WITHHELD_COLUMNS] : []} />
        <Columns dataset={dataset} />
      </div>
      <aside className="inspector">
        <Stack p="md" gap="sm" className="scroll">
          <Title order={2}>About</Title>
          <Facts
            facts={{
              Address: readable(entry.address),
              Description: (description || describe) && (
                <>
                  {description} {describe}
                </>
              ),
              Kind: entry.kind,
              Size: entry.size != null && bytes(entry.size),
              "Rows last seen": rows != null && number(rows),
              "Written by": !entry.is_container || written_by.length ? flows(written_by) : null,
              "Read by": flows(read_by),
            }}
          />
          {written_by.length > 0 && !entry.is_container && <LastRun address={entry.address} />}
        </Stack>
      </aside>
    </div>
  );
}

function Columns({ dataset: { entry, columns, withholds_columns, key, error_parts: error } }: { dataset: Dataset }) {
  if (error) {
    return <Empty icon={IconAlertCircle} color="red" title="Its columns could not be read" message={error} />;
  }
  if (entry.kind === "planned") {
    return (
      <Empty icon={IconClock} title="Not written yet">
        It appears when its flow first runs.
      </Empty>
    );
  }
  if (!columns.length && !withholds_columns)
    return <Empty icon={IconColumnsOff} title={`This ${entry.kind} has no columns of its own`} />;
  return (
    <ColumnTable
      columns={columns}
      about="Constraint"
      note={({ name, nullable }) => (
        <Group wrap="nowrap">
          {key.includes(name) ? <Badge>key</Badge> : !nullable && <Badge color="gray">not null</Badge>}
          <Anchor
            component={Link}
            href={linkToLineage(`${entry.address}#${addressOf([name])}`)}
            aria-label={`Lineage of ${name}`}
            size="xs"
            ml="auto"
          >
            Lineage
          </Anchor>
        </Group>
      )}
    />
  );
}

function LastRun({ address }: { address: string }) {
  const can = useCan();
  const hasDagster = useSession().data?.dagster;
  const query = api.useQuery("get", "/api/catalog/last-run", at(address), {
    refetchInterval: ({ state }) => state.data?.status === "running" && 3000,
  });
  return (
    <Stack gap={8} mt="sm">
      <Title order={2}>Last run</Title>
      <Loaded query={query}>
        {(run) =>
          run ? (
            <>
              <Group gap="xs">
                <Badge color={COLORS[run.status] ?? "red"}>{run.status}</Badge>
                <Text>{moment(run.at)}</Text>
                {hasDagster && can("reader") && (
                  <Anchor href={`/dagster/runs/${run.id}`} target="_blank" ml="auto">
                    Open in Dagster
                  </Anchor>
                )}
              </Group>
              {run.checks.length > 0 && (
                <Title order={2} mt="sm">
                  Checks
                </Title>
              )}
              {run.checks.map(({ name, result, text_parts: text }) => (
                <div key={name}>
                  <Group gap="xs">
                    <Badge color={COLORS[result] ?? "red"}>{result}</Badge>
                    {name}
                  </Group>
                  <Text size="xs" c="dimmed" mt={4} style={{ whiteSpace: "pre-line" }}>
                    <Message text={text ?? ""} />
                  </Text>
                </div>
              ))}
            </>
          ) : (
            <Text c="dimmed">No run has written it yet.</Text>
          )
        }
      </Loaded>
    </Stack>
  );
}
