"""A dry run: how each dataset of a migration would land."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.structure.parts import Carried, Script
from tod_dagster.connections.writes import Mode
from tod_dagster.flows.masking import copied
from tod_dagster.flows.writing.designs import Carrying, carryings
from tod_dagster.flows.writing.left_out import commented
from tod_dagster.flows.writing.modes import fit_of
from tod_dagster.flows.writing.staging import view_notice
from tod_dagster.flows.writing.views import as_whole
from tod_dagster.project.errors import TodError, unquoted
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.project.messages import Message

if TYPE_CHECKING:
    from tod_dagster.actions.migrate.plan import Copy, Plan


@dataclass(frozen=True)
class ColumnMapping:
    name: str
    type: str
    source_type: str
    """As the source names it."""
    target_name: str
    target_type: str
    is_masked: bool


@dataclass(frozen=True)
class Forecast(WithParts):
    source: str
    target: str
    mode: Mode
    key: list[str]
    cursor: str | None
    columns: list[ColumnMapping]
    notices: list[Said]
    error: Said | None
    structure: list[Carried] = field(default_factory=list)
    """The run may leave out more: a view that its rows disprove, or what the target refuses."""
    ddl: Script = field(default_factory=Script)


def sketch(copy: "Copy") -> Forecast:
    """What is known without reading the source."""
    sink = copy.sink
    return Forecast(str(copy.source), str(sink.dataset), sink.mode, list(sink.key or ()), sink.cursor, [], [], None)


def forecasts(catalog: Catalog, planned: "Plan") -> Iterator[Forecast]:
    targets = {copy.sink.dataset for copy in planned.copies}
    carried = carryings(catalog, [copy.flow for copy in planned.copies], targets, planned.migration.sources)
    for copy in planned.copies:
        yield _forecast(
            catalog, copy, carried.get(copy.sink.dataset, Carrying()), unquoted if planned.migration.masks else str
        )


def _forecast(catalog: Catalog, copy: "Copy", carrying: Carrying, told: Callable[[str], str]) -> Forecast:
    sink, bare = copy.sink, sketch(copy)
    if (read := copied(copy.flow, sink)) is None:
        return replace(bare, notices=[f"The flow {copy.flow.name} does more than copy, so its columns are not shown."])
    if carrying.fault:
        return replace(bare, error=carrying.fault)
    source = read.source
    try:
        scan = replace(source.narrow(catalog.scan(source.dataset)), bound_for=catalog.holder(sink.dataset).kind)
        rows = catalog.read(scan, limit=0)
        rows.close()
        asked = as_whole(sink) if carrying.design and carrying.design.is_view else sink
        rows.schema.select(read.masked, str(source.dataset))
        schema = rows.schema.select([name for name in rows.schema.names if name not in read.dropped], "")
        write, fit = fit_of(catalog, asked, schema, design=carrying.design)
        parts, ddl = catalog.holder(sink.dataset).foresee(write, fit)
    except TodError as error:
        notice = view_notice(catalog, source.dataset, sink.dataset)
        return replace(bare, notices=[notice]) if notice else replace(bare, error=told(str(error)))
    columns = [
        ColumnMapping(
            each.source.name,
            each.source.type,
            each.source.native.type if each.source.native else each.source.type,
            each.stored.name,
            each.declared,
            each.source.name in read.masked,
        )
        for each in fit.landings
    ]
    notices, structure = (
        [*map(told, rows.notices), *fit.notices, *carrying.gains.notices],
        [each.carried for each in parts],
    )
    return replace(bare, columns=columns, notices=notices, structure=structure, ddl=ddl)


def script_of(foreseen: Sequence[Forecast]) -> str:
    """Tables first, then what links them, then views. What is left out stands in comments."""
    tables = []
    for each in foreseen:
        left = (
            Message(f"Left out: {own.kind} {own.name}. ", own.reason)
            for own in each.structure
            if own.outcome == "left out"
        )
        tables.append(
            commented("\n".join((each.target, *left))) + "".join(f"{sql.rstrip(';')};\n" for sql in each.ddl.own)
        )
    late = sorted(foreseen, key=lambda each: any(own.kind == "view" for own in each.structure))
    return "\n".join([*tables, *(f"{sql.rstrip(';')};" for each in late for sql in each.ddl.late)])
