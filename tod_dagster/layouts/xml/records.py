"""Row elements as nested values, in spark-xml's shape."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from tod_dagster.layouts.fields import Field, folded
from tod_dagster.layouts.nested.values import Record, Value, restate, too_deep
from tod_dagster.layouts.xml.document import Document, Malformed
from tod_dagster.layouts.xml.names import unescaped
from tod_dagster.layouts.xml.options import PREFIX, Options
from tod_dagster.project.errors import TodError, counted, listed, nearest
from tod_dagster.project.messages import Message, Setting

INSTRUCTION = "tod"
"""The processing instruction in which a file that tod wrote states its columns."""
LIST_MARK = "tod:list"
"""The attribute that tells an `empty` list, or one with a NULL `item`, from no list."""

Validator = Callable[[bytes, dict[str, str]], str | None]
"""From a row's text and the namespaces around it, what is wrong with it."""

_SPACE = " \t\r\n"
_MOST_NAMED = 100
SCHEMA_INSTANCE = "http://www.w3.org/2001/XMLSchema-instance"


class Walk:
    """One pass over the rows of a document."""

    def __init__(
        self,
        document: Document,
        row_tag: str,
        options: Options,
        max_depth: int,
        validator: Validator | None,
        fields: Sequence[Field],
        notices: list[str],
    ) -> None:
        self._document = document
        self._row_tag = row_tag
        self._row_path = row_tag.split("/")
        self._options = options
        self._max_depth = max_depth
        self._validator = validator
        self._wildcard = next((each for each in fields if each.name == options.wildcard_col_name), None)
        self._declared = {folded(name) for each in fields for name in (each.name, *each.synonyms)}
        self._child = 0
        """The offset of the row's child that began last."""
        self._notices = notices
        self._texts = document.texts
        self._own = INSTRUCTION in document.instructions
        self._key = cache(self._name)
        self._cleans = (
            options.ignore_surrounding_spaces or options.treat_empty_values_as_nulls or options.null_value is not None
        )
        self._around: list[str] = []
        """The open elements outside the rows."""
        self._namespaces: dict[str, str] = {}
        self._nil = {"xsi:nil"}
        self._open: list[tuple[dict[str, str], dict[str, Value], list[str]]] = []
        """For each open element of the row: its attributes, its members and its pieces of text."""
        self._row = (0, 0, "")
        """The offset, the line and the tag of the row that began last."""
        self._done: list[Record] = []
        self._passed: dict[str, None] = {}
        self._tags: dict[str, None] = {}
        self._mixed: dict[str, None] = {}
        self._faults: list[int] = []
        self._fault_count = 0

    def records(self) -> Iterator[Record]:
        pieces = self._document.parse(self._start, self._end)
        while True:
            try:
                for _ in pieces:
                    yield from self._taken()
                break
            except Malformed as fault:
                resume = self._recovered(fault)
                pieces = self._document.parse(self._start, self._end, self._around, resume)
        self._note_text()
        if not self._row[2] and len(self._tags) > 1:
            hint = nearest(self._row_tag, self._tags) or f" Its elements are {listed(self._tags)}."
            raise TodError(f"{self._document.name} has no element {self._row_tag} for row_tag.{hint}")
        yield from self._taken()

    def _taken(self) -> list[Record]:
        name = self._document.name
        if self._passed:
            opening = f"{name}: passed over, outside the rows {self._row_tag}:"
            restate(
                self._notices,
                opening,
                Message(f"{listed(self._passed)}. Set ", Setting("row_tag"), " to read another part."),
            )
        if self._mixed:
            rest = f"{listed(self._mixed)}. It is kept as {self._options.value_tag}, without its place among them."
            restate(self._notices, f"{name}: text stands between the elements of", rest)
        if self._faults:
            kept = f"kept as text in {self._options.column_name_of_corrupt_record}"
            fate = kept if self._options.mode == "PERMISSIVE" else "dropped"
            rest = f"{counted(self._fault_count, 'row')}, first at line {listed(self._faults)}."
            restate(self._notices, f"{name}: malformed and {fate}:", rest)
        done, self._done = self._done, []
        return done

    def _name(self, name: str) -> str:
        if self._options.ignore_namespace:
            name = name.rpartition(":")[2]
        return unescaped(name) if self._own else name

    def _is_row(self, name: str) -> bool:
        if self._key(name) != self._row_path[-1] != name:
            return False
        path = ["", *self._around, name][-len(self._row_path) :]
        return self._row_path in (path, [self._key(each) for each in path])

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        opened, texts = self._open, self._texts
        if opened:
            if texts:
                if (text := "".join(texts)).strip(_SPACE):
                    opened[-1][2].append(text)
                texts.clear()
            if len(opened) > self._max_depth:
                raise self._document.error(too_deep(self._max_depth))
            if self._wildcard and len(opened) == 1:
                self._child = self._document.offset
            opened.append((attributes, {}, []))
            return
        document = self._document
        document.kept = document.offset
        self._note_text()
        if self._is_row(name):
            self._row = (document.kept, document.line, name)
            opened.append((attributes, {}, []))
            return
        if len(self._around) > self._max_depth:
            raise document.error(too_deep(self._max_depth))
        self._around.append(name)
        _note(self._tags, name)
        for key, value in attributes.items():
            if key.partition(":")[0] == "xmlns":
                self._namespaces[key] = value
                self._note_namespace(key, value)
            elif not key.endswith(("schemaLocation", "SchemaLocation")) and not self._options.exclude_attribute:
                _note(self._passed, "/".join([*self._around, f"@{key}"]))

    def _note_text(self) -> None:
        if "".join(self._texts).strip(_SPACE):
            _note(self._passed, "/".join(self._around) or "text outside any element")
        self._texts.clear()

    def _note_namespace(self, key: str, value: str) -> None:
        if value == SCHEMA_INSTANCE:
            self._nil.add(f"{key.partition(':')[2]}:nil")

    def _end(self, name: str) -> None:
        opened, texts = self._open, self._texts
        if not opened:
            self._note_text()
            self._around.pop()
            return
        attributes, members, pieces = opened.pop()
        value: Value = "".join(texts)
        texts.clear()
        if attributes or members or not opened:
            value = self._structure(name, attributes, members, pieces, value)
        elif self._cleans:
            value = self._cleaned(value)
        if not opened:
            self._end_row(value)
            return
        siblings, key = opened[-1][1], self._key(name)
        if self._wildcard and len(opened) == 1 and folded(key) not in self._declared:
            key, value = self._wildcard.name, self._document.text(self._child, self._end_of(self._child)).decode()
        if key in siblings:
            _repeat(siblings, key, value)
        else:
            siblings[key] = value

    def _structure(
        self, name: str, attributes: dict[str, str], children: dict[str, Value], pieces: list[str], text: str
    ) -> Value:
        options = self._options
        members: dict[str, Value] = {}
        nil = False
        mark = attributes.pop(LIST_MARK, None) if self._own else None
        for key, value in attributes.items():
            if key.partition(":")[0] == "xmlns":
                self._note_namespace(key, value)
            elif key in self._nil:
                nil = value in ("true", "1")
            elif not options.exclude_attribute:
                _add(members, options.attribute_prefix + self._key(key), self._cleaned(value))
        if mark:
            return [] if mark == "empty" else [None]
        if not members and not children and self._open:
            return None if nil and not text.strip(_SPACE) else self._cleaned(text)
        if text.strip(_SPACE) or (text and not children and "\n" not in text):
            pieces.append(text)
        if pieces and children:
            _note(self._mixed, name)
        for piece in pieces:
            _add(members, options.value_tag, self._cleaned(piece))
        for key, child in children.items():
            _add(members, key, child)
        return members

    def _cleaned(self, text: str) -> str | None:
        options = self._options
        if options.ignore_surrounding_spaces:
            text = text.strip()
        return (
            None if text == options.null_value or (options.treat_empty_values_as_nulls and not text.strip()) else text
        )

    def _end_of(self, start: int) -> int:
        """The offset after the element that began there, and is now ending."""
        document = self._document
        opening = document.tag(start)
        return start + len(opening) if opening.endswith(b"/>") else document.offset + len(document.tag(document.offset))

    def _end_row(self, value: Value) -> None:
        document = self._document
        start, line, _ = self._row
        if self._wildcard and isinstance(value, dict):
            others = value.setdefault(self._wildcard.name, None)
            if isinstance(others, list) and not (self._wildcard.type or "").endswith("[]"):
                value[self._wildcard.name] = "".join(map(str, others))
        if self._validator:
            end = self._end_of(start)
            if fault := self._validator(document.text(start, end), self._namespaces):
                if self._options.mode == "FAILFAST":
                    raise TodError(f"{document.name}, line {line}: the row breaks its XSD: {fault} {_OTHER_MODES}")
                self._reject(start, end, line)
                return
        self._done.append(Record(value, line, document.offset - start))

    def _recovered(self, fault: Malformed) -> tuple[int, int]:
        """Set the malformed row aside, and give the offset and the line from which to go on."""
        document = self._document
        start, line, name = self._row
        if not self._open:
            start, name = document.tag_start(fault.offset), name or self._row_path[-1]
            line = document.line - document.text(start, fault.offset).count(b"\n")
            if not re.match(rb"<%b\s" % re.escape(name.encode()), document.text(start, fault.offset + 1)):
                raise fault
        if self._options.mode == "FAILFAST":
            raise TodError(f"{fault} {_OTHER_MODES}")
        tag, parent = (re.escape(each.encode()) for each in (name, ["", *self._around][-1]))
        found = document.find(re.compile(rb"</%b\s*>|<%b[\s/>]|</%b\s*>" % (tag, tag, parent)), start + 1)
        if not found:
            raise fault
        end = found[0] + len(found[1]) * (found[1][2:-1].strip() == name.encode())
        self._reject(start, end, line)
        self._open.clear()
        self._texts.clear()
        self._row = (start, line, name)
        return end, line + document.text(start, end).count(b"\n")

    def _reject(self, start: int, end: int, line: int) -> None:
        self._fault_count += 1
        self._faults = [*self._faults, line][:5]
        if self._options.mode == "PERMISSIVE":
            text = self._document.text(start, end).decode().rstrip()
            self._done.append(Record({self._options.column_name_of_corrupt_record: text}, line, end - start))


_OTHER_MODES = f"To read on, set the option {PREFIX}mode to PERMISSIVE or DROPMALFORMED."


def _note(names: dict[str, None], name: str) -> None:
    if len(names) < _MOST_NAMED:
        names[name] = None


def _add(members: dict[str, Value], key: str, value: Value) -> None:
    if key in members:
        _repeat(members, key, value)
    else:
        members[key] = value


def _repeat(members: dict[str, Value], key: str, value: Value) -> None:
    if not isinstance(members[key], list):
        members[key] = [members[key]]
    members[key] += value if isinstance(value, list) else [value]
