"""Changing linked tables in PostgreSQL as their owner, who cannot switch foreign keys off.

They are checked at the end of a statement, so one statement makes all changes. Unique values are checked row by row.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import psycopg
import pyarrow as pa
from psycopg.sql import SQL

from tod_dagster.connections.postgresql import catalog
from tod_dagster.connections.sql.groups.differences import failure_of, needed
from tod_dagster.connections.sql.groups.session import Difference, ForeignKey, GroupSession, stored_columns
from tod_dagster.connections.sql.session import Table
from tod_dagster.connections.sql.type_names import is_text
from tod_dagster.connections.writes import Refused
from tod_dagster.engine.schema import Column
from tod_dagster.project.address import Names
from tod_dagster.project.errors import excerpt, listed


class _Reused(psycopg.errors.UniqueViolation):
    """No update will do: it would cascade a value that passes to another row, or would have to set an identity."""


class LinkedTables(GroupSession):
    def __init__(self, driver: psycopg.Connection) -> None:
        self.driver = driver
        self._earlier: list[tuple[Any, ...]] | None = None
        self._enabling: list[str] = []
        self.inherited: Sequence[str] = ()
        """The temporary tables that the transaction before has left to it."""

    def execute(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        # In a pipeline, a statement cannot be several.
        with self.driver.pipeline():
            cursor = self.driver.execute(SQL(sql), values or None)
        return cursor.fetchall() if cursor.description else []

    def commit(self) -> None:
        """Temporary tables would outlive it, and reach whoever has the server's connection next."""
        if made := [*self.inherited, *(name for (name,) in self.execute(catalog.TEMPORARY))]:
            self.execute(f"DROP TABLE {', '.join(made)} CASCADE")
        self.execute("COMMIT")

    # The catalog

    def _about(self, query: str, *paths: Names) -> list[tuple[Any, ...]]:
        return self.execute(query, [path[0] for path in paths], [path[1] for path in paths])

    def foreign_keys(self, paths: Sequence[Names]) -> list[ForeignKey]:
        return [ForeignKey(name, *map(tuple, rest)) for name, *rest in self._about(catalog.FOREIGN_KEYS, *paths)]

    def unique_keys(self, table: Table) -> list[tuple[str, ...]]:
        return [tuple(columns) for is_plain, columns in self._about(catalog.UNIQUE_INDEXES, table.path) if is_plain]

    def may_read(self, path: Names) -> bool:
        return bool(self.execute(catalog.READABLE, *path)[0][0])

    def triggers(self, table: Table) -> list[str]:
        found = self._about(catalog.TRIGGERS, table.path)
        return list(dict.fromkeys(name for name, _, _, sees_new_rows in found if sees_new_rows))

    def skip_triggers(self, table: Table, is_skipped: Callable[[str], bool]) -> None:
        """Its lock lets readers go on, and no commit shows a trigger as disabled."""
        for name, relation, is_always, _ in self._about(catalog.TRIGGERS, table.path):
            if not is_skipped(name):
                continue
            start, trigger = f"ALTER TABLE ONLY {relation}", f"TRIGGER {self.quote(name)}"
            self.execute(f"{start} DISABLE {trigger}")
            self._enabling.append(f"{start} ENABLE {'ALWAYS' * is_always} {trigger}")

    def restore_triggers(self) -> None:
        for statement in self._enabling:
            self.execute(statement)

    def start_counting(self) -> None:
        """The server may still count the changes of a reused driver's last transaction as this one's."""
        if self._earlier is None:
            self._earlier = self._about(catalog.OTHERS_CHANGED)

    def others_changed(self, tables: Sequence[Table]) -> list[str]:
        changes = self._about(catalog.OTHERS_CHANGED, *(table.path for table in tables))
        return [name for name, count in changes if (name, count) not in (self._earlier or ())]

    # Changing rows

    def as_text(self, value: str) -> str:
        return f"{value}::text"

    def study(self, held: str) -> None:
        self.execute(f"ANALYZE {held}")

    def row_text(self, row: str, names: Sequence[str]) -> str:
        return f"sha256(textsend(ROW({self.column_list(names, f'{row}.')})::text))"

    def key_value(self, column: Column, text: str) -> str:
        """In a VALUES list, a literal would be text."""
        return super().key_value(column, text) + "::uuid" * bool(column.native and column.native.type == "uuid")

    def differs(self, left: str, right: str) -> str:
        # As text, since json has no equality, and 1.0 = 1.00.
        return f'{left}::text COLLATE "C" IS DISTINCT FROM {right}::text COLLATE "C"'

    def updated(self, table: Table, names: Sequence[str], key: Sequence[str]) -> list[str]:
        """No update can set an identity that is always generated."""
        fixed = self._identities(table)
        return [name for name in super().updated(table, names, key) if name not in fixed]

    def _identities(self, table: Table) -> set[str]:
        return {name for (name,) in self.execute(catalog.IDENTITIES, *table.path)}

    def _renumbered(self, difference: Difference) -> list[str]:
        """The identities in which two rows of one key can differ."""
        return sorted(self._identities(difference.table) & {*difference.names} - {*difference.key})

    def _renumbers(self, difference: Difference) -> bool:
        if not (difference.key and (names := self._renumbered(difference))):
            return False
        pairs = f"{self.name(difference.table.path)} t JOIN {difference.held} s ON {self.same_key(difference.key)}"
        return bool(self.execute(f"SELECT 1 FROM {pairs} WHERE {self.changed(names)} LIMIT 1"))

    def is_clash(self, error: Exception) -> bool:
        return isinstance(error, psycopg.errors.UniqueViolation | psycopg.errors.ExclusionViolation)

    def orphan(self, difference: Difference, key: ForeignKey) -> tuple[object, ...]:
        """The server refuses one."""
        return ()

    def change(self, differences: Sequence[Difference], keys: Sequence[ForeignKey]) -> None:
        for each in differences:
            self.study(each.held)
            if not each.removed and (
                self._renumbers(each) or any(self._passes_on(each, columns) for columns in _referred_to(each, keys))
            ):
                raise _Reused
        deletions = [self.deletion(each) for each in reversed(differences) if each.deletes]
        self._at_once([*deletions, *(statement for each in differences for statement in self._additions(each))])

    def _at_once(self, statements: Sequence[str]) -> None:
        """Counting each one's rows makes them run in this order."""
        parts = ", ".join(f'"tod {at}" AS ({statement} RETURNING 1)' for at, statement in enumerate(statements))
        counts = ", ".join(f'(SELECT count(*) FROM "tod {at}")' for at in range(len(statements)))
        self.execute(f"WITH {parts} SELECT ARRAY[{counts}]")

    def _additions(self, difference: Difference) -> Iterator[str]:
        table, held, key, removed = difference.table, difference.held, difference.key, difference.removed
        if updated := self.changing(difference):
            yield self.update(table, held, updated, key)
        if removed:
            yield self.reinsertion(difference)
            names, stays = stored_columns(table), f"NOT EXISTS (SELECT FROM {held} s WHERE {self.same_key(key)})"
            if difference.deletes:
                stays += f" AND NOT {self.is_deleted(difference, 't')}"
            yield self.insertion(table, names, f"SELECT {self.column_list(names)} FROM {removed} t WHERE {stays}")
        olds = filter(None, (self.name(table.path), removed))
        new = " AND ".join(f"NOT EXISTS (SELECT FROM {old} t WHERE {self.same_key(key)})" for old in olds)
        select = f"SELECT {self.column_list(difference.names)} FROM {held} s WHERE {new}"
        yield self.insertion(table, difference.names, select)

    def _passes_on(self, difference: Difference, columns: Sequence[str]) -> bool:
        if not (difference.write.mode != "append" and set(columns) <= set(difference.names)):
            return False
        pairs = f"{self.name(difference.table.path)} t JOIN {difference.held} s ON {self.same_key(columns)}"
        return bool(self.execute(f"SELECT 1 FROM {pairs} WHERE ({self.same_key(difference.key)}) IS NOT TRUE LIMIT 1"))

    # Rows that trade unique values

    def change_around_clashes(self, differences: Sequence[Difference], keys: Sequence[ForeignKey]) -> None:
        def through_spare_values() -> None:
            for each in differences:
                self._give_spare_values(each, keys)
            self.change(differences, keys)

        if failure_of(self, through_spare_values, _breaks_a_rule):
            self.change(self._without_trading_rows(differences, keys), keys)

    def _traded(self, difference: Difference) -> list[list[str]]:
        """For each unique index, the columns by which an update can change a row's entry."""
        table, key = difference.table, difference.key
        updated = self.changing(difference)
        indexes = [names for _, names in self._about(catalog.UNIQUE_INDEXES, table.path) if set(names) != set(key)]
        found = ([name for name in updated if name in names or table.computed & set(names)] for names in indexes)
        return list(filter(None, found))

    def _give_spare_values(self, difference: Difference, keys: Sequence[ForeignKey]) -> None:
        """Free the rows' old values. No other table notices, but a column's type or rules may allow no spare one."""
        table, key, name = difference.table, difference.key, self.name(difference.table.path)
        fixed = {*key, *(column for columns in _referred_to(difference, keys) for column in columns)}
        referring = {column for each in keys if each.child == table.path for column in each.columns}
        free = [
            each for each in table.schema if each.name not in fixed and (each.nullable or each.name not in referring)
        ]
        for names in self._traded(difference):
            spares = ((each.name, self._spare(difference, each)) for each in free if each.name in names)
            if change := next((f"{self.quote(column)} = {spare}" for column, spare in spares if spare), None):
                rows = f"{name} t JOIN {difference.held} s ON {self.same_key(key)} WHERE {self.changed(names)}"
                numbered = f'(SELECT {self.column_list(key, "t.")}, row_number() OVER () AS "tod n" FROM {rows}) s'
                self.execute(f"UPDATE {name} t SET {change} FROM {numbered} WHERE {self.same_key(key)}")

    def _spare(self, difference: Difference, column: Column) -> str | None:
        """A value that no other row has or gets, for the row `t` whose number is in `s`."""
        assert column.native
        name, declared, number = self.quote(column.name), column.native.type, 's."tod n"'
        both = (f"(SELECT max({name}) FROM {each})" for each in (self.name(difference.table.path), difference.held))
        if column.nullable:
            return "NULL"
        if is_text(declared) and not declared.endswith("]"):
            return f"('~' || {number} || '~' || t.{name})::{declared}"
        if declared == "uuid":
            return "md5(random()::text)::uuid"
        if pa.types.is_timestamp(column.arrow):
            return f"greatest({', '.join(both)}) + {number} * interval '1 second'"
        if pa.types.is_integer(column.arrow) or pa.types.is_decimal(column.arrow) or pa.types.is_date(column.arrow):
            return f"greatest({', '.join(both)}) + {number}::int"
        return None

    def _without_trading_rows(self, differences: Sequence[Difference], keys: Sequence[ForeignKey]) -> list[Difference]:
        """Take those rows out, with all that refer to them, so that no delete cascades."""
        taken = {
            each.table.path: replace(each, removed=self.holding_table(each.table, each.table.schema.names, ()))
            for each in differences
        }
        rows = {
            path: f"{self.name(path)} t WHERE {self._is_taken_out(each, keys, taken)}" for path, each in taken.items()
        }
        before, now = -1, 0
        while before < now:
            before, now = now, 0
            for path, each in taken.items():
                old = f"DELETE FROM {each.removed}"
                new = f"INSERT INTO {each.removed} SELECT {self.column_list(each.table.schema.names)} FROM {rows[path]}"
                now += self.execute(f"WITH a AS ({old}), b AS ({new} RETURNING 1) SELECT count(*) FROM b")[0][0]
        for key in keys:
            parent = taken.get(key.parent)
            if parent and key.child not in taken and (values := needed(self, key, str(parent.removed), "true")):
                raise Refused(
                    parent.write.address,
                    f"Unique values pass from row to row, so rows of {parent.write.address} would have to be deleted "
                    f"and inserted again. The foreign key {key.name} forbids that: {'.'.join(key.child)} has "
                    f"{listed(key.columns)} {listed(map(excerpt, values))}. Migrate the two tables together, or make "
                    "the unique constraint DEFERRABLE.",
                )
        self._at_once([f"DELETE FROM {rows[path]}" for path in reversed(taken)])
        return list(taken.values())

    def _is_taken_out(
        self, difference: Difference, keys: Sequence[ForeignKey], taken: Mapping[Names, Difference]
    ) -> str:
        ways = ["false"]
        if traded := sorted(
            {name for names in (*self._traded(difference), self._renumbered(difference)) for name in names}
        ):
            same = self.same_key(difference.key)
            ways.append(f"EXISTS (SELECT FROM {difference.held} s WHERE {same} AND {self.changed(traded)})")
        if difference.deletes and _referred_to(difference, keys):
            ways.append(self.is_deleted(difference, "t"))
        ways += [
            f"EXISTS (SELECT FROM {taken[key.parent].removed} p WHERE {self.refers(key, 't', 'p')})"
            for key in keys
            if key.child == difference.table.path and key.parent in taken
        ]
        return " OR ".join(dict.fromkeys(ways))


def _referred_to(difference: Difference, keys: Sequence[ForeignKey]) -> set[tuple[str, ...]]:
    """The columns, other than its key, by which a table's rows are referred to."""
    own = (key.parent_columns for key in keys if key.parent == difference.table.path)
    return {columns for columns in own if set(columns) != set(difference.key)}


def _breaks_a_rule(error: Exception) -> bool:
    return isinstance(error, psycopg.IntegrityError | psycopg.DataError)
