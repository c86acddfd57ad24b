"""What becomes of each thing that a source table has."""

from dataclasses import dataclass, field, replace
from typing import Literal

from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.project.messages import joined

Outcome = Literal["carried", "changed", "left out"]


@dataclass(frozen=True)
class Carried(WithParts):
    """What the user is told of one."""

    kind: str
    name: str
    outcome: Outcome = "carried"
    reason: Said = ""


@dataclass(frozen=True)
class Part:
    kind: str
    name: str
    original: str = ""
    """As the source has it."""
    outcome: Outcome = "carried"
    reason: str = ""
    column: str | None = None
    clause: str = ""
    """Stands in CREATE TABLE: after that column, or without one among the constraints."""
    before: tuple[str, ...] = ()
    """The statements that come before the table's."""
    after: tuple[str, ...] = ()
    """Those that follow the rows."""
    is_late: bool = False
    """Whether they wait for the rows and the indexes of the whole group."""
    breakers: str | None = None
    """A query for the values of the rows that break it."""
    shown: tuple[str, ...] = ()
    """The names of those values."""
    is_enforced: bool = True
    """Whether the database itself looks for such rows when this is made."""
    is_binding: bool = True
    """Whether they break the source's own rule too. If not, they only keep this from being carried."""

    @property
    def carried(self) -> Carried:
        return Carried(self.kind, self.name, self.outcome, self.reason)

    def changed(self, reason: str | None) -> "Part":
        if not reason or self.outcome == "left out":
            return self
        return replace(self, outcome="changed", reason=joined(filter(None, (self.reason, reason))))

    def unless(self, refusal: str | None) -> "Part":
        """`refusal` has the target's words. What was tried then stands after the original."""
        if not refusal:
            return self
        tried = "\n".join(dict.fromkeys(filter(None, (self.original, *self.before, self.clause, *self.after))))
        return replace(self, original=tried).left_out(f"The target refuses it: {refusal.rstrip('.')[:200]}.")

    def left_out(self, reason: str) -> "Part":
        return Part(self.kind, self.name, self.original, "left out", reason)


@dataclass(frozen=True)
class Script:
    """The statements that make a table or a view."""

    own: list[str] = field(default_factory=list)
    late: list[str] = field(default_factory=list)
    """Those that need other tables too."""


class Untranslatable(Exception):
    """It would not mean the same in the target. The message is a sentence that says why."""
