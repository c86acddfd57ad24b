"""A source's columns in terms of its dataset's, through its `where` and the dataset's `selection`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.sql.database import Database
from tod_dagster.engine.column_lineage import trace_select
from tod_dagster.engine.column_lineage.uses import Field, Traced, Use, merged, through
from tod_dagster.engine.parameters import bound
from tod_dagster.engine.scan import QUERY, Scan
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.sql.quoting import quoted
from tod_dagster.flows.nodes.query_tables import database_of
from tod_dagster.flows.nodes.source import Source
from tod_dagster.flows.query_schemas import as_they_are, last_seen, query_of
from tod_dagster.layouts.stacking import selection_sql
from tod_dagster.project.address import Address, Names
from tod_dagster.project.errors import TodError


def trace_source(
    catalog: Catalog, source: Source, names: Sequence[str], coming: Mapping[Address, Schema] = {}
) -> Traced:
    """`names` are the columns that it gives. `coming` has the tables that flows will write, for a query."""
    scan = replace(source.narrow(catalog.scan(source.dataset)), columns=None, where=None)
    # Only names are wanted, and finding types could run the whole query.
    scan = replace(scan, where="1 = 0") if source.query else scan
    selection = scan.settings.get("selection")
    every = _names(catalog, scan) if source.columns and (source.where or source.query or selection) else names
    table = Traced.table(str(source.dataset), every or names)
    if source.query:
        table = _queried(catalog, source, every, last_seen(catalog, source, coming) | as_they_are(catalog, source))
        every = every or names
    elif selection:
        table = _selected(catalog, scan, table, every, is_saved="selection" not in source.layout)
    elif source.layout:
        table = _reread(catalog, source, table)
    if source.where:
        table = replace(table, rows=merged(table.rows, _chosen(catalog, source, table, is_whole=bool(every))))
    fields = {field.name: field for field in table.fields}
    return replace(table, fields=tuple(fields.get(name) or Field(name, table.values) for name in names))


def _queried(catalog: Catalog, source: Source, names: Sequence[str] | None, known: Mapping[Address, Schema]) -> Traced:
    def find(written: Names) -> Traced:
        if not (table := source.named and source.named.tables.get(written)):
            doubt = f"It reads {'.'.join(written)}, which is no dataset of {source.dataset.connection}."
            return Traced((Field(None, (), is_many=True),), unresolved=(doubt,))
        return Traced.table(str(table), known[table].names if table in known else None)

    return query_of(catalog, source).traced(find, names)


def _names(catalog: Catalog, scan: Scan) -> list[str] | None:
    try:
        return catalog.holder(scan.address).describe(scan).names
    except TodError:
        known = catalog.schemas.recall(scan.address)
        return known.schema.names if known and known.schema else None


def _selected(catalog: Catalog, scan: Scan, table: Traced, names: Sequence[str] | None, is_saved: bool) -> Traced:
    """A saved selection's result is the dataset as the catalog shows it, so the file's own columns lie behind those."""
    file = Traced.table(
        str(scan.address), _names(catalog, replace(scan, settings={**scan.settings, "selection": None}))
    )
    traced = trace_select(selection_sql(str(scan.settings["selection"])), "duckdb", lambda _: file, names)
    if not (is_saved and names):
        return traced
    fields = []
    for shown, made in zip(table.fields, traced.fields, strict=True):
        behind = (use for use in made.uses if use not in shown.uses)
        fields.append(Field(shown.name, merged(shown.uses, through(behind, "indirect"))))
    return replace(traced, fields=tuple(fields))


def _reread(catalog: Catalog, source: Source, table: Traced) -> Traced:
    """Settings of its own can cut a file into other columns than the catalog shows."""
    known = catalog.schemas.recall(source.dataset)
    if not (known and known.schema):
        return table
    anything = Use(str(source.dataset), None, "computed", ("layout",), unresolved=True)
    shown = set(known.schema.names)
    fields = (each if each.name in shown else each._replace(uses=(*each.uses, anything)) for each in table.fields)
    return replace(table, fields=tuple(fields))


def _chosen(catalog: Catalog, source: Source, table: Traced, is_whole: bool) -> tuple[Use, ...]:
    """In a database, the condition may read other tables."""
    address, where = source.dataset, str(source.where)
    if source.query:
        database = database_of(catalog, address)
        address = database.address((*database.home(address.path), QUERY))

    def find(parts: tuple[str, ...]) -> Traced:
        other = Address(address.connection, (*address.path[: -len(parts)], *parts)[-len(address.path) :])
        if other == address:
            return table
        known = catalog.schemas.recall(other)
        return Traced.table(str(other), known.schema.names if known and known.schema else None)

    if not is_whole:
        return (Use(str(address), None, "indirect", (where,), unresolved=True),)
    from sqlglot import exp

    dialect = _dialect(catalog, address)
    name = exp.to_identifier(address.name, quoted=True).sql(dialect) if dialect else quoted(address.name)
    condition = where
    with suppress(TodError):  # Reading the source says so.
        condition = bound(where, source.narrow(Scan(address)).values, dialect)
    traced = trace_select(f"SELECT 1 FROM {name} WHERE ({condition}\n)", dialect, find)
    uses = (use._replace(said=()) for use in merged(traced.rows, traced.values))
    return through(uses, "indirect", where.strip())


def _dialect(catalog: Catalog, address: Address) -> str | None:
    try:
        connection = catalog.holder(address)
        if not isinstance(connection, Database):
            return "duckdb"
        with connection.session() as session:
            return session.dialect
    except TodError:
        return None
