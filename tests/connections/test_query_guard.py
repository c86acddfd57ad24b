"""What a source's query may be, and which tables it names, by its text alone."""

import pytest

from tod_dagster.connections.sql.queries import parsed
from tod_dagster.engine.column_lineage import among
from tod_dagster.project.errors import TodError

EVERYWHERE = [
    ("DELETE FROM t", "single SELECT"),
    ("SELECT 1 AS a; DELETE FROM t", "single SELECT"),
    ("-- nothing", "single SELECT"),
    ("SELECT 1 AS a) q, (SELECT 2 AS b", "syntax error"),
    ("SELECT 'a", "never closes"),
    ("SELECT a INTO b FROM t", "changes nothing"),
    ("WITH gone AS (DELETE FROM t) SELECT * FROM gone", "changes nothing"),
    ("WITH a AS (SELECT 1 AS n) INSERT INTO t SELECT * FROM a", "single SELECT"),
    ("SELECT nextval('s') AS n", "changes nothing"),
    ("SELECT s.nextval AS n FROM t", "changes nothing"),
    ("SELECT * FROM t FOR UPDATE", "changes nothing"),
]
REFUSED = [
    *((dialect, *each) for dialect in ("postgres", "mysql", "sqlite", "duckdb", "snowflake") for each in EVERYWHERE),
    ("postgres", "SELECT pg_catalog.set_config('row_security', 'on', true)", "changes nothing"),
    ("postgres", "SELECT pg_advisory_lock(1)", "changes nothing"),
    ("postgres", "SELECT ('notes.txt'::text).pg_read_file", "changes nothing"),
    ("postgres", "SELECT * FROM dblink('other', 'SELECT 1') AS t (a int)", "put it in a view"),
    ("postgres", 'SELECT U&"a"(1)', "Write its characters"),
    ("postgres", "SELECT a FROM t WHERE a > $floor", "nothing fills"),
    ("mysql", "SELECT a FROM t /*! INTO @a */", "comment that the server would run"),
    ("mysql", "SELECT load_file('notes.txt') AS a", "changes nothing"),
    ("mysql", "SELECT @n := 1 AS a", "changes nothing"),
    ("duckdb", "SELECT * FROM read_csv('notes.csv')", "only tables and views"),
    ("duckdb", "SELECT * FROM t, LATERAL read_text('notes.csv')", "only tables and views"),
    ("duckdb", "SELECT * FROM query('SELECT 1')", "only tables and views"),
    ("duckdb", "SELECT * FROM 'notes.csv'", "cannot stand for a table"),
    ("snowflake", "SELECT * FROM @stage", "only tables and views"),
    ("snowflake", "SELECT * FROM IDENTIFIER('t')", "only tables and views"),
    ("snowflake", "SELECT SYSTEM$WAIT(1) AS a", "put it in a view"),
    ("tsql", "SELECT NEXT VALUE FOR s AS a", "changes nothing"),
]


def test_only_one_select_that_reads_is_taken():
    for dialect, text, cause in REFUSED:
        with pytest.raises(TodError) as caught:
            parsed(text, dialect)
        assert cause in str(caught.value), (dialect, text)


@pytest.mark.parametrize(
    ("dialect", "text", "qualified"),
    [
        ("postgres", "SELECT 'a;--' -- ;\nFROM t; ", "SELECT 'a;--' FROM s.t"),
        (
            "postgres",
            "SELECT j ? 'k', a[1:n] FROM\"T\" JOIN o.u ON true",
            "SELECT j ? 'k', a[1:n] FROM s.\"T\" JOIN o.u ON true",
        ),
        (
            "postgres",
            "WITH t AS (SELECT * FROM t) SELECT * FROM T, u",
            "WITH t AS (SELECT * FROM s.t) SELECT * FROM T, s.u",
        ),
        ("postgres", 'WITH "T" AS (SELECT 1) SELECT * FROM T', 'WITH "T" AS (SELECT 1) SELECT * FROM s.T'),
        ("postgres", "WITH a AS (TABLE b), b AS (TABLE a) TABLE b", "WITH a AS (TABLE s.b), b AS (TABLE a) TABLE b"),
        (
            "postgres",
            "SELECT * FROM (WITH t AS (SELECT 1) TABLE t) x, t",
            "SELECT * FROM (WITH t AS (SELECT 1) TABLE t) x, s.t",
        ),
        (
            "postgres",
            "SELECT * FROM ONLY t, pg_class, f(1), information_schema.tables",
            "SELECT * FROM ONLY s.t, pg_class, f(1), information_schema.tables",
        ),
        (
            "duckdb",
            "WITH RECURSIVE t AS (FROM t UNION FROM t) FROM t",
            "WITH RECURSIVE t AS (FROM s.t UNION FROM t) FROM t",
        ),
        (
            "duckdb",
            "SELECT a[1:n], {'k': 1} FROM é, range(2), unnest([1])",
            "SELECT a[1:n], {'k': 1} FROM s.é, range(2), unnest([1])",
        ),
        (
            "snowflake",
            "WITH t AS (SELECT * FROM t) SELECT v:a FROM t, TABLE(FLATTEN(v))",
            "WITH t AS (SELECT * FROM s.t) SELECT v:a FROM t, TABLE(FLATTEN(v))",
        ),
        (
            "snowflake",
            "SELECT 1 UNION (WITH t AS (SELECT * FROM t) SELECT * FROM t)",
            "SELECT 1 UNION (WITH t AS (SELECT * FROM s.t) SELECT * FROM t)",
        ),
        ("mysql", "SELECT /*+ BKA(t) */ 5--1 FROM t # note", "SELECT 5--1 FROM s.t"),
        ("sqlite", "SELECT * FROM t INDEXED BY i", "SELECT * FROM s.t INDEXED BY i"),
    ],
)
def test_bare_names_of_tables_are_qualified_and_nothing_else_changes(dialect, text, qualified):
    found = parsed(text, dialect).qualified(lambda table: "s." * (len(table.written) == 1))
    assert found.split() == qualified.split()


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("SELECT a, b FROM t ORDER BY 2 DESC, a", [("B", True, True), ("A", False, False)]),
        (
            "SELECT t.x AS a, sum(y) AS b FROM t ORDER BY t.x, sum(y) NULLS FIRST",
            [("A", False, False), ("B", False, True)],
        ),
        ("SELECT * FROM t ORDER BY b", [("B", False, False)]),
        ("SELECT t.* FROM t ORDER BY t.b", [("B", False, False)]),
        ("SELECT t.* FROM t, u ORDER BY u.b", None),
        ("SELECT a, b FROM t ORDER BY c", None),
        ("SELECT * FROM t ORDER BY lower(a)", None),
    ],
)
def test_an_order_is_repeated_outside_only_by_the_results_own_columns(text, keys):
    assert parsed(text, "snowflake").order(["A", "B"]) == keys


def test_columns_that_a_join_merges_are_traced_wherever_the_database_puts_them():
    def traced(text):
        fields = parsed(text, "postgres").traced(among({"t": ["a", "k"], "u": ["k", "b"]}), ["k", "a", "b"]).fields
        return {each.name: {f"{use.table}.{use.column}{'?' * use.unresolved}" for use in each.uses} for each in fields}

    assert traced("SELECT * FROM t JOIN u USING (k)") == {"k": {"t.k"}, "a": {"t.a"}, "b": {"u.b"}}
    assert "t.k?" in traced("SELECT * FROM t JOIN u USING (k) UNION ALL SELECT 1, 2, 3")["k"]
