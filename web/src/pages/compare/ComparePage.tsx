import { Anchor, Button, Input, Menu, TagsInput } from "@mantine/core";
import { IconDownload, IconGitCompare, IconPlayerStop } from "@tabler/icons-react";
import { type FormEvent, useState } from "react";
import { Link } from "wouter";
import { navigate } from "wouter/use-browser-location";
import { readable } from "@/api/address";
import { api, COSTLY, http, queries } from "@/api/client";
import { DatasetPicker } from "@/pickers/DatasetPicker";
import { linkTo } from "@/shell/links";
import { useAction } from "@/state/action";
import { counted } from "@/ui/format";
import { Heading } from "@/ui/page";
import { Empty, Loaded, Loading, Notices } from "@/ui/states";
import { tell, tellFailure } from "@/ui/tell";
import classes from "./Compare.module.css";
import { Outcomes } from "./Outcomes";
import { comparisonLink, type Sides, useSides } from "./sides";

export default function ComparePage() {
  const sides = useSides();
  return <Comparison key={comparisonLink(sides)} sides={sides} />;
}

function Comparison({ sides }: { sides: Sides }) {
  const { left, right, migration, keys = [] } = sides;
  const body = { ...sides, keys };
  const isAsked = Boolean(migration || (left && right));
  const found = api.useQuery("post", "/api/comparisons", { body }, { ...COSTLY, enabled: isAsked, gcTime: 0 });
  const download = useAction({
    async mutationFn(exact: boolean) {
      const { data } = await http.POST("/api/comparisons/downloads", { body, params: { query: { exact } } });
      if (!data) return;
      Object.assign(document.createElement("a"), { href: data.url, download: "" }).click();
      tell(`Downloading ${counted(data.rows, "difference")}.`, data.notices_parts);
    },
    onError: tellFailure,
  });
  function ask(next: Sides) {
    if (comparisonLink(next) === comparisonLink(sides)) found.refetch();
    else navigate(comparisonLink(next));
  }
  const trail = migration && (
    <Anchor component={Link} href={linkTo("sequences", migration)} size="xs" c="dimmed" w="fit-content">
      {migration}
    </Anchor>
  );
  const about = right ? `${readable(right)} and its source` : "Each source and its target";
  return (
    <div className="column">
      <Heading title="Compare" above={trail} about={migration && `${about}, as they are now.`}>
        {!found.isFetching && !found.error && found.data?.datasets.some((each) => !each.equal) && (
          <Menu position="bottom-end">
            <Menu.Target>
              <Button variant="default" leftSection={<IconDownload />} loading={download.isPending}>
                Download all differences
              </Button>
            </Menu.Target>
            <Menu.Dropdown>
              <Menu.Item onClick={() => download.mutate(false)}>Safe to open in a spreadsheet</Menu.Item>
              <Menu.Item onClick={() => download.mutate(true)}>Exact</Menu.Item>
            </Menu.Dropdown>
          </Menu>
        )}
      </Heading>
      <SidesForm sides={sides} isBusy={found.isFetching} onAsk={ask} />
      {found.isFetching ? (
        <Loading label="Comparing every row" />
      ) : found.isPending ? (
        <Empty icon={IconGitCompare} title={isAsked ? "Stopped" : "Choose two sides"}>
          Each can be a dataset, a schema, a database or a folder. Nothing is written.
        </Empty>
      ) : (
        // An earlier answer must not stand in for one that failed.
        <Loaded query={{ ...found, data: found.error ? undefined : found.data }}>
          {({ datasets, notices_parts: notices }) => (
            <>
              <Notices notices={notices} />
              <Outcomes outcomes={datasets} />
            </>
          )}
        </Loaded>
      )}
    </div>
  );
}

function SidesForm({ sides, isBusy, onAsk }: { sides: Sides; isBusy: boolean; onAsk: (sides: Sides) => void }) {
  const [draft, setDraft] = useState(sides);
  const [typedKey, setTypedKey] = useState("");
  function submit(event: FormEvent) {
    event.preventDefault();
    onAsk({ ...draft, keys: [...new Set([...(draft.keys ?? []), typedKey.trim()])].filter(Boolean) });
  }
  const picker = (side: "left" | "right", label: string) => (
    <Input.Wrapper label={label} id={side} flex={1}>
      <DatasetPicker
        id={side}
        label={label}
        value={draft[side]}
        accepts={() => true}
        onChange={(address) => setDraft({ ...draft, [side]: address })}
      />
    </Input.Wrapper>
  );
  return (
    <form className={classes.form} onSubmit={submit}>
      {!sides.migration && picker("left", "Left")}
      {!sides.migration && picker("right", "Right")}
      <TagsInput
        label="Key"
        size="xs"
        flex={1}
        maw={420}
        placeholder={draft.keys?.length ? undefined : "COLUMNS or TABLE=COLUMNS. By default the primary key."}
        splitChars={[]}
        value={draft.keys}
        onChange={(keys) => setDraft({ ...draft, keys })}
        searchValue={typedKey}
        onSearchChange={setTypedKey}
        acceptValueOnBlur={false}
      />
      {isBusy ? (
        <Button
          key="stop"
          variant="default"
          leftSection={<IconPlayerStop />}
          onClick={() => queries.cancelQueries({ queryKey: ["post", "/api/comparisons"] })}
        >
          Stop
        </Button>
      ) : (
        <Button
          type="submit"
          leftSection={<IconGitCompare />}
          disabled={!(draft.migration || (draft.left && draft.right))}
        >
          Compare
        </Button>
      )}
    </form>
  );
}
