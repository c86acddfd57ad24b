"""Tables that foreign keys link are published all or none."""

import json
import signal
from pathlib import Path

import pytest

from tests.flows.writing.linked import LINKED, ROWS, SHOP, UNCHECKED, contents, migrate, outcomes, statuses
from tod_dagster.connections.sql.groups.publication import Together

KILLED = Path(__file__).parents[2] / "connections/killed.py"
SWAP = (
    "UPDATE customers SET email = 'z@x' WHERE id = 1",
    "UPDATE customers SET email = 'a@x', changed = 1 WHERE id = 2",
    "UPDATE customers SET email = 'b@x', changed = 1 WHERE id = 1",
)
REUSE = ("DELETE FROM customers WHERE id = 3", "INSERT INTO customers VALUES (4, 'c@x', 1)")
GROWTH = (
    "INSERT INTO customers VALUES (5, 'e@x', 1)",
    "INSERT INTO orders VALUES (50, 5, 1)",
    "INSERT INTO items VALUES (500, 50, 1)",
)
SHRINKAGE = ("DELETE FROM items WHERE id = 200", "DELETE FROM orders WHERE id = 20")
MODES = {
    "replace": ("--mode", "replace"),
    "merge": ("--mode", "merge"),
    "cursor": ("--mode", "merge", "--cursor", "changed"),
}


@pytest.fixture
def shop(pair, kind):
    source, target = pair(kind, *SHOP)
    source.sql(*ROWS)
    return source, target


@pytest.mark.parametrize("flags", [MODES["replace"], (*MODES["cursor"], "--full-refresh")])
def test_a_nightly_copy_follows_inserts_deletes_swaps_and_reuse(tod, shop, flags):
    source, target = shop
    for changes in ((), GROWTH, (*SHRINKAGE, *SWAP, *REUSE)):
        source.sql("SELECT 1", *changes)
        assert all(each["verified"] for each in migrate(tod, source, target, *flags).values())
        assert contents(target) == contents(source)


@pytest.mark.parametrize("kind", ["mysql"])
def test_a_full_text_index_follows_a_delete_and_a_swap(tod, shop):
    source, target = shop
    for each in shop:
        each.sql("ALTER TABLE customers ADD about text AFTER changed", "ALTER TABLE customers ADD FULLTEXT (about)")
    source.sql("UPDATE customers SET about = 'earlier'", "INSERT INTO customers VALUES (0, 'o@x', 0, 'earlier')")
    migrate(tod, source, target)
    source.sql("DELETE FROM customers WHERE id = 0", "UPDATE customers SET about = 'later' WHERE id < 3", *SWAP)
    migrate(tod, source, target)
    search = "SELECT id FROM customers WHERE MATCH (about) AGAINST ('{}') ORDER BY id"
    assert [list(target.sql(search.format(word))) for word in ("earlier", "later")] == [[(3,)], [(1,), (2,)]]


@pytest.mark.parametrize("mode", ["merge", "cursor"])
def test_a_merge_applies_swaps_and_keeps_the_row_that_gives_way(tod, shop, mode):
    source, target = shop
    source.sql("UPDATE customers SET changed = 1 WHERE id = 1")
    migrate(tod, source, target, *MODES[mode])
    source.sql(*SWAP, *REUSE)
    (notice,) = migrate(tod, source, target, *MODES[mode])["customers"]["notices"]
    assert contents(target) == contents(source)
    (kept,) = tod.root.glob(".tod/displaced/*")
    assert kept.name in notice
    assert {name: str(value) for name, value in json.loads(kept.read_text()).items()} == {
        "id": "3",
        "email": "c@x",
        "changed": "0",
    }


@pytest.mark.parametrize("mode", ["replace", "merge"])
def test_a_row_gets_another_identity(tod, pair, mode):
    source, target = pair(
        "postgresql",
        "CREATE TABLE users (email text PRIMARY KEY, id int GENERATED ALWAYS AS IDENTITY UNIQUE)",
        "CREATE TABLE posts (id int PRIMARY KEY, author int REFERENCES users (id) ON DELETE CASCADE)",
    )
    for number in (1, 2):
        source.sql("DELETE FROM users", "INSERT INTO users VALUES ('a@x')", f"INSERT INTO posts VALUES (1, {number})")
        migrate(tod, source, target, *MODES[mode])
        assert contents(target, ("users", "posts")) == {"users": [("a@x", number)], "posts": [(1, number)]}


def test_a_foreign_key_may_be_computed_but_a_merges_key_may_not(tod, pair, kind):
    source, target = pair(
        kind,
        "CREATE TABLE kinds (id int PRIMARY KEY)",
        """CREATE TABLE things (id int PRIMARY KEY, n int, kind int GENERATED ALWAYS AS (n + 1) STORED,
           FOREIGN KEY (kind) REFERENCES kinds (id))""",
    )
    for n in (1, 2):
        source.sql("DELETE FROM things", "DELETE FROM kinds", f"INSERT INTO kinds VALUES ({n + 1})")
        source.sql(f"INSERT INTO things (id, n) VALUES (1, {n})")
        migrate(tod, source, target)
        assert contents(target, ("kinds", "things")) == {"kinds": [(n + 1,)], "things": [(1, n, n + 1)]}
    flow = tod.copy("by_kind", source.address("things"), target.address("things"), "merge", key=["kind"])
    assert "computes kind, so a merge cannot find rows by it" in tod.only("run", flow, status=1)["error"]


def test_no_row_gives_way_to_a_file_which_may_hold_only_the_news(tod, shop):
    source, target = shop
    migrate(tod, source, target)
    flow = tod.copy("news", tod.parquet("news", id=[4], email=["c@x"]), target.address("customers"), "merge")
    assert 'with id "3" has a email that the source gives to another row' in tod.only("run", flow, status=1)["error"]
    assert contents(target) == contents(source)


def test_a_value_that_the_source_really_has_twice_is_refused(tod, shop):
    source, target = shop
    migrate(tod, source, target)
    flow = tod.copy("twice", tod.parquet("t", id=[1, 2, 3], email=["b@x", "b@x", "c@x"]), target.address("customers"))
    assert "break a rule" in tod.only("run", flow, status=1)["error"]
    assert contents(target) == contents(source)


def test_an_append_is_published_together_and_a_repeat_is_left_out(tod, shop):
    source, target = shop
    migrate(tod, source, target, "--mode", "append")
    source.sql("DELETE FROM items", "INSERT INTO items VALUES (300, 10, 0)")
    assert statuses(migrate(tod, source, target, "--mode", "append", "--exclude", "notes")) == {
        "customers": "skipped",
        "orders": "skipped",
        "items": "ok",
    }
    assert target.sql("SELECT count(*) FROM items") == [(3,)]


@pytest.mark.parametrize("workers", [1, 2])
def test_one_failure_holds_back_its_group_alone_and_the_rest_redoes_all_of_it(tod, shop, workers):
    source, target = shop
    migrate(tod, source, target)
    old = contents(target, LINKED)
    source.sql(*GROWTH, "INSERT INTO notes VALUES (2, 0)")
    file = tod.root / "assets/flows/all__items.yaml"
    file.write_text((plain := file.read_text()) + "    min_rows: 9\n")
    targets = outcomes(tod.json("run", "all", "--workers", workers, status=1))
    assert statuses(targets) == {"customers": "skipped", "orders": "skipped", "items": "failed", "notes": "ok"}
    assert f"link it to {target.address('items')}" in targets["orders"]["error"]
    assert contents(target) == old | contents(source, ["notes"])
    file.write_text(plain)
    assert statuses(outcomes(tod.json("run", "all", "--failed"))) == dict.fromkeys(LINKED, "ok")
    assert contents(target) == contents(source)


def test_an_orphan_in_the_source_is_refused_by_name(tod, shop, kind):
    source, target = shop
    source.sql(UNCHECKED[kind], "INSERT INTO items VALUES (900, 90, 0)")
    error = migrate(tod, source, target, status=1)["items"]["error"]
    assert "of_order" in error
    assert "90" in error
    assert not any(contents(target, LINKED).values())


def test_nothing_cascades_outside_the_group(tod, shop):
    source, target = shop
    migrate(tod, source, target)
    source.sql(*SWAP)
    migrate(tod, source, target, "--exclude", "items", "--exclude", "orders")
    assert contents(target) == contents(source)
    old = contents(target)
    source.sql(*SHRINKAGE, "DELETE FROM customers WHERE id = 2")
    error = migrate(tod, source, target, status=1)["customers"]["error"]
    assert 'orders would have customer "2"' in error
    assert contents(target) == old


def test_nor_into_the_rows_that_a_merge_keeps(tod, shop):
    source, target = shop
    migrate(tod, source, target)
    old = contents(target)
    source.sql(*SHRINKAGE, "DELETE FROM customers WHERE id = 2")
    error = migrate(tod, source, target, "--cursor", "orders=changed", status=1)["customers"]["error"]
    assert "Its mode keeps the rows" in error
    assert contents(target) == old


def test_readers_see_the_old_rows_until_all_are_new(tod, shop, monkeypatch):
    source, target = shop
    migrate(tod, source, target, "--exclude", "notes")
    old, seen = contents(target, LINKED), []
    source.sql(*GROWTH, *SHRINKAGE, *SWAP)
    publish = Together.publish
    monkeypatch.setattr(Together, "publish", lambda self: (seen.append(contents(target, LINKED)), publish(self)))
    migrate(tod, source, target)
    assert seen == [old]


def test_a_kill_leaves_all_tables_old_or_all_new(tod, shop):
    source, target = shop
    migrate(tod, source, target, "--exclude", "notes", "--triggers", "skip")
    old = contents(target, LINKED)
    source.sql(*GROWTH, *SHRINKAGE, *SWAP)
    for moment in ("staging", "applying", "verifying", "publishing"):
        tod.shell("python", KILLED, moment, "run", "all", status=-signal.SIGKILL)
        assert contents(target, LINKED) in ([old, contents(source, LINKED)] if moment == "publishing" else [old])
    assert statuses(outcomes(tod.json("run", "all", "--failed"))) == dict.fromkeys(LINKED, "ok")
    assert contents(target, LINKED) == contents(source, LINKED)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_flow_that_the_user_extended_stays_in_its_group(tod, pair, workers):
    source, target = pair("postgresql", *SHOP)
    source.sql(*ROWS)
    migrate(tod, source, target)
    tod.flow(
        "all__orders",
        source={"type": "source", "dataset": source.address("orders")},
        kept={"type": "filter", "input": "source", "where": "id < 90"},
        target={"type": "sink", "input": "kept", "dataset": target.address("orders"), "mode": "replace"},
    )
    source.sql(*GROWTH, *SHRINKAGE, "DELETE FROM customers WHERE id = 2", "INSERT INTO orders VALUES (90, 1, 0)")
    assert set(statuses(outcomes(tod.json("run", "all", "--workers", workers))).values()) == {"ok"}
    source.sql("DELETE FROM orders WHERE id = 90")
    assert contents(target) == contents(source)


def test_the_sinks_of_one_flow_are_a_group_too(tod, pair):
    _, target = pair("sqlite", *SHOP)
    for ids in ([1, 2], [3]):
        nodes = {}
        for name, rows in {"orders": {"customer": ids}, "customers": {"email": list(map(str, ids))}}.items():
            nodes[name] = {"type": "source", "dataset": tod.parquet(name, id=ids, **rows)}
            nodes[f"to {name}"] = {"type": "sink", "input": name, "dataset": target.address(name), "mode": "replace"}
        tod("run", tod.flow("both", **nodes))
    assert target.sql("SELECT o.id, c.id FROM orders o, customers c") == [(3, 3)]


def test_a_late_surprise_in_one_file_of_a_group(tod, pair, kind):
    _, target = pair(
        kind,
        "CREATE TABLE a (id int PRIMARY KEY)",
        "CREATE TABLE b (id int PRIMARY KEY, a int, n decimal(9,1), FOREIGN KEY (a) REFERENCES a (id))",
    )
    tod.write("data/a.csv", "id\n1\n")
    tod.write("data/b.csv", "id,a,n\n" + "".join(f"{id},1,2\n" for id in range(30_000)) + "-1,1,2.5\n")
    tod("migrate", "workspace", "--to", target.home, "--mode", "replace")
    assert float(target.sql("SELECT sum(n) FROM b")[0][0]) == 60_002.5


def test_a_view_whose_target_is_a_view_is_left_alone(tod, pair, kind):
    source, target = pair(kind, *SHOP, "CREATE VIEW mails AS SELECT email FROM customers")
    for flags in (["--dry-run"], []):
        mails = migrate(tod, source, target, *flags)["mails"]
        assert (mails["status"], mails["error"]) == ("skipped", None)
        assert mails["notices"] == ["Left alone, as it is a view in the target."]


@pytest.mark.parametrize(("kind", "text"), [("mysql", "varchar(5)"), ("sqlite", "text COLLATE NOCASE")])
def test_a_replace_respells_a_key_that_ignores_case(tod, pair, kind, text):
    source, target = pair(
        kind, f"CREATE TABLE a (k {text} PRIMARY KEY)", f"CREATE TABLE b (k {text}, FOREIGN KEY (k) REFERENCES a (k))"
    )
    for key in "xX":
        source.sql("DELETE FROM b", "DELETE FROM a", f"INSERT INTO a VALUES ('{key}')", "INSERT INTO b VALUES ('x')")
        migrate(tod, source, target)
    assert contents(target, "ab") == {"a": [("X",)], "b": [("x",)]}
