"""Steps that change a column's type, and count the values that do not survive."""

import re
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from tod_dagster.engine.sql.exact import cannot_lose, cast, exact_cast
from tod_dagster.engine.sql.quoting import literal
from tod_dagster.engine.stand_ins import stands_for
from tod_dagster.engine.types import INSTANT, TEXT, is_nested, normal_name
from tod_dagster.flows.compiler.select import Item
from tod_dagster.flows.nodes.prepare.table import Table
from tod_dagster.flows.nodes.settings import ColumnName, NewName, Part, one_or_many
from tod_dagster.project.errors import TodError, counted, listed
from tod_dagster.project.messages import Message, Setting

_OUTCOMES = {"set_null": "They became NULL.", "round": "They became the nearest value, or else NULL."}
_NULL_IS_A_CHOICE = BeforeValidator(lambda choice: "set_null" if choice in (None, "null") else choice)
_Format = Annotated[NewName, Field(json_schema_extra={"x-tod": "date_format"})]


class Cast(Part):
    cast: dict[ColumnName, NewName]
    """Each column with its new type, such as BIGINT, DECIMAL(12,2), DATE or VARCHAR."""
    on_error: Annotated[Literal["fail", "set_null", "round"], _NULL_IS_A_CHOICE] = "fail"
    """What happens to a value that the type does not hold exactly. `round` also takes 007 for 7."""

    def apply(self, table: Table) -> None:
        items, losses = [], []
        for column in table.columns(self.cast):
            wanted, value = normal_name(self.cast[column.name]), table.rows.ref(column.name)
            if wanted == column.type:
                if stands_for(column):
                    items.append(Item(column.name, f"CAST({value} AS {TEXT})"))
                continue
            result = exact_cast(value, column.type, wanted)
            if not cannot_lose(column.type, wanted):
                say = _lost(column.name, f"cannot be {wanted} unchanged", self.on_error, "set_null or round")
                is_lost = f"{value} IS NOT NULL AND {result} IS NULL"
                losses.append(table.loss(value, is_lost, say, self.on_error == "fail"))
                result = f"coalesce({result}, TRY_CAST({value} AS {wanted}))" if self.on_error == "round" else result
            if column.type != TEXT and wanted != TEXT and _has_zone(column.type) != _has_zone(wanted):
                table.inputs.notice(f"this takes {column.name} as a time in UTC.", table.setting)
            items.append(Item(column.name, result))
        table.put(items, losses)


class ParseDates(Part):
    parse_dates: dict[ColumnName, Annotated[tuple[_Format, ...], BeforeValidator(one_or_many), Field(min_length=1)]]
    """Each column with its format, such as %d/%m/%Y, or several to try in turn. One with a time gives a timestamp."""
    on_error: Annotated[Literal["fail", "set_null"], _NULL_IS_A_CHOICE] = "fail"
    """What happens to a value that no format reads."""

    def apply(self, table: Table) -> None:
        items, losses = [], []
        for column in table.columns(self.parse_dates):
            formats, value = self.parse_dates[column.name], table.rows.ref(column.name)
            # A source may have recognized the dates itself.
            if column.type.startswith(("DATE", "TIMESTAMP")) and not is_nested(column.type):
                continue
            if len({bool(re.search("%[zZ]", each)) for each in formats}) > 1:
                raise TodError("some formats have a time zone and some do not. Give all one, or none.")
            text = f"trim({cast(value, column.type, TEXT)})"
            result = f"coalesce({', '.join(_parsed(text, each) for each in formats)})"
            say = _lost(column.name, f"cannot be read as {listed(formats)}", self.on_error, "set_null")
            losses.append(table.loss(value, f"{value} IS NOT NULL AND {result} IS NULL", say, self.on_error == "fail"))
            items.append(Item(column.name, result))
        table.put(items, losses)


def _parsed(text: str, form: str) -> str:
    if not re.search("%-?[YyGcx]", form):
        raise TodError(f"{form} has no year. Write a format such as %d/%m/%Y.")
    moment = f"try_strptime({text}, {literal(form)})"
    result = moment if re.search("%-?[HIMSfgnzZcXT]", form) else f"CAST({moment} AS DATE)"
    # DuckDB reads the word epoch under any format, and 24 under %Y as a year of the first century.
    return f"CASE WHEN regexp_matches({text}, '[0-9]') AND year({moment}) >= 1000 THEN {result} END"


def _has_zone(type: str) -> bool:
    return type in (INSTANT, "TIMESTAMPTZ_NS")


def _lost(column: str, fault: str, choice: str, others: str) -> Callable[[int, str], str]:
    outcome = _OUTCOMES.get(
        choice, Message("Mend them in an earlier step, or set ", Setting("on_error", "node"), f" to {others}.")
    )
    return lambda rows, examples: Message(
        f"{counted(rows, 'value')} in column {column} {fault}, such as {examples}. ", outcome
    )
