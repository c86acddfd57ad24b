"""Bringing the cached edges up to date. Only flows whose documents or schemas have changed are compiled."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.engine.fit import Fit
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.slice import Slice
from tod_dagster.flows.compiler.compiling import compile_flow
from tod_dagster.flows.edges import cache
from tod_dagster.flows.edges.cache import Cached
from tod_dagster.flows.edges.nodes import among_assets, sink_feed, trace_node, unknown_feed
from tod_dagster.flows.edges.sources import trace_source
from tod_dagster.flows.examples import example
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.library import Library
from tod_dagster.flows.masking import withheld
from tod_dagster.flows.nodes.base import Computed
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.nodes.source import Source
from tod_dagster.flows.query_schemas import described, foreseen, last_seen
from tod_dagster.flows.writing.modes import fit_of
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, TransientError
from tod_dagster.project.registry import blaming_plugins
from tod_dagster.project.saving import digest


def update_edges(catalog: Catalog, library: Library, sampled: Mapping[str, Mapping[str, Schema]] = {}) -> None:
    """Files are taken as they are now, and a database's tables as they were last seen. No user's code is run.

    `sampled` has the columns that a check has just found for each flow's nodes.
    """
    if not catalog.project.rights.is_total:
        catalog, library = Catalog(catalog.project.whole), Library.load(catalog.project.whole)
    flows = {name: _example(catalog, library.flows[name]) for name in library.in_order()}
    read = dict.fromkeys(dataset for flow in flows.values() for dataset in flow.datasets)
    catalog.restudy(*(each for each in read if _holds_files(catalog, each) or not catalog.schemas.recall(each)))
    tracing = _Tracing(catalog, library)
    for name, flow in flows.items():
        tracing.update(flow, sampled.get(name, {}))
    cache.keep_only(catalog, library.flows.values())


def _example(catalog: Catalog, flow: Flow) -> Flow:
    with suppress(TodError):
        return example(catalog, flow).runnable()
    return flow


@dataclass
class _Tracing:
    catalog: Catalog
    library: Library
    coming: dict[Address, Schema] = field(default_factory=dict)
    """What earlier flows will write."""
    unreachable: set[str] = field(default_factory=set)

    def update(self, flow: Flow, sampled: Mapping[str, Schema]) -> None:
        schemas: dict[str, Schema] = {}
        unknown: dict[str, str] = {}
        for name in (each for each in flow.used if each in flow.sources):
            try:
                with blaming_plugins():
                    source = flow.sources[name]
                    schemas[name] = self._of_query(flow, name, sampled) if source.query else self._schema(source)
            except TodError as error:
                unknown[name] = withheld(error) if name in flow.unmasked else str(error)
        targets = (self.catalog.schemas.recall(each) for each in flow.targets)
        inputs = digest(
            *((name, [(each.name, each.type) for each in schema], schema.key) for name, schema in schemas.items()),
            *(each.schema.names for each in targets if each and each.schema),
            *(schema.names for each in flow.sources.values() if each.query for schema in self._tables(each).values()),
        )
        kept = {name: cache.recall(self.catalog, flow, name) for name in flow.sinks}
        made = {name: each for name, each in sampled.items() if isinstance(flow.nodes.get(name), Computed)}
        if not all(each and each.inputs == inputs and (each.feed.columns or not made) for each in kept.values()):
            for name, traced in self._traced(flow, schemas, made, unknown):
                before = kept[name]
                # Only a run can tell the columns of a pivot that lists no values, or all that a function gives.
                is_open = any(flow.transforms[each].unknowns() for each in made.keys() & flow.upstream(name))
                best = before if before and not before.inputs and (is_open or not traced.feed.columns) else traced
                kept[name] = best = replace(best, feed=among_assets(flow, best.feed), inputs=inputs)
                cache.remember(self.catalog, flow, name, best)
        for name, each in kept.items():
            if each and each.types:
                columns = tuple(map(Column, each.feed.columns, each.types))
                self.coming[flow.sinks[name].dataset] = Schema(columns)

    def _schema(self, source: Source) -> Schema:
        dataset, known = source.dataset, self.catalog.schemas.recall(source.dataset)
        schema, fault = known and known.schema, TodError(f"The columns of {dataset} are not known.")
        if _holds_files(self.catalog, dataset) and (source.layout or not schema):
            try:
                connection, schema = self.catalog.holder(dataset), None
                # Wording the error for a missing file would list its whole folder.
                if dataset not in self.coming or connection.entry(dataset.path):
                    return connection.describe(source.narrow(self.catalog.scan(dataset)))
            except TodError as error:
                fault = error
        written = (self.coming.get(each) for each in (dataset, *self.library.written_in(dataset)))
        if not (schema := schema or next(filter(None, written), None)):
            raise fault
        return schema.select(source.columns or schema.names, str(dataset))

    def _of_query(self, flow: Flow, name: str, sampled: Mapping[str, Schema]) -> Schema:
        source, fault = flow.sources[name], TodError(f"The columns of its node {name} are not known yet.")
        if source.dataset.connection not in self.unreachable and all(map(self.catalog.schemas.recall, source.datasets)):
            try:
                return described(self.catalog, flow.name, name, source, sampled.get(name))
            except TodError as error:
                self.unreachable |= {source.dataset.connection} if isinstance(error, TransientError) else set()
                fault = error
        if not (found := foreseen(self.catalog, source, self._tables(source))):
            raise fault
        return found[0]

    def _tables(self, source: Source) -> dict[Address, Schema]:
        spellings = ((table, each) for table in source.datasets for each in (table, *self.library.written_in(table)))
        coming = {table: self.coming[each] for table, each in spellings if each in self.coming}
        return last_seen(self.catalog, source, coming)

    def _traced(
        self, flow: Flow, schemas: Mapping[str, Schema], made: Mapping[str, Schema], unknown: dict[str, str]
    ) -> Iterator[tuple[str, Cached]]:
        compiled = compile_flow(flow, schemas, foresee=made.get)
        unknown |= {str(fault.node): fault.at(flow.where) for fault in compiled.faults}
        unknown |= {name: f"The data decides the columns of its node {name}. Run it once." for name in compiled.waiting}
        traced = {
            name: trace_source(self.catalog, source, schema.names, self._tables(source) if source.query else {})
            for name, schema in schemas.items()
            if (source := flow.sources[name])
        }
        for name, node in compiled.nodes.items():
            traced |= trace_node(flow, name, node.steps, {link: traced[link] for link in flow.inputs(name)})
        for name, sink in flow.sinks.items():
            if sink.input not in traced:
                why = " ".join(unknown[each] for each in flow.upstream(name) if each in unknown)
                yield name, Cached(unknown_feed(flow, name, why))
                continue
            rows = compiled.relations[sink.input]
            feed = sink_feed(
                flow, name, traced[sink.input], rows.ordered, self._fit(sink, rows.schema, flow.slice(name))
            )
            yield name, Cached(feed, tuple(column.type for column in rows.schema))

    def _fit(self, sink: Sink, schema: Schema, slice: Slice | None) -> Fit | None:
        if sink.dataset.connection not in self.unreachable:
            try:
                with blaming_plugins():
                    return fit_of(self.catalog, sink, schema, slice=slice)[1]
            except TodError as error:
                self.unreachable |= {sink.dataset.connection} if isinstance(error, TransientError) else set()
        return None


def _holds_files(catalog: Catalog, dataset: Address) -> bool:
    with suppress(TodError):
        return catalog.holder(dataset).holds_files
    return False
