import openpyxl
from playwright.sync_api import expect

from tests.browser.screen import alert, button, cell, choose, field, press, show, submit, visit


def test_a_file_is_described_and_moved_and_restored_into_its_renamed_folder(page, folder, refusals):
    refusals |= {400, 404}
    (folder / "kept").mkdir()
    (folder / "pets.csv").write_text("id,pet\n1,yak\n")
    show(page, folder / "pets.csv", "information")
    page.get_by_role("button", name="description").click()
    field(page, "Description").fill("<b>Ours</b>")
    submit(page, "Save")

    button(page, "More actions").click()
    page.get_by_role("menuitem", name="Move").click()
    field(page, "Folder").fill(f"workspace/{folder.name}/kept")
    submit(page, "Move")
    expect(page).to_have_url(f"/catalog/workspace/{folder.name}/kept/pets.csv")
    expect(cell(page, "yak")).to_be_visible()
    expect(page.get_by_text("<b>Ours</b>")).to_be_visible()
    assert [each.name for each in folder.iterdir()] == ["kept"]

    choose(page, "Delete")
    submit(page, "Delete")
    (folder / "sibling").mkdir()
    show(page, folder / "kept")
    choose(page, "Rename")
    field(page, "Name").fill("sibling")
    button(page, "Rename").click()
    expect(page.get_by_role("dialog")).to_contain_text("already exists")
    field(page, "Name").fill("renamed")
    submit(page, "Rename")
    visit(page, "Trash")
    button(page.get_by_role("row", name="renamed/pets.csv"), "Restore").click()
    submit(page, "Restore")
    assert sorted(str(each.relative_to(folder)) for each in folder.rglob("*")) == [
        "renamed",
        "renamed/pets.csv",
        "sibling",
    ]


def test_a_mixed_folder_is_described_and_a_later_sheet_s_column_is_found(page, folder, refusals):
    refusals.add(400)
    book = openpyxl.Workbook()
    for sheet, column in ((book.active, "early"), (book.create_sheet("Refunds"), "grievance")):
        sheet.append([column, "n"])
        sheet.append(["x", 1])
    book.save(folder / "book.xlsx")
    (folder / "broken.json").write_text("{")
    show(page, folder, "information")
    page.get_by_role("button", name="description").click()
    field(page, "Description").fill("All sorts")
    submit(page, "Save")
    expect(page.get_by_text("All sorts").first).to_be_visible()
    press(page, "/")
    page.keyboard.type("grievance")
    page.get_by_role("option", name="book.xlsx/Refunds").click()
    expect(page.get_by_role("row", name="grievance")).to_be_visible()


def test_a_connection_is_edited(page, owner, tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.csv").write_text("id\n1\n")
    owner.write("resources/connections/attic.yaml", f"kind: folder\npath: {tmp_path}/old\n")
    page.goto("/connections")
    button(page, "Edit attic").click()
    field(page, "Path").fill(str(tmp_path / "new"))
    submit(page, "Save")
    page.get_by_role("link", name="attic").click()
    expect(page.get_by_role("link", name="new.csv")).to_be_visible()


def test_a_repository_is_deleted_unless_a_flow_uses_it_and_restored(page, owner, folder, refusals):
    refusals.add(400)
    page.goto("/repositories/countries")
    choose(page, "Delete")
    button(page, "Delete").click()
    expect(alert(page, "The repository countries is used by")).to_be_visible()

    (file := folder / "prices.csv").write_text("item,price\ntea,13.80\n")
    owner.document(
        "assets/repositories/buyers.yaml", dataset=f"workspace/{folder.name}/{file.name}", fields={"price": {}}
    )
    owner.flow("half_done", priced={"type": "lookup", "repository": "buyers"})
    page.goto("/repositories/buyers?tab=search&text=13.8")
    expect(cell(page, "tea")).to_be_visible()
    file.write_text("item,cost\ntea,13.80\n")
    page.goto("/repositories/buyers")
    expect(alert(page, "This repository is broken")).to_contain_text("price")
    expect(page.get_by_role("navigation", name="Repositories").get_by_role("link", name="buyers")).to_contain_text(
        "Broken"
    )
    expect(page.get_by_role("link", name="half_done")).to_be_visible()
    (owner.root / "assets/flows/half_done.yaml").unlink()
    choose(page, "Delete")
    submit(page, "Delete")
    expect(page.get_by_role("link", name="countries").first).to_be_visible()
    expect(page.get_by_role("link", name="buyers")).to_have_count(0)
    assert not (owner.root / "assets/repositories/buyers.yaml").exists()
    visit(page, "Trash")
    button(page.get_by_role("row", name="buyers"), "Restore").click()
    field(page, "Name").fill("former_buyers")
    submit(page, "Restore")
    expect(page.get_by_role("heading", level=1)).to_have_text("former_buyers")
    (owner.root / "assets/repositories/former_buyers.yaml").unlink()


def test_what_is_typed_during_a_save_is_kept_for_the_next(page, owner):
    page.goto("/glossary?add")
    held = []
    page.route("**/api/terms/margin", lambda route: held.append(route), times=1)
    field(page, "Label").fill("Margin")
    with page.expect_request("**/api/terms/margin"):
        button(page, "Save").click()
    while not held:
        page.wait_for_timeout(10)
    field(page, "Definition").fill("What is left.")
    held.pop().continue_()
    expect(page.get_by_role("heading", level=1)).to_have_text("Margin")
    expect(field(page, "Definition")).to_have_value("What is left.")
    button(page, "Save").click()
    expect(page.get_by_role("tab", name="Information")).to_have_attribute("aria-selected", "true")
    saved = owner.root / "assets/terms/margin.yaml"
    assert "What is left." in saved.read_text()
    saved.unlink()


def test_a_term_in_cyrillic_is_saved_and_renamed_with_its_unsaved_work(page, owner):
    page.goto("/glossary?add")
    field(page, "Label").fill("Выручка")
    button(page, "Save").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Выручка")
    with (owner.root / "assets/terms/term.yaml").open("a") as file:
        file.write("columns: [workspace/customers.csv#gone]\n")
    page.reload()
    expect(page.get_by_role("list", name="Linked columns")).to_contain_text("not found")
    page.get_by_role("tab", name="Edit").click()
    field(page, "Definition").fill("What came in.")
    choose(page, "Rename the term")
    field(page.get_by_role("dialog"), "Name").fill("takings")
    submit(page, "Rename")
    page.get_by_role("tab", name="Edit").click()
    button(page, "Save").click()
    expect(page.get_by_role("tab", name="Information")).to_have_attribute("aria-selected", "true")
    renamed = owner.root / "assets/terms/takings.yaml"
    assert "What came in." in renamed.read_text()
    renamed.unlink()
