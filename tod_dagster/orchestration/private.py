"""Every name that Dagster does not export. pyproject.toml bounds its version, and each has a test."""

import multiprocessing
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from dagster import AssetKey, DagsterEvent, DagsterInstance, Executor, JobDefinition, OpExecutionContext
from dagster._core.code_pointer import CustomPointer, ModuleCodePointer
from dagster._core.definitions.assets.graph.asset_graph import AssetGraph
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.definitions.reconstruct import ReconstructableJob, ReconstructableRepository
from dagster._core.definitions.utils import is_valid_name
from dagster._core.event_api import EventLogCursor
from dagster._core.events import ASSET_CHECK_EVENTS, ASSET_EVENTS
from dagster._core.execution.context.system import PlanOrchestrationContext
from dagster._core.execution.execute_in_process import core_execute_in_process
from dagster._core.execution.plan.objects import StepFailureData, UserFailureData
from dagster._core.execution.plan.plan import ExecutionPlan
from dagster._core.execution.plan.state import KnownExecutionState
from dagster._core.execution.plan.step import ExecutionStep
from dagster._core.execution.retries import RetryMode
from dagster._core.executor.in_process import InProcessExecutor
from dagster._core.executor.multiprocess import MultiprocessExecutor
from dagster._core.remote_origin import RegisteredCodeLocationOrigin, RemoteInstigatorOrigin, RemoteRepositoryOrigin
from dagster._core.scheduler.instigation import (
    InstigatorState,
    InstigatorStatus,
    InstigatorType,
    ScheduleInstigatorData,
)
from dagster._core.storage.tags import GRPC_INFO_TAG, REPOSITORY_LABEL_TAG, SCHEDULE_NAME_TAG
from dagster._core.workspace.context import WorkspaceProcessContext, WorkspaceRequestContext
from dagster._core.workspace.load_target import WorkspaceFileTarget
from dagster._serdes import pack_value
from dagster._utils.error import SerializableErrorInfo  # type: ignore[attr-defined]
from dagster._utils.schedules import is_valid_cron_string, schedule_execution_time_iterator

if TYPE_CHECKING:
    from alembic.script import ScriptDirectory
    from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage, SqlEventLogStorageMetadata
    from dagster._core.storage.event_log.base import AssetRecord
    from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher
    from dagster._core.storage.runs import SqliteRunStorage
    from dagster._core.storage.runs.schema import RunStorageSqlMetadata
    from dagster._core.storage.schedules import ScheduleStorageSqlMetadata, SqliteScheduleStorage
    from graphql import GraphQLSchema
    from sqlalchemy import Connection
    from starlette.types import ASGIApp

__all__ = [
    "GRPC_INFO_TAG",
    "REPOSITORY_LABEL_TAG",
    "SCHEDULE_NAME_TAG",
    "AssetGraph",
    "AssetRecord",
    "ConsolidatedSqliteEventLogStorage",
    "EventLogCursor",
    "ExecutionPlan",
    "ExecutionStep",
    "InProcessExecutor",
    "InstigatorState",
    "InstigatorStatus",
    "InstigatorType",
    "KnownExecutionState",
    "MultiprocessExecutor",
    "PlanOrchestrationContext",
    "RetryMode",
    "RunStorageSqlMetadata",
    "ScheduleInstigatorData",
    "ScheduleStorageSqlMetadata",
    "SqlEventLogStorageMetadata",
    "SqlPollingEventWatcher",
    "SqliteRunStorage",
    "SqliteScheduleStorage",
    "WorkspaceFileTarget",
    "WorkspaceProcessContext",
    "WorkspaceRequestContext",
    "is_valid_cron_string",
    "is_valid_name",
    "run_config",
    "schedule_execution_time_iterator",
    "webserver",
]

CELERY_STEP_TASK = "execute_plan"
INDEXED_EVENTS = ASSET_EVENTS | ASSET_CHECK_EVENTS
"""Those that the event log also enters in other tables."""
_IN_STORAGE = {
    "AssetRecord": "event_log.base",
    "ConsolidatedSqliteEventLogStorage": "event_log",
    "RunStorageSqlMetadata": "runs.schema",
    "ScheduleStorageSqlMetadata": "schedules",
    "SqlEventLogStorageMetadata": "event_log",
    "SqlPollingEventWatcher": "event_log.polling_event_watcher",
    "SqliteRunStorage": "runs",
    "SqliteScheduleStorage": "schedules",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Storage imports SQLAlchemy and Alembic, which definitions do without."""
        if name not in _IN_STORAGE:
            raise AttributeError(name)
        return getattr(import_module(f"dagster._core.storage.{_IN_STORAGE[name]}"), name)


def stamp_as_migrated(connection: "Connection") -> None:
    """Tell `dagster instance migrate` that a database has the tables of this version."""
    from alembic.runtime.migration import MigrationContext

    MigrationContext.configure(connection).stamp(_migrations(), "head")


@cache
def _migrations() -> "ScriptDirectory":
    from alembic.script import ScriptDirectory
    from dagster._core.storage import alembic

    return ScriptDirectory(alembic.__path__[0])


def webserver(workspace: WorkspaceProcessContext, prefix: str) -> "tuple[ASGIApp, GraphQLSchema]":
    """Dagster's UI, and the schema that it executes. Runs do without the slow import."""
    from dagster_webserver.webserver import DagsterWebserver

    server: DagsterWebserver[WorkspaceProcessContext, WorkspaceRequestContext] = DagsterWebserver(workspace, prefix)
    return server.create_asgi_app(), server._graphene_schema.graphql_schema


def run_config(given: str | dict[str, object] | None) -> object:
    """Run config as Dagster's GraphQL reads it, or the text itself if it does not parse."""
    from dagster_graphql.schema.runs import parse_run_config_input

    return parse_run_config_input(given or {}, raise_on_error=False)


def execute(
    job: JobDefinition, instance: DagsterInstance, run_id: str, config: Mapping[str, object], tags: Mapping[str, str]
) -> None:
    """Lead a run from this process. `execute_in_process` would replace the job's executor."""
    selection = frozenset(job.asset_selection) if job.asset_selection else None
    core_execute_in_process(config, InMemoryJob(job), instance, False, False, tags, run_id, selection)


def schedule_origin(location: str, schedule: str) -> RemoteInstigatorOrigin:
    """Dagster finds a schedule's state by these names, however the location is served."""
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(location), "__repository__")
    return RemoteInstigatorOrigin(repository, schedule)


def with_step_deps(plan: ExecutionPlan, deps: Mapping[str, set[str]]) -> ExecutionPlan:
    """The same plan, in which each step waits for these others."""

    class Ordered(ExecutionPlan):
        def get_executable_step_deps(self) -> Mapping[str, set[str]]:
            return deps

    return Ordered(*plan)


def job_pointer(function: str, job: str, *arguments: object) -> ReconstructableJob:
    """A job that a worker gets from `MODULE:NAME`. `build_reconstructable_job` would also build it here."""
    module, _, name = function.partition(":")
    pointer = CustomPointer(ModuleCodePointer(module, name, None), [str(each) for each in arguments], [])
    return ReconstructableJob(ReconstructableRepository(pointer), job)


def redirected(
    context: PlanOrchestrationContext, executor: Executor, job: ReconstructableJob
) -> PlanOrchestrationContext:
    """The same run, whose workers are to load this job."""

    class Redirected(PlanOrchestrationContext):
        @property
        def reconstructable_job(self) -> ReconstructableJob:
            return job

    return Redirected(context.plan_data, context.log, executor, None)


def forked_step_key() -> str:
    """The step that this child of the multiprocess executor was started for."""
    process: Any = multiprocessing.current_process()
    return str(process._args[1].step_key)


def step_failure(context: PlanOrchestrationContext, step: ExecutionStep, why: str) -> DagsterEvent:
    """Record the failure of a step that cannot record its own."""
    data = StepFailureData(SerializableErrorInfo(why, [], "Failure"), UserFailureData("lost", why))  # type: ignore[no-untyped-call]
    return DagsterEvent.step_failure_event(context.for_step(step), data)


def celery_step_task(app: object, **options: object) -> None:
    """Register dagster-celery's task, which executes one step."""
    from dagster_celery.tasks import create_task

    create_task(app, **options)  # type: ignore[no-untyped-call]


def celery_step_message(
    context: PlanOrchestrationContext, job: ReconstructableJob, step_key: str, known: KnownExecutionState
) -> dict[str, object]:
    """The arguments of that task."""
    from dagster._grpc.types import ExecuteStepArgs

    step = ExecuteStepArgs(
        job_origin=job.get_python_origin(),
        run_id=context.run_id,
        step_keys_to_execute=[step_key],
        instance_ref=context.instance.get_ref(),
        retry_mode=RetryMode.DEFERRED,
        known_state=known,
    )
    return {"execute_step_args_packed": pack_value(step), "executable_dict": job.to_dict()}


def celery_loop(
    context: PlanOrchestrationContext,
    plan: ExecutionPlan,
    submit: Callable[[ExecutionStep, KnownExecutionState], object],
) -> Iterator[DagsterEvent]:
    """dagster-celery's execution of a plan. `submit` sends a step off, and gives its pending result."""
    from dagster_celery.core_execution_loop import core_celery_execution_loop

    # The loop makes an app of its own, which only gives it defaults and never connects.
    executor: Any = SimpleNamespace(retries=context.executor.retries, app_args=lambda: {"set_as_current": False})
    events: Iterator[DagsterEvent] = core_celery_execution_loop(  # type: ignore[no-untyped-call]
        PlanOrchestrationContext(context.plan_data, context.log, executor, None),
        plan,
        lambda _app, _context, step, _queue, _priority, known: submit(step, known),
    )
    return events


def describe_materialization(context: OpExecutionContext, key: AssetKey, metadata: Mapping[str, object]) -> None:
    """An output's metadata would be stored twice: with the output, and with the materialization."""
    context.get_step_execution_context().add_asset_metadata(metadata, key)
