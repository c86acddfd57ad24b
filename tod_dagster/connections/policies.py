"""A database's policies can hide rows and mask values before tod sees them, where no verification could tell."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tod_dagster.engine.scan import Scan
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.messages import Code, Message

VISIBLE_ROWS = Message(
    "If the connection's user sees all that you want, set ", Code("visible_rows: true"), " on the flow's source."
)


@dataclass(frozen=True)
class Policies:
    hide_rows: bool = False
    masked: Sequence[str] = ()
    suspected: Sequence[str] = ()
    """Whatever can conceal a policy from the connection's user."""

    def __bool__(self) -> bool:
        return self.hide_rows or bool(self.masked or self.suspected)

    def __str__(self) -> str:
        masks = [f"a masking policy on {listed(self.masked)}"] * bool(self.masked)
        return " and ".join(["a row access policy"] * self.hide_rows + masks + list(self.suspected))

    def admit(self, scan: Scan) -> list[str]:
        """The notices of a read under these policies, unless it is refused."""
        if self and not scan.visible_rows:
            raise TodError(f"{scan.subject} has {self}, so a copy could lack rows or values. ", VISIBLE_ROWS)
        return [f"{scan.subject} has {self}. Only what the connection's user sees of it is read."] * bool(self)


def uses(scan: Scan, column: str) -> bool:
    """A filter could test any column, and a query use any that it does not rule out."""
    if scan.query:
        text = re.sub(r"(?i)count\(\*\)", "", f"{scan.query} {scan.where}")
        return bool(re.search(rf"(?i)[*\\]|\$\d|natural|{re.escape(column)}", text)) or not column.isidentifier()
    return not scan.columns or bool(scan.where) or column in scan.columns
