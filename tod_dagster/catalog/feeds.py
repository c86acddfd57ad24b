"""How a dataset gets its rows: plain data that caches, asset specs and the records of runs all hold."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tod_dagster.engine.column_lineage.uses import ROWS, Traced, Use
from tod_dagster.project.address import Address
from tod_dagster.project.message_fields import recalled_from, stored_beside
from tod_dagster.project.messages import joined


@dataclass(frozen=True)
class ColumnEdge:
    dataset: Address
    """What is read."""
    column: str | None
    """None for any of its columns."""
    target: str | None
    """None for every column of the dataset that is fed. A `copy` from None to None goes by name."""
    role: Literal["copy", "computed", "indirect", "rows"]
    """`rows` has no column: it is from which rows the dataset has."""
    expression: str = ""
    unresolved: bool = False
    """Whether it only may hold."""


@dataclass(frozen=True)
class Feed:
    by: str
    """The id of what writes, `flow:NAME`, `asset:NAME` or `procedure:ADDRESS`. Empty for a view or the like."""
    reads: tuple[Address, ...]
    columns: tuple[str, ...] = ()
    """Those that it writes, as far as they are known."""
    edges: tuple[ColumnEdge, ...] = ()
    unresolved: str | None = None
    """Why some of it is not known."""
    repositories: tuple[str, ...] = ()
    looked_up: tuple[Address, ...] = ()
    """Those of `reads` that are read only through the repositories."""
    pivoted: tuple[str, ...] = ()
    """The names that the data gave to columns on the way, if a run traced it."""


def feed_of(by: str, reads: tuple[Address, ...], traced: Traced, targets: Mapping[str, str] = {}) -> Feed:
    """A traced query, whose tables are named by their addresses. `targets` renames the columns that land otherwise."""
    names = [field.name and targets.get(field.name, field.name) for field in traced.fields]

    def edges() -> Iterator[ColumnEdge]:
        for name, field in zip(names, traced.fields, strict=True):
            yield from (_edge(use, name) for use in field.uses)
        yield from (_edge(use, None) for use in traced.rows)

    found = tuple(edges())
    doubt = joined(traced.unresolved) or None
    return Feed(
        by, tuple(dict.fromkeys([*reads, *(each.dataset for each in found)])), tuple(filter(None, names)), found, doubt
    )


def unresolved_feed(by: str, reads: tuple[Address, ...], why: str) -> Feed:
    """Any column that is read may reach any that is written."""
    return Feed(by, reads, (), tuple(ColumnEdge(each, None, None, "computed", unresolved=True) for each in reads), why)


def as_plain(feeds: Iterable[Feed]) -> list[dict[str, Any]]:
    """As JSON carries them."""
    return [
        {
            **vars(feed),
            **({"parts": parts} if (parts := stored_beside(feed.unresolved or "")) else {}),
            "reads": list(map(str, feed.reads)),
            "columns": list(feed.columns),
            "repositories": list(feed.repositories),
            "pivoted": list(feed.pivoted),
            "looked_up": list(map(str, feed.looked_up)),
            "edges": [{**vars(edge), "dataset": str(edge.dataset)} for edge in feed.edges],
        }
        for feed in feeds
    ]


def from_plain(plain: Iterable[Mapping[str, Any]]) -> tuple[Feed, ...]:
    feeds = []
    for feed in plain:
        reads = {text: Address.parse(text) for text in (*feed["reads"], *{each["dataset"] for each in feed["edges"]})}
        edges = tuple(ColumnEdge(**{**each, "dataset": reads[each["dataset"]]}) for each in feed["edges"])
        through = tuple(feed["repositories"]), tuple(reads[each] for each in feed["looked_up"])
        why = feed["unresolved"] and recalled_from(feed.get("parts", ()), feed["unresolved"])
        rest = why, *through, tuple(feed.get("pivoted", ()))
        feeds.append(Feed(feed["by"], tuple(reads.values()), tuple(feed["columns"]), edges, *rest))
    return tuple(feeds)


def _edge(use: Use, target: str | None) -> ColumnEdge:
    if use.column == ROWS:
        return ColumnEdge(Address.parse(use.table), None, target, "rows", unresolved=use.unresolved)
    role = "indirect" if use.role == "tie" else use.role
    return ColumnEdge(Address.parse(use.table), use.column, target, role, "; ".join(use.said), use.unresolved)
