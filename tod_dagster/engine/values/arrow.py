"""Any Arrow data as rows of the column types in `engine.types`, with every value unchanged."""

import struct
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from uuid import UUID

import pyarrow as pa

from tod_dagster.engine.names import distinct
from tod_dagster.engine.rows import BATCH_BYTES, BATCH_ROWS, Rows
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.engine.types import type_name
from tod_dagster.engine.values.leaves import depth_of, map_children
from tod_dagster.project.errors import TodError, excerpt, listed
from tod_dagster.project.settings import Limits

MOST_DIGITS = 38

_EXTENSIONS = {"arrow.uuid": "UUID", "arrow.json": "JSON"}
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3}
_WIDER = {
    pa.null(): pa.string(),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.time32("s"): pa.time64("us"),
    pa.time32("ms"): pa.time64("us"),
}


def rows_from_arrow(
    arrow: pa.Schema, batches: Iterable[pa.RecordBatch], where: str, limits: Limits | None = None
) -> Rows:
    """The batches, cut to a bounded size, in the column types. Errors and notices start with `where`."""
    check_shape(arrow, where, limits or Limits())
    notices: list[str] = []
    names = distinct(arrow.names, str)
    if renamed := [new for old, new in zip(arrow.names, names, strict=True) if old != new]:
        notices.append(f"{where}: columns with a repeated or empty name are read as {listed(renamed)}.")
    carriers = [_Carrier(f"{where}, column {name}", notices) for name in names]
    schema = Schema(tuple(map(_column, names, arrow, carriers)))
    target = schema.arrow

    def data() -> Iterator[pa.RecordBatch]:
        try:
            for batch in batches:
                for part in bounded(batch):
                    arrays = [carry(array) for carry, array in zip(carriers, part.columns, strict=True)]
                    yield pa.RecordBatch.from_arrays(arrays, schema=target)
        finally:
            if isinstance(batches, Generator):
                batches.close()

    return Rows(schema, data(), notices)


def check_shape(arrow: pa.Schema, where: str, limits: Limits) -> None:
    if not len(arrow):
        raise TodError(f"{where} has no columns. Export it again with at least one.")
    if len(arrow) > limits.max_columns:
        raise TodError(
            f"{where} has {len(arrow):,} columns, more than the limit of {limits.max_columns:,}. "
            "Raise max_columns to read it."
        )
    for field in arrow:
        if depth_of(field.type) > limits.max_depth:
            raise TodError(
                f"{where}: column {field.name} is nested deeper than the limit of {limits.max_depth}. "
                "Raise max_depth to read it."
            )


def weight(batch: pa.RecordBatch) -> int:
    """About how many bytes the batch takes once its dictionaries are decoded."""
    return sum(
        len(array) * (1 + array.dictionary.nbytes // max(1, len(array.dictionary)))
        if pa.types.is_dictionary(array.type)
        else array.nbytes
        for array in batch.columns
    )


def rows_per_batch(rows: int, size: int) -> int:
    """How many rows make a batch, where this many rows took `size` bytes."""
    return max(1, min(BATCH_ROWS, BATCH_BYTES * rows // max(1, size)))


def bounded(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """The batch, in halves for as long as it is well over the size of a batch."""
    if batch.num_rows > BATCH_ROWS:
        for start in range(0, batch.num_rows, BATCH_ROWS):
            yield from bounded(batch.slice(start, BATCH_ROWS))
    elif batch.num_rows > 1 and weight(batch) > 2 * BATCH_BYTES:
        yield from bounded(batch.slice(0, batch.num_rows // 2))
        yield from bounded(batch.slice(batch.num_rows // 2))
    elif batch.num_rows:
        yield batch


def stored_intervals(array: pa.Array) -> pa.Array:
    """Intervals from the twelve bytes that Parquet and Avro keep: months, days and milliseconds."""
    parts = (each and struct.unpack("<iiI", each) for each in array.to_pylist())
    return pa.array([each and (each[0], each[1], each[2] * 10**6) for each in parts], pa.month_day_nano_interval())


def _column(name: str, field: pa.Field, carry: "_Carrier") -> Column:
    carried = carry(pa.nulls(0, field.type)).type
    kind = _EXTENSIONS.get(getattr(field.type, "extension_name", ""))
    try:
        return Column(name, kind or type_name(carried), field.nullable)
    except TodError as error:
        raise TodError(f"{carry.where}: ", error, " Export the column as text.") from None


@dataclass(frozen=True)
class _Carrier:
    """Brings one column's arrays to the Arrow type that carries them."""

    where: str
    notices: list[str]

    def __call__(self, array: pa.Array) -> pa.Array:
        try:
            return self._carried(array)
        except (pa.ArrowInvalid, OverflowError) as error:
            raise TodError(
                f"{self.where}: a value does not fit the type that is declared for it ({error}). "
                "Correct it at its source, or export the column as text or bytes."
            ) from None

    def _note(self, what: str) -> None:
        if (notice := f"{self.where}: {what}") not in self.notices:
            self.notices.append(notice)

    def _carried(self, array: pa.Array) -> pa.Array:
        arrow = array.type
        if isinstance(arrow, pa.BaseExtensionType):
            return self._extension(array)
        if pa.types.is_dictionary(arrow):
            return self._carried(array.dictionary).take(array.indices)
        if pa.types.is_run_end_encoded(arrow):
            import pyarrow.compute as pc

            return self._carried(pc.run_end_decode(array))
        if pa.types.is_union(arrow):
            self._note("a union is read as a struct with one member for each of its types.")
            return self._carried(_members(array))
        if pa.types.is_struct(arrow):
            # DuckDB cannot tell a struct's members apart by letter case.
            names = distinct(arrow.names, str.lower)
            if renamed := [new for old, new in zip(arrow.names, names, strict=True) if old != new]:
                self._note(f"members with a repeated or empty name are read as {listed(renamed)}.")
            return map_children(array, self._carried, names)
        if pa.types.is_nested(arrow):
            return map_children(array if pa.types.is_map(arrow) else _plain_list(array), self._carried)
        return self._plain(array)

    def _extension(self, array: pa.Array) -> pa.Array:
        name = array.type.extension_name
        if name == "arrow.uuid":
            values = array.storage.to_pylist()
            return pa.array([each and str(UUID(bytes=each)) for each in values], pa.string())
        if name == "arrow.bool8":
            return array.storage.cast(pa.bool_())
        if name not in _EXTENSIONS:
            self._note(f"values of the type {name} are read as they are stored.")
        return self._carried(array.storage)

    def _plain(self, array: pa.Array) -> pa.Array:
        arrow = array.type
        if pa.types.is_decimal(arrow):
            return self._decimal(array)
        if pa.types.is_duration(arrow):
            return self._duration(array)
        if pa.types.is_interval(arrow):
            self._check_interval(array)
        if pa.types.is_timestamp(arrow):
            target = pa.timestamp("ns" if arrow.unit == "ns" else "us", "UTC" if arrow.tz else None)
        else:
            target = pa.binary() if pa.types.is_fixed_size_binary(arrow) else _WIDER.get(arrow, arrow)
        array = array if target == arrow else array.cast(target)
        if target == pa.string():
            self._check_text(array)
        return array

    def _check_interval(self, array: pa.Array) -> None:
        if finer := next((each for each in array.to_pylist() if each and each.nanoseconds % 1000), None):
            raise TodError(
                f"{self.where}: an INTERVAL holds microseconds, and not {finer.nanoseconds:,} nanoseconds. "
                "Round it, or give it as a number."
            )

    def _check_text(self, array: pa.Array) -> None:
        try:
            array.validate(full=True)
        except pa.ArrowInvalid:
            values = filter(None, array.view(pa.binary()).to_pylist())
            wrong = next((each for each in values if each.decode(errors="ignore").encode() != each), b"")
            raise TodError(
                f"{self.where}: {excerpt(wrong.decode(errors='backslashreplace'))} is declared as text, but is not "
                "UTF-8. Export the column as UTF-8, or as bytes."
            ) from None

    def _decimal(self, array: pa.Array) -> pa.Array:
        arrow = array.type
        scale = max(arrow.scale, 0)
        digits = max(arrow.precision - arrow.scale, 0) + scale
        if digits <= MOST_DIGITS:
            array.validate(full=True)
            target = pa.decimal128(digits, scale)
            return array if target == arrow else array.cast(target)
        self._note(f"decimals of {digits} digits are read as their exact text, as a DECIMAL holds {MOST_DIGITS}.")
        return pa.array([None if each is None else f"{each:f}" for each in array.to_pylist()], pa.string())

    def _duration(self, array: pa.Array) -> pa.Array:
        counts = array.view(pa.int64())
        if array.type.unit == "ns":
            self._note("durations are read as a number of nanoseconds, as an INTERVAL holds microseconds.")
            return counts
        unit = _NANOSECONDS[array.type.unit]
        spans = [None if each is None else (0, 0, each * unit) for each in counts.to_pylist()]
        return pa.array(spans, pa.month_day_nano_interval())


def _plain_list(array: pa.Array) -> pa.Array:
    if pa.types.is_list(array.type):
        return array
    if not isinstance(array.type, pa.ListViewType | pa.LargeListViewType):
        return array.cast(pa.list_(array.type.value_field))
    # pyarrow's own cast of a list view loses the last list's values.
    import pyarrow.compute as pc

    ends = pc.cumulative_sum(array.value_lengths().fill_null(0)).cast(pa.int32())
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
    return pa.ListArray.from_arrays(offsets, array.flatten(), mask=array.is_null())


def _members(union: pa.Array) -> pa.Array:
    """A union as a struct in which each row fills the member of its own type."""
    import pyarrow.compute as pc

    if not len(union):
        return pa.nulls(0, pa.struct([(field.name, field.type) for field in union.type]))
    union = pa.concat_arrays([union])
    places = union.offsets if union.type.mode == "dense" else pa.array(range(len(union)), pa.int32())
    members = [
        union.field(index).take(pc.if_else(pc.equal(union.type_codes, code), places, None))
        for index, code in enumerate(union.type.type_codes)
    ]
    return pa.StructArray.from_arrays(members, [field.name for field in union.type], mask=union.is_null())
