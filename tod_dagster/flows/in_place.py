"""A local Parquet file as its own spool, where DuckDB reads exactly what the Parquet layout would."""

import os
from contextlib import suppress
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.folder import Folder
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.spool import Spool, Workbench, stamp_of
from tod_dagster.engine.sql.quoting import literal
from tod_dagster.layouts.file import File
from tod_dagster.layouts.parquet import metadata_of
from tod_dagster.layouts.writers.calendars import Julian
from tod_dagster.project.saving import digest
from tod_dagster.project.settings import Limits

_PROBE_ROWS = 1000


def lies_here(catalog: Catalog, scan: Scan) -> File | None:
    """The one local Parquet file that a scan takes whole, if that is all it does."""
    connection = catalog.holder(scan.address)
    if scan.where or scan.columns or scan.settings.keys() - Limits.model_fields.keys():
        return None
    file = connection.file(scan.address.path) if isinstance(connection, Folder) else None
    return file if file and not file.part and file.name.endswith(".parquet") else None


def in_place(catalog: Catalog, scan: Scan, bench: Workbench, folder: Path, name: str) -> Spool | None:
    if not (file := lies_here(catalog, scan)):
        return None
    path = folder / f"{digest(name, 'link')}.parquet"
    with suppress(OSError, pa.ArrowException, duckdb.Error):
        # The link keeps these rows for the whole run, even if the file is replaced meanwhile.
        os.link(file.path, path)
        stamp, rows = stamp_of(path), catalog.read(scan, _PROBE_ROWS)
        first = next(rows.data, None)
        rows.close()
        with pq.ParquetFile(path) as parquet:
            footer, stored = parquet.metadata, parquet.schema_arrow
        physical = {footer.schema.column(index).physical_type for index in range(footer.num_columns)}
        if first is None or "INT96" in physical or stored.types != rows.schema.arrow.types:
            return None
        if Julian.marked(metadata_of(footer), None).dates:
            return None
        count = sum(footer.row_group(index).num_rows for index in range(footer.num_row_groups))
        pinned = Spool(path, rows.schema, count, 1 + first.nbytes // max(len(first), 1), tuple(rows.notices), stamp)
        with bench.get_connection(pinned) as database:
            types = database.sql(f"FROM read_parquet({literal(str(path))}, hive_partitioning = false)").types
        if list(map(str, types)) == [column.type for column in rows.schema]:
            return pinned
    return None
