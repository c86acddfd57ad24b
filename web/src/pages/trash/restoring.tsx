import { TextInput } from "@mantine/core";
import { useState } from "react";
import { asTyped, fromTyped } from "@/api/address";
import { change, http, type Schemas } from "@/api/client";
import { type Closable, Dialog } from "@/ui/Dialog";
import { type Discarded, restoreDocument } from "@/ui/deletion";
import { NameDialog } from "@/ui/NameDialog";
import { tell } from "@/ui/tell";

export function RestoreFileDialog({ item, onClose }: Closable & { item: Schemas["TrashItem"] }) {
  const [to, setTo] = useState(item.address);
  async function submit() {
    const done = await change(
      http.POST("/api/trash/{id}/restore", { params: { path: { id: item.id }, query: { to } } }),
    );
    tell(
      `Restored ${done.address}.${done.replaced ? " The file that had its name is in the trash." : ""}`,
      done.notices_parts,
    );
  }
  return (
    <Dialog title="Restore" verb="Restore" submit={submit} onClose={onClose}>
      <TextInput
        label="Address"
        description="A file that is there now goes to the trash."
        data-autofocus
        value={asTyped(to)}
        onChange={({ target }) => setTo(fromTyped(target.value))}
      />
    </Dialog>
  );
}

export function RestoreDocumentDialog({ item, onClose }: Closable & { item: Discarded }) {
  return (
    <NameDialog
      title={`Restore the ${item.kind}`}
      verb="Restore"
      initial={item.name}
      submit={(name) => restoreDocument(item.id, name.trim())}
      onClose={onClose}
    />
  );
}
