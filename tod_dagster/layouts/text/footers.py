"""Where a table ends: above the totals and notes that people put below it. A row that could be a record stays."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.layouts.text.rows import NULL, WORDS, Row
from tod_dagster.layouts.text.table import NO_RECORD, Table
from tod_dagster.layouts.text.wording import TOTAL, WHOLE
from tod_dagster.project.errors import excerpt
from tod_dagster.project.messages import Message, Setting

Columns = Callable[[Row], Iterable[Sequence[pa.Array]]]
"""The text of all records above a row, in batches of columns."""

_SUMMED = 12
"""So many columns are added up."""


def doubted(row: Row, footer_rows: int) -> str:
    return Message(
        f"The row {excerpt(' '.join(row.texts))} is read as data. If it is a total or a note, set ",
        Setting("footer_rows"),
        f" to {footer_rows}.",
    )


def footer(
    table: Table, tail: Sequence[Row], columns: Columns | None = None, is_written: bool = False
) -> tuple[Row | None, Row | None]:
    """Of the body's last rows, the first that is not data, and the first above that which may be no data either."""
    if is_written or not tail:
        return None, tail[-1] if tail and TOTAL.fullmatch(tail[-1].texts[0]) else None
    points = list(takewhile(bool, map(table.oddness, reversed(tail))))[::-1]
    top, end = len(tail) - len(points), len(tail)
    shapes = {row.kinds for row in tail[:top]}
    odd = {row: each - (row.kinds in shapes) for row, each in zip(tail[top:], points, strict=True)}
    notes = [at for at in range(top, end) if odd[tail[at]] >= NO_RECORD]
    if notes:
        # A note takes along the lines above it that have no values, from where they are set off or nearly notes.
        lines = list(takewhile(lambda at: not table.match(tail[at])[0], range(notes[0], top - 1, -1)))
        end = min([notes[0], *(at for at in lines if tail[at].apart or odd[tail[at]] == NO_RECORD - 1)])
    labelled = [at for at in range(max(top, end - 5), end) if TOTAL.fullmatch(tail[at].texts[0])]
    for at in dict.fromkeys([*labelled[:2], end - 1]):
        if columns and at > 0 and _is_totals(table, tail[at], tail[:at], columns):
            end = at - tail[at - 1].is_rule
            break
    doubts = [row for row in tail[top:end] if odd[row] > 2 or (table.match(row)[1] and row.kinds not in shapes)]
    return tail[end] if end < len(tail) else None, tail[top] if doubts else None


def _is_totals(table: Table, row: Row, above: Sequence[Row], columns: Columns) -> bool:
    """Whether a row holds its columns' sums, and its label or its lack of one rules out chance."""
    own = [index for index, cell in enumerate(row.cells[: table.width]) if cell.strip("*- ")]
    numbers = [index for index in own if row.kinds[index] == "number"]
    # A cell that repeats those above it, such as a currency or a year, is neither a label nor a key.
    words = [
        index
        for index in own
        if row.kinds[index] in (WORDS, NULL) and table.column(index)[:2] != [row.cells[index]] * 2
    ]
    if not (at := [index for index in numbers if _digits(row.cells[index])][:_SUMMED]):
        return False
    label = row.cells[words[0]] if words else ""
    keys = [index for index in own if words and index < words[0] and len({*table.column(index)}) > 1]
    is_total = bool(TOTAL.fullmatch(label)) and not keys
    is_sure = is_total or above[-1].is_rule or (not words and all(each.lead < own[0] for each in above))
    if not (is_sure or (len(words) == 1 and (WHOLE.search(label) or (table.match(row)[1] and not keys)))):
        return False
    sums = np.zeros((len(at), 3))
    for batch in columns(row):
        sums += [_sums(batch[index]) if index < len(batch) else (0, 0, 0) for index in at]
    equal = [index for index, each in zip(at, sums, strict=True) if _is_sum(row.cells[index], each.tolist(), is_total)]
    summable = [index for index in at if index in equal or not row.cells[index].endswith("%")]
    digits = sum(map(_digits, {row.cells[index] for index in equal}))
    # What stands before the label is a record's key, unless that is a sum too. And 3 is the sum of the keys 1 and 2.
    return (is_sure and 2 * len(equal) > len(summable)) or ({*keys} <= {*equal} and digits > 2 + bool(keys))


def _digits(cell: str) -> int:
    return len(re.sub(r"\D", "", cell).strip("0"))


def _sums(cells: pa.Array) -> tuple[float, float, int]:
    """The sum with a decimal point, that with a decimal comma, and how many cells are not zero."""
    signed = pc.replace_substring_regex(cells, r"^\s*(?:[(−](.*)|(.*)-\s*)$", r"-\1\2")
    found = []
    for mark in ".,":
        bare = pc.replace_substring(pc.replace_substring_regex(signed, f"[^-0-9{mark}]", ""), mark, ".")
        numbers = bare.filter(pc.match_substring_regex(bare, r"^-?[0-9]*\.?[0-9]+$")).cast(pa.float64())
        found.append(pc.sum(numbers, min_count=0).as_py())
    return found[0], found[1], pc.not_equal(numbers, 0).true_count


def _is_sum(cell: str, sums: list[float], is_total: bool) -> bool:
    *totals, count = sums
    for mark, stated, total in zip(".,", _sums(pa.array([cell])), totals, strict=False):
        # Fractions may each have been rounded after they were added up.
        fraction = re.search(rf"[{mark}](\d+)\D*$", cell) if is_total else None
        slack = min(10.0 ** -len(fraction[1]) * math.sqrt(count), abs(stated) / 200) if fraction else 0
        if stated and (is_total or count > 1) and math.isclose(stated, total, rel_tol=1e-11, abs_tol=slack):
            return True
    return False
