"""What a mirror or a history has to write, found by comparing its source with its target.

A change log only narrows that to some keys. The values always come from the source, by the path of every copy.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.connections.writes import Tally, Write, null_keys, repeated_key
from tod_dagster.engine.comparison import Comparison, Kind, compare
from tod_dagster.engine.fingerprint import comparable, row_hashes
from tod_dagster.engine.fit import Fit, Landing
from tod_dagster.engine.narrowing import among
from tod_dagster.engine.plan import Plan
from tod_dagster.engine.rows import Rows, rows_of, settled
from tod_dagster.engine.scan import Among
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.sieve import Hashes, sieves
from tod_dagster.engine.spool import Spool, spool
from tod_dagster.engine.types import TEXT, type_name
from tod_dagster.engine.values.casts import Misfit
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.run import Run
from tod_dagster.flows.writing.modes import Fitted
from tod_dagster.flows.writing.suspects import suspects
from tod_dagster.project.errors import TodError, excerpt


@dataclass(frozen=True)
class Changes:
    tally: Tally | None = None
    """None if every row is new."""
    write: Write | None = None
    """None if the target is written whole."""
    fit: Fit | None = None
    rows: Callable[[], Rows] | None = None
    """Those to write, as the fit's schema."""
    source: Rows | None = None
    """What was read, for its schema and its notices."""
    in_source: int | None = None
    """How many rows the source has, if all were read."""
    is_empty: bool = False
    """Whether the target needs neither a row nor a column."""
    in_target: int = 0
    """How many rows were read there, closed versions too."""


def find_changes(
    run: Run, sink: Sink, plan: Plan, fitted: Fitted, keys: Among | None, now: datetime, folder: Path
) -> Changes:
    """The rows that it gives are kept in `folder`."""
    target = run.catalog.holder(sink.dataset)
    exists = target.entry(sink.dataset.path) is not None
    if sink.mode == "mirror" and not exists:
        return Changes()
    if sink.mode == "mirror" and plan.scan and not keys and (found := suspects(run, sink, plan.scan, fitted, folder)):
        narrow = find_changes(run, sink, plan, fitted, found.keys, now, folder)
        return replace(narrow, in_source=found.in_source, in_target=found.in_target)

    def attempt(prove: bool, narrowed: Among | None = keys if exists and plan.scan else None) -> Changes:
        source = run.scanned(replace(plan.scan, among=narrowed), prove) if plan.scan else run.read(plan, prove)
        with closing(source):
            write, fit = fitted(source.schema)
            if not narrowed or all(
                _is_spelled_alike(each) for each in fit.landings if each.source.name in narrowed.columns
            ):
                search = _Search(run, sink, write, fit, source, narrowed, now, folder)
                return search.changes() if exists else search.first_versions()
        return attempt(prove, None)

    try:
        return settled(attempt)
    except Misfit as misfit:
        if sink.mode == "history":
            raise TodError(
                f"{sink.dataset} cannot be compared with its source: {excerpt(misfit.value)} in column "
                f"{misfit.column} does not fit the type that they share. Mend it, or give the column another type."
            ) from None
    # Only replacing the target shows whose value it is.
    return Changes()


def _is_spelled_alike(key: Landing) -> bool:
    """Whether the text of a source's key finds its row in the target, where 1 may have become 1.00."""
    stored = key.stored.arrow
    is_whole = pa.types.is_integer(stored) or (pa.types.is_decimal(stored) and stored.scale == 0)
    return key.stored.type in (key.source.type, TEXT) or (is_whole and pa.types.is_integer(key.source.arrow))


class _Search:
    def __init__(
        self,
        run: Run,
        sink: Sink,
        write: Write,
        fit: Fit,
        source: Rows,
        keys: Among | None,
        now: datetime,
        folder: Path,
    ) -> None:
        self.run, self.sink, self.write, self.fit, self.source = run, sink, write, fit, source
        self.keys, self.now, self.folder = keys, now, folder
        self.target, self.is_history = run.catalog.holder(sink.dataset), sink.mode == "history"
        self.in_target = 0
        own = fit.landings[: len(source.schema)]
        self.compared = [at for at, each in enumerate(own) if each.source.name not in sink.ignore]
        self.key = [at for at, each in enumerate(own) if each.stored.name in fit.key and write.mode == "merge"]
        # DuckDB would respell a UUID and refuse malformed JSON.
        self.plain = Schema(tuple(Column(f"c{at}", type_name(each.arrow)) for at, each in enumerate(fit.schema)))

    def first_versions(self) -> Changes:
        kept = self._spooled(self._given().data, "fresh")
        return Changes(Tally(kept.rows), self.write, self.fit, self._reader(kept), self.source, kept.rows)

    def changes(self) -> Changes:
        held, has_every_column = self._held()
        ours, theirs = sieves([self._given(), held], self._hashes, self.folder)
        left, right = (self._spooled(a.unlike(b).data, a.path.name) for a, b in ((ours, theirs), (theirs, ours)))
        in_source = None if self.keys else ours.rows
        if left.rows and self.key:
            self._check_keys(left)
        tally, fresh, gone = self._differences(left, right) if left.rows or right.rows else (Tally(), left, right)
        is_empty = tally == Tally() and has_every_column and not self.target.reshapes(self.fit)
        if not (is_empty or self.is_history or (self.target.removes(self.fit) and not self._has_unsound_keys(right))):
            return Changes(tally, in_source=in_source)
        write = self.write if self.is_history else replace(self.write, removed=self._reader(gone))
        return Changes(tally, write, self.fit, self._reader(fresh), self.source, in_source, is_empty, self.in_target)

    # The two sides

    def _given(self) -> Rows:
        rows = self.run.watched(self.source, self.sink.dataset, "reading")
        if self.keys:
            rows = among(rows, self.keys)
        if self.is_history:
            whole = Schema(tuple(each.source for each in self.fit.landings))
            since, until = whole.columns[-2:]

            def stamped(batch: pa.RecordBatch) -> pa.RecordBatch:
                stamps = pa.repeat(pa.scalar(self.now, since.arrow), len(batch)), pa.nulls(len(batch), until.arrow)
                return pa.RecordBatch.from_arrays([*batch.columns, *stamps], schema=whole.arrow)

            rows = rows.map(whole, stamped)
        return self.fit.apply(rows)

    def _held(self) -> tuple[Rows, bool]:
        """For a history, the open versions. A column that the target is to gain is NULL."""
        schema, stored = self.fit.schema, {each.source.name: each.stored.name for each in self.fit.landings}
        there = set(self.target.describe(self.run.catalog.scan(self.sink.dataset, self.sink.layout)).names)
        if self.is_history and not there >= set(schema.names[-2:]):
            raise TodError(
                f"{self.sink.dataset} is no history, as it lacks valid_from or valid_to. Choose another target."
            )
        present = schema.select([name for name in schema.names if name in there] or schema.names, "")
        keys = self.keys and replace(self.keys, columns=tuple(stored[name] for name in self.keys.columns))
        rows = self.target.held(self.write, self.fit, present, keys)

        def whole(batch: pa.RecordBatch) -> pa.RecordBatch:
            self.in_target += len(batch)
            arrays = [
                batch.column(each.name) if each in present else pa.nulls(len(batch), each.arrow) for each in schema
            ]
            batch = pa.RecordBatch.from_arrays(arrays, schema=schema.arrow)
            return batch.filter(arrays[-1].is_null()) if self.is_history else batch

        rows = rows.map(schema, whole)
        return among(rows, keys) if keys else rows, len(present) == len(schema)

    def _hashes(self, batch: pa.RecordBatch) -> tuple[Hashes, Hashes]:
        forms = comparable(batch, self.fit)
        places = [self.compared.index(at) for at in self.key]
        hashes = row_hashes([forms[at] for at in self.compared], places or None)
        return hashes[-1].to_numpy(), hashes[0].to_numpy()

    def _spooled(self, batches: Iterator[pa.RecordBatch], name: str) -> Spool:
        return spool(rows_of(self.plain, batches), self.folder, name)

    def _reader(self, kept: Spool) -> Callable[[], Rows]:
        schema = self.fit.schema

        def rows() -> Rows:
            read = kept.read(self.run.bench) if kept.rows else rows_of(schema)
            return read.map(schema, lambda batch: batch.rename_columns(schema.names))

        return rows

    def _key_fault(self, rows: Spool) -> TodError | None:
        names, key = [self.fit.schema.names[at] for at in self.key], ", ".join(f"c{at}" for at in self.key)
        with self.run.bench.get_connection(rows) as database:
            for at, name in zip(self.key, names, strict=True):
                if nulls := database.sql(f"SELECT count(*) - count(c{at}) FROM {rows.sql}").fetchall()[0][0]:
                    return null_keys(name, nulls)
            twice = database.sql(f"SELECT {key} FROM {rows.sql} GROUP BY {key} HAVING count(*) > 1 LIMIT 1")
            return next((repeated_key(names, row) for row in twice.fetchall()), None)

    def _check_keys(self, rows: Spool) -> None:
        if fault := self._key_fault(rows):
            raise fault

    def _has_unsound_keys(self, held: Spool) -> bool:
        """Such rows cannot be told apart by their keys, so a mirror is then written whole."""
        return bool(self.key and held.rows and self._key_fault(held))

    # Their differences

    def _differences(self, left: Spool, right: Spool) -> tuple[Tally, Spool, Spool]:
        """The rows to write, and those to delete."""
        if self.is_history and self._has_unsound_keys(right):
            raise TodError(f"{self.sink.dataset} has two open versions of one key. Close or delete one of them.")
        sides = self._beside_forms(left, "l"), self._beside_forms(right, "r")
        with compare(*sides, self.run.bench, [f"c{at}" for at in self.key]) as found:
            tally = Tally(found.only_left, found.changed, found.only_right)
            new = self._of(found, "left", "changed", "only_left")
            if self.is_history:
                closed = map(self._closed, self._of(found, "right", "changed", "only_right"))
                return tally, self._spooled(chain(closed, new), "fresh"), right
            gone = self._spooled(self._of(found, "right", "only_right"), "gone")
            return tally, self._spooled(new if self.key else chain(new, self._twins(left, gone)), "fresh"), gone

    def _beside_forms(self, rows: Spool, prefix: str) -> Rows:
        """The columns that are compared, in the forms that are. Then the row itself, which only this side has."""
        own = [replace(each, name=prefix + each.name) for each in self.plain]
        schema = Schema((*(self.plain.columns[at] for at in self.compared), *own))

        def formed(batch: pa.RecordBatch) -> pa.RecordBatch:
            forms = comparable(batch, self.fit)
            return pa.RecordBatch.from_arrays(
                [*(forms[at] for at in self.compared), *batch.columns], schema=schema.arrow
            )

        return rows.read(self.run.bench).map(schema, formed)

    def _of(self, found: Comparison, side: str, *kinds: Kind) -> Iterator[pa.RecordBatch]:
        for batch in (getattr(each, side) for kind in kinds for each in found.differences(kind)):
            yield batch.select(range(len(self.compared), batch.num_columns))

    def _closed(self, versions: pa.RecordBatch) -> pa.RecordBatch:
        since, now = versions.column(versions.num_columns - 2), pa.scalar(self.now, versions.schema.types[-1])
        if pc.any(pc.greater_equal(since, now)).as_py():
            latest = pc.max(since).as_py().astimezone(UTC)
            raise TodError(
                f"{self.sink.dataset} has a version of {latest}, which is later than this run. Run again then."
            )
        return versions.set_column(versions.num_columns - 1, versions.schema.field(-1), pa.repeat(now, len(versions)))

    def _twins(self, source: Spool, gone: Spool) -> Iterator[pa.RecordBatch]:
        """Without a key, deleting a row deletes its equals. So those that the source still has are written again."""
        hashes = [self._hashes(batch)[1] for batch in filter(len, gone.read(self.run.bench).data)]
        deleted = np.unique(np.concatenate([np.empty(0, np.uint64), *hashes]))
        for batch in filter(len, source.read(self.run.bench).data) if hashes else ():
            yield batch.filter(pa.array(np.isin(self._hashes(batch)[1], deleted)))
