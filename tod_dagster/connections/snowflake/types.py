"""Snowflake's types to tod's, and back."""

import re
from dataclasses import replace
from decimal import MAX_PREC, Context

import pyarrow as pa

from tod_dagster.engine.fit import Landing, as_text, unchanged
from tod_dagster.engine.schema import Column
from tod_dagster.engine.types import INSTANT, TEXT

KIND = "snowflake"
SEMI_STRUCTURED = ("VARIANT", "OBJECT", "ARRAY", "MAP", "VECTOR")
GEOSPATIAL = ("GEOGRAPHY", "GEOMETRY")
WIDE = "VARCHAR(16777216)"
NANOSECONDS = {"TIME": "TIME_NS", "TIMESTAMP": "TIMESTAMP_NS", INSTANT: "TIMESTAMPTZ_NS"}

_READ = {
    "BOOLEAN": "BOOLEAN",
    "FLOAT": "DOUBLE",
    "BINARY": "BLOB",
    "DATE": "DATE",
    "TIME": "TIME",
    "TIMESTAMP_NTZ": "TIMESTAMP",
    "TIMESTAMP_LTZ": INSTANT,
    "TIMESTAMP_TZ": INSTANT,
    **dict.fromkeys(SEMI_STRUCTURED, "JSON"),
}
_WRITE = {
    TEXT: WIDE,
    "UUID": "VARCHAR(36)",
    "JSON": "VARIANT",
    "BOOLEAN": "BOOLEAN",
    "DOUBLE": "FLOAT",
    "BLOB": "BINARY(8388608)",
    "DATE": "DATE",
    "TIME": "TIME(6)",
    "TIME_NS": "TIME(9)",
    "TIMESTAMP": "TIMESTAMP_NTZ(6)",
    "TIMESTAMP_NS": "TIMESTAMP_NTZ(9)",
    INSTANT: "TIMESTAMP_LTZ(6)",
    "TIMESTAMPTZ_NS": "TIMESTAMP_LTZ(9)",
}
# Each type as DESCRIBE spells it when it is given no size, and its other names.
_SPELLINGS = {
    "NUMBER(38,0)": "NUMBER DECIMAL DEC NUMERIC INT INTEGER BIGINT SMALLINT TINYINT BYTEINT",
    "FLOAT": "FLOAT FLOAT4 FLOAT8 DOUBLE DOUBLEPRECISION REAL",
    WIDE: "VARCHAR STRING TEXT NVARCHAR CHARVARYING",
    "VARCHAR(1)": "CHAR CHARACTER NCHAR",
    "BINARY(8388608)": "BINARY VARBINARY",
    "TIME(9)": "TIME",
    "TIMESTAMP_NTZ(9)": "TIMESTAMP TIMESTAMPNTZ DATETIME TIMESTAMPWITHOUTTIMEZONE",
    "TIMESTAMP_LTZ(9)": "TIMESTAMPLTZ TIMESTAMPWITHLOCALTIMEZONE",
    "TIMESTAMP_TZ(9)": "TIMESTAMPTZ TIMESTAMPWITHTIMEZONE",
    **{name: name for name in ("BOOLEAN", "DATE", "VARIANT", "OBJECT", "ARRAY", "GEOGRAPHY", "GEOMETRY", "DECFLOAT")},
}
_BY_ALIAS = {alias: spelling for spelling, aliases in _SPELLINGS.items() for alias in aliases.split()}


def family(declared: str) -> str:
    return declared.partition("(")[0]


def sizes(declared: str) -> list[int]:
    found = re.fullmatch(r"\w+\((\d+(?:,\d+)?)\)", declared)
    return [int(each) for each in found[1].split(",")] if found else []


def spelled(text: str) -> str | None:
    """A type as DESCRIBE reports it, if it is a known one."""
    found = re.fullmatch(r"([A-Z]+[48]?)(?:\((\d+)(,\d+)?\))?", re.sub("[ _]", "", text.upper()), re.A)
    if not found or found[1] not in _BY_ALIAS:
        return None
    default = _BY_ALIAS[found[1]]
    if not found[2]:
        return default
    scale = found[3] or ",0" if family(default) == "NUMBER" else ""
    return f"{family(default)}({found[2]}{scale})" if sizes(default) else None


def described(family: str, precision: int | None, scale: int | None) -> str:
    """The type of a result's column, as DESCRIBE would spell it. Text gets the greatest length."""
    if family == "FIXED":
        return f"NUMBER({precision or 38},{scale or 0})"
    return spelled(f"{family}({scale})" if family.startswith("TIME") and scale is not None else family) or family


def column_type(declared: str) -> str:
    """The type that the values are taken to have until one proves wider: integers and times have no narrower kind."""
    if family(declared) == "NUMBER":
        precision, scale = sizes(declared)
        return f"DECIMAL({precision},{scale})" if scale else "BIGINT"
    return _READ.get(family(declared), TEXT)


def landing(column: Column) -> Landing:
    native, arrow = column.native, column.arrow
    if native and native.kind == KIND and (declared := spelled(native.type)):
        usual = column_type(declared)
        if column.type in (TEXT, usual, NANOSECONDS.get(usual)):
            return unchanged(column, declared)
    if pa.types.is_integer(arrow):
        return unchanged(column, "NUMBER(38,0)")
    if pa.types.is_decimal(arrow):
        return unchanged(column, f"NUMBER({arrow.precision},{arrow.scale})")
    if column.type == "FLOAT":
        return Landing(column, replace(column, type="DOUBLE"), "FLOAT", lambda array: array.cast(pa.float64()))
    if column.type in _WRITE:
        return unchanged(column, _WRITE[column.type])
    return as_text(column, "VARIANT" if pa.types.is_nested(arrow) else WIDE)


def widened(held: str, wanted: str) -> str | None:
    """Snowflake can lengthen text and add digits before the point, and no more."""
    old, new = sizes(held), sizes(wanted)
    if family(held) != family(wanted) or not (old and new):
        return None
    if family(held) == "NUMBER":
        precision = min(38, new[0] - new[1] + old[1])
        return f"NUMBER({precision},{old[1]})" if precision > old[0] else None
    return wanted if family(held) == "VARCHAR" and new > old else None


def by_value(numbers: pa.Array) -> pa.Array:
    """One spelling for each number, since a DECFLOAT keeps none."""
    exact = Context(prec=MAX_PREC, traps=[])
    spelled = (each and str(exact.create_decimal(each).normalize(exact)) for each in numbers.to_pylist())
    return pa.array(spelled, pa.string())
