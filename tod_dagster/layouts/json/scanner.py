"""A cursor over JSON text. It steps through the outer structure, and the standard parser reads each record."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator

from tod_dagster.layouts.nested.values import MAX_RECORD, Record, Twin, Value, too_deep
from tod_dagster.project.errors import TodError, excerpt
from tod_dagster.project.messages import Message, Setting
from tod_dagster.project.settings import Limits

# JSON text sequences put U+001E before each value, and joined files leave a byte order mark between two.
_SPACE = re.compile("[ \t\r\n\x1e\ufeff]*")
COMMENT = "(?://|#|```)[^\r\n]*"
_COMMENT = re.compile(COMMENT)
RUN = 4 * 1024 * 1024
"""The most characters that are parsed at once."""
_LONGEST_TOKEN = 16
_LONGEST_ESCAPE = len(r"\u0000")


def _object(pairs: list[tuple[str, Value]]) -> dict[str, Value]:
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    members.clear()
    seen: Counter[str] = Counter()
    for key, value in pairs:
        members[Twin(key, seen[key]) if seen[key] else key] = value
        seen[key] += 1
    return members


DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=str.encode, parse_int=str.encode, parse_constant=str.encode
)


class Scanner:
    def __init__(self, pieces: Iterator[bytes], name: str, limits: Limits) -> None:
        self._pieces = pieces
        self._name = name
        self._limits = limits
        self._text = ""
        self._at = 0
        self._ended = False
        self._dropped = 0
        self._line = 1
        self._counted = 0
        self._declined = 0
        self.comments: list[int] = []
        """The first lines that were passed over as comments."""

    @property
    def offset(self) -> int:
        return self._dropped + self._at

    @property
    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end of the file."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._fill()

    def peek_document(self) -> str:
        """As `peek`, between values at the top level, where comments may stand."""
        while (first := self.peek()) in ("/", "#", "`"):
            while not self._ended and self._text.find("\n", self._at) < 0:
                self._fill()
            if not (comment := _COMMENT.match(self._text, self._at)):
                break
            self.comments = [*self.comments, self.line][:5]
            self._at = comment.end()
        return first

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def record(self) -> Record:
        """The value at the cursor."""
        self.peek()
        while (record := self._buffered()) is None:
            if len(self._text) - self._at > max(MAX_RECORD, 2 * self._limits.max_cell_length):
                raise self._error(
                    Message(
                        f"one record is longer than {MAX_RECORD:,} characters. Set ",
                        Setting("path"),
                        " to the list of records inside it.",
                    )
                )
            self._fill()
        return record

    def run(self, parse: Callable[[bytes], Value | None]) -> Record | None:
        """Many lines from the cursor as one record. Those that `parse` declines are not offered to it again."""
        if self.offset < self._declined:
            return None
        while len(self._text) - self._at <= RUN and not self._ended:
            self._fill()
        start, most = self._at, self._at + RUN
        end = len(self._text) if len(self._text) <= most else self._text.rfind("\n", start, most)
        lines = self._text[start:end].rstrip(" \t\r\n") if end > start else ""
        if not lines or (value := parse(lines.encode())) is None:
            self._declined = self.offset + (len(lines) or RUN)
            return None
        record = Record(value, self.line, len(lines))
        self._at = self._counted = start + len(lines)
        self._line += len(value) - 1
        return record

    def skip(self, depth: int = 0) -> None:
        """Pass the value at the cursor, however large it is."""
        first = self.peek()
        if first not in ("[", "{"):
            self.record()
        elif self._buffered() is None:
            self.check_depth(depth)
            for _ in self.items() if first == "[" else self.members():
                self.skip(depth + 1)

    def check_depth(self, depth: int) -> None:
        if depth > self._limits.max_depth:
            raise self._error(too_deep(self._limits.max_depth))

    def documents(self) -> Iterator[None]:
        """Stop before each value at the top level. The caller reads or skips it, as with `items` and `members`."""
        while self.peek_document():
            yield
            self.take(",")

    def items(self) -> Iterator[None]:
        return self._between("[", "]")

    def members(self) -> Iterator[str]:
        for _ in self._between("{", "}"):
            if self.peek() != '"':
                raise self._unexpected("expecting a name in double quotes")
            key = self.record().value
            if not self.take(":"):
                raise self._unexpected("expecting ':'")
            yield key

    def _between(self, opening: str, closing: str) -> Iterator[None]:
        self.take(opening)
        while not self.take(closing):
            yield
            if not self.take(",") and self.peek() != closing:
                raise self._unexpected(f"expecting ',' or '{closing}'")

    def _fill(self) -> None:
        kept = self._text[self._at :]
        # Doubling keeps the time linear for a record that is parsed again after each read.
        more = ""
        while len(more) <= len(kept) and (piece := next(self._pieces, None)):
            more += piece.decode()
        self._line, self._dropped = self.line, self.offset
        self._text, self._at, self._counted, self._ended = kept + more, 0, 0, not more

    def _buffered(self) -> Record | None:
        """The value at the cursor, unless it may go on past the text read so far."""
        text, start, line = self._text, self._at, self.line
        try:
            value, end = DECODER.raw_decode(text, start)
        except RecursionError:
            raise self._error(too_deep(self._limits.max_depth)) from None
        except json.JSONDecodeError as error:
            open_string = error.msg.startswith("Unterminated")
            if open_string and len(text) - error.pos > _LONGEST_ESCAPE * self._limits.max_cell_length + 1:
                raise self._error(
                    f"a string is longer than {self._limits.max_cell_length:,} characters. "
                    "Raise max_cell_length if that is right."
                ) from None
            if not self._ended and (open_string or error.pos + _LONGEST_TOKEN > len(text)):
                return None
            self._at = error.pos
            reason = error.msg.removesuffix(" at").removesuffix(" starting")
            raise self._unexpected(reason[0].lower() + reason[1:]) from None
        if end + _LONGEST_TOKEN > len(text) and not self._ended:
            return None
        self._at = end
        return Record(value, line, end - start)

    def _unexpected(self, reason: str) -> TodError:
        rest = self._text[self._at : self._at + 100]
        if not rest.strip() or reason.startswith("unterminated"):
            return self._error("the file ends in the middle of a value. It may be cut short: fetch or export it again.")
        return self._error(f"this is not valid JSON: {reason} at {excerpt(rest, 30)}. Mend the file, or set its type.")

    def _error(self, message: str) -> TodError:
        return TodError(f"{self._name}, line {self.line}: ", message)
