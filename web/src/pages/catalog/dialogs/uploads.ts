import { useEffect, useRef, useState } from "react";
import { messageOf, type Schemas, type Words } from "@/api/client";
import { upload } from "@/api/upload";

export interface Upload {
  file: File;
  /** From 0 to 1, once it has started. */
  sent?: number;
  done?: Schemas["Placed"];
  error?: Words;
}

/** Files that go up one after another. Unmounting stops them. */
export function useUploads(folder: string, first: File[]) {
  const [uploads, setUploads] = useState<Upload[]>(first.map((file) => ({ file })));
  const stopper = useRef(new AbortController());
  useEffect(() => () => stopper.current.abort(), []);
  const update = (next: Upload) => setUploads((all) => all.map((each) => (each.file === next.file ? next : each)));

  /** Gives how each ended. */
  async function send(repair: boolean): Promise<Upload[]> {
    const ended = uploads.filter((each) => each.done);
    const { signal } = stopper.current;
    for (const { file } of uploads.filter((each) => !each.done)) {
      if (signal.aborted) break;
      update({ file, sent: 0 });
      const end = await upload(
        file,
        { folder, name: file.name, repair },
        (sent) => update({ file, sent }),
        signal,
      ).then(
        (done) => ({ file, done }),
        (error) => ({ file, error: messageOf(error) }),
      );
      update(end);
      ended.push(end);
    }
    return ended;
  }

  return {
    uploads,
    send,
    add: (files: File[]) =>
      setUploads((all) => [
        ...all.filter(({ file }) => !files.some(({ name }) => name === file.name)),
        ...files.map((file) => ({ file })),
      ]),
    remove: (file: File) => setUploads((all) => all.filter((each) => each.file !== file)),
  };
}
