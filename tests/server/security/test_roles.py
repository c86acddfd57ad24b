"""Every route of the app, whoever added it, with every role and with none."""

import re

import pytest
from fastapi import APIRouter
from starlette.websockets import WebSocketDisconnect

from tests.served import PASSWORD
from tod_dagster.project.accounts import ROLES
from tod_dagster.project.errors import NotFound, TodError, TransientError
from tod_dagster.server import app
from tod_dagster.server.security.access import Viewer, declared_roles
from tod_dagster.server.security.gate import OPEN

VALUE = "canary-7731"


def routes():
    return [
        (method, route.path, role) for route, role in declared_roles(app.api()) for method in route.methods or ["GET"]
    ]


def filled(path, text):
    return re.sub(r"\{.*?\}", text, path)


@pytest.fixture
def extra(monkeypatch):
    router = APIRouter()
    monkeypatch.setattr(app, "ROUTERS", [*app.ROUTERS, router])
    return router


def test_only_signing_in_is_open():
    assert {(method, path) for method, path, role in routes() if role == "anyone"} == OPEN


@pytest.mark.parametrize("role", [None, *ROLES])
def test_each_route_admits_its_role_and_those_above(client, role):
    visitor, wrong = client(role), {}
    for method, path, least in routes():
        if least == "anyone":
            continue
        status = visitor.request(method, filled(path, role if role and "/tokens" in path else "x"), json={}).status_code
        refusal = 401 if role is None else 403 if ROLES.index(role) < ROLES.index(least) else None
        if status != refusal if refusal else status in (401, 403, 500):
            wrong[method, path] = status
        if role and (method, path) == ("DELETE", "/api/session"):
            visitor.post("/api/session", json={"name": role, "password": PASSWORD})
    assert wrong == {}


def test_a_viewer_changes_only_its_own_credentials():
    assert [
        (method, path) for method, path, role in routes() if role == "viewer" and method in ("PUT", "PATCH", "DELETE")
    ] == [("DELETE", "/api/session"), ("DELETE", "/api/tokens/{name}/{label}")]


def test_no_route_shows_a_viewer_a_value(tod, client):
    tod.write("data/titled.csv", f"{VALUE}\n\nid,name\n1,{VALUE}\n2,b\n")
    tod.write("data/misfit.csv", f"id\n1\n{VALUE}\n")
    tod.write("data/cut.json", f'[{{"id": {VALUE}')
    layout = {"fields": [{"name": "id", "type": "INTEGER"}]}
    tod.document("assets/datasets/misfit.yaml", dataset="workspace/misfit.csv", layout=layout)
    datasets = ["workspace/titled.csv", "workspace/misfit.csv", "workspace/cut.json"]
    flows = [tod.copy(f"copy{index}", each, f"workspace/{index}.parquet") for index, each in enumerate(datasets)]
    tod("refresh")
    assert VALUE in tod("run", tod.sequence("all", *flows), status=1).output
    viewer = client("viewer")
    described = viewer.get("/api/openapi.json").json()["paths"]
    for route, role in declared_roles(app.api()):
        if role == "viewer" and "GET" in route.methods and route.path_format in described:
            parameters = described[route.path_format]["get"].get("parameters", [])
            for text in (*datasets, *flows, "workspace", "workspace/0.parquet", "all", "csv"):
                for chosen in (parameters, [each for each in parameters if each.get("required")]):
                    answer = viewer.get(filled(route.path, text), params={each["name"]: text for each in chosen})
                    assert VALUE not in answer.text, answer.url


def test_a_route_without_a_role_stops_the_server(extra):
    extra.get("/forgotten")(lambda: None)
    with pytest.raises(TypeError, match="/api/forgotten declares no role"):
        app.api()


@pytest.mark.parametrize(("kind", "status"), [(TodError, 400), (NotFound, 404), (TransientError, 503)])
def test_errors_are_json_and_withheld_from_viewers(client, extra, kind, status):
    @extra.get("/failing")
    def failing(_: Viewer):
        raise kind(VALUE)

    told, withheld = client("reader").get("/api/failing"), client("viewer").get("/api/failing")
    assert (told.status_code, told.json()) == (status, {"error": VALUE, "error_parts": [VALUE]})
    assert withheld.status_code == status
    assert "a viewer does not see" in withheld.json()["error"]


def test_a_route_redacts_notices_for_viewers(client, extra):
    @extra.get("/noticing")
    def noticing(visit: Viewer):
        return visit.redact(VALUE)

    assert client("reader").get("/api/noticing").json() == VALUE
    assert "a viewer does not see" in client("viewer").get("/api/noticing").json()


@pytest.mark.parametrize(("role", "status"), [(None, 401), ("viewer", 403)])
def test_dagster_is_closed_below_readers(client, role, status):
    visitor = client(role)
    for path in (
        "/dagster",
        "/dagster/runs",
        "/dagster/server_info",
        "/dagster/favicon.png",
        "/favicon-run-failed.svg",
    ):
        assert visitor.get(path).status_code == status
    assert visitor.post("/dagster/graphql", json={"query": "{version}"}).status_code == status
    with pytest.raises(WebSocketDisconnect), visitor.websocket_connect("ws://localhost/dagster/graphql"):
        pass
