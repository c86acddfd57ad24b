"""A SELECT inside another, on any driver."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tod_dagster.connections.sql.queries import Query


def in_order(select: str, query: "Query") -> str:
    """MariaDB drops the order of a subquery that has no limit."""
    return select if query.is_cut else f"{select} LIMIT {2**64 - 1}"


def about_types(function: str, columns: Sequence[str], source: str) -> str:
    """The query for what `charset` or `collation` says of each column. It reads none of their rows."""
    calls = ", ".join(f"{function}(q.{each})" for each in columns)
    return f"SELECT {calls} FROM (SELECT 1) one LEFT JOIN (SELECT * FROM {source} LIMIT 0) q ON true"
