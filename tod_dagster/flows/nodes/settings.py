"""Kinds of setting that nodes share. `x-tod` in their JSON Schema tells a form which editor to draw."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, StringConstraints, model_validator

from tod_dagster.flows.nodes.filling import as_layout, as_sql, as_written
from tod_dagster.project.errors import nearest
from tod_dagster.project.models import Model


def as_text(value: Any) -> Any:
    """YAML reads 2024, true and 2024-01-31 as other things than text."""
    if isinstance(value, str) and "\0" in value:
        raise ValueError("it holds a NUL character, which SQL cannot. Use chr(0) in an expression")
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | date) else value


def one_or_many(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def once_each(names: tuple[str, ...]) -> tuple[str, ...]:
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{twice[0]} is named twice. Name it once")
    return names


_Text = Annotated[str, StringConstraints(min_length=1), BeforeValidator(as_text)]
_Sql = Annotated[_Text, PlainSerializer(lambda text, info: (info.context or {}).get("sql", str)(text), str)]
"""A dump's context may have a function `sql` to rewrite it."""

Input = Annotated[_Text, Field(json_schema_extra={"x-tod": "input"})]
"""Another node's output: `NODE` or `NODE.NAME`."""
ColumnName = Annotated[_Text, Field(json_schema_extra={"x-tod": "column"})]
"""A column of the node's input."""
Columns = Annotated[tuple[ColumnName, ...], BeforeValidator(one_or_many), AfterValidator(once_each)]
NewName = _Text
Value = Annotated[str, BeforeValidator(as_text)]
"""A value as its text. It takes the type of the column that it meets."""
Expression = Annotated[_Sql, BeforeValidator(as_sql), Field(json_schema_extra={"x-tod": "expression"})]
"""An expression in DuckDB's SQL over the input's columns."""
Query = Annotated[_Sql, BeforeValidator(as_sql), Field(json_schema_extra={"x-tod": "query"})]
DatabaseQuery = Annotated[_Text, BeforeValidator(as_written), Field(json_schema_extra={"x-tod": "database_query"})]
"""A SELECT in a connection's own SQL."""
LayoutSettings = Annotated[dict[str, Any], BeforeValidator(as_layout)]


class Part(Model):
    """One item in a node's list of steps, rules or keys."""

    @classmethod
    def keyword(cls) -> str:
        """Its first required setting, which tells it from the other kinds."""
        return next(field.alias or name for name, field in cls.model_fields.items() if field.is_required())

    def wording(self, column: str | None) -> str:
        """The settings as they were written, without those for other columns."""
        given = self.model_dump(by_alias=True, exclude_unset=True)
        own = {
            key: {column: each[column]} if isinstance(each, dict) and column in each else each
            for key, each in given.items()
        }
        return _written(own)[1:-1]

    @model_validator(mode="before")
    @classmethod
    def _spelled_right(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if isinstance(given, dict) and (unknown := [str(name) for name in given if name not in known]):
            hint = nearest(unknown[0], known) or f" Its settings are {', '.join(known)}"
            raise ValueError(f"{unknown[0]} is not a setting of {cls.keyword()}.{hint}")
        return given


def _written(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_written(each)}' for key, each in value.items())}}}"
    if isinstance(value, tuple):
        return _written(value[0]) if len(value) == 1 else f"[{', '.join(map(_written, value))}]"
    text = "null" if value is None else str(value)
    return text if text and text == text.strip() else f'"{text}"'


def by_keyword(kinds: Any) -> Callable[[Any], Any]:
    """Validates a mapping as the one of a union of parts whose keyword it has, so errors are that kind's alone."""

    def chosen(given: Any) -> Any:
        if isinstance(given, Part):
            return given
        known: dict[str, type[Part]] = {kind.keyword(): kind for kind in get_args(kinds)}
        names = list(map(str, given)) if isinstance(given, dict) else []
        if kind := next((known[name] for name in names if name in known), None):
            return kind.model_validate(given)
        hint = nearest(names[0], known) if names else ""
        raise ValueError(f"start it with one of {', '.join(known)}, and a colon.{hint}")

    return chosen
