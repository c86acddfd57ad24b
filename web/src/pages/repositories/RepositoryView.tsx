import { Badge, Button, NativeSelect, Stack, Text, TextInput, Title } from "@mantine/core";
import { IconSearch, IconTrash, IconZoomCancel } from "@tabler/icons-react";
import { useState } from "react";
import { navigate } from "wouter/use-browser-location";
import { api, COSTLY, http, type Schemas } from "@/api/client";
import { useCan } from "@/api/session";
import { Sample } from "@/grid/Sample";
import { Mender } from "@/mending/Mender";
import { Preview } from "@/pages/catalog/Preview";
import { linkTo, useParameter } from "@/shell/links";
import { ColumnTable } from "@/ui/ColumnTable";
import { CommandMenu } from "@/ui/commands";
import { showDeletion } from "@/ui/deletion";
import { number } from "@/ui/format";
import { namingCommands } from "@/ui/naming";
import { Facts, Heading, PageTabs } from "@/ui/page";
import { References } from "@/ui/References";
import { Empty, Failure, Loaded } from "@/ui/states";
import { RepositoryForm } from "./RepositoryForm";

type Props = { repository: Schemas["RepositorySummary"] };

export function RepositoryView({ repository }: Props) {
  const { name, dataset, description } = repository;
  const can = useCan();
  const remove = { label: "Delete", icon: IconTrash, danger: true, run: () => askDelete(name) };
  const hasRows = can("reader") && dataset != null;
  return (
    <>
      <Heading title={name} about={description} facts={<Badge>repository</Badge>}>
        <CommandMenu
          label="More actions"
          commands={can("editor") ? [...namingCommands("repository", name), remove] : []}
        />
      </Heading>
      <PageTabs
        tabs={[
          { name: "information", label: "Information", view: <Information repository={repository} /> },
          hasRows && { name: "preview", label: "Preview", view: <Preview address={dataset} /> },
          hasRows && { name: "search", label: "Trial search", view: <TrialSearch repository={repository} /> },
          can("editor") && !repository.error_parts && { name: "edit", label: "Edit", view: <Edit name={name} /> },
        ]}
      />
    </>
  );
}

const askDelete = (name: string) =>
  showDeletion({
    name,
    page: "/repositories",
    draft: ["repository", name],
    request: () => http.DELETE("/api/repositories/{name}", { params: { path: { name } } }),
    effect: "Its dataset stays.",
  });

function Information({ repository: { name, dataset, rules = {}, error_parts: error } }: Props) {
  const query = api.useQuery(
    "get",
    "/api/repositories/{name}",
    { params: { path: { name } } },
    { ...COSTLY, enabled: !error },
  );
  if (error || !dataset) {
    return <Mender kind="repository" name={name} error={error} />;
  }
  const ruleOf = new Map(Object.entries(rules));
  return (
    <Loaded query={query}>
      {({ columns, rows, flows, fault_parts: fault }) => (
        <>
          <Failure error={fault && ["This repository is broken, and its lookups fail. ", ...fault]} />
          <div className="row">
            <ColumnTable
              columns={columns}
              about="Match rule"
              note={(column) => ruleOf.has(column.name) && <Badge>{ruleOf.get(column.name)}</Badge>}
            />
            <Stack component="aside" className="inspector" p="md" gap="sm">
              <Title order={2}>About</Title>
              <Facts
                facts={{
                  Dataset: <References ids={[dataset]} />,
                  Records: number(rows),
                  "Used by": flows.length ? (
                    <References ids={flows.map((flow) => `flow:${flow}`)} />
                  ) : (
                    <Text span c="dimmed">
                      No flow
                    </Text>
                  ),
                }}
              />
            </Stack>
          </div>
        </>
      )}
    </Loaded>
  );
}

function TrialSearch({ repository: { name, rules = {} } }: Props) {
  const [[text], [field]] = [useParameter("text"), useParameter("field")];
  const [typed, setTyped] = useState({ text: text ?? "", field: field ?? "" });
  const params = { path: { name }, query: { text: text ?? "", field: field || undefined } };
  const matches = api.useQuery(
    "get",
    "/api/repositories/{name}/matches",
    { params },
    { ...COSTLY, enabled: Boolean(text) },
  );
  return (
    <>
      <form
        className="bar"
        onSubmit={(event) => {
          event.preventDefault();
          navigate(linkTo("repositories", name, { tab: "search", ...typed }));
        }}
      >
        <TextInput
          w={320}
          aria-label="Value to look up"
          placeholder="Value to look up"
          value={typed.text}
          onChange={({ target }) => setTyped({ ...typed, text: target.value })}
        />
        <NativeSelect
          aria-label="Search field"
          data={[{ value: "", label: "Any search field" }, ...Object.keys(rules)]}
          value={typed.field}
          onChange={({ target }) => setTyped({ ...typed, field: target.value })}
        />
        <Button type="submit">Look up</Button>
      </form>
      {text ? (
        <Loaded query={matches} label="Searching">
          {(sample) =>
            sample.rows.length ? (
              <Sample label="Matches" sample={sample} />
            ) : (
              <Empty icon={IconZoomCancel} title="No record matches" />
            )
          }
        </Loaded>
      ) : (
        <Empty icon={IconSearch} title="Try a value">
          See which records a lookup would find for it, the best first.
        </Empty>
      )}
    </>
  );
}

function Edit({ name }: { name: string }) {
  const document = api.useQuery("get", "/api/repositories/{name}/document", { params: { path: { name } } });
  return <Loaded query={document}>{(saved) => <RepositoryForm name={name} saved={saved} />}</Loaded>;
}
