"""The ways in which people spell numbers, dates and truth values, and what each takes to hold them exactly."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.engine.sql.database import evaluate
from tod_dagster.engine.sql.quoting import literal
from tod_dagster.engine.types import INSTANT
from tod_dagster.engine.values.casts import bytes_of

NO_TEXT = pa.nulls(1, pa.string())[0]
_SAFE_DIGITS = 15
"""What a double holds, and so what SQLite and spreadsheets keep as a number."""
_MOST_DIGITS = 38
_MONEY_SCALE = 6
_LONG = r"[1-9](?:[.]?[0-9]){14}"


def matches(values: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(values, f"^(?:{pattern})$")


def all_match(values: pa.Array, pattern: str) -> bool:
    return bool(pc.all(matches(values, pattern), min_count=0).as_py())


def any_holds(values: pa.Array, pattern: str, among: str = "") -> bool:
    """A match has one of the characters in `among`, whose absence is far quicker to see."""
    if among and not any(map(bytes_of(values).__contains__, map(str.encode, among))):
        return False
    return bool(pc.any(pc.match_substring_regex(values, pattern), min_count=0).as_py())


def _longest(values: pa.Array) -> int:
    return int(pc.max(pc.binary_length(values)).as_py() or 0)


def _are_counts(values: pa.Array) -> bool:
    """Whether all are digits without a leading zero. These commonest of numbers are worth sparing a pattern."""
    if pc.ascii_is_decimal(values).false_count:
        return False
    return _longest(values.filter(pc.starts_with(values, "0"))) <= 1


def _cast(values: pa.Array, arrow: pa.DataType) -> pa.Array | None:
    try:
        return values.cast(arrow)
    except pa.ArrowInvalid:
        return None


class Spelling(ABC):
    """One way to read a column's text, with what the values so far have needed."""

    @property
    @abstractmethod
    def type(self) -> str: ...

    @property
    @abstractmethod
    def pattern(self) -> str:
        """What a value looks like, as a regular expression that Python and RE2 read alike."""

    @abstractmethod
    def standard(self, values: pa.Array) -> pa.Array:
        """Values that match the pattern, as databases print them."""

    @abstractmethod
    def convert(self, values: pa.Array) -> pa.Array | None:
        """The values as the type, if each is spelled this way and fits exactly."""

    def holding(self, values: pa.Array) -> Self | None:
        """This spelling, widened to hold these values too, if it can be."""
        return self if self.convert(values) is not None else None


@dataclass(frozen=True)
class Truth(Spelling):
    type = "BOOLEAN"
    pattern = "(?i:true|false)"

    def standard(self, values: pa.Array) -> pa.Array:
        return values

    def convert(self, values: pa.Array) -> pa.Array | None:
        return _cast(values, pa.bool_()) if all_match(values.unique(), self.pattern) else None


@dataclass(frozen=True)
class Number(Spelling):
    decimal: str
    marks: str
    """What may stand between thousands."""
    grouped: str = ""
    """The marks that were met."""
    whole: int = 1
    scale: int = 0
    huge: bool = False
    """Whether some value is beyond BIGINT."""
    floating: bool = False
    """Whether some value has an exponent, or is NaN or infinite."""
    doubles: bool = True
    """Whether a double holds every value, should a later one call for it."""
    long: bool = False
    """Whether some value has as many digits as a program prints of a double."""
    fixed: bool = False
    """Whether some fraction is filled up with zeros, as that of a printed double never is."""
    plus: bool = False
    minus: bool = False

    @property
    def is_double(self) -> bool:
        return self.floating or (self.long and self.doubles and self.scale > _MONEY_SCALE and not self.fixed)

    @property
    def is_code(self) -> bool:
        """Whether the plus signs may be those of phone numbers, as in +33612345678, +44 or +1.5551234567."""
        if not self.plus or self.floating:
            return False
        return (not self.minus and not 0 < self.scale <= _MONEY_SCALE) or (not self.scale and self.whole > 8)

    @property
    def type(self) -> str:
        if self.is_double:
            return "DOUBLE"
        if not self.scale and not self.huge:
            return "BIGINT"
        return f"DECIMAL({self._precision},{self.scale})"

    @property
    def _precision(self) -> int:
        return _SAFE_DIGITS if self.whole + self.scale <= _SAFE_DIGITS else _MOST_DIGITS

    @property
    def pattern(self) -> str:
        # Leading zeros mark codes, and 2310009E13 is a code too.
        point = f"[{self.decimal}]"
        exponent = f"(?:[0-9]|(?:0|[1-9][0-9]*)?{point}[0-9]+|[0-9]{point})[eE][-+]?[0-9]{{1,3}}"
        return self._pattern("[-−+]?", "0|[1-9][0-9]*", exponent)

    @property
    def declared_pattern(self) -> str:
        """What passes for a number in a column that is declared to hold numbers."""
        return self._pattern(
            "[-−+]?", "[0-9]+", f"(?:[0-9]+[{self.decimal}]?|[0-9]*[{self.decimal}][0-9]+)(?:[eE][-+]?[0-9]{{1,3}})?"
        )

    def _pattern(self, sign: str, digits: str, exponent: str) -> str:
        whole = "|".join([digits, *(f"[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+" for mark in self.marks)])
        fraction = f"[{self.decimal}][0-9]+"
        return f"{sign}(?:(?:{whole})(?:{fraction})?|{fraction}|{exponent}|(?i:inf|infinity|nan))"

    def standard(self, values: pa.Array) -> pa.Array:
        data = values.buffers()[2].to_pybytes()
        for old, new in (*((mark, "") for mark in self.marks), (self.decimal, "."), ("−", "-")):
            if old != new and old.encode() in data:
                values = pc.replace_substring(values, old, new)
        return pc.ascii_ltrim(values, "+") if b"+" in data else values

    def _is_plain(self, values: pa.Array, whole: int) -> bool:
        if not self.scale and _are_counts(values):
            return _longest(values) <= whole
        fraction = f"(?:[{self.decimal}][0-9]{{1,{self.scale}}})?" if self.scale else ""
        first = f"0|[1-9][0-9]{{0,{whole - 1}}}" if whole else "0"
        return all_match(values, f"-?(?:{first}){fraction}")

    def _is_filled(self, values: pa.Array) -> bool:
        return any_holds(values.filter(pc.ends_with(values, "0")), f"[{self.decimal}][0-9]+0$")

    def holding(self, values: pa.Array) -> Self | None:
        if not self.scale and _are_counts(values) and (longest := _longest(values)) <= _SAFE_DIGITS:
            return replace(self, whole=max(self.whole, longest), long=self.long or longest == _SAFE_DIGITS)
        signed = replace(self, minus=self.minus or any_holds(values, "^[-−]", "-−"))
        signed = replace(signed, fixed=self.fixed or self._is_filled(values))
        vouched = self.whole + self.scale <= _SAFE_DIGITS or not (self.doubles or self.whole > 18)
        if vouched and (self.long or self.whole + self.scale < _SAFE_DIGITS) and self._is_plain(values, self.whole):
            return signed
        ungrouped = all_match(values, replace(self, marks="").pattern)
        if not ungrouped and not all_match(values, self.pattern):
            return None
        text = self.standard(values).drop_null()
        met = (
            mark for mark in self.marks if mark in self.grouped or (not ungrouped and any_holds(values, f"[{mark}]"))
        )
        found = replace(signed, grouped="".join(met), plus=self.plus or any_holds(values, "^[+]", "+"))
        found = replace(found, long=self.long or any_holds(text, _LONG))
        found = replace(found, doubles=self.doubles and as_floats(text, pa.float64()) is not None)
        if self.floating or any_holds(text, "(?i)[en]", "eEnN"):
            return replace(found, floating=True) if found.doubles else None
        lengths, points = pc.binary_length(text).to_numpy(), pc.find_substring(text, ".").to_numpy()
        points = np.where(points < 0, lengths, points)
        whole = max(self.whole, int((points - pc.starts_with(text, "-").to_numpy(False)).max(initial=0)))
        scale = max(self.scale, int((lengths - points - 1).max(initial=0)))
        huge = self.huge or (whole > 18 and _cast(text, pa.int64()) is None)
        return replace(found, whole=whole, scale=scale, huge=huge) if whole + scale <= _MOST_DIGITS else None

    def convert(self, values: pa.Array) -> pa.Array | None:
        if self.is_double:
            is_standard = self.decimal == "." and not self.grouped
            if (numbers := _cast(values, pa.float64()) if is_standard else None) is None:
                return self._doubles(values)
            # What is spelled just as its double prints needs no other proof.
            others = values.filter(pc.not_equal(values, numbers.cast(pa.string())))
            return None if len(others) and self._doubles(others) is None else numbers
        integer = self.type == "BIGINT"
        if self._is_plain(values, 18 if integer else self._precision - self.scale):
            text = self.standard(values) if self.scale and self.decimal != "." else values
        elif (found := self.holding(values)) and (found.type, found.grouped, found.is_code) == (
            self.type,
            self.grouped,
            False,
        ):
            text = self.standard(values)
        else:
            return None
        return text.cast(pa.int64() if integer else pa.decimal128(self._precision, self.scale))

    def _doubles(self, values: pa.Array) -> pa.Array | None:
        if not all_match(values, replace(self, marks=self.grouped).pattern):
            return None
        if not self.floating and self._is_filled(values):
            return None
        return as_floats(replace(self, marks=self.grouped).standard(values), pa.float64())


def as_floats(text: pa.Array, arrow: pa.DataType) -> pa.Array | None:
    """Standard text as a floating-point type, if each number comes back with the digits that it was written with."""
    numbers = _cast(text, arrow)
    if numbers is None:
        return None
    short = r"-?[0-9.]{1,15}(?:[eE][-+]?0?[0-9]{1,2})?" if arrow == pa.float64() else r"-?[0-9.]{1,6}"
    safe = f"{short}|-?(?i:inf|infinity|nan)"
    pairs = pa.record_batch([text, numbers], names=["text", "number"])
    checks: list[Callable[[pa.RecordBatch], pa.Array]] = [
        lambda left: matches(left["text"], safe),
        lambda left: pc.equal(left["text"], left["number"].cast(pa.string())),
    ]
    # Most columns pass one of the checks throughout, and their first values show which.
    for check in checks if all_match(text[:20], safe) else checks[::-1]:
        pairs = pairs.filter(pc.invert(check(pairs)))
    for written, number in zip(*pairs.to_pydict().values(), strict=True):
        digits = len(re.split("[eE]", written)[0].lstrip("-").replace(".", "").strip("0")) or 1
        if Decimal(written) not in (Decimal(repr(number)), Decimal(f"{number:.{digits - 1}e}")):
            return None
    return numbers


_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = r"[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
_PLAIN_ISO = rf"{_DAY}(?: [0-9]{{2}}:[0-9]{{2}}(?::[0-9]{{2}}(?:\.[0-9]{{1,6}})?)?)?"
_TWELVE_HOURS = "(?:0?[1-9]|1[0-2])(?::[0-5][0-9]){1,2} ?[AaPp][Mm]"
_ZONE = " ?(?:Z|UTC|[-+][0-9]{2}(?::?[0-9]{2})?)"


@dataclass(frozen=True)
class Iso(Spelling):
    """ISO 8601, with a space or a T before the time. Arrow's parser is strict enough to be the proof."""

    zoned: bool
    unit: str = "day"
    far: bool = False
    """Whether some value lies beyond the years that nanoseconds can count."""

    @property
    def type(self) -> str:
        if self.zoned:
            return "TIMESTAMPTZ_NS" if self.unit == "ns" else INSTANT
        return {"day": "DATE", "us": "TIMESTAMP", "ns": "TIMESTAMP_NS"}[self.unit]

    @property
    def pattern(self) -> str:
        return f"{_DAY}[ T]{_CLOCK}{_ZONE}" if self.zoned else f"{_DAY}(?:[ T]{_CLOCK})?"

    def standard(self, values: pa.Array) -> pa.Array:
        if self.zoned:
            values = pc.replace_substring_regex(values, " ?(?:UTC|Z)$", "Z")
            values = pc.replace_substring_regex(values, " ([-+][0-9:]+)$", r"\1")
        return pc.replace_substring_regex(values, r"(\.[0-9]{6}(?:[0-9]*[1-9])?)0*", r"\1")

    def convert(self, values: pa.Array) -> pa.Array | None:
        arrow = pa.date32() if self.unit == "day" else pa.timestamp(self.unit, "UTC" if self.zoned else None)
        # A failing cast is slow, so one value decides whether the column needs respelling.
        found = _cast(values, arrow) if _cast(values.drop_null()[:1], arrow) is not None else None
        if found is None and self.unit != "day":
            found = _cast(self.standard(values), arrow)
        return None if found is None or pc.any(pc.starts_with(values, "0000")).as_py() else found

    def holding(self, values: pa.Array) -> Self | None:
        units = ["day", "us", "ns"]
        for unit in units[units.index(self.unit) : len(units) - self.far]:
            if (found := replace(self, unit=unit).convert(values)) is not None:
                ends = pa.array(pc.min_max(found).values(), found.type)
                is_far = _cast(ends, pa.timestamp("ns", "UTC" if self.zoned else None)) is None
                return replace(self, unit=unit, far=self.far or is_far)
        return None


@dataclass(frozen=True)
class Clock(Spelling):
    """A time of day. Without seconds or PM, 12:30 may as well be a duration or a score."""

    type = "TIME"
    pattern = rf"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{{1,6}})?|{_TWELVE_HOURS}"

    def standard(self, values: pa.Array) -> pa.Array:
        twelve = matches(values, _TWELVE_HOURS)
        if not twelve.true_count:
            return values
        parsed = "try_strptime(replace(c0, ' ', ''), ['%I:%M:%S%p', '%I:%M%p'])::TIME::VARCHAR"
        return pc.if_else(twelve, evaluate([values], [parsed])[0], values)

    def convert(self, values: pa.Array) -> pa.Array | None:
        return evaluate([self.standard(values)], ["c0::TIME"])[0] if all_match(values, self.pattern) else None


_DIRECTIVES = {"Y": "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"}
_DIRECTIVES |= {"y": "[0-9]{2}", "f": "[0-9]{1,6}", "g": "[0-9]{3}", "j": "[0-9]{1,3}", "%": "%"}
_DIRECTIVES |= {"z": "(?:Z|[-+][0-9:]+)", "b": "[A-Za-z]{3}", "p": "[AaPp][Mm]"}
_DIRECTIVES |= dict.fromkeys("dmHIMS", "[0-9]{1,2}") | dict.fromkeys("BaA", "[A-Za-z]+")
_TIMES = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p")
DATE_FORMATS = (
    *(order.replace("/", mark) for mark in "/-." for order in ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y")),
    *(
        each.replace("%b", month)
        for month in ("%b", "%B")
        for each in ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y")
    ),
)


def format_pattern(form: str) -> str:
    """What text in a strptime format looks like. A ValueError names a directive that is not known."""

    def piece(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0] if found[0].isalnum() or not found[0].isascii() else rf"\x{ord(found[0]):02x}"
        if found[1] not in _DIRECTIVES:
            raise ValueError(f"{found[0]} is not known. Use {' '.join(f'%{each}' for each in _DIRECTIVES)}")
        # Where nothing stands between numbers, only their full width tells them apart.
        return _DIRECTIVES[found[1]].replace("{1,2}", "{2}") if re.search("%[YymdHM]%", form) else _DIRECTIVES[found[1]]

    return re.sub("%-?(.?)|.", piece, form, flags=re.DOTALL)


@dataclass(frozen=True)
class Formatted(Spelling):
    """Dates in a strptime format. One that names no time of day may be followed by any of the usual ones."""

    form: str
    timed: bool = False

    @property
    def has_clock(self) -> bool:
        return bool(re.search("%-?[HI]", self.form))

    @property
    def type(self) -> str:
        return INSTANT if "%z" in self.form else "TIMESTAMP" if self.timed or self.has_clock else "DATE"

    @property
    def _forms(self) -> list[str]:
        return [self.form, *(f"{self.form} {time}" for time in _TIMES if not self.has_clock)]

    @property
    def pattern(self) -> str:
        return "|".join(map(format_pattern, self._forms))

    def _parsed(self, values: pa.Array, cast: str) -> pa.Array:
        encoded = pc.dictionary_encode(values)
        forms = ", ".join(map(literal, self._forms))
        return evaluate([encoded.dictionary], [f"try_strptime(c0, [{forms}])::{cast}"])[0].take(encoded.indices)

    def standard(self, values: pa.Array) -> pa.Array:
        return self._parsed(values, "VARCHAR")

    def convert(self, values: pa.Array) -> pa.Array | None:
        if not all_match(values, self.pattern if self.timed else format_pattern(self.form)):
            return None
        found = self._parsed(values, self.type)
        return found if found.null_count == values.null_count else None

    def holding(self, values: pa.Array) -> Self | None:
        # This form stays in the running beside `Iso`, whose parser is ten times as fast.
        if self.form == "%Y-%m-%d" and all_match(values, _PLAIN_ISO) and Iso(False, "us").convert(values) is not None:
            return replace(self, timed=self.timed or _longest(values) > len("2024-01-31"))
        return next((each for each in (self, replace(self, timed=True)) if each.convert(values) is not None), None)
