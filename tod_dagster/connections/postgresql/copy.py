"""Rows through COPY: as CSV, the one fast form that carries every type exactly, or in its binary form."""

import io
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import repeat, takewhile
from operator import itemgetter
from select import POLLIN, poll

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg.sql import SQL
from pyarrow import csv

from tod_dagster.connections.postgresql.binary import DAYS_AND_MOMENTS, can_encode, encoded, has_far_years
from tod_dagster.connections.postgresql.types import VARCHAR, column_type
from tod_dagster.engine.fit import text_of
from tod_dagster.engine.prefetch import prefetched
from tod_dagster.engine.rows import BATCH_BYTES, Packed, Rows
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.sql.database import evaluate
from tod_dagster.engine.values.casts import Misfit, bytes_of, exactly

_BINARY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_BINARY_TRAILER = b"\xff\xff"
_TWINS = {
    psycopg.adapters.types.get_oid(name): column_type(name)
    for name in (
        *("boolean", "smallint", "integer", "bigint", "real", "double precision"),
        *("date", "timestamp without time zone", "timestamp with time zone"),
    )
}
_PAUSE_SECONDS = 0.001
"""Rows gather meanwhile. A reader that waits on the socket is woken for each 8 KB, which costs the server too."""


def copy_out(
    driver: psycopg.Connection, select: str, schema: Schema, oids: Sequence[int], any_year: bool = False
) -> Iterator[pa.RecordBatch]:
    """Unless `any_year`, one outside 1 to 9999 is a `Misfit`, as few targets would hold it.

    `oids` has the server's types. Only its own twin is parsed straight from a cell, as Arrow would skip blanks there.
    """
    types = {
        f"c{index}": column.arrow if _TWINS.get(oid) == column.type else pa.string()
        for index, (column, oid) in enumerate(zip(schema, oids, strict=True))
    }
    # Each chunk has a header, or Arrow would take a first value that starts with U+FEFF for a byte order mark.
    header = ",".join(types).encode() + b"\n"
    with (
        driver.cursor().copy(SQL(f"COPY ({select}) TO STDOUT (FORMAT csv)")) as copy,
        closing(prefetched(_chunks(copy, header))) as chunks,
    ):
        for chunk, _ in chunks:
            yield _parsed(chunk, types, schema, any_year)


def copy_out_packed(driver: psycopg.Connection, select: str) -> Iterator[pa.RecordBatch]:
    with driver.cursor().copy(SQL(f"COPY ({select}) TO STDOUT (FORMAT binary)")) as copy:
        for index, (chunk, sizes) in enumerate(_chunks(copy, b"")):
            # The header comes with the first row, and the trailer in place of one more.
            ends = np.fromiter(sizes, np.int32, len(sizes)).cumsum(dtype=np.int32)
            ends[0] = 0 if index else len(_BINARY_HEADER)
            if ends[-1] - ends[-2] == len(_BINARY_TRAILER):
                ends = ends[:-1]
            buffers = [None, pa.py_buffer(ends), pa.py_buffer(chunk)]
            yield pa.record_batch([pa.Array.from_buffers(pa.binary(), len(ends) - 1, buffers)], names=["row"])


def _chunks(copy: psycopg.Copy, start: bytes) -> Iterator[tuple[bytes, list[int]]]:
    """Runs of whole rows, each after `start`, and the sizes of that and of each row."""
    libpq, socket, is_open = copy.connection.pgconn, poll(), True
    socket.register(libpq.socket, POLLIN)
    # libpq hands over a row at a time, and an empty one when it has no more. No line of Python is run for each.
    received = map(itemgetter(1), map(libpq.get_copy_data, repeat(1)))
    while is_open:
        chunk = io.BytesIO()
        sizes = [chunk.write(start)]
        while is_open and chunk.tell() < BATCH_BYTES:
            sizes += takewhile(bool, map(chunk.write, received))
            if is_open := _goes_on(libpq):
                if not socket.poll(0):
                    time.sleep(_PAUSE_SECONDS)
                if is_open := bool(row := copy.read()):
                    sizes.append(chunk.write(row))
        if len(sizes) > 1:
            yield chunk.getvalue(), sizes


def _goes_on(libpq: psycopg.pq.abc.PGconn) -> bool:
    """An error ends the rows just as their end does."""
    first = libpq.get_result()
    if first and first.status == psycopg.pq.ExecStatus.COPY_OUT:
        return True
    for result in filter(None, [first, *iter(libpq.get_result, None)]):
        if result.status != psycopg.pq.ExecStatus.COMMAND_OK:
            raise psycopg.errors.error_from_result(result)
    return False


def _parsed(chunk: bytes, types: Mapping[str, pa.DataType], schema: Schema, any_year: bool) -> pa.RecordBatch:
    try:
        found = _split(chunk, types)
    except pa.ArrowInvalid:
        # Only its text names a value that does not fit.
        found = _split(chunk, dict.fromkeys(types, pa.string()))
    arrays = [_values(array, column, any_year) for array, column in zip(found.columns, schema, strict=True)]
    return pa.RecordBatch.from_arrays(arrays, schema=schema.arrow)


def _split(chunk: bytes, types: Mapping[str, pa.DataType]) -> pa.RecordBatch:
    (batch,) = csv.read_csv(
        pa.BufferReader(chunk),
        csv.ReadOptions(block_size=len(chunk) + 1, use_threads=False),
        csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types=types,
            null_values=[""],
            true_values=["t"],
            false_values=["f"],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            check_utf8=not chunk.isascii(),
        ),
    ).to_batches()
    return batch


def _values(text: pa.Array, column: Column, any_year: bool) -> pa.Array:
    if column.number:
        # The text is what travels, but the target may be given it as this type.
        exactly(text, column.number, column.name)
    try:
        return exactly(text, column.type, column.name)
    except Misfit:
        if not (any_year and column.arrow in DAYS_AND_MOMENTS):
            raise
        (values,) = evaluate([text], [rf"TRY_CAST(regexp_replace(c0, '^(\S+)(.*) BC$', '\1 (BC)\2') AS {column.type})"])
        if not _spelled(values := values.cast(column.arrow)).equals(text):
            raise
        return values


def _spelled(array: pa.Array) -> pa.Array:
    """Days or moments as the server spells them. Arrow can only within the years 1 to 9999."""
    return pc.replace_substring_regex(text_of(array), r" \(BC\)(.*)", r"\1 BC")


def copy_in(driver: psycopg.Connection, into: str, rows: Rows, declared: Sequence[str]) -> None:
    """`declared` has the types of the columns that are written."""
    if isinstance(rows, Packed):
        form, blocks = "binary", _binary(batch.column(0) for batch in rows.data)
    elif can_encode(rows.schema, declared):
        form, blocks = "binary", _binary(encoded(_holdable(batch, declared)) for batch in rows.data if len(batch))
    else:
        form, blocks = "csv", (_text(_holdable(batch, declared)) for batch in rows.data)
    with (
        driver.cursor().copy(SQL(f"COPY {into} FROM STDIN (FORMAT {form})")) as copy,
        closing(prefetched(blocks)) as ready,
    ):
        for block in ready:
            copy.write(memoryview(block))


def _binary(runs: Iterator[pa.Array]) -> Iterator[bytes]:
    yield _BINARY_HEADER
    yield from map(bytes_of, runs)
    yield _BINARY_TRAILER


def _text(batch: pa.RecordBatch) -> bytes:
    arrays = [
        text_of(array) if pa.types.is_binary(array.type) else _spelled(array) if has_far_years(array) else array
        for array in batch.columns
    ]
    text = io.BytesIO()
    csv.write_csv(pa.table(arrays, names=batch.schema.names), text, csv.WriteOptions(include_header=False))
    return text.getvalue()


def _holdable(batch: pa.RecordBatch, declared: Sequence[str]) -> pa.RecordBatch:
    """The server would refuse a NUL or too long a text too, but without naming both the column and the value."""
    for name, array, held in zip(batch.schema.names, batch.columns, declared, strict=True):
        if not pa.types.is_string(array.type):
            continue
        if b"\0" in bytes_of(array) and (found := array.filter(pc.match_substring(array, "\0"))):
            raise Misfit(found[0].as_py(), name)
        length = int(limit["length"] or 0) if (limit := VARCHAR.fullmatch(held)) else 0
        may_exceed = length and (pc.max(pc.binary_length(array)).as_py() or 0) > length
        if may_exceed and (found := array.filter(pc.greater(pc.utf8_length(array), length))):
            raise Misfit(found[0].as_py(), name)
    return batch
