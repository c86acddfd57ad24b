import { Button, Checkbox, Group, Input, NativeSelect, Stack, Text, TextInput, Title } from "@mantine/core";
import { IconPlus, IconX } from "@tabler/icons-react";
import { useId, useState } from "react";
import { readable } from "@/api/address";
import { api, type Schemas } from "@/api/client";
import { Tags } from "@/forms/Tags";
import { DatasetPicker } from "@/pickers/DatasetPicker";
import { ScheduleEditor } from "@/schedules/ScheduleEditor";
import { useTyping } from "@/state/typing";
import { useHoldsFiles } from "@/tree/holding";
import { LABELS } from "@/ui/controls";
import { IconButton } from "@/ui/IconButton";
import { editOrder, keepsInStep, type Order, remasked, withMode } from "./order";
import type { Plan } from "./plan";

type Mode = Schemas["Forecast"]["mode"];

const MODES: Record<Mode, [label: string, effect: string]> = {
  replace: ["Replace", "Swaps all of a target's rows."],
  merge: ["Merge", "Updates rows by key and adds the others. It deletes none."],
  mirror: ["Mirror", "Makes each target equal to its source, by writing only the differences."],
  history: ["History", "Keeps every version of each row, with valid_from and valid_to."],
  append: ["Append", "Adds the rows to those that a target has."],
  create: ["Create", "Makes each target, and fails if it exists."],
};

type Level = NonNullable<Order["structure"]>;

const LEVELS: Record<Level, [label: string, effect: string]> = {
  columns: ["Columns", "A new table gets its columns, its primary key and NOT NULL."],
  tables: ["Tables", "Also defaults, identities, indexes, constraints and comments. Views stay views where proven."],
  all: ["All", "Also sequences, partitions, routines and triggers, between databases of one kind."],
};
const FOR_FILES = { triggers: null, structure: null, names: null };

export function OrderForm({ order, plan }: { order: Order; plan?: Plan }) {
  const id = useId();
  const formats = api.useQuery("get", "/api/migrations/formats", undefined, { staleTime: "static" }).data ?? [];
  const takesFiles = useHoldsFiles();
  const format = order.format ?? "parquet";
  const level = order.structure ?? plan?.structure ?? "tables";
  const { schedule: cron, timezone } = order;
  const schedule = cron === "off" ? null : timezone ? { cron: cron ?? "", timezone } : (plan?.schedule ?? null);
  const list = (
    key: "exclude" | "keys" | "cursors" | "leave_out" | "ignore" | "masks",
    label: string,
    placeholder: string,
  ) => (
    <Tags
      label={label}
      placeholder={order[key]?.some(Boolean) ? undefined : placeholder}
      value={order[key]?.filter(Boolean) ?? []}
      onChange={(values) => editOrder({ [key]: key === "masks" ? remasked(order.masks ?? [], values) : values })}
    />
  );
  return (
    <Stack p="md" gap="sm">
      <Sources sources={order.sources} />
      {list("exclude", LABELS["migrate --exclude"], "Names or patterns, such as tmp_*")}
      <Group gap="xs" wrap="nowrap" align="start">
        <Input.Wrapper id={id} label="Target" size="xs" flex={1}>
          <DatasetPicker
            id={id}
            label="Target"
            value={order.to}
            accepts={(entry) => entry.is_container && !entry.read_only}
            onChange={(to = "") => editOrder({ to, ...(takesFiles(to) === false ? { format: null } : FOR_FILES) })}
          />
        </Input.Wrapper>
        {takesFiles(order.to) && (
          <NativeSelect
            w={96}
            label={LABELS["migrate --as"]}
            data={[...new Set([...formats, format])]}
            value={format}
            onChange={({ target }) => editOrder({ format: target.value })}
          />
        )}
      </Group>
      {(order.target_name != null || (plan?.copies.length ?? order.sources.length) === 1) && (
        <TextInput
          label={LABELS["migrate --target-name"]}
          placeholder="That of the source"
          value={order.target_name ?? ""}
          onChange={({ target }) => editOrder({ target_name: target.value })}
        />
      )}
      <NativeSelect
        label={LABELS["migrate --mode"]}
        description={order.mode ? MODES[order.mode][1] : "Replaces, or merges where there is a key or a cursor."}
        inputWrapperOrder={["label", "input", "description"]}
        data={[
          { value: "", label: "Automatic", disabled: Boolean(plan?.remembered?.mode) },
          ...Object.entries(MODES).map(([value, [label]]) => ({ value, label })),
        ]}
        value={order.mode ?? ""}
        onChange={({ target }) => editOrder(withMode(target.value as Mode))}
      />
      {keepsInStep(order.mode) && (
        <NativeSelect
          label={LABELS["migrate --changes"]}
          data={[
            { value: "compare", label: "By comparing every row" },
            { value: "log", label: "In the source's log" },
          ]}
          value={order.changes ?? "compare"}
          onChange={({ target }) => editOrder({ changes: target.value as Order["changes"], follow: undefined })}
        />
      )}
      {keepsInStep(order.mode) && order.changes === "log" && (
        <Checkbox
          size="xs"
          label={LABELS["migrate --follow"]}
          checked={order.follow ?? plan?.follows ?? false}
          onChange={({ target }) => editOrder({ follow: target.checked })}
        />
      )}
      {order.mode === "history" && list("ignore", LABELS["migrate --ignore"], "seen_at, or orders=a,b for one table")}
      {list("masks", LABELS["migrate --mask"], "email, or customers=name,phone for one table")}
      {list("keys", LABELS["migrate --key"], "id, or orders=id,line for one table")}
      {!keepsInStep(order.mode) &&
        list("cursors", LABELS["migrate --cursor"], "updated_at, or orders=id for one table")}
      {takesFiles(order.to) === false &&
        order.mode !== "history" &&
        order.sources.some((each) => takesFiles(each) === false) && (
          <>
            <NativeSelect
              label={LABELS["migrate --structure"]}
              description={LEVELS[level][1]}
              inputWrapperOrder={["label", "input", "description"]}
              data={Object.entries(LEVELS).map(([value, [label]]) => ({ value, label }))}
              value={level}
              onChange={({ target }) => editOrder({ structure: target.value as Level })}
            />
            {level !== "columns" &&
              list("leave_out", LABELS["migrate --leave-out"], "A name, or orders=name for one table")}
          </>
        )}
      {takesFiles(order.to) === false && (
        <NativeSelect
          label={LABELS["migrate --names"]}
          data={[
            { value: "keep", label: "As in the source" },
            { value: "lower", label: "In lower case" },
          ]}
          value={order.names ?? "keep"}
          onChange={({ target }) => editOrder({ names: target.value as Order["names"] })}
        />
      )}
      {takesFiles(order.to) === false && (
        <NativeSelect
          label={LABELS["migrate --triggers"]}
          data={[
            { value: "fire", label: "Fire, and must not change the rows" },
            { value: "skip", label: "Skip for these rows" },
          ]}
          value={order.triggers ?? plan?.remembered?.triggers ?? "fire"}
          onChange={({ target }) => editOrder({ triggers: target.value as Order["triggers"] })}
        />
      )}
      <TextInput
        label={LABELS["migrate --name"]}
        placeholder={plan?.name}
        autoComplete="off"
        value={order.name ?? ""}
        onChange={({ target }) => editOrder({ name: target.value })}
      />
      <Title order={2} mt={4} mb={-6}>
        Schedule
      </Title>
      <ScheduleEditor
        value={schedule}
        onChange={(next) => editOrder({ schedule: next ? next.cron : "off", timezone: next?.timezone })}
      />
    </Stack>
  );
}

function Sources({ sources }: { sources: string[] }) {
  const id = useId();
  const [typed, setTyped] = useState<string>();
  function add() {
    if (typed) editOrder({ sources: [...new Set([...sources, typed])] });
    setTyped(undefined);
  }
  useTyping(Boolean(typed), add);
  return (
    <Input.Wrapper id={id} label="Sources" size="xs">
      <Stack role="list" aria-label="Sources" gap={0} mah={140} className="scroll" mb={4}>
        {sources.map((source) => (
          <Group role="listitem" key={source} gap={4} wrap="nowrap" h={26} flex="none">
            <Text flex={1} truncate title={readable(source)}>
              {readable(source)}
            </Text>
            <IconButton
              label={`Remove ${readable(source)}`}
              icon={IconX}
              size="sm"
              onClick={() => editOrder({ sources: sources.filter((each) => each !== source) })}
            />
          </Group>
        ))}
      </Stack>
      <form
        style={{ display: "grid", gridTemplateColumns: "1fr auto", gap: 10 }}
        onSubmit={(event) => {
          event.preventDefault();
          add();
        }}
      >
        <DatasetPicker id={id} label="Another source" value={typed} onChange={setTyped} accepts={() => true} />
        <Button type="submit" variant="default" leftSection={<IconPlus />} disabled={!typed}>
          Add
        </Button>
      </form>
    </Input.Wrapper>
  );
}
