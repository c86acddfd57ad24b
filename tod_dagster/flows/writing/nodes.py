"""Each kind of node's turn in a run, with the column edges that travel along."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from tod_dagster.engine.algebra.remote import Remote
from tod_dagster.engine.algebra.tree import Unlisted
from tod_dagster.engine.plan import Plan
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.spool import Spool
from tod_dagster.flows.edges.cache import Cached, remember_run
from tod_dagster.flows.edges.nodes import sink_feed, trace_node
from tod_dagster.flows.edges.sources import trace_source
from tod_dagster.flows.execute_node import Executed, execute_node, source_plan
from tod_dagster.flows.faults import blaming
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.nodes.base import Computed
from tod_dagster.flows.provenance import SourceState, keep_state, pin_source, provenance_of
from tod_dagster.flows.pushdown.division import Division, check_sink, scan_of, staying
from tod_dagster.flows.pushdown.running import pulled, remote_source, send_node
from tod_dagster.flows.run import Run
from tod_dagster.flows.writing.results import Written
from tod_dagster.flows.writing.staging import Delivery, Staged
from tod_dagster.project.saving import digest


def read_source(run: Run, flow: Flow, name: str, scratch: Path, may_stream: bool, division: Division) -> Executed:
    placement, needed = division.placements.get(name), division.needed.get(name)
    rows: Scan | Spool | Remote | None = None
    if needed and division.sends(name):
        try:
            rows = remote_source(run, flow, name, scan := scan_of(run.catalog, flow, name), needed)
            keep_state(flow, name, scratch, SourceState(settings=dict(scan.settings), is_resident=True))
        except Unlisted as reason:
            placement = staying(reason)
    rows = rows or pin_source(run, flow, name, scratch, may_stream, needed)
    if isinstance(rows, Scan):
        return Executed({name: replace(Plan.of(name, rows), ordered=flow.sources[name].is_ordered)}, (), {}, placement)
    plan = source_plan(flow, name, rows)
    if plan.remote and flow.is_plain_copy(name):
        plan = replace(plan, inputs={name: scan})
    traced = trace_source(run.catalog, flow.sources[name], plan.schema.names)
    return Executed({name: replace(plan, traced=traced)}, (), {}, placement)


def transform(
    run: Run, flow: Flow, name: str, given: Mapping[str, Plan], scratch: Path, division: Division
) -> Executed:
    folder, placement, done = _folder(scratch, flow, name), division.placements.get(name), None
    if division.sends(name):
        try:
            done = run.retrying(partial(send_node, run, flow, name, given, folder))
        except Unlisted as reason:
            placement = staying(reason)
    if not done:
        given = {link: pulled(run, plan, division.needed.get(link), folder) for link, plan in given.items()}
        done = _in_duckdb(run, flow, name, given, folder)
    traced = trace_node(flow, name, done.steps, {link: plan.traced for link, plan in given.items() if plan.traced})
    plans = {link: replace(plan, traced=traced[link]) for link, plan in done.plans.items()}
    return replace(done, plans=plans, placement=placement)


def _in_duckdb(run: Run, flow: Flow, name: str, given: Mapping[str, Plan], folder: Path) -> Executed:
    node, made = flow.transforms[name], None
    if isinstance(node, Computed):
        rows = {link: plan.read(run.bench) for link, plan in given.items()}
        with blaming(name, where=flow.where):
            made = node.made(name, rows, run.bench, folder, lambda text: run.say(f"Node {name} printed:\n{text}"))
    return execute_node(flow, name, given, flow.readers(flow.used), run.bench, folder, made)


def delivered(run: Run, flow: Flow, name: str, delivery: Delivery, scratch: Path) -> Delivery:
    """With its rows out of their database, unless that can write them itself."""
    if not (remote := delivery.plan.remote):
        return delivery
    with suppress(Unlisted):
        if not delivery.is_view:
            check = partial(check_sink, run.catalog, delivery.sink, remote, delivery.slice, delivery.carrying.design)
            run.retrying(check)
            return delivery
    return replace(delivery, plan=pulled(run, delivery.plan, None, _folder(scratch, flow, name)))


def _folder(scratch: Path, flow: Flow, name: str) -> Path:
    (folder := scratch / digest(flow.name, name)).mkdir(exist_ok=True)
    return folder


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
        is_resident=bool(staged.delivery.held),
    )
