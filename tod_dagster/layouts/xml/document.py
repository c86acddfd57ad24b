"""XML text fed to expat piece by piece. Nothing outside the file is ever opened."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from xml.parsers import expat

from tod_dagster.layouts.nested.layout import PIECE
from tod_dagster.layouts.nested.values import MAX_RECORD
from tod_dagster.project.errors import TodError, excerpt
from tod_dagster.project.messages import Message, Setting
from tod_dagster.project.settings import Limits

# An element around the whole file lets a series of rows with no root be read.
_WRAPPER = "tod-file"
_ENTITY = re.compile(rb"&([^#;&\s]+);")
_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")
_BOMB = expat.errors.codes[expat.errors.XML_ERROR_AMPLIFICATION_LIMIT_BREACH]


class Malformed(TodError):
    def __init__(self, name: str, line: int, offset: int, reason: str) -> None:
        super().__init__(f"{name}, line {line}: this is not well-formed XML: {reason}. Mend the file.")
        self.offset = offset


class _FirstElement(Exception):
    pass


class Document:
    """Offsets count the bytes of the text in UTF-8. Those from `kept` on stay at hand."""

    def __init__(self, pieces: Iterator[bytes], name: str, limits: Limits) -> None:
        self.name = name
        self.kept = 0
        self.instructions: dict[str, str] = {}
        """The processing instructions above the first element."""
        self.texts: list[str] = []
        """The text since the caller last cleared this list."""
        self._pieces = pieces
        self._limits = limits
        self._held = bytearray()
        self._held_from = self._fed = self._shift = self._line_shift = 0
        self._entities = {b"amp", b"lt", b"gt", b"quot", b"apos"}
        self._outside_dtd = False
        self._prolog = self._read_prolog()
        self._fed = len(self._prolog)
        self._first_line = 1 + self._line_shift + self._prolog.count(b"\n")

    @property
    def offset(self) -> int:
        return self._parser.CurrentByteIndex + self._shift

    @property
    def line(self) -> int:
        return self._parser.CurrentLineNumber + self._line_shift

    def error(self, message: str) -> TodError:
        return TodError(f"{self.name}, line {self.line}: ", message)

    def text(self, start: int, end: int) -> bytes:
        return bytes(self._held[start - self._held_from : end - self._held_from])

    def tag(self, offset: int) -> bytes:
        """The tag that starts at an offset."""
        found = _TAG.match(self._held, offset - self._held_from)
        return bytes(found[0]) if found else b""

    def find(self, pattern: re.Pattern[bytes], start: int) -> tuple[int, bytes] | None:
        """The offset and the text of the next match, which starts with its only `<`. It reads as far as it takes."""
        while not (found := pattern.search(self._held, start - self._held_from)):
            end = self._held_from + len(self._held)
            start = max(start, self.tag_start(end), end - PIECE)
            if not self._read():
                return None
        return found.start() + self._held_from, bytes(found[0])

    def parse(
        self,
        start: Callable[[str, dict[str, str]], None],
        end: Callable[[str], None],
        inside: Sequence[str] = (),
        resume: tuple[int, int] | None = None,
    ) -> Iterator[None]:
        """Call `start` and `end` for each element, and pause after each piece.

        `resume` is an offset and its line, from which to go on after a fault, as if within the elements `inside`.
        """

        def checked_start(name: str, attributes: dict[str, str]) -> None:
            # expat drops an unknown entity from an attribute without a word, if a DTD might have declared it.
            for entity in _ENTITY.findall(self.tag(self.offset)) if attributes else ():
                if entity not in self._entities:
                    self._refuse_entity(entity.decode())
            start(name, attributes)

        def checked_end(name: str) -> None:
            if name != _WRAPPER:
                end(name)

        self._fed, line = resume or (self._fed, self._first_line)
        opening = self._prolog + "".join(f"<{name}>" for name in (_WRAPPER, *inside)).encode()
        parser = self._new_parser()
        self._feed(opening)
        self._shift, self._line_shift = self._fed - len(opening), line - parser.CurrentLineNumber
        parser.StartElementHandler = checked_start if self._outside_dtd else start
        parser.EndElementHandler = end
        parser.CharacterDataHandler = self.texts.append
        while piece := self._next_piece():
            self._feed(piece)
            if sum(map(len, self.texts)) > self._limits.max_cell_length + PIECE:
                raise self.error(
                    f"a value is longer than {self._limits.max_cell_length:,} characters. "
                    "Raise max_cell_length if that is right."
                )
            yield
        parser.EndElementHandler = checked_end
        try:
            self._feed(f"</{_WRAPPER}>".encode(), last=True)
        except Malformed as fault:
            if fault.offset < self._fed and self.tag(self.tag_start(fault.offset)):
                raise
            raise self.error(
                "the file ends inside an element. It may be cut short: fetch or export it again."
            ) from None
        yield

    def _next_piece(self) -> bytes:
        """expat scans unfinished markup from its start at each piece, so the pieces grow with it."""
        if self._fed >= self._held_from + len(self._held) and not self._read():
            return b""
        unfinished, most = self._fed - max(self.offset, self._held_from), self._limits.max_cell_length
        if unfinished > most + PIECE:
            raise self.error(
                f"a tag, a comment or a declaration is longer than {most:,} bytes. "
                "Raise max_cell_length if that is right."
            )
        # Some expats try again only once that has doubled, so the sizes are halves of the first that is too long.
        size = most + PIECE + 1
        while size // 2 >= max(PIECE, 2 * unfinished):
            size //= 2
        end = self._fed + size - unfinished
        while self._held_from + len(self._held) < end and self._read():
            pass
        piece = self.text(self._fed, end)
        self._fed += len(piece)
        return piece

    def _new_parser(self) -> expat.XMLParserType:
        self._parser = parser = expat.ParserCreate("utf-8")
        parser.buffer_text = True
        # From expat 2.6 on, finished markup could wait unparsed, and count as unfinished.
        with suppress(AttributeError):
            parser.SetReparseDeferralEnabled(False)  # type: ignore[attr-defined, unused-ignore]
        parser.SkippedEntityHandler = lambda name, is_parameter: None if is_parameter else self._refuse_entity(name)
        parser.ExternalEntityRefHandler = lambda context, base, system, public: self._refuse_entity(system)
        return parser

    def _refuse_entity(self, name: str | None) -> int:
        raise self.error(
            f"the entity {excerpt(name)} is defined outside the file, and tod fetches nothing. "
            "Write its text in its place, or declare it in the file's DOCTYPE."
        )

    def _read_prolog(self) -> bytes:
        def first_element(name: str, attributes: dict[str, str]) -> None:
            raise _FirstElement(self.offset)

        def not_standalone() -> int:
            self._outside_dtd = True
            return 1

        self._read()
        blank = len(self._held) - len(self._held.lstrip())
        self._line_shift = self._held.count(b"\n", 0, blank)
        del self._held[:blank]
        parser = self._new_parser()
        parser.StartElementHandler = first_element
        parser.NotStandaloneHandler = not_standalone
        parser.ProcessingInstructionHandler = self.instructions.__setitem__
        parser.EntityDeclHandler = lambda name, *_: self._entities.add(name.encode())
        try:
            while piece := self._next_piece():
                self._feed(piece)
            with suppress(Malformed):
                self._feed(b"", last=True)
        except _FirstElement as found:
            return self.text(0, found.args[0])
        raise TodError(f"{self.name} holds no XML element. Check that the file is complete, or set its type.")

    def _read(self) -> bool:
        unneeded = min(self.kept, self._fed) - self._held_from
        del self._held[:unneeded]
        self._held_from += unneeded
        if len(self._held) > max(MAX_RECORD, 2 * self._limits.max_cell_length):
            raise self.error(
                Message(
                    f"one row is longer than {MAX_RECORD:,} bytes. Set ",
                    Setting("row_tag"),
                    " to the elements inside it.",
                )
            )
        more = next(self._pieces, b"")
        self._held += more
        return bool(more)

    def _feed(self, piece: bytes, last: bool = False) -> None:
        try:
            self._parser.Parse(piece, last)
        except expat.ExpatError as error:
            if error.code == _BOMB:
                raise self.error("its entities expand to far more than its size. Write their text in full.") from None
            offset = self._parser.ErrorByteIndex + self._shift
            near = self.text(max(self.tag_start(offset), offset - 20), offset + 40).decode(errors="ignore")
            reason = expat.ErrorString(error.code).replace("not well-formed (invalid token)", "a stray character")
            raise Malformed(self.name, self.line, offset, f"{reason} near {excerpt(near, 40)}") from None

    def tag_start(self, offset: int) -> int:
        return self._held_from + max(self._held.rfind(b"<", 0, max(offset - self._held_from, 0) + 1), 0)
