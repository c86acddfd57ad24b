"""Runs of regular JSON Lines, read by Arrow's parser. Anything irregular is left to `scanner`.

Arrow would round numbers, so each is first put in quotes, and comes out as the text that it was written as.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json

from tod_dagster.engine.inference.spellings import all_match
from tod_dagster.engine.values.leaves import types_within
from tod_dagster.layouts.nested.parsed import MARK
from tod_dagster.layouts.nested.shape import LOOKALIKE

_MOST_CELLS = 4_000_000
"""Short lines of a wide table would otherwise make a great many NULLs."""
_ENCLOSING = pa.array([f'"{MARK}', '"', ""])
_MARK_ESCAPED = (b"007f", b"007F")


def parsed(data: bytes, fields: pa.StructType) -> pa.Array | None:
    """The records, if each line is one object that has only these fields, and each at most once."""
    text = np.frombuffer(data, np.uint8)
    slashes = np.flatnonzero(text == ord("\\")) if b"\\" in data else np.empty(0, np.intp)
    has_codes = (text.take(slashes + 1, mode="clip") == ord("u")).any()
    if MARK.encode() in data or (has_codes and any(rb"\u" + each in data for each in _MARK_ESCAPED)):
        return None
    lines = _count_lines(text)
    if not lines or lines * len(list(types_within(fields))) > _MOST_CELLS:
        return None
    if (quoted := _all_quoted(data, *_bare_words(text, slashes))) is None:
        return None
    options = json.ParseOptions(explicit_schema=pa.schema(fields), unexpected_field_behavior="error")
    try:
        table = json.read_json(pa.BufferReader(quoted), parse_options=options)
    except pa.ArrowInvalid:
        return None
    return table.combine_chunks().to_batches()[0].to_struct_array() if len(table) == lines else None


def _count_lines(text: np.ndarray) -> int:
    """0 unless each is in braces. Valid JSON has no break between `}` and `{`, so no record goes on past its line."""
    controls = np.flatnonzero(text[:-1] < ord(" "))
    breaks = controls[text[controls] == ord("\n")]
    starts, ends = np.append(0, breaks + 1), np.append(breaks - 1 - (text[breaks - 1] == ord("\r")), -1)
    is_regular = (text[starts] == ord("{")).all() and (text[ends] == ord("}")).all()
    return len(starts) if is_regular and np.isin(text[controls], list(b"\t\r\n")).all() else 0


def _bare_words(text: np.ndarray, slashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each value starts and ends that is neither in quotes nor null."""
    quotes = text == ord('"')
    # Among backslashes in a row, the first escapes what follows it, as does every second one after that.
    firsts = np.maximum.accumulate(np.where(np.diff(slashes, prepend=-2) > 1, slashes, 0))
    quotes[slashes[(slashes - firsts) % 2 == 0] + 1] = False
    is_bare = ~(_odd_so_far(quotes) | quotes) & (text > ord(" "))
    for each in b"{}[]:,":
        is_bare &= text != each
    edges = np.flatnonzero(is_bare[1:] != is_bare[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]
    is_value = text[starts] != ord("n")
    return starts[is_value], ends[is_value]


def _odd_so_far(marks: np.ndarray) -> np.ndarray:
    """`logical_xor.accumulate`, eight at a time: the product sums each byte of a word into those above it."""
    every = np.uint64(0x0101010101010101)
    words = np.append(marks, np.zeros(-len(marks) % 8, bool)).view("<u8")
    words *= every
    words[1:] += (np.bitwise_xor.accumulate(words[:-1] >> 56) & 1) * every
    words &= every
    return words.view(bool)[: len(marks)]


def _all_quoted(data: bytes, starts: np.ndarray, ends: np.ndarray) -> pa.Buffer | None:
    """None if one of the words is no JSON value."""
    cuts = np.concatenate([[0], np.column_stack([starts, ends]).ravel(), [len(data)]], dtype=np.int32)
    parts = pa.Array.from_buffers(pa.string(), len(cuts) - 1, [None, pa.py_buffer(cuts), pa.py_buffer(data)])
    if not all_match(parts.take(pa.arange(1, len(parts), 2)), LOOKALIKE):
        return None
    after = _ENCLOSING.take(np.append(np.tile([0, 1], len(starts)), 2))
    joined = pc.binary_join_element_wise(parts, after, "")
    return joined.buffers()[2][: len(data) + len(starts) * len(f'"{MARK}"')]
