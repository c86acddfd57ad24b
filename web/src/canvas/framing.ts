import type { Rect, Viewport } from "@xyflow/react";

export type Size = Pick<Rect, "width" | "height">;

/** At this, the names and captions on a card are at least 10 pixels high. */
export const READABLE_ZOOM = 10 / 12;
const MARGIN = 16;
const AXES = [
  ["x", "width"],
  ["y", "height"],
] as const;

export function boundsOf(boxes: readonly Rect[]): Rect {
  const [x, y] = [Math.min(...boxes.map((box) => box.x)), Math.min(...boxes.map((box) => box.y))];
  const width = Math.max(...boxes.map((box) => box.x + box.width)) - x;
  return { x, y, width, height: Math.max(...boxes.map((box) => box.y + box.height)) - y };
}

/** The whole graph if it can be read at that size. Otherwise as much as fits around `focus`, or from its start. */
export function framing(boxes: readonly Rect[], size: Size, focus?: Rect): Viewport {
  const bounds = boundsOf(boxes);
  const fitting = Math.min(...AXES.map(([, extent]) => (size[extent] - 2 * MARGIN) / bounds[extent]));
  const zoom = Math.min(1, Math.max(fitting, READABLE_ZOOM));
  const around = focus ?? boxes.find((box) => box.x === bounds.x) ?? bounds;
  const [x = 0, y = 0] = AXES.map(([axis, extent]) => {
    const centred = (box: Rect) => size[extent] / 2 - (box[axis] + box[extent] / 2) * zoom;
    const [least, most] = [
      size[extent] - MARGIN - (bounds[axis] + bounds[extent]) * zoom,
      MARGIN - bounds[axis] * zoom,
    ];
    return least >= most ? centred(bounds) : Math.min(Math.max(centred(around), least), most);
  });
  return { x, y, zoom };
}

/** The nearest view that shows all of a box, or the same one if it does. */
export function revealing(view: Viewport, size: Size, box: Rect): Viewport {
  const [x = 0, y = 0] = AXES.map(([axis, extent]) => {
    const [start, length] = [view[axis] + box[axis] * view.zoom, box[extent] * view.zoom];
    if (start < 0) return MARGIN - start;
    return start + length > size[extent] ? size[extent] - MARGIN - length - start : 0;
  });
  return x || y ? { ...view, x: view.x + x, y: view.y + y } : view;
}
