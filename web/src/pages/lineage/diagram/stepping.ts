import type { Index } from "../model/graph";
import { type Card, isUnlinked, type Scene } from "./scene";

const nearest = (cards: Card[], to: Card) =>
  cards.toSorted((a, b) => Math.hypot(a.x - to.x, a.y - to.y) - Math.hypot(b.x - to.x, b.y - to.y))[0]?.id;

/** The card or the column that an arrow key leads to. Left and right follow edges, or go to a card that has none. */
export function stepped(scene: Scene, index: Index, card: Card, place: string, key: string): string | undefined {
  if (key === "ArrowLeft" || key === "ArrowRight") {
    const ids = index.neighbours[key === "ArrowLeft" ? "upstream" : "downstream"].get(card.id) ?? [];
    const linked = [...ids].flatMap((id) => scene.cards.get(id) ?? []);
    const beside = [...scene.cards.values()].filter(
      (other) =>
        (key === "ArrowLeft" ? other.x + other.width < card.x : other.x > card.x + card.width) &&
        (isUnlinked(index, card.id) || isUnlinked(index, other.id)),
    );
    return nearest(linked.length ? linked : beside, card);
  }
  const step = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (!step) return undefined;
  const own = [card.id, ...card.lines.map((line) => line.id)];
  const beyond = [...scene.cards.values()].filter((other) => (other.y - card.y) * step > 0);
  const aligned = beyond.filter((other) => Math.abs(other.x + other.width / 2 - card.x - card.width / 2) < 2);
  return own[own.indexOf(place) + step] ?? nearest(aligned.length ? aligned : beyond, card);
}
