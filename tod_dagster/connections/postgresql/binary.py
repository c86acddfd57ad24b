"""Values in COPY's binary form, which the server takes in at about half the cost of text.

They are read back as text, so verification checks this encoding too.
"""

from collections.abc import Sequence
from datetime import date
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.connections.postgresql import types
from tod_dagster.engine.fit import text_of
from tod_dagster.engine.rows import Unpackable
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.values.casts import Misfit

_NULL = b"\xff\xff\xff\xff"
_NOTHING = pa.array([b""], pa.binary())[0]
_FIRST_DAY, _EPOCH, _LAST_DAY = ((each - date(1970, 1, 1)).days for each in (date.min, date(2000, 1, 1), date.max))
_TICKS_A_DAY = {pa.date32(): 1, pa.timestamp("us"): 86_400_000_000, pa.timestamp("us", "UTC"): 86_400_000_000}
DAYS_AND_MOMENTS = tuple(_TICKS_A_DAY)
_SERVERS_FIRST_DAY = -2_440_588
"""24 November 4714 BC."""
_PLAIN = (pa.bool_(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.time64("us"))
_BYTES = (pa.string(), pa.binary())
_WIDER = {pa.int8(): pa.int16(), pa.uint8(): pa.int16(), pa.uint16(): pa.int32(), pa.uint32(): pa.int64()}
"""The integers that the server lacks, each with its twin's."""


def can_encode(schema: Schema, declared: Sequence[str]) -> bool:
    """Only into each column's own twin, since any other type would take the same bytes for another value."""
    pairs = zip(schema, ("text" if types.VARCHAR.fullmatch(each) else each for each in declared), strict=True)
    return all(_has_encoding(column) and types.landing(column).declared == held for column, held in pairs)


def _has_encoding(column: Column) -> bool:
    if pa.types.is_decimal128(column.arrow):
        return bool(column.arrow.precision <= 18 and column.arrow.scale <= 16)
    return column.type != "UUID" and column.arrow in (*_PLAIN, *_WIDER, *_TICKS_A_DAY, *_BYTES)


def has_far_years(array: pa.Array) -> bool:
    """Whether it may have a day outside the years 1 to 9999."""
    if not (ticks := _TICKS_A_DAY.get(array.type)) or array.null_count == len(array):
        return False
    values = _numbers(array)
    return bool(values.min() < _FIRST_DAY * ticks or values.max() >= (_LAST_DAY + 1) * ticks)


def encoded(batch: pa.RecordBatch) -> pa.Array:
    """Each row's bytes: the number of its values, then each value after its length."""
    pieces = [pa.array([batch.num_columns.to_bytes(2, "big")], pa.binary())[0]]
    for name, array in zip(batch.schema.names, batch.columns, strict=True):
        if array.type in _BYTES:
            lengths = _numbers(pc.binary_length(array)).astype(">i4")
            pieces += [_cells(lengths, array), pc.coalesce(array.view(pa.binary()), _NOTHING)]
        else:
            values = _fixed(array, name)
            cells = np.empty(len(array), [("length", ">i4"), ("value", values.dtype.newbyteorder(">"))])
            cells["length"], cells["value"] = values.itemsize, values
            pieces.append(_cells(cells, array))
    return pc.binary_join_element_wise(*pieces, _NOTHING, null_handling="replace", null_replacement=_NULL)


def key_of(row: bytes, schema: Schema, names: Sequence[str]) -> tuple[str, ...]:
    found, at = {}, 2
    for column in schema:
        size = int.from_bytes(row[at : at + 4], signed=True)
        cell, at = row[at + 4 : at + 4 + size], at + 4 + max(size, 0)
        if column.name not in names:
            continue
        if size < 0:
            raise Unpackable
        if pa.types.is_integer(column.arrow):
            found[column.name] = str(int.from_bytes(cell, signed=True))
        else:
            found[column.name] = str(UUID(bytes=cell)) if column.type == "UUID" else cell.decode()
    return tuple(found[name] for name in names)


def _cells(cells: np.ndarray, like: pa.Array) -> pa.Array:
    """The bytes of each item, with NULL where `like` has it."""
    valid = like.is_valid().buffers()[1] if like.null_count else None
    ends = np.arange(0, cells.nbytes + 1, cells.itemsize, dtype=np.int32)
    return pa.Array.from_buffers(pa.binary(), len(cells), [valid, pa.py_buffer(ends), pa.py_buffer(cells.view("u1"))])


def _numbers(array: pa.Array, form: str = "i") -> np.ndarray:
    """The stored bits, of which those under a NULL mean nothing."""
    width = array.type.byte_width
    return np.frombuffer(array.buffers()[1], f"{form}{width}", len(array), array.offset * width)


def _fixed(array: pa.Array, name: str) -> np.ndarray:
    if pa.types.is_decimal(array.type):
        return _numeric(array)
    if pa.types.is_boolean(array.type):
        return _numbers(array.cast(pa.int8()))
    if ticks := _TICKS_A_DAY.get(array.type):
        values = _numbers(array)
        # Files spell infinity as the greatest number and its negative, the server as the greatest and the least.
        most = np.iinfo(values.dtype).max
        early = np.flatnonzero((values < _SERVERS_FIRST_DAY * ticks) & (values != -most))
        if len(early) and (misfits := array.take(early.tolist()).drop_null()):
            raise Misfit(text_of(misfits)[0].as_py(), name)
        moved = values - _EPOCH * ticks
        moved[values == most], moved[values == -most] = most, -most - 1
        return np.asarray(moved)
    return _numbers(array.cast(_WIDER.get(array.type, array.type)))


def _numeric(array: pa.Array) -> np.ndarray:
    """Digits in base 10,000, aligned at the point. The server drops the zeros at either end."""
    precision, scale = array.type.precision, array.type.scale
    units = _numbers(array.cast(pa.decimal64(precision, scale)))
    whole, fraction = np.divmod(np.abs(units), 10**scale)
    before, after = -((scale - precision) // 4), -(-scale // 4)
    words = np.empty((len(array), 4 + before + after), ">i2")
    words[:, :4] = before + after, before - 1, 0, scale
    words[:, 2] = (units < 0) * 0x4000
    for rest, start, count in ((whole, 4, before), (fraction * 10 ** (4 * after - scale), 4 + before, after)):
        for place in reversed(range(count)):
            rest, words[:, start + place] = np.divmod(rest, 10_000)
    return words.view(f"V{words.shape[1] * 2}").ravel()
