import { contains } from "@/api/address";
import { kept } from "./kept";
import { takeInTyping } from "./typing";

/** A dataset's `edits` and `settings` are kept by its address, and the others by their document's name. */
export type DraftKind = "edits" | "settings" | "sequence" | "repository" | "term" | "text";

interface Draft {
  kind: DraftKind;
  subject: string;
  value: unknown;
}

export const OF_DATASETS: DraftKind[] = ["edits", "settings"];

const drafts = kept<readonly Draft[]>([]);

globalThis.addEventListener?.("beforeunload", (event) => {
  if (drafts.get().length) event.preventDefault();
});

export const draftOf = (kind: DraftKind, subject: string) =>
  drafts.get().find((each) => each.kind === kind && each.subject === subject)?.value;

export function setDraft(kind: DraftKind, subject: string, value: unknown) {
  const others = drafts.get().filter((each) => each.kind !== kind || each.subject !== subject);
  drafts.set(value === undefined ? others : [...others, { kind, subject, value }]);
}

/** Unsaved work. It survives a visit to another page, and the browser asks before a reload drops it. */
export function useDraft<T>(kind: DraftKind, subject: string): [T | undefined, (draft: T | undefined) => void] {
  drafts.useValue();
  return [draftOf(kind, subject) as T | undefined, (value) => setDraft(kind, subject, value)];
}

/** Saves a draft. What is typed meanwhile stays a draft, with the version that `send` gives. Tells whether any is. */
export async function saveDraft(
  kind: DraftKind,
  subject: string,
  send: () => Promise<{ version: string | null }>,
  savedAs = subject,
): Promise<boolean> {
  const sent = draftOf(kind, subject);
  const saved = await send();
  takeInTyping();
  const now = draftOf(kind, subject);
  const isLeft = now !== undefined && now !== sent;
  setDraft(kind, subject, undefined);
  if (isLeft) setDraft(kind, savedAs, { ...now, ...saved });
  return isLeft;
}

const within = (kinds: DraftKind[], subject: string) => (draft: Draft) =>
  kinds.includes(draft.kind) && contains(subject, draft.subject);

/** Whether there is unsaved work on a subject, or on anything in it. */
export const hasDrafts = (kinds: DraftKind[], subject: string) => drafts.get().some(within(kinds, subject));

export function dropDrafts(kinds: DraftKind[], subject: string) {
  drafts.set(drafts.get().filter((each) => !within(kinds, subject)(each)));
}

/** Unsaved work follows what is renamed or moved. */
export function moveDrafts(kinds: DraftKind[], from: string, to: string) {
  const moved = (draft: Draft) => ({ ...draft, subject: to + draft.subject.slice(from.length) });
  dropDrafts(kinds, to);
  drafts.set(drafts.get().map((each) => (within(kinds, from)(each) ? moved(each) : each)));
}
