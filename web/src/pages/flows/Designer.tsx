import { Anchor, Button, Group } from "@mantine/core";
import { useDocumentTitle, useHotkeys } from "@mantine/hooks";
import { ReactFlowProvider } from "@xyflow/react";
import { useLayoutEffect, useMemo, useState } from "react";
import { Link } from "wouter";
import { api, isStale, messageOf, type Words } from "@/api/client";
import { useCan } from "@/api/session";
import type { JsonSchema } from "@/forms/schema";
import { Mender } from "@/mending/Mender";
import { RunDialog } from "@/runs/RunDialog";
import { runsOffered } from "@/runs/unusualRuns";
import { type RunOptions, useRun } from "@/runs/useRun";
import { linkTo, useParameter } from "@/shell/links";
import { takeInTyping } from "@/state/typing";
import { showDialog } from "@/ui/Dialog";
import { Offering } from "@/ui/Message";
import { Overwrite } from "@/ui/Overwrite";
import { Heading } from "@/ui/page";
import { Split } from "@/ui/Split";
import { Failure, Loaded } from "@/ui/states";
import { tellFailure } from "@/ui/tell";
import { Board } from "./board/Board";
import { Palette } from "./board/Palette";
import { deleteFlow } from "./dialogs";
import { Below } from "./panels/Below";
import { Inspector } from "./panels/Inspector";
import { type Editor, useEditor } from "./state/editor";
import { focusBoard, focusPalette, focusSettings } from "./state/focus";
import { type NodeTypes, useFlowForms } from "./state/nodeTypes";
import { fetchSaved, named, useSave } from "./state/saving";
import { follow, isUnsaved, restart, type Saved, type Session, sessionOf, useSessions } from "./state/sessions";
import { Toolbar } from "./Toolbar";

export function Designer({ name }: { name: string }) {
  const forms = useFlowForms();
  const saved = api.useQuery("get", "/api/flows/{name}", named(name), { gcTime: 0 });
  const session = useSessions().get(name);
  useDocumentTitle(`${name} · tod`);
  const hasWork = useMemo(() => isUnsaved(session), [session]);
  useLayoutEffect(() => {
    if (saved.data && !hasWork) follow(name, saved.data as Saved);
  }, [name, saved.data, hasWork]);
  const isText = useParameter("text")[0] !== null;
  const canEdit = useCan()("editor");
  // Unsaved work stays on the screen, whatever has become of the file.
  const isGone = !hasWork && [400, 404].includes(Object(saved.error).status);
  if (isGone && Object(saved.error).status === 400) return <AsText name={name} error={messageOf(saved.error)} />;
  if (isText && canEdit) return <AsText name={name} />;
  return (
    <Loaded query={forms}>
      {({ nodes, flow }) => (
        <Loaded query={{ ...saved, data: isGone ? undefined : session }} label="Opening the flow">
          {(opened) => (
            <ReactFlowProvider>
              <Workbench name={name} session={opened} types={nodes} flowForm={flow} />
            </ReactFlowProvider>
          )}
        </Loaded>
      )}
    </Loaded>
  );
}

function AsText({ name, error }: { name: string; error?: Words }) {
  const trail = (
    <Anchor component={Link} href="/flows" size="xs" c="dimmed" w="fit-content">
      Flows
    </Anchor>
  );
  return (
    <div className="column">
      <Heading title={name} above={trail} />
      <Mender kind="flow" name={name} error={error}>
        {!error && (
          <Button component={Link} href={linkTo("flows", name)} variant="default">
            Back to the designer
          </Button>
        )}
        <Button variant="subtle" color="red" ml="auto" onClick={() => deleteFlow(name, true)}>
          Delete the flow
        </Button>
      </Mender>
    </div>
  );
}

interface WorkbenchProps {
  name: string;
  session: Session;
  types: NodeTypes;
  flowForm: JsonSchema;
}

function Workbench({ name, session, types, flowForm }: WorkbenchProps) {
  const editor = useEditor(name, session, types);
  const can = useCan();
  const save = useSave(name);
  const running = useRun(name);
  const nodes = running.state?.nodes;
  // biome-ignore lint/correctness/useExhaustiveDependencies: A run says nothing about nodes that have changed since.
  const asRun = useMemo(() => session.saved.nodes, [running.run?.id]);
  const isAsRun = editor.design.nodes === asRun;
  const ran = useMemo(
    () => (isAsRun ? nodes?.filter((each) => each.flow === name) : undefined),
    [isAsRun, nodes, name],
  );

  function run(options: RunOptions = {}) {
    if (!editor.canEdit || running.isGoing) return;
    takeInTyping();
    editor.select([]);
    function start() {
      const { version, saved } = sessionOf(name) ?? session;
      if (!(saved.settings.parameters || saved.settings.partitions))
        return running.start.mutate({ ...options, version });
      showDialog(RunDialog, {
        name,
        // The dialog shows a refusal, so the page need not.
        start: (given) => running.start.mutateAsync({ ...options, ...given, version }).catch(dismissed),
      });
    }
    save.mutate(false, { onSuccess: start });
  }
  function dismissed(error: unknown): never {
    running.start.reset();
    throw error;
  }
  useKeys(
    editor,
    () => editor.canEdit && save.mutate(false),
    () => run(),
  );

  const unsaved = editor.isUnsaved ? save.error : null;
  async function takeTheirs() {
    restart(name, await fetchSaved(name));
    save.reset();
  }

  // The canvas has the panel's room until there is something to set.
  const [showsFlow, setShowsFlow] = useState(false);
  function showFlow(isShown: boolean) {
    editor.select([]);
    setShowsFlow(isShown);
    (isShown ? focusSettings : focusBoard)();
  }
  const inspector = (showsFlow || editor.selected.length > 0) && (
    <Inspector editor={editor} flowForm={flowForm} ran={ran} onClose={() => showFlow(false)} />
  );
  const below = <Below editor={editor} running={running} seesData={can("reader")} />;
  return (
    <Offering offer={editor.canEdit && !running.isGoing && runsOffered(name, run)}>
      <div className="column">
        <Toolbar editor={editor} save={save} running={running} onRun={run} onShowFlow={() => showFlow(true)} />
        <Failure error={unsaved ?? running.start.error ?? running.cancel.error}>
          {isStale(unsaved) && (
            <Group gap="xs">
              <Overwrite error={save.error} onClick={() => save.mutate(true)} />
              <Button variant="default" size="compact-xs" onClick={() => takeTheirs().catch(tellFailure)}>
                Drop my changes and open theirs
              </Button>
            </Group>
          )}
        </Failure>
        <Split name="palette" side="left" size={224} least={120} pane={editor.canEdit && <Palette editor={editor} />}>
          <Split name="settings" side="right" size={344} least={280} pane={inspector}>
            <Split name="lower pane" side="bottom" size="36%" least={38} pane={below}>
              <Board editor={editor} ran={ran} />
            </Split>
          </Split>
        </Split>
      </div>
    </Offering>
  );
}

function useKeys(editor: Editor, save: () => void, run: () => void) {
  const outsideDialogs = (act: () => unknown) => () => document.querySelector("[aria-modal=true]") || act();
  // The grid and selected text have a copy of their own.
  const onCanvas = (act: () => unknown) => (event: KeyboardEvent) => {
    if (!(event.target as Element).closest("#board")) return;
    event.preventDefault();
    act();
  };
  const passing = { preventDefault: false };
  useHotkeys(
    [
      ["mod+S", outsideDialogs(save)],
      ["mod+Enter", outsideDialogs(run)],
      ["alt+A", outsideDialogs(focusPalette), { usePhysicalKeys: true }],
    ],
    [],
    true,
  );
  useHotkeys(
    [
      ["mod+Z", outsideDialogs(editor.undo)],
      ["mod+Y", outsideDialogs(editor.redo)],
      ["mod+shift+Z", outsideDialogs(editor.redo)],
      ["mod+C", onCanvas(editor.copy), passing],
      ["mod+V", onCanvas(editor.paste), passing],
      ["mod+D", onCanvas(editor.duplicate), passing],
      ["mod+A", onCanvas(() => editor.select(Object.keys(editor.design.nodes))), passing],
    ],
    ["INPUT", "TEXTAREA"],
  );
}
