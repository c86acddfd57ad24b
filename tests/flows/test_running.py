"""Flows with nodes, as real Dagster runs."""

import sqlite3
from datetime import datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dagster import AssetKey, DagsterEventType, DagsterInstance

from tests.flows.designer import sink, source
from tod_dagster import build_definitions
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.engine.spool import Bench
from tod_dagster.flows.in_place import in_place
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project


def test_each_row_goes_one_way_and_all_sinks_agree_under_random(tod):
    flow = tod.flow(
        "dice",
        rows=source(tod.parquet("rows", n=range(500))),
        half={"type": "filter", "input": "rows", "where": "random() < 0.5"},
        a=sink("half", "a"),
        b=sink("half", "b"),
        rest=sink("half.rejected", "rest"),
    )
    tod("check")
    assert all(each["verified"] for each in tod.json("run", flow)["targets"])
    assert tod.rows("workspace/a.parquet") == tod.rows("workspace/b.parquet") != []
    assert sorted(tod.rows("workspace/a.parquet") + tod.rows("workspace/rest.parquet")) == [[n] for n in range(500)]


def materialize(tod, *names):
    job = build_definitions(tod.root).resolve_implicit_global_asset_job_def()
    keys = [AssetKey(["workspace", f"{name}.parquet"]) for name in names]
    return job.execute_in_process(instance=DagsterInstance.ephemeral(), asset_selection=keys, raise_on_error=False)


def test_one_sink_runs_only_the_nodes_above_it_and_records_what_was_read(tod):
    tod.flow(
        "two",
        a=source(tod.parquet("a", n=[1, 2, 3])),
        b=source("workspace/missing.csv"),
        few={"type": "filter", "input": "a", "where": "n > 2"},
        both={"type": "union", "inputs": ["few.rejected", "b"]},
        first=sink("few", "first"),
        second=sink("both", "second"),
    )
    specs = {spec.key.path[-1]: spec for spec in build_definitions(tod.root).resolve_all_asset_specs()}
    assert [dep.asset_key.path[-1] for dep in specs["first.parquet"].deps] == ["a.parquet"]
    assert len(specs["second.parquet"].deps) == 2
    result = materialize(tod, "first")
    assert result.success
    assert tod.rows("workspace/first.parquet") == [[3]]
    outputs = (
        each.step_output_data.metadata for each in result.all_events if each.event_type == DagsterEventType.STEP_OUTPUT
    )
    assert [each["rows_read"].value for each in outputs if "rows_read" in each] == [3]
    (written,) = result.get_asset_materialization_events()
    assert list(written.materialization.metadata["dagster/column_lineage"].value.deps_by_column) == ["n"]


def test_rules_are_asset_checks_and_an_invalid_row_stops_the_sinks_below(tod):
    rules = [{"required": "id"}, {"unique": "id"}, {"range": "id", "max": 1, "severity": "warn"}]
    nodes = {
        "t": source(tod.parquet("t", id=[1, 2, None])),
        "checked": {"type": "validate", "input": "t", "rules": rules},
        "out": sink("checked", "out"),
    }
    tod.flow("f", **nodes)
    result = materialize(tod, "out")
    assert not result.success
    assert {each.check_name: (each.passed, each.severity.name) for each in result.get_asset_check_evaluations()} == {
        "checked__required_id": (False, "ERROR"),
        "checked__unique_id": (True, "WARN"),
        "checked__range_id": (False, "WARN"),
    }
    assert not (tod.root / "data/out.parquet").exists()
    out, _ = tod.json("run", tod.flow("f", **nodes, bad=sink("checked.invalid", "bad")))["targets"]
    assert (out["rows"], len(out["notices"])) == (2, 2)
    assert tod.rows("workspace/bad.parquet") == [[None, "id must have a value"]]


def test_a_run_reads_beyond_the_sample_and_its_file_keeps_the_order(tod):
    size = 300_000
    tod.write("data/t.csv", "n,g\n" + "".join(f"{n * 7 % size},a\n" for n in range(size)) + "0.5,late\n")
    flow = tod.flow(
        "f",
        t=source("workspace/t.csv"),
        wide={"type": "pivot", "input": "t", "column": "g", "measure": "count(*)"},
        down={"type": "sort", "input": "t", "by": "n desc"},
        some={"type": "filter", "input": "down", "where": "n % 3 > 0"},
        bare={"type": "prepare", "input": "some", "steps": [{"keep": "n"}]},
        a=sink("wide", "wide"),
        b=sink("bare", "down"),
    )
    assert tod.json("flow", "preview", flow, "wide")["rows"] == [[10_000]]
    tod("run", flow)
    assert pq.read_table("data/wide.parquet").to_pylist() == [{"a": size, "late": 1}]
    assert pq.read_table("data/down.parquet")["n"].to_pylist() == [*(n for n in range(size, 0, -1) if n % 3), 0.5]


def test_a_computed_flow_merges_by_the_sources_key_from_a_cursor(tod, sqlite):
    sqlite.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER)")
    sqlite.sql("INSERT INTO t VALUES (1, 1), (2, 2)")
    flow = tod.flow(
        "f",
        t=source("lite/t"),
        more={"type": "prepare", "input": "t", "steps": [{"formula": {"n": "n * 4000000000000000000"}}]},
        out={"type": "sink", "input": "more", "dataset": "lite/out", "mode": "merge", "cursor": "id"},
    )
    tod("run", flow)
    sqlite.sql("INSERT INTO t VALUES (3, 0)")
    assert tod.only("run", flow)["rows"] == 2
    sqlite.sql("INSERT INTO t VALUES (4, 3)")
    assert "Node more: Overflow" in tod.only("run", flow, status=1)["error"]
    assert [row[0] for row in tod.rows("lite/out")] == [1, 2, 3]


OURS = {
    "text": ["é", None],
    "big": pa.array([2**64 - 1, 0], pa.uint64()),
    "exact": [Decimal("1234567890123456789012345678.90"), None],
    "fine": pa.array([1, None], pa.timestamp("ns")),
    "instant": pa.array([1, None], pa.timestamp("ns", "UTC")),
    "hour": [time(1, 2, 3, 4), None],
    "list": [[1, None], []],
}


@pytest.mark.parametrize(
    ("columns", "options", "is_used"),
    [
        (OURS, {}, True),
        ({"old": [datetime(2024, 1, 1)]}, {"use_deprecated_int96_timestamps": True}, False),
        ({"wide": pa.array([Decimal(10**45 + 1)], pa.decimal256(50, 0))}, {}, False),
        ({"span": [timedelta(microseconds=1)]}, {}, False),
    ],
)
def test_parquet_is_used_in_place_only_under_our_own_types(tod, tmp_path, columns, options, is_used):
    pq.write_table(pa.table(columns), "data/t.parquet", **options)
    catalog, bench = Catalog(Project.at(tod.root)), Bench(tmp_path, 10**8)
    pinned = in_place(catalog, catalog.scan(Address.parse("workspace/t.parquet")), bench, tmp_path, "t")
    assert bool(pinned) == is_used
    tod.flow("f", t=source("workspace/t.parquet"), all={"type": "filter", "input": "t", "where": "true"})
    assert tod.json("flow", "preview", "f", "all")["rows"] == tod.json("preview", "workspace/t.parquet")["rows"]
    if pinned:
        assert pinned.read(bench).table().equals(pa.table(columns))
        pq.write_table(pa.table(columns).slice(1), "data/t.parquet")
        with pytest.raises(TodError, match="changed while it was being read"):
            pinned.read(bench).table()


@pytest.mark.parametrize("between", ["workspace/between.parquet", "db/between"])
def test_a_source_that_is_not_written_yet_names_its_writer(tod, between):
    sqlite3.connect(tod.root / "db.sqlite").close()
    tod("connect", "db", "sqlite:///db.sqlite")
    tod.copy("first", tod.parquet("start", n=[1]), between)
    tod.copy("second", between, "workspace/end.parquet")
    remedy = f"{between} does not exist yet. Run the flow that writes it: first."
    assert tod.only("run", "second", status=1)["error"] == remedy
    assert remedy in tod.error("flow", "preview", "second", "source")
