"""The errors that users see: a cause and a remedy, never a traceback."""

import difflib
import errno
import os
import re
from collections.abc import Iterable

from tod_dagster.project.messages import Message, Part

_REMEDIES = {
    errno.ENOSPC: "Free some space.",
    errno.EDQUOT: "Free some space.",
    errno.EFBIG: "Free some space, or raise the limit on a file's size.",
    errno.EACCES: "Check your rights to it and to its folder.",
    errno.ENAMETOOLONG: "Choose a shorter name.",
}


class TodError(Exception):
    """A failure that the user can mend: its cause, and its remedies. `str(error)` is a `Message` of these pieces."""

    def __init__(self, *pieces: Part | BaseException) -> None:
        super().__init__(Message(*pieces))


class UsageError(TodError):
    """A command was called wrongly."""


class NotFound(TodError):
    """What was asked for by name does not exist."""


class Forbidden(TodError):
    """The account lacks a right. It quotes no data."""


class TransientError(TodError):
    """A fault that may pass by itself, such as a dropped connection. A run tries again."""


def from_system(error: OSError) -> TodError:
    cause = os.strerror(error.errno) if error.errno else str(error)
    place = f" ({error.filename})" if error.filename else ""
    return TodError(f"{cause}{place}. {_REMEDIES.get(error.errno or 0, '')}".strip())


def changed(name: str) -> TransientError:
    return TransientError(f"{name} changed while it was being read. Try again once it is complete.")


def full_disk(error: BaseException) -> TodError | None:
    """The cause, if it is that a write found no room. DuckDB and SQLite say so only in words."""
    for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if isinstance(error, OSError) and error.errno == number:
            return from_system(error)
        if found := re.match(rf'[\w ]*IO Error: Could not [\w ]+ "(.+)": {os.strerror(number)}', str(error)):
            return from_system(OSError(number, "", found[1]))
    is_spilling = re.match(r"[\w ]*Error: failed to offload data block", str(error))
    if is_spilling or getattr(error, "sqlite_errorname", "") == "SQLITE_FULL":
        return from_system(OSError(errno.ENOSPC, ""))
    return full_disk(error.__cause__) if error.__cause__ else None


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that suggests the closest known name. Empty if none is close."""
    by_folded = {each.casefold(): each for each in known}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]}?" if close else ""


def excerpt(value: object, width: int = 60) -> str:
    """A value as a message quotes it: on one line, and cut short."""
    if value is None:
        return "NULL"
    text = str(value)
    shown = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text[:width])
    return f'"{shown}…"' if len(text) > width else f'"{shown}"'


def unquoted(message: str) -> str:
    """Without what it quotes. A value may have quotes of its own, so all goes from the first to the last."""
    quote = re.search(r"""(?s)("|(?<!\w)').*("|'(?!\w))""", message)
    return message[: quote.start()] + '"…"' + message[quote.end() :] if quote else message


def counted(number: int, noun: str) -> str:
    """`1 row`, `2,000 rows`."""
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names joined by commas, with a count in place of a long tail."""
    every = [str(name) for name in names]
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest
