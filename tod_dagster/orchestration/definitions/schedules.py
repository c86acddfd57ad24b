"""Schedules, and whether anything is there to keep them."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice

from dagster import (
    DagsterInstance,
    DagsterInvalidDefinitionError,
    DagsterRunStatus,
    DefaultScheduleStatus,
    JobDefinition,
    RunRequest,
    RunsFilter,
    ScheduleDefinition,
    ScheduleEvaluationContext,
    SkipReason,
)

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.library import Library
from tod_dagster.flows.order import partitions_of, steps_of
from tod_dagster.flows.partitions import ByFile, ByTime
from tod_dagster.flows.schedule import Schedule
from tod_dagster.orchestration.definitions.partitions import register
from tod_dagster.orchestration.history.partitions import partition_states
from tod_dagster.orchestration.instance import sweep
from tod_dagster.orchestration.naming import schedule_name, sequence_of
from tod_dagster.orchestration.private import schedule_execution_time_iterator
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project

UNFINISHED = [DagsterRunStatus.QUEUED, DagsterRunStatus.STARTING, DagsterRunStatus.STARTED, DagsterRunStatus.CANCELING]
_HEARTBEAT_SECONDS = 120
"""The scheduler beats twice a minute."""


def next_run(schedule: Schedule) -> datetime:
    return next_runs(schedule, 1)[0]


def next_runs(schedule: Schedule, count: int, after: float | None = None) -> list[datetime]:
    with suppress(ValueError, DagsterInvalidDefinitionError):
        ScheduleDefinition("trial", job_name="trial", cron_schedule=schedule.cron)
        times = schedule_execution_time_iterator(after or time.time(), schedule.cron, schedule.timezone)
        return list(islice(times, count))
    fault = f"{schedule.cron!r} is not a schedule" if schedule.cron.strip() else "The cron expression is empty"
    raise TodError(f"{fault}. Write minute, hour, day, month and weekday, as in '0 2 * * *' for 02:00 every day.")


def schedule_of(library: Library, job: JobDefinition, schedule: Schedule) -> ScheduleDefinition:
    next_run(schedule)

    def unless_running(context: ScheduleEvaluationContext) -> Iterator[RunRequest | SkipReason]:
        if reason := why_not_now(library.project, context.instance, job.name):
            yield reason
        elif keys := current_keys(library, context.instance, sequence_of(library.project, job.name)):
            yield from (RunRequest(partition_key=key) for key in keys)
        else:
            yield SkipReason("No partition is due.")

    return ScheduleDefinition(
        schedule_name(job.name),
        job=job,
        cron_schedule=schedule.cron,
        execution_timezone=schedule.timezone,
        execution_fn=unless_running,
        default_status=DefaultScheduleStatus.RUNNING,
    )


def current_keys(library: Library, instance: DagsterInstance, name: str) -> list[str | None]:
    """What a tick runs: the last period, every value, or the files that are due. None stands for a whole run."""
    catalog, partitions = Catalog(library.project), partitions_of(library, steps_of(library, name))
    if isinstance(partitions, ByFile):
        keys = [each.key for each in partition_states(catalog, library, instance, name, {}) if each.is_due]
        register(instance, library.project, partitions, keys)
        return [*keys]
    if isinstance(partitions, ByTime):
        return [*partitions.keys(catalog)[-1:]]
    return [*partitions.keys(catalog)] if partitions else [None]


def why_gone(project: Project, job: str) -> SkipReason | None:
    """Dagster keeps a sequence until it has reloaded, but not the pause that it had."""
    name = sequence_of(project, job)
    return None if project.has("sequence", name) else SkipReason(f"{name} has been renamed or deleted.")


def why_not_now(project: Project, instance: DagsterInstance, job: str) -> SkipReason | None:
    if reason := why_gone(project, job):
        return reason
    sweep(project, instance)
    running = instance.get_runs(RunsFilter(job_name=job, statuses=UNFINISHED), limit=1)
    return (
        SkipReason(f"Skipped: the previous run of {job}, {running[0].run_id[:8]}, is still going.") if running else None
    )


def scheduler_is_alive(instance: DagsterInstance) -> bool:
    beat = instance.get_daemon_heartbeats().get("SCHEDULER")
    return beat is not None and time.time() - beat.timestamp < _HEARTBEAT_SECONDS
