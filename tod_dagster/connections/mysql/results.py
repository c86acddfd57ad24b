"""The columns of a source's query. The protocol tells less than the catalog, so a table's column goes by that."""

from typing import Any

import pymysql
from pymysql.constants import ER, FIELD_TYPE, FLAG

from tod_dagster.connections.mysql import charsets, subqueries, types
from tod_dagster.connections.mysql.dialect import Dialect
from tod_dagster.connections.sql.query_columns import Result, repeated
from tod_dagster.engine.schema import Column
from tod_dagster.engine.types import TEXT

_INTEGERS = (FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG)
_TIMES = {FIELD_TYPE.TIME: "time", FIELD_TYPE.DATETIME: "datetime", FIELD_TYPE.TIMESTAMP: "timestamp"}
_PLAIN = {
    FIELD_TYPE.FLOAT: "float",
    FIELD_TYPE.DOUBLE: "double",
    FIELD_TYPE.DATE: "date",
    FIELD_TYPE.YEAR: "year",
    FIELD_TYPE.JSON: "json",
    FIELD_TYPE.GEOMETRY: "geometry",
}
_MOST_DIGITS = 38


def columns_of(session: Dialect, select: str, result: Result) -> list[Column]:
    source = f"({select}) r"
    try:
        fields = session.driver.fields(f"SELECT * FROM {source}")
    except pymysql.Error as error:
        if error.args[0] == ER.DUP_FIELDNAME:
            raise repeated(error.args[1].partition("'")[2][:-1]) from None
        raise
    names = [each.name for each in fields]
    (collations,) = session.execute(subqueries.about_types("collation", list(map(session.quote, names)), source))
    copies = result.copies(names)
    return [copies.get(each.name) or _computed(each, own) for each, own in zip(fields, collations, strict=True)]


def _computed(field: Any, collation: str) -> Column:
    name, code, is_unsigned = field.name, field.type_code, bool(field.flags & FLAG.UNSIGNED)
    if code == FIELD_TYPE.NEWDECIMAL:
        digits = min(max(field.length - bool(field.scale) - (not is_unsigned), field.scale, 1), 65)
        # A sum is given far more digits than it is likely to need. One that does need them widens to text.
        held = f"DECIMAL({min(digits, _MOST_DIGITS)},{field.scale})"
        return Column(name, held, native=types.native(f"decimal({digits},{field.scale})"))
    if code in _INTEGERS:
        declared = "bigint unsigned" if is_unsigned and code == FIELD_TYPE.LONGLONG else "bigint"
    elif code in _TIMES:
        declared = f"{_TIMES[code]}({min(field.scale, 6)})".removesuffix("(0)")
    elif code == FIELD_TYPE.BIT:
        declared = f"bit({field.length})"
    elif code in _PLAIN:
        declared = _PLAIN[code]
    elif collation.partition("_")[0] not in charsets.EXACT:
        declared = f"longtext collate {collation}"
    else:
        return Column(name, "BLOB" if collation == "binary" and field.length else TEXT)
    return Column(name, types.column_type(declared), native=types.native(declared))
