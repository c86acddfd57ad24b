"""A project's health, and a dataset's from run to run."""

import os
import time

import pytest


@pytest.fixture
def orders(tod):
    def load(text, *options, status=0):
        tod.write("data/in.csv", text)
        return tod.json("run", "orders", *options, status=status)["targets"][0]

    rules = [{"range": "amount", "min": 0}, {"unique": "id"}]
    tod.flow(
        "orders",
        read={"type": "source", "dataset": "workspace/in.csv"},
        checked={"type": "validate", "input": "read", "rules": rules},
        out={
            "type": "sink",
            "input": "checked",
            "dataset": "workspace/out.parquet",
            "mode": "replace",
            "max_change": "50%",
        },
        bad={"type": "sink", "input": "checked.invalid", "dataset": "workspace/bad.csv", "mode": "replace"},
    )
    return load


def test_each_run_shows_its_rows_its_broken_rules_and_its_new_columns(tod, client, orders):
    orders("id,amount\n1,5\n2,6\n")
    orders("id,amount,note\n1,5.5,\n2,6,\n3,7,\n4,-1,x\n")
    assert "after 3 in the last load, a change of 66.7%" in orders("id,amount\n1,5\n", status=1)["error"]
    assert len(tod.rows("workspace/out.parquet")) == 3
    orders("id,amount\n1,5\n", "--force")

    found = client("reader").get("/api/quality", params={"address": "workspace/out.parquet", "limit": 3}).json()
    assert [
        (each["rows"], each["failures"]["checked__range_amount"], bool(each["error"])) for each in found["attempts"]
    ] == [
        (3, 1, False),
        (None, 0, True),
        (1, 0, False),
    ]
    assert [each["changes"] for each in found["attempts"]] == [
        ["amount went from BIGINT to DECIMAL(15,1)", "note is new, as VARCHAR"],
        [],
        ["note is gone", "amount went from DECIMAL(15,1) to BIGINT"],
    ]
    assert {each["invalid_rows"] for each in found["rules"]} == {"workspace/bad.csv"}
    assert "1 row broke: amount must be at least 0" in tod("runs", "workspace/out.parquet").stdout


def test_home_tells_what_failed_is_late_is_due_and_is_broken(tod, client, orders, monkeypatch):
    def health():
        found = client("viewer").get("/api/health").json()
        named = {part: [each["id"] for each in found[part]] for part in ("late", "due")}
        return {"failed": [each["name"] for each in found["failed"]], "broken": found["broken"], **named}

    for name in ("missed", "paused", "fresh"):
        tod.sequence(name, "orders", schedule={"cron": "0 2 * * *"})
    for name in ("missed", "paused"):
        os.utime(tod.root / f"assets/sequences/{name}.yaml", (0, time.time() - 2 * 86400))
    client().put("/api/sequences/paused/pause", json={"is_paused": True}).raise_for_status()
    tod.sequence("lost", "nothing")
    tod("run", "orders", status=1)
    assert health() == {
        "failed": ["orders"],
        "broken": ["sequence:lost"],
        "late": ["sequence:missed"],
        "due": ["sequence:fresh"],
    }

    tod.write("data/in.csv", "id,amount\n1,5\n")
    tod("run", tod.copy("other", "workspace/in.csv", "workspace/other.csv"))
    monkeypatch.setattr("tod_dagster.actions.health._RUNS", 1)
    assert health()["failed"] == ["orders"]
    tod("run", "missed")
    client().put("/api/sequences/paused/pause", json={"is_paused": False}).raise_for_status()
    after = health()
    assert (after["failed"], after["late"], len(after["due"])) == ([], [], 3)


def test_a_renamed_flow_is_still_held_to_its_last_load(tod, orders):
    orders("id,amount\n1,5\n")
    tod("rename", "flow:orders", "sales")
    tod.write("data/in.csv", "id,amount\n1,5\n2,6\n")
    assert "2 rows after 1" in tod.json("run", "sales", status=1)["targets"][0]["error"]
