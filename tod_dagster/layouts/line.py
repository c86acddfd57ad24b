"""Text line by line: each whole, its first characters, or cut into fields at fixed positions."""

from collections.abc import Iterator
from typing import ClassVar, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import NonNegativeInt, PositiveInt, model_validator

from tod_dagster.engine.inference.spellings import NO_TEXT
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.types import TEXT
from tod_dagster.layouts.base import Places
from tod_dagster.layouts.file import File
from tod_dagster.layouts.text.decoding import head_text
from tod_dagster.layouts.text.layout import TextLayout
from tod_dagster.layouts.text.lines import too_long, whole_lines, without_footer
from tod_dagster.layouts.text.rows import passed_over
from tod_dagster.project.errors import TodError, excerpt
from tod_dagster.project.messages import Setting
from tod_dagster.project.models import Model


class Position(Model):
    name: str
    """The column's name."""
    start: PositiveInt
    """Its first character, from 1."""
    length: PositiveInt
    """How many characters it takes."""


class Line(TextLayout):
    characters: PositiveInt | None = None
    """Keep only so many characters of each line."""
    positions: tuple[Position, ...] = ()
    """Fixed-width columns, each with a name, a start and a length. Their padding is removed."""
    skip_rows: NonNegativeInt = 0
    """How many lines at the start are not data."""
    footer_rows: NonNegativeInt = 0
    """How many lines of text at the end are not data."""

    suffixes: ClassVar[tuple[str, ...]] = (".log", ".fwf")
    may_be_empty: ClassVar[bool] = True

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.characters and self.positions:
            raise ValueError("give either characters or positions")
        if len({each.name.casefold() for each in self.positions}) < len(self.positions):
            raise ValueError("each of the positions needs a name of its own")
        return self

    def detect(self, file: File) -> Self:
        text = "" if self.encoding else head_text(file.head)
        if text is None or text.count("\0") > len(text) / 10:
            raise TodError(
                f"{file.name} is not text, nor in a format that tod knows. Set ", Setting("type"), " or encoding."
            )
        detect_types = self.detect_types if "detect_types" in self.model_fields_set else bool(self.positions)
        return super().detect(file).model_copy(update={"detect_types": detect_types})

    def text(self, file: File) -> Rows:
        schema = Schema(tuple(Column(name, TEXT) for name in [each.name for each in self.positions] or ["line"]))
        notices: list[str] = []

        def batches() -> Iterator[pa.RecordBatch]:
            told = not self.positions
            for first, lines in self._lines(file, notices):
                if not told and (notice := self._uncovered(lines, first)):
                    notices.append(notice)
                    told = True
                yield pa.RecordBatch.from_arrays(self._cut(lines), schema=schema.arrow)

        return Rows(schema, batches(), notices)

    def locate(self, file: File, row: int) -> str:
        return f"line {self.skip_rows + row + 1}"

    def places(self, file: File) -> Iterator[Places]:
        for first, lines in self._lines(file, []):
            yield Places(None, "line", pa.arange(first, first + len(lines)))

    def count(self, file: File) -> int:
        return sum(len(lines) for _, lines in self._lines(file, []))

    def _lines(self, file: File, notices: list[str]) -> Iterator[tuple[int, pa.Array]]:
        """Blocks of lines, each with the number of its first."""
        blocks = whole_lines(file, self.encoding, notices, self.max_cell_length)
        seen = 0
        for block in without_footer(blocks, self.footer_rows, notices):
            unix = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n").removesuffix(b"\n")
            lines = pc.split_pattern(pa.array([unix], pa.binary()), "\n").flatten().view(pa.string())
            if (at := pc.index(pc.greater(pc.utf8_length(lines), self.max_cell_length), True).as_py()) >= 0:
                raise too_long(f"{file.name}, line {seen + at + 1}", self.max_cell_length)
            skipped = min(max(self.skip_rows - seen, 0), len(lines))
            notices.extend(passed_over([[line] for line in lines[:skipped].to_pylist()]))
            if skipped < len(lines):
                yield seen + skipped + 1, lines[skipped:]
            seen += len(lines)

    def _cut(self, lines: pa.Array) -> list[pa.Array]:
        if not self.positions:
            return [pc.utf8_slice_codeunits(lines, 0, self.characters) if self.characters else lines]
        cut = (pc.utf8_slice_codeunits(lines, each.start - 1, each.start - 1 + each.length) for each in self.positions)
        return [pc.if_else(pc.equal(cell, ""), NO_TEXT, cell) for cell in (pc.utf8_trim(each, " ") for each in cut)]

    def _uncovered(self, lines: pa.Array, first: int) -> str | None:
        """A notice of the first text that no position takes."""
        rest = lines
        for each in self.positions:
            rest = pc.utf8_replace_slice(rest, each.start - 1, each.start - 1 + each.length, " " * each.length)
        rest = pc.utf8_trim_whitespace(rest)
        at = pc.index(pc.not_equal(rest, ""), True).as_py()
        if at < 0:
            return None
        return f"Text outside the positions is left out, first {excerpt(rest[at].as_py())} on line {first + at}."
