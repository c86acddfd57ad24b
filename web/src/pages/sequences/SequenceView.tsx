import { Anchor, Badge, Box, Button } from "@mantine/core";
import { IconPlayerPlay, IconSitemap, IconTransfer, IconTrash } from "@tabler/icons-react";
import { Link } from "wouter";
import { navigate } from "wouter/use-browser-location";
import { readable } from "@/api/address";
import { api, http } from "@/api/client";
import { useCan } from "@/api/session";
import { Mender } from "@/mending/Mender";
import { isUnsaved, sessionOf } from "@/pages/flows/state/sessions";
import { advised, migrationLink } from "@/pages/migrate/order";
import { RunDialog } from "@/runs/RunDialog";
import { forced, fullRefresh, runsOffered } from "@/runs/unusualRuns";
import { type RunOptions, type RunSummary, useRun } from "@/runs/useRun";
import { linkTo, linkToLineage, useParameter } from "@/shell/links";
import { type Command, CommandMenu } from "@/ui/commands";
import { LABELS } from "@/ui/controls";
import { Dialog, showDialog } from "@/ui/Dialog";
import { showDeletion } from "@/ui/deletion";
import { type Offer, Offering } from "@/ui/Message";
import { namingCommands } from "@/ui/naming";
import { Heading, PageTabs } from "@/ui/page";
import { Failure, Loaded, Notices } from "@/ui/states";
import { tellFailure } from "@/ui/tell";
import { isOption } from "@/ui/wording";
import { useSequenceDraft } from "./draft";
import { Lag } from "./Lag";
import { Partitions } from "./Partitions";
import { triggerInWords } from "./RunSettings";
import { Runs } from "./Runs";
import { Schedule, type Sequence, scheduleNotices } from "./Schedule";
import { SequenceForm } from "./SequenceForm";

export const Trail = () => (
  <Anchor component={Link} href="/sequences" size="xs" c="dimmed" w="fit-content">
    Sequences
  </Anchor>
);

export function SequenceView({ name }: { name: string }) {
  const query = api.useQuery(
    "get",
    "/api/sequences/{name}",
    { params: { path: { name } } },
    { refetchInterval: 10_000 },
  );
  return (
    <div className="column">
      <Loaded query={query}>{(sequence) => <View sequence={sequence} />}</Loaded>
    </div>
  );
}

function View({ sequence }: { sequence: Sequence }) {
  const { name, settings, error_parts: error, migration, is_paused } = sequence;
  const can = useCan();
  const running = useRun(name, useParameter("run")[0]);
  const draft = useSequenceDraft(sequence);
  const [tab] = useParameter("tab");
  const show = ({ id }: RunSummary) => tab === "partitions" || navigate(linkTo("sequences", name, { run: id }));
  const send = (options: RunOptions) => running.start.mutate(options, { onSuccess: show, onError: tellFailure });
  /** A run reads what is saved. */
  function start(options: RunOptions) {
    const unsaved = (draft.isEdited ? draft.settings.steps : sequence.order).filter((flow) =>
      isUnsaved(sessionOf(flow)),
    );
    const remark = [
      draft.isEdited && "Your changes to its steps and schedule are not saved yet.",
      unsaved.length > 0 && `Your unsaved changes to ${unsaved.join(", ")} will not be part of the run.`,
    ]
      .filter(Boolean)
      .join(" ");
    const isChosen = options.partitions || options.only_missing;
    const asks = !options.only_failed && (sequence.has_parameters || (sequence.has_partitions && !isChosen));
    const version = draft.isEdited ? undefined : sequence.version;
    if (!asks && !remark) return send({ ...options, version });
    async function submit(given?: RunOptions) {
      if (draft.isEdited) await draft.save.mutateAsync(false);
      show(await running.start.mutateAsync({ ...options, ...given, version }));
    }
    const verb = draft.isEdited ? "Save and run" : "Run as saved";
    if (asks) showDialog(RunDialog, { name, start: submit, partitions: options.partitions ?? [], remark });
    else showDialog(Dialog, { title: `Run ${name}?`, verb, submit: () => submit(), children: remark });
  }
  const offer: Offer = (remedy) => {
    if (isOption(remedy, "run --partition")) return linkTo("sequences", name, { tab: "partitions" });
    if (migration && remedy.kind === "option" && remedy.name in LABELS)
      return migrationLink({ ...migration, ...advised(migration, remedy), name, of: name });
    return error || running.isGoing ? undefined : runsOffered(name, start)(remedy);
  };
  const commands: Command[] = [
    ...(error ? [] : [fullRefresh(name, start), forced(name, start)]),
    ...(migration
      ? [
          {
            label: "Change the migration",
            icon: IconTransfer,
            run: () => navigate(migrationLink({ ...migration, name, of: name })),
          },
        ]
      : []),
    ...namingCommands("sequence", name),
    { label: "Delete", icon: IconTrash, danger: true, run: () => askDelete(name) },
  ];
  return (
    <>
      <Heading
        title={name}
        above={<Trail />}
        facts={is_paused && settings?.schedule && <Badge color="gray">paused</Badge>}
        about={
          settings?.description ??
          (migration
            ? `Copies ${migration.sources.map(readable).join(", ")} to ${readable(migration.to)}.`
            : triggerInWords(settings?.when))
        }
      >
        <Box mr="sm">
          <Schedule sequence={sequence} />
        </Box>
        <Button
          component={Link}
          href={linkToLineage(`sequence:${name}`)}
          variant="default"
          leftSection={<IconSitemap />}
        >
          Lineage
        </Button>
        {can("editor") && (
          <>
            <Button
              leftSection={<IconPlayerPlay />}
              disabled={Boolean(error) || running.isGoing}
              onClick={() => start({})}
            >
              Run now
            </Button>
            <CommandMenu label="More actions" commands={commands} />
          </>
        )}
      </Heading>
      {error && settings && (
        <Box px="md" pb={6}>
          <Failure error={error} />
        </Box>
      )}
      <PageTabs
        tabs={[
          settings === null && {
            name: "mend",
            label: "Mend",
            view: <Mender kind="sequence" name={name} error={error} />,
          },
          {
            name: "runs",
            label: "Runs",
            view: (
              <Offering offer={can("editor") && offer}>
                <Notices notices={scheduleNotices([sequence])} />
                <Lag name={name} follows={sequence.follows} after={sequence.last_run?.ended} />
                <Runs
                  name={name}
                  flows={sequence.order}
                  isMigration={Boolean(migration)}
                  running={running}
                  onRetry={() => start({ only_failed: true })}
                />
              </Offering>
            ),
          },
          sequence.has_partitions && {
            name: "partitions",
            label: "Partitions",
            view: <Partitions name={name} isGoing={running.isGoing} onRun={start} />,
          },
          settings !== null && { name: "steps", label: "Steps and schedule", view: <SequenceForm saved={sequence} /> },
        ]}
      />
    </>
  );
}

const askDelete = (name: string) =>
  showDeletion({
    name,
    page: "/sequences",
    draft: ["sequence", name],
    request: () => http.DELETE("/api/sequences/{name}", { params: { path: { name } } }),
    effect:
      "Its schedule stops, and a slot that it has in its source is dropped. Its flows, and what they wrote, stay.",
  });
