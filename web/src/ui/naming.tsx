import { Text } from "@mantine/core";
import { IconCopyPlus, IconForms } from "@tabler/icons-react";
import { flushSync } from "react-dom";
import { navigate } from "wouter/use-browser-location";
import { http, queries, reread, type Schemas } from "@/api/client";
import { linkToId } from "@/shell/links";
import { hasDrafts, moveDrafts } from "@/state/drafts";
import type { Command } from "./commands";
import { showDialog } from "./Dialog";
import { NameDialog } from "./NameDialog";
import { tell } from "./tell";

export type DocumentKind = "flow" | "sequence" | "repository" | "term";

const LISTS = { flow: "flows", sequence: "sequences", repository: "repositories", term: "terms" };
const FOLLOWERS: Record<DocumentKind, string> = {
  flow: "Its runs, and the sequences that have it as a step, follow. Its targets keep their names.",
  sequence: "Its runs, its schedule, and the sequences that have it as a step, follow.",
  repository: "The flows that look up in it follow.",
  term: "Its narrower terms follow, and its label stays.",
};

const request = (kind: DocumentKind, name: string, to: string) => ({ params: { path: { kind, name }, query: { to } } });

/** Unsaved work goes with it. */
export async function renameDocument(kind: DocumentKind, name: string, to: string) {
  const { data } = await http.POST("/api/documents/{kind}/{name}/rename", request(kind, name, to));
  if (kind !== "flow") moveDrafts([kind], name, to);
  moveDrafts(["text"], `${kind}/${name}`, `${kind}/${to}`);
  return data as Schemas["Named"];
}

/** Go there before anything reads the old name again. */
async function open(kind: DocumentKind, named: Schemas["Named"], done: string, replace: boolean) {
  await queries.refetchQueries({ queryKey: ["get", `/api/${LISTS[kind]}`] });
  flushSync(() => navigate(linkToId(`${kind}:${named.name}`) ?? "/", { replace }));
  await reread();
  tell(done, named.notices_parts);
}

interface Work {
  isUnsaved: boolean;
  /** Saves it, as a rename may rewrite the file. */
  save: () => Promise<unknown>;
  forget: () => void;
}

/** Rename and Duplicate. A flow passes its `work`, which is not among the drafts. */
export function namingCommands(kind: DocumentKind, name: string, work?: Work): Command[] {
  const note = (text: string) => (
    <Text size="xs" c="dimmed">
      {text}
    </Text>
  );
  const rename = () =>
    showDialog(NameDialog, {
      title: `Rename ${name}`,
      verb: work?.isUnsaved ? "Save and rename" : "Rename",
      initial: name,
      children: note(FOLLOWERS[kind]),
      async submit(typed) {
        if (typed.trim() === name) return;
        await work?.save();
        const named = await renameDocument(kind, name, typed.trim());
        await open(kind, named, `Renamed ${name} to ${named.name}.`, true);
        work?.forget();
      },
    });
  function duplicate() {
    const isUnsaved = kind === "flow" ? work?.isUnsaved : hasDrafts([kind], name);
    showDialog(NameDialog, {
      title: `Duplicate ${name}`,
      verb: "Duplicate",
      initial: `${name}_copy`,
      children: isUnsaved && note(`The copy is of ${name} as it is saved. Your unsaved changes stay with ${name}.`),
      async submit(typed) {
        const { data } = await http.POST("/api/documents/{kind}/{name}/duplicate", request(kind, name, typed.trim()));
        await open(kind, data as Schemas["Named"], `Copied ${name} to ${typed.trim()}.`, false);
      },
    });
  }
  return [
    { label: `Rename the ${kind}`, icon: IconForms, run: rename },
    { label: `Duplicate the ${kind}`, icon: IconCopyPlus, run: duplicate },
  ];
}
