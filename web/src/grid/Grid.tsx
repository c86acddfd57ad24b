import { IconChevronDown } from "@tabler/icons-react";
import { defaultRangeExtractor, type Range, useVirtualizer } from "@tanstack/react-virtual";
import {
  type KeyboardEvent,
  type MouseEvent,
  type ReactNode,
  type Ref,
  useCallback,
  useId,
  useImperativeHandle,
  useRef,
  useState,
} from "react";
import { asksForMenu, type Command, ContextMenu, menuPoint, type Point } from "@/ui/commands";
import { CellEditor } from "./CellEditor";
import { cellsIn, copied } from "./clipboard";
import { type Place, stepped, within } from "./cursor";
import classes from "./Grid.module.css";
import { isNumeric, textOf, Value } from "./Value";

const ROW = 28;
const HEAD = 44;
const GUTTER = 52;

export interface GridHandle {
  /** Put the cursor and the focus on a cell. */
  visit: (place: Place) => void;
}

export interface GridProps {
  ref?: Ref<GridHandle>;
  label: string;
  columns: readonly { name: string; type?: string }[];
  rows: readonly (readonly unknown[])[];
  /** What the status line says, beside the current cell's whole value. */
  summary?: ReactNode;
  /** The context menu of a cell. */
  commands?: (place: Place) => Command[];
  /** Whether those are about the cell's column, whose head then has a button for them. */
  hasColumnMenus?: boolean;
  /** A control in the status line, for the current cell. */
  action?: (place: Place) => ReactNode;
  rowLabel?: (row: number) => ReactNode;
  isChanged?: (place: Place) => boolean;
  /** Makes the cells editable. */
  onEdit?: (place: Place, text: string | null) => void;
  /** Takes a block of cells, whose first goes to `place`. */
  onPaste?: (place: Place, cells: (string | null)[][]) => void;
}

/** About how many digits wide a text is. No column is wider than its first 48 characters. */
function breadthOf(text: string): number {
  const start = text.slice(0, 48);
  const count = (wide: RegExp) => start.match(wide)?.length ?? 0;
  return start.length + 0.2 * count(/\p{Lu}/gu) + 0.4 * count(/[MWmw@%]/g) + 0.6 * count(/[\u2e80-\ud7ff]/g);
}

const including = (index: number, range: Range) =>
  [...new Set([...defaultRangeExtractor(range), Math.min(index, range.count - 1)])].sort((a, b) => a - b);

/** A table that draws only the rows and columns in view, and the current cell. */
export function Grid(props: GridProps) {
  const { ref, label, columns, rows, summary, commands, action, rowLabel, isChanged, onEdit, onPaste } = props;
  const id = useId();
  const scroller = useRef<HTMLDivElement>(null);
  const [visited, setVisited] = useState<Place>();
  const [editor, setEditor] = useState<{ typed?: string }>();
  const [menu, setMenu] = useState<Point>();
  const at = within(visited ?? { row: 0, column: 0 }, rows.length, columns.length);
  const value = rows[at.row]?.[at.column];

  function width(index: number) {
    const { name = "", type = "" } = columns[index] ?? {};
    const cells = rows.slice(0, 40).map((row) => breadthOf(textOf(row[index])));
    // A menu's button stands beside the type.
    const second = Math.min(type.length, 22) * 0.82 + (props.hasColumnMenus ? 2 : 0);
    return Math.min(Math.max(7, breadthOf(name) + 1, second, ...cells) * 8.2 + 22, 340) | 0;
  }
  const down = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW,
    paddingStart: HEAD,
    scrollPaddingStart: HEAD,
    overscan: 6,
    rangeExtractor: useCallback((range: Range) => including(at.row, range), [at.row]),
  });
  const across = useVirtualizer({
    horizontal: true,
    count: columns.length,
    getScrollElement: () => scroller.current,
    estimateSize: width,
    // A new function makes the virtualizer measure again.
    getItemKey: useCallback((index: number) => `${index} ${columns[index]?.name}`, [columns]),
    paddingStart: GUTTER,
    scrollPaddingStart: GUTTER,
    overscan: 2,
    rangeExtractor: useCallback((range: Range) => including(at.column, range), [at.column]),
  });

  function go(place: Place) {
    const next = within(place, rows.length, columns.length);
    setVisited(next);
    down.scrollToIndex(next.row);
    across.scrollToIndex(next.column);
    scroller.current?.focus();
  }
  useImperativeHandle(ref, () => ({ visit: go }));

  function onKeyDown(event: KeyboardEvent) {
    if (editor) return;
    const next = stepped(at, event, Math.floor((scroller.current?.clientHeight ?? 0) / ROW) - 2);
    const isPlain = !event.ctrlKey && !event.metaKey;
    const canEdit = onEdit && rows.length > 0;
    if (next) go(next);
    else if (asksForMenu(event)) setMenu(menuPoint(null, document.getElementById(id)));
    else if (canEdit && ["Enter", "F2"].includes(event.key)) setEditor({});
    else if (canEdit && ["Delete", "Backspace"].includes(event.key)) onEdit(at, null);
    else if (canEdit && isPlain && event.key.length === 1) setEditor({ typed: event.key });
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  function endEdit(text: string | undefined, step?: Place) {
    setEditor(undefined);
    if (text !== undefined) onEdit?.(at, text);
    if (step) go({ row: at.row + step.row, column: at.column + step.column });
  }

  function openMenu(event: MouseEvent, place: Place) {
    if (!commands) return;
    event.preventDefault();
    setVisited(place);
    setMenu(menuPoint(event, null));
  }

  const shown = across.getVirtualItems().map(({ index, start, size }) => ({
    column: index,
    shared: {
      style: { left: start, width: size },
      "aria-colindex": index + 1,
      "data-numeric": isNumeric(columns[index]?.type) || undefined,
    },
  }));
  return (
    <div className="column">
      <div
        ref={scroller}
        role="grid"
        tabIndex={0}
        aria-label={label}
        aria-rowcount={rows.length + 1}
        aria-colcount={columns.length}
        aria-readonly={!onEdit}
        aria-activedescendant={rows.length ? id : undefined}
        data-visited={visited && true}
        className={`scroll ${classes.grid}`}
        onKeyDown={onKeyDown}
        onCopy={(event) => {
          if (editor || !getSelection()?.isCollapsed) return;
          event.clipboardData.setData("text/plain", copied(textOf(value)));
          event.preventDefault();
        }}
        onPaste={({ clipboardData }) => {
          if (!editor && clipboardData.types.includes("text/plain"))
            onPaste?.(at, cellsIn(clipboardData.getData("text/plain")));
        }}
      >
        <div
          style={{ height: down.getTotalSize(), width: across.getTotalSize(), minWidth: "100%", position: "relative" }}
        >
          <div role="row" aria-rowindex={1} className={classes.head} style={{ height: HEAD }}>
            <div className={classes.number} style={{ width: GUTTER }} />
            {shown.map(({ column, shared }) => (
              <div
                key={column}
                role="columnheader"
                className={classes.title}
                title={[columns[column]?.name, columns[column]?.type].join("\n")}
                onContextMenu={(event) => openMenu(event, { row: at.row, column })}
                {...shared}
              >
                <span className="clipped">{columns[column]?.name}</span>
                <span className="clipped type">{columns[column]?.type}</span>
                {props.hasColumnMenus && commands && (
                  <button
                    type="button"
                    tabIndex={-1}
                    className={classes.opener}
                    aria-label={`Steps for ${columns[column]?.name}`}
                    onClick={(event) => openMenu(event, { row: at.row, column })}
                  >
                    <IconChevronDown />
                  </button>
                )}
              </div>
            ))}
          </div>
          {down.getVirtualItems().map(({ index: row, start }) => (
            <div
              key={row}
              role="row"
              aria-rowindex={row + 2}
              className={classes.line}
              style={{ top: start, height: ROW }}
            >
              <div role="rowheader" className={classes.number} style={{ width: GUTTER }}>
                {rowLabel?.(row) ?? row + 1}
              </div>
              {shown.map(({ column, shared }) => {
                const isCurrent = row === at.row && column === at.column;
                return (
                  <div
                    key={column}
                    id={isCurrent ? id : undefined}
                    role="gridcell"
                    aria-selected={isCurrent}
                    className={`clipped ${classes.cell}`}
                    data-changed={isChanged?.({ row, column }) || undefined}
                    onClick={() => setVisited({ row, column })}
                    onDoubleClick={() => onEdit && !editor && setEditor({})}
                    onContextMenu={(event) => openMenu(event, { row, column })}
                    {...shared}
                  >
                    <Value value={rows[row]?.[column]} />
                    {isCurrent && editor && (
                      <CellEditor
                        label={`${columns[column]?.name}, row ${row + 1}`}
                        initial={editor.typed ?? textOf(value)}
                        isTyped={editor.typed !== undefined}
                        onEnd={endEdit}
                      />
                    )}
                  </div>
                );
              })}
            </div>
          ))}
        </div>
      </div>
      <div className={classes.status}>
        {visited && rows.length > 0 && <span>{columns[at.column]?.name}</span>}
        <span className={classes.whole}>{visited && rows.length > 0 && <Value value={value} most={20_000} />}</span>
        {rows.length > 0 && action?.(at)}
        <span>{summary}</span>
      </div>
      {menu && commands && (
        <ContextMenu
          at={menu}
          commands={commands(at)}
          onClose={() => {
            setMenu(undefined);
            scroller.current?.focus();
          }}
        />
      )}
    </div>
  );
}
