import { Alert, Anchor, Button, Group, Stack, Text, Title } from "@mantine/core";
import { useState } from "react";
import { Link } from "wouter";
import { nameOf, readable } from "@/api/address";
import type { Words } from "@/api/client";
import { useCan } from "@/api/session";
import { linkToId, linkToLineage } from "@/shell/links";
import { number, sentence } from "@/ui/format";
import { Message } from "@/ui/Message";
import { Facts } from "@/ui/page";
import { References } from "@/ui/References";
import { Failure, Loading } from "@/ui/states";
import { EdgeKind } from "./EdgeKind";
import classes from "./Lineage.module.css";
import { iconOf, strokeOf } from "./looks";
import { type Exploration, type Path, select } from "./model/exploration";
import { type Edge, farEnd, find, type Index, type Node, SIDES, type Side } from "./model/graph";
import type { Question } from "./model/question";

const PAGE = 25;
const OPENS: Partial<Record<Node["kind"], string>> = { dataset: "Open in the catalog", column: "Open in the catalog" };

/** What is selected, or else the start, and each step of the path through it. */
export function Inspector({ exploration, question }: { exploration: Exploration; question?: Question }) {
  const { index, subject, subjectPath, columnTrace } = exploration;
  const trace = typeof columnTrace === "object" ? columnTrace : undefined;
  if (!subject || !subjectPath) return null;
  const isAlone = !columnTrace && !subjectPath.upstream.length && !subjectPath.downstream.length;
  return (
    <aside className="inspector" style={{ width: 312 }} aria-label="Details">
      <Stack p="md" gap="sm" className="scroll" key={subject.id}>
        <About node={subject} origin={question?.start} run={question?.run ?? undefined} />
        {trace?.isLoading && <Loading label="Tracing the column" />}
        <Failure error={trace?.error} />
        {columnTrace === "not saved" && <Text c="dimmed">This graph was saved without the paths of its columns.</Text>}
        {isAlone && <Text c="dimmed">Nothing in this graph leads to it or from it.</Text>}
        {SIDES.map((side) => (
          <Steps key={side} subject={subject} path={subjectPath} side={side} within={index} />
        ))}
      </Stack>
    </aside>
  );
}

function About({ node, origin, run }: { node: Node; origin?: string; run?: string }) {
  const { id, kind, label, type, parent, description, rows_read, rows_written, unresolved_parts: unresolved } = node;
  const Picture = iconOf(node);
  // A flow's node has no page and no trace of its own.
  const whole = kind === "node" && parent ? parent : id;
  const page = linkToId(whole);
  return (
    <>
      <Group gap={8} wrap="nowrap" align="start">
        <Picture color="var(--accent)" style={{ marginTop: 3 }} />
        <div style={{ overflowWrap: "anywhere" }}>
          <Title order={2} fz="lg">
            {label}
          </Title>
          <Text size="xs" c="dimmed">
            {parent ? <References ids={[parent]} /> : kind === "dataset" ? readable(id) : kind}
          </Text>
        </div>
      </Group>
      {description && <Text>{description}</Text>}
      <Facts
        facts={{
          [kind === "dataset" ? "Format" : "Type"]: type,
          "Rows read": rows_read != null && number(rows_read),
          "Rows written": rows_written != null && number(rows_written),
        }}
      />
      <Group gap={6}>
        {page && (
          <Button component={Link} href={page} variant="default" px={10}>
            {OPENS[kind] ?? `Open the ${kind === "node" ? "flow" : kind}`}
          </Button>
        )}
        {kind !== "node" && id !== origin && (
          <Button
            component={Link}
            href={linkToLineage(id, kind === "term" ? undefined : run)}
            variant="default"
            px={10}
          >
            Trace from here
          </Button>
        )}
      </Group>
      {unresolved && (
        <Alert color="orange" title="Unresolved" p="xs" flex="none" style={{ overflowWrap: "anywhere" }}>
          <Message text={unresolved} />
        </Alert>
      )}
    </>
  );
}

/** A column's whole path, with its expressions. Of anything else, the neighbours. */
function Steps({ subject, path, side, within }: { subject: Node; path: Path; side: Side; within: Index }) {
  const [most, setMost] = useState(PAGE);
  const nearEnd = (edge: Edge) => (side === "upstream" ? edge.to : edge.from);
  const isOwn = (edge: Edge) => [nearEnd(edge), path.index.nodes.get(nearEnd(edge))?.parent].includes(subject.id);
  const edges = subject.kind === "column" ? path[side] : path[side].filter(isOwn);
  if (!edges.length) return null;
  return (
    <section aria-label={sentence(side)}>
      <Title order={2} mt={4} mb={6}>
        {sentence(side)}{" "}
        <Text span c="dimmed">
          {number(edges.length)}
        </Text>
      </Title>
      {edges.slice(0, most).map((edge, place) => {
        const [far, near] = [farEnd(edge, side), nearEnd(edge)].map((id) => path.index.nodes.get(id) as Node) as [
          Node,
          Node,
        ];
        const via = near.id !== subject.id && `${side === "upstream" ? "into" : "from"} ${spelled(near)}`;
        const doubt = edge.unresolved && path.index.nodes.get(edge.by ?? edge.to)?.unresolved_parts;
        return <Step key={place} edge={edge} node={far} isInGraph={!!find(within, far.id)} via={via} doubt={doubt} />;
      })}
      {edges.length > most && (
        <Button variant="subtle" size="compact-xs" onClick={() => setMost(most + 4 * PAGE)}>
          Show more
        </Button>
      )}
    </section>
  );
}

const spelled = ({ kind, label, parent }: Node) => (kind === "column" ? `${nameOf(parent ?? "")} › ${label}` : label);

interface StepProps {
  edge: Edge;
  node: Node;
  isInGraph: boolean;
  via: string | false;
  doubt?: Words | false | false | null;
}

function Step({ edge, node, isInGraph, via, doubt }: StepProps) {
  const can = useCan();
  const isIndirect = edge.kind === "indirect";
  const isWithheld = !can("reader") && !edge.expression && !edge.unresolved && edge.kind === "computed";
  return (
    <div className={classes.step}>
      <Group justify="space-between" wrap="nowrap" gap="xs">
        <Anchor
          component="button"
          ta="left"
          c="inherit"
          fw={500}
          title={readable(node.id)}
          disabled={!isInGraph}
          onClick={() => select(node.id)}
        >
          {spelled(node)}
        </Anchor>
        {edge.kind === "data" && !edge.unresolved ? (
          <span className={classes.swatch}>{node.kind}</span>
        ) : (
          <EdgeKind edge={edge} />
        )}
      </Group>
      {(via || edge.by) && (
        <Text size="xs" c="dimmed">
          {via}
          {via && edge.by && ", "}
          {edge.by && "by "}
          {edge.by && <References ids={[edge.by]} />}
        </Text>
      )}
      {edge.expression && <code>{edge.expression}</code>}
      {(edge.unresolved || isIndirect || isWithheld) && (
        <Text size="xs" c="dimmed">
          {isWithheld ? "Its expression may hold values, which a viewer does not see." : strokeOf(edge).why}{" "}
          {doubt && <Message text={doubt} />}
        </Text>
      )}
    </div>
  );
}
