"""Rows pinned to a local Parquet file, so that they can be read again and queried."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from tod_dagster.engine.budget import checkpoint
from tod_dagster.engine.rows import BATCH_BYTES, BATCH_ROWS, Rows
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.sql.database import evaluate, opened, reason
from tod_dagster.engine.sql.functions import define_functions
from tod_dagster.engine.sql.quoting import literal
from tod_dagster.project.errors import TodError, changed, full_disk
from tod_dagster.project.folder import Project
from tod_dagster.project.message_fields import Stored
from tod_dagster.project.saving import digest


class Workbench(Protocol):
    """A run's room for work that does not fit in memory."""

    def folder(self) -> AbstractContextManager[Path]:
        """A new private folder, removed afterwards."""

    def get_connection(self, *spools: "Spool") -> AbstractContextManager[duckdb.DuckDBPyConnection]:
        """A locked-down DuckDB that can read these spools."""

    def equip(self, database: duckdb.DuckDBPyConnection) -> None:
        """Give one of its connections the functions that nodes call."""


@dataclass(frozen=True)
class Bench:
    """A workbench in a scratch folder."""

    scratch: Path
    memory: int
    project: Project | None = None
    """The one whose key masks use."""

    @contextmanager
    def folder(self) -> Iterator[Path]:
        path = Path(tempfile.mkdtemp(dir=self.scratch))
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def get_connection(self, *spools: "Spool") -> Iterator[duckdb.DuckDBPyConnection]:
        def confirm_unchanged() -> None:
            if any(each.stamp and each.stamp != stamp_of(each.path) for each in spools):
                raise changed("A Parquet source")

        confirm_unchanged()
        with self.folder() as spill, opened(self.memory, spill, [each.path for each in spools]) as connection:
            yield connection
        confirm_unchanged()

    def equip(self, database: duckdb.DuckDBPyConnection) -> None:
        define_functions(database, self.project)


@dataclass(frozen=True)
class Spool:
    path: Path
    schema: Schema
    rows: int
    row_bytes: int
    """The mean size of a row in memory."""
    notices: tuple[Stored, ...] = ()
    stamp: str | None = None
    """The state of a file that is the source's own, which another program could write into."""
    stored: tuple[str, ...] | None = None
    """The columns that the file has, if not all. Nothing uses the others, which are NULL."""

    @property
    def sql(self) -> str:
        """A subquery with the columns c0, c1 and so on."""
        return self.sql_of(*range(len(self.schema)))

    def sql_of(self, *indexes: int) -> str:
        """The same with only these columns, which is much quicker to bind when there are hundreds."""
        places = {} if self.stored is None else {name: index for index, name in enumerate(self.schema.names)}
        kept = range(len(self.schema)) if self.stored is None else map(places.__getitem__, self.stored)
        held = {index: f"c{index}" for index in kept}
        columns = (f"{held.get(index, 'NULL')}::{self.schema.columns[index].type} AS c{index}" for index in indexes)
        # A file's statistics leave NaN out, so a filter that went by them would lose its rows.
        file = f"read_parquet({literal(str(self.path))}, hive_partitioning = false, can_have_nan = true)"
        return f"(SELECT {', '.join(columns)} FROM {file} AS stored({', '.join(held.values())}))"

    def within(self, whole: Schema) -> "Spool":
        """As the rows of a schema that has more columns."""
        if set(whole.names) <= set(self.schema.names):
            return self
        return replace(self, schema=self.schema.within(whole), stored=tuple(self.schema.names))

    def read(self, bench: Workbench, query: str | None = None, *others: "Spool") -> Rows:
        """The rows, or those of a query that gives the same columns."""

        def batches() -> Iterator[pa.RecordBatch]:
            size = max(1, min(BATCH_ROWS, BATCH_BYTES // self.row_bytes))
            with bench.get_connection(self, *others) as database:
                try:
                    for batch in database.sql(query or f"FROM {self.sql}").to_arrow_reader(size):
                        yield batch.rename_columns(self.schema.names).cast(self.schema.arrow)
                except duckdb.Error as error:
                    raise full_disk(error) or TodError(reason(error)) from None

        return Rows(self.schema, batches(), list(self.notices))


def stamp_of(path: Path) -> str:
    state = path.stat()
    return f"{state.st_size} {state.st_mtime_ns}"


def spool(rows: Rows, folder: Path, name: str) -> Spool:
    if not rows.schema.columns:
        raise TodError("The source has no rows and so no columns. Declare its fields, or leave it out.")
    path = folder / f"{digest(name)}.parquet"
    # Parquet keeps intervals to the millisecond only.
    as_text = ["INTERVAL" in column.type for column in rows.schema]
    types = [pa.string() if text else column.arrow for column, text in zip(rows.schema, as_text, strict=True)]
    stored = pa.schema([(f"c{index}", arrow) for index, arrow in enumerate(types)])
    count = size = 0
    with pq.ParquetWriter(path, stored, compression="snappy", use_dictionary=False) as writer:
        for batch in rows.data:
            checkpoint()
            pairs = zip(batch.columns, as_text, strict=True)
            arrays = [evaluate([array], ["c0::VARCHAR"])[0] if text else array for array, text in pairs]
            writer.write_batch(pa.RecordBatch.from_arrays(arrays, schema=stored))
            count, size = count + batch.num_rows, size + batch.nbytes
    return Spool(path, rows.schema, count, 1 + size // max(count, 1), tuple(rows.notices))
