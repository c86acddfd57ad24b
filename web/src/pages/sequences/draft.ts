import { navigate } from "wouter/use-browser-location";
import { change, http, type Schemas } from "@/api/client";
import { linkTo } from "@/shell/links";
import { useAction } from "@/state/action";
import { saveDraft, useDraft } from "@/state/drafts";
import { tell } from "@/ui/tell";
import type { Sequence } from "./Schedule";

type Document = Schemas["SequenceDocument"];

const BLANK: Document["settings"] = { description: null, steps: [], on_failure: "continue", schedule: null };

/** The unsaved edits of a sequence, or of a new one. They keep the version that they began from. */
export function useSequenceDraft(saved?: Sequence) {
  const [draft, setDraft] = useDraft<Document & { name: string }>("sequence", saved?.name ?? "");
  const current = draft ?? {
    name: saved?.name ?? "",
    settings: saved?.settings ?? BLANK,
    version: saved?.version ?? null,
  };
  const [name, { settings }] = [saved?.name ?? current.name, current];
  async function send(overwrite: boolean) {
    const theirs = overwrite ? (await http.GET("/api/sequences")).data : undefined;
    const version = theirs ? (theirs.find((each) => each.name === name)?.version ?? null) : current.version;
    return change(http.PUT("/api/sequences/{name}", { params: { path: { name } }, body: { settings, version } }));
  }
  const save = useAction({
    async mutationFn(overwrite: boolean) {
      await saveDraft("sequence", saved?.name ?? "", () => send(overwrite), name);
      tell(`Saved ${name}.`);
      if (!saved) navigate(linkTo("sequences", name));
    },
  });
  return {
    name,
    settings,
    save,
    isEdited: draft !== undefined,
    rename: (next: string) => setDraft({ ...current, name: next }),
    edit: (edits: Partial<Document["settings"]>) => setDraft({ ...current, settings: { ...settings, ...edits } }),
    discard() {
      setDraft(undefined);
      save.reset();
    },
  };
}
