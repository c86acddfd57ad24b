"""Bytes to text, strictly. The encoding is given, or detected where the first byte beyond ASCII is met."""

import codecs
import re
from collections.abc import Generator
from functools import lru_cache
from typing import Annotated

import pyarrow as pa
from pydantic import AfterValidator

from tod_dagster.engine.rows import BATCH_BYTES
from tod_dagster.engine.values.casts import one_value
from tod_dagster.layouts.file import HEAD_BYTES, File
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Message, Setting

_FIRST_BLOCK = 256 * 1024
_IN_USE = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1252", "cp874", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "koi8-r", "mac-roman"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
"""Rarer code pages win short files by chance."""


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise ValueError(f"{encoding} is not an encoding. Use one such as utf-8, cp1252 or utf-16") from None
    return encoding


Encoding = Annotated[str, AfterValidator(_known)]


def _is_ascii(data: bytes) -> bool:
    # UTF-16 without a byte-order mark is all ASCII bytes, with a zero in its first character.
    return data.isascii() and b"\0" not in data[:2]


def _is_utf8(data: bytes) -> bool:
    """At a fraction of the cost of decoding it."""
    try:
        one_value(data).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True


def _sample(data: bytes) -> bytes:
    """The distinct phrases of the first lines and of those beyond ASCII, as figures and repeats mislead chardet."""
    if b"\0" in data[:4] or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data[:HEAD_BYTES]
    lines = b"".join(line for at, line in enumerate(data.splitlines(keepends=True)) if at < 20 or not line.isascii())
    beyond = re.search(rb"[\x80-\xff]", lines)
    text = lines[max(beyond.start() - 1024, 0) if beyond else 0 :][:HEAD_BYTES]
    return b" ".join(dict.fromkeys(re.findall(rb"[^ -@\s][^,;\t\r\n]*", text)))


@lru_cache(maxsize=4)
def _detected(sample: bytes) -> str | None:
    import chardet

    found = chardet.detect(sample, include_encodings=_IN_USE, prefer_superset=True)["encoding"]
    return found and codecs.lookup(found).name


def _guess(data: bytes, name: str) -> str:
    found = _detected(_sample(data))
    if found is None:
        raise TodError(
            f"{name} is not text in a known encoding. Set ",
            Setting("encoding"),
            ", or set ",
            Setting("type"),
            " to its real format.",
        )
    return found


def detect_encoding(file: File) -> str | None:
    """The encoding that the start of the file shows. None while that is ASCII, which decides nothing."""
    return None if _is_ascii(file.head) else _guess(file.head, file.name)


def whole_encoding(file: File) -> str | None:
    """The encoding that reading the file to its end would settle on. None if it is all ASCII."""
    if found := detect_encoding(file):
        return found
    size = _FIRST_BLOCK
    with file.stream() as stream:
        while data := stream.read(size):
            if not data.isascii():
                return _guess(data + stream.read(HEAD_BYTES), file.name)
            size = min(size * 2, BATCH_BYTES)
    return None


def head_text(head: bytes) -> str | None:
    """The first bytes of a file as text, to recognise its layout by. None if they are not text."""
    encoding = "ascii" if _is_ascii(head) else _detected(_sample(head))
    return encoding and head.decode(encoding, "replace").removeprefix("\ufeff")


def guess_notice(encoding: str | None) -> list[str]:
    """What to tell of a detected encoding. Unicode shows itself; the others are told apart by statistics."""
    sure = encoding is None or encoding.startswith("utf")
    return (
        []
        if sure
        else [
            Message(
                f"The encoding seems to be {encoding}. If some letters look wrong, set ",
                Setting("encoding"),
                ", such as cp1252.",
            )
        ]
    )


def utf8_blocks(file: File, encoding: str | None, notices: list[str]) -> Generator[bytes]:
    """The file's text as valid UTF-8 without a byte-order mark, in blocks that end between characters."""
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    size, position = _FIRST_BLOCK, 0
    with file.stream() as stream:
        while True:
            data = stream.read(size)
            if decoder is None and not (data.isascii() if position else _is_ascii(data)):
                data += stream.read(HEAD_BYTES)
                encoding = _guess(data, file.name)
                decoder = codecs.getincrementaldecoder(encoding)()
                notices.extend(guess_notice(encoding))
            try:
                plain = decoder is None or (
                    encoding in ("utf-8", "utf-8-sig") and decoder.getstate() == (b"", 0) and _is_utf8(data)
                )
                text = data if plain or decoder is None else decoder.decode(data, not data).encode()
            except UnicodeError as error:
                raise _undecodable(file, encoding, error, position) from None
            if text:
                yield text if position else text.removeprefix(codecs.BOM_UTF8)
            if not data:
                return
            size, position = min(size * 2, BATCH_BYTES), position + len(data)


def _undecodable(file: File, encoding: str | None, error: UnicodeError, position: int) -> TodError:
    place = file.name
    if isinstance(error, UnicodeDecodeError):
        lines, left = 1 + error.object.count(b"\n", 0, error.start), position
        with file.stream() as stream:
            while left and (data := stream.read(min(left, BATCH_BYTES))):
                lines, left = lines + data.count(b"\n"), left - len(data)
        place += f", line {lines}"
    return TodError(
        f"{place}: the text is not valid {encoding}. Set ",
        Setting("encoding"),
        " to the file's own, or mend that line.",
    )
