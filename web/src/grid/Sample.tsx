import { IconTableOff } from "@tabler/icons-react";
import type { Schemas } from "@/api/client";
import { counted } from "@/ui/format";
import { Empty, Notices } from "@/ui/states";
import { Grid, type GridProps } from "./Grid";

/** Some rows of a dataset or a node, under their notices. */
export function Sample({
  sample,
  ...grid
}: { sample: Schemas["Sample"] } & Omit<GridProps, "columns" | "rows" | "summary">) {
  const { columns, rows, notices_parts: notices, more } = sample;
  const summary = `${more ? "First " : ""}${counted(rows.length, "row")} · ${counted(columns.length, "column")}`;
  return (
    <div className="column">
      <Notices notices={notices} />
      {columns.length ? (
        <Grid columns={columns} rows={rows} summary={summary} {...grid} />
      ) : (
        <Empty icon={IconTableOff} title="No rows and no columns" />
      )}
    </div>
  );
}
