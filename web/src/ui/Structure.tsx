import { Badge, Text } from "@mantine/core";
import type { Schemas } from "@/api/client";
import { number } from "./format";
import { Message } from "./Message";
import { plain } from "./wording";

type Carried = Schemas["Carried"];

const COLORS = { "left out": "yellow", changed: "blue", carried: "gray" };
const OUTCOMES = Object.keys(COLORS) as (keyof typeof COLORS)[];

/** `3 carried, 1 left out`. */
export function tally(structure: readonly Carried[]): string {
  return OUTCOMES.toReversed()
    .map((outcome) => [structure.filter((each) => each.outcome === outcome).length, outcome] as const)
    .filter(([count]) => count)
    .map(([count, outcome]) => `${number(count)} ${outcome}`)
    .join(", ");
}

/** What a new table gets of its source's structure. What shares its kind and its fate shares a line. */
export function Structure({ of, structure }: { of: string; structure: readonly Carried[] }) {
  const lines = new Map<string, Carried[]>();
  for (const each of OUTCOMES.flatMap((outcome) => structure.filter((own) => own.outcome === outcome))) {
    const fate = [each.outcome, each.kind, plain(each.reason_parts)].join("\n");
    lines.set(fate, [...(lines.get(fate) ?? []), each]);
  }
  return (
    <div role="list" aria-label={`Structure of ${of}`} style={{ display: "grid", gap: 2, margin: "6px 0" }}>
      {[...lines].map(([fate, line]) => {
        const { outcome = "carried", kind, reason_parts: reason } = line[0] as Carried;
        return (
          <div role="listitem" key={fate} style={{ display: "flex", gap: 8 }}>
            <Badge color={COLORS[outcome]} w={68} flex="none">
              {outcome}
            </Badge>
            <Text size="xs" lh="18px" style={{ overflowWrap: "anywhere" }}>
              {kind} <b>{line.map((each) => each.name).join(", ")}</b>
              {reason.length > 0 && (
                <Text span inherit c="dimmed">
                  {" "}
                  <Message text={reason} />
                </Text>
              )}
            </Text>
          </div>
        );
      })}
    </div>
  );
}
