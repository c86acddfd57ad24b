"""Rows that a database computes for itself, as plain data: named queries in its own SQL."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Schema


@dataclass(frozen=True)
class Part:
    """One query of a WITH."""

    sql: str
    node: str
    reads: tuple[str, ...] = ()
    scan: Scan | None = None
    """That of the source which it reads."""
    is_steady: bool = True
    """Whether it gives the same rows in each statement of a run, if the parts that it reads do."""
    is_fenced: bool = False
    """Whether its expressions are too large to be repeated in each place that uses them."""


@dataclass(frozen=True)
class View:
    """Some columns of a part. A column keeps its name from part to part, for as long as it keeps its values."""

    part: str
    columns: tuple[str, ...]
    order: tuple[tuple[str, str], ...] = ()
    """Columns, which need not be among the others, each with its direction."""
    is_total: bool = False
    """Whether the order leaves a tie only between rows that are alike."""
    keys: frozenset[frozenset[str]] = frozenset()
    """Sets of columns whose values no two rows share."""

    @property
    def carried(self) -> list[str]:
        return list(dict.fromkeys((*self.columns, *(name for name, _ in self.order))))

    @property
    def order_by(self) -> str:
        return f" ORDER BY {', '.join(map(' '.join, self.order))}" if self.order else ""

    def is_told_apart_by(self, names: Iterable[str]) -> bool:
        known = set(names)
        return any(known >= each for each in (set(self.columns), *self.keys))


@dataclass(frozen=True)
class Remote:
    connection: str
    schema: Schema
    view: View
    parts: Mapping[str, Part]
    """Each after those that it reads."""
    weights: Mapping[str, int]
    """For each computed column, the length of its SQL with that of the columns in it written out."""
    notices: tuple[str, ...] = ()

    def pruned(self) -> "Remote":
        """With only the parts that it needs."""
        needed = {self.view.part}
        for name in reversed(list(self.parts)):
            needed.update(self.parts[name].reads if name in needed else ())
        return replace(self, parts={name: part for name, part in self.parts.items() if name in needed})

    def select(self, names: Iterable[str]) -> "Remote":
        schema, own = self.schema.select(names, ""), dict(zip(self.schema.names, self.view.columns, strict=True))
        return replace(self, schema=schema, view=replace(self.view, columns=tuple(map(own.__getitem__, schema.names))))

    @property
    def is_steady(self) -> bool:
        return all(each.is_steady for each in self.parts.values())

    @property
    def scans(self) -> list[Scan]:
        return [each.scan for each in self.parts.values() if each.scan]

    @property
    def nodes(self) -> list[str]:
        """Those that compute something."""
        return list(dict.fromkeys(each.node for each in self.parts.values() if not each.scan))
