"""The rows that an incremental merge would miss: those behind its start that the target does not have."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.connections.writes import Write
from tod_dagster.engine.fingerprint import comparable
from tod_dagster.engine.fit import Fit
from tod_dagster.engine.plan import Plan
from tod_dagster.engine.prefetch import prefetch
from tod_dagster.engine.rows import Rows, settled
from tod_dagster.engine.scan import Since
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.spool import spool
from tod_dagster.engine.values.casts import Misfit, exact_digits, exactly
from tod_dagster.flows.run import Run


@dataclass(frozen=True)
class Census:
    rows: int
    """How many the source has."""
    late: int


def census(run: Run, plan: Plan, start: Since, fitted: Callable[[Schema], tuple[Write, Fit]]) -> Census | None:
    """Compares keys and cursors, as counts would let a deleted row hide a late one. None if they do not compare."""
    schema = run.describe(plan)
    fit = fitted(schema)[1]
    names = [each.source.name for each in fit.landings if each.stored.name in fit.key]
    names = list(dict.fromkeys([start.column.name, *names]))

    def attempt(prove: bool) -> Census | None:
        with closing(_columns(run, plan, names, prove)) as source:
            found = {column.name: column for column in source.schema}
            cursor = found[start.column.name].meant
            if cursor.type != start.column.type and not (
                exact_digits(cursor.arrow) and exact_digits(start.column.arrow)
            ):
                return None
            columns = tuple(found.get(column.name, column) for column in schema)
            return _compared(run, source, replace(start, column=cursor), *fitted(replace(schema, columns=columns)))

    try:
        return settled(attempt)
    except Misfit:
        return None


def _columns(run: Run, plan: Plan, names: list[str], prove: bool) -> Rows:
    if plan.scan:
        return run.scanned(replace(plan.scan, columns=tuple(names)), prove)
    rows = plan.read(run.bench)
    return rows.map(rows.schema.select(names, "The source"), lambda batch: batch.select(names))


def _compared(run: Run, source: Rows, start: Since, write: Write, whole: Fit) -> Census:
    """The first column of `source` is its cursor."""
    landings = {each.source.name: each for each in whole.landings}
    fit = Fit(tuple(landings[name] for name in source.schema.names))
    first, total = exactly(pa.array([start.value]), start.column.type)[0], 0

    def behind(batch: pa.RecordBatch) -> pa.RecordBatch:
        nonlocal total
        total += batch.num_rows
        return batch.filter(pc.less(exactly(batch.column(0), start.column.type), first))

    def canonical(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays(comparable(batch, fit), schema=fit.schema.arrow)

    with run.bench.folder() as folder:
        given = fit.apply(prefetch(source).map(source.schema, behind))
        ours = spool(given.map(fit.schema, canonical), folder, "source")
        if not ours.rows:
            return Census(total, 0)
        with closing(prefetch(run.catalog.holder(write.address).held(write, whole, fit.schema))) as held:
            theirs = spool(held.map(fit.schema, canonical), folder, "target")
        same = " AND ".join(f"s.c{at} IS NOT DISTINCT FROM t.c{at}" for at in range(len(fit.landings)))
        with run.bench.get_connection(ours, theirs) as database:
            ((late,),) = database.sql(
                f"SELECT count(*) FROM {ours.sql} s ANTI JOIN {theirs.sql} t ON {same}"
            ).fetchall()
    return Census(total, late)
