import { Checkbox, NativeSelect, Text } from "@mantine/core";
import { useState } from "react";
import { navigate } from "wouter/use-browser-location";
import { api } from "@/api/client";
import type { Values } from "@/forms/schema";
import { escaped, freeName, nameFor } from "@/pages/flows/state/design";
import { extended } from "@/pages/flows/state/extending";
import { type NodeTypes, useFlowForms } from "@/pages/flows/state/nodeTypes";
import { createFlow, fetchSaved } from "@/pages/flows/state/saving";
import { designIn, edit, follow, type Session, sessionOf } from "@/pages/flows/state/sessions";
import { linkTo } from "@/shell/links";
import { type Closable, Dialog } from "@/ui/Dialog";
import type { Dataset } from "../DatasetView";
import type { Proposal } from "./rules";

/** Before the sink that writes the dataset, or after the source that reads it. It is an unsaved change. */
async function addTo(types: NodeTypes, flow: string, address: string, rules: Values[]) {
  follow(flow, await fetchSaved(flow));
  const design = designIn(sessionOf(flow) as Session);
  const [name, node] =
    Object.entries(design.nodes).find(([, each]) => each.dataset === escaped(address) && !each.query) ?? [];
  if (!name) throw new Error(`${flow} reaches this dataset only as a part of another. Choose a new flow.`);
  const sink = node?.type === "sink" ? name : undefined;
  const next = extended(types, design, String(sink ? node?.input : name), ["validate", "rules"], rules, sink);
  edit(flow, () => next.design);
  return next.node;
}

export function RulesDialog(props: Closable & { dataset: Dataset; column: string; proposals: Proposal[] }) {
  const { dataset, column, proposals, onClose } = props;
  const { address } = dataset.entry;
  const types = useFlowForms().data?.nodes;
  const taken = api.useQuery("get", "/api/flows").data?.map((each) => each.name);
  const named = (ids: string[], does: string) =>
    ids.flatMap((id) =>
      id.startsWith("flow:") ? [{ value: id.slice(5), label: `${id.slice(5)}, which ${does} it` }] : [],
    );
  const flows = [...named(dataset.written_by, "writes"), ...named(dataset.read_by, "reads")];
  const [flow, setFlow] = useState(flows[0]?.value ?? "");
  const [chosen, setChosen] = useState(proposals.map((each) => each.label));
  const [warns, setWarns] = useState(false);

  async function submit() {
    const own = proposals.filter((each) => chosen.includes(each.label));
    const rules = own.map(({ rule }) => escaped({ ...rule, ...(warns && { severity: "warn" }) }));
    if (flow) return navigate(linkTo("flows", flow, { node: await addTo(types ?? {}, flow, address, rules) }));
    const source = nameFor(address);
    const name = freeName(taken ?? [], `check_${source.replace(/\W/g, "")}`);
    const checked = freeName([source], "validate");
    await createFlow(name, {
      [source]: { type: "source", dataset: escaped(address) },
      [checked]: { type: "validate", input: source, rules },
    });
    navigate(linkTo("flows", name, { node: checked }));
  }
  return (
    <Dialog
      title={`Rules for ${column}`}
      verb="Add"
      disabled={!chosen.length || !types || !taken}
      submit={submit}
      onClose={onClose}
    >
      <Text c="dimmed">Every row keeps these today. You can change them in the flow.</Text>
      <Checkbox.Group value={chosen} onChange={setChosen} aria-label="Rules">
        {proposals.map(({ label }) => (
          <Checkbox key={label} size="xs" mb={8} value={label} label={label} />
        ))}
      </Checkbox.Group>
      <NativeSelect
        label="Flow"
        data={[...flows, { value: "", label: "A new flow" }]}
        value={flow}
        onChange={({ target }) => setFlow(target.value)}
      />
      <Checkbox
        size="xs"
        label="Only warn, and let the rows through"
        checked={warns}
        onChange={({ target }) => setWarns(target.checked)}
      />
    </Dialog>
  );
}
