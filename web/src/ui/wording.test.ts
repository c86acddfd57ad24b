import { expect, test } from "vitest";
import type { Part } from "@/api/client";
import { piecesOf, plain } from "./wording";

test.each<[Part[], string]>([
  [["Use ", { kind: "option", name: "migrate --structure", value: "tables" }], "Use “Structure: Tables”"],
  [["Use ", { kind: "option", name: "migrate --target-name", value: "my_table" }], "Use “Target name: my_table”"],
  [["Restore it with ", { kind: "option", name: "restore --to ADDRESS" }], "Restore it with “Address”"],
  [["Use ", { kind: "option", name: "serve --port" }], "Use --port"],
  [
    ["No such item. ", { kind: "command", name: "trash", arguments: [] }, " has it."],
    "No such item. The trash has it.",
  ],
  [["Set ", { kind: "setting", name: "header_row" }], "Set “Header row”"],
  [
    [{ kind: "place", file: "assets/flows/a.yaml", node: "b", setting: "steps.0.cast" }],
    "Flow a, node b, step 1, cast",
  ],
  [
    ["Column --force holds `tod ls` in a/%23. Set header_row."],
    "Column --force holds `tod ls` in a/%23. Set header_row.",
  ],
])("%j", (parts, worded) => expect(plain(parts)).toBe(worded));

test.each<[Part, string | undefined]>([
  [{ kind: "command", name: "ls", arguments: ["workspace/my files"] }, "/catalog/workspace/my%20files"],
  [{ kind: "command", name: "migrate", arguments: ["a", "--to", "b", "--name", "nightly"] }, "/sequences/nightly"],
  [{ kind: "command", name: "worker", arguments: [] }, undefined],
])("%j", (part, link) => expect(piecesOf([part])[0]?.link).toBe(link));
