"""Every route, whoever added it, asked about all that belongs to a connection on which the account has less right."""

import json
import re
from functools import cache
from urllib.parse import quote

import pytest
from fastapi import APIRouter

from tests.served import PASSWORD
from tod_dagster.project.accounts import Accounts
from tod_dagster.project.folder import Project
from tod_dagster.project.saving import digest
from tod_dagster.server import app
from tod_dagster.server.security.access import Viewer, declared_roles

VALUE, NAME = "canary-7731", "zebra"
"""Each value of the vault has the one, and each name the other."""
FILE = "zebra_vault/zebra_pay.csv"


@pytest.fixture
def subjects(tod, client):
    """Fills a vault, which lies inside the workspace, and gives what a request could call its parts."""
    rows = f"id,zebra_wage\n1,{VALUE}\n"
    for name in ("zebra_pay", "zebra_gone"):
        tod.write(f"data/zebra_dir/{name}.csv", rows)
    tod.write("data/open.csv", "id\n1\n")
    tod("connect", "zebra_vault", "data/zebra_dir")
    tod("configure", FILE, "--description", "zebra")
    tod("repository", "create", "zebra_staff", FILE, "--field", "id=exact")
    tod.copy("zebra_export", FILE, "workspace/ids.csv", read={"columns": ["id"]})
    tod.copy("zebra_misfit", FILE, "zebra_vault/zebra_out.csv", read={"where": "CAST(zebra_wage AS INT) > 0"})
    tod.copy("zebra_old", FILE, "zebra_vault/zebra_old.csv")
    tod.document("assets/terms/wage.yaml", columns=[f"{FILE}#zebra_wage", "workspace/open.csv#id"])
    tod.sequence("zebra_nightly", "zebra_export", "zebra_misfit", schedule={"cron": "0 0 1 1 *"})
    tod("refresh")
    run = tod.json("run", "zebra_nightly", status=1)
    assert VALUE in json.dumps(run)
    tod("lineage", "workspace/ids.csv", "--save", "zebra_graph")
    tod("rm", "zebra_vault/zebra_gone.csv")
    admin = client()
    old = admin.delete("/api/flows/zebra_old", params={"version": version_of(tod, "zebra_old")}).json()["id"]
    return [
        *("zebra_vault", FILE, "workspace/zebra_dir", "workspace/zebra_dir/zebra_pay.csv"),
        *("zebra_export", "zebra_nightly", "zebra_staff", "zebra_graph", "wage"),
        *(run["run_id"], old, admin.get("/api/trash").json()[0]["id"]),
    ]


def version_of(tod, name):
    return next((digest(file.read_bytes()) for file in (tod.root / "assets").glob(f"*/{name}.*")), None)


def example(schema, described, text, version):
    """A value of this JSON Schema, with the text wherever one fits."""
    if "$ref" in schema:
        return example(described["components"]["schemas"][schema["$ref"].rpartition("/")[2]], described, text, version)
    if "anyOf" in schema:
        return example(schema["anyOf"][0], described, text, version)
    if "enum" in schema:
        return next((each for each in schema["enum"] if each == KINDS.get(text)), schema["enum"][0])
    if "properties" in schema:
        wanted = {*schema.get("required", ()), *NAMING} & schema["properties"].keys()
        body = {key: example(schema["properties"][key], described, text, version) for key in wanted}
        return body | ({"version": version or ""} if "version" in body else {})
    if schema.get("type") == "array":
        return [example(schema["items"], described, text, version)]
    return {"object": {}, "boolean": True, "integer": 1}.get(schema.get("type"), text)


KINDS = {"zebra_nightly": "sequence", "zebra_staff": "repository", "wage": "term"}
NAMING = ("address", "left", "right")
"""The optional parameters that are worth giving."""


@cache
def described_routes(*_routers):
    api = app.api()
    return api.openapi(), list(declared_roles(api))


def walk(tod, visitor, texts, methods=("GET", "POST", "PUT", "PATCH", "DELETE")):
    """Each request that a route below the admins' takes about each text, with its answer."""
    asked, (described, routes) = set(), described_routes(*map(id, app.ROUTERS))
    for route, role in routes:
        if role in ("admin", "anyone") or re.search("/session$|/tokens", route.path):
            continue
        for method, operation in described["paths"].get(route.path_format, {}).items():
            if method.upper() not in set(route.methods) & set(methods):
                continue
            for text in ("", *texts):
                version, given = version_of(tod, quote(text, safe="") or "-"), {"path": {}, "query": {}}
                for each in operation.get("parameters", ()):
                    if each.get("required") or each["name"] in NAMING:
                        fixed = {"version": version, "to": "workspace/taken" if "/" in text else "taken"}
                        value = example(each["schema"], described, text, version)
                        given[each["in"]][each["name"]] = fixed.get(each["name"], value)
                if any("/" in each or not each for each in given["path"].values()):
                    continue
                schema = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")
                body, url = (
                    schema and example(schema, described, text, version),
                    route.path_format.format(**given["path"]),
                )
                if (request := repr((method, url, given["query"], body))) not in asked:
                    asked.add(request)
                    yield request, text, visitor.request(method, url, params=given["query"], json=body)


def leaks(answers, *secrets):
    """An answer may repeat what it was asked."""
    found = []
    for request, text, answer in answers:
        told = answer.text
        for part in re.findall(r"\w+", text):
            told = told.replace(part, "")
        if answer.status_code == 500 or any(each in told for each in secrets):
            found.append(f"{request}: {answer.text[:300]}")
    return found


def protected(tod):
    kept = ("assets", "resources", "data/zebra_dir", ".tod/trash", ".tod/deleted", ".tod/tickets")
    return {file: file.read_bytes() for each in kept for file in (tod.root / each).rglob("*") if file.is_file()}


def restricted(tod, client, role):
    Accounts(Project.at(tod.root)).add(role, "editor", PASSWORD, {"zebra_vault": role})
    return client(role)


def test_no_route_shows_or_changes_more_than_the_role_on_a_connection_allows(tod, client, subjects):
    before = protected(tod)
    answers = list(walk(tod, restricted(tod, client, "none"), subjects))
    assert leaks(answers, VALUE, NAME) == []
    # What asks about nothing in particular leaves the vault out, and is not refused for it.
    general = [(request, answer) for request, _, answer in answers if re.fullmatch(r"\('get', .*, {}, None\)", request)]
    assert [request for request, answer in general if answer.status_code == 403 and "wage" not in request] == []
    near = [
        "zebra_vaul",
        "zebra_expor",
        "workspace/zebra_di",
        "workspace/**/*.csv",
        "workspace/ids.csv",
        "workspace",
        "z",
    ]
    assert leaks(walk(tod, client("none"), near, ["GET"]), VALUE, NAME) == []
    row = client("none").post("/api/lineage/row?address=workspace/ids.csv", json={"values": {"id": 1}})
    assert row.status_code == 200
    assert NAME not in row.text
    assert protected(tod).items() >= before.items()
    own = [FILE, "workspace/zebra_dir/zebra_pay.csv", "zebra_misfit", "zebra_nightly", "zebra_staff", *subjects[-3:]]
    assert leaks(walk(tod, restricted(tod, client, "viewer"), own, ["GET", "POST"]), VALUE) == []
    assert leaks(walk(tod, restricted(tod, client, "reader"), own, ["POST", "PUT", "PATCH", "DELETE"])) == []
    after = protected(tod)
    assert [str(each) for each in before if after.get(each) != before[each]] == []
    assert not (tod.root / ".tod/tickets").exists()
    assert {each for each in after if "zebra_dir" in each.parts} == {
        each for each in before if "zebra_dir" in each.parts
    }


def test_the_walk_finds_a_route_that_goes_round_the_rights(tod, client, monkeypatch):
    router = APIRouter()
    monkeypatch.setattr(app, "ROUTERS", [app.ROUTERS[0], router])

    @router.get("/careful")
    def careful(visit: Viewer):
        return visit.project.names("flow")

    @router.get("/careless")
    def careless(visit: Viewer):
        return visit.project.whole.names("flow")

    tod("connect", "zebra_vault", "vault")
    tod.copy("zebra_export", FILE, "workspace/ids.csv")
    (found,) = leaks(walk(tod, restricted(tod, client, "none"), []), NAME)
    assert "/api/careless" in found
