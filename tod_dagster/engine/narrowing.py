"""A scan's row filter and column choice, for sources that cannot apply them themselves."""

import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.engine.parameters import bound
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.scan import Among, Scan, Since
from tod_dagster.engine.values.casts import exactly


def narrowed(rows: Rows, scan: Scan) -> Rows:
    if scan.where:
        from tod_dagster.engine.sql import guard
        from tod_dagster.engine.sql.query import query

        where = f"{scan.address}, where"
        select = f"SELECT * FROM source WHERE {guard.expression(bound(scan.where, scan.values), 'duckdb', where)}"
        rows = query(rows, select, "source", where)
    if scan.since:
        rows = since(rows, scan.since)
    if scan.columns or scan.unused:
        names = [name for name in scan.columns or rows.schema.names if name not in scan.unused]
        schema = rows.schema.select(names, str(scan.address))
        rows = rows.map(schema, lambda batch: batch.select(schema.names))
    return rows


def since(rows: Rows, start: Since) -> Rows:
    (column,) = rows.schema.select([start.column.name], "The source")
    first = exactly(pa.array([start.value]), start.column.type)[0]

    def recent(batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch.filter(pc.fill_null(pc.greater_equal(batch.column(column.name), first), True))

    return rows.map(rows.schema, recent)


def among(rows: Rows, wanted: Among) -> Rows:
    """By the exact text of their keys."""
    keys = pa.array(["\0".join(key) for key in wanted.keys], pa.string())

    def kept(batch: pa.RecordBatch) -> pa.RecordBatch:
        texts = (batch.column(name).cast(pa.string()) for name in wanted.columns)
        return batch.filter(pc.is_in(pc.binary_join_element_wise(*texts, "\0"), keys))

    return rows.map(rows.schema, kept)
