"""One open connection to a database, and all that differs from one database to the next."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar

import pyarrow as pa

from tod_dagster.connections.definitions import Definitions
from tod_dagster.connections.sql import sifting
from tod_dagster.connections.sql.type_names import checked_type, is_unbounded_text, widened_type
from tod_dagster.connections.writes import Tally, Write
from tod_dagster.engine.fit import Fit, Landing
from tod_dagster.engine.parameters import Value, Values, bound
from tod_dagster.engine.rows import Rows, Unpackable
from tod_dagster.engine.scan import Scan, Test
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.sql.quoting import literal, quoted
from tod_dagster.engine.types import TEXT
from tod_dagster.engine.values.casts import plain_number
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError

if TYPE_CHECKING:
    from tod_dagster.connections.sql.queries import Query
    from tod_dagster.connections.sql.query_columns import Result


@dataclass(frozen=True)
class Table:
    """A table or view as the database's catalog describes it. Every column has its `native` type."""

    path: Names
    schema: Schema
    kind: str = "table"
    filled: frozenset[str] = frozenset()
    """The columns that the database fills when given no value: defaults and identities."""
    computed: frozenset[str] = frozenset()
    """The columns that cannot be given a value."""


@dataclass(frozen=True, kw_only=True)
class Derived(Table):
    """A source's query, as if it were a view. Its `path` is where its bare names were looked for."""

    query: "Query"
    source: str
    """What follows FROM to read it."""
    tables: tuple[Table, ...]
    """Those that it names."""


@dataclass(frozen=True)
class Naming:
    """What a database does to names."""

    max_length: int | None = None
    in_bytes: bool = False
    """Whether the length counts bytes, not characters."""
    blind_columns: bool = False
    """Whether column names that differ only in case are the same."""
    blind_tables: bool = False
    upper_case: bool = False
    """Whether a plain lower-case name is stored in upper case, so that unquoted SQL finds it."""
    is_folded: bool = False
    """Whether the user wants names in lower case."""

    def stored(self, name: str) -> str:
        name = name.lower() if self.is_folded else name
        if self.upper_case and name.isascii() and name.isidentifier() and name.islower():
            name = name.upper()
        if self.in_bytes:
            return name.encode()[: self.max_length].decode(errors="ignore")
        return name[: self.max_length]

    def path(self, path: Names) -> Names:
        """Two that are equal here are one table."""
        return tuple(name.lower() if self.blind_tables else name for name in map(self.stored, path))

    def column_identity(self, name: str) -> str:
        return self.stored(name).lower() if self.blind_columns else self.stored(name)


class Session(ABC):
    """The methods with a body are standard SQL. A kind overrides those where it differs."""

    dialect: ClassVar[str | None] = None
    """sqlglot's name for the dialect."""
    keeps_state: ClassVar[bool] = False
    """Whether a write's transaction can also change tod's own table."""
    undoes_ddl: ClassVar[bool] = True
    """For a kind that keeps state: whether making that table can be part of the transaction."""
    applies_differences: ClassVar[bool] = False
    """Whether it can replace the rows of a table that others refer to."""

    # Statements

    @abstractmethod
    def execute(self, sql: str) -> list[tuple[Any, ...]]:
        """Run one statement, and give its rows."""

    @abstractmethod
    def commit(self) -> None: ...

    def attempted(self, *statements: str) -> list[tuple[Any, ...]] | None:
        """The rows of the last. None, with nothing changed, if the user lacks a right that one of them needs."""
        return [self.execute(each) for each in statements][-1]

    def quote(self, name: str) -> str:
        return quoted(name)

    def literal(self, text: str) -> str:
        return literal(text)

    def name(self, path: Names) -> str:
        return ".".join(map(self.quote, path))

    def column_list(self, names: Sequence[str], prefix: str = "") -> str:
        return ", ".join(prefix + self.quote(name) for name in names)

    def compare(self, column: Column, operator: str, value: str) -> str:
        """A condition on a column, with `value` in the canonical text of its type."""
        return f"{self.quote(column.name)} {operator} {self.literal(value)}"

    def sift(self, column: Column, test: Test[str]) -> str | None:
        """A condition that holds for at least the rows which pass the test in DuckDB, if it knows of one."""
        return sifting.of_whole(self, column, test)

    def retyping(self, schema: Schema) -> list[str]:
        """Conditions for the rows that must be read whatever the tests say, as they change what other rows give."""
        return []

    def having(self, columns: Sequence[Column], keys: Collection[Sequence[str]]) -> str:
        """A condition that a row has one of these keys."""
        if not keys:
            return "1 = 0"
        rows = [", ".join(map(self.key_value, columns, key)) for key in keys]
        names = self.column_list([each.name for each in columns])
        return f"({names}) IN ({self.listing(rows)})" if columns[1:] else f"{names} IN ({', '.join(rows)})"

    def key_value(self, column: Column, text: str) -> str:
        is_number = pa.types.is_integer(column.arrow) or pa.types.is_decimal(column.arrow)
        return str(int(text)) if is_number else self.literal(text)

    def listing(self, rows: Sequence[str]) -> str:
        return "VALUES " + ", ".join(f"({each})" for each in rows)

    def bound(self, sql: str, values: Values) -> str:
        """A user's SQL with its parameters as literals."""
        return bound(sql, values, self.dialect, self.value)

    def value(self, value: Value) -> str:
        return value.sql(self.literal)

    def condition(self, text: str, where: str) -> str:
        """A user's row filter, ready to stand in a query, if it is one expression. An error starts with `where`."""
        from tod_dagster.engine.sql import guard

        return guard.expression(text, self.dialect, where)

    def limited(self, select: str, limit: int) -> str:
        return f"{select} LIMIT {limit}"

    def has_rows(self, path: Names, condition: str = "1 = 1") -> bool:
        return bool(self.execute(self.limited(f"SELECT 1 AS one FROM {self.name(path)} WHERE {condition}", 1)))

    # The catalog

    @abstractmethod
    def children(self, path: Names) -> list[tuple[str, str]]:
        """The name and the kind (see `Entry`) of each thing in a container. None for one that does not exist."""

    @abstractmethod
    def table(self, path: Names) -> Table | None: ...

    def parents(self, path: Names) -> list[Names]:
        """The other tables that this one's foreign keys refer to, for a kind that has no quicker `links`."""
        raise NotImplementedError

    def links(self, paths: Sequence[Names]) -> list[tuple[Names, Names]]:
        """At least the foreign keys among these tables, as pairs of a child and its parent."""
        return [(path, parent) for path in paths for parent in self.parents(path)]

    @abstractmethod
    def referrers(self, path: Names) -> list[tuple[str, Names]]:
        """The name and the table of each foreign key in another table that refers to this one."""

    def definitions(self) -> Definitions:
        """The views, procedures and functions, as far as the catalog shows them."""
        return Definitions()

    # A source's query

    def result(self, select: str, result: "Result") -> list[Column]:
        """The columns of a SELECT, without running it. A type that cannot be known is ""."""
        raise TodError("this kind of connection takes none. Make a view of it, and read that.")

    def keeping_order(self, select: str, query: "Query") -> str:
        """A query with an ORDER BY, so that it also holds inside another."""
        return select

    @cached_property
    def derived(self) -> dict[tuple[Names, str | None], Derived]:
        """The last that each query has given, by its scan's path and text."""
        return {}

    def scanned(self, scan: Scan) -> list[Names]:
        """The tables and views that a scan names."""
        if not scan.query:
            return [scan.address.path]
        return [each.path for each in self.derived[scan.address.path, scan.query].tables]

    def reordered(self, scan: Scan, schema: Schema, notices: list[str]) -> str:
        """What follows a scan's source, called `r`, in a database that drops the order of a subquery."""
        derived = self.derived.get((scan.address.path, scan.query))
        if not (derived and derived.query.is_ordered):
            return ""
        keys = derived.query.order(derived.schema.names)
        if keys and all(name in schema.names for name, _, _ in keys):
            return " ORDER BY " + ", ".join(self.sort_key(f"r.{self.quote(name)}", *how) for name, *how in keys)
        notices.append("The query's rows may come in another order. To keep it, sort only by columns that are read.")
        return ""

    def sort_key(self, column: str, descends: bool, nulls_first: bool) -> str:
        return f"{column}{' DESC' * descends} NULLS {'FIRST' if nulls_first else 'LAST'}"

    # Reading. A `source` is whatever can follow FROM.

    def settle(self, scan: Scan, schema: Schema, source: str, prove: bool) -> tuple[Schema, list[str]]:
        """The types that hold the values, where declared types promise too little, and notices of the difference."""
        return schema, []

    def admitted(self, source: str) -> list[str]:
        """For a `warehouse`: the notices of what a settled source's rows will lack, unless that is refused."""
        raise NotImplementedError

    @abstractmethod
    def stream(self, schema: Schema, source: str) -> Iterator[pa.RecordBatch]:
        """The named columns as the schema's types, whatever the database declares. Raises `Misfit`, never rounds."""

    def packed_form(self, names: Sequence[str], source: str) -> str:
        """The form that these columns have when they are `Packed`. With one, `load` must take such rows too."""
        raise Unpackable

    def stream_packed(self, names: Sequence[str], source: str) -> Iterator[pa.RecordBatch]:
        raise Unpackable

    # Writing

    @abstractmethod
    def landing(self, column: Column, in_key: bool) -> Landing:
        """How a column lands in a new table. `declared` is spelled as `table` will report it."""

    def key_landing(self, column: Column, key: Sequence[Column]) -> Landing:
        """The same for a column of this key, whose columns may have to share a limit on its length."""
        return self.landing(column, True)

    def landing_in(self, landing: Landing, declared: str) -> Landing:
        """The landing, adjusted for a column that has another type than it would choose."""
        if landing.stored.type == TEXT and declared.lower().startswith(("numeric", "decimal", "number")):
            return replace(landing, canonical=plain_number)
        return landing

    def declared_type(self, text: str) -> str:
        """A type that the user or a file wrote, spelled as `table` will report it. It must be safe to put in DDL."""
        return checked_type(text)

    def widened(self, held: Column, landing: Landing) -> str | None:
        """The type to give an existing column so that it holds its values and the landing's, if it needs one."""
        return widened_type(held, landing, lambda column: self.landing(column, False).declared)

    def can_become_text(self, landing: Landing) -> bool:
        """Whether the landing's type is text without a length, and `alter_column` can give it to any column."""
        return is_unbounded_text(landing.declared)

    def can_relax(self, table: Table, held: Column) -> bool:
        """Whether a write can drop a column's NOT NULL."""
        return held.name not in table.schema.key

    def check_writable(self, write: Write, table: Table) -> None:  # noqa: B027
        """Refuse an existing table that this kind cannot write safely."""

    def lock(self, path: Names, exists: bool) -> None:  # noqa: B027
        """Keep other writers from the table until the session ends, where the transaction alone does not."""

    def prepare(self, path: Names, fit: Fit) -> None:
        """Make what the table needs around it: its schema, and its columns' types."""
        if len(path) > 1 and (path[-2], "schema") not in self.children(path[:-2]):
            self.execute(f"CREATE SCHEMA {self.name(path[:-1])}")

    def create_table(self, path: Names, fit: Fit) -> None:
        self.create(self.creation(path, fit, {}, ()))

    def create(self, statement: str) -> None:
        self.execute(statement)

    def creation(self, path: Names, fit: Fit, clauses: Mapping[str, str], rules: Sequence[str]) -> str:
        """`clauses` has what else some columns' definitions say, and `rules` the table's other constraints."""
        columns = [self.column_definition(each, clauses.get(each.stored.name, "")) for each in fit.landings]
        key = [f"PRIMARY KEY ({self.key_list(fit)})"] if fit.key else []
        return f"CREATE TABLE {self.name(path)} (\n  " + ",\n  ".join([*columns, *key, *rules]) + "\n)"

    def column_definition(self, landing: Landing, clause: str) -> str:
        rule = "" if landing.stored.nullable else " NOT NULL"
        return f"{self.quote(landing.stored.name)} {landing.declared}{clause}{rule}"

    def key_list(self, fit: Fit) -> str:
        return self.column_list(fit.key)

    def add_column(self, path: Names, name: str, declared: str) -> None:
        self.execute(f"ALTER TABLE {self.name(path)} ADD COLUMN {self.quote(name)} {declared}")

    def alter_column(self, path: Names, held: Column, declared: str) -> None:
        self.execute(f"ALTER TABLE {self.name(path)} ALTER COLUMN {self.quote(held.name)} SET DATA TYPE {declared}")

    def relax(self, path: Names, held: Column) -> None:
        self.execute(f"ALTER TABLE {self.name(path)} ALTER COLUMN {self.quote(held.name)} DROP NOT NULL")

    def rename(self, table: Table, name: str) -> None:
        self.execute(f"ALTER {table.kind.upper()} {self.name(table.path)} RENAME TO {self.quote(name)}")

    def empty(self, path: Names) -> None:
        self.execute(f"DELETE FROM {self.name(path)}")

    def temporary_name(self) -> str:
        return self.quote(f"tod incoming {next(self._temporaries)}")

    @cached_property
    def _temporaries(self) -> Iterator[int]:
        return count()

    def holding_table(self, table: Table, names: Sequence[str], key: Sequence[str]) -> str:
        """Make an empty temporary table with these of the table's columns and their types, and give its name."""
        held = self.temporary_name()
        select = f"SELECT {self.column_list(names)} FROM {self.name(table.path)} WHERE 1 = 0"
        self.execute(f"CREATE TEMPORARY TABLE {held} AS {select}")
        return held

    @abstractmethod
    def load(self, table: str, rows: Rows) -> None:
        """Add rows to the table of that SQL name."""

    def key_deferred(self, path: Names) -> AbstractContextManager[object]:
        """The block in which a new table gets its rows, for a kind that builds its key faster afterwards."""
        return nullcontext()

    def insertion(self, table: Table, names: Sequence[str], select: str) -> str:
        return f"INSERT INTO {self.name(table.path)} ({self.column_list(names)}) {select}"

    def insert(self, table: Table, held: str, names: Sequence[str], condition: str = "1 = 1") -> None:
        """Copy the rows of the holding table, called `s`, that meet a condition."""
        self.execute(
            self.insertion(table, names, f"SELECT {self.column_list(names, 's.')} FROM {held} s WHERE {condition}")
        )

    def append(self, table: Table, rows: Rows) -> str:
        """Add rows to a table that has no key to find them by, and give a source that holds just them."""
        held = self.holding_table(table, rows.schema.names, ())
        self.load(held, rows)
        self.insert(table, held, rows.schema.names)
        return held

    def may_alter_appended(self, table: Table) -> bool:
        """Whether a trigger could make the table's new rows differ from the source that `append` gives."""
        return False

    def repeated(self, source: str, key: Sequence[str]) -> tuple[Any, ...]:
        """The values of a key that several rows have, if any do. NULL equals nothing."""
        columns, given = self.column_list(key), " AND ".join(f"{self.quote(name)} IS NOT NULL" for name in key)
        twice = f"SELECT {columns} FROM {source} WHERE {given} GROUP BY {columns} HAVING count(*) > 1"
        return next(iter(self.execute(self.limited(twice, 1))), ())

    def same_key(self, key: Sequence[str], left: str = "t", right: str = "s") -> str:
        return " AND ".join(f"{left}.{self.quote(name)} = {right}.{self.quote(name)}" for name in key)

    def differs(self, left: str, right: str) -> str:
        return f"{left} IS DISTINCT FROM {right}"

    def changed(self, names: Sequence[str], left: str = "t") -> str:
        columns = map(self.quote, names)
        return f"({' OR '.join(self.differs(f'{left}.{column}', f's.{column}') for column in columns)})"

    def update(self, table: Table, held: str, names: Sequence[str], key: Sequence[str]) -> str:
        """The statement that gives rows their new values. It leaves unchanged rows alone."""
        columns = [self.quote(name) for name in names]
        values = ", ".join(f"{column} = s.{column}" for column in columns)
        condition = f"{self.same_key(key)} AND {self.changed(names)}"
        return f"UPDATE {self.name(table.path)} AS t SET {values} FROM {held} s WHERE {condition}"

    def updated(self, table: Table, names: Sequence[str], key: Sequence[str]) -> list[str]:
        """The columns in which two rows of one key can differ."""
        return [name for name in names if name not in key]

    def merge(self, table: Table, held: str, names: Sequence[str], key: Sequence[str]) -> None:
        if others := self.updated(table, names, key):
            self.execute(self.update(table, held, others, key))
        known = f"SELECT 1 FROM {self.name(table.path)} t WHERE {self.same_key(key)}"
        self.insert(table, held, names, f"NOT EXISTS ({known})")

    def prune(self, table: Table, held: str, key: Sequence[str]) -> None:
        name = self.name(table.path)
        self.execute(f"DELETE FROM {name} WHERE NOT EXISTS (SELECT 1 FROM {held} s WHERE {self.same_key(key, name)})")

    def study(self, held: str) -> None:  # noqa: B027
        """Let the planner know how few rows a holding table has."""

    def row_text(self, row: str, names: Sequence[str]) -> str:
        """An expression that is equal for two rows only if all these values are, exactly."""
        raise NotImplementedError

    def is_among(self, row: str, rows: str, key: Sequence[str], names: Sequence[str]) -> str:
        """Whether a holding table has a row's key, or without one the whole row."""
        if key:
            return f"EXISTS (SELECT 1 FROM {rows} s WHERE {self.same_key(key, row)})"
        return f"{self.row_text(row, names)} IN (SELECT {self.row_text('s', names)} FROM {rows} s)"

    def removing(self, table: str, rows: str, key: Sequence[str], names: Sequence[str]) -> str:
        """The statement that deletes those. With a key, it must not read the whole table."""
        if key:
            columns = self.column_list(key)
            return f"DELETE FROM {table} WHERE ({columns}) IN (SELECT {columns} FROM {rows})"
        return f"DELETE FROM {table} AS t WHERE {self.is_among('t', rows, key, names)}"

    def tally(self, target: str, held: str, names: Sequence[str], key: Sequence[str], prune: bool) -> Tally:
        """What merging a holding table would do."""
        differs = (
            f"CASE WHEN {self.changed(others)} THEN 1 END"
            if (others := [each for each in names if each not in key])
            else "NULLIF(1, 1)"
        )
        ((met, updated),) = self.execute(
            f"SELECT count(*), count({differs}) FROM {target} t JOIN {held} s ON {self.same_key(key)}"
        )
        given, had = (
            int(self.execute(f"SELECT count(*) FROM {each}")[0][0]) if each else met
            for each in (held, prune and target)
        )
        return Tally(max(given - int(met), 0), int(updated), int(had) - int(met))

    def finish(self, write: Write, table: Table) -> None:  # noqa: B027
        """Last checks and bookkeeping, after the rows are in and before they are read back."""

    def triggers(self, table: Table) -> list[str]:
        """The names of those that fire on an insert or an update, as far as the catalog shows them."""
        return []
