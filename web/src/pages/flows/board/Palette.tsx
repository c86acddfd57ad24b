import { Tooltip, UnstyledButton } from "@mantine/core";
import { IconDatabasePlus } from "@tabler/icons-react";
import { type KeyboardEvent, useDeferredValue, useState } from "react";
import { useCan } from "@/api/session";
import { ConnectionDialog } from "@/pages/connections/ConnectionDialog";
import { Filter } from "@/tree/Filter";
import { useTree } from "@/tree/state";
import { Tree } from "@/tree/Tree";
import { showDialog } from "@/ui/Dialog";
import { IconButton } from "@/ui/IconButton";
import type { Editor } from "../state/editor";
import { focusSettings } from "../state/focus";
import { aboutOf, titleOf, typeOf } from "../state/nodeTypes";
import { DRAGGED_TYPE } from "./Board";
import classes from "./Board.module.css";
import { TypeIcon } from "./TypeIcon";

/** What can go on the canvas: node types, and below them the catalog's datasets. */
export function Palette({ editor }: { editor: Editor }) {
  const [filter, setFilter] = useState("");
  const can = useCan();
  const tree = useTree("", useDeferredValue(filter));
  const types = Object.keys(editor.types);

  /** Arrows move, and a letter goes to the next type that starts with it. */
  function onKeyDown(event: KeyboardEvent, index: number) {
    const starts = types.flatMap((type, at) => (type[0] === event.key && !event.ctrlKey && !event.metaKey ? at : []));
    const across = getComputedStyle(event.currentTarget.parentElement as Element).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
    const next = step ? index + step : (starts.find((at) => at > index) ?? starts[0]);
    (event.currentTarget.parentElement?.children[next ?? -1] as HTMLElement | undefined)?.focus();
  }

  return (
    <aside className="sidebar" aria-label="Palette">
      <div id="palette" role="toolbar" aria-label="Node types" className={classes.palette}>
        {types.map((type, index) => (
          <Tooltip key={type} label={aboutOf(typeOf(editor.types, { type }))} position="right" multiline maw={260}>
            <UnstyledButton
              draggable
              tabIndex={index ? -1 : 0}
              onKeyDown={(event) => onKeyDown(event, index)}
              onDragStart={({ dataTransfer }) => dataTransfer.setData(DRAGGED_TYPE, type)}
              onClick={() => {
                editor.addNode(type);
                focusSettings();
              }}
            >
              <TypeIcon type={type} />
              {titleOf(type)}
            </UnstyledButton>
          </Tooltip>
        ))}
      </div>
      <div className="bar">
        <Filter label="Filter datasets" value={filter} onChange={setFilter} />
        {can("admin") && (
          <IconButton
            label="Add a connection"
            icon={IconDatabasePlus}
            onClick={() => showDialog(ConnectionDialog, {})}
          />
        )}
      </div>
      <Tree tree={tree} onChoose={(entry) => entry.is_container || editor.addSources([entry.address])} />
    </aside>
  );
}
