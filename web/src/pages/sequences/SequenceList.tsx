import { Anchor, Badge, Button, Group, Table, Text } from "@mantine/core";
import { IconListNumbers, IconPlus, IconTransfer } from "@tabler/icons-react";
import { Link } from "wouter";
import { readable } from "@/api/address";
import { api } from "@/api/client";
import { useCan } from "@/api/session";
import { StatusBadge } from "@/runs/StatusBadge";
import { linkTo } from "@/shell/links";
import { counted, moment } from "@/ui/format";
import { ListPage } from "@/ui/page";
import { Empty, Loaded, Notices } from "@/ui/states";
import { plain } from "@/ui/wording";
import { triggerInWords } from "./RunSettings";
import { Schedule, type Sequence, scheduleNotices } from "./Schedule";

export const ABOUT = "A sequence runs flows in order, when you ask or on a schedule.";

export function SequenceList() {
  const can = useCan();
  const sequences = api.useQuery("get", "/api/sequences", undefined, { refetchInterval: 5000, staleTime: 0 });
  const actions = can("editor") && (
    <>
      <Button component={Link} href="/migrate" variant="default" leftSection={<IconTransfer />}>
        Migrate
      </Button>
      <Button component={Link} href="/sequences?add" leftSection={<IconPlus />}>
        New sequence
      </Button>
    </>
  );
  return (
    <ListPage title="Sequences" about={ABOUT} actions={actions}>
      <Loaded query={sequences}>
        {(all) =>
          all.length ? (
            <>
              <Notices notices={scheduleNotices(all)} />
              <Table layout="fixed">
                <Table.Thead>
                  <Table.Tr>
                    <Table.Th>Name</Table.Th>
                    <Table.Th w={290}>Schedule</Table.Th>
                    <Table.Th w={180}>Next run</Table.Th>
                    <Table.Th w={180}>Last run</Table.Th>
                  </Table.Tr>
                </Table.Thead>
                <Table.Tbody>
                  {all.map((sequence) => (
                    <Row key={sequence.name} sequence={sequence} />
                  ))}
                </Table.Tbody>
              </Table>
            </>
          ) : (
            <Empty icon={IconListNumbers} title="No sequences yet">
              {can("editor") && "Put flows in order in a new sequence, or migrate some datasets, which makes one."}
            </Empty>
          )
        }
      </Loaded>
    </ListPage>
  );
}

function Row({ sequence }: { sequence: Sequence }) {
  const { name, settings, error_parts: error, migration, order, is_paused, timetable, last_run } = sequence;
  const next = timetable?.load_fault_parts ? undefined : timetable?.next_runs[0];
  const about =
    settings?.description ?? (migration && `${migration.sources.map(readable).join(", ")} → ${readable(migration.to)}`);
  return (
    <Table.Tr>
      <Table.Td>
        <Group gap="xs" wrap="nowrap">
          <Anchor component={Link} href={linkTo("sequences", name)} fw={500} truncate>
            {name}
          </Anchor>
          {error && (
            <Badge color="red" flex="none">
              Broken
            </Badge>
          )}
        </Group>
        <Text size="xs" c="dimmed" truncate>
          {error ? plain(error) : [counted(order.length, "flow"), about].filter(Boolean).join(" · ")}
        </Text>
      </Table.Td>
      <Table.Td>
        {settings?.schedule ? (
          <Schedule sequence={sequence} />
        ) : (
          <Text c="dimmed" truncate>
            {triggerInWords(settings?.when) ?? "None"}
          </Text>
        )}
      </Table.Td>
      <Table.Td c="dimmed">{next && (is_paused ? "Paused" : moment(next))}</Table.Td>
      <Table.Td c="dimmed">
        {last_run ? (
          <>
            <StatusBadge status={last_run.status} />
            <Text size="xs">{moment(last_run.started)}</Text>
          </>
        ) : (
          "Never"
        )}
      </Table.Td>
    </Table.Tr>
  );
}
