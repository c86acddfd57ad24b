"""Declared fields: the columns that a file must have, and how its own are matched to them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
from pydantic import Field as Constraint
from pydantic import field_validator

from tod_dagster.engine.fit import text_of
from tod_dagster.engine.inference.proof import Declared, MisfitAt, misfit_error
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.sql.database import evaluate
from tod_dagster.engine.sql.quoting import literal
from tod_dagster.engine.types import TEXT, normal_name
from tod_dagster.engine.union import recast
from tod_dagster.layouts.names import unnamed
from tod_dagster.project.errors import TodError, excerpt, listed
from tod_dagster.project.messages import Message, Setting
from tod_dagster.project.models import Model


class Field(Model):
    name: str = Constraint(min_length=1, coerce_numbers_to_str=True)
    """The column's name."""
    type: str | None = None
    """Its type, such as DECIMAL(12,2). By default it is detected."""
    synonyms: tuple[str, ...] = ()
    """Other names that it may have in a file, with `lenient`."""
    default: str | bool | int | float | None = None
    """Its value where a file lacks the column, with `lenient`."""
    required: bool = False
    """Whether a file that lacks the column is refused, even with `lenient`."""

    @field_validator("type")
    @classmethod
    def _known_type(cls, name: str | None) -> str | None:
        try:
            return name and normal_name(name)
        except TodError as error:
            raise ValueError(str(error)) from None

    @field_validator("default", mode="before")
    @classmethod
    def _date_as_text(cls, value: object) -> object:
        return str(value) if hasattr(value, "isoformat") else value


def folded(name: str) -> str:
    return name.strip().casefold()


def _aliases(fields: Sequence[Field]) -> dict[str, Field]:
    """The fields by every name that finds them. Columns without a header are found by position."""
    by_position = {unnamed(index): field for index, field in enumerate(fields)}
    by_synonym = {folded(name): field for field in fields for name in field.synonyms}
    return by_position | by_synonym | {folded(field.name): field for field in fields}


class DeclaredTypes(Mapping[str, str]):
    """The declared type of a column, under whichever name the file gives it. Undeclared columns are left as text."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = fields
        self._aliases = _aliases(fields)

    def __getitem__(self, name: str) -> str:
        field = self._aliases.get(folded(name))
        found = field.type if field else TEXT if self._fields else None
        if found is None:
            raise KeyError(name)
        return found

    def __iter__(self) -> Iterator[str]:
        return (field.name for field in self._fields if field.type)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def named(names: Sequence[str], fields: Sequence[Field], lenient: bool, where: str) -> dict[str, str]:
    """For each field that the file has, the file's name for it."""
    wanted = [field.name for field in fields]
    headless = list(names) == [unnamed(index) for index in range(len(names))]
    if not lenient:
        if list(names) != wanted and not (headless and len(names) == len(wanted)):
            raise TodError(
                f"{where} has the columns {listed(names, 20)}, but the declared fields are {listed(wanted, 20)}. "
                "Change fields, or set ",
                Setting("lenient"),
                " to match them by name.",
            )
        return dict(zip(wanted, names, strict=True))
    aliases = _aliases(fields)
    found: dict[str, str] = {}
    for index, name in enumerate(names):
        field = aliases.get(folded(name))
        if field is None or (name == unnamed(index) and not headless and name not in (field.name, *field.synonyms)):
            continue
        if found.setdefault(field.name, name) != name:
            raise TodError(
                f"{where}: both {found[field.name]} and {name} match the field {field.name}. "
                "Remove a synonym, or rename a column."
            )
    if missing := [field.name for field in fields if field.required and field.name not in found]:
        raise TodError(
            f"{where} lacks the required {listed(missing)}. Its columns are {listed(names, 20)}. "
            "If one of them is meant, add it to the field's synonyms."
        )
    return found


def arranged(rows: Rows, fields: Sequence[Field], lenient: bool, overflow: str | None, where: str) -> Rows:
    """The rows with the fields' names and order. A JSON column named `overflow` holds cells beyond the header."""
    columns = {column.name: column for column in rows.schema}
    spilled = overflow in columns and columns[overflow].type == "JSON"
    names = [name for name in columns if not (spilled and name == overflow)]
    found = named(names, fields, lenient, where)
    extra = [name for name in names if name not in found.values()]
    if extra and not overflow:
        rows.notices.append(
            Message(
                f"Left out, as no field matches: {listed(extra, 20)}. Set ", Setting("overflow_field"), " to keep them."
            )
        )
    defaults = {field.name: _default(field) for field in fields if field.name not in found}
    for name, default in defaults.items():
        rows.notices.append(f"{where} has no column {name}, so it is {excerpt(default.as_py())} in every row.")
    kept = [replace(columns[found[f.name]], name=f.name) if f.name in found else Column(f.name, TEXT) for f in fields]
    schema = Schema((*kept, *([Column(overflow, "JSON")] if overflow else [])))

    def change(batch: pa.RecordBatch) -> pa.RecordBatch:
        arrays = [batch[found[f.name]] if f.name in found else pa.repeat(defaults[f.name], len(batch)) for f in fields]
        if overflow:
            arrays.append(_overflow(batch, extra, batch[overflow] if spilled else pa.nulls(len(batch), pa.string())))
        return pa.RecordBatch.from_arrays(arrays, schema=schema.arrow)

    return rows.map(schema, change)


def _default(field: Field) -> pa.Scalar:
    text = str(field.default).lower() if isinstance(field.default, bool) else str(field.default)
    value = pa.array([None if field.default is None else text], pa.string())
    try:
        Declared(field.type or TEXT).convert(value)
    except MisfitAt:
        raise TodError(f"The default {excerpt(text)} of field {field.name} is not a {field.type}. Change it.") from None
    return value[0]


def _overflow(batch: pa.RecordBatch, extra: list[str], spilled: pa.Array) -> pa.Array:
    if not extra:
        return spilled
    members = (
        f"to_json({literal(name)}) || ':' || coalesce({'' if pa.types.is_nested(batch[name].type) else 'to_json'}"
        f"(c{index})::VARCHAR, 'null')"
        for index, name in enumerate(extra, 1)
    )
    joined = f"'{{' || concat_ws(',', {', '.join(members)}, c0[2:-2]) || '}}'"
    return evaluate([spilled, *(text_of(batch[name]) for name in extra)], [joined])[0]


def retyped(rows: Rows, fields: Sequence[Field], where: str) -> Rows:
    """The rows with the fields' types, exactly, or an error that names the row."""
    wanted = {field.name: field.type for field in fields}
    schema = Schema(tuple(replace(each, type=wanted.get(each.name) or each.type) for each in rows.schema))
    position = 0

    def converted(values: pa.Array, source: Column, target: Column) -> pa.Array:
        try:
            return values if source.type == target.type else recast(values, target.type)
        except MisfitAt as misfit:
            raise misfit_error(
                f"{where}, row {position + misfit.index + 1}", target.name, misfit.value, target.type
            ) from None

    def change(batch: pa.RecordBatch) -> pa.RecordBatch:
        nonlocal position
        arrays = list(map(converted, batch.columns, rows.schema, schema))
        position += len(batch)
        return pa.RecordBatch.from_arrays(arrays, schema=schema.arrow)

    return rows if schema.columns == rows.schema.columns else rows.map(schema, change)
