"""A copy of a delimited file in which some records change, and all others keep their bytes."""

import codecs
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from shutil import copyfileobj
from typing import BinaryIO

from tod_dagster.layouts.compression import output
from tod_dagster.layouts.delimited import Delimited
from tod_dagster.layouts.delimited.dialect import Fault, Record
from tod_dagster.layouts.delimited.reader import Reader, unclosed
from tod_dagster.layouts.file import File
from tod_dagster.layouts.text.decoding import whole_encoding
from tod_dagster.layouts.text.lines import line_at, whole_lines, without_footer
from tod_dagster.layouts.text.search import SeveralTables
from tod_dagster.project.errors import TodError, excerpt
from tod_dagster.project.messages import Setting

_DETECTED = (
    "delimiter",
    "quote",
    "escape",
    "space_after_delimiter",
    "header",
    "header_row",
    "skip_empty_rows",
    "row_names",
    "unit_rows",
)
_ORDERS = {"utf-16": ("utf-16-le", "utf-16-be"), "utf-32": ("utf-32-le", "utf-32-be"), "utf-8-sig": ("utf-8",)}
_LONGEST_RECORD = 64_000_000


def settled(file: File, layout: Delimited) -> Delimited:
    """The layout with what only the whole file shows: its encoding and its footer."""
    layout = layout.model_copy(update={"encoding": layout.encoding or whole_encoding(file) or "utf-8"})
    return layout.model_copy(update={"footer_rows": _footer_rows(file, layout)})


def _footer_rows(file: File, layout: Delimited) -> int:
    if layout.footer_rows is not None:
        return layout.footer_rows
    loose = {"lenient": True, "multiline": True, "max_cell_length": max(layout.max_cell_length, _LONGEST_RECORD)}
    reader = Reader(file, layout.model_copy(update=loose))
    deque(reader.chunks(), 0)
    return reader.footer_rows


def records(file: File, layout: Delimited) -> Iterator[tuple[Record, bytes]]:
    """Every record above the footer, with its text in UTF-8."""
    dialect, terminator = layout.dialect, layout.terminator
    blocks = whole_lines(file, layout.encoding, [], layout.max_cell_length, terminator)
    pending, offset, index = b"", 0, 0

    def never_closes(position: int) -> TodError:
        return unclosed(f"{file.name}, line {line_at(file, layout.encoding, offset + position)}")

    with closing(without_footer(blocks, layout.footer_rows or 0, [], terminator)) as lines:
        for block in chain(lines, [b""]):
            pending, end = pending + block, 0
            for record in dialect.records(pending, not block):
                index += 1
                if record.fault is Fault.UNCLOSED and index >= (layout.header_row or 1):
                    raise never_closes(record.fault_at)
                yield record, pending[end : record.end]
                end = record.end
            pending, offset = pending[end:], offset + end
            if len(pending) > max(4 * layout.max_cell_length, _LONGEST_RECORD):
                raise never_closes(0)


@dataclass
class Copy:
    """Each of the file's records must be kept or skipped, in order."""

    name: str
    layout: Delimited
    codec: str
    source: BinaryIO
    target: BinaryIO
    line_end: str
    is_open: bool = False
    """Whether the last line written has no end."""

    def skip(self, text: bytes) -> bytes:
        """Pass a record, and give its stored bytes. Encoding its text anew need not give the same."""
        if self.codec == "utf-8":
            return self.source.read(len(text))
        stored = self.source.read(len(text.decode().encode(self.codec, "replace")))
        if stored.decode(self.codec, "replace") != text.decode():
            raise TodError(f"{self.name} cannot be changed in {self.codec} without harm. Save it as UTF-8 first.")
        return stored

    def keep(self, text: bytes) -> None:
        self.target.write(self.skip(text))
        self.is_open = not text.endswith((self.line_end.encode(),) if self.layout.record_delimiter else (b"\n", b"\r"))

    def write(self, cells: list[str], end: str | None = None) -> None:
        """Add a record, from cells as they are spelled."""
        dialect = self.layout.dialect
        line = (dialect.delimiter + " " * dialect.padded).join(cells)
        end = self.line_end if end is None or not (line or end) else end
        try:
            self.target.write((self.line_end * self.is_open + line + end).encode(self.codec))
        except UnicodeEncodeError as error:
            raise TodError(
                f"{self.name} is in {self.codec}, which has no {excerpt(error.object[error.start])}. "
                "Write the value without it, or save the file as UTF-8 first."
            ) from None
        self.is_open = not end

    def spelled(self, value: str | None, quoted: bool = False) -> str:
        """A cell that reads back as the value, in quotes only if asked or needed."""
        dialect, nulls = self.layout.dialect, self.layout.null_values
        if value is None:
            return nulls[0] if nulls else ""
        if value in nulls:
            raise TodError(f"{excerpt(value)} stands for NULL in {self.name}. Remove it from null_values.")
        quote, escape = dialect.quote, dialect.escape
        inside = value.replace(escape, escape * 2) if escape else value
        spellings = [quote + inside.replace(quote, (escape or quote) + quote) + quote] if quote else []
        if not quote or not (quoted or quote in value or value != value.strip() or "\ufeff" in value):
            spellings.insert(0, inside)
        for spelling in spellings:
            line = (dialect.delimiter + " " * dialect.padded).join([spelling] * 2) + self.line_end
            if [each.cells for each in dialect.records(line.encode(errors="replace"), True)] == [[value] * 2]:
                return spelling
        raise TodError(
            f"{excerpt(value)} cannot be written in {self.name} as its cells are quoted. Set ", Setting("quote"), "."
        )


@contextmanager
def copying(file: File, layout: Delimited, path: Path) -> Iterator[Copy]:
    """`layout` must name the encoding. The byte-order mark, the footer and the compression carry over."""
    named = codecs.lookup(str(layout.encoding)).name
    orders = _ORDERS.get(named, (named,))
    marks = {each: "\ufeff".encode(each) for each in orders if each.startswith("utf")}
    codec, mark = next(((each, mark) for each, mark in marks.items() if file.head.startswith(mark)), (orders[0], b""))
    first_end = re.search(r"\r\n|\r|\n", file.head.decode(codec, "replace"))
    line_end = layout.record_delimiter or (first_end[0] if first_end else "\n")
    with file.stream() as source, output(path, file.codec) as target:
        target.write(source.read(len(mark)))
        yield Copy(file.name, layout, codec, source, target, line_end)
        copyfileobj(source, target)


def settings_to_pin(file: File, meant: Delimited, given: Mapping[str, object]) -> dict[str, object]:
    """The settings under which a rewritten file reads as meant, where detection would now decide otherwise."""
    pinned: dict[str, object] = {}
    if "encoding" not in given and (found := whole_encoding(file)) and found != meant.encoding:
        pinned["encoding"] = meant.encoding
    while True:
        try:
            layout = Delimited.model_validate({**given, **pinned, "type": meant.type}).detect(file)
        except SeveralTables:
            pinned["header_row"] = meant.header_row
            continue
        wrong = next((key for key in _DETECTED if (getattr(layout, key) or 0) != (getattr(meant, key) or 0)), None)
        wrong = wrong or ("footer_rows" if _footer_rows(file, layout) != meant.footer_rows else None)
        if wrong is None or wrong in pinned:
            return pinned
        unset = False if wrong == "row_names" else 0
        pinned[wrong] = unset if getattr(meant, wrong) is None else getattr(meant, wrong)
