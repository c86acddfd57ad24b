import { Loader } from "@mantine/core";
import { IconAlertCircleFilled, IconCheck, IconClock, IconInfoCircle, IconMinus } from "@tabler/icons-react";
import { Handle, type Node, type NodeProps, Position } from "@xyflow/react";
import { memo } from "react";
import type { Schemas } from "@/api/client";
import { counted } from "@/ui/format";
import { plain } from "@/ui/wording";
import { CARD } from "../state/places";
import classes from "./Board.module.css";
import { TypeIcon } from "./TypeIcon";

export type Card = Node<{
  type: unknown;
  summary: string;
  inputs: string[];
  outputs: string[];
  /** Those that the last run read or wrote. */
  rows?: number | null;
  fault?: string;
  notice?: string;
  status?: Schemas["RunNode"]["status"];
  /** Under `engine: database`. */
  place?: Schemas["Placement"];
}>;

const MARKS = {
  pending: <IconClock role="img" aria-label="Pending" />,
  running: <Loader size={13} role="img" aria-label="Running" />,
  ok: <IconCheck role="img" aria-label="Done" color="var(--mantine-color-teal-light-color)" />,
  failed: <IconAlertCircleFilled role="img" aria-label="Failed" />,
  skipped: <IconMinus role="img" aria-label="Skipped" />,
};

/** React Flow takes an empty name for none, so each handle's has a mark before it. */
export const handleOf = (name: string) => `:${name}`;
export const portOf = (handle: string | null | undefined) => handle?.slice(1) ?? "";

function Port({ name, row, side }: { name: string; row: number; side: Position }) {
  const top = row < 0 ? CARD.head / 2 : CARD.head + (row + 0.5) * CARD.port - 2;
  return (
    <>
      <Handle id={handleOf(name)} type={side === Position.Left ? "target" : "source"} position={side} style={{ top }} />
      {row >= 0 && (
        <span className={classes.port} style={{ top, [side]: 9 }}>
          {name}
        </span>
      )}
    </>
  );
}

export const NodeCard = memo(
  ({ id, data: { type, summary, inputs, outputs, rows, fault, notice, status, place } }: NodeProps<Card>) => (
    <div className={classes.card} data-faulty={fault ? true : undefined} title={`${id}\n${fault ?? notice ?? summary}`}>
      <div className={classes.head} style={{ height: CARD.head - 2 }}>
        <TypeIcon type={type} />
        <b className="clipped">{id}</b>
        <span>{(fault ?? summary).split(/(?<=[_/])|(?=\.\w)/).flatMap((part, at) => [part, <wbr key={at} />])}</span>
      </div>
      <span className={classes.mark}>
        {rows != null && <span>{counted(rows, "row")}</span>}
        {fault ? MARKS.failed : status ? MARKS[status] : notice && <IconInfoCircle role="img" aria-label="Notice" />}
      </span>
      {place && (
        <span
          className={classes.place}
          data-database={place.connection ? true : undefined}
          title={plain(place.reason_parts)}
        >
          in {place.connection ?? "DuckDB"}
        </span>
      )}
      {inputs.map((name, row) => (
        <Port key={name} name={name} row={inputs.length > 1 ? row : -1} side={Position.Left} />
      ))}
      {outputs.map((name, row) => (
        <Port key={name} name={name} row={row - 1} side={Position.Right} />
      ))}
    </div>
  ),
  (before, after) => before.id === after.id && before.data === after.data,
);
