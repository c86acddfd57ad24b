"""One or more files as one table, with the declared fields and the columns that the files' paths give."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from urllib.parse import unquote

import pyarrow as pa

from tod_dagster.engine.inference.proof import Evidence, MisfitAt, TextRules, misfit_error, typed
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.types import TEXT, type_name
from tod_dagster.engine.union import keys, recast, united
from tod_dagster.layouts.base import Layout
from tod_dagster.layouts.faults import explained, explaining
from tod_dagster.layouts.fields import arranged, retyped
from tod_dagster.layouts.file import File
from tod_dagster.layouts.text.layout import TextLayout
from tod_dagster.project.errors import TodError, changed, listed
from tod_dagster.project.messages import Message

Source = tuple[File, Layout]
TABLE = "ResultTable"
"""What a selection calls the rows."""
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def selection_sql(selection: str) -> str:
    return re.sub(rf"\$\{{{TABLE}\}}", TABLE, selection, flags=re.IGNORECASE)


def stacked(sources: Sequence[Source], limit: int | None, prove: bool, selection: str = "") -> Rows:
    """The rows of the files, each under its detected layout, in order. The caller applies `selection` to them all."""
    partitions = _partitions([file for file, _ in sources], sources[0][1])

    def own_selection(index: int) -> str:
        return own if (own := sources[index][1].selection or "") != selection else ""

    def rules(index: int) -> object:
        """Neighbours that agree in these are typed together."""
        layout = sources[index][1]
        given = [getattr(layout, name) for name in TextRules.model_fields] if isinstance(layout, TextLayout) else None
        return index if own_selection(index) else (given, layout.fields, layout.file_column)

    runs = [list(run) for _, run in groupby(range(len(sources)), rules)]

    if len(runs) > 1:
        # Each is opened twice.
        sources = [(replace(file, backlog=None) if isinstance(own, TextLayout) else file, own) for file, own in sources]

    def opened(number: int) -> Rows:
        start, end = runs[number][0], runs[number][-1] + 1
        (file, layout), constants = sources[start], {name: each[start:end] for name, each in partitions.items()}
        if not own_selection(start):
            return _alike(sources[start:end], constants, limit, prove)
        from tod_dagster.engine.sql.query import query

        bare = _alike([(file, layout.model_copy(update={"file_column": None}))], {}, None, prove)
        rows = query(bare, selection_sql(own_selection(start)), TABLE, f"{file.name}, selection", limit=limit)
        added = {name: each[0] for name, each in _partitions([file], None).items()}
        return _extended(rows, added | ({layout.file_column: pa.scalar(file.name)} if layout.file_column else {}))

    return opened(0) if len(runs) == 1 else _chained([sources[run[0]] for run in runs], opened, [])


def _alike(sources: Sequence[Source], partitions: dict[str, pa.Array], limit: int | None, prove: bool) -> Rows:
    first, layout = sources[0]
    where = first.name if len(sources) == 1 else "Among the files"
    starts: list[int] = []

    def opened(index: int) -> Rows:
        file, own = sources[index]
        with explained(file.name):
            rows = own.read(file, limit, prove)
        rows = _extended(explaining(rows, file.name), {name: each[index] for name, each in partitions.items()})
        if len(rows.schema) > own.max_columns:
            raise TodError(
                f"{file.name} has more than {own.max_columns:,} columns. If that is right, raise max_columns."
            )
        if own.fields:
            rows = arranged(rows, own.fields, own.lenient, own.overflow_field, file.name)
            rows = rows if isinstance(own, TextLayout) else retyped(rows, own.fields, file.name)
        if own.file_column and own.file_column.casefold() in keys(rows.schema):
            raise TodError(f"{file.name} already has a column {own.file_column}. Give file_column another name.")
        return _extended(rows, {own.file_column: pa.scalar(file.name)} if own.file_column else {})

    def together() -> Rows:
        return opened(0) if len(sources) == 1 else _chained(sources, opened, starts)

    def locate(row: int) -> str:
        index = max(bisect_right(starts, row) - 1, 0)
        file, own = sources[index]
        assert isinstance(own, TextLayout)
        return f"{file.name}, {own.locate(file, row - starts[index])}" if starts else own.locate(file, row)

    if not isinstance(layout, TextLayout):
        return together()
    # Typing the text of all files at once keeps 7 in one file and 007 in another as they are written.
    declared = {field.name: field.type for field in layout.fields if field.type}
    declared = {name: TEXT for _, own in sources if isinstance(own, TextLayout) for name in own.text_columns} | declared
    if layout.file_column:
        declared[layout.file_column] = TEXT
    return typed(
        together,
        layout,
        declared=declared,
        where=where,
        locate=locate,
        limit=limit,
        prove=prove,
        comma_likely=layout.comma_likely,
        backlog=first.backlog,
    )


def _partitions(files: Sequence[File], layout: Layout | None) -> dict[str, pa.Array]:
    """For each key of the `key=value/` folders, every file's value."""
    paths = [dict(part.split("=", 1) for part in file.name.split("/")[:-1] if "=" in part[1:]) for file in files]
    found = {}
    for key in dict.fromkeys(key for path in paths for key in path):
        written = (path.get(key, _NO_PARTITION) for path in paths)
        values = pa.array([None if each == _NO_PARTITION else unquote(each) for each in written], pa.string())
        is_typed_later = isinstance(layout, TextLayout) or (layout and key in layout.declared)
        evidence = Evidence(TextRules(detect_types=not is_typed_later))
        evidence.add(values)
        found[unquote(key)] = evidence.convert(values)
    return found


def _extended(rows: Rows, constants: dict[str, pa.Scalar]) -> Rows:
    """The rows with more columns. A column that the file has itself is left as it is."""
    if own := [name for name in constants if name.casefold() in keys(rows.schema)]:
        rows.notices.append(f"The folder's name is not used for {listed(own)}, as the file has that column itself.")
    added = {name: value for name, value in constants.items() if name not in own}
    schema = replace(rows.schema, columns=(*rows.schema, *(Column(n, type_name(v.type)) for n, v in added.items())))

    def change(batch: pa.RecordBatch) -> pa.RecordBatch:
        arrays = [*batch.columns, *(pa.repeat(value, len(batch)) for value in added.values())]
        return pa.RecordBatch.from_arrays(arrays, schema=schema.arrow)

    return rows.map(schema, change) if added else rows


def _without_blanks(schemas: list[Schema], opened: Callable[[int], Rows]) -> Iterator[Schema]:
    """The schemas, where a column that is text only for want of values has the type that other files give it."""
    types = {
        key: each.type
        for schema in schemas
        for key, each in zip(keys(schema), schema, strict=True)
        if each.type != TEXT
    }
    for index, schema in enumerate(schemas):
        pairs = list(zip(keys(schema), schema, strict=True))
        blank = {each.name for key, each in pairs if each.type == TEXT and key in types}
        if blank:
            with closing(opened(index)) as rows:
                while blank and (batch := next(rows.data, None)) is not None:
                    blank = {name for name in blank if batch[name].null_count == len(batch)}
        yield Schema(tuple(replace(each, type=types[key]) if each.name in blank else each for key, each in pairs))


def _chained(sources: Sequence[Source], opened: Callable[[int], Rows], starts: list[int]) -> Rows:
    """The files' rows under one schema. Only one file is open at a time. `starts` gets each one's first row."""
    names = [f"{file.name}, sheet {file.part}" if file.part else file.name for file, _ in sources]
    schemas = []
    for index in range(len(sources)):
        with closing(opened(index)) as rows:
            schemas.append(rows.schema)
    notices: list[str] = []
    schema = united(_without_blanks(schemas, opened), notices)
    wanted, present = keys(schema), [set(keys(each)) for each in schemas]
    for key, column in zip(wanted, schema, strict=True):
        if lacking := [name for name, has in zip(names, present, strict=True) if key not in has]:
            if not sources[0][1].merges_schemas:
                raise TodError(
                    f"{lacking[0]} has no column {column.name}. Set the option mergeSchema to read it as NULL."
                )
            notices.append(f"Column {column.name} is NULL for the files that lack it: {listed(lacking, 3)}.")

    def conformed(values: pa.Array, column: Column, name: str) -> pa.Array:
        try:
            return values if values.type == column.arrow else recast(values, column.type)
        except MisfitAt as misfit:
            raise misfit_error(name, column.name, misfit.value, column.type) from None

    def batches() -> Iterator[pa.RecordBatch]:
        position = 0
        starts.clear()
        for index, name in enumerate(names):
            starts.append(position)
            rows = opened(index)
            try:
                if rows.schema != schemas[index]:
                    raise changed(name)
                for batch in rows.data:
                    own = dict(zip(keys(rows.schema), batch.columns, strict=True))
                    pairs = zip(wanted, schema, strict=True)
                    arrays = [conformed(own.get(key, pa.nulls(len(batch))), column, name) for key, column in pairs]
                    yield pa.RecordBatch.from_arrays(arrays, schema=schema.arrow)
                    position += len(batch)
            finally:
                rows.close()
                notices.extend(
                    each if each.startswith(sources[index][0].name) else Message(f"{name}: ", each)
                    for each in rows.notices
                )

    return Rows(schema, batches(), notices)
