import { MultiSelect, NativeSelect, Stack, Text, Textarea, TextInput } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { nameOf, parentOf } from "@/api/address";
import { api } from "@/api/client";
import { Suggested } from "@/forms/plain";
import { type JsonSchema, variantsOf } from "@/forms/schema";
import { Tags } from "@/forms/Tags";
import type { WidgetProps, Widgets } from "@/forms/widget";
import { ColumnPicker, useColumns } from "@/pickers/ColumnPicker";
import { listing } from "@/tree/lines";
import { downstream, linkName, listed } from "../state/design";
import type { Editor } from "../state/editor";
import type { Column } from "../state/feedback";
import { typeOf } from "../state/nodeTypes";
import { named } from "../state/saving";
import { ModePicker, SinkDataset, SourceDataset } from "./datasets";
import { SqlEditor } from "./SqlEditor";

type Columns = readonly Pick<Column, "name" | "type">[];

const DATE_FORMATS = {
  "%d/%m/%Y": "31/01/2024",
  "%m/%d/%Y": "01/31/2024",
  "%d.%m.%Y": "31.01.2024",
  "%Y%m%d": "20240131",
  "%d %b %Y": "31 Jan 2024",
  "%B %d, %Y": "January 31, 2024",
  "%d/%m/%Y %H:%M": "31/01/2024 14:05",
  "%m/%d/%Y %I:%M %p": "01/31/2024 02:05 PM",
};

/** With the required settings first, and a mark on each text for which NULL is not the same as leaving it unset. */
export function formOf(schema: JsonSchema): JsonSchema {
  const each = (all: Record<string, JsonSchema> = {}, change: (one: JsonSchema, name: string) => JsonSchema) =>
    Object.fromEntries(Object.entries(all).map(([name, one]) => [name, change(one, name)]));
  const isRequired = ([name]: [string, unknown]) => Number(schema.required?.includes(name) ?? false);
  const ordered = Object.entries(schema.properties ?? {}).sort((a, b) => isRequired(b) - isRequired(a));
  const takesNull = (one: JsonSchema) => String(variantsOf(one).map(({ type }) => type)) === "string,null";
  return {
    ...schema,
    $defs: each(schema.$defs, formOf),
    properties: each(Object.fromEntries(ordered), (one) =>
      takesNull(one) && one.default !== null ? { ...one, "x-tod": "text_or_null" } : one,
    ),
  };
}

function TextOrNull({ id, label, value, fallback, onChange }: WidgetProps) {
  const kinds = fallback == null ? ["Text", "Empty", "NULL"] : ["Text", "NULL"];
  return (
    <Stack gap={4}>
      <NativeSelect
        aria-label={`${label}: kind`}
        data={kinds}
        value={value === null ? "NULL" : value === "" ? "Empty" : "Text"}
        onChange={({ target }) => onChange({ Empty: "", NULL: null }[target.value])}
      />
      {value !== null && value !== "" && (
        <TextInput
          id={id}
          aria-label={label}
          placeholder={String(fallback ?? "")}
          value={String(value ?? "")}
          onChange={({ target }) => onChange(target.value || undefined)}
        />
      )}
    </Stack>
  );
}

export const Description = ({ id, value, onChange }: WidgetProps) => (
  <Textarea
    id={id}
    autosize
    value={String(value ?? "")}
    onChange={({ target }) => onChange(target.value || undefined)}
  />
);

function OneOf({ id, label, value, options, onChange }: WidgetProps & { options: string[] }) {
  return (
    <NativeSelect
      id={id}
      aria-label={label}
      data={[{ value: "", label: "Choose…" }, ...new Set([...options, ...listed(value || null)])]}
      value={String(value ?? "")}
      onChange={({ target }) => onChange(target.value || undefined)}
    />
  );
}

/** Functions are written in the project's folder. The app only chooses among them. */
function FunctionPicker(widget: WidgetProps) {
  const { data } = api.useQuery("get", "/api/functions", undefined, { staleTime: 0, refetchOnWindowFocus: true });
  const chosen = data?.find((each) => each.name === widget.value);
  return (
    <Stack gap={4}>
      <OneOf {...widget} options={data?.map((each) => each.name) ?? []} />
      <Text size="xs" c="dimmed">
        {chosen && `Takes ${chosen.parameters.join(", ") || "nothing"}. ${chosen.about}`}
        {data?.length === 0 && "There are none yet. Write one in a file such as steps.py, in the project's folder."}
      </Text>
    </Stack>
  );
}

const oneColumn = (columns: Columns) => (widget: WidgetProps) => (
  <ColumnPicker {...widget} fallback={widget.path.endsWith(".key") ? "Column" : widget.fallback} columns={columns} />
);

/** Any name may be typed, since an earlier step or the data may make a column that is not known here. */
function ColumnsPicker({ id, label, value, columns, onChange }: WidgetProps & { columns: Columns }) {
  // The list closes at each pick, as it covers the controls below.
  const [isOpen, setOpen] = useState(false);
  return (
    <Tags
      id={id}
      aria-label={label}
      placeholder={listed(value).length ? undefined : "Pick columns"}
      limit={200}
      data={columns.map((each) => each.name)}
      comboboxProps={{ shadow: "md" }}
      dropdownOpened={isOpen}
      onDropdownOpen={() => setOpen(true)}
      onDropdownClose={() => setOpen(false)}
      onInput={() => setOpen(true)}
      onClick={() => setOpen(true)}
      value={listed(value)}
      onChange={(names) => {
        setOpen(false);
        onChange(names.length ? names : undefined);
      }}
    />
  );
}

const someColumns = (columns: Columns) => (widget: WidgetProps) => <ColumnsPicker {...widget} columns={columns} />;

/** It completes the names of the tables beside its dataset, and the columns of a dataset that is a table. */
function QueryEditor({
  dataset,
  columns,
  ...editor
}: WidgetProps & { dataset: unknown; columns: Columns; readOnly: boolean }) {
  const [address] = useDebouncedValue(String(dataset ?? ""), 300);
  const { data = [] } = useQuery({ ...listing(columns.length ? parentOf(address) : address), enabled: address !== "" });
  const tables = data.map((each) => ({ name: nameOf(each.address), type: each.kind }));
  return <SqlEditor {...editor} names={[...tables, ...columns]} isQuery />;
}

/** The controls of a node's form, by the hints in its schema. */
export function useWidgets({ design, types, links, check, canEdit }: Editor, name: string): Widgets {
  const node = design.nodes[name] ?? {};
  const { inputs, outputs, schema } = typeOf(types, node);
  const columnsOf = (...from: unknown[]): Columns => [
    ...new Map(
      from
        .flatMap(listed)
        .flatMap((link) => (Object.hasOwn(check.columns, link) && check.columns[link]) || [])
        .map((each) => [each.name, each]),
    ).values(),
  ];
  const stored = useColumns(inputs.length ? undefined : node.dataset);
  const isQueried = !inputs.length && "query" in node;
  const own = isQueried ? columnsOf(name) : stored;
  const known = api.useQuery("get", "/api/repositories").data ?? [];
  const repositories = known.map((each) => each.name);
  const searchFields = Object.keys(known.find((each) => each.name === node.repository)?.rules ?? {});
  const repository = api.useQuery("get", "/api/repositories/{name}", named(String(node.repository)), {
    enabled: repositories.includes(String(node.repository)),
  });
  const [first, second] = inputs.map(({ setting }) => node[setting]);
  // A step can use the columns that the steps before it make.
  const columns = columnsOf(first, "steps" in node ? name : undefined);
  const donated = repository.data?.columns ?? columnsOf(second);
  const below = downstream(links, name);
  const feeders = Object.entries(design.nodes)
    .filter(([other]) => !below.has(other))
    .flatMap(([other, settings]) => typeOf(types, settings).outputs.map((output) => linkName(other, output)));
  const sql = (names: Columns, isQuery?: boolean) => (widget: WidgetProps) => (
    <SqlEditor {...widget} names={names} isQuery={isQuery} readOnly={!canEdit} />
  );

  const widgets: Widgets = {
    description: Description,
    "@input": (widget) => <OneOf {...widget} options={feeders} />,
    "@input[]": ({ id, label, value, onChange }) => (
      <MultiSelect
        id={id}
        aria-label={label}
        searchable
        data={[...new Set([...feeders, ...listed(value)])]}
        value={listed(value)}
        onChange={(names) => onChange(names.length ? names : undefined)}
      />
    ),
    "@column": oneColumn(columns),
    "@column[]": someColumns(columns),
    "@donor_column": oneColumn(donated),
    "@donor_column[]": someColumns(donated),
    "@expression": sql(columns),
    "@query": sql([...listed(first).map((link) => ({ name: link, type: "input" })), ...columns], true),
    "@function": (widget) => <FunctionPicker {...widget} />,
    "@repository": (widget) => <OneOf {...widget} options={repositories} />,
    "@search_field": (widget) => <OneOf {...widget} options={searchFields} />,
    "@date_format": (widget) => <Suggested {...widget} fallback="Format, such as %d/%m/%Y" options={DATE_FORMATS} />,
    "@text_or_null": (widget) => <TextOrNull {...widget} />,
  };
  for (const [setting, each] of Object.entries(schema.properties ?? {})) {
    if (each["x-tod-keys"]) widgets[`${setting}.key`] = oneColumn(columnsOf(node[each["x-tod-keys"]]));
    if (each["x-tod-values"]) widgets[`${setting}.*`] = oneColumn(columnsOf(node[each["x-tod-values"]]));
  }
  if (!inputs.length)
    return {
      ...widgets,
      dataset: (widget) => <SourceDataset {...widget} isQueried={isQueried} />,
      query: (widget) => <QueryEditor {...widget} dataset={node.dataset} columns={stored} readOnly={!canEdit} />,
      columns: someColumns(own),
      where: sql(own),
    };
  if (outputs.length) return widgets;
  return {
    ...widgets,
    dataset: (widget) => <SinkDataset {...widget} />,
    mode: (widget) => <ModePicker {...widget} address={String(node.dataset ?? "")} />,
  };
}
