/** Words a message's typed parts for the pages and the forms. Its prose, which may quote a user, stays as it is. */

import type { Part, Remedy, Schemas, Words } from "@/api/client";
import { CONTROLS, PAGES } from "./controls";
import { sentence } from "./format";

export interface Piece {
  text: string;
  isCode?: boolean;
  link?: string;
  remedy?: Remedy;
}

/** `step 1, cast` for `steps.0.cast`: a file's lists count from 0, and a form's from 1. */
export const settingInWords = (path: string) =>
  path.replace(/s?\.(\d+)\b/g, (_, at) => ` ${Number(at) + 1}`).replaceAll(".", ", ");

const code = (...words: (string | null | undefined)[]): Piece => ({
  text: words.filter(Boolean).join(" "),
  isCode: true,
});

function option({ name, value }: Schemas["Option"]): Piece {
  const control = CONTROLS[name];
  if (!control) return code(name.slice(name.indexOf("-")), value);
  const { label, choices } = typeof control === "string" ? { label: control, choices: undefined } : control;
  return { text: value ? `“${label}: ${choices?.[value] ?? value}”` : `“${label}”` };
}

function command({ name, arguments: words }: Schemas["Command"], opensSentence: boolean): Piece {
  const [text, link] = PAGES[name]?.(words) ?? [];
  if (!text) return code("tod", name, ...words);
  return { text: opensSentence ? text.charAt(0).toUpperCase() + text.slice(1) : text, link };
}

function place({ file, node, setting }: Schemas["Place"]): Piece {
  const flow = file?.slice(file.lastIndexOf("/") + 1, file.lastIndexOf("."));
  const steps = [flow && `Flow ${flow}`, node && `node ${node}`, setting && settingInWords(setting)];
  return { text: steps.filter(Boolean).join(", ") };
}

function pieceOf(remedy: Remedy, before: Part | undefined): Piece {
  switch (remedy.kind) {
    case "option":
      return option(remedy);
    case "command":
      return command(remedy, before === undefined || (typeof before === "string" && /[.?] $/.test(before)));
    case "setting":
      return { text: `“${sentence(remedy.name)}”` };
    case "code":
      return code(remedy.text);
    case "place":
      return place(remedy);
  }
}

export const partsOf = (words: Words): readonly Part[] => (typeof words === "string" ? [words] : words);

export const piecesOf = (words: Words): Piece[] =>
  partsOf(words).map((part, at, all) =>
    typeof part === "string" ? { text: part } : { ...pieceOf(part, all[at - 1]), remedy: part },
  );

/** For where there can be no markup, as in a tooltip. */
export const plain = (words: Words) =>
  piecesOf(words)
    .map((piece) => piece.text)
    .join("");

/** Several messages as one. */
export const joined = (all: readonly Words[]): Part[] => all.flatMap((each) => [" ", ...partsOf(each)]).slice(1);

export const isOption = (part: Part, name: Schemas["Option"]["name"]) =>
  typeof part !== "string" && part.kind === "option" && part.name === name;
