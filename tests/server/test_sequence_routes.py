"""Sequences and migrations through the API."""

import psycopg
import pytest

WRITTEN = """\
# Runs before the office opens.
steps:
  - a  # the slow one
  # Needs the VPN.
  - b
schedule: {cron: "0 2 * * *", timezone: UTC}  # agreed with Ana
"""


@pytest.fixture
def editor(tod, client):
    for name in "abc":
        tod.copy(name, tod.parquet(name, id=[1]), f"workspace/out/{name}.parquet")
    tod.write("assets/sequences/early.yaml", WRITTEN)
    return client("editor")


def save(editor, name, **edits):
    seen = editor.get("/api/sequences/early").json()
    version = seen["version"] if name == "early" else None
    return editor.put(f"/api/sequences/{name}", json={"settings": seen["settings"] | edits, "version": version})


def test_comments_follow_their_steps(tod, editor):
    save(editor, "early", steps=["c", "b", "a"]).raise_for_status()
    assert (tod.root / "assets/sequences/early.yaml").read_text() == WRITTEN.replace(
        "  - a  # the slow one\n  # Needs the VPN.\n  - b\n",
        "  - c\n  # Needs the VPN.\n  - b\n  - a  # the slow one\n",
    )


def test_what_could_not_run_is_not_saved(tod, editor):
    for name, edits, refusal in [
        ("early", {"steps": ["early"]}, "it holds itself"),
        ("early", {"steps": ["z"]}, "neither a flow nor a sequence"),
        ("early", {"steps": []}, "steps"),
        ("early", {"schedule": {"cron": "often", "timezone": "UTC"}}, "is not a schedule"),
        ("early", {"schedule": {"cron": "0 2 * * *", "timezone": "Mars"}}, "is not a time zone"),
        ("a", {}, "A flow is already named a"),
        ("a b", {}, "cannot name a sequence"),
    ]:
        assert refusal in save(editor, name, **edits).json()["error"]
    assert [each.read_text() for each in (tod.root / "assets/sequences").glob("*.yaml")] == [WRITTEN]


def test_a_pause_goes_to_the_trash_with_its_sequence(tod, editor, client):
    def is_paused():
        return client("viewer").get("/api/sequences").json()[0]["is_paused"]

    for wanted in (True, False, True):
        editor.put("/api/sequences/early/pause", json={"is_paused": wanted}).raise_for_status()
        assert is_paused() == wanted
    save(editor, "outer", steps=["early"]).raise_for_status()
    assert "early is a step of outer" in editor.delete("/api/sequences/early").json()["error"]
    editor.delete("/api/sequences/outer").raise_for_status()
    editor.post(f"/api/trash/documents/{editor.delete('/api/sequences/early').json()['id']}/restore")
    assert is_paused()
    editor.delete("/api/sequences/early").raise_for_status()
    tod.write("assets/sequences/early.yaml", WRITTEN)
    assert not is_paused()


def test_a_plan_writes_nothing_and_a_migration_keeps_what_it_remembers(tod, editor, client):
    order = {"sources": ["workspace/a.parquet"], "to": "workspace/copies", "format": "csv"}
    plan = editor.post("/api/migrations/plan", json=order).json()
    (copy,) = plan["copies"]
    assert (copy["target"], copy["columns"][0]["source_type"]) == ("workspace/copies/a.csv", "BIGINT")
    assert len(editor.get("/api/sequences").json()) == 1
    assert client("viewer").post("/api/migrations/plan", json=order).status_code == 403
    for bad in ({"sources": []}, {"to": ""}, {"to": "nowhere"}, {"to": "workspace/../.."}, {"format": "doc"}):
        assert editor.post("/api/migrations/plan", json=order | bad).status_code in (400, 404, 422)
    taken = order | {"format": None, "to": "workspace", "target_name": "b"}
    assert "already exists" in editor.post("/api/migrations/plan", json=taken).json()["error"]

    assert editor.post("/api/migrations?run=false", json=order).json() == {"name": plan["name"], "run_id": None}
    seen = editor.get(url := f"/api/sequences/{plan['name']}").json()
    edited = {"settings": seen["settings"] | {"on_failure": "stop"}, "version": seen["version"]}
    assert editor.put(url, json=edited).json() == {"version": editor.get(url).json()["version"]}
    assert editor.put(url, json=edited).status_code == 409
    again = editor.post("/api/migrations/plan", json=order | {"format": None}).json()
    assert (again["remembered"]["format"], again["copies"][0]["target"]) == ("csv", copy["target"])


def test_a_long_plan_is_sketched_before_its_sources_are_read(tod, editor, monkeypatch):
    monkeypatch.setattr("tod_dagster.server.routes.migrations._READ_AT_ONCE", 2)

    def planned(sources, **query):
        plan = editor.post("/api/migrations/plan", params=query, json={"sources": [sources], "to": "workspace/x"})
        return plan.json()["is_sketch"], [len(copy["columns"]) for copy in plan.json()["copies"]]

    assert planned("workspace/*.parquet", may_sketch=True) == (True, [0, 0, 0])
    assert planned("workspace/*.parquet") == (False, [1, 1, 1])
    assert planned("workspace/a.parquet", may_sketch=True) == (False, [1])


def test_a_migration_is_named_after_the_real_names_and_its_flows_are_listed_last(editor):
    order = {"sources": ["workspace/a.parquet"], "to": "workspace/lot %231"}
    assert editor.post("/api/migrations?run=false", json=order | {"name": "an_import"}).is_success
    seen = editor.get(url := "/api/sequences/an_import").json()
    settings = seen["settings"] | {"steps": ["an_import__a", "b"]}
    editor.put(url, json={"settings": settings, "version": seen["version"]}).raise_for_status()
    assert [each["name"] for each in editor.get("/api/flows").json()] == ["a", "b", "c", "an_import__a"]
    assert editor.get("/api/steps").json()[-1]["name"] == "an_import__a"
    plan = editor.post("/api/migrations/plan", json=order | {"to": "workspace/lot %232"}).json()
    assert plan["name"] == "workspace_a_parquet_to_lot_2"


def test_a_plan_logs_in_at_most_once_for_each_further_table(editor, postgres, monkeypatch):
    postgres.sql(*(f"CREATE TABLE {name} (id integer)" for name in ("t1", "t2", "u1", "u2", "u3", "u4")))
    logins, connect = [], psycopg.connect
    monkeypatch.setattr(psycopg, "connect", lambda *args, **named: logins.append(1) or connect(*args, **named))

    def logins_for(tables):
        logins.clear()
        editor.post("/api/migrations/plan", json={"sources": [f"pg/public/{tables}"], "to": "pg/x"}).raise_for_status()
        return len(logins)

    assert 0 < logins_for("u*") <= logins_for("t*") + 2


def test_a_migration_is_changed_in_its_target_its_name_and_its_schedule(tod, client, connect):
    editor, system = client("editor"), connect("sqlite")
    order = {"sources": [tod.parquet("a", id=[1])], "name": "move"}

    def changed(**changes):
        editor.post("/api/migrations?run=false", json=order | changes).raise_for_status()
        return editor.get("/api/flows").json()[0]["writes"], editor.get("/api/sequences/move").json()["is_paused"]

    assert changed(to="workspace/out", format="csv", target_name="b", schedule="0 1 * * *") == (
        ["workspace/out/b.csv"],
        False,
    )
    editor.put("/api/sequences/move/pause", json={"is_paused": True}).raise_for_status()
    order["to"] = system.address("a").rpartition("/")[0]
    assert changed() == ([system.address("b")], True)
    assert changed(target_name="", schedule="0 2 * * *") == ([system.address("a")], False)
    empty = editor.post("/api/migrations/plan", json=order | {"schedule": "", "timezone": "UTC"})
    assert empty.json()["error"].startswith("The cron expression is empty.")
