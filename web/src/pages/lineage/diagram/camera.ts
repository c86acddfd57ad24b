import { useReactFlow } from "@xyflow/react";
import { useLayoutEffect, useRef } from "react";
import { READABLE_ZOOM, revealing, type Size } from "@/canvas/framing";
import { type Card, HEAD, levelOf, type Scene } from "./scene";

/** Holds the card last used still while the layout changes around it. Gives what brings a card's line into view. */
export function useCamera(scene: Scene, size: Size, anchor: string | undefined) {
  const view = useReactFlow();
  const before = useRef(scene);
  useLayoutEffect(() => {
    if (before.current === scene) return;
    const held = [anchor ?? "", ...scene.cards.keys()].find(
      (id) => before.current.cards.has(id) && scene.cards.has(id),
    );
    const [was, is] = [before.current.cards.get(held ?? ""), scene.cards.get(held ?? "")];
    const { x, y, zoom } = view.getViewport();
    before.current = scene;
    if (was && is) view.setViewport({ x: x + (was.x - is.x) * zoom, y: y + (was.y - is.y) * zoom, zoom });
  }, [scene, anchor, view]);
  return (card: Card, id: string) => {
    const [now, level] = [view.getViewport(), levelOf(card, id)];
    const next = revealing(now, size, { x: card.x, y: level - HEAD / 2, width: card.width, height: HEAD });
    if (next === now) return;
    // A card that was just out of view slides in. One that was far away comes to the middle, among its neighbours.
    if (Math.hypot(next.x - now.x, next.y - now.y) < card.width * now.zoom * 2) view.setViewport(next);
    else view.setCenter(card.x + card.width / 2, level, { zoom: Math.max(now.zoom, READABLE_ZOOM) });
  };
}
