import pytest


@pytest.fixture
def many(tod):
    """Enough flows for their parsed form to be kept."""
    tod.write("data/in.csv", "id\n1\n")
    for number in range(25):
        tod.copy(f"copy_{number}", "workspace/in.csv", f"workspace/{number}.csv")
    tod("run", "copy_1")


def test_only_a_changed_flow_is_parsed_again(tod, many, monkeypatch):
    from tod_dagster.project import folder

    parsed, read = [], folder.read_document
    monkeypatch.setattr(folder, "read_document", lambda path, where: parsed.append(where) or read(path, where))
    tod.copy("copy_1", "workspace/in.csv", "workspace/x.csv")
    assert tod.only("run", "copy_1")["dataset"] == "workspace/x.csv"
    assert {each for each in parsed if "flows" in each} == {"assets/flows/copy_1.yaml"}


@pytest.mark.parametrize("damage", ["", "[1]", '{"a": '])
def test_a_damaged_cache_is_only_slower(tod, many, damage):
    (cache,) = tod.root.glob(".tod/parsed/*")
    cache.write_text(damage)
    assert tod.only("run", "copy_2")["status"] == "ok"


def test_an_edit_of_a_long_sequence_takes_effect(tod, many):
    for last in ("copy_2", "copy_3"):
        tod.sequence("long", last, description="Long. " * 500)
        assert tod.only("run", "long")["flow"] == last
    assert list(tod.root.glob(".tod/parsed/sequence-*"))
