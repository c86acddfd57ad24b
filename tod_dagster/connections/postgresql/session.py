"""Reading PostgreSQL's tables, and making them fit what they are given."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg.sql import SQL

from tod_dagster.connections.base import SnapshotLost
from tod_dagster.connections.definitions import Definition, Definitions
from tod_dagster.connections.postgresql import catalog, types
from tod_dagster.connections.postgresql.copy import copy_in, copy_out, copy_out_packed
from tod_dagster.connections.postgresql.inheritance import ONLY, Inheritance
from tod_dagster.connections.postgresql.reading import Reading
from tod_dagster.connections.sql import sifting
from tod_dagster.connections.sql.session import Table
from tod_dagster.connections.writes import Write
from tod_dagster.engine.fit import Fit, Landing, unchanged
from tod_dagster.engine.rows import Resident, Rows, Unpackable
from tod_dagster.engine.scan import Scan, Test
from tod_dagster.engine.schema import Column, Native, Schema
from tod_dagster.engine.types import TEXT
from tod_dagster.engine.values.json_text import canonical_json
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError

if TYPE_CHECKING:
    from tod_dagster.connections.sql.query_columns import Result

_KINDS = {"r": "table", "p": "table", "f": "table", "v": "view", "m": "materialized view"}
_NAME = r'(?:\w+|"(?:[^"]|"")+")'
_TYPE_NAME = re.compile(rf"{_NAME}(\.{_NAME})?( [a-zA-Z]+)* ?(\([\w, -]+\))?( [a-zA-Z]+)*(\[\])*")


class PostgresSession(Inheritance):
    dialect = "postgres"
    only_describes = False
    """Whether no row will be read, so that no type is worth a long wait."""

    def __init__(
        self, driver: psycopg.Connection, apart: Callable[[], AbstractContextManager[psycopg.Connection]]
    ) -> None:
        super().__init__(driver)
        self.apart = apart
        self.spelling = cache(self._spelling)
        self.enums: dict[str, str] = {}
        """The qualified name of each enum that the table being written uses."""
        self._readings: dict[str, Reading] = {}
        """By source."""

    def children(self, path: Names) -> list[tuple[str, str]]:
        if not path:
            schemas = "SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'"
            return [(name, "schema") for (name,) in self.execute(schemas)]
        # A partition's rows are read through its parent.
        tables = f"SELECT relname, relkind::text FROM {catalog.RELATIONS} WHERE nspname = %s AND NOT relispartition"
        return [(name, _KINDS[kind]) for name, kind in self.execute(tables, path[0]) if kind in _KINDS]

    def table(self, path: Names) -> Table | None:
        found = self.execute(f"SELECT relkind::text FROM pg_class WHERE oid = {catalog.OID}", *path)
        if not found or found[0][0] not in _KINDS:
            return None
        rows = self.execute(catalog.COLUMNS, *path, *path)
        columns = tuple(
            Column(name, types.column_type(native), not required, Native(types.KIND, native, tuple(labels)))
            for name, required, _, _, native, labels, _ in rows
        )
        key = tuple(row[0] for row in sorted((row for row in rows if row[6]), key=lambda row: row[6]))
        filled, computed = (frozenset(row[0] for row in rows if row[index]) for index in (2, 3))
        return Table(path, Schema(columns, key), _KINDS[found[0][0]], filled, computed)

    def definitions(self) -> Definitions:
        ((database, usual),) = self.execute("SELECT current_database(), current_schemas(false)::text[]")
        # With no path to search, PostgreSQL spells out each table's schema.
        self.execute("SET LOCAL search_path = ''")
        found = [Definition((schema, name), sql) for schema, name, sql in self.execute(catalog.VIEWS)]
        for schema, name, sql, parameters, own, table in self.execute(catalog.ROUTINES):
            search = tuple((each.strip(' "'),) for each in own.split(",")) if own else tuple(zip(usual))
            found.append(Definition((schema, name), sql, False, tuple(parameters), search, table and tuple(table)))
        return Definitions(self.dialect, tuple(found), database)

    def result(self, select: str, result: "Result") -> list[Column]:
        # What the server parses alone is one statement, and cannot break out of its parentheses.
        self.execute(f"EXPLAIN (COSTS false) {select}")
        found = self.driver.execute(SQL(f"SELECT * FROM ({select}) r LIMIT 0")).pgresult
        assert found
        places = range(found.nfields)
        declared = self.execute(catalog.TYPES, list(map(found.ftype, places)), list(map(found.fmod, places)))
        return [
            Column(name.decode(), types.column_type(native), native=Native(types.KIND, native, tuple(labels)))
            for name, (native, labels) in zip((found.fname(at) or b"" for at in places), declared, strict=True)
        ]

    def sift(self, column: Column, test: Test[str]) -> str | None:
        """Text is compared by its bytes, except where its collation can only let more through and has an index."""
        name, is_utf8 = self.quote(column.name), self.driver.info.parameter_status("server_encoding") == "UTF8"
        if column.type in ("BOOLEAN", "FLOAT", "DOUBLE", "UUID"):
            return sifting.spelled(name, test, self.literal)
        if column.type != TEXT or not is_utf8 or "\0" in "".join(test.values):
            return sifting.of_plain(self, column, test)
        text = name if test.operator in ("=", "in") else f'{name}::text COLLATE "C"'
        return sifting.spelled(text, test, self.literal) + " ESCAPE ''" * test.operator.endswith("like")

    def settle(self, scan: Scan, schema: Schema, source: str, prove: bool) -> tuple[Schema, list[str]]:
        self._end_with_client()
        reading = self._readings[source] = Reading(self, scan, schema, source)
        replaced = (self.execute(catalog.REPLACED, *path, self.whole_name(path)) for path in self.scanned(scan))
        if self.execute(catalog.REBUILT) or any(replaced):
            table = f"A table of the query on {scan.address}" if scan.query else scan.address
            raise SnapshotLost(f"{table} was emptied, rebuilt or replaced after the run began to read")
        return reading.settled(prove, self.only_describes), reading.notices

    def admitted(self, source: str) -> list[str]:
        return self._readings[source].admitted()

    def stream(self, schema: Schema, source: str) -> Iterator[pa.RecordBatch]:
        selection, reading = f"{self.column_list(schema.names)} FROM {source}", self._readings.get(source)
        select, oids = f"SELECT {selection}", [oid for oid, _ in self._form(selection)]
        if reading is None:
            yield from copy_out(self.driver, select, schema, oids, any_year=True)
            return
        # Not in `settle`, since a table is described even if it cannot be copied.
        reading.notices += reading.admitted()
        yield from reading.watched(copy_out(self.driver, select, schema, oids))

    def _form(self, select: str) -> list[tuple[int, int]]:
        """Each column's type and modifier. They are asked of the query, whose lock then keeps them as they are."""
        result = self.driver.execute(SQL(f"SELECT {select} LIMIT 0")).pgresult
        assert result
        return [(result.ftype(index), result.fmod(index)) for index in range(result.nfields)]

    def _declared(self, select: str) -> list[str]:
        calls = ", ".join(f"format_type({type}, {modifier})" for type, modifier in self._form(select))
        return list(self.execute(f"SELECT ARRAY[{calls}]")[0][0])

    def packed_form(self, names: Sequence[str], source: str) -> str:
        # Packed rows carry no notices.
        if source in self._readings and self._readings[source].admitted():
            raise Unpackable
        form = self._form(f"{self.column_list(names)} FROM {source}")
        if not {type for type, _ in form} <= {self.driver.adapters.types.get_oid(name) for name in types.PACKABLE}:
            raise Unpackable
        return f"{types.KIND} {form}"

    def stream_packed(self, names: Sequence[str], source: str) -> Iterator[pa.RecordBatch]:
        batches = copy_out_packed(self.driver, f"SELECT {self.column_list(names)} FROM {source}")
        return self._readings[source].watched(batches) if source in self._readings else batches

    def landing(self, column: Column, in_key: bool) -> Landing:
        native = column.native
        if native and native.kind == types.KIND and types.is_read_as(native.type, column.type):
            if native.labels and re.fullmatch(rf"{_NAME}(\[\])?", native.type):
                return unchanged(column, native.type)
            # A type that this server lacks, such as an extension's, leaves the value as its text.
            if declared := self.spelling(native.type):
                return unchanged(column, declared)
        return types.landing(column)

    def landing_in(self, landing: Landing, declared: str) -> Landing:
        source, arrow = landing.source, landing.stored.arrow
        is_zoned = "with time zone" in declared
        if pa.types.is_timestamp(arrow) and declared.startswith("timestamp") and bool(arrow.tz) != is_zoned:
            raise TodError(
                f"Column {source.name} has {'no' if is_zoned else 'a'} time zone, and its target is a {declared}. "
                f"Say which zone's clock is meant, with the formula {self.quote(source.name)} AT TIME ZONE 'UTC' or "
                "the like in a prepare node, or change the target's type."
            )
        if arrow == pa.string():
            if declared == "jsonb":
                return replace(landing, canonical=canonical_json)
            if declared == "uuid":
                return replace(landing, canonical=pc.ascii_lower)
            if declared.startswith("character("):
                return replace(landing, canonical=lambda text: pc.ascii_rtrim(text, " "))
        return super().landing_in(landing, declared)

    def declared_type(self, text: str) -> str:
        if declared := self.spelling(text):
            return declared
        raise TodError(f"PostgreSQL has no type {text!r}. Write one as it does, such as numeric(12,2).")

    def _spelling(self, text: str) -> str | None:
        if not _TYPE_NAME.fullmatch(text):
            return None
        with suppress(psycopg.ProgrammingError, psycopg.DataError), self.driver.transaction():
            if self.execute("SELECT to_regtype(%s)", text)[0][0]:
                return self._declared(f"NULL::{text}")[0]
        return None

    def lock(self, path: Names, exists: bool) -> None:
        # Row security would hide old rows from DELETE and new ones from the read-back. Off, it is an error instead.
        self.execute("SET LOCAL row_security = off")
        self._end_with_client()
        self.start_counting()
        self.locked.add(path)
        if exists:
            self.execute(f"LOCK TABLE {self.name(path)} IN EXCLUSIVE MODE")

    def _end_with_client(self) -> None:
        """So that a long statement does not outlive a run that is killed."""
        if self.driver.info.server_version >= 140000:
            with suppress(psycopg.DataError), self.driver.transaction():  # Not every platform has it.
                self.execute("SET LOCAL client_connection_check_interval = '2s'")

    def prepare(self, path: Names, fit: Fit) -> None:
        enums = types.enums(fit)
        for enum, labels in enums.items():
            name, held = self._enum(path, enum)
            if held is not None and not set(labels) <= set(held):
                self._extend_enum(name, held, labels)
        if enums or (path[0], "schema") not in self.children(()):
            # Other runs may be making the same schema or type.
            self.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", f"tod {path[0]}")
        super().prepare(path, fit)
        for enum, labels in enums.items():
            self.enums[enum], held = self._enum(path, enum)
            if held is None:
                self.execute(f"CREATE TYPE {self.enums[enum]} AS ENUM ({', '.join(map(self.literal, labels))})")

    def _enum(self, path: Names, enum: str) -> tuple[str, list[str] | None]:
        """The qualified name that an enum has for a table, and its labels if it exists."""
        used = f"""
            SELECT n.nspname, ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = e.oid)
            FROM pg_type e JOIN pg_namespace n ON n.oid = e.typnamespace
            WHERE quote_ident(e.typname) = %s AND e.typtype = 'e' AND (n.nspname = %s OR EXISTS (
                SELECT FROM pg_attribute WHERE attrelid = {catalog.OID} AND atttypid IN (e.oid, e.typarray)))
            ORDER BY n.nspname = %s LIMIT 1
        """
        schema, labels = next(iter(self.execute(used, enum, path[0], *path, path[0])), (path[0], None))
        return f"{self.quote(schema)}.{enum}", labels

    def _extend_enum(self, name: str, held: list[str], labels: tuple[str, ...]) -> None:
        """A new label cannot be used by the transaction that adds it, so another one does."""
        with self.apart() as other:
            for index, label in reversed(list(enumerate(labels))):
                if label not in held:
                    place = f" BEFORE {self.literal(labels[index + 1])}" if index + 1 < len(labels) else ""
                    other.execute(SQL(f"ALTER TYPE {name} ADD VALUE IF NOT EXISTS {self.literal(label)}{place}"))

    def _qualified(self, declared: str) -> str:
        enum = declared.removesuffix("[]")
        return self.enums.get(enum, enum) + declared.removeprefix(enum)

    def column_definition(self, landing: Landing, clause: str) -> str:
        return super().column_definition(replace(landing, declared=self._qualified(landing.declared)), clause)

    def add_column(self, path: Names, name: str, declared: str) -> None:
        super().add_column(path, name, self._qualified(declared))

    def load(self, table: str, rows: Rows) -> None:
        columns = self.column_list(rows.schema.names)
        into, declared = f"{table.removeprefix(ONLY)} ({columns})", self._declared(f"{columns} FROM {table}")
        if isinstance(rows, Resident):
            # A cast cuts text to a length, where the column itself refuses it.
            unbounded = (re.sub(r"^character varying\(\d+\)", "text", each) for each in declared)
            self.execute(f"INSERT INTO {into} OVERRIDING SYSTEM VALUE {rows.select(unbounded)}")
        else:
            copy_in(self.driver, into, rows, declared)

    @contextmanager
    def key_deferred(self, path: Names) -> Iterator[None]:
        """Sorting all keys once costs a third of entering each."""
        keys = (
            f"SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = {catalog.OID} "
            "AND contype = 'p'"
        )
        ((name, rule),), table = self.execute(keys, *path), self.whole_name(path)
        self.execute(f"ALTER TABLE {table} DROP CONSTRAINT {self.quote(name)}")
        yield
        self.execute(f"ALTER TABLE {table} ADD CONSTRAINT {self.quote(name)} {rule}")

    def may_alter_appended(self, table: Table) -> bool:
        """`append` gives the rows as the table has them."""
        return False

    def append(self, table: Table, rows: Rows) -> str:
        # The rows that this transaction writes from here on. Widening a column has rewritten the old ones before.
        self.execute('CREATE TEMPORARY TABLE "tod mark" AS SELECT 1')
        ((transaction, command),) = self.execute('SELECT xmin::text::bigint, cmin::text::bigint FROM "tod mark"')
        self.load(self.name(table.path), rows)
        new = f"xmin = '{transaction}' AND cmin::text::bigint > {command}"
        return f"(SELECT * FROM {self.name(table.path)} WHERE {new}) w"

    def finish(self, write: Write, table: Table) -> None:
        # Deferred constraints and triggers must act before the rows are read back, not at the commit.
        self.execute("SET CONSTRAINTS ALL IMMEDIATE")
        super().finish(write, table)
        for column, sequence in self.execute(catalog.SEQUENCES, *table.path):
            self._advance(sequence, table, f"t.{self.quote(column)}")

    def _advance(self, sequence: str, table: Table, column: str) -> None:
        """So that the table's next own row gets a free number. A sequence never moves back."""
        self.execute(
            f"""
            SELECT setval(q.seqrelid, furthest) FROM pg_sequence q, {sequence} state, LATERAL (
                SELECT (CASE WHEN q.seqincrement > 0 THEN max({column}) ELSE min({column}) END)::bigint AS furthest
                FROM {self.whole_name(table.path)} t WHERE {column} BETWEEN q.seqmin AND q.seqmax
            ) found
            WHERE q.seqrelid = {self.literal(sequence)}::regclass
            AND (furthest::numeric - state.last_value) * sign(q.seqincrement::numeric) >= state.is_called::int
            """
        )
