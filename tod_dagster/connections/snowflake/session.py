"""Snowflake's catalog. It is read with SHOW and DESCRIBE, which wake no warehouse."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from snowflake.connector import ProgrammingError, SnowflakeConnection
from snowflake.connector.constants import FIELD_ID_TO_NAME

from tod_dagster.connections.definitions import Definition, Definitions
from tod_dagster.connections.policies import uses
from tod_dagster.connections.snowflake import transfer, types
from tod_dagster.connections.snowflake.account import NAMING
from tod_dagster.connections.snowflake.policies import policies
from tod_dagster.connections.sql import sifting
from tod_dagster.connections.sql.rename_stage import is_hidden
from tod_dagster.connections.sql.session import Session, Table
from tod_dagster.connections.writes import Write
from tod_dagster.engine.budget import seconds_left
from tod_dagster.engine.fit import Landing, as_text
from tod_dagster.engine.rows import Resident, Rows
from tod_dagster.engine.scan import Scan, Test
from tod_dagster.engine.schema import Column, Native, Schema
from tod_dagster.engine.sql.quoting import quoted
from tod_dagster.engine.types import TEXT
from tod_dagster.engine.values.json_text import canonical_json
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError

if TYPE_CHECKING:
    from tod_dagster.connections.sql.query_columns import Result

_PAGE = 10_000
_ABSENT = (2003, 2043)
_LISTINGS = ("DATABASES{like}", "SCHEMAS{like} IN DATABASE {name}", "OBJECTS{like} IN SCHEMA {name}")


class SnowflakeSession(Session):
    dialect = "snowflake"

    def __init__(self, driver: SnowflakeConnection) -> None:
        self.driver = driver
        self.folder: Path | None = None
        """Where a writer keeps files on their way up."""
        self._settled: dict[str, tuple[Scan, list[str]]] = {}
        """Each source that a scan is about to read, with that read's notices."""

    def execute(self, sql: str) -> list[tuple[Any, ...]]:
        return [tuple(record.values()) for record in self.records(sql)]

    def records(self, sql: str) -> list[dict[str, Any]]:
        with self.driver.cursor() as cursor:
            rows = cursor.execute(sql, timeout=seconds_left()).fetchall()
            return [
                {each.name: value for each, value in zip(cursor.description or (), row, strict=True)} for row in rows
            ]

    def commit(self) -> None:
        self.execute("COMMIT")

    def literal(self, text: str) -> str:
        return transfer.literal(text)

    def condition(self, text: str, where: str) -> str:
        from sqlglot import exp

        from tod_dagster.connections.sql.conditions import over_tables

        def acts(part: exp.Expr) -> bool:
            """No transaction is read-only here. A SELECT acts through a sequence, or a system or external function."""
            is_sequence = isinstance(part, exp.Column | exp.Dot) and part.name.lower() == "nextval"
            return is_sequence or isinstance(part, exp.Anonymous | exp.DynamicIdentifier)

        return over_tables(text, self.dialect, where, acts)

    def shown(self, path: Names, like: str | None = None) -> list[tuple[str, str]]:
        """The name and the kind of what a container holds. `like` narrows it, but lets more through than it names."""
        pattern = f" LIKE {self.literal(re.sub('[^0-9A-Za-z]+', '%', like) + '%')}" if like else ""
        show = f"SHOW TERSE {_LISTINGS[len(path)].format(like=pattern, name=self.name(path))} LIMIT {_PAGE}"
        try:
            found = page = self.records(show)
            while len(page) == _PAGE:
                page = self.records(f"{show} FROM {self.literal(page[-1]['name'])}")
                found = found + page
        except ProgrammingError as error:
            if error.errno in _ABSENT:
                return []
            raise
        if len(path) < 2:
            return [(each["name"], "schema" if path else "database") for each in found]
        return [(each["name"], "view" if "VIEW" in each["kind"].upper() else "table") for each in found]

    def children(self, path: Names) -> list[tuple[str, str]]:
        listed = ((name, kind) for name, kind in self.shown(path) if name != "INFORMATION_SCHEMA")
        return [(name, kind) for name, kind in listed if not is_hidden(name.rpartition("_")[0])]

    def container(self, path: Names) -> Names:
        """A path as Snowflake has it: a plain lower-case name means the upper-case one, unless it exists as it is."""
        found: Names = ()
        for name in path:
            stored = NAMING.stored(name)
            found = (*found, name if name == stored or name in dict(self.shown(found, name)) else stored)
        return found

    def table(self, path: Names) -> Table | None:
        container = self.container(path[:-1])
        kinds = dict(self.shown(container, path[-1]))
        name = next((each for each in (path[-1], NAMING.stored(path[-1])) if each in kinds), None)
        if name is None:
            return None
        path = (*container, name)
        rows = self.described(self.name(path))
        columns = tuple(
            Column(name, types.column_type(row["type"]), row["null?"] == "Y", Native(types.KIND, row["type"]))
            for name, row in rows.items()
        )
        has_key = any(row["primary key"] == "Y" for row in rows.values())
        keys = self.records(f"SHOW PRIMARY KEYS IN TABLE {self.name(path)}") if has_key else []
        key = tuple(row["column_name"] for row in sorted(keys, key=lambda row: int(row["key_sequence"])))
        filled = frozenset(name for name, row in rows.items() if row["default"] is not None)
        computed = frozenset(name for name, row in rows.items() if row["kind"] == "VIRTUAL")
        return Table(path, Schema(columns, key), kinds[name], filled, computed)

    def described(self, table: str) -> dict[str, dict[str, Any]]:
        """What DESCRIBE says of each column, with the `collation` apart from the `type`."""
        rows = {}
        for row in self.records(f"DESCRIBE TABLE {table}"):
            declared, word, rule = row["type"].partition(" COLLATE ")
            rows[row["name"]] = row | {"type": declared, "collation": word + rule}
        return rows

    def _keys(self, path: Names, direction: str, side: str) -> list[tuple[str, Names]]:
        table = self.table(path)
        if table is None or table.kind != "table":
            return []
        keys = {
            (row["fk_name"], tuple(row[f"{side}_{level}_name"] for level in ("database", "schema", "table")))
            for row in self.records(f"SHOW {direction} KEYS IN TABLE {self.name(table.path)}")
        }
        return sorted(key for key in keys if key[1] != table.path)

    def definitions(self) -> Definitions:
        found = []
        for database, _ in self.children(()):
            catalog = f"{self.quote(database)}.INFORMATION_SCHEMA"
            # A role may see a database and not its catalog. Its views then show as unresolved.
            with suppress(ProgrammingError):
                views = self.execute(f"SELECT table_schema, table_name, view_definition FROM {catalog}.VIEWS")
                found += [Definition((database, schema, name), sql) for schema, name, sql in views]
            for kind in ("PROCEDURE", "FUNCTION"):
                with suppress(ProgrammingError):
                    columns = f"{kind}_SCHEMA, {kind}_NAME, {kind}_LANGUAGE, {kind}_DEFINITION, ARGUMENT_SIGNATURE"
                    for schema, name, language, sql, signature in self.execute(
                        f"SELECT {columns} FROM {catalog}.{kind}S"
                    ):
                        body, given = sql if language == "SQL" else None, re.findall(r"[(,]\s*(\w+) ", signature)
                        found.append(Definition((database, schema, name), body, False, tuple(given)))
        return Definitions(self.dialect, tuple(found))

    def parents(self, path: Names) -> list[Names]:
        return list(dict.fromkeys(parent for _, parent in self._keys(path, "IMPORTED", "pk")))

    def can_become_text(self, landing: Landing) -> bool:
        return False

    def referrers(self, path: Names) -> list[tuple[str, Names]]:
        return self._keys(path, "EXPORTED", "fk")

    def result(self, select: str, result: "Result") -> list[Column]:
        with self.driver.cursor() as cursor:
            described = cursor.describe(select) or []
        copies, columns = result.copies([each.name for each in described]), []
        for each in described:
            declared = types.described(FIELD_ID_TO_NAME[each.type_code], each.precision, each.scale)
            own = Column(each.name, types.column_type(declared), native=Native(types.KIND, declared))
            columns.append(copies.get(each.name, own))
        return columns

    def sift(self, column: Column, test: Test[str]) -> str | None:
        name = self.quote(column.name)
        return sifting.spelled(name, test) if column.type == "BOOLEAN" else sifting.of_plain(self, column, test)

    def settle(self, scan: Scan, schema: Schema, source: str, prove: bool) -> tuple[Schema, list[str]]:
        zoned = [each.name for each in schema if each.native and types.family(each.native.type) == "TIMESTAMP_TZ"]
        found = dict.fromkeys(zoned, TEXT) if scan.bound_for == types.KIND else {}
        notices = [
            f"Column {name} is read as instants in UTC, without each value's own offset."
            for name in zoned
            if name not in found
        ]
        proofs = {each.name: proof for each in schema if prove and each.name not in found and (proof := _proof(each))}
        if proofs:
            values = ", ".join(f'{proof} AS "c{index}"' for index, proof in enumerate(proofs.values()))
            for name, proven in zip(proofs, self.execute(f"SELECT {values} FROM {source}")[0], strict=True):
                found[name] = proven
                if proven == TEXT:
                    notices.append(f"No one type holds all times in column {name}. They travel as their exact text.")
        columns = tuple(replace(column, type=found.get(column.name, column.type)) for column in schema)
        self._settled[source] = scan, notices
        return replace(schema, columns=columns), notices

    def admitted(self, source: str) -> list[str]:
        scan, _ = self._settled[source]
        tables = filter(None, map(self.table, self.scanned(scan)))
        found = (policies(self, each.path, each.kind, partial(uses, scan), source) for each in tables)
        return list(dict.fromkeys(notice for each in found for notice in each.admit(scan)))

    def stream(self, schema: Schema, source: str) -> Iterator[pa.RecordBatch]:
        scan, notices = self._settled.get(source, (None, []))
        # Not in `settle`, since a table is described whatever its policies.
        if scan:
            notices += self.admitted(source)
            source += self.reordered(scan, schema, notices)
        stays = scan is not None and scan.bound_for == types.KIND
        yield from transfer.fetched(self.driver, schema, source, stays)

    def check_writable(self, write: Write, table: Table) -> None:
        def is_key(name: str) -> bool:
            return not key or name.upper() in key or write.slice is not None

        key, source = [name.upper() for name in write.key or table.schema.key], self.name(table.path)
        if write.mode not in ("merge", "slice"):
            return
        if found := replace(policies(self, table.path, table.kind, is_key, source), suspected=()):
            raise TodError(
                f"{write.address} has {found}, so a merge could miss the rows that it should change, and add them "
                "again. Merge into a table without policies, and put them on a view of it."
            )

    def landing(self, column: Column, in_key: bool) -> Landing:
        landing = types.landing(column)
        is_respelled = landing.stored.type == "JSON" or landing.declared == "DECFLOAT"
        return self.landing_in(landing, landing.declared) if is_respelled else landing

    def landing_in(self, landing: Landing, declared: str) -> Landing:
        if types.family(declared) in types.SEMI_STRUCTURED and landing.stored.arrow == pa.string():
            return replace(landing, canonical=canonical_json)
        if declared == "DECFLOAT":
            text = as_text(landing.source, declared)
            return replace(text, stored=replace(landing.stored, type=TEXT), canonical=types.by_value)
        return super().landing_in(replace(landing, canonical=None), declared)

    def declared_type(self, text: str) -> str:
        if declared := types.spelled(text):
            return declared
        raise TodError(f"Snowflake has no type {text!r}. Write one as it does, such as NUMBER(12,2).")

    def widened(self, held: Column, landing: Landing) -> str | None:
        assert held.native
        return types.widened(held.native.type, landing.declared)

    def alter_column(self, path: Names, held: Column, declared: str) -> None:
        super().alter_column(path, held, declared + self.described(self.name(path))[held.name]["collation"])

    def rename(self, table: Table, name: str) -> None:
        # A bare new name would move the table to the session's current schema.
        new = self.name((*table.path[:-1], name))
        self.execute(f"ALTER {table.kind.upper()} {self.name(table.path)} RENAME TO {new}")

    def load(self, table: str, rows: Rows) -> None:
        assert self.folder
        described = self.described(table)
        declared = [described[name]["type"] for name in rows.schema.names]
        if isinstance(rows, Resident):
            self.execute(f"INSERT INTO {table} ({self.column_list(rows.schema.names)}) {rows.select(declared)}")
        else:
            transfer.copy_in(self.driver, table, declared, rows, self.folder)


def _proof(column: Column) -> str | None:
    """SQL for the name of the type that holds all of a column's values, where its declared type leaves that open."""
    assert column.native
    name, sizes = quoted(column.name), types.sizes(column.native.type)
    if column.type == "BIGINT" and sizes[0] > 18:
        wide = f"count_if({name} NOT BETWEEN {-(2**63)} AND {2**63 - 1}) > 0"
        return f"CASE WHEN {wide} THEN 'DECIMAL({sizes[0]},0)' ELSE 'BIGINT' END"
    if column.type not in types.NANOSECONDS:
        return None
    fine = f"count_if(right(TO_VARCHAR({name}, 'FF9'), 3) <> '000') > 0"
    cases = f"WHEN {fine} THEN '{types.NANOSECONDS[column.type]}' ELSE '{column.type}'"
    if column.type == "TIME":
        return f"CASE {cases} END"
    far, early = (f"count_if(year({name}) NOT BETWEEN {years}) > 0" for years in ("1678 AND 2261", "1 AND 9999"))
    return f"CASE WHEN {early} OR ({fine} AND {far}) THEN '{TEXT}' {cases} END"
