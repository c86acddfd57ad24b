"""Records that are arrays, read as rows of columns."""

from collections.abc import Iterator, Sequence
from typing import Literal

from tod_dagster.layouts.names import distinct_names, unnamed
from tod_dagster.layouts.nested.values import MAP_KEYS, Record, Value, json_text
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Setting

Arrays = Literal["lists", "rows", "headed"]
SAMPLED = 1000


def arrays_in(sample: Sequence[Value]) -> Arrays | None:
    """Several arrays of one length are a table, unless they are as long as vectors, or hold only arrays and objects."""
    if len(sample) < 2 or any(type(each) is not list or len(each) != len(sample[0]) for each in sample):
        return None
    if not 2 <= len(sample[0]) <= MAP_KEYS or all(isinstance(cell, list | dict) for cell in sample[0]):
        return None
    return "headed" if _is_header(sample[0], sample[1:]) else "rows"


def _is_header(first: list[Value], rest: Sequence[list[Value]]) -> bool:
    """Names, of which one at least stands above values that are not such words."""
    if not all(_is_word(cell) for cell in first) or len(set(first)) < len(first):
        return False
    columns = ([cell for cell in column if cell not in (None, "")] for column in zip(*rest, strict=True))
    return any(cells and not any(map(_is_word, cells)) for cells in columns)


def _is_word(cell: Value) -> bool:
    return isinstance(cell, str) and cell.lstrip("_")[:1].isalpha()


def as_objects(records: Iterator[Record], is_headed: bool, name: str, notices: list[str]) -> Iterator[Record]:
    """A longer array adds columns, and a shorter one is NULL in the last."""
    names: list[str] | None = None if is_headed else []
    for record in records:
        cells = [] if record.value is None else record.value
        if type(cells) is not list:
            raise TodError(
                f"{name}, line {record.line}: this record is not an array, as others are. Set ",
                Setting("arrays"),
                " to lists.",
            )
        if names is None:
            header = [
                cell if isinstance(cell, str) else "" if cell is None else json_text(cell, 1000) for cell in cells
            ]
            own: list[str] = []
            names = distinct_names(header, own)
            notices.extend(each for each in own if each not in notices)
            continue
        if len(cells) > len(names):
            names = distinct_names([*names, *map(unnamed, range(len(names), len(cells)))], [])
        yield record._replace(value=dict(zip(names, cells, strict=False)))
