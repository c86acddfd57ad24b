"""What to read: plain data, without rows or secrets, that ops can pass on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from tod_dagster.engine.backlog import Backlog
from tod_dagster.engine.parameters import Value
from tod_dagster.engine.schema import Column
from tod_dagster.project.address import Address

C = TypeVar("C", int, str)

MEMBERS = "members"
"""Among read settings, those of the files and sheets inside the dataset, each by its path there."""
QUERY = "query"
"""What a scan's `where` calls its query."""


@dataclass(frozen=True)
class Since:
    """The rows whose cursor is at or past a value, or is NULL."""

    column: Column
    value: str
    """In the type's canonical text."""


@dataclass(frozen=True)
class Among:
    """The rows that have one of some keys."""

    columns: tuple[str, ...]
    """Integers, text or UUIDs."""
    keys: frozenset[tuple[str, ...]]


class Test(NamedTuple, Generic[C]):
    """A column, by its name or its position, against constants."""

    column: C
    type: str
    operator: str
    """A comparison, `in`, `like`, `is null`, or one of those with `not`."""
    values: tuple[str, ...] = ()


Tests = tuple[tuple[Test[str], ...], ...]
"""A row passes one test of each group."""


@dataclass(frozen=True)
class Scan:
    address: Address
    settings: Mapping[str, object] = field(default_factory=dict)
    """Read settings, for a file."""
    columns: tuple[str, ...] | None = None
    where: str | None = None
    since: Since | None = None
    bound_for: str | None = None
    """The kind of connection that a plain copy goes to. A source of that kind need not interpret its values."""
    visible_rows: bool = False
    """Whether a table may be read although a policy could hide or mask some of it."""
    among: Among | None = None
    """A table gives at least these rows. Its collation may let more through."""
    unused: tuple[str, ...] = ()
    """Columns that a flow has no use for. Where the dataset `reads_by_column`, it leaves them out."""
    tests: Tests = ()
    """A table gives at least the rows that pass these."""
    values: Mapping[str, Value] = field(default_factory=dict)
    """The parameters that `where` and `query` may name."""
    query: str | None = None
    """A SELECT whose rows stand in place of a table's. `address` is then where its bare names are looked for."""
    backlog: Backlog | None = None
    """Only while a run reads it: where files of text are kept until their types are settled."""

    @property
    def subject(self) -> str:
        """What a sentence about it starts with."""
        return f"The query on {self.address}" if self.query else str(self.address)
