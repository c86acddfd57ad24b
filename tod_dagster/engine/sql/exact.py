"""Casts in SQL that keep every value. DuckDB's own round 1.7 to 2, read 007 as 7 and drop a time zone."""

import pyarrow as pa

from tod_dagster.engine.sql.quoting import literal
from tod_dagster.engine.types import INSTANT, TEXT, arrow_type, is_nested
from tod_dagster.engine.values.casts import exact_digits, wider

_NUMBER = r"(?i)-?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d+)?|-?inf|nan"
_DAY = r"\d{4}-\d\d-\d\d"
_ZONE = r"(Z|[-+]\d\d(:?\d\d)?)"
_MICRO, _NANO = (rf"\d\d?:\d\d(:\d\d(\.\d{{1,{digits}}}0*)?)?" for digits in (6, 9))
_SPELLINGS = {
    "DATE": rf"{_DAY}([ T]00:00(:00(\.0+)?)?)?",
    "TIME": _MICRO,
    "TIME_NS": _NANO,
    "TIMESTAMP": rf"{_DAY}([ T]{_MICRO})?",
    "TIMESTAMP_NS": rf"{_DAY}([ T]{_NANO})?",
    INSTANT: rf"{_DAY}[ T]{_MICRO}{_ZONE}",
    "TIMESTAMPTZ_NS": rf"{_DAY}[ T]{_NANO}{_ZONE}",
}
_FINER = ({"TIME", "TIME_NS"}, {"TIMESTAMP", "TIMESTAMP_NS"}, {"DATE", "TIMESTAMP_NS"}, {INSTANT, "TIMESTAMPTZ_NS"})


def is_number(type: str) -> bool:
    return type in ("FLOAT", "DOUBLE") or exact_digits(arrow_type(type)) is not None


def common_type(first: str, second: str) -> str | None:
    """A type to which a plain cast of either gives the same value or an error, if there is one."""
    pair = {first, second}
    if found := wider(first, second):
        return found
    if first.endswith("[]") and second.endswith("[]"):
        inner = common_type(first[:-2], second[:-2])
        return inner and f"{inner}[]"
    if all(arrow_type(each) == pa.string() for each in pair):
        return TEXT
    if pair in _FINER:
        return next(each for each in pair if each.endswith("_NS"))
    digits = [own for each in pair if (own := exact_digits(arrow_type(each)))]
    if len(digits) == 2:
        return f"DECIMAL(38,{max(scale for _, scale in digits)})"
    # A DOUBLE holds every whole number of up to 15 digits.
    return "DOUBLE" if digits and pair & {"FLOAT", "DOUBLE"} and digits[0][0] <= 15 and not digits[0][1] else None


def cast(sql: str, given: str, wanted: str) -> str:
    return sql if given == wanted else f"CAST({sql} AS {wanted})"


def cannot_lose(given: str, wanted: str) -> bool:
    return wanted == TEXT or wider(given, wanted) == wanted


def exact_cast(sql: str, given: str, wanted: str) -> str:
    """The value as another type, or NULL where that would change it."""
    if wanted == TEXT and is_nested(given):
        return f"CAST(to_json({sql}) AS {TEXT})"
    if cannot_lose(given, wanted):
        return cast(sql, given, wanted)
    if given == "JSON" and not is_nested(wanted):
        return exact_cast(f"json_extract_string({sql}, '$')", TEXT, wanted)
    if is_number(wanted) and (given == TEXT or is_number(given)):
        text = f"trim({cast(sql, given, TEXT)})"
        value = f"TRY_CAST({text} AS {wanted})"
        # A cast gives the nearest value, so if it keeps the digits it keeps the magnitude too.
        given_digits = _digits(f"lower({text})" if wanted in ("FLOAT", "DOUBLE") else f"replace({text}, 'E', 'e')")
        is_same = f"{given_digits} = {_digits(f'CAST({value} AS {TEXT})')}"
        return f"CASE WHEN regexp_full_match({text}, {literal(_NUMBER)}) AND {is_same} THEN {value} END"
    if given == TEXT and wanted in _SPELLINGS:
        value = f"TRY_CAST(trim({sql}) AS {wanted})"
        return f"CASE WHEN regexp_full_match(trim({sql}), {literal(_SPELLINGS[wanted])}) THEN {value} END"
    if given == TEXT and wanted == "BLOB":
        return f"encode({sql})"
    if given == "BLOB" and wanted == "JSON":
        return f"TRY_CAST(TRY(decode({sql})) AS JSON)"
    value = f"TRY_CAST({sql} AS {wanted})"
    if given == TEXT and not is_nested(wanted):
        return value
    return f"CASE WHEN TRY_CAST({value} AS {given}) IS NOT DISTINCT FROM {sql} THEN {value} END"


def _digits(text: str) -> str:
    """The significant digits of a number in lower case."""
    return f"trim(replace(split_part({text}, 'e', 1), '.', ''), '-0')"
