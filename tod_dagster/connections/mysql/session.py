"""The SQL of MariaDB and MySQL, where it is not the standard's."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pymysql
from pymysql.constants import ER

from tod_dagster.connections.definitions import Definition, Definitions
from tod_dagster.connections.mysql import catalog, charsets, subqueries, transfer, types
from tod_dagster.connections.mysql.counters import CHANGE_COUNTERS
from tod_dagster.connections.mysql.dialect import OWN_KEY, WAIT_SECONDS, Dialect
from tod_dagster.connections.mysql.reading import Reading, sees_every_column
from tod_dagster.connections.mysql.triggers import guard, sees_triggers, triggers_of
from tod_dagster.connections.sql import sifting
from tod_dagster.connections.sql.groups.session import Difference, ForeignKey
from tod_dagster.connections.sql.rename_stage import hidden_path, is_hidden
from tod_dagster.connections.sql.session import Table
from tod_dagster.connections.writes import Write
from tod_dagster.engine.fit import Fit, Landing, unchanged
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.scan import Scan, Test
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.types import TEXT
from tod_dagster.engine.values.json_text import canonical_json
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError
from tod_dagster.project.saving import digest

if TYPE_CHECKING:
    from tod_dagster.connections.sql.queries import Query
    from tod_dagster.connections.sql.query_columns import Result

_STORAGE = "ENGINE = InnoDB ROW_FORMAT = DYNAMIC"
_KNOWN = "`tod known`"


@dataclass(frozen=True)
class _Prefixed(Landing):
    """A column of a key that is too long to be indexed whole."""

    prefix: int = 0


class MySQLSession(Dialect):
    # MariaDB does not take a FULLTEXT index back to a savepoint: it loses entries, or the server crashes.
    attempting = ("COMMIT", "ROLLBACK")
    _reading: Reading | None = None
    _undone = 0

    def compare(self, column: Column, operator: str, value: str) -> str:
        # With a string, a long number would be compared as a double.
        if column.type != TEXT and re.fullmatch(r"-?\d+(\.\d+)?", value):
            return f"{self.quote(column.name)} {operator} {value}"
        return super().compare(column, operator, value if column.type == TEXT else value.removesuffix("+00"))

    def condition(self, text: str, where: str) -> str:
        from tod_dagster.connections.sql.conditions import bare_expression

        return bare_expression(text, self.dialect, where)

    def children(self, path: Names) -> list[tuple[str, str]]:
        return [(each.name, each.kind) for each in catalog.tables(self) if not is_hidden(each.name)]

    def table(self, path: Names) -> Table | None:
        return catalog.described(self, path[0], with_pending=False)

    def definitions(self) -> Definitions:
        views, routines, parameters, triggers = (
            self.execute(f"SELECT {columns} FROM information_schema.{table} WHERE {schema}_schema = database()")
            for columns, table, schema in (
                ("table_name, view_definition", "views", "table"),
                ("routine_name, routine_definition", "routines", "routine"),
                ("specific_name, parameter_name", "parameters", "specific"),
                ("trigger_name, action_statement, event_object_table", "triggers", "trigger"),
            )
        )
        found = [Definition((name,), sql) for name, sql in views]
        for name, sql in routines:
            found.append(Definition((name,), sql, False, tuple(own for of, own in parameters if own and of == name)))
        found += [Definition((name,), sql, False, fired_by=(table,)) for name, sql, table in triggers]
        return Definitions(self.dialect, tuple(found), self.database)

    def foreign_keys(self, paths: Sequence[Names]) -> list[ForeignKey]:
        def identity(path: Names) -> Names:
            return tuple(map(str.lower, path)) if self.folds_names else path

        asked = set(map(identity, paths))
        return [key for key in self._foreign_keys if asked & {identity(key.child), identity(key.parent)}]

    @cached_property
    def _foreign_keys(self) -> list[ForeignKey]:
        return catalog.foreign_keys(self)

    def unique_keys(self, table: Table) -> list[tuple[str, ...]]:
        return catalog.unique_keys(self, table.path[0])

    def triggers(self, table: Table) -> list[str]:
        return [each.name for each in triggers_of(self, table.path[0]) if each.moment[1] != "DELETE"]

    def may_alter_appended(self, table: Table) -> bool:
        return super().may_alter_appended(table) or not sees_triggers(self, table.path[0])

    def skip_triggers(self, table: Table, is_skipped: Callable[[str], bool]) -> None:
        guard(self, table.path[0], is_skipped)

    def others_changed(self, tables: Sequence[Table]) -> list[str]:
        if self._changes_by_triggers() <= self._undone:
            return []
        named = {
            word
            for table in tables
            for each in triggers_of(self, table.path[0])
            for word in re.findall(r"\w+", each.body)
            if word != table.path[0]
        }
        return [name for name, _ in self.children(()) if name in named] or ["another table"]

    def _changes_by_triggers(self) -> int:
        """The server counts the statements of triggers too, which can only change other tables."""
        counts = self.execute(f"SHOW SESSION STATUS WHERE variable_name IN ({CHANGE_COUNTERS})")
        run = sum(int(count) for _, count in counts)
        return run - sum(self.statements[word] for word in ("INSERT", "UPDATE", "DELETE"))

    @contextmanager
    def trial(self) -> Iterator[None]:
        """What the block changes is undone. Until then, only temporary tables may have changed."""
        begin, undo = self.attempting
        self.execute(begin)
        before = self._changes_by_triggers()
        yield
        self.execute(undo)
        self._undone += self._changes_by_triggers() - before

    def is_clash(self, error: Exception) -> bool:
        return isinstance(error, pymysql.IntegrityError) and error.args[0] == ER.DUP_ENTRY

    def result(self, select: str, result: "Result") -> list[Column]:
        from tod_dagster.connections.mysql.results import columns_of

        return columns_of(self, select, result)

    def keeping_order(self, select: str, query: "Query") -> str:
        return subqueries.in_order(select, query)

    def sift(self, column: Column, test: Test[str]) -> str | None:
        """Beside a YEAR, 70 means 1970."""
        return None if types.own(column).startswith(("year", "bit")) else sifting.of_plain(self, column, test)

    def retyping(self, schema: Schema) -> list[str]:
        """One 2 makes numbers of a column's truth values."""
        return [f"{self.quote(each.name)} NOT IN (0, 1)" for each in schema if each.type == "BOOLEAN"]

    def settle(self, scan: Scan, schema: Schema, source: str, prove: bool) -> tuple[Schema, list[str]]:
        self._reading = Reading(self, scan, source)
        return self._reading.settle(schema, prove)

    def stream(self, schema: Schema, source: str) -> Iterator[pa.RecordBatch]:
        if self._reading and self._reading.source == source:
            return self._reading.stream(schema)
        return transfer.read(self, schema, source, {})

    def landing(self, column: Column, in_key: bool) -> Landing:
        if column.type == charsets.WITH_BYTES and types.own(column):
            text = self.landing(replace(column, type=TEXT), in_key)
            return self.landing_in(replace(text, stored=column), text.declared)
        # MySQL's json reorders keys and rounds long numbers.
        landing = types.landing(column, "json" if self.is_mariadb else "longtext")
        if declared := self._own_type(column):
            landing = self.landing_in(unchanged(column, declared), declared)
        if pa.types.is_floating(column.arrow):
            # The server has one zero.
            return replace(landing, canonical=lambda reals: pc.add(reals, pa.scalar(0, reals.type)))
        return landing

    def _own_type(self, column: Column) -> str | None:
        """The type that the column had in a server of this kind, if this one has it too."""
        if not types.is_safe(declared := types.creatable(types.own(column))):
            return None
        fits = column.type in (TEXT, types.column_type(declared)) or (column.type, declared) == (
            "TINYINT",
            "tinyint(1)",
        )
        if not fits or (types.base(declared) in types.ONLY_MARIADB and not self.is_mariadb):
            return None
        collation = types.collation(declared)
        return declared if collation and collation in self._collations else types.uncollated(declared)

    @cached_property
    def _collations(self) -> set[str]:
        names = {name for (name,) in self.execute("SELECT collation_name FROM information_schema.collations")}
        # MariaDB lists its newer collations without their character sets.
        return names | {f"{charset}_{name}" for charset in ("utf8mb3", "utf8mb4") for name in names if "uca" in name}

    def key_landing(self, column: Column, key: Sequence[Column]) -> Landing:
        landing = self.landing(column, True)
        declared = [self.landing(each, True).declared for each in key]
        if not all(types.own(each) and types.base(types.own(each)) != "json" for each in key):
            return replace(landing, declared=types.key_type(landing.declared, declared))
        prefix = types.key_prefix(landing.declared, declared, self._character_bytes)
        return _Prefixed(**vars(landing), prefix=prefix) if prefix else landing

    def _character_bytes(self, declared: str) -> int:
        return self._widths.get(types.charset(declared), 4) if types.is_collated(declared) else 1

    @cached_property
    def _widths(self) -> dict[str, int]:
        return dict(self.execute("SELECT character_set_name, maxlen FROM information_schema.character_sets"))

    def landing_in(self, landing: Landing, declared: str) -> Landing:
        source = landing.source
        if source.type == TEXT and (landing.convert or landing.stored.type == charsets.WITH_BYTES):
            charset = types.charset(types.own(source))
            if types.charset(declared) == charset:
                return replace(landing, stored=replace(landing.stored, type="BLOB"), convert=charsets.as_bytes)
            characters = partial(charsets.as_characters, column=source.name, charset=charset)
            landing = replace(landing, stored=replace(landing.stored, type=TEXT), convert=characters)
        if landing.stored.arrow == pa.string():
            if declared == "json" and not self.is_mariadb:
                return replace(landing, canonical=canonical_json)
            if declared == "uuid":
                return replace(landing, canonical=pc.ascii_lower)
        return super().landing_in(landing, declared)

    def declared_type(self, text: str) -> str:
        if not types.is_safe(declared := types.spelled(text)):
            raise TodError(f"MariaDB and MySQL have no type {text!r}. Write one as they do, such as decimal(12,2).")
        return declared

    def widened(self, held: Column, landing: Landing) -> str | None:
        assert held.native
        if isinstance(landing, _Prefixed) and not types.is_longer(held.native.type, landing.prefix):
            # The table's key may index it whole.
            return None
        if types.holds_more(landing.declared, held.native.type):
            return landing.declared
        return None if held.type == landing.stored.type else super().widened(held, landing)

    def check_writable(self, write: Write, table: Table) -> None:
        if write.clears and not sees_every_column(self, table.path[0]):
            raise TodError(
                f"{write.address} has columns that the connection's user may not read, and rewriting it would lose "
                "their values. Ask for SELECT on the whole table, or use a plain merge."
            )
        engine = catalog.tables(self, table.path[0])[0].engine
        if engine != "InnoDB":
            raise TodError(
                f"{write.address} is a {engine} table, which cannot undo a failed write. "
                f"Convert it with ALTER TABLE {self.name(table.path)} ENGINE = InnoDB, or write to another."
            )

    def lock(self, path: Names, exists: bool) -> None:
        if not self.take_lock(hidden_path(path)[0], WAIT_SECONDS):
            raise pymysql.OperationalError(ER.LOCK_WAIT_TIMEOUT, f"Another run is writing {path[0]}")

    def take_lock(self, stage: str, seconds: int) -> bool:
        """The server holds it until this connection ends, whatever commits meanwhile."""
        return bool(self.execute(f"SELECT get_lock('{stage} {digest(self.database)}', {seconds})")[0][0])

    def release_lock(self, stage: str) -> None:
        """Undoes one `take_lock`. A connection can hold a lock several times over."""
        self.execute(f"DO release_lock('{stage} {digest(self.database)}')")

    def definition(self, declared: str) -> str:
        """A type in DDL, where text without a collation would take its table's."""
        declared = types.creatable(declared)
        is_plain_text = types.is_collated(declared) and not types.collation(declared)
        return f"{declared} collate {self.exact_collation}" if is_plain_text else declared

    def creation(self, path: Names, fit: Fit, clauses: Mapping[str, str], rules: Sequence[str]) -> str:
        return f"{super().creation(path, fit, clauses, rules)} {_STORAGE}"

    def column_definition(self, landing: Landing, clause: str) -> str:
        declared = self.definition(landing.declared)
        # MariaDB takes no rule on NULL for a generated column, and no server two comments.
        rule = "" if clause.startswith(" GENERATED") else " NULL" if landing.stored.nullable else " NOT NULL"
        comment = types.ZONED if declared.endswith(types.ZONED) and f"{types.UTC_SUFFIX}'" not in clause else ""
        return f"{self.quote(landing.stored.name)} {declared.removesuffix(types.ZONED)}{rule}{clause}{comment}"

    def key_list(self, fit: Fit) -> str:
        prefixes = {
            each.stored.name: f"({each.prefix})"
            for each in fit.landings
            if isinstance(each, _Prefixed) and types.is_longer(each.declared, each.prefix)
        }
        return ", ".join(self.quote(name) + prefixes.get(name, "") for name in fit.key)

    def create(self, statement: str) -> None:
        try:
            self.execute(statement)
        except pymysql.Error as error:
            if error.args[0] != ER.DUPLICATED_VALUE_IN_TYPE:
                raise
            # To some collations all emoji are one label. Verification shows whether a row needs the difference.
            with self.under({"sql_mode": "NO_ENGINE_SUBSTITUTION"}):
                self.execute(statement)

    def rename(self, table: Table, name: str) -> None:
        self.execute(f"RENAME TABLE {self.name(table.path)} TO {self.quote(name)}")

    def holding_table(self, table: Table, names: Sequence[str], key: Sequence[str]) -> str:
        declared = {each.name: each.native.type for each in table.schema if each.native}
        parts = [f"{self.quote(name)} {self.definition(declared[name])} NULL" for name in names] + [OWN_KEY]
        if key:
            # CREATE INDEX would commit. A key that the table does not index can be too long for one.
            prefix = min(255, 768 // len(key))
            indexed = [
                self.quote(name) + (f"({prefix})" if types.is_longer(declared[name], prefix) else "") for name in key
            ]
            parts += [f"{_KNOWN} bool", f"KEY ({', '.join(indexed)})"]
        held = self.temporary_name()
        self.create(f"CREATE TEMPORARY TABLE {held} ({', '.join(parts)}) {_STORAGE}")
        return held

    def reopened(self, difference: Difference) -> Difference:
        def twin(held: str) -> str:
            copy = self.holding_table(difference.table, difference.key, difference.key)
            columns = self.column_list(difference.key)
            self.execute(f"INSERT INTO {copy} ({columns}) SELECT {columns} FROM {held}")
            return copy

        if self.is_mariadb or not difference.key:
            return difference
        return replace(
            difference, held=twin(difference.held), displaced=difference.displaced and twin(difference.displaced)
        )

    def listing(self, rows: Sequence[str]) -> str:
        return ", ".join(f"({each})" for each in rows)

    def row_text(self, row: str, names: Sequence[str]) -> str:
        """As text, a FLOAT has only six digits."""
        cells = [f"{row}.{self.quote(name)}" for name in names]
        exact = (
            f"coalesce(hex(cast({each} AS binary)), '-'), coalesce(md5(coalesce({each}, 0e0)), '-')" for each in cells
        )
        return f"unhex(sha2(concat_ws(',', {', '.join(exact)}), 256))"

    def removing(self, table: str, rows: str, key: Sequence[str], names: Sequence[str]) -> str:
        if key:
            return f"DELETE {table} FROM {rows} s STRAIGHT_JOIN {table} ON {self.same_key(key, table)}"
        return f"DELETE FROM {table} WHERE {self.is_among(table, rows, key, names)}"

    def load(self, table: str, rows: Rows) -> None:
        transfer.write(self, table, rows)

    def insert(self, table: Table, held: str, names: Sequence[str], condition: str = "1 = 1") -> None:
        super().insert(table, held, names, condition)
        transfer.refuse_warnings(self)

    def differs(self, left: str, right: str) -> str:
        # As values, for a float's last digits, and as bytes, whatever the collation ignores.
        return f"NOT ({left} <=> {right} AND cast({left} AS binary) <=> cast({right} AS binary))"

    def update(self, table: Table, held: str, names: Sequence[str], key: Sequence[str]) -> str:
        columns = [self.quote(name) for name in names]
        values = ", ".join(f"t.{column} = s.{column}" for column in columns)
        changed = self.changed(names)
        return f"UPDATE {self.name(table.path)} t JOIN {held} s ON {self.same_key(key)} SET {values} WHERE {changed}"

    def merge(self, table: Table, held: str, names: Sequence[str], key: Sequence[str]) -> None:
        if set(key) == set(table.schema.key):
            super().merge(table, held, names, key)
            return
        # NOT EXISTS would scan a table that lacks an index on the key once for every row.
        if others := self.updated(table, names, key):
            self.execute(self.update(table, held, others, key))
        self.execute(f"UPDATE {self.name(table.path)} t JOIN {held} s ON {self.same_key(key)} SET s.{_KNOWN} = 1")
        self.insert(table, held, names, f"s.{_KNOWN} IS NULL")

    def finish(self, write: Write, table: Table) -> None:
        """So that the table's next own row gets a free number. SETVAL never moves a sequence back."""
        for column, sequence in catalog.sequences(self, table.path[0]) if self.is_mariadb and table.filled else ():
            ((step,),) = self.execute(f"SELECT increment FROM {sequence}")
            furthest = f"{'min' if step < 0 else 'max'}({self.quote(column)})"
            if (value := self.execute(f"SELECT {furthest} FROM {self.name(table.path)}")[0][0]) is not None:
                self.execute(f"DO setval({sequence}, {int(value)})")
