import { Button, Text } from "@mantine/core";
import { IconAlertCircle } from "@tabler/icons-react";
import { type ReactNode, Suspense } from "react";
import { bundled } from "@/api/bundle";
import type { Words } from "@/api/client";
import { api, change, http, type Schemas } from "@/api/client";
import { useCan } from "@/api/session";
import { useAction } from "@/state/action";
import { saveDraft, useDraft } from "@/state/drafts";
import { Empty, Failure, Loaded, Loading } from "@/ui/states";
import { tell } from "@/ui/tell";
import { plain } from "@/ui/wording";
import classes from "./Mender.module.css";

const FileEditor = bundled(() => import("./FileEditor"));

interface MenderProps {
  kind: "flow" | "sequence" | "repository" | "term";
  name: string;
  error?: Words | null;
  /** More buttons. */
  children?: ReactNode;
}

/** In place of the form of a document that does not load: why, and its text to mend. */
export function Mender(props: MenderProps) {
  const { kind, name, error } = props;
  const canEdit = useCan()("editor");
  const parameters = { params: { path: { kind, name } } };
  const file = api.useQuery("get", "/api/documents/{kind}/{name}", parameters, { enabled: canEdit, gcTime: 0 });
  if (canEdit) return <Loaded query={file}>{(saved) => <Mending {...props} saved={saved} />}</Loaded>;
  return <Empty icon={IconAlertCircle} color="red" title={`This ${kind} does not load`} message={error} />;
}

function Mending({ kind, name, error, children, saved }: MenderProps & { saved: Schemas["DocumentFile"] }) {
  const [draft, setDraft] = useDraft<Schemas["DocumentText"]>("text", `${kind}/${name}`);
  const { text, version } = draft ?? saved;
  const save = useAction({
    async mutationFn() {
      if (!draft) return;
      const own = { params: { path: { kind, name } } };
      await saveDraft("text", `${kind}/${name}`, async () => {
        const { version } = await change(http.PUT("/api/documents/{kind}/{name}", { ...own, body: draft }));
        return { version };
      });
      tell(`Saved ${saved.path}.`);
    },
  });
  function discard() {
    setDraft(undefined);
    save.reset();
  }
  const line = /^[^:]*, line (\d+):/.exec(plain(error ?? ""))?.[1];
  return (
    <section className={`scroll ${classes.mender}`} aria-label={`Mend the ${kind}`}>
      <Failure error={error} />
      {error && (
        <Text c="dimmed">This {kind} cannot be shown until its file is mended. Correct the text below, and save.</Text>
      )}
      <Suspense fallback={<Loading />}>
        <FileEditor
          label={saved.path}
          text={text}
          faultyLine={draft ? undefined : Number(line)}
          onChange={(next) => setDraft({ text: next, version: version ?? "" })}
          onSave={() => draft && save.mutate()}
        />
      </Suspense>
      <Failure error={save.error} />
      <footer>
        <Button disabled={!draft} loading={save.isPending} onClick={() => save.mutate()}>
          Save
        </Button>
        <Button variant="default" disabled={!draft} onClick={discard}>
          Discard
        </Button>
        {children}
      </footer>
    </section>
  );
}
