"""One copy by another tool, in the peers' environment: python peers.py TOOL TABLE SOURCE TARGET

A source is a CSV file, a JSON Lines file or `URL#SCHEMA`. A target is a folder for Parquet files, or a URL, whose
schema `copy` is filled.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from data import TABLES, Table

_BLOCK = 16 * 1024 * 1024


def with_dlt(table: Table, source: str, schema: str, target: str) -> None:
    """Arrow all the way: pyarrow or connectorx to read, Parquet between the steps, and ADBC to load."""
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    import dlt

    if schema:
        from dlt.sources.sql_database import sql_database

        data = sql_database(source, schema, backend="connectorx", backend_kwargs={"return_type": "arrow_stream"})
    elif source.endswith(".jsonl"):
        from pyarrow import json

        data = dlt.resource(iter(json.open_json(source, json.ReadOptions(block_size=_BLOCK))), name="t0")
    else:
        from pyarrow import csv

        converting = csv.ConvertOptions(column_types=dict(table.declared), strings_can_be_null=True)
        data = dlt.resource(iter(csv.open_csv(source, csv.ReadOptions(block_size=_BLOCK), None, converting)), name="t0")
    destination = dlt.destinations.postgres(target) if "://" in target else dlt.destinations.filesystem(target)
    with tempfile.TemporaryDirectory() as folder:
        dlt.pipeline("race", folder, destination=destination, dataset_name="copy").run(
            data, loader_file_format="parquet"
        )


def with_pandas(table: Table, source: str, schema: str, target: str) -> None:
    import pandas as pd
    import sqlalchemy

    def engine(url: str) -> sqlalchemy.Engine:
        return sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))

    if schema:
        origin = engine(source)
        names = sqlalchemy.inspect(origin).get_table_names(schema)
        frames = ((name, pd.read_sql_table(name, origin, schema)) for name in names)
    elif source.endswith(".jsonl"):
        frames = [("t0", pd.read_json(source, lines=True, engine="pyarrow"))]
    else:
        frames = [("t0", pd.read_csv(source, engine="pyarrow"))]
    for name, frame in frames:
        if "://" in target:
            frame.to_sql(name, engine(target), schema="copy", index=False)
        else:
            frame.to_parquet(Path(target, f"{name}.parquet"))


def with_driver(table: Table, source: str, schema: str, target: str) -> None:
    """The least that moves the rows: DuckDB between files, psycopg's COPY into a server, and ADBC out of one."""
    if "://" in target:
        _into_server(table, source, schema, target)
    elif schema:
        _out_of_server(source, schema, Path(target))
    else:
        import duckdb

        if source.endswith(".jsonl"):
            rows = duckdb.read_json(source)
        else:
            rows = duckdb.read_csv(source, dtype=dict(table.declared) or None)
        rows.write_parquet(f"{target}/t0.parquet")


def _into_server(table: Table, source: str, schema: str, target: str) -> None:
    import psycopg

    with psycopg.connect(target) as connection:
        connection.execute(f"CREATE TABLE copy.t0 ({table.columns})")
        with connection.cursor().copy(
            f"COPY copy.t0 FROM STDIN (FORMAT {'binary' if schema else 'csv, HEADER'})"
        ) as to:
            if not schema:
                with Path(source).open("rb") as file:
                    shutil.copyfileobj(file, to)
                return
            with psycopg.connect(source) as other, other.cursor().copy(f"COPY {schema}.t0 TO STDOUT BINARY") as rows:
                block = bytearray()
                for row in rows:
                    block += row
                    if len(block) > 65536:
                        to.write(block)
                        block = bytearray()
                to.write(block)


def _out_of_server(source: str, schema: str, folder: Path) -> None:
    import pyarrow.parquet as pq
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(source) as connection, connection.cursor() as cursor:
        for (name,) in cursor.execute(f"SELECT tablename FROM pg_tables WHERE schemaname = '{schema}'").fetchall():
            batches = cursor.execute(f"TABLE {schema}.{name}").fetch_record_batch()
            with pq.ParquetWriter(folder / f"{name}.parquet", batches.schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)


if __name__ == "__main__":
    tool, name, origin, destination = sys.argv[1:]
    place, _, within = origin.partition("#")
    {"dlt": with_dlt, "pandas": with_pandas, "driver": with_driver}[tool](TABLES[name], place, within, destination)
