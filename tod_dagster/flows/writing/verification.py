"""Comparing a stage with the rows that it was given, and naming what differs."""

from collections.abc import Callable

import pyarrow as pa

from tod_dagster.connections.writes import ANOTHER_TYPE, SKIP_TRIGGERS, Stage
from tod_dagster.engine.fingerprint import Fingerprint, comparable, fingerprint
from tod_dagster.engine.fit import Fit, text_of
from tod_dagster.engine.prefetch import prefetch
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.spool import Workbench, spool
from tod_dagster.engine.types import TEXT
from tod_dagster.engine.values.casts import Misfit
from tod_dagster.project.errors import TodError, counted, excerpt, listed
from tod_dagster.project.messages import Message


class Unverified(TodError):
    """The stage does not hold what it was given."""

    def __init__(self, message: str, column: str | None = None) -> None:
        super().__init__(message)
        self.column = column


def verify_count(stage: Stage, expected: int) -> None:
    same_count(stage, expected, stage.count_back())


def verify_values(stage: Stage, fit: Fit, expected: Fingerprint, again: Callable[[], Rows], bench: Workbench) -> None:
    """`again` gives the rows once more, to find an example if there is a difference."""
    try:
        found = fingerprint(prefetch(stage.read_back()), fit)
        same_count(stage, expected.rows, found.rows)
        if found == expected:
            return
        differing = expected.differing(found)
        raise changed_values(stage, fit, differing, lambda at: _example(again(), stage.read_back(), fit, at, bench))
    except Misfit as misfit:
        raise Unverified(
            Message(
                f"Verification failed: column {misfit.column} would hold {excerpt(misfit.value)}, which is not a "
                "value of the source's type. ",
                _remedy(stage),
            ),
            misfit.column,
        ) from None


def changed_values(
    stage: Stage, fit: Fit, differing: list[int], example: Callable[[int], tuple[str | None, str | None]]
) -> Unverified:
    """`example` gives a column's value that only the source has, and one that only the stage has."""
    if not differing:
        return Unverified("Verification failed: values have moved between rows. The target is unchanged.")
    lost, gained = example(differing[0])
    first, *others = (fit.landings[index] for index in differing)
    change = f"{lost} would become {gained}" if lost and gained else "values would change"
    also = f" So would values in {listed(each.source.name for each in others)}." if others else ""
    return Unverified(
        Message(
            f"Verification failed: in column {first.source.name} ({first.declared}), {change}.{also} ", _remedy(stage)
        ),
        first.source.name,
    )


def same_count(stage: Stage, expected: int, found: int) -> None:
    if found != expected:
        remedy = _remedy(stage, "Look for a trigger or a rule on it, or for keys that it holds twice.")
        raise Unverified(
            Message(f"Verification failed: {counted(expected, 'row')} went in, and {found:,} came back. ", remedy)
        )


def _remedy(stage: Stage, otherwise: str = "Mend the value, or " + ANOTHER_TYPE + ".") -> str:
    if names := stage.triggers():
        otherwise = Message(f"It fires the trigger {listed(names)}. If that is the cause, ", SKIP_TRIGGERS, ".")
    return Message("The target is unchanged. ", otherwise)


def _example(given: Rows, held: Rows, fit: Fit, index: int, bench: Workbench) -> tuple[str | None, str | None]:
    """A value that only the source has, and one that only the stage has."""
    schema = Schema((Column("compared", TEXT), Column("shown", TEXT)))

    def column(batch: pa.RecordBatch) -> pa.RecordBatch:
        forms = comparable(batch, fit)[index], batch.column(index)
        return pa.RecordBatch.from_arrays(list(map(text_of, forms)), schema=schema.arrow)

    with bench.folder() as folder:
        ours, theirs = (
            spool(given.map(schema, column), folder, "given"),
            spool(held.map(schema, column), folder, "held"),
        )
        with bench.get_connection(ours, theirs) as database:
            lost, gained = (
                database.sql(
                    f"SELECT c1 FROM (FROM {a.sql_of(0)} EXCEPT ALL FROM {b.sql_of(0)} ORDER BY 1 LIMIT 1) odd "
                    f"JOIN {a.sql} own ON odd.c0 IS NOT DISTINCT FROM own.c0 LIMIT 1"
                ).fetchall()
                for a, b in ((ours, theirs), (theirs, ours))
            )
    return (excerpt(lost[0][0]) if lost else None, excerpt(gained[0][0]) if gained else None)
