import { Anchor, Button, Menu, SegmentedControl, Select } from "@mantine/core";
import { IconPhotoDown, IconSearch, IconSitemap } from "@tabler/icons-react";
import { useMemo } from "react";
import { readable } from "@/api/address";
import { useCan, useSession } from "@/api/session";
import { useParameter } from "@/shell/links";
import { counted, number } from "@/ui/format";
import { Empty, Notices } from "@/ui/states";
import { tellFailure } from "@/ui/tell";
import { joined } from "@/ui/wording";
import { Diagram } from "./diagram/Diagram";
import { savePicture } from "./diagram/picture";
import { edgesOf, endsOf, planOf, sceneOf, type Wire, wiresOf } from "./diagram/scene";
import { Swatch } from "./EdgeKind";
import { Inspector } from "./Inspector";
import classes from "./Lineage.module.css";
import { type Exploration, select, useExploration } from "./model/exploration";
import { AT_FIRST, withMore } from "./model/folding";
import type { Graph, Index } from "./model/graph";
import type { Question } from "./model/question";
import { Outline } from "./Outline";

const AT_ONCE = 300;
const TABS = [
  { value: "diagram", label: "Diagram" },
  { value: "tree", label: "Tree" },
];

interface ExplorerProps {
  graph: Graph;
  /** Of the exported image. */
  title: string;
  question?: Question;
}

/** Any graph, as a diagram or a tree, beside the details of what is selected. */
export function Explorer({ graph, title, question }: ExplorerProps) {
  const exploration = useExploration(graph, question);
  const { index, shown, opened, selected, path } = exploration;
  const [tab, setTab] = useParameter("tab");
  // Only columns change a card's size, so selecting among datasets lays nothing out again.
  const column = selected?.kind === "column" ? selected.id : "";
  const touched = useMemo(
    () => [column, ...(column && path?.index !== index ? endsOf(edgesOf(path)) : [])].join("\n"),
    [column, path, index],
  );
  const plan = useMemo(() => planOf(index, shown), [index, shown]);
  const scene = useMemo(
    () => sceneOf(index, plan, opened, new Set(touched.split("\n"))),
    [index, plan, opened, touched],
  );
  const wires = useMemo(() => wiresOf(scene, index, path), [scene, index, path]);
  const marked = () => new Set([...(graph.start ?? []), ...endsOf(edgesOf(path))]);
  if (!index.cards.size)
    return <Empty icon={IconSitemap} title="There is nothing in this graph" message={joined(graph.notices_parts)} />;
  return (
    <div className="row">
      <div className="column">
        <Notices notices={graph.notices_parts} />
        <div className="bar">
          <SegmentedControl
            aria-label="Show as"
            data={TABS}
            value={tab === "tree" ? tab : "diagram"}
            onChange={setTab}
          />
          <Finder index={index} />
          <Menu position="bottom-end">
            <Menu.Target>
              <Button variant="default" ml="auto" leftSection={<IconPhotoDown />}>
                Export
              </Button>
            </Menu.Target>
            <Menu.Dropdown>
              {(["png", "svg"] as const).map((format) => (
                <Menu.Item
                  key={format}
                  onClick={() => savePicture(format, title, scene, wires, marked()).catch(tellFailure)}
                >
                  {format.toUpperCase()} image
                </Menu.Item>
              ))}
            </Menu.Dropdown>
          </Menu>
        </div>
        {tab === "tree" ? (
          <Outline index={index} selected={selected?.id} />
        ) : (
          <>
            <Diagram exploration={exploration} scene={scene} wires={wires} />
            <Status exploration={exploration} wires={wires} />
          </>
        )}
      </div>
      <Inspector exploration={exploration} question={question} />
    </div>
  );
}

function Finder({ index }: { index: Index }) {
  const options = useMemo(() => {
    const listed = [...index.cards.values()].flatMap((card) => card.columns?.map((column) => column.id) ?? []);
    const all = new Set([...index.cards.keys(), ...index.nodes.keys(), ...listed]);
    return [...all].map((id) => ({ value: id, label: readable(id) }));
  }, [index]);
  return (
    <Select
      w={260}
      searchable
      selectFirstOptionOnChange
      selectFirstOptionOnDropdownOpen
      limit={30}
      aria-label="Find in this graph"
      placeholder="Find in this graph"
      nothingFoundMessage="Nothing matches."
      leftSection={<IconSearch />}
      comboboxProps={{ width: 420, position: "bottom-start", shadow: "md" }}
      data={options}
      value={null}
      onChange={select}
    />
  );
}

function Status({
  exploration: { index, order, shown, setShown },
  wires,
}: {
  exploration: Exploration;
  wires: Wire[];
}) {
  const can = useCan();
  const opensRuns = useSession().data?.dagster && can("reader");
  const [all, run] = [order.size, index.graph.run_id];
  return (
    <div className={classes.status}>
      {[...new Set(wires.map((wire) => wire.stroke))]
        .filter((stroke) => stroke.label !== "data")
        .toSorted((a, b) => a.label.localeCompare(b.label))
        .map((stroke) => (
          <Swatch key={stroke.label} stroke={stroke} />
        ))}
      <span style={{ marginLeft: "auto" }} role="status">
        {shown.size < all && `${number(shown.size)} of `}
        {counted(all, "node")}
      </span>
      {shown.size < all && (
        <Anchor component="button" inherit onClick={() => setShown(withMore(order, shown, AT_ONCE))}>
          {all - shown.size > AT_ONCE ? `Unfold ${AT_ONCE} more` : "Unfold all"}
        </Anchor>
      )}
      {shown.size > AT_FIRST && (
        <Anchor component="button" inherit onClick={() => setShown(undefined)}>
          Fold
        </Anchor>
      )}
      {run && opensRuns && (
        <Anchor href={`/dagster/runs/${encodeURIComponent(run)}`} target="_blank" inherit>
          Run {run.slice(0, 8)}
        </Anchor>
      )}
      {run && !opensRuns && <span>Run {run.slice(0, 8)}</span>}
    </div>
  );
}
