import { nameOf } from "@/api/address";
import type { Schemas } from "@/api/client";

export type Graph = Schemas["Graph"];
export type Node = Schemas["Node"];
export type Edge = Schemas["Edge"];
export type Side = "upstream" | "downstream";

export const SIDES: Side[] = ["upstream", "downstream"];

/** A graph that can be walked. A card is any node but a column, which is a line on its dataset's card. */
export interface Index {
  graph: Graph;
  nodes: Map<string, Node>;
  edges: Record<Side, Map<string, Edge[]>>;
  cards: Map<string, Node>;
  /** The columns of each card that are nodes of the graph. */
  columns: Map<string, Node[]>;
  neighbours: Record<Side, Map<string, Set<string>>>;
}

export const cardOf = (node: Node) => (node.kind === "column" && node.parent ? node.parent : node.id);
export const farEnd = (edge: Edge, side: Side) => (side === "upstream" ? edge.from : edge.to);

export function entry<K, V>(map: Map<K, V>, key: K, empty: V): V {
  if (!map.has(key)) map.set(key, empty);
  return map.get(key) as V;
}

export function indexOf(graph: Graph): Index {
  const index: Index = {
    graph,
    nodes: new Map(graph.nodes.map((node) => [node.id, node])),
    edges: { upstream: new Map(), downstream: new Map() },
    cards: new Map(),
    columns: new Map(),
    neighbours: { upstream: new Map(), downstream: new Map() },
  };
  for (const node of graph.nodes) {
    const id = cardOf(node);
    if (id === node.id) index.cards.set(id, node);
    else {
      entry(index.cards, id, { id, kind: "dataset", label: nameOf(id), unresolved_parts: null });
      entry(index.columns, id, []).push(node);
    }
  }
  for (const edge of graph.edges) {
    const [from, to] = [index.nodes.get(edge.from), index.nodes.get(edge.to)];
    if (!from || !to) continue;
    entry(index.edges.upstream, edge.to, []).push(edge);
    entry(index.edges.downstream, edge.from, []).push(edge);
    if (cardOf(from) === cardOf(to)) continue;
    entry(index.neighbours.upstream, cardOf(to), new Set()).add(cardOf(from));
    entry(index.neighbours.downstream, cardOf(from), new Set()).add(cardOf(to));
  }
  return index;
}

/** Any id of the graph: a node, a card, or a column that a card only lists. */
export function find(index: Index, id: string): Node | undefined {
  const parent = id.split("#")[0] ?? "";
  const listed = index.cards.get(parent)?.columns?.find((column) => column.id === id);
  const column: Node | undefined = listed && {
    id,
    kind: "column",
    label: listed.name,
    type: listed.type,
    parent,
    unresolved_parts: null,
  };
  return index.nodes.get(id) ?? index.cards.get(id) ?? column;
}

/** The edges that go on from a node. Through a flow, only those of the chain that `arrival` belongs to. */
export function onward(index: Index, id: string, side: Side, arrival?: Edge): Edge[] {
  const edges = index.edges[side].get(id) ?? [];
  const isChain = (into: Edge, out: Edge) => !into.toward?.length || into.toward.includes(out.to);
  if (!arrival) return edges;
  return edges.filter((edge) => (side === "upstream" ? isChain(edge, arrival) : isChain(arrival, edge)));
}

/** Every edge on one side of some nodes, the nearest first. */
export function pathOf(index: Index, ids: string[], side: Side): Edge[] {
  const found = new Set(ids.flatMap((id) => onward(index, id, side)));
  for (const edge of found) for (const next of onward(index, farEnd(edge, side), side, edge)) found.add(next);
  return [...found];
}
