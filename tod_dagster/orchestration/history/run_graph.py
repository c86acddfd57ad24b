"""The graph that a run records of itself, in its own events, so that no later edit changes it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

from dagster import DagsterEventType, DagsterInstance, MetadataValue, RunRecord, RunsFilter
from pydantic import TypeAdapter

from tod_dagster.catalog.feeds import Feed
from tod_dagster.engine.schema import Column
from tod_dagster.orchestration.naming import key_of
from tod_dagster.project.address import Address
from tod_dagster.project.renames import Renames

_NODE = "tod/node"
_SOURCE = "tod/source"
_RECENT_RUNS = 100


@dataclass(frozen=True)
class RanNode:
    flow: str
    name: str
    type: str
    inputs: tuple[str, ...] = ()
    """The nodes that fed it."""
    dataset: Address | None = None
    """What a source read, or a sink published."""
    rows: int | None = None
    """How many it read or wrote."""
    columns: tuple[Column, ...] = ()
    """Those of a source or a sink."""
    feed: Feed | None = None
    """A sink's column edges."""
    repository: str | None = None
    """The repository through which a source was read."""
    queried: tuple[Address, ...] = ()
    """The tables that a source's query named. It then has no `dataset`."""

    @property
    def datasets(self) -> tuple[Address, ...]:
        return (self.dataset,) if self.dataset else self.queried


@dataclass(frozen=True)
class RunGraph:
    run_id: str
    nodes: tuple[RanNode, ...]
    """Those that finished, each after its inputs."""
    job: str = ""
    succeeded: bool = True


def recorded(node: RanNode, source: RanNode | None = None) -> dict[str, Any]:
    """The metadata by which an op's output records its node, and a copy's its source too."""
    nodes = {name: each for name, each in ((_NODE, node), (_SOURCE, source)) if each}
    return {
        name: MetadataValue.json(_adapter().dump_python(each, mode="json", exclude_defaults=True))
        for name, each in nodes.items()
    }


def started(record: RunRecord) -> datetime:
    return datetime.fromtimestamp(record.start_time or record.create_timestamp.timestamp(), UTC)


def as_named_now(graph: RunGraph, instance: DagsterInstance, renames: Renames) -> RunGraph:
    if not (renames.log and (record := instance.get_run_record_by_id(graph.run_id))):
        return graph
    now = partial(renames.shown, then=started(record))

    def renamed(node: RanNode) -> RanNode:
        flow = now(node.flow)
        return replace(node, flow=flow, feed=node.feed and replace(node.feed, by=f"flow:{flow}"))

    return replace(graph, job=now(graph.job), nodes=tuple(map(renamed, graph.nodes)))


def run_graph(instance: DagsterInstance, run_id: str) -> RunGraph:
    nodes: dict[tuple[str, str], RanNode] = {}
    for entry in instance.all_logs(
        run_id, of_type={DagsterEventType.STEP_OUTPUT, DagsterEventType.ASSET_MATERIALIZATION}
    ):
        event = entry.get_dagster_event()
        is_published = event.is_step_materialization
        facts: Any = (
            event.step_materialization_data.materialization if is_published else event.step_output_data
        ).metadata
        if _NODE not in facts:
            continue
        node = _adapter().validate_python(facts[_NODE].value)
        if _SOURCE in facts:
            nodes[node.flow, node.inputs[0]] = _adapter().validate_python(facts[_SOURCE].value)
        if is_published or not node.feed:
            nodes[node.flow, node.name] = node
        if is_published and "rows_read" in facts and (source := (node.flow, node.inputs[0])) in nodes:
            # A plain copy's source is read by its sink.
            nodes[source] = replace(nodes[source], rows=facts["rows_read"].value)
    run = instance.get_run_by_id(run_id)
    return RunGraph(run_id, tuple(nodes.values()), run.job_name if run else "", not run or run.is_success)


def latest_graphs(instance: DagsterInstance, job: str, targets: Collection[Address]) -> Iterator[RunGraph]:
    """Newest first: the recent runs, the job's last one, and the last to write each target."""
    entries = (each.asset_entry for each in instance.get_asset_records([key_of(each) for each in targets]))
    ids = {each.last_materialization.run_id for each in entries if each.last_materialization} if targets else set()
    ids.update(
        instance.get_run_ids(limit=_RECENT_RUNS), instance.get_run_ids(RunsFilter(job_name=job or None), limit=1)
    )
    for run_id in instance.get_run_ids(RunsFilter(run_ids=list(ids))) if ids else ():
        yield run_graph(instance, run_id)


@cache
def _adapter() -> TypeAdapter[RanNode]:
    return TypeAdapter(RanNode)
