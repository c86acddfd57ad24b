import { Anchor, Group, List, Stack, Text, Title, UnstyledButton } from "@mantine/core";
import { IconChartBar } from "@tabler/icons-react";
import { type CSSProperties, type ReactNode, useState } from "react";
import { Link } from "wouter";
import { api, at, type Schemas } from "@/api/client";
import { linkTo, linkToLineage } from "@/shell/links";
import { counted, moment } from "@/ui/format";
import { Empty, Failure, Loaded } from "@/ui/states";
import classes from "./Quality.module.css";

type Attempt = Schemas["Attempt"];
type Bar = { value: number; color: string; words: string };

const BLUE = "var(--accent)";
const RED = "var(--mantine-color-red-6)";
const GREY = "var(--line)";

const rowsOf = ({ rows, error_parts: error }: Attempt): Bar =>
  error
    ? { value: 0, color: RED, words: "not written" }
    : { value: rows ?? 0, color: BLUE, words: rows == null ? "written" : counted(rows, "row") };

const changesOf = ({ changes: { length } }: Attempt): Bar => ({
  value: length,
  color: length ? "var(--mantine-color-yellow-6)" : GREY,
  words: length ? counted(length, "change") : "no change",
});

function failuresOf({ failures }: Attempt, rule: string): Bar {
  const rows = failures[rule];
  if (rows === undefined) return { value: 0, color: GREY, words: "not checked" };
  if (!rows) return { value: 0, color: "var(--mantine-color-teal-6)", words: "kept by every row" };
  return { value: rows, color: RED, words: `broken by ${counted(rows, "row")}` };
}

/** Each chart has a bar for each run, the last on the right. */
export function Quality({ address }: { address: string }) {
  const query = api.useQuery("get", "/api/quality", at(address));
  const [chosen, setChosen] = useState<string>();
  return (
    <Loaded query={query}>
      {({ attempts, rules }) => {
        const shown = attempts.find((each) => each.run_id === chosen) ?? attempts.at(-1);
        if (!shown)
          return (
            <Empty icon={IconChartBar} title="No run has written it yet">
              Each run will add its rows, the rows that broke each rule, and any change of its columns.
            </Empty>
          );
        const chart = { attempts, shown, onChoose: setChosen };
        return (
          <div className="scroll">
            <Stack p="md" gap="lg" maw={980}>
              <Group gap="xs" role="status">
                <Text>
                  The run of {moment(shown.at)}
                  {shown.partition && `, for ${shown.partition}`}. Click a bar to see another.
                </Text>
                {!shown.error_parts && (
                  <Anchor component={Link} href={linkToLineage(address, shown.run_id)}>
                    Its lineage
                  </Anchor>
                )}
              </Group>
              <Failure error={shown.error_parts} />
              <Chart {...chart} title="Rows" barOf={rowsOf} />
              {rules.map(({ name, claim, flow, node, invalid_rows }) => (
                <Chart {...chart} key={name} title={claim} barOf={(each) => failuresOf(each, name)}>
                  <Anchor
                    component={Link}
                    size="xs"
                    w="fit-content"
                    href={
                      invalid_rows
                        ? linkTo("catalog", invalid_rows)
                        : linkTo("flows", flow, { node, output: "invalid" })
                    }
                  >
                    {invalid_rows ? "Show the invalid rows" : "Show the invalid rows of a sample"}
                  </Anchor>
                </Chart>
              ))}
              <Chart {...chart} title="Columns" barOf={changesOf}>
                <List size="sm">
                  {shown.changes.map((each) => (
                    <List.Item key={each}>{each}</List.Item>
                  ))}
                </List>
              </Chart>
            </Stack>
          </div>
        );
      }}
    </Loaded>
  );
}

interface ChartProps {
  title: string;
  attempts: Attempt[];
  shown: Attempt;
  barOf: (attempt: Attempt) => Bar;
  onChoose: (run: string) => void;
  children?: ReactNode;
}

function Chart({ title, attempts, shown, barOf, onChoose, children }: ChartProps) {
  const tallest = Math.max(1, ...attempts.map((each) => barOf(each).value));
  return (
    <Stack gap={6} component="section" aria-label={title}>
      <Group gap="xs" align="baseline">
        <Title order={2}>{title}</Title>
        <Text c="dimmed">{barOf(shown).words}</Text>
      </Group>
      <div className={classes.chart}>
        {attempts.map((each) => {
          const { value, color, words } = barOf(each);
          const label = `${moment(each.at)}: ${words}`;
          return (
            <UnstyledButton
              key={each.run_id}
              className={classes.run}
              style={{ "--share": `${(100 * value) / tallest}%`, "--ink": color } as CSSProperties}
              title={label}
              aria-label={label}
              aria-pressed={each === shown}
              onClick={() => onChoose(each.run_id)}
            >
              <span />
            </UnstyledButton>
          );
        })}
      </div>
      {children}
    </Stack>
  );
}
