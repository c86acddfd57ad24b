import type { XYPosition } from "@xyflow/react";
import { type Box, routed } from "@/canvas/layout";
import { widthOf } from "@/canvas/ruler";
import { captionOf, type Stroke, strokeOf } from "../looks";
import type { Path } from "../model/exploration";
import type { Shown } from "../model/folding";
import { cardOf, type Edge, entry, type Index, type Node } from "../model/graph";
import { inColumns, packed, type Slot, squeezed } from "./packing";

export const HEAD = 44;
export const LINE = 22;
const MOST_LINES = 12;
const GAP = 20;
const WIDEST = 440;
const MOST_STACKED = 8;
const NO_LINES: Line[] = [];

export interface Line {
  id: string;
  name: string;
  type?: string | null;
}

export interface Card extends XYPosition {
  id: string;
  node: Node;
  lines: Line[];
  /** How many columns it has besides. */
  unlisted: number;
  width: number;
  height: number;
}

export type Plan = (Slot & { id: string; width: number; node?: Node })[];

/** As wide as the layer that it passes. */
type Bend = XYPosition & { width: number };

export interface Scene {
  cards: Map<string, Card>;
  /** Where the layout left room for an edge that passes other cards. */
  bends: (from: string, to: string) => Bend[];
}

export interface Wire {
  edge: Edge;
  stroke: Stroke;
  /** As an SVG path. */
  line: string;
  arrow: string;
  isLit: boolean;
}

export const edgesOf = (path?: Path) => (path ? [...path.upstream, ...path.downstream] : []);
export const endsOf = (edges: Edge[]) => new Set(edges.flatMap((edge) => [edge.from, edge.to]));

/** A closed card lists the columns that edges touch, those in `lit` first if there are too many. */
function linesOf(index: Index, node: Node, isOpen: boolean, lit: ReadonlySet<string>) {
  const own = (index.columns.get(node.id) ?? []).map(({ id, label, type }) => ({ id, name: label, type }));
  const all = [...new Map([...(node.columns ?? []), ...own].map((line) => [line.id, line])).values()];
  const wanted = [...all.filter(({ id }) => lit.has(id)), ...own.filter(({ id }) => !lit.has(id))];
  const kept = new Set(wanted.slice(0, MOST_LINES).map(({ id }) => id));
  const lines = isOpen ? all : all.filter(({ id }) => kept.has(id));
  return { lines: lines.length ? lines : NO_LINES, unlisted: all.length - lines.length };
}

const heightOf = (lines: Line[]) => HEAD + (lines.length && lines.length * LINE + 8);

/** Room for its name, its caption and its columns' names. The numbers are the paddings in its style sheet. */
function cardWidth(index: Index, node: Node): number {
  const { lines } = linesOf(index, node, true, new Set());
  const title = Math.max(widthOf(node.label, 13, 600), widthOf(captionOf(node), 12));
  const longest = lines.reduce((most, { name }) => (name.length > most.length ? name : most), "");
  const width = lines.length
    ? Math.max(title + 76 + 7 * `${lines.length}`.length, widthOf(longest, 12, 600) + 88)
    : title + 48;
  return Math.min(width, WIDEST);
}

const linkOf = (from: string, to: string) => `${from}\n${to}`;

export const isUnlinked = ({ neighbours }: Index, id: string) =>
  !neighbours.upstream.get(id)?.size && !neighbours.downstream.get(id)?.size;

/** Where the closed cards go, and the edges that pass between them. It is the slow part of a scene. */
export function planOf(index: Index, shown: Shown): Plan {
  const boxes = [...index.cards.values()]
    .filter(({ id }) => shown.has(id))
    .map((node) => {
      return {
        id: node.id,
        node,
        width: cardWidth(index, node),
        height: heightOf(linesOf(index, node, false, new Set()).lines),
      };
    });
  // dagre would make one endless column of a schema's tables.
  const apart = boxes.filter(({ id }) => isUnlinked(index, id));
  if (apart.length <= MOST_STACKED) return layered(index, boxes);
  const linked = layered(
    index,
    boxes.filter(({ id }) => !isUnlinked(index, id)),
  );
  const left = Math.max(0, ...linked.map((slot) => slot.x + slot.width / 2 + 4 * GAP));
  const width = Math.max(...apart.map((box) => box.width));
  const slots = apart.map((box) => ({ ...box, width, height: box.height + GAP }));
  return [...linked, ...inColumns(slots, width + GAP, left)];
}

function layered(index: Index, boxes: (Box & { node: Node })[]): Plan {
  const links = boxes.flatMap(({ id }) =>
    [...(index.neighbours.downstream.get(id) ?? [])].map((target) => ({ source: id, target })),
  );
  // Edges that cross need room to be told apart.
  const isTangled = index.columns.size > 0 || links.length > 1.2 * boxes.length;
  const { places, bends } = routed(boxes, links, { x: isTangled ? 88 : 36, y: GAP });
  const cards = boxes.map(({ id, node, width, height }) => {
    const { x = 0, y = 0 } = places.get(id) ?? {};
    return { id, node, width, x: x + width / 2, y: y + height / 2, height: height + GAP };
  });
  const layers = new Map<number, number>();
  // Places are rounded, so the middles of one layer differ a little.
  const layerOf = (x: number) => [...layers.keys()].find((each) => Math.abs(each - x) < 4) ?? x;
  for (const { x, width } of cards) layers.set(layerOf(x), Math.max(width, layers.get(layerOf(x)) ?? 0));
  const passages = links.flatMap(({ source, target }) =>
    bends(source, target).map((bend) => ({
      ...bend,
      id: linkOf(source, target),
      width: layers.get(layerOf(bend.x)) ?? 0,
      height: 6,
    })),
  );
  // The datasets of a layer line up. It has the room, being as wide as its widest card.
  const even = cards.map((card) =>
    ["dataset", "repository"].includes(card.node.kind)
      ? { ...card, width: layers.get(layerOf(card.x)) ?? card.width }
      : card,
  );
  return squeezed([...even, ...passages]);
}

/** A card that opens only pushes its own layer apart, so nothing changes places. */
export function sceneOf(index: Index, plan: Plan, opened: ReadonlySet<string>, lit: ReadonlySet<string>): Scene {
  const sized = plan.map((slot) => {
    const contents = slot.node ? linesOf(index, slot.node, opened.has(slot.id), lit) : { lines: NO_LINES, unlisted: 0 };
    return { ...slot, ...contents, height: slot.node ? heightOf(contents.lines) + GAP : slot.height };
  });
  const [cards, bends] = [new Map<string, Card>(), new Map<string, Bend[]>()];
  for (const { node, ...slot } of packed(sized)) {
    const height = slot.height - GAP;
    if (node) cards.set(slot.id, { ...slot, node, height, x: slot.x - slot.width / 2, y: slot.y - height / 2 });
    else entry(bends, slot.id, []).push(slot);
  }
  return { cards, bends: (from, to) => bends.get(linkOf(from, to)) ?? [] };
}

/** The height at which an edge meets a card: that of its column's line, or else of the title. */
export function levelOf(card: Card, id: string): number {
  const place = card.lines.findIndex((line) => line.id === id);
  return card.y + (place < 0 ? HEAD / 2 : HEAD + 4 + (place + 0.5) * LINE);
}

function wire(scene: Scene, edge: Edge, from: Card, to: Card, isLit: boolean): Wire {
  const end = { x: to.x - 5, y: levelOf(to, edge.to) };
  let last = { x: from.x + from.width, y: levelOf(from, edge.from) };
  let line = `M${last.x} ${last.y}`;
  function curveTo(point: XYPosition) {
    const pull = point.x > last.x ? (point.x - last.x) / 2 : 70;
    line += `C${last.x + pull} ${last.y} ${point.x - pull} ${point.y} ${point.x} ${point.y}`;
    last = point;
  }
  const bends = end.x > last.x ? scene.bends(from.id, to.id) : [];
  for (const { x, y, width } of bends) {
    const reach = width / 2;
    curveTo({ x: x - reach, y });
    last = { x: x + reach, y };
    line += `H${last.x}`;
  }
  curveTo(end);
  return { edge, stroke: strokeOf(edge), line, arrow: `M${end.x - 2} ${end.y - 3.5}l7 3.5l-7 3.5z`, isLit };
}

/** The edges between the cards in view. A column's own trace lies over them, and goes through their flows. */
export function wiresOf(scene: Scene, index: Index, path?: Path): Wire[] {
  const lit = new Set(edgesOf(path));
  const wires: Wire[] = [];
  function draw(edge: Edge, within: Index) {
    const [from, to] = [edge.from, edge.to].map((id) => {
      const node = within.nodes.get(id);
      return node && scene.cards.get(cardOf(node));
    });
    const flow = within !== index && edge.by ? scene.cards.get(edge.by) : undefined;
    const stops = flow ? [from, flow, to] : [from, to];
    for (const [place, here] of stops.entries()) {
      const next = stops[place + 1];
      if (here && next) wires.push(wire(scene, edge, here, next, lit.has(edge)));
    }
  }
  for (const edge of index.graph.edges) if (!lit.has(edge)) draw(edge, index);
  for (const edge of lit) draw(edge, path?.index ?? index);
  return wires;
}
