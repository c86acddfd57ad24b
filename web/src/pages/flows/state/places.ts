import type { Rect, XYPosition } from "@xyflow/react";
import { useMemo } from "react";
import { type Box, laidOut } from "@/canvas/layout";
import { widthOf } from "@/canvas/ruler";
import type { Design, Link, Positions } from "./design";
import { type NodeType, type NodeTypes, typeOf } from "./nodeTypes";

export const CARD = { width: 128, widest: 280, head: 66, port: 16 };
const GAP = { x: 27, y: 20 };

export type Places = Map<string, Rect>;

/** Its name is shown in full. Its summary, which changes as the user types, takes the room that there is. */
const cardWidth = (name: string) => Math.min(Math.max(CARD.width, widthOf(name, 13, 600) + 41), CARD.widest);

function heightOf({ inputs, outputs }: NodeType): number {
  const rows = Math.max(inputs.length > 1 ? inputs.length : 0, outputs.length - 1, 0);
  return CARD.head + (rows && rows * CARD.port + 6);
}

type Corners = Map<string, XYPosition>;
type Ends = Pick<Link, "source" | "output" | "target">;

function automatic(boxes: Box[], links: Ends[]): Corners {
  // With equal heights, the link between two cards in a row is straight.
  const height = Math.max(...boxes.map((box) => box.height));
  // Inputs stand in the order of their ports, unless two nodes could ask for opposite orders.
  const feedsOne = (name: string) => links.filter((link) => link.source === name).length === 1;
  const orders = boxes.flatMap(({ id }) => {
    const inputs = links.filter((link) => link.target === id).map((link) => link.source);
    const isFree = inputs.filter((name) => !feedsOne(name)).length <= 1;
    return isFree ? inputs.slice(1).map((below, index): [string, string] => [inputs[index] ?? "", below]) : [];
  });
  // So do the ends of a node's other outputs, such as a sink for the invalid rows. No other order names those.
  const isLoose = (name: string) => links.filter((link) => link.source === name || link.target === name).length === 1;
  for (const { source, output, target } of links) {
    const main = output && isLoose(target) && links.find((link) => link.source === source && !link.output);
    if (main) orders.push([main.target, target]);
  }
  return laidOut(
    boxes.map((box) => ({ ...box, height })),
    links,
    GAP,
    orders,
  );
}

/** Where the user put each node. The others go to a free spot after their input. */
function placed(boxes: Box[], links: Ends[], positions: Positions): Corners {
  const places: Corners = new Map(Object.entries(positions).map(([name, [x, y]]) => [name, { x, y }]));
  if (!boxes.some(({ id }) => places.has(id))) return automatic(boxes, links);
  for (const { id, width, height } of boxes.filter((box) => !places.has(box.id))) {
    const feeders = links.flatMap(({ source, target }) => {
      const at = target === id && places.get(source);
      return at ? { x: at.x + cardWidth(source), y: at.y } : [];
    });
    const x = feeders[0]
      ? Math.max(...feeders.map((each) => each.x)) + GAP.x
      : Math.min(...[...places.values()].map((each) => each.x));
    let y = feeders[0]?.y ?? Math.min(...[...places.values()].map((each) => each.y));
    const isInTheWay = (other: Box) => {
      const at = places.get(other.id);
      return (
        at && x < at.x + other.width && at.x < x + width && y < at.y + other.height + GAP.y && at.y < y + height + GAP.y
      );
    };
    while (boxes.some(isInTheWay)) y += GAP.y;
    places.set(id, { x, y });
  }
  return places;
}

export function usePlaces(types: NodeTypes, { nodes, positions }: Design, links: Link[]): Places {
  // A layout takes long, so it is made again only when the graph's shape changes.
  const shape = JSON.stringify([
    Object.entries(nodes).map(([id, node]) => ({ id, height: heightOf(typeOf(types, node)) })),
    links.map(({ source, output, target }) => ({ source, output, target })),
  ]);
  return useMemo(() => {
    const [heights, ends] = JSON.parse(shape) as [Omit<Box, "width">[], Ends[]];
    const boxes = heights.map((each) => ({ ...each, width: cardWidth(each.id) }));
    const corners = placed(boxes, ends, positions);
    return new Map(boxes.map(({ id, width, height }) => [id, { x: 0, y: 0, ...corners.get(id), width, height }]));
  }, [shape, positions]);
}

/** Once the user places one node, all stay where they are. */
export function pinned(design: Design, places: Places, moved: Iterable<[string, XYPosition]>): Design {
  const all = [...places, ...moved].filter(([name]) => Object.hasOwn(design.nodes, name));
  return {
    ...design,
    positions: Object.fromEntries(all.map(([name, { x, y }]) => [name, [Math.round(x), Math.round(y)]])),
  };
}
