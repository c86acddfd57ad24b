"""What became of a node, as Dagster's events."""

import warnings
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from dagster import (
    AssetCheckEvaluation,
    AssetCheckResult,
    AssetCheckSeverity,
    AssetExecutionContext,
    AssetMaterialization,
    AssetObservation,
    BetaWarning,
    DataVersion,
    MetadataValue,
    OpExecutionContext,
    Output,
)

from tod_dagster.flows.edges.nodes import among_assets, repository_of
from tod_dagster.flows.execute_node import Executed
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.writing.agenda import NodeRef
from tod_dagster.flows.writing.load import Loader
from tod_dagster.flows.writing.results import Failed, Written
from tod_dagster.orchestration import naming
from tod_dagster.orchestration.definitions.specs import column_lineage, dataset_metadata
from tod_dagster.orchestration.history import outcomes
from tod_dagster.orchestration.history.run_graph import RanNode, recorded
from tod_dagster.orchestration.history.writes import PROVENANCE

Results = Iterator[AssetCheckResult | Output[Any]]


def node_metadata(flow: Flow, name: str, done: Executed) -> dict[str, Any]:
    """That of a source's output, or a transform's."""
    node = ran_node(flow, name, done)
    facts = recorded(node)
    if placement := done.placement:
        facts |= {"runs_in": placement.connection or "DuckDB", "why": placement.reason}
    if name in flow.sources:
        dataset = str(flow.sources[name].dataset)
        return facts | ({} if node.rows is None else {"dataset": dataset, "rows_read": node.rows})
    sent = (each for plan in done.plans.values() if plan.remote for each in plan.remote.parts.items())
    queries = {label: part.sql for label, part in sent if part.node == name}
    queries = queries or {step.name: step.sql for step in done.steps}
    steps = "\n\n".join(f"`{label}`\n```sql\n{sql}\n```" for label, sql in queries.items())
    return {"sql": MetadataValue.md(steps), "learned": MetadataValue.json(dict(done.learned)), **facts}


def ran_node(flow: Flow, name: str, done: Executed | Written) -> RanNode:
    feeders = dict.fromkeys(flow.outputs[link].node for link in flow.inputs(name))
    node = RanNode(flow.name, name, flow.nodes[name].type, tuple(feeders))
    if isinstance(done, Written):
        columns = done.schema.columns if done.schema else ()
        return replace(node, dataset=flow.sinks[name].dataset, rows=done.rows, columns=columns, feed=done.feed)
    if name not in flow.sources:
        return node
    source, plan = flow.sources[name], done.plans[name]
    if source.query:
        node = replace(node, queried=source.datasets)
    else:
        node = replace(node, dataset=source.dataset, repository=repository_of(flow, name))
    rows = None if plan.remote or plan.scan else plan.spools[name].rows
    return node if plan.scan else replace(node, rows=rows, columns=plan.schema.columns)


def sink_events(
    context: OpExecutionContext, loader: Loader, ref: NodeRef, output: str | None, source: RanNode | None = None
) -> Results:
    """Without the name of an `output`, the target is another step's, and its events are only logged.

    `source` is for a copy, whose source has no op to tell of it.
    """
    flow, result = loader.agenda.flows[ref.flow], loader.result(ref)
    assert isinstance(result, Written | Failed)
    key = naming.key_of(flow.asset(flow.sinks[ref.node].dataset), loader.run.catalog.project.prefix)
    place = _circumstances(loader, ref)
    if isinstance(result, Failed):
        facts = {outcomes.ERROR: result.message, outcomes.STATUS: "failed" if result.is_own else "skipped", **place}
        facts |= outcomes.parts_metadata(result.message)
        context.log_event(AssetObservation(key, "Not written.", facts, flow.partition))
    else:
        metadata = {**_metadata(loader, ref, result), **place, **recorded(ran_node(flow, ref.node, result), source)}
        if output:
            # An output's own metadata would be stored twice.
            AssetExecutionContext.get().add_asset_metadata(metadata, key)
            yield _fresh(output, context.run_id)
        else:
            context.log_event(AssetMaterialization(key, metadata=metadata))
    for check in _checks(loader, ref, result):
        if output:
            yield AssetCheckResult(asset_key=key, **check)
        else:
            context.log_event(AssetCheckEvaluation(key, **check))  # type: ignore[arg-type]


def _fresh(output: str, run_id: str) -> Output[None]:
    """From its code's version, Dagster would take a target for unchanged when only a source's rows have changed."""
    with warnings.catch_warnings(action="ignore", category=BetaWarning):
        return Output(None, output, data_version=DataVersion(run_id))


def _circumstances(loader: Loader, ref: NodeRef) -> dict[str, Any]:
    """Where in the run it came, and with what."""
    flow = loader.agenda.flows[ref.flow]
    place: dict[str, Any] = {outcomes.POSITION: loader.agenda.positions[ref]}
    if ref.node in flow.templates:
        place[outcomes.DATASET] = str(flow.sinks[ref.node].dataset)
    if flow.arguments and flow.arguments.parameters:
        place[outcomes.PARAMETERS] = MetadataValue.json(dict(flow.arguments.parameters))
    if flow.partitions:
        place |= {outcomes.FLOW: flow.name, outcomes.STAMP: loader.stamp(flow.name)}
    return place


def _metadata(loader: Loader, ref: NodeRef, written: Written) -> dict[str, Any]:
    flow, group = loader.agenda.flows[ref.flow], loader.agenda.groups[ref].sinks
    facts, feeds = write_metadata(flow.sinks[ref.node], written), [written.feed] if written.feed else []
    facts |= column_lineage([among_assets(flow, each) for each in feeds], loader.run.catalog.project.prefix)
    if flow.partitions and not written.skipped:
        facts["dagster/partition_row_count"] = written.rows
    if place := loader.run.catalog.place(flow.sinks[ref.node].dataset.connection):
        facts[outcomes.PLACE] = place
    if group[1:]:
        facts |= {outcomes.GROUP: "/".join(group[0]), outcomes.GROUP_SIZE: len(group)}
    return facts


def write_metadata(sink: Sink, written: Written) -> dict[str, Any]:
    facts: dict[str, Any] = {
        **dataset_metadata(written.schema, written.total),
        "rows_written": written.rows,
        "rows_read": written.rows_read,
        "mode": sink.mode,
        "verified": written.compared == "values" and written.schema is not None,
        "skipped": written.skipped,
        "runs_in": sink.dataset.connection if written.is_resident else None,
        "fingerprint": written.fingerprint,
        PROVENANCE: written.provenance,
    }
    if written.tally:
        facts |= {f"rows_{name}": count for name, count in asdict(written.tally).items()}
    if written.structure:
        facts[outcomes.STRUCTURE] = MetadataValue.json(list(map(asdict, written.structure)))
        facts |= outcomes.parts_metadata(*(each.reason for each in written.structure))
    return {name: value for name, value in facts.items() if value is not None}


def _checks(loader: Loader, ref: NodeRef, result: Written | Failed) -> Iterator[dict[str, Any]]:
    for finding in result.findings:
        if finding.rule:
            yield {
                "check_name": naming.rule_name(finding.node, finding.rule),
                "passed": not finding.rows,
                "severity": AssetCheckSeverity.ERROR if finding.stops else AssetCheckSeverity.WARN,
                "description": finding.text or None,
                "metadata": {"invalid_rows": finding.rows},
            }
    if isinstance(result, Failed):
        if result.cause == "verification":
            yield {"check_name": naming.VERIFIED, "passed": False, "description": result.message}
        return
    if result.schema:
        compared = {"compared": result.compared, "rows": result.rows}
        yield {"check_name": naming.VERIFIED, "passed": True, "metadata": compared}
    own, general = list(result.notices), loader.notices(ref.flow)
    yield {
        "check_name": naming.NOTICES,
        "passed": not (own or general),
        "severity": AssetCheckSeverity.WARN,
        "description": "\n\n".join([*own, *general]) or None,
        "metadata": {
            "notices": MetadataValue.json(own),
            "sequence_notices": MetadataValue.json(general),
            **outcomes.parts_metadata(*own, *general),
        },
    }
