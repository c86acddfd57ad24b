"""The rows of a delimited file as text, with a notice or an error for whatever is irregular."""

import json
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate, chain, islice, pairwise
from statistics import median_low

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.engine.rows import Rows
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.types import TEXT
from tod_dagster.layouts.delimited import native
from tod_dagster.layouts.delimited.dialect import Fault, Record
from tod_dagster.layouts.delimited.settings import DelimitedSettings
from tod_dagster.layouts.delimited.sniffing import Reading, are_written
from tod_dagster.layouts.file import File
from tod_dagster.layouts.names import distinct_names, unnamed
from tod_dagster.layouts.text.footers import doubted, footer
from tod_dagster.layouts.text.lines import after_last_line, line_at, text_lines, too_long, whole_lines, without_footer
from tod_dagster.layouts.text.rows import Row, passed_over, rows_of_cells
from tod_dagster.layouts.text.table import SAMPLE
from tod_dagster.project.errors import TodError, counted
from tod_dagster.project.messages import Message, Option, Setting

ROW_NAME = "row_name"
_SHORT = "had fewer cells than the header; the missing ones are NULL"
_EMPTY = "had no values; such rows are passed over"
_STRAY = "had text after a closing quote; such cells are kept as written"
_LONG = Message("had more cells than the header, which are left out; set ", Setting("overflow_field"), " to keep them")
_REPEATED = "repeated the header; such rows are passed over, unless skip_repeated_headers is false"
_SWALLOWED = "had a quoted cell whose lines look like records; if its quotes are ordinary text, mend them"
_HEAD_BYTES = 512 * 1024
_TAIL_BYTES = 32 * 1024


def _blocks(file: File, layout: DelimitedSettings, notices: list[str]) -> Generator[bytes]:
    blocks = whole_lines(file, layout.encoding, notices, layout.max_cell_length, layout.terminator)
    return without_footer(blocks, layout.footer_rows, notices, layout.terminator) if layout.footer_rows else blocks


def _head(blocks: Iterator[bytes]) -> tuple[bytes, bool]:
    data = b""
    for block in blocks:
        if len(data := data + block) > _HEAD_BYTES:
            return data, False
    return data, True


def head_of(file: File, layout: DelimitedSettings) -> tuple[bytes, bool]:
    """The first lines, and whether they are all."""
    with closing(_blocks(file, layout, [])) as blocks:
        return _head(blocks)


@dataclass(frozen=True)
class _Chunk:
    columns: list[pa.Array]
    data: bytes
    offset: int
    """Where `data` starts in the file's text."""


class Reader:
    """One pass over a file. Making it reads the header."""

    def __init__(self, file: File, layout: DelimitedSettings) -> None:
        self.file, self.layout, self.dialect = file, layout, layout.dialect
        self.notices: list[str] = []
        self._met: Counter[str] = Counter()
        self._told: dict[str, tuple[int, str]] = {}
        self._blocks = _blocks(file, layout, self.notices)
        self.footer_rows = layout.footer_rows or 0
        """How many lines of text stand below the table. It is known once the rows have been read."""
        self._pending, self._offset = b"", 0
        self.header: list[str | None] = []
        self._stored = 0
        """How many cells a row may have, with the empty ones that a delimiter at the end of each row makes."""
        self._names: Record | None = None
        """The header, where a row like it is passed over."""
        self._open()

    def _open(self) -> None:
        above = (self.layout.header_row or 1) - 1
        self._pending, final = _head(self._blocks)
        while True:
            reading = Reading(self._pending, final, self.dialect, self.layout)
            if final or len(reading.records) > above + 1:
                break
            self._refuse_endless_quote(reading.records[-1].end if reading.records else 0)
            block = next(self._blocks, b"")
            self._pending, final = self._pending + block, not block
        self._reading = reading = reading.further() if self.layout.footer_rows is None else reading
        records = reading.records
        self._end: int | None = None
        """Where the next table starts in the file's text."""
        if reading.tables and (last := reading.table.rows[-1]).index < reading.rows[-1].index:
            records, self._end = records[: last.index + 1], records[last.index].end
        self.notices += passed_over([each.cells for each in records[:above]])
        table = records[above:]
        if not table or (self.layout.header and all(each.is_blank for each in table)):
            where = f" from row {above + 1} on. Lower header_row" if above else ". Export it again"
            where = " above its footer. Lower footer_rows" if self.layout.footer_rows else where
            raise TodError(f"{self.file.name} is empty{where}.")
        first, *below = table[:SAMPLE]
        notes = footer(reading.table, reading.table.body[:SAMPLE])[0] if reading.tables else None
        below = below[: notes.index - above - 1] if notes and self.layout.footer_rows is None else below
        units = [each for each in below if each.has_text][: self.layout.unit_rows or 0] if self.layout.header else []
        self.notices += passed_over([each.cells for each in units], "of units or formats under the header")
        if self.layout.header:
            self._check(first)
            self._tell()
            self._name_columns(first, [each for each in below if not each.is_blank])
            if self.layout.skip_repeated_headers and len(self.header) > 1:
                self._names = first
        else:
            self._stored = max(len(each.cells) for each in (first, *below))
            self.header = [unnamed(index) for index in range(self._stored)]
        if len(self.header) > self.layout.max_columns:
            raise TodError(
                f"{self.file.name} has {len(self.header):,} columns, more than {self.layout.max_columns:,}. "
                "If that is right, raise max_columns."
            )
        self._offset = (first, *units)[-1].end if self.layout.header else first.start
        self._pending = self._pending[self._offset :]

    def _name_columns(self, first: Record, below: list[Record]) -> None:
        self.header = [ROW_NAME] * bool(self.layout.row_names) + first.cells
        width = len(self.header)
        while (
            len(self.header) > 1
            and self.header[-1] is None
            and not any(any(each.cells[len(self.header) - 1 :]) for each in below)
        ):
            self.header.pop()
        trailing = below and not any(any(each.cells[width:]) for each in below)
        self._stored = max(width, median_low(len(each.cells) for each in below)) if trailing else width
        if self._stored > len(self.header):
            self.notices.append(
                f"Passed over {counted(self._stored - len(self.header), 'empty column')} at the end of the rows."
            )

    def rows(self) -> Rows:
        names = distinct_names(self.header, self.notices)
        overflow = self.layout.overflow_field
        if overflow in names:
            raise TodError(f"{self.file.name} already has a column {overflow}. Give overflow_field another name.")
        schema = Schema((*(Column(name, TEXT) for name in names), *([Column(overflow, "JSON")] if overflow else [])))

        def batches() -> Iterator[pa.RecordBatch]:
            arrow = schema.arrow
            for chunk in self.chunks():
                spilled = [pa.nulls(len(chunk.columns[0]), pa.string())] * (
                    len(names) + bool(overflow) - len(chunk.columns)
                )
                yield pa.RecordBatch.from_arrays(chunk.columns + spilled, schema=arrow)

        return Rows(schema, batches(), self.notices)

    def locate(self, row: int) -> str:
        with closing(self.chunks()) as chunks:
            for chunk in chunks:
                if row < len(chunk.columns[0]):
                    kept = (each for each in self.dialect.records(chunk.data, True) if not self.is_empty(each))
                    return f"line {self._line(chunk.offset + next(islice(kept, row, None)).start)}"
                row -= len(chunk.columns[0])
        return "at its end"

    def lines(self) -> Iterator[pa.Array]:
        """The line on which each row starts."""
        line, reached = 1, 0
        for chunk in self.chunks():
            line = line if chunk.offset == reached else self._line(chunk.offset)
            data, rows, reached = chunk.data[: self._offset - chunk.offset], len(chunk.columns[0]), self._offset
            breaks = _breaks(data)
            if breaks == rows and data.endswith(b"\n") and not self.layout.record_delimiter:
                yield pa.arange(line, line + rows)
            else:
                starts = [0, *(each.start for each in self.dialect.records(data, True) if not self.is_empty(each))]
                gaps = (_breaks(data[start:end]) for start, end in pairwise(starts))
                yield pa.array(list(accumulate(gaps, initial=line))[1:], pa.int64())
            line += breaks

    def chunks(self) -> Generator[_Chunk]:
        with closing(self._blocks):
            for block in chain([b""], self._blocks if self._end is None else ()):
                self._pending += block
                yield from self._parsed(self._tail_start(), False)
                self._refuse_endless_quote(_TAIL_BYTES)
            if self.layout.footer_rows is None:
                self._cut_footer()
            while self._pending:
                yield from self._parsed(len(self._pending), True)

    @property
    def _table_end(self) -> int:
        return len(self._pending) if self._end is None else self._end - self._offset

    def _tail_start(self) -> int:
        """Where the lines start that are held back, until the end of the file shows whether they are a footer."""
        start = end = self._table_end
        for _ in range(SAMPLE * (self.layout.footer_rows is None)):
            if start and end - start < _TAIL_BYTES:
                start = after_last_line(self._pending, start - 1, self.layout.terminator)
        return start

    def _parsed(self, end: int, final: bool) -> Iterator[_Chunk]:
        if data := self._pending[:end]:
            columns, end = self._regular(data) or self._irregular(data, final)
            chunk = _Chunk(columns, data, self._offset)
            self._look_for_swallowed_rows(chunk)
            self._pending, self._offset = self._pending[end:], self._offset + end
            if len(columns[0]):
                yield chunk

    def _cut_footer(self) -> None:
        """Take what is not data off the last of the text."""
        end, terminator = self._table_end, self.layout.terminator
        records = list(self.dialect.records(self._pending[:end], True))[-SAMPLE:]
        tail = rows_of_cells([] if self._repeats_header(each) else each.cells for each in records)
        beyond = sum(len(text_lines(block, terminator)) for block in self._blocks)

        def lines_from(row: Row) -> int:
            return len(text_lines(self._pending[records[row.index].start :], terminator)) + beyond

        def columns(row: Row) -> Iterator[list[pa.Array]]:
            above = Reader(self.file, self.layout.model_copy(update={"footer_rows": lines_from(row)}))
            return (chunk.columns for chunk in above.chunks())

        if tail and self._reading.tables:
            is_written = self._reading.is_written and are_written(records, len(self.header))
            first, doubt = footer(self._reading.table, tail, columns, is_written)
            self.notices += [doubted(doubt, lines_from(doubt))] if doubt else []
            if first:
                end = max((each.end for each in records[: first.index] if each.has_text), default=records[0].start)
        below = text_lines(self._pending[end:], terminator)
        shown = (each.cells for (line,) in below[:SAMPLE] for each in self.dialect.records(line.encode(), True))
        self.notices += passed_over(shown, "below the table", len(below[SAMPLE:]) + beyond)
        self._pending, self.footer_rows = self._pending[:end], len(below) + beyond

    def _look_for_swallowed_rows(self, chunk: _Chunk) -> None:
        """Two stray quotes make one cell of the lines between them, and the result is valid all the same."""
        width, mark, quote = len(self.header), self.dialect.delimiter, self.dialect.quote.encode()
        if not 2 < width < 500 or len(mark) > 1 or self._reading.is_written or _SWALLOWED in self._told:
            return
        if not quote or quote not in chunk.data or native.line_feeds(chunk.data) <= len(chunk.columns[0]):
            return
        cell = rf"[^\x{{{ord(mark):x}}}\n]*"
        more = rf"(?:\x{{{ord(mark):x}}}{cell})"
        for index, column in enumerate(chunk.columns[:width]):
            lines = rf"^{cell}{more}{{{width - 1 - index}}}(?:\n{cell}{more}{{{width - 1}}})*\n{cell}{more}{{{index}}}$"
            broken = column.filter(pc.match_substring(column, "\n"))
            if len(broken) and len(found := broken.filter(pc.match_substring_regex(broken, lines))):
                self._note(_SWALLOWED, max(chunk.data.find(found[0].as_py().encode()), 0))
                self._tell()
                return

    def _regular(self, data: bytes) -> tuple[list[pa.Array], int] | None:
        found = native.parsed(data, self.dialect, self._stored, self.layout.multiline)
        if found is None:
            return None
        columns, end = found
        if self._names and self._has_names(columns):
            return None
        width, limit = len(self.header), self.layout.max_cell_length
        if any(each.null_count < len(each) for each in columns[width:]):
            return None
        if (self._stored > 1 or self.layout.skip_empty_rows) and native.has_empty_row(columns):
            return None
        if end > limit and any((pc.max(pc.utf8_length(each)).as_py() or 0) > limit for each in columns):
            return None
        return columns[:width], end

    def _has_names(self, columns: list[pa.Array]) -> bool:
        found = (pc.equal(column, name) for column, name in zip(columns, self.header, strict=False) if name)
        return all(each.true_count for each in found)

    def _irregular(self, data: bytes, final: bool) -> tuple[list[pa.Array], int]:
        width, end = len(self.header), 0
        rows, spilled = [], []
        for record in self.dialect.records(data, final):
            end, cells = record.end, record.cells
            self._check(record)
            if self.is_empty(record):
                self._note(_REPEATED if self._repeats_header(record) else _EMPTY, record.start)
                continue
            if len(cells) < width:
                self._note(_SHORT, record.start)
                cells += [None] * (width - len(cells))
            beyond = len(cells) > self._stored or any(cells[width:])
            spilled.append(self._spilled(record) if beyond else None)
            rows.append(cells[:width])
        self._tell()
        columns = [*zip(*rows, strict=True)] if rows else [()] * width
        return [pa.array(each, pa.string()) for each in (*columns, *[spilled] * bool(self.layout.overflow_field))], end

    def is_empty(self, record: Record) -> bool:
        """Whether the record holds no data, and is passed over."""
        if (self._stored > 1 and record.is_blank) or self._repeats_header(record):
            return True
        return bool(self.layout.skip_empty_rows) and not record.quoted and not any(record.cells)

    def _repeats_header(self, record: Record) -> bool:
        return self._names is not None and (record.cells, record.quoted) == (self._names.cells, self._names.quoted)

    def _check(self, record: Record) -> None:
        if record.fault is Fault.UNCLOSED:
            raise self._unclosed(record.fault_at)
        if record.fault is Fault.STRAY:
            self._note(_STRAY, record.start)
        if record.spans_lines and not self.layout.multiline:
            raise TodError(
                f"{self._place(record.start)}: a record goes on past its line. Set ",
                Setting("multiline"),
                ", or mend its quotes.",
            )
        limit = self.layout.max_cell_length
        if record.end - record.start > limit and any(len(cell or "") > limit for cell in record.cells):
            raise too_long(self._place(record.start), limit)

    def _spilled(self, record: Record) -> str | None:
        width = len(self.header)
        if not self.layout.lenient:
            raise TodError(
                f"{self._place(record.start)}: the row has {len(record.cells):,} cells, but the "
                f"{'header has' if self.layout.header else 'first rows have'} {width:,}. Upload the file with ",
                Option("upload --repair"),
                ", or set ",
                Setting("lenient"),
                " to true. If the header is further down, set ",
                Setting("header_row"),
                ".",
            )
        if not self.layout.overflow_field:
            self._note(_LONG, record.start)
        extra = {unnamed(index): cell for index, cell in enumerate(record.cells) if index >= width}
        return json.dumps(extra, ensure_ascii=False, separators=(",", ":"))

    def _refuse_endless_quote(self, start: int) -> None:
        if len(self._pending) - start > max(4 * self.layout.max_cell_length, 64_000_000):
            raise self._unclosed(start)

    def _unclosed(self, position: int) -> TodError:
        return unclosed(self._place(position))

    def _note(self, kind: str, position: int) -> None:
        self._met[kind] += 1
        if kind not in self._told:
            self._told[kind] = (self._line(self._offset + position), "")

    def _tell(self) -> None:
        """Bring the notices of irregular rows up to date."""
        for kind, count in self._met.items():
            line, old = self._told[kind]
            new = Message(f"Line {line} " if count == 1 else f"{count:,} rows, the first on line {line}, ", kind, ".")
            if old in self.notices:
                self.notices.remove(old)
            self.notices.append(new)
            self._told[kind] = (line, new)

    def _line(self, offset: int) -> int:
        return line_at(self.file, self.layout.encoding, offset)

    def _place(self, position: int) -> str:
        return f"{self.file.name}, line {self._line(self._offset + position)}"


def _breaks(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def unclosed(place: str) -> TodError:
    return TodError(
        f"{place}: a quote opens here and never closes at the end of a cell. Mend the line, set ",
        Setting("quote"),
        " to nothing if quotes are ordinary text, or set ",
        Setting("escape"),
        " if they are escaped.",
    )
