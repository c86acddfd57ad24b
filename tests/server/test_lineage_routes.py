import pytest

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
    assert save(None, columns=["workspace/sales.csv#amount"]).status_code == 204
    assert f"{TOTALS}#total" in ids(editor, "term:amount")
    (term,) = editor.get("/api/terms").json()
    assert [save(term["version"], label=each).status_code for each in ("Amount", "Sum")] == [204, 409]
    tod.write("assets/terms/broken.yaml", f"columns: [{VALUE}]\n")
    listed = client("viewer").get("/api/terms")
    assert [each["settings"] and each["settings"]["label"] for each in listed.json()] == ["Amount", None]
    assert VALUE not in listed.text
    editor.delete("/api/terms/broken").raise_for_status()
    assert len(editor.get("/api/terms").json()) == 1
