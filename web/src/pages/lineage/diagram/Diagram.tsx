import { useElementSize } from "@mantine/hooks";
import { type NodeProps, ReactFlowProvider, ViewportPortal } from "@xyflow/react";
import { type FocusEvent, type KeyboardEvent, memo, useEffect, useEffectEvent, useMemo, useRef, useState } from "react";
import { Canvas } from "@/canvas/Canvas";
import { framing, type Size } from "@/canvas/framing";
import { colorOf } from "../looks";
import { type Exploration, select } from "../model/exploration";
import { foldable, folded, hiddenBeside, unfolded } from "../model/folding";
import { cardOf, type Side } from "../model/graph";
import { type CardActions, type CardState, CardView } from "./CardView";
import { useCamera } from "./camera";
import classes from "./Diagram.module.css";
import { edgesOf, endsOf, type Scene, type Wire } from "./scene";
import { stepped } from "./stepping";

interface DiagramProps {
  exploration: Exploration;
  scene: Scene;
  wires: Wire[];
}

const NODE_TYPES = { card: ({ data }: NodeProps) => <CardView {...(data as CardState)} /> };

export function Diagram(props: DiagramProps) {
  const { ref, width, height } = useElementSize();
  return (
    <section ref={ref} className={`column ${classes.diagram}`} aria-label="Diagram">
      <ReactFlowProvider>{width > 0 && <Cards {...props} size={{ width, height }} />}</ReactFlowProvider>
    </section>
  );
}

function Cards({ exploration, scene, wires, size }: DiagramProps & { size: Size }) {
  const { index, order, shown, opened, selected, path } = exploration;
  const [used, setUsed] = useState<string>();
  const current = [used, selected && cardOf(selected), ...order.keys()].find((id) => id && scene.cards.has(id));
  const [initial] = useState(() =>
    framing(
      [...scene.cards.values()],
      size,
      exploration.subject || index.graph.start?.length ? scene.cards.get(current ?? "") : undefined,
    ),
  );
  const bringIntoView = useCamera(scene, size, current);

  const follow = useEffectEvent((id?: string) => {
    const card = selected && scene.cards.get(cardOf(selected));
    if (!card || !id) return;
    setUsed(card.id);
    bringIntoView(card, id);
  });
  // biome-ignore lint/correctness/useExhaustiveDependencies: The side panel may open over what was selected.
  useEffect(() => follow(selected?.id), [selected?.id, size.width]);

  const latest = useRef(exploration);
  useEffect(() => {
    latest.current = exploration;
  });
  const [actions] = useState<CardActions>({
    toggleColumns(id) {
      const next = new Set(latest.current.opened);
      if (!next.delete(id)) next.add(id);
      setUsed(id);
      latest.current.setOpened(next);
    },
    toggleSide(id, side) {
      const { index, order, shown, selected, setShown } = latest.current;
      const isFolded = hiddenBeside(index, shown, id, side).length > 0;
      const next = isFolded ? unfolded(index, shown, id, side) : folded(index, order, shown, id, side);
      if (selected && !next.has(cardOf(selected))) select(null);
      setUsed(id);
      setShown(next);
    },
  });

  const nodes = useMemo(() => {
    const edges = edgesOf(path);
    const lit = new Set([...endsOf(edges), ...edges.map((edge) => edge.by), selected?.id]);
    const starts = new Set(index.graph.start);
    return [...scene.cards.values()].map((card) => {
      const { id, node, lines, unlisted, x, y, width, height } = card;
      const own = [id, ...card.lines.map((line) => line.id)];
      const folding = (side: Side) =>
        hiddenBeside(index, shown, id, side).length || (foldable(index, order, shown, id, side).length ? 0 : undefined);
      const data: CardState = {
        id,
        node,
        lines,
        unlisted,
        lit: own.filter((each) => lit.has(each)).join("\n"),
        starts: own.filter((each) => starts.has(each)).join("\n"),
        selected: own.find((each) => each === selected?.id),
        isDimmed: edges.length > 0 && !own.some((each) => lit.has(each)),
        isOpen: opened.has(id),
        isCurrent: id === current,
        upstream: folding("upstream"),
        downstream: folding("downstream"),
        actions,
      };
      return { id, type: "card", position: { x, y }, width, height, measured: { width, height }, data };
    });
  }, [scene, index, order, shown, opened, selected, path, current, actions]);

  const cardAt = (id = "") => scene.cards.get(id) ?? scene.cards.get(id.split("#")[0] ?? "");

  function onFocus({ target }: FocusEvent<HTMLElement>) {
    const card = cardAt(target.dataset.place);
    if (!card || !target.matches(":focus-visible")) return;
    setUsed(card.id);
    bringIntoView(card, target.dataset.place ?? "");
  }

  function onKeyDown(event: KeyboardEvent<HTMLElement>) {
    const place = (event.target as HTMLElement).dataset.place;
    if (event.key === "Escape") select(null);
    const here = cardAt(place);
    const next = here && place && stepped(scene, index, here, place, event.key);
    if (!next) return;
    event.preventDefault();
    const buttons = event.currentTarget.querySelectorAll<HTMLElement>("[data-place]");
    [...buttons].find((button) => button.dataset.place === next)?.focus({ preventScroll: true });
  }

  return (
    <Canvas
      nodes={nodes}
      nodeTypes={NODE_TYPES}
      defaultViewport={initial}
      nodesDraggable={false}
      nodesConnectable={false}
      nodesFocusable={false}
      elementsSelectable={false}
      zoomOnDoubleClick={false}
      deleteKeyCode={null}
      panActivationKeyCode={null}
      onPaneClick={() => select(null)}
      onKeyDown={onKeyDown}
      onFocus={onFocus}
    >
      <ViewportPortal>
        <Wires wires={wires} />
      </ViewportPortal>
    </Canvas>
  );
}

/** One picture for all, from the layout's own numbers: React Flow's edges would measure two handles for each column. */
const Wires = memo(({ wires }: { wires: Wire[] }) => (
  <svg className={classes.wires} aria-hidden data-has-path={wires.some((wire) => wire.isLit) || undefined}>
    {wires.map(({ edge, stroke, line, arrow, isLit }, place) => (
      <g key={place} data-lit={isLit || undefined} data-kind={stroke.label} style={{ color: colorOf(stroke) }}>
        <title>{[stroke.why, edge.expression].filter(Boolean).join("\n")}</title>
        <path d={line} strokeDasharray={stroke.dashes} />
        <path d={arrow} />
      </g>
    ))}
  </svg>
));
