"""Runs: making one here, or starting, following and canceling one elsewhere. Dagster is imported when first needed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING
from uuid import UUID, uuid4

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.engine.parameters import Value
from tod_dagster.flows.examples import refuse_unknown
from tod_dagster.flows.library import Library
from tod_dagster.flows.order import check_request, parameters_of, partitions_of, steps_of
from tod_dagster.flows.run import Progress, RunRequest
from tod_dagster.orchestration.execution.background_runs import issue, leave_parts, tickets
from tod_dagster.orchestration.history.run_state import PartitionState, RunState, RunSummary
from tod_dagster.project.errors import NotFound, TodError, nearest
from tod_dagster.project.folder import SETTINGS_FILE, Project
from tod_dagster.project.garbage_collector import not_collecting
from tod_dagster.project.home import require_cluster
from tod_dagster.project.messages import Code

if TYPE_CHECKING:
    from tod_dagster.orchestration.history.outcomes import Report


@dataclass(frozen=True)
class Backfill:
    keys: Sequence[str] = ()
    """Keys and ranges. Without any, all partitions."""
    only_missing: bool = False


@dataclass(frozen=True)
class Options:
    """What a run of a flow or a sequence can be given."""

    parameters: dict[str, Value]
    partitions: str | None
    """What they are, in words."""


def options(project: Project, name: str) -> Options:
    library = Library.load(project)
    partitions = partitions_of(library, steps := steps_of(library, name))
    return Options(parameters_of(library, steps), partitions.described if partitions else None)


def partitions(project: Project, name: str, parameters: Mapping[str, str]) -> list[PartitionState]:
    from tod_dagster.orchestration.history.partitions import partition_states
    from tod_dagster.orchestration.instance import open_instance, sweep

    library = Library.load(project)
    refuse_unknown(parameters, name, parameters_of(library, steps_of(library, name)))
    with open_instance(project) as instance:
        sweep(project, instance)
        return partition_states(Catalog(project), library, instance, name, parameters)


def start(project: Project, name: str, request: RunRequest, backfill: Backfill | None = None) -> RunSummary:
    from tod_dagster.orchestration.history.runs import runs_of, summary_of_ticket

    library = Library.load(project)
    steps = steps_of(library, name)
    check_request(library, steps, request)
    if backfill and (divided := partitions_of(library, steps)):
        divided.chosen(Catalog(project), list(backfill.keys))
    flags = {"--failed": request.only_failed, "--full-refresh": request.full_refresh, "--force": request.force}
    flags |= {f"--param={key}={value}": True for key, value in request.parameters.items()}
    if backfill:
        flags |= {"--missing": backfill.only_missing} | {f"--partition={key}": True for key in backfill.keys}
    with project.lock(f"start of {name}"):
        is_going = any(
            each.name == name and each.status in ("starting", "running") for each in runs_of(library, name, 1)
        )
        # Between two of a backfill's runs, only its process shows that it goes on.
        if is_going or (backfill and any(each.name == name and each.is_alive for each in tickets(project))):
            raise TodError(f"{name} is already running. Wait for that run to end, or cancel it.")
        return summary_of_ticket(issue(project, name, [flag for flag, is_set in flags.items() if is_set]), True)


def follow(project: Project, run_id: UUID) -> RunState:
    from tod_dagster.orchestration.history.status import state_of

    return state_of(Library.load(project), run_id)


def history(project: Project, name: str | None, limit: int) -> list[RunSummary]:
    from tod_dagster.orchestration.history.runs import recent_runs, runs_of

    return runs_of(Library.load(project), name, limit) if name else recent_runs(project, limit)


def identified(project: Project, typed: str) -> UUID | None:
    """The run whose id starts so, unless that is the name of a flow or a sequence."""
    from tod_dagster.orchestration.history.runs import run_starting

    if typed in (*project.names("flow"), *project.names("sequence")):
        return None
    if (found := run_starting(project, typed)) or history(project, typed, 1):
        return found
    hint = nearest(typed, [*project.names("flow"), *project.names("sequence")])
    raise NotFound(f"{typed} is no flow or sequence, nor the start of one run's id.{hint}")


def cancel(project: Project, run_id: UUID) -> None:
    from tod_dagster.orchestration.history import runs

    runs.cancel(project, run_id)


def run(
    project: Project,
    name: str,
    request: RunRequest,
    watch: Callable[[Progress], None] = lambda _: None,
    run_id: str | None = None,
    backfill: Backfill | None = None,
) -> "Report":
    with not_collecting():
        from tod_dagster.orchestration.execution.launch import launch

    run_id = run_id or str(uuid4())
    try:
        if backfill:
            from tod_dagster.orchestration.execution.backfill import backfill as launch_each

            report = launch_each(project, name, request, backfill.keys, backfill.only_missing, watch, run_id)
        else:
            report = launch(project, name, request, watch, run_id)
    except TodError as error:
        leave_parts(project, run_id, str(error))
        raise
    leave_parts(project, run_id, *report.notices)
    return report


def work(project: Project, processes: int, announce: Callable[[str], None]) -> None:
    if project.settings.executor != "celery":
        raise TodError("This project has no cluster. Set ", Code("executor: celery"), f" in {SETTINGS_FILE}.")
    require_cluster()
    import_module("tod_dagster.orchestration.execution.preload")
    from tod_dagster.orchestration.execution import cluster

    cluster.work(project, processes, announce)
