"""Which runs a flow or a sequence has had, and stopping one."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from uuid import UUID

from dagster import DagsterInstance, DagsterRun, DagsterRunStatus, RunRecord, RunsFilter

from tod_dagster.flows.library import Library
from tod_dagster.flows.order import unfold
from tod_dagster.orchestration import naming, private
from tod_dagster.orchestration.execution.background_runs import Ticket, ticket_of, tickets
from tod_dagster.orchestration.execution.touched import needs_of_run
from tod_dagster.orchestration.history.outcomes import completed, parameters_of, planned_steps
from tod_dagster.orchestration.history.run_graph import started
from tod_dagster.orchestration.history.run_state import SENSED, RunStatus, RunSummary, Trigger
from tod_dagster.orchestration.instance import open_instance, sweep
from tod_dagster.project.address import Address
from tod_dagster.project.errors import NotFound, TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.renames import Renames

_STATUSES: dict[DagsterRunStatus, RunStatus] = {
    DagsterRunStatus.STARTED: "running",
    DagsterRunStatus.CANCELING: "canceling",
    DagsterRunStatus.SUCCESS: "succeeded",
    DagsterRunStatus.FAILURE: "failed",
    DagsterRunStatus.CANCELED: "canceled",
}


def history(library: Library, instance: DagsterInstance, name: str, limit: int) -> list[RunSummary]:
    """Newest first, under any name that it has had. Also the last runs that it was a part of."""
    project, renames = library.project, Renames.load(library.project)
    own = {each.run_id: each for each in tickets(project) if renames.now(each.name, each.issued) == name}
    starting = [each for each in own.values() if each.is_alive and not instance.has_run(each.run_id)]
    runs = {each.run_id: summary_of_ticket(each, True) for each in starting}
    for record in own_runs(instance, renames, name, limit):
        run_id = record.dagster_run.run_id
        runs[run_id] = summary_of(_settled(instance, record, own.get(run_id)), renames)
    parts = _parts_of_sequence if name in library.sequences else _parts_of_flow
    runs = {each.id: each for each in parts(library, instance, renames, name)} | runs
    return sorted(runs.values(), key=lambda each: each.started, reverse=True)[:limit]


def own_runs(instance: DagsterInstance, renames: Renames, name: str, limit: int) -> list[RunRecord]:
    """Newest first, without those of an earlier holder of its name."""
    found: dict[int, RunRecord] = {}
    for then, since, until in renames.tenures(name):
        # Dagster's own times of creation are cut to the second.
        during = partial(RunsFilter, created_after=since and since - timedelta(seconds=1), created_before=until)
        for each in (during(job_name=then), during(tags={naming.FLOW_TAG: then})):
            records = instance.get_run_records(each, limit=limit)
            found |= {own.storage_id: own for own in records if renames.now(then, started(own)) == name}
    return [found[id] for id in sorted(found, reverse=True)[:limit]]


def _parts_of_flow(library: Library, instance: DagsterInstance, renames: Renames, name: str) -> Iterator[RunSummary]:
    """The last to write each of its targets, unless another flow did."""
    if name not in library.flows or library.shares_a_target(name):
        return
    assets = instance.get_asset_records([naming.key_of(each) for each in library.flows[name].targets])
    last = [each.asset_entry.last_run_id for each in assets if each.asset_entry.last_run_id]
    for record in instance.get_run_records(RunsFilter(run_ids=last)) if last else ():
        then = renames.then(name, started(record))
        if then and record.dagster_run.tags.get(naming.FLOW_TAG, then) == then:
            yield summary_of(record, renames)


def _parts_of_sequence(
    library: Library, instance: DagsterInstance, renames: Renames, name: str
) -> Iterator[RunSummary]:
    """The last run of each sequence that holds it, with the outcome of its own targets."""
    holders = [name]
    for held in holders:
        holders += [other for other, each in library.sequences.items() if held in each.steps and other not in holders]
    for record in (record for holder in holders[1:] for record in own_runs(instance, renames, holder, 1)):
        with suppress(TodError):
            flows = (library.flows.get(step.flow) for step in unfold(library, name))
            keys = {naming.key_of(target) for flow in flows if flow for target in flow.targets}
            summary = summary_of(record, renames)
            if keys := keys & planned_steps(instance, summary.id).keys():
                is_spared = (
                    summary.is_over
                    and not record.dagster_run.is_success
                    and keys <= completed(instance, record.dagster_run)
                )
                yield replace(summary, status="succeeded") if is_spared else summary


def runs_of(library: Library, name: str, limit: int) -> list[RunSummary]:
    with open_instance(library.project) as instance:
        sweep(library.project, instance)
        return history(library, instance, name, limit)


def recent_runs(project: Project, limit: int) -> list[RunSummary]:
    with open_instance(project) as instance:
        sweep(project, instance)
        renames = Renames.load(project)
        return [summary_of(each, renames) for each in instance.get_run_records(limit=limit)]


def standing_failures(
    library: Library, instance: DagsterInstance, recent: list[RunSummary], limit: int
) -> list[RunSummary]:
    """The last run of each flow or sequence, however old, and of each partition among the recent, where that failed.

    Of runs with no name, which Dagster made from a selection, only the very last counts.
    """
    renames, names = Renames.load(library.project), {*library.project.names("flow"), *library.project.names("sequence")}
    records = instance.get_run_records(RunsFilter(statuses=[DagsterRunStatus.FAILURE]), limit=limit)
    older = [each for each in (summary_of(record, renames) for record in records) if each.name and not each.partition]
    last = {(each.name, each.name and each.partition): each for each in reversed([*recent, *older])}
    failed = [
        run
        for run in last.values()
        if run.status == "failed" and run.name in {*names, None}
        # It may have run since as a part of another.
        if not run.name or run.partition or [each.id for each in history(library, instance, run.name, 1)] == [run.id]
    ]
    return sorted(failed, key=lambda each: each.started, reverse=True)


def run_starting(project: Project, start: str) -> UUID | None:
    """The one run whose id starts so."""
    with open_instance(project) as instance:
        found = [each for each in instance.get_run_ids() if each.startswith(start)]
    return UUID(found[0]) if len(found) == 1 else None


def runs_writing(project: Project, targets: Iterable[Address], limit: int) -> list[RunSummary]:
    """Those that published any of these datasets, newest first."""
    with open_instance(project) as instance:
        writes = (instance.fetch_materializations(naming.key_of(each), limit).records for each in targets)
        ids = list({write.run_id for each in writes for write in each})
        records = instance.get_run_records(RunsFilter(run_ids=ids), limit=limit) if ids else []
        renames = Renames.load(project)
        return [summary_of(record, renames) for record in records]


def find(project: Project, instance: DagsterInstance, run_id: UUID) -> tuple[RunRecord | Ticket, bool]:
    """The run, or its ticket if Dagster has none, and whether the ticket's process lives."""
    sweep(project, instance)
    ticket = ticket_of(project, run_id)
    # Asked first, or a run that came and went in between would seem never to have begun.
    is_alive = bool(ticket and ticket.is_alive)
    if record := instance.get_run_record_by_id(str(run_id)):
        return _settled(instance, record, ticket), is_alive
    if ticket is None:
        raise NotFound(f"There is no run {run_id}. It may have been deleted in Dagster.")
    return ticket, is_alive


def cancel(project: Project, run_id: UUID) -> None:
    """Each target keeps its old content, or has the whole new one."""
    with open_instance(project) as instance:
        found, _ = find(project, instance, run_id)
        name = found.name if isinstance(found, Ticket) else found.dagster_run.job_name
        project.rights.require_change(needs_of_run(project, str(run_id), name, bool(ticket_of(project, run_id))))
        if isinstance(found, Ticket):
            found.withdraw()
        elif (run := found.dagster_run).is_finished:
            return
        elif run.status == DagsterRunStatus.QUEUED or private.GRPC_INFO_TAG in run.tags:
            instance.run_coordinator.cancel_run(run.run_id)
        else:
            instance.report_run_canceling(run)
            # Once it has started, its process watches for that.
            if run.status != DagsterRunStatus.STARTED and (ticket := ticket_of(project, run_id)):
                ticket.withdraw()


def summary_of(record: RunRecord, renames: Renames) -> RunSummary:
    run = record.dagster_run
    then = run.tags.get(naming.FLOW_TAG) or (None if run.job_name.startswith("__ASSET_JOB") else run.job_name)
    return RunSummary(
        id=run.run_id,
        name=then and renames.shown(then, started(record)),
        status=_STATUSES.get(run.status, "starting"),
        is_over=run.is_finished,
        trigger=_trigger(run),
        full_refresh=naming.FULL_REFRESH_TAG in run.tags,
        started=started(record),
        ended=datetime.fromtimestamp(record.end_time, UTC) if record.end_time else None,
        partition=run.tags.get(naming.PARTITION_TAG),
        parameters=parameters_of(run),
    )


def _trigger(run: DagsterRun) -> Trigger:
    if naming.REST_TAG in run.tags or run.parent_run_id:
        return "retry"
    if sensor := run.tags.get(naming.SENSOR_TAG):
        return next((each for each in SENSED if sensor == naming.sensor_name(run.job_name, each)), "automation")
    return (
        "schedule" if naming.SCHEDULE_TAG in run.tags else "backfill" if naming.BACKFILL_TAG in run.tags else "manual"
    )


def summary_of_ticket(ticket: Ticket, is_alive: bool) -> RunSummary:
    status: RunStatus
    if is_alive:
        status = "canceling" if ticket.is_withdrawn else "starting"
    else:
        status = "canceled" if ticket.is_withdrawn else "failed" if ticket.last_words()[1] else "succeeded"
    return RunSummary(
        id=ticket.run_id,
        name=ticket.name,
        status=status,
        is_over=not is_alive,
        trigger="retry" if "--failed" in ticket.options else "manual",
        full_refresh="--full-refresh" in ticket.options,
        started=ticket.issued,
        ended=None,
    )


def _settled(instance: DagsterInstance, record: RunRecord, ticket: Ticket | None) -> RunRecord:
    """A process that dies before its run has a folder leaves nothing for a sweep to find."""
    if record.dagster_run.is_finished or ticket is None or ticket.is_alive:
        return record
    if (run := instance.get_run_by_id(ticket.run_id)) and not run.is_finished:
        if ticket.is_withdrawn or run.status == DagsterRunStatus.CANCELING:
            instance.report_run_canceled(run)
        else:
            instance.report_run_failed(run, "The run's process was killed.")
    return instance.get_run_record_by_id(ticket.run_id) or record
