import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import openpyxl
import pytest

from tod_dagster.layouts.registry import LAYOUTS

MARKER = "zq-secret-7"
PETS = {"address": "workspace/pets.csv"}


@pytest.fixture
def pets(tod):
    return tod.write("data/pets.csv", "id,pet\n1,cat\n2,=dog\n")


def test_a_viewer_gets_no_value_from_any_route(tod, client):
    tod.write("data/titled.csv", f"{MARKER} export\n\nid,word\n1,{MARKER}\n2,b\n")
    tod.write("data/lists.json", json.dumps({MARKER: [{"a": 1}], "other": [{"b": 2}]}))
    tod.write("data/misfit.csv", f"n\n{MARKER}\n")
    tod.document(
        "assets/datasets/misfit.yaml",
        dataset="workspace/misfit.csv",
        layout={"fields": [{"name": "n", "type": "BIGINT"}]},
    )
    tod.document(
        "assets/datasets/titled.yaml", dataset="workspace/titled.csv", layout={"null_values": [f"no {MARKER}"]}
    )
    for name, lists in (("words", {MARKER: ["b"]}), ("broken", {"a": [MARKER], "b": [MARKER]})):
        fields = {"word": {"replacements": lists}}
        tod.document(f"assets/repositories/{name}.yaml", dataset="workspace/titled.csv", fields=fields)
    tod("run", tod.copy("copy", "workspace/titled.csv", "workspace/copy.parquet"))
    subjects = [("titled.csv", "words"), ("misfit.csv", "broken"), ("copy.parquet", "words"), ("lists.json", "words")]
    paths = client().get("/api/openapi.json").json()["paths"]

    def leaks(role):
        browser, found = client(role), set()
        for path, methods in paths.items():
            for method in {"get", "post"} & set(methods) if path != "/api/session" else ():
                for file, name in subjects:
                    query = {"address": f"workspace/{file}", "text": "b", "exact": True}
                    answer = browser.request(method, path.replace("{name}", name), params=query, json={})
                    assert answer.status_code < 500, (path, answer.text)
                    found |= {path} if MARKER in answer.text else set()
        return found

    assert leaks("viewer") == set()
    shared = {"/api/catalog/dataset", "/api/catalog/count", "/api/catalog/last-run", "/api/repositories"}
    assert leaks("reader") >= shared | {"/api/data/preview", "/api/settings"}


def test_information_names_the_flows_and_the_last_run(tod, client, pets):
    viewer, copy = client("viewer"), {"address": "workspace/copy.parquet"}
    tod.copy("copy", PETS["address"], copy["address"])
    assert viewer.get("/api/catalog/dataset", params=copy).json()["entry"]["kind"] == "planned"
    assert viewer.get("/api/catalog/last-run", params=copy).json() is None
    tod("run", "copy")
    source, target = (viewer.get("/api/catalog/dataset", params=each).json() for each in (PETS, copy))
    assert (source["read_by"], source["written_by"], target["written_by"]) == (["flow:copy"], [], ["flow:copy"])
    assert ([each["name"] for each in target["columns"]], target["rows"]) == (["id", "pet"], 2)
    run = viewer.get("/api/catalog/last-run", params=copy).json()
    verified = {"name": "verified", "result": "passed", "text": None, "text_parts": None}
    assert (run["status"], verified in run["checks"]) == ("written", True)
    pets.unlink()
    tod("run", "copy", status=1)
    assert viewer.get("/api/catalog/last-run", params=copy).json()["status"] == "not written"
    assert viewer.get("/api/catalog/dataset", params=PETS).status_code == 404


def test_containers_are_listed_first_and_workbooks_open(tod, client):
    for name in ("a#1.csv", "book.xlsx", "z/b.csv"):
        tod.write(f"data/{name}", "")
    entries = client("viewer").get("/api/catalog/entries", params={"address": "workspace"}).json()
    listed = [(each["address"], each["opens"]) for each in entries]
    assert listed == [("workspace/z", True), ("workspace/a%231.csv", False), ("workspace/book.xlsx", True)]


def test_every_layout_has_a_form_with_all_its_settings_explained(client):
    forms = client("reader").get("/api/layouts").json()
    assert list(forms) == list(LAYOUTS)
    for form in forms.values():
        settings, shown = (
            form["json_schema"]["properties"],
            [name for each in form["sections"].values() for name in each],
        )
        assert sorted(shown) == sorted(settings.keys() - {"type"})
        assert [name for name in shown if not settings[name].get("description")] == []


def test_settings_are_tried_without_saving_and_saved_only_over_what_was_seen(tod, client, pets):
    editor = client("editor")
    tried = editor.post("/api/data/preview", params=PETS, json={"layout": {"header": False}}).json()
    seen = editor.get("/api/settings", params=PETS).json()
    assert (tried["rows"][0], seen["layout"]) == (["id", "pet"], {})
    assert editor.put("/api/settings", params=PETS, json=seen | {"layout": {"header_row": 0}}).status_code == 400
    tod("configure", PETS["address"], "--set", "trim=true")
    assert editor.put("/api/settings", params=PETS, json=seen | {"layout": {"header": False}}).status_code == 409
    newer = editor.get("/api/settings", params=PETS).json()
    editor.put("/api/settings", params=PETS, json=newer | {"layout": {"header": False}}).raise_for_status()
    assert tod.json("configure", PETS["address"])["saved"] == {"header": False}


def test_cells_come_in_pages_whose_numbers_an_edit_can_use(tod, client):
    file = tod.write("data/pets.csv", "Title\n\nid,pet\n\n" + "".join(f"{row:04},cat\n" for row in range(1, 1003)))
    editor = client("editor")
    first, last = (editor.get("/api/data/cells", params=PETS | {"page": page}).json() for page in (1, 2))
    assert (first["more"], last["more"], last["first"], last["rows"][0]) == (True, False, 1001, ["1001", "cat"])
    change = {"edits": {"cells": [{"row": 1001, "column": "pet", "value": "owl"}]}, "version": last["version"]}
    editor.patch("/api/data/cells", params=PETS, json=change).raise_for_status()
    assert file.read_text().endswith("1000,cat\n1001,owl\n1002,cat\n")
    assert editor.patch("/api/data/cells", params=PETS, json=change).status_code == 409


def test_an_edit_is_refused_once_new_settings_have_renumbered_the_rows(tod, client, pets):
    editor = client("editor")
    version = editor.get("/api/data/cells", params=PETS).json()["version"]
    tod("configure", PETS["address"], "--set", "header=false")
    change = {"edits": {"deleted_rows": [1]}, "version": version}
    assert editor.patch("/api/data/cells", params=PETS, json=change).status_code == 409


@pytest.mark.parametrize(("exact", "line", "notices"), [(True, "2,=dog", 0), (False, """2,"'=dog\"""", 1)])
def test_a_download_says_what_it_changed_and_is_fetched_once(client, pets, exact, line, notices):
    reader = client("reader")
    prepared = reader.post("/api/data/downloads", params=PETS | {"exact": exact}).json()
    assert (prepared["rows"], len(prepared["notices"])) == (2, notices)
    assert gzip.decompress(reader.get(prepared["url"]).content).decode().splitlines()[-1] == line
    assert reader.get(prepared["url"]).status_code == 404


def test_a_download_that_fails_late_gives_the_cause_and_leaves_nothing(tod, client):
    tod.write("data/pets.csv", "id\n" + "1\n" * 200_000 + "x\n")
    tod.document(
        "assets/datasets/pets.yaml", dataset=PETS["address"], layout={"fields": [{"name": "id", "type": "INT"}]}
    )
    answer = client("reader").post("/api/data/downloads", params=PETS | {"exact": True})
    assert '"x" in column id' in answer.json()["error"]
    assert list(tod.root.glob(".tod/downloads/*")) == []


def test_a_replaced_file_is_restored_or_deleted_for_good(client, pets):
    editor = client("editor")
    answer = editor.put("/api/files", params={"folder": "workspace", "name": "pets.csv"}, content=b"n\n1\n").json()
    assert (answer["replaced"], pets.read_text()) == (True, "n\n1\n")
    (old,) = editor.get("/api/trash").json()
    editor.post(f"/api/trash/{old['id']}/restore").raise_for_status()
    (new,) = editor.get("/api/trash").json()
    editor.delete(f"/api/trash/{new['id']}").raise_for_status()
    assert (editor.get("/api/trash").json(), "cat" in pets.read_text()) == ([], True)


def test_of_two_saves_of_a_repository_at_once_one_is_refused(client, pets):
    editor, path = client("editor"), "/api/repositories/pets/document"
    settings = {"dataset": PETS["address"], "fields": {"pet": "edit_1"}}
    editor.put(path, json={"settings": settings, "version": None}).raise_for_status()
    assert "already exists" in editor.put(path, json={"settings": settings, "version": None}).json()["error"]
    version = editor.get(path).json()["version"]
    drafts = [{"settings": settings | {"description": each}, "version": version} for each in "ab"]
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(lambda draft: editor.put(path, json=draft).status_code, drafts)) == [200, 409]
    assert editor.get("/api/repositories/pets/matches", params={"text": "bat"}).json()["rows"][0][1:] == [1, "cat"]


def test_a_password_goes_in_and_never_comes_back(tod, client, postgres):
    admin, url = client(), urlsplit(postgres.url)
    public = url._replace(netloc=f"{url.username}@{url.hostname}:{url.port}").geturl()
    secret = url.password or MARKER
    draft = {"settings": {"kind": "postgresql", "url": public}, "password": secret}
    answers = [admin.post("/api/connections/crm/test", json=draft)]
    assert not (tod.root / "resources/connections/crm.yaml").exists()
    answers += [admin.put("/api/connections/crm", json=draft), admin.get("/api/connections")]
    saved = next(each for each in answers[-1].json() if each["name"] == "crm")
    edit = {"settings": saved["settings"] | {"read_only": True}, "version": saved["version"]}
    answers += [admin.put("/api/connections/crm", json=edit) for _ in range(2)]
    assert [each.status_code for each in answers] == [200, 200, 200, 200, 409]
    tod.document("resources/connections/careless.yaml", kind="postgresql", url=f"postgresql://me:{MARKER}@localhost/x")
    listing = admin.get("/api/connections").json()
    assert MARKER not in json.dumps(listing)
    assert saved["settings"] == {"kind": "postgresql", "url": public, "password_env": "TOD_CRM_PASSWORD"}
    assert "TOD_CRM_PASSWORD" in (tod.root / ".env").read_text()
    admin.delete("/api/connections/crm").raise_for_status()
    assert "TOD_CRM_PASSWORD" not in (tod.root / ".env").read_text()


@pytest.mark.parametrize(
    ("name", "settings"),
    [("workspace", {"kind": "folder", "path": "."}), ("a b", {}), ("x", {"kind": ["y"]}), ("x", {"kind": "sqlite"})],
)
def test_a_wrong_connection_is_explained_and_not_saved(tod, client, name, settings):
    assert client().put(f"/api/connections/{name}", json={"settings": settings}).status_code == 400
    assert list(tod.root.glob("resources/connections/*.yaml")) == []


def test_a_search_of_a_large_workspace_reads_no_file(tod, client, pets):
    tod("refresh")
    for number in range(500):
        tod.write(f"data/pet_{number}.csv", "id,pet\n1,cat\n")
    hits = client("viewer").get("/api/search", params={"text": "pet", "limit": 2000}).json()
    assert [each["id"] for each in hits if each["kind"] == "column"] == ["workspace/pets.csv#pet"]
    assert sum(each["kind"] == "dataset" for each in hits) == 501


def test_a_folder_is_not_renamed_into_its_sibling_and_its_trash_follows_a_rename(tod, client):
    for path in ("old/a.csv", "old/b.csv", "other/c.csv"):
        tod.write(f"data/{path}", "n\n007\n")
    tod("configure", "workspace/old/a.csv", "--description", "Kept")
    tod("rm", "workspace/old/a.csv")
    editor, move = client("editor"), {"address": "workspace/old", "exactly": True}
    assert "already exists" in editor.post("/api/files/move", params=move | {"to": "workspace/other"}).json()["error"]
    editor.post("/api/files/move", params=move | {"to": "workspace/new"}).raise_for_status()
    tod("restore", "workspace/new/a.csv")
    assert editor.get("/api/settings", params={"address": "workspace/new/a.csv"}).json()["description"] == "Kept"
    assert not (tod.root / "data/old").exists()


def test_a_mixed_folder_is_described_and_a_later_sheet_is_found(tod, client):
    book = openpyxl.Workbook()
    for sheet, column in ((book.active, "early"), (book.create_sheet("Refunds"), "reason")):
        sheet.append([column, "n"])
        sheet.append(["x", 1])
    book.save(tod.write("data/mixed/book.xlsx", b""))
    tod.write("data/mixed/broken.json", "{")
    tod("configure", "workspace/mixed", "--description", "Some sorts")
    editor, at = client("editor"), {"address": "workspace/mixed"}
    settings = editor.get("/api/settings", params=at).json() | {"description": "All sorts"}
    assert editor.put("/api/settings", params=at, json=settings).json()["description"] == "All sorts"
    for text, found in (("refunds", "Refunds"), ("reason", "Refunds#reason")):
        assert [hit["id"] for hit in editor.get("/api/search", params={"text": text}).json()] == [
            f"workspace/mixed/book.xlsx/{found}"
        ]


def test_a_jdbc_url_and_an_empty_number_are_refused_with_their_remedy(tod, client):
    settings = {"kind": "postgresql", "url": "jdbc:postgresql://127.0.0.1/shop;password=hush"}
    error = client().put("/api/connections/shop", json={"settings": settings}).json()["error"]
    assert ("Leave out jdbc:" in error, "hush" in error) == (True, False)
    openpyxl.Workbook().save(tod.write("data/book.xlsx", b""))
    answer = client().post(
        "/api/data/preview?address=workspace/book.xlsx", json={"layout": {"sheets": {"numbers": [""]}}}
    )
    assert answer.json()["error"] == "book.xlsx: sheets.numbers.0: write a whole number, or remove it."
