"""Where SQL Server's statements are not the standard's."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import sqlalchemy as sa

from tod_dagster.connections.generic.session import GenericSession
from tod_dagster.connections.policies import Policies, uses
from tod_dagster.connections.sql.session import Table
from tod_dagster.engine.fit import Fit, Landing
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Column, Native, Schema
from tod_dagster.engine.types import TEXT
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError

if TYPE_CHECKING:
    from tod_dagster.connections.sql.queries import Query
    from tod_dagster.connections.sql.query_columns import Result

_EXACT_COLLATION = "Latin1_General_100_BIN2"
_BUILT_IN_SCHEMAS = (
    *("sys", "guest", "db_owner", "db_accessadmin", "db_securityadmin", "db_ddladmin", "db_backupoperator"),
    *("db_datareader", "db_datawriter", "db_denydatareader", "db_denydatawriter"),
)
_TIMES = ("DATE", "TIME", "SMALLDATETIME")
_USUAL_SRIDS = {"GEOGRAPHY": 4326, "GEOMETRY": 0}
"""What a shape's text means when it names none."""
_VARIANT_STYLES = {
    "'float', 'real'": ("FLOAT", 3),
    "'money', 'smallmoney'": ("MONEY", 2),
    "'datetime', 'smalldatetime'": ("DATETIME", 121),
    "'datetime2'": ("DATETIME2", 121),
    "'datetimeoffset'": ("DATETIMEOFFSET", 121),
    "'date'": ("DATE", 121),
    "'time'": ("TIME", 121),
    "'binary', 'varbinary'": ("VARBINARY(8000)", 1),
}
"""For what a sql_variant can hold, the type and the style of CONVERT that give all of it."""


class SQLServerSession(GenericSession):
    held = ("#tod_incoming",)

    def literal(self, text: str) -> str:
        return f"N{super().literal(_inlined(text))}"

    def compare(self, column: Column, operator: str, value: str) -> str:
        if column.type == "TIMESTAMP":
            # Left to itself, the text would take the column's type, and datetime refuses a fourth digit.
            moment = f"CAST({self.literal(value)} AS DATETIME2)"
            # A datetime that prints as .007 is .00667, and equals only another datetime.
            moment = f"CAST({moment} AS DATETIME)" if self.declared(column) == "DATETIME" else moment
            return f"{self.quote(column.name)} {operator} {moment}"
        return super().compare(column, operator, value)

    def limited(self, select: str, limit: int) -> str:
        return select.replace("SELECT ", f"SELECT TOP {limit} ", 1)

    def keeping_order(self, select: str, query: "Query") -> str:
        """A subquery may have an order only with a limit."""
        return select if query.is_cut else f"{select} OFFSET 0 ROWS"

    def sort_key(self, column: str, descends: bool, nulls_first: bool) -> str:
        return column + " DESC" * descends

    def result(self, select: str, result: "Result") -> list[Column]:
        if result.query.tree.ctes:
            raise TodError("SQL Server takes no WITH inside another statement. Write subqueries, or read a view.")
        return super().result(select, result)

    def children(self, path: Names) -> list[tuple[str, str]]:
        return [child for child in super().children(path) if path or child[0] not in _BUILT_IN_SCHEMAS]

    def table(self, path: Names) -> Table | None:
        table = super().table(path)
        return table and replace(table, schema=self.with_shapes(table))

    def with_shapes(self, table: Table) -> Schema:
        """SQLAlchemy knows neither geography nor geometry."""
        if all(map(self.declared, table.schema)):
            return table.schema
        named = self.execute(
            f"SELECT name, UPPER(TYPE_NAME(user_type_id)) FROM sys.columns WHERE {self._of(table.path)}"
        )
        shapes = {name: Native(self._kind, declared) for name, declared in named if declared in _USUAL_SRIDS}
        columns = tuple(replace(each, native=shapes.get(each.name, each.native)) for each in table.schema)
        return replace(table.schema, columns=columns)

    def policies(self, scan: Scan) -> Policies:
        masked = self.execute(
            "IF OBJECT_ID('sys.masked_columns') IS NOT NULL SELECT name FROM sys.masked_columns "
            f"WHERE {self._of(scan.address.path)} AND HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK') = 0"
        )
        return replace(super().policies(scan), masked=[name for (name,) in masked if uses(scan, name)])

    def settle(self, scan: Scan, schema: Schema, source: str, prove: bool) -> tuple[Schema, list[str]]:
        schema, notices = super().settle(scan, schema, source, prove)
        variants = (each.name for each in schema if self.declared(each) == "SQL_VARIANT")
        notices += [f"Column {name} is read as exact text, without each value's own type." for name in variants]
        return schema, notices

    def selected(self, column: Column) -> str:
        name, declared = self.quote(column.name), self.declared(column)
        if pa.types.is_temporal(column.arrow) or (column.arrow == pa.string() and declared.startswith(_TIMES)):
            return f"CONVERT(NVARCHAR(40), {name}, 121)"
        if declared in _USUAL_SRIDS:
            srid = f"CASE WHEN {name}.STSrid <> {_USUAL_SRIDS[declared]} THEN CONCAT(N'SRID=', {name}.STSrid, N';')"
            return f"{srid} ELSE N'' END + {name}.AsTextZM()"
        if declared == "SQL_VARIANT" and column.type == TEXT:
            held = f"CAST(SQL_VARIANT_PROPERTY({name}, 'BaseType') AS NVARCHAR(128))"
            cases = " ".join(
                f"WHEN {held} IN ({names}) THEN CONVERT(NVARCHAR(max), CAST({name} AS {wide}), {style})"
                for names, (wide, style) in _VARIANT_STYLES.items()
            )
            return f"CASE {cases} ELSE {super().selected(column)} END"
        return super().selected(column)

    def new_landing(self, column: Column) -> Landing:
        landing = super().new_landing(column)
        # Their text says more than the server would take back: another SRID, or a number that is no string.
        if landing.declared in (*_USUAL_SRIDS, "SQL_VARIANT"):
            return replace(landing, declared=self.traits.types[TEXT])
        # Here timestamp is a row's version number, which no one can write.
        return replace(landing, declared="BINARY(8)") if landing.declared in ("TIMESTAMP", "ROWVERSION") else landing

    def create_table(self, path: Names, fit: Fit) -> None:
        # The usual collation would take ab and AB for one key.
        landings = tuple(
            replace(each, declared=f"{each.declared} COLLATE {_EXACT_COLLATION}")
            if each.stored.name in fit.key and each.declared.startswith(("NVARCHAR", "NCHAR"))
            else each
            for each in fit.landings
        )
        # Whether a column that says nothing takes NULL is a setting of the session.
        landings = tuple(replace(each, declared=each.declared + " NULL" * each.stored.nullable) for each in landings)
        super().create_table(path, replace(fit, landings=landings))

    def add_column(self, path: Names, name: str, declared: str) -> None:
        self.execute(f"ALTER TABLE {self.name(path)} ADD {self.quote(name)} {declared} NULL")

    def alter_column(self, path: Names, held: Column, declared: str) -> None:
        # ALTER COLUMN forgets the collation and NOT NULL, unless told again.
        ((collation,),) = self.execute(
            f"SELECT collation_name FROM sys.columns WHERE {self._of(path)} AND name = {self.literal(held.name)}"
        )
        rest = f"{f' COLLATE {collation}' if collation else ''} {'NULL' if held.nullable else 'NOT NULL'}"
        self.execute(f"ALTER TABLE {self.name(path)} ALTER COLUMN {self.quote(held.name)} {declared}{rest}")

    def relax(self, path: Names, held: Column) -> None:
        assert held.native
        self.alter_column(path, replace(held, nullable=True), held.native.type)

    def rename(self, table: Table, name: str) -> None:
        self.execute(f"EXEC sp_rename {self.literal(self.name(table.path))}, {self.literal(name)}")

    def make_temporary(self, name: str, columns: str, source: str) -> None:
        # Since the source is a join, the copy has no IDENTITY.
        self.execute(f"SELECT {columns} INTO {name} FROM {source}")

    def parameter(self, key: str, column: Column) -> sa.ColumnElement[Any]:
        parameter = super().parameter(key, column)
        if pa.types.is_binary(column.arrow):
            # Drivers take some bytes, and a NULL, for text, which the server will not turn into bytes unasked.
            text = sa.func.CONVERT(sa.literal_column("VARCHAR(max)"), parameter)
            return sa.func.CONVERT(sa.literal_column("VARBINARY(max)"), text, sa.literal_column("2"))
        return parameter

    def sent(self, array: pa.Array, column: Column) -> list[Any]:
        sent = super().sent(array, column)
        if pa.types.is_binary(array.type):
            return [None if each is None else each.hex() for each in sent]
        # pymssql writes its parameters into the statement.
        is_inlined = array.type == pa.string() and self.driver.dialect.driver == "pymssql"
        return [each and _inlined(each) for each in sent] if is_inlined else sent

    def load(self, table: str, rows: Rows) -> None:
        with self._own_identities(self.paths[table], rows.schema.names):
            super().load(table, rows)

    def insert(self, table: Table, held: str, names: Sequence[str], condition: str = "1 = 1") -> None:
        with self._own_identities(table.path, names):
            super().insert(table, held, names, condition)

    def updatable(self, table: Table, names: list[str]) -> list[str]:
        """An identity cannot change. If the source has another value there, verification refuses the write."""
        identity = self._identity(table.path)
        return [name for name in names if name != identity]

    @contextmanager
    def _own_identities(self, path: Names, names: Sequence[str]) -> Iterator[None]:
        """After an error the session ends, and the setting with it."""
        is_given = path != self.held and self._identity(path) in names
        if is_given:
            self.execute(f"SET IDENTITY_INSERT {self.name(path)} ON")
        yield
        if is_given:
            self.execute(f"SET IDENTITY_INSERT {self.name(path)} OFF")

    def _identity(self, path: Names) -> str | None:
        found = self.execute(f"SELECT name FROM sys.identity_columns WHERE {self._of(path)}")
        return found[0][0] if found else None

    def _of(self, path: Names) -> str:
        return f"object_id = OBJECT_ID({self.literal(self.name(path))})"


def _inlined(text: str) -> str:
    """In a literal, the server drops a backslash with the line break after it. It is given a second pair to drop."""
    return re.sub(r"\\(\r?\n)", r"\\\\\1\1", text)
