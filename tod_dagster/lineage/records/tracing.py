"""The source records behind some rows of a dataset."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from math import inf

import pyarrow as pa

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.preview import json_values
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.spool import Spool
from tod_dagster.engine.sql import guard
from tod_dagster.engine.sql.exact import is_number
from tod_dagster.engine.sql.query import query
from tod_dagster.engine.sql.quoting import quoted
from tod_dagster.flows.library import Library
from tod_dagster.flows.pinning import NUMBER, Pinned
from tod_dagster.lineage.records.answer import Record, Trace
from tod_dagster.lineage.records.originals import Originals
from tod_dagster.lineage.records.replay import Origin
from tod_dagster.lineage.records.upstream import Follower
from tod_dagster.lineage.records.workbench import first_columns, open_bench
from tod_dagster.orchestration.history.writes import PastWrite, Writes, open_writes
from tod_dagster.project.address import Address
from tod_dagster.project.errors import NotFound, TodError, listed, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Message
from tod_dagster.project.rights import LEFT_OUT

RECORDS = 100
SOURCES = 1000
"""How many records of each dataset are listed for one row."""

Choice = Callable[[Rows], Rows]
"""The rows to trace, among rows whose last column must stay the last."""


def trace_where(
    project: Project, dataset: str, where: str, run: str | None = None, limit: int = RECORDS, sources: int = SOURCES
) -> Trace:
    """`where` is a condition in DuckDB's SQL. `run` is a run's id, or the start of one."""
    condition = guard.expression(where, "duckdb", "where")

    def chosen(rows: Rows) -> Rows:
        try:
            return query(rows, f"SELECT {quoted(NUMBER)} FROM dataset WHERE {condition}", "dataset", "where")
        except TodError as error:
            # DuckDB would propose the rows' number, which is no column of the user's.
            if not (unknown := re.search(r'Referenced column "(.+?)" not found', str(error))):
                raise
        names = rows.schema.names[:-1]
        hint = nearest(unknown[1], names) or f" Its columns are {listed(names, 20)}, and text takes single quotes."
        raise NotFound(f"{dataset} has no column {unknown[1]}.{hint}")

    return _trace(project, dataset, chosen, run, limit, sources)


def trace_row(
    project: Project,
    dataset: str,
    values: Mapping[str, object],
    run: str | None = None,
    limit: int = RECORDS,
    sources: int = SOURCES,
) -> Trace:
    """The rows that have these values, by column, spelled as a preview's JSON has them."""

    def chosen(rows: Rows) -> Rows:
        columns = rows.schema.select(values, dataset)

        def equal(batch: pa.RecordBatch) -> pa.RecordBatch:
            for column in columns:
                shown, wanted = json_values(batch.column(column.name)), values[column.name]
                # A late value can give the whole column more decimals than the preview's sample showed.
                spell = _plain if is_number(column.type) else _same
                wanted = spell(wanted)
                batch = batch.filter(pa.array([spell(each) == wanted for each in shown], pa.bool_()))
            return batch

        return rows.map(rows.schema, equal)

    return _trace(project, dataset, chosen, run, limit, sources)


def _same(value: object) -> object:
    return value


def _plain(number: object) -> object:
    try:
        return number if number == "NaN" else Decimal(str(number))
    except InvalidOperation:
        return number


def _trace(project: Project, dataset: str, choice: Choice, run: str | None, limit: int, sources: int) -> Trace:
    catalog = Catalog(project)
    address = catalog.address(dataset)
    with open_bench(project) as bench, open_writes(project) as writes:
        originals = Originals(catalog, bench)
        follower = Follower(originals, writes, Library.load(project))
        write, is_overtaken = _write_of(writes, address, run) if run else (None, False)
        is_part = write and (is_overtaken or not write.provenance.rewrote)
        if write and is_part and _gives_its_rows(follower, write, is_overtaken):
            replay = follower.replay(write)
            made = first_columns(replay.rows, [*(each.stored.name for each in replay.fit.landings), NUMBER])
            matched, pairs = _start(follower, Pinned(catalog.scan(address), made, None, None), choice, limit)
            follower.walk(replay, pairs)
        else:
            origin = Origin(originals.pin(catalog.scan(address)), is_kept=False, changed=False)
            matched, pairs = _start(follower, origin.pinned, choice, limit)
            is_written, rest = follower.follow(origin, pairs, inf, frozenset(), write)
            if not is_written:
                follower.notices.append(f"No flow writes {address}, so each row is its own source.")
            # In a folder, only some files may be written by flows.
            stopped = [index for index, record in enumerate(follower.records) if record.stops]
            own = f"FROM {rest.sql} WHERE NOT list_contains({stopped}::BIGINT[], c0)"
            follower.end(origin, follower.bench.pairs(own, rest))
        follower.finish(sources)
    follower.notices += [] if project.rights.sees_shared else [LEFT_OUT]
    if matched > limit:
        follower.notices.append(f"{matched:,} rows match. Raise the limit to trace more than {limit:,}.")
    return Trace(str(address), matched, follower.records, list(dict.fromkeys(follower.notices)))


def _start(follower: Follower, pinned: Pinned, choice: Choice, limit: int) -> tuple[int, Spool]:
    """Make a record of each chosen row. Gives how many were chosen, and the pair of each record and its row."""
    bench, rows = follower.bench, choice(pinned.records.read(follower.bench))
    schema = replace(rows.schema, columns=rows.schema.columns[-1:], key=())
    chosen = bench.spool(rows.map(schema, lambda batch: batch.select([batch.num_columns - 1])))
    first = f"FROM {chosen.sql} ORDER BY c0 LIMIT {limit:d}"
    pairs = bench.pairs(f"SELECT row_number() OVER (ORDER BY c0) - 1, c0, 0 FROM ({first})", chosen)
    follower.records += [Record(each.row) for each in follower.originals.listed(pinned, pairs, 1)]
    return chosen.rows, pairs


def _write_of(writes: Writes, address: Address, run: str) -> tuple[PastWrite, bool]:
    """A run's write, and whether a later one has replaced its rows or mixed others in."""
    every = list(writes.of(address))
    found = [each for each in every if each.run_id.startswith(run)]
    if len({each.run_id for each in found}) != 1:
        known = f"Its last runs are {listed((each.run_id for each in every), 5)}." if every else "No run has."
        raise NotFound(f"{'More than one' if found else 'No'} run {run} wrote {address}. {known}")
    return found[0], any(each.run_id != found[0].run_id and each.at > found[0].at for each in every)


def _gives_its_rows(follower: Follower, write: PastWrite, is_overtaken: bool) -> bool:
    """Whether a replay gives the very rows that the run wrote. It must, if the dataset no longer tells them."""
    cause = "its inputs have changed, and were not kept."
    remedy = f", or give {write.provenance.flow} keep_inputs, or a greater one, to trace such runs from now on"
    try:
        replay = follower.replay(write)
        is_steady = replay.has_its_inputs and not (replay.chance or replay.clocked or replay.computed)
        if replay.differing == [] or (is_steady and replay.rows.rows == write.provenance.rows):
            return True
        if replay.has_its_inputs:
            cause, remedy = "the flow does not give the same rows twice, as with now(), random() or changed code.", ""
    except TodError as error:
        cause = Message("the flow cannot be computed again. ", error)
    if is_overtaken:
        raise TodError(
            f"The rows of run {write.run_id} have been replaced or added to, and ",
            cause,
            f" Choose its last run{remedy}.",
        )
    return False
