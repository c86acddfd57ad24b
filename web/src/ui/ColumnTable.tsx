import { Table } from "@mantine/core";
import { type ReactNode, useCallback } from "react";
import type { Schemas } from "@/api/client";
import { useParameter } from "@/shell/links";

interface ColumnTableProps {
  columns: Schemas["Heading"][];
  /** The title of the last column, and what it says of each. */
  about: string;
  note: (column: Schemas["Heading"]) => ReactNode;
}

/** A dataset's columns. `?column=` in the URL points one out. */
export function ColumnTable({ columns, about, note }: ColumnTableProps) {
  const [sought] = useParameter("column");
  const reveal = useCallback((row: HTMLElement | null) => void row?.scrollIntoView({ block: "center" }), []);
  return (
    <div className="scroll">
      <Table stickyHeader layout="fixed">
        <Table.Thead>
          <Table.Tr>
            <Table.Th w={52}>#</Table.Th>
            <Table.Th>Column</Table.Th>
            <Table.Th w="32%">Type</Table.Th>
            <Table.Th>{about}</Table.Th>
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {columns.map((column, index) => (
            <Table.Tr
              key={column.name}
              ref={column.name === sought ? reveal : undefined}
              bg={column.name === sought ? "var(--chosen)" : undefined}
            >
              <Table.Td c="dimmed">{index + 1}</Table.Td>
              <Table.Td fw={500} className="clipped" title={column.name}>
                {column.name}
              </Table.Td>
              <Table.Td className="type" style={{ overflowWrap: "anywhere" }}>
                {column.type}
              </Table.Td>
              <Table.Td>{note(column)}</Table.Td>
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
    </div>
  );
}
