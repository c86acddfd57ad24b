import gzip
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import expect

from tests.browser.screen import (
    alert,
    button,
    cell,
    choose,
    faster_than_timers,
    field,
    is_whole,
    item,
    paste,
    press,
    show,
    submit,
    visit,
)

UNTIDY = (
    "Price list\n\nsku;name;price;since\n007;Thé vert;4,50;03/04/2024\n\n008;=Café;12,00\n009;Maté;7,50;05/06/2024\n"
)


def test_an_untidy_file_is_uploaded_set_up_edited_summed_up_and_downloaded(page, folder):
    show(page, folder)
    button(page, "Upload").click()
    file = {"name": "prices.csv", "mimeType": "text/csv", "buffer": UNTIDY.encode()}
    page.locator("input[type=file]").set_input_files(file)
    page.get_by_label("Repair untidy CSV files").check()
    submit(page, "Upload")
    expect(page.get_by_text("padded rows: 1")).to_be_visible()
    expect(cell(page, "007")).to_be_visible()
    expect(cell(page, "03/04/2024")).to_be_visible()

    page.get_by_role("tab", name="Read settings").click()
    expect(field(page, "Delimiter")).to_have_attribute("placeholder", ";")
    button(page, "Values").click()
    field(page, "Date format").fill("%d/%m/%Y")
    expect(cell(page, "2024-04-03")).to_be_visible()
    button(page, "Download").click()
    expect(page.get_by_role("dialog")).to_contain_text("apply your read settings first")
    button(page, "Cancel").click()
    # The upload's message stays until it is dismissed, so it would take these clicks if it covered their buttons.
    button(page, "Apply").click()
    expect(page.get_by_text("Read settings saved")).to_be_visible()

    page.get_by_role("tab", name="Edit").click()
    cell(page, "4,50").click()
    paste(page.get_by_role("grid"), "10,50\n")
    button(page, "Save").click()
    button(page.get_by_role("alert").filter(has_text="padded rows: 1"), "Dismiss").click()
    expect(page.get_by_text("The old version is in the trash")).to_be_visible()
    assert "007;Thé vert;10,50;03/04/2024\n" in (folder / "prices.csv").read_text()

    page.get_by_role("tab", name="Statistics").click()
    page.reload()
    expect(page.get_by_role("group", name="price", exact=True)).to_contain_text("Min7.50Max12.00Mean10")
    expect(page.get_by_role("img", name="Histogram of price")).to_be_visible()
    page.set_viewport_size({"width": 1024, "height": 720})
    assert all(map(is_whole, [page.get_by_role("region", name="Statistics"), *page.get_by_role("definition").all()]))
    button(page, "Count rows").click()
    expect(page.get_by_text("4 columns · 3 rows")).to_be_visible()

    button(page, "Download").click()
    page.get_by_label("Exact").check()
    with page.expect_download() as download:
        submit(page, "Download")
    assert download.value.suggested_filename == "prices.csv.gz"
    lines = gzip.decompress(download.value.path().read_bytes()).decode().splitlines()
    assert lines[1:3] == ["007,Thé vert,10.50,2024-04-03", "008,=Café,12.00,"]


def test_odd_names_and_values_are_shown_as_they_are(page, folder):
    name = "<b>50% #1?.csv"
    (folder / name).write_text('id,<i>text\n1,\n2,""\n3,"  "\n4,<img src=x>\n5,NULL\n')
    show(page, folder)
    page.get_by_role("link", name=name).click()
    page.reload()
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    expect(page.get_by_role("columnheader").last).to_contain_text("<i>text")
    texts = page.locator("[role=gridcell][aria-colindex='2']")
    expect(texts).to_have_text(["NULL", "empty", "··", "<img src=x>", "NULL"])
    assert texts.first.inner_html() != texts.last.inner_html()


def test_rows_and_columns_are_edited_by_keyboard_with_undo(page, folder):
    (file := folder / "pets.csv").write_text("id,pet\n1,cat\n2,dog\n3,eel\n")
    show(page, file, "edit")
    page.get_by_role("grid").focus()
    press(page, "ArrowRight", "o", "w", "l", "Enter", "Delete", "Control+z", "Shift+F10")
    page.get_by_role("menuitem", name="Delete row").press("Enter")
    press(page, "Shift+F10")
    page.get_by_role("menuitem", name="Rename column").press("Enter")
    field(page, "Name").fill("animal")
    submit(page, "Rename")
    button(page, "Add a row").press("Enter")
    press(page, "4", "Tab", "y", "a", "k", "Enter", "Control+z", "Control+Shift+z", "ArrowLeft")
    paste(page.get_by_role("grid"), "1.50\tyak\r\n5\tant\r\n")

    button(page, "Download").click()
    expect(button(page, "Download as saved")).to_be_visible()
    button(page, "Cancel").click()
    choose(page, "Rename")
    field(page, "Name").fill("zoo.csv")
    submit(page, "Rename")
    page.get_by_role("tab", name="Edit").click()
    cell(page, "ant").click()
    press(page, "b", "e", "e", "Control+s")
    expect(page.get_by_text("The old version is in the trash")).to_be_visible()
    assert (folder / "zoo.csv").read_text() == "id,animal\n1,owl\n3,eel\n1.50,yak\n5,bee\n"


def test_an_edit_over_a_newer_file_is_refused_and_kept(page, folder, refusals):
    refusals.add(409)
    (file := folder / "pets.csv").write_text("id,pet\n1,cat\n2,dog\n")
    show(page, file, "edit")
    cell(page, "cat").click()
    press(page, "o", "x", "Enter")
    page.get_by_role("tab", name="Information").click()
    page.go_back()
    expect(cell(page, "ox")).to_be_visible()
    file.write_text("id,pet\n1,cat\n2,wolf\n")
    button(page, "Save").click()
    expect(alert(page, "Someone has changed this file")).to_be_visible()
    assert file.read_text() == "id,pet\n1,cat\n2,wolf\n"
    button(page, "Keep my edits on this version").click()
    button(page, "Save").click()
    expect(page.get_by_text("The old version is in the trash")).to_be_visible()
    assert file.read_text() == "id,pet\n1,ox\n2,wolf\n"


def test_settings_over_newer_ones_are_refused_and_kept(page, folder, site, refusals):
    refusals.add(409)
    (file := folder / "pets.csv").write_text("id\tpet\n1\tcat\n")
    show(page, file, "settings")
    button(page, "Detect").click()
    expect(field(page, "Delimiter")).to_have_value("(tab)")
    button(page, "Columns and rows").click()
    field(page, "File column").fill("origin")
    field(page, "Lenient").select_option(label="Yes")
    field(page, "Overflow field").fill("rest")
    field(page, "Selection").fill("SELECT origin, rest, upper(pet) AS loud FROM ${ResultTable}")
    expect(cell(page, "CAT")).to_be_visible()
    button(page, "Declare fields").click()
    expect(page.get_by_role("group", name="Fields 2")).to_be_visible()
    other, at = site.client(), {"address": f"workspace/{folder.name}/pets.csv"}
    theirs = other.get("/api/settings", params=at).json() | {"layout": {"trim": True}}
    other.put("/api/settings", params=at, json=theirs).raise_for_status()
    button(page, "Apply").click()
    button(page, "Replace their version with mine").click()
    expect(page.get_by_text("Read settings saved")).to_be_visible()
    saved = other.get("/api/settings", params=at).json()["layout"]
    assert (saved["delimiter"], saved["fields"][1:], "trim" in saved) == (
        "\t",
        [{"name": "pet", "type": "VARCHAR"}],
        False,
    )


def test_xml_rows_and_nested_values_are_picked_from_the_file(page, folder, refusals):
    refusals.add(400)
    order = "<order><id>1</id><item><sku>tea</sku></item><item><sku>jam</sku></item></order>"
    buyer = "<buyer><name>Ann</name><city>Oslo</city></buyer>"
    (folder / "shop.xml").write_text(f"<shop>{order * 2}{buyer * 2}</shop>")
    items = [[{"sku": "tea"}, {"sku": "jam"}]] * 2
    pq.write_table(pa.table({"id": [1, 1], "item": items}), folder / "shop.parquet")
    for name in ("shop.xml", "shop.parquet"):
        show(page, folder / name, "settings")
        if name == "shop.xml":
            expect(alert(page, "several kinds of rows")).to_be_visible()
            field(page, "Row tag").click()
            page.get_by_role("option", name="order").click()
        button(page, "Add to explode").click()
        page.get_by_role("textbox", name="Explode 1").click()
        page.get_by_role("option", name="item").click()
        button(page, "Add to picks").click()
        page.get_by_role("group", name="Picks 1").get_by_role("textbox", name="Path").click()
        page.get_by_role("option").get_by_text("item[].sku", exact=True).click()
        expect(page.get_by_role("columnheader", name="item.sku")).to_be_visible()
        expect(cell(page, "jam")).to_have_count(2)
        button(page, "Apply").click()
        expect(page.get_by_text("No changes")).to_be_visible()


def test_json_paths_and_sheets_are_picked_from_the_file(page, folder, refusals):
    refusals.add(400)
    (folder / "shop.json").write_text(json.dumps({"staff": [{"who": {"name": "Ann"}}], "stock": [{"sku": "tea"}]}))
    show(page, folder / "shop.json", "settings")
    expect(alert(page, "several lists")).to_be_visible()
    field(page, "Path").click()
    page.get_by_role("option", name="staff").click()
    button(page, "Add to picks").click()
    page.get_by_role("group", name="Picks 1").get_by_role("textbox", name="Path").click()
    page.get_by_role("option").get_by_text("who.name", exact=True).click()
    expect(cell(page, "Ann")).to_be_visible()
    button(page, "Discard").click()

    book = openpyxl.Workbook()
    for sheet, word in ((book.active, "first"), (book.create_sheet("Later"), "second")):
        sheet.append(["word", "n"])
        sheet.append([word, 1])
    book.save(folder / "book.xlsx")
    show(page, folder / "book.xlsx", "settings")
    field(page, "Sheet names").click()
    page.get_by_role("option", name="Later").click()
    expect(cell(page, "second")).to_be_visible()
    field(page, "Sheets").select_option("numbers")
    button(page, "Add to sheet numbers").click()
    expect(alert(page, "write a whole number, or remove it")).to_contain_text("number 1")


def test_files_are_made_renamed_deleted_and_restored_from_the_tree(page, folder):
    (folder / "a.csv").write_text("n\n1\n")
    show(page, folder)
    expect(item(page, folder.name)).to_have_attribute("aria-selected", "true")
    page.get_by_role("tree").focus()
    with faster_than_timers(page):
        press(page, "ArrowRight", "Shift+F10", "ArrowDown")
    expect(page.get_by_role("menuitem", name="Upload files")).to_be_focused()
    with faster_than_timers(page):
        press(page, "ArrowDown", "ArrowDown", "Enter", "Tab")
    page.keyboard.type("id\nname")
    submit(page, "Create")
    expect(page.get_by_role("columnheader")).to_have_text(["id", "name"])
    expect(page.get_by_role("tree")).to_be_focused()

    item(page, "untitled.csv").click(button="right")
    page.get_by_role("menuitem", name="Rename").click()
    field(page, "Name").fill("b.csv")
    submit(page, "Rename")
    expect(page.get_by_role("heading", name="b.csv")).to_be_visible()

    press(page, "Shift+ArrowUp", "Shift+F10")
    page.get_by_role("menuitem", name="Delete").press("Enter")
    submit(page, "Delete")
    expect(page.get_by_text("Nothing here yet")).to_be_visible()

    visit(page, "Trash")
    button(page.get_by_role("row", name=f"{folder.name}/b.csv"), "Restore").click()
    submit(page, "Restore")
    assert [(each.name, each.read_text()) for each in folder.iterdir()] == [("b.csv", '"id","name"\n')]


def test_a_dropped_file_goes_to_the_selected_folder(page, folder):
    show(page, folder)
    expect(page.get_by_text("Nothing here yet")).to_be_visible()
    dragged = page.evaluate_handle(
        "() => { const d = new DataTransfer(); d.items.add(new File(['n\\n42\\n'], 'n.csv')); return d }"
    )
    page.dispatch_event("main", "drop", {"dataTransfer": dragged})
    submit(page, "Upload")
    expect(cell(page, "42")).to_be_visible()
    assert (folder / "n.csv").exists()


def test_only_what_is_in_view_of_a_wide_table_or_a_full_folder_is_drawn(page, folder, tmp_path, site):
    rows = [[f"c{column}" if row < 0 else f"r{row}c{column}" for column in range(500)] for row in range(-1, 100)]
    (folder / "wide.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    show(page, folder / "wide.csv")
    page.get_by_role("grid").press("Control+End")
    expect(cell(page, "r99c499")).to_be_in_viewport()
    assert page.get_by_role("gridcell").count() < 1000

    for number in range(10_000):
        (tmp_path / f"{number:05}.csv").touch()
    admin = site.client()
    admin.put("/api/connections/many", json={"settings": {"kind": "folder", "path": str(tmp_path)}}).raise_for_status()
    page.goto("/catalog/many")
    item(page, "many").click()
    expect(item(page, "00000.csv")).to_be_visible()
    field(page, "Filter datasets").fill("0999")
    expect(item(page, "09999.csv")).to_be_visible()
    button(page, "Clear the filter").click()
    expect(item(page, "00000.csv")).to_be_attached()
    assert page.get_by_role("treeitem").count() < 100
    admin.delete("/api/connections/many").raise_for_status()


def test_an_upload_offers_to_drop_the_settings_that_it_contradicts(page, folder):
    def upload(content):
        show(page, folder)
        button(page, "Upload").click()
        page.locator("input[type=file]").set_input_files({"name": "k.csv", "mimeType": "text/csv", "buffer": content})
        submit(page, "Upload")

    upload("Kunden\n\nid;name\n1;Müller\n".encode("cp1252"))
    page.get_by_role("tab", name="Read settings").click()
    button(page, "Detect").click()
    expect(field(page, "Delimiter")).to_have_value(";")
    button(page, "Apply").click()
    expect(page.get_by_text("Read settings saved")).to_be_visible()
    upload("id;name\n1;Jörg\n2;Ann\n3;Bob\n".encode())
    expect(page.get_by_text("contradict this file")).to_be_visible()
    button(page, "Drop these settings").click()
    expect(cell(page, "Jörg")).to_be_visible()


def test_the_open_file_s_figures_follow_when_someone_replaces_or_deletes_it(page, folder, refusals):
    refusals |= {400, 404}
    (file := folder / "n.csv").write_text("n\n1\n")
    show(page, file, "statistics")
    button(page, "Count rows").click()
    expect(page.get_by_text("1 column · 1 row")).to_be_visible()
    expect(page.get_by_text("On all 1 row.")).to_be_visible()
    file.write_text("n\n1\n2\n")
    expect(page.get_by_text("1 column · 2 rows")).to_be_visible()
    expect(page.get_by_text("On all 2 rows.")).to_be_visible()
    file.unlink()
    button(page, "Refresh").click()
    expect(alert(page, "may have been moved or deleted")).to_be_visible()
    expect(page.get_by_text("2 rows")).to_have_count(0)
