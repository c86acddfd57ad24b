import { Button, Group, Input, MultiSelect, SegmentedControl, Stack, Textarea, TextInput } from "@mantine/core";
import type { FormEvent } from "react";
import { navigate } from "wouter/use-browser-location";
import { change, http, type Schemas } from "@/api/client";
import { freeName } from "@/pages/flows/state/design";
import { linkTo } from "@/shell/links";
import { useAction } from "@/state/action";
import { saveDraft, useDraft } from "@/state/drafts";
import { Overwrite } from "@/ui/Overwrite";
import { Failure } from "@/ui/states";
import { tell } from "@/ui/tell";
import { ColumnLinker, ColumnList } from "./columns";
import { type Entry, labelOf } from "./hierarchy";

type Term = Schemas["Term"];
type Kind = NonNullable<Term["kind"]>;

const KINDS: Record<Kind, string> = { term: "Term", concept: "Concept", model: "Logical model" };

const nameFrom = (label?: string | null) =>
  (label ?? "")
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .match(/[a-z\d]+/g)
    ?.join("_") ?? "";

/** Without a name, `saved` stands for a new term. */
export function TermForm({ saved, all }: { saved: Entry; all: Entry[] }) {
  const [draft, setDraft] = useDraft<Entry>("term", saved.name);
  const current = draft ?? saved;
  const term = current.settings ?? {};
  const { columns = [], broader = [] } = term;
  // A label in another script gives no letter that a name may have.
  const proposed =
    nameFrom(term.label) ||
    (term.label
      ? freeName(
          all.map((each) => each.name),
          "term",
        )
      : "");
  const name = saved.name || current.name || proposed;
  const set = (changes: Term) => setDraft({ ...current, settings: { ...term, ...changes } });
  async function send(overwrite: boolean) {
    const theirs = overwrite ? (await http.GET("/api/terms")).data?.find((each) => each.name === name) : current;
    const body = { settings: term, version: theirs?.version ?? null };
    return change(http.PUT("/api/terms/{name}", { params: { path: { name } }, body }));
  }
  const save = useAction({
    async mutationFn(overwrite: boolean) {
      const isLeft = await saveDraft("term", saved.name, () => send(overwrite), name);
      tell(`Saved ${term.label || name}.`);
      navigate(linkTo("glossary", name, isLeft ? { tab: "edit" } : {}));
    },
  });
  function submit(event: FormEvent) {
    event.preventDefault();
    save.mutate(false);
  }
  const others = new Map(broader.map((each) => [each, each]));
  for (const each of all) if (each.name !== saved.name) others.set(each.name, labelOf(each));
  return (
    <form className="scroll" style={{ scrollPaddingBottom: 60 }} onSubmit={submit}>
      <Stack maw={680} p="md" pb={0}>
        <Group grow align="start">
          <TextInput
            label="Label"
            description="How people write it."
            autoComplete="off"
            value={term.label ?? ""}
            onChange={({ target }) => set({ label: target.value || null })}
          />
          <TextInput
            label="Name"
            description="Latin letters, digits and _. It names the file and the link."
            autoComplete="off"
            readOnly={saved.name !== ""}
            variant={saved.name ? "filled" : undefined}
            placeholder={name}
            value={saved.name || current.name}
            onChange={({ target }) => setDraft({ ...current, name: target.value.replace(/[\s./\\]/g, "_") })}
          />
        </Group>
        <Input.Wrapper
          size="xs"
          label="Kind"
          labelElement="div"
          description="A term names a value, a concept groups terms, and a logical model groups both."
        >
          <SegmentedControl
            mt={5}
            aria-label="Kind"
            data={Object.entries(KINDS).map(([value, label]) => ({ value, label }))}
            value={term.kind ?? "term"}
            onChange={(kind) => set({ kind: kind as Kind })}
          />
        </Input.Wrapper>
        <Textarea
          label="Definition"
          rows={4}
          resize="vertical"
          value={term.definition ?? ""}
          onChange={({ target }) => set({ definition: target.value || null })}
        />
        <MultiSelect
          searchable
          label="Broader terms"
          description="Those that it belongs to."
          data={[...others].map(([value, label]) => ({ value, label }))}
          value={broader}
          onChange={(names) => set({ broader: names })}
        />
        <Input.Wrapper
          size="xs"
          label="Columns"
          labelElement="div"
          description="Those that it defines. Their unchanged copies inherit it."
        >
          <Stack gap={8} mt={8}>
            <ColumnList
              term={saved.name}
              ids={columns}
              onUnlink={(id) => set({ columns: columns.filter((each) => each !== id) })}
            />
            <ColumnLinker linked={columns} onLink={(id) => set({ columns: [...columns, id] })} />
          </Stack>
        </Input.Wrapper>
        <Stack
          gap="xs"
          pos="sticky"
          bottom={0}
          py="xs"
          bg="var(--mantine-color-body)"
          style={{ zIndex: 2, borderTop: "1px solid var(--line)" }}
        >
          <Failure error={save.error}>
            {saved.name && <Overwrite error={save.error} onClick={() => save.mutate(true)} />}
          </Failure>
          <Group gap="xs">
            <Button type="submit" disabled={!draft || !name} loading={save.isPending}>
              Save
            </Button>
            <Button
              variant="default"
              disabled={!draft}
              onClick={() => {
                save.reset();
                setDraft(undefined);
              }}
            >
              Discard
            </Button>
          </Group>
        </Stack>
      </Stack>
    </form>
  );
}
