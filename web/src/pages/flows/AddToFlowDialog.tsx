import { Group, NativeSelect, Stack, Tabs, Text, TextInput } from "@mantine/core";
import { IconX } from "@tabler/icons-react";
import { useState } from "react";
import { navigate } from "wouter/use-browser-location";
import { nameOf, parentOf, readable } from "@/api/address";
import { api, http, type Schemas } from "@/api/client";
import { linkTo } from "@/shell/links";
import { type Closable, Dialog } from "@/ui/Dialog";
import { IconButton } from "@/ui/IconButton";
import { Reorderable } from "@/ui/Reorderable";
import { tell } from "@/ui/tell";
import { documentOf, freeName, nameFor, withNodes } from "./state/design";
import { createFlow, fetchSaved } from "./state/saving";
import { designIn, edit, follow, type Session, sessionOf } from "./state/sessions";

type Row = Schemas["AddedDataset"];
type Addition = Row["addition"];

const ADDITIONS: Record<Addition, [label: string, effect: string]> = {
  standalone: ["On its own", "feeds nothing yet."],
  prepared: ["To prepare", "gets a prepare step of its own."],
  union: ["In a union", "is stacked with the others, in this order."],
  join: ["In a join", "is joined to the others. The first keeps all its rows."],
  enriched: ["To be enriched", "receives columns from each enrichment."],
  enrichment: ["As enrichment", "gives its columns to those that are enriched."],
};
const OPTIONS = Object.entries(ADDITIONS).map(([value, [label]]) => ({ value, label }));

/** A new flow is saved at once. An existing one gets the nodes as an unsaved change, which can be undone. */
async function add(name: string, isNew: boolean, datasets: Row[]) {
  if (!isNew) follow(name, await fetchSaved(name));
  const document = isNew ? {} : documentOf(designIn(sessionOf(name) as Session));
  const { data } = await http.POST("/api/flow-additions", { body: { document, datasets } });
  const { nodes, notices_parts: notices } = data as Schemas["FlowProposal"];
  if (isNew) await createFlow(name, nodes);
  else {
    const completed = (known: typeof nodes) =>
      Object.fromEntries(Object.entries(nodes).map(([node, settings]) => [node, { ...known[node], ...settings }]));
    edit(name, (design) => withNodes(design, completed(design.nodes)));
  }
  if (notices.length) tell(`Added to ${name}.`, notices);
  navigate(linkTo("flows", name, { node: Object.keys(nodes).at(-1) ?? "" }));
}

export function AddToFlowDialog({ addresses, onClose }: Closable & { addresses: string[] }) {
  const flows = api.useQuery("get", "/api/flows").data?.map((each) => each.name) ?? [];
  const [rows, setRows] = useState(addresses.map((dataset): Row => ({ dataset, addition: "standalone" })));
  const [tab, setTab] = useState<string | null>("new");
  const [typed, setTyped] = useState<string>();
  const [chosen, setChosen] = useState<string>();
  const isNew = tab === "new";
  const proposed = freeName(flows, nameFor(addresses[0] ?? "").replace(/\W/g, "") || "flow");
  const name = isNew ? (typed ?? proposed) : (chosen ?? flows[0] ?? "");
  const used = [...new Set(rows.map((row) => row.addition))];
  return (
    <Dialog
      title="Add to a flow"
      verb="Add"
      size={600}
      disabled={!name}
      submit={() => add(name, isNew, rows)}
      onClose={onClose}
    >
      <Tabs value={tab} onChange={setTab} keepMounted={false}>
        <Tabs.List mb="sm">
          <Tabs.Tab value="new">New flow</Tabs.Tab>
          <Tabs.Tab value="existing" disabled={!flows.length}>
            Existing flow
          </Tabs.Tab>
        </Tabs.List>
        <Tabs.Panel value="new">
          <TextInput
            label="Name"
            data-autofocus
            autoComplete="off"
            value={name}
            onFocus={({ target }) => target.select()}
            onChange={({ target }) => setTyped(target.value)}
          />
        </Tabs.Panel>
        <Tabs.Panel value="existing">
          <NativeSelect label="Flow" data={flows} value={name} onChange={({ target }) => setChosen(target.value)} />
        </Tabs.Panel>
      </Tabs>
      {rows.length > 1 && (
        <Group gap="xs" pr={45} mb={-6}>
          <Text size="xs" fw={500} flex={1}>
            Datasets
          </Text>
          <Text size="xs" c="dimmed">
            Set all
          </Text>
          <NativeSelect
            w={160}
            aria-label="Set all"
            data={[{ value: "", label: "Mixed", disabled: true }, ...OPTIONS]}
            value={used.length === 1 ? used[0] : ""}
            onChange={({ target: { value } }) =>
              value && setRows(rows.map((row) => ({ ...row, addition: value as Addition })))
            }
          />
        </Group>
      )}
      <Datasets rows={rows} onChange={setRows} />
      <Stack gap={2}>
        {used.map((addition) => (
          <Text key={addition} size="xs" c="dimmed">
            A dataset {ADDITIONS[addition][0].toLowerCase()} {ADDITIONS[addition][1]}
          </Text>
        ))}
      </Stack>
    </Dialog>
  );
}

function Datasets({ rows, onChange }: { rows: Row[]; onChange: (rows: Row[]) => void }) {
  const reorder = (order: string[]) =>
    onChange(order.flatMap((dataset) => rows.filter((row) => row.dataset === dataset)));
  return (
    <Reorderable label="Datasets" items={rows.map((row) => row.dataset)} onChange={rows[1] && reorder}>
      {(dataset, index) => (
        <>
          <Text flex={1} truncate title={readable(dataset)}>
            {nameOf(dataset)}
            <Text span size="xs" c="dimmed" ml={8}>
              {readable(parentOf(dataset))}
            </Text>
          </Text>
          <NativeSelect
            w={160}
            aria-label={`How to add ${nameOf(dataset)}`}
            data={OPTIONS}
            value={rows[index]?.addition}
            onChange={({ target }) => onChange(rows.with(index, { dataset, addition: target.value as Addition }))}
          />
          {rows.length > 1 && (
            <IconButton
              label={`Leave out ${nameOf(dataset)}`}
              icon={IconX}
              onClick={() => onChange(rows.toSpliced(index, 1))}
            />
          )}
        </>
      )}
    </Reorderable>
  );
}
