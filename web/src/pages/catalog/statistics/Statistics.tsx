import { Anchor, Progress, Text } from "@mantine/core";
import { type CSSProperties, useState } from "react";
import { api, at, COSTLY, type Schemas } from "@/api/client";
import { useCan } from "@/api/session";
import { textOf, Value } from "@/grid/Value";
import { Filter } from "@/tree/Filter";
import { showDialog } from "@/ui/Dialog";
import { counted, number } from "@/ui/format";
import { LongList } from "@/ui/LongList";
import { current, Loaded, Notices } from "@/ui/states";
import type { Dataset } from "../DatasetView";
import { RulesDialog } from "./RulesDialog";
import { rulesFor } from "./rules";
import classes from "./Statistics.module.css";

type Column = Schemas["ColumnStatistics"];

export function Statistics({ dataset }: { dataset: Dataset }) {
  const { address } = dataset.entry;
  const [filter, setFilter] = useState("");
  const query = api.useQuery("get", "/api/data/statistics", at(address), { ...COSTLY, staleTime: 60_000 });
  return (
    <Loaded query={current(query)} label="Reading every row">
      {({ rows, columns, notices_parts: notices }) => (
        <>
          <div className="bar">
            <div style={{ width: 240 }}>
              <Filter label="Filter columns" value={filter} onChange={setFilter} />
            </div>
            <Text size="xs" c="dimmed" ml="auto">
              On all {counted(rows, "row")}. Figures leave out NULL and empty text.
            </Text>
          </div>
          <Notices notices={notices} />
          <LongList
            label="Statistics"
            height={112}
            items={columns.filter(({ name }) => name.toLowerCase().includes(filter.toLowerCase()))}
          >
            {(column) => <ColumnFigures dataset={dataset} column={column} rows={rows} />}
          </LongList>
        </>
      )}
    </Loaded>
  );
}

/** A computed figure, shortened, with a sign that says so. */
function rounded(figure: unknown): unknown {
  if (typeof figure !== "number") return figure;
  const short = Math.abs(figure) >= 1000 ? Number(figure.toFixed(2)) : Number(figure.toPrecision(5));
  return short === figure ? figure : `≈${short}`;
}

function ColumnFigures({ dataset, column, rows }: { dataset: Dataset; column: Column; rows: number }) {
  const proposals = useCan()("editor") ? rulesFor(column, rows) : [];
  const { name, type, count = 0, nulls = 0, empty = 0, distinct = 0, min, max } = column;
  const computed = {
    Mean: column.mean,
    "Std. deviation": column.stddev,
    "25%": column.p25,
    Median: column.p50,
    "75%": column.p75,
  };
  const figures = [
    ...Object.entries({ Values: count, Missing: nulls + empty, Distinct: distinct }).map(([label, each]) => [
      label,
      each,
      number(each),
    ]),
    ...Object.entries({ Min: min, Max: max }).map(([label, each]) => [label, each, each]),
    ...Object.entries(computed).map(([label, each]) => [label, each, rounded(each)]),
  ].filter(([, exact]) => exact != null);
  const gaps = [nulls && `${number(nulls)} NULL`, empty && `${number(empty)} empty`].filter(Boolean).join(", ");
  return (
    <div className={classes.column} role="group" aria-label={name}>
      <div>
        <Text fw={600} truncate title={name}>
          {name}
        </Text>
        <div className="type clipped">{type}</div>
        <Progress
          aria-label="Filled"
          value={(100 * count) / (rows || 1)}
          size={4}
          color="teal"
          mt={8}
          mb={3}
          maw={140}
        />
        <Text fz={11} c="dimmed">
          {gaps || (rows ? "None missing" : "No rows")}
        </Text>
        {proposals.length > 0 && (
          <Anchor
            component="button"
            fz={11}
            onClick={() => showDialog(RulesDialog, { dataset, column: name, proposals })}
          >
            Propose rules
          </Anchor>
        )}
      </div>
      <Distribution column={column} />
      <dl className={classes.figures}>
        {figures.map(([label, exact, shown]) => (
          <div key={String(label)}>
            <dt>{String(label)}</dt>
            <dd className="clipped" title={textOf(exact)}>
              <Value value={shown} />
            </dd>
          </div>
        ))}
      </dl>
    </div>
  );
}

/** A histogram of numbers, or else the commonest values. */
function Distribution({ column: { name, histogram = [], top = [], count = 1, min, max } }: { column: Column }) {
  const tallest = Math.max(...histogram.map((bin) => bin.count));
  if (histogram.length < 2) {
    return (
      <div>
        {top.map((each, index) => (
          <div
            key={index}
            className={classes.frequency}
            style={{ "--share": `${(100 * each.count) / count}%` } as CSSProperties}
          >
            <span className="clipped">
              <Value value={each.value} />
            </span>
            {number(each.count)}
          </div>
        ))}
      </div>
    );
  }
  return (
    <div>
      <div
        className={classes.histogram}
        role="img"
        aria-label={`Histogram of ${name}: ${histogram.map((bin) => bin.count).join(", ")}`}
      >
        {histogram.map((bin, index) => (
          <div
            key={index}
            title={`${bin.low} to ${bin.high}: ${counted(bin.count, "row")}`}
            style={{ height: bin.count && `max(2px, ${(100 * bin.count) / tallest}%)` }}
          />
        ))}
      </div>
      <div className={classes.ends}>
        <span className="clipped">{textOf(min)}</span>
        <span className="clipped">{textOf(max)}</span>
      </div>
    </div>
  );
}
