import type { Edge } from "@xyflow/react";
import { namesOf } from "@/api/address";
import type { Schemas } from "@/api/client";
import { isValues, type Values } from "@/forms/schema";
import { plain } from "@/ui/wording";
import type { Link } from "../state/design";
import type { Editor } from "../state/editor";
import { type NodeType, titleOf, typeOf } from "../state/nodeTypes";
import { remarkIn, worded } from "../state/remarks";
import { type Card, handleOf } from "./NodeCard";

export type Wire = Edge<{ link: Link }>;

/** Its dataset, or else its first setting in a few words. */
function summaryOf(name: string, node: Values, { inputs, schema }: NodeType): string {
  if (node.description) return String(node.description);
  // A table's name says little without its schema's.
  const names = namesOf(String(node.dataset ?? ""));
  if (names.length && node.query) return `Query on ${names[0]}`;
  if (names.length) return names.slice(names.at(-1)?.includes(".") ? -1 : -2).join("/");
  const own = Object.keys(schema.properties ?? {}).filter((name) => name !== "type" && node[name] != null);
  const setting = own.find((name) => !inputs.some((each) => each.setting === name));
  const value = setting && node[setting];
  const parts = isValues(value) ? Object.keys(value) : [value ?? []].flat();
  const words = parts.map((each) => (isValues(each) ? (each.column ?? Object.keys(each)[0]) : each)).join(", ");
  // A node that is named after its type need not say it twice.
  const title = words && name.replace(/_\d+$/, "") === node.type ? "" : titleOf(node.type);
  return [title, words.replace(/\s+/g, " ")].filter(Boolean).join(" · ");
}

const same = (before: unknown, after: unknown) => JSON.stringify(before) === JSON.stringify(after);

/** Those that have not changed stay the same objects, and so are not drawn again. */
export function cardsOf(
  { types, design, places, selected, check }: Pick<Editor, "types" | "design" | "places" | "selected" | "check">,
  ran: Schemas["RunNode"][] | undefined,
  before: Card[],
): Card[] {
  const known = new Map(before.map((card) => [card.id, card]));
  return Object.entries(design.nodes).map(([id, node]) => {
    const type = typeOf(types, node);
    const [fault, notice] = [check.faults, check.notices].map((all) => all.find((each) => each.node === id));
    const run = ran?.find((each) => each.node === id);
    const { x, y, width, height } = places.get(id) ?? { x: 0, y: 0 };
    const data = {
      type: node.type,
      summary: summaryOf(id, node, type),
      rows: run?.rows,
      inputs: type.inputs.map((each) => each.setting),
      outputs: type.outputs,
      fault: fault ? plain(worded(fault)) : run?.error_parts ? plain(worded(remarkIn(run.error_parts))) : undefined,
      notice: notice && plain(worded(notice)),
      status: run?.status,
      place: Object.hasOwn(check.placements, id) ? check.placements[id] : undefined,
    };
    const old = known.get(id);
    const state = {
      position: old?.dragging ? old.position : { x, y },
      selected: selected.includes(id),
      data: old && same(old.data, data) ? old.data : data,
    };
    if (old?.data === state.data && old.selected === state.selected && same(old.position, state.position)) return old;
    return { ...old, ...state, id, type: "card", ariaLabel: id, width, height };
  });
}

export function wiresOf(links: Link[], before: Wire[]): Wire[] {
  const known = new Map(before.map((wire) => [wire.id, wire]));
  return links.map((link) => {
    const { source, output, target, setting } = link;
    const id = JSON.stringify([source, output, target, setting]);
    const ends = { source, target, sourceHandle: handleOf(output), targetHandle: handleOf(setting) };
    return known.get(id) ?? { id, ...ends, ariaLabel: `Link from ${source} to ${target}`, data: { link } };
  });
}
