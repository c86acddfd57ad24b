"""Each rule of the list gives DuckDB's values, and what could give others is left to DuckDB."""

import pyarrow as pa
import pytest

from tests.flows.pushdown.engines import COLUMNS, Engines, awkward_rows, sink
from tod_dagster.connections.postgresql.warehouse import PostgresWarehouse
from tod_dagster.connections.snowflake.warehouse import SnowflakeWarehouse
from tod_dagster.engine.algebra.dialect import Dialect
from tod_dagster.project.errors import TodError

VALUES = r"""
    round(i); round(s, 1)
    t = u; t < u; t >= 'a'; t <> ''; 'a' < 'B' || t; i::VARCHAR < 'A'; d = i; d > 1.499; f <= x; x = x; day < "at"
    y > false; t IS DISTINCT FROM u; x IS NOT DISTINCT FROM f; t IN ('a', 'ß', NULL); i NOT IN (1, 2)
    d BETWEEN -0.5 AND s; (i + 1) BETWEEN 2 AND 3; t IS NULL; d IS NOT NULL; y AND i > 0; y OR i > 0; NOT y; y IS TRUE
    y IS NOT FALSE; CASE WHEN y THEN t WHEN i > 0 THEN 'x' END; CASE s WHEN 1 THEN d ELSE 0 END; if(y, 1, 2)
    coalesce(t, u, 'x'); nullif(i, 1); coalesce(d, 0.001); greatest(i, s); least(t, u, NULL); greatest(x, f); s + s
    s * s; i - s; i * i; b + i; d + 0.005; d * p; d - w; -d; abs(i); -s; i % 3; d % 0.7; floor(d)
    ceil(d); round(d); round(d, 1); round(w, 2); round(d, -1); f + f; f - x; f * 3; -f; abs(x); isnan(x); f / 4
    t || u; concat(t, i, d, y, NULL); concat_ws(', ', t, u, day); length(t); trim(t); ltrim(t); rtrim(t, 'b ')
    upper(t); lower(t); replace(t, 'a', 'ab'); split_part(t, ',', 2); substr(t, 2); substr(t, 2, 1)
    substr(t, 1, strpos(t, ',') - 1); substring(t, length(u) + 1, 2); left(t, 2); right(t, 1); strpos(t, 'b')
    contains(t, '%'); starts_with(t, u); ends_with(t, u); t LIKE 'a_b'; t NOT LIKE '_'; t LIKE '%''%'
    regexp_full_match(t, '\w+'); regexp_matches(t, '\d'); regexp_full_match(t, '[\s\pZ]*'); regexp_matches(t, '^a.b$')
    regexp_full_match(t, '(?i)[j-l]|a\\?B|\S\W'); regexp_matches(t, '[^a-z\-]{2,}|(?:,)+?c'); year(day); month("at")
    day(day); quarter(day); hour("at"); minute("at"); extract(year FROM "at"); date_trunc('month', day)
    date_trunc('hour', "at"); strftime("at", '%d/%m/%Y at %H:%M:%S'); day + s::INTEGER; day - 30
    day - DATE '2020-01-01'; day < current_date - 7; d::BIGINT; w::DECIMAL(20,2); s::DECIMAL(5,2); i::DOUBLE
    TRY_CAST(n AS INTEGER); TRY_CAST(n AS SMALLINT); TRY_CAST(n AS DECIMAL(5,2)); TRY_CAST(t AS BIGINT)
    i::VARCHAR::INTEGER; y::INTEGER; b::VARCHAR; d::VARCHAR; p::VARCHAR; (d * p)::VARCHAR; y::VARCHAR; day::VARCHAR
    day::TIMESTAMP; "at"::DATE; rank() OVER (PARTITION BY y ORDER BY t)
    dense_rank() OVER (ORDER BY d DESC NULLS FIRST); count(*) OVER (PARTITION BY t); sum(d) OVER (ORDER BY day)
    max(t) OVER (PARTITION BY s); i IN (SELECT s FROM rows); s NOT IN (SELECT i FROM rows WHERE i > 0)
    i > (SELECT min(s) FROM rows)
"""
OWN_VALUES = r"""
    i // -2; b // 7
    f / x; x / f; i / s; d / 3; b::DOUBLE; d::DOUBLE; w::DOUBLE; r::DOUBLE; r > 0.1; isnan(r); floor(f); ceil(x)
    round(x); round(f, 2); round(x, 1); f::DECIMAL(18,2); f::INTEGER; (d / 7)::DECIMAL(18,4); free * 2; free::VARCHAR
    blind = t; blind < 'B'; blind LIKE 'a%'; upper(blind); padded = t; length(padded); padded || '|'; mood = 'sad'
    t LIKE 'a\b'; t LIKE u; span::VARCHAR; tags::VARCHAR || '!'; doc::VARCHAR; uid::VARCHAR; clock::VARCHAR
    uid < '80000000-0000-0000-0000-000000000000'; "at"::VARCHAR; zoned::VARCHAR; zoned::DATE; zoned < "at"
    "at" + INTERVAL 1 MONTH; zoned - INTERVAL '36 hours'; day + INTERVAL 1 YEAR; TRY_CAST(dated AS DATE)
    TRY_CAST(dated AS TIMESTAMP); day::VARCHAR::DATE; rank() OVER (ORDER BY raw, uid, clock)
"""
BY_POSITION = r"""
    row_number() OVER (ORDER BY t, id DESC); lag(t) OVER (ORDER BY id, t)
    lead(id, 2, -1) OVER (PARTITION BY t ORDER BY id); first_value(id) OVER (ORDER BY t, id)
    last_value(t) OVER (ORDER BY id, t ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING)
"""
MEASURES = r"""
    count(*); count(t); count(DISTINCT t); count(*) FILTER (WHERE y); sum(s); sum(b); sum(d); sum(DISTINCT d)
    sum(w) FILTER (WHERE i > 0); min(t); max(u); min(day); max("at"); max(x); min(y); bool_or(y); bool_and(y)
    count_if(y)
"""
OWN_MEASURES = r"""
    avg(s); avg(d) FILTER (WHERE i > 0); avg(DISTINCT d); round(avg(d), 2); count(DISTINCT blind); sum(free)
"""
LEFT_TO_DUCKDB = {
    "sum(f) OVER ()": "depends on the order of the rows",
    "avg(w) OVER ()": "avg of DECIMAL(30,9)",
    "f::VARCHAR": "A cast from DOUBLE to VARCHAR",
    "substr(t, -1)": "with such an argument",
    "regexp_replace(t, 'a', 'b')": "regexp_replace of VARCHAR",
    r"regexp_matches(t, '\bé')": "regular expression",
    "row_number() OVER (ORDER BY t)": "break ties",
    "i IN (VALUES (1), (2))": "VALUES is not on the list",
    "random()": "random is not on PostgreSQL's list",
    "coalesce(b, f)": "could be rounded",
    "t COLLATE NOCASE": "COLLATE",
    "day < DATE '0001-01-01 (BC)'": "another value",
}
FAILING = [
    "s * s * s",
    "i * i * 2",
    "b + b + b",
    "d * d * d * d",
    "b::INTEGER",
    "d::DECIMAL(5,2)",
    "i % 0",
    "n::INTEGER",
]


def split(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split("; ") if each.strip()]


def computing(table, values, measures=()):
    listed = ", ".join(f'{each} AS "{at}"' for at, each in enumerate(values))
    nodes = {
        "rows": {"type": "source", "dataset": table},
        "values": {"type": "sql", "inputs": ["rows"], "query": f"SELECT id, {listed} FROM rows ORDER BY id"},
        "out": sink("values"),
    }
    if measures:
        named = {str(at): each for at, each in enumerate(measures)}
        nodes["measures"] = {
            "type": "aggregate",
            "input": "rows",
            "by": ["Y", "P"] if "PUBLIC" in table else ["y", "p"],
            "measures": named,
        }
        nodes["totals"] = sink("measures")
    return nodes


def assert_alike(engines, table, values, measures):
    nodes = computing(table, values, measures)
    (division, theirs), (_, ours) = (engines.run(nodes, each) for each in ("database", None))
    assert [division.placements[each].reason for each in ("values", "measures") if not division.sends(each)] == []
    for name, labels in (("out", ["id", *values]), ("totals", ["y", "p", *measures])):
        assert theirs[name][0] == ours[name][0]
        pairs = zip(theirs[name][1], ours[name][1], strict=True)
        assert {label: (a, b) for rows in pairs for label, a, b in zip(labels, *rows, strict=True) if a != b} == {}


@pytest.fixture
def rules(monkeypatch):
    """Those that have been used."""
    used, rule_for = set(), Dialect.rule_for
    monkeypatch.setattr(Dialect, "rule_for", lambda *given: (found := rule_for(*given), used.add(found[0]))[0])
    return used


def test_each_rule_for_postgresql_gives_the_values_of_duckdb(engines, rules):
    assert_alike(
        engines, "pg/public/one", split(VALUES + OWN_VALUES + BY_POSITION), [*split(MEASURES + OWN_MEASURES), "avg(p)"]
    )
    assert set(PostgresWarehouse.listed()) - rules == set()


def test_each_rule_for_snowflake_gives_them_on_its_emulator(tod, connect, rules):
    snowflake = connect("snowflake")
    columns = zip(["id", *COLUMNS], zip(*awkward_rows(COLUMNS, 1, 40), strict=True), strict=True)
    tod.parquet("one", **{name: pa.array(values) for name, values in columns})
    tod("migrate", "workspace/one.parquet", "--to", f"db{snowflake.inside}")
    assert_alike(Engines(tod.root), snowflake.address("one"), split(VALUES), [*split(MEASURES), "avg(i)", "avg(p)"])
    assert_alike(Engines(tod.root), snowflake.address("one"), split(BY_POSITION), ["count(*)"])
    assert set(SnowflakeWarehouse.listed()) - rules == set()


def test_what_could_differ_stays_in_duckdb_with_its_reason(engines):
    for value, reason in LEFT_TO_DUCKDB.items():
        nodes = computing("pg/public/one", [value])
        assert reason in engines.divided(nodes).placements["values"].reason, value


def test_a_value_that_duckdb_refuses_is_refused_there(engines):
    for value in FAILING:
        assert engines.divided(computing("pg/public/one", [value])).sends("values")
        for engine in ("database", None):
            with pytest.raises(TodError, match="Node values: "):
                engines.run(computing("pg/public/one", [value]), engine)


def test_rows_that_a_node_drops_cannot_fail_a_later_one(tod, postgres):
    postgres.sql("CREATE TABLE t AS SELECT 6 AS id, n FROM generate_series(0, 4, 2) n")
    nodes = {
        **{each: {"type": "source", "dataset": "pg/public/t"} for each in ("rows", "again")},
        # PostgreSQL tries the cheaper condition first.
        "safe": {"type": "filter", "input": "rows", "where": "abs(n) + n + n + n > 0"},
        "also": {"type": "filter", "input": "again", "where": "abs(n) + n + n + n > 0"},
        "even": {"type": "filter", "input": "safe", "where": "id % n = 0"},
        "rest": {"type": "prepare", "input": "also", "steps": [{"formula": {"n": "id % n"}}]},
        "odd": {"type": "filter", "input": "rest", "where": "n > 0"},
        "both": {"type": "union", "inputs": ["even", "odd"]},
        "out": sink("both"),
    }
    division, results = Engines(tod.root).run(nodes, "database")
    assert (division.sends("both"), results["out"][1]) == (True, [("6", "2"), ("6", "2")])


def test_a_pivot_and_a_group_without_measures_run_there(tod, postgres):
    postgres.sql("CREATE TABLE t AS SELECT n % 2 AS odd, n FROM generate_series(1, 3) n")
    nodes = {
        "rows": {"type": "source", "dataset": "pg/public/t"},
        "wide": {"type": "pivot", "input": "rows", "column": "odd", "values": [0, 1, 2], "measure": "max(n)"},
        "one": {"type": "sql", "inputs": ["rows"], "query": "SELECT 1 AS n FROM rows HAVING true"},
        **{"cells": sink("wide"), "single": sink("one")},
    }
    division, results = Engines(tod.root).run(nodes, "database")
    assert division.sends("wide") and division.sends("one")
    assert (results["cells"][1], results["single"][1]) == ([("2", "3", "None")], [("1",)])
