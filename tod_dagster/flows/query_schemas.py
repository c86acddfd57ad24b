"""The columns of a source's query and of its tables, also while the database cannot tell them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.engine.schema import Schema
from tod_dagster.flows.nodes.query_tables import database_of
from tod_dagster.flows.nodes.source import Source
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.saving import digest, save_text

if TYPE_CHECKING:
    from tod_dagster.connections.sql.queries import Query


def query_of(catalog: Catalog, source: Source) -> "Query":
    scan = source.narrow(catalog.scan(source.dataset))
    return database_of(catalog, source.dataset).parsed(str(scan.query), scan.values)


def last_seen(catalog: Catalog, source: Source, coming: Mapping[Address, Schema]) -> dict[Address, Schema]:
    """Of its tables. `coming` has those that flows will write."""
    found = {each: coming[each] for each in source.datasets if each in coming}
    known = filter(None, map(catalog.schemas.recall, source.datasets))
    return found | {each.address: each.schema for each in known if each.schema}


def as_they_are(catalog: Catalog, source: Source) -> dict[Address, Schema]:
    """Of those of its tables that can be reached."""
    with suppress(TodError), database_of(catalog, source.dataset).session() as session:
        return {each: table.schema for each in source.datasets if (table := session.table(each.path))}
    return {}


def foreseen(catalog: Catalog, source: Source, tables: Mapping[Address, Schema]) -> tuple[Schema, bool] | None:
    """Its query's columns, by its text and its tables, and whether their types are sure."""
    from tod_dagster.connections.sql.query_columns import Result

    assert source.named
    named = {written: tables[each] for written, each in source.named.tables.items() if each in tables}
    if not (found := Result(query_of(catalog, source), named).foreseen()):
        return None
    return found[0].select(source.columns or found[0].names, f"The query on {source.dataset}"), found[1]


def described(catalog: Catalog, flow: str, name: str, source: Source, checked: Schema | None) -> Schema:
    """A node's, as a check has just found them, or as they were while it and its tables were the same.

    Asking the database can run the query, which is too much for every look at lineage.
    """
    scan, adapter = source.narrow(catalog.scan(source.dataset)), TypeAdapter(tuple[str, Schema])
    stamp = digest(scan, catalog.place(scan.address.connection), last_seen(catalog, source, {}))
    # Hidden, as a change in the rest of the cache reloads Dagster.
    path = catalog.project.private / "cache" / ".queries" / f"{digest(flow, name)}.json"
    with suppress(OSError, ValidationError):
        before, schema = adapter.validate_json(path.read_bytes())
        if before == stamp and checked in (None, schema):
            return schema
    schema = checked or catalog.holder(scan.address).describe(scan)
    with suppress(OSError):
        save_text(path, adapter.dump_json((stamp, schema)).decode())
    return schema
