"""Casts that keep every value or fail, and the types that hold two others."""

import struct

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.engine.fit import text_of
from tod_dagster.engine.sql.database import evaluate
from tod_dagster.engine.types import arrow_type, type_name

_WIDEST = pa.decimal256(76, 38)


class Misfit(Exception):
    """A value that the type asked for cannot hold."""

    def __init__(self, value: object, column: str = "") -> None:
        super().__init__(value, column)
        self.value = value
        self.column = column


def exactly(array: pa.Array, wanted: str, column: str = "") -> pa.Array:
    """The same values as another type. Text must be spelled as databases print it."""
    arrow = arrow_type(wanted)
    if array.type == arrow:
        return array
    try:
        return _cast(array, arrow)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise Misfit(text_of(_first_misfit(array, arrow))[0].as_py(), column) from None


def retyped(array: pa.Array, wanted: str, column: str) -> pa.Array:
    """Like `exactly`, for text that is a user's own: `007` is no 7."""
    cast = exactly(array, wanted, column)
    if pa.types.is_string(array.type) and cast is not array:
        changed = array.filter(pc.not_equal(plain_number(array), plain_number(text_of(cast))))
        if len(changed):
            raise Misfit(changed[0].as_py(), column)
    return cast


def plain_number(text: pa.Array) -> pa.Array:
    """Numbers without the zeros that end a fraction."""
    return pc.replace_substring_regex(text, r"(\.\d*[1-9])0+$|\.0+$", r"\1")


def bytes_of(array: pa.Array) -> bytes:
    """All values of text or bytes, end to end. A search in these costs a hundredth of a pattern on each."""
    _, offsets, data = array.buffers()
    if not len(array) or data is None:
        return b""
    ends = memoryview(offsets)[: 4 * (array.offset + len(array) + 1)].cast("i")
    return bytes(data[ends[array.offset] : ends[-1]])


def one_value(data: bytes | memoryview) -> pa.Array:
    """Bytes as an array of one, without a copy."""
    buffers = [None, pa.py_buffer(struct.pack("2q", 0, len(data))), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), 1, buffers)


def _cast(array: pa.Array, arrow: pa.DataType) -> pa.Array:
    if array.null_count == len(array):
        return pa.nulls(len(array), arrow)
    if pa.types.is_nested(array.type) and pa.types.is_nested(arrow):
        return array.cast(arrow)
    if pa.types.is_string(arrow):
        return text_of(array)
    if pa.types.is_floating(array.type) and pa.types.is_floating(arrow):
        resized = array.cast(arrow)
        if pc.all(pc.or_(pc.equal(resized.cast(array.type), array), pc.is_nan(array))).as_py():
            return resized
    if pa.types.is_string(array.type):
        return _parsed(array, arrow)
    cast = _parsed(text_of(array), arrow)
    if pa.types.is_floating(arrow) and not text_of(_parsed(text_of(cast), array.type)).equals(text_of(array)):
        raise pa.ArrowInvalid("rounded")
    return cast


def _parsed(text: pa.Array, arrow: pa.DataType) -> pa.Array:
    if pa.types.is_boolean(arrow):
        spellings = text.dictionary_encode()
        digits = pc.replace_substring_regex(pc.replace_substring_regex(spellings.dictionary, "^t$", "1"), "^f$", "0")
        return digits.cast(arrow).take(spellings.indices)
    if pa.types.is_binary(arrow):
        if not pc.all(pc.match_substring_regex(text, r"^\\x([0-9a-f]{2})*$")).as_py():
            raise pa.ArrowInvalid("not hexadecimal")
        return evaluate([text], ["unhex(c0[3:])"])[0]
    if pa.types.is_time(arrow):
        moments = pc.replace_substring_regex(text, "^", "1970-01-01 ", max_replacements=1)
        return moments.cast(pa.timestamp(arrow.unit)).cast(arrow)
    if pa.types.is_decimal(arrow):
        return _decimal(text, arrow)
    try:
        return text.cast(arrow)
    except pa.ArrowInvalid:
        if pa.types.is_integer(arrow):
            return _decimal(text, pa.decimal128(38, 0)).cast(arrow)
        if pa.types.is_date(arrow):
            return pc.replace_substring_regex(text, r"[ T]00:00:00(\.0+)?$", "").cast(arrow)
        raise


def _decimal(text: pa.Array, arrow: pa.DataType) -> pa.Array:
    # Arrow's parser reads 1e-50 as 0, and wraps around on more digits than the type's storage holds.
    has_exponent = b"e" in bytes_of(text).lower()
    if has_exponent and pc.any(pc.match_substring_regex(text, r"[eE]-0*(39|[4-9]\d|[1-9]\d\d+)$")).as_py():
        raise pa.ArrowInvalid("too small")
    if pc.max(pc.binary_length(text)).as_py() <= 38:
        return text.cast(arrow)
    trimmed = plain_number(text)
    if pc.max(pc.binary_length(trimmed)).as_py() > 76:
        raise pa.ArrowInvalid("too many digits")
    return trimmed.cast(_WIDEST).cast(arrow)


def _first_misfit(array: pa.Array, arrow: pa.DataType) -> pa.Array:
    while len(array) > 1:
        half = array.slice(0, len(array) // 2)
        try:
            _cast(half, arrow)
            array = array.slice(len(half))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            array = half
    return array


def wider(first: str, second: str) -> str | None:
    """The narrowest type of the same family that holds every value of both, if there is one."""
    a, b = arrow_type(first), arrow_type(second)
    if first == second:
        return first
    if pa.types.is_floating(a) and pa.types.is_floating(b):
        return "DOUBLE"
    if {first, second} == {"DATE", "TIMESTAMP"}:
        return "TIMESTAMP"
    if pa.types.is_integer(a) and pa.types.is_integer(b):
        signed = pa.types.is_signed_integer(a) or pa.types.is_signed_integer(b)
        bits = max(each.bit_width * (2 if signed and pa.types.is_unsigned_integer(each) else 1) for each in (a, b))
        if bits <= 64:
            return type_name(pa.type_for_alias(f"{'int' if signed else 'uint'}{bits}"))
    digits = [found for each in (a, b) if (found := exact_digits(each))]
    if len(digits) < 2:
        return None
    whole, scale = (max(each) for each in zip(*digits, strict=True))
    return f"DECIMAL({whole + scale},{scale})" if whole + scale <= 38 else None


def exact_digits(arrow: pa.DataType) -> tuple[int, int] | None:
    """How many digits an integer or decimal type has before and after the point."""
    if pa.types.is_decimal(arrow):
        return arrow.precision - arrow.scale, arrow.scale
    if pa.types.is_integer(arrow):
        return len(str(2 ** (arrow.bit_width - pa.types.is_signed_integer(arrow)))), 0
    return None
