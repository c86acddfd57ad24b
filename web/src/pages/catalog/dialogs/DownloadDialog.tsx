import { Alert, Checkbox, Radio, Stack, Text } from "@mantine/core";
import { useState } from "react";
import { nameOf } from "@/api/address";
import { http, messageOf } from "@/api/client";
import { hasDrafts } from "@/state/drafts";
import type { Entry } from "@/tree/lines";
import { type Closable, Dialog } from "@/ui/Dialog";
import { counted } from "@/ui/format";
import { tell } from "@/ui/tell";
import { isOption, partsOf } from "@/ui/wording";

export function DownloadDialog({ entry: { address }, onClose }: Closable & { entry: Entry }) {
  const [exact, setExact] = useState("false");
  const [visibleRows, setVisibleRows] = useState(false);
  async function submit() {
    const query = { address, exact: exact === "true", visible_rows: visibleRows };
    const { data } = await http.POST("/api/data/downloads", { params: { query } });
    if (!data) return;
    Object.assign(document.createElement("a"), { href: data.url, download: "" }).click();
    tell(`Downloading ${counted(data.rows, "row")} of ${nameOf(address)}.`, data.notices_parts);
  }
  const remedy = (error: unknown) =>
    partsOf(messageOf(error)).some((part) => isOption(part, "download --visible-rows")) && (
      <Checkbox
        label="Only what is visible"
        checked={visibleRows}
        onChange={(event) => setVisibleRows(event.currentTarget.checked)}
      />
    );
  const unsaved = [
    hasDrafts(["settings"], address) && "apply your read settings",
    hasDrafts(["edits"], address) && "save your edits",
  ].filter(Boolean);
  return (
    <Dialog
      title={`Download ${nameOf(address)}`}
      verb={unsaved.length ? "Download as saved" : "Download"}
      submit={submit}
      remedy={remedy}
      onClose={onClose}
    >
      {unsaved.length > 0 && (
        <Alert color="yellow" p="xs">
          The download would lack your unsaved work. To have it, cancel, and {unsaved.join(" and ")} first.
        </Alert>
      )}
      <Text c="dimmed">All rows, as gzipped CSV in UTF-8.</Text>
      <Radio.Group aria-label="Values" value={exact} onChange={setExact}>
        <Stack gap="sm">
          <Radio
            value="false"
            data-autofocus
            label="Safe to open in a spreadsheet"
            description="An apostrophe is put before any text that would run as a formula, such as =A1."
          />
          <Radio value="true" label="Exact" description="Every value is as it is in the dataset." />
        </Stack>
      </Radio.Group>
    </Dialog>
  );
}
