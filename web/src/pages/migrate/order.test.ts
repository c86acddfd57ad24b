import { expect, test } from "vitest";
import type { Remedy } from "@/api/client";
import { advised, type Order } from "./order";

const order: Partial<Order> = { structure: "all", leave_out: ["a=rule"] };

test.each<[Remedy, Partial<Order> | undefined]>([
  [{ kind: "option", name: "migrate --structure", value: "tables" }, { structure: "tables" }],
  [{ kind: "option", name: "migrate --structure", value: "all" }, undefined],
  [
    { kind: "option", name: "migrate --mode", value: "mirror" },
    { mode: "mirror", cursors: [], ignore: [] },
  ],
  [{ kind: "option", name: "migrate --leave-out", value: "b=rule" }, { leave_out: ["a=rule", "b=rule"] }],
  [{ kind: "option", name: "migrate --key" }, undefined],
])("%j", (remedy, edits) => expect(advised(order, remedy)).toEqual(edits));
