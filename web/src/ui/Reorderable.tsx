import { ActionIcon, Button, VisuallyHidden } from "@mantine/core";
import { IconGripVertical } from "@tabler/icons-react";
import { type KeyboardEvent, type ReactNode, useState } from "react";
import { flushSync } from "react-dom";
import { number } from "./format";
import classes from "./Reorderable.module.css";

interface ReorderableProps {
  label: string;
  /** Each once. */
  items: string[];
  /** Without it, the order is only shown. */
  onChange?: (items: string[]) => void;
  children: (item: string, index: number) => ReactNode;
}

/** A long list shows its start and its end, where items are added, and folds the rest. */
const [PAGE, TAIL] = [50, 5];

/** A list whose items are dragged, or moved with the arrows, Home and End while their grip has the focus. */
export function Reorderable({ label, items, onChange, children }: ReorderableProps) {
  const [dragged, setDragged] = useState<string>();
  const [news, setNews] = useState("");
  const [most, setMost] = useState(PAGE);
  const isFolded = (index: number) => index >= most && index < items.length - TAIL;
  const folded = (
    <li key=" " className={classes.item}>
      <Button variant="subtle" size="compact-xs" mx="auto" onClick={() => setMost(most + 2 * PAGE)}>
        Show more of the {number(items.length - TAIL - most)} between
      </Button>
    </li>
  );
  function move(item: string, to: number) {
    if (items[to] === undefined || items[to] === item) return;
    if (isFolded(to)) setMost(to + 1);
    onChange?.(items.filter((each) => each !== item).toSpliced(to, 0, item));
    setNews(`${item} is now ${to + 1} of ${items.length}.`);
  }
  function press(event: KeyboardEvent<HTMLElement>, item: string, index: number) {
    const to = { ArrowUp: index - 1, ArrowDown: index + 1, Home: 0, End: items.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    const grip = event.currentTarget;
    // An element that is moved in the page loses the focus.
    flushSync(() => move(item, to));
    grip.focus();
  }
  return (
    <>
      <ol aria-label={label} className={classes.list} hidden={!items.length}>
        {items.map((item, index) =>
          isFolded(index) ? (
            index === most && folded
          ) : (
            <li
              key={item}
              className={classes.item}
              data-dragged={item === dragged || undefined}
              draggable={onChange !== undefined}
              onDragStart={({ dataTransfer }) => {
                dataTransfer.effectAllowed = "move";
                setDragged(item);
              }}
              onDragEnter={() => dragged !== undefined && move(dragged, index)}
              onDragOver={(event) => dragged !== undefined && event.preventDefault()}
              onDragEnd={() => setDragged(undefined)}
            >
              {onChange && (
                <ActionIcon
                  size="sm"
                  aria-label={`Move ${item}`}
                  title="Drag, or press the up or down arrow"
                  style={{ cursor: "grab" }}
                  onKeyDown={(event) => press(event, item, index)}
                >
                  <IconGripVertical />
                </ActionIcon>
              )}
              {children(item, index)}
            </li>
          ),
        )}
      </ol>
      <VisuallyHidden aria-live="polite">{news}</VisuallyHidden>
    </>
  );
}
