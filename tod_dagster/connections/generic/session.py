"""Any database, through SQLAlchemy's reflection and its statements."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from tod_dagster.connections.definitions import Definition, Definitions
from tod_dagster.connections.generic import types, values
from tod_dagster.connections.generic.traits import Traits
from tod_dagster.connections.policies import Policies
from tod_dagster.connections.sql.fetching import fetched
from tod_dagster.connections.sql.rename_stage import hidden_path, is_hidden
from tod_dagster.connections.sql.session import Session, Table
from tod_dagster.connections.writes import Refused, Write
from tod_dagster.engine.fit import Fit, Landing
from tod_dagster.engine.parameters import Value, Values, bound
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Column, Native, Schema
from tod_dagster.engine.types import TEXT
from tod_dagster.engine.values.casts import Misfit
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError, excerpt, listed

if TYPE_CHECKING:
    from tod_dagster.connections.sql.query_columns import Result

_ROWS_AT_ONCE = 5000
_ROUTINES = "SELECT ROUTINE_SCHEMA, ROUTINE_NAME, ROUTINE_DEFINITION FROM INFORMATION_SCHEMA.ROUTINES"
_CUT_AT = 4000
"""SQL Server shows only so much of a routine there."""


class GenericSession(Session):
    held: Names = ("tod_incoming",)

    def __init__(self, driver: sa.Connection, traits: Traits, writing: bool) -> None:
        self.driver, self.traits = driver, traits
        self.paths: dict[str, Names] = {}
        """The path behind each SQL name given out."""
        self._settled: dict[str, tuple[Scan, list[str]]] = {}
        """Each source that a scan is about to read, with that read's notices."""
        self.raw: Any = driver.connection.driver_connection
        self._cursor: Any = None
        sa.event.listen(driver, "before_cursor_execute", self.sending)
        for statement in (*traits.settings, *(() if writing else traits.reading)):
            self.execute(statement)

    def execute(self, sql: str) -> list[tuple[Any, ...]]:
        result = self.driver.exec_driver_sql(sql, execution_options={"no_parameters": True})
        return [tuple(row) for row in result] if result.returns_rows else []

    def sending(self, driver: sa.Connection, cursor: Any, statement: str, *rest: object) -> None:
        self._cursor = cursor

    def interrupt(self) -> None:
        """From another thread. The DB-API has no way, but most drivers have this on a connection or a cursor."""
        (self.raw if hasattr(self.raw, "cancel") else self._cursor).cancel()

    def commit(self) -> None:
        self.driver.commit()

    def quote(self, name: str) -> str:
        preparer = self.driver.dialect.identifier_preparer
        # Where plain names fold to upper case, SQLAlchemy shows them in lower case and must leave them unquoted.
        quoted = (
            preparer.quote(name) if self.driver.dialect.requires_name_normalize else preparer.quote_identifier(name)
        )
        # It doubles % for the driver, which does not undo that in a statement without parameters.
        return quoted.replace("%%", "%") if "%%" in preparer.quote_identifier("%") else quoted

    def name(self, path: Names) -> str:
        name = super().name(path)
        self.paths[name] = path
        return name

    def compare(self, column: Column, operator: str, value: str) -> str:
        if pa.types.is_integer(column.arrow) or pa.types.is_decimal(column.arrow):
            return f"{self.quote(column.name)} {operator} {int(value)}"
        if column.type == TEXT:
            return super().compare(column, operator, value)
        moment = self.literal(f"{value}:00" if value.endswith("+00") else value)
        if not column.type.startswith(self.traits.takes_text):
            moment = f"{'DATE' if column.type == 'DATE' else 'TIMESTAMP'} {moment}"
        return f"{self.quote(column.name)} {operator} {moment}"

    def bound(self, sql: str, values: Values) -> str:
        return bound(sql, values, self.traits.sqlglot, self.value)

    def value(self, value: Value) -> str:
        if value.kind == "boolean" and not self.driver.dialect.supports_native_boolean:
            return str(int(value.text == "true"))
        is_text = value.kind in ("date", "timestamp") and value.kind.upper().startswith(self.traits.takes_text)
        return self.literal(str(value.python)) if is_text else super().value(value)

    def condition(self, text: str, where: str) -> str:
        from tod_dagster.connections.sql.conditions import bare_expression

        return bare_expression(text, self.traits.sqlglot, where)

    def limited(self, select: str, limit: int) -> str:
        first = sa.select(sa.literal_column("1")).limit(limit).compile(dialect=self.driver.dialect)
        return f"{select} LIMIT {limit}" if "LIMIT" in str(first) else f"{select} FETCH FIRST {limit} ROWS ONLY"

    def children(self, path: Names) -> list[tuple[str, str]]:
        inspector, schema = sa.inspect(self.driver), path[0] if path else None
        if self.traits.has_schemas and not path:
            return [(name, "schema") for name in inspector.get_schema_names() if name.lower() != "information_schema"]
        found = [(name, "table") for name in inspector.get_table_names(schema) if not is_hidden(name)]
        found += [(name, "view") for name in inspector.get_view_names(schema)]
        try:
            return found + [(name, "materialized view") for name in inspector.get_materialized_view_names(schema)]
        except NotImplementedError:
            return found

    def table(self, path: Names) -> Table | None:
        inspector, place = sa.inspect(self.driver), _place(path)
        if not inspector.has_table(*place):
            return None
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # An unknown type is read as text.
            found = inspector.get_columns(*place)
            key = inspector.get_pk_constraint(*place)["constrained_columns"]
        columns = tuple(
            types.reflected(str(each["name"]), each["type"], each["nullable"], self.driver.dialect, self.traits)
            for each in found
        )
        self._confirm_columns(path, columns)
        kinds = (kind for name, kind in self.children(path[:-1]) if self._same((name,), path[-1:]))
        filled = (
            each for each in found if each["default"] or each.get("identity") or each.get("autoincrement") is True
        )
        return Table(
            path,
            Schema(columns, tuple(map(str, key))),
            next(kinds, "table"),
            frozenset(each["name"] for each in filled),
            frozenset(each["name"] for each in found if each.get("computed")),
        )

    def _confirm_columns(self, path: Names, reflected: Sequence[Column]) -> None:
        """Some dialects parse a table's DDL, and misread or pass over a column that they do not understand."""
        nothing = f"SELECT * FROM {self.name(path)} WHERE 1 = 0"
        with self.driver.exec_driver_sql(nothing, execution_options={"no_parameters": True}) as result:
            names = list(result.keys())
        known = {column.name.lower() for column in reflected}
        if missed := [name for name in names if name.lower() not in known]:
            raise TodError(
                f"SQLAlchemy cannot describe the column {listed(missed)} of this table. Give it a plainer name or type."
            )

    def definitions(self) -> Definitions:
        inspector = sa.inspect(self.driver)
        schemas: list[Names] = [(name,) for name, _ in self.children(())] if self.traits.has_schemas else [()]
        found = []
        for path in ((*at, name) for at in schemas for name, kind in self.children(at) if kind != "table"):
            with suppress(NotImplementedError, sa.exc.NoSuchTableError):
                found.append(Definition(path, inspector.get_view_definition(*_place(path))))
        database, usual = self.driver.engine.url.database, inspector.default_schema_name
        # Not every database has the standard's catalog. This comes last, as a failure can end the transaction.
        with suppress(sa.exc.DBAPIError):
            for schema, name, sql in self.execute(_ROUTINES):
                home = (schema,) if self.traits.has_schemas else ()
                if home in schemas and (home or schema == database):
                    body = None if len(sql or "") == _CUT_AT else sql
                    found.append(Definition((*home, name), body, False, search=((usual,),) if home and usual else ()))
        return Definitions(self.traits.sqlglot, tuple(found), database)

    def parents(self, path: Names) -> list[Names]:
        inspector = sa.inspect(self.driver)
        keys = inspector.get_foreign_keys(*_place(path)) if inspector.has_table(*_place(path)) else []
        return sorted({self._referred(key) for key in keys} - {path})

    def may_alter_appended(self, table: Table) -> bool:
        """Reflection does not show triggers."""
        return True

    def referrers(self, path: Names) -> list[tuple[str, Names]]:
        inspector = sa.inspect(self.driver)
        found = []
        for above in [(name,) for name, _ in self.children(())] if self.traits.has_schemas else [()]:
            for (_, name), keys in inspector.get_multi_foreign_keys(above[0] if above else None).items():
                found += [
                    (key["name"] or f"on {listed(key['constrained_columns'])}", (*above, name))
                    for key in keys
                    if self._same(self._referred(key), path) and not self._same((*above, name), path)
                ]
        return found

    def _same(self, one: Names, other: Names) -> bool:
        if self.traits.naming and not self.traits.naming.blind_tables:
            return one == other
        return [name.lower() for name in one] == [name.lower() for name in other]

    def _referred(self, key: sa.engine.interfaces.ReflectedForeignKeyConstraint) -> Names:
        schema = key["referred_schema"] or self.driver.dialect.default_schema_name or ""
        return (schema, key["referred_table"]) if self.traits.has_schemas else (key["referred_table"],)

    def result(self, select: str, result: "Result") -> list[Column]:
        """A driver tells too little of a result's types, so they are known only where the query shows them."""
        with self.driver.exec_driver_sql(
            f"SELECT * FROM ({select}) q WHERE 1 = 0", execution_options={"no_parameters": True}
        ) as found:
            names, described = list(found.keys()), list(found.cursor.description)
        origins, columns = result.origins(names), []
        for name, description in zip(names, described, strict=True):
            alike = {types.of_origin(name, each, self.traits) for each in origins[name]}
            columns.append(self.described(alike.pop() if len(alike) == 1 else Column(name, ""), description))
        return columns

    def described(self, column: Column, description: Sequence[Any]) -> Column:
        """A result's column, with what its cursor's description adds."""
        return column

    def settle(self, scan: Scan, schema: Schema, source: str, prove: bool) -> tuple[Schema, list[str]]:
        doubtful = [column for column in schema if prove and column.arrow != pa.string()]
        unheld: dict[Column, object] = {}
        for batch in self._batches(doubtful, source) if doubtful else ():
            for column, cells in zip(doubtful, batch, strict=True):
                try:
                    values.array_of(() if column in unheld else cells, column)
                except Misfit as misfit:
                    unheld[column] = misfit.value
        notices = [
            f"Column {column.name} holds {excerpt(value)}, which is no {column.type}. It travels as its exact text."
            for column, value in unheld.items()
        ]
        notices += [
            f"Column {column.name} is read as instants in UTC, without each value's own offset."
            for column in schema
            if self.declared(column) == self.traits.with_offset and column not in unheld
        ]
        columns = tuple(replace(column, type=TEXT) if column in unheld else column for column in schema)
        self._settled[source] = scan, notices
        return replace(schema, columns=columns), notices

    def policies(self, scan: Scan) -> Policies:
        query, name = self.traits.hides_rows, self.literal(self.name(scan.address.path))
        return Policies(bool(query and self.execute(query.format(name=name))))

    def check_readable(self, scan: Scan, schema: Schema, source: str) -> None:
        """Refuse a read in which the server would change or repeat something."""

    def stream(self, schema: Schema, source: str) -> Iterator[pa.RecordBatch]:
        # Not in `settle`, since a table is described whatever its policies.
        if source in self._settled:
            scan, notices = self._settled[source]
            tables = (replace(scan, address=replace(scan.address, path=path)) for path in self.scanned(scan))
            notices += dict.fromkeys(notice for each in tables for notice in self.policies(each).admit(scan))
            if self.traits.row_security:
                self.execute(self.traits.row_security.format("on" if scan.visible_rows else "off"))
            self.check_readable(scan, schema, source)
            source += "" if self.traits.keeps_order else self.reordered(scan, schema, notices)
        for batch in self._batches(schema.columns, source):
            arrays = [values.array_of(cells, column) for column, cells in zip(schema, batch, strict=True)]
            yield pa.RecordBatch.from_arrays(arrays, schema=schema.arrow)

    def _batches(self, columns: Sequence[Column], source: str) -> Iterator[list[tuple[Any, ...]]]:
        select = f"SELECT {', '.join(map(self.selected, columns))} FROM {source}"
        options = {"no_parameters": True, "stream_results": True}
        with self.driver.exec_driver_sql(select, execution_options=options) as result:
            yield from fetched(result)

    def selected(self, column: Column) -> str:
        """Text and times are spelled by the server, since a driver would parse, cut or refuse some."""
        name = self.quote(column.name)
        if self.traits.as_text and (column.arrow == pa.string() or pa.types.is_temporal(column.arrow)):
            return self.traits.as_text.format(name)
        return self.traits.as_real.format(name) if pa.types.is_floating(column.arrow) else name

    def declared(self, column: Column) -> str:
        """The type that a column has here, as a source's or as a landing's, or "" if that is not known."""
        return column.native.type if column.native and column.native.kind == self._kind else ""

    @property
    def _kind(self) -> str:
        return f"sqlalchemy {self.driver.dialect.name}"

    def new_landing(self, column: Column) -> Landing:
        landing = types.landing(column, self.driver.dialect, self.traits)
        return replace(landing, canonical=pc.ascii_lower) if column.type == "UUID" else landing

    def landing(self, column: Column, in_key: bool) -> Landing:
        landing = self.new_landing(column)
        return self._stored_as(landing, landing.declared)

    def landing_in(self, landing: Landing, declared: str) -> Landing:
        return self._stored_as(super().landing_in(landing, declared), declared)

    def _stored_as(self, landing: Landing, declared: str) -> Landing:
        """How a value is sent and read back depends on the target's type, not on the source's."""
        return replace(landing, stored=replace(landing.stored, native=Native(self._kind, declared)))

    def key_landing(self, column: Column, key: Sequence[Column]) -> Landing:
        sharing = sum(each.arrow in (pa.string(), pa.binary()) for each in key) or 1
        characters = (self.traits.key_characters - 10 * (len(key) - sharing)) // sharing
        return types.keyed(self.landing(column, True), characters, self.driver.dialect, self.traits)

    def declared_type(self, text: str) -> str:
        return super().declared_type(text).upper().replace("(MAX)", "(max)").replace(", ", ",").replace(",", ", ")

    def can_relax(self, table: Table, held: Column) -> bool:
        return self.traits.undoes_ddl and super().can_relax(table, held)

    def check_writable(self, write: Write, table: Table) -> None:
        self._check_triggers(write, table)
        if write.prune and (referrers := self.referrers(table.path)):
            raise TodError(
                f"Deleting rows of {write.address} could change {listed('.'.join(path) for _, path in referrers)}, "
                "which refers to them. Use a plain merge, and delete those rows by hand."
            )
        try:
            options = sa.inspect(self.driver).get_table_options(*_place(table.path))
        except NotImplementedError:
            return
        if (engine := options.get("mysql_engine") or options.get("mariadb_engine") or "InnoDB") != "InnoDB":
            raise TodError(f"{write.address} is a {engine} table, which cannot undo a failed write. Make it InnoDB.")

    def _check_triggers(self, write: Write, table: Table) -> None:
        found = self.trigger_events(table.path)
        if found and write.triggers == "skip":
            raise TodError(
                f"tod cannot skip the trigger {listed(dict(found))} of {write.address} through SQLAlchemy. "
                "Disable it by hand for the run, or let it fire."
            )
        # What a delete trigger removes from a table without transactions would be lost before tod could notice.
        unseen = {
            name: events
            for name, events in found
            if ("DELETE" in events and self.has_rows(table.path))
            or (events != "DELETE" and not self.traits.watches_triggers)
        }
        if write.clears and unseen:
            raise TodError(
                f"Rewriting {write.address} would fire the trigger {listed(unseen)}, and tod cannot see here what "
                "that changes. Use a plain merge, or disable the trigger."
            )

    def trigger_events(self, path: Names) -> list[tuple[Any, ...]]:
        query, table, name = self.traits.triggers, self.literal(path[-1]), self.literal(self.name(path))
        return self.execute(query.format(table=table, name=name)) if query else []

    def triggers_changed_others(self, path: Names) -> bool:
        """Since the table was locked."""
        return False

    def finish(self, write: Write, table: Table) -> None:
        if write.clears and self.triggers_changed_others(table.path):
            raise Refused(
                write.address,
                f"Rewriting {write.address} would also change another table, through a trigger. "
                "Use a plain merge, or disable the trigger.",
            )

    def drop_hidden(self, path: Names) -> None:
        if sa.inspect(self.driver).has_table(*_place(hidden_path(path))):
            self.execute(f"DROP TABLE {self.name(hidden_path(path))}")
        self.commit()

    def prove_rollback(self, write: Write) -> None:
        """Some drivers take a rollback and do nothing."""
        trial = self.name(hidden_path(write.address.path))
        self.execute(f"CREATE TABLE {trial} ({', '.join(filter(None, ('n INTEGER', self.traits.own_key)))})")
        self.commit()
        self.execute(f"INSERT INTO {trial} (n) VALUES (1)")
        self.driver.rollback()
        kept = self.execute(f"SELECT n FROM {trial}")
        self.drop_hidden(write.address.path)
        if kept:
            raise TodError(
                f"{write.address} exists, and its database cannot undo a failed write. Write to a new table instead."
            )

    def lock(self, path: Names, exists: bool) -> None:
        if exists and self.traits.lock:
            self.execute(self.traits.lock.format(self.name(path)))

    def column_definition(self, landing: Landing, clause: str) -> str:
        is_text = "CHAR" in landing.declared or "TEXT" in landing.declared
        return super().column_definition(landing, self.traits.text_rule * is_text + clause)

    def holding_table(self, table: Table, names: Sequence[str], key: Sequence[str]) -> str:
        held = self.name(self.held)
        # An outer join frees the columns of NOT NULL, so that a NULL key is reported as one.
        empty = f"{self.name(table.path)} o LEFT JOIN {self.name(table.path)} t ON 1 = 0 WHERE 1 = 0"
        self.make_temporary(held, self.column_list(names, "t."), empty)
        if key and not self.traits.joins_by_hash:
            self.execute(f"CREATE INDEX {self.quote('tod_incoming_key')} ON {held} ({self.column_list(key)})")
        return held

    def make_temporary(self, name: str, columns: str, source: str) -> None:
        self.execute(f"CREATE TEMPORARY TABLE {name} AS SELECT {columns} FROM {source}")

    def load(self, table: str, rows: Rows) -> None:
        clause = _clause(self.paths[table], rows.schema.names)
        keys = [f"tod_{index}" for index in range(len(rows.schema))]
        given = {name: self.parameter(key, each) for name, key, each in zip(clause.c, keys, rows.schema, strict=True)}
        insert = sa.insert(clause).values(given)
        for whole in rows.data:
            for start in range(0, whole.num_rows, _ROWS_AT_ONCE):
                pairs = zip(whole.slice(start, _ROWS_AT_ONCE).columns, rows.schema, strict=True)
                columns = [self.sent(array, column) for array, column in pairs]
                self.driver.execute(insert, [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)])

    def parameter(self, key: str, column: Column) -> sa.ColumnElement[Any]:
        return sa.bindparam(key, type_=sa.types.NullType())

    def sent(self, array: pa.Array, column: Column) -> list[Any]:
        return values.values_of(array, column, self.traits)

    def differs(self, left: str, right: str) -> str:
        """Many databases cannot compare long text, XML or JSON, so a merge updates every row that it meets."""
        return "1 = 1"

    def merge(self, table: Table, held: str, names: Sequence[str], key: Sequence[str]) -> None:
        if others := self.updatable(table, [name for name in names if name not in key]):
            target, source = _clause(table.path, names), _clause(self.held, names)
            same = (target.c[name] == source.c[name] for name in key)
            self.driver.execute(sa.update(target).where(*same).values({name: source.c[name] for name in others}))
        known = f"SELECT 1 FROM {self.name(table.path)} t WHERE {self.same_key(key)}"
        self.insert(table, held, names, f"NOT EXISTS ({known})")

    def updatable(self, table: Table, names: list[str]) -> list[str]:
        return names

    def prepare(self, path: Names, fit: Fit) -> None:
        if len(path) > 1 and not any(self._same((name,), path[:1]) for name, _ in self.children(())):
            self.execute(f"CREATE SCHEMA {self.quote(path[0])}")


def _place(path: Names) -> tuple[str, str | None]:
    return path[-1], path[0] if len(path) > 1 else None


def _clause(path: Names, names: Sequence[str]) -> sa.Table:
    name, schema = _place(path)
    return sa.Table(name, sa.MetaData(), *map(sa.Column, names), schema=schema)
