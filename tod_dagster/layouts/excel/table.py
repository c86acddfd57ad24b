"""The table on one sheet: where it starts, its column names, and what the user should know about its cells."""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.layouts.excel.loader import ERROR, TEXT
from tod_dagster.layouts.excel.settings import ExcelSettings
from tod_dagster.layouts.excel.survey import letters
from tod_dagster.layouts.excel.workbook import Cells
from tod_dagster.layouts.names import distinct_names, unnamed
from tod_dagster.layouts.text import search
from tod_dagster.layouts.text.footers import doubted, footer
from tod_dagster.layouts.text.rows import Row, numbered_rows, passed_over
from tod_dagster.layouts.text.table import SAMPLE
from tod_dagster.layouts.text.table import Table as Block
from tod_dagster.project.errors import TodError, counted, listed
from tod_dagster.project.messages import Message, Setting

_COVER = re.compile(
    r"(cover|title|(table of )?contents|index|notes?|read ?me|about|info\w*|intro\w*|metadata"
    r"|deckblatt|inhalt\w*|sommaire)([ _]?(sheet|page))?$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Table:
    sheet: str
    numbers: pa.Array
    """Each row's number in the sheet."""
    columns: dict[str, pa.Array]
    """Cells as in `Cells`, by column name."""
    settings: dict[str, object]
    notices: list[str]
    is_cover: bool = True
    """Whether the sheet holds titles, notes or details rather than records."""


def texts(cells: pa.Array) -> pa.Array:
    return pc.binary_replace_slice(cells, 0, 1, "")


def kinds(cells: pa.Array) -> set[str]:
    """The kinds of the cells that are not blank."""
    return set(pc.unique(pc.utf8_slice_codeunits(cells.filter(_filled(cells)), 0, 1)).to_pylist())


def spread(numbers: pa.Array, first: int, last: int) -> pa.Array:
    """For each row of the sheet from `first` to `last`, its index in `numbers`, or NULL where it is empty."""
    return pc.index_in(pa.arange(first, max(first, last + 1)), numbers)


def table_of(sheet: str, cells: Cells, settings: ExcelSettings, where: str) -> Table:
    notices: list[str] = []
    numbers, columns = cells.numbers, cells.columns
    used = pa.repeat(False, len(numbers))
    for index, column in columns.items():
        _check_lengths(column, index, numbers, settings.max_cell_length, where)
        used = pc.or_(used, _filled(column))
    if not used.true_count:
        return Table(sheet, numbers[:0], {}, {}, _cell_notices(cells))
    filled = numbers.filter(used)
    end = filled[-1].as_py()
    if (settings.header_row or 0) > end:
        raise TodError(f"{where}: header_row is {settings.header_row}, but the sheet ends at row {end}.")
    block, is_last = _search(cells, filled, settings, where, notices)
    start, header = settings.header_row or block.first.index + 1, settings.header
    if header is None:
        header = block.header or _text_over_values(cells, start)
        if not header:
            notices.append(
                Message(
                    f"Row {start} looks like data, not names. If it names the columns, set ",
                    Setting("header"),
                    " to true.",
                )
            )
    if header and start != block.first.index + 1:
        raise TodError(f"{where}: row {start} is empty, so it names no columns. Correct header_row.")
    notices += passed_over(_grid(cells, filled.filter(pc.less(filled, start))))

    body = filled.filter(pc.greater_equal(filled, start + header))
    count = (len(block.units) if settings.unit_rows is None else settings.unit_rows) * header
    units, body = body[:count], body[count:]
    notices += passed_over(_grid(cells, units), "of units or formats under the header")
    first = units[-1].as_py() + 1 if len(units) else start + header
    kept = max(0, len(body) - (settings.footer_rows or 0))
    if settings.footer_rows is None:
        kept = _above_footer(cells, block, body, None if is_last else block.rows[-1], notices)
    notices += passed_over(_grid(cells, body[kept:][:SAMPLE]), "below the table", max(len(body) - kept - SAMPLE, 0))
    body = body[:kept]
    last = body[-1].as_py() if len(body) else first - 1
    if not settings.skip_empty_rows:
        body = pa.arange(first, max(first, last + 1))
    elif skipped := last + 1 - first - len(body):
        notices.append(f"Passed over {counted(skipped, 'empty row')} inside the table.")
    rows = pc.index_in(body, numbers)
    found = {index: column.take(rows) for index, column in columns.items()}
    titles = dict(zip(columns, _grid(cells, pa.array([start]))[0], strict=True)) if header else {}
    positions = [index for index, column in found.items() if (titles.get(index) or "").strip() or kinds(column)]
    if positions and not settings.skip_empty_columns:
        positions = list(range(positions[0], positions[-1] + 1))
    if len(positions) > settings.max_columns:
        raise TodError(f"{where} has more than {settings.max_columns:,} columns. If that is right, raise max_columns.")
    names = [unnamed(index) for index in range(len(positions))]
    if header:
        names = distinct_names([titles.get(index) for index in positions], notices)
    errors: list[str] = []
    blank = pa.nulls(len(body), pa.large_string())
    values = [_without_errors(found.get(index, blank), index, body, errors) for index in positions]
    if errors:
        notices.append(f"Cells that hold an error are read as NULL: {listed(errors)}.")
    shown: dict[str, object] = {"header": header, "header_row": start, **({"unit_rows": count} if count else {})}
    notices += _cell_notices(cells)
    return Table(
        sheet,
        body,
        dict(zip(names, values, strict=True)),
        shown,
        notices,
        not cells.is_written and _is_cover(sheet, block),
    )


def _search(
    cells: Cells, filled: pa.Array, settings: ExcelSettings, where: str, notices: list[str]
) -> tuple[Block, bool]:
    """The table among the first rows, and whether no other follows it."""
    numbers = filled.filter(pc.greater_equal(filled, settings.header_row or 1))[: search.HEAD]
    has_gaps = numbers[-1].as_py() - numbers[0].as_py() >= len(numbers)
    rows = _rows(cells, numbers if has_gaps else numbers[:SAMPLE]) or [Row(numbers[0].as_py() - 1, ["?"], False)]
    block = search.main_table(found := search.tables(rows, settings, cells.is_written))
    if not (settings.header_row or cells.is_written):
        may_have_units = settings.unit_rows is None and settings.header is not False and block.header
        notices += search.other_readings(found, block, where, may_have_units)
    return block, block.rows[-1] is rows[-1]


def _above_footer(cells: Cells, block: Block, body: pa.Array, last: Row | None, notices: list[str]) -> int:
    """How many rows of the body are data. `last` is the table's last row, where another table follows."""

    def above(index: int) -> int:
        return int(pc.less_equal(body, index).true_count)

    def columns(row: Row) -> list[list[pa.Array]]:
        rows = pc.index_in(body[: above(row.index)], cells.numbers)
        return [[texts(column.take(rows)) for column in cells.columns.values()]]

    end = above(last.index + 1) if last else len(body)
    first, doubt = footer(block, _rows(cells, body[:end][-SAMPLE:]), columns, cells.is_written)
    if doubt:
        notices.append(doubted(doubt, len(body) - above(doubt.index)))
    return above(first.index) if first else end


def _is_cover(sheet: str, block: Block) -> bool:
    rows = [block.first, *block.body]
    if len(rows) > 100 or (block.is_evident and (len(block.used) > 2 or block.kinds[block.used[0]] == "date")):
        return False
    if not block.body:
        # A header without rows is a table, as of a month in which nothing happened.
        return block.first.filled < 3 or block.first.has_values
    is_prose = all(row.filled == 1 for row in rows) and any(
        row.apart or row.texts[0].count(" ") > 3 for row in block.rows
    )
    is_titles = (
        len(block.used) == 1 and not block.is_evident and (is_prose or (len(rows) < 5 and " " in rows[0].texts[0]))
    )
    return is_titles or block.is_details or bool(_COVER.match(sheet))


def _filled(cells: pa.Array) -> pa.Array:
    """A formula that gives empty text leaves a cell that looks blank, and counts as such."""
    return pc.not_equal(cells, TEXT).fill_null(False)


def _grid(cells: Cells, numbers: pa.Array) -> list[tuple[str | None, ...]]:
    rows = pc.index_in(numbers, cells.numbers)
    return list(zip(*(texts(column.take(rows)).to_pylist() for column in cells.columns.values()), strict=True))


def _rows(cells: Cells, numbers: pa.Array) -> list[Row]:
    return numbered_rows(zip(pc.subtract(numbers, 1).to_pylist(), _grid(cells, numbers), strict=True))


def _text_over_values(cells: Cells, start: int) -> bool:
    """Whether a row is all text cells, above real numbers or dates. Names like 2024 pass for data otherwise."""
    rows = spread(cells.numbers, start, start + SAMPLE)
    pairs = [(kinds(column.take(rows[:1])), kinds(column.take(rows[1:]))) for column in cells.columns.values()]
    return all(top <= {TEXT} for top, _ in pairs) and any(top and below and TEXT not in below for top, below in pairs)


def _check_lengths(column: pa.Array, index: int, numbers: pa.Array, most: int, where: str) -> None:
    if (at := pc.index(pc.greater(pc.utf8_length(column), most + 1), True).as_py()) >= 0:
        raise TodError(
            f"{where}: cell {letters(index)}{numbers[at]} has more than {most:,} characters. "
            "If that is right, raise max_cell_length."
        )


def _without_errors(column: pa.Array, index: int, numbers: pa.Array, errors: list[str]) -> pa.Array:
    wrong = pc.starts_with(column, ERROR)
    if not wrong.true_count:
        return column
    pairs = zip(numbers.filter(wrong).to_pylist(), column.filter(wrong).to_pylist(), strict=True)
    errors += [f"{letters(index)}{number} ({cell[1:]})" for number, cell in pairs]
    return pc.if_else(wrong, None, column)


def _cell_notices(cells: Cells) -> list[str]:
    notices = []
    if cells.merged:
        notices.append(
            f"Merged cells have their value in the first cell, and NULL in the rest: {listed(cells.merged)}."
        )
    if cells.uncalculated:
        notices.append(
            f"Formulas without a stored value are read as NULL: {listed(cells.uncalculated)}. "
            "Open and save the workbook in a spreadsheet program to calculate them."
        )
    return notices
