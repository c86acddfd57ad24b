"""Where a JSON file's records are, and the walk that streams them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from tod_dagster.engine.rows import BATCH_BYTES
from tod_dagster.layouts.json.scanner import Scanner
from tod_dagster.layouts.nested.paths import Steps, Wildcard, spelled
from tod_dagster.layouts.nested.values import MAP_KEYS, Record, Twin, Value, restate
from tod_dagster.project.errors import TodError, listed, nearest
from tod_dagster.project.messages import Message, Setting

_MOST_NAMED = 1000
_SURVEYED = BATCH_BYTES // 4


@dataclass
class Walk:
    """One pass over the records at a path."""

    scanner: Scanner
    name: str
    notices: list[str]
    parse: Callable[[bytes], Value | None] | None = None
    """Reads many lines at once, if it can."""
    _passed: dict[str, None] = field(default_factory=dict)
    _reached: bool = False
    _comments: int = 0

    def records(self, steps: Steps, lines: bool) -> Iterator[Record]:
        for _ in self.scanner.documents():
            if len(self.scanner.comments) > self._comments:
                self._tell_comments()
            if lines and not steps:
                yield (self.parse and self.scanner.run(self.parse)) or self.scanner.record()
            else:
                yield from self._down(steps, 0)
        if steps and not self._reached:
            hint = nearest(spelled(steps), self._passed) or f" It holds {listed(self._passed) or 'no keys'}."
            raise TodError(f"{self.name} has nothing at the path {spelled(steps)}.{hint}")
        self._tell_comments()

    def _tell_comments(self) -> None:
        if lines := self.scanner.comments:
            self._comments = len(lines)
            restate(self.notices, f"{self.name}: comments were passed over,", f"first at line {listed(lines)}.")

    def _down(self, steps: Steps, depth: int) -> Iterator[Record]:
        scanner = self.scanner
        first = scanner.peek()
        rest = steps[depth:]
        if rest in ((), (Wildcard.ITEMS,)):
            self._reached = True
            if depth and first == "n":
                scanner.skip()
            elif first == "[":
                for _ in scanner.items():
                    yield scanner.record()
            else:
                yield scanner.record()
        elif first == "{" and rest == (Wildcard.MEMBERS,):
            self._reached = True
            for key in scanner.members():
                record = scanner.record()
                members = record.value if isinstance(record.value, dict) else {"value": record.value}
                own = {Twin(each, 0) if each == "key" else each: value for each, value in members.items()}
                yield record._replace(value={"key": key} | own)
        elif first == "{" and isinstance(rest[0], str):
            for key in scanner.members():
                if key == rest[0]:
                    yield from self._down(steps, depth + 1)
                else:
                    self._pass(steps, (*steps[:depth], key))
        elif first == "{" and rest[0] is Wildcard.MEMBERS:
            self._note(steps, f"the keys of {spelled(steps[:depth])}")
            for _ in scanner.members():
                yield from self._down(steps, depth + 1)
        elif first == "[" and (rest[0] is Wildcard.ITEMS or isinstance(rest[0], int)):
            for index, _ in enumerate(scanner.items()):
                if rest[0] in (Wildcard.ITEMS, index):
                    yield from self._down(steps, depth + 1)
                else:
                    self._pass(steps, (*steps[:depth], index))
        else:
            self._pass(steps, steps[:depth])

    def _pass(self, steps: Steps, passed: Steps) -> None:
        self._note(steps, spelled(passed))
        self.scanner.skip()

    def _note(self, steps: Steps, passed: str) -> None:
        if passed not in self._passed and len(self._passed) < _MOST_NAMED:
            self._passed[passed] = None
            opening = f"{self.name}: passed over, outside the path {spelled(steps)}:"
            restate(
                self.notices,
                opening,
                Message(f"{listed(self._passed)}. Set ", Setting("path"), " to another part, or to $ for the whole."),
            )


class _Enough(Exception):
    pass


@dataclass
class Survey:
    """What the start of a file shows of its structure."""

    lines: bool = False
    """Whether it is a series of values, each a record."""
    lists: dict[Steps, int] = field(default_factory=dict)
    """The lists of objects in it, each with the characters that it takes."""

    @property
    def candidates(self) -> list[Steps]:
        """The lists that may be the records: those not dwarfed by another."""
        largest = max(self.lists.values(), default=0)
        return [steps for steps, size in self.lists.items() if 4 * size >= largest]


def survey(scanner: Scanner) -> Survey:
    found = Survey()
    first = scanner.peek_document()
    try:
        if first == "[":
            for _ in scanner.items():
                if scanner.peek() == "{" or scanner.offset > _SURVEYED:
                    return found
                scanner.skip()
        elif first:
            _survey(scanner, (), found)
    except _Enough:
        return found
    scanner.take(",")
    if scanner.peek_document():
        return Survey(lines=True)
    # A short list inside a lone record is no reason to pass over the rest of it.
    return found if 10 * sum(found.lists.values()) >= scanner.offset else Survey()


def _survey(scanner: Scanner, steps: Steps, found: Survey) -> None:
    scanner.check_depth(len(steps))
    first, start = scanner.peek(), scanner.offset
    if first == "[":
        for index, _ in enumerate(scanner.items()):
            listing = steps in found.lists or (index == 0 and scanner.peek() == "{")
            scanner.skip()
            if listing:
                found.lists[steps] = scanner.offset - start
                if found.lists[steps] > _SURVEYED:
                    raise _Enough
    elif first == "{":
        keyed = (*steps, Wildcard.MEMBERS)
        objects = 0
        for index, key in enumerate(scanner.members()):
            objects += scanner.peek() == "{"
            if objects <= max(index, MAP_KEYS):
                _survey(scanner, (*steps, key), found)
                continue
            # So many keys, each with an object, are the records' ids.
            if keyed not in found.lists:
                found.lists = {other: size for other, size in found.lists.items() if other[: len(steps)] != steps}
            scanner.skip()
            found.lists[keyed] = scanner.offset - start
            if found.lists[keyed] > _SURVEYED:
                raise _Enough
    else:
        scanner.skip()
