"""Plain copies between PostgreSQL databases, which travel packed where they can."""

import pytest

from tod_dagster.connections.postgresql import copy
from tod_dagster.connections.sql.groups.publication import Member
from tod_dagster.engine.rows import Packed

ORIGIN = """
    CREATE TABLE origin (
        id int PRIMARY KEY, free numeric, fixed numeric(8,2), f float8, t text, c char(4), j jsonb, grid int[],
        span interval, moment timestamptz, d date, b bytea
    );
    INSERT INTO origin VALUES
        (1, 1.10, 12.50, '-0', '', 'ab', '{"b": 1.10}', '[0:1][1:2]={{1,2},{3,NULL}}', '1 month', 'infinity',
         '0044-03-15 BC', '\\xffff'),
        (2, 'Infinity', 'NaN', 'NaN', NULL, NULL, 'null', '{}', NULL, '2024-03-31 02:30+02', NULL, '');
    INSERT INTO origin (id, t) SELECT n, repeat('é"\n', n) FROM generate_series(3, 300) n
"""


@pytest.fixture
def packed(monkeypatch):
    """For each write, whether its rows were packed."""
    seen = []

    def watched(self, rows, write=Member.write):
        seen.append(isinstance(rows, Packed))
        write(self, rows)

    monkeypatch.setattr(Member, "write", watched)
    return seen


def rows(postgres, table):
    return postgres.sql(f"SELECT r::text FROM {table} r ORDER BY id")


def run(tod, mode="replace", status=0, **more):
    return tod.only("run", tod.copy("pipe", "pg/public/origin", "pg/public/items", mode, **more), status=status)


@pytest.mark.parametrize("size", [1, 1000, 10**7])
@pytest.mark.parametrize(("mode", "ways"), [("replace", [True]), ("merge", [True]), ("append", [False, False])])
def test_packed_or_not_the_same_values_arrive_however_they_are_cut(
    tod, postgres, packed, monkeypatch, mode, ways, size
):
    monkeypatch.setattr(copy, "BATCH_BYTES", size + 50)
    # A cut comes only where the driver's buffer ends, so some rows are longer than that.
    postgres.sql(
        ORIGIN, "DELETE FROM origin WHERE id > 20", "UPDATE origin SET t = repeat('é', 40000) WHERE id % 4 = 0"
    )
    outcome = run(tod, mode)
    assert (outcome["rows"], outcome["verified"], packed) == (20, True, ways)
    assert rows(postgres, "items") == rows(postgres, "origin")


@pytest.mark.parametrize(("where", "count"), [("id < 0", 0), ("id > 1", 299)])
def test_some_rows_and_columns(tod, postgres, packed, where, count):
    postgres.sql(ORIGIN)
    assert run(tod, read={"columns": ["t", "id"], "where": where})["rows"] == count
    assert packed == [True]
    assert postgres.sql("TABLE items ORDER BY id") == postgres.sql(
        f"SELECT t, id FROM origin WHERE {where} ORDER BY id"
    )


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("UPDATE items SET free = 1.1 WHERE id = 1", '"1.10" would become "1.1"'),
        ("UPDATE items SET f = 0 WHERE id = 1", "column f"),
        ("UPDATE items SET t = NULL WHERE id = 1", "column t"),
        ("UPDATE items SET span = '30 days' WHERE id = 1", '"1 mon" would become "30 days"'),
        ("UPDATE items i SET t = o.t FROM origin o WHERE i.id IN (3, 4) AND o.id = 7 - i.id", "moved between rows"),
        ("DELETE FROM items WHERE id = 300", "300 rows went in, and 299 came back"),
    ],
)
def test_a_changed_stage_is_caught_and_named(tod, postgres, packed, monkeypatch, change, named):
    def corrupt(self, rows, write=Member.write):
        write(self, rows)
        self.session.execute(change)

    monkeypatch.setattr(Member, "write", corrupt)
    postgres.sql(ORIGIN, "CREATE TABLE items (LIKE origin)")
    assert named in run(tod, status=1)["error"]
    assert packed[0]
    assert rows(postgres, "items") == []


@pytest.mark.parametrize("other", ["float8", "bigint GENERATED ALWAYS AS (id + 4) STORED"])
def test_a_column_of_another_type_gets_the_value_and_not_its_bytes(tod, postgres, other):
    postgres.sql("CREATE TABLE origin AS SELECT 1 AS id, 5::bigint AS n", f"CREATE TABLE items (id int, n {other})")
    assert run(tod)["verified"]
    assert rows(postgres, "items") == [("(1,5)",)]


def test_a_type_that_refers_to_its_own_database_is_not_packed(tod, postgres, packed):
    postgres.sql("CREATE TABLE origin AS SELECT 1 AS id, 'pg_class'::regclass AS name")
    assert run(tod)["verified"]
    assert packed == [False]


@pytest.mark.parametrize("target", ["pg/public/items", "workspace/items.parquet"])
@pytest.mark.parametrize("last", [2, 50_000])
def test_an_error_after_the_first_rows_is_not_their_end(tod, postgres, target, last):
    postgres.sql(f"CREATE VIEW origin AS SELECT 1 / (n - {last}) AS id FROM generate_series(1, {last}) n")
    assert "division by zero" in tod.only("run", tod.copy("pipe", "pg/public/origin", target), status=1)["error"]


def test_a_trace_knows_whether_the_source_has_changed_since(tod, postgres):
    postgres.sql("CREATE TABLE origin AS SELECT n AS id, 'a' AS t FROM generate_series(1, 2) n")
    run(tod)
    for change, changed in (("SELECT", False), ("UPDATE origin SET t = 'b' WHERE id = 2", True)):
        postgres.sql(change)
        (record,) = tod.json("trace", "pg/public/items", "--where", "id = 1")["records"]
        assert [each["changed"] for each in record["sources"]] == [changed]
