"""A dataset that a flow writes."""

import re
from datetime import timedelta
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, field_validator, model_validator

from tod_dagster.connections.structure.model import Level
from tod_dagster.connections.writes import Case, ChangeFinding, Mode, Triggers
from tod_dagster.flows.nodes.base import Node
from tod_dagster.flows.nodes.settings import ColumnName, Columns, Input, LayoutSettings
from tod_dagster.project.address import Address

VALID_FROM, VALID_TO = "valid_from", "valid_to"
_SPAN = re.compile(r"(\d+) ?(s|sec|second|m|min|minute|h|hour|d|day|w|week)s?")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _share(given: object) -> object:
    return float(given[:-1]) / 100 if isinstance(given, str) and re.fullmatch(r"\d+(\.\d+)?%", given) else given


class Sink(Node):
    """Writes its input to a dataset: staged, verified, then published."""

    outputs: ClassVar = ()

    type: Literal["sink"] = "sink"
    input: Input
    """The node whose rows it writes."""
    dataset: Address
    """A table, a file or a sheet."""
    mode: Mode
    """What happens to the rows that the dataset already has."""
    partition_column: ColumnName | None = None
    """The column that tells a row's partition. `replace` then replaces only those rows, and any other row fails."""
    key: Columns = ()
    """What a merge, a mirror or a history goes by. By default the source's primary key, or else the target's."""
    cursor: ColumnName | None = None
    """A column that grows when a row is added or changed. A merge then reads only from the target's greatest value."""
    lookback: NonNegativeInt | str | None = None
    """How far before that value to start: a span such as `15m`, `2h` or `3d`, or a number for a numeric cursor."""
    ignore: Columns = ()
    """For a history, the columns whose changes alone make no new version."""
    changes: ChangeFinding = "compare"
    """How a mirror or a history finds what has changed: by comparing every row, or in the source's own log."""
    min_rows: NonNegativeInt = 0
    """Fail, and keep the target as it is, if the input has fewer rows. With a cursor, the whole target counts."""
    max_change: Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_share)] | None = None
    """Likewise if its rows differ in number from the last load's by more than this share, such as 0.2 for 20%."""
    types: dict[ColumnName, str] = Field(default_factory=dict)
    """Target types by column: the database's own names, or DuckDB's for a file."""
    verify: Literal["values", "count"] = "values"
    """What is compared before publishing."""
    triggers: Triggers = "fire"
    """Whether the target table's own triggers run for these rows."""
    structure: Level = "columns"
    """What a new table gets from the table that it copies: `tables` adds its defaults, indexes and constraints."""
    names: Case = "keep"
    """The letter case of a new table's columns, indexes and constraints."""
    leave_out: tuple[str, ...] = ()
    """The names of the source's constraints and indexes that a new table is not to get."""
    layout: LayoutSettings = Field(default_factory=dict)
    """For a file, settings that override the dataset's saved ones."""

    @field_validator("lookback")
    @classmethod
    def _is_a_span(cls, lookback: int | str | None) -> int | str | None:
        if isinstance(lookback, str) and not _SPAN.fullmatch(lookback):
            raise ValueError("write a span such as 30s, 15m, 2h or 3d, or a number for a numeric cursor")
        return lookback

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.cursor and self.mode != "merge":
            raise ValueError(f"a cursor needs the mode merge, not {self.mode}")
        if self.lookback is not None and not self.cursor:
            raise ValueError("lookback needs a cursor")
        if self.key and self.mode != "merge" and not self.keeps_in_step:
            raise ValueError(f"a key needs the mode merge, mirror or history, not {self.mode}")
        if self.partition_column and (self.cursor or self.mode not in ("replace", "append", "merge")):
            raise ValueError("partition_column needs the mode replace, append or merge, and no cursor")
        if self.ignore and self.mode != "history":
            raise ValueError(f"ignore needs the mode history, not {self.mode}")
        if self.changes == "log" and not self.keeps_in_step:
            raise ValueError(f"a log's changes need the mode mirror or history, not {self.mode}")
        return self

    @property
    def keeps_in_step(self) -> bool:
        return self.mode in ("mirror", "history")

    @property
    def is_hashed(self) -> bool:
        """Whether its rows' fingerprint is taken. An append's also tells a repeat."""
        return self.verify == "values" or self.mode == "append"

    @property
    def lookback_span(self) -> timedelta | None:
        found = _SPAN.fullmatch(str(self.lookback))
        return timedelta(**{_UNITS[found[2][0]]: int(found[1])}) if found else None

    def links(self) -> dict[str, str]:
        return {"input": self.input}
