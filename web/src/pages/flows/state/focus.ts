/** Moving the keyboard between the designer's panes. Each waits until the change that asked for it is drawn. */

import { CONTROLS } from "@/forms/widget";

const all = (selector: string) => [...document.querySelectorAll<HTMLElement>(selector)];

function focus(candidates: () => HTMLElement[]) {
  requestAnimationFrame(() => candidates()[0]?.focus({ preventScroll: true }));
}

/** A letter typed there would silently choose something else, such as another input. */
const isChosen = (control: HTMLElement) => control instanceof HTMLSelectElement && control.value !== "";

export const focusPalette = () => focus(() => all("#palette button"));
export const focusSettings = () =>
  focus(() => [
    ...all(`#settings fieldset:enabled :is(${CONTROLS}, [aria-label^='Add to'])`).filter((each) => !isChosen(each)),
    ...all("#settings"),
  ]);
export const focusBoard = () => focus(() => [...all("#board .react-flow__node.selected"), ...all("#board")]);
