import pytest

from tests.flows.designer import sink, source
from tod_dagster.actions import lineage

VALUE = "canary-5150"
TOTALS = "workspace/totals.parquet"


@pytest.fixture
def sales(tod):
    tod.write("data/sales.csv", f"who,amount\n{VALUE},2\nb,3\nb,4\n")
    measures = {"total": "sum(amount)", "own": f"sum(amount) FILTER (who = '{VALUE}')"}
    return tod.flow(
        "totals",
        sales={"type": "source", "dataset": "workspace/sales.csv"},
        summed={"type": "aggregate", "input": "sales", "by": ["who"], "measures": measures},
        out={"type": "sink", "input": "summed", "dataset": TOTALS, "mode": "replace"},
    )


def graph(browser, start, **question):
    return browser.get("/api/lineage", params={"start": start, **question}).raise_for_status().json()


def ids(browser, start, **question):
    return {node["id"] for node in graph(browser, start, **question)["nodes"]}


def test_a_graph_is_loaded_again_only_when_the_project_changes(tod, client, sales, monkeypatch):
    tod("lineage", TOTALS)
    viewer, loads, load = client("viewer"), [], lineage.load
    monkeypatch.setattr(lineage, "load", lambda project: loads.append(project) or load(project))
    assert ids(viewer, TOTALS) == {"workspace/sales.csv", "flow:totals", TOTALS}
    assert ids(viewer, TOTALS, direction="downstream") == {TOTALS}
    assert "node:totals/summed" in ids(viewer, "flow:totals", view="internal")
    assert len(loads) == 1

    tod.copy("copy", "workspace/sales.csv", "workspace/copy.parquet")
    for _ in range(2):
        assert "workspace/copy.parquet#who" in ids(viewer, "workspace/sales.csv#who")
    tod.write("data/sales.csv", "who,amount,added\nb,3,x\n")
    assert "workspace/copy.parquet#added" in ids(viewer, "workspace/sales.csv#added")


def test_a_viewer_sees_graphs_without_their_values(tod, client, sales):
    tod.flow(
        "faulty",
        sales={"type": "source", "dataset": "workspace/sales.csv"},
        some={"type": "filter", "input": "sales", "where": f'"{VALUE}" = who'},
        out={"type": "sink", "input": "some", "dataset": "workspace/some.parquet", "mode": "replace"},
    )
    editor, viewer = client("editor"), client("viewer")
    question = {"start": "workspace/sales.csv#amount"}
    editor.post("/api/lineage/saved", json={"name": "Amounts", "question": question}).raise_for_status()
    for path, query in (("", question), ("", {"start": "flow:faulty"}), ("/saved/Amounts", {})):
        whole, shown = (each.get(f"/api/lineage{path}", params=query) for each in (editor, viewer))
        assert VALUE in " ".join(whole.json()["notices"])
        assert VALUE not in shown.text
        assert [node["id"] for node in shown.json()["nodes"]] == [node["id"] for node in whole.json()["nodes"]]
    expressions = {edge["to"]: edge["expression"] for edge in graph(viewer, **question)["edges"]}
    assert (expressions[f"{TOTALS}#total"], expressions[f"{TOTALS}#own"]) == ("sum(amount)", None)


def test_a_graph_replaces_only_the_version_that_was_seen(client, sales):
    editor = client("editor")

    def save(start, version=None):
        return editor.post("/api/lineage/saved", json={"name": "A b", "question": {"start": start}, "version": version})

    assert [save(TOTALS).status_code, save(TOTALS).status_code] == [204, 409]
    (listed,) = editor.get("/api/lineage/saved").json()
    assert [save(each, listed["version"]).status_code for each in ("flow:totals", TOTALS)] == [204, 409]
    assert editor.get("/api/lineage/saved/A b").json()["start"] == ["flow:totals"]
    editor.delete("/api/lineage/saved/A b").raise_for_status()
    assert editor.get("/api/lineage/saved/A b").status_code == 404


def test_a_row_is_traced_for_a_reader_and_any_run_is_summed_up_for_a_viewer(tod, client, sales):
    tod("run", sales)
    row = {"params": {"address": TOTALS}, "json": {"values": {"who": "b"}}}
    (record,) = client("reader").post("/api/lineage/row", **row).json()["records"]
    assert [source["position"]["row"] for source in record["sources"]] == [3, 4]
    viewer = client("viewer")
    assert viewer.post("/api/lineage/row", **row).status_code == 403
    nodes = graph(viewer, "flow:totals", view="summary")["nodes"]
    assert [(node["rows_read"], node["rows_written"]) for node in nodes] == [(3, None), (None, 2)]

    tod.write("data/sales.csv", "who,amount\nb,3\n")
    for _ in range(2):
        tod("run", tod.sequence("daily", sales))
    for start in ("flow:totals", TOTALS, "workspace/sales.csv#who", "workspace", "sequence:daily"):
        runs = viewer.get("/api/lineage/runs", params={"start": start}).json()
        assert [run["name"] for run in runs] == ["daily", "daily", "totals"][: 2 if "daily" in start else 3]
    first = viewer.get("/api/lineage/runs", params={"start": TOTALS}).json()[-1]["id"]
    assert graph(viewer, "flow:totals", view="summary", run=first)["nodes"] == nodes


def test_a_term_is_checked_and_never_saved_over_a_newer_edit(tod, client, sales):
    editor = client("editor")

    def save(version, **settings):
        return editor.put("/api/terms/amount", json={"settings": settings, "version": version})

    assert "amout" in save(None, columns=["workspace/sales.csv#amout"]).json()["error"]
    assert save(None, columns=["workspace/sales.csv#amount"]).status_code == 200
    assert f"{TOTALS}#total" in ids(editor, "term:amount")
    (term,) = editor.get("/api/terms").json()
    assert [save(term["version"], label=each).status_code for each in ("Amount", "Sum")] == [200, 409]
    tod.write("assets/terms/broken.yaml", f"columns: [{VALUE}]\n")
    listed = client("viewer").get("/api/terms")
    assert [each["settings"] and each["settings"]["label"] for each in listed.json()] == ["Amount", None]
    assert VALUE not in listed.text
    editor.delete("/api/terms/broken").raise_for_status()
    assert len(editor.get("/api/terms").json()) == 1


TOWN, OLD_TOWN = "Canaryville", "Finchburg"


@pytest.fixture
def pivoted(tod, sqlite):
    """A pivot by town, and all that can lie below one."""
    wide = {"type": "pivot", "input": "sales", "by": "item", "column": "town", "measure": "sum(amount)"}
    rules = [{"range": TOWN, "min": 0}]
    tod.flow("wide", sales=source("workspace/sales.csv"), wide=wide, out=sink("wide", "by_town/wide"))
    tod.copy("stored", "workspace/by_town", "lite/wide")
    tod.copy("once", "workspace/by_town/wide.parquet", "workspace/book.xlsx/Old")
    tod.flow(
        "onward",
        a=source("lite/wide"),
        b=source("workspace/by_town/wide.parquet", columns=["item", TOWN]),
        both={"type": "join", "left": "a", "right": "b", "keys": ["item"], "prefix": "other"},
        more={"type": "prepare", "input": "both", "steps": [{"formula": {"twice": f"{TOWN} + {TOWN}"}}]},
        checked={"type": "validate", "input": "more", "rules": rules},
        out=sink("checked", "onward"),
    )
    tod.write("data/sales.csv", f"item,town,amount\ntea,{OLD_TOWN},2\n")
    tod("run", tod.sequence("first", "wide", "once"))
    tod.write("data/sales.csv", f"item,town,amount\ntea,{TOWN},2\n")
    run = tod.json("run", tod.sequence("all", "wide", "stored", "onward"))["run_id"]
    tod.document("assets/repositories/towns.yaml", dataset="lite/wide", fields={TOWN: "exact"})
    tod.document("assets/terms/sold.yaml", columns=[f"lite/wide#{TOWN}", "lite/wide#item"])
    tod("lineage", f"lite/wide#{TOWN}", "--save", "Town")
    sqlite.sql(f"CREATE VIEW seen AS SELECT item, {TOWN} + 1 FROM wide")
    return run


def answers(browser, run, datasets):
    """What each route that names columns says, in lower case."""
    questions = [("catalog/" + route, {"address": each}) for each in datasets for route in ("dataset", "last-run")]
    starts = ("workspace/sales.csv", "workspace/sales.csv#amount", "workspace/sales.csv#town")
    questions += [("lineage", {"start": each, **more}) for each in starts for more in ({}, {"run": run})]
    questions += [("lineage", {"start": each}) for each in ("term:sold", *datasets)]
    questions += [("lineage", {"start": "flow:onward", "view": each}) for each in ("external", "summary")]
    questions += [("search", {"text": each}) for each in ("canary", "finch")]
    plain = ("lineage/saved", "lineage/saved/Town", "terms", "repositories", "repositories/towns", "flows/onward")
    questions += [(each, {}) for each in plain]
    return [browser.get(f"/api/{path}", params=query).raise_for_status().text.lower() for path, query in questions]


def test_a_viewer_sees_no_column_that_a_pivot_named_after_a_value(tod, client, pivoted):
    def columns(address):
        found = viewer.get("/api/catalog/dataset", params={"address": address}).json()
        return [each["name"] for each in found["columns"]], found["withholds_columns"]

    def leaks():
        return [each for each in answers(viewer, pivoted, datasets) if TOWN.lower() in each or OLD_TOWN.lower() in each]

    viewer, wide, onward = client("viewer"), "workspace/by_town/wide.parquet", "workspace/onward.parquet"
    datasets = ["lite/seen", wide, "lite/wide", onward, "workspace/book.xlsx", "workspace/book.xlsx/Old"]
    assert leaks() == []
    told = answers(client("reader"), pivoted, datasets)
    assert sum(TOWN.lower() in each or OLD_TOWN.lower() in each for each in told) == len(told) - 5
    assert columns(onward) == (["item", "otheritem", "twice"], True)
    assert columns("workspace/sales.csv") == (["item", "town", "amount"], False)
    assert {wide, f"{onward}#twice"} <= ids(viewer, "workspace/sales.csv#amount")
    guesses = (viewer.get("/api/lineage", params={"start": f"{wide}#{each}"}) for each in (TOWN, "Oslo"))
    assert len({(each.status_code, each.text) for each in guesses}) == 1

    record = tod.root / ".tod/pivoted.json"
    kept = record.read_bytes()
    record.unlink()
    assert (leaks(), columns(onward)) == ([], (["item"], True))

    record.write_bytes(kept)
    for flow in ("wide", "stored", "once"):
        (tod.root / f"assets/flows/{flow}.yaml").unlink()
    tod("mv", "workspace/book.xlsx", "workspace/moved.xlsx")
    datasets[-2:] = ["workspace/moved.xlsx"]
    assert leaks() == []


def test_a_viewer_sees_the_columns_that_a_pivot_lists(tod, client):
    tod.write("data/sales.csv", "town,amount\nOslo,2\n")
    wide = {"type": "pivot", "input": "sales", "column": "town", "values": ["Oslo"], "measure": "sum(amount)"}
    tod("run", tod.flow("wide", sales=source("workspace/sales.csv"), wide=wide, out=sink("wide", "wide")))
    assert "workspace/wide.parquet#Oslo" in ids(client("viewer"), "workspace/sales.csv#amount")
