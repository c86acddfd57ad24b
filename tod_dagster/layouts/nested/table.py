"""Records as rows: one pass proposes or proves their shape, and a second builds the batches."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from tod_dagster.engine.backlog import Backlog
from tod_dagster.engine.prefetch import prefetched
from tod_dagster.engine.rows import SAMPLE_ROWS, Rows, Widened
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.layouts.names import distinct_names
from tod_dagster.layouts.nested.chunks import Chunk, Kept, chunks_of
from tod_dagster.layouts.nested.forms import Form, Given, Lists, Objects, form_of, objects_of
from tod_dagster.layouts.nested.shape import Reading, Shape
from tod_dagster.layouts.nested.values import Record
from tod_dagster.project.errors import TodError, changed, listed
from tod_dagster.project.messages import Setting

Fields = Callable[[], pa.StructType | None]
Source = Callable[[list[str]], Generator[Record]]
"""Starts a pass over a file's records, each an object. It adds its notices to the list."""

_CHUNK_CELLS = 2_000_000


@dataclass(frozen=True)
class Table:
    name: str
    source: Source
    reading: Reading
    known: Sequence[str] = ()
    """The keys that are columns even if no record has them."""
    expected: Sequence[str] = ()
    """The keys that come first, in this order, where the records have them."""
    runs: Callable[[list[str], Fields], Generator[Record]] | None = None
    """The same as `source`, but with many records `parsed` at once where they have no other fields than these."""

    def sampled(self) -> Shape:
        shape = self._new_shape()
        with closing(self.source([])) as records:
            self._observe(shape, islice(records, SAMPLE_ROWS))
        return shape

    def rows(self, limit: int | None, prove: bool) -> Rows:
        return self.settle(limit, prove)()

    def settle(self, limit: int | None, prove: bool, backlog: Backlog | None = None) -> Callable[[], Rows]:
        """Decides the types, and gives what opens the rows. A backlog serves only records that come in runs."""
        notices: list[str] = []
        shape = self._new_shape()
        size = max(limit or 0, SAMPLE_ROWS)
        kept: list[Kept] = []
        with closing(self.source(notices)) as records:
            count = self._observe(shape, islice(records, size))
            complete = count < size
            awaited = limit is None and not shape.members.keys() >= set(self.expected)
            has_runs = bool(self.runs and shape.parsed_type())
            if not complete and (prove or awaited or (backlog and has_runs)):
                sampled = deepcopy(shape, {id(self.reading): self.reading})
                if has_runs:
                    records.close()
                    kept = self._observe_runs(shape, notices, backlog)
                else:
                    self._observe(shape, records)
                proposed, proven = form_of(sampled, []), form_of(shape, [])
                if kept and not awaited and _fits(proposed, proven, kept):
                    shape = sampled
                else:
                    notices += _widenings(_types(proposed), _types(proven), count)
                complete = True
        if not count:
            for key in self.expected:
                shape.member(key)
        if not count and not shape.members:
            notices.append(f"{self.name} holds no records, so it has no columns. Declare fields to give it some.")
            return lambda: Rows(Schema(()), iter(()), [*notices])
        if not shape.members:
            shape.member(self.reading.value_tag or "value")
        shape.members = {key: shape.members[key] for key in (*self.expected, *shape.members) if key in shape.members}
        form = objects_of(shape, notices)
        assert isinstance(form, Objects)
        schema, fields = self._schema(form, notices), shape.parsed_type() if self.runs else None

        def opened() -> Rows:
            told = [*notices]
            if kept:
                chunks = (part for each in kept for part in each.chunk().parts(_most_rows(form)))
            else:
                # A shorter second pass would replace notices with ones that know less.
                chunks = self.chunks(form, fields, limit, told if limit is None and not complete else [])
            return Rows(schema, self.batches(form, schema, chunks, complete and not kept), told)

        return opened

    def _new_shape(self) -> Shape:
        shape = Shape(self.reading)
        for key in self.known:
            shape.member(key)
        return shape

    def _observe(self, shape: Shape, records: Iterator[Record]) -> int:
        count = 0
        for chunk in chunks_of(self.name, records, SAMPLE_ROWS):
            chunk.add_to(shape)
            count += len(chunk.lines)
        return count

    def _observe_runs(self, shape: Shape, notices: list[str], backlog: Backlog | None) -> list[Kept]:
        """All records, from the first. Lines with a new key are read one by one, and later ones in runs again."""
        assert self.runs
        fields, kept = shape.parsed_type(), []
        with (
            closing(self.runs(notices, lambda: fields)) as records,
            closing(prefetched(chunks_of(self.name, records, SAMPLE_ROWS))) as chunks,
        ):
            for chunk in chunks:
                chunk.add_to(shape)
                fields = shape.parsed_type()
                kept += [chunk.kept(backlog)] if backlog else []
        return kept

    def _schema(self, form: Objects, notices: list[str]) -> Schema:
        columns = list(_columns(form, "", self.reading.flatten))
        most = self.reading.limits.max_columns
        if len(columns) > most:
            raise TodError(
                f"{self.name} has more than {most:,} columns. Raise ", Setting("max_columns"), " if that is right."
            )
        names = distinct_names([column.name for column in columns], notices)
        return Schema(tuple(Column(name, column.type) for name, column in zip(names, columns, strict=True)))

    def chunks(
        self, form: Objects, fields: pa.StructType | None, limit: int | None, notices: list[str]
    ) -> Generator[Chunk]:
        is_at_once = fields and limit is None
        with closing(
            self.runs(notices, lambda: fields) if self.runs and is_at_once else self.source(notices)
        ) as records:
            yield from chunks_of(self.name, islice(records, limit), min(SAMPLE_ROWS, _most_rows(form)))

    def batches(
        self, form: Objects, schema: Schema, chunks: Generator[Chunk], proven: bool
    ) -> Iterator[pa.RecordBatch]:
        arrow = schema.arrow
        with closing(chunks):
            for chunk in chunks:
                try:
                    whole = chunk.array(form)
                except Widened:
                    if not proven:
                        raise
                    raise changed(self.name) from None
                yield pa.RecordBatch.from_arrays(list(_arrays(form, whole, self.reading.flatten)), schema=arrow)


def _most_rows(form: Form) -> int:
    return max(1, _CHUNK_CELLS // len(_types(form)))


def stored_rows(name: str, source: Source, reading: Reading, schema: Schema) -> Rows:
    """The records under a known schema, with no detection."""
    form = Objects(
        reading, name, "", {each.name: Given(reading, each.name, each.type) for each in schema}, schema.names
    )
    table = Table(name, source, reading)
    return Rows(schema, table.batches(form, schema, table.chunks(form, None, None, []), proven=True))


def _fits(proposed: Form, proven: Form, kept: list[Kept]) -> bool:
    """Whether the sample's types hold all values, though these prove others. A reading with no backlog keeps them."""
    assert isinstance(proposed, Objects) and isinstance(proven, Objects)
    if proposed.type == proven.type or proposed.members.keys() != proven.members.keys():
        return False
    differing = {key: form for key, form in proposed.members.items() if form.type != proven.members[key].type}
    try:
        for each in kept:
            for key, form in differing.items():
                each.member(key).array(form)
    except (Widened, TodError):
        return False
    return True


def _columns(form: Objects, prefix: str, flatten: bool) -> Iterator[Column]:
    for name, member in zip(form.names, form.members.values(), strict=True):
        if flatten and isinstance(member, Objects):
            yield from _columns(member, f"{prefix}{name}.", flatten)
        else:
            yield Column(prefix + name, member.type)


def _arrays(form: Objects, whole: pa.Array, flatten: bool) -> Iterator[pa.Array]:
    for member, array in zip(form.members.values(), whole.flatten(), strict=True):
        yield from _arrays(member, array, flatten) if flatten and isinstance(member, Objects) else [array]


def _types(form: Form) -> dict[str, str]:
    """The type of each innermost value, by its path."""
    if isinstance(form, Objects):
        return {name: each for member in form.members.values() for name, each in _types(member).items()}
    if isinstance(form, Lists):
        return {name: f"a list of {each}" for name, each in _types(form.item).items()}
    return {form.name: form.type}


def _widenings(proposed: dict[str, str], proven: dict[str, str], count: int) -> list[str]:
    late = [name for name in proven if name not in proposed]
    return [
        *([f"First met after the first {count:,} records: {listed(late)}."] if late else []),
        *(
            f"Column {name} is {proven[name]}, not {before} as the first {count:,} records suggest."
            for name, before in proposed.items()
            if proven.get(name, before) != before
        ),
    ]
