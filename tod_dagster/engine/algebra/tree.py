"""A query as operators and typed values. Each name is resolved to a position, and each cast is written out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal


class Unlisted(Exception):
    """What only DuckDB can be trusted with. Its text is a sentence without its full stop."""


@dataclass(frozen=True)
class Ref:
    index: int
    type: str


@dataclass(frozen=True)
class Constant:
    text: str | None
    """As DuckDB prints it."""
    type: str
    is_clock: bool = False
    """Whether it may be another in a later query."""


@dataclass(frozen=True)
class Key:
    value: "Value"
    direction: str
    """Such as `DESC NULLS LAST`."""


@dataclass(frozen=True)
class Over:
    partition: tuple["Value", ...]
    order: tuple[Key, ...]
    frame: str
    """In standard SQL."""


@dataclass(frozen=True)
class Call:
    """An operator, a function or an aggregate. A `case` has its conditions and their values in turn, then its ELSE."""

    name: str
    type: str
    arguments: tuple["Value", ...]
    is_distinct: bool = False
    filter: "Value | None" = None
    over: Over | None = None


Value = Ref | Constant | Call


def columns_in(*values: Value | None) -> Iterator[int]:
    for value in values:
        if isinstance(value, Ref):
            yield value.index
        elif isinstance(value, Call):
            yield from columns_in(*value.arguments, value.filter)
            if value.over:
                yield from columns_in(*value.over.partition, *(key.value for key in value.over.order))


@dataclass(frozen=True)
class Operator:
    types: tuple[str, ...]
    """Of its columns."""


@dataclass(frozen=True)
class Read(Operator):
    table: str | int
    """The name of an input, or the number of a `With`."""
    columns: tuple[int, ...]


@dataclass(frozen=True)
class OneRow(Operator):
    """What a SELECT without FROM reads."""


@dataclass(frozen=True)
class With(Operator):
    number: int
    defined: Operator
    input: Operator


@dataclass(frozen=True)
class Project(Operator):
    input: Operator
    values: tuple[Value, ...]


@dataclass(frozen=True)
class Filter(Operator):
    input: Operator
    conditions: tuple[Value, ...]


@dataclass(frozen=True)
class Windows(Operator):
    """Its input's columns, then one for each call."""

    input: Operator
    calls: tuple[Value, ...]


@dataclass(frozen=True)
class Group(Operator):
    input: Operator
    by: tuple[Value, ...]
    measures: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Order(Operator):
    input: Operator
    keys: tuple[Key, ...]


@dataclass(frozen=True)
class Limit(Operator):
    input: Operator
    rows: int | None
    offset: int


@dataclass(frozen=True)
class Join(Operator):
    """SEMI and ANTI give the left columns, and MARK those with whether the row is IN the right ones."""

    how: Literal["INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI", "MARK"]
    left: Operator
    right: Operator
    conditions: tuple[Value, ...]
    """Over the left columns, then the right ones."""


@dataclass(frozen=True)
class Stack(Operator):
    how: Literal["UNION ALL", "EXCEPT", "INTERSECT"]
    inputs: tuple[Operator, ...]
