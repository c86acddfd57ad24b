import { type ReactNode, useMemo } from "react";
import { Group, Panel, Separator, usePanelRef } from "react-resizable-panels";
import classes from "./Split.module.css";

interface SplitProps {
  /** Of the pane. The browser remembers its size under this. */
  name: string;
  side: "left" | "right" | "bottom";
  /** In pixels, or as `"30%"`. A double click on the edge brings it back. */
  size: number | string;
  least: number;
  /** Without one, the children have all the room. */
  pane: ReactNode;
  children: ReactNode;
}

const LEAST_OF_THE_REST = 120;

/** A pane beside the children, whose edge is dragged, or moved with the arrows. */
export function Split({ name, side, size, least, pane, children }: SplitProps) {
  const [panel, key, isOpen] = [usePanelRef(), `size of the ${name}`, Boolean(pane)];
  const initial = useMemo(() => (isOpen && Number(localStorage.getItem(key))) || size, [isOpen, key, size]);
  const remember = () => localStorage.setItem(key, `${Math.round(panel.current?.getSize().inPixels ?? 0)}`);
  function reset() {
    localStorage.removeItem(key);
    panel.current?.resize(size);
  }
  const own = isOpen && (
    <Panel
      panelRef={panel}
      className={classes.pane}
      defaultSize={initial}
      minSize={least}
      groupResizeBehavior="preserve-pixel-size"
    >
      {pane}
    </Panel>
  );
  const edge = isOpen && (
    <Separator className={classes.edge} aria-label={`Resize the ${name}`} disableDoubleClick onDoubleClick={reset} />
  );
  return (
    <Group
      className={classes.split}
      orientation={side === "bottom" ? "vertical" : "horizontal"}
      onLayoutChanged={(_, { isUserInteraction }) => isUserInteraction && requestAnimationFrame(remember)}
    >
      {side === "left" && own}
      {side === "left" && edge}
      <Panel className={classes.pane} minSize={LEAST_OF_THE_REST}>
        {children}
      </Panel>
      {side !== "left" && edge}
      {side !== "left" && own}
    </Group>
  );
}
