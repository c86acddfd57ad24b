"""How a flow's work is divided between DuckDB and its databases. A check and a run both ask this."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.sql.warehouse import Warehouse
from tod_dagster.connections.structure.model import Design
from tod_dagster.engine.algebra.binder import Binder, binder
from tod_dagster.engine.algebra.remote import Part, Remote
from tod_dagster.engine.algebra.tree import Unlisted
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.slice import Slice
from tod_dagster.flows.compiler.compiling import CompiledFlow, compile_flow
from tod_dagster.flows.execute_node import Placement
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.in_place import lies_here
from tod_dagster.flows.masking import copied
from tod_dagster.flows.nodes.base import Computed
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.pushdown.needs import Needed, needed_in
from tod_dagster.flows.pushdown.sending import Sender
from tod_dagster.flows.writing.modes import fit_of
from tod_dagster.project.errors import TodError, listed

_PROSE = re.compile(r"(an?|the|this|that|its?|such|only|column|comparing) ")


@dataclass(frozen=True)
class Division:
    needed: Mapping[str, Needed] = field(default_factory=dict)
    """By link, for the tables and all below them."""
    placements: Mapping[str, Placement] = field(default_factory=dict)
    """By node, under `engine: database`."""

    def sends(self, node: str) -> bool:
        return node in self.placements and self.placements[node].connection is not None


def tables_of(catalog: Catalog, flow: Flow) -> list[str]:
    """The sources that can leave some of their data unread. A copy needs all of it."""
    found = []
    if flow.engine == "database" or not all(copied(flow, sink) for sink in flow.sinks.values()):
        for name in (each for each in flow.used if each in flow.sources):
            with suppress(TodError, OSError):  # Its own turn says what is wrong.
                holder, scan = catalog.holder(flow.sources[name].dataset), scan_of(catalog, flow, name)
                found += [name] * (not lies_here(catalog, scan) and holder.reads_by_column(scan))
    return found


def division_of(catalog: Catalog, flow: Flow, tables: Collection[str], files: Mapping[str, Schema]) -> Division:
    """For a run, which has pinned the other sources, so that their columns are final."""
    schemas = dict(files)
    for name in tables:
        with suppress(TodError, OSError):
            schemas[name] = catalog.holder(flow.sources[name].dataset).outline(scan_of(catalog, flow, name))
    return divide(catalog, flow, compile_flow(flow, schemas), tables)


def divide(
    catalog: Catalog, flow: Flow, compiled: CompiledFlow, tables: Collection[str], unwritten: Collection[str] = ()
) -> Division:
    """`unwritten` has the sources that an earlier flow is still to make."""
    with binder() as binding:
        needed = {} if flow.keep_inputs else needed_in(flow, compiled, tables, binding)
        if flow.engine != "database":
            return Division(needed)
        placing = _Placing(catalog, flow, compiled, needed, unwritten, binding)
        placements = {name: placing.place(name) for name in flow.used}
    for name in flow.sources.keys() & placements.keys():
        readers = (each for each in flow.used if name in flow.inputs(each))
        if placements[name].connection and not any(placements[each].connection for each in readers):
            placements[name] = Placement(None, "The nodes below it need its rows.")
    return Division(needed, placements)


def staying(reason: Unlisted) -> Placement:
    """A function keeps its own spelling."""
    text = str(reason)
    return Placement(None, f"{text[0].upper() + text[1:] if _PROSE.match(text) else text}.")


def check_sink(catalog: Catalog, sink: Sink, remote: Remote, slice: Slice | None, design: Design | None = None) -> None:
    """That its database can write these rows without tod. It may raise `Unlisted`."""
    if sink.dataset.connection != remote.connection:
        raise Unlisted(f"its target is not in {remote.connection}")
    if sink.mode == "history" or sink.changes == "log":
        raise Unlisted("tod itself finds the changes for a history, and those that a log names")
    warehouse = warehouse_of(catalog, remote.connection)
    fit = fit_of(catalog, sink, remote.schema, True, design, slice, is_resident=True)[1]
    if sink.mode == "mirror" and not fit.key:
        raise Unlisted("tod itself finds the changes for a mirror without a key")
    for landing in fit.landings:
        warehouse.check_landing(landing)


def warehouse_of(catalog: Catalog, connection: str) -> Warehouse:
    if not (found := catalog.connection(connection).warehouse()):
        raise Unlisted("only PostgreSQL and Snowflake run nodes")
    return found


def scan_of(catalog: Catalog, flow: Flow, name: str) -> Scan:
    """For a source that stays in its database. A plain copy keeps each value's spelling there too."""
    source = flow.sources[name]
    scan = source.narrow(catalog.scan(source.dataset))
    return replace(scan, bound_for=catalog.holder(source.dataset).kind) if flow.is_plain_copy(name) else scan


@dataclass
class _Placing:
    catalog: Catalog
    flow: Flow
    compiled: CompiledFlow
    needed: Mapping[str, Needed]
    unwritten: Collection[str]
    binder: Binder
    remotes: dict[str, Remote] = field(default_factory=dict)

    def place(self, name: str) -> Placement:
        try:
            return self._source(name) if name in self.flow.sources else self._below(name)
        except Unlisted as reason:
            return staying(reason)
        except TodError:  # The node's own turn says what is wrong.
            return Placement(None, "It has a fault.")

    def _sender(self, connection: str) -> Sender:
        return Sender(self.flow, warehouse_of(self.catalog, connection), lambda remote: Part("", ""))

    def _source(self, name: str) -> Placement:
        sender = self._sender(connection := self.flow.sources[name].dataset.connection)
        if self.flow.keep_inputs:
            raise Unlisted("the flow keeps its inputs")
        if self.flow.sources[name].is_ordered:
            raise Unlisted("the order of its query would be lost in a larger one. Use a sort node")
        if name not in self.needed:
            raise Unlisted("its columns are not known yet")
        scan, schema = self.needed[name].of(scan_of(self.catalog, self.flow, name)), self.needed[name].schema
        self.remotes[name] = sender.source(name, scan, schema, name not in self.unwritten)
        return Placement(connection, "Its rows stay there.")

    def _below(self, name: str) -> Placement:
        flow, node, links = self.flow, self.flow.nodes[name], self.flow.inputs(name)
        if isinstance(node, Computed):
            raise Unlisted("its rows are not made by SQL")
        if local := [link for link in links if link not in self.remotes]:
            raise Unlisted(f"the rows of {listed(local)} are not in a database")
        given = {link: self.remotes[link] for link in links}
        connection, *others = dict.fromkeys(each.connection for each in given.values())
        if others:
            raise Unlisted(f"its inputs are in {connection} and in {listed(others)}")
        if isinstance(node, Sink):
            check_sink(self.catalog, node, given[node.input], flow.slice(name))
            return Placement(connection, "Its rows are written and verified there.")
        if name not in self.compiled.nodes:
            raise Unlisted("its columns are not known before its rows are")
        self.remotes |= self._sender(connection).node(name, self.compiled.nodes[name], given, self.binder).outputs
        return Placement(connection, "All that it does is on the list.")
