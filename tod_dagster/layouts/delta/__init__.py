"""Delta tables. The deltalake library keeps the log, and the Parquet layout handles the files that it names."""

from typing import ClassVar, Literal

import pyarrow as pa

from tod_dagster.engine.fit import Fit
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.schema import Schema
from tod_dagster.layouts.delta.log import library, snapshot_of
from tod_dagster.layouts.delta.reader import Reader
from tod_dagster.layouts.file import File, TableFolder
from tod_dagster.layouts.parquet import Parquet, ParquetOptions
from tod_dagster.layouts.typed_files import SIGNED, Options, TypedLayout, fit_of
from tod_dagster.project.errors import TodError
from tod_dagster.project.settings import Limits


class DeltaOptions(Options):
    compression: Literal["snappy", "zstd", "gzip", "none"] = "snappy"
    """The codec of the files that are written."""


class Delta(TypedLayout):
    type: Literal["delta"] = "delta"
    options: DeltaOptions = DeltaOptions()
    """Options by name: `mergeSchema`, `calendar` and `compression`."""

    suffixes: ClassVar[tuple[str, ...]] = (".delta",)

    @property
    def parquet(self) -> Parquet:
        """The layout of its files. Delta's timestamps hold microseconds, however they are stored."""
        options = ParquetOptions(**self.options.model_dump(), int96Unit="us")
        return Parquet(options=options, **{name: getattr(self, name) for name in Limits.model_fields})

    def reader(self, file: File) -> Reader:
        if not isinstance(file, TableFolder):
            raise TodError(f"{file.name} is a file, and a Delta table is a folder with a _delta_log. Set another type.")
        return Reader(file, snapshot_of(file), self.parquet)

    def count_records(self, file: File) -> int:
        reader = self.reader(file)
        return reader.count(reader.snapshot.files)

    def records(self, file: File, limit: int | None, prove: bool) -> Rows:
        reader = self.reader(file)
        needed, held = reader.folder.needed, reader.snapshot.arrow.names
        is_plain = not (self.reshapes or self.fields or self.selection) and set(needed) <= set(held)
        chosen = [name for name in held if is_plain and name in (needed or held) and name not in file.unused]
        return reader.table(chosen if needed or file.unused else [], limit)

    def landing(self, schema: Schema) -> Fit:
        library()
        return fit_of(schema, "Delta", _holds, SIGNED)


def _holds(arrow: pa.DataType) -> bool:
    is_fine = pa.types.is_timestamp(arrow) and arrow.unit == "ns"
    return not (is_fine or pa.types.is_time(arrow) or pa.types.is_interval(arrow) or arrow == pa.struct([]))
