import { Alert, Anchor, Badge, Button, Group, SimpleGrid, Stack, Text, Title } from "@mantine/core";
import { IconCircleCheck } from "@tabler/icons-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { api, type Schemas } from "@/api/client";
import { useCan, useSession } from "@/api/session";
import { StatusBadge } from "@/runs/StatusBadge";
import type { RunSummary } from "@/runs/useRun";
import { linkTo, linkToId } from "@/shell/links";
import { counted, moment } from "@/ui/format";
import { ListPage } from "@/ui/page";
import { Failure, Loaded } from "@/ui/states";

type Health = Schemas["Health"];

const MOST_FAILURES = 20;

export default function HomePage() {
  const query = api.useQuery("get", "/api/health", {}, { refetchInterval: 10_000 });
  return (
    <ListPage title="Home" facts={query.data && <Scheduler health={query.data} />}>
      <Loaded query={query}>
        {(health) => (
          <Stack px="md" gap="lg">
            <Trouble health={health} />
            {health.recent.length + health.running.length === 0 && <FirstSteps />}
            <Lists health={health} />
          </Stack>
        )}
      </Loaded>
    </ListPage>
  );
}

function Scheduler({
  health: { scheduler_is_alive, load_fault_parts: load_fault, needs_scheduler },
}: {
  health: Health;
}) {
  const isWell = scheduler_is_alive && !load_fault;
  return (
    <Badge color={isWell ? "teal" : needs_scheduler || load_fault ? "red" : "gray"} flex="none">
      {load_fault ? "Dagster cannot load" : isWell ? "Dagster and its scheduler are well" : "No scheduler"}
    </Badge>
  );
}

function Trouble({ health }: { health: Health }) {
  const { failed, late, broken, load_fault_parts: load_fault, recent } = health;
  const isStalled = health.needs_scheduler && !health.scheduler_is_alive;
  const isWell = !(failed.length || late.length || broken.length || load_fault || isStalled);
  return (
    <>
      {isWell && recent.length > 0 && (
        <Alert color="teal" icon={<IconCircleCheck />} role="status" py="xs">
          Nothing has failed, and nothing is late.
        </Alert>
      )}
      <Failure error={load_fault} />
      {isStalled && (
        <Alert color="yellow" role="status" py="xs">
          No scheduler is running, so no schedule or trigger starts a run. It starts with the server, unless that leaves
          Dagster out.
        </Alert>
      )}
      <Section title="Failed">
        {failed.slice(0, MOST_FAILURES).map((run) => (
          <Run key={run.id} run={run} health={health} />
        ))}
      </Section>
      {failed.length > MOST_FAILURES && <Text c="dimmed">And {counted(failed.length - MOST_FAILURES, "other")}.</Text>}
      <Section title="Late">
        {late.map(({ id, at }) => (
          <Line key={id} name={<Document id={id} />} fact={`was due ${moment(at)}`} />
        ))}
      </Section>
      <Section title="Broken">
        {broken.map((id) => (
          <Line key={id} name={<Document id={id} />} fact="cannot run until it is mended" />
        ))}
      </Section>
    </>
  );
}

function Lists({ health }: { health: Health }) {
  const runs = (all: RunSummary[]) => all.map((run) => <Run key={run.id} run={run} health={health} />);
  const moments = (all: Health["due"]) =>
    all.map(({ id, at }) => <Line key={id} name={<Document id={id} />} fact={moment(at)} />);
  return (
    <SimpleGrid cols={{ base: 1, sm: 2 }} spacing="xl" verticalSpacing="lg">
      <Section title="Running">{runs(health.running)}</Section>
      <Section title="Due next">{moments(health.due)}</Section>
      <Section title="Recent runs">{runs(health.recent)}</Section>
      <Section title="Recently edited">{moments(health.edited)}</Section>
    </SimpleGrid>
  );
}

function FirstSteps() {
  const can = useCan();
  const steps = [
    { to: "/catalog/workspace", role: "editor", verb: "Upload a file", why: "CSV, Excel, JSON and more, as they are." },
    { to: "/connections", role: "admin", verb: "Connect a database", why: "Its tables join the catalog." },
    { to: "/migrate", role: "editor", verb: "Migrate", why: "Copy whole schemas, with every value verified." },
    { to: "/flows", role: "editor", verb: "Design a flow", why: "Clean, join and sum on a canvas." },
    { to: "/catalog", role: "viewer", verb: "Browse the catalog", why: "See what is there already." },
  ] as const;
  return (
    <Section title="First steps">
      {steps
        .filter(({ role }) => can(role))
        .map(({ to, verb, why }) => (
          <Group key={to} component="li" py={4} gap="sm" wrap="nowrap">
            <Button component={Link} href={to} variant="default" w={160} flex="none">
              {verb}
            </Button>
            <Text c="dimmed">{why}</Text>
          </Group>
        ))}
    </Section>
  );
}

function Section({ title, children }: { title: string; children: ReactNode[] }) {
  if (!children.length) return null;
  return (
    <section aria-label={title} style={{ minWidth: 0 }}>
      <Title order={2} mb={4}>
        {title}
      </Title>
      <ul style={{ margin: 0, padding: 0 }}>{children}</ul>
    </section>
  );
}

const Line = ({ name, fact, mark }: { name: ReactNode; fact: string; mark?: ReactNode }) => (
  <Group component="li" py={6} gap="2px 8px" style={{ borderTop: "1px solid var(--line)" }}>
    {mark}
    <Text truncate flex="1 1 120px">
      {name}
    </Text>
    <Text size="xs" c="dimmed">
      {fact}
    </Text>
  </Group>
);

function Document({ id }: { id: string }) {
  const [kind, name] = id.split(":");
  return (
    <>
      <Anchor component={Link} href={linkToId(id) ?? "/"} fw={500}>
        {name}
      </Anchor>
      <Text span size="xs" c="dimmed" ml={6}>
        {kind}
      </Text>
    </>
  );
}

function Run({ run, health }: { run: RunSummary; health: Health }) {
  const hasDagster = useSession().data?.dagster;
  const { id, name, partition } = run;
  const page =
    name && (health.sequences.includes(name) ? linkTo("sequences", name, { run: id }) : linkTo("flows", name));
  const title = [name ?? "Assets chosen in Dagster", partition].filter(Boolean).join(" · ");
  const link = page ? (
    <Anchor component={Link} href={page} fw={500}>
      {title}
    </Anchor>
  ) : hasDagster ? (
    <Anchor href={`/dagster/runs/${id}`} target="_blank" fw={500}>
      {title}
    </Anchor>
  ) : (
    title
  );
  return <Line mark={<StatusBadge status={run.status} />} name={link} fact={moment(run.started)} />;
}
