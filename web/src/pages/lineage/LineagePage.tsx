import { Badge, Loader, Select, Text } from "@mantine/core";
import { IconSearch, IconSitemap } from "@tabler/icons-react";
import { useDeferredValue, useState } from "react";
import { Redirect } from "wouter";
import { navigate } from "wouter/use-browser-location";
import { namesOf, readable } from "@/api/address";
import { messageOf } from "@/api/client";
import { useSearch } from "@/api/search";
import { linkTo, linkToLineage, subjectOf, useParameter, useSubject } from "@/shell/links";
import { Filter } from "@/tree/Filter";
import { useTree } from "@/tree/state";
import { Tree } from "@/tree/Tree";
import { ListPage } from "@/ui/page";
import { plain } from "@/ui/wording";
import { SavedGraphs, SavedView } from "./saved";
import { TraceView } from "./TraceView";

const open = (id: string) => navigate(linkToLineage(id));

export default function LineagePage() {
  const subject = useSubject();
  const [saved] = useParameter("saved");
  // A column's id, typed after `/lineage/`, is a fragment to the browser. `#page` is the skip link's.
  const column = location.hash === "#page" ? "" : namesOf(subjectOf(`//${location.hash.slice(1)}`)).join("/");
  if (subject && column) {
    const others = Object.fromEntries(new URLSearchParams(location.search));
    return <Redirect to={linkTo("lineage", subject, { ...others, column })} replace />;
  }
  if (subject) return <TraceView key={subject} subject={subject} />;
  return saved ? <SavedView name={saved} /> : <Start />;
}

function Start() {
  const [filter, setFilter] = useState("");
  return (
    <>
      <aside className="sidebar">
        <div className="bar">
          <Filter label="Filter datasets" value={filter} onChange={setFilter} />
        </div>
        <Tree
          tree={useTree("", useDeferredValue(filter))}
          onChoose={(entry) => !entry.is_container && open(entry.address)}
          commands={([entry]) =>
            entry ? [{ label: "Lineage", icon: IconSitemap, run: () => open(entry.address) }] : []
          }
        />
      </aside>
      <ListPage title="Lineage" about="Where data comes from, and where it goes. Choose a dataset, or search.">
        <StartSearch />
        <SavedGraphs />
      </ListPage>
    </>
  );
}

function StartSearch() {
  const [text, setText] = useState("");
  const { hits = [], error, waiting } = useSearch(text);
  return (
    <Select
      mx="md"
      mb="md"
      size="sm"
      searchable
      selectFirstOptionOnChange
      aria-label="Start from"
      placeholder="Start from a dataset, a column, a flow, a sequence or a term"
      leftSection={<IconSearch />}
      rightSection={waiting ? <Loader size={12} /> : <span />}
      nothingFoundMessage={
        text.trim() && (error ? plain(messageOf(error)) : waiting ? "Searching…" : "Nothing matches.")
      }
      data={hits.slice(0, 50).map((hit) => hit.id)}
      filter={({ options }) => options}
      renderOption={({ option }) => {
        const hit = hits.find(({ id }) => id === option.value);
        return (
          <>
            <Text fw={500}>{hit?.name}</Text>
            <Text size="xs" opacity={0.7} flex={1} truncate>
              {readable(option.value.split("#")[0] ?? "")}
            </Text>
            <Badge variant="default">{hit?.kind}</Badge>
          </>
        );
      }}
      searchValue={text}
      onSearchChange={setText}
      value={null}
      onChange={(id) => id && open(id)}
    />
  );
}
