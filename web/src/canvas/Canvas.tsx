import "@xyflow/react/dist/style.css";

import { useComputedColorScheme } from "@mantine/core";
import { IconFocusCentered, IconMinus, IconPlus } from "@tabler/icons-react";
import {
  Background,
  type Edge,
  MiniMap,
  type Node,
  Panel,
  ReactFlow,
  type ReactFlowProps,
  useReactFlow,
  useViewportStore,
} from "@xyflow/react";
import { useMemo } from "react";
import { IconButton } from "@/ui/IconButton";
import classes from "./Canvas.module.css";
import { boundsOf } from "./framing";

const MAP = { width: 144, height: 76 };

/** React Flow in the app's theme, with zoom buttons. It takes the room that is left in a `row` or a `column`. */
export function Canvas<N extends Node, E extends Edge>({ children, ...flow }: ReactFlowProps<N, E>) {
  const scheme = useComputedColorScheme("light", { getInitialValueInEffect: false });
  return (
    <div className={`column ${classes.canvas}`}>
      <ReactFlow<N, E> forceColorMode={scheme} minZoom={0.05} maxZoom={1.5} {...flow}>
        <Background gap={16} />
        <Zoom />
        <Locator nodes={flow.nodes ?? []} />
        {children}
      </ReactFlow>
    </div>
  );
}

/** A map of the whole graph, while some of it is out of view. */
function Locator({ nodes }: { nodes: readonly Node[] }) {
  const { x, y, width, height } = useMemo(
    () => boundsOf(nodes.map(({ position, width = 0, height = 0 }) => ({ ...position, width, height }))),
    [nodes],
  );
  const isWhole = useViewportStore((room) => {
    const [left, top, zoom] = room.transform;
    const [across, down] = [left + x * zoom, top + y * zoom];
    return across >= 0 && down >= 0 && across + width * zoom <= room.width && down + height * zoom <= room.height;
  });
  if (isWhole || !nodes.length) return null;
  return <MiniMap pannable zoomable position="top-right" ariaLabel="Map" nodeBorderRadius={12} style={MAP} />;
}

function Zoom() {
  const view = useReactFlow();
  return (
    <Panel position="bottom-left" className={classes.zoom}>
      <IconButton label="Zoom out" icon={IconMinus} onClick={() => view.zoomOut()} />
      <IconButton label="Zoom in" icon={IconPlus} onClick={() => view.zoomIn()} />
      <IconButton
        label="Show all"
        icon={IconFocusCentered}
        onClick={() => view.fitView({ padding: "20px", maxZoom: 1 })}
      />
    </Panel>
  );
}
