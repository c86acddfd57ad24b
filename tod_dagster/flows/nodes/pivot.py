"""The values of one column as columns."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from tod_dagster.engine.schema import Column
from tod_dagster.engine.sql.exact import cast, is_number
from tod_dagster.engine.sql.quoting import literal, quoted
from tod_dagster.engine.types import TEXT
from tod_dagster.flows.compiler.parents import Parents, same_group
from tod_dagster.flows.compiler.select import Item, Select, Tally
from tod_dagster.flows.compiler.tagging import TAGS, by_tags
from tod_dagster.flows.compiler.values import constant
from tod_dagster.flows.nodes.aggregate import filter_marks, group_by, grouped
from tod_dagster.flows.nodes.base import MAIN, SingleInput
from tod_dagster.flows.nodes.settings import ColumnName, Columns, Expression, Value
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Message, Setting

if TYPE_CHECKING:
    from tod_dagster.flows.compiler.inputs import Inputs

_MOST_VALUES = 1000


class Pivot(SingleInput):
    """Gives one row for each group, and one column for each value of a column."""

    type: Literal["pivot"] = "pivot"
    by: Columns = ()
    """The columns to group by."""
    column: ColumnName
    """The column whose values become columns."""
    measure: Expression
    """The aggregate in each cell, such as `sum(amount)`. A cell with no rows is NULL."""
    values: tuple[Value | None, ...] | None = Field(default=None, min_length=1)
    """The values that get a column, in this order. By default all that a run finds, so the columns can vary."""
    others: Literal["fail", "drop"] = "fail"
    """What a value that is not listed does."""
    prefix: str = ""
    """What goes before each value in its column's name."""

    @model_validator(mode="after")
    def _distinct_roles(self) -> Self:
        if self.column in self.by:
            raise ValueError(f"{self.column} cannot both group the rows and name the columns. Take it out of by")
        return self

    def unknowns(self) -> tuple[str, ...]:
        return ("values",) if self.values is None else ()

    def named_by_data(self, columns: list[str]) -> list[str]:
        return columns[len(self.by) :] if self.values is None else []

    def learn(self, inputs: "Inputs", ask: Callable[[str], list[tuple[Any, ...]]]) -> dict[str, Any]:
        rows = inputs[self.input]
        (column,), ref = inputs.columns(rows, [self.column], "column"), rows.ref(self.column)
        text = cast(ref, column.type, TEXT)
        order = rows.ordinal(self.column)
        found = ask(f"SELECT {text} FROM {rows.sql} GROUP BY {ref} ORDER BY {order} LIMIT {_MOST_VALUES + 1}")
        with inputs.about("values"):
            if len(found) > _MOST_VALUES:
                raise TodError(f"{self.column} has over {_MOST_VALUES:,} values. List those that should get a column.")
            if not (found or self.by):
                raise TodError("its input has no rows, so it would have no columns. List the values.")
        return {"values": [value for (value,) in found]}

    def wording(self, column: str | None, setting: str | None) -> str:
        return self.measure if column else f"pivot by {', '.join((*self.by, self.column))}"

    def compile(self, inputs: "Inputs") -> dict[str, Select]:
        return {MAIN: self._pivoted(inputs)}

    def _pivoted(self, inputs: "Inputs", *marks: Item) -> Select:
        rows, groups = inputs[self.input], [*self.by, self.column]
        inputs.columns(rows, self.by, "by")
        (column,) = inputs.columns(rows, [self.column], "column")
        cell = Item(rows.spare("cell"), inputs.expression(self.measure, rows, "measure", group_by(rows, groups)).sql)
        cells = inputs.step(grouped(rows, groups, [cell, *marks]))
        with inputs.about("values"):
            tests = [(self._name(value), _is(cells.ref(self.column), column, value)) for value in self.values or ()]
        unlisted = f"NOT ({' OR '.join(test for _, test in tests) or 'false'})"
        inputs.tally(Tally(cells, unlisted, self._unlisted, cells.ref(self.column), "values", self.others == "fail"))
        # A cell has one row at most, and a database has no `first`.
        only = "max" if is_number(cells.schema.select([cell.name], "").columns[0].type) else "first"
        items = [Item(name, f"{only}({cells.ref(cell.name)}) FILTER (WHERE {test})") for name, test in tests]
        items += [Item(TAGS, f"flatten(list({cells.ref(TAGS)}) FILTER (WHERE NOT {unlisted}))") for _ in marks]
        return grouped(cells, self.by, items)

    def parents(self, inputs: "Inputs") -> dict[str, Parents]:
        (column,) = inputs.columns(inputs[self.input], [self.column], "column")
        listed = " OR ".join(_is(f"parent.{quoted(self.column)}", column, value) for value in self.values or ())
        marks, filtered = filter_marks(inputs, self.input, {"": self.measure})
        links = [same_group(self.input, self.by, listed or "false"), *(by_tags(self.input) for _ in marks)]
        return {MAIN: Parents(self._pivoted(inputs, *marks), links, filtered=filtered)}

    def _name(self, value: str | None) -> str:
        return self.prefix + ("NULL" if value is None else value or "(empty)")

    def _unlisted(self, _: int, examples: str) -> str:
        found = f"column {self.column} has values that are not listed, such as {examples}."
        return (
            Message(f"{found} List them, or set ", Setting("others", "node"), " to drop.")
            if self.others == "fail"
            else f"{found} They were dropped."
        )


def _is(ref: str, column: Column, value: str | None) -> str:
    if value is None:
        return f"{ref} IS NULL"
    if is_number(column.type):
        return f"{ref} IS NOT DISTINCT FROM {constant(value, column)}"
    return f"{cast(ref, column.type, TEXT)} IS NOT DISTINCT FROM {literal(value)}"
