"""Statistics of every column, on all rows, in bounded memory."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from tod_dagster.catalog.preview import json_values
from tod_dagster.connections.base import Connection
from tod_dagster.engine.rows import BATCH_ROWS, settled
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Column
from tod_dagster.engine.spool import Spool, Workbench, spool
from tod_dagster.engine.sql.database import reason
from tod_dagster.engine.stand_ins import has_order, ordinal, stands_for
from tod_dagster.engine.types import TEXT, is_nested
from tod_dagster.project.errors import TodError, counted
from tod_dagster.project.message_fields import Said, WithParts

TOP_VALUES = 5
BINS = 20
_SHARED_COLUMNS = 100
_SHARED_BYTES = 2_000_000
_HALF = 10**19
"""Splits a 38-digit integer into two parts whose sums cannot overflow."""

Number = int | float | str
"""Text where a JSON number would lose a digit."""


@dataclass(frozen=True)
class Frequency:
    value: Any
    count: int


@dataclass(frozen=True)
class Bin:
    low: Number
    high: Number
    """Only the last bin includes it."""
    count: int


@dataclass
class ColumnStatistics:
    name: str
    type: str
    count: int = 0
    """Of the values that are neither NULL nor empty text. All that follows is about those."""
    mean: Number | None = None
    stddev: float | None = None
    min: Any = None
    p25: Number | None = None
    p50: Number | None = None
    p75: Number | None = None
    max: Any = None
    nulls: int = 0
    empty: int = 0
    distinct: int = 0
    top: list[Frequency] = field(default_factory=list)
    histogram: list[Bin] = field(default_factory=list)


@dataclass(frozen=True)
class Statistics(WithParts):
    rows: int
    columns: list[ColumnStatistics]
    notices: list[Said]


def statistics(connection: Connection, scan: Scan, bench: Workbench) -> Statistics:
    scan = replace(scan, visible_rows=True)
    with bench.folder() as folder:
        pinned = settled(lambda prove: spool(connection.read(scan, prove=prove), folder, "statistics"))
        notices, found = list(pinned.notices), dict[int, ColumnStatistics]()
        with bench.get_connection(pinned) as database:
            try:
                for indexes in _batches(pinned):
                    found.update(zip(indexes, _described(database, pinned, indexes, notices), strict=True))
            except duckdb.Error as error:
                raise TodError(f"{scan.address}: {reason(error)}") from None
    return Statistics(pinned.rows, [found[index] for index in sorted(found)], notices)


def _batches(pinned: Spool) -> Iterator[list[int]]:
    """Short columns of one type share their queries, which cost more to plan than to run."""
    by_type = defaultdict(list)
    for index, column in enumerate(pinned.schema):
        by_type[column.type, column.arrow, stands_for(column) and column.native].append(index)
    size = max(1, min(_SHARED_COLUMNS, _SHARED_BYTES // max(pinned.rows * pinned.row_bytes // len(pinned.schema), 1)))
    for indexes in by_type.values():
        yield from (indexes[start : start + size] for start in range(0, len(indexes), size))


def _described(
    database: duckdb.DuckDBPyConnection, pinned: Spool, indexes: list[int], notices: list[str]
) -> list[ColumnStatistics]:
    """In the tally, `k` is a column's place in `indexes`, `v` a value, and `n` its count."""
    column = pinned.schema.columns[indexes[0]]
    found = [ColumnStatistics(pinned.schema.columns[index].name, column.type) for index in indexes]
    is_text, is_float = column.arrow == pa.string(), pa.types.is_floating(column.arrow)
    values = ", ".join(f"c{index}::{TEXT if is_text else column.type}" for index in indexes)
    pairs = f"0 AS k, {values}" if len(indexes) == 1 else f"unnest({[*range(len(indexes))]}) AS k, unnest([{values}])"
    # DuckDB's own quantiles and modes hold all values in memory. A table of counts, and its sorting, spill to disk.
    database.execute(
        "CREATE OR REPLACE TABLE tally AS "
        f"SELECT k, v, count(*) AS n FROM (SELECT {pairs} AS v FROM {pinned.sql_of(*indexes)}) GROUP BY k, v"
    )
    filled = "v <> ''" if is_text else "v IS NOT NULL"
    ordered = "isfinite(v)" if is_float else filled
    has_ends = has_order(column) and not is_nested(column.type)
    ends = f"min(v) FILTER ({ordered}), max(v) FILTER ({ordered})" if has_ends else "NULL, NULL"
    if own := stands_for(column):
        rank = ordinal("v", column)
        ends = f"arg_min(v, {rank}) FILTER ({ordered}), arg_max(v, {rank}) FILTER ({ordered})" if has_ends else ends
    sums = ", ".join(f"coalesce(sum(n) FILTER ({each}), 0)::BIGINT" for each in (filled, ordered, "v IS NULL"))
    summary = database.sql(f"SELECT {sums}, count(*) FILTER ({filled}), {ends} FROM tally GROUP BY k ORDER BY k")
    *counts, lows, highs = summary.to_arrow_table().columns
    spans = {}
    for k, (count, finite, nulls, distinct) in enumerate(zip(*(each.to_pylist() for each in counts), strict=True)):
        each = found[k]
        each.count, each.nulls, each.distinct, each.empty = count, nulls, distinct, pinned.rows - count - nulls
        if finite < count:
            notices.append(f"Column {each.name} has {counted(count - finite, 'NaN or infinite value')}, only counted.")
        if own and not has_ends:
            notices.append(
                f"Column {each.name} is a {own} that travels as text, so it has no min or max, and its values are "
                "counted by their spelling. For more, cast it in a flow or a view."
            )
        if finite and has_ends:
            (each.min,), (each.max,) = _shown(lows[k : k + 1], column), _shown(highs[k : k + 1], column)
            if is_float or pa.types.is_integer(column.arrow) or pa.types.is_decimal(column.arrow):
                spans[k] = _Span(each, finite, _exact(lows[k]), _exact(highs[k]))
    first = f"QUALIFY row_number() OVER (PARTITION BY k ORDER BY n DESC, v) <= {TOP_VALUES}" if found[1:] else ""
    top = database.sql(
        f"FROM tally WHERE {filled} {first} ORDER BY n DESC, v LIMIT {TOP_VALUES * len(found)}"
    ).to_arrow_table()
    for k, value, count in zip(top["k"].to_pylist(), _shown(top["v"], column), top["n"].to_pylist(), strict=True):
        found[k].top.append(Frequency(value, count))
    if spans:
        _Numbers(database, column, f"tally WHERE {ordered}", spans).describe()
    return found


def _shown(values: pa.ChunkedArray, column: Column) -> list[Any]:
    return json_values(values.cast(column.arrow).combine_chunks())


def _exact(value: pa.Scalar) -> Fraction:
    """A float counts as the number that it prints as."""
    return Fraction(Decimal(value.cast(pa.string()).as_py()))


@dataclass(frozen=True)
class _Span:
    """A column's finite numbers."""

    found: ColumnStatistics
    count: int
    low: Fraction
    high: Fraction


@dataclass(frozen=True)
class _Numbers:
    database: duckdb.DuckDBPyConnection
    column: Column
    source: str
    spans: dict[int, _Span]

    @property
    def is_float(self) -> bool:
        return bool(pa.types.is_floating(self.column.arrow))

    @property
    def scale(self) -> int:
        return int(getattr(self.column.arrow, "scale", 0))

    def describe(self) -> None:
        self.quartiles()
        # Distances from the least value keep the digits in which large numbers differ, and their squares stay finite.
        spans = self.spans
        if self.is_float:
            units = {k: Fraction(2) ** min(math.frexp(max(-each.low, each.high))[1], 1023) for k, each in spans.items()}
            # A FLOAT widened directly would gain digits that it never showed.
            double = "v" if self.column.type == "DOUBLE" else "v::VARCHAR::DOUBLE"
            scaled = f"({double} / {self.own(lambda k: float(units[k]))})"
            offset = f"({scaled} - {self.own(lambda k: float(spans[k].low / units[k]))})"
            totals = {k: Fraction(total) for k, total in self.rows(f"fsum(n * {scaled})")}
        else:
            units = dict.fromkeys(spans, Fraction(1, 10**self.scale))
            whole = "replace(v::VARCHAR, '.', '')::HUGEINT" if self.scale else "v::HUGEINT"
            least = self.own(lambda k: spans[k].low / units[k], "HUGEINT")
            offset = f"coalesce(try({whole} - {least})::DOUBLE, {whole}::DOUBLE - {least}::DOUBLE)"
            halves = self.rows(f"sum({whole} // {_HALF} * n), sum({whole} % {_HALF} * n)")
            totals = {k: upper * _HALF + lower for k, upper, lower in halves}
        means = {k: totals[k] * units[k] / each.count for k, each in spans.items()}
        middle = self.own(lambda k: float((means[k] - spans[k].low) / units[k]))
        for k, squares in self.rows(f"fsum(n * pow({offset} - {middle}, 2))"):
            each, mean = spans[k], means[k]
            each.found.mean = float(mean) if self.is_float or abs(mean / units[k]) < 10**13 else self.spelled(mean)
            if each.count > 1:
                deviation = math.sqrt(squares / (each.count - 1)) * float(units[k]) if each.high > each.low else 0.0
                each.found.stddev = deviation if math.isfinite(deviation) else None
        self.histograms(offset, units)

    def histograms(self, offset: str, units: dict[int, Fraction]) -> None:
        widths, bins = {}, {}
        for k, each in self.spans.items():
            span, unit = each.high - each.low, units[k]
            width = (
                span / min(BINS, each.found.distinct) if self.is_float else math.ceil((span / unit + 1) / BINS) * unit
            )
            widths[k], bins[k] = width, 1 if not span else round(span / width) if self.is_float else span // width + 1
        place = f"floor({offset} / {self.own(lambda k: float(widths[k] / units[k]) or 1)})"
        last = self.own(lambda k: bins[k] - 1)
        counts = {(k, at): n for k, at, n in self.rows(f"least(greatest({place}, 0), {last})::INTEGER, sum(n)")}
        for k, each in self.spans.items():
            edges = [self.spelled(min(each.low + widths[k] * at, each.high)) for at in range(bins[k] + 1)]
            each.found.histogram = [Bin(edges[at], edges[at + 1], counts.get((k, at), 0)) for at in range(bins[k])]

    def own(self, value: Callable[[int], object], type: str = "DOUBLE") -> str:
        """SQL for a number that each column has of its own."""
        texts = [f"'{value(k)}'" if k in self.spans else "NULL" for k in range(max(self.spans) + 1)]
        return f"([{', '.join(texts)}]::{type}[])[k + 1]" if texts[1:] else f"{texts[0]}::{type}"

    def rows(self, select: str) -> list[tuple[Any, ...]]:
        return self.database.sql(f"SELECT k, {select} FROM {self.source} GROUP BY ALL").fetchall()

    def quartiles(self) -> None:
        """Interpolated between the two nearest values, as spreadsheets and pandas do."""
        places, before = {}, 0
        for k, each in self.spans.items():
            places[k] = [before + Fraction((each.count - 1) * quarter, 4) for quarter in (1, 2, 3)]
            before += each.count
        wanted = sorted({rank(at) for own in places.values() for at in own for rank in (math.floor, math.ceil)})
        values, passed = {}, 0
        for batch in self.database.sql(f"FROM {self.source} ORDER BY k, v").to_arrow_reader(BATCH_ROWS):
            ends = pc.cumulative_sum(batch["n"], start=passed)
            passed = ends[-1].as_py()
            while wanted and wanted[0] < passed:
                rank = wanted.pop(0)
                values[rank] = _exact(batch["v"][bisect_right(ends, rank, key=lambda end: end.as_py())])
        for k, each in self.spans.items():
            between = (values[int(at)] + (values[math.ceil(at)] - values[int(at)]) * (at % 1) for at in places[k])
            each.found.p25, each.found.p50, each.found.p75 = map(self.spelled, between)

    def spelled(self, number: Fraction) -> Number:
        if self.is_float:
            return float(number)
        number = round(number, self.scale + 6)
        if abs(number) <= 2**53 and Fraction(repr(float(number))) == number:
            return int(number) if number.denominator == 1 else float(number)
        return format(Context(prec=60).divide(number.numerator, number.denominator), "f")
