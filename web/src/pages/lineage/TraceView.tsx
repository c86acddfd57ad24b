import { Anchor, Badge, Button, Checkbox, NativeSelect, SegmentedControl, Tabs, Tooltip } from "@mantine/core";
import { IconDeviceFloppy, IconMapOff, IconTag } from "@tabler/icons-react";
import { Link } from "wouter";
import { nameOf } from "@/api/address";
import { ApiError, api, at, COSTLY, messageOf } from "@/api/client";
import { useCan } from "@/api/session";
import { linkToId, useParameter } from "@/shell/links";
import { showDialog } from "@/ui/Dialog";
import { counted, sentence } from "@/ui/format";
import { Heading } from "@/ui/page";
import { Empty, Loaded, Loading } from "@/ui/states";
import { Explorer } from "./Explorer";
import { CopyLink, Trail } from "./heading";
import { amend, isOfRun, kindOf, type Question, useQuestion, VIEWS, type View, viewsOf } from "./model/question";
import { RunPicker } from "./RunPicker";
import { SaveDialog } from "./saved";

const DIRECTIONS = ["upstream", "both", "downstream"].map((value) => ({ value, label: sentence(value) }));

/** The lineage of whatever the URL names, as it is now. */
export function TraceView({ subject }: { subject: string }) {
  const [column] = useParameter("column");
  const isAddress = !kindOf(subject);
  // It may be gone from the catalog and still be in the graph, so its error is not shown.
  const dataset = api.useQuery("get", "/api/catalog/dataset", at(subject), { ...COSTLY, enabled: isAddress });
  if (dataset.isLoading && !column) return <Loading />;
  const views = viewsOf(subject, !column && Boolean(dataset.data?.entry.is_container));
  const kind = kindOf(subject) ?? (column ? "column" : (dataset.data?.entry.kind ?? "dataset"));
  return (
    <Trace subject={subject} kind={kind} views={views} columns={dataset.data?.columns.map(({ name }) => name) ?? []} />
  );
}

function Trace({ subject, kind, views, columns }: { subject: string; kind: string; views: View[]; columns: string[] }) {
  const can = useCan();
  const [column] = useParameter("column");
  const question = useQuestion(subject, views);
  const { view = "data" } = question;
  const graph = api.useQuery("get", "/api/lineage", { params: { query: question } }, COSTLY);
  const name = kindOf(subject) ? subject.slice(kind.length + 1) : nameOf(subject);
  const title = kind === "column" ? `${name} › ${column}` : name;
  const isMissing = graph.error instanceof ApiError && graph.error.status === 404;
  // An overview or a failed trace has no start, whose details would offer this.
  const lacksStart = (view !== "data" && view !== "semantic") || (graph.isError && !isMissing);
  const page = kindOf(subject) && lacksStart && linkToId(subject);
  const hasRuns =
    view !== "internal" && view !== "external" && [undefined, "flow", "sequence"].includes(kindOf(subject));
  const lacksTerms = view === "semantic" && graph.data?.nodes.every((node) => node.kind !== "term");
  return (
    <div className="column">
      <Heading title={title} above={<Trail subject={subject} />} facts={<Badge flex="none">{kind}</Badge>}>
        {hasRuns && <RunPicker question={question} />}
        {page && (
          <Button component={Link} href={page} variant="default">
            Open the {kind}
          </Button>
        )}
        <CopyLink />
        {can("editor") && (
          <Button
            leftSection={<IconDeviceFloppy />}
            disabled={!graph.data}
            onClick={() => showDialog(SaveDialog, { question })}
          >
            Save
          </Button>
        )}
      </Heading>
      <div className="bar" style={{ paddingLeft: 6, minHeight: 42 }}>
        <Tabs
          value={view}
          onChange={(next) => amend({ view: next, focus: null })}
          activateTabWithKeyboard={false}
          mr="auto"
          mt="auto"
          mb={-1}
        >
          <Tabs.List style={{ "--tab-border-color": "transparent" }}>
            {views.map((each) => (
              <Tooltip key={each} label={VIEWS[each].about}>
                <Tabs.Tab value={each} px={10} py={13} fw={500} c={each === view ? undefined : "dimmed"}>
                  {VIEWS[each].label}
                </Tabs.Tab>
              </Tooltip>
            ))}
          </Tabs.List>
        </Tabs>
        <Reach question={question} column={column} columns={views.includes("semantic") ? columns : []} />
      </div>
      {isMissing ? (
        <Empty
          icon={IconMapOff}
          title={
            question.run
              ? "That run recorded nothing of this"
              : isOfRun(view)
                ? "No run is on record"
                : `${title} was not found`
          }
          message={can("reader") && messageOf(graph.error)}
        />
      ) : lacksTerms ? (
        <Empty icon={IconTag} title={`No term defines ${title}`}>
          Link a column to a term in the{" "}
          <Anchor component={Link} href="/glossary" inherit>
            glossary
          </Anchor>
          . Its unchanged copies inherit the term.
        </Empty>
      ) : (
        <Loaded query={graph} label="Tracing">
          {(found) => (
            <Explorer
              key={JSON.stringify(question)}
              graph={found}
              question={question}
              title={`${title}: ${VIEWS[view].label.toLowerCase()}${found.run_id ? `, run ${found.run_id.slice(0, 8)}` : ""}`}
            />
          )}
        </Loaded>
      )}
    </div>
  );
}

/** Where the trace starts, and how far it goes. */
function Reach({ question, column, columns }: { question: Question; column: string | null; columns: string[] }) {
  const { start, view, direction, depth, indirect } = question;
  const isTrace = view === "data" || kindOf(start) === "term";
  const depths = [...new Set([1, 2, 3, 5, 10, depth ?? 1])].map((each) => ({
    value: `${each}`,
    label: counted(each, "step"),
  }));
  const names = [...new Set([...columns, ...(column ? [column] : [])])];
  return (
    <>
      {isTrace && (
        <Tooltip label="Also the columns that only filter, join, group or sort. A column's impact always has them.">
          <Checkbox
            size="xs"
            mr={6}
            label="Indirect columns"
            checked={indirect}
            onChange={({ target }) => amend({ indirect: target.checked ? "1" : null })}
          />
        </Tooltip>
      )}
      {names.length > 0 && (
        <NativeSelect
          w={160}
          aria-label="Column"
          data={[{ value: "", label: "Whole dataset" }, ...names]}
          value={column ?? ""}
          onChange={({ target }) => amend({ column: target.value || null, focus: null })}
        />
      )}
      {isTrace && (
        <SegmentedControl
          aria-label="Direction"
          data={DIRECTIONS}
          value={direction}
          onChange={(next) => amend({ direction: next === "both" ? null : next })}
        />
      )}
      {(isTrace || view === "external") && (
        <NativeSelect
          aria-label="Depth"
          data={[{ value: "", label: "All steps" }, ...depths]}
          value={depth ?? ""}
          onChange={({ target }) => amend({ depth: target.value || null })}
        />
      )}
    </>
  );
}
