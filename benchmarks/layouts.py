"""How reading scales: each streamed layout at one size and at ten times that, in processes of their own.

Usage: python -m benchmarks.layouts [--rows N] [SUFFIX...]
"""

import argparse
import re
import resource
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.data import TIDY
from benchmarks.measuring import apart, megabytes

SUFFIXES = ("csv", "csv.gz", "log", "jsonl", "xml", "parquet", "orc", "avro")


def write(path: Path, rows: int) -> None:
    from tod_dagster.engine.rows import rows_of
    from tod_dagster.engine.schema import Column, Schema
    from tod_dagster.engine.sql.query import query
    from tod_dagster.layouts.reading import layout_for_name

    table = query(rows_of(Schema((Column("none", "BIGINT"),))), TIDY.select.format(rows=rows), "nothing")
    layout = layout_for_name(re.sub(r"\.log$", ".csv", path.name), {})
    fit = layout.fit(table.schema)
    layout.write(fit.apply(table), path, None)


def read(path: Path, limit: int | None) -> tuple[float, float]:
    """CPU seconds, without those of imports, and the process's peak memory in MB."""
    from tod_dagster.engine.rows import settled
    from tod_dagster.layouts.file import File
    from tod_dagster.layouts.reading import read_files

    def count(limit: int | None) -> int:
        return settled(lambda prove: sum(map(len, read_files([File.local(path)], {}, limit=limit, prove=prove).data)))

    count(1)
    start = time.process_time()
    count(limit)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - start, megabytes(peak)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suffixes", nargs="*", default=SUFFIXES)
    parser.add_argument("--rows", type=int, default=200_000)
    arguments = parser.parse_args()
    print(f"{arguments.rows:,} rows of 12 columns, and the ratio at ten times as many\n")
    print("| File | Preview | Ratio | Whole file | Ratio | Peak memory | Ratio |\n" + "| --- " * 7 + "|")
    scales = True
    with tempfile.TemporaryDirectory() as folder:
        for suffix in arguments.suffixes:
            path, figures = Path(folder, f"table.{suffix}"), []
            for rows in (arguments.rows, 10 * arguments.rows):
                apart(write, path, rows)
                figures.append((apart(read, path, 100)[0], *apart(read, path, None)))
                path.unlink()
            (preview, whole, memory), ratios = figures[0], [b / a for a, b in zip(*figures, strict=True)]
            print(
                f"| {suffix} | {preview:.2f} s | {ratios[0]:.1f} | {whole:.2f} s | {ratios[1]:.1f} "
                f"| {memory:.0f} MB | {ratios[2]:.2f} |",
                flush=True,
            )
            # A preview of a few milliseconds is too short for its ratio to mean anything.
            scales &= (ratios[0] < 2 or figures[1][0] < 0.1) and ratios[1] < 15 and ratios[2] < 1.5
    return 0 if scales else 1


if __name__ == "__main__":
    sys.exit(main())
