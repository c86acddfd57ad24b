"""Rights by connection, where a request comes to one indirectly, and what an account can still do."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.served import PASSWORD
from tod_dagster.orchestration.instance import open_instance
from tod_dagster.project.accounts import Accounts
from tod_dagster.project.folder import Project

VALUE = "canary-7731"


@pytest.fixture
def account(tod, client):
    """Gives the client of a new account, in a project with the folders `hr` and `ref`."""
    tod.write("hr/pay.csv", f"id,wage\n1,{VALUE}\n")
    tod.write("ref/codes.csv", "id\n1\n")
    tod.write("data/open.csv", "id\n1\n")
    for name in ("hr", "ref"):
        tod.write(f"resources/connections/{name}.yaml", f"{{kind: folder, path: {name}}}")

    def added(name, role="editor", **connections):
        Accounts(Project.at(tod.root)).add(name, role, PASSWORD, connections)
        return client(name)

    return added


def copy(source, target, **more):
    nodes = {"a": {"type": "source", "dataset": source}, **more}
    return {"nodes": {**nodes, "z": {"type": "sink", "input": [*nodes][-1], "dataset": target, "mode": "replace"}}}


def save(visitor, name, document):
    return visitor.put(f"/api/flows/{name}", json={"document": document, "version": None})


def rewrite(visitor, kind, name, text):
    version = visitor.get(f"/api/documents/{kind}/{name}").json()["version"]
    return visitor.put(f"/api/documents/{kind}/{name}", json={"text": text, "version": version})


def names(visitor, url, key="name", **params):
    return [each[key] for each in visitor.get(url, params=params).json()]


def preview(visitor, address):
    return visitor.post("/api/data/preview", params={"address": address}, json={})


def test_roles_are_given_by_connection_and_old_accounts_keep_theirs(tod, account):
    ana = account("ana", "none")
    assert names(ana, "/api/catalog/entries", "address") == []
    saved = tod.root / ".tod/accounts.json"
    saved.write_text(
        json.dumps([{**json.loads(saved.read_text())[0], "role": "reader"}]).replace(', "connections": {}', "")
    )
    assert preview(ana, "hr/pay.csv").json()["rows"] == [[1, VALUE]]
    assert ana.get("/dagster/").status_code == 503
    script = {"Authorization": f"Bearer {tod('token', 'add', 'ana', 'a').stdout.strip()}"}
    tod("user", "role", "ana", "none", "--on", "hr")
    tod("user", "role", "ana", "editor", "--on", "ref")
    assert "reader  none on hr, editor on ref" in tod("user", "list").stdout
    assert ana.get("/api/session").status_code == 401
    ana.headers.update(script)
    assert ana.get("/api/session").json()["connections"] == {"workspace": "reader", "my.ana": "editor", "ref": "editor"}
    assert ana.get("/dagster/").status_code == 403
    made = (
        ana.post("/api/files/folder", params={"address": f"{each}/new"}) for each in ("ref", "workspace", "hr", "HR")
    )
    assert [each.status_code for each in made] == [201, 403, 400, 400]
    tod("user", "role", "ana", "default", "--on", "hr")
    assert preview(ana, "hr/pay.csv").status_code == 200
    assert "Did you mean ref?" in tod.error("user", "role", "ana", "none", "--on", "reff")
    assert "never by connection" in tod.error("user", "role", "ana", "admin", "--on", "hr", status=2)


def test_a_flow_needs_rights_on_all_that_it_touches(tod, account):
    ana = account("ana", hr="none", ref="reader")
    tod("repository", "create", "staff", "hr/pay.csv", "--field", "id=exact")
    tod("repository", "create", "codes", "ref/codes.csv", "--field", "id=exact")
    tod.copy("payroll", "hr/pay.csv", "workspace/ids.csv")

    def looking_up(name):
        rules = [{"present": "id", "repository": name}]
        return copy("ref/codes.csv", "workspace/b.csv", b={"type": "validate", "input": "a", "rules": rules})

    assert save(ana, "mine", looking_up("codes")).status_code == 200
    code = {"type": "python", "inputs": ["a"], "function": "steps:score"}
    refused = [
        *(copy("hr/pay.csv", "workspace/b.csv"), copy("workspace/open.csv", "ref/b.csv"), looking_up("staff")),
        *(
            looking_up("later"),
            copy("later/a.csv", "workspace/b.csv"),
            copy("ref/codes.csv", "workspace/b.csv", b=code),
        ),
    ]
    by_parameter = {"type": "validate", "input": "a", "rules": [{"present": "id", "${key}": "staff"}]}
    refused.append({"parameters": {"key": "repository"}, **copy("ref/codes.csv", "workspace/b.csv", b=by_parameter)})
    for document in refused:
        assert save(ana, "other", document).status_code == 403
        assert rewrite(ana, "flow", "mine", json.dumps(document)).status_code == 403
        sample = ana.post("/api/flows/other/sample?output=" + [*document["nodes"]][-2], json={"document": document})
        assert VALUE not in sample.text
        assert "steps" not in sample.text
    assert rewrite(ana, "flow", "mine", "nodes: [hr/pay.csv").status_code == 403
    assert "is taken" in save(ana, "payroll", copy("ref/codes.csv", "workspace/b.csv")).json()["error"]
    tod.sequence("nightly", "mine")
    for step in ("payroll", "later"):
        assert rewrite(ana, "sequence", "nightly", f"steps: [mine, {step}]").status_code == 403
    for source, to, status in (
        ("ref", "workspace/copy", 200),
        ("workspace/open.csv", "ref", 403),
        ("hr", "workspace", 400),
    ):
        order = {"sources": [source], "to": to, "name": f"to{status}"}
        assert ana.post("/api/migrations?run=false", json=order).status_code == status
    assert names(ana, "/api/flows") == ["mine", "to200__codes"]


def test_what_is_hidden_stays_whole(tod, account):
    ana = account("ana", hr="none")
    tod.copy("mine", "workspace/open.csv", "workspace/b.csv")
    tod.copy("payroll", "workspace/open.csv", "hr/b.csv")
    tod.sequence("nightly", "mine", "payroll")
    term = tod.write("assets/terms/key.yaml", "columns: [hr/pay.csv#id, workspace/open.csv#id]\n")
    moved = ana.post("/api/files/move", params={"address": "workspace/open.csv", "to": "workspace/new.csv"}).json()
    assert moved["updated"] == ["assets/flows/mine.yaml", "assets/terms/key.yaml"]
    assert "workspace/new.csv" in (tod.root / "assets/flows/payroll.yaml").read_text()
    assert len(list((tod.root / ".tod/cache/edges").iterdir())) == 2
    (shown,) = ana.get("/api/terms").json()
    assert shown["settings"]["columns"] == ["workspace/new.csv#id"]
    assert (
        ana.put("/api/terms/key", json={"settings": shown["settings"], "version": shown["version"]}).status_code == 403
    )
    assert "hr/pay.csv#id" in term.read_text()
    deleted = ana.delete("/api/flows/mine", params={"version": ana.get("/api/flows/mine").json()["version"]})
    assert "used by a sequence that you may not open" in deleted.json()["error"]
    for action, new in (("rename", "ours"), ("duplicate", "payroll"), ("duplicate", "nightly")):
        assert ana.post(f"/api/documents/flow/mine/{action}", params={"to": new}).status_code == 403
    assert ana.post("/api/documents/term/key/duplicate?to=other").status_code == 403


def test_a_run_is_judged_by_what_it_touched(tod, account):
    ana, mixed = account("ana", hr="none"), account("mixed", hr="viewer")
    misfit = {"where": "CAST(wage AS INT) > 0"}
    hidden = tod.json("run", tod.copy("load", "hr/pay.csv", "workspace/b.csv", read=misfit), status=1)["run_id"]
    tod.write("data/own.csv", "wage\nher-own\n")
    tod.copy("load", "workspace/own.csv", "workspace/b.csv", read=misfit)
    assert ana.get("/api/catalog/last-run?address=workspace/b.csv").json() is None
    own = tod.json("run", "load", status=1)["run_id"]
    assert names(ana, "/api/runs", "id", name="load") == [own]
    assert ana.get(f"/api/runs/{hidden}").status_code == 404
    assert "a viewer does not see" in mixed.get(f"/api/runs/{hidden}").text
    assert all("her-own" in each.get(f"/api/runs/{own}").text for each in (ana, mixed))
    assert mixed.get("/api/flows/load").json()["document"]["nodes"]["source"]["where"] == misfit["where"]
    # An earlier version kept no record of it.
    (tod.root / f".tod/touched/{own}.json").unlink()
    assert [each.get(f"/api/runs/{own}").status_code for each in (ana, account("old", "reader"))] == [404, 200]


def test_each_has_a_private_folder(tod, account, client):
    ana, bo, at = account("ana"), account("bo"), "my.ana/notes.csv"
    for _ in range(2):
        ana.put("/api/files?folder=my.ana&name=notes.csv", content=f"secret\n{VALUE}\n").raise_for_status()
    assert [VALUE in preview(each, at).text for each in (ana, bo, client())] == [True, False, True]
    assert tod.rows(at) == [[VALUE]]
    assert names(bo, "/api/catalog/entries", "address") == ["workspace", "my.bo", "hr", "ref"]
    assert [names(each, "/api/search", "id", text="secret") for each in (ana, bo)] == [[f"{at}#secret"], []]
    assert [names(each, "/api/trash", "address") for each in (ana, bo)] == [[at], []]
    tod("connect", "top", ".")
    assert VALUE not in preview(bo, "top/.tod/workspaces/ana/notes.csv").text
    assert bo.put("/api/files?folder=top/assets/flows&name=a.yaml", content="nodes: {}").status_code == 403
    assert "my.admin" in names(client(), "/api/catalog/entries", "address")
    assert bo.get("/dagster/").status_code == 503

    version = save(ana, "tidy", copy(at, "my.ana/out/tidy.parquet")).json()["version"]
    assert names(bo, "/api/flows") == []
    assert [each.get("/dagster/").status_code for each in (ana, bo)] == [503, 403]
    run = tod.json("run", "tidy")["run_id"]
    ana.delete("/api/flows/tidy", params={"version": version}).raise_for_status()
    assert [each.get(f"/api/runs/{run}").status_code for each in (ana, bo)] == [200, 404]
    assert (bo.get("/api/trash/documents").json(), bo.get("/dagster/").status_code) == ([], 403)
    with open_instance(Project.at(tod.root)) as instance:
        instance.delete_run(run)
        assert "another account's private folder" in bo.get("/dagster/").text
        instance.wipe_assets(instance.all_asset_keys())
    assert bo.get("/dagster/").status_code == 503
    tod("user", "role", "bo", "reader", "--on", "my.ana")
    assert VALUE in preview(client("bo"), at).text


def test_a_name_never_comes_to_mean_what_the_editors_of_its_user_may_not_read(tod, account, client):
    ana, bo, secret = account("ana"), account("bo"), "my.ana/pay.csv"
    ana.put("/api/files?folder=my.ana&name=pay.csv", content=f"id\n{VALUE}\n").raise_for_status()

    def looking_up(name):
        lookup = {"type": "lookup", "input": "a", "repository": name, "keys": {"id": "id"}}
        return copy("workspace/open.csv", "my.bo/b.csv", b=lookup)

    def repository(visitor, name, dataset):
        version = visitor.get(url := f"/api/repositories/{name}/document").json().get("version")
        return visitor.put(url, json={"settings": {"dataset": dataset, "fields": {"id": {}}}, "version": version})

    def is_refused(answer, name):
        return answer.status_code == 403 and f"uses the name {name}" in answer.text

    assert "later does not exist" in save(bo, "waits", looking_up("later")).text
    tod.document("assets/flows/waits.yaml", **looking_up("later"))
    assert rewrite(bo, "flow", "waits", json.dumps({**looking_up("later"), "description": "Mine"})).is_success
    for visitor in (ana, client()):
        assert is_refused(repository(visitor, "later", secret), "later")
    for name in ("own", "gone"):
        repository(ana, name, secret).raise_for_status()
    for action in ("rename", "duplicate"):
        assert is_refused(ana.post(f"/api/documents/repository/own/{action}?to=later"), "later")
    gone = ana.delete("/api/repositories/gone").json()["id"]
    assert is_refused(ana.post(f"/api/trash/documents/{gone}/restore?name=later"), "later")
    repository(ana, "later", "ref/codes.csv").raise_for_status()
    assert is_refused(repository(ana, "later", secret), "later")

    tod.sequence("steers", tod.copy("steered", "ref/codes.csv", "workspace/c.csv"), parameters={"file": "pay.csv"})
    tod.sequence("outer", tod.sequence("inner", tod.copy("plain", "ref/codes.csv", "workspace/d.csv")))
    tod.sequence("lacks", "missing")
    private = copy(secret, "workspace/e.csv")
    assert is_refused(rewrite(ana, "flow", "steered", json.dumps(private)), "steered")
    assert is_refused(save(ana, "missing", private), "missing")
    assert rewrite(ana, "flow", "plain", json.dumps(private)).is_success
    claim = {"steps": ["steered"], "migration": {"sources": ["ref"], "to": "workspace", "flows": {"ref/a": "plain"}}}
    assert rewrite(bo, "sequence", "steers", json.dumps(claim)).status_code == 403

    tod.write("data/vault/other.csv", "id\n")
    tod("connect", "vault", "data/vault")
    tod("user", "role", "bo", "none", "--on", "vault")
    for name, status in (("open.csv", 403), ("unused.csv", 200)):
        tod.write(f"data/{name}", "id\n1\n")
        moved = ana.post("/api/files/move", params={"address": f"workspace/{name}", "to": f"workspace/vault/{name}"})
        assert moved.status_code == status


def test_rights_follow_a_file_into_the_connection_that_holds_it(tod, account):
    tod.write("data/db/shop.db-wal", "")
    with closing(sqlite3.connect(tod.root / "data/db/shop.db")) as database:
        database.executescript(f"CREATE TABLE t AS SELECT '{VALUE}' AS v")
    tod("connect", "shop", "sqlite:///data/db/shop.db")
    tod("connect", "twin", "hr")
    ana = account("ana", shop="none", hr="none")
    assert names(ana, "/api/catalog/entries", "address") == ["workspace", "my.ana", "ref"]
    assert names(ana, "/api/catalog/entries", "address", address="workspace/db") == []
    for address in ("workspace/db/shop.db", "workspace/db/*", "workspace/db"):
        lines = ana.post("/api/data/preview", params={"address": address}, json={"layout": {"type": "line"}})
        assert lines.status_code == 403
        assert ana.delete("/api/files", params={"address": address}).status_code == 403
        assert save(ana, "raw", copy(address, "workspace/b.csv")).status_code == 403
    assert save(ana, "raw", {"parameters": {"p": "open.csv"}, **copy("workspace/${p}", "ref/b.csv")}).status_code == 403
    assert save(ana, "raw", copy("twin/pay.csv", "workspace/b.csv")).status_code == 403
    assert save(ana, "raw", copy("workspace/*.csv", "workspace/out/b.csv")).status_code == 200


def test_rights_follow_a_prefix_in_a_bucket(tod, account, connect):
    bucket = connect("s3", "lake")
    tod("connect", "inner", bucket.url.replace("?", "/hr?", 1))
    tod("upload", tod.root / "hr/pay.csv", "--to", "inner")
    assert VALUE in preview(account("bo"), "lake/hr/pay.csv").text
    ana = account("ana", inner="none")
    assert names(ana, "/api/catalog/entries", "address", address="lake") == []
    assert [preview(ana, each).status_code for each in ("lake/hr/pay.csv", "lake/*/*.csv")] == [403, 403]
