"""Column edges, node by node. A run and a design take the same steps, so both give the same edges."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from tod_dagster.catalog.feeds import Feed, feed_of, unresolved_feed
from tod_dagster.engine.column_lineage import trace_select
from tod_dagster.engine.column_lineage.uses import Field, Traced, Voice, merged, through
from tod_dagster.engine.fit import Fit
from tod_dagster.engine.plan import Step
from tod_dagster.engine.sql.syntax import folded
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.nodes.base import Computed
from tod_dagster.flows.nodes.sink import VALID_FROM, VALID_TO


def trace_node(flow: Flow, name: str, steps: Sequence[Step], given: Mapping[str, Traced]) -> dict[str, Traced]:
    """Each of a node's outputs, by link, in terms of the datasets that `given` is in."""
    node, known = flow.transforms[name], {folded(link): each for link, each in given.items()}
    outputs = [step for step in steps if step.name in flow.outputs]

    if isinstance(node, Computed):
        traced = node.traced(given, outputs[0].schema.names)
        return {name: replace(traced, pivoted=traced.pivoted.union(*(each.pivoted for each in given.values())))}

    def find(parts: tuple[str, ...]) -> Traced:
        return known[folded(".".join(parts))]

    def wording(column: str | None, setting: str | None) -> str:
        """With its parameters' names, so that it is the same in every run."""
        text = node.wording(column, setting)
        own = sorted(filter(None, flow.written), key=len, reverse=True)
        return re.sub("|".join(map(re.escape, own)), lambda found: flow.written[found[0]], text) if own else text

    query = node.own_query()
    for step in outputs if query else steps:
        voice = None if query else Voice(partial(wording, setting=step.setting), node.breaks_ties)
        sql = query or step.written or step.sql
        known[folded(step.name)] = trace_select(sql, "duckdb", find, step.schema.names, voice)
    found = (name for step in outputs for name in node.named_by_data(step.schema.names))
    pivoted = frozenset(found).union(*(each.pivoted for each in given.values()))
    return {step.name: replace(known[folded(step.name)], pivoted=pivoted) for step in outputs}


def sink_feed(flow: Flow, name: str, traced: Traced, is_ordered: bool, fit: Fit | None) -> Feed:
    """`fit` has the target's own names and key, if it could be reached."""
    sink = flow.sinks[name]
    stored = {each.source.name: each.stored.name for each in fit.landings} if fit else {}
    key = {*sink.key, *(column for column, landed in stored.items() if fit and landed in fit.key)}
    rows = [traced.rows, tuple(use for use in traced.order if is_ordered and use.role != "tie")]
    for field in traced.fields if sink.mode == "merge" or sink.keeps_in_step else ():
        if field.name in key or not key:
            rows.append(through(field.uses, "indirect", f"{sink.mode} on {field.name}"))
        if field.name == sink.cursor:
            rows.append(through(field.uses, "indirect", f"cursor {field.name}"))
    if sink.mode == "history":
        compared = merged(*(field.uses for field in traced.fields if field.name not in sink.ignore))
        stamps = (Field(each, through(compared, "indirect", "a change")) for each in (VALID_FROM, VALID_TO))
        traced = replace(traced, fields=(*traced.fields, *stamps))
    feed = feed_of(f"flow:{flow.name}", tuple(flow.reads(name)), replace(traced, rows=merged(*rows)), stored)
    pivoted = {*traced.pivoted, *(stored.get(each, each) for each in traced.pivoted)}
    return _with_repositories(flow, name, replace(feed, pivoted=tuple(sorted(pivoted))))


def among_assets(flow: Flow, feed: Feed) -> Feed:
    """A bound flow's edges as they hold for all its runs."""
    edges = tuple(replace(each, dataset=flow.asset(each.dataset)) for each in feed.edges)
    reads, looked_up = (tuple(map(flow.asset, each)) for each in (feed.reads, feed.looked_up))
    return replace(feed, reads=reads, edges=edges, looked_up=looked_up)


def unknown_feed(flow: Flow, name: str, why: str) -> Feed:
    return _with_repositories(flow, name, unresolved_feed(f"flow:{flow.name}", tuple(flow.reads(name)), why))


def repository_of(flow: Flow, source: str) -> str | None:
    """The repository whose dataset a node's own source is."""
    reader = flow.nodes.get(source.rpartition(".")[0])
    labels = dict(zip(reader.sources(), reader.repositories(), strict=False)) if reader else {}
    return labels.get(source.rpartition(".")[2])


def _with_repositories(flow: Flow, sink: str, feed: Feed) -> Feed:
    if not (repositories := flow.repositories(sink)):
        return feed
    sources = (name for name in flow.upstream(sink) if name in flow.sources and not repository_of(flow, name))
    plain = {dataset for name in sources for dataset in flow.sources[name].datasets}
    looked_up = [dataset for dataset in flow.reads(sink) if dataset not in plain]
    return replace(feed, repositories=tuple(repositories), looked_up=tuple(looked_up))
