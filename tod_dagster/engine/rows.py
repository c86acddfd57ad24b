"""Rows on the move: a schema and a stream of Arrow batches."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

import pyarrow as pa

from tod_dagster.engine.schema import Schema

SAMPLE_ROWS = 10_000
"""Types of text data are proposed from this many rows."""
BATCH_ROWS = 100_000
BATCH_BYTES = 8 * 1024 * 1024
"""A reader ends a batch at about this many rows or bytes, whichever comes first."""

T = TypeVar("T")


class Widened(Exception):
    """A value does not fit a proposed type, and the rows before it are gone. Reading again with `prove` settles it."""


@dataclass(frozen=True)
class Rows:
    schema: Schema
    data: Iterator[pa.RecordBatch]
    """Batches whose Arrow schema is `schema.arrow`. They can be read once."""
    notices: list[str] = field(default_factory=list)
    """What the user should know. The list grows as the data is read."""
    settings: Mapping[str, object] = field(default_factory=dict)
    """For a file, the read settings in force, detected or given."""

    def map(self, schema: Schema, change: Callable[[pa.RecordBatch], pa.RecordBatch]) -> "Rows":
        def changed() -> Iterator[pa.RecordBatch]:
            try:
                yield from map(change, self.data)
            finally:
                self.close()

        return replace(self, schema=schema, data=changed())

    def head(self, limit: int | None) -> "Rows":
        """The first rows. No batch is read beyond them."""

        def first(left: int) -> Iterator[pa.RecordBatch]:
            try:
                while left > 0 and (batch := next(self.data, None)) is not None:
                    yield batch.slice(0, left)
                    left -= batch.num_rows
            finally:
                self.close()

        return self if limit is None else replace(self, data=first(limit))

    def table(self) -> pa.Table:
        """All rows in memory: for previews and for users' own assets."""
        return pa.Table.from_batches(list(self.data), self.schema.arrow)

    def close(self) -> None:
        """Let go of the file or the connection behind a stream that is not read to its end."""
        if isinstance(self.data, Generator):
            self.data.close()


@dataclass(frozen=True)
class Packed(Rows):
    """A table's rows, uninterpreted, for a table of the same kind. A batch has one column: each whole row's bytes."""

    form: str = ""
    """Two tables of one form give the same bytes for the same values, and only for those."""


@dataclass(frozen=True)
class Resident(Rows):
    """Rows that stay in the database which computed them, for a table there. They have no batches."""

    source: str = ""
    """What follows FROM."""
    order_by: str = ""
    values: Mapping[str, str] = field(default_factory=dict)
    """The SQL of each column."""

    def select(self, declared: Iterable[str]) -> str:
        """As these types."""
        casts = (f"CAST({self.values[name]} AS {type})" for name, type in zip(self.schema.names, declared, strict=True))
        return f"SELECT {', '.join(casts)} FROM {self.source}{self.order_by}"


class Unpackable(Exception):
    """These rows cannot travel packed. Nothing is written, and they can still travel as values."""


def rows_of(schema: Schema, batches: Iterable[pa.RecordBatch] = ()) -> Rows:
    return Rows(schema, iter(batches))


def settled(attempt: Callable[[bool], T]) -> T:
    """Call `attempt(prove=False)`. If a column widens, start over once, with types proven first."""
    try:
        return attempt(False)
    except Widened:
        pass
    return attempt(True)
