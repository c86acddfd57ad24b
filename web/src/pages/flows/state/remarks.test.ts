import { expect, test } from "vitest";
import { disagree } from "./remarks";

const columns = { a: [{ name: "amount", type: "BIGINT", nullable: true }] };
const faultIn = (node: string) => [{ node, message_parts: ["no column amount."] }];

test.each([
  ["the same columns", [], [{ name: "amount" }], false],
  ["a renamed column", [], [{ name: "amt" }], true],
  ["a sample that stops where the check does", faultIn("a"), undefined, false],
  ["a sample that stops where the check found nothing", [], undefined, true],
  ["rows from a node with a fault", faultIn("a"), [{ name: "amount" }], true],
  ["a fault further down", faultIn("b"), [{ name: "amount" }], false],
])("%s", (_, faults, sampled, isOdd) => {
  expect(disagree({ faults, columns }, ["a"], "a", sampled)).toBe(isOdd);
});
