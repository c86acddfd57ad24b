import { Badge, Code, Group, MultiSelect, Paper, Select, Table, Text, UnstyledButton } from "@mantine/core";
import { IconChevronDown, IconChevronRight, IconX } from "@tabler/icons-react";
import { useState } from "react";
import { readable } from "@/api/address";
import type { Schemas } from "@/api/client";
import { number } from "@/ui/format";
import { IconButton } from "@/ui/IconButton";
import { LongTable } from "@/ui/LongTable";
import { Offering, readSettingsOf } from "@/ui/Message";
import { Remarks } from "@/ui/Remarks";
import { Structure, tally } from "@/ui/Structure";
import { assigned, editOrder, exactly, type Order } from "./order";

type Forecast = Schemas["Forecast"];

const nameOf = (copy: Forecast) => readable(copy.source);
const wouldFail = (copy: Forecast) => copy.error_parts !== null;

export function Copies({ copies, order }: { copies: Forecast[]; order: Order }) {
  // A row that scrolls out of view is gone, so it cannot keep this itself.
  const [opened, setOpened] = useState<ReadonlyMap<string, boolean>>(new Map());
  const isAlone = copies.length === 1;
  const head = (
    <>
      <Table.Th pl={38}>Source</Table.Th>
      <Table.Th>Target</Table.Th>
      <Table.Th w="20%">Mode</Table.Th>
      <Table.Th w={90} ta="right">
        Columns
      </Table.Th>
      <Table.Td w={54} />
    </>
  );
  return (
    <LongTable
      label="Plan"
      head={head}
      items={copies}
      nameOf={nameOf}
      failing={["Only those that would fail", wouldFail]}
    >
      {(copy) => (
        <Copy
          copy={copy}
          order={order}
          isAlone={isAlone}
          isOpen={opened.get(copy.source) ?? isAlone}
          setOpen={(isOpen) => setOpened(new Map(opened).set(copy.source, isOpen))}
        />
      )}
    </LongTable>
  );
}

interface CopyProps {
  copy: Forecast;
  order: Order;
  isAlone: boolean;
  isOpen: boolean;
  setOpen: (isOpen: boolean) => void;
}

function Copy({ copy, order, isAlone, isOpen, setOpen }: CopyProps) {
  const {
    source,
    target,
    mode,
    cursor,
    key,
    columns,
    notices_parts: notices,
    error_parts: error,
    structure = [],
  } = copy;
  const statements = [...(copy.ddl?.own ?? []), ...(copy.ddl?.late ?? [])];
  const leftOut = structure.filter((each) => each.outcome === "left out");
  const Chevron = isOpen ? IconChevronDown : IconChevronRight;
  return (
    <>
      <Table.Tr>
        <Table.Td>
          <UnstyledButton
            display="flex"
            w="100%"
            fz="sm"
            fw={500}
            aria-expanded={isOpen}
            onClick={() => setOpen(!isOpen)}
          >
            <Chevron style={{ margin: "2px 6px 0 0", opacity: 0.6 }} />
            {readable(source)}
          </UnstyledButton>
        </Table.Td>
        <Table.Td>
          {readable(target)}
          {structure.length > 0 && (
            <Text size="xs" c="dimmed">
              {tally(structure)}
            </Text>
          )}
        </Table.Td>
        <Table.Td>
          <Group gap="0 6px" mih={20}>
            <Badge color={mode === "replace" ? "gray" : undefined} flex="none">
              {mode}
            </Badge>
            <Text size="xs" c="dimmed">
              {[key.length > 0 && `by ${key.join(", ")}`, cursor && `cursor ${cursor}`].filter(Boolean).join(" · ")}
            </Text>
          </Group>
        </Table.Td>
        <Table.Td ta="right">{columns.length > 0 && number(columns.length)}</Table.Td>
        <Table.Td pt={6} pb={0} lh={1}>
          {!isAlone && (
            <IconButton
              label={`Leave out ${readable(source)}`}
              icon={IconX}
              size="sm"
              onClick={() =>
                editOrder({ exclude: [...new Set([...(order.exclude ?? []), exactly(source)])].filter(Boolean) })
              }
            />
          )}
        </Table.Td>
      </Table.Tr>
      {(isOpen || error || notices.length > 0 || leftOut.length > 0) && (
        <Table.Tr>
          <Table.Td colSpan={5} pt={0} pl={38}>
            <Offering offer={readSettingsOf(source)}>
              <Remarks error={error} notices={notices} />
            </Offering>
            {isOpen && columns.length > 0 && <Mapping copy={copy} order={order} />}
            {(isOpen ? structure : leftOut).length > 0 && (
              <Structure of={readable(source)} structure={isOpen ? structure : leftOut} />
            )}
            {isOpen && statements.length > 0 && (
              <details>
                <Text component="summary" size="xs" c="dimmed" style={{ cursor: "pointer" }}>
                  Statements
                </Text>
                <Code block mah={320} className="scroll" style={{ whiteSpace: "pre-wrap" }}>
                  {statements.map((each) => `${each.replace(/;$/, "")};`).join("\n")}
                </Code>
              </details>
            )}
            {isOpen && !columns.length && !error && !notices.length && (
              <Text size="xs" c="dimmed">
                Its columns have not been read yet.
              </Text>
            )}
          </Table.Td>
        </Table.Tr>
      )}
    </>
  );
}

function Mapping({ copy: { source, columns, key, cursor }, order }: { copy: Forecast; order: Order }) {
  const names = columns.map((column) => column.name);
  // The plan lags behind what has just been chosen.
  const chosen = (list: string[] = []) =>
    list.findLast((each) => each.startsWith(`${source}=`))?.slice(source.length + 1);
  const keys = chosen(order.keys)?.split(",") ?? key;
  return (
    <Group align="start" wrap="nowrap" my={6}>
      <Paper withBorder flex={1} mah={320} className="scroll" bd="1px solid var(--line)">
        <Table layout="fixed" verticalSpacing={4} horizontalSpacing="sm" aria-label={`Columns of ${source}`}>
          <Table.Thead>
            <Table.Tr>
              {["Column", "Type", "Becomes", "Target type"].map((title) => (
                <Table.Th key={title}>{title}</Table.Th>
              ))}
            </Table.Tr>
          </Table.Thead>
          <Table.Tbody>
            {columns.map(({ name, source_type, target_name, target_type, is_masked }) => (
              <Table.Tr key={name}>
                {[name, source_type, is_masked ? `${target_name}, masked` : target_name, target_type].map(
                  (text, index) => (
                    <Table.Td key={index} className={index % 2 ? "clipped type" : "clipped"} title={text}>
                      {text}
                    </Table.Td>
                  ),
                )}
              </Table.Tr>
            ))}
          </Table.Tbody>
        </Table>
      </Paper>
      <div style={{ width: 260, display: "grid", gap: 10 }}>
        <MultiSelect
          label="Key"
          description="What rows are matched by."
          placeholder={keys.length ? undefined : "The primary key"}
          searchable
          data={names}
          value={keys}
          onChange={(next) => editOrder({ keys: assigned(order.keys ?? [], source, next.join(",")) })}
        />
        <Select
          disabled={order.mode === "mirror" || order.mode === "history"}
          label="Cursor"
          description="Grows when a row changes."
          placeholder="None: copy every row"
          searchable
          clearable
          data={names}
          value={chosen(order.cursors) ?? cursor}
          onChange={(next) => editOrder({ cursors: assigned(order.cursors ?? [], source, next) })}
        />
      </div>
    </Group>
  );
}
