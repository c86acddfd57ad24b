"""Deleting, restoring and mending documents through the API."""

import pytest


@pytest.fixture
def editor(tod, client):
    tod.copy("copy", source := tod.parquet("a", id=[1]), "workspace/out/a.parquet")
    tod.write("assets/flows/copy.positions.json", "{}\n")
    tod.copy("step", source, "workspace/out/b.parquet")
    tod.write("assets/sequences/daily.yaml", "steps: [step]  # Ask Ana.\n")
    tod.document("assets/repositories/ids.yaml", dataset=source, fields={"id": {}})
    tod.write("assets/terms/money.yaml", "label: Money\n")
    tod.write("assets/terms/price.yaml", "broader:\n  - money\n")
    editor = client("editor")
    editor.post("/api/lineage/saved", json={"name": "A b", "question": {"start": source}}).raise_for_status()
    return editor


def assets(tod):
    return {file: file.read_bytes() for file in (tod.root / "assets").rglob("*.*")}


def test_all_that_is_deleted_comes_back_as_it_was(tod, editor):
    before, version = assets(tod), editor.get("/api/flows/copy").json()["version"]
    for path in (f"flows/copy?version={version}", "sequences/daily", "repositories/ids", "terms/money"):
        editor.delete(f"/api/{path}").raise_for_status()
    editor.delete("/api/lineage/saved/A b").raise_for_status()
    assert sorted(file.name for file in assets(tod)) == ["price.yaml", "step.yaml"]

    trash = editor.get("/api/trash/documents").json()
    assert [item["kind"] for item in trash] == ["graph", "term", "repository", "sequence", "flow"]
    for item in trash:
        editor.post(f"/api/trash/documents/{item['id']}/restore").raise_for_status()
    assert assets(tod) == before
    assert editor.get("/api/trash/documents").json() == []
    assert editor.post(f"/api/trash/documents/{trash[0]['id']}/restore").status_code == 404


def test_a_restore_replaces_nothing(tod, editor):
    restore = f"/api/trash/documents/{editor.delete('/api/sequences/daily').json()['id']}/restore"
    tod.write("assets/sequences/daily.yaml", "steps: [copy]\n")
    before = assets(tod)
    for name, refusal in (("daily", "now a sequence named"), ("copy", "now a flow named"), ("../x", "cannot name")):
        assert refusal in editor.post(restore, params={"name": name}).json()["error"]
    assert assets(tod) == before
    editor.post(restore, params={"name": "older"}).raise_for_status()
    assert editor.get("/api/sequences/older").json()["order"] == ["step"]

    editor.delete(f"/api/trash/documents/{editor.delete('/api/terms/price').json()['id']}").raise_for_status()
    assert not list((tod.root / ".tod/deleted").iterdir())


def test_a_broken_document_is_mended_as_text(tod, editor):
    (file := tod.root / "assets/sequences/daily.yaml").write_bytes(b"# Caf\xe9\r\nsteps: [step\r\n")
    assert editor.get("/api/sequences/daily").json()["settings"] is None
    seen = editor.get(url := "/api/documents/sequence/daily").json()
    assert seen["text"] == "# Caf\ufffd\r\nsteps: [step\r\n"
    mended = {"text": "# Café\nsteps: [step]\n", "version": seen["version"]}
    assert [editor.put(url, json=mended).status_code for _ in range(2)] == [200, 409]
    assert file.read_bytes() == "# Café\r\nsteps: [step]\r\n".encode()
    assert editor.get("/api/sequences/daily").json()["order"] == ["step"]
    assert editor.put("/api/documents/term/absent", json=mended).status_code == 409
    assert editor.get("/api/documents/connection/shop").status_code == 422


def test_a_repository_names_its_unfinished_users_and_its_lost_column(tod, editor):
    tod.flow("begun", found={"type": "lookup", "repository": "ids"})
    assert editor.get("/api/repositories/ids").json().items() >= {"flows": ["begun"], "fault": None}.items()
    assert "used by begun" in editor.delete("/api/repositories/ids").json()["error"]
    tod.parquet("a", other=[1])
    assert "no column id" in editor.get("/api/repositories/ids").json()["fault"]


def test_a_trial_search_compares_numbers_by_value(tod, editor):
    tod.write("data/prices.csv", "price\n13.80\n1.25\n")
    tod.document("assets/repositories/prices.yaml", dataset="workspace/prices.csv", fields={"price": {}})
    for text, found in (("13.8", 1), ("13.80", 1), ("13.801", 0), ("x", 0)):
        assert len(editor.get("/api/repositories/prices/matches", params={"text": text}).json()["rows"]) == found


def test_a_term_s_lost_columns_are_told(tod, editor):
    columns = [
        "workspace/a.parquet#id",
        "workspace/a.parquet#gone",
        "workspace/gone.csv#id",
        "workspace/out/a.parquet#id",
    ]
    tod.document("assets/terms/key.yaml", columns=columns)
    assert editor.get("/api/terms/key/missing").json() == columns[1:3]
