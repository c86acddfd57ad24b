"""PostgreSQL's types to tod's, and back."""

import re

import pyarrow as pa

from tod_dagster.engine.fit import Fit, Landing, as_text, unchanged
from tod_dagster.engine.schema import Column
from tod_dagster.engine.types import INSTANT, TEXT

KIND = "postgresql"

_READ = {
    "boolean": "BOOLEAN",
    "smallint": "SMALLINT",
    "integer": "INTEGER",
    "bigint": "BIGINT",
    "real": "FLOAT",
    "double precision": "DOUBLE",
    "bytea": "BLOB",
    "date": "DATE",
    "time without time zone": "TIME",
    "timestamp without time zone": "TIMESTAMP",
    "timestamp with time zone": INSTANT,
    "uuid": "UUID",
    "json": "JSON",
    "jsonb": "JSON",
    "text": TEXT,
}
_WRITE = {ours: theirs for theirs, ours in _READ.items()} | {
    "JSON": "json",
    "TINYINT": "smallint",
    "UTINYINT": "smallint",
    "USMALLINT": "integer",
    "UINTEGER": "bigint",
    "UBIGINT": "numeric(20,0)",
    # Verification refuses a value that has nanoseconds.
    "TIME_NS": "time without time zone",
    "TIMESTAMP_NS": "timestamp without time zone",
    "TIMESTAMPTZ_NS": "timestamp with time zone",
}

VARCHAR = re.compile(r"character varying(?:\((?P<length>\d+)\))?")

_PORTABLE = (*_READ, "numeric", "varchar", "bpchar", "interval", "timetz", "inet", "cidr")
PACKABLE = (*_PORTABLE, *(f"{name}[]" for name in _PORTABLE))
"""The types whose number and binary form mean the same in every database. An enum's or a regclass's do not."""

HOLDABLE = {
    "DECIMAL": "{0} <> 'NaN'",
    "DATE": "{0} BETWEEN '0001-01-01' AND '9999-12-31'",
    "TIME": "{0} < '24:00'",
    "TIMESTAMP": "{0} BETWEEN '0001-01-01' AND '9999-12-31 23:59:59.999999'",
    INSTANT: "{0} BETWEEN '0001-01-01' AND '9999-12-31 23:59:59.999999'",
}
"""For the types that hold less than PostgreSQL's, the condition that a value is one of theirs."""


def column_type(native: str) -> str:
    """A type with no exact twin is read as its text."""
    if (numeric := re.fullmatch(r"numeric\((\d+),(\d+)\)", native)) and int(numeric[2]) <= int(numeric[1]) <= 38:
        return f"DECIMAL({numeric[1]},{numeric[2]})"
    return _READ.get(re.sub(r"\(\d\)", "", native), TEXT)


def is_numeric(native: str) -> bool:
    return re.fullmatch(r"numeric(\(.*\))?", native) is not None


def is_read_as(native: str, type: str) -> bool:
    twin = column_type(native)
    return type in (TEXT, twin) or (twin == TEXT and is_numeric(native) and type.startswith("DECIMAL"))


def decimal_for(whole: int, scale: int) -> str | None:
    """For values of so many digits before and after the point. It has room to spare, so that it seldom changes."""
    room = next((each for each in (9, 18) if whole <= each), 38)
    return f"DECIMAL({min(room + scale, 38)},{scale})" if whole + scale <= 38 else None


def holds_numeric(sql: str, decimal: str) -> str:
    """The condition that a value of a numeric without a precision is one of this decimal's."""
    precision, places = map(int, re.findall(r"\d+", decimal))
    return f"(scale({sql}) <= {places} OR {sql} = round({sql}, {places})) AND abs({sql}) < 1e{precision - places}"


def landing(column: Column) -> Landing:
    """For a column that brings no PostgreSQL type of its own."""
    if pa.types.is_decimal(column.arrow):
        return unchanged(column, f"numeric({column.arrow.precision},{column.arrow.scale})")
    if column.type in _WRITE:
        return unchanged(column, _WRITE[column.type])
    # json keeps the text as it is, where jsonb would reorder keys.
    return as_text(column, "json" if pa.types.is_nested(column.arrow) else "text")


def enums(fit: Fit) -> dict[str, tuple[str, ...]]:
    """Those that a table's columns need, by their bare names."""
    return {
        each.declared.removesuffix("[]"): native.labels
        for each in fit.landings
        if (native := each.stored.native) and native.labels and each.declared == native.type
    }
