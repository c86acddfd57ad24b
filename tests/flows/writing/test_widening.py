"""A late misfit widens its column, and the file is not read again for it."""

import gzip
import json
import shutil
from collections import Counter
from decimal import Decimal

import pyarrow.parquet as pq
import pytest

from tod_dagster.layouts.delimited import reader
from tod_dagster.layouts.json import native, scanner
from tod_dagster.layouts.nested import table

ROWS = 40_000
HEADER = ["id", "code", "price", "size", "late"]


def record(at):
    """Each column but the first widens in another place, and `code` in the last row."""
    code = "007" if at == ROWS - 1 else ["1.50", "1e3", "+2", " 3"][at % 4]
    return [at, code, "0.125" if at == 15_000 else "2.5", "1.50" if at < 25_000 else "XL", "" if at < 30_000 else "5"]


EXPECTED = [
    (at, code, Decimal(price), size, int(late) if late else None)
    for at, code, price, size, late in map(record, range(ROWS))
]


@pytest.fixture
def parsed(tod, monkeypatch):
    """How many rows of a file of such records were parsed."""
    tod.write("data/t.csv", "".join(f"{','.join(map(str, row))}\n" for row in (HEADER, *map(record, range(ROWS)))))
    counts, chunks = [], reader.Reader.chunks

    def counted(self):
        for chunk in chunks(self):
            counts.append(len(chunk.columns[0]))
            yield chunk

    monkeypatch.setattr(reader.Reader, "chunks", counted)
    return counts


def written(tod):
    return sorted(tuple(row.values()) for row in pq.read_table(tod.root / "data/out.parquet").to_pylist())


def test_into_parquet(tod, parsed):
    notices = tod.only("run", tod.copy("load", "workspace/t.csv", "workspace/out.parquet"))["notices"]
    assert (written(tod), ROWS <= sum(parsed) < 2 * ROWS) == (EXPECTED, True)
    assert [each.rpartition(" ")[2] for each in notices if "first 10,000 rows" in each] == [
        '"007".',
        '"0.125".',
        '"XL".',
    ]
    assert not list(tod.root.rglob("*.arrow"))


def test_into_postgresql(tod, postgres, parsed):
    tod("run", tod.copy("load", "workspace/t.csv", "pg/public/t"))
    assert (postgres.sql("SELECT * FROM t ORDER BY id"), ROWS <= sum(parsed) < 2 * ROWS) == (EXPECTED, True)


@pytest.mark.parametrize("keep_inputs", [False, True])
def test_a_pinned_source(tod, parsed, keep_inputs):
    nodes = {
        "rows": {"type": "source", "dataset": "workspace/t.csv"},
        "all": {"type": "filter", "input": "rows", "where": "id >= 0"},
        "out": {"type": "sink", "input": "all", "dataset": "workspace/out.parquet", "mode": "replace"},
    }
    tod.document("assets/flows/load.yaml", nodes=nodes, keep_inputs=int(keep_inputs))
    tod("run", "load")
    # Kept inputs are read once more, for each record's line.
    assert (written(tod), sum(parsed) // ROWS) == (EXPECTED, 1 + keep_inputs)


def test_the_same_append_again_is_known(tod, parsed):
    flow = tod.copy("load", "workspace/t.csv", "workspace/out.parquet", "append")
    tod("run", flow)
    assert "Skipped" in tod.only("run", flow)["notices"][-1]
    assert written(tod) == EXPECTED


@pytest.mark.parametrize("is_packed", [False, True])
def test_without_room_on_the_disk_it_starts_over(tod, parsed, monkeypatch, is_packed):
    source = tod.root / "data/t.csv"
    if is_packed:
        source = tod.write("data/t.csv.gz", gzip.compress(source.read_bytes()))
    usage = shutil.disk_usage(tod.root)._replace(free=1_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    tod("run", tod.copy("load", f"workspace/{source.name}", "workspace/out.parquet"))
    assert (written(tod), sum(parsed) > 2 * ROWS) == (EXPECTED, True)


def test_a_folder_of_json_lines(tod, monkeypatch):
    sizes, parse = [], native.parsed
    monkeypatch.setattr(native, "parsed", lambda lines, fields: sizes.append(len(lines)) or parse(lines, fields))
    monkeypatch.setattr(table, "SAMPLE_ROWS", 10)
    monkeypatch.setattr(scanner, "RUN", 500)
    line = '{"id":1,"code":1.50,"o":{"n":1e3}}\n'
    files = [
        tod.write("data/in/a.jsonl", line * 99 + '{"id":2,"code":"007","o":{"n":"x"},"late":true}\n'),
        tod.write("data/in/b.jsonl", line * 49 + '{"id":2.5,"code":"-","o":{"n":"y"}}\n' + line * 50),
    ]
    tod("run", tod.copy("load", "workspace/in", "workspace/out.parquet"))
    rows = pq.read_table(tod.root / "data/out.parquet").to_pylist()
    assert Counter(json.dumps([*row.values()], default=str) for row in rows) == {
        '["1.0", "1.50", {"n": "1e3"}, null]': 198,
        '["2.0", "007", {"n": "x"}, true]': 1,
        '["2.5", "-", {"n": "y"}, null]': 1,
    }
    assert 0.9 < sum(sizes) / sum(each.stat().st_size for each in files) <= 1
