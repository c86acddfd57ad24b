"""A user's SELECT over a stream of rows, in bounded memory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from tod_dagster.engine.plan import own_fault
from tod_dagster.engine.rows import BATCH_ROWS, Rows
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.scratch import scratch_folder
from tod_dagster.engine.sql import guard
from tod_dagster.engine.sql.database import opened, reason, shared
from tod_dagster.engine.sql.exactness import exact
from tod_dagster.engine.sql.padding import unpadded
from tod_dagster.engine.sql.quoting import quoted
from tod_dagster.engine.sql.stand_in_uses import followed
from tod_dagster.engine.sql.syntax import folded, parsed, parts, spelled
from tod_dagster.engine.types import TEXT, normal_name
from tod_dagster.project.errors import TodError, full_disk, listed
from tod_dagster.project.messages import Message
from tod_dagster.project.settings import Settings

_CARRIERS = {"hugeint": "DECIMAL(38,0)", "uhugeint": "DECIMAL(38,0)", "null": TEXT}
_CARRIERS |= dict.fromkeys(("timestamp_s", "timestamp_ms"), "TIMESTAMP")


def query(
    rows: Rows, sql: str, name: str, where: str = "selection", memory: int | None = None, limit: int | None = None
) -> Rows:
    """The result of `sql`, which calls the rows `name` and may read nothing else. Errors start with `where`.

    A batch has no more rows than the `limit` that will be taken, as they may be wide.
    """
    sql = guard.select(sql, [name], where)
    _refuse_twins(rows.schema.names, where)
    faults: list[BaseException] = []

    def source() -> Iterator[pa.RecordBatch]:
        try:
            yield from rows.data
        except GeneratorExit:
            raise
        except BaseException as fault:
            faults.append(fault)
            raise

    @contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            # DuckDB keeps only the text of an exception that the stream raised.
            if faults:
                raise faults[0] from None
            cause = own_fault(error) or f"{where}: {reason(duckdb.Error(str(error)))}"
            raise full_disk(error) or TodError(cause) from None

    with ExitStack() as stack, explained():
        stack.callback(rows.close)
        database = stack.enter_context(opened(memory or Settings().memory, stack.enter_context(scratch_folder())))
        # Given the reader itself, DuckDB would scan it through pyarrow.dataset, which reads far ahead.
        database.register("stream", pa.RecordBatchReader.from_batches(rows.schema.arrow, source()).__arrow_c_stream__())
        columns = ", ".join(f"{quoted(each.name)}::{each.type} AS {quoted(each.name)}" for each in rows.schema)
        tables = [part["table_name"] for part, _ in parts(parsed(sql) or {}) if part.get("type") == "BASE_TABLE"]
        # A stream can be scanned once, so a query that names it twice, or through a CTE, gets a copy.
        once = [folded(table) for table in tables] == [folded(name)]
        database.execute(f"CREATE TEMP {'VIEW' if once else 'TABLE'} {quoted(name)} AS SELECT {columns} FROM stream")
        sql = unpadded(sql, {name: rows.schema})
        schema, result = carried(database.sql(_exact(sql, rows, name, where)), where)
        try:
            schema = followed(sql, {name: rows.schema}, schema)
        except TodError as error:
            raise TodError(f"{where}: ", error) from None
        held = stack.pop_all()

    def batches() -> Iterator[pa.RecordBatch]:
        with held, explained():
            for batch in result.to_arrow_reader(min(limit or BATCH_ROWS, BATCH_ROWS)):
                yield batch.cast(schema.arrow)

    return Rows(schema, batches(), rows.notices, rows.settings)


def _exact(sql: str, rows: Rows, name: str, where: str) -> str:
    """The query, guarded so that it rounds no value unasked. An empty table stands in for the stream."""
    columns = ", ".join(f"{quoted(each.name)} {each.type}" for each in rows.schema)
    with shared().cursor() as database:
        database.execute(f"CREATE TEMP TABLE {quoted(name)} ({columns})")
        try:
            found = exact(sql, database, where)
        except TodError as error:
            raise TodError(f"{where}: ", error) from None
    rows.notices.extend(Message(f"{where}: ", each) for each in found.notices)
    return spelled(found.tree) if found.tree else sql


def carried(relation: duckdb.DuckDBPyRelation, where: str) -> tuple[Schema, duckdb.DuckDBPyRelation]:
    """A relation under the types of `engine.types` that hold its values. Cast its batches to `schema.arrow`."""
    _refuse_twins(relation.columns, where)
    types = [carrier(each) for each in relation.types]
    schema = Schema(tuple(Column(name, normal_name(each)) for name, each in zip(relation.columns, types, strict=True)))
    select = (
        f"{quoted(each.name)}::{TEXT if each.arrow == pa.string() else each.type} AS {quoted(each.name)}"
        for each in schema
    )
    return schema, relation.project(", ".join(select))


def carrier(type: Any) -> str:
    """The type, among those of `engine.types`, to which a value of any DuckDB type is cast."""
    match type.id:
        case "list" | "array":
            return f"{carrier(type.children[0][1])}[]"
        case "map":
            return f"MAP({', '.join(carrier(child) for _, child in type.children)})"
        case "struct" if all(name for name, _ in type.children):
            return f"STRUCT({', '.join(f'{quoted(name)} {carrier(child)}' for name, child in type.children)})"
    try:
        return _CARRIERS.get(type.id) or normal_name(str(type))
    except TodError:
        return TEXT


def _refuse_twins(names: list[str], where: str) -> None:
    folded = [name.lower() for name in names]
    if len(set(folded)) < len(folded):
        twins = [name for name in names if folded.count(name.lower()) > 1]
        raise TodError(f"{where}: SQL cannot tell the columns {listed(twins)} apart. Give them different names.")
