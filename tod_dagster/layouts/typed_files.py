"""What Parquet, ORC and Avro share: files that state their own types, their options, and a note of a table's origin."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import pyarrow as pa
from pydantic import model_validator

from tod_dagster.engine.fit import Fit, Landing, as_text, unchanged
from tod_dagster.engine.rows import Rows, settled
from tod_dagster.engine.schema import Column, Native, Schema
from tod_dagster.engine.types import type_name
from tod_dagster.engine.values.leaves import map_leaves, types_within
from tod_dagster.layouts.file import File
from tod_dagster.layouts.nested import reshape_arrays
from tod_dagster.layouts.nested.reshaping import FoundPath, Reshaping
from tod_dagster.layouts.writers.calendars import Calendar
from tod_dagster.project.errors import TodError, nearest
from tod_dagster.project.messages import Setting
from tod_dagster.project.models import Model

NOTE = "tod.schema"
"""The key, in a file's metadata, of what the format's own types cannot say."""
SIGNED = {pa.uint8(): pa.int16(), pa.uint16(): pa.int32(), pa.uint32(): pa.int64(), pa.uint64(): pa.decimal128(20, 0)}
"""What holds each unsigned integer in a format that has none."""
_EXAMPLE_ROWS = 100


class Options(Model):
    mergeSchema: bool = True
    """Whether the files of one dataset may differ in their columns, which are then matched by name."""
    calendar: Calendar | None = None
    """In which the file counts days before 1582. By default `julian` where its writer says so."""

    @model_validator(mode="before")
    @classmethod
    def _known(cls, given: Any) -> Any:
        known = list(cls.model_fields)
        for name in given if isinstance(given, dict) else ():
            if name not in known:
                raise ValueError(f"{name} is not an option. The options are {', '.join(known)}.{nearest(name, known)}")
        return given


class TypedLayout(Reshaping):
    options: Options = Options()

    @property
    def merges_schemas(self) -> bool:
        return self.options.mergeSchema

    @model_validator(mode="after")
    def _compressed_inside(self) -> Self:
        if self.compression:
            raise ValueError(
                f"{self.type} is compressed inside, not as a whole. End the name with {self.suffixes[0]}, "
                "and choose the codec in options, as in {compression: zstd}"
            )
        return self

    @abstractmethod
    def records(self, file: File, limit: int | None, prove: bool) -> Rows:
        """As `read`, before they are exploded, picked or flattened."""

    @abstractmethod
    def count_records(self, file: File) -> int: ...

    @abstractmethod
    def landing(self, schema: Schema) -> Fit:
        """As `fit`, whatever the read settings."""

    def read(self, file: File, limit: int | None, prove: bool) -> Rows:
        return reshape_arrays.reshaped(self.records(file, limit, prove), self, file.name)

    def count(self, file: File) -> int | None:
        return None if self.explode else self.count_records(file)

    def paths(self, file: File) -> list[FoundPath]:
        return settled(lambda prove: reshape_arrays.paths_in(self.records(file, _EXAMPLE_ROWS, prove)))

    def fit(self, schema: Schema) -> Fit:
        self.refuse_to_write_with("explode", "picks")
        if self.options.calendar == "julian":
            raise TodError(
                "tod writes dates in the Gregorian calendar. Remove the option calendar, or write elsewhere."
            )
        return self.landing(schema)


class _NotedColumn(Model):
    type: str
    nullable: bool = True
    native: Native | None = None


class _Note(Model):
    columns: dict[str, _NotedColumn]
    key: tuple[str, ...] = ()


def note_of(schema: Schema) -> str:
    columns = {each.name: _NotedColumn(type=each.type, nullable=each.nullable, native=each.native) for each in schema}
    return _Note(columns=columns, key=schema.key).model_dump_json(exclude_defaults=True)


def with_note(rows: Rows, text: str | bytes | None) -> Rows:
    """The rows with the database types and the key that the note gives. A malformed note is ignored."""
    if not text:
        return rows
    try:
        note = _Note.model_validate(json.loads(text))
    except (ValueError, RecursionError):
        return rows

    def restored(column: Column) -> Column:
        noted = note.columns.get(column.name)
        # Other programs carry metadata along when they change a column's type.
        if noted is None or column.type not in (noted.type, "VARCHAR" if noted.type in ("UUID", "JSON") else None):
            return column
        return replace(column, type=noted.type, native=noted.native)

    key = note.key if set(note.key) <= set(rows.schema.names) else ()
    return replace(rows, schema=Schema(tuple(map(restored, rows.schema)), key))


def fit_of(
    schema: Schema, name: str, holds: Callable[[pa.DataType], bool], wider: Mapping[pa.DataType, pa.DataType] = {}
) -> Fit:
    """Each column as it is, with `wider` integers where needed, if the format `holds` its type. Otherwise as text."""

    def widened(array: pa.Array) -> pa.Array:
        return map_leaves(array, lambda leaf: leaf.cast(wider[leaf.type]) if leaf.type in wider else leaf)

    landings, notices = [], []
    for column in schema:
        if not all(map(holds, types_within(column.arrow))):
            landings.append(as_text(column))
            kind = "JSON" if pa.types.is_nested(column.arrow) else "text"
            notices.append(f"Column {column.name} is written as {kind}, as {name} has no exact type for {column.type}.")
        elif any(each in wider for each in types_within(column.arrow)):
            stored = replace(column, type=type_name(widened(pa.nulls(0, column.arrow)).type))
            landings.append(Landing(column, stored, stored.type, widened))
        else:
            landings.append(unchanged(column))
    return Fit(tuple(landings), schema.key, tuple(notices))


def check_required(batch: pa.RecordBatch, schema: Schema) -> None:
    for column, array in zip(schema, batch.columns, strict=True):
        if array.null_count and not column.nullable:
            raise TodError(f"Column {column.name} is declared NOT NULL, but holds NULL. Fill it in, or allow NULL.")


@contextmanager
def reading(file: File, name: str, *faults: type[Exception]) -> Iterator[None]:
    """Turns a library's complaint about a file's bytes into the user's error."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, *faults) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        cause = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        raise TodError(
            f"{file.name} cannot be read as {name}: {cause}. If it was cut short, copy it again; if it is "
            "another format, set ",
            Setting("type"),
            ".",
        ) from None
