"""With `engine: database`, rows that one database has and gets never leave it."""

import re
from decimal import Decimal
from pathlib import Path

import pytest

from tod_dagster.connections.postgresql.session import PostgresSession
from tod_dagster.connections.sql.warehouse import Warehouse
from tod_dagster.flows.writing import nodes as turns

ORDERS = "id,customer,amount\n1,10,1.50\n2,10,2.25\n3,20,4.00\n4,30,-1.00\n"
CUSTOMERS = "customer,region\n10,north\n20,south\n30,south\n"


@pytest.fixture(params=["postgresql", "snowflake"])
def warehouse(request, tod, connect):
    database = connect(request.param)
    tod.write("data/in/orders.csv", ORDERS)
    tod.write("data/in/customers.csv", CUSTOMERS)
    tod("migrate", "workspace/in", "--to", f"db{database.inside}", "--name", "loading")
    return database


@pytest.fixture
def taken(monkeypatch):
    """The columns of each result that has left a database."""
    names, read = [], Warehouse.read
    monkeypatch.setattr(Warehouse, "read", lambda *given: (names.append(given[1].schema.names), read(*given))[1])
    monkeypatch.setattr(turns, "pin_source", None)
    return names


def save(tod, name, **settings):
    tod.document(f"assets/flows/{name}.yaml", engine="database", **settings)
    return name


def totals(database, mode="replace", where="amount > 0", **sink):
    fold = str.upper if database.kind == "snowflake" else str
    return {
        "orders": {"type": "source", "dataset": database.address("orders")},
        "customers": {"type": "source", "dataset": database.address("customers")},
        "sold": {"type": "filter", "input": "orders", "where": where},
        "joined": {"type": "join", "left": "sold", "right": "customers", "keys": [fold("customer")]},
        "totals": {
            "type": "aggregate",
            "input": "joined",
            "by": [fold("region")],
            "measures": {"total": "sum(amount)"},
        },
        "out": {"type": "sink", "input": "totals", "dataset": database.address("totals"), "mode": mode, **sink},
    }


def test_each_mode_is_written_and_verified_there(tod, warehouse, taken):
    key, target = "REGION" if warehouse.kind == "snowflake" else "region", warehouse.address("totals")

    def run(*settings, **sink):
        outcome = tod.only("run", save(tod, "totals", nodes=totals(warehouse, *settings, **sink)))
        return outcome, tod.rows(target)

    outcome, rows = run()
    assert (outcome["verified"], rows) == (True, [["north", "3.75"], ["south", "4.00"]])
    outcome, rows = run("merge", "amount < 2", key=key)
    assert (outcome["updated"], rows) == (2, [["north", "1.50"], ["south", "-1.00"]])
    outcome, rows = run("mirror", "amount < 0", key=key)
    assert (outcome["deleted"], outcome["updated"], rows) == (1, 0, [["south", "-1.00"]])
    assert run("append", "id = 1")[1] == run("append", "id = 1")[1] == [["north", "1.50"], ["south", "-1.00"]]
    assert len(run("append", "id = 2")[1]) == 3
    assert taken == []
    assert {each["engine"] for each in tod.json("check")["placements"]} == {"database"}


def test_rows_that_several_statements_read_are_split_without_a_gap(tod, warehouse, taken):
    amount = "AMOUNT" if warehouse.kind == "snowflake" else "amount"
    nodes = {
        "orders": {"type": "source", "dataset": warehouse.address("orders")},
        "checked": {"type": "validate", "input": "orders", "rules": [{"range": amount, "min": 0}]},
        "good": {"type": "sink", "input": "checked", "dataset": warehouse.address("good"), "mode": "replace"},
        "bad": {"type": "sink", "input": "checked.invalid", "dataset": warehouse.address("bad"), "mode": "replace"},
    }
    with pytest.MonkeyPatch.context() as patch:
        send = turns.send_node
        late = "INSERT INTO orders VALUES (5, 10, -7)"
        late = late if warehouse.kind == "postgresql" else late.replace("orders", f"{warehouse.database}.PUBLIC.ORDERS")
        patch.setattr(turns, "send_node", lambda *given: (send(*given), warehouse.sql(late))[0])
        good, bad = tod.json("run", save(tod, "audit", nodes=nodes))["targets"]
    assert (good["rows"], bad["rows"]) == (3, 1)
    assert 'as with "-1.00"' in bad["notices"][0]
    assert taken == [["0"], [amount]]


@pytest.fixture
def pg(tod, connect):
    database = connect("postgresql")
    database.sql(
        "CREATE TABLE orders (id integer PRIMARY KEY, customer integer, amount numeric(9,2))",
        "INSERT INTO orders VALUES (1, 10, 1.5), (2, 10, 2.25), (3, 20, 4), (4, 30, -1)",
        "CREATE TABLE customers AS VALUES (10, 'north'), (20, 'south')",
        "ALTER TABLE customers RENAME column1 TO customer",
        "ALTER TABLE customers RENAME column2 TO region",
    )
    return database


def test_a_value_that_the_target_would_change_is_named(tod, pg, taken):
    pg.sql("CREATE TABLE totals (region text, total numeric(5,1))", "INSERT INTO totals VALUES ('old', 1)")
    error = tod.only("run", save(tod, "totals", nodes=totals(pg)), status=1)["error"]
    assert 'in column total (numeric(5,1)), "3.75" would become "3.8"' in error
    assert pg.sql("TABLE totals") == [("old", Decimal("1.0"))]
    assert pg.sql("SELECT relname FROM pg_class WHERE relpersistence = 't'") == taken == []


def test_a_count_is_no_leave_to_cut_or_round(tod, pg):
    for columns, value in (("region varchar(3), total numeric", "too long"), ("region text, total integer", "3.75")):
        pg.sql("DROP TABLE IF EXISTS totals", f"CREATE TABLE totals ({columns})")
        nodes = totals(pg, where="customer = 10", verify="count")
        assert value in tod.only("run", save(tod, "totals", nodes=nodes), status=1)["error"]


def test_a_mirror_without_a_key_leaves_the_rows_that_are_the_same(tod, pg):
    pg.sql("CREATE TABLE totals (region text, total numeric(9,2))", "INSERT INTO totals VALUES ('south', 4), ('x', 1)")
    outcome = tod.only("run", save(tod, "totals", nodes=totals(pg, "mirror")))
    assert (outcome["inserted"], outcome["deleted"]) == (1, 1)


def test_what_the_database_cannot_do_is_done_here_and_the_check_says_why(tod, pg):
    pg.sql("CREATE TABLE totals (region text, total text)")
    nodes = totals(pg) | {
        "turned": {"type": "prepare", "input": "totals", "steps": [{"formula": {"region": "reverse(region)"}}]},
        "file": {"type": "sink", "input": "turned", "dataset": "workspace/turned.csv", "mode": "replace"},
    }
    tod("run", save(tod, "totals", nodes=nodes))
    assert pg.sql("TABLE totals") == [("north", "3.75"), ("south", "4.00")]
    assert tod.rows("workspace/turned.csv") == [["htron", "3.75"], ["htuos", "4.00"]]
    lines = [" ".join(each.split()) for each in tod("check").stdout.splitlines()]
    assert "totals db All that it does is on the list." in lines
    assert "turned DuckDB reverse of VARCHAR is not on PostgreSQL's list." in lines
    assert "out DuckDB Column total is a DECIMAL(38,2), and its target a text." in lines
    traced = tod("trace", "db/public/totals", "--where", "region = 'north'").output
    assert "db/public/orders" in traced and "may go unseen" in traced


def test_a_source_that_could_change_between_statements_is_read_once(tod, pg):
    pg.sql("CREATE VIEW drawn AS SELECT * FROM orders WHERE random() < 2")
    pg.sql("CREATE VIEW plain AS SELECT id, amount + 1 AS amount FROM orders WHERE lower(id::text) <> ''")
    for view, engine in (("drawn", "duckdb"), ("plain", "database")):
        nodes = {
            "rows": {"type": "source", "dataset": f"db/public/{view}"},
            "checked": {"type": "validate", "input": "rows", "rules": [{"required": "id"}]},
            "out": {"type": "sink", "input": "checked", "dataset": "db/public/out", "mode": "replace"},
        }
        save(tod, "audit", nodes=nodes)
        assert [each["engine"] for each in tod.json("check")["placements"]] == [engine] * 3


def test_a_sources_own_sql_cannot_write(tod, pg):
    pg.sql("CREATE FUNCTION wipe() RETURNS boolean LANGUAGE sql AS 'DELETE FROM customers; SELECT true'")
    nodes = {
        "rows": {"type": "source", "dataset": "db/public/orders", "columns": ["id"], "where": "wipe()"},
        "out": {"type": "sink", "input": "rows", "dataset": "db/public/out", "mode": "replace"},
    }
    assert "read-only transaction" in tod.only("run", save(tod, "copy", nodes=nodes), status=1)["error"]
    assert len(pg.sql("TABLE customers")) == 2


def test_a_copy_keeps_every_type_and_spelling(tod, pg, taken, monkeypatch):
    pg.sql(
        "CREATE TYPE mood AS ENUM ('sad', 'fine')",
        "CREATE TABLE odd (n numeric, c char(3), m mood, j jsonb, d date, a text[], i interval, x numeric(3,1))",
        """INSERT INTO odd VALUES (1.50, 'a', 'sad', '{"a": 1.0}', 'infinity', '{a,NULL}', '1 mon', 'NaN')""",
        "INSERT INTO odd (n) VALUES (2)",
    )
    monkeypatch.setattr(PostgresSession, "stream", None)
    nodes = {
        "rows": {"type": "source", "dataset": "db/public/odd"},
        "out": {"type": "sink", "input": "rows", "dataset": "db/other/odd", "mode": "replace"},
    }
    tod("run", save(tod, "copy", nodes=nodes))
    assert pg.sql("SELECT odd::text FROM other.odd") == pg.sql("SELECT odd::text FROM odd")


def test_a_partition_replaces_only_its_own_rows(tod, pg, taken):
    nodes = {
        "rows": {"type": "source", "dataset": "db/public/orders"},
        "own": {"type": "filter", "input": "rows", "where": "customer::VARCHAR <= $partition"},
        "out": {"type": "sink", "input": "own", "dataset": "db/public/out", "mode": "replace"},
    }
    nodes["out"]["partition_column"] = "customer"
    save(tod, "each", nodes=nodes, partitions={"values": ["10", "20"]})
    tod("run", "each", "--partition", "10")
    assert 'has "10" in column customer, which is outside' in tod.error("run", "each", "--partition", "20")
    assert (pg.sql("SELECT id FROM out ORDER BY 1"), taken) == ([(1,), (2,)], [])


def test_a_spelling_that_the_database_might_read_otherwise_stops_the_run(tod, pg):
    pg.sql("UPDATE customers SET region = '1e3'")
    nodes = {
        "rows": {"type": "source", "dataset": "db/public/customers"},
        "typed": {"type": "prepare", "input": "rows", "steps": [{"cast": {"region": "INTEGER"}}]},
        "out": {"type": "sink", "input": "typed", "dataset": "db/public/out", "mode": "replace"},
    }
    error = tod.only("run", save(tod, "typed", nodes=nodes), status=1)["error"]
    assert 'Node typed: PostgreSQL is not known to cast to INTEGER "1e3" as DuckDB does' in error


def test_the_manual_shows_what_the_check_says(tod, connect):
    manual = (Path(__file__).parents[3] / "docs/engines.md").read_text(encoding="utf-8")
    flow, shown = re.findall(r"```\w+\n.*?\n(.*?)```", manual, re.DOTALL)
    connect("postgresql", "shop").sql(
        "CREATE TABLE orders (customer integer, amount numeric(9,2))",
        "CREATE TABLE customers (customer integer, region text)",
    )
    tod.write("assets/flows/totals.yaml", flow)
    assert shown.splitlines() == tod("check").stdout.splitlines()[1:]
