"""Apache Parquet."""

from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Literal

import pyarrow as pa

from tod_dagster.engine.fit import Fit
from tod_dagster.engine.rows import BATCH_BYTES, BATCH_ROWS, Rows, Widened
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.values.arrow import bounded, rows_from_arrow, rows_per_batch, stored_intervals, weight
from tod_dagster.engine.values.leaves import leaves_of, map_batch, no_rows, types_within
from tod_dagster.layouts.file import File
from tod_dagster.layouts.typed_files import (
    NOTE,
    Options,
    TypedLayout,
    check_required,
    fit_of,
    note_of,
    reading,
    with_note,
)
from tod_dagster.layouts.writers.calendars import Julian
from tod_dagster.layouts.writers.pandas import Frame
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Setting

_GROUP_ROWS = 1_000_000
_GROUP_BYTES = 16 * 1024 * 1024
"""Two groups are in memory at a time, beside the batches on their way."""
_PROBE_ROWS = 1024
_BUFFER_BYTES = 1024 * 1024


class ParquetOptions(Options):
    compression: Literal["snappy", "zstd", "gzip", "brotli", "lz4", "none"] = "snappy"
    """The codec of a file that is written."""
    int96Unit: Literal["us"] | None = None
    """`us` cuts INT96 timestamps to microseconds. By default they keep every digit."""


class Parquet(TypedLayout):
    type: Literal["parquet"] = "parquet"
    options: ParquetOptions = ParquetOptions()
    """Options by name: `mergeSchema`, `calendar`, `compression` and `int96Unit`."""

    suffixes: ClassVar[tuple[str, ...]] = (".parquet", ".parq", ".pq")

    @classmethod
    def recognizes(cls, head: bytes) -> bool:
        # A text file may start with these letters too, but has no control characters.
        return head.startswith((b"PAR1", b"PARE")) and any(byte < 9 for byte in head[:512])

    def count_records(self, file: File) -> int:
        with reading(file, "Parquet"), file.open() as source:
            # Some writers leave the footer's own total at 0.
            return sum(group.num_rows for group in _groups(_opened(source).metadata))

    def records(self, file: File, limit: int | None, prove: bool) -> Rows:
        with reading(file, "Parquet"), file.open() as source:
            parquet = _opened(source)
            footer, arrow = parquet.metadata, parquet.schema_arrow
            old = [] if self.options.int96Unit else _int96_columns(source, parquet)
            fine = _needing_nanoseconds(source, parquet, old, file.name) if prove and old else set()
            leaves = [_annotation(parquet.schema.column(index)) for index in range(footer.num_columns)]
            int96 = [
                index for index in range(footer.num_columns) if footer.schema.column(index).physical_type == "INT96"
            ]
            for index in fine:
                arrow = arrow.set(index, _opened(source, footer, "ns").schema_arrow.field(index))

        def batches() -> Iterator[pa.RecordBatch]:
            with reading(file, "Parquet"), file.open() as source:
                parquet = _opened(source, footer)
                if not old:
                    yield from _batches(parquet, limit, file.unused)
                    return
                for batch, exact in _in_both_units(source, parquet, old, limit):
                    for index, array in exact.items():
                        if index in fine:
                            batch = batch.set_column(index, arrow.field(index), array)
                        elif not prove and _compared(batch.column(index), array)[0]:
                            raise Widened
                    yield batch

        metadata = metadata_of(footer)
        julian = Julian.marked(metadata, self.options.calendar)
        frame = Frame.of(arrow, metadata.get("pandas", ""), sum(each.num_rows for each in _groups(footer)), file.name)
        passed = 0

        def meant(batch: pa.RecordBatch) -> pa.RecordBatch:
            nonlocal passed
            passed += len(batch)
            batch = julian.rebased(_annotated(batch, leaves) if any(leaves) else batch, file.name, int96)
            return frame.restored(batch, passed - len(batch))

        rows = rows_from_arrow(meant(no_rows(arrow)).schema, (meant(each) for each in batches()), file.name, self)
        rows.notices.extend(frame.notices)
        return with_note(rows, metadata.get(NOTE))

    def some_columns(self, file: File, names: Collection[str]) -> Rows:
        """At least those of the columns that the file has, in any case of letters, at less cost than all."""
        with reading(file, "Parquet"), file.open() as source:
            parquet = _opened(source)
        wanted, arrow = {name.lower() for name in names}, parquet.schema_arrow
        if Julian.marked(metadata_of(parquet.metadata), self.options.calendar):
            return self.records(file, None, True)
        chosen = [name for name in arrow.names if name.lower() in wanted] or arrow.names[:1]

        def batches() -> Iterator[pa.RecordBatch]:
            with reading(file, "Parquet"), file.open() as source:
                for batch in _opened(source, parquet.metadata).iter_batches(columns=chosen):
                    yield batch.select(chosen)

        return rows_from_arrow(pa.schema(map(arrow.field, chosen)), batches(), file.name, self)

    def landing(self, schema: Schema) -> Fit:
        return fit_of(schema, "Parquet", lambda arrow: arrow not in (pa.month_day_nano_interval(), pa.struct([])))

    def write(self, rows: Rows, path: Path, previous: File | None) -> None:
        import pyarrow.parquet as pq

        arrow = pa.schema([pa.field(column.name, column.arrow, column.nullable) for column in rows.schema])
        groups = _row_groups(rows, arrow)
        first = next(groups, None)
        writer = pq.ParquetWriter(
            path,
            arrow,
            compression=self.options.compression,
            use_dictionary=True if first is None else _repetitive(first),
            store_decimal_as_integer=True,
            store_schema=False,
            # Older Spark, Hive and Impala read only the first kind of data page.
            data_page_version="1.0",
        )
        groups = chain([] if first is None else [first], groups)
        del first
        # One group is encoded while the next is gathered.
        with closing(writer), ThreadPoolExecutor(1) as encoder:
            encoding: Future[None] = encoder.submit(writer.add_key_value_metadata, {NOTE: note_of(rows.schema)})
            for group in groups:
                encoding.result()
                encoding = encoder.submit(writer.write_table, group, group.num_rows)
            encoding.result()

    def read_back(self, file: File, fit: Fit) -> Rows:
        def batches() -> Iterator[pa.RecordBatch]:
            arrow = fit.schema.arrow
            with reading(file, "Parquet"), file.open() as source:
                for batch in _batches(_opened(source), None):
                    yield from bounded(pa.RecordBatch.from_arrays(batch.columns, schema=arrow))

        return Rows(fit.schema, batches())


def metadata_of(footer: Any) -> dict[str, str]:
    pairs = (footer.metadata or {}).items()
    return {key.decode(errors="replace"): value.decode(errors="replace") for key, value in pairs}


def _opened(source: pa.NativeFile, footer: Any = None, int96: str = "us") -> Any:
    import pyarrow.parquet as pq

    # Without a buffer, or with pre-buffering, a whole row group is held in memory.
    return pq.ParquetFile(
        source,
        metadata=footer,
        buffer_size=_BUFFER_BYTES,
        pre_buffer=False,
        coerce_int96_timestamp_unit=int96,
        page_checksum_verification=True,
    )


def _groups(footer: Any) -> Iterator[Any]:
    return map(footer.row_group, range(footer.num_row_groups))


def _batch_rows(footer: Any) -> int:
    sizes = (rows_per_batch(group.num_rows, group.total_byte_size) for group in _groups(footer) if group.num_rows)
    return min(sizes, default=BATCH_ROWS)


def _batches(parquet: Any, limit: int | None, unused: Collection[str] = ()) -> Iterator[pa.RecordBatch]:
    """The footer understates the size of dictionary-encoded text, so each batch sets the length of the next."""
    most = min(_batch_rows(parquet.metadata), limit or BATCH_ROWS)
    # At worst, each of the first rows repeats one value that fills its whole group.
    largest = max((group.total_byte_size for group in _groups(parquet.metadata)), default=0)
    first, arrow = min(most, _PROBE_ROWS, max(8, 32 * BATCH_BYTES // (largest + 1))), parquet.schema_arrow
    chosen = [name for name in arrow.names if name not in unused] or arrow.names[:1]
    is_whole = len(chosen) == len(arrow) or len(set(arrow.names)) < len(arrow)
    for batch in parquet.iter_batches(first, columns=None if is_whole else chosen):
        if not is_whole:
            arrays = [batch[each.name] if each.name in chosen else pa.nulls(len(batch), each.type) for each in arrow]
            batch = pa.RecordBatch.from_arrays(arrays, schema=arrow)
        parquet.reader.set_batch_size(min(most, rows_per_batch(batch.num_rows, weight(batch))))
        yield batch


def _annotation(leaf: Any) -> str | None:
    """The logical type of a stored column, where pyarrow hands it over as bare bytes."""
    kind: str = leaf.converted_type
    return kind if kind in ("ENUM", "INTERVAL") else None


def _annotated(batch: pa.RecordBatch, leaves: list[str | None]) -> pa.RecordBatch:
    kinds = iter(leaves)

    def typed(array: pa.Array) -> pa.Array:
        kind = next(kinds, None)
        if kind == "ENUM" and array.type == pa.binary():
            return array.view(pa.string())
        return stored_intervals(array) if kind == "INTERVAL" and array.type == pa.binary(12) else array

    return map_batch(batch, typed)


def _int96_columns(source: pa.NativeFile, parquet: Any) -> list[int]:
    """The positions of the columns that hold INT96 timestamps: theirs are the types that follow the unit asked for."""
    if not any(pa.types.is_timestamp(leaf) for field in parquet.schema_arrow for leaf in types_within(field.type)):
        return []
    pairs = zip(parquet.schema_arrow, _opened(source, parquet.metadata, "ns").schema_arrow, strict=True)
    return [index for index, (coarse, fine) in enumerate(pairs) if coarse.type != fine.type]


def _in_both_units(
    source: pa.NativeFile, parquet: Any, columns: list[int], limit: int | None
) -> Iterator[tuple[pa.RecordBatch, dict[int, pa.Array]]]:
    """Batches in microseconds, which hold every year, each with its INT96 columns in nanoseconds, which may wrap."""
    exact = _opened(source, parquet.metadata, "ns")
    names = parquet.schema_arrow.names
    wanted = {names[index] for index in columns}
    positions = [index for index, name in enumerate(names) if name in wanted]
    leaves = [index for index, path in enumerate(exact.reader.column_paths) if path[0] in wanted]
    size = min(_batch_rows(parquet.metadata), limit or BATCH_ROWS, 16 * _PROBE_ROWS)
    twins = exact.reader.iter_batches(size, range(parquet.num_row_groups), column_indices=leaves)
    for batch, twin in zip(parquet.iter_batches(size), twins, strict=True):
        yield batch, {index: twin.column(positions.index(index)) for index in columns}


def _compared(coarse: pa.Array, fine: pa.Array) -> tuple[bool, bool]:
    """Whether any timestamp has digits beyond microseconds, and whether any wrapped when read in nanoseconds."""
    import pyarrow.compute as pc

    finer = wrapped = False
    for micros, nanos in zip(leaves_of(coarse), leaves_of(fine), strict=True):
        if micros.type != nanos.type and micros.null_count < len(micros):
            # This cast and the subtraction wrap as the reader did, so the difference is exact in any year.
            scaled = micros.cast(nanos.type, safe=False).view(pa.int64())
            finer |= pc.any(pc.subtract(nanos.view(pa.int64()), scaled).cast(pa.bool_())).as_py()
            ends = pc.min_max(micros.view(pa.int64())).as_py()
            wrapped |= max(-ends["min"], ends["max"] + 1) * 1000 >= 2**63
    return finer, wrapped


def _needing_nanoseconds(source: pa.NativeFile, parquet: Any, columns: list[int], where: str) -> set[int]:
    fine, far = set(), set()
    for batch, exact in _in_both_units(source, parquet, columns, None):
        for index, array in exact.items():
            finer, wrapped = _compared(batch.column(index), array)
            fine |= {index} if finer else set()
            far |= {index} if wrapped else set()
    if both := fine & far:
        raise TodError(
            f"{where}: column {parquet.schema_arrow.names[min(both)]} holds both nanoseconds and years "
            "outside 1678 to 2261, and no type holds both. To cut it to microseconds, set ",
            Setting("options"),
            " to {int96Unit: us}.",
        )
    return fine


def _row_groups(rows: Rows, arrow: pa.Schema) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    count = size = 0
    for batch in rows.data:
        check_required(batch, rows.schema)
        held.append(pa.RecordBatch.from_arrays(batch.columns, schema=arrow))
        count, size = count + batch.num_rows, size + batch.nbytes
        if count >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, count, size = [], 0, 0
    if count:
        yield pa.Table.from_batches(held)


def _repetitive(table: pa.Table) -> list[str] | bool:
    """The columns that are worth a dictionary. Building one in vain takes as long as the rest of the encoding."""
    if table.num_rows < 20_000 or any(pa.types.is_nested(field.type) for field in table.schema):
        return True
    pairs = zip(table.column_names, table.slice(0, 20_000).columns, strict=True)
    return [name for name, column in pairs if len(column.unique()) < 10_000]
