"""The chosen sheets of a workbook as one table with types."""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.engine import types
from tod_dagster.engine.inference.proof import Evidence, TextRules, typed
from tod_dagster.engine.rows import Rows, rows_of
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.values.arrow import rows_per_batch
from tod_dagster.layouts.excel.loader import DURATION, NUMBER, TEXT
from tod_dagster.layouts.excel.markup import MarkupWorkbook, is_page, is_spreadsheet
from tod_dagster.layouts.excel.settings import ExcelSettings
from tod_dagster.layouts.excel.sheets import named
from tod_dagster.layouts.excel.table import Table, kinds, table_of, texts
from tod_dagster.layouts.excel.workbook import Workbook, opened
from tod_dagster.layouts.file import File
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.messages import Message, Setting, joined

_COVERS = 8
"""So many sheets are tried for one that holds a table."""


def any_opened(
    file: File, settings: ExcelSettings, notices: list[str]
) -> AbstractContextManager[Workbook | MarkupWorkbook]:
    is_markup = is_spreadsheet(file.head) or is_page(file.head)
    return (
        nullcontext(MarkupWorkbook(file, settings.encoding, notices))
        if is_markup
        else opened(file, settings.max_memory)
    )


def tables_of(file: File, settings: ExcelSettings, notices: list[str]) -> list[Table]:
    with any_opened(file, settings, notices) as book:

        def tables(names: list[str]) -> Generator[Table]:
            with closing(book.cells(names)) as sheets:
                for cells, name in zip(sheets, names, strict=True):
                    yield table_of(name, cells, settings, f"{file.name}, sheet {name}")

        names = _chosen(book, file.part, settings, notices)
        if file.part or settings.sheets:
            found = list(tables(names))
        else:
            with closing(tables(names[:_COVERS])) as every:
                found = [next(every)]
                # Saved settings that place the table were made for the first sheet.
                if found[0].is_cover and not settings.header_row:
                    found = list(islice((each for each in every if not each.is_cover), 1)) or found
        read = [table.sheet for table in found]
        exact = file.part or (settings.sheets and settings.sheets.pattern is None)
        if not exact and (unread := [name for name in book.filled if name not in read]):
            notices.append(f"Read {listed(read)}, but not the other sheets: {listed(unread)}. Choose with sheets.")
        return found


def read(file: File, settings: ExcelSettings) -> Rows:
    notices: list[str] = []
    tables = tables_of(file, settings, notices)
    names = [table.sheet for table in tables]
    for table in tables:
        notices += [each if len(tables) == 1 else Message(f"Sheet {table.sheet}: ", each) for each in table.notices]
    if not (tables := [table for table in tables if table.columns]):
        raise TodError(
            joined(
                [
                    Message(
                        f"{file.name} has no data in {listed(names)}. Choose another with ", Setting("sheets"), "."
                    ),
                    *notices,
                ]
            )
        )

    def locate(row: int) -> str:
        for table in tables:
            if row < len(table.numbers):
                break
            row -= len(table.numbers)
        return f"sheet {table.sheet}, row {table.numbers[row]}"

    cells = _stacked(tables, notices)
    found = [_typed(name, cells.pop(name), settings, file.name, locate, notices) for name in list(cells)]
    if name := settings.sheet_column:
        if name.casefold() in (column.name.casefold() for column, _ in found):
            raise TodError(f"{file.name} already has a column {name}. Give sheet_column another name.")
        values = pa.chunked_array([pa.repeat(table.sheet, len(table.numbers)) for table in tables])
        found.append((Column(name, types.TEXT), values))
    schema = Schema(tuple(column for column, _ in found))
    shown = {key: value for key, value in tables[0].settings.items() if all(t.settings[key] == value for t in tables)}
    if not (file.part or settings.sheets):
        shown["sheets"] = {"names": names}
    return Rows(schema, batches([values for _, values in found], schema), notices, shown)


def batches(columns: list[pa.Array], schema: Schema) -> Iterator[pa.RecordBatch]:
    table = pa.Table.from_arrays(columns, schema=schema.arrow)
    yield from filter(len, table.to_batches(rows_per_batch(table.num_rows, table.nbytes)))


def _chosen(
    book: Workbook | MarkupWorkbook, part: str | None, settings: ExcelSettings, notices: list[str]
) -> list[str]:
    tabs = [tab.name for tab in book.tabs]
    if part or settings.sheets is None:
        shown = [tab.name for tab in book.tabs if tab.visible and tab.name in book.filled]
        wanted = [named(part, tabs, book.name)] if part else shown or book.filled
    else:
        wanted = settings.sheets.among(tabs, book.name)
    names = [name for name in wanted if name in book.filled]
    if not names:
        others = f" These sheets have: {listed(book.filled)}." if book.filled else " Fill it, or save it again."
        raise TodError(f"{book.name} has no data in {listed(wanted) or 'any sheet'}.{others}")
    if empty := [name for name in wanted if name not in names]:
        notices.append(f"Sheets without data were passed over: {listed(empty)}.")
    return names


def _stacked(tables: list[Table], notices: list[str]) -> dict[str, pa.Array]:
    """Columns are matched before they get types, so that 7 on one sheet and 007 on another stay as they are."""
    names: dict[str, str] = {}
    for table in tables:
        for name in table.columns:
            names.setdefault(name.casefold(), name)
    folded = [{name.casefold(): cells for name, cells in table.columns.items()} for table in tables]
    stacked = {}
    for key, name in names.items():
        pairs = list(zip(tables, folded, strict=True))
        if lacking := [table.sheet for table, columns in pairs if key not in columns]:
            notices.append(f"Column {name} is NULL for the sheets that lack it: {listed(lacking, 3)}.")
        parts = [columns.get(key, pa.nulls(len(table.numbers), pa.large_string())) for table, columns in pairs]
        stacked[name] = pa.concat_arrays(parts) if len(parts) > 1 else parts[0]
    return stacked


def _typed(
    name: str, cells: pa.Array, settings: ExcelSettings, where: str, locate: Callable[[int], str], notices: list[str]
) -> tuple[Column, pa.ChunkedArray]:
    held, text = kinds(cells), texts(cells)
    rules: TextRules = settings
    declared = settings.declared.get(name)
    if TEXT not in held:
        rules = settings.model_copy(update={"decimal": ".", "thousands": "", "date_format": None})
        declared = declared or ("INTERVAL" if held == {DURATION} and settings.detect_types else None)
    elif NUMBER in held:
        # A number cell of 1.234 must not be taken for thousands because a text cell nearby has a decimal comma.
        numbers = pc.starts_with(cells, NUMBER)
        if settings.decimal == "," or settings.thousands == ".":
            text = pc.if_else(numbers, pc.replace_substring(text, ".", ","), text)
            rules = settings.model_copy(update={"decimal": ","})
        elif pc.match_substring(text.filter(numbers), ".").true_count:
            rules = settings.model_copy(update={"decimal": "."})
    text = text.cast(pa.string())
    spelled = settings.decimal or settings.thousands or settings.date_format or settings.timestamp_format
    if held == {TEXT} and not (settings.convert_text or spelled or declared):
        evidence = Evidence(settings)
        evidence.add(text)
        if (evidence.type != types.TEXT or evidence.doubt) and "convert_text" not in settings.model_fields_set:
            notices.append(
                Message(
                    f"Column {name} is text, as all its cells are. Set ",
                    Setting("convert_text"),
                    " to detect its type.",
                )
            )
        declared = types.TEXT
    schema = Schema((Column(name, types.TEXT),))
    rows = typed(
        lambda: rows_of(schema, batches([text], schema)),
        rules,
        declared={name: declared} if declared else {},
        where=where,
        locate=locate,
        limit=None,
        prove=True,
    )
    values = rows.table().column(0)
    notices += rows.notices
    return rows.schema.columns[0], values
