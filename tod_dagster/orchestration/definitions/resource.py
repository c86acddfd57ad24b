"""The resource that gives a run its catalog, its scratch folder, its DuckDB and its loader."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Self

import duckdb
from dagster import (
    DagsterEventType,
    DagsterInstance,
    InitResourceContext,
    OpExecutionContext,
    ResourceDefinition,
)
from dagster_duckdb import DuckDBResource
from pydantic import PrivateAttr

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.reuse import reusing_drivers
from tod_dagster.engine.spool import Bench, Spool
from tod_dagster.flows.order import check_request
from tod_dagster.flows.run import Run
from tod_dagster.flows.writing.agenda import Agenda, agenda_of
from tod_dagster.flows.writing.load import Loader
from tod_dagster.flows.writing.tasks import Tasks
from tod_dagster.orchestration.definitions.failures import as_failure
from tod_dagster.orchestration.definitions.placement import Lineup
from tod_dagster.orchestration.execution.progress import post, posting, watcher
from tod_dagster.orchestration.execution.touched import note_touched
from tod_dagster.orchestration.history.outcomes import completed, earlier_run, parameters_of, planned_steps
from tod_dagster.orchestration.history.retention import forget_old_runs
from tod_dagster.orchestration.instance import living, run_folder
from tod_dagster.orchestration.naming import PARAMETERS_TAG, RESUMING_TAG, engine_key, graph_name, graph_of, request_of
from tod_dagster.orchestration.openlineage.sending import Sender, sending
from tod_dagster.project.address import Address
from tod_dagster.project.folder import Project
from tod_dagster.project.rights import RUNS_CODE, Touched
from tod_dagster.project.saving import digest


class Engine(DuckDBResource):
    """DuckDB in memory, locked down to a run's own files."""

    project: str
    prefix: str = ""
    salt: str = ""
    database: str = ":memory:"

    _catalog: Catalog = PrivateAttr()
    _scratch: Path = PrivateAttr()
    _is_worker: bool = PrivateAttr()
    _openlineage: Sender | None = PrivateAttr(None)
    _loaders: dict[str, Loader] = PrivateAttr()

    def get_resource_definition(self) -> ResourceDefinition:  # type: ignore[override]
        """It takes no run config, with which whoever may launch a run could point it at any folder."""
        fixed = {"project": self.project, "prefix": self.prefix, "salt": self.salt}
        return super().get_resource_definition().configured(lambda _: fixed, config_schema={})

    @contextmanager
    def yield_for_execution(self, context: InitResourceContext) -> Iterator[Self]:
        project = Project(Path(self.project), prefix=self.prefix)
        assert context.instance and context.run, "tod's assets run inside a Dagster run."
        self._catalog, self._scratch = Catalog(project), run_folder(project, context.run.run_id)
        assert context.log
        with (
            as_failure(),
            living(project, context.instance, context.run) as is_worker,
            reusing_drivers(),
            sending(project, self._scratch, context.log.warning) as sender,
        ):
            self._is_worker, self._openlineage, self._loaders = is_worker, sender, {}
            yield self

    def loader(self, context: OpExecutionContext, lineup: Lineup) -> Loader:
        if (part := _part(context, lineup)) not in self._loaders:
            self._loaders[part] = self.new_loader(context, lineup, self.catalog)
        return self._loaders[part]

    def new_loader(self, context: OpExecutionContext, lineup: Lineup, catalog: Catalog) -> Loader:
        watch = posting(self.scratch, partial(post, self.scratch) if self._is_worker else watcher.get())
        request = request_of(context.run.tags, context.run.run_config, self.salt)
        run, tasks = (
            Run(catalog, catalog, self, watch, context.log.warning, request, say=context.log.info),
            Tasks(self.scratch / _part(context, lineup)),
        )

        def planned() -> Agenda:
            targets = _targets(context, lineup)
            note_touched(catalog.project, context.run_id, _touched(context, lineup, targets))
            library, steps = lineup.library, lineup.steps
            if lineup.job:
                check_request(library, steps, request)
            else:
                steps = [each for each in steps if not targets.isdisjoint(library.flows[each.flow].targets)]
            agenda = agenda_of(run, library, steps, targets)
            given = (flow.arguments.parameters for flow in reversed([*agenda.flows.values()]) if flow.arguments)
            if values := {name: value for each in given for name, value in each.items()}:
                _record(context, values)
            return agenda

        if tasks.claim("retention"):
            forget_old_runs(catalog.project, context.instance)
        agenda = tasks.do("agenda", planned, lambda is_killed: planned() if is_killed else None)
        assert agenda
        return Loader(
            run, agenda, tasks, self.scratch, partial(_failed_flows, context.instance, context.run_id, lineup)
        )

    @property
    def openlineage(self) -> Sender | None:
        return self._openlineage

    @property
    def catalog(self) -> Catalog:
        return self._catalog

    @property
    def scratch(self) -> Path:
        """What is here lasts as long as the run."""
        return self._scratch

    @property
    def bench(self) -> Bench:
        return Bench(self.scratch, self.catalog.project.settings.memory, self.catalog.project)

    def folder(self) -> AbstractContextManager[Path]:
        return self.bench.folder()

    @contextmanager
    def get_connection(self, *spools: Spool) -> Iterator[duckdb.DuckDBPyConnection]:
        # The base class leaves its connection open after an exception, and all its connections spill to one folder.
        with self.bench.get_connection(*spools) as connection:
            yield connection

    def equip(self, database: duckdb.DuckDBPyConnection) -> None:
        self.bench.equip(database)


def engine_of(context: OpExecutionContext, lineup: Lineup) -> Engine:
    engine: Engine = getattr(context.resources, engine_key(lineup.library.project))
    return engine


def _record(context: OpExecutionContext, values: Mapping[str, object]) -> None:
    """Beside those of the run's other parts."""
    run = context.instance.get_run_by_id(context.run_id) or context.run
    earlier = parameters_of(run)
    context.instance.add_run_tags(run.run_id, {PARAMETERS_TAG: json.dumps({**earlier, **values}, ensure_ascii=False)})


def _part(context: OpExecutionContext, lineup: Lineup) -> str:
    """Names the part of the run that has one agenda. Dagster may split a step of copies around a user's asset."""
    if lineup.waits is None:
        return ""
    return digest(*sorted(context.selected_asset_keys if lineup.is_one_step else map(lineup.key, lineup.waits)))


def _targets(context: OpExecutionContext, lineup: Lineup) -> set[Address]:
    """Those that the whole run is to write. A step of copies that is re-executed after its failure does the rest."""
    instance = context.instance
    planned = context.selected_asset_keys if lineup.is_one_step else planned_steps(instance, context.run_id)
    is_resuming = lineup.job and context.run.tags.get(RESUMING_TAG) == "true"
    parent = earlier_run(instance, context.run) if is_resuming else None
    done = completed(instance, parent, lineup.places(Catalog(lineup.library.project))) if parent else set()
    flows = (lineup.library.flows[step.flow] for step in lineup.steps if step.flow in lineup.library.flows)
    return {
        target
        for flow in flows
        for target in flow.targets
        if (key := lineup.key(target)) in planned and not (key in done and lineup.is_copy(flow))
    }


def _touched(context: OpExecutionContext, lineup: Lineup, targets: set[Address]) -> Touched:
    """The user's own assets are code, which may read anything."""
    every = (lineup.library.flows[step.flow] for step in lineup.steps if step.flow in lineup.library.flows)
    flows = [flow for flow in every if targets.intersection(flow.targets)]
    own = planned_steps(context.instance, context.run_id).keys() - set(map(lineup.key, lineup.library.writers))
    runs_code = any(node.type in RUNS_CODE for flow in flows for node in flow.nodes.values())
    # A query may name no table, and still read its database through a function.
    queried = (each.dataset for flow in flows for each in flow.sources.values() if each.query)
    return Touched(
        reads=frozenset((*queried, *(each for flow in flows for each in flow.datasets))),
        writes=frozenset(targets),
        steps=frozenset(flow.name for flow in flows),
        is_unbounded=runs_code or any(key.path[0] != "tod.broken" for key in own),
    )


def _failed_flows(instance: DagsterInstance, run_id: str, lineup: Lineup) -> set[str]:
    failed = {graph_of(each.step_key or "") for each in instance.all_logs(run_id, DagsterEventType.STEP_FAILURE)}
    return {step.flow for step in lineup.steps if graph_name(lineup.scope, step.flow) in failed} if failed else set()
