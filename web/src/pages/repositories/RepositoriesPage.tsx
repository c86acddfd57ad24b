import { Button, NavLink, Text } from "@mantine/core";
import { IconAlertTriangle, IconBook2, IconPlus } from "@tabler/icons-react";
import { Link, Redirect } from "wouter";
import { api, type Schemas } from "@/api/client";
import { useCan } from "@/api/session";
import { linkTo, useParameter, useSubject } from "@/shell/links";
import { RoleOn } from "@/shell/RoleOn";
import { Heading } from "@/ui/page";
import { Empty, Loaded } from "@/ui/states";
import { RepositoryForm } from "./RepositoryForm";
import { RepositoryView } from "./RepositoryView";

const ABOUT =
  "A repository is a reference dataset, such as countries or customers, with rules for finding its records. Flows look values up in it.";

export default function RepositoriesPage() {
  return <Loaded query={api.useQuery("get", "/api/repositories")}>{(all) => <Repositories all={all} />}</Loaded>;
}

function Repositories({ all }: { all: Schemas["RepositorySummary"][] }) {
  const name = useSubject();
  const can = useCan();
  const isAdding = useParameter("add")[0] !== null && can("editor");
  const chosen = all.find((each) => each.name === name);
  const add = (label: string, variant?: string) =>
    can("editor") && (
      <Button component={Link} href="/repositories?add" variant={variant} leftSection={<IconPlus />}>
        {label}
      </Button>
    );
  if (!isAdding && !name) {
    if (all[0]) return <Redirect to={linkTo("repositories", all[0].name)} replace />;
    return (
      <Empty icon={IconBook2} title="No repositories yet" action={add("New repository")}>
        {ABOUT}
      </Empty>
    );
  }
  return (
    <>
      <aside className="sidebar">
        <div className="bar">
          <Text fw={600} flex={1} pl={8}>
            Repositories
          </Text>
          {add("New", "default")}
        </div>
        <nav className="scroll" aria-label="Repositories" style={{ padding: 6 }}>
          {all.map((each) => (
            <NavLink
              key={each.name}
              component={Link}
              href={linkTo("repositories", each.name)}
              label={each.name}
              description={each.is_broken ? "Broken" : each.dataset}
              leftSection={each.is_broken ? <IconAlertTriangle color="var(--mantine-color-error)" /> : <IconBook2 />}
              active={each === chosen}
              aria-current={each === chosen ? "page" : undefined}
              noWrap
              bdrs={5}
              py={4}
            />
          ))}
        </nav>
      </aside>
      <div className="column" key={name}>
        {isAdding ? (
          <>
            <Heading title="New repository" about={ABOUT} />
            <RepositoryForm saved={{ settings: { fields: { "": {} } }, version: null }} />
          </>
        ) : chosen ? (
          <RoleOn kind="repository" name={chosen.name}>
            <RepositoryView repository={chosen} />
          </RoleOn>
        ) : (
          <Empty icon={IconBook2} title={`There is no repository named ${name}`} />
        )}
      </div>
    </>
  );
}
