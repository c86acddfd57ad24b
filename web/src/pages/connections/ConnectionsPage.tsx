import { Anchor, Badge, Button, Group, Table, Text } from "@mantine/core";
import { IconPencil, IconPlus, IconRefresh, IconTrash } from "@tabler/icons-react";
import { Link, useLocation } from "wouter";
import { api, change, http } from "@/api/client";
import { linkTo, useParameter, useSubject } from "@/shell/links";
import { useAction } from "@/state/action";
import { closeInTree } from "@/tree/state";
import { Dialog, showDialog } from "@/ui/Dialog";
import { counted } from "@/ui/format";
import { IconButton } from "@/ui/IconButton";
import { Message } from "@/ui/Message";
import { ListPage } from "@/ui/page";
import { References } from "@/ui/References";
import { Loaded } from "@/ui/states";
import { tell, tellFailure } from "@/ui/tell";
import { type Connection, ConnectionDialog } from "./ConnectionDialog";

export default function ConnectionsPage() {
  const [, navigate] = useLocation();
  const [adding] = useParameter("add");
  const name = useSubject();
  const connections = api.useQuery("get", "/api/connections");
  const edited = connections.data?.find((each) => each.name === name && each.version);
  const add = (
    <Button component={Link} href="/connections?add" leftSection={<IconPlus />}>
      Add a connection
    </Button>
  );
  return (
    <ListPage
      title="Connections"
      about="Where data lives. Passwords are kept in the project's .env, out of git."
      actions={add}
    >
      <Loaded query={connections}>
        {(all) => (
          <Table>
            <Table.Thead>
              <Table.Tr>
                {["Name", "Kind", "Where", "Used by", ""].map((title) => (
                  <Table.Th key={title}>{title}</Table.Th>
                ))}
              </Table.Tr>
            </Table.Thead>
            <Table.Tbody>
              {all.map((connection) => (
                <Row key={connection.name} connection={connection} />
              ))}
            </Table.Tbody>
          </Table>
        )}
      </Loaded>
      {(edited || adding !== null) && (
        <ConnectionDialog key={name} saved={edited} onClose={() => navigate("/connections")} />
      )}
    </ListPage>
  );
}

function Row({
  connection: { name, kind, settings, version, used_by, error_parts: error },
}: {
  connection: Connection;
}) {
  const [, navigate] = useLocation();
  const own = { params: { path: { name } } };
  const refresh = useAction({
    mutationFn: () => change(http.POST("/api/connections/{name}/refresh", own)),
    onSuccess: ({ datasets }) => tell(`${name} answers, and holds ${counted(datasets, "dataset")}.`),
    onError: tellFailure,
  });
  const remove = () =>
    showDialog(Dialog, {
      title: `Remove ${name}?`,
      verb: "Remove",
      danger: true,
      submit: () => change(http.DELETE("/api/connections/{name}", own)).then(() => closeInTree(name)),
      children: (
        <Text>
          tod forgets the connection and its password. The data stays where it is.{" "}
          {used_by.length > 0 && (
            <>
              This breaks <References ids={used_by} />.
            </>
          )}
        </Text>
      ),
    });
  return (
    <Table.Tr>
      <Table.Td>
        <Anchor component={Link} href={linkTo("catalog", name)} fw={500}>
          {name}
        </Anchor>
      </Table.Td>
      <Table.Td>
        <Group gap={4} wrap="nowrap">
          <Badge color={error ? "red" : undefined}>{kind ?? "broken"}</Badge>
          {!version && <Badge color="gray">built in</Badge>}
          {settings.read_only === true && <Badge color="gray">read-only</Badge>}
        </Group>
      </Table.Td>
      <Table.Td className={error ? undefined : "type"} maw={380} style={{ overflowWrap: "anywhere" }}>
        {error ? (
          <Message text={error} />
        ) : (
          String(settings.url_env ? `$${settings.url_env}` : (settings.url ?? settings.path ?? ""))
        )}
      </Table.Td>
      <Table.Td c="dimmed" title={used_by.join("\n")}>
        {used_by.length ? counted(used_by.length, "definition") : "Nothing"}
      </Table.Td>
      <Table.Td w={124}>
        <Group gap={4} wrap="nowrap">
          <IconButton
            label={`Test and reread ${name}`}
            icon={IconRefresh}
            loading={refresh.isPending}
            onClick={() => refresh.mutate()}
          />
          {version && (
            <IconButton
              label={`Edit ${name}`}
              icon={IconPencil}
              onClick={() => navigate(linkTo("connections", name))}
            />
          )}
          {version && <IconButton label={`Remove ${name}`} icon={IconTrash} onClick={remove} />}
        </Group>
      </Table.Td>
    </Table.Tr>
  );
}
