"""A source's records, pinned whole and numbered, each with its place. A trace starts from these."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.files.store import FileStore
from tod_dagster.engine.backlog import Backlog
from tod_dagster.engine.narrowing import narrowed
from tod_dagster.engine.rows import Rows, rows_of, settled
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.spool import Spool, Workbench, spool
from tod_dagster.engine.types import TEXT
from tod_dagster.layouts import reading
from tod_dagster.project.errors import TodError, changed
from tod_dagster.project.saving import digest

NUMBER = "#row"
_PLACES = Schema((Column("file", TEXT), Column("sheet", TEXT), Column("unit", TEXT), Column("row", "BIGINT")))


@dataclass(frozen=True)
class Pinned:
    scan: Scan
    """What is in `records`. Files are there whole, as a `where` would shift their places."""
    records: Spool
    """Its last column numbers the rows."""
    places: Spool | None
    """For files, each number's file, sheet, unit and row. A layout's `selection` leaves none."""
    stamp: str | None

    def taken(self, scan: Scan, bench: Workbench, number: bool) -> Rows:
        """The rows that a source's scan takes of them, with or without their number."""
        names = (*(scan.columns or self.records.schema.names[:-1]), *[NUMBER] * number)
        rest = Scan(scan.address, columns=names, where=None if self.scan.where else scan.where, values=scan.values)
        return narrowed(self.records.read(bench), rest)


def widened(catalog: Catalog, scan: Scan, whole: bool) -> Scan:
    """What to pin for a scan. A table gives its key too, and with `whole` its other columns."""
    holder = catalog.holder(scan.address)
    if whole or holder.holds_files or not scan.columns:
        return replace(scan, columns=None, where=None if holder.holds_files else scan.where)
    key = holder.describe(replace(scan, columns=None, where="1 = 0")).key
    return replace(scan, columns=tuple(dict.fromkeys((*scan.columns, *key))))


def pin_records(catalog: Catalog, scan: Scan, folder: Path, name: str) -> Pinned:
    holder, stamp, places = catalog.holder(scan.address), stamp_of(catalog, scan), None
    with TemporaryDirectory(dir=folder) as room:
        once = replace(scan, backlog=Backlog(Path(room)))
        records = settled(
            lambda prove: spool(numbered(catalog.read(scan if prove else once, prove=prove)), folder, name)
        )
    if isinstance(holder, FileStore) and not reading.has_selection(scan.settings):
        batches = (
            pa.record_batch(
                [*(pa.repeat(pa.scalar(each, pa.string()), len(rows)) for each in (file, sheet, unit)), rows],
                schema=_PLACES.arrow,
            )
            for file, (sheet, unit, rows) in reading.places(holder.files(scan)[0], scan.settings)
        )
        places = spool(numbered(rows_of(_PLACES, batches)), folder, f"{name} places")
    if stamp != stamp_of(catalog, scan) or (places and places.rows != records.rows):
        raise changed(str(scan.address))
    return Pinned(scan, records, places, stamp)


def numbered(rows: Rows, at: int | None = None) -> Rows:
    """With a column that counts them from 0. It comes last, or at an index."""
    if not rows.schema.columns:
        raise TodError("The source has no rows and so no columns. Declare its fields, or leave it out.")
    at, columns, passed = len(rows.schema) if at is None else at, rows.schema.columns, 0
    schema = replace(rows.schema, columns=(*columns[:at], Column(NUMBER, "BIGINT"), *columns[at:]))

    def change(batch: pa.RecordBatch) -> pa.RecordBatch:
        nonlocal passed
        passed += len(batch)
        return batch.add_column(at, NUMBER, pa.arange(passed - len(batch), passed))

    return rows.map(schema, change)


def stamp_of(catalog: Catalog, scan: Scan) -> str | None:
    """Changes when a file of the dataset does. A table has none."""
    holder = catalog.holder(scan.address)
    if not isinstance(holder, FileStore):
        return None
    return digest(*((file.name, file.size, file.modified) for file in holder.files(scan)[0]))


def content_of(rows: Spool, bench: Workbench) -> str:
    """Changes when a value does, whatever the order of the rows."""
    values = ", ".join(f"hash(c{index}::VARCHAR)" for index in range(len(rows.schema)))
    with bench.get_connection(rows) as database:
        ((total,),) = database.sql(f"SELECT sum(hash(hash({values}))) FROM {rows.sql}").fetchall()
    return digest(rows.rows, total)
