"""What a node has at hand while it runs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import sleep
from typing import Literal, TypeVar

import pyarrow as pa

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.base import SnapshotLost
from tod_dagster.engine.backlog import Backlog
from tod_dagster.engine.narrowing import since
from tod_dagster.engine.plan import Plan
from tod_dagster.engine.prefetch import prefetch
from tod_dagster.engine.rows import Rows, settled
from tod_dagster.engine.scan import Scan, Since
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.spool import Spool, Workbench, spool
from tod_dagster.flows.in_place import in_place
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TransientError

T = TypeVar("T")
Phase = Literal["reading", "waiting", "writing", "verifying", "done"]

_FIRST_WAIT_SECONDS = 0.5


@dataclass(frozen=True)
class Progress:
    dataset: Address
    phase: Phase
    rows: int = 0


@dataclass(frozen=True)
class RunRequest:
    """What a run was asked, whichever door it came through."""

    only_failed: bool = False
    full_refresh: bool = False
    force: bool = False
    workers: int | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)
    partition: str | None = None


@dataclass(frozen=True)
class Run:
    catalog: Catalog
    sources: Catalog
    """The same catalog, as it reads each database at the run's one instant."""
    bench: Workbench
    report: Callable[[Progress], None]
    log: Callable[[str], None]
    request: RunRequest
    renew: Callable[[], bool] = lambda: True
    """Takes a new instant for another attempt, if nothing else was read at the old one, and says whether it did."""
    say: Callable[[str], None] = lambda text: None
    """Like `log`, for what is no warning."""

    def read(self, plan: Plan, prove: bool, start: Since | None = None) -> Rows:
        if plan.scan:
            return self.scanned(replace(plan.scan, since=start), prove)
        return since(plan.read(self.bench), start) if start else plan.read(self.bench)

    def scanned(self, scan: Scan, prove: bool) -> Rows:
        """Files of text are read to their end first, so that the target is made with their final types."""
        if prove or not self.sources.holder(scan.address).holds_files:
            return self.sources.read(scan, prove=prove)
        with ExitStack() as held:
            folder = held.enter_context(self.bench.folder())
            backlog = Backlog(folder, lambda rows: self.report(Progress(scan.address, "reading", rows)))
            try:
                rows = self.sources.read(replace(scan, backlog=backlog))
            finally:
                if backlog.rows:
                    self.report(Progress(scan.address, "done"))
                    # Arrow would keep the parser's memory for a second, and the writer's would come on top of it.
                    pa.default_memory_pool().release_unused()
            kept = held.pop_all()

        def batches() -> Iterator[pa.RecordBatch]:
            with kept, closing(rows):
                yield from rows.data

        return replace(rows, data=batches())

    def describe(self, plan: Plan) -> Schema:
        return self.sources.holder(plan.scan.address).describe(plan.scan) if plan.scan else plan.schema

    def count(self, plan: Plan) -> int:
        return self.sources.holder(plan.scan.address).count(plan.scan) if plan.scan else plan.count(self.bench)

    def pin(self, scan: Scan, folder: Path, name: str) -> Spool:
        """Read a source once, so that its types are final and everything downstream sees the same rows."""

        def attempt(prove: bool) -> Spool:
            if not prove and (own := in_place(self.catalog, scan, self.bench, folder, name)):
                return own
            rows = prefetch(self.scanned(scan, prove))
            return spool(self.watched(rows, scan.address, "reading"), folder, name)

        try:
            return self.retrying(lambda: settled(attempt))
        finally:
            self.report(Progress(scan.address, "done"))

    def watched(self, rows: Rows, dataset: Address, phase: Phase) -> Rows:
        """The same rows, reported as they pass."""
        passed = 0
        self.report(Progress(dataset, phase))

        def passing(batch: pa.RecordBatch) -> pa.RecordBatch:
            nonlocal passed
            passed += batch.num_rows
            self.report(Progress(dataset, phase, passed))
            return batch

        return rows.map(rows.schema, passing)

    def retrying(self, attempt: Callable[[], T]) -> T:
        for done in range(self.catalog.project.settings.retries):
            wait = _FIRST_WAIT_SECONDS * 2**done
            try:
                return attempt()
            except (TransientError, SnapshotLost) as error:
                if not self.renew() and isinstance(error, SnapshotLost):
                    raise
                self.log(f"{error} Trying again in {wait:g} s.")
            sleep(wait)
        return attempt()
