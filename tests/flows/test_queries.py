"""A source that reads a query, on real databases."""

from decimal import Decimal

import pytest

from tests.connections.test_postgresql_reads import as_user
from tests.flows.designer import Designer, source
from tod_dagster import build_definitions
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.base import SnapshotLost
from tod_dagster.engine.rows import settled
from tod_dagster.engine.scan import Scan
from tod_dagster.flows.design.outline import HIDDEN, outline
from tod_dagster.flows.document import draft_from
from tod_dagster.flows.library import Library
from tod_dagster.flows.triggers import upstream_of
from tod_dagster.flows.versions import version_of
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project

SHOP = (
    "CREATE TABLE customers (id INT PRIMARY KEY, name VARCHAR(20), country VARCHAR(2))",
    "CREATE TABLE orders (id INT PRIMARY KEY, customer INT, amount DECIMAL(8,2))",
    "INSERT INTO customers VALUES (1, 'Ann', 'FR'), (2, 'Bo', 'NO'), (3, 'Cy', 'FR')",
    "INSERT INTO orders VALUES (1, 1, 10.50), (2, 2, 4.25), (3, 3, 30.00), (4, 1, 2.00), (5, 2, 50.00)",
)
SPENT = """
    WITH big AS (SELECT * FROM orders WHERE amount > $floor) -- the rest is noise
    SELECT c.name, count(*) AS n, max(amount) AS most FROM big JOIN customers c ON c.id = big.customer
    WHERE c.name <> $nobody GROUP BY c.name ORDER BY c.name DESC;
"""


def read(tod, dataset, query, **settings):
    catalog, scan = Catalog(Project.at(tod.root)), Scan(Address.parse(dataset), query=query, **settings)

    def whole(prove):
        rows = catalog.read(scan, prove=prove)
        return rows.schema, [tuple(each.values()) for each in rows.table().to_pylist()]

    return settled(whole)


def refusal(tod, dataset, query):
    with pytest.raises(TodError) as caught:
        read(tod, dataset, query)
    return str(caught.value)


def reading(tod, name, query, target, dataset="lite", **settings):
    return tod.copy(name, dataset, target, read={"query": query}, **settings)


def upstream(tod, start):
    return {
        (each["from"].lower(), each["to"].lower())
        for each in tod.json("lineage", start, "--upstream", "--indirect")["edges"]
    }


def test_a_query_with_parameters_reaches_a_file_in_its_order(tod, database):
    database.sql(*SHOP)
    sink = {"type": "sink", "input": "spent", "dataset": "workspace/spent.csv", "mode": "replace"}
    nodes = {"spent": source("db", query=SPENT, where="n > 0"), "out": sink}
    tod.document("assets/flows/spent.yaml", parameters={"floor": 3, "nobody": "O'\\ ${x}"}, nodes=nodes)
    tod("run", "spent", "--param", "floor=4")
    header, *rows = (tod.root / "data/spent.csv").read_text().replace('"', "").split()
    found = [(name, int(n), Decimal(most)) for name, n, most in (row.split(",") for row in rows)]
    assert (header.lower(), found) == ("name,n,most", [("Cy", 1, 30), ("Bo", 2, 50), ("Ann", 1, Decimal("10.5"))])

    home, most = database.home.lower(), header.split(",")[2]
    assert {start for start, _ in upstream(tod, f"workspace/spent.csv#{most}")} >= {
        *(f"{home}/orders#amount", f"{home}/orders#customer", f"{home}/customers#id", f"{home}/customers#name")
    }
    known = Catalog(Project.at(tod.root)).schemas.recall_all("db")
    assert {(each.address.name.lower(), len(each.schema)) for each in known} == {("orders", 3), ("customers", 3)}


def test_a_querys_columns_are_a_tables_and_need_names(tod, database):
    database.sql(*SHOP)
    catalog = Catalog(Project.at(tod.root))
    table = catalog.read(Scan(Address.parse(database.address("orders"))))
    schema, rows = read(
        tod, database.home, "SELECT * FROM orders WHERE id < 3 UNION ALL SELECT * FROM orders WHERE id > 2"
    )
    assert [(each.name, each.type, each.native) for each in schema] == [
        (each.name, each.type, each.native) for each in table.schema
    ]
    assert sorted(rows) == sorted(tuple(each.values()) for each in table.table().to_pylist())
    joined = "FROM orders o JOIN customers c ON c.id = o.customer"
    assert "two columns named id" in refusal(tod, "db", f"SELECT * {joined}").lower()
    assert "column 2" in (unnamed := refusal(tod, "db", "SELECT id, amount + 1 FROM orders")) and "with AS" in unnamed
    assert "did you mean orders?" in refusal(tod, "db", "SELECT * FROM ordres").lower()
    assert read(tod, "db", "SELECT id FROM orders WHERE id < 0")[1] == []


def test_postgresql_gives_a_querys_values_as_a_tables(tod, postgres):
    postgres.sql(
        "CREATE SCHEMA sales",
        "CREATE TYPE mood AS ENUM ('low', 'high')",
        "CREATE DOMAIN price AS numeric(6,2)",
        "CREATE TABLE t (wrong int)",
        "CREATE TABLE sales.t (m mood, ms mood[], p price, n numeric, i interval, d date)",
        "INSERT INTO sales.t VALUES ('high', '{low}', 1.5, 12345678901234567890.123, '1 month', 'infinity')",
    )
    table = Catalog(Project.at(tod.root)).read(Scan(Address.parse("pg/sales/t")), prove=True)
    schema, rows = read(tod, "pg/sales", "SELECT * FROM t")
    assert (schema, rows) == (table.schema, [tuple(each.values()) for each in table.table().to_pylist()])
    query = "SELECT max(m) AS m, sum(n) AS n, ROW(1, 'a') AS r FROM t"
    tod("run", reading(tod, "again", query, "pg/public/again", "pg/sales/t"))
    assert postgres.sql("SELECT m > 'low', n::text, r FROM again") == [(True, "12345678901234567890.123", "(1,a)")]


def test_postgresql_keeps_a_query_from_writing_and_from_missing_rows(tod, postgres):
    postgres.sql(
        *SHOP,
        "CREATE FUNCTION purge() RETURNS int LANGUAGE sql AS 'DELETE FROM orders RETURNING id'",
        "ALTER TABLE customers ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY french ON customers USING (country = 'FR')",
    )
    assert "read-only" in refusal(tod, "pg", "SELECT purge() AS id")
    as_user(tod, postgres)
    counted = "SELECT count(*) AS n FROM customers"
    assert "The query on pg has a row access policy" in refusal(tod, "pg", counted)
    assert read(tod, "pg", counted, visible_rows=True)[1] == [(2,)]
    with Catalog(Project.at(tod.root)).connection("pg").snapshot() as snapshot:
        scan = Scan(Address("pg"), query="SELECT count(*) AS n FROM orders")
        postgres.sql("DELETE FROM orders WHERE id = 1")
        assert snapshot.reading.read(scan).table().to_pylist() == [{"n": 5}]
        postgres.sql("TRUNCATE orders")
        with pytest.raises(SnapshotLost, match="A table of the query on pg was emptied"):
            snapshot.reading.read(scan)


def test_mysql_gives_computed_values_exactly(tod, connect):
    maria = connect("mysql")
    tod("connect", "any", f"sqlalchemy+{maria.url}")
    maria.sql(
        "CREATE TABLE t (b boolean, e enum('z', 'a'), u bigint unsigned, f float, w decimal(38,0), "
        "s varchar(3) charset cp1250)",
        f"INSERT INTO t VALUES (1, 'a', {2**64 - 1}, 1.2345678, {10**38 - 1}, x'81'), (0, 'z', 1, 0, 1, 'a')",
    )
    query = """
        SELECT b, e, u + 0 AS u, max(f) AS f, sum(u) AS total, TIMESTAMP '2025-01-31 18:00:00.25' AS at, 'é' AS text,
            x'00ff' AS bytes, NULL AS nothing FROM t WHERE b GROUP BY b, e, u
    """
    schema, (row,) = read(tod, "db", query)
    assert [each.type for each in schema] == [
        *("BOOLEAN", "VARCHAR", "UBIGINT", "FLOAT", "DECIMAL(38,0)", "TIMESTAMP", "VARCHAR", "BLOB", "VARCHAR")
    ]
    assert schema.columns[1].native.labels == ("z", "a")
    assert row[:5] == (True, "a", 2**64 - 1, read(tod, "db", "SELECT f FROM t WHERE b")[1][0][0], 2**64 - 1)
    assert (str(row[5]), *row[6:]) == ("2025-01-31 18:00:00.250000", "é", b"\0\xff", None)
    assert read(tod, "db", "SELECT sum(w) AS w FROM t")[1] == [(str(10**38),)]
    assert read(tod, "db", "SELECT b FROM t UNION SELECT 7 ORDER BY 1 DESC")[1] == [(7,), (1,), (0,)]
    assert "not all are characters" in refusal(tod, "db", "SELECT concat(s, 'a') AS s FROM t")
    assert "not all are characters" in refusal(tod, "any", "SELECT s AS other FROM t")


def test_snowflake_heeds_the_masks_that_a_query_meets_and_tells_of_a_lost_order(tod, connect):
    connect("snowflake").sql(*SHOP[:2], "ALTER TABLE customers MODIFY name SET MASKING POLICY stars")
    joined = "SELECT o.id, {} FROM orders o JOIN customers c ON c.id = customer ORDER BY amount"
    assert "a masking policy on NAME" in refusal(tod, "db", joined.format("name"))
    for other, is_lost in (("amount", False), ("country", True)):
        rows = Catalog(Project.at(tod.root)).read(Scan(Address("db"), query=joined.format(other)))
        rows.table()
        assert ("may come in another order" in " ".join(rows.notices)) == is_lost


def test_a_query_cannot_rename_its_way_round_a_migrations_masks(tod, sqlite):
    sqlite.sql(SHOP[0], SHOP[2])
    tod("migrate", "lite", "--to", "workspace/out", "--name", "copy", "--mask", "name", "--no-run")
    (flow,) = (tod.root / "assets/flows").glob("*.yaml")
    reading(tod, flow.stem, "SELECT name AS who FROM customers", "workspace/out/customers.parquet")
    assert "must be masked in lite/customers" in tod.error("run", "copy")


def test_sqlalchemy_takes_only_the_types_that_a_query_shows(tod, sqlite):
    sqlite.sql(*SHOP)
    tod("connect", "any", f"sqlalchemy+{sqlite.url}")
    query = "SELECT customer, count(*) AS n, {} AS most FROM orders WHERE customer = 2 GROUP BY customer"
    assert "exact type of most. Cast that" in refusal(tod, "any", query.format("max(amount)"))
    schema, rows = read(tod, "any", query.format("CAST(max(amount) AS DECIMAL(8,2))"))
    assert ([each.type for each in schema], rows) == (["BIGINT", "BIGINT", "DECIMAL(8,2)"], [(2, 2, Decimal(50))])


def test_a_wrong_query_is_a_fault_of_its_setting(tod, sqlite):
    design = Designer(tod.root)
    for settings, cause in (
        (source("workspace/orders.csv", query="SELECT 1 AS a"), "node of type sql"),
        (source("lite", query="DELETE FROM t"), "single SELECT"),
        (source("lite", query="SELECT ${n} AS a"), "there is no parameter n"),
        (source("lite", query="SELECT 1 AS a", layout={"delimiter": ";"}), "Remove layout"),
        (source("lite/a/b", query="SELECT 1 AS a"), "Give the dataset as lite"),
    ):
        design.nodes = {"node": settings}
        fault = design.fault()
        assert (fault.setting, cause in fault.message) == ("query", True), fault


def test_samples_versions_and_outlines_go_by_the_query(tod, sqlite):
    project, design = Project.at(tod.root), Designer(tod.root)

    def version(query):
        flow = draft_from(project, "f", project.read("flow", reading(tod, "f", query, "workspace/f.csv")))
        return version_of(Catalog(project), flow, "target")

    def shown(query):
        return outline({"nodes": {"n": source("lite", query=query)}}, ())["nodes"]["n"]["query"]

    for number in (1, 2):
        design.nodes = {"node": source("lite", query=f"SELECT {number} AS a")}
        assert design.preview(trust_tables=True).table().to_pylist() == [{"a": number}]
    assert version("SELECT 1 AS a") == version("SELECT 1\n  AS a -- one") != version("SELECT 2 AS a")
    assert [shown(f"SELECT {each} FROM t") for each in ("a", "'x'", '"x"', "a # x\n")] == [
        "SELECT a FROM t",
        *[HIDDEN] * 3,
    ]


def test_a_querys_tables_are_its_datasets(tod, sqlite):
    sqlite.sql(*SHOP)
    tod("refresh")
    query = "SELECT name, sum(amount) AS total FROM Large JOIN CUSTOMERS c ON c.id = customer GROUP BY name ORDER BY 2"
    tod.flow(
        "a_report",
        totals=source("lite", query=query),
        kept={"type": "filter", "input": "totals", "where": "total > 20"},
        out={"type": "sink", "input": "kept", "dataset": "workspace/report.csv", "mode": "replace"},
    )
    reading(tod, "large", "SELECT * FROM orders WHERE amount > 5", "lite/large")
    tod.sequence("all", "a_report", "large")
    tod.sequence("reports", "a_report", when="upstream")
    assert "once large has made lite/Large" in str(tod.json("check")["notices"])
    assert ("lite/orders#amount", "lite/large#amount") in upstream(tod, "workspace/report.csv#total")
    assert "Run the flow that writes it: large" in tod.only("run", "a_report", status=1)["error"]

    tod("run", "all")
    assert (tod.root / "data/report.csv").read_text().split()[1:] == ["Cy,30.0", "Bo,50.0"]
    project = Project.at(tod.root)
    assert set(map(str, upstream_of(Library.load(project), "reports"))) == {"lite/large", "lite/customers"}
    specs = {each.key.to_user_string(): each for each in build_definitions(tod.root).resolve_all_asset_specs()}
    assert "lite" not in specs
    assert {each.asset_key.path[1] for each in specs["workspace/report.csv"].deps} == {"large", "customers"}
    for way in (("--overview", "internal"), ("--overview", "transformation"), ("--overview", "summary")):
        assert "lite/customers" in {each["from"] for each in tod.json("lineage", "flow:a_report", *way)["edges"]}

    (record,) = tod.json("trace", "workspace/report.csv", "--where", "name = 'Bo'")["records"]
    assert [each["row"] for each in record["sources"]] == [{"name": "Bo", "total": 50}]
    assert [(each["node"], "lite/large, lite/customers" in each["reason"]) for each in record["stops"]] == [
        ("totals", True)
    ]

    sqlite.sql("CREATE TABLE other (a INT)")
    assert "a_report" not in tod("rm", "lite/other", "--yes").output
    assert "node totals in the flow a_report still names customers" in tod("mv", "lite/customers", "lite/people").output
    reading(tod, "back", "SELECT * FROM large", "lite/ORDERS")
    assert "cycle" in Library.load(project).broken_flows["back"]


def test_a_parameter_may_choose_a_querys_schema(tod, connect):
    connect("duckdb").sql(
        "CREATE SCHEMA north", "CREATE TABLE north.t AS SELECT 1 AS a", "CREATE TABLE t AS SELECT 2 AS a"
    )
    sink = {"type": "sink", "input": "both", "dataset": "workspace/both.csv", "mode": "replace"}
    both = source("db/${region}", query="FROM t UNION ALL FROM main.t ORDER BY a")
    tod.document("assets/flows/both.yaml", parameters={"region": "north"}, nodes={"both": both, "out": sink})
    tod("run", "both", "--param", "region=main")
    assert tod.rows("workspace/both.csv") == [[2], [2]]
    tod("run", "both")
    assert tod.rows("workspace/both.csv") == [[1], [2]]
    assert {start for start, end in upstream(tod, "workspace/both.csv") if end == "flow:both"} == {
        *("db/${region}/t", "db/main/t")
    }


def test_a_query_is_mirrored_by_comparing_and_brings_no_structure(tod, postgres):
    postgres.sql(*SHOP, "CREATE INDEX ON orders (amount)")
    query = "SELECT id, amount * 2 AS amount FROM orders"
    reading(
        tod,
        "twice",
        query,
        "pg/public/twice",
        "pg/public/orders",
        mode="mirror",
        key="id",
        structure="tables",
        changes="log",
    )
    assert "does more than copy" in " ".join(tod.only("run", "twice")["notices"])
    postgres.sql("DELETE FROM orders WHERE id > 2", "UPDATE orders SET amount = 1 WHERE id = 1")
    done = tod.only("run", "twice")
    assert (done["updated"], done["deleted"]) == (1, 3)
    assert postgres.sql("SELECT id, amount::text FROM twice ORDER BY 1") == [(1, "2.00"), (2, "8.50")]
    assert postgres.sql("SELECT count(*) FROM pg_indexes WHERE tablename = 'twice'") == [(1,)]


def test_a_viewer_sees_a_querys_lineage_and_none_of_its_values(tod, sqlite, client):
    sqlite.sql(*SHOP)
    reading(tod, "ann", "SELECT id FROM customers WHERE name = 'Ann'", "workspace/ann.csv")
    viewer = client("viewer")
    design = viewer.get("/api/flows/ann")
    graph = viewer.get("/api/lineage", params={"start": "workspace/ann.csv#id", "indirect": True})
    assert design.json()["document"]["nodes"]["source"]["query"] == HIDDEN
    assert "lite/customers#name" in graph.text and "Ann" not in graph.text
