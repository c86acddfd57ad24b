"""A project that commit 30e9e64 made opens whole. make_format_1.py says what was done in it."""

import tarfile
from pathlib import Path

import pytest

from tests.served import PASSWORD
from tests.user import User
from tod_dagster.project.documents import read_document


@pytest.fixture
def tod(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        # Python before 3.11.4 has no `filter`.
        archive.extraction_filter = lambda member, _: member
        archive.extractall(tmp_path)
    for file in (tmp_path / ".env", tmp_path / ".tod/dagster/dagster.yaml"):
        file.write_text(file.read_text().replace("/srv/tod/sales", str(tmp_path)))
    monkeypatch.chdir(tmp_path)
    return User(tmp_path)


def test_its_history_accounts_and_paused_schedule(tod, client):
    editor = client(None)
    editor.post("/api/session", json={"name": "editor", "password": PASSWORD}).raise_for_status()
    assert {each["name"]: each["is_paused"] for each in editor.get("/api/sequences").json()} == {
        "intake": True,
        "nightly": False,
    }
    (run,) = editor.get("/api/runs", params={"name": "intake"}).json()
    state = editor.get(f"/api/runs/{run['id']}").json()
    assert [(each["flow"], each["phase"], each["rows"]) for each in state["targets"]] == [
        ("intake__good", "ok", 1),
        ("intake__torn", "failed", None),
    ]
    assert "line 3" in state["targets"][1]["error"]
    assert [each["status"] for each in state["nodes"] if each["flow"] == "intake__good"] == ["ok", "ok"]
    (spare,) = editor.get("/api/trash/documents").json()
    editor.post(f"/api/trash/documents/{spare['id']}/restore").raise_for_status()
    assert tod.only("run", "spare")["verified"]


def test_its_ledger_trash_graphs_traces_and_unfinished_run(tod):
    assert tod.only("run", "log")["status"] == "skipped"
    tod("restore", "workspace/old.csv")
    assert tod.rows("workspace/old.csv") == [[7]]
    assert "workspace/customers.csv" in tod("lineage", "--saved", "customers").stdout
    assert "workspace/in/good.csv" in tod("trace", "workspace/copies/good.parquet", "--where", "id = 1").stdout
    tod.write("data/in/torn.csv", "id,n\n1,2\n")
    assert tod.only("run", "intake", "--failed")["dataset"] == "workspace/copies/torn.parquet"
    assert tod.json("check")["errors"] == []


def test_a_dagster_command_may_be_the_first_to_open_it(tod, client):
    tod.shell("dagster", "job", "execute", "-m", "tod_dagster.definitions", "-j", "nightly")
    assert [each["status"] for each in client().get("/api/runs", params={"name": "nightly"}).json()] == [
        "succeeded"
    ] * 2


@pytest.mark.parametrize("launcher", ["", "run_launcher: {module: dagster, class: DefaultRunLauncher}\n"])
def test_tod_updates_its_own_keys_in_dagster_yaml_and_keeps_the_users(tod, launcher):
    file, own = (
        tod.root / ".tod/dagster/dagster.yaml",
        f"# Mine.\nconcurrency:\n  runs: {{max_concurrent_runs: 2}}\n{launcher}",
    )
    file.write_text(file.read_text().replace(str(tod.root), "/moved/from") + own)
    tod("run", "log")
    assert own in file.read_text()
    config = read_document(file, "")
    assert config["event_log_storage"] == {
        "module": "tod_dagster.orchestration.storage",
        "class": "EventLog",
        "config": {"base_dir": str(tod.root / ".tod/dagster/history")},
    }
    assert config["compute_logs"]["class"] == "Output"
    assert config["run_launcher"]["class"] == ("DefaultRunLauncher" if launcher else "Launcher")
