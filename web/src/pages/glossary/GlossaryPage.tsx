import { Button, NavLink, Text } from "@mantine/core";
import { IconAlertTriangle, IconCategory, IconCube, IconPlus, IconTag } from "@tabler/icons-react";
import { useMemo, useState } from "react";
import { Link, Redirect } from "wouter";
import { api } from "@/api/client";
import { useCan } from "@/api/session";
import { linkTo, useParameter, useSubject } from "@/shell/links";
import { RoleOn } from "@/shell/RoleOn";
import { Filter } from "@/tree/Filter";
import { Heading } from "@/ui/page";
import { Empty, Loaded } from "@/ui/states";
import { type Entry, labelOf, nested } from "./hierarchy";
import { TermForm } from "./TermForm";
import { TermView } from "./TermView";

const ABOUT = "A term says what a word of your business means, and which columns hold it.";
const ICONS = { term: IconTag, concept: IconCategory, model: IconCube };

export default function GlossaryPage() {
  return <Loaded query={api.useQuery("get", "/api/terms")}>{(all) => <Glossary all={all} />}</Loaded>;
}

function Glossary({ all }: { all: Entry[] }) {
  const name = useSubject();
  const can = useCan();
  const isAdding = useParameter("add")[0] !== null && can("editor");
  const chosen = all.find((entry) => entry.name === name);
  const lines = useMemo(() => nested(all), [all]);
  const [filter, setFilter] = useState("");
  const sought = filter.trim().toLowerCase();
  const found = lines.filter(({ entry }) =>
    [entry.name, labelOf(entry), entry.settings?.definition].join(" ").toLowerCase().includes(sought),
  );
  const add = can("editor") && (
    <Button
      component={Link}
      href="/glossary?add"
      variant={all.length ? "default" : "filled"}
      px={10}
      leftSection={<IconPlus />}
    >
      New term
    </Button>
  );
  if (!name && !isAdding && lines[0]) return <Redirect to={linkTo("glossary", lines[0].entry.name)} replace />;
  if (!all.length && !isAdding) {
    return (
      <Empty icon={IconTag} title="No terms yet" action={add}>
        {ABOUT}
      </Empty>
    );
  }
  return (
    <>
      <aside className="sidebar">
        <div className="bar">
          <Filter label="Filter terms" value={filter} onChange={setFilter} />
          {add}
        </div>
        <nav className="scroll" aria-label="Terms" style={{ padding: 6 }}>
          {found.map(({ entry, level }) => (
            <TermLink key={entry.name} entry={entry} level={sought ? 0 : level} isChosen={entry === chosen} />
          ))}
          {sought && !found.length && (
            <Text c="dimmed" p="sm">
              No term matches.
            </Text>
          )}
        </nav>
      </aside>
      <div className="column" key={name}>
        {chosen && (
          <RoleOn kind="term" name={chosen.name}>
            <TermView entry={chosen} all={all} />
          </RoleOn>
        )}
        {!chosen &&
          (isAdding ? <NewTerm all={all} /> : <Empty icon={IconTag} title={`There is no term named ${name}`} />)}
      </div>
    </>
  );
}

function TermLink({ entry, level, isChosen }: { entry: Entry; level: number; isChosen: boolean }) {
  const Picture = entry.settings ? ICONS[entry.settings.kind ?? "term"] : IconAlertTriangle;
  return (
    <NavLink
      component={Link}
      href={linkTo("glossary", entry.name)}
      aria-current={isChosen ? "page" : undefined}
      active={isChosen}
      label={labelOf(entry)}
      leftSection={<Picture />}
      pl={10 + 16 * Math.min(level, 8)}
      py={4}
      bdrs={5}
      noWrap
    />
  );
}

function NewTerm({ all }: { all: Entry[] }) {
  return (
    <>
      <Heading title="New term" about={ABOUT} />
      <TermForm saved={{ name: "", version: null, error_parts: null }} all={all} />
    </>
  );
}
