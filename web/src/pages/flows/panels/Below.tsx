import { Loader, SegmentedControl, Text, Title } from "@mantine/core";
import { IconAlertCircle, IconRefresh } from "@tabler/icons-react";
import { type ReactNode, useMemo } from "react";
import { messageOf } from "@/api/client";
import type { Place } from "@/grid/cursor";
import { Sample } from "@/grid/Sample";
import type { Running } from "@/runs/useRun";
import { useParameter } from "@/shell/links";
import { IconButton } from "@/ui/IconButton";
import { Empty, Loading } from "@/ui/states";
import { linkName } from "../state/design";
import type { Editor } from "../state/editor";
import { partAbove, useSample } from "../state/feedback";
import { typeOf } from "../state/nodeTypes";
import { remarkIn, worded } from "../state/remarks";
import { columnCommands } from "./columnMenu";
import { LastRun, RunFacts } from "./LastRun";
import classes from "./Panels.module.css";

/** Under the canvas: the selected node's sample, or else the last run. */
export function Below({ editor, running, seesData }: { editor: Editor; running: Running; seesData: boolean }) {
  if (editor.current !== undefined && seesData)
    return <NodeSample key={editor.current} editor={editor} name={editor.current} />;
  return (
    <Pane title="Last run" tools={<RunFacts flow={editor.name} running={running} />}>
      <LastRun flow={editor.name} running={running} />
    </Pane>
  );
}

function Pane({ title, tools, children }: { title: string; tools: ReactNode; children: ReactNode }) {
  return (
    <section className={classes.below} aria-label={title}>
      <div className="bar" style={{ paddingRight: 8 }}>
        <Title order={2} className="clipped">
          {title}
        </Title>
        {tools}
      </div>
      {children}
    </section>
  );
}

function NodeSample({ editor, name }: { editor: Editor; name: string }) {
  const { design, links, output } = editor;
  const { outputs } = typeOf(editor.types, design.nodes[name]);
  const [, setOutput] = useParameter("output");
  // What a sink would write can be seen before the sink is set up.
  const fed = outputs.length ? undefined : links.find((link) => link.target === name);
  const { source, output: part } = fed ?? { source: name, output };
  const above = useMemo(() => partAbove(design, links, source), [design, links, source]);
  const { query, reading } = useSample(editor.name, above, linkName(source, part), editor.check);
  const stop = remarkIn(messageOf(query.error));
  const fault = editor.check.faults.find(({ node }) => node && node === stop.node) ?? stop;
  // While the next sample is computed, the last one stands, and its columns may be gone.
  const sample = editor.canEdit && !query.isPlaceholderData && query.data;
  const commands = sample
    ? ({ column }: Place) => columnCommands(editor, linkName(source, part), sample, column, fed && name)
    : undefined;
  const tools = (
    <>
      {outputs.length > 1 && (
        <SegmentedControl
          aria-label="Output"
          flex="none"
          data={outputs.map((each) => ({ value: each, label: each || "main" }))}
          value={output}
          onChange={(each) => setOutput(each || null)}
        />
      )}
      <Text size="xs" c="dimmed" flex={1} truncate title="A run reads them all.">
        From 10,000 rows of each source
      </Text>
      {query.isFetching && !query.isLoading && <Loader size={14} color="gray" aria-label="Computing" />}
      <IconButton
        label="Read the sources again"
        icon={IconRefresh}
        loading={reading.isPending}
        onClick={() => reading.mutate()}
      />
    </>
  );
  return (
    <Pane title={`Sample of ${name}`} tools={tools}>
      {query.error ? (
        <div className="scroll column">
          <Empty
            icon={IconAlertCircle}
            title={fault.node ? `The sample stops at ${fault.node}` : "No sample"}
            message={worded(fault)}
          />
        </div>
      ) : query.data ? (
        <Sample label="Sample" sample={query.data} hasColumnMenus commands={commands} />
      ) : (
        <Loading label="Computing the sample" />
      )}
    </Pane>
  );
}
