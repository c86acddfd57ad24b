import { useReducedMotion } from "@mantine/hooks";
import { useReactFlow, useViewportStore, type Viewport } from "@xyflow/react";
import { useEffect, useRef } from "react";
import { framing, revealing } from "@/canvas/framing";
import type { Editor } from "../state/editor";
import type { Places } from "../state/places";

/** In a larger flow, a change must not take the user away from where they work. */
const FRAMED_AT_EACH_CHANGE = 25;

const isSame = (a: Viewport, b: Viewport) => Math.hypot(a.x - b.x, a.y - b.y) < 1 && Math.abs(a.zoom - b.zoom) < 0.001;

/** Keeps the selected node in view, and shows each new automatic layout. */
export function useView({ places, selected, current, design }: Editor) {
  const view = useReactFlow();
  const [width, height] = [useViewportStore((room) => room.width), useViewportStore((room) => room.height)];
  const isStill = useReducedMotion();
  const shown = useRef<Places>(undefined);
  /** While the view is this, the user has not chosen one. */
  const own = useRef<Viewport>(undefined);
  // biome-ignore lint/correctness/useExhaustiveDependencies: Only a new layout, selection or size moves the view.
  useEffect(() => {
    if (!width || !view.viewportInitialized) return;
    const [before, now, size] = [shown.current, view.getViewport(), { width, height }];
    const at = current === undefined ? undefined : places.get(current);
    const isAutomatic = !Object.keys(design.positions).length;
    const isOwn = own.current !== undefined && isSame(own.current, now);
    const isNew = before !== places && isAutomatic && places.size < FRAMED_AT_EACH_CHANGE;
    const isFreed = before === places && isOwn && !selected.length && places.size < FRAMED_AT_EACH_CHANGE;
    shown.current = places;
    if (places.size && (!before || isNew || isFreed)) {
      own.current = framing([...places.values()], size, at);
      void view.setViewport(own.current);
    } else if (at) {
      const next = revealing(now, size, at);
      if (isOwn) own.current = next;
      if (next !== now) void view.setViewport(next, { duration: isStill ? 0 : 160, interpolate: "linear" });
    }
  }, [places, current, width, height, view.viewportInitialized]);
}
