"""A join and a sum that stay in PostgreSQL, by a flow with `engine: database` and by the bare query."""

import sys
import time
from functools import partial
from typing import TYPE_CHECKING

from benchmarks.measuring import TOD, Usage, measured

if TYPE_CHECKING:
    from benchmarks.race import Race

_AMOUNT = "abs(hashint8(-i) % 10000000) * 0.01"
_VALUES = {
    "tidy": (f"({_AMOUNT})::numeric(12,2)", "'Region ' || i % 200"),
    # A numeric without a precision, whose last value is longer than the others.
    "untidy": (
        f"CASE WHEN i = {{rows}} THEN 0.125 WHEN i % 3 > 0 THEN {_AMOUNT} END",
        """CASE WHEN i % 3 > 0 THEN 'Région "' || i % 200 || '"' END""",
    ),
}
FLOW = """
engine: database
nodes:
  orders: {type: source, dataset: source/shop/orders}
  customers: {type: source, dataset: source/shop/customers}
  joined: {type: join, left: orders, right: customers, keys: [customer]}
  totals: {type: aggregate, input: joined, by: [region], measures: {revenue: sum(amount), orders: count(*)}}
  out: {type: sink, input: totals, dataset: source/shop/totals, mode: replace}
"""
SAME_SQL = """
    CREATE TABLE shop.totals AS SELECT region, sum(amount) AS revenue, count(*) AS orders
    FROM shop.orders JOIN shop.customers USING (customer) GROUP BY region
"""


def race(race: "Race", rows: int) -> None:
    """On each table. The one on which tod does worse is judged."""
    title, found = f"A join and a sum of {rows:,} rows in PostgreSQL", {}
    for table in race.tables_copied:
        ours, theirs = _contend(race, f"{title} ({table.name})", rows, *_VALUES[table.name])
        found[table.name] = ours.wall, theirs.wall, 1.2 * theirs.wall + 3
    worse = max(found, key=lambda name: found[name][0] - found[name][2])
    others = "".join(
        f"; {each[0]:.1f} and {each[1]:.1f} s on the {name}" for name, each in found.items() if name != worse
    )
    ours, bare, most = found[worse]
    said = f"{ours:.1f} s, and the bare query {bare:.1f} s (the {worse} table{others})"
    race.judge(title, said, f"{most:.1f} s: 1.2 of the query's time, plus 3 s", ours <= most)


def _contend(race: "Race", title: str, rows: int, amount: str, region: str) -> list[Usage]:
    sql, results = partial(race.track.server.sql, "source"), set()
    sql(
        "CREATE SCHEMA shop",
        f"""CREATE TABLE shop.orders AS SELECT i AS id, abs(hashint8(i) % 100000) AS customer,
            {amount.format(rows=rows)} AS amount, DATE '2020-01-01' + (i % 1500)::int AS day
            FROM generate_series(1::bigint, {rows}) i""",
        f"CREATE TABLE shop.customers AS SELECT i AS customer, {region} AS region FROM generate_series(0, 99999) i",
        "ALTER TABLE shop.customers ADD PRIMARY KEY (customer)",
        "VACUUM ANALYZE shop.orders, shop.customers",
        "CHECKPOINT",
    )

    def written(usage: Usage) -> Usage:
        results.add(frozenset(sql("TABLE shop.totals")))
        sql("DROP TABLE shop.totals")
        return usage

    def flow() -> Usage:
        project = race.track.project()
        (project / "assets/flows/totals.yaml").write_text(FLOW)
        return written(measured(TOD, "run", "totals", cwd=project))

    def bare() -> Usage:
        start = time.perf_counter()
        sql(SAME_SQL)
        return written(Usage(time.perf_counter() - start, 0, 0, 0))

    found = race.alternate(title, {"tod": flow, "the query": bare}, race.repeats)
    sql("DROP SCHEMA shop CASCADE")
    if len(results) > 1:
        sys.exit(f"{title}: the results differ.")
    return list(found.values())
