import { Alert, Anchor, Button, Group, Stack, Text, Title } from "@mantine/core";
import { IconForms, IconPlaylistAdd, IconSitemap, IconTable, IconX } from "@tabler/icons-react";
import { Link } from "wouter";
import type { Schemas, Words } from "@/api/client";
import { useCan } from "@/api/session";
import { SchemaForm } from "@/forms/SchemaForm";
import type { JsonSchema, Values } from "@/forms/schema";
import { linkTo, linkToLineage } from "@/shell/links";
import { useHoldsFiles } from "@/tree/holding";
import { CommandMenu } from "@/ui/commands";
import { type Closable, showDialog } from "@/ui/Dialog";
import { counted } from "@/ui/format";
import { IconButton } from "@/ui/IconButton";
import { Message } from "@/ui/Message";
import { Failure } from "@/ui/states";
import { AddToFlowDialog } from "../AddToFlowDialog";
import { TypeIcon } from "../board/TypeIcon";
import { commandsFor } from "../commands";
import { RenameNodeDialog } from "../dialogs";
import { withNodes } from "../state/design";
import type { Editor } from "../state/editor";
import { focusBoard } from "../state/focus";
import { aboutOf, typeOf } from "../state/nodeTypes";
import { type Remark, remarkIn, worded } from "../state/remarks";
import { FLOW_WIDGETS } from "./flowWidgets";
import classes from "./Panels.module.css";
import { formOf, useWidgets } from "./widgets";

/** The settings of a sink that only some modes have. */
const OF_MODES = {
  key: ["merge", "mirror", "history"],
  cursor: ["merge"],
  lookback: ["merge"],
  changes: ["mirror", "history"],
  ignore: ["history"],
};
const OF_TABLES = ["query", "triggers", "structure", "names", "leave_out"];

interface InspectorProps extends Closable {
  editor: Editor;
  flowForm: JsonSchema;
  ran?: Schemas["RunNode"][];
}

export function Inspector({ editor, flowForm, ran, onClose }: InspectorProps) {
  const { current } = editor;
  const failure = ran?.find((each) => each.node === current)?.error_parts;
  return (
    <aside
      id="settings"
      className="inspector"
      style={{ outline: "none" }}
      aria-label="Settings"
      tabIndex={-1}
      onKeyDown={({ key, target, currentTarget, defaultPrevented }) => {
        // The first Escape closes an open list.
        const isFree = currentTarget.contains(target as Node) && !(target as Element).matches("[data-expanded]");
        if (key === "Escape" && isFree && !defaultPrevented) focusBoard();
      }}
    >
      {current === undefined ? (
        <FlowSettings editor={editor} form={flowForm} onClose={onClose} />
      ) : (
        <NodeSettings key={current} editor={editor} name={current} onClose={onClose} />
      )}
      <Remarks editor={editor} node={current} failure={failure} />
    </aside>
  );
}

/** Below the form, so that no control moves while the user types. */
function Remarks({ editor, node, failure }: { editor: Editor; node?: string; failure?: Words | null }) {
  const { faults, notices, placements, error } = editor.check;
  // For the whole flow, only what falls short of the database needs its reason.
  const places = Object.entries(placements)
    .filter(([, { connection }]) => node !== undefined || !connection)
    .map(([node, { connection, reason_parts }]) => ({
      node,
      message_parts: [`Runs in ${connection ?? "DuckDB"}. `, ...reason_parts],
    }));
  const list = (color: string, label: string, all: Remark[]) => {
    const own = all.filter((each) => node === undefined || each.node === node);
    return (
      own.length > 0 && (
        <Alert color={color} role="status" aria-label={label} radius={0} px="md" py="xs">
          {own.map((each, index) => (
            <Text key={index} size="xs" py={2}>
              {node === undefined && each.node && (
                <Anchor component="button" inherit fw={600} mr={6} onClick={() => editor.select([each.node ?? ""])}>
                  {each.node}
                </Anchor>
              )}
              <Message text={worded(each)} />
            </Text>
          ))}
        </Alert>
      )
    );
  };
  return (
    <Stack gap={0} mah="40%" flex="none" style={{ overflow: "auto", display: "block" }}>
      <Failure error={error} />
      {list("red", "Problems", faults)}
      {failure &&
        !faults.some((each) => each.node === node) &&
        list("red", "Failure", [{ node, message_parts: ["The last run failed here. ", ...worded(remarkIn(failure))] }])}
      {list("yellow", "Notices", notices)}
      {list("gray", "Where it runs", places)}
    </Stack>
  );
}

function FlowSettings({ editor, form, onClose }: Closable & { editor: Editor; form: JsonSchema }) {
  const { selected, design, canEdit } = editor;
  return (
    <>
      <div className="bar" style={{ paddingRight: 8 }}>
        <Title order={2} flex={1}>
          {selected.length ? `${counted(selected.length, "node")} selected` : "Flow"}
        </Title>
        {selected.length > 0 && <CommandMenu label="Node actions" commands={commandsFor(editor)} />}
        <IconButton label="Close the settings" icon={IconX} onClick={onClose} />
      </div>
      <div className="scroll">
        <fieldset className={classes.form} disabled={!canEdit}>
          <SchemaForm
            schema={form}
            names={Object.keys(form.properties ?? {}).filter((name) => name !== "nodes")}
            values={design.settings}
            widgets={FLOW_WIDGETS}
            onChange={(settings) => editor.change((now) => ({ ...now, settings }), "the flow's settings")}
          />
          <Text size="xs" c="dimmed">
            {canEdit
              ? "Select a node to set it up. A node that you click in the palette comes after the selected ones."
              : "Select a node to see its settings."}
          </Text>
        </fieldset>
      </div>
    </>
  );
}

function NodeSettings({ editor, name, onClose }: Closable & { editor: Editor; name: string }) {
  const can = useCan();
  const node = editor.design.nodes[name] ?? {};
  const type = typeOf(editor.types, node);
  const widgets = useWidgets(editor, name);
  const all = Object.keys(type.schema.properties ?? {}).filter((each) => !["type", "description"].includes(each));
  const first = [
    ...type.inputs.map((each) => each.setting),
    ...(type.schema.required ?? []),
    ...all.filter((each) => each === "keys"),
  ];
  const set = (values: Values) => editor.change((now) => withNodes(now, { [name]: values }), `node ${name}`);
  const isTable = useHoldsFiles()(String(node.dataset ?? "")) === false;
  const ofOtherModes = Object.entries(OF_MODES).flatMap(([each, modes]) =>
    modes.includes(String(node.mode)) ? [] : [each],
  );
  const whole = editor.design.settings.partitions ? [] : ["partition_column"];
  const idle = [...whole, ...(type.outputs.length ? [] : ofOtherModes), ...(isTable ? ["layout"] : OF_TABLES)];
  const applies = (setting: string) => !idle.includes(setting) || setting in node;
  const unknown = all.length ? Object.keys(node).filter((each) => !type.schema.properties?.[each]) : [];
  return (
    <>
      <div className="bar" style={{ paddingRight: 8 }}>
        <TypeIcon type={node.type} />
        <Title order={2} flex={1} className="clipped">
          {name}
        </Title>
        {editor.canEdit && (
          <IconButton
            label="Rename"
            icon={IconForms}
            onClick={() => showDialog(RenameNodeDialog, { editor, node: name })}
          />
        )}
        <CommandMenu label="Node actions" commands={commandsFor(editor)} />
        <IconButton label="Close the settings" icon={IconX} onClick={onClose} />
      </div>
      <div className="scroll">
        <Stack gap="xs" px="md" pt="sm">
          <Text size="xs" c="dimmed">
            {aboutOf(type)} {!can("reader") && "A viewer sees … in place of anything that may quote a value."}
          </Text>
          {editor.canEdit && !Object.hasOwn(editor.types, String(node.type)) && (
            <Button component={Link} href={linkTo("flows", editor.name, { text: "" })} variant="default">
              Mend its type in the flow's text
            </Button>
          )}
          {typeof node.dataset === "string" && (
            <DatasetLinks address={node.dataset} canEdit={editor.canEdit && !node.query} />
          )}
        </Stack>
        <fieldset className={classes.form} disabled={!editor.canEdit}>
          <SchemaForm
            schema={formOf(type.schema)}
            names={[...new Set([...first, ...all, ...unknown, "description"])].filter(applies)}
            values={node}
            widgets={widgets}
            onChange={set}
          />
        </fieldset>
      </div>
    </>
  );
}

function DatasetLinks({ address, canEdit }: { address: string; canEdit: boolean }) {
  const look = { variant: "default", size: "compact-xs", fw: 500, h: 26 };
  return (
    <Group gap={6}>
      <Button {...look} component={Link} href={linkTo("catalog", address)} leftSection={<IconTable />}>
        Open
      </Button>
      <Button {...look} component={Link} href={linkToLineage(address)} leftSection={<IconSitemap />}>
        Lineage
      </Button>
      {canEdit && (
        <Button
          {...look}
          leftSection={<IconPlaylistAdd />}
          onClick={() => showDialog(AddToFlowDialog, { addresses: [address] })}
        >
          Add to a flow
        </Button>
      )}
    </Group>
  );
}
