"""Older Spark and Hive count days in the Julian calendar until 1582, so the same number is another date there."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Literal

import numpy as np
import pyarrow as pa

from tod_dagster.engine.values.leaves import map_leaves
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Setting

Calendar = Literal["julian", "gregorian"]

_SPARK = "org.apache.spark."
_UTC = re.compile(r"(Etc/)?(UTC|UCT|GMT|Z|Zulu|Universal)|(UTC|GMT)?[-+]00(:?00)?")
_REFORM = int(np.datetime64("1582-10-15").astype(np.int64))
_ZONES_AGREE = int(np.datetime64("1900-01-01").astype(np.int64))
"""Before this day, Java's old classes and its new ones also give a time zone different offsets."""
_JULIAN_MARCH = -719470
"""1 March of the year 0 in that calendar. In years that start in March, a leap day comes last."""
_PER_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


@dataclass(frozen=True)
class Julian:
    """Which of a file's values are in that calendar."""

    dates: bool = False
    """Dates, and timestamps with a zone."""
    int96: bool = False
    in_utc: bool = True
    """Whether the writer's time zone is known to be UTC."""

    @classmethod
    def marked(cls, metadata: Mapping[str, str], chosen: Calendar | None) -> "Julian":
        """By Spark's own rules, unless the user has chosen."""
        if chosen or f"{_SPARK}version" not in metadata:
            return cls(chosen == "julian", chosen == "julian")
        version = tuple(map(int, re.findall(r"\d+", metadata[f"{_SPARK}version"])[:2]))
        return cls(
            version < (3, 0) or f"{_SPARK}legacyDateTime" in metadata,
            version < (3, 1) or f"{_SPARK}legacyINT96" in metadata,
            bool(_UTC.fullmatch(metadata.get(f"{_SPARK}timeZone", ""))),
        )

    def __bool__(self) -> bool:
        return self.dates or self.int96

    def rebased(self, batch: pa.RecordBatch, where: str, int96: Collection[int] = ()) -> pa.RecordBatch:
        """With the dates that the writer was given. `int96` has the positions of such values, depth first."""
        if not self:
            return batch
        positions = count()

        def column(name: str, array: pa.Array) -> pa.Array:
            def leaf(values: pa.Array) -> pa.Array:
                is_dated = values.type == pa.date32() or getattr(values.type, "tz", None)
                is_julian = self.int96 if next(positions) in int96 else self.dates and is_dated
                return self._rebased(values, f"{where}: column {name}") if is_julian else values

            return map_leaves(array, leaf)

        return pa.RecordBatch.from_arrays(list(map(column, batch.schema.names, batch.columns)), schema=batch.schema)

    def _rebased(self, values: pa.Array, where: str) -> pa.Array:
        is_date = values.type == pa.date32()
        storage, per_day = (pa.int32(), 1) if is_date else (pa.int64(), _PER_DAY[values.type.unit])
        counts = values.view(storage).fill_null(0).to_numpy().astype(np.int64)
        days = counts // per_day
        if not (is_date or self.in_utc) and (days < _ZONES_AGREE).any():
            raise TodError(
                f"{where} has a timestamp before 1900 in Spark's legacy calendar, whose value depends on the "
                "writer's time zone. If that was UTC, set ",
                Setting("options"),
                " to {calendar: julian}. Otherwise have Spark write it again, with its rebase modes set to CORRECTED.",
            )
        if not (is_old := days < _REFORM).any():
            return values
        counts[is_old] += (_gregorian(days[is_old], where) - days[is_old]) * per_day
        return pa.array(counts, storage, mask=values.is_null().to_numpy(zero_copy_only=False)).view(values.type)


def has_old_dates(leaf: pa.Array) -> bool:
    return bool(leaf.type == pa.date32() and (leaf.view(pa.int32()).fill_null(0).to_numpy() < _REFORM).any())


def _gregorian(days: np.ndarray, where: str) -> np.ndarray:
    """The days that have the same year, month and day in the Gregorian calendar."""
    since = days - _JULIAN_MARCH
    years = (4 * since + 3) // 1461
    within = since - 1461 * years // 4
    if (lacking := years[(within == 365) & (years % 100 == 99) & (years % 400 != 399)]).size:
        raise TodError(
            f"{where} has the Julian date {lacking[0] + 1:04}-02-29, which no DATE holds. To read the days as "
            "they are stored, set ",
            Setting("options"),
            " to {calendar: gregorian}.",
        )
    found: np.ndarray = days + 2 - (years // 100 - years // 400)
    return found
