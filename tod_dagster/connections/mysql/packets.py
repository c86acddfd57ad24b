"""The rows of a result as the server sends them, taken apart a column at a time.

A packet is three bytes of length, one of sequence, and a row. A row is each cell's length, then its bytes.
"""

from collections.abc import Iterator, Sequence
from struct import Struct

import numpy as np
import pyarrow as pa

_HEADER = Struct("<HBxB")
"""With the first byte after it."""
_NULL, _LAST = 251, 254
_LENGTH_BYTES = {252: 2, 253: 3, 254: 8}
"""By the first byte of a long cell."""


def whole_rows(received: bytes) -> tuple[list[int], int]:
    """Where each row starts, and where the last ends. It stops at a packet that is cut off, or may be no row."""
    starts, at, size, header = [], 0, len(received), _HEADER.unpack_from
    while at + 4 < size:
        low, high, first = header(received, at)
        end = at + 4 + low + (high << 16)
        if end > size or first >= _LAST:
            break
        starts.append(at + 4)
        at = end
    return starts, at


def columns(rows: bytearray, starts: Sequence[int], count: int) -> Iterator[pa.Array]:
    """The bytes of each row's first cell, then of each one's second, and so on."""
    data, at = np.frombuffer(rows, np.uint8), np.array(starts, np.int32)
    # Between two cells of a column lies a stretch of the others, which is not taken.
    bounds, cells = np.empty(2 * len(at), np.int32), np.arange(0, 2 * len(at), 2, dtype=np.int32)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(rows)]
    for _ in range(count):
        first = data.take(at)
        sizes, nulls = first.astype(np.int32), None
        at += 1
        if first.max() >= _NULL:
            sizes[nulls := first == _NULL] = 0
            for mark, width in _LENGTH_BYTES.items():
                long = np.flatnonzero(first == mark)
                sizes[long] = data[at[long, None] + np.arange(width)] @ 256 ** np.arange(width)
                at[long] += width
        bounds[::2] = at
        at += sizes
        bounds[1::2] = at
        stretches = pa.Array.from_buffers(pa.binary(), len(bounds) - 1, buffers)
        stretches.validate(full=True)
        yield stretches.take(_array(cells, nulls))


def _array(numbers: np.ndarray, nulls: np.ndarray | None) -> pa.Array:
    valid = None if nulls is None else pa.py_buffer(np.packbits(~nulls, bitorder="little"))
    return pa.Array.from_buffers(pa.int32(), len(numbers), [valid, pa.py_buffer(numbers)])
