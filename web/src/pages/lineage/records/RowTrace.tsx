import { Badge, CloseButton, Group, NativeSelect, NavLink, Text, Title } from "@mantine/core";
import { IconTable, IconZoomCancel } from "@tabler/icons-react";
import { useCallback, useMemo, useState } from "react";
import { nameOf, parentOf, readable } from "@/api/address";
import type { Words } from "@/api/client";
import { api, at, COSTLY, type Schemas } from "@/api/client";
import { Grid } from "@/grid/Grid";
import { textOf } from "@/grid/Value";
import { counted, number } from "@/ui/format";
import { References } from "@/ui/References";
import { Empty, Loaded, Notices } from "@/ui/states";
import classes from "../Lineage.module.css";

type Source = Schemas["SourceRecord"];

interface RowTraceProps {
  address: string;
  sample: Schemas["Sample"];
  /** From 1, as the preview numbers it. */
  row: number;
  onClose: () => void;
}

/** The source records behind a row of a preview. */
export function RowTrace({ address, sample, row, onClose }: RowTraceProps) {
  const values = Object.fromEntries(sample.columns.map(({ name }, place) => [name, sample.rows[row - 1]?.[place]]));
  const trace = api.useQuery("post", "/api/lineage/row", { ...at(address), body: { values } }, COSTLY);
  const [chosen, setChosen] = useState(0);
  const { records = [], matched = 0 } = trace.data ?? {};
  const record = records[chosen] ?? records[0];
  const flows = [...new Set(record?.through?.map(({ flow }) => `flow:${flow}`))];
  const takeFocus = useCallback((panel: HTMLElement | null) => panel?.focus(), []);
  return (
    <section
      ref={takeFocus}
      tabIndex={-1}
      aria-label="Source records"
      className={classes.records}
      onKeyDown={({ key }) => key === "Escape" && onClose()}
    >
      <div className="bar">
        <Title order={2} flex="none">
          Source records of row {row}
        </Title>
        <Text c="dimmed" flex={1} truncate>
          {flows.length > 0 && "through "}
          <References ids={flows} />
        </Text>
        {records.length > 1 && (
          <NativeSelect
            aria-label="Which of the equal rows"
            data={records.map((_, place) => ({
              value: `${place}`,
              label: `${place + 1} of ${number(matched)} equal rows`,
            }))}
            value={chosen}
            onChange={({ target }) => setChosen(Number(target.value))}
          />
        )}
        <CloseButton aria-label="Close the trace" onClick={onClose} />
      </div>
      <Loaded query={trace} label="Reading the sources again">
        {({ notices_parts: notices }) =>
          record ? (
            <Sources key={chosen} record={record} notices={notices} />
          ) : (
            <Empty icon={IconZoomCancel} title="This row is no longer in the dataset">
              It has changed since the preview was read. Refresh, and trace the row again.
            </Empty>
          )
        }
      </Loaded>
    </section>
  );
}

function Sources({ record, notices }: { record: Schemas["Record"]; notices: Words[] }) {
  const { sources = [], counts = {}, stops = [], notes_parts: notes } = record;
  const [chosen, setChosen] = useState(sources[0]?.dataset);
  const stopped = stops.map(({ reason_parts: reason, dataset, flow, node }) => [
    `Stopped at ${node ? `flow ${flow}, node ${node}` : dataset}: `,
    ...reason,
  ]);
  const of = (dataset: string) => sources.filter((source) => source.dataset === dataset);
  return (
    <>
      <Notices notices={[...stopped, ...notices, ...notes]} />
      {chosen ? (
        <div className="row">
          <nav className="sidebar" aria-label="Source datasets" style={{ width: 250, padding: 6, overflow: "auto" }}>
            {[...new Set(sources.map((source) => source.dataset))].map((dataset) => (
              <NavLink
                key={dataset}
                component="button"
                label={nameOf(dataset)}
                description={readable(parentOf(dataset))}
                leftSection={<IconTable />}
                rightSection={
                  <Group gap={4} wrap="nowrap">
                    {of(dataset).some((source) => source.changed) && <Badge color="yellow">changed</Badge>}
                    <Badge color="gray">{number(counts[dataset] ?? 0)}</Badge>
                  </Group>
                }
                active={dataset === chosen}
                aria-current={dataset === chosen}
                onClick={() => setChosen(dataset)}
                flex="none"
                noWrap
                bdrs={5}
                py={4}
              />
            ))}
          </nav>
          <Records key={chosen} dataset={chosen} all={sources} count={counts[chosen] ?? 0} />
        </div>
      ) : (
        <Empty
          icon={IconZoomCancel}
          title={stops.length ? "It could not be followed" : "It comes from no source record"}
        />
      )}
    </>
  );
}

function placeOf({ position: { file, sheet, unit, row, key } }: Source): string {
  if (file) return [file, sheet && `sheet ${sheet}`, `${unit} ${row}`].filter(Boolean).join(", ");
  const parts = Object.entries(key ?? {}).map(([name, value]) => `${name} = ${textOf(value)}`);
  return parts.join(", ") || "no key";
}

function Records({ dataset, all, count }: { dataset: string; all: Source[]; count: number }) {
  const { columns, rows } = useMemo(() => {
    const own = all.filter((source) => source.dataset === dataset);
    const names = [...new Set(own.flatMap((source) => Object.keys(source.row)))];
    const isFiltered = own.some((source) => source.left_out_of?.length);
    return {
      columns: ["Found at", ...(isFiltered ? ["Left out of"] : []), ...names].map((name) => ({ name })),
      rows: own.map((source) => [
        placeOf(source),
        ...(isFiltered ? [source.left_out_of?.join(", ") || null] : []),
        ...names.map((name) => source.row[name]),
      ]),
    };
  }, [all, dataset]);
  const summary = (
    <>
      {rows.length < count && `First ${number(rows.length)} of `}
      {counted(count, "record")} of <References ids={[dataset]} />
    </>
  );
  return <Grid label={`Records of ${dataset}`} columns={columns} rows={rows} summary={summary} />;
}
