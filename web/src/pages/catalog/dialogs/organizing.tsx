import { Input, Text, Textarea } from "@mantine/core";
import { useId, useState } from "react";
import { flushSync } from "react-dom";
import { navigate } from "wouter/use-browser-location";
import { childOf, contains, nameOf, parentOf, readable } from "@/api/address";
import { at, change, http, reread } from "@/api/client";
import { DatasetPicker } from "@/pickers/DatasetPicker";
import { linkTo, subjectOf } from "@/shell/links";
import { moveDrafts, OF_DATASETS } from "@/state/drafts";
import type { Entry } from "@/tree/lines";
import { closeInTree } from "@/tree/state";
import { type Closable, Dialog } from "@/ui/Dialog";
import { counted } from "@/ui/format";
import { NameDialog } from "@/ui/NameDialog";
import { tell } from "@/ui/tell";

export const subject = (entries: Entry[]) =>
  entries.length === 1 ? nameOf(entries[0]?.address ?? "") : counted(entries.length, "item");

/** Leave an address that is gone, before anything reads it again. */
export function leave(gone: string, successor: (shown: string) => string) {
  const shown = subjectOf(location.pathname);
  flushSync(() => {
    if (contains(gone, shown)) navigate(linkTo("catalog", successor(shown)), { replace: true });
    closeInTree(gone);
  });
}

async function move(address: string, to: string) {
  const { data: moved } = await http.POST("/api/files/move", { params: { query: { address, to, exactly: true } } });
  if (!moved) return;
  moveDrafts(OF_DATASETS, address, moved.address);
  leave(address, (shown) => moved.address + shown.slice(address.length));
  const updated = moved.updated?.length ? ` ${counted(moved.updated.length, "definition")} followed it.` : "";
  tell(`It is now ${moved.address}.${updated}`, moved.notices_parts);
}

export function NewFolderDialog({ folder, onClose }: Closable & { folder: string }) {
  async function submit(name: string) {
    const { address } = await change(http.POST("/api/files/folder", at(childOf(folder, name))));
    navigate(linkTo("catalog", address));
  }
  return <NameDialog title={`New folder in ${readable(folder)}`} verb="Create" submit={submit} onClose={onClose} />;
}

export function NewCsvDialog({ folder, onClose }: Closable & { folder: string }) {
  const [columns, setColumns] = useState("");
  async function submit(name: string) {
    const body = columns.split("\n").flatMap((line) => line.trim() || []);
    const { address } = await change(http.POST("/api/files/csv", { ...at(childOf(folder, name)), body }));
    navigate(linkTo("catalog", address, { tab: "edit" }));
  }
  return (
    <NameDialog
      title={`New CSV file in ${readable(folder)}`}
      verb="Create"
      initial="untitled.csv"
      submit={submit}
      onClose={onClose}
    >
      <Textarea
        label="Columns"
        description="One name a line."
        rows={5}
        value={columns}
        onChange={({ target }) => setColumns(target.value)}
      />
    </NameDialog>
  );
}

export function RenameDialog({ entry: { address }, onClose }: Closable & { entry: Entry }) {
  const submit = (name: string) => move(address, childOf(parentOf(address), name)).then(reread);
  return (
    <NameDialog
      title={`Rename ${nameOf(address)}`}
      verb="Rename"
      initial={nameOf(address)}
      submit={submit}
      onClose={onClose}
    >
      <Text size="xs" c="dimmed">
        Its read settings, your unsaved work on it, and the flows that name it, follow.
      </Text>
    </NameDialog>
  );
}

export function MoveDialog({ entries, onClose }: Closable & { entries: Entry[] }) {
  const id = useId();
  const [folder, setFolder] = useState<string>();
  const [done] = useState(new Set<string>());
  async function submit() {
    try {
      for (const { address } of entries.filter((entry) => !done.has(entry.address))) {
        await move(address, childOf(folder?.replace(/\/$/, "") ?? "", nameOf(address)));
        done.add(address);
      }
    } finally {
      await reread();
    }
  }
  return (
    <Dialog title={`Move ${subject(entries)}`} verb="Move" disabled={!folder} submit={submit} onClose={onClose}>
      <Input.Wrapper id={id} label="Folder" size="xs">
        <DatasetPicker
          id={id}
          label="Folder"
          value={folder}
          onChange={setFolder}
          accepts={(entry) => entry.is_container}
        />
      </Input.Wrapper>
    </Dialog>
  );
}
