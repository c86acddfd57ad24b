/** Something that takes room in a layer: a card, or the gap that an edge passes through. */
export interface Slot {
  /** Of its middle. */
  x: number;
  y: number;
  height: number;
}

const SLACK = 1.25;

function layersOf<T extends Slot>(slots: T[]): T[][] {
  const layers: T[][] = [];
  for (const slot of slots.toSorted((a, b) => a.x - b.x)) {
    const last = layers.at(-1);
    // Places are rounded, so the middles of one layer differ a little.
    if (last?.[0] && slot.x - last[0].x < 4) last.push(slot);
    else layers.push([slot]);
  }
  return layers.map((layer) => layer.sort((a, b) => a.y - b.y));
}

/** dagre spreads a tangled graph over many times the height that its fullest layer needs. This draws it together. */
export function squeezed<T extends Slot>(slots: T[]): T[] {
  const needed = Math.max(...layersOf(slots).map((layer) => layer.reduce((sum, slot) => sum + slot.height, 0)));
  const levels = slots.map((slot) => slot.y);
  const scale = Math.min(1, Math.max(needed * SLACK, 600) / (Math.max(...levels) - Math.min(...levels)));
  return slots.map((slot) => ({ ...slot, y: slot.y * scale }));
}

/** Each slot as near to its place as the others allow, and in the same order. */
export function packed<T extends Slot>(slots: T[]): T[] {
  return layersOf(slots).flatMap((layer) => {
    const stacks: { slots: T[]; top: number; height: number }[] = [];
    for (const slot of layer) {
      let stack = { slots: [slot], top: slot.y - slot.height / 2, height: slot.height };
      for (let above = stacks.at(-1); above && above.top + above.height > stack.top; above = stacks.at(-1)) {
        const both = [...above.slots, ...stack.slots];
        const top = (above.top * above.slots.length + (stack.top - above.height) * stack.slots.length) / both.length;
        stack = { slots: both, top, height: above.height + stack.height };
        stacks.pop();
      }
      stacks.push(stack);
    }
    return stacks.flatMap((stack) => {
      let bottom = stack.top;
      return stack.slots.map((slot) => {
        bottom += slot.height;
        return { ...slot, y: Math.round(bottom - slot.height / 2) };
      });
    });
  });
}

const WIDTH_TO_HEIGHT = 2;

/** Slots of one width, in columns from `left` on that together have the shape of a screen. */
export function inColumns<T extends { height: number }>(slots: T[], width: number, left: number): (T & Slot)[] {
  const pitch = Math.max(...slots.map((slot) => slot.height));
  const rows = Math.ceil(Math.sqrt((slots.length * width) / pitch / WIDTH_TO_HEIGHT));
  return slots.map((slot, at) => ({
    ...slot,
    x: left + (Math.floor(at / rows) + 0.5) * width,
    y: ((at % rows) + 0.5) * pitch,
  }));
}
