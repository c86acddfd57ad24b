import { Badge, Button, Group, Table, Text } from "@mantine/core";
import { IconTrash } from "@tabler/icons-react";
import { useState } from "react";
import { readable } from "@/api/address";
import { api, http, reread, type Schemas } from "@/api/client";
import { type Closable, Dialog, showDialog } from "@/ui/Dialog";
import type { Discarded } from "@/ui/deletion";
import { bytes, counted, moment, sentence } from "@/ui/format";
import { IconButton } from "@/ui/IconButton";
import { ListPage } from "@/ui/page";
import { Empty, Loaded } from "@/ui/states";
import { RestoreDocumentDialog, RestoreFileDialog } from "./restoring";

interface Item {
  id: string;
  name: string;
  what: string;
  reason: string;
  at: string;
  restore: () => void;
  forget: () => Promise<unknown>;
}

const FIRST_ITEMS = 100;

const ofFile = (item: Schemas["TrashItem"]): Item => ({
  ...item,
  name: readable(item.address),
  what: sentence(item.kind) + (item.size == null ? "" : `, ${bytes(item.size)}`),
  restore: () => showDialog(RestoreFileDialog, { item }),
  forget: () => http.DELETE("/api/trash/{id}", { params: { path: { id: item.id } } }),
});

const ofDocument = (item: Discarded): Item => ({
  ...item,
  what: item.kind === "graph" ? "Saved graph" : sentence(item.kind),
  reason: "deleted",
  restore: () => showDialog(RestoreDocumentDialog, { item }),
  forget: () => http.DELETE("/api/trash/documents/{id}", { params: { path: { id: item.id } } }),
});

function useItems() {
  const [files, documents] = [api.useQuery("get", "/api/trash"), api.useQuery("get", "/api/trash/documents")];
  const both = files.data && documents.data && [...files.data.map(ofFile), ...documents.data.map(ofDocument)];
  const data = both?.sort((a, b) => Date.parse(b.at) - Date.parse(a.at));
  return { data, error: files.error ?? documents.error, refetch: reread };
}

export default function TrashPage() {
  const trash = useItems();
  const [most, setMost] = useState(FIRST_ITEMS);
  const all = trash.data ?? [];
  const emptying = all.length > 0 && (
    <Button variant="default" onClick={() => showDialog(ForgetDialog, { items: all })}>
      Empty the trash
    </Button>
  );
  return (
    <ListPage
      title="Trash"
      about="Deleted files, flows, sequences, repositories, terms and graphs, and the old content of files that were changed."
      actions={emptying}
    >
      <Loaded query={trash}>
        {(items) =>
          items.length ? (
            <Table
              data={{
                head: ["Name", "What", "Why", "When", ""],
                body: items.slice(0, most).map((item) => [
                  <Text key="name" fw={500} style={{ overflowWrap: "anywhere" }}>
                    {item.name}
                  </Text>,
                  item.what,
                  <Badge key="reason" color="gray">
                    {item.reason}
                  </Badge>,
                  moment(item.at),
                  <Group key="actions" gap={6} justify="end" wrap="nowrap">
                    <Button variant="default" size="compact-xs" onClick={item.restore}>
                      Restore
                    </Button>
                    <IconButton
                      label="Delete for good"
                      icon={IconTrash}
                      onClick={() => showDialog(ForgetDialog, { items: [item] })}
                    />
                  </Group>,
                ]),
              }}
            />
          ) : (
            <Empty icon={IconTrash} title="The trash is empty" />
          )
        }
      </Loaded>
      {all.length > most && (
        <Button variant="subtle" onClick={() => setMost(most + FIRST_ITEMS)}>
          Show older items
        </Button>
      )}
    </ListPage>
  );
}

/** It deletes the items that were on the screen, and none that came since. */
function ForgetDialog({ items, onClose }: Closable & { items: Item[] }) {
  async function submit() {
    try {
      for (const item of items) await item.forget();
    } finally {
      await reread();
    }
  }
  const what = items.length === 1 ? items[0]?.name : counted(items.length, "item");
  return (
    <Dialog title={`Delete ${what} for good?`} verb="Delete" danger submit={submit} onClose={onClose}>
      This cannot be undone.
    </Dialog>
  );
}
