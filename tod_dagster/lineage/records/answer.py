"""What a trace finds, as JSON carries it. Values are spelled as in a preview."""

from dataclasses import dataclass, field
from typing import Any

from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.project.messages import Message

Values = dict[str, Any]


@dataclass(frozen=True)
class SourceRecord:
    dataset: str
    position: Values
    """`file`, `sheet`, `row` and the `unit` that `row` counts; or a table's `key`. Empty where there is neither."""
    row: Values
    changed: bool = False
    """Whether its dataset has changed since the run, so that this is the record of today."""
    left_out_of: list[str] = field(default_factory=list)
    """The aggregates on its way whose FILTER did not take it."""


@dataclass(frozen=True)
class Stop(WithParts):
    reason: Said
    dataset: str
    """The dataset behind which the trace could not go on."""
    flow: str | None = None
    node: str | None = None

    def __str__(self) -> str:
        return (
            Message(f"Flow {self.flow}, node {self.node}: ", self.reason)
            if self.node
            else Message(f"{self.dataset}: ", self.reason)
        )


@dataclass(frozen=True)
class Passage:
    flow: str
    run_id: str


@dataclass
class Record(WithParts):
    row: Values
    sources: list[SourceRecord] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    """How many source records each dataset has, listed or not."""
    through: list[Passage] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
    """With any, the sources are not all, or not the original ones."""
    notes: list[Said] = field(default_factory=list)


@dataclass(frozen=True)
class Trace(WithParts):
    dataset: str
    matched: int
    """How many rows match. `records` has the first of them."""
    records: list[Record]
    notices: list[Said]
