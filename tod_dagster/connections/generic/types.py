"""SQLAlchemy's types to tod's, and back."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import DOMAIN

from tod_dagster.connections.generic.traits import Traits
from tod_dagster.connections.sql.type_names import is_plain_type
from tod_dagster.engine.fit import Landing, as_text, unchanged
from tod_dagster.engine.schema import Column, Native
from tod_dagster.engine.types import INSTANT, TEXT

if TYPE_CHECKING:
    from tod_dagster.connections.sql.query_columns import Origin

Type = sa.types.TypeEngine[Any]

_WRITE: dict[str, Type] = {
    TEXT: sa.UnicodeText(),
    "BOOLEAN": sa.Boolean(),
    "SMALLINT": sa.SmallInteger(),
    "INTEGER": sa.Integer(),
    "BIGINT": sa.BigInteger(),
    "UBIGINT": sa.Numeric(20, 0),
    "DOUBLE": sa.Double(),
    "BLOB": sa.LargeBinary(),
    "UUID": sa.String(36),
    "DATE": sa.Date(),
    "TIME": sa.Time(),
    "TIMESTAMP": sa.DateTime(),
    INSTANT: sa.DateTime(timezone=True),
}
_LIKE = {
    "JSON": TEXT,
    "TINYINT": "SMALLINT",
    "UTINYINT": "SMALLINT",
    "USMALLINT": "INTEGER",
    "UINTEGER": "BIGINT",
    "FLOAT": "DOUBLE",
    # Verification refuses a value that has more digits than the column keeps.
    "TIME_NS": "TIME",
    "TIMESTAMP_NS": "TIMESTAMP",
    "TIMESTAMPTZ_NS": INSTANT,
}
# The types that have no generic ancestor, or a misleading one. Oracle's floats are decimal, with up to 38 digits.
_BY_NAME = {
    "mssql": {"MONEY": "DECIMAL(19,4)", "SMALLMONEY": "DECIMAL(10,4)", "DATETIMEOFFSET": INSTANT},
    "oracle": {"FLOAT": TEXT, "DOUBLE PRECISION": TEXT, "REAL": TEXT, "TIMESTAMP WITH LOCAL TIME ZONE": INSTANT},
}


def reflected(name: str, found: Type, nullable: bool, dialect: sa.Dialect, traits: Traits) -> Column:
    # A type that the database's owner made is of no use in another database.
    is_built_in = not isinstance(found, sa.Enum | DOMAIN | sa.ARRAY)
    native = Native(f"sqlalchemy {dialect.name}" if is_built_in else "sqlalchemy", spelled(found, dialect))
    named = _BY_NAME.get(dialect.name, {}).get(native.type.partition("(")[0])
    return Column(name, named or _column_type(found, native.type, traits), nullable, native)


def of_origin(name: str, origin: "Origin", traits: Traits) -> Column:
    """A query's column, by a table's or by an expression that says its type. Any other has none."""
    from sqlglot import exp

    if isinstance(origin, Column):
        return replace(origin, name=name, nullable=True)
    if not isinstance(origin, exp.Cast):
        return Column(name, "BIGINT" if isinstance(origin, exp.Count) else "")
    if origin.to.is_type(*exp.DataType.INTEGER_TYPES):
        return Column(name, "UBIGINT" if origin.to.is_type("ubigint") else "BIGINT")
    if origin.to.is_type(*exp.DataType.TEXT_TYPES):
        return Column(name, TEXT)
    sizes = [int(each.name) for each in origin.to.expressions if each.name.isdecimal()]
    if origin.to.is_type("decimal") and sizes:
        return Column(name, _column_type(sa.Numeric(sizes[0], sum(sizes[1:])), "", traits))
    return Column(name, traits.casts.get(origin.to.this.name, ""))


def spelled(found: Type, dialect: sa.Dialect) -> str:
    try:
        return re.split(" COLLATE | CHARACTER SET ", found.compile(dialect))[0]
    except sa.exc.CompileError:
        return ""


def _column_type(found: Type, declared: str, traits: Traits) -> str:
    """A type with no exact twin is read as its text."""
    if isinstance(found, sa.Boolean):
        return "BOOLEAN"
    if isinstance(found, sa.Float):
        return "FLOAT" if declared == traits.single else "DOUBLE"
    if isinstance(found, sa.Numeric):
        digits, scale = found.precision or 0, found.scale or 0
        return f"DECIMAL({digits},{scale})" if 0 < digits <= 38 and 0 <= scale <= digits else TEXT
    if isinstance(found, sa.Integer):
        is_small = isinstance(found, sa.SmallInteger) or declared.startswith("TINYINT")
        is_big = isinstance(found, sa.BigInteger) or not traits.has_narrow_integers
        sign = "U" if getattr(found, "unsigned", False) else ""
        return sign + ("BIGINT" if is_big else "SMALLINT" if is_small else "INTEGER")
    if isinstance(found, sa.DateTime):
        return INSTANT if found.timezone else "TIMESTAMP"
    if isinstance(found, sa.Time) and not found.timezone:
        return "TIME"
    if isinstance(found, sa.Date):
        return "DATE"
    if isinstance(found, sa.Uuid):
        return "UUID"
    if isinstance(found, sa.JSON):
        return "JSON"
    return "BLOB" if isinstance(found, sa.types._Binary) else TEXT


def landing(column: Column, dialect: sa.Dialect, traits: Traits) -> Landing:
    def declared(name: str) -> str:
        return traits.types.get(name) or spelled(_WRITE[name], dialect)

    native, like = column.native, _LIKE.get(column.type, column.type)
    if native and native.kind == f"sqlalchemy {dialect.name}" and is_plain_type(native.type):
        return unchanged(column, native.type)
    if pa.types.is_decimal(column.arrow):
        return unchanged(column, spelled(sa.Numeric(column.arrow.precision, column.arrow.scale), dialect))
    if column.type == "FLOAT" and traits.single == "REAL":
        return unchanged(column, traits.single)
    has_zones = INSTANT in traits.types or spelled(_WRITE[INSTANT], dialect) != spelled(_WRITE["TIMESTAMP"], dialect)
    if like in _WRITE and (like != INSTANT or has_zones):
        return unchanged(column, declared(like))
    return as_text(column, declared(TEXT))


def keyed(landing: Landing, characters: int, dialect: sa.Dialect, traits: Traits) -> Landing:
    """Most databases index no type without a length."""
    for name, bounded in ((TEXT, sa.Unicode(characters)), ("BLOB", sa.VARBINARY(characters))):
        is_unbounded = landing.declared == (traits.types.get(name) or spelled(_WRITE[name], dialect))
        if is_unbounded and traits.key_characters:
            return replace(landing, declared=spelled(bounded, dialect))
    return landing
