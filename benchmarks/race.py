"""tod against dlt, pandas and the bare drivers, and against its own targets. `make bench` runs it.

Usage: python -m benchmarks.race [--rows N] [--repeats N] [--contenders NAME,...] [--table NAME] [JOB...]
"""

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import data, indexed, warehouse
from benchmarks.copies import CONTENDERS, Copy, Track
from benchmarks.measuring import TOD, Usage, apart, measured, print_table

COPIES = {
    "csv-parquet": ("CSV", "Parquet", 0.75),
    "csv-postgresql": ("CSV", "PostgreSQL", 0.75),
    "postgresql-parquet": ("PostgreSQL", "Parquet", 0.8),
    "postgresql-postgresql": ("PostgreSQL", "PostgreSQL", 0.6),
}
"""Each with the most that tod may take of dlt's time."""
JOBS = (*COPIES, "jsonl-parquet", "mariadb-postgresql", "tables", "flow", "warehouse", "start", "definitions", "memory")
MOST_MEGABYTES = 600
PANDAS_ROWS = 100_000
"""With PostgreSQL at either end, pandas would take minutes and many gigabytes at the full size."""

ORDERS = """
    SELECT i AS id, (hash(i) % 100000)::BIGINT AS customer, (hash(-i) % 10000000 / 100)::DECIMAL(12,2) AS amount,
        DATE '2020-01-01' + (i % 1500)::INT AS day
    FROM range({rows}) AS numbers(i)
"""
CUSTOMERS = "SELECT i AS customer, 'Region ' || hash(i) % 200 AS region FROM range(100000) AS numbers(i)"
FLOW = """
nodes:
  orders: {type: source, dataset: workspace/orders.parquet}
  customers: {type: source, dataset: workspace/customers.parquet}
  large: {type: filter, input: orders, where: "amount > 10000"}
  joined: {type: join, left: large, right: customers, keys: [customer], how: inner}
  totals: {type: aggregate, input: joined, by: [region, day], measures: {revenue: sum(amount), orders: count(*)}}
  out: {type: sink, input: totals, dataset: files/out/totals.parquet, mode: replace}
"""
SAME_SQL = """
    SELECT region, day, sum(amount) AS revenue, count(*) AS orders
    FROM 'data/orders.parquet' JOIN 'data/customers.parquet' USING (customer) WHERE amount > 10000 GROUP BY ALL
"""
LOAD = "import tod_dagster; tod_dagster.build_definitions('.').get_repository_def().load_all_definitions()"


@dataclass
class Race:
    track: Track
    rows: int
    repeats: int
    contenders: list[str]
    tables_copied: list[data.Table]
    targets: list[tuple[str, str, str, str]] = field(default_factory=list)
    copies: dict[Copy, dict[str, Usage]] = field(default_factory=dict)

    def alternate(self, title: str, runs: Mapping[str, Callable[[], Usage]], repeats: int) -> dict[str, Usage]:
        """Median times and the highest peak. Those on whom no target rests run once."""
        found: dict[str, list[Usage]] = {name: [] for name in runs}
        for turn in range(repeats):
            for name, run in runs.items():
                if not turn or name not in ("count", "pandas", "driver"):
                    found[name].append(usage := run())
                    times = f"{usage.wall:.2f} s, {usage.cpu:.2f} CPU s, {usage.stolen:.2f} stolen"
                    print(f"{title}, {name}: {times}", file=sys.stderr)
        columns = {name: list(zip(*map(astuple, each), strict=True)) for name, each in found.items()}
        return {
            name: Usage(median(wall), median(cpu), max(peak), median(stolen))
            for name, (wall, cpu, peak, stolen) in columns.items()
        }

    def judge(self, job: str, found: str, target: str, holds: bool) -> None:
        self.targets.append((job, found, target, "yes" if holds else "no"))

    def copy(self, job: Copy, most: float) -> None:
        """Of each table. The one on which tod does worse is judged."""
        results = {table.name: self._contend(replace(job, table=table)) for table in self.tables_copied}
        if {"tod", "dlt"} <= {*self.contenders}:
            ratios = {name: found["tod"].wall / found["dlt"].wall for name, found in results.items()}
            worse = max(ratios, key=ratios.__getitem__)
            notes = [f"the {worse} table", *(f"{ratios[name]:.2f} on the {name}" for name in ratios if name != worse)]
            if counting := results[worse].get("count"):
                notes.append(f"{counting.wall / results[worse]['dlt'].wall:.2f} with `verify: count`")
            self.judge(
                job.job, f"{ratios[worse]:.2f} of dlt's time ({'; '.join(notes)})", str(most), ratios[worse] <= most
            )

    def _contend(self, copy: Copy) -> dict[str, Usage]:
        in_server = "PostgreSQL" in (copy.source, copy.target)
        small = replace(copy, rows=min(copy.rows, PANDAS_ROWS)) if in_server else copy
        runs = {name: partial(self.track.run, small if name == "pandas" else copy, name) for name in self.contenders}
        self.copies[copy] = found = self.alternate(copy.title, runs, self.repeats)
        if small != copy and "pandas" in found:
            self.copies[small] = {"pandas": found.pop("pandas")}
        return found

    def jsonl_parquet(self) -> None:
        self.copy(Copy("JSON Lines", "Parquet", self.rows // 5), 2.0)

    def mariadb_postgresql(self) -> None:
        indexed.race(self, self.rows // 5, 0.6)

    def tables(self) -> None:
        self.copy(Copy("PostgreSQL", "Parquet", 1000, tables=100), 1.0)

    def flow(self) -> None:
        project, rows, results = self.track.project(), 10 * self.rows, set()
        apart(data.write, ORDERS.format(rows=rows), project / "data/orders.parquet")
        apart(data.write, CUSTOMERS, project / "data/customers.parquet")
        (project / "assets/flows/totals.yaml").write_text(FLOW)

        def run(*command: object) -> Usage:
            out = self.track.fresh("out")
            usage = measured(*command, cwd=project)
            digest = "SELECT count(*), sum(hash(region, day, revenue::VARCHAR, orders)) FROM written"
            results.update(apart(data.query_files, digest, out))
            return usage

        bare = f"import duckdb; duckdb.sql({SAME_SQL!r}).write_parquet('../out/totals.parquet')"
        title = f"A flow over {rows:,} rows of Parquet"
        runs = {"tod": partial(run, TOD, "run", "totals"), "DuckDB": partial(run, sys.executable, "-c", bare)}
        ours, theirs = self.alternate(title, runs, self.repeats).values()
        if len(results) > 1:
            sys.exit(f"{title}: the results differ.")
        most = 1.1 * theirs.wall + 3
        self.judge(title, f"{ours.wall:.1f} s", f"{most:.1f} s: 1.1 of bare DuckDB's time, plus 3 s", ours.wall <= most)

    def warehouse(self) -> None:
        warehouse.race(self, 2 * self.rows)

    def start(self) -> None:
        project, csv = self.track.project(), self.track.file(data.TIDY, 1000)
        for title, arguments, most in (
            ("`tod --help`", ["--help"], 0.3),
            ("`tod preview` of a small CSV", ["preview", f"files/{csv.relative_to(self.track.folder)}"], 0.8),
        ):
            run = partial(measured, TOD, *arguments, cwd=project)
            wall = self.alternate(title, {"tod": run}, 2 * self.repeats + 1)["tod"].wall
            self.judge(title, f"{wall:.2f} s", f"{most} s", wall <= most)

    def definitions(self) -> None:
        walls = []
        for datasets in (1000, 5000):
            project = self.track.fresh("many")
            measured(TOD, "init", cwd=project)
            for index in range(datasets // 2):
                (project / f"data/in{index}.csv").write_text("id,word\n1,a\n")
            measured(TOD, "migrate", "workspace/*.csv", "--to", "workspace/out", "--no-run", cwd=project)
            run = partial(measured, sys.executable, "-c", LOAD, cwd=project)
            walls.append(self.alternate(f"{datasets:,} definitions", {"tod": run}, self.repeats)["tod"].wall)
        few, many = walls
        self.judge("Loading the definitions of 5,000 datasets", f"{many:.1f} s", "10 s", many <= 10)
        self.judge("The same, against 1,000 datasets", f"{many / few:.1f} times as long", "5", many <= 5 * few)

    def memory(self) -> None:
        for source, target, _ in COPIES.values():
            copy = Copy(source, target, self.rows, times=10)
            self.copies[copy] = self.alternate(copy.title, {"tod": partial(self.track.run, copy, "tod")}, 1)

    def report(self) -> None:
        if peaks := [found["tod"].peak for found in self.copies.values() if "tod" in found]:
            self.judge(
                "Peak memory of any copy", f"{max(peaks):,.0f} MB", f"{MOST_MEGABYTES} MB", max(peaks) < MOST_MEGABYTES
            )
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
        ((version,),) = self.track.server.sql("postgres", "SELECT split_part(version(), ' ', 2)")
        print(
            f"{os.cpu_count()} cores ({platform.machine()}), {memory:.0f} GB, Python {platform.python_version()}, "
            f"PostgreSQL {version}, medians of {self.repeats}.\n"
        )
        print_table(("Job", "tod", "At most", "Holds"), self.targets)
        forms = {"Wall seconds": "{0.wall:.1f}", "CPU seconds": "{0.cpu:.1f}", "Peak memory, MB": "{0.peak:,.0f}"}
        for title, form in forms.items() if self.copies else ():
            print_table((title, *map(CONTENDERS.get, self.contenders)), self._figures(form))

    def _figures(self, form: str) -> Iterator[list[str]]:
        for copy, found in self.copies.items():
            yield [copy.title, *(form.format(found[name]) if name in found else "" for name in self.contenders)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument(
        "--rows",
        type=int,
        default=5_000_000,
        help="flow and memory take ten times as many, JSON Lines and MariaDB a fifth",
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--contenders", type=lambda text: text.split(","), default=list(CONTENDERS))
    parser.add_argument("--table", choices=data.TABLES, help="copy only this one")
    options = parser.parse_args()
    if unknown := ({*options.jobs} - {*JOBS}) | ({*options.contenders} - {*CONTENDERS}):
        parser.error(f"{', '.join(unknown)}: the jobs are {', '.join(JOBS)}; the contenders {', '.join(CONTENDERS)}")
    with tempfile.TemporaryDirectory() as folder, data.postgresql() as server:
        tables = [table for table in data.TABLES.values() if options.table in (None, table.name)]
        race = Race(Track(Path(folder), server), options.rows, options.repeats, options.contenders, tables)
        try:
            for job in options.jobs or JOBS:
                if job in COPIES:
                    source, target, most = COPIES[job]
                    race.copy(Copy(source, target, options.rows), most)
                else:
                    getattr(race, job.replace("-", "_"))()
        finally:
            race.report()


if __name__ == "__main__":
    main()
