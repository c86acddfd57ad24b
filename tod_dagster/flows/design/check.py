"""One flow, saved or not, checked against the real schemas. No dataset is written."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.own_assets import recall_own
from tod_dagster.engine.budget import OverBudget
from tod_dagster.engine.schema import Schema
from tod_dagster.flows.compiler.compiling import CompiledNode, compile_flow
from tod_dagster.flows.design.preview import preview_node
from tod_dagster.flows.examples import NoFiles, example
from tod_dagster.flows.execute_node import Placement
from tod_dagster.flows.faults import Fault, Remark, blaming
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.library import Library
from tod_dagster.flows.masking import copied
from tod_dagster.flows.nodes.source import Source
from tod_dagster.flows.pushdown.division import divide, tables_of
from tod_dagster.flows.query_schemas import as_they_are, foreseen
from tod_dagster.flows.writing.designs import Carrying, carryings
from tod_dagster.flows.writing.modes import fit_of
from tod_dagster.flows.writing.staging import view_notice
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.registry import blaming_plugins


@dataclass
class Checked:
    faults: list[Remark] = field(default_factory=list)
    notices: list[Remark] = field(default_factory=list)
    schemas: dict[str, Schema] = field(default_factory=dict)
    """The columns of each output, by link, as far as they are known."""
    targets: dict[Address, Schema] = field(default_factory=dict)
    """The columns that its sinks would write."""
    placements: Mapping[str, Placement] = field(default_factory=dict)
    """Under `engine: database`, where each node would run."""

    @contextmanager
    def about(self, node: str) -> Iterator[None]:
        try:
            with blaming_plugins():
                yield
        except TodError as error:
            self.faults.append(Remark(str(error), node))


def check_flow(
    catalog: Catalog, library: Library, flow: Flow, coming: dict[Address, Schema], reuse: bool = False
) -> Checked:
    """`coming` has the schemas of targets that earlier flows will write. For `reuse`, see `preview_node`."""
    checked, unwritten, own = Checked(list(flow.faults)), set(), recall_own(catalog.project)
    _check_links(flow, checked)
    try:
        flow = example(catalog, flow)
    except TodError as error:
        remark = error.remark if isinstance(error, Fault) else Remark(str(error))
        (checked.notices if isinstance(error, NoFiles) else checked.faults).append(remark)
        return checked
    checked.faults += [each for each in flow.faults if each not in checked.faults]
    for name, source in flow.sources.items():
        with checked.about(name):
            connection = catalog.holder(source.dataset)
            if source.query and (awaited := _awaited(catalog, library, flow, source, coming)):
                unwritten.add(name)
                made = "; ".join(f"{listed(makers)} has made {table}" for table, makers in awaited.items())
                checked.notices.append(Remark(f"the database checks it once {made}.", name, "query"))
                to_come = {
                    own: coming[each] for own in awaited for each in (own, *library.written_in(own)) if each in coming
                }
                found = foreseen(catalog, source, as_they_are(catalog, source) | to_come)
                checked.schemas |= {name: found[0]} if found and found[1] else {}
                continue
            is_written = library.written_in(flow.asset(source.dataset)) or source.dataset in coming
            if is_written and not source.query and connection.entry(source.dataset.path) is None:
                unwritten.add(name)
                if schema := coming.get(source.dataset):
                    checked.schemas[name] = schema.select(source.columns or schema.names, str(source.dataset))
                continue
            if (makers := own.makers(source.dataset)) and connection.entry(source.dataset.fixed.path) is None:
                checked.notices.append(Remark(f"it is checked once {listed(makers)} has made {source.dataset}.", name))
                unwritten.add(name)
                continue
            checked.schemas[name] = connection.describe(source.narrow(catalog.scan(source.dataset)))
            catalog.restudy(*source.datasets)

    def foresee(name: str) -> Schema | None:
        return None if unwritten.intersection(flow.upstream(name)) else _sampled(catalog, flow, name, reuse)

    compiled = compile_flow(flow, checked.schemas, confirm=partial(_confirm, catalog, flow), foresee=foresee)
    checked.schemas = {link: relation.schema for link, relation in compiled.relations.items()}
    checked.faults += compiled.faults
    if flow.engine == "database":
        checked.placements = divide(catalog, flow, compiled, tables_of(catalog, flow), unwritten).placements
    checked.notices += [notice for node in compiled.nodes.values() for notice in node.notices]
    for name in compiled.waiting:
        message = "the data decides this, so the node and those below it are checked only in a preview or a run."
        checked.notices.append(Remark(message, name, flow.transforms[name].unknowns()[0]))
    for name, sink in flow.sinks.items():
        if sink.input in checked.schemas:
            with checked.about(name):
                if sink.mode == "create" and catalog.holder(sink.dataset).entry(sink.dataset.path):
                    checked.notices.append(Remark(f"{sink.dataset} exists, so create would fail.", name))
                    continue
                if (read := copied(flow, sink)) and view_notice(catalog, read.source.dataset, sink.dataset):
                    continue
                fitted = partial(fit_of, catalog, sink, checked.schemas[sink.input], slice=flow.slice(name))
                _, fit = fitted()
                if catalog.holder(sink.dataset).reshapes(fit):
                    # The source's structure, which is costly to read, may call for the types that the target has.
                    carrying = carryings(catalog, [flow], [sink.dataset], ()).get(sink.dataset, Carrying())
                    _, fit = fitted(design=carrying.design)
                checked.targets[sink.dataset] = fit.schema
                checked.notices += [Remark(notice, name) for notice in fit.notices]
                catalog.restudy(sink.dataset)
    return checked


def _awaited(
    catalog: Catalog, library: Library, flow: Flow, source: Source, coming: Collection[Address]
) -> dict[Address, list[str]]:
    """The tables of a query that are not there yet, each with what will make it."""
    awaited, own, connection = {}, recall_own(catalog.project), catalog.holder(source.dataset)
    for table in (each for each in source.datasets if connection.entry(each.path) is None):
        writers = (name for each in library.written_in(flow.asset(table)) for name in library.writers[each])
        awaited[table] = [*dict.fromkeys(writers), *own.makers(table)] or ["an earlier flow"] * (table in coming)
        if not awaited[table]:
            raise connection.missing(table.path)
    return awaited


def _sampled(catalog: Catalog, flow: Flow, name: str, reuse: bool) -> Schema:
    with blaming(name):
        return preview_node(catalog, flow, name, 0, reuse=reuse).schema


def _confirm(catalog: Catalog, flow: Flow, name: str, node: CompiledNode) -> None:
    """Only rows can tell a mismatch from a column without values, so the samples decide."""
    if node.provisos:
        faults = [each.fault for each in node.provisos]
        try:
            preview_node(catalog, flow, name, 0, reuse=True)
        except TodError as error:
            if isinstance(error, OverBudget) or isinstance(error.__context__, OverBudget):
                raise Fault(error.remark if isinstance(error, Fault) else Remark(str(error), name)) from None
            shown = error.remark if isinstance(error, Fault) and error.remark.node == name else faults[0]
            raise Fault(shown) from None


def _check_links(flow: Flow, checked: Checked) -> None:
    if flow.is_unfinished:
        checked.notices.append(Remark("the flow is unfinished, as it writes nothing. Add a node of type sink."))
    elif not flow.unsound:
        read = {flow.outputs[link].node for link in flow.readers(flow.nodes)}
        loose = (name for name in flow.nodes if name not in read and name not in flow.sinks)
        checked.faults += [Remark("nothing takes its rows. Link it to a sink, or remove it.", name) for name in loose]
