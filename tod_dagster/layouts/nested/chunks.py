"""Records in chunks, each value with its line, and the same kept in a backlog."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

from tod_dagster.engine.backlog import Backlog, Piece
from tod_dagster.engine.inference.proof import misfit_error
from tod_dagster.engine.rows import BATCH_BYTES, Widened
from tod_dagster.layouts.nested import parsed
from tod_dagster.layouts.nested.forms import Form, Unfit
from tod_dagster.layouts.nested.shape import Shape
from tod_dagster.layouts.nested.values import Record, Refused, Value
from tod_dagster.project.errors import TodError

T = TypeVar("T")

# Parsed values take about ten times the room of their text.
_CHUNK_BYTES = BATCH_BYTES // 2


@dataclass(frozen=True)
class Chunk:
    name: str
    values: list[Value] | pa.Array
    lines: Sequence[int]

    def add_to(self, shape: Shape) -> None:
        self._located(shape.add if isinstance(self.values, list) else shape.add_parsed)

    def array(self, form: Form) -> pa.Array:
        return self._located(form.array if isinstance(self.values, list) else form.of_parsed)

    def parts(self, rows: int) -> Iterator["Chunk"]:
        for start in range(0, len(self.lines), rows):
            yield Chunk(self.name, self.values[start : start + rows], self.lines[start : start + rows])

    def _located(self, attempt: Callable[[Value], T]) -> T:
        """The attempt on the values. If it is refused, the error names the line to blame."""
        try:
            return attempt(self.values)
        except (Refused, Unfit) as fault:
            if len(self.lines) > 1:
                for half in self.parts((len(self.lines) + 1) // 2):
                    half._located(attempt)
            place = f"{self.name}, line {self.lines[0]}"
            if isinstance(fault, Refused):
                raise TodError(f"{place}: ", fault) from None
            raise misfit_error(place, fault.column, fault.value, fault.declared.type, fault.declared.doubt) from None

    def kept(self, backlog: Backlog) -> "Kept":
        if not isinstance(self.values, list):
            return Kept(self.name, backlog.keep(parsed.members(self.values), len(self.lines)), self.lines)
        try:
            whole = pa.array([pickle.dumps((self.values, self.lines))], pa.large_binary())
        except RecursionError:
            raise Widened from None
        return Kept(self.name, backlog.keep({"pickled": whole}, len(self.lines)), None)


@dataclass(frozen=True)
class Kept:
    name: str
    piece: Piece
    lines: Sequence[int] | None
    """None for values that were read one by one, which are pickled with theirs."""

    def chunk(self) -> Chunk:
        arrays = self.piece.read(names := self.piece.names)
        if self.lines is None:
            return Chunk(self.name, *pickle.loads(arrays[0][0].as_buffer()))
        return Chunk(self.name, pa.StructArray.from_arrays(arrays, names), self.lines)

    def member(self, key: str) -> Chunk:
        if self.lines is None:
            whole = self.chunk()
            return Chunk(self.name, [each.get(key) for each in whole.values], whole.lines)
        return Chunk(self.name, self.piece.read([key])[0] if key in self.piece.names else [], self.lines)


def chunks_of(name: str, records: Iterator[Record], most: int) -> Iterator[Chunk]:
    """Each has at most so many records, unless they were parsed at once."""
    values: list[Value] = []
    lines: list[int] = []
    size = 0
    for value, line, length in records:
        if not (is_run := isinstance(value, pa.Array)):
            values.append(value)
            lines.append(line)
            size += length
        if values and (is_run or len(values) >= most or size >= _CHUNK_BYTES):
            yield Chunk(name, values, lines)
            values, lines, size = [], [], 0
        if is_run:
            yield Chunk(name, value, range(line, line + len(value)))
    if values:
        yield Chunk(name, values, lines)
