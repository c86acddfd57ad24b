/** A flow's faults and notices are worded for its file. This words them for the forms. */

import type { Part, Schemas, Words } from "@/api/client";
import { sentence } from "@/ui/format";
import { partsOf, settingInWords } from "@/ui/wording";

export type Remark = Schemas["Remark"];

const IS_EMPTY = /^: (String should have at least 1 character|give at least 1|start it with one of .*, and a colon)\.$/;
const UNNAMED_PAIR = /\.(\.\[key\])?$/;
const YAML_EXAMPLE = /, as in \{[^{}]*\}(?=\.$)/;

/** The node and the setting that an error starts with. Its file is the one on the screen. */
export function remarkIn(error: Words): Remark {
  const [place, opening, ...rest] = partsOf(error);
  if (typeof place !== "object" || place.kind !== "place" || typeof opening !== "string")
    return { message_parts: [...partsOf(error)] };
  const { node, setting } = place;
  return { node, setting, message_parts: [setting ? setting + opening : opening.slice(": ".length), ...rest] };
}

/** Without what only follows from a fault further in: a list has too few items when its one item is wrong. */
export const withoutEchoes = (faults: Remark[]) =>
  faults.filter(
    ({ node, setting }) => !faults.some((other) => other.node === node && other.setting?.startsWith(`${setting}.`)),
  );

/** Whether a check and a sample of one design were made of different sources, as when one has changed in between. */
export function disagree(
  check: Pick<Schemas["FlowCheck"], "faults" | "columns">,
  nodes: string[],
  output: string,
  sampled: { name: string }[] | undefined,
): boolean {
  const isFaulty = check.faults.some(({ node }) => nodes.includes(node ?? ""));
  if (!sampled) return !isFaulty;
  const names = (columns: { name: string }[]) => JSON.stringify(columns.map(({ name }) => name));
  return isFaulty || names(check.columns[output] ?? sampled) !== names(sampled);
}

/** Unless it starts with a name. What stands before a colon is one, such as a connection's. */
const capitalized = (text: string) => (/^[a-z]+[ ,]/.test(text) ? sentence(text.charAt(0)) + text.slice(1) : text);

export function worded({ message_parts: parts, setting }: Remark): Part[] {
  const [opening, ...more] = typeof parts[0] === "string" ? (parts as [string, ...Part[]]) : ["", ...parts];
  const text = opening.replace(YAML_EXAMPLE, "");
  if (!setting) return [capitalized(text), ...more];
  const isNamed = text.startsWith(`${setting} `) || text.startsWith(`${setting}:`);
  const rest = isNamed ? text.slice(setting.length) : `: ${text}`;
  const label = capitalized(`${settingInWords(setting.replace(UNNAMED_PAIR, ""))} `).trimEnd();
  if (UNNAMED_PAIR.test(setting)) return [`“${label}” has a line that is not filled in.`];
  if (IS_EMPTY.test(rest)) return [`“${label}” is not filled in.`];
  return [rest === " is missing." ? `“${label}”${rest}` : label + rest, ...more];
}
