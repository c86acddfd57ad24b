import { Anchor, Badge, Button, Table, TextInput } from "@mantine/core";
import { IconBookmark, IconTrash } from "@tabler/icons-react";
import { useState } from "react";
import { Link } from "wouter";
import { navigate } from "wouter/use-browser-location";
import { readable } from "@/api/address";
import { api, COSTLY, change, http, isStale, type Schemas } from "@/api/client";
import { useCan } from "@/api/session";
import { linkToSaved } from "@/shell/links";
import { useAction } from "@/state/action";
import { type Closable, Dialog } from "@/ui/Dialog";
import { showDeletion } from "@/ui/deletion";
import { moment } from "@/ui/format";
import { IconButton } from "@/ui/IconButton";
import { Heading } from "@/ui/page";
import { Empty, Failure, Loaded } from "@/ui/states";
import { tell } from "@/ui/tell";
import { plain } from "@/ui/wording";
import { Explorer } from "./Explorer";
import { CopyLink, Trail } from "./heading";
import type { Question } from "./model/question";

const useSavedGraphs = () => api.useQuery("get", "/api/lineage/saved");

export function SaveDialog({ question, onClose }: Closable & { question: Question }) {
  const [typed, setTyped] = useState("");
  const name = typed.trim();
  const others = useSavedGraphs();
  const namesake = others.data?.find((each) => each.name === name);
  async function save(version?: string | null) {
    try {
      await change(http.POST("/api/lineage/saved", { body: { name, question, version } }));
    } catch (error) {
      // The offer to replace it is for the version that is there now.
      await others.refetch();
      throw error;
    }
    tell(`Saved ${name}.`);
    navigate(linkToSaved(name));
  }
  const replacing = useAction({ mutationFn: () => save(namesake?.version), onSuccess: onClose });
  const remedy = (error: unknown) =>
    isStale(error) &&
    namesake && (
      <Button variant="default" size="compact-xs" loading={replacing.isPending} onClick={() => replacing.mutate()}>
        Replace it{namesake.saved_at && `, saved ${moment(namesake.saved_at)}`}
      </Button>
    );
  return (
    <Dialog
      title="Save this graph"
      verb="Save"
      submit={() => save()}
      disabled={!name}
      remedy={remedy}
      onClose={onClose}
    >
      <TextInput
        label="Name"
        description="Everyone on the project can open it by its link, as it is now."
        data-autofocus
        autoComplete="off"
        value={typed}
        onChange={({ target }) => setTyped(target.value)}
      />
      <Failure error={replacing.error} />
    </Dialog>
  );
}

const askDelete = (name: string) =>
  showDeletion({
    name,
    page: "/lineage",
    list: "/api/lineage/saved",
    request: () => http.DELETE("/api/lineage/saved/{name}", { params: { path: { name } } }),
    effect: "Links to this graph will no longer open. No data is touched.",
  });

export function SavedView({ name }: { name: string }) {
  const graph = api.useQuery("get", "/api/lineage/saved/{name}", { params: { path: { name } } }, COSTLY);
  const can = useCan();
  const when = useSavedGraphs().data?.find((each) => each.name === name)?.saved_at;
  const facts = (
    <Badge color="gray" flex="none">
      {when ? `as saved ${moment(when)}` : "saved graph"}
    </Badge>
  );
  return (
    <div className="column">
      <div style={{ borderBottom: "1px solid var(--line)", paddingBottom: 4 }}>
        <Heading title={name} above={<Trail />} facts={facts}>
          <CopyLink />
          {can("editor") && <IconButton label={`Delete ${name}`} icon={IconTrash} onClick={() => askDelete(name)} />}
        </Heading>
      </div>
      <Loaded query={graph}>{(found) => <Explorer key={name} graph={found} title={name} />}</Loaded>
    </div>
  );
}

export function SavedGraphs() {
  return <Loaded query={useSavedGraphs()}>{(all) => <List all={all} />}</Loaded>;
}

function List({ all }: { all: Schemas["SavedGraph"][] }) {
  const can = useCan();
  if (!all.length) {
    return (
      <Empty icon={IconBookmark} title="No saved graphs yet">
        A saved graph stays as it was, and everyone on the project can open it by its link.
      </Empty>
    );
  }
  return (
    <Table layout="fixed">
      <Table.Thead>
        <Table.Tr>
          <Table.Th>Saved graph</Table.Th>
          <Table.Th>Starts from</Table.Th>
          <Table.Th w={200}>Saved</Table.Th>
          <Table.Th w={60} aria-label="Actions" />
        </Table.Tr>
      </Table.Thead>
      <Table.Tbody>
        {all.map(({ name, start, saved_at, error_parts: error }) => (
          <Table.Tr key={name}>
            <Table.Td className="clipped">
              <Anchor component={Link} href={linkToSaved(name)} fw={500}>
                {name}
              </Anchor>
            </Table.Td>
            <Table.Td className="clipped" c={error ? "red" : "dimmed"} title={error ? plain(error) : undefined}>
              {error ? plain(error) : start?.map(readable).join(", ") || "An overview"}
            </Table.Td>
            <Table.Td c="dimmed">{saved_at && moment(saved_at)}</Table.Td>
            <Table.Td py={0}>
              {can("editor") && (
                <IconButton label={`Delete ${name}`} icon={IconTrash} onClick={() => askDelete(name)} />
              )}
            </Table.Td>
          </Table.Tr>
        ))}
      </Table.Tbody>
    </Table>
  );
}
