"""The list: each operator, function and cast that a database is trusted with, for the types that it is trusted with.

A rule is found by its signature, such as `+(whole, whole) whole`. Its SQL must give DuckDB's value, or fail. Those here
hold for every dialect, and each adds its own before them.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

from tod_dagster.engine.algebra.patterns import SPACES, plain_pattern
from tod_dagster.engine.algebra.tree import Call, Constant, Unlisted, Value
from tod_dagster.engine.sql.database import shared
from tod_dagster.engine.sql.quoting import literal
from tod_dagster.engine.types import INSTANT, TEXT

DOUBT = "<tod doubt>"
"""Around the message of a query that has stopped itself."""
_FAMILIES = {
    **dict.fromkeys(("SMALLINT", "INTEGER", "BIGINT", "HUGEINT"), "whole"),
    **{each: each.lower() for each in ("DECIMAL", "FLOAT", "DOUBLE", "BOOLEAN", "DATE", "TIME", "TIMESTAMP")},
    **{each: each.lower() for each in ("UUID", "BLOB", "JSON", "INTERVAL")},
    **{TEXT: "text", INSTANT: "instant"},
}
BITS = {"SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
EXACT = "(whole|decimal)"
_DAY = re.compile(r"(?!0000)\d{4}-\d\d-\d\d( [\d:.+]+)?")
_NUMBER = r" *[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+) *"
_LIKE_A_NUMBER = "[\t-\r ]*[-+]?(0[xXbB][0-9a-fA-F_]*|[_.]*[0-9][0-9_.]*([eE][-+]?[0-9_.]*)?)[\t-\r ]*"
_SAFE = re.compile(r"[<=>]+|is .*|(not )?(in|like)|between|and|or|not|case|coalesce|\|\||[lr]?trim|upper|lower")
_PICTURES = {"%Y": "YYYY", "%m": "MM", "%d": "DD", "%H": "HH24", "%M": "MI", "%S": "SS"}


def family(type: str) -> str:
    return _FAMILIES.get(re.sub(r"\(\d+,\d+\)$", "", type), type)


def digits(type: str) -> tuple[int, int]:
    """How many an exact number may have before and after the point."""
    if type in BITS:
        return len(str(2 ** (BITS[type] - 1))), 0
    precision, scale = map(int, re.findall(r"\d+", type))
    return precision - scale, scale


@dataclass(frozen=True)
class Applied:
    """A call whose arguments are already in the dialect's SQL."""

    dialect: "Dialect"
    call: Call
    given: tuple[str, ...]
    over: str = ""
    """What follows an aggregate that has a window."""

    def __getitem__(self, index: int) -> str:
        return self.given[index]

    def filled(self, template: str) -> str:
        """`{type}` is the result's, `{all}` has every argument, and `{rest}` those after the first."""
        every, rest, distinct = ", ".join(self.given), ", ".join(self.given[1:]), "DISTINCT " * self.call.is_distinct
        type = self.dialect.type(self.call.type) if "{type}" in template else ""
        names = {"name": self.call.name.upper(), "type": type, "moment": self.dialect.type("TIMESTAMP")}
        return template.format(*self.given, **names, all=every, rest=rest, over=self.over, each=distinct)

    def constant(self, index: int, pattern: str = ".*") -> str:
        value = self.call.arguments[index]
        if isinstance(value, Constant) and value.text is not None and re.fullmatch(pattern, value.text, re.S):
            return value.text
        raise Unlisted(f"{self.call.name} with such an argument is not on the list")

    def checked(self, result: str, condition: str, index: int = 0) -> str:
        """The result, in a query that stops unless the condition is true or NULL. It quotes one of the arguments."""
        is_cast = self.call.name in ("cast", "try_cast")
        doing = f"cast to {self.call.type}" if is_cast else f"compute {self.call.name} of"
        return self.dialect.checked(result, condition, doing, self.given[index])


Rule = str | Callable[[Applied], str]


class Dialect:
    title: ClassVar[str]
    types: ClassVar[Mapping[str, str]]
    """Its name for each of DuckDB's but the decimals."""
    ordered: ClassVar[str]
    """The families whose values it compares and orders as DuckDB does, between bars."""
    rules: ClassVar[Mapping[str, Rule]]
    fence: ClassVar[str] = ""
    """What keeps a part of a WITH from being merged into those that read it."""
    barrier: ClassVar[str] = ""
    """What ends a SELECT, so that no later condition is tried on rows that it drops."""

    def literal(self, text: str) -> str:
        return literal(text)

    def type(self, name: str) -> str:
        if family(name) == "decimal":
            return name
        if name not in self.types:
            raise Unlisted(f"the type {name} is not on {self.title}'s list")
        return self.types[name]

    def text(self, sql: str) -> str:
        """Text that is compared by its characters, whatever the database's collation."""
        return sql

    def fitted(self, sql: str, type: str) -> str:
        """An exact number as this type. One that the type does not hold stops the query."""
        return f"CAST({sql} AS {self.type(type)})"

    def widened(self, sql: str, type: str) -> str:
        """The same, for one that it does hold."""
        return f"CAST({sql} AS {self.type(type)})"

    def matches(self, sql: str, pattern: str) -> str:
        """Whether all of a text matches a `plain_pattern`."""
        raise NotImplementedError

    def number(self, sql: str, places: int) -> str:
        """Digits as an exact number, with a half rounded away from zero. NULL if they are too many."""
        raise NotImplementedError

    def checked(self, result: str, condition: str, doing: str, subject: str) -> str:
        """No database promises to leave a branch of CASE alone, so the cast that fails gets NULL while all is well."""
        message = f"{self.literal(f'{DOUBT}{doing}{DOUBT}')} || CAST({subject} AS VARCHAR) || {self.literal(DOUBT)}"
        return f"CASE WHEN CAST(CASE WHEN NOT ({condition}) THEN {message} END AS BOOLEAN) IS NULL THEN {result} END"

    def constant(self, value: Constant) -> str:
        kind, type = family(value.type), self.type(value.type)
        if value.text is None:
            return f"CAST(NULL AS {type})"
        is_far = kind in ("date", "timestamp", "instant") and not _DAY.fullmatch(value.text)
        if is_far or kind == "blob" or "\0" in value.text:
            raise Unlisted(f"such a {value.type} would be another value there")
        if kind == "boolean":
            return value.text.upper()
        return self.literal(value.text) if kind == "text" else f"CAST({self.literal(value.text)} AS {type})"

    def check_ordered(self, type: str) -> None:
        if family(type) not in self.ordered.split("|"):
            raise Unlisted(f"comparing a {type} is not on {self.title}'s list")

    @classmethod
    @cache
    def listed(cls) -> dict[re.Pattern[str], Rule]:
        """Its own rules, then those of every dialect. `same` stands for the families that it orders."""
        rules = (*cls.rules.items(), *(each for each in _RULES.items() if each[0] not in cls.rules))
        return {re.compile(pattern.replace("same", f"({cls.ordered})")): rule for pattern, rule in rules}

    def rule_for(self, call: Call) -> tuple[re.Pattern[str], Rule]:
        signature = f"{call.name}({', '.join(family(each.type) for each in call.arguments)}) {family(call.type)}"
        for pattern, rule in self.listed().items():
            if pattern.fullmatch(signature):
                return pattern, rule
        types = " and ".join(dict.fromkeys(each.type for each in call.arguments))
        if call.name in ("sum", "avg") and types in ("FLOAT", "DOUBLE"):
            raise Unlisted(f"the {call.name} of floats depends on the order of the rows")
        if call.name in ("cast", "try_cast"):
            raise Unlisted(f"a cast from {types} to {call.type} is not on {self.title}'s list")
        raise Unlisted(f"{call.name}{types and f' of {types}'} is not on {self.title}'s list")

    def applied(self, call: Call, given: tuple[str, ...], over: str = "") -> str:
        _, rule = self.rule_for(call)
        applied = Applied(self, call, given, over)
        sql = applied.filled(rule) if isinstance(rule, str) else rule(applied)
        return self.text(sql) if family(call.type) in ("text", "json") else sql


def _case(call: Applied) -> str:
    checks = (f"WHEN {test} THEN {value}" for test, value in zip(call.given[:-1:2], call.given[1::2], strict=True))
    return f"CASE {' '.join(checks)} ELSE {call[-1]} END"


def fitting(template: str) -> Rule:
    return lambda call: call.dialect.fitted(call.filled(template), call.call.type)


def _exact_cast(call: Applied) -> str:
    """DuckDB rounds a half away from zero."""
    (given,), wanted = call.call.arguments, call.call.type
    if digits(given.type)[1] > (places := digits(wanted)[1]):
        return call.dialect.fitted(f"round({call[0]}, {places})", wanted)
    return call.dialect.widened(call[0], wanted) if _widens(call.call) else call.dialect.fitted(call[0], wanted)


def _widens(cast: Call) -> bool:
    given, wanted = cast.arguments[0].type, cast.type
    if not {family(given), family(wanted)} <= {"whole", "decimal"}:
        return False
    (before, after), (whole, places) = digits(given), digits(wanted)
    return after <= places and (before < whole or (before == whole and wanted not in BITS))


def may_fail(value: Value) -> bool:
    """Whether some row could stop its query."""
    if not isinstance(value, Call):
        return False
    is_safe = _SAFE.fullmatch(value.name) or (value.name == "cast" and _widens(value))
    return not is_safe or any(map(may_fail, value.arguments))


def _decimal_text(call: Applied) -> str:
    """DuckDB leaves out the zero before the point of a type that has no digit there."""
    type = call.call.arguments[0].type
    text = f"CAST(CAST({call[0]} AS {type}) AS VARCHAR)"
    return text if digits(type)[0] else f"replace({text}, '0.', '.')"


def _number_of_text(call: Applied) -> str:
    """DuckDB also reads exponents, hexadecimal and underscores, each in a way of its own."""
    dialect, text, wanted = call.dialect, call[0], call.call.type
    is_plain, (whole, places) = dialect.matches(text, _NUMBER), digits(wanted)
    number = dialect.number(text, places)
    limit = 2 ** (BITS[wanted] - 1) if wanted in BITS else 10**whole
    fits = f"{number} {'>=' if wanted in BITS else '>'} -{limit} AND {number} < {limit}"
    if call.call.name == "cast":
        return call.checked(
            dialect.fitted(number, wanted), f"CASE WHEN {is_plain} THEN {number} IS NOT NULL ELSE {text} IS NULL END"
        )
    result = f"CASE WHEN {is_plain} THEN CASE WHEN {fits} THEN {dialect.widened(number, wanted)} END END"
    return call.checked(result, f"{is_plain} OR NOT {dialect.matches(text, _LIKE_A_NUMBER)}")


def _trim(call: Applied) -> str:
    """Left to itself, DuckDB takes off every kind of space, and no tab."""
    characters = call.dialect.literal(call.constant(1, ".+") if call.given[1:] else SPACES)
    return f"{call.call.name}({call[0]}, {characters})"


@cache
def _letters(function: str) -> tuple[str, str]:
    """The characters that one of DuckDB's functions changes, and what it makes of each."""
    codes = (
        "SELECT chr(code::INTEGER) AS letter FROM (FROM range(1, 55296) UNION ALL FROM range(57344, 131072)) t (code)"
    )
    changed = shared().sql(
        f"SELECT letter, {function}(letter) AS other FROM ({codes}) WHERE other <> letter ORDER BY 1"
    )
    before, after = zip(*changed.fetchall(), strict=True)
    return "".join(before), "".join(after)


def _letter_case(call: Applied) -> str:
    """Beyond ASCII, each database has rules of its own."""
    dialect, name = call.dialect, {"ucase": "upper", "lcase": "lower"}.get(call.call.name, call.call.name)
    before, after = map(dialect.literal, _letters(name))
    return (
        f"CASE WHEN octet_length({call[0]}) = length({call[0]}) THEN {name}({call[0]}) "
        f"ELSE translate({call[0]}, {before}, {after}) END"
    )


def _substring(call: Applied) -> str:
    """DuckDB counts a negative start from the end, and a negative length backwards."""
    start, *length = (f"CAST({each} AS INTEGER)" for each in call.given[1:])
    first, *count = call.call.arguments[1:]
    if isinstance(first, Constant) and call.constant(1, "[1-9][0-9]{0,8}") == "1" and length:
        return f"substr({call[0]}, 1, CASE WHEN {length[0]} < 0 THEN 0 ELSE {length[0]} END)"
    if count and isinstance(count[0], Constant):
        call.constant(2, "[0-9]{1,9}")
    doubts = [f"{call[at]} >= {2 - at}" for at, each in enumerate((first, *count), 1) if not isinstance(each, Constant)]
    result = f"substr({', '.join([call[0], start, *length])})"
    return call.checked(result, " AND ".join(doubts)) if doubts else result


def _piece(call: Applied) -> str:
    """`string_split(text, separator)[number]`, which is NULL where there are fewer."""
    width, number = len(call.constant(1, ".+")), int(call.constant(2, "[1-9][0-9]{0,3}"))
    piece, between = f"split_part({call[0]}, {call[1]}, {number})", "length({0}) - length(replace({0}, {1}, ''))"
    return f"CASE WHEN {call.filled(between)} >= {width * (number - 1)} THEN {piece} END" if number > 1 else piece


def _concatenation(call: Applied) -> str:
    """NULL is passed over. Other values than text are spelled as by a cast."""
    dialect, has_separator = call.dialect, call.call.name == "concat_ws"
    separator = call.constant(0) if has_separator else ""
    texts = [
        sql if each.type == TEXT else dialect.applied(Call("cast", TEXT, (each,)), (sql,))
        for each, sql in list(zip(call.call.arguments, call.given, strict=True))[has_separator:]
    ]
    joined = " || ".join(f"coalesce({dialect.literal(separator)} || {each}, '')" for each in texts)
    return f"substr({joined}, {len(separator) + 1})"


def _formatted(call: Applied) -> str:
    pieces = filter(None, re.split("(%.)", call.constant(1, f"([^%]|{'|'.join(_PICTURES)})*%[YmdHMS][^%]*")))
    moment = f"CAST({call[0]} AS {call.dialect.type('TIMESTAMP')})"
    texts = (
        f"to_char({moment}, '{_PICTURES[each]}')" if each in _PICTURES else call.dialect.literal(each)
        for each in pieces
    )
    return f"({' || '.join(texts)})"


def _truncated(call: Applied) -> str:
    unit = call.constant(0, "(?i)year|quarter|month|day|hour|minute")
    return call.filled(f"date_trunc('{unit}', CAST({{1}} AS {{type}}))")


def within_years(template: str) -> Rule:
    """Each database spells and counts the years beyond these in its own way."""

    def rule(call: Applied) -> str:
        result = call.filled(template)
        return call.checked(result, f"extract(year FROM {result}) BETWEEN 1 AND 9999")

    return rule


def given(index: int, pattern: str, rule: Rule) -> Rule:
    """For a rule that holds only where an argument is such a constant."""

    def guarded(call: Applied) -> str:
        call.constant(index, pattern)
        return call.filled(rule) if isinstance(rule, str) else rule(call)

    return guarded


def _full_match(call: Applied) -> str:
    pattern = plain_pattern(call.constant(1))
    is_whole = call.call.name == "regexp_full_match"
    return call.dialect.matches(call[0], pattern if is_whole else f"(.|\n)*({pattern})(.|\n)*")


_MOMENT = "(date|timestamp)"
_RULES: dict[str, Rule] = {
    # Conditions
    r"(=|<>|<=?|>=?|is (not )?distinct from)\(same, same\) boolean": "({0} {name} {1})",
    r"(not )?in\(same(, \w+)+\) boolean": "({0} {name} ({rest}))",
    r"between\(same, same, same\) boolean": "({0} BETWEEN {1} AND {2})",
    r"is (not )?null\(\w+\) boolean": "({0} {name})",
    r"(and|or)\(.*\) boolean": lambda call: f"({f' {call.call.name.upper()} '.join(call.given)})",
    r"not\(boolean\) boolean": "(NOT {0})",
    r"case\(.*\) \w+": _case,
    r"coalesce\(.*\) \w+": "coalesce({all}, NULL)",
    # Numbers
    rf"[-+*]\({EXACT}, {EXACT}\) {EXACT}": fitting("{0} {name} {1}"),
    rf"%\({EXACT}, {EXACT}\) {EXACT}": fitting("mod({0}, {1})"),
    rf"(-|abs)\({EXACT}\) {EXACT}": fitting("{name}({0})"),
    r"(floor|ceil|round)\(decimal\) decimal": fitting("{name}({0})"),
    r"round\(decimal, whole\) decimal": lambda call: call.dialect.fitted(
        f"round({call[0]}, {call.constant(1, '-?[0-9]')})", call.call.type
    ),
    r"round\(whole\) whole": "{0}",
    r"round\(whole, whole\) whole": given(1, "[0-9]", "{0}"),
    r"[-+*]\(double, double\) double": "({0} {name} {1})",
    r"(-|abs)\(double\) double": "({name}({0}))",
    r"isnan\(double\) boolean": "({0} = CAST('NaN' AS DOUBLE PRECISION))",
    # Text
    r"\|\|\(text, text\) text": "({0} || {1})",
    r"concat(_ws)?\(.*\) text": _concatenation,
    r"(length|len|char_length)\(text\) whole": "CAST(length({0}) AS {type})",
    r"[lr]?trim\(text(, text)?\) text": _trim,
    r"(upper|lower|[ul]case)\(text\) text": _letter_case,
    r"replace\(text, text, text\) text": given(1, ".+", "replace({all})"),
    r"part\(text, text, whole\) text": _piece,
    r"substr(ing)?\(text, whole(, whole)?\) text": _substring,
    r"(left|right)\(text, whole\) text": given(1, r"\d{1,9}", "{name}({0}, CAST({1} AS INTEGER))"),
    r"(strpos|instr|position)\(text, text\) whole": given(1, ".+", "CAST(position({1} IN {0}) AS {type})"),
    r"contains\(text, text\) boolean": given(1, ".+", "(position({1} IN {0}) > 0)"),
    r"(starts_with|prefix)\(text, text\) boolean": "(left({0}, length({1})) = {1})",
    r"(ends_with|suffix)\(text, text\) boolean": "(right({0}, length({1})) = {1})",
    r"(not )?like\(text, text\) boolean": given(1, r"[^\\]*", "({0} {name} {1})"),
    r"regexp_(full_match|matches)\(text, text\) boolean": _full_match,
    # Dates
    rf"(year|quarter|month|day|hour|minute)\({_MOMENT}\) whole": (
        "CAST(extract({name} FROM CAST({0} AS {moment})) AS {type})"
    ),
    rf"date_?trunc\(text, {_MOMENT}\) timestamp": _truncated,
    rf"strftime\({_MOMENT}, text\) text": _formatted,
    r"[-+]\(date, whole\) date": within_years("({0} {name} CAST({1} AS INTEGER))"),
    r"-\(date, date\) whole": "CAST({0} - {1} AS {type})",
    # Casts
    rf"cast\({EXACT}\) {EXACT}": _exact_cast,
    rf"(try_)?cast\(text\) {EXACT}": _number_of_text,
    r"(try_)?cast\(boolean\) whole": "CAST(CAST({0} AS INTEGER) AS {type})",
    r"(try_)?cast\(whole\) text": "CAST({0} AS VARCHAR)",
    r"(try_)?cast\(decimal\) text": _decimal_text,
    r"(try_)?cast\(boolean\) text": "CASE WHEN {0} THEN 'true' WHEN NOT {0} THEN 'false' END",
    r"(try_)?cast\(date\) text": "to_char(CAST({0} AS {moment}), 'YYYY-MM-DD')",
    rf"(try_)?cast\({_MOMENT}\) {_MOMENT}": "CAST({0} AS {type})",
    # Aggregates and windows
    r"count(_star)?\(\) whole": "count(*){over}",
    r"count\(\w+\) whole": "count({each}{0}){over}",
    rf"sum\({EXACT}\) {EXACT}": fitting("sum({each}{0}){over}"),
    r"(min|max)\((whole|decimal|float|double|text|date|time|timestamp|instant)\) \w+": "{name}({0}){over}",
    r"(min|bool_and)\(boolean\) boolean": "(min(CAST({0} AS INTEGER)){over} = 1)",
    r"(max|bool_or)\(boolean\) boolean": "(max(CAST({0} AS INTEGER)){over} = 1)",
    r"count_if\(boolean\) whole": fitting("sum(CAST({0} AS INTEGER)){over}"),
    r"(row_number|rank)\(\) whole": "{name}(){over}",
    r"rank_dense\(\) whole": "dense_rank(){over}",
    r"(lag|lead)\(\w+, whole, \w+\) \w+": lambda call: call.filled(
        f"{{name}}({{0}}, {call.constant(1, '[0-9]{1,9}')}, {{2}}){{over}}"
    ),
    r"(first|last)_value\(\w+\) \w+": "{name}({0}){over}",
}
