"""The datasets that a source's query names, from its text and its connection's settings. No server is asked."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from tod_dagster.engine.parameters import Values
from tod_dagster.project.address import Address, Names
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project

if TYPE_CHECKING:
    from tod_dagster.catalog.catalog import Catalog
    from tod_dagster.connections.sql.database import Database
    from tod_dagster.connections.sql.session import Naming


@dataclass(frozen=True)
class Named:
    container: Address
    """The source's dataset, or the schema of one that is a table."""
    tables: Mapping[Names, Address]
    """By their names as the query writes them."""
    assets: Mapping[Address, Address]
    """Each of those under the source's address as it is written, with its parameters."""
    is_ordered: bool
    dialect: str
    naming: "Naming"

    def is_same(self, table: Address, other: Address) -> bool:
        return table.connection == other.connection and self.naming.path(table.path) == self.naming.path(other.path)

    @property
    def datasets(self) -> tuple[Address, ...]:
        return tuple(self.assets)


def named_by(project: Project, dataset: Address, template: Address | None, text: str, values: Values) -> Named:
    from tod_dagster.catalog.catalog import Catalog

    catalog = Catalog(project)
    database = database_of(catalog, dataset)
    if len(dataset.path) > database.depth:
        raise TodError(f"{dataset} is no place for a query. Give the dataset as {database.shape()}.")
    query, depth = database.parsed(text, values), database.depth - 1

    @cache
    def catalogued() -> dict[Names, Address]:
        known = (each.address for each in catalog.schemas.recall_all(database.name))
        return {database.stored_path(each.path): each for each in reversed(list(known))}

    def spelled(path: Names) -> Address:
        """As the catalog has it, where the database takes other spellings too."""
        address, is_lenient = database.address(path), database.naming.blind_tables or database.naming.upper_case
        if not is_lenient or catalog.schemas.recall(address):
            return address
        return catalogued().get(database.stored_path(path), address)

    tables, assets = {}, dict[Address, Address]()
    for each in query.references:
        if path := database.path_in(dataset.path[:depth], each):
            address = tables[each.written] = spelled(path)
            # One parameter may hold both a database and its schema.
            written = template and len(template.path) == len(dataset.path) and template.path[:depth]
            asset = spelled(database.path_in(written, each) or path) if written else address
            assets[address] = assets.get(address, asset) if asset == address else asset
    return Named(
        database.address(dataset.path[:depth]), tables, assets, query.is_ordered, query.dialect, database.naming
    )


def database_of(catalog: "Catalog", dataset: Address) -> "Database":
    from tod_dagster.connections.sql.database import Database

    if isinstance(holder := catalog.holder(dataset), Database):
        return holder
    raise TodError(
        f"a query is for a database, and {holder.name} holds files. Put a node of type sql after the source."
    )
