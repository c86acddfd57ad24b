import errno
import threading
from pathlib import Path

import pytest

from tod_dagster.actions.organize import move
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.project.address import Address
from tod_dagster.project.folder import Project

FLOW = """\
# Reviewed in May.
nodes:
  all: {type: source, dataset: 'workspace/sales/*.csv'}  # every month
  other: {type: source, dataset: workspace/sales2.csv}
  out:
    type: sink
    input: all
    dataset: workspace/sales/out/all.parquet  # for the report
    mode: replace
"""


def test_renaming_a_folder_updates_all_that_uses_it_and_keeps_comments(tod):
    tod.write("data/sales/a.csv", "1;2\n3;4\n")
    tod("configure", "workspace/sales/a.csv", "--set", "header=true")
    tod("migrate", "workspace/sales", "--to", "workspace/copy", "--name", "m", "--no-run")
    flow = tod.write("assets/flows/f.yaml", FLOW)
    repository = tod.write(
        "assets/repositories/r.yaml", "dataset: workspace/sales/a.csv # ours\nfields: {'1': exact}\n"
    )
    tod.write("assets/flows/torn.yaml", "nodes: {a: {dataset: workspace/sales/a.csv")
    moved = tod.json("mv", "workspace/sales", "workspace/ventes")
    assert flow.read_text().split() == FLOW.replace("sales/", "ventes/").split()
    assert repository.read_text().startswith("dataset: workspace/ventes/a.csv # ours")
    assert "workspace/sales" not in (tod.root / "assets/sequences/m.yaml").read_text()
    assert tod.rows("workspace/ventes/a.csv") == [[3, 4]]
    assert "torn.yaml is not valid YAML" in moved["notices"][0]
    assert tod.only("run", "m")["rows"] == 1


def test_the_old_name_starts_without_settings_and_cannot_take_the_new_ones(tod):
    tod.write("data/a.csv", "1,2\n3,4\n")
    tod("configure", "workspace/a.csv", "--set", "header=true")
    tod("mv", "workspace/a.csv", "workspace/old/")
    tod.write("data/a.csv", "5,6\n7,8\n")
    tod("configure", "workspace/a.csv", "--description", "New")
    assert (tod.rows("workspace/old/a.csv"), len(tod.rows("workspace/a.csv"))) == ([[3, 4]], 2)


def test_moving_a_file_out_of_a_glob_is_noticed(tod):
    tod.write("data/sales/a.csv", "id\n1\n")
    tod.write("assets/flows/f.yaml", FLOW)
    assert "no longer takes in a.csv" in tod("mv", "workspace/sales/a.csv", "workspace").stderr


def test_renaming_and_deleting_in_every_kind(tod, system):
    tod.write("data/t.csv", "id\n1\n")
    (target,) = tod.json("migrate", "workspace/t.csv", "--to", system.home, "--name", "m")["targets"]
    old = target["dataset"]
    new = f"{system.home}/RENAMED{system.suffix}"
    tod("mv", old, new)
    assert new in (tod.root / "assets/flows/m__t.yaml").read_text()
    assert [str(value) for (value,) in tod.rows(new)] == ["1"]
    if system.is_database:
        assert "cannot be undone. Confirm it with --yes" in tod.error("rm", new)
    (deleted,) = tod.json("rm", new, "--yes")["deleted"]
    assert "flow:m__t" in deleted["affected"]
    assert "does not exist" in tod.error("count", new)
    if not system.is_database:
        tod("restore", new)
        assert tod.rows(new) == [[1]]


@pytest.mark.parametrize("other_disk", [False, True])
def test_a_deleted_folder_comes_back_with_its_settings(tod, monkeypatch, other_disk):
    def rename(source, target, real=Path.rename):
        if other_disk and ("trash" in source.parts) != ("trash" in target.parts):
            raise OSError(errno.EXDEV, "another disk")
        return real(source, target)

    monkeypatch.setattr(Path, "rename", rename)
    tod.write("data/sales/a.csv", "1,2\n3,4\n")
    hidden = tod.write("data/sales/deep/.notes", "kept")
    tod("configure", "workspace/sales/a.csv", "--set", "header=true")
    tod("rm", "workspace/sales")
    assert tod.json("check")["ok"]
    tod("mkdir", "workspace/sales")
    assert "--to" in tod.error("restore", "workspace/sales")
    tod("restore", "workspace/sales", "--to", "workspace/back")
    assert tod.rows("workspace/back/a.csv") == [[3, 4]]
    assert (tod.root / "data/back/deep" / hidden.name).read_text() == "kept"


def test_a_database_file_in_the_workspace_takes_its_connection_along(tod):
    tod.write("data/t.csv", "id\n1\n")
    tod("connect", "shop", "sqlite:///data/shop.db")
    tod("migrate", "workspace/t.csv", "--to", "shop", "--name", "m")
    tod("mv", "workspace/shop.db", "workspace/old/")
    assert tod.rows("shop/t") == [[1]]
    tod.write("data/old/shop.db-wal", "rows")
    assert "latest rows may be in shop.db-wal" in tod.error("rm", "workspace/old/shop.db")
    assert tod.json("rm", "workspace/old")["deleted"][0]["affected"] == ["connection:shop", "flow:m__t", "sequence:m"]


def test_the_trash_is_emptied_only_when_confirmed(tod):
    tod.write("data/a.csv", "id\n1\n")
    tod("rm", "workspace/a.csv")
    assert "--yes" in tod.error("trash", "--empty")
    assert "workspace/a.csv" in tod("restore").stdout
    tod("trash", "--empty", "--yes")
    assert "is not in the trash" in tod.error("restore", "workspace/a.csv")


def test_links_are_not_followed(tod, tmp_path):
    real, outside = tod.write("data/a.csv", "id\n1\n"), tod.write("../outside/b.csv", "id\n2\n")
    (tod.root / "data/link.csv").symlink_to(real)
    (tod.root / "data/away").symlink_to(outside.parent)
    tod("rm", "workspace/link.csv")
    for command in (
        ["rm", "workspace/away/b.csv"],
        ["mv", "workspace/a.csv", "workspace/away/a.csv"],
        ["mkdir", "workspace/away/new"],
        ["upload", real, "--to", "workspace/away"],
        ["edit", "workspace/away/b.csv", "--cell", "1:id=3"],
        ["restore", "workspace/link.csv", "--to", "workspace/away/c.csv"],
    ):
        assert "leads outside" in tod.error(*command)
    assert (real.exists(), list(outside.parent.iterdir())) == (True, [outside])


def test_a_read_only_connection_refuses_every_change(tod):
    file = tod.write("../theirs/a.csv", "id\n1\n")
    tod("connect", "ro", file.parent, "--read-only")
    for command in (
        ["rm", "ro/a.csv"],
        ["mv", "ro/a.csv", "ro/b.csv"],
        ["mkdir", "ro/new"],
        ["upload", file, "--to", "ro"],
        ["new", "ro/b.csv"],
        ["edit", "ro/a.csv", "--cell", "1:id=3"],
    ):
        assert "is read-only" in tod.error(*command)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["mv", "workspace/a.csv", "workspace/d/b.csv"], "already exists"),
        (["mv", "workspace/d", "workspace/d/e"], "into itself"),
        (["mv", "workspace/a.csv", "workspace/d/b.csv/c.csv"], "is a file, not a folder"),
        (["mv", "workspace/a.csv", "workspace/../a.csv"], "is not an address"),
        (["mv", "workspace/a.csv", "lite/a"], "tod migrate"),
        (["mkdir", "lite/a"], "cannot make an empty folder or schema"),
        (["rm", "workspace"], "a whole connection"),
        (["rm", "workspace/a.csv", "workspace/b.csv"], "does not exist"),
    ],
)
def test_refusals(tod, sqlite, command, message):
    files = [tod.write("data/a.csv", "id\n1\n"), tod.write("data/d/b.csv", "id\n2\n")]
    assert message in tod.error(*command)
    assert [each.read_text() for each in files] == ["id\n1\n", "id\n2\n"]


def test_moving_a_folder_waits_for_the_run_that_writes_in_it(tod, monkeypatch):
    tod.write("data/sales/a.csv", "id\n1\n")
    tod.copy("f", "workspace/x.csv", "workspace/sales/out.csv")
    project, asked = Project(tod.root), threading.Event()
    subject = Catalog(project).connection("workspace").lock_subject(("sales", "out.csv"))
    arguments = (Catalog(project), Address.parse("workspace/sales"), Address.parse("workspace/ventes"))
    mover = threading.Thread(target=move, args=arguments)
    with project.lock(subject):
        lock = Project.lock
        monkeypatch.setattr(Project, "lock", lambda self, each: (each == subject and asked.set()) or lock(self, each))
        mover.start()
        assert asked.wait(60)
        tod.write("data/sales/out.csv", "id\n2\n")
    mover.join()
    assert tod.rows("workspace/ventes/out.csv") == [[2]]


def test_a_dataset_that_has_left_a_migration_follows_a_move(tod):
    tod.write("data/in/a.csv", "id\n1\n")
    tod.write("data/in/b.csv", "id\n1\n")
    for more in ([], ["--exclude", "b.csv"]):
        tod("migrate", "workspace/in", "--to", "workspace/out", "--name", "all", "--no-run", *more)
    tod("mv", "workspace/in", "workspace/incoming")
    (left,) = Project.at(tod.root).read("sequence", "all")["migration"]["left"]
    assert (left["sources"], list(left["flows"])) == (["workspace/incoming"], ["workspace/incoming/b.csv"])


def files(tod):
    data = tod.root / "data"
    return sorted(str(each.relative_to(data)) for each in data.rglob("*.*") if not each.name.startswith("."))


def test_rm_takes_a_glob_unless_a_file_has_that_name(tod):
    for name in ("a1.csv", "a[1].csv", "b.txt", "old/c.csv", "old/d.txt"):
        tod.write(f"data/{name}", "n\n1\n")
    tod("rm", "workspace/a[1].csv")
    assert files(tod) == ["a1.csv", "b.txt", "old/c.csv", "old/d.txt"]
    assert "Nothing matches" in tod.error("rm", "workspace/b.txt", "workspace/*.xml")
    tod("rm", "workspace/**/*.csv")
    assert files(tod) == ["b.txt", "old/d.txt"]
    assert [each["address"] for each in tod.json("rm", "workspace/o*")["deleted"]] == ["workspace/old"]
    tod("restore", "workspace/a1.csv")
    assert files(tod) == ["a1.csv", "b.txt"]


def test_a_glob_drops_tables_only_when_confirmed_and_children_first(tod, sqlite):
    sqlite.sql(
        "CREATE TABLE tmp_a (id INTEGER PRIMARY KEY)",
        "CREATE TABLE tmp_b (id INTEGER PRIMARY KEY, a REFERENCES tmp_a)",
        "CREATE TABLE kept (id)",
    )
    assert "the table lite/tmp_a, the table lite/tmp_b cannot be undone" in tod.error("rm", "lite/tmp_*")
    tod("rm", "lite/tmp_*", "--yes")
    assert sqlite.sql("SELECT name FROM sqlite_master") == [("kept",)]


def test_mv_takes_a_glob_and_moves_all_or_nothing(tod):
    for name in ("a.csv", "b.csv", "old/b.csv"):
        tod.write(f"data/{name}", "n\n1\n")
    tod.copy("f", "workspace/a.csv", "workspace/out.parquet")
    assert "moves into a folder" in tod.error("mv", "workspace/*.csv", "workspace/all.csv")
    assert "old/b.csv already exists" in tod.error("mv", "workspace/*.csv", "workspace/old")
    assert "would get one name" in tod.error("mv", "workspace/**/*.csv", "workspace/new/")
    assert files(tod) == ["a.csv", "b.csv", "old/b.csv"]
    assert len(tod.json("mv", "workspace/*.csv", "workspace/new/")["moved"]) == 2
    tod("mv", "workspace/*", "workspace/new")
    assert files(tod) == ["new/a.csv", "new/b.csv", "new/old/b.csv"]
    assert tod.only("run", "f")["rows"] == 1


def test_a_glob_moves_files_up_into_a_folder_that_holds_them(tod):
    for name in ("in/a.csv", "in/june/b.csv", "in/july/c.csv"):
        tod.write(f"data/{name}", "n\n1\n")
    assert "cannot give new names" in tod.error("mv", "workspace/in/*.csv", "workspace/in/*.bak")
    tod("mv", "workspace/in/**/*.csv", "workspace/in")
    assert files(tod) == ["in/a.csv", "in/b.csv", "in/c.csv"]
    tod("mv", "workspace/in/*.csv", "workspace/")
    assert files(tod) == ["a.csv", "b.csv", "c.csv"]


def test_rm_drops_views_that_rest_on_each_other_and_names_what_must_stay(tod, postgres):
    postgres.sql(
        "CREATE TABLE tmp_a (id integer)",
        "CREATE VIEW tmp_b AS SELECT * FROM tmp_a",
        "CREATE VIEW tmp_c AS SELECT * FROM tmp_b",
        "CREATE TABLE tmp_0 (id integer PRIMARY KEY)",
        "CREATE TABLE kept (id integer REFERENCES tmp_0)",
    )
    assert "tmp_0 cannot be dropped while public.kept" in tod.error("rm", postgres.address("tmp_*"), "--yes")
    left = postgres.sql("SELECT table_name FROM information_schema.tables WHERE table_schema = 'public' ORDER BY 1")
    assert left == [("kept",), ("tmp_0",)]
