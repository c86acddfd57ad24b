"""What became of a node in a run: plain data, which any of the run's processes can tell of."""

from dataclasses import dataclass
from typing import Literal

from tod_dagster.catalog.feeds import Feed
from tod_dagster.connections.change_log import Position
from tod_dagster.connections.structure.parts import Carried
from tod_dagster.connections.writes import Tally
from tod_dagster.engine.plan import Finding
from tod_dagster.engine.schema import Schema
from tod_dagster.project.messages import Code, Message

STOPPED = "Stopped before it was published."
KILLED = Message(
    "Its process was killed. If memory ran out, use fewer workers, or lower ", Code("memory"), " in tod.yaml."
)
WORKER_LOST = "Its worker was killed or cut off. The target has its old content or its whole new one."
DETAILS = "(The run's log in Dagster has the details.)"
UNREACHED = "Not run, as an earlier step failed."


@dataclass(frozen=True)
class Failed:
    message: str
    cause: Literal["own", "verification", "group", "earlier"] = "own"
    """`group` is the failure of a linked table, and `earlier` that of something which had to come first."""
    findings: tuple[Finding, ...] = ()

    @property
    def is_own(self) -> bool:
        return self.cause in ("own", "verification")


@dataclass(frozen=True)
class Written:
    notices: tuple[str, ...]
    skipped: bool
    """Whether the target was left as it is."""
    rows: int = 0
    total: int | None = None
    schema: Schema | None = None
    fingerprint: str | None = None
    feed: Feed | None = None
    provenance: str | None = None
    rows_read: int | None = None
    """For a plain copy, whose source is read by its sink."""
    tally: Tally | None = None
    position: Position | None = None
    """How far it has followed its source's log."""
    structure: tuple[Carried, ...] = ()
    compared: Literal["values", "count"] = "values"
    findings: tuple[Finding, ...] = ()
    is_resident: bool = False
    """Whether its database computed, staged and verified the rows itself."""
