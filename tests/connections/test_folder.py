import gzip
import os
import time
from decimal import Decimal
from types import SimpleNamespace

import pytest

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.download import download
from tod_dagster.connections.folder import _REST_SECONDS
from tod_dagster.layouts import reading
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TransientError
from tod_dagster.project.folder import Project


def test_a_folder_or_a_glob_reads_as_one_dataset(tod):
    tod.write("data/days/1.csv", "id,name\n1,a\n")
    tod.write("data/days/2.csv.gz", gzip.compress(b"name,id\nb,2\n"))
    tod.write("data/days/notes.pdf", "%PDF")
    preview = tod.json("preview", "workspace/days")
    assert preview["rows"] == [[1, "a"], [2, "b"]]
    assert "notes.pdf" in preview["notices"][0]
    assert tod.rows("workspace/days/*.gz") == [["b", 2]]
    assert tod.json("count", "data/days/*.csv*") == {"rows": 2}


def test_no_name_or_link_leads_outside(tod, tmp_path):
    (tmp_path / "secret.csv").write_text("a\n1\n")
    (tod.root / "data" / "link.csv").symlink_to(tmp_path / "secret.csv")
    (tod.root / "data" / "up").symlink_to(tmp_path)
    assert tod.json("ls", "workspace")["entries"] == []
    assert "outside" in tod.error("preview", "workspace/link.csv")
    assert "not an address" in tod.error("ls", "workspace/../..")
    assert "slash" in tod.error("ls", "workspace/..%2F..")
    assert "outside" in tod.error("migrate", tod.parquet("t", id=[1]), "--to", "workspace/up")


def test_replace_keeps_the_files_permissions(tod):
    target = tod.write("data/out.csv", "id\n0\n")
    target.chmod(0o600)
    tod("run", tod.copy("copy", tod.parquet("t", id=[1]), "workspace/out.csv"))
    assert (target.read_text(), target.stat().st_mode & 0o777) == ('"id"\n1\n', 0o600)


def test_appending_to_a_csv_keeps_its_dialect_and_its_spelling(tod):
    target = tod.write("data/out.csv", "code;price\n007;1.5\n")
    tod("run", tod.copy("add", tod.parquet("t", price=[Decimal("2.25")], code=["008"]), "workspace/out.csv", "append"))
    assert target.read_text().splitlines()[1:] == ["007;1.5", "008;2.25"]


def test_appending_does_not_drop_a_files_title(tod):
    content = "Sales export\n\nid,n\n1,2\n3,4\n"
    target = tod.write("data/out.csv", content)
    flow = tod.copy("add", tod.parquet("t", id=[5], n=[6]), "workspace/out.csv", "append")
    assert "Sales export" in tod.only("run", flow, status=1)["error"]
    assert target.read_text() == content


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "parquet", "orc", "avro", "jsonl", "xml", "xlsx"])
def test_every_format_is_written_merged_and_read_again(tod, suffix):
    tod.parquet("t", id=[1, 2], name=["=1+1", "b"])
    command = ("migrate", "workspace/t.parquet", "--to", "workspace/out", "--as", suffix, "--key", "id")
    tod(*command)
    tod.parquet("t", id=[2, 3], name=["B", "c"])
    tod(*command)
    assert tod.rows(f"workspace/out/t.{suffix}") == [[1, "=1+1"], [2, "B"], [3, "c"]]

    file = tod.root / f"data/out/t.{suffix}"
    written = file.stat().st_mtime_ns
    tod(*command)
    assert file.stat().st_mtime_ns == written


def test_a_sink_replaces_one_sheet_and_a_migration_takes_each(tod, sqlite):
    for sheet, ids in (("July", [1]), ("August", [2]), ("July", [3])):
        tod("run", tod.copy("tab", tod.parquet("t", id=ids), f"workspace/book.xlsx/{sheet}"))
    assert [each["name"] for each in tod.json("ls", "workspace/book.xlsx")["entries"]] == ["July", "August"]
    tod("migrate", "workspace/book.xlsx", "--to", "lite")
    assert sqlite.sql("SELECT * FROM book_July, book_August") == [(3, 2)]


@pytest.mark.parametrize("login", ["host=db password=s3cret", "postgresql:/me:s3cret@db/crm", "me:s3cret@db"])
def test_a_login_is_not_taken_for_a_folder(tod, login):
    error = tod.error("connect", "crm", login)
    assert "postgresql://" in error
    assert "s3cret" not in error


def overwrite_unseen(file):
    before = file.stat()
    file.write_text("id\n" + "22\n" * 3)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "overwritten with its size and time": overwrite_unseen,
    "cut short": lambda file: os.truncate(file, 6),
    "grown": lambda file: file.write_text(file.read_text() + "33\n"),
    "made unreadable": lambda file: file.write_text('id\n"open'),
    "removed": lambda file: file.unlink(),
}


@pytest.mark.parametrize("dataset", ["days/1.csv", "days"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_download_of_a_file_that_changes_fails(tod, dataset, change):
    file = tod.write("data/days/1.csv", "id\n" + "11\n" * 3)
    tod.write("data/days/2.csv", "id\n5\n")
    catalog = Catalog(Project(tod.root))
    content = download(catalog.connection("workspace"), catalog.scan(Address.parse(f"workspace/{dataset}")))
    CHANGES[change](file)
    with pytest.raises(TransientError, match=r"1\.csv changed while"):
        list(content)


@pytest.mark.parametrize("between", [{}, {"kept": {"type": "filter", "input": "source", "where": "true"}}])
def test_a_run_reads_a_file_again_that_changed_under_it(tod, monkeypatch, between):
    file, read_files, waits = tod.write("data/t.csv", "id\n" + "11\n" * 3), reading.read_files, []

    def changing(files, given, *, limit=None, prove=False):
        rows = read_files(files, given, limit=limit, prove=prove)
        if limit is None and not waits:
            overwrite_unseen(file)
        return rows

    monkeypatch.setattr(reading, "read_files", changing)
    monkeypatch.setattr("tod_dagster.flows.run.sleep", waits.append)
    sink = {"type": "sink", "input": next(iter(between), "source"), "dataset": "workspace/t.parquet", "mode": "replace"}
    tod("run", tod.flow("load", source={"type": "source", "dataset": "workspace/t.csv"}, **between, sink=sink))
    assert (len(waits), tod.rows("workspace/t.parquet")) == (1, [[22]] * 3)


def test_a_writer_that_pauses_inside_a_line_is_waited_for(tod, monkeypatch):
    flow, file = tod.copy("load", "workspace/t.csv", "workspace/t.parquet"), tod.write("data/t.csv", "id\n1\n123")
    clock = SimpleNamespace(time=lambda: file.stat().st_mtime, sleep=lambda _: file.write_text("id\n1\n123456\n"))
    monkeypatch.setattr("tod_dagster.connections.folder.time", clock)
    monkeypatch.setattr("tod_dagster.connections.folder._REST_SECONDS", _REST_SECONDS)
    monkeypatch.setattr("tod_dagster.flows.run.sleep", lambda _: None)
    assert tod.json("preview", "workspace/t.csv")["rows"] == [[1], [123]]
    tod("run", flow)
    assert tod.rows("workspace/t.parquet") == [[123456], [1]]


def test_however_long_it_pauses(tod, monkeypatch):
    monkeypatch.setattr("tod_dagster.flows.run.sleep", lambda _: None)
    flow, file = tod.copy("load", "workspace/t.csv", "workspace/t.parquet"), tod.write("data/t.csv", "id\n1\n123")
    os.utime(file, (0, 0))
    with file.open("a") as writer:
        # Who has which file open is known as of a second ago.
        time.sleep(1)
        assert "once it is complete" in tod.only("run", flow, status=1)["error"]
        writer.write("456")
    os.utime(file, (0, 0))
    tod("run", flow)
    assert tod.rows("workspace/t.parquet") == [[123456], [1]]


def test_a_folder_names_the_data_that_it_does_not_list(tod):
    for name in ("1.csv", ".2.csv", "_temporary_3.csv", "_SUCCESS", "._1.csv", "_temporary/4.csv", "../other/5.csv"):
        tod.write(f"data/days/{name}", "id\n1\n")
    (tod.root / "data/days/more").symlink_to(tod.root / "data/other")
    preview = tod.json("preview", "workspace/days")
    assert preview["rows"] == [[1]]
    assert [notice.partition(": ")[2] for notice in preview["notices"]] == [".2.csv, _temporary_3.csv, more."]
