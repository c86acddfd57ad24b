"""Running a flow or a sequence from this process, as a Dagster run that Dagster's UI can stop and run again."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from uuid import UUID

from dagster import AssetKey, DagsterExecutionInterruptedError, JobDefinition, build_reconstructable_job

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.library import Library
from tod_dagster.flows.order import check_request, steps_of
from tod_dagster.flows.run import Progress, RunRequest
from tod_dagster.orchestration import naming, private
from tod_dagster.orchestration.definitions.jobs import ad_hoc_job, has_job, job_of, resources
from tod_dagster.orchestration.definitions.partitions import register
from tod_dagster.orchestration.definitions.placement import Lineup
from tod_dagster.orchestration.execution.background_runs import ticket_of
from tod_dagster.orchestration.execution.executor import local_workers
from tod_dagster.orchestration.execution.progress import watcher
from tod_dagster.orchestration.history.outcomes import Report, completed, report_of
from tod_dagster.orchestration.history.runs import own_runs
from tod_dagster.orchestration.instance import open_instance, sweep
from tod_dagster.orchestration.location import DEFAULT_LOCATION, code_location, repository_origin
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.garbage_collector import not_collecting
from tod_dagster.project.home import require_cluster
from tod_dagster.project.messages import Message, Option
from tod_dagster.project.renames import Renames

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def launch(project: Project, name: str, request: RunRequest, watch: Callable[[Progress], None], run_id: str) -> Report:
    """Only the definitions that the run needs are built."""
    library = _library(project.root, run_id)
    steps, job_name = steps_of(library, name), name if has_job(library, name) else ""
    tags = {} if job_name else {naming.FLOW_TAG: name}
    done: set[AssetKey] = set()
    with not_collecting():
        instance = open_instance(project)
    with instance:
        if request.only_failed:
            sweep(project, instance)
            last = [each.dagster_run for each in own_runs(instance, Renames.load(project), name, 1)]
            if not last:
                raise TodError(
                    f"{name} has not run yet, so nothing of it has failed. Leave out ", Option("run --failed"), "."
                )
            done = completed(instance, last[0], Lineup(job_name, library, steps).places(Catalog(project)))
            tags[naming.REST_TAG] = last[0].run_id
            request = replace(request, full_refresh=request.full_refresh or naming.FULL_REFRESH_TAG in last[0].tags)
            request = _as_before(name, request, naming.request_of(last[0].tags, last[0].run_config))
        lineup = Lineup(job_name, library, steps)
        if lineup.partitions and request.partition is None:
            raise TodError(
                f"{name} has partitions. Choose some with ",
                Option("run --partition"),
                ", or run all that are due with ",
                Option("run --missing"),
                ".",
            )
        check_request(library, steps, request)
        register(instance, project, lineup.partitions, [request.partition] if request.partition else [])
        tags |= naming.tags_of(request)
        if (workers := local_workers(project, naming.request_of(tags).workers, lineup)) is None:
            _check_cluster(project)

        with not_collecting():
            job = _job(project, name, request, run_id, is_spread=workers != 1)
            if not (rest := {*job.get_definition().asset_layer.executable_asset_keys} - done):
                left = Message(
                    f"The last run of {name} wrote every target. For other partitions, use ",
                    Option("run --missing"),
                    ".",
                )
                whole = f"Nothing of {name} is left to do: its last run wrote every target."
                return Report(None, [], [left if lineup.partitions else whole])
            # A flow's job in the code location is that of all assets.
            selection = frozenset(rest) if done or not job_name else None
            definition = (job.get_subset(asset_selection=selection) if selection else job).get_definition()
        # Python drops a signal's exception if it lands in a finalizer, of which imports run many.
        if (ticket := ticket_of(project, UUID(run_id))) and ticket.is_withdrawn:
            raise KeyboardInterrupt
        run = instance.create_run_for_job(
            definition,
            run_id=run_id,
            run_config=_QUIET | naming.config_of(request),
            tags=tags,
            asset_selection=selection,
            remote_job_origin=repository_origin(_location(project)).get_job_origin(definition.name),
        )
        token = watcher.set(watch)
        try:
            with suppress(KeyboardInterrupt, DagsterExecutionInterruptedError):
                private.execute_run(job, run, instance)
        finally:
            watcher.reset(token)
        return report_of(instance, run_id, library, job_name, steps, done)


def _as_before(name: str, request: RunRequest, before: RunRequest) -> RunRequest:
    """Half of a run with other values would leave targets that do not belong together."""
    if request.parameters and request.parameters != before.parameters:
        raise TodError(
            Option("run --failed"),
            f" completes the last run of {name}, with that run's parameters. Leave out ",
            Option("run --param"),
            ".",
        )
    return replace(request, parameters=before.parameters, partition=before.partition)


def _job(project: Project, name: str, request: RunRequest, run_id: str, is_spread: bool) -> Any:
    arguments: Any = (str(project.root), name, request.workers, run_id)
    if not is_spread:
        return private.InMemoryJob(job_for_run(*arguments))
    # From any other folder, a Python file in it could stand in for a library.
    return build_reconstructable_job(__name__, job_for_run.__name__, arguments, None, str(Path(__file__).parents[3]))


@lru_cache(maxsize=1)
def job_for_run(root: str, name: str, workers: int | None, run_id: str) -> JobDefinition:
    """What each of a run's processes loads."""
    library = _library(Path(root), run_id)
    catalog = Catalog(library.project)
    if has_job(library, name):
        return job_of(catalog, library, name, resources(library), workers)
    return ad_hoc_job(catalog, library, name)


@lru_cache(maxsize=1)
def _library(root: Path, _run_id: str) -> Library:
    return Library.load(Project(root))


def _location(project: Project) -> str:
    """A workspace of several locations is for the user's own Dagster."""
    with suppress(TodError):
        return code_location(project)[0]
    return DEFAULT_LOCATION


def _check_cluster(project: Project) -> None:
    """Before there is a run, which would become the last one for `--failed`."""
    require_cluster()
    from tod_dagster.orchestration.execution.cluster import celery_settings, require_workers

    celery_settings(project)
    require_workers(project)
