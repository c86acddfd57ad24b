"""Whether an append only repeats its sink's last one. What is remembered raises the doubt, and the rows settle it."""

from contextlib import closing, suppress

import pyarrow as pa

from tod_dagster.connections.sql.fitting import TableFit
from tod_dagster.engine.fingerprint import comparable
from tod_dagster.engine.fit import Fit
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.spool import spool
from tod_dagster.engine.values.casts import Misfit
from tod_dagster.flows.writing.residents import holding
from tod_dagster.flows.writing.staging import Staged


def may_repeat(staged: Staged) -> bool:
    last, digest = staged.last_append, staged.written.digest
    if last is None or staged.run.request.force:
        return False
    if last.algorithm == staged.algorithm:
        return last.digest == digest
    return last.digest.partition(":")[0] == digest.partition(":")[0]


def does_repeat(staged: Staged, prove: bool) -> bool:
    """Asked while nothing is staged. Rows that were surely appended count as there until the last of them is gone."""
    last = staged.last_append
    assert last
    is_sure = last.published and last.algorithm == staged.algorithm
    with suppress(Misfit):
        found = _rows_held(staged, prove, by_key=is_sure)
        return found > 0 if is_sure else found == staged.written.rows
    return is_sure


def _rows_held(staged: Staged, prove: bool, by_key: bool) -> int:
    run, whole, address = staged.run, staged.fit, staged.sink.dataset
    target = run.catalog.holder(address)
    if not target.entry(address.path):
        return 0
    if not set(whole.schema.names) <= set(target.describe(run.catalog.scan(address, staged.sink.layout)).names):
        return 0
    fit = Fit(tuple(each for each in whole.landings if not (by_key and whole.key) or each.stored.name in whole.key))
    if staged.delivery.held:
        with holding(run, [staged.delivery.plan], [address.path]) as (_, (resident,)):
            assert isinstance(whole, TableFit)
            return resident.count_in(whole.table.path if whole.table else address.path, fit.landings)

    def canonical(rows: Rows) -> Rows:
        def change(batch: pa.RecordBatch) -> pa.RecordBatch:
            return pa.RecordBatch.from_arrays(comparable(batch.select(fit.schema.names), fit), schema=fit.schema.arrow)

        return rows.map(fit.schema, change)

    with run.bench.folder() as folder:
        with closing(whole.apply(run.read(staged.delivery.plan, prove))) as given:
            ours = spool(canonical(given), folder, "source")
        with closing(target.held(staged.write, whole, fit.schema)) as held:
            theirs = spool(canonical(held), folder, "target")
        with run.bench.get_connection(ours, theirs) as database:
            ((found,),) = database.sql(
                f"SELECT count(*) FROM (FROM {ours.sql} INTERSECT ALL FROM {theirs.sql})"
            ).fetchall()
    return int(found)
