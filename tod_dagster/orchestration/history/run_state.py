"""A run as it stands, in plain values that can be named without importing Dagster."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from tod_dagster.connections.structure.parts import Carried
from tod_dagster.project.message_fields import Said, WithParts

Trigger = Literal["manual", "schedule", "changes", "files", "upstream", "automation", "backfill", "retry"]
SENSED: tuple[Trigger, ...] = ("changes", "files", "upstream")
"""Those that have a sensor."""
RunStatus = Literal["starting", "running", "canceling", "succeeded", "failed", "canceled"]
TargetPhase = Literal["pending", "reading", "waiting", "writing", "verifying", "ok", "failed", "skipped", "canceled"]


@dataclass(frozen=True)
class RunSummary:
    id: str
    name: str | None
    """The flow or sequence. None for a selection of assets made in Dagster."""
    status: RunStatus
    is_over: bool
    trigger: Trigger
    full_refresh: bool
    started: datetime
    ended: datetime | None
    partition: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RunNode(WithParts):
    flow: str
    node: str
    status: Literal["pending", "running", "ok", "failed", "skipped"]
    rows: int | None
    """What a source has read, or a sink has written."""
    error: Said | None


@dataclass(frozen=True)
class RunTarget(WithParts):
    dataset: str
    """Its address, or `flow:NAME` for a flow that does not load."""
    flow: str | None
    """None if the flow has since been deleted."""
    sources: list[str]
    phase: TargetPhase
    rows: int | None
    verified: bool
    """Whether the values were compared, and not only the count."""
    notices: list[Said]
    error: Said | None
    is_from_earlier: bool = False
    """Whether it was written by a run that this one completes."""
    inserted: int | None = None
    updated: int | None = None
    deleted: int | None = None
    structure: list[Carried] = field(default_factory=list)


@dataclass(frozen=True)
class RunState(WithParts):
    run: RunSummary
    is_in_dagster: bool
    """False until its process has recorded it, and for good if it was refused."""
    nodes: list[RunNode]
    targets: list[RunTarget]
    notices: list[Said]
    error: Said | None
    """Why it ended, if no target says so."""


PartitionStatus = Literal["missing", "running", "done", "changed", "failed"]


@dataclass(frozen=True)
class PartitionState:
    key: str
    status: PartitionStatus
    """`changed` was done, but one of its files has changed since."""
    run_id: str | None = None
    at: datetime | None = None
    rows: int | None = None
    """How many it last wrote, in all its targets."""

    @property
    def is_due(self) -> bool:
        return self.status not in ("done", "running")


@dataclass(frozen=True)
class Attempt(WithParts):
    """One run's write of a dataset, or its failure to."""

    run_id: str
    at: datetime
    partition: str | None
    rows: int | None
    """How many the dataset then had."""
    rows_written: int | None
    failures: dict[str, int]
    """How many rows broke each rule that was checked."""
    changes: list[str]
    """To its columns, since the write before."""
    error: Said | None


@dataclass(frozen=True)
class Rule:
    name: str
    claim: str
    flow: str
    node: str
    invalid_rows: str | None
    """The dataset that keeps them, if one does."""


@dataclass(frozen=True)
class Quality:
    attempts: list[Attempt]
    """The oldest first."""
    rules: list[Rule]
    """Those that its rows pass today."""
