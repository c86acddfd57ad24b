import { useWindowEvent } from "@mantine/hooks";
import { IconBan, IconUpload } from "@tabler/icons-react";
import { type ReactNode, useState } from "react";
import { readable } from "@/api/address";
import { showDialog } from "@/ui/Dialog";
import { Empty } from "@/ui/states";
import classes from "./Catalog.module.css";
import { UploadDialog } from "./dialogs/UploadDialog";

const hasFiles = (event: DragEvent) => event.dataTransfer?.types.includes("Files");
const isUnderDialog = () => document.querySelector("[aria-modal]") !== null;

/** Takes files that are dropped anywhere in the window. Without a folder, it only keeps the browser from opening them. */
export function DropZone({ folder, children }: { folder?: string; children: ReactNode }) {
  const [isOver, setOver] = useState(false);
  useWindowEvent("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    setOver(!isUnderDialog());
  });
  useWindowEvent("dragleave", (event) => event.relatedTarget === null && setOver(false));
  useWindowEvent("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    setOver(false);
    if (folder && !isUnderDialog())
      showDialog(UploadDialog, { folder, dropped: [...(event.dataTransfer?.files ?? [])] });
  });
  return (
    <>
      {children}
      {isOver && (
        <div className={classes.drop}>
          {folder ? (
            <Empty icon={IconUpload} color="indigo" title={`Upload to ${readable(folder)}`} />
          ) : (
            <Empty icon={IconBan} title="You cannot upload here" />
          )}
        </div>
      )}
    </>
  );
}
