import re
import sqlite3
from contextlib import closing

from playwright.sync_api import expect

from tests.browser.screen import alert, button, choose, field, item, press, sent, submit


def execute(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def test_a_schema_is_migrated_and_scheduled_and_its_failed_table_retried(page, owner, folder, tmp_path):
    execute(
        farm := tmp_path / "farm.db",
        "CREATE TABLE goats (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO goats VALUES (1, 'Bo'), (2, 'Al');"
        "CREATE TABLE hens (ring INTEGER, eggs INTEGER); INSERT INTO hens VALUES (1, 3), (1, 4);"
        "CREATE TABLE scraps (id INTEGER)",
    )
    owner.write("resources/connections/farm.yaml", f"kind: sqlite\npath: {farm}\n")
    page.goto("/catalog")
    item(page, "farm").click(button="right")
    page.get_by_role("menuitem", name="Migrate").click()
    field(page, "Target").fill(f"workspace/{folder.name}")
    field(page, "Format").select_option("csv")
    button(page, "Leave out farm/scraps").click()
    button(page, "farm/hens").click()
    expect(page.get_by_role("row", name="eggs INTEGER eggs", exact=False).last).to_be_visible()
    field(page, "Key").press_sequentially("ring")
    press(page, "ArrowDown", "Enter", "Escape")
    field(page, "Mask").fill("goats=name")
    press(page, "Enter")
    expect(page).to_have_url(re.compile("masks=goats"))
    field(page, "Sequence name").fill("farm_copy")
    field(page, "Repeat").select_option(label="Every week")
    field(page, "At").fill("06:30")
    expect(page.get_by_role("list", name="Next runs").get_by_role("listitem")).to_have_text(
        [re.compile("Monday.*06:30")] * 5
    )
    expect(page.get_by_text("No scheduler is running")).to_be_visible()
    page.reload()
    assert not list(folder.iterdir())
    button(page, "Migrate 2 datasets").click()

    goats, hens = (page.get_by_role("rowgroup", name=f"{name}.csv") for name in ("goats", "hens"))
    expect(goats).to_contain_text("Values match")
    expect(hens).to_contain_text(re.compile("Failed.*ring"))
    execute(farm, "UPDATE hens SET ring = 2 WHERE eggs = 4")
    button(page, "Retry failed").click()
    expect(page.get_by_role("status", name="Run")).to_contain_text("Succeeded2 of 2 targets written")
    expect(goats).to_contain_text("Written by the earlier run")
    expect(page.get_by_role("rowgroup", name=".csv")).to_contain_text(["hens.csv", "goats.csv"])
    expect(page.get_by_role("navigation", name="History").get_by_role("link")).to_have_count(2)
    expect(page.get_by_text("Every Monday at 06:30")).to_be_visible()
    assert sorted((folder / "hens.csv").read_text().split()[1:]) == ["1,3", "2,4"]
    assert re.search(r"1,(?!Bo)[A-Z][a-z]\s", (folder / "goats.csv").read_text())

    (extra := owner.root / "data/extra.csv").write_text("id\n1\n")
    choose(page, "Change the migration")
    field(page, "Sequence name").fill("farmyard")
    field(page, "Another source").fill("workspace/extra.csv")
    field(page, "Cursors").fill("goats=id")
    saves = sent(page, "POST", "/api/migrations")
    button(page, "Save without running").dblclick()
    expect(page.get_by_role("heading", name="farmyard")).to_be_visible()
    expect(page.get_by_role("navigation", name="History").get_by_role("link")).to_have_count(2)
    (saved,) = (each.read_text() for each in owner.root.glob("assets/sequences/farm*"))
    assert (len(saves), "workspace/extra.csv" in saved, "goats=id" in saved) == (1, True, True)
    extra.unlink()


def test_a_migration_inside_a_sequence_has_its_own_outcome_and_is_changed(page, owner, site, folder, refusals):
    refusals.add(400)
    (folder / "a.csv").write_text("id\n1\n")
    here, admin = f"workspace/{folder.name}", site.client()
    barn = owner.write("resources/connections/barn.yaml", "kind: sqlite\npath: barn.db\n")
    order = {"sources": [f"{here}/a.csv"], "to": here, "format": "csv", "target_name": "b", "schedule": "0 1 * * *"}
    admin.post("/api/migrations?run=false", json=order | {"name": "haul"}).raise_for_status()
    owner.sequence("round", "haul", owner.copy("astray", f"{here}/none.csv", f"{here}/c.csv"))
    page.goto("/sequences/round")
    button(page, "Run now").first.click()
    expect(page.get_by_role("status", name="Run")).to_contain_text("Failed1 of 2 targets written")
    page.goto("/sequences/haul")
    expect(page.get_by_role("status", name="Run")).to_contain_text("Succeeded")
    page.get_by_role("switch").press("Space")
    expect(page.get_by_text("paused", exact=True)).to_be_visible()

    choose(page, "Change the migration")
    expect(field(page, "Target name")).to_have_value("b")
    field(page, "Target").fill("barn")
    field(page, "Target name").clear()
    field(page, "Repeat").select_option("custom")
    field(page, "Cron expression").clear()
    expect(alert(page, "The cron expression is empty")).to_be_visible()
    field(page, "Cron expression").fill("0 2 * * *")
    button(page, "Save without running").click()
    expect(page.get_by_text("Every day at 02:00")).to_be_visible()
    expect(page.get_by_role("switch")).to_be_checked()
    assert admin.get("/api/flows/haul__a").json()["document"]["nodes"]["target"]["dataset"] == "barn/a"
    for each in ("sequences/round", "sequences/haul", "flows/haul__a", "flows/astray"):
        (owner.root / f"assets/{each}.yaml").unlink()
    barn.unlink()


def test_a_mirror_shows_what_becomes_of_its_structure_and_its_rows(page, owner, tmp_path):
    execute(
        club := tmp_path / "club.db",
        "CREATE TABLE Teams (Id INTEGER PRIMARY KEY, Name TEXT UNIQUE);"
        "CREATE TABLE Players (Id INTEGER PRIMARY KEY, Team INTEGER CONSTRAINT plays_for REFERENCES Teams);"
        "CREATE TRIGGER cheer AFTER INSERT ON Teams BEGIN SELECT 1; END; INSERT INTO Players VALUES (1, 9)",
    )
    owner.write("resources/connections/club.yaml", f"kind: sqlite\npath: {club}\n")
    owner.write("resources/connections/league.yaml", f"kind: sqlite\npath: {tmp_path / 'league.db'}\n")
    page.goto("/migrate?sources=club&to=league")
    expect(field(page, "Structure")).to_have_value("tables")
    expect(page.get_by_role("list", name="Structure of club/Teams")).to_contain_text("left outtrigger cheer")
    field(page, "New names").select_option("lower")
    field(page, "Mode").select_option("mirror")
    field(page, "Find changes").select_option("log")
    expect(page.get_by_text("Compared whole at each run")).to_contain_text("club is none")
    field(page, "Find changes").select_option("compare")
    field(page, "Rules to do without").fill("plays_for")
    press(page, "Enter")
    expect(page.get_by_role("list", name="Structure of club/Players")).to_contain_text("foreign key plays_for")
    button(page, "club/Teams").click()
    page.get_by_text("Statements").click()
    expect(page.get_by_text('CREATE UNIQUE INDEX "teams_name_key"')).to_be_visible()
    button(page, "Migrate 2 datasets").click()
    expect(page.get_by_role("list", name="Structure of league/teams")).to_contain_text("carriedunique key")
    expect(page.get_by_role("rowgroup", name="players")).to_contain_text("left_out/club_to_league.sql")
    execute(club, "DELETE FROM Players")
    page.get_by_role("tab", name="Steps and schedule").click()
    page.get_by_label("Skip all later steps").check()
    button(page, "Run now").click()
    submit(page, "Save and run")
    expect(page.get_by_role("rowgroup", name="players")).to_contain_text("0 inserted, 0 updated, 1 deleted")
    assert "on_failure: stop" in (owner.root / "assets/sequences/club_to_league.yaml").read_text()


def test_a_sequence_is_created_ordered_paused_deleted_and_restored(page, owner, refusals):
    page.goto("/sequences")
    held = []
    page.route("**/api/steps", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/steps"):
        page.get_by_role("link", name="New sequence").click()
    field(page, "Name").fill("a/b")
    for name in ("nightly__orders", "nightly__products", "nightly__customers"):
        field(page, "Add a step").press_sequentially(name)
        # The names come only after the first is typed.
        while held:
            held.pop().continue_()
        page.get_by_role("option", name=name).wait_for()
        press(page, "Enter")
    steps = page.get_by_role("list", name="Steps").get_by_role("link")
    button(page, "Move nightly__orders").focus()
    press(page, "ArrowDown", "ArrowDown")
    expect(steps).to_have_text(["nightly__products", "nightly__customers", "nightly__orders"])
    button(page, "Move nightly__customers").drag_to(button(page, "Move nightly__products"))
    field(page, "Repeat").select_option(label="Every day")
    field(page, "Time zone").fill("Paris")
    page.get_by_role("option", name="Europe/Paris").click()
    button(page, "Save").click()
    expect(alert(page, "“Name” cannot be")).to_be_visible()
    field(page, "Name").fill("evening")
    button(page, "Save").click()
    page.get_by_role("switch").press("Space")
    expect(page.get_by_text("paused", exact=True)).to_be_visible()
    file = owner.root / "assets/sequences/evening.yaml"
    assert re.findall(r"__(\w+)|Europe/Paris", file.read_text()) == ["customers", "products", "orders", ""]

    refusals.add(409)
    page.get_by_role("tab", name="Steps and schedule").click()
    page.get_by_label("Skip all later steps").check()
    file.write_text(f"# Ask Ana first.\n{file.read_text()}")
    button(page, "Save").click()
    button(page, "Replace their version with mine").click()
    expect(page.get_by_text("No changes")).to_be_visible()
    assert re.fullmatch(r"# Ask Ana first\.\n.*on_failure: stop\n", file.read_text(), re.DOTALL)

    button(page, "More actions").click()
    page.get_by_role("menuitem", name="Delete").click()
    submit(page, "Delete")
    expect(page.get_by_role("link", name="nightly", exact=True)).to_be_visible()
    assert not file.exists()
    button(page, "Undo").click()
    expect(page.get_by_text("paused", exact=True)).to_be_visible()
    assert file.read_text().startswith("# Ask Ana first.")


def test_a_long_plan_draws_only_what_is_in_view(page, owner, folder):
    for number in range(120):
        (folder / f"t{number:03}.csv").write_text("id\n1\n" if number != 70 else "a,b\n1,2\n3,4,5\n")
    page.goto(f"/migrate?sources=workspace/{folder.name}&to=workspace/long")
    plan = page.get_by_role("region", name="Plan")
    plan.press("End")
    expect(plan.get_by_role("rowgroup", name="t119.csv")).to_be_in_viewport()
    expect(plan.get_by_role("rowgroup", name="t000.csv")).to_have_count(0)
    page.get_by_label("Only those that would fail (1)").check()
    expect(plan.get_by_role("rowgroup", name=".csv")).to_have_text([re.compile("t070.*Repair untidy CSV files")])
