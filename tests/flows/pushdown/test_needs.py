"""Under either engine, a table gives only the columns and the rows that the flow has a use for."""

import pyarrow.parquet as pq
import pytest

from tests.flows.pushdown.engines import Engines, sink
from tests.systems.postgresql import url
from tod_dagster.flows.pushdown import division
from tod_dagster.flows.run import Run
from tod_dagster.project.errors import TodError

ROWS = "id,name,amount,day,note\n1,a,1.50,2025-01-01,x\n2,A,2.00,2025-01-02,y\n3,a ,,2025-01-03,z\n4,,9.99,,x\n"


def filtered(table, where, **settings):
    return {
        "rows": {"type": "source", "dataset": table},
        "kept": {"type": "filter", "input": "rows", "where": where},
        "few": {"type": "sql", "inputs": ["kept"], "query": "SELECT id FROM kept"},
        "out": sink("few"),
        **settings,
    }


def test_each_database_keeps_the_rows_that_duckdb_would(tod, database, monkeypatch):
    tod.write("data/t.csv", ROWS)
    tod("migrate", "workspace/t.csv", "--to", f"db{database.inside}")
    engines, read, pin = Engines(tod.root), [], Run.pin

    def noting(*given, **named):
        rows = pin(*given, **named)
        read.append((rows.rows, len(rows.schema)))
        return rows

    monkeypatch.setattr(Run, "pin", noting)
    cases = {
        "id > 2": [3, 4],
        "name = 'a' OR id IN (4, 7)": [1, 4],
        "name <> 'a' AND NOT id >= 3.5": [2, 3],
        "amount <= 1.505 OR day IS NULL": [1, 4],
        "day BETWEEN '2025-01-02' AND '2025-01-03' AND name LIKE 'a%'": [3],
    }
    for where, kept in cases.items():
        assert engines.run(filtered(database.address("t"), where), "duckdb")[1]["out"][1] == [(str(n),) for n in kept]
    assert read[0] == (2, 1)


def test_a_column_that_is_not_used_is_not_read(tod, postgres):
    user = f"{postgres.database}_reader"
    postgres.sql(
        "CREATE TABLE t AS SELECT n AS id, n % 2 AS odd, 'secret' AS pay FROM generate_series(1, 6) n",
        f"CREATE ROLE {user} LOGIN PASSWORD 'p4ss-w0rd'",
        f"GRANT SELECT (id, odd) ON t TO {user}",
    )
    tod("connect", "narrow", url(postgres.port, postgres.database, user, "p4ss-w0rd"))
    tod.write("data/names.csv", "id,name\n1,one\n2,two\n")
    names = {"type": "source", "dataset": "workspace/names.csv"}
    joined = {"type": "join", "left": "rows", "right": "names", "keys": ["id"]}
    nodes = filtered("narrow/public/t", "odd = 1", names=names, joined=joined)
    nodes["kept"]["input"] = "joined"
    tod("run", tod.flow("few", **nodes))
    assert tod.rows("workspace/few.parquet") == [[1]]


@pytest.mark.parametrize(
    ("below", "is_sent"),
    [
        ({"type": "sort", "by": "id"}, True),
        ({"type": "sort", "by": "id", "limit": 2}, False),
        ({"type": "validate", "rules": [{"required": "t", "severity": "warn"}]}, False),
        ({"type": "prepare", "steps": [{"cast": {"n": "INTEGER"}, "on_error": "set_null"}]}, False),
        ({"type": "prepare", "steps": [{"formula": {"all": "count(*) OVER ()"}}]}, False),
        ({"type": "prepare", "steps": [{"formula": {"t": "t COLLATE NOCASE"}}]}, False),
    ],
)
def test_a_filter_is_not_sent_past_a_node_that_looks_at_all_rows(tod, postgres, below, is_sent):
    postgres.sql("CREATE TABLE t (id integer, t text, n text)")
    nodes = filtered("pg/public/t", "t = 'a'", between={**below, "input": "rows"})
    nodes["kept"]["input"] = "between"
    assert bool(Engines(tod.root).divided(nodes).needed["rows"].tests) == is_sent


def test_fewer_rows_give_no_other_type(tod, postgres):
    postgres.sql("CREATE TABLE t (id integer, n numeric)", "INSERT INTO t VALUES (1, 1.5), (2, 0.125)")
    nodes = filtered("pg/public/t", "id = 1", out=sink("kept"))
    for engine in ("duckdb", "database"):
        assert Engines(tod.root).run(nodes, engine)[1]["out"][1] == [("1", "Decimal('1.500')")]


def test_a_late_value_widens_a_numeric_alike_on_either_engine(tod, postgres):
    postgres.sql(
        "CREATE TABLE t AS SELECT id, 0.5 AS padded, 0.5 AS longer, 0.5 AS odd FROM generate_series(1, 10001) id",
        "INSERT INTO t VALUES (0, 1.500, 1234567890.25, 'NaN')",
    )
    last = {"type": "sort", "input": "rows", "by": "id", "limit": 1}
    nodes = {"rows": {"type": "source", "dataset": "pg/public/t"}, "last": last, "out": sink("last")}
    for engine in ("duckdb", "database"):
        schema, rows, _ = Engines(tod.root).run(nodes, engine)[1]["out"]
        assert [each.type for each in schema] == ["INTEGER", "DECIMAL(10,1)", "DECIMAL(20,2)", "VARCHAR"]
        assert rows == [("0", "Decimal('1.5')", "Decimal('1234567890.25')", "'NaN'")]


def test_a_trace_sees_a_change_only_in_what_was_read(tod, postgres):
    postgres.sql("CREATE TABLE t (id integer PRIMARY KEY, note text)", "INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    tod("run", tod.flow("few", **filtered("pg/public/t", "id > 1")))
    postgres.sql("UPDATE t SET note = 'c'", "INSERT INTO t VALUES (0, 'd')")
    assert "has changed" not in tod("trace", "workspace/few.parquet", "--where", "id = 2").output
    postgres.sql("INSERT INTO t VALUES (3, 'e')")
    assert "has changed" in tod("trace", "workspace/few.parquet", "--where", "id = 2").output


def test_a_folder_of_parquet_is_read_by_column(tod):
    """The pages of the column that is not used are damaged."""
    for year in (2024, 2025):
        tod.parquet(f"in/year={year}/part", id=[year, 1], note=["a" * 50, "b" * 50])
        file = tod.root / f"data/in/year={year}/part.parquet"
        pages, content = pq.read_metadata(file).row_group(0).column(1), bytearray(file.read_bytes())
        content[pages.data_page_offset : pages.data_page_offset + 8] = b"\xff" * 8
        file.write_bytes(content)
    tod("run", tod.flow("few", **filtered("workspace/in", "id > 1 AND year = 2025")))
    assert tod.rows("workspace/few.parquet") == [[2025]]
    tod("run", tod.flow("all", **filtered("workspace/in", "note > ''")), status=1)


def test_a_filter_that_the_database_fails_on_is_left_to_duckdb(tod, postgres):
    postgres.sql(
        "CREATE TABLE facts AS SELECT * FROM (VALUES (1, '7'), (2, 'abc'), (3, '12')) t (id, text)",
        "CREATE VIEW numbers AS SELECT id, text::integer AS n FROM facts "
        "WHERE md5(md5(md5(text))) <> md5(md5(md5('abc')))",
    )
    assert Engines(tod.root).run(filtered("pg/public/numbers", "n > 8"), "duckdb")[1]["out"][1] == [("3",)]


@pytest.mark.parametrize("engine", ["duckdb", "database"])
def test_a_column_that_goes_as_the_run_starts_is_not_taken_for_null(tod, postgres, monkeypatch, engine):
    postgres.sql("CREATE TABLE t AS SELECT 1 AS id, 2 AS odd, 3 AS unused")
    divide = division.divide
    monkeypatch.setattr(division, "divide", lambda *given: (divide(*given), postgres.sql("ALTER TABLE t DROP id"))[0])
    with pytest.raises(TodError, match="no column id"):
        Engines(tod.root).run(filtered("pg/public/t", "odd > 1"), engine)


def test_a_flow_that_fits_only_the_types_of_all_rows_is_given_them(tod, postgres):
    postgres.sql("CREATE TABLE t (id integer, day date)", "INSERT INTO t VALUES (1, 'infinity'), (2, '2025-01-02')")
    nodes = filtered("pg/public/t", "id = 2")
    nodes["few"]["query"] = "SELECT left(day, 4) AS year FROM kept"
    assert Engines(tod.root).run(nodes, "duckdb")[1]["out"][1] == [("'2025'",)]


def test_a_filter_keeps_nan_whatever_a_files_statistics_say(tod):
    tod.parquet("t", id=[1, 2], ratio=[0.5, float("nan")])
    tod("run", tod.flow("few", **filtered("workspace/t.parquet", "ratio <> 0.5")))
    assert tod.rows("workspace/few.parquet") == [[2]]


@pytest.mark.parametrize(
    "node",
    [
        {"type": "prepare", "steps": [{"mask": ["name"]}]},
        {"type": "dedupe", "conditions": [{"column": "name", "match": "edit_1"}], "order_by": ["id"]},
    ],
)
def test_a_function_of_tods_own_gets_its_values(tod, postgres, node):
    postgres.sql("CREATE TABLE t AS SELECT * FROM (VALUES (1, 'Jonathan'), (2, 'Jonathen'), (3, 'Mia')) t (id, name)")
    nodes = filtered("pg/public/t", "id > 0", own={**node, "input": "rows"}, out=sink("kept"))
    nodes["kept"]["input"] = "own"
    del nodes["few"]
    whole, *others = (Engines(tod.root).run(nodes, each)[1]["out"][1] for each in (None, "duckdb", "database"))
    assert others == [whole, whole]
    assert "None" not in str(whole) and "Jonathen" not in str(whole)


def test_a_filtered_row_still_makes_numbers_of_truth_values(tod, connect):
    mysql = connect("mysql")
    mysql.sql("CREATE TABLE t (id integer, flag tinyint(1))", "INSERT INTO t VALUES (1, 0), (2, 2)")
    assert Engines(tod.root).run(filtered("db/t", "id = 1", out=sink("kept")), "duckdb")[1]["out"][1] == [("1", "0")]
