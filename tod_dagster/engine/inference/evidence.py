"""One column of text: the type that its values prove, and their exact conversion to a type."""

import re
from collections.abc import Callable
from functools import cache
from typing import Literal, Self

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import field_validator, model_validator

from tod_dagster.engine.inference.spellings import (
    DATE_FORMATS,
    NO_TEXT,
    Clock,
    Formatted,
    Iso,
    Number,
    Spelling,
    Truth,
    all_match,
    any_holds,
    as_floats,
    format_pattern,
    matches,
)
from tod_dagster.engine.sql.database import evaluate
from tod_dagster.engine.types import TEXT, arrow_type
from tod_dagster.engine.values.casts import Misfit, exactly
from tod_dagster.project.errors import excerpt
from tod_dagster.project.messages import Message, Setting
from tod_dagster.project.models import Model

_SPACES = " \u00a0\u202f"
_PADDING = f"\t{_SPACES}"


class TextRules(Model):
    """How text becomes values."""

    detect_types: bool = True
    """Whether columns get the type that all their values prove. Otherwise they are text."""
    null_values: tuple[str, ...] = ()
    """Texts that stand for NULL, such as NA."""
    trim: bool = False
    """Whether to remove the spaces around text."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. By default each column's values decide."""
    thousands: Literal["", ",", ".", " ", "'"] | None = None
    """The mark between thousands; empty for none. By default each column's values decide."""
    date_format: str | None = None
    """How dates are written, such as %d/%m/%Y. ISO 8601 is always understood."""
    timestamp_format: str | None = None
    """How timestamps are written, such as %d/%m/%Y %H:%M. By default, a date and then a usual time of day."""

    @field_validator("null_values", mode="before")
    @classmethod
    def _texts(cls, given: object) -> object:
        values = given if isinstance(given, list | tuple) else [given]
        if None in values:
            raise ValueError("put NULL, null and ~ in quotes, or YAML takes them for no value")
        return [str(each) if type(each) in (int, float) else each for each in values]

    @field_validator("date_format", "timestamp_format")
    @classmethod
    def _known_format(cls, form: str | None) -> str | None:
        if form is not None:
            format_pattern(form)
            if not re.search("%[Yy]", form):
                raise ValueError("write a format that holds the year, such as %d/%m/%Y")
        return form

    @model_validator(mode="after")
    def _distinct_marks(self) -> Self:
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError("decimal and thousands must differ")
        return self

    def dates(self) -> list[Spelling]:
        """The ways in which a column may spell dates, the likeliest first."""
        given = [Formatted(form) for form in (self.timestamp_format, self.date_format) if form]
        usual = [] if self.date_format else [Formatted(form) for form in DATE_FORMATS]
        return [*given, Iso(zoned=False), Iso(zoned=True, unit="us"), *usual]

    def cleaned(self, values: pa.Array) -> pa.Array:
        """Text under `trim` and `null_values`."""
        return _without(pc.utf8_trim(values, _PADDING) if self.trim else values, self.null_values)

    def bare(self, values: pa.Array) -> pa.Array:
        """Text as numbers and dates are read from it: without padding, and NULL where nothing is left."""
        return _without(pc.utf8_trim(values, _PADDING), ("", *self.null_values))


def _without(values: pa.Array, nulls: tuple[str, ...]) -> pa.Array:
    for null in nulls:
        found = pc.equal(values, null)
        if found.true_count:
            values = pc.if_else(found, NO_TEXT, values)
    return values


def _numbers(rules: TextRules) -> list[Number]:
    marks = (
        f",.'’{_SPACES}" if rules.thousands is None else {" ": _SPACES, "'": "'’"}.get(rules.thousands, rules.thousands)
    )
    return [Number(each, marks.replace(each, "")) for each in rules.decimal or ".," if each != rules.thousands]


@cache
def _compiled(spelling: Spelling) -> re.Pattern[str]:
    return re.compile(spelling.pattern)


@cache
def _opening(spelling: Formatted) -> re.Pattern[str]:
    return re.compile(format_pattern(spelling.form))


def _spells(spelling: Spelling, text: str) -> bool:
    # A date with every usual time of day is a long pattern, and compiling all of them takes a tenth of a second.
    if isinstance(spelling, Formatted) and not _opening(spelling).match(text):
        return False
    return bool(_compiled(spelling).fullmatch(text))


def _day_or_month(first: Spelling, second: Spelling, rules: TextRules) -> bool:
    """Whether two spellings read the same dates in opposite orders, and no setting chooses."""
    if not isinstance(first, Formatted) or not isinstance(second, Formatted):
        return False
    given = first.form in (rules.date_format, rules.timestamp_format)
    return not given and {first.form[:2], second.form[:2]} == {"%d", "%m"}


class Evidence:
    """What a column's values prove. `add` them, then read `type` and `convert` them."""

    def __init__(self, rules: TextRules) -> None:
        self.rules = rules
        self.example: str | None = None
        """A value that shows how the column is spelled. None while it is empty."""
        self._alive: list[Spelling] = []
        self._digits = False

    @property
    def is_text(self) -> bool:
        """Whether no further value can make the column anything but text."""
        return not self.rules.detect_types or (self.example is not None and not self._alive)

    def add(self, values: pa.Array) -> None:
        if self.is_text or values.null_count == len(values):
            return
        values = self.rules.bare(values).drop_null()
        if not len(values):
            return
        if self.example is None:
            self.example = first = values[0].as_py()
            every = [Truth(), *self.rules.dates(), *_numbers(self.rules), Clock()]
            self._alive = [each for each in every if _spells(each, first)]
        self._alive = [wider for each in self._alive if (wider := each.holding(values))]
        if self._alive and isinstance(self._alive[0], Number):
            self._digits = self._digits or any_holds(values, "[0-9]")
            if self.example.lstrip("-").isdecimal() and any(getattr(each, "grouped", "") for each in self._alive):
                self.example = values.filter(pc.match_substring_regex(values, "[0-9][^0-9]"))[0].as_py()

    @property
    def spelling(self) -> Spelling | None:
        """How the column is read. None for text."""
        if (
            not self._alive
            or self.doubt
            or (isinstance(self._alive[0], Number) and (self._alive[0].is_code or not self._digits))
        ):
            return None
        return self._alive[0]

    @property
    def type(self) -> str:
        return spelling.type if (spelling := self.spelling) else TEXT

    @property
    def doubt(self) -> str | None:
        """Why values that all look typed stay text, and the setting that decides it."""
        if not self._alive:
            return None
        first, *others = self._alive
        if others and _day_or_month(first, others[0], self.rules):
            return _which_order(self.example, first, others[0])
        if not isinstance(first, Number) or not first.grouped or first.is_code:
            return None
        if any(isinstance(each, Number) and each.scale for each in others):
            return which_mark(self.example)
        if not first.scale and set(first.grouped) & set(". ") and self.rules.thousands is self.rules.decimal is None:
            return Message(
                f"{excerpt(self.example)} may be a number or a code. Set ",
                Setting("thousands"),
                " to read it as a number.",
            )
        return None

    @property
    def point_may_group(self) -> bool:
        """Whether every point in the column could also stand between thousands, as in 1.234."""
        return any(isinstance(each, Number) and each.grouped == "." for each in self._alive[1:])

    def convert(self, values: pa.Array) -> pa.Array:
        """The values as `type`. Raises `Misfit` at one that was not added and does not fit."""
        spelling = self.spelling
        if spelling is None:
            return self.rules.cleaned(values)
        if values.null_count == len(values):
            return pa.nulls(len(values), arrow_type(spelling.type))
        found = None if self.rules.null_values else spelling.convert(values)
        return _or_misfit(values, lambda part: spelling.convert(self.rules.bare(part))) if found is None else found


def which_mark(example: str | None) -> str:
    return Message(
        f"the mark in {excerpt(example)} may stand before decimals or between thousands. Set ",
        Setting("decimal"),
        ' to "." or ",".',
    )


def _which_order(example: str | None, *spellings: Spelling) -> str:
    forms = " or ".join(each.form for each in spellings if isinstance(each, Formatted))
    return Message(
        f"{excerpt(example)} may start with the day or the month. Set ", Setting("date_format"), f" to {forms}."
    )


class MisfitAt(Misfit):
    """A misfit, with its position in the array."""

    def __init__(self, values: pa.Array, index: int) -> None:
        super().__init__(values[index].as_py())
        self.index = index


def _or_misfit(values: pa.Array, convert: Callable[[pa.Array], pa.Array | None]) -> pa.Array:
    found = convert(values)
    if found is not None:
        return found
    start, end = 0, len(values)
    while end - start > 1:
        middle = (start + end) // 2
        start, end = (start, middle) if convert(values[start:middle]) is None else (middle, end)
    raise MisfitAt(values, start)


class Declared:
    """Turns text into a given type. The first values that it sees decide how numbers and dates are spelled."""

    def __init__(self, type: str, rules: TextRules | None = None) -> None:
        self.type = type
        self.rules = rules or TextRules()
        self.doubt: str | None = None
        """Why a value was refused though it looks right, and the setting that decides it."""
        self._arrow = arrow_type(type)
        self._spellings: list[Spelling] = []
        if pa.types.is_integer(self._arrow) or pa.types.is_decimal(self._arrow) or pa.types.is_floating(self._arrow):
            self._spellings = [*_numbers(self.rules)]
        elif pa.types.is_date(self._arrow) or pa.types.is_timestamp(self._arrow):
            self._spellings = self.rules.dates()

    def convert(self, values: pa.Array) -> pa.Array:
        """The values as the type, exactly. Raises `MisfitAt` otherwise."""
        if self.type == TEXT:
            return self.rules.cleaned(values)
        if len(self._spellings) > 1 and len(values):
            self._choose(values)
        return _or_misfit(values, self._converted)

    def _choose(self, values: pa.Array) -> None:
        """Keep the spellings that read the most values, so that a stray value is the one to be blamed."""
        bare = self.rules.bare(values)
        read = [(each, _standard(each, bare)) for each in self._spellings]
        fewest = min(text.null_count for _, text in read)
        (first, ours), *others = best = [(each, text) for each, text in read if text.null_count == fewest]
        self._spellings = [each for each, _ in best]
        for other, theirs in others:
            at = pc.index(pc.not_equal(ours, theirs), True).as_py()
            example = values[at].as_py()
            if at >= 0 and _day_or_month(first, other, self.rules):
                self.doubt = _which_order(example, first, other)
            elif at >= 0 and isinstance(first, Number) and any_holds(bare, ","):
                self.doubt = which_mark(example)
            if self.doubt:
                raise MisfitAt(values, at)
        if fewest < len(bare) and (not isinstance(first, Number) or any_holds(bare, "[.,]")):
            self._spellings = [first]

    def _converted(self, values: pa.Array) -> pa.Array | None:
        bare = self.rules.bare(values)
        if bare.null_count == len(bare):
            return pa.nulls(len(bare), self._arrow)
        try:
            found = self._cast(_standard(self._spellings[0], bare) if self._spellings else bare)
        except (Misfit, ValueError, RecursionError, duckdb.Error):
            return None
        return found if found is not None and found.null_count == bare.null_count else None

    def _cast(self, text: pa.Array) -> pa.Array | None:
        if pa.types.is_floating(self._arrow):
            return as_floats(text, self._arrow)
        if pa.types.is_boolean(self._arrow):
            return matches(text, "(?i:true|t|yes|y|1)") if all_match(text, "(?i:true|false|yes|no|[tfyn01])") else None
        if pa.types.is_time(self._arrow):
            return exactly(pc.replace_substring_regex(Clock().standard(text), "^([0-9]:)", r"0\1"), self.type)
        if pa.types.is_interval(self._arrow):
            return None if any_holds(text, r"\.[0-9]{6}0*[1-9]") else evaluate([text], ["c0::INTERVAL"])[0]
        if self.type == "UUID":
            return text if all_match(text, "(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})") else None
        if self.type == "JSON":
            return text if pc.all(evaluate([text], ["json_valid(c0)"])[0]).as_py() else None
        if pa.types.is_nested(self._arrow):
            from tod_dagster.engine.values.json_values import nested_of

            return nested_of(text, self._arrow, lambda leaves, type: Declared(type).convert(leaves))
        return exactly(text, self.type)


def _standard(spelling: Spelling, values: pa.Array) -> pa.Array:
    """The values as databases print them, and NULL for those that are spelled another way."""
    fitting = matches(values, spelling.declared_pattern if isinstance(spelling, Number) else spelling.pattern)
    if not fitting.true_count:
        return pa.nulls(len(values), pa.string())
    return spelling.standard(pc.if_else(fitting, values, NO_TEXT) if fitting.false_count else values)
