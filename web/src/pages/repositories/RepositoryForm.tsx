import { Button, Group, Stack, TextInput } from "@mantine/core";
import { useLocation } from "wouter";
import { api, change, http, type Schemas } from "@/api/client";
import { SchemaForm } from "@/forms/SchemaForm";
import { ColumnPicker, useColumns } from "@/pickers/ColumnPicker";
import { DatasetPicker } from "@/pickers/DatasetPicker";
import { linkTo } from "@/shell/links";
import { useAction } from "@/state/action";
import { saveDraft, useDraft } from "@/state/drafts";
import { Overwrite } from "@/ui/Overwrite";
import { Failure, Loaded } from "@/ui/states";
import { tell } from "@/ui/tell";

type Document = Schemas["RepositoryDocument"];

/** Without a name, it makes a new repository. */
export function RepositoryForm({ name = "", saved }: { name?: string; saved: Document }) {
  const [, navigate] = useLocation();
  const schema = api.useQuery("get", "/api/repository-form", undefined, { staleTime: "static" });
  const [draft, setDraft] = useDraft<Document & { name: string }>("repository", name);
  const current = { ...(draft ?? saved), name: name || (draft?.name ?? "") };
  const columns = useColumns(current.settings.dataset);
  async function send(overwrite: boolean) {
    const own = { params: { path: { name: current.name } } };
    const { version } = (overwrite && (await http.GET("/api/repositories/{name}/document", own)).data) || current;
    const body = { settings: current.settings, version };
    return change(http.PUT("/api/repositories/{name}/document", { ...own, body }));
  }
  const save = useAction({
    async mutationFn(overwrite: boolean) {
      const isLeft = await saveDraft("repository", name, () => send(overwrite), current.name);
      tell(`Saved ${current.name}.`);
      navigate(linkTo("repositories", current.name, isLeft ? { tab: "edit" } : {}));
    },
  });
  return (
    <Loaded query={schema}>
      {(form) => (
        <form
          className="scroll"
          onSubmit={(event) => {
            event.preventDefault();
            save.mutate(false);
          }}
        >
          <Stack maw={640} p="md" gap="sm">
            {!name && (
              <TextInput
                label="Name"
                description="Letters, digits and _."
                autoComplete="off"
                value={current.name}
                onChange={({ target }) => setDraft({ ...current, name: target.value })}
              />
            )}
            <SchemaForm
              schema={form}
              values={current.settings}
              onChange={(settings) => setDraft({ ...current, settings })}
              widgets={{
                dataset: (widget) => <DatasetPicker {...widget} />,
                "fields.key": (widget) => <ColumnPicker {...widget} fallback="Column" columns={columns} />,
              }}
            />
            <Failure error={save.error}>
              {name && <Overwrite error={save.error} onClick={() => save.mutate(true)} />}
            </Failure>
            <Group gap="xs">
              <Button type="submit" disabled={!draft?.name} loading={save.isPending}>
                Save
              </Button>
              <Button variant="default" disabled={!draft} onClick={() => setDraft(undefined)}>
                Discard
              </Button>
            </Group>
          </Stack>
        </form>
      )}
    </Loaded>
  );
}
