"""The settled type of each place in the records, and the Arrow arrays of its values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, chain
from types import NoneType

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.engine.inference.proof import Declared, Evidence, MisfitAt
from tod_dagster.engine.inference.spellings import all_match, any_holds
from tod_dagster.engine.rows import Widened
from tod_dagster.engine.sql.quoting import quoted
from tod_dagster.engine.types import TEXT, arrow_type
from tod_dagster.engine.values.json_values import nested_of
from tod_dagster.layouts.names import distinct_names
from tod_dagster.layouts.nested import parsed
from tod_dagster.layouts.nested.paths import spelled
from tod_dagster.layouts.nested.shape import LOOKALIKE, NON_FINITE, NUMBERS, Reading, Shape, pointed
from tod_dagster.layouts.nested.values import MAP_KEYS, Refused, Twin, Value, as_object, json_text, too_deep
from tod_dagster.project.errors import excerpt
from tod_dagster.project.messages import Message

_NO_MEMBERS: dict[str, Value] = {}


class Unfit(Exception):
    """A value that its declared type cannot hold."""

    def __init__(self, column: str, value: object, declared: Declared) -> None:
        super().__init__(column, value)
        self.column, self.value, self.declared = column, value, declared


@dataclass
class Form(ABC):
    reading: Reading
    name: str
    type: str

    @abstractmethod
    def array(self, values: list[Value]) -> pa.Array:
        """Raises `Widened` at a value that the sample did not foretell."""

    def of_parsed(self, values: pa.Array) -> pa.Array:
        """The same for values that are `parsed`."""
        return self.array(parsed.one_by_one(values))

    def _kinds(self, values: list[Value], allowed: frozenset[object]) -> set[object]:
        kinds: set[object] = set(map(type, values))
        if not kinds - {NoneType} <= allowed:
            raise Widened(self.name)
        return kinds

    def _text(self, texts: list[Value]) -> pa.Array:
        try:
            array = pa.array(texts, pa.string())
        except UnicodeEncodeError as error:
            raise Refused(
                f"{excerpt(error.object)} in {self.name} holds half of a surrogate pair, which is no character. "
                "Mend the file, or give the column the type JSON to keep the escape."
            ) from None
        return self._within_limit(array)

    def _within_limit(self, array: pa.Array) -> pa.Array:
        most = self.reading.limits.max_cell_length
        if array.nbytes > most and (pc.max(pc.utf8_length(array)).as_py() or 0) > most:
            raise Refused(
                f"a value of {self.name} is longer than {most:,} characters. Raise max_cell_length if that is right."
            )
        return array

    def _json(self, value: Value) -> bytes:
        try:
            return json_text(value, self.reading.limits.max_depth).encode(errors="backslashreplace")
        except RecursionError:
            raise Refused(too_deep(self.reading.limits.max_depth)) from None

    def _raw(self, values: list[Value], kinds: set[object]) -> pa.Array:
        """Text and numbers as they were written, and anything else as JSON."""
        if not kinds <= {str, bytes, NoneType}:
            values = [each if each is None or isinstance(each, str | bytes) else self._json(each) for each in values]
        return self._text(values)


@dataclass
class Leaf(Form):
    kinds: frozenset[object]
    convert: Callable[[pa.Array], pa.Array]
    admits: Callable[[pa.Array], bool] | None = None
    """A test of the strings among the values."""

    def array(self, values: list[Value]) -> pa.Array:
        kinds = self._kinds(values, self.kinds)
        if self.kinds == {bool}:
            return pa.array(values, pa.bool_())
        text = self._raw(values, kinds)
        if self.admits and str in kinds:
            self._admit(text if self.kinds == {str} else self._text([each for each in values if type(each) is str]))
        return self._converted(text)

    def of_parsed(self, values: pa.Array) -> pa.Array:
        if values.type != pa.string():
            return super().of_parsed(values)
        text, kinds = parsed.scalars(values)
        if not kinds.keys() <= self.kinds:
            raise Widened(self.name)
        if self.kinds == {bool}:
            return pc.equal(text, "true")
        self._within_limit(text)
        if self.admits and str in kinds:
            self._admit(text.filter(kinds[str]))
        return self._converted(text)

    def _admit(self, strings: pa.Array) -> None:
        if self.admits and not self.admits(self.reading.rules.cleaned(strings)):
            raise Widened(self.name)

    def _converted(self, text: pa.Array) -> pa.Array:
        try:
            return self.convert(text)
        except MisfitAt:
            raise Widened(self.name) from None


class JsonText(Form):
    def array(self, values: list[Value]) -> pa.Array:
        return self._text([None if each is None else self._json(each) for each in values])


class Given(Form):
    """A declared type, which applies to the text as it was written."""

    def __init__(self, reading: Reading, name: str, type: str) -> None:
        super().__init__(reading, name, type)
        self._for_text = Declared(type, reading.rules)
        self._for_numbers = Declared(type, reading.rules.model_copy(update={"decimal": ".", "thousands": ""}))

    def array(self, values: list[Value]) -> pa.Array:
        arrow, value_tag = arrow_type(self.type), self.reading.value_tag
        if value_tag and arrow.num_fields:
            values = [_conformed(each, arrow, value_tag) for each in values]
        kinds: set[object] = set(map(type, values))
        declared = self._for_numbers if bytes in kinds else self._for_text
        text = self._raw(values, kinds)
        try:
            return nested_of(text, arrow, self._leaves) if arrow.num_fields else declared.convert(text)
        except MisfitAt as misfit:
            raise Unfit(self.name, misfit.value, declared) from None
        except ValueError:
            raise Unfit(self.name, text[0].as_py(), declared) from None

    def _leaves(self, text: pa.Array, type: str) -> pa.Array:
        rules = (self._for_text if self.reading.value_tag else self._for_numbers).rules
        return Declared(type, rules).convert(text) if len(text) else pa.nulls(0, arrow_type(type))


def _conformed(value: Value, arrow: pa.DataType, value_tag: str) -> Value:
    """An XML value with the lists and objects that its type calls for."""
    if value is not None and pa.types.is_list(arrow):
        return [_conformed(each, arrow.value_type, value_tag) for each in (value if type(value) is list else [value])]
    if isinstance(value, str | dict) and pa.types.is_struct(arrow):
        types = {each.name: each.type for each in arrow}
        members = as_object(value, value_tag).items()
        return {key: _conformed(each, types.get(key, pa.null()), value_tag) for key, each in members}
    return value


@dataclass
class Lists(Form):
    item: Form

    def array(self, values: list[Value]) -> pa.Array:
        if self.reading.value_tag:
            values = [each if each is None or type(each) is list else [each] for each in values]
        self._kinds(values, frozenset({list}))
        lists = [each or () for each in values]
        offsets = pa.array([0, *accumulate(map(len, lists))], pa.int32())
        items = self.item.array(list(chain.from_iterable(lists)))
        return pa.ListArray.from_arrays(offsets, items, mask=_nulls(values))

    def of_parsed(self, values: pa.Array) -> pa.Array:
        if not pa.types.is_list(values.type):
            return super().of_parsed(values)
        offsets = pc.subtract(values.offsets, values.offsets[0])
        return pa.ListArray.from_arrays(offsets, self.item.of_parsed(values.flatten()), mask=values.is_null())


@dataclass
class Objects(Form):
    members: Mapping[str, Form]
    """By the file's own keys."""
    names: list[str] = field(default_factory=list)

    def array(self, values: list[Value]) -> pa.Array:
        if value_tag := self.reading.value_tag:
            values = [as_object(each, value_tag) if type(each) is str else each for each in values]
        self._kinds(values, frozenset({dict}))
        objects = [each or _NO_MEMBERS for each in values]
        if not set(chain.from_iterable(objects)) <= self.members.keys():
            raise Widened(self.name)
        arrays = [form.array([each.get(key) for each in objects]) for key, form in self.members.items()]
        return pa.StructArray.from_arrays(arrays, self.names, mask=_nulls(values))

    def of_parsed(self, values: pa.Array) -> pa.Array:
        if not pa.types.is_struct(values.type):
            return super().of_parsed(values)
        given, absent = parsed.members(values), pa.nulls(len(values), pa.string())
        if not given.keys() <= self.members.keys():
            raise Widened(self.name)
        arrays = [form.of_parsed(given.get(key, absent)) for key, form in self.members.items()]
        return pa.StructArray.from_arrays(arrays, self.names, mask=values.is_null())


def _nulls(values: list[Value]) -> pa.Array:
    return pa.array([each is None for each in values], pa.bool_())


def form_of(shape: Shape, notices: list[str]) -> Form:
    """The narrowest form that holds every value that the shape has seen."""
    reading, name, kinds = shape.reading, spelled(shape.steps), shape.kinds
    if shape.declared == "JSON" and not reading.value_tag:
        return JsonText(reading, name, "JSON")
    if shape.declared:
        return Given(reading, name, shape.declared)
    if shape.is_map:
        notices.append(f"Column {name} is kept as JSON, as it has more than {MAP_KEYS} different keys.")
        return JsonText(reading, name, "JSON")
    if reading.value_tag:
        single = objects_of(shape, notices) if dict in kinds else _xml_text(shape, name, notices)
        return Lists(reading, name, f"{single.type}[]", single) if list in kinds else single
    if kinds == {dict}:
        return objects_of(shape, notices)
    if kinds == {list} and shape.item:
        item = form_of(shape.item, notices)
        return Lists(reading, name, f"{item.type}[]", item)
    return _json_scalar(shape, name, notices)


def objects_of(shape: Shape, notices: list[str]) -> Form:
    name = spelled(shape.steps)
    if not shape.members:
        return _OnlyEmpty(shape.reading, name, "JSON")
    own: list[str] = []
    printable = (key.encode(errors="backslashreplace").decode().replace("\0", r"\u0000") for key in shape.members)
    names = distinct_names(list(printable), own)
    notices += [Message(f"In {name}: ", each) if shape.steps else each for each in own]
    if any(isinstance(key, Twin) and key.number for key in shape.members):
        notices.append(f"Some objects{f' in {name}' if shape.steps else ''} have a key twice. Both values are kept.")
    members = {key: form_of(member, notices) for key, member in shape.members.items()}
    typed = ", ".join(f"{quoted(each)} {form.type}" for each, form in zip(names, members.values(), strict=True))
    return Objects(shape.reading, name, f"STRUCT({typed})", members, names)


class _OnlyEmpty(JsonText):
    """Objects without keys, for which there is no STRUCT."""

    def array(self, values: list[Value]) -> pa.Array:
        if any(values):
            raise Widened(self.name)
        return super().array(values)


def _xml_text(shape: Shape, name: str, notices: list[str]) -> Form:
    evidence = shape.texts
    if evidence.doubt:
        notices.append(Message(f"Column {name} stays text: ", evidence.doubt))
    admits = None if evidence.type != TEXT else lambda text: _stays_text(evidence, text)
    return Leaf(shape.reading, name, evidence.type, frozenset({str}), evidence.convert, admits)


def _stays_text(evidence: Evidence, text: pa.Array) -> bool:
    evidence.add(text)
    return evidence.type == TEXT


def _json_scalar(shape: Shape, name: str, notices: list[str]) -> Form:
    reading, kinds, numbers = shape.reading, frozenset[object](shape.kinds), shape.numbers
    rules = reading.rules
    if kinds == {bool}:
        return Leaf(reading, name, "BOOLEAN", kinds, lambda text: text)
    if kinds <= {str}:
        if shape.only_dates and shape.texts.type.startswith(("DATE", "TIME")):
            dated = shape.texts
            return Leaf(reading, name, dated.type, kinds, dated.convert, lambda x: all_match(x, reading.date_pattern))
        return Leaf(reading, name, TEXT, kinds, rules.cleaned)
    if kinds == {bytes} and not (rules.detect_types and numbers.type != TEXT):
        if rules.detect_types:
            notices.append(f"Column {name} is text, as no one numeric type holds all its numbers exactly.")
        return Leaf(reading, name, TEXT, kinds, NUMBERS.cleaned)
    if kinds - {str} == {bytes} and shape.only_non_finite and rules.detect_types and numbers.type != TEXT:

        def convert(text: pa.Array) -> pa.Array:
            return numbers.convert(pointed(rules.cleaned(text) if str in kinds else text))

        return Leaf(reading, name, numbers.type, kinds, convert, lambda text: all_match(text, NON_FINITE))
    words = {str: "text", bytes: "numbers", bool: "truth values", list: "lists", dict: "objects"}
    mixed = " and ".join(word for kind, word in words.items() if kind in kinds)
    if kinds & {list, dict} or shape.has_lookalike:
        notices.append(f"Column {name} is kept as JSON, as it mixes {mixed}. Declare its type to read it otherwise.")
        return JsonText(reading, name, "JSON")
    notices.append(f"Column {name} is text, as it mixes {mixed}. Declare its type to read it otherwise.")
    return Leaf(reading, name, TEXT, kinds, rules.cleaned, lambda text: not any_holds(text, LOOKALIKE))
