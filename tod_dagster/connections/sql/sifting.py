"""A flow's filters as conditions on a table. Each lets through at least the rows that DuckDB would keep."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

import pyarrow as pa

from tod_dagster.engine.scan import Test, Tests
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.stand_ins import padded_as, stands_for
from tod_dagster.engine.types import TEXT

_NUMBER = re.compile(r"-?\d*\.?\d+")
_WHOLE = re.compile(r"(-?\d+)(\.0+)?")
_SECONDS = re.compile(r"[1-9]\d{3}-\d\d-\d\d( \d\d:\d\d:\d\d(\+00)?)?")
_PLAIN = re.compile(r"[ -\[\]-~]+")


class Speaking(Protocol):
    def quote(self, name: str) -> str: ...

    def literal(self, text: str) -> str: ...

    def compare(self, column: Column, operator: str, value: str) -> str: ...

    def sift(self, column: Column, test: Test[str]) -> str | None: ...


def conditions(session: Speaking, schema: Schema, tests: Tests) -> Iterator[str]:
    columns = {each.name: each for each in schema}
    for group in tests:
        own = ((replace(columns[each.column], type=each.type), each) for each in group)
        found = [
            None if stands_for(column) or padded_as(column) else session.sift(column, each) for column, each in own
        ]
        if all(found):
            yield f"({' OR '.join(map(str, found))})"


def spelled(name: str, test: Test[str], constant: Callable[[str], str] = str) -> str:
    values = ", ".join(map(constant, test.values))
    return f"{name} {test.operator.upper()} {f'({values})' if test.operator.endswith('in') else values}".rstrip()


def of_whole(session: Speaking, column: Column, test: Test[str]) -> str | None:
    """Every database compares whole numbers alike."""
    numbers = [found[1] for each in test.values if (found := _WHOLE.fullmatch(each))]
    if pa.types.is_integer(column.arrow) and len(numbers) == len(test.values):
        return spelled(session.quote(column.name), test._replace(values=tuple(numbers)))
    return None


def of_plain(session: Speaking, column: Column, test: Test[str]) -> str | None:
    """Exact numbers, days, moments to the second, and text that equals some ASCII, as it does under any collation."""
    name, arrow = session.quote(column.name), column.arrow
    if pa.types.is_integer(arrow) or pa.types.is_decimal(arrow):
        return spelled(name, test) if all(map(_NUMBER.fullmatch, test.values)) else None
    if column.type == TEXT and test.operator in ("=", "in", "is null", "is not null"):
        return spelled(name, test, session.literal) if all(map(_PLAIN.fullmatch, test.values)) else None
    if (pa.types.is_date(arrow) or pa.types.is_timestamp(arrow)) and all(map(_SECONDS.fullmatch, test.values)):
        if test.operator == "in":
            return " OR ".join(session.compare(column, "=", each) for each in test.values)
        if test.operator != "not in":
            return session.compare(column, test.operator, *test.values) if test.values else spelled(name, test)
    return None
