"""Steps that work on text. NULL stays NULL."""

from typing import Annotated, Literal, Self

import duckdb
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tod_dagster.engine.sql.database import shared
from tod_dagster.engine.sql.quoting import literal
from tod_dagster.flows.compiler.select import Item
from tod_dagster.flows.compiler.values import pattern
from tod_dagster.flows.nodes.prepare.table import Table
from tod_dagster.flows.nodes.settings import ColumnName, Columns, NewName, Part, Value, once_each, one_or_many
from tod_dagster.project.errors import TodError, counted
from tod_dagster.project.messages import Message, Setting

_SPACES = literal(" \t\r\n\u00a0\u202f\u3000")
_WORDS = literal(r"[\pL\pM\pN][\pL\pM\pN'’]*|[^\pL\pM\pN]+")
_CASES = {
    "upper": "upper({})",
    "lower": "lower({})",
    "title": "array_to_string(list_transform(regexp_extract_all({}, "
    + _WORDS
    + "), lambda word: upper(substr(word, 1, 1)) || lower(substr(word, 2))), '')",
}
_NewNames = Annotated[tuple[NewName, ...], BeforeValidator(one_or_many), AfterValidator(once_each)]


class Trim(Part):
    trim: Columns
    """The columns that lose the spaces, tabs and line breaks at both ends."""

    def apply(self, table: Table) -> None:
        table.clean(dict.fromkeys(self.trim, lambda text: f"trim({text}, {_SPACES})"))


class Case(Part):
    case: dict[ColumnName, Literal["upper", "lower", "title"]]
    """Each column with its new letter case."""

    def apply(self, table: Table) -> None:
        table.clean({name: _CASES[case].format for name, case in self.case.items()})


class Replace(Part):
    replace: Columns
    """The columns to search."""
    find: Value
    """What to look for."""
    replacement: Value | None = Field(alias="with")
    """What takes its place each time. After a pattern, \\1 is the first group. A whole value can become null."""
    match: Literal["part", "whole", "pattern"] = "part"
    """Whether `find` is a part of the text, all of it, or a regular expression."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.match != "whole" and (self.replacement is None or not self.find):
            raise ValueError(
                Message("only a whole value can be empty or become null. Set ", Setting("match", "node"), " to whole")
            )
        return self

    def apply(self, table: Table) -> None:
        table.clean(dict.fromkeys(self.replace, self._replaced))

    def _replaced(self, text: str) -> str:
        new = "NULL" if self.replacement is None else literal(self.replacement)
        if self.match == "whole":
            return f"CASE WHEN {text} = {literal(self.find)} THEN {new} ELSE {text} END"
        if self.match == "pattern":
            return f"regexp_replace({text}, {pattern(self.find)}, {new}, 'g')"
        return f"replace({text}, {literal(self.find)}, {new})"


class Split(Part):
    split: ColumnName
    """The column to split. It stays."""
    by: NewName
    """The text between the parts."""
    into: _NewNames = Field(min_length=1)
    """A column for each part. The last takes all that is left, and one with no part is NULL."""

    def apply(self, table: Table) -> None:
        text, by, last = table.text(self.split), literal(self.by), len(self.into)
        parts = [f"string_split({text}, {by})[{at}]" for at in range(1, last + 1)]
        # Not as a slice of the list, which no other engine is given.
        start = " + ".join(["1", *(f"length({each}) + {len(self.by)}" for each in parts[:-1])])
        rest = f"CASE WHEN {parts[-1]} IS NOT NULL THEN substr({text}, {start}) END"
        table.put(map(Item, self.into, [*parts[:-1], rest]))


class Extract(Part):
    extract: ColumnName
    """The column to search. It stays."""
    pattern: NewName
    """A regular expression. Its first match counts."""
    into: _NewNames = Field(min_length=1)
    """A column for each group, or one for the whole match if there is no group. Without a match they are NULL."""

    def apply(self, table: Table) -> None:
        text, sought = table.text(self.extract), pattern(self.pattern)
        has_groups = self._has_group(len(self.into))
        if not has_groups and len(self.into) > 1:
            raise TodError(f"the pattern needs {counted(len(self.into), 'group')} in parentheses, one for each column.")
        table.put(
            Item(name, f"regexp_extract_all({text}, {sought}, {group})[1]")
            for group, name in enumerate(self.into, int(has_groups))
        )

    def _has_group(self, number: int) -> bool:
        try:
            shared().sql(f"SELECT regexp_extract_all('a', {literal(f'{self.pattern}|a')}, {number})").fetchall()
        except duckdb.Error:
            return False
        return True
