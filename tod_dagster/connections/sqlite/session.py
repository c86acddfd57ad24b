"""SQLite's catalog, and its way of changing a table safely."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.connections.definitions import Definition, Definitions
from tod_dagster.connections.sql import sifting
from tod_dagster.connections.sql.fetching import fetched
from tod_dagster.connections.sql.groups.session import ForeignKey, GroupSession
from tod_dagster.connections.sql.session import Table
from tod_dagster.connections.sql.type_names import is_plain_type
from tod_dagster.connections.sqlite import values
from tod_dagster.connections.sqlite.collations import Collations
from tod_dagster.connections.writes import Write
from tod_dagster.engine.fit import Landing
from tod_dagster.engine.parameters import Value
from tod_dagster.engine.rows import SAMPLE_ROWS, Rows
from tod_dagster.engine.scan import Scan, Test
from tod_dagster.engine.schema import Column, Native, Schema
from tod_dagster.engine.stand_ins import stands_for
from tod_dagster.engine.types import TEXT
from tod_dagster.engine.values.casts import Misfit
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError, listed

if TYPE_CHECKING:
    from tod_dagster.connections.sql.query_columns import Result

_TABLES = (
    r"SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\'"
)
# Those in which a virtual table, such as a full-text index, keeps its data.
_SHADOWS = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'shadow'"
_THE_TABLE = "type = 'table' AND name = ? COLLATE NOCASE"
# A key that names no columns refers to the primary key.
_FOREIGN_KEYS = """
    SELECT t.name, k.id, coalesce(p.name, k."table"), c.name, coalesce(r.name, k."to", '')
    FROM sqlite_master t JOIN pragma_foreign_key_list(t.name) k
    JOIN pragma_table_xinfo(t.name) c ON c.name = k."from" COLLATE NOCASE
    LEFT JOIN sqlite_master p ON p.type = 'table' AND p.name = k."table" COLLATE NOCASE
    LEFT JOIN pragma_table_xinfo(p.name) r ON iif(k."to" IS NULL, r.pk = k.seq + 1, r.name = k."to" COLLATE NOCASE)
    WHERE t.type = 'table' ORDER BY 1, 2, k.seq
"""
_UNIQUE = """
    SELECT i.name, c.name FROM pragma_index_list(?) i, pragma_index_info(i.name) c
    WHERE i."unique" AND NOT i.partial ORDER BY 1, c.seqno
"""
_TRIGGERS = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE ORDER BY rowid"
_CLASHES = (sqlite3.SQLITE_CONSTRAINT_UNIQUE, sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY)
_CHANGES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)


class SQLiteSession(GroupSession):
    dialect = "sqlite"

    def __init__(self, driver: sqlite3.Connection, collations: Collations) -> None:
        self.driver, self.collations = driver, collations
        self.proposed: dict[str, str] = {}
        """The types that a sample suggested, which the stream still has to prove."""
        self.verbatim = False
        self.touched: set[str] = set()
        """The tables that statements, their triggers or their cascades could change."""
        self.own_changes = 0
        self.dropped_triggers: list[str] = []
        """The statements that make them again."""

    def execute(self, sql: str, *arguments: object) -> list[tuple[Any, ...]]:
        with self.collations.unused():
            cursor = self.driver.execute(sql, arguments)
            self.own_changes += max(cursor.rowcount, 0)
            return cursor.fetchall()

    def _batches(self, names: Sequence[str], source: str) -> Iterator[list[tuple[Any, ...]]]:
        ((encoding,),) = self.execute("PRAGMA encoding")
        # SQLite's own conversion from UTF-16 makes one character of half a pair and whatever follows it.
        form = "{0}" if encoding == "UTF-8" else "iif(typeof({0}) = 'text', hex({0}), {0})"
        cells = ", ".join(form.format(self.quote(name)) for name in names)
        for batch in fetched(self.driver.execute(f"SELECT {cells} FROM {source}")):
            self.collations.check()
            yield (
                batch if encoding == "UTF-8" else [_decoded(*each, encoding) for each in zip(batch, names, strict=True)]
            )
        self.collations.check()

    def commit(self) -> None:
        self.execute("COMMIT")

    def value(self, value: Value) -> str:
        return self.literal(str(value.python)) if value.kind in ("date", "timestamp") else super().value(value)

    def compare(self, column: Column, operator: str, value: str) -> str:
        name = self.quote(column.name)
        if pa.types.is_temporal(column.arrow):
            moment = self.literal(f"{value}:00" if value.endswith("+00") else value)
            if operator in (">=", "<") and "." not in value:
                # julianday rounds to milliseconds, which would put 23:59:59.9999 in the next day.
                name = f"substr({name}, 1, 19) || ltrim(substr({name}, 20), '.0123456789')"
            return f"coalesce(julianday({name}) {operator} julianday({moment}), 1)"
        if column.type == TEXT:
            return super().compare(column, operator, value)
        return f"{name} + 0 {operator} {self.literal(value)} + 0"

    def children(self, path: Names) -> list[tuple[str, str]]:
        return [(name, kind) for name, kind in self.execute(f"{_TABLES} AND name NOT IN ({_SHADOWS})")]

    def table(self, path: Names) -> Table | None:
        found = self.execute(f"{_TABLES} AND name = ? COLLATE NOCASE", path[0])
        if not found:
            return None
        columns = 'SELECT name, type, "notnull", dflt_value, pk, hidden FROM pragma_table_xinfo(?) WHERE hidden <> 1'
        rows = self.execute(columns, path[0])
        key = tuple(row[0] for row in sorted((row for row in rows if row[4]), key=lambda row: row[4]))
        row_id = {row[0] for row in rows if (row[0],) == key and row[1].upper() == "INTEGER"}
        schema = tuple(
            Column(name, values.candidates(declared)[0], not (required or name in row_id), Native("sqlite", declared))
            for name, declared, required, *_ in rows
        )
        filled = frozenset(row[0] for row in rows if row[3] is not None) | row_id
        computed = frozenset(row[0] for row in rows if row[5])
        return Table((found[0][0],), Schema(schema, key), found[0][1], filled, computed)

    def definitions(self) -> Definitions:
        kept = self.execute("SELECT name, sql, type, tbl_name FROM sqlite_master WHERE type IN ('view', 'trigger')")
        found = (
            Definition((name,), sql) if kind == "view" else Definition((name,), sql, False, fired_by=(table,))
            for name, sql, kind, table in kept
        )
        return Definitions(self.dialect, tuple(found), "main")

    def foreign_keys(self, paths: Sequence[Names]) -> list[ForeignKey]:
        """SQLite lets one name a table or a key that is not there. That links nothing."""
        return [key for key in self.declared_keys(paths) if self._is_whole(key)]

    def _is_whole(self, key: ForeignKey) -> bool:
        parent = self.table(key.parent)
        return parent is not None and set(key.parent_columns) <= set(parent.schema.names)

    def declared_keys(self, paths: Sequence[Names]) -> list[ForeignKey]:
        asked = {name.lower() for (name,) in paths}
        return [key for key in self._foreign_keys if asked & {key.child[0].lower(), key.parent[0].lower()}]

    @cached_property
    def _foreign_keys(self) -> list[ForeignKey]:
        keys = []
        for (child, _, parent), rows in groupby(self.execute(_FOREIGN_KEYS), lambda row: row[:3]):
            own, referred = zip(*(row[3:] for row in rows), strict=True)
            keys.append(ForeignKey(f"on {listed(own)}", (child,), own, (parent,), referred))
        return keys

    def unique_keys(self, table: Table) -> list[tuple[str, ...]]:
        indexes = groupby(self.execute(_UNIQUE, table.path[0]), lambda row: row[0])
        keys = [table.schema.key, *(tuple(name for _, name in rows) for _, rows in indexes)]
        return [key for key in dict.fromkeys(keys) if key and all(key)]

    def triggers(self, table: Table) -> list[str]:
        return [name for name, _ in self.execute(_TRIGGERS, table.path[0])]

    def skip_triggers(self, table: Table, is_skipped: Callable[[str], bool]) -> None:
        found = self.execute(_TRIGGERS, table.path[0])
        for name, sql in (each for each in found if is_skipped(each[0])):
            self.execute(f"DROP TRIGGER {self.quote(name)}")
            self.dropped_triggers.append(sql)

    def restore_triggers(self) -> None:
        for sql in self.dropped_triggers:
            self.execute(sql)

    def result(self, select: str, result: "Result") -> list[Column]:
        """What is computed has no declared type, so its values decide."""
        names = [each[0] for each in self.driver.execute(f"SELECT * FROM ({select}) LIMIT 0").description]
        copies = result.copies(names)
        return [copies.get(name) or Column(name, TEXT, native=Native(values.KIND, "")) for name in names]

    def sift(self, column: Column, test: Test[str]) -> str | None:
        """A column holds any value. One of another kind is let through, so that it is noticed."""
        name = self.quote(column.name)
        if column.type == TEXT and test.operator in ("=", "in") and "\0" not in "".join(test.values):
            found, kind = sifting.spelled(f"{name} COLLATE BINARY", test, self.literal), "text"
        else:
            found, kind = sifting.of_whole(self, column, test) or "", "integer"
        return found and f"{found} OR typeof({name}) NOT IN ('{kind}', 'null')"

    def settle(self, scan: Scan, schema: Schema, source: str, prove: bool) -> tuple[Schema, list[str]]:
        self.verbatim = scan.bound_for == values.KIND
        possible = [values.candidates(column.native.type if column.native else "", self.verbatim) for column in schema]
        for batch in self._batches(schema.names, source if prove else self.limited(source, SAMPLE_ROWS)):
            for types, cells in zip(possible, batch, strict=True):
                types[:] = [each for each in types if values.holds(cells, each, self.verbatim)]
        columns, notices = [], []
        for column, types in zip(schema, possible, strict=True):
            found = types[0] if types else values.MIXED if self.verbatim else TEXT
            columns.append(replace(column, type=found))
            if types and not prove:
                self.proposed[column.name] = found
            declared = column.native.type if column.native else ""
            if not types and not self.verbatim:
                if not stands_for(columns[-1]):
                    columns[-1] = replace(columns[-1], native=Native("", "ANY"))
                notices.append(f"Column {column.name} holds values of several kinds. All are read as their text.")
            elif declared and found not in values.candidates(declared)[:1] and not self.verbatim:
                notices.append(f"Column {column.name} is declared {declared}, but its values make it {found}.")
        return replace(schema, columns=tuple(columns)), notices

    def stream(self, schema: Schema, source: str) -> Iterator[pa.RecordBatch]:
        for batch in self._batches(schema.names, source):
            arrays = []
            for column, cells in zip(schema, batch, strict=True):
                if column.name in self.proposed and not values.holds(cells, column.type, self.verbatim):
                    raise Misfit(None, column.name)
                arrays.append(values.array_of(cells, column))
            yield pa.RecordBatch.from_arrays(arrays, schema=schema.arrow)

    def landing(self, column: Column, in_key: bool) -> Landing:
        landing = values.landing(column)
        if pa.types.is_floating(column.arrow):
            # SQLite has one zero.
            return replace(landing, canonical=lambda reals: pc.add(reals, pa.scalar(0, reals.type)))
        return landing

    def widened(self, held: Column, landing: Landing) -> str | None:
        """Never needed: a column holds any value, whatever its declared type."""
        return None

    def can_become_text(self, landing: Landing) -> bool:
        return False

    def can_relax(self, table: Table, held: Column) -> bool:
        return super().can_relax(table, held) and self._relaxed(table.path, held) is not None

    def relax(self, path: Names, held: Column) -> None:
        if (created := self._relaxed(path, held)) is None:
            raise TodError(f"The table {path[0]} changed during the run. Run again.")
        self.redefine(path, created)

    def created(self, path: Names) -> str:
        return str(self.execute(f"SELECT sql FROM sqlite_master WHERE {_THE_TABLE}", path[0])[0][0])

    def redefine(self, path: Names, created: str) -> None:
        """By SQLite's own procedure for a change that leaves the rows alone, as ALTER TABLE cannot drop a rule."""
        ((version,),) = self.execute("PRAGMA schema_version")
        self.execute("PRAGMA writable_schema = ON")
        self.execute(f"UPDATE sqlite_master SET sql = ? WHERE {_THE_TABLE}", created, path[0])
        self.execute(f"PRAGMA schema_version = {version + 1}")
        self.execute("PRAGMA writable_schema = RESET")

    def column_definition(self, landing: Landing, clause: str) -> str:
        return super().column_definition(landing, "") + clause

    def _relaxed(self, path: Names, held: Column) -> str | None:
        """The table's definition without the rule, if that stands as tod writes it."""
        assert held.native
        column = " ".join(filter(None, (self.quote(held.name), held.native.type)))
        new, count = re.subn(
            rf"(?<=[( ])({re.escape(column)}) +NOT NULL(?=[,)\n]| (?!ON CONFLICT))", r"\1", self.created(path)
        )
        return new if count == 1 else None

    def check_writable(self, write: Write, table: Table) -> None:
        if table.path in self.execute(_SHADOWS):
            raise TodError(f"{write.address} holds the data of a virtual table. Write to that table instead.")

    def lock(self, path: Names, exists: bool) -> None:
        def watch(action: int, table: str | None, _column: str | None, database: str | None, _via: str | None) -> int:
            if action in _CHANGES and table and database == "main" and not table.startswith("sqlite_"):
                self.touched.add(table)
            return sqlite3.SQLITE_OK

        self.driver.set_authorizer(watch)

    def holding_table(self, table: Table, names: Sequence[str], key: Sequence[str]) -> str:
        # CREATE TABLE AS would drop the collations, by which the target compares its keys.
        unique = "SELECT c.name, c.coll FROM pragma_index_list(?) i, pragma_index_xinfo(i.name) c WHERE i.[unique]"
        collated = {name: f" COLLATE {self.quote(rule)}" for name, rule in self.execute(unique, table.path[0])}
        declared = {each.name: each.native.type for each in table.schema if each.native}
        plain = {name: text for name, text in declared.items() if is_plain_type(text)}
        columns = ", ".join(f"{self.quote(name)} {plain.get(name, '')}{collated.get(name, '')}" for name in names)
        held = self.temporary_name()
        self.execute(f"CREATE TEMPORARY TABLE {held} ({columns})")
        if key:
            self.execute(f"CREATE INDEX temp.{self.temporary_name()} ON {held} ({self.column_list(key)})")
        return held

    def load(self, table: str, rows: Rows) -> None:
        marks = ", ".join("?" * len(rows.schema))
        insert = f"INSERT OR ABORT INTO {table} ({self.column_list(rows.schema.names)}) VALUES ({marks})"
        for batch in rows.data:
            columns = [values.values_of(*pair) for pair in zip(batch.columns, rows.schema, strict=True)]
            with self.collations.unused():
                self.own_changes += self.driver.executemany(insert, zip(*columns, strict=True)).rowcount

    def append(self, table: Table, rows: Rows) -> str:
        name = self.name(table.path)
        ((last,),) = self.execute(f"SELECT coalesce(max(_rowid_), 0) FROM {name}")
        self.load(name, rows)
        return f"(SELECT * FROM {name} WHERE _rowid_ > {int(last)}) w"

    def row_text(self, row: str, names: Sequence[str]) -> str:
        """quote() would cut text at a NUL."""
        cells = [f"{row}.{self.quote(name)}" for name in names]
        exact = (f"iif(typeof({each}) = 'text', 't' || hex({each}), quote({each}))" for each in cells)
        return " || ',' || ".join(exact)

    def differs(self, left: str, right: str) -> str:
        return f"{left} IS NOT {right} COLLATE BINARY"

    def may_alter_appended(self, table: Table) -> bool:
        """`append` gives the rows as the table has them."""
        return False

    def insertion(self, table: Table, names: Sequence[str], select: str) -> str:
        """Here and in an update, a table's own ON CONFLICT REPLACE would delete the other row unasked."""
        return super().insertion(table, names, select).replace("INSERT", "INSERT OR ABORT", 1)

    def update(self, table: Table, held: str, names: Sequence[str], key: Sequence[str]) -> str:
        return super().update(table, held, names, key).replace("UPDATE", "UPDATE OR ABORT", 1)

    def is_clash(self, error: Exception) -> bool:
        return isinstance(error, sqlite3.IntegrityError) and error.sqlite_errorcode in _CLASHES

    def others_changed(self, tables: Sequence[Table]) -> list[str]:
        others = self.touched - {name for (name,) in (*(table.path for table in tables), *self.execute(_SHADOWS))}
        return sorted(others) if self.driver.total_changes > self.own_changes else []


def _decoded(cells: Sequence[Any], name: str, encoding: str) -> tuple[Any, ...]:
    try:
        return tuple(bytes.fromhex(cell).decode(encoding) if isinstance(cell, str) else cell for cell in cells)
    except UnicodeDecodeError:
        raise sqlite3.DataError(f"Could not decode column '{name}' from {encoding}") from None
