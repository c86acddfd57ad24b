"""A user's SQL, rewritten so that DuckDB rounds no value unasked, and makes none of a boundless size.

Where values of several types meet, as in a CASE or a UNION, DuckDB casts them to one, which need not hold them. Its
bound plan shows those casts. Each operand at risk gets a guard, and SQL without one runs as it was written.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import duckdb

from tod_dagster.engine.sql.exactness import guards, places, quantiles, sizes
from tod_dagster.engine.sql.exactness.binding import Binding, Cast, bound
from tod_dagster.engine.sql.exactness.places import Place
from tod_dagster.engine.sql.syntax import Tree, folded, parsed, spelled
from tod_dagster.engine.types import TEXT
from tod_dagster.project.errors import TodError


@dataclass(frozen=True)
class Exact:
    tree: Tree | None = None
    """The query to run, if it is not the one given."""
    notices: Sequence[str] = ()


def exact(sql: str, database: duckdb.DuckDBPyConnection, where: str) -> Exact:
    """For a SELECT that binds in `database`. The error of a guard starts with `where`."""
    found = _unrounded(sql, database, where)
    tree = found.tree or parsed(sql) or {}
    return Exact(tree, found.notices) if sizes.limit(tree, where) else found


def _unrounded(sql: str, database: duckdb.DuckDBPyConnection, where: str) -> Exact:
    tree = parsed(sql)
    assert tree
    if not (plain := bound(sql, database)):
        return Exact(notices=["DuckDB does not show how it casts here, so tod cannot tell if it rounds a value."])
    found = places.of(tree)
    _refuse_rounded_constants(found, plain.casts)
    risks = [each for each in plain.casts if not each.constant]
    if not (risks or plain.cuts_decimals or plain.has_mean):
        return Exact()
    places.keep_orders(tree)
    marked = None
    # Marks nest an expression more deeply, which a very deep one does not bear.
    with suppress(TodError, RecursionError):
        marked = bound(spelled(places.marked(tree)), database)
    _refuse_unguarded([each for each in marked.casts if each.of_column and not each.mark] if marked else risks)
    changed = []
    if marked:
        places.keep_names(tree, [place.value for place in found])
        changed = [_mend(place, marked, where) for place in reversed(found)]
    if not any(changed):
        quantiles.refuse_cut(plain)
        return Exact()
    if mended := bound(spelled(tree), database):
        quantiles.refuse_cut(mended)
    else:
        _refuse_unguarded(risks)
    return Exact(tree)


def _mend(place: Place, marked: Binding, where: str) -> bool:
    types = marked.types.get(place.mark, set())
    if place.quantile:
        is_mean = folded(place.quantile["function_name"]) in places.MEANS
        return (quantiles.make_steady if is_mean else quantiles.make_exact)(place, types)
    # A table's columns are also cast for what the query computes from them.
    casts = [each for each in marked.casts if each.mark == place.mark and (each.is_unasked or not place.is_table)]
    if casts:
        guards.put(place, casts, where, len(types) > 1)
    return bool(casts)


def _refuse_unguarded(casts: Sequence[Cast]) -> None:
    """As a join node would. Text passes, since a column without values is text for want of a type."""
    for cast in casts:
        if cast.is_unasked and cast.given.id != TEXT:
            raise TodError(
                f"a {cast.given.sql} meets a {cast.wanted.sql} here, and no type holds both without changing values. "
                "Cast one of them first."
            )


def _refuse_rounded_constants(found: Sequence[Place], casts: Sequence[Cast]) -> None:
    constants = {place.value["query_location"]: place.value for place in found if place.is_constant}
    for cast in casts:
        if cast.constant in constants:
            guards.check_constant(constants[cast.constant]["literal"]["text"], cast)
