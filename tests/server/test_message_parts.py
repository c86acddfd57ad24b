"""Beside each message the API has its parts, whichever way it came."""

import re
from datetime import UTC, datetime
from uuid import uuid4

from tod_dagster.orchestration.execution.background_runs import Ticket
from tod_dagster.project.messages import Option, parts_of
from tod_dagster.server.errors import WITHHELD
from tod_dagster.server.openapi import for_the_app


def remedies(parts):
    return [
        (each["kind"], *filter(None, map(each.get, ("name", "value", "arguments", "node", "setting"))))
        for each in parts
        if not isinstance(each, str)
    ]


def last_run(client, name):
    return client.get(f"/api/runs/{client.get('/api/runs', params={'name': name}).json()[0]['id']}").json()


def test_no_message_lacks_its_parts():
    """Make its field `Said`, in a class `WithParts`."""
    plain = {
        f"{name}.{field}"
        for name, schema in for_the_app()["components"]["schemas"].items()
        for field, shape in schema.get("properties", {}).items()
        if re.search("(error|notice|note|(?<!de)fault|reason|remark|message)s?$", field)
        and "'string'" in str(shape)
        and "enum" not in shape
    }
    assert plain == set()


def test_a_request_and_what_is_remembered_of_a_dataset(tod, client):
    reader = client("reader")
    refused = reader.post("/api/data/preview", params={"address": "workspace/--force `tod ls`"}, json={}).json()
    assert refused["error"].endswith(" does not exist. See what is there with `tod ls workspace`.")
    assert refused["error_parts"][0] == "workspace/--force `tod ls` does not exist. See what is there with "
    assert remedies(refused["error_parts"]) == [("command", "ls", ["workspace"])]

    tod.write("data/ragged.csv", "a,b\n" + "1,2\n" * 20 + "1,2,3\n1,2\n")
    for _ in ("described", "remembered"):
        known = reader.get("/api/catalog/dataset", params={"address": "workspace/ragged.csv"}).json()
        assert remedies(known["error_parts"])[:2] == [("option", "upload --repair"), ("setting", "lenient")]
    withheld = client("viewer").get("/api/catalog/dataset", params={"address": "workspace/ragged.csv"}).json()
    assert withheld["error_parts"] == [WITHHELD]


def test_a_run_keeps_them_in_dagster(tod, client):
    tod.write("data/a.csv", "1,2\n3,4\n")
    tod.copy("load", "workspace/a.csv", "workspace/b.csv", mode="append")
    tod("run", "load")
    (printed,) = tod.json("run", "load")["targets"]
    (target,) = last_run(client("reader"), "load")["targets"]
    assert target["notices"] == printed["notices"]
    assert {*(each for parts in target["notices_parts"] for each in remedies(parts))} == {
        ("option", "run --force"),
        ("setting", "header"),
    }
    assert last_run(client("viewer"), "load")["targets"][0]["notices_parts"] == [[WITHHELD]]

    tod.write("data/c.csv", "code\n--force\n")
    tod.flow(
        "cast",
        read={"type": "source", "dataset": "workspace/c.csv"},
        tidy={"type": "prepare", "input": "read", "steps": [{"cast": {"code": "INTEGER"}}]},
        out={"type": "sink", "input": "tidy", "dataset": "workspace/d.csv", "mode": "replace"},
    )
    tod("run", "cast", status=1)
    state = last_run(client("reader"), "cast")
    failed = next(each for each in state["nodes"] if each["node"] == "tidy")
    assert failed["error"].startswith("assets/flows/cast.yaml, node tidy: steps.0.cast: ")
    for parts in (failed["error_parts"], state["targets"][0]["error_parts"]):
        assert remedies(parts) == [("place", "tidy", "steps.0.cast"), ("setting", "on_error")]


def test_a_run_that_is_refused_leaves_them_with_its_ticket(tod):
    tod.write("data/a.csv", "id\n1\n")
    tod.copy("load", "workspace/a.csv", "workspace/b.csv")
    (folder := tod.root / ".tod/tickets" / str(uuid4())).mkdir(parents=True)
    printed = tod("run", "load", "--failed", "--json", "--run-id", folder.name, status=1)
    (folder / "output").write_text(printed.stdout)
    (folder / "errors").write_text(printed.stderr)
    _, error = Ticket(folder, "load", [], datetime.now(UTC), 0).last_words()
    assert Option("run --failed") in parts_of(error)


def test_a_plan_advises_an_option_with_its_value(tod, client):
    tod.write("data/in/a.csv", "id\n1\n")
    asked = {"sources": ["workspace/in"], "to": "workspace/out", "exclude": ["--mode"]}
    plan = client("editor").post("/api/migrations/plan", json=asked).json()
    assert plan["notices"] == ["--exclude --mode matches nothing."]
    assert plan["notices_parts"][0][1:] == [" --mode matches nothing."]
    refused = client("editor").post("/api/migrations/plan", json=asked | {"keys": ["id"], "mode": "append"}).json()
    assert remedies(refused["error_parts"]) == [("option", "migrate --key"), ("option", "migrate --mode", "merge")]
