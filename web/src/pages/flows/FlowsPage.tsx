import { Anchor, Badge, Button, Table, Text } from "@mantine/core";
import { IconPlus, IconRoute } from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "wouter";
import { readable } from "@/api/address";
import { api, type Schemas } from "@/api/client";
import { useCan } from "@/api/session";
import { linkTo, useSubject } from "@/shell/links";
import { RoleOn } from "@/shell/RoleOn";
import { Filter } from "@/tree/Filter";
import { showDialog } from "@/ui/Dialog";
import { counted } from "@/ui/format";
import { ListPage } from "@/ui/page";
import { References } from "@/ui/References";
import { Empty, Loaded } from "@/ui/states";
import { plain } from "@/ui/wording";
import { Designer } from "./Designer";
import { NewFlowDialog } from "./dialogs";
import { isUnsaved, useSessions } from "./state/sessions";

type Flow = Schemas["FlowSummary"];

const MOST_TARGETS = 3;
const PAGE = 100;

export default function FlowsPage() {
  const name = useSubject();
  return name ? (
    <RoleOn kind="flow" name={name}>
      <Designer key={name} name={name} />
    </RoleOn>
  ) : (
    <Flows />
  );
}

function Flows() {
  const can = useCan();
  const [filter, setFilter] = useState("");
  const fits = (flow: Flow) =>
    [flow.name, flow.description, ...flow.writes.map(readable)]
      .join("\n")
      .toLowerCase()
      .includes(filter.trim().toLowerCase());
  const actions = (
    <>
      <div style={{ width: 220 }}>
        <Filter label="Filter flows" value={filter} onChange={setFilter} />
      </div>
      {can("editor") && (
        <Button leftSection={<IconPlus />} onClick={() => showDialog(NewFlowDialog, {})}>
          New flow
        </Button>
      )}
    </>
  );
  return (
    <ListPage
      title="Flows"
      about="A flow reads datasets, changes them step by step, and writes the results."
      actions={actions}
    >
      <Loaded query={api.useQuery("get", "/api/flows")}>
        {(all) =>
          all.some(fits) ? (
            <FlowTable flows={all.filter(fits)} />
          ) : (
            <Empty icon={IconRoute} title={all.length ? "No flow matches" : "No flows yet"}>
              {!all.length &&
                can("editor") &&
                "Make a new one, or select datasets in the catalog and add them to a flow."}
            </Empty>
          )
        }
      </Loaded>
    </ListPage>
  );
}

function FlowTable({ flows }: { flows: Flow[] }) {
  const sessions = useSessions();
  const [most, setMost] = useState(PAGE);
  return (
    <Table layout="fixed">
      <Table.Thead>
        <Table.Tr>
          <Table.Th>Flow</Table.Th>
          <Table.Th w="38%">Writes</Table.Th>
          <Table.Th w={110} aria-label="State" />
        </Table.Tr>
      </Table.Thead>
      <Table.Tbody>
        {flows.slice(0, most).map(({ name, description, writes, error_parts: error, is_unfinished }) => (
          <Table.Tr key={name}>
            <Table.Td className="clipped">
              <Anchor component={Link} href={linkTo("flows", name)} fw={500}>
                {name}
              </Anchor>
              <Text
                size="xs"
                c={error ? "var(--mantine-color-red-light-color)" : "dimmed"}
                truncate
                title={error ? plain(error) : undefined}
              >
                {error ? plain(error) : description}
              </Text>
            </Table.Td>
            <Table.Td fz="xs" style={{ overflowWrap: "anywhere" }}>
              {writes.slice(0, MOST_TARGETS).map((target) => (
                <div key={target}>
                  <References ids={[target]} />
                </div>
              ))}
              {writes.length > MOST_TARGETS && `and ${writes.length - MOST_TARGETS} more`}
            </Table.Td>
            <Table.Td ta="right">
              {isUnsaved(sessions.get(name)) ? (
                <Badge color="yellow">Unsaved</Badge>
              ) : error ? (
                <Badge color="red">Broken</Badge>
              ) : (
                is_unfinished && <Badge color="gray">Unfinished</Badge>
              )}
            </Table.Td>
          </Table.Tr>
        ))}
      </Table.Tbody>
      {flows.length > most && (
        <Table.Caption>
          <Button variant="subtle" onClick={() => setMost(most + PAGE)}>
            Show more of {counted(flows.length, "flow")}
          </Button>
        </Table.Caption>
      )}
    </Table>
  );
}
