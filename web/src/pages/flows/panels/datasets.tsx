import { Alert, Anchor, SegmentedControl, Stack, Text } from "@mantine/core";
import { useDebouncedValue } from "@mantine/hooks";
import { ApiError, api, at, type Schemas } from "@/api/client";
import { useCan } from "@/api/session";
import { choicesOf } from "@/forms/schema";
import type { WidgetProps } from "@/forms/widget";
import { ConnectionDialog } from "@/pages/connections/ConnectionDialog";
import { DatasetPicker } from "@/pickers/DatasetPicker";
import { useSubject } from "@/shell/links";
import { showDialog } from "@/ui/Dialog";
import { counted, sentence } from "@/ui/format";
import { References } from "@/ui/References";

/** A query takes a connection or a schema too. */
export function SourceDataset({ isQueried, ...widget }: WidgetProps & { isQueried: boolean }) {
  const can = useCan();
  return (
    <Stack gap={4} align="stretch">
      <DatasetPicker {...widget} accepts={(entry) => !entry.is_container || (isQueried && !entry.holds_files)} />
      {can("admin") && (
        <Anchor component="button" type="button" size="xs" ta="left" onClick={() => showDialog(ConnectionDialog, {})}>
          Add a connection
        </Anchor>
      )}
    </Stack>
  );
}

export const SinkDataset = (widget: WidgetProps) => (
  <DatasetPicker {...widget} accepts={(entry) => !entry.is_container && !entry.read_only} />
);

type Dataset = Schemas["DatasetInformation"];

/** What a run does to a dataset that exists, and how alarming that is. */
function effectOn({ entry, rows }: Dataset, mode: unknown): [string, string] {
  const exists = `This ${entry.kind} exists${rows === null ? "" : `, and had ${counted(rows, "row")} at the last run`}.`;
  if (entry.read_only) return ["red", "This connection is read-only, so a run will fail."];
  if (entry.is_container) return ["red", `This is a ${entry.kind}. Add the name of a dataset in it.`];
  const lost = entry.kind === "table" ? "all its rows" : "all that it holds";
  if (mode === "replace") return ["yellow", `${exists} Each run replaces ${lost}.`];
  if (mode === "append") return ["yellow", `${exists} Each run adds its rows after those that are there.`];
  if (mode === "merge") return ["yellow", `${exists} Each run updates rows by key, adds the others, and deletes none.`];
  if (mode === "mirror")
    return ["yellow", `${exists} Each run makes it equal to the input, and deletes its other rows.`];
  if (mode === "history") return ["yellow", `${exists} Each run closes the versions that changed, and adds new ones.`];
  if (mode === "create") return ["red", `${exists} A run will fail and leave it as it is.`];
  return ["yellow", `${exists} Choose what happens to its rows.`];
}

export function ModePicker({ label, schema, value, address, onChange }: WidgetProps & { address: string }) {
  const [rested] = useDebouncedValue(address, 300);
  const { data, error } = api.useQuery("get", "/api/catalog/dataset", at(rested), { enabled: rested !== "" });
  const flow = `flow:${useSubject()}`;
  const others = (verb: string, ids: string[] = []) =>
    ids.some((each) => each !== flow) && (
      <>
        {` It is ${verb} by `}
        <References ids={ids.filter((each) => each !== flow)} />.
      </>
    );
  const isNew =
    data?.entry.kind === "planned" || ((error as unknown) instanceof ApiError && Object(error).status === 404);
  const [color, effect] = isNew
    ? ["gray", "This dataset does not exist yet. The first run makes it."]
    : data
      ? effectOn(data, value)
      : [];
  return (
    <Stack gap={6}>
      <SegmentedControl
        aria-label={label}
        fullWidth
        styles={{ label: { paddingInline: 4 } }}
        data={(choicesOf(schema) ?? []).map((mode) => ({ value: String(mode), label: sentence(String(mode)) }))}
        value={String(value ?? "")}
        onChange={onChange}
      />
      {effect && (
        <Alert color={color} role="status" p="xs">
          <Text size="xs">
            {effect}
            {others("also written", data?.written_by)}
            {others("read", data?.read_by)}
          </Text>
        </Alert>
      )}
    </Stack>
  );
}
