/** Moving the keyboard between the designer's panes. Each waits until the change that asked for it is drawn. */

function focus(...selectors: string[]) {
  requestAnimationFrame(() =>
    selectors
      .map((each) => document.querySelector<HTMLElement>(each))
      .find(Boolean)
      ?.focus({ preventScroll: true }),
  );
}

export const focusPalette = () => focus("#palette button");
export const focusSettings = () =>
  focus("#settings fieldset:enabled :is(input, select, textarea, .cm-content)", "#settings");
export const focusBoard = () => focus("#board .react-flow__node.selected", "#board");
