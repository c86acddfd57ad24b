import { expect, test } from "vitest";
import { draftOf, dropDrafts, hasDrafts, moveDrafts, OF_DATASETS, saveDraft, setDraft } from "./drafts";

test("drafts follow their folder, and go with it", () => {
  setDraft("edits", "w/in/a.csv", "inside");
  setDraft("settings", "w/inbox/a.csv", "beside");
  moveDrafts(OF_DATASETS, "w/in", "w/done");
  expect(draftOf("edits", "w/done/a.csv")).toBe("inside");
  expect(hasDrafts(OF_DATASETS, "w/in")).toBe(false);
  dropDrafts(OF_DATASETS, "w/done");
  expect([draftOf("edits", "w/done/a.csv"), draftOf("settings", "w/inbox/a.csv")]).toEqual([undefined, "beside"]);
});

test("a rename moves only its own kind, and replaces what was left under the new name", () => {
  setDraft("term", "a", "term");
  setDraft("sequence", "a", "sequence");
  setDraft("term", "b", "left over");
  moveDrafts(["term"], "a", "b");
  expect([draftOf("term", "b"), draftOf("sequence", "a")]).toEqual(["term", "sequence"]);
});

test("what is typed while a new document is saved becomes a draft of the saved one", async () => {
  setDraft("repository", "", { text: "sent", version: null });
  async function send() {
    setDraft("repository", "", { text: "sent, and more", version: null });
    return { version: "1" };
  }
  expect(await saveDraft("repository", "", send, "towns")).toBe(true);
  expect(draftOf("repository", "")).toBeUndefined();
  expect(draftOf("repository", "towns")).toEqual({ text: "sent, and more", version: "1" });

  await expect(saveDraft("repository", "towns", () => Promise.reject(new Error("stale")))).rejects.toThrow("stale");
  expect(hasDrafts(["repository"], "towns")).toBe(true);
  expect(await saveDraft("repository", "towns", async () => ({ version: "2" }))).toBe(false);
  expect(hasDrafts(["repository"], "towns")).toBe(false);
});
