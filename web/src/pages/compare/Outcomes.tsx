import { Badge, Box, Group, NavLink, Stack, Text, Title } from "@mantine/core";
import { IconEqual } from "@tabler/icons-react";
import { useState } from "react";
import { nameOf, readable } from "@/api/address";
import type { Schemas } from "@/api/client";
import { counted, number } from "@/ui/format";
import { LongList } from "@/ui/LongList";
import { Facts } from "@/ui/page";
import { References } from "@/ui/References";
import { Empty, Failure, Notices } from "@/ui/states";
import { ChangedRows, LoneRows } from "./Rows";

export type Outcome = Required<Schemas["Outcome"]>;

const addressOf = (outcome: Outcome) => outcome.left ?? outcome.right ?? "";

function verdict({ error_parts: error, equal, left, right }: Outcome): [string, string] {
  if (error) return ["Failed", "red"];
  if (equal) return ["Equal", "teal"];
  return [left && right ? "Different" : left ? "Only left" : "Only right", "yellow"];
}

function Verdict({ outcome }: { outcome: Outcome }) {
  const [word, color] = verdict(outcome);
  return (
    <Badge color={color} flex="none">
      {word}
    </Badge>
  );
}

/** One pair of datasets, and beside it the list of all, with the equal ones last. */
export function Outcomes({ outcomes }: { outcomes: Schemas["Outcome"][] }) {
  const ordered = (outcomes as Outcome[]).toSorted((a, b) => Number(a.equal) - Number(b.equal));
  const [chosen, setChosen] = useState<Outcome>();
  const shown = chosen ?? ordered[0];
  const equal = ordered.filter((each) => each.equal).length;
  return (
    <div className="row">
      {ordered.length > 1 && (
        <aside className="sidebar">
          <div className="bar" role="status" style={{ padding: "0 16px" }}>
            {number(equal)} of {counted(ordered.length, "dataset")} equal
          </div>
          <LongList label="Datasets" items={ordered} height={34}>
            {(each) => (
              <NavLink
                component="button"
                label={nameOf(addressOf(each))}
                title={readable(addressOf(each))}
                rightSection={<Verdict outcome={each} />}
                active={each === shown}
                aria-current={each === shown || undefined}
                onClick={() => setChosen(each)}
                noWrap
                h={34}
                px="md"
              />
            )}
          </LongList>
        </aside>
      )}
      {shown && <Details key={`${shown.left} ${shown.right}`} outcome={shown} />}
    </div>
  );
}

function Details({ outcome }: { outcome: Outcome }) {
  const { left, right, left_rows, right_rows, key, columns, error_parts: error } = outcome;
  const side = (address: string | null, rows: number | null) =>
    address ? (
      <>
        <References ids={[address]} />
        {rows != null && ` · ${counted(rows, "row")}`}
      </>
    ) : (
      "Nothing of this name"
    );
  const isPair = Boolean(left && right && !error);
  return (
    <section className="column" aria-label="Comparison">
      <Notices notices={outcome.notices_parts} />
      <div className="scroll">
        <Stack p="md" gap="lg">
          <Stack gap="sm">
            <Group gap="sm" wrap="nowrap">
              <Title order={2} className="clipped">
                {nameOf(addressOf(outcome))}
              </Title>
              <Verdict outcome={outcome} />
            </Group>
            <Facts
              facts={{
                Left: side(left, left_rows),
                Right: side(right, right_rows),
                "Matched by": isPair && (key.join(", ") || "Whole rows. Give a key to see which cells changed."),
                Changed: Object.entries(columns)
                  .map(([name, count]) => `${name} (${number(count)})`)
                  .join(", "),
                "Left columns": outcome.only_left_columns.length > 0 && (
                  <Lacking names={outcome.only_left_columns} side="right" />
                ),
                "Right columns": outcome.only_right_columns.length > 0 && (
                  <Lacking names={outcome.only_right_columns} side="left" />
                ),
              }}
            />
            <Failure error={error} />
          </Stack>
          {outcome.equal && (
            <Box py="xl">
              <Empty icon={IconEqual} color="teal" title="Every value matches" />
            </Box>
          )}
          {isPair && (
            <>
              <ChangedRows outcome={outcome} />
              <LoneRows outcome={outcome} side="left" />
              <LoneRows outcome={outcome} side="right" />
            </>
          )}
        </Stack>
      </div>
    </section>
  );
}

const Lacking = ({ names, side }: { names: string[]; side: string }) => (
  <>
    {names.join(", ")}{" "}
    <Text span c="dimmed">
      (not on the {side})
    </Text>
  </>
);
