"""DuckDB's catalog, and rows in and out as Arrow."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from tod_dagster.connections.definitions import Definition, Definitions
from tod_dagster.connections.duckdb import types
from tod_dagster.connections.sql import sifting
from tod_dagster.connections.sql.session import Session, Table
from tod_dagster.engine.fit import Fit, Landing, as_text, unchanged
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.scan import Scan, Test
from tod_dagster.engine.schema import Column, Native, Schema
from tod_dagster.engine.types import TEXT, is_nested
from tod_dagster.engine.values.arrow import bounded, rows_per_batch
from tod_dagster.engine.values.casts import exactly
from tod_dagster.engine.values.json_text import canonical_json
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError, excerpt

if TYPE_CHECKING:
    from tod_dagster.connections.sql.query_columns import Result

_HERE = "database_name = current_database()"
_THIS = f"{_HERE} AND schema_name = ? AND table_name = ?"
_RELATIONS = f"""
    SELECT schema_name, table_name, 'table' FROM duckdb_tables() WHERE {_HERE}
    UNION ALL SELECT schema_name, view_name, 'view' FROM duckdb_views() WHERE {_HERE} AND NOT internal
"""
_COLUMNS = f"""
    SELECT column_name, data_type, is_nullable, column_default IS NOT NULL, is_generated
    FROM duckdb_columns() WHERE {_THIS} ORDER BY column_index
"""
_PRIMARY_KEY = f"SELECT constraint_column_names FROM duckdb_constraints() WHERE {_THIS} AND constraint_type = ?"
_FOREIGN_KEYS = f"""
    SELECT constraint_name, schema_name, table_name, referenced_table FROM duckdb_constraints()
    WHERE {_HERE} AND constraint_type = 'FOREIGN KEY' AND lower(table_name) <> lower(referenced_table) ORDER BY 1
"""
_FETCHED_ROWS = 2048


class DuckDBSession(Session):
    dialect = "duckdb"
    keeps_state = True

    def __init__(self, driver: duckdb.DuckDBPyConnection) -> None:
        self.driver = driver
        self.database: str = self.execute("SELECT current_database()")[0][0]
        self.readers = ExitStack()

    def close(self) -> None:
        """A stream that is left open would keep the file locked."""
        self.readers.close()

    def execute(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        return self.driver.execute(self._single(sql), values).fetchall()

    def _single(self, sql: str) -> str:
        if len(self.driver.extract_statements(sql)) != 1:
            raise TodError("where: write a single expression, such as amount > 0.")
        return sql

    def commit(self) -> None:
        self.execute("COMMIT")

    def name(self, path: Names) -> str:
        # A schema may have the name of the file.
        return super().name((self.database, *path))

    def condition(self, text: str, where: str) -> str:
        from tod_dagster.connections.sql.conditions import over_tables

        # The database's own file and its spilled blocks stay readable when all others are not.
        return over_tables(text, self.dialect, where)

    def children(self, path: Names) -> list[tuple[str, str]]:
        if not path:
            return [
                (name, "schema") for (name,) in self.execute(f"SELECT schema_name FROM duckdb_schemas() WHERE {_HERE}")
            ]
        return [(name, kind) for schema, name, kind in self.execute(_RELATIONS) if _same((schema,), path)]

    def table(self, path: Names) -> Table | None:
        found = next((row for row in self.execute(_RELATIONS) if _same(row[:2], path)), None)
        if found is None:
            return None
        path, rows = found[:2], self.execute(_COLUMNS, *found[:2])
        columns = tuple(_column(name, native, nullable) for name, native, nullable, *_ in rows)
        key = tuple(name for (names,) in self.execute(_PRIMARY_KEY, *path, "PRIMARY KEY") for name in names)
        filled, computed = (frozenset(row[0] for row in rows if row[index]) for index in (3, 4))
        return Table(path, Schema(columns, key), found[2], filled, computed)

    def definitions(self) -> Definitions:
        views = self.execute(f"SELECT schema_name, view_name, sql FROM duckdb_views() WHERE {_HERE} AND NOT internal")
        found = (Definition((schema, name), sql, search=((schema,), ("main",))) for schema, name, sql in views)
        return Definitions(self.dialect, tuple(found), self.execute("SELECT current_database()")[0][0])

    def parents(self, path: Names) -> list[Names]:
        parents = [self.table((row[1], row[3])) for row in self.execute(_FOREIGN_KEYS) if _same(row[1:3], path)]
        return list(dict.fromkeys(parent.path for parent in parents if parent))

    def referrers(self, path: Names) -> list[tuple[str, Names]]:
        return [(row[0], row[1:3]) for row in self.execute(_FOREIGN_KEYS) if _same((row[1], row[3]), path)]

    def result(self, select: str, result: "Result") -> list[Column]:
        """A NULL that has no type becomes an INTEGER, as in a view."""
        described = self.execute(f"DESCRIBE {select}")
        return [_column(name, "INTEGER" if native == '"NULL"' else native, True) for name, native, *_ in described]

    def sift(self, column: Column, test: Test[str]) -> str | None:
        """A constant would take the type of a coarser column, such as a TIMESTAMP_S."""
        if not column.native or column.native.type != column.type:
            return None
        name = self.quote(column.name)
        if column.type in ("BOOLEAN", "FLOAT", "DOUBLE"):
            return sifting.spelled(name, test, self.literal)
        return sifting.of_plain(self, column, test)

    def settle(self, scan: Scan, schema: Schema, source: str, prove: bool) -> tuple[Schema, list[str]]:
        """Always on all the rows: a pass over a few local columns costs less than starting over."""
        verbatim, owns = scan.bound_for == types.KIND, self._types(schema, source)
        examples = {
            column.name: f"min({self.quote(column.name)}::VARCHAR) FILTER (WHERE NOT ({condition}))"
            for column, own in zip(schema, owns, strict=True)
            if (condition := types.holdable(self.quote(column.name), own))
        }
        found = self.execute(f"SELECT {', '.join(examples.values())} FROM {source}")[0] if examples else ()
        unheld = dict(zip(examples, found, strict=True))
        columns, notices = [], []
        for column, own in zip(schema, owns, strict=True):
            value = unheld.get(column.name)
            columns.append(replace(column, type=TEXT if value else types.column_type(own, verbatim)))
            if value and not verbatim:
                notices.append(
                    f"Column {column.name} holds {excerpt(value)}, which is no {column.type}. "
                    "It travels as its exact text."
                )
            elif not verbatim and column.type != types.column_type(own, packed=True):
                notices.append(f"Column {column.name} holds variants, which are read as JSON.")
        return replace(schema, columns=tuple(columns)), notices

    def _types(self, schema: Schema, source: str) -> list[types.Type]:
        return list(self.driver.sql(self._single(f"SELECT {self.column_list(schema.names)} FROM {source}")).types)

    def stream(self, schema: Schema, source: str) -> Iterator[pa.RecordBatch]:
        values = ", ".join(map(self._value, schema, self._types(schema, source)))
        result = self.driver.sql(f"SELECT {values} FROM {source}")
        for batch in _gathered(self.readers.enter_context(result.to_arrow_reader(_FETCHED_ROWS))):
            arrays = [exactly(array, each.type, each.name) for array, each in zip(batch.columns, schema, strict=True)]
            yield pa.RecordBatch.from_arrays(arrays, schema=schema.arrow)

    def _value(self, column: Column, own: types.Type) -> str:
        name = self.quote(column.name)
        if column.arrow == pa.string() and own.id not in ("blob", "variant"):
            return f"{name}::VARCHAR"
        return types.outward(name, own, types.is_packed(column))

    def landing(self, column: Column, in_key: bool) -> Landing:
        own = types.own_type(column)
        landing = unchanged(column, str(types.parsed(column.type) if own is None else own))
        return self.landing_in(landing, landing.declared) if landing.declared == "VARIANT" else landing

    def landing_in(self, landing: Landing, declared: str) -> Landing:
        if is_nested(landing.stored.type) and declared in (TEXT, "JSON", "VARIANT"):
            landing = replace(as_text(landing.stored, declared), source=landing.source)
        if landing.stored.type == "JSON" and declared == "VARIANT":
            return replace(landing, canonical=canonical_json)
        return super().landing_in(landing, declared)

    def declared_type(self, text: str) -> str:
        if (own := types.parsed(text)) is None:
            raise TodError(f"DuckDB has no type {text!r}. Write one as it does, such as DECIMAL(12,2).")
        return str(own)

    def widened(self, held: Column, landing: Landing) -> str | None:
        if old := types.labels(types.own_type(held)):
            return landing.declared if old < types.labels(types.parsed(landing.declared)) else None
        return super().widened(held, landing)

    def prepare(self, path: Names, fit: Fit) -> None:
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.name(path[:-1])}")

    def load(self, table: str, rows: Rows) -> None:
        names = [f"c{index}" for index in range(len(rows.schema))]
        values = ", ".join(map(_restored, names, rows.schema))
        insert = f'INSERT INTO {table} ({self.column_list(rows.schema.names)}) SELECT {values} FROM "tod batch"'
        for batch in rows.data:
            self.driver.register("tod batch", batch.rename_columns(names).__arrow_c_stream__())
            self.driver.execute(insert)
        self.driver.unregister("tod batch")

    def merge(self, table: Table, held: str, names: Sequence[str], key: Sequence[str]) -> None:
        """Under a unique index, changing rows leave and come back, so that they can trade values."""
        unique = f"SELECT 1 FROM duckdb_indexes() WHERE {_THIS} AND is_unique"
        if (others := self.updated(table, names, key)) and self.execute(unique, *table.path):
            name, moved = self.name(table.path), self.temporary_name()
            stored = [each for each in table.schema.names if each not in table.computed]
            values = ", ".join(f"{'s' if each in names else 't'}.{self.quote(each)}" for each in stored)
            pairs = f"{name} t JOIN {held} s ON {self.same_key(key)} WHERE {self.changed(others)}"
            self.execute(f"CREATE TEMPORARY TABLE {moved} AS SELECT {values} FROM {pairs}")
            self.execute(self.removing(name, moved, key, names))
            self.insert(table, moved, stored)
        super().merge(table, held, names, key)

    def row_text(self, row: str, names: Sequence[str]) -> str:
        texts = ", ".join(f"encode({row}.{self.quote(name)}::VARCHAR)" for name in names)
        return f"sha256([{texts}]::VARCHAR)"

    def differs(self, left: str, right: str) -> str:
        # Equality misses a change of case under a collation, and 1 month against 30 days.
        return f"({left} IS DISTINCT FROM {right} OR encode({left}::VARCHAR) <> encode({right}::VARCHAR))"


def _same(first: Names, second: Names) -> bool:
    """DuckDB folds the case of ASCII letters only."""
    return [name.encode().lower() for name in first] == [name.encode().lower() for name in second]


def _column(name: str, native: str, nullable: bool) -> Column:
    own = types.parsed(native)
    return Column(name, TEXT if own is None else types.column_type(own), nullable, Native(types.KIND, native))


def _restored(value: str, column: Column) -> str:
    if column.type == "JSON":
        return f"{value}::JSON"
    own = types.own_type(column)
    return value if own is None or column.type == TEXT else types.inward(value, own, types.is_packed(column))


def _gathered(reader: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
    """Small fetches, since a row's size is not known beforehand, joined into batches of the usual size."""
    parts, rows, size = [], 0, 0
    try:
        for part in reader:
            parts.append(part)
            rows, size = rows + part.num_rows, size + part.nbytes
            if rows + _FETCHED_ROWS > rows_per_batch(rows, size):
                yield from bounded(pa.concat_batches(parts))
                parts, rows, size = [], 0, 0
    except (OSError, pa.ArrowException) as error:
        # The reader keeps only the text of DuckDB's error.
        raise duckdb.Error(str(error)) from None
    if parts:
        yield from bounded(pa.concat_batches(parts))
