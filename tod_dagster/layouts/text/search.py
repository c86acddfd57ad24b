"""The search for tables among rows of cells: every start that drops no record is scored, and the best is taken."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import Protocol

from tod_dagster.layouts.text.rows import WORDS, Row, is_value
from tod_dagster.layouts.text.table import SAMPLE, Table
from tod_dagster.project.errors import TodError, excerpt, listed
from tod_dagster.project.messages import Message, Setting

HEAD = 5_000
"""So many rows are searched for further tables."""
_SMALL = 20
"""A block of up to so many rows may be a summary of the table beside it."""
_HOPELESS = 10
"""Once so much would be lost, only a wider row, or names after a gap, may be the start."""


class Placement(Protocol):
    @property
    def header(self) -> bool | None: ...
    @property
    def header_row(self) -> int | None: ...
    @property
    def unit_rows(self) -> int | None: ...
    @property
    def footer_rows(self) -> int | None: ...


class SeveralTables(TodError):
    pass


def tables(rows: Sequence[Row], settings: Placement, is_plain: bool) -> list[Table]:
    """The tables that the settings leave open. `rows` start at `header_row`, and are one table if `is_plain`."""
    header = settings.header is not False
    if is_plain:
        return [Table(rows, 0, header, settings.unit_rows or 0)]
    if not settings.header_row:
        edges = [0, *_breaks(rows), len(rows)]
        return [_best(rows[start:end]) for start, end in pairwise(edges)]
    end = next(_breaks(rows), None) if settings.footer_rows is None else None
    return [Table(rows[:end], 0, header, settings.unit_rows)]


def main_table(found: Sequence[Table]) -> Table:
    def rank(table: Table) -> tuple[bool, float]:
        most = SAMPLE if table.is_details else _SMALL if table.is_pairs and table is not found[-1] else -1
        is_preamble = len(table.body) <= most
        return not is_preamble, table.consistency * len(table.body) * len(table.used)

    return max(found, key=rank)


def other_readings(found: Sequence[Table], main: Table, where: str, may_have_units: bool) -> list[str]:
    """Notices of readings that come close. Tables of like standing are an error, as any choice would drop records."""
    others = [each for each in found if each is not main and _is_whole(each)]
    choices = (each for each in found if each is main or each in others)
    named = listed((f"{each.first.index + 1} for {_title(each)}" for each in choices), 20)
    if any(_is_rival(each, main) for each in others):
        raise SeveralTables(f"{where} holds several tables. Choose one: set ", Setting("header_row"), f" to {named}.")
    if others:
        return [Message("There is more than one table. To choose, set ", Setting("header_row"), f" to {named}.")]
    odd = list(takewhile(lambda row: main.oddness(row) or main.first.is_remark, main.body[:_SMALL]))
    names = [row for row in odd if row.filled >= len(main.used) and main.match(row)[1] and not row.has_values]
    later = [row for row in main.typical if names and row.index > names[-1].index]
    if not may_have_units or len(later) < 2 or sum(main.match(row)[1] > 0 for row in later) > 1:
        return []
    number, count = names[-1].index + 1, len(main.units) + sum(row.index < later[0].index for row in odd)
    return [
        Message(
            f"Row {number} has no numbers or dates, unlike those below, and is read as data. If it names the "
            "columns, set ",
            Setting("header_row"),
            f" to {number}. If it holds units, set ",
            Setting("unit_rows"),
            f" to {count}.",
        )
    ]


def _title(table: Table) -> str:
    return excerpt(table.above[-1].texts[0] if _has_heading(table) else ", ".join(table.first.texts), 40)


def _has_heading(table: Table) -> bool:
    return bool(table.above) and table.above[-1].filled == 1


def _is_whole(table: Table) -> bool:
    """Whether a block is a table in its own right, rather than details of an export."""
    fewest = 3 if not table.header else 2 if table.is_pairs and not _has_heading(table) else 1
    is_regular = len(table.used) > 1 and table.consistency > 0.7 and not table.is_details
    return len(table.body) > SAMPLE or (is_regular and len(table.body) >= fewest)


def _is_rival(table: Table, main: Table) -> bool:
    size = sum(row.filled > 1 for row in table.body)
    if size > _SMALL or (table.kinds == main.kinds and not table.is_pairs):
        return True
    is_headed = _has_heading(table) and _has_heading(main) and not (table.is_pairs and table.first.has_values)
    is_summary = table.first.index < main.first.index and (len(table.used) < len(main.used) or size == 1)
    return 5 * size > len(main.body) and (is_headed or (table.is_evident and not is_summary and not table.is_pairs))


def _breaks(rows: Sequence[Row]) -> Iterator[int]:
    """Where a further table starts, or its titles. It takes three signs, such as a gap, a new width and names."""
    start, extents = 0, set[int]()
    for at, (above, row, below) in enumerate(zip(rows, rows[1:], rows[2:], strict=False), 1):
        extents.add(above.extent if above.filled > 1 else 0)
        heading, is_new = above.filled == 1 and (above.apart or not row.apart), row.extent not in extents
        gap = 2 if heading and (above.apart or above.texts[0].startswith(("[", "#"))) else row.apart
        if row.filled < 2 or below.apart or not (gap > 1 or ((gap or is_new) and _is_over_values(rows, at))):
            continue
        earlier = [each for each in rows[start : min(at, start + SAMPLE)] if each.filled > 1]
        table = Table([row, *takewhile(lambda each: not each.apart and each.filled > 1, rows[at + 1 : at + _SMALL])])
        if not (table.header and table.typical and earlier[1:]) or any(row.cells == each.cells for each in earlier):
            continue
        is_keyed = gap or (is_value(table.kinds[0]) and earlier[-1].has_values)
        names = table.is_evident * (1 + (table.names > 1 and len({*row.texts}) > 1 and bool(is_keyed)))
        # Among words alone, a heading may also start a group of records. Then the first group has one too.
        is_alike = rows[start].filled == 1 and len(earlier) == at - start - 2 and not earlier[-1].has_values
        if gap + is_new + (names or (gap > 1 and is_alike)) > 2 and table.consistency > 0.7:
            extents.clear()
            yield (start := at - max(heading, _titles(row, rows[at - 1 : max(start, at - 6) : -1])))


def _is_over_values(rows: Sequence[Row], at: int) -> bool:
    return not rows[at].has_values and any(row.has_values for row in rows[at + 1 : at + 5])


def _titles(header: Row, upwards: Sequence[Row]) -> int:
    """How many narrow rows stand between a header and the empty row above it."""
    titles = takewhile(lambda row: 2 * row.filled < header.filled, upwards)
    return 0 if header.apart else next((count for count, row in enumerate(titles, 1) if row.apart), 0)


def _best(rows: Sequence[Row]) -> Table:
    """The best start among those where the rows change. Of equal ones, that which discards least is taken."""
    found, most, widest = [Table(rows)], 0, max(row.filled for row in rows[:SAMPLE])
    for at, (above, row) in enumerate(pairwise(rows[:SAMPLE]), 1):
        most = max(most, 0 if above.is_remark else above.filled)
        is_near = found[-1].lost < _HOPELESS and 3 * row.filled > widest
        is_turn = is_near and (at < 4 or row.apart or above.kinds[0] == WORDS != row.kinds[0])
        is_names = (is_near or row.apart) and _is_over_values(rows, at)
        if (row.filled > most or is_turn or is_names) and (row.apart or row is not rows[-1]):
            found.append(Table(rows, at))
    return max(found, key=lambda table: table.score)
