import { Text } from "@mantine/core";
import { IconChevronDown, IconChevronRight } from "@tabler/icons-react";
import { defaultRangeExtractor, useVirtualizer } from "@tanstack/react-virtual";
import { type KeyboardEvent, useId, useMemo, useRef, useState } from "react";
import { sentence } from "@/ui/format";
import { EdgeKind } from "./EdgeKind";
import classes from "./Lineage.module.css";
import { captionOf, iconOf } from "./looks";
import { select } from "./model/exploration";
import type { Index } from "./model/graph";
import { type Branch, outlineOf } from "./model/outline";

const ROW = 30;
const DEEPEST = 24;

export function Outline({ index, selected }: { index: Index; selected?: string }) {
  const id = useId();
  const scroller = useRef<HTMLDivElement>(null);
  const [toggled, setToggled] = useState<ReadonlySet<string>>(new Set());
  const [visited, setVisited] = useState(0);
  const branches = useMemo(() => outlineOf(index, toggled), [index, toggled]);
  const at = Math.min(visited, branches.length - 1);
  const list = useVirtualizer({
    count: branches.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW,
    paddingStart: 6,
    overscan: 8,
    rangeExtractor: (range) => [...new Set([...defaultRangeExtractor(range), at])].sort((a, b) => a - b),
  });

  function toggle({ key }: Branch) {
    const next = new Set(toggled);
    if (!next.delete(key)) next.add(key);
    setToggled(next);
  }
  const choose = (branch: Branch) => (branch.node ? select(branch.node.id) : toggle(branch));

  function onKeyDown(event: KeyboardEvent) {
    const here = branches[at] as Branch;
    const parent = branches.findLastIndex((branch, place) => place < at && branch.level < here.level);
    const moves: Record<string, number> = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      ArrowRight: here.isOpen ? at + 1 : at,
      ArrowLeft: parent < 0 ? at : parent,
      PageDown: at + 15,
      PageUp: at - 15,
      Home: 0,
      End: branches.length,
    };
    const move = moves[event.key];
    if (event.key === (here.isOpen ? "ArrowLeft" : "ArrowRight") && here.isOpen !== undefined) toggle(here);
    else if (event.key === "Enter" || event.key === " ") choose(here);
    else if (move === undefined) return;
    else {
      const next = Math.min(Math.max(move, 0), branches.length - 1);
      setVisited(next);
      list.scrollToIndex(next);
    }
    event.preventDefault();
  }

  return (
    <div
      ref={scroller}
      role="tree"
      aria-label="Lineage"
      aria-activedescendant={id}
      tabIndex={0}
      className={`scroll ${classes.outline}`}
      onKeyDown={onKeyDown}
    >
      <div style={{ height: list.getTotalSize(), position: "relative" }}>
        {list.getVirtualItems().map(({ index: place, start }) => {
          const branch = branches[place] as Branch;
          return (
            // biome-ignore lint/a11y/useKeyWithClickEvents lint/a11y/useFocusableInteractive: The tree has the focus, and takes the keys.
            <div
              key={place}
              id={place === at ? id : undefined}
              role="treeitem"
              aria-level={branch.level}
              aria-expanded={branch.isOpen}
              aria-selected={branch.node !== undefined && branch.node.id === selected}
              data-current={place === at || undefined}
              className="placed"
              style={{ top: start, height: ROW, paddingLeft: Math.min(branch.level, DEEPEST) * 18 - 10 }}
              onClick={({ target }) => {
                setVisited(place);
                if (branch.isOpen !== undefined && (target as Element).closest("i")) toggle(branch);
                else choose(branch);
              }}
            >
              <i>{branch.isOpen ? <IconChevronDown /> : branch.isOpen === false && <IconChevronRight />}</i>
              <Label branch={branch} />
            </div>
          );
        })}
      </div>
    </div>
  );
}

function Label({ branch: { node, side = "upstream", edge, isRepeat } }: { branch: Branch }) {
  if (!node) {
    return (
      <Text c="dimmed" size="xs" fw={600}>
        {sentence(side)}
      </Text>
    );
  }
  const Picture = iconOf(node);
  return (
    <>
      <Picture color="var(--mantine-color-dimmed)" />
      <Text fw={500} className="clipped" flex="none" maw="40%">
        {node.label}
      </Text>
      <Text c="dimmed" size="xs" className="clipped" flex="none" maw="40%">
        {captionOf(node)}
        {isRepeat && " · as above"}
      </Text>
      {edge && (edge.kind !== "data" || edge.unresolved) && <EdgeKind edge={edge} />}
      <span className="clipped type">{edge?.expression}</span>
    </>
  );
}
