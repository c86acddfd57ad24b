"""A table with a key and two indexes from MariaDB to PostgreSQL, by tod and by pgloader. Both build the indexes."""

import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks import data
from benchmarks.copies import Copy, Track
from benchmarks.measuring import TOD, Usage, apart, measured

if TYPE_CHECKING:
    from benchmarks.race import Race

_TYPES = {" text": " varchar(100)", " timestamp": " datetime"}
_INDEXES = "PRIMARY KEY (id), KEY by_customer (customer), KEY by_day (day, name)"


def race(race: "Race", rows: int, most: float) -> None:
    """On each table. The one on which tod does worse is judged."""
    from tests.systems import mysql

    job, ratios = Copy("MariaDB", "PostgreSQL", rows), {}
    with mysql.server("--innodb-buffer-pool-size=1G") as port:
        for table in race.tables_copied:
            copy = replace(job, table=table)
            apart(load, port, table, race.track.file(table, rows))
            runs = {name: partial(run, race.track, port, copy, name) for name in ("tod", "pgloader")}
            race.copies[copy] = found = race.alternate(copy.title, runs, race.repeats)
            ours, theirs = found["tod"].wall, found["pgloader"].wall
            ratios[ours / theirs] = f"{ours:.1f} s against {theirs:.1f} s on the {table.name} table"
    found = f"{max(ratios):.2f} of pgloader's time ({'; '.join(ratios[each] for each in sorted(ratios, reverse=True))})"
    race.judge(f"{job.job}, with a key and two indexes", found, str(most), max(ratios) <= most)


def load(port: int, table: data.Table, csv: Path) -> None:
    """Into a database of the table's name, which is the schema that pgloader then makes."""
    import pymysql

    from tests.systems import mysql

    columns = table.columns
    for theirs, ours in _TYPES.items():
        columns = columns.replace(theirs, ours)
    with csv.open() as file:
        names = file.readline().strip().split(",")
    values = {name: f"nullif(@{name}, '')" for name in names} | {"paid": "nullif(@paid, '') = 'true'"}
    with pymysql.connect(host="127.0.0.1", port=port, user="tod", password=mysql.PASSWORD, local_infile=True) as server:
        server.query(f"CREATE DATABASE {table.name} CHARACTER SET utf8mb4")
        server.query(f"CREATE TABLE {table.name}.t0 ({columns}, {_INDEXES})")
        server.query(
            f"LOAD DATA LOCAL INFILE '{csv}' INTO TABLE {table.name}.t0 FIELDS TERMINATED BY ',' ENCLOSED BY '\"' "
            f"IGNORE 1 LINES ({', '.join(f'@{name}' for name in names)}) "
            f"SET {', '.join(f'{name} = {value}' for name, value in values.items())}"
        )
        server.commit()


def run(track: Track, port: int, copy: Copy, contender: str) -> Usage:
    """Its CPU seconds include both servers'."""
    from tests.systems import mysql

    schema, server, project = copy.table.name, track.server, track.project()
    source = mysql.url(port, schema)
    measured(TOD, "connect", "old", source, cwd=project)
    ours, theirs = [TOD, "migrate", "old", "--to", f"target/{schema}"], ["pgloader", source, server.url("target")]
    server.sql("target", "CHECKPOINT")
    before = server.cpu() + _cpu(port)
    usage = measured(*(ours if contender == "tod" else theirs), cwd=project)
    usage = replace(usage, cpu=usage.cpu + server.cpu() + _cpu(port) - before)
    indexes = f"SELECT count(*) FROM pg_index WHERE indrelid = '{schema}.t0'::regclass AND indisvalid"
    (found,) = server.sql("target", f"SELECT {data.TOTALS}, ({indexes}) FROM {schema}.t0")
    # pgloader leaves its schema in the database's search path.
    server.sql("target", f"DROP SCHEMA {schema} CASCADE", "ALTER DATABASE target RESET search_path")
    if found != (expected := (*copy.table.totals(copy.rows), 3)):
        sys.exit(
            f"{copy.title}: {contender} wrote a table whose {data.TOTALS} and indexes are {found}, not {expected}."
        )
    return usage


def _cpu(port: int) -> float:
    """MariaDB's. Only Linux tells."""
    from tests.systems import mysql

    with mysql.connection(port) as server, server.cursor() as cursor:
        cursor.execute("SELECT @@pid_file")
        stat = Path(f"/proc/{int(Path(cursor.fetchone()[0]).read_text())}/stat")
    ticks = stat.read_text().rpartition(")")[2].split()[11:13] if stat.exists() else []
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
