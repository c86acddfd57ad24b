import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.browser.screen import alert, button, cell, field, item, press, sent, submit, visit
from tests.served import PASSWORD
from tests.systems import postgresql
from tod_dagster.project.folder import Project
from tod_dagster.project.secrets import save_variable


def test_a_database_is_added_browsed_and_removed(page, owner, tmp_path, refusals):
    with closing(sqlite3.connect(tmp_path / "zoo.db")) as database:
        database.executescript(
            "CREATE TABLE pets (id INTEGER PRIMARY KEY, pet TEXT); INSERT INTO pets VALUES (1, 'yak')"
        )
    page.goto("/connections")
    page.get_by_role("link", name="Add a connection").click()
    field(page, "Name").fill("zoo")
    refusals.add(400)
    field(page, "URL").fill("jdbc:postgresql://127.0.0.1/zoo")
    button(page, "Test").click()
    expect(alert(page, "Leave out jdbc:")).to_be_visible()
    field(page, "Kind").select_option("sqlite")
    (wrong := tmp_path / "wrong.db").write_text("This is no database, and long enough to show it.")
    field(page, "Path").fill(str(wrong))
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_be_visible()
    field(page, "Path").fill(str(tmp_path / "zoo.db"))
    button(page, "Test").click()
    expect(page.get_by_role("alert")).to_contain_text(["It works"])
    expect(page.get_by_role("alert")).to_have_count(1)
    submit(page, "Save")

    page.get_by_role("link", name="zoo").click()
    item(page, "zoo").click()
    item(page, "pets").click()
    expect(cell(page, "yak")).to_be_visible()
    button(page, "More actions").click()
    page.get_by_role("menuitem", name="Drop table").click()
    drops = sent(page, "DELETE", "/api/files")
    button(page.get_by_role("dialog", name="Drop zoo/pets?"), "Drop").dblclick()
    expect(page.get_by_text("Nothing here yet")).to_be_visible()
    assert len(drops) == 1

    visit(page, "Connections")
    save_variable(Project.at(owner.root), "ZOO_URL", f"sqlite:///{tmp_path}/zoo.db")
    button(page, "Edit zoo").click()
    field(page, "Kind").select_option(label="Any, from a variable")
    field(page, "URL env").fill("ZOO_URL")
    submit(page, "Save")
    expect(page.get_by_role("row", name="zoo")).to_contain_text("sqlite$ZOO_URL")
    button(page, "Remove zoo").click()
    submit(page, "Remove")
    expect(page.get_by_role("link", name="zoo")).to_have_count(0)


@pytest.mark.parametrize("refusals", [{400}])
def test_a_table_under_row_security_is_downloaded_only_on_request(page, owner, servers, tmp_path):
    with closing(postgresql.PostgreSQL("guarded", tmp_path, servers)) as system:
        system.sql(
            "CREATE TABLE a AS SELECT generate_series(1, 100) AS id",
            "ALTER TABLE a ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON a USING (id < 4)",
            f"CREATE USER {system.database} PASSWORD '{postgresql.PASSWORD}'; GRANT SELECT ON a TO {system.database}",
        )
        owner.shell("tod", "connect", "guarded", postgresql.url(system.port, system.database, system.database))
        page.goto("/catalog/guarded/public/a")
        button(page, "Download").click()
        button(page.get_by_role("dialog"), "Download").click()
        page.get_by_label("Only what is visible").check()
        submit(page, "Download")
        expect(page.get_by_text("Downloading 3 rows")).to_be_visible()
        page.goto("about:blank")
        (owner.root / "resources/connections/guarded.yaml").unlink()


def test_a_repository_is_made_and_tried(page):
    page.goto("/repositories?add")
    field(page, "Name").fill("clients")
    button(page, "Browse for dataset").click()
    item(page, "customers.csv").click()
    field(page, "Fields 1: name").click()
    page.get_by_role("option", name="name").click()
    field(page, "Match").select_option(label="edit_2")
    button(page, "Save").click()
    page.get_by_role("tab", name="Trial search").click()
    field(page, "Value to look up").fill("cafe du pond")
    press(page, "Enter")
    page.reload()
    expect(cell(page, "Café du Pont")).to_be_visible()


def test_search_leads_to_a_column_and_the_dark_look_is_kept(page):
    page.goto("/")
    button(page, "Switch to dark").click()
    press(page, "/")
    page.keyboard.type("postcode")
    expect(page.get_by_role("option").first).to_contain_text("workspace/customers.csv")
    press(page, "Enter")
    expect(page.get_by_role("row", name="postcode")).to_be_visible()
    page.reload()
    expect(button(page, "Switch to light")).to_be_visible()


def test_a_new_viewer_is_offered_metadata_only(page):
    page.goto("/accounts")
    button(page, "Add an account").click()
    field(page, "Name").fill("vera")
    field(page, "Password").fill(PASSWORD)
    page.get_by_label("Viewer").check()
    submit(page, "Save")
    page.request.post("/api/session", data={"name": "vera", "password": PASSWORD})

    page.goto("/catalog/workspace/customers.csv?tab=preview")
    expect(page.get_by_role("row", name="postcode")).to_be_visible()
    expect(page.get_by_role("tab")).to_have_text(["Information"])
    for name in ("Connections", "Accounts", "Trash", "Dagster"):
        expect(page.get_by_role("link", name=name)).to_have_count(0)
    expect(button(page, "Download").or_(button(page, "Add"))).to_have_count(0)
