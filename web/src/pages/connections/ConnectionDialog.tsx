import { Alert, Anchor, Button, Group, NativeSelect, PasswordInput, TextInput } from "@mantine/core";
import { IconCheck } from "@tabler/icons-react";
import { useState } from "react";
import { api, change, http, reread, type Schemas } from "@/api/client";
import { Typed } from "@/forms/plain";
import { SchemaForm } from "@/forms/SchemaForm";
import { type JsonSchema, type Values, withValue } from "@/forms/schema";
import { useAction } from "@/state/action";
import { type Closable, Dialog } from "@/ui/Dialog";
import { Message } from "@/ui/Message";
import { Overwrite } from "@/ui/Overwrite";
import { Failure, Loaded } from "@/ui/states";
import { tell, tellFailure } from "@/ui/tell";

export type Connection = Schemas["SavedConnection"];

/** In place of a kind, which the variable's URL then decides. */
const VARIABLE = "";
const FROM_VARIABLE: JsonSchema = {
  required: ["url_env"],
  properties: {
    url_env: {
      type: "string",
      description: "The name of a variable that holds the whole URL, in the server's environment or in .env.",
    },
    read_only: { type: "boolean", default: false, description: "Refuse every write." },
  },
};

/** Adds a connection, or edits the saved one. */
export function ConnectionDialog({ saved, onClose }: Closable & { saved?: Connection }) {
  const kinds = api.useQuery("get", "/api/connection-kinds", undefined, { staleTime: "static" });
  const [name, setName] = useState(saved?.name ?? "");
  const [settings, setSettings] = useState<Values>({
    kind: saved?.settings.url_env ? VARIABLE : "postgresql",
    ...saved?.settings,
  });
  const [password, setPassword] = useState("");
  const [version] = useState(saved?.version);
  const [showsAll, setShowsAll] = useState(false);
  const own = { params: { path: { name } } };
  const isVariable = settings.kind === VARIABLE;
  const body = {
    settings: isVariable ? withValue(settings, "kind", undefined) : settings,
    password: password || null,
    version,
  };
  const test = useAction({ mutationFn: () => http.POST("/api/connections/{name}/test", { ...own, body }) });
  // A test speaks only for the settings that it was made with.
  const [tested, setTested] = useState("");
  const [tests, setTests] = useState(0);
  const fingerprint = JSON.stringify([name, body]);

  async function save(over = version) {
    test.reset();
    const { remark_parts: remark } = await change(
      http.PUT("/api/connections/{name}", { ...own, body: { ...body, version: over } }),
    );
    tell(`Saved ${name}.`, remark ? [remark] : []);
    // Reading every table's columns can take minutes, and only search waits for it.
    http.POST("/api/connections/{name}/refresh", own).then(reread, tellFailure);
  }

  async function overwrite() {
    const { data } = await http.GET("/api/connections");
    await save(data?.find((each) => each.name === name)?.version ?? null);
    onClose();
  }

  const kind = kinds.data?.[String(settings.kind)];
  const schema: JsonSchema = isVariable ? FROM_VARIABLE : (kind?.json_schema ?? {});
  const names = Object.keys(schema.properties ?? {}).filter((each) => each !== "kind");
  const main = names.filter((each) => schema.required?.includes(each));
  // The variables that hold secrets are named by tod, unless the user cares.
  const others = names.filter((each) => !main.includes(each) && (showsAll || !each.endsWith("_env")));
  const form = { schema, values: settings, onChange: setSettings };
  const isIncomplete = !name || !(kind || isVariable) || main.some((each) => settings[each] === undefined);
  return (
    <Dialog
      title={saved ? `Edit ${name}` : "Add a connection"}
      verb="Save"
      size={520}
      disabled={isIncomplete}
      submit={() => save()}
      attempt={`${tests} ${fingerprint}`}
      onClose={onClose}
      remedy={(error) => saved && <Overwrite error={error} onClick={() => overwrite().catch(tellFailure)} />}
      aside={
        <Button
          variant="default"
          disabled={isIncomplete}
          loading={test.isPending}
          onClick={() => {
            setTested(fingerprint);
            setTests(tests + 1);
            test.mutate();
          }}
        >
          Test
        </Button>
      }
    >
      <Group grow>
        <TextInput
          label="Name"
          data-autofocus
          autoComplete="off"
          disabled={Boolean(saved)}
          value={name}
          onChange={({ target }) => setName(target.value)}
        />
        <NativeSelect
          label="Kind"
          value={String(settings.kind)}
          data={[
            ...Object.entries(kinds.data ?? {}).map(([value, each]) => ({
              value,
              label: String(each.json_schema.title ?? value),
            })),
            { value: VARIABLE, label: "Any, from a variable" },
          ]}
          onChange={({ target }) => {
            setSettings({ kind: target.value });
            setPassword("");
          }}
        />
      </Group>
      <Loaded query={kinds}>
        {() => (
          <>
            <SchemaForm
              {...form}
              names={main}
              widgets={{ url: (widget) => <Typed {...widget} fallback={kind?.example} /> }}
            />
            {names.includes("password_env") && (
              <PasswordInput
                label="Password"
                placeholder={settings.password_env ? "Unchanged" : undefined}
                autoComplete="new-password"
                value={password}
                onChange={({ target }) => setPassword(target.value)}
              />
            )}
            <SchemaForm {...form} names={others} />
            {main.length + others.length < names.length && (
              <Anchor component="button" type="button" size="xs" ta="left" onClick={() => setShowsAll(true)}>
                Take secrets from environment variables
              </Anchor>
            )}
          </>
        )}
      </Loaded>
      {tested === fingerprint && <Failure error={test.error} />}
      {tested === fingerprint && test.isSuccess && (
        <Alert color="teal" p="xs" icon={<IconCheck />}>
          It works. <Message text={test.data.data?.remark_parts ?? ""} />
        </Alert>
      )}
    </Dialog>
  );
}
