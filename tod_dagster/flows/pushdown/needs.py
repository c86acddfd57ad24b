"""What a flow needs of each of its outputs, found from its sinks upwards."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from tod_dagster.engine.algebra.binder import Binder
from tod_dagster.engine.algebra.needs import Need, everything, needs_of
from tod_dagster.engine.algebra.tree import Unlisted
from tod_dagster.engine.scan import Scan, Test, Tests
from tod_dagster.engine.schema import Schema
from tod_dagster.flows.compiler.compiling import CompiledFlow
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.nodes.base import Computed


@dataclass(frozen=True)
class Needed:
    schema: Schema
    """With all the columns."""
    unused: tuple[str, ...]
    tests: Tests = ()

    def of(self, scan: Scan) -> Scan:
        return replace(scan, unused=self.unused, tests=self.tests)

    def around(self, found: Schema) -> Schema:
        """The columns that were found, and the unused ones. One that has gone meanwhile must not pass for NULL."""
        return self.schema.without(set(self.schema.names) - {*found.names, *self.unused})


def needed_in(flow: Flow, compiled: CompiledFlow, tables: Collection[str], binder: Binder) -> dict[str, Needed]:
    """By link, for these sources and the outputs below them. A node that is not compiled needs all that it is given."""
    below = set(tables)
    for name in flow.used:
        below.update([name] if any(flow.outputs[link].node in below for link in flow.inputs(name)) else ())
    schemas = {link: each.schema for link, each in compiled.relations.items()}
    schemas |= {step.name: step.schema for node in compiled.nodes.values() for step in node.steps}
    needs: dict[str, Need] = {}

    def add(name: str, need: Need) -> None:
        needs[name] = needs[name] | need if name in needs else need

    def ask(sql: str, reads: Collection[str], need: Need) -> None:
        for name in reads:
            binder.declare(name, schemas[name])
        try:
            found = [(str(name), own) for name, own in needs_of(binder.bound(sql), need)]
        except Unlisted:
            found = [(name, everything(len(schemas[name]))) for name in reads]
        for each in found:
            add(*each)

    for name in (each for each in reversed(flow.used) if each in below):
        if name not in compiled.nodes or isinstance(flow.nodes[name], Computed):
            for link in schemas.keys() & flow.inputs(name):
                add(link, everything(len(schemas[link])))
            continue
        node = compiled.nodes[name]
        counted = [(each.rows, each.where, each.example) for each in node.tallies]
        for rows, where, shown in (*counted, *((each.rows, each.where, "1") for each in node.provisos)):
            ask(f"SELECT {shown}, {where} FROM {rows.sql}", [rows.name], everything(2))
        for step in reversed(node.steps):
            if step.name in needs:
                ask(step.sql, step.reads, needs[step.name])
    for name in (each for each in tables if each in schemas and flow.sources[each].is_ordered):
        # Its order may be by any of them.
        add(name, Need(everything(len(schemas[name])).columns, needs[name].tests if name in needs else frozenset()))
    if compiled.faults:
        # The flow may fit the types that only all rows give, as where one 2 makes numbers of MySQL's truth values.
        needs = {name: Need(each.columns) for name, each in needs.items()}
    links = (link for link in compiled.relations if flow.outputs[link].node in below)
    return {link: _by_name(schemas[link], needs.get(link, Need(frozenset()))) for link in links}


def _by_name(schema: Schema, need: Need) -> Needed:
    """Rows that are only counted still need a column."""
    names, used = schema.names, need.columns or {0}
    tests = (tuple(sorted(Test(names[each.column], *each[1:]) for each in group)) for group in need.tests)
    return Needed(schema, tuple(name for at, name in enumerate(names) if at not in used), tuple(sorted(tests)))
