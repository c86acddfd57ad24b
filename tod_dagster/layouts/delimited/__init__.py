"""Delimited text: CSV, TSV and their kin."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import ClassVar, Self

import pyarrow as pa
from pydantic import PrivateAttr

from tod_dagster.engine.fit import Fit
from tod_dagster.engine.inference.proof import TextRules
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.schema import Schema
from tod_dagster.layouts.base import Places
from tod_dagster.layouts.compression import split_suffix
from tod_dagster.layouts.delimited import writer
from tod_dagster.layouts.delimited.reader import Reader, head_of
from tod_dagster.layouts.delimited.settings import DelimitedSettings
from tod_dagster.layouts.delimited.sniffing import sniffed
from tod_dagster.layouts.file import HEAD_BYTES, File
from tod_dagster.layouts.names import distinct_names
from tod_dagster.layouts.text.decoding import head_text
from tod_dagster.layouts.text.rows import is_value
from tod_dagster.layouts.text.search import other_readings
from tod_dagster.project.errors import TodError, excerpt, listed
from tod_dagster.project.messages import Message, Setting

_GLANCE = 4096
_MARKUP = re.compile(r"\s*(?:{|\[(?![\w ]+\][,;\t]*[\r\n]+[^\s\[])|<(?![^<>]+>[,;|]))")
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".psv": "|", ".txt": ",", ".dat": ","}


def _is_binary(text: str) -> bool:
    return text.count("\0") > max(len(text) / 4, 100)


class Delimited(DelimitedSettings):
    suffixes: ClassVar[tuple[str, ...]] = tuple(_DELIMITERS)
    _doubts: list[str] = PrivateAttr(default_factory=list)
    _wrapped: list[str] = PrivateAttr(default_factory=list)

    @property
    def comma_likely(self) -> bool:
        return self.delimiter == ";"

    @property
    def text_columns(self) -> list[str]:
        return self._wrapped

    @classmethod
    def recognizes(cls, head: bytes) -> bool:
        text = head_text(head)
        if not text or _MARKUP.match(text) or _is_binary(text):
            return False
        is_whole = len(head) < HEAD_BYTES
        return cls._is_table(text[:_GLANCE], is_whole and len(text) <= _GLANCE) or cls._is_table(text, is_whole)

    @classmethod
    def _is_table(cls, text: str, is_whole: bool) -> bool:
        # A line that is cut off would seem to have too few cells.
        lines = text if is_whole else text[: text.rfind("\n") + 1] or text
        found, _ = sniffed(lines.encode(), is_whole, cls(type="delimited"))
        if not found.score:
            return False
        table = found.table
        is_prose = (found.dialect.padded or table.first.is_prose) and not any(row.has_values for row in table.body)
        is_most = 2 * sum(row.filled > 1 for each in found.tables for row in (each.first, *each.body)) > len(found.rows)
        is_typed = (table.is_evident or all(map(is_value, table.kinds))) and len(table.typical) > 1
        even = sum(row.extent <= table.width <= row.size + is_typed for row in table.typical)
        return not is_prose and (is_typed or is_most) and 2 * even >= len(table.typical)

    @classmethod
    def implied_by(cls, suffix: str) -> Mapping[str, object]:
        return {"delimiter": _DELIMITERS.get(suffix, ",")}

    def detect(self, file: File) -> Self:
        layout = super().detect(file)
        if not self.encoding and _is_binary(file.head.decode(layout.encoding or "ascii", "replace")):
            raise TodError(
                f"{file.name} is not text, nor in a format that tod knows. Set ", Setting("type"), " or encoding."
            )
        suggested = _DELIMITERS.get(PurePosixPath(split_suffix(file.name)[0]).suffix.lower().replace(".txt", ""), "")
        found, rival = sniffed(*head_of(file, layout), layout, suggested)
        found, dialect = found.further(), found.dialect
        detected: dict[str, object] = {
            "delimiter": dialect.delimiter,
            "quote": dialect.quote,
            "escape": dialect.escape,
            "space_after_delimiter": dialect.padded,
        }
        doubts = [f"The cells may also be split at {excerpt(rival)}. If so, set delimiter."] if rival else []
        start, header, is_quoted = self.header_row or 1, self.header is not False, False
        if found.tables:
            table = found.table
            start = self.header_row or table.first.index + 1
            header = found.has_header if self.header is None else self.header
            is_quoted = found.records[table.first.index].is_quoted
            if not self.header_row and not found.is_written:
                doubts += other_readings(found.tables, table, file.name, self.unit_rows is None and header)
            if header and table.units and self.unit_rows is None:
                detected["unit_rows"] = len(table.units)
            if found.has_row_names:
                detected["row_names"] = True
        skips = not (header and is_quoted) if self.skip_empty_rows is None else self.skip_empty_rows
        layout = layout.model_copy(update=detected | {"header": header, "header_row": start, "skip_empty_rows": skips})
        layout._doubts = doubts
        if wrapped := found.wrapped_columns():
            names = distinct_names(Reader(file, layout).header, [])
            layout._wrapped = [name for index, name in enumerate(names) if index in wrapped]
        return layout

    def guesses(self, given: Collection[str]) -> list[str]:
        found = super().guesses(given) + self._doubts
        if not self.header and "header" not in given and not self.fields:
            found.append(
                Message(
                    "The first row looks like data, so the columns are numbered. If it names them, set ",
                    Setting("header"),
                    " to true.",
                )
            )
        if self.quote == "'" and "quote" not in given:
            found.append(
                Message(
                    "Apostrophes around cells are read as quotes. If they are part of the text, set ",
                    Setting("quote"),
                    ".",
                )
            )
        if self.quote == "" and "quote" not in given:
            found.append(
                Message(
                    "Quotes are read as text, as each line between them is a record. If not, set ",
                    Setting("quote"),
                    ' to ".',
                )
            )
        if self._wrapped:
            found.append(f'Cells written as ="…" are read as the text inside: {listed(self._wrapped)}.')
        if self.row_names and "row_names" not in given:
            found.append(
                Message(
                    "The header is one cell short, so each row starts with its name. If not, set ",
                    Setting("row_names"),
                    " to false.",
                )
            )
        return found

    def text(self, file: File) -> Rows:
        return Reader(file, self).rows()

    def locate(self, file: File, row: int) -> str:
        return Reader(file, self).locate(row)

    def places(self, file: File) -> Iterator[Places]:
        return (Places(None, "line", lines) for lines in Reader(file, self).lines())

    def count(self, file: File) -> int:
        return sum(len(chunk.columns[0]) for chunk in Reader(file, self).chunks())

    def fit(self, schema: Schema) -> Fit:
        self.refuse_to_write_with("footer_rows", "unit_rows", "row_names")
        landings = tuple(writer.landing(column, self) for column in schema)
        changed = (
            each.source for each in landings if pa.types.is_nested(each.source.arrow) or each.source.type == "BLOB"
        )
        notices = (
            f"Column {each.name} is written as {'hexadecimal' if each.type == 'BLOB' else 'JSON'} text."
            for each in changed
        )
        return Fit(landings, notices=tuple(notices))

    def write(self, rows: Rows, path: Path, previous: File | None) -> None:
        with self.output(path) as stream:
            writer.write(rows, self, stream)

    def read_back(self, file: File, fit: Fit) -> Rows:
        written = {"encoding": self.encoding or "utf-8", "header": self.header is not False, "skip_empty_rows": False}
        layout = self.model_copy(
            update=written
            | {"footer_rows": 0, "lenient": False, "overflow_field": None, "skip_repeated_headers": False}
        )
        schema, rules = fit.schema, TextRules(null_values=self.null_values)

        def batches() -> Iterator[pa.RecordBatch]:
            if not layout.header and not file.head.strip(b"\xef\xbb\xbf\xff\xfe"):
                return
            for chunk in Reader(file, layout).chunks():
                yield pa.RecordBatch.from_arrays(list(map(rules.cleaned, chunk.columns)), schema=schema.arrow)

        return Rows(schema, batches())
