"""Parsed values, before they have types.

An object is a dict, a list a list and text a str. A JSON number is the bytes of its digits, so that none is lost.
"""

from json.encoder import encode_basestring
from typing import Any, NamedTuple, Self

from tod_dagster.project.messages import Message

Value = Any

MAP_KEYS = 500
"""Objects with more different keys than this are taken for maps, whose keys are data."""
MAX_RECORD = 100_000_000
"""The most characters in one record, unless `max_cell_length` allows a longer cell."""


class Record(NamedTuple):
    value: Value
    """Or an array of `parsed` objects, which stand one on each line."""
    line: int
    size: int
    """About how many bytes of the file it took."""


class Twin(str):
    """A key that its object already holds. It equals no plain key, so both values are kept."""

    number: int

    def __new__(cls, key: str, number: int) -> Self:
        twin = super().__new__(cls, key)
        twin.number = number
        return twin

    def __getnewargs__(self) -> tuple[str, int]:  # type: ignore[override]
        return str(self), self.number

    def __hash__(self) -> int:
        return hash((str(self), self.number))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Twin) and (str(self), self.number) == (str(other), other.number)

    def __ne__(self, other: object) -> bool:
        return not self == other


class Refused(Exception):
    """A value that cannot be read, with the cause and the remedy. The line is added on the way up."""


def as_object(value: Value, value_tag: str) -> dict[str, Value]:
    """An XML element's members. Text is the element's own, unless it is only indentation."""
    if not isinstance(value, str):
        members: dict[str, Value] = value
        return members
    return {value_tag: value} if value.strip(" \t\r\n") or (value and "\n" not in value) else {}


def json_text(value: Value, depth: int) -> str:
    """A value as compact JSON. Raises RecursionError if it nests deeper than `depth`."""
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, bytes):
        return value.decode()
    if value is None or isinstance(value, bool):
        return "null" if value is None else "true" if value else "false"
    if depth <= 0:
        raise RecursionError
    if isinstance(value, list):
        return "[" + ",".join([json_text(item, depth - 1) for item in value]) + "]"
    return "{" + ",".join([f"{encode_basestring(k)}:{json_text(item, depth - 1)}" for k, item in value.items()]) + "}"


def too_deep(limit: int) -> str:
    return f"values nest more than {limit} levels deep. Raise max_depth if that is right."


def restate(notices: list[str], opening: str, rest: str) -> None:
    """Add a notice in place of the one with the same opening, which knew less of the file."""
    notices[:] = [*(each for each in notices if not each.startswith(opening)), Message(f"{opening} ", rest)]
