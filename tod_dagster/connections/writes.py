"""What a sink asks of its target, the stages that carry it out, and the ways in which they refuse."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from tod_dagster.connections.structure.model import ON_UPDATE_TRIGGER, Design
from tod_dagster.connections.structure.parts import Part
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, counted, excerpt, listed
from tod_dagster.project.messages import Code, Message, Option

if TYPE_CHECKING:
    from tod_dagster.engine.fit import Fit
    from tod_dagster.engine.rows import Rows
    from tod_dagster.engine.slice import Slice

WriteMode = Literal["replace", "create", "append", "merge", "slice"]
Mode = Literal["replace", "create", "append", "merge", "mirror", "history"]
ChangeFinding = Literal["compare", "log"]
Triggers = Literal["fire", "skip"]
Case = Literal["keep", "lower"]
SKIP_TRIGGERS = Message("skip the target's triggers, with ", Option("migrate --triggers", "skip"))
ANOTHER_TYPE = Message("give the column another type, with ", Code("types"), " on the flow's sink")


@dataclass(frozen=True)
class Write:
    """What a sink asks of its target."""

    address: Address
    mode: WriteMode
    key: tuple[str, ...] = ()
    """What a merge goes by. By default the source's primary key, or else the target's."""
    prune: bool = False
    """Whether a merge also deletes the rows that the source lacks."""
    types: Mapping[str, str] = field(default_factory=dict)
    """Target types that the user chose, by column."""
    settings: Mapping[str, object] = field(default_factory=dict)
    """The layout's settings, for a file."""
    followed: Mapping[str, str] = field(default_factory=dict)
    """The type that each column called for at the last write. One that still has it may widen with its source."""
    required: Mapping[str, str] = field(default_factory=dict)
    """The columns that tod made NOT NULL, each with the kind of source that it had the rule from."""
    triggers: Triggers = "fire"
    displaces: bool = False
    """Whether a merge is given all that its source has, so that a row which is not among them may give way."""
    names: Case = "keep"
    design: Design | None = None
    """What the source has beyond its columns, if that is to be carried."""
    removed: Callable[[], "Rows"] | None = None
    """For a mirror, the rows to delete. A merge goes by their keys, and an append deletes all that equal one."""
    follows_log: bool = False
    slice: "Slice | None" = None
    """For the mode `slice`, the rows that it replaces."""
    mixes_masks: bool = False
    """Whether it adds pseudonyms to those that the target has, which must then know their key's mark."""

    @property
    def remembers(self) -> bool:
        """Whether it may have a fact to keep with its rows."""
        return self.follows_log or self.mixes_masks or (self.mode == "append" and not self.removed)

    def skips(self, trigger: str) -> bool:
        """Those that tod made would do again what the source's have done."""
        is_own = trigger.startswith(ON_UPDATE_TRIGGER) or bool(self.design and self.design.made_trigger(trigger))
        return self.triggers == "skip" or is_own

    @property
    def rewrites(self) -> bool:
        """Whether the target is to hold the source's rows and no others."""
        return self.mode == "replace" or self.prune

    @property
    def clears(self) -> bool:
        """Whether old rows go that it was not given: all of them, or a slice's."""
        return self.rewrites or self.slice is not None


@dataclass(frozen=True)
class Tally:
    """How many rows a write changes."""

    inserted: int = 0
    updated: int = 0
    deleted: int = 0


class Stage(ABC):
    """A write that nobody sees until it is published."""

    displaced: Sequence[Mapping[str, object]] = ()
    """The rows that a merge deletes, as the source no longer has them and has given their unique values to others."""
    tally: Tally | None = None
    """For a merge into a target that has rows."""
    parts: Sequence[Part] = ()
    """What became of the source's structure, for a new table or view."""

    @abstractmethod
    def write(self, rows: "Rows") -> None:
        """Take the rows, which have the fit's schema."""

    def apply(self) -> None:  # noqa: B027
        """Make the changes that would fail for an append which only repeats the last."""

    @abstractmethod
    def read_back(self) -> "Rows":
        """What the target would hold of those rows, as the fit's schema or packed as they were. May raise `Misfit`."""

    def view_text(self) -> str | None:
        """Once a view is published: its definition, as the database keeps it."""
        return None

    def count_back(self) -> int:
        """How many rows `read_back` gives."""
        return sum(batch.num_rows for batch in self.read_back().data)

    @abstractmethod
    def count(self) -> int:
        """How many rows the whole target would have."""

    def remember(self, name: str, fact: str) -> bool:
        """Keep a fact in the target, to be published with these rows or not at all. False if it cannot."""
        return False

    def recall(self, name: str) -> str | None:
        """Such a fact of an earlier write."""
        return None

    def triggers(self) -> list[str]:
        """The names of those that could change the rows on their way in."""
        return []

    @abstractmethod
    def publish(self) -> None: ...


class Publication(ABC):
    """The writes of a group: stage and write each, apply them, read each back, and publish all or none."""

    @abstractmethod
    def stage(self, write: Write, fit: "Fit") -> Stage: ...

    def apply(self) -> None:  # noqa: B027
        """Make the changes that had to wait for the rows of the whole group."""

    @abstractmethod
    def publish(self) -> None: ...


class Lone(ExitStack, Publication):
    def __init__(self, staging: Callable[[Write, "Fit"], AbstractContextManager[Stage]]) -> None:
        super().__init__()
        self.staging = staging
        self.stages: list[Stage] = []
        """One, or none if its append is skipped."""

    def stage(self, write: Write, fit: "Fit") -> Stage:
        self.stages = [self.enter_context(self.staging(write, fit))]
        return self.stages[0]

    def apply(self) -> None:
        for each in self.stages:
            each.apply()

    def publish(self) -> None:
        for each in self.stages:
            each.publish()


class Refused(TodError):
    """A fault that lies with one table of a group."""

    def __init__(self, address: Address, message: str) -> None:
        super().__init__(message)
        self.address = address


class InTheWay(Refused):
    """A row that a merge was not given holds a unique value that it brings."""


class NoKey(TodError):
    """A merge has nothing to go by."""


def no_key(write: Write) -> TodError:
    return NoKey(
        f"A merge into {write.address} needs a key, and there is no primary key. Name one with ",
        Option("migrate --key"),
        ", or give its flow's sink another mode.",
    )


def no_partition_column(write: Write) -> TodError:
    assert write.slice
    return TodError(
        f"{write.address} has rows, but no column {write.slice.column} to tell their partitions. "
        "Add that column and fill it, or write to a new dataset."
    )


def null_keys(column: str, rows: int) -> TodError:
    return TodError(
        f"The key column {column} is NULL in {counted(rows, 'row')} of the source. Fill them, or choose another key."
    )


def repeated_key(key: Sequence[str], values: Sequence[object]) -> TodError:
    return TodError(
        f"The source has a duplicate key: {listed(key)} is {listed(map(excerpt, values))} in more than one row, "
        "as the target compares keys. Remove the duplicates, or choose another key."
    )
