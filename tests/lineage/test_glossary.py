import pytest

from tests.flows.designer import sink, source
from tests.lineage.test_traces import edges, ids
from tod_dagster.actions.terms import delete_term, list_terms, save_term
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project

PRICE = """# Agreed with finance.
label: Net price
definition: What an item costs before tax.
broader: money
columns:
  - workspace/items.parquet#price  # The master.
"""


@pytest.fixture
def shop(tod):
    steps = [{"formula": {"gross": "price * 2"}}, {"rename": {"price": "net"}}]
    items = source(tod.parquet("items", id=[1], price=[5]))
    tod.flow("list", items=items, p={"type": "prepare", "input": "items", "steps": steps}, out=sink("p", "list"))
    tod.document("assets/terms/money.yaml", kind="concept")
    tod.write("assets/terms/price.yaml", PRICE)
    return tod


def test_a_term_leads_to_its_columns_and_on_to_their_uses(shop):
    assert set(edges(shop, "term:money")) == {
        ("term:money", "term:price"),
        ("term:price", "items#price"),
        ("items#price", "list#net"),
        ("items#price", "list#gross"),
    }


def test_only_an_unchanged_copy_inherits_a_term(shop):
    inherited = {"list#net", "items#price", "term:price", "term:money"}
    assert ids(shop, "workspace/list.parquet#net", "--semantic") == inherited
    assert ids(shop, "workspace/list.parquet", "--semantic") == inherited
    assert "No term defines" in shop("lineage", "workspace/list.parquet#gross", "--semantic").stderr


def test_search_finds_a_term_by_its_label_and_its_definition(shop):
    for words in ("net price", "before tax"):
        assert "term:price" in shop("search", words).stdout


def test_check_finds_unknown_columns_and_terms_and_cycles(shop):
    shop.document("assets/terms/gross.yaml", columns="workspace/list.parquet#gross")
    shop("check")
    shop.document("assets/terms/money.yaml", broader=["price", "gros"], columns=["workspace/items.parquet#prize"])
    shop.document("assets/terms/bare.yaml", columns=["workspace/items.parquet"])
    errors = " ".join(shop.json("check", status=1)["errors"])
    for message in ("Did you mean gross?", "Did you mean price?", "broader than itself", "as ADDRESS#column"):
        assert message in errors


def test_a_term_follows_a_moved_dataset(shop):
    shop.document("assets/terms/key.yaml", columns="workspace/items.parquet#id")
    shop("mv", "workspace/items.parquet", "workspace/goods.parquet")
    assert (shop.root / "assets/terms/price.yaml").read_text() == PRICE.replace("items.", "goods.")
    assert ("term:key", "goods#id") in edges(shop, "term:key")


def test_saving_and_deleting_terms_keeps_comments(shop):
    project, file = Project.at(shop.root), shop.root / "assets/terms/price.yaml"
    settings = list_terms(project)["price"].model_dump()
    with pytest.raises(TodError, match="already exists"):
        save_term(project, "price", settings)
    with pytest.raises(TodError, match="has no column cost"):
        save_term(project, "cost", {"columns": "workspace/items.parquet#cost"})
    save_term(
        project, "price", settings | {"columns": [*settings["columns"], "workspace/list.parquet#net"]}, overwrite=True
    )
    assert file.read_text() == f"{PRICE}  - workspace/list.parquet#net\n"
    assert delete_term(project, "money").narrower == ["price"]
    assert list(list_terms(project)) == ["price"]
    assert "broader" not in file.read_text()
