"""A flow's nodes on either engine, by the steps of a run but without its sinks, and a table of awkward values."""

import math
import random
import tempfile
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.engine.spool import Bench
from tod_dagster.flows.document import flow_from
from tod_dagster.flows.pushdown.division import Division, division_of
from tod_dagster.flows.pushdown.running import pulled
from tod_dagster.flows.run import Run, RunRequest
from tod_dagster.flows.writing.nodes import read_source, transform
from tod_dagster.project.folder import Project


def decimals(text):
    return [Decimal(each) for each in text.split()]


TEXTS = ["", " ", "a", "A", "a ", " a", "b", "B", "ab", "a_b", "a%b", "a,b,,c", "a\\b", "it's", "ß", "ẞ", "İ", "ǅ", "é"]
TEXTS += ["e\u0301", "É", "Σας", "\u00a0a\u3000", "\ta\n", "a\nb", "😀", "\uffff", "K", "\u212a", "٣", "10", "9", "Zz"]
NUMERALS = ["0", "-0", "7", "007", " 7 ", "+7", "1.5", "2.5", "-2.5", "1.50", ".5", "5.", "1.005", "32767", "32768"]
NUMERALS += ["-2147483648", "2147483647.5", "9" * 19, "9" * 40, "", "-", "n/a", "1,5", "1 2", "2020-01-31", "٣"]
COLUMNS = {
    "s": ("smallint", [0, 1, -1, 2, 3, -7, 100, -181]),
    "i": ("integer", [0, 1, -1, 2, 5, -5, 25, 46340, -46340]),
    "b": ("bigint", [0, 1, -3, 7, 2**31, 2**53 + 1, -(2**53) - 3, 2**62 - 1]),
    "d": (
        "numeric(12,2)",
        [*map(Decimal, ["0", "0.5", "-0.5", "1.5", "2.5", "-2.5", "0.05", "1.25", "-0.01", "100", "9999999999.99"])],
    ),
    "w": (
        "numeric(30,9)",
        [*map(Decimal, ["0", "1", "0.000000001", "-0.285", "12345678.987654321", "-98765432109.123456789"])],
    ),
    "p": ("numeric(2,2)", [*map(Decimal, ["0", "0.5", "-0.05", "0.99"])]),
    "f": ("float8", [0.0, 1.0, -1.0, 0.1, 0.5, 2.5, -2.5, 0.285, 0.49999999999999994, 1 / 3, -123456.789, 1e-7]),
    "x": ("float8", [0.0, -0.0, 1.5, -2.0, math.nan, math.inf, -math.inf, 1e23]),
    "t": ("text", TEXTS),
    "u": ("varchar(20)", TEXTS),
    "n": ("text", NUMERALS),
    "y": ("boolean", [True, False]),
    "day": ("date", [date(2, 1, 31), date(1582, 10, 10), date(2020, 2, 29), date(2021, 1, 3), date(9998, 12, 31)]),
    "at": ("timestamp", [datetime(2020, 1, 31), datetime(1969, 12, 31, 23, 59, 59, 120000), datetime(987, 6, 5, 4, 3)]),
}
"""Those that both databases have, each with its type and its values."""
OWN_COLUMNS = {
    "r": ("real", [0.0, 0.1, -1.5, math.nan, 16777216.0]),
    "free": ("numeric", [*map(Decimal, ["9", "25", "100.50", "-0.125"])]),
    "blind": ("text COLLATE blind", TEXTS),
    "padded": ("char(4)", ["a", "A", "ab", "abcd", ""]),
    "mood": ("mood", ["sad", "fine", "Happy"]),
    "span": ("interval", ["1 day", "24 hours"]),
    "tags": ("integer[]", [[1, None], []]),
    "doc": ("json", ['{"b":1, "a":1.0}', "null"]),
    "uid": ("uuid", [f"{each}0000000-0000-0000-0000-00000000000a" for each in "07f8"]),
    "raw": ("bytea", [b"", b"\0", b"\xff", b"a"]),
    "clock": ("time", [time(0), time(23, 59, 59, 999999), time(1, 2, 3, 400000)]),
    "zoned": (
        "timestamptz",
        [datetime(2020, 3, 29, 1, 30, tzinfo=UTC), datetime(1883, 1, 31, 23, 0, 0, 5, tzinfo=UTC)],
    ),
    "dated": ("text", ["2020-02-29", "2021-02-29", "2020-13-01", "2020-01-00", "2020-01-31T04:05:06.7", "", "-"]),
}


def awkward_rows(columns, seed, rows):
    """Every value comes at least once, and NULL too."""
    chance = random.Random(seed)
    drawn = ([*values, None] * rows for _, values in columns.values())
    return list(zip(range(rows), *(chance.sample(each[:rows], rows) for each in drawn), strict=True))


def fill_postgresql(postgres):
    """Its database sorts as people do, and so not as DuckDB does."""
    postgres.close()
    postgres.administer(f"CREATE DATABASE {postgres.database} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'tr'")
    columns = COLUMNS | OWN_COLUMNS
    declared = ", ".join(f'"{name}" {type}' for name, (type, _) in columns.items())
    postgres.sql(
        "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)",
        "CREATE TYPE mood AS ENUM ('sad', 'fine', 'Happy')",
        f"CREATE TABLE one (id integer PRIMARY KEY, {declared})",
        f"CREATE TABLE two (id integer, {declared})",
    )
    with postgres.connected() as connection:
        for table, rows in (("one", awkward_rows(columns, 1, 120)), ("two", awkward_rows(columns, 2, 35) * 2)):
            with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)


class Engines:
    def __init__(self, root):
        self.root = root

    def divided(self, nodes):
        project = Project.at(self.root)
        flow = flow_from(project, "flow", {"engine": "database", "nodes": nodes})
        return division_of(Catalog(project), flow, list(flow.sources), {})

    def run(self, nodes, engine):
        """Gives the division, and for each sink its columns, its rows in order, and what the nodes above have said.

        Without an engine, nothing at all is left to the database.
        """
        project = Project.at(self.root)
        folder = Path(tempfile.mkdtemp(dir=self.root))
        catalog, flow = Catalog(project), flow_from(project, "flow", {"engine": engine or "duckdb", "nodes": nodes})
        run = Run(
            catalog,
            catalog,
            Bench(folder, project.settings.memory, project),
            lambda progress: None,
            print,
            RunRequest(),
        )
        division, plans = division_of(catalog, flow, list(flow.sources), {}) if engine else Division(), {}
        for name in (each for each in flow.used if each not in flow.sinks):
            if name in flow.sources:
                done = read_source(run, flow, name, folder, False, division)
            else:
                done = transform(run, flow, name, {link: plans[link] for link in flow.inputs(name)}, folder, division)
            plans |= done.plans
        results = {}
        for name, sink in flow.sinks.items():
            (own := folder / name).mkdir()
            plan = pulled(run, plans[sink.input], None, own)
            rows = [tuple(map(repr, row.values())) for row in plan.read(run.bench).table().to_pylist()]
            said = sorted((each.node, each.text, each.rows, each.stops) for each in plan.findings)
            results[name] = plan.schema, rows if plan.ordered else sorted(rows), said
        return division, results


def sink(link):
    return {"type": "sink", "input": link, "dataset": f"workspace/{link}.parquet", "mode": "replace"}
