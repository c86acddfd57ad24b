import { Button, Checkbox, FileButton, Group, Progress, Stack, Text } from "@mantine/core";
import { useWindowEvent } from "@mantine/hooks";
import { IconCheck, IconX } from "@tabler/icons-react";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { navigate } from "wouter/use-browser-location";
import { nameOf, readable } from "@/api/address";
import type { Words } from "@/api/client";
import { at, http, reread, type Schemas } from "@/api/client";
import { linkTo } from "@/shell/links";
import { listing } from "@/tree/lines";
import { type Closable, Dialog } from "@/ui/Dialog";
import { bytes, counted, number } from "@/ui/format";
import { IconButton } from "@/ui/IconButton";
import { Message } from "@/ui/Message";
import { tell, tellWithOffer } from "@/ui/tell";
import { joined } from "@/ui/wording";
import { type Upload, useUploads } from "./uploads";

function report({ address, notices_parts: notices, repairs, replaced, contradicted }: Schemas["Placed"]): Words[] {
  const done = Object.entries(repairs ?? {}).filter(([, count]) => count);
  const mended = done.map(([what, count]) => `${what.replaceAll("_", " ")}: ${number(count)}`).join(", ");
  return [
    ...(mended ? [`Repaired ${nameOf(address)} (${mended}). The original is in the trash.`] : []),
    ...(replaced ? [`The old ${nameOf(address)} is in the trash.`] : []),
    ...(contradicted?.length ? [] : notices),
  ];
}

function offerToDrop({ address, notices_parts: notices, contradicted = [] }: Schemas["Placed"]) {
  if (!contradicted.length) return;
  tellWithOffer(joined(notices), "Drop these settings", async () => {
    const { data: saved } = await http.GET("/api/settings", at(address));
    if (!saved) return;
    const kept = Object.entries(saved.layout ?? {}).filter(([name]) => !contradicted.includes(name));
    await http.PUT("/api/settings", { ...at(address), body: { ...saved, layout: Object.fromEntries(kept) } });
    await reread();
    tell(`Dropped ${counted(contradicted.length, "setting")} of ${nameOf(address)}.`);
  });
}

export function UploadDialog({ folder, dropped = [], onClose }: Closable & { folder: string; dropped?: File[] }) {
  const { uploads, send, add, remove } = useUploads(folder, dropped);
  const [repair, setRepair] = useState(false);
  const taken = new Set(useQuery(listing(folder)).data?.map((entry) => nameOf(entry.address)));
  const isBusy = uploads.some((each) => each.sent !== undefined);
  useWindowEvent("drop", (event) => isBusy || add([...(event.dataTransfer?.files ?? [])]));

  async function submit() {
    const ended = await send(repair);
    const placed = ended.flatMap((each) => each.done ?? []);
    const fresh = placed.filter((each) => !uploads.some(({ done }) => done === each));
    await reread();
    if (fresh.length) tell(`Uploaded ${counted(fresh.length, "file")}.`, fresh.flatMap(report));
    fresh.forEach(offerToDrop);
    if (placed.length < uploads.length) throw new Error(`${counted(uploads.length - placed.length, "file")} failed.`);
    navigate(linkTo("catalog", (placed.length === 1 && placed[0]?.address) || folder));
  }

  return (
    <Dialog
      title={`Upload to ${readable(folder)}`}
      verb="Upload"
      size={500}
      disabled={!uploads.length}
      submit={submit}
      onClose={onClose}
    >
      <Group
        justify="center"
        gap="xs"
        py="xl"
        bd="1px dashed var(--mantine-color-default-border)"
        bdrs={6}
        bg="var(--panel)"
      >
        <Text c="dimmed">Drop files here, or</Text>
        <FileButton multiple onChange={add}>
          {(button) => (
            <Button variant="default" data-autofocus disabled={isBusy} {...button}>
              Choose files
            </Button>
          )}
        </FileButton>
      </Group>
      {uploads.length > 0 && (
        <Stack gap={6} mah={240} style={{ overflowY: "auto" }}>
          {uploads.map((each) => (
            <Line
              key={each.file.name}
              {...each}
              replaces={taken.has(each.file.name)}
              onRemove={isBusy ? undefined : remove}
            />
          ))}
        </Stack>
      )}
      <Checkbox
        label="Repair untidy CSV files"
        description="Drops titles above the header and empty rows, pads short rows, and empties huge cells. The original is kept in the trash."
        checked={repair}
        disabled={isBusy}
        onChange={({ target }) => setRepair(target.checked)}
      />
    </Dialog>
  );
}

function Line({
  file,
  sent,
  done,
  error,
  replaces,
  onRemove,
}: Upload & { replaces: boolean; onRemove?: (file: File) => void }) {
  return (
    <div>
      <Group gap="xs" wrap="nowrap" h={24}>
        <Text truncate flex={1} fw={500}>
          {file.name}
        </Text>
        <Text size="xs" c="dimmed">
          {sent === undefined
            ? bytes(file.size)
            : sent < 1
              ? `${Math.floor(sent * 100)}% of ${bytes(file.size)}`
              : "Checking…"}
        </Text>
        {done && <IconCheck aria-label="Uploaded" color="var(--mantine-color-teal-text)" />}
        {!done && onRemove && (
          <IconButton label={`Remove ${file.name}`} icon={IconX} size="sm" onClick={() => onRemove(file)} />
        )}
      </Group>
      {sent !== undefined && <Progress aria-label={file.name} size="xs" value={sent * 100} animated={sent === 1} />}
      <Text size="xs" c={error ? "var(--mantine-color-error)" : "dimmed"}>
        {error ? (
          <Message text={error} />
        ) : (
          replaces && !done && "Replaces the file of this name, which goes to the trash."
        )}
      </Text>
    </div>
  );
}
