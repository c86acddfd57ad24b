import { Anchor, Badge, Button, Stack, Text, Title } from "@mantine/core";
import { IconSitemap, IconTrash } from "@tabler/icons-react";
import { Fragment } from "react";
import { Link } from "wouter";
import { http } from "@/api/client";
import { useCan } from "@/api/session";
import { Mender } from "@/mending/Mender";
import { linkTo, linkToLineage } from "@/shell/links";
import { CommandMenu } from "@/ui/commands";
import { showDeletion } from "@/ui/deletion";
import { counted } from "@/ui/format";
import { namingCommands } from "@/ui/naming";
import { Facts, Heading, PageTabs } from "@/ui/page";
import { ColumnList } from "./columns";
import { type Entry, labelOf, narrowerOf } from "./hierarchy";
import { TermForm } from "./TermForm";

type Props = { entry: Entry; all: Entry[] };

export function TermView({ entry, all }: Props) {
  const can = useCan();
  const remove = {
    label: "Delete",
    icon: IconTrash,
    danger: true,
    run: () => askDelete({ entry, all }),
  };
  return (
    <>
      <Heading title={labelOf(entry)} facts={<Badge color="grape">{entry.settings?.kind ?? "term"}</Badge>}>
        <Button
          component={Link}
          href={linkToLineage(`term:${entry.name}`)}
          variant="default"
          leftSection={<IconSitemap />}
        >
          Lineage
        </Button>
        <CommandMenu
          label="More actions"
          commands={can("editor") ? [...namingCommands("term", entry.name), remove] : []}
        />
      </Heading>
      {entry.settings ? (
        <PageTabs
          tabs={[
            { name: "information", label: "Information", view: <Meaning entry={entry} all={all} /> },
            can("editor") && { name: "edit", label: "Edit", view: <TermForm saved={entry} all={all} /> },
          ]}
        />
      ) : (
        <Mender kind="term" name={entry.name} error={entry.error_parts} />
      )}
    </>
  );
}

function Meaning({ entry, all }: Props) {
  const { definition, broader = [], columns = [] } = entry.settings ?? {};
  const links = (entries: Entry[]) =>
    entries.length > 0 &&
    entries.map((each, place) => (
      <Fragment key={each.name}>
        {place > 0 && ", "}
        <Anchor component={Link} href={linkTo("glossary", each.name)} inherit>
          {labelOf(each)}
        </Anchor>
      </Fragment>
    ));
  return (
    <div className="scroll">
      <Stack maw={760} p="md">
        <Text
          size="lg"
          c={definition ? undefined : "dimmed"}
          style={{ whiteSpace: "pre-line", overflowWrap: "anywhere" }}
        >
          {definition || "It has no definition yet."}
        </Text>
        <Facts
          facts={{
            Name: entry.name,
            Broader: links(all.filter((each) => broader.includes(each.name))),
            Narrower: links(narrowerOf(all, entry.name)),
          }}
        />
        <div>
          <Title order={2} mt="xs" mb={6}>
            Columns
          </Title>
          <ColumnList term={entry.name} ids={columns} />
        </div>
      </Stack>
    </div>
  );
}

function askDelete({ entry, all }: Props) {
  const narrower = narrowerOf(all, entry.name).length;
  showDeletion({
    name: labelOf(entry),
    page: "/glossary",
    draft: ["term", entry.name],
    list: "/api/terms",
    request: () => http.DELETE("/api/terms/{name}", { params: { path: { name: entry.name } } }),
    effect: `Its columns${narrower ? ` and its ${counted(narrower, "narrower term")}` : ""} stay.`,
  });
}
