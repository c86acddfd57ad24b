"""A parameter's typed value, and how it enters a setting or SQL."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Literal, Self

from tod_dagster.engine.sql.quoting import literal
from tod_dagster.project.errors import TodError, excerpt, listed, nearest
from tod_dagster.project.messages import Code, Message

Kind = Literal["text", "number", "boolean", "date", "timestamp"]
NAME = r"[A-Za-z_][A-Za-z0-9_]*"

_IN_SETTING = re.compile(rf"\$(\$?)\{{({NAME})\}}")
_IN_SQL = re.compile(rf"\$\$?\{{{NAME}\}}|(?<![\w$])\${NAME}(?![\w$])")
_DAY = r"\d{4}-\d\d-\d\d"
_FORMS: dict[Kind, tuple[str, str]] = {
    "number": (r"-?\d{1,19}(\.\d{1,19})?", "12 or -0.5"),
    "boolean": ("true|false", "true or false"),
    "date": (_DAY, "2025-01-31"),
    "timestamp": (rf"{_DAY}[T ]\d\d:\d\d(:\d\d(\.\d{{1,6}})?)?", "2025-01-31 18:00"),
}


@dataclass(frozen=True)
class Value:
    kind: Kind
    text: str

    @classmethod
    def of(cls, default: str | float | bool) -> Self:
        """A default gives the type. A document holds dates, and numbers such as 1.50, as their text."""
        kind: Kind
        if isinstance(default, str):
            shapes: dict[Kind, str] = {"number": r"-?(0|[1-9]\d*)\.\d+"}
            shapes |= {"date": _FORMS["date"][0], "timestamp": _FORMS["timestamp"][0]}
            kind = next((kind for kind, form in shapes.items() if re.fullmatch(form, default, re.ASCII)), "text")
        else:
            kind = "boolean" if isinstance(default, bool) else "number"
        return cls(kind, "").given(default, "its default")

    def given(self, value: object, name: str) -> Self:
        """Another value of this type."""
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if self.kind == "text":
            if "\0" in text or text.encode(errors="ignore").decode() != text:
                raise TodError(f"{name} holds a NUL or a broken character. Give it plain text.")
            return type(self)("text", text)
        form, example = _FORMS[self.kind]
        with suppress(ValueError):
            if re.fullmatch(form, text, re.ASCII) and (typed := type(self)(self.kind, text)).python is not None:
                return typed
        raise TodError(f"{name} is a {self.kind}, and {excerpt(text)} is not. Write it as in {example}.")

    @property
    def python(self) -> str | int | Decimal | bool | date | datetime:
        match self.kind:
            case "number":
                return Decimal(self.text) if "." in self.text else int(self.text)
            case "boolean":
                return self.text == "true"
            case "date":
                return date.fromisoformat(self.text)
            case "timestamp":
                return datetime.fromisoformat(self.text)
        return self.text

    def sql(self, quoted: Callable[[str], str] = literal) -> str:
        """In standard SQL. `quoted` makes a string of the dialect."""
        if self.kind in ("date", "timestamp"):
            return f"{self.kind.upper()} {quoted(str(self.python))}"
        if self.kind == "text":
            return quoted(self.text)
        # After a minus, another would start a comment.
        return f"({self.text})" if self.text.startswith("-") else self.text


Values = Mapping[str, Value]


def names_in(text: str) -> list[str]:
    """The parameters that a setting names."""
    return [name for escape, name in _IN_SETTING.findall(text) if not escape]


def escaped(text: str) -> str:
    """Text that a setting is to hold just as it is."""
    return re.sub(rf"\$\{{{NAME}\}}", r"$\g<0>", text)


def filled(text: str, values: Values) -> str:
    """A setting with each `${name}` filled in. `$${name}` stands for those characters."""
    return _IN_SETTING.sub(lambda found: found[0][1:] if found[1] else _named(found[2], values).text, text)


def wildcarded(text: str) -> str:
    return re.sub(rf"(?:\$\{{{NAME}\}})+", "*", text)


def bound(sql: str, values: Values, dialect: str | None = "duckdb", spell: Callable[[Value], str] = Value.sql) -> str:
    """SQL with each parameter as a literal. Inside a string, `${name}` becomes part of that string."""
    if not (values or _IN_SETTING.search(sql)) or not (marks := list(_IN_SQL.finditer(sql))):
        return sql
    from sqlglot import TokenType, tokenize
    from sqlglot.errors import SqlglotError

    try:
        # As plain names, since dialects read a dollar sign each in its own way.
        tokens = tokenize(_IN_SQL.sub(lambda mark: "_" * len(mark[0]), sql), read=dialect)
    except SqlglotError:
        raise TodError("the SQL has a quote or a comment that never closes.") from None
    for token in reversed(tokens):
        start, end = token.start, token.end + 1
        if not any(start <= mark.start() < end for mark in marks):
            continue
        written = new = sql[start:end]
        if _IN_SQL.fullmatch(written):
            new = spell(_named(written.strip("${}"), values))
        elif token.token_type == TokenType.STRING and _IN_SETTING.search(written):
            new = spell(Value("text", filled(tokenize(written, read=dialect)[0].text, values)))
        elif names := names_in(written):
            raise TodError(
                f"in SQL a parameter is a value, so it cannot be part of {written}. Write ${names[0]} alone."
            )
        else:
            new = filled(written, {})
        sql = sql[:start] + new + sql[end:]
    return sql


def _named(name: str, values: Values) -> Value:
    if name not in values:
        hint = nearest(name, values) or (f" The flow has {listed(values)}." if values else "")
        remedy = (
            Message("Give the flow ", Code("partitions"), ".")
            if name == "partition"
            else Message("Give it a default under ", Code("parameters"), ".")
        )
        raise TodError(f"there is no parameter {name}.{hint} ", remedy)
    return values[name]
