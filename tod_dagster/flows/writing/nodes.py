"""Each kind of node's turn in a run, with the column edges that travel along."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from tod_dagster.engine.plan import Plan
from tod_dagster.engine.scan import Scan
from tod_dagster.flows.edges.cache import Cached, remember_run
from tod_dagster.flows.edges.nodes import sink_feed, trace_node
from tod_dagster.flows.edges.sources import trace_source
from tod_dagster.flows.execute_node import Executed, execute_node, source_plan
from tod_dagster.flows.faults import blaming
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.nodes.base import Computed
from tod_dagster.flows.provenance import pin_source, provenance_of
from tod_dagster.flows.run import Run
from tod_dagster.flows.writing.results import Written
from tod_dagster.flows.writing.staging import Staged
from tod_dagster.project.saving import digest


def read_source(run: Run, flow: Flow, name: str, scratch: Path, may_stream: bool) -> Executed:
    rows = pin_source(run, flow, name, scratch, may_stream)
    if isinstance(rows, Scan):
        return Executed({name: replace(Plan.of(name, rows), ordered=flow.sources[name].is_ordered)}, (), {})
    plan = source_plan(flow, name, rows)
    return Executed(
        {name: replace(plan, traced=trace_source(run.catalog, flow.sources[name], plan.schema.names))}, (), {}
    )


def transform(run: Run, flow: Flow, name: str, given: Mapping[str, Plan], scratch: Path) -> Executed:
    folder = scratch / digest(flow.name, name)
    folder.mkdir(exist_ok=True)
    node, made = flow.transforms[name], None
    if isinstance(node, Computed):
        rows = {link: plan.read(run.bench) for link, plan in given.items()}
        with blaming(name, where=flow.where):
            made = node.made(name, rows, run.bench, folder, lambda text: run.say(f"Node {name} printed:\n{text}"))
    done = execute_node(flow, name, given, flow.readers(flow.used), run.bench, folder, made)
    traced = trace_node(flow, name, done.steps, {link: plan.traced for link, plan in given.items() if plan.traced})
    return replace(done, plans={link: replace(plan, traced=traced[link]) for link, plan in done.plans.items()})


def written_by(flow: Flow, name: str, staged: Staged, scratch: Path) -> Written:
    """It also brings the cached edges up to date."""
    catalog, plan, fit = staged.run.catalog, staged.delivery.plan, staged.fit
    given = staged.source.schema.names
    traced = plan.traced or trace_source(catalog, flow.sources[staged.sink.input], given)
    feed = sink_feed(flow, name, traced, plan.ordered, fit)
    types = {landing.stored.name: landing.source.type for landing in fit.landings}
    remember_run(catalog, flow, name, Cached(feed, tuple(types.get(each, "VARCHAR") for each in feed.columns)))
    return Written(
        notices=(*staged.notices, *(str(each) for each in plan.findings if each.text)),
        skipped=staged.skipped,
        rows=0 if staged.skipped else staged.written.rows,
        total=staged.total,
        schema=fit.schema,
        fingerprint=staged.written.digest if staged.written.sums else None,
        feed=feed,
        provenance=provenance_of(flow, name, staged, scratch).model_dump_json(),
        rows_read=((staged.reading.changes and staged.reading.changes.in_source) or staged.written.rows)
        if plan.scan
        else None,
        tally=staged.tally,
        position=staged.position,
        structure=tuple(each.carried for each in staged.parts),
        compared=staged.sink.verify,
        findings=plan.findings,
    )
