"""What the values at each place in the records have shown: their kinds, their keys and their text's types."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from types import NoneType

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.engine.inference.proof import Evidence, TextRules
from tod_dagster.engine.inference.spellings import all_match, any_holds
from tod_dagster.engine.types import TEXT
from tod_dagster.layouts.nested import parsed
from tod_dagster.layouts.nested.paths import Steps, Wildcard
from tod_dagster.layouts.nested.values import MAP_KEYS, Refused, Value, as_object, too_deep
from tod_dagster.project.messages import Message, Setting
from tod_dagster.project.settings import Limits

NUMBERS = TextRules(decimal=".", thousands="")
LOOKALIKE = r"^(?:true|false|NaN|-?Infinity|-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)$"
"""Text that could be taken for a JSON number or truth value."""
NON_FINITE = "NaN|nan|-?Infinity|-?inf"
_DEEPEST_PARSED = 32
"""Arrow's files do not nest much deeper."""


def pointed(numbers: pa.Array) -> pa.Array:
    """JSON numbers with a point before each exponent. In plain text, 12e3 would be taken for a code."""
    has_exponent = any_holds(numbers, "^-?[0-9]+[eE]", "eE")
    return pc.replace_substring_regex(numbers, "^(-?[0-9]+)[eE]", r"\1.0e") if has_exponent else numbers


@dataclass
class Reading:
    """How one file's records are read."""

    limits: Limits
    rules: TextRules
    declared: Callable[[str], str | None]
    """A column's type, if it is not to be detected."""
    value_tag: str | None = None
    """Set for XML, where all values are text, a lone value may be a list of one, and text may be an object's own."""
    flatten: bool = False
    places: int = 0

    @property
    def date_pattern(self) -> str:
        """What a JSON string must look like to be tried as a date or a time."""
        return r"\S.*\S" if self.rules.date_format or self.rules.timestamp_format else r"(?:\d{4}-|\d\d:).*\S"


class Shape:
    def __init__(self, reading: Reading, steps: Steps = ()) -> None:
        self.reading = reading
        self.steps = steps
        self.kinds: set[type] = set()
        self.members: dict[str, Shape] = {}
        self.item: Shape | None = None
        self.is_map = False
        """Whether the objects here have too many keys for each to be a member."""
        self.numbers = Evidence(NUMBERS)
        self.texts = Evidence(reading.rules)
        self.example: Value = None
        self.only_dates = self.only_non_finite = True
        self.has_lookalike = False
        is_column = len(steps) == 1 or (reading.flatten and steps and Wildcard.ITEMS not in steps)
        self.declared = reading.declared(".".join(map(str, steps))) if is_column else None
        reading.places += 1

    def member(self, key: str) -> "Shape":
        if key not in self.members:
            self.members[key] = Shape(self.reading, (*self.steps, key))
        return self.members[key]

    def parsed_type(self) -> pa.DataType | None:
        """The array that holds such values once they are `parsed`. None if they must be read one by one."""
        if self.declared or self.is_map or len(self.steps) > _DEEPEST_PARSED:
            return None
        if self.kinds == {dict}:
            fields = {key: each.parsed_type() for key, each in self.members.items() if parsed.can_name_field(key)}
            return None if any(each is None for each in fields.values()) else pa.struct(fields)
        if self.kinds == {list} and self.item:
            return None if (item := self.item.parsed_type()) is None else pa.list_(item)
        return None if self.kinds & {dict, list} else pa.string()

    def add_parsed(self, values: pa.Array) -> None:
        """They have a type that `parsed_type` gave, so their objects and lists are known."""
        if pa.types.is_struct(values.type):
            for key, member in () if self.is_map else parsed.members(values).items():
                self.members[key].add_parsed(member)
        elif pa.types.is_list(values.type) and self.item:
            self.item.add_parsed(values.flatten())
        else:
            text, kinds = parsed.scalars(values)
            self.kinds |= kinds.keys()
            if bytes in kinds:
                self.numbers.add(pointed(text.filter(kinds[bytes])))
            if str in kinds:
                self._add_text(text.filter(kinds[str]))

    def add(self, values: list[Value]) -> None:
        kinds = set(map(type, values)) - {NoneType}
        if self.declared == TEXT and self.reading.flatten and dict in kinds:
            self.declared = None
        if self.declared or not kinds:
            return
        if kinds & {dict, list} and len(self.steps) > self.reading.limits.max_depth:
            raise Refused(too_deep(self.reading.limits.max_depth))
        if self.reading.value_tag:
            self._add_xml(values, kinds, self.reading.value_tag)
            return
        self.kinds |= kinds
        for kind in kinds:
            alike: list[Value] = [each for each in values if type(each) is kind]
            if self.example in (None, [], {}):
                self.example = next(filter(None, alike), alike[0])
            if kind is dict:
                self._add_objects(alike)
            elif kind is list:
                self.item = self.item or Shape(self.reading, (*self.steps, Wildcard.ITEMS))
                self.item.add(list(chain.from_iterable(alike)))
            elif kind is bytes:
                self.numbers.add(pointed(pa.array(alike, pa.string())))
            elif kind is str:
                self._add_strings(alike)

    def _add_xml(self, values: list[Value], kinds: set[type], value_tag: str) -> None:
        if list in kinds:
            values = [item for each in values for item in (each if type(each) is list else [each])]
            kinds |= set(map(type, values)) - {NoneType}
        if dict in kinds and dict not in self.kinds and self.example is not None:
            own = self.member(value_tag)
            own.kinds, own.texts, own.example = {str}, self.texts, self.example
        self.kinds |= kinds
        if dict in self.kinds:
            self._add_objects([as_object(each, value_tag) for each in values if each is not None])
            return
        self.texts.add(pa.array(values, pa.string()))
        if self.example is None:
            self.example = next((each for each in values if each and as_object(each, value_tag)), None)

    def _add_objects(self, objects: list[dict[str, Value]]) -> None:
        if self.is_map:
            return
        gathered = defaultdict(list)
        for key, value in chain.from_iterable(map(dict.items, objects)):
            gathered[key].append(value)
        new = len(gathered.keys() - self.members.keys())
        most = self.reading.limits.max_columns
        if not self.steps and len(self.members) + new > most:
            remedy = (
                ""
                if self.reading.value_tag
                else Message(" If the keys are ids, set ", Setting("path"), " to end with * for a row of each.")
            )
            raise Refused(
                Message(
                    f"the records have more than {most:,} keys. Raise ",
                    Setting("max_columns"),
                    " if that is right.",
                    remedy,
                )
            )
        if self.steps and new and (len(self.members) + new > MAP_KEYS or self.reading.places > 10 * MAP_KEYS + most):
            self.is_map, self.members = True, {}
            return
        for key, values in gathered.items():
            self.member(key).add(values)

    def _add_strings(self, strings: list[str]) -> None:
        try:
            self._add_text(pa.array(strings, pa.string()))
        except UnicodeEncodeError:
            # Half a surrogate pair is refused later, with its line.
            self.only_dates = self.only_non_finite = False

    def _add_text(self, strings: pa.Array) -> None:
        text = self.reading.rules.cleaned(strings)
        self.only_dates = self.only_dates and all_match(text, self.reading.date_pattern)
        self.only_non_finite = self.only_non_finite and all_match(text, NON_FINITE)
        self.has_lookalike = self.has_lookalike or any_holds(text, LOOKALIKE)
        if self.only_dates:
            self.texts.add(text)
        if self.only_non_finite:
            self.numbers.add(text)
