"""The two tables of 12 mixed columns that the benchmarks copy, in files and in a PostgreSQL server of their own."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Table:
    name: str
    select: str
    """DuckDB's SQL for `{rows}` rows."""
    columns: str
    """Its definition in PostgreSQL."""
    declared: tuple[tuple[str, str], ...]
    """The Arrow types that a user has to give a reader which judges by the first rows."""
    gap: int
    """One row in so many has no `quantity`."""

    def totals(self, rows: int, times: int = 1) -> tuple[int, ...]:
        return times * rows, times * rows * (rows - 1) // 2, times * (rows * (self.gap - 1) // self.gap)


TIDY = Table(
    "tidy",
    """
    SELECT i AS id, (hash(i) % 100000)::BIGINT AS customer, (hash(-i) % 10000000 / 100)::DECIMAL(12,2) AS amount,
        'Name ' || hash(i) % 5000 AS name, if(i % 10 = 0, 'Lyon, France', 'Nice') AS city,
        DATE '2020-01-01' + (i % 1500)::INT AS day, TIMESTAMP '2020-01-01' + to_seconds(i * 7) AS moment,
        i % 2 = 0 AS paid, hash(i) % 1000000 / 1000003 AS share, md5(i::VARCHAR) AS note,
        if(i % 5 > 0, i % 97, NULL) AS quantity, 'FR' AS country
    FROM range({rows}) AS numbers(i)
    """,
    """
    id bigint, customer bigint, amount numeric(12,2), name text, city text, day date, moment timestamp, paid boolean,
    share double precision, note text, quantity bigint, country text
    """,
    declared=(),
    gap=5,
)
UNTIDY = Table(
    "untidy",
    """
    SELECT i AS id,
        CASE WHEN i = {rows} * 9 // 10 THEN 'unknown' WHEN hash(i, 1) % 3 > 0 THEN (hash(i) % 100000)::VARCHAR END
            AS customer,
        if(hash(i, 2) % 3 > 0, (hash(-i) % 10000000 / 100)::DECIMAL(12,2), NULL) AS amount,
        if(hash(i, 3) % 3 > 0, ['Zoé ', 'Müller ', 'Name ', 'Łukasz '][1 + i % 4] || hash(i) % 5000, NULL) AS name,
        if(hash(i, 4) % 3 > 0, ['Lyon, France', 'Besançon', 'Nice', 'São Paulo'][1 + i % 4], NULL) AS city,
        if(hash(i, 5) % 3 > 0, DATE '2020-01-01' + (i % 1500)::INT, NULL) AS day,
        if(hash(i, 6) % 3 > 0, TIMESTAMP '2020-01-01' + to_seconds(i * 7), NULL) AS moment,
        if(hash(i, 7) % 3 > 0, i % 2 = 0, NULL) AS paid,
        CASE WHEN i = {rows} * 3 // 5 THEN 1 / 7000 WHEN hash(i, 8) % 3 > 0 THEN 1 + hash(i) % 1000000007 / 1000003 END
            AS share,
        if(hash(i, 9) % 3 > 0, if(i % 4 = 0, 'a 27" screen, "as new" ', '') || md5(i::VARCHAR), NULL) AS note,
        if(i % 3 > 0, i % 97, NULL) AS quantity, if(hash(i, 10) % 3 > 0, 'FR', NULL) AS country
    FROM range({rows}) AS numbers(i)
    """,
    """
    id bigint, customer text, amount numeric(12,2), name text, city text, day date, moment timestamp, paid boolean,
    share double precision, note text, quantity bigint, country text
    """,
    declared=(("customer", "string"),),
    gap=3,
)
"""A third of its values are NULL. The longest `share` comes after three fifths of the rows, and the one `customer` that
is no number after nine tenths."""
TABLES = {table.name: table for table in (TIDY, UNTIDY)}
TOTALS = "count(*), sum(id), count(quantity)"
"""What shows that a contender wrote the rows."""


def write(select: str, path: Path) -> None:
    import duckdb

    duckdb.sql(f"COPY ({select}) TO '{path}'")


def repeat(csv: Path, times: int, path: Path) -> None:
    with csv.open("rb") as source, path.open("wb") as target:
        start = target.write(source.readline())
        for _ in range(times):
            source.seek(start)
            shutil.copyfileobj(source, target)


def query_files(select: str, folder: Path) -> list[tuple[Any, ...]]:
    """`select` reads the Parquet files in a folder as `written`."""
    import duckdb

    return duckdb.sql(f"WITH written AS (FROM '{folder}/**/*.parquet') {select}").fetchall()


@dataclass(frozen=True)
class Server:
    port: int

    def url(self, database: str) -> str:
        from tests.systems.postgresql import url

        return url(self.port, database)

    def sql(self, database: str, *statements: str) -> list[tuple[Any, ...]]:
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = [connection.execute(statement) for statement in statements][-1]
            return cursor.fetchall() if cursor.description else []

    def load(self, csv: Path, schema: str, tables: int, columns: str) -> None:
        import psycopg

        with psycopg.connect(self.url("source")) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
            for index in range(tables):
                connection.execute(f"CREATE TABLE {schema}.t{index} ({columns})")
                into = f"COPY {schema}.t{index} FROM STDIN (FORMAT csv, HEADER, FREEZE)"
                with connection.cursor().copy(into) as copy, csv.open("rb") as file:
                    shutil.copyfileobj(file, copy)
                connection.execute(f"ANALYZE {schema}.t{index}")

    def cpu(self) -> float:
        """The CPU seconds of the sessions that have ended. Only Linux tells."""
        ((pid,),) = self.sql("postgres", "SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)")
        time.sleep(0.1)
        stat = Path(f"/proc/{pid}/stat")
        ticks = stat.read_text().rpartition(")")[2].split()[13:15] if stat.exists() else []
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def postgresql() -> Iterator[Server]:
    from tests.systems.postgresql import server

    with server(wal_level="replica") as port:
        running = Server(port)
        # Left on, these would make one contender pay for the writes of the last.
        calm = ("ALTER SYSTEM SET autovacuum = off", "ALTER SYSTEM SET max_wal_size = '4GB'", "SELECT pg_reload_conf()")
        running.sql("postgres", *calm, "CREATE DATABASE source", "CREATE DATABASE target")
        yield running
