"""Columns and schemas: plain data that can be pickled and cached."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tod_dagster.project.errors import TodError, listed, nearest

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Native:
    """A database's own name for a column's type, so that a target of the same kind can restore it."""

    kind: str
    type: str
    labels: tuple[str, ...] = ()
    """An enum's values, in order."""


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """DuckDB's name for the type; see `engine.types`."""
    nullable: bool = True
    native: Native | None = None
    number: str | None = None
    """For numbers that a plain copy reads as text, so as to keep each one's spelling, the decimal that holds them."""

    @property
    def meant(self) -> "Column":
        """The column as every other reader has it."""
        return replace(self, type=self.number, number=None) if self.number else self

    @property
    def arrow(self) -> "pa.DataType":
        from tod_dagster.engine.types import arrow_type

        return arrow_type(self.type)


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()
    """The primary key's columns."""

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def arrow(self) -> "pa.Schema":
        import pyarrow as pa

        return pa.schema([(column.name, column.arrow) for column in self.columns])

    def select(self, names: Iterable[str], where: str) -> "Schema":
        """These columns, in this order. An error for an unknown name starts with `where`."""
        known = {column.name: column for column in self.columns}
        chosen = list(names)
        for name in chosen:
            if name not in known:
                hint = nearest(name, known) or f" Its columns are {listed(known, 20)}."
                raise TodError(f"{where} has no column {name}.{hint}")
        return Schema(tuple(known[name] for name in chosen), self.key if set(self.key) <= set(chosen) else ())

    def without(self, names: Iterable[str]) -> "Schema":
        gone = set(names)
        return self.select((name for name in self.names if name not in gone), "") if gone else self

    def within(self, whole: "Schema") -> "Schema":
        """A schema of more columns, with these in place of its own. Any that it lacks come last."""
        return replace(whole, columns=tuple({column.name: column for column in (*whole, *self)}.values()))
