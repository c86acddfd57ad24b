"""1,000 changes in a large PostgreSQL table, mirrored by the log and by comparison, against a full copy.

Usage: python -m benchmarks.mirror [--rows N]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import data
from benchmarks.measuring import TOD, Usage, apart, measured, print_table
from tests.systems.postgresql import server

CHANGES = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with server() as port, tempfile.TemporaryDirectory() as folder:
        running, project = data.Server(port), Path(folder)
        calm = ("ALTER SYSTEM SET autovacuum = off", "ALTER SYSTEM SET max_wal_size = '4GB'", "SELECT pg_reload_conf()")
        running.sql("postgres", *calm, "CREATE DATABASE source", "CREATE DATABASE target")
        measured(TOD, "init", cwd=project)
        for name in ("source", "target"):
            measured(TOD, "connect", name, running.url(name), cwd=project)
        small, large = (_rounds(running, project, name, count) for name, count in (("small", CHANGES), ("large", rows)))
    full, start = large["Full copy"].wall - small["Full copy"].wall, small["Full copy"].wall
    shares = {name: (each.wall - start) / full for name, each in large.items()}
    print_table(
        ["", "Seconds", "Share, start-up aside", "Peak MB"],
        [(name, f"{each.wall:.1f}", f"{shares[name]:.2f}", f"{each.peak:.0f}") for name, each in large.items()],
    )
    print(f"Start-up is a full copy of {CHANGES:,} rows: {start:.1f} s.")
    if shares["By the log"] >= 0.1 or shares["By comparison"] > 1:
        sys.exit("MISSED: the log may take a tenth of a full copy's time, and the comparison all of it.")


def _rounds(running: data.Server, project: Path, schema: str, rows: int) -> dict[str, Usage]:
    apart(data.write, data.TIDY.select.format(rows=rows), csv := project / "rows.csv")
    running.load(csv, schema, 1, data.TIDY.columns)
    table, step = f"{schema}.t0", rows // CHANGES
    running.sql("source", f"ALTER TABLE {table} ADD PRIMARY KEY (id)", f"VACUUM {table}", "CHECKPOINT")

    def run(changes: str) -> Usage:
        flags = ("--to", f"target/{schema}", "--mode", "mirror", "--changes", changes)
        return measured(TOD, "migrate", f"source/{schema}", *flags, cwd=project)

    def changed(turn: int) -> None:
        running.sql(
            "source",
            f"UPDATE {table} SET note = 'turn {turn}' WHERE id IN (SELECT generate_series(0, 799) * {step})",
            f"INSERT INTO {table} (id) SELECT {rows + 100 * turn} + generate_series(0, 99)",
            f"DELETE FROM {table} WHERE id IN (SELECT (generate_series(800, 899) + {100 * turn}) * {step})",
            "CHECKPOINT",
        )

    found = {"Full copy": run("log")}
    # The slot would otherwise have to pass the first copy, which is in the same server's log.
    for _ in range(2):
        running.sql("source", "CHECKPOINT")
        run("log")
    for turn, (name, changes) in enumerate({"By the log": "log", "By comparison": "compare"}.items()):
        changed(turn)
        found[name] = run(changes)
        totals = f"SELECT {data.TOTALS}, count(*) FILTER (WHERE note = 'turn {turn}') FROM {table}"
        if running.sql("source", totals) != running.sql("target", totals):
            sys.exit(f"{name}: the mirror differs from its source.")
    return found


if __name__ == "__main__":
    main()
