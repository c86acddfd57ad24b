"""What a database must offer for tables to be published together."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from tod_dagster.connections.sql.session import Session, Table
from tod_dagster.connections.writes import SKIP_TRIGGERS, Refused, Write
from tod_dagster.engine.types import TEXT
from tod_dagster.project.address import Names
from tod_dagster.project.errors import listed
from tod_dagster.project.messages import Message


@dataclass(frozen=True)
class ForeignKey:
    name: str
    child: Names
    columns: tuple[str, ...]
    parent: Names
    parent_columns: tuple[str, ...]
    partition: Names | None = None
    """The part of the child that it holds for, if not all."""


@dataclass(frozen=True)
class Difference:
    """A table, and beside it the rows that it is to get."""

    write: Write
    table: Table
    held: str
    names: tuple[str, ...]
    key: tuple[str, ...]
    """By which a held row takes the place of an old one. Without one, none does."""
    displaced: str | None = None
    """A temporary table with the keys of the rows that a merge deletes. Without a key it has those rows."""
    removed: str | None = None
    """A temporary table of whole rows that were taken out, to come back with their new values."""

    @property
    def deletes(self) -> bool:
        return self.write.rewrites or self.displaced is not None


class GroupSession(Session):
    """The methods with a body suit a database that does not enforce foreign keys while a group is written."""

    applies_differences: ClassVar = True
    keeps_state: ClassVar = True
    locking: ClassVar[str] = ""
    """Ends a SELECT that must see the newest rows, and keep them so until the commit."""
    attempting: ClassVar[tuple[str, str]] = ("SAVEPOINT attempt", "ROLLBACK TO SAVEPOINT attempt")
    """Before and after a failed attempt to change the group's tables. Until then, only temporary ones have changed."""

    @abstractmethod
    def foreign_keys(self, paths: Sequence[Names]) -> list[ForeignKey]:
        """Those of these tables, and those that refer to them."""

    def links(self, paths: Sequence[Names]) -> list[tuple[Names, Names]]:
        return [(key.child, key.parent) for key in self.foreign_keys(paths)]

    def referrers(self, path: Names) -> list[tuple[str, Names]]:
        keys = self.foreign_keys([path])
        return list(dict.fromkeys((key.name, key.child) for key in keys if key.parent == path != key.child))

    @abstractmethod
    def unique_keys(self, table: Table) -> list[tuple[str, ...]]:
        """Those that hold for all rows, and are made of plain columns."""

    def may_read(self, path: Names) -> bool:
        """If not, the database itself must keep the table's foreign keys from changing it."""
        return True

    def as_text(self, value: str) -> str:
        """An expression for a value that the driver hands over exactly."""
        return value

    @abstractmethod
    def is_clash(self, error: Exception) -> bool:
        """Whether a driver's error says that two rows would have one unique value."""

    def attempted(self, *statements: str) -> list[tuple[Any, ...]] | None:
        self.execute("SAVEPOINT allowed")
        try:
            return super().attempted(*statements)
        except Exception:
            # If the transaction itself is lost, this fails too. DDL that commits takes the savepoint with it.
            if self.undoes_ddl or not statements[0].startswith("CREATE"):
                self.execute("ROLLBACK TO SAVEPOINT allowed")
            return None

    @abstractmethod
    def skip_triggers(self, table: Table, is_skipped: Callable[[str], bool]) -> None:
        """For this write alone. No other writer notices, even if this one is killed."""

    def restore_triggers(self) -> None:
        """Undo what `skip_triggers` did inside the transaction."""

    @abstractmethod
    def others_changed(self, tables: Sequence[Table]) -> list[str]:
        """The names of other tables that this transaction has changed."""

    def may_alter_appended(self, table: Table) -> bool:
        return bool(self.triggers(table))

    def changing(self, difference: Difference) -> list[str]:
        """The columns that updates set."""
        table, key = difference.table, difference.key
        return [*self.updated(table, difference.names, key), *_respelled(difference)] if key else []

    def same_key(self, key: Sequence[str], left: str = "t", right: str = "s") -> str:
        return super().same_key(key, left, right) or "1 = 0"

    def refers(self, key: ForeignKey, child: str, parent: str) -> str:
        pairs = zip(key.columns, key.parent_columns, strict=True)
        return " AND ".join(f"{parent}.{self.quote(there)} = {child}.{self.quote(own)}" for own, there in pairs)

    def is_deleted(self, difference: Difference, row: str) -> str:
        if difference.displaced:
            return self.is_among(row, difference.displaced, difference.key, difference.names)
        return f"NOT EXISTS (SELECT 1 FROM {difference.held} s WHERE {self.same_key(difference.key, row)})"

    def reopened(self, difference: Difference) -> Difference:
        """For a second look at its keys within one statement, in which MySQL opens no temporary table twice."""
        return difference

    def deletion(self, difference: Difference) -> str:
        name = self.name(difference.table.path)
        if difference.displaced:
            return self.removing(name, difference.displaced, difference.key, difference.names)
        return f"DELETE FROM {name} WHERE {self.is_deleted(difference, name)}"

    def reinsertion(self, difference: Difference) -> str:
        """Removed rows come back with the held values, and with their own in the columns that are not written."""
        names = stored_columns(difference.table)
        values = ", ".join(f"{'s' if name in difference.names else 't'}.{self.quote(name)}" for name in names)
        rows = f"{difference.removed} t JOIN {difference.held} s ON {self.same_key(difference.key)}"
        return self.insertion(difference.table, names, f"SELECT {values} FROM {rows}")

    def change(self, differences: Sequence[Difference], keys: Sequence[ForeignKey]) -> None:
        """Delete, update and insert. Parents are listed first."""
        for each in reversed(differences):
            if each.deletes:
                self.execute(self.deletion(each))
        for each in differences:
            if each.removed:
                self.execute(self.reinsertion(each))
            if respelled := _respelled(each):
                self.execute(self.update(each.table, each.held, respelled, each.key))
            if each.key:
                self.merge(each.table, each.held, each.names, each.key)
            else:
                self.insert(each.table, each.held, each.names)

    def change_around_clashes(self, differences: Sequence[Difference], keys: Sequence[ForeignKey]) -> None:
        """The same, where rows trade unique values. Databases check those row by row."""
        self.change([self._without_changing_rows(each) for each in differences], keys)

    def _without_changing_rows(self, difference: Difference) -> Difference:
        table, key, name = difference.table, difference.key, self.name(difference.table.path)
        if not (updated := self.changing(difference)):
            return difference
        names = stored_columns(table)
        removed, columns = self.holding_table(table, names, key), self.column_list(names)
        self.execute(
            f"INSERT INTO {removed} ({columns}) SELECT {self.column_list(names, 't.')} "
            f"FROM {name} t JOIN {difference.held} s ON {self.same_key(key)} WHERE {self.changed(updated)}"
        )
        self.execute(f"DELETE FROM {name} WHERE EXISTS (SELECT 1 FROM {removed} s WHERE {self.same_key(key, name)})")
        return replace(difference, removed=removed)

    def orphan(self, difference: Difference, key: ForeignKey) -> tuple[object, ...]:
        """The values of a written row that refers to none, if there is one."""
        # A column that is not written has its default or its computed value only in the table.
        rows = f"{difference.held} c"
        if not set(key.columns) <= set(difference.names):
            rows = f"{self.name(key.child)} c"
        given = " AND ".join(f"c.{self.quote(name)} IS NOT NULL" for name in key.columns)
        found = self.execute(
            f"SELECT {self.column_list(key.columns, 'c.')} FROM {rows} LEFT JOIN {self.name(key.parent)} p "
            f"ON {self.refers(key, 'c', 'p')} WHERE {given} AND p.{self.quote(key.parent_columns[0])} IS NULL "
            f"LIMIT 1{self.locking}"
        )
        return found[0] if found else ()


def _respelled(difference: Difference) -> list[str]:
    """Keys of text can be equal and still be spelled differently. To a merge, that may be another row of its source."""
    texts = (each.name for each in difference.table.schema if each.type == TEXT)
    return [name for name in texts if name in difference.key and (difference.write.clears or difference.write.removed)]


def stored_columns(table: Table) -> list[str]:
    return [name for name in table.schema.names if name not in table.computed]


def changes_others(write: Write, others: Sequence[str]) -> Refused:
    return Refused(
        write.address,
        Message(
            f"Rewriting {write.address} would also change {listed(others)}, through a trigger, a cascade or "
            "inheritance. Use a plain merge, remove that link, or ",
            SKIP_TRIGGERS,
            ".",
        ),
    )
