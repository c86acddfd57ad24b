"""Blocks of regular delimited text, read by Arrow's parser. Anything irregular is left to `dialect`."""

from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tod_dagster.engine.values.casts import one_value
from tod_dagster.layouts.delimited.dialect import Dialect
from tod_dagster.layouts.text.lines import after_last_line

_STAND_IN = "\x1f"
_LONGEST_RECORD = 1_000
"""How many lines are searched backwards for the start of a record that a block cuts in two."""


def parsed(data: bytes, dialect: Dialect, width: int, multiline: bool) -> tuple[list[pa.Array], int] | None:
    """The columns of the whole records at the start of `data`, and how many bytes those take."""
    quote, delimiter, end = dialect.quote.encode(), dialect.delimiter, len(data)
    if dialect.record_delimiter or (dialect.escape and dialect.escape.encode() in data):
        return None
    if data.startswith("\ufeff".encode()) or (delimiter == " " and dialect.padded):
        return None
    simple = len(delimiter.encode()) == 1 and not dialect.padded
    quoted = bool(quote) and quote in data
    if quoted:
        end = _regular_end(data, dialect, multiline) if simple else 0
    if not end or (not simple and _STAND_IN.encode() in data):
        return None
    text = memoryview(data)[:end]
    if not simple:
        unpadded = data.replace(f"{delimiter} ".encode(), _STAND_IN.encode()) if dialect.padded else data
        text, delimiter = memoryview(unpadded.replace(delimiter.encode(), _STAND_IN.encode())), _STAND_IN
    names = [str(index) for index in range(width)]
    try:
        table = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
            csv.ParseOptions(
                delimiter=delimiter,
                quote_char=quoted and dialect.quote,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns], end


def line_feeds(data: bytes) -> int:
    """Several times as fast as `bytes.count`, and other threads run meanwhile."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def has_empty_row(columns: list[pa.Array]) -> bool:
    if not all(each.null_count for each in columns):
        return False
    return bool(reduce(pc.and_, (each.is_null() for each in columns)).true_count)


def _regular_end(data: bytes, dialect: Dialect, multiline: bool) -> int:
    """Where the whole records end, if all their quotes are in order. Arrow would pass over those that are not."""
    if _is_regular(data, len(data), dialect, multiline):
        return len(data)
    quote, end = dialect.quote.encode(), len(data)
    unpaired = data.count(quote) % 2
    for _ in range(_LONGEST_RECORD):
        if not unpaired or not end:
            return end if end < len(data) and _is_regular(data, end, dialect, multiline) else 0
        start = after_last_line(data, end - 1)
        unpaired, end = (unpaired + data.count(quote, start, end)) % 2, start
    return 0


def _quotes_enclose_cells(data: bytes, end: int, dialect: Dialect) -> bool:
    """Whether each quote opens a cell, closes one or is doubled. This looks only at the quotes and their neighbours."""
    text, edge = np.frombuffer(data, np.uint8, end), np.zeros(256, bool)
    edge[list(f"{dialect.delimiter}{dialect.quote}\r\n".encode())] = True
    quotes = np.flatnonzero(text == ord(dialect.quote))
    # A doubled quote closes and opens again. At either end of the text, a quote stands in for its missing neighbour.
    before, after = text.take(quotes[::2] - 1, mode="clip"), text.take(quotes[1::2] + 1, mode="clip")
    return len(before) == len(after) and bool(edge[before].all() and edge[after].all())


def _is_regular(data: bytes, end: int, dialect: Dialect, multiline: bool) -> bool:
    if multiline and dialect.quote.isascii() and _quotes_enclose_cells(data, end, dialect):
        return True
    # A spreadsheet's formula for text, ="007", is left to `dialect`.
    if any(f'{edge}="'.encode() in b"\n" + data for edge in (dialect.delimiter, "\n", "\r") if b'="' in data):
        return False
    quote, ends = rf"\x{ord(dialect.quote):02x}", rf"\x{ord(dialect.delimiter):02x}\r\n"
    inside = quote if multiline else rf"{quote}\r\n"
    cell = f"(?:{quote}(?:[^{inside}]|{quote}{quote})*{quote}| *(?:[^ {quote}{ends}][^{ends}]*)?)"
    whole = one_value(memoryview(data)[:end])
    return bool(pc.match_substring_regex(whole, rf"\A(?:{cell}[{ends}])*{cell}\z").true_count)
