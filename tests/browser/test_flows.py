import re

from playwright.sync_api import expect

from tests.browser.screen import alert, button, cell, choose, field, is_whole, item, press, sent, show, submit
from tests.served import PASSWORD, target_held
from tod_dagster.project.accounts import Accounts
from tod_dagster.project.folder import Project

ORDERS = "id,customer_id,amount\n1,1,13.80\n2,2,39.00\n3,1,6.90\n4,3,0.05\n"
CUSTOMERS = "id,country\n1,FR\n2,NO\n3,FR\n"


def node(page, name):
    return page.locator(f'.react-flow__node[data-id="{name}"]')


def link(page, source, target, setting):
    node(page, source).locator(".source").first.drag_to(node(page, target).locator(f'[data-handleid=":{setting}"]'))


def settings(page):
    return page.get_by_role("complementary", name="Settings")


def test_two_uploads_are_joined_summed_written_and_run_by_mouse(page, folder, refusals):
    refusals |= {400, 404}
    show(page, folder)
    button(page, "Upload").click()
    files = {"orders.csv": ORDERS, "clients.csv": CUSTOMERS}
    page.locator("input[type=file]").set_input_files(
        [{"name": name, "mimeType": "text/csv", "buffer": text.encode()} for name, text in files.items()]
    )
    submit(page, "Upload")
    page.get_by_role("link", name="Flows", exact=True).click()
    button(page, "New flow").click()
    field(page, "Name").fill("by_mouse")
    submit(page, "Create")

    canvas, panel = page.get_by_role("group", name="Canvas"), settings(page)
    if not item(page, "clients.csv").is_visible():
        item(page, folder.name).click()
    item(page, "orders.csv").drag_to(canvas, target_position={"x": 110, "y": 80})
    expect(cell(page, "13.80")).to_be_visible()
    item(page, "clients.csv").drag_to(canvas, target_position={"x": 110, "y": 220})
    button(page, "Join").drag_to(canvas, target_position={"x": 360, "y": 140})
    link(page, "orders", "join", "left")
    link(page, "clients", "join", "right")
    expect(node(page, "join")).to_contain_text("“Keys” is missing")
    button(panel, "Add to keys").click()
    for label, column in (("Keys 1: name", "customer_id"), ("Keys 1: value", "country"), ("Keys 1: value", "id")):
        field(panel, label).click()
        page.get_by_role("option").get_by_text(column, exact=True).locator("visible=true").click()
        field(panel, label).blur()
    expect(cell(page, "NO")).to_be_visible()

    button(page, "Aggregate").click()
    expect(panel.get_by_role("status", name="Problems")).to_have_text("Give it columns to group by, or measures.")
    field(panel, "By").click()
    page.get_by_role("option", name="country").click()
    button(panel, "Add to measures").click()
    expect(panel.get_by_role("status", name="Problems")).to_have_text("“Measures” has a line that is not filled in.")
    page.keyboard.type("revenue")
    panel.get_by_label("Measures 1: value").press_sequentially("sum(amo")
    page.get_by_role("option", name="amount").click()
    page.keyboard.type(")")
    expect(cell(page, "20.75")).to_be_visible()

    button(page, "Sink").click()
    field(panel, "Dataset").fill(f"workspace/{folder.name}/clients.csv")
    panel.get_by_text("Replace", exact=True).click()
    expect(panel).to_contain_text("This file exists. Each run replaces all that it holds.")
    field(panel, "Dataset").fill(f"workspace/{folder.name}/revenue.csv")
    expect(panel).to_contain_text("This dataset does not exist yet")
    button(page, "Save and run").click()
    expect(page.get_by_text("Values match")).to_be_visible(timeout=120_000)
    expect(node(page, "orders")).to_contain_text("4 rows")
    assert (folder / "revenue.csv").read_text().splitlines()[1:] == ["FR,20.75", "NO,39.00"]


def test_datasets_are_added_to_a_flow_which_is_finished_and_run_by_keyboard(page, owner, folder, refusals):
    refusals |= {400, 404}
    (folder / "customers.csv").write_text(CUSTOMERS)
    (folder / "orders.csv").write_text(ORDERS)

    def tab_to(target, key="Tab"):
        target.wait_for(state="attached")
        for _ in range(60):
            if target.evaluate("element => element === document.activeElement"):
                return
            press(page, key)
        raise AssertionError(f"{key} does not reach {target}")

    show(page, folder / "customers.csv")
    expect(cell(page, "NO")).to_be_visible()
    tab_to(page.get_by_role("tree"))
    press(page, "Shift+ArrowDown", "Shift+F10")
    tab_to(page.get_by_role("menuitem", name="Add to a flow"), "ArrowDown")
    press(page, "Enter")
    expect(field(page, "Name")).to_be_focused()
    page.keyboard.type("by_keys")
    tab_to(field(page, "Set all"))
    page.keyboard.type("In a j")
    tab_to(button(page, f"Move workspace/{folder.name}/orders.csv"))
    press(page, "ArrowUp")
    expect(page.get_by_role("dialog").get_by_role("listitem").first).to_contain_text("orders.csv")
    tab_to(button(page.get_by_role("dialog"), "Add"))
    press(page, "Enter")
    expect(cell(page, "13.80")).to_be_visible()

    panel = settings(page)
    press(page, "Alt+a")
    tab_to(button(page, "Aggregate"), "a")
    press(page, "Enter")
    expect(field(panel, "By")).to_be_focused()
    tab_to(field(panel, "Input"), "Shift+Tab")
    page.keyboard.type("orders")
    expect(page.get_by_label("Link from orders to aggregate")).to_be_attached()
    press(page, "End")
    expect(page.get_by_label("Link from joined to aggregate")).to_be_attached()
    tab_to(field(panel, "By"))
    page.keyboard.type("country\n")
    tab_to(button(panel, "Add to measures"))
    press(page, "Enter")
    expect(field(panel, "Measures 1: name")).to_be_focused()
    page.keyboard.type("revenue")
    press(page, "Tab")
    page.keyboard.type("sum(amount)")
    expect(cell(page, "20.75")).to_be_visible()
    press(page, "Alt+a")
    tab_to(button(page, "Sink"), "s")
    press(page, "Enter")
    tab_to(panel.get_by_role("radio", name="Replace"))
    press(page, "Space", "Control+Enter")
    expect(page.get_by_text("Values match")).to_be_visible(timeout=120_000)
    assert (owner.root / "assets/flows/by_keys.yaml").read_text() == (
        "nodes:\n"
        f"  orders: {{type: source, dataset: workspace/{folder.name}/orders.csv}}\n"
        f"  customers: {{type: source, dataset: workspace/{folder.name}/customers.csv}}\n"
        "  joined: {type: join, left: orders, right: customers, keys: {customer_id: id}, how: left}\n"
        "  aggregate: {type: aggregate, input: joined, by: [country], measures: {revenue: sum(amount)}}\n"
        "  sink: {type: sink, input: aggregate, dataset: workspace/out/by_keys.parquet, mode: replace}\n"
    )
    tab_to(page.get_by_role("link", name="workspace/out/by_keys.parquet"))
    press(page, "Enter")
    expect(cell(page, "20.75")).to_be_visible()


def test_edits_are_undone_kept_across_pages_and_saved_with_comments(page, owner, folder, refusals):
    refusals |= {400, 409}
    (folder / "orders.csv").write_text(ORDERS)
    (folder / "more.csv").write_text(ORDERS)
    address = f"workspace/{folder.name}"
    written = (
        f"nodes:\n  orders: {{type: source, dataset: {address}/orders.csv}}\n  # Ask <b>Ana</b> first.\n"
        "  big: {type: filter, input: orders, where: amount > 10, description: <b>Big</b>}  # in euros\n"
    )
    file = owner.write("assets/flows/by_hand.yaml", written)
    page.goto("/flows/by_hand?node=big&output=rejected")
    expect(cell(page, "0.05")).to_be_visible()
    expect(node(page, "big")).to_contain_text("<b>Big</b>")
    settings(page).get_by_label("Where").fill("amuont > 20")
    expect(node(page, "big")).to_contain_text("amuont")
    settings(page).get_by_label("Where").fill("amount > 20")
    expect(cell(page, "13.80")).to_be_visible()

    node(page, "orders").click()
    press(page, "Control+c", "Control+v")
    expect(node(page, "orders_2")).to_be_visible()
    press(page, "Control+z")
    expect(node(page, "orders_2")).to_have_count(0)
    node(page, "orders").click()
    press(page, "Delete")
    expect(node(page, "big")).to_contain_text("“Input” is missing")
    press(page, "Control+z", "Control+y")
    expect(node(page, "orders")).to_have_count(0)
    button(page, "Undo").click()
    node(page, "big").click()
    press(page, "ArrowDown")
    button(page, "Rename").click()
    field(page, "Name").fill("large")
    submit(page, "Rename")

    node(page, "orders").click()
    settings(page).get_by_role("link", name="Open").click()
    item(page, "more.csv").click(button="right")
    page.get_by_role("menuitem", name="Add to a flow").click()
    page.get_by_role("tab", name="Existing flow").click()
    page.get_by_role("dialog").get_by_role("combobox", name="Flow", exact=True).select_option("by_hand")
    submit(page, "Add")
    expect(node(page, "more")).to_be_visible()

    file.write_text(theirs := written + "# Theirs.\n")
    press(page, "Control+s")
    expect(alert(page, "has been changed since you opened it")).to_be_visible()
    assert file.read_text() == theirs
    button(page, "Replace their version with mine").click()
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    added = f"  more: {{type: source, dataset: {address}/more.csv}}\n# Theirs.\n"
    assert file.read_text() == written.replace("> 10", "> 20").replace("big:", "large:") + added
    assert '"large"' in file.with_suffix(".positions.json").read_text()


def test_a_viewer_sees_the_design_and_no_value(page, owner):
    Accounts(Project.at(owner.root)).add("looks_at_flows", "viewer", PASSWORD)
    page.request.post("/api/session", data={"name": "looks_at_flows", "password": PASSWORD})
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto("/flows/revenue")
    for name in ("till", "placed", "revenue"):
        expect(node(page, name)).to_be_in_viewport(ratio=0.99)
    assert node(page, "till").evaluate("card => card.getBoundingClientRect().width / card.offsetWidth") > 0.83
    node(page, "sales").click()
    expect(field(settings(page), "Fill nulls 1: name")).to_have_value("region")
    expect(field(settings(page), "Fill nulls 1: value")).to_have_value("…")
    expect(field(settings(page), "Input")).to_be_disabled()
    node(page, "totals").click()
    press(page, "Delete")
    expect(settings(page)).to_contain_text("sum(amount)")
    expect(page.get_by_role("grid").or_(button(page, "Run"))).to_have_count(0)

    expect(page.get_by_role("img", name="Map")).to_be_visible()
    usual = settings(page).bounding_box()["width"]
    page.get_by_role("separator", name="Resize the settings").press("ArrowLeft")
    page.wait_for_function("() => localStorage.getItem('size of the settings')")
    page.reload()
    expect(node(page, "totals")).to_be_in_viewport(ratio=0.99)
    assert settings(page).bounding_box()["width"] > usual + 20


def test_a_flow_is_scheduled_from_its_menu_and_shows_only_its_own_outcome(page, owner, folder):
    (folder / "#1.csv").write_text("a,b,c\nCOF-002,WWW-MMM,`<i>` --key a/%23\n")
    address = f"workspace/{folder.name}"
    for name, step in (("one_step", "trim: a"), ("other_step", "cast: {c: INTEGER}")):
        (owner.root / f"assets/flows/{name}.yaml").write_text(
            f"nodes:\n  codes: {{type: source, dataset: {address}/%231.csv}}\n"
            f"  tidy: {{type: prepare, input: codes, steps: [{{{step}}}]}}\n"
            f"  out: {{type: sink, input: tidy, dataset: {address}/{name}.csv, mode: replace}}\n"
        )
    page.goto("/flows/one_step?node=codes")
    for code in ("COF-002", "WWW-MMM"):
        assert is_whole(cell(page, code))
    expect(field(settings(page), "Dataset")).to_have_value(f"{address}/#1.csv")
    for name in ("one_step", "other_step"):
        page.get_by_role("link", name="Flows", exact=True).first.click()
        page.get_by_role("link", name=name, exact=True).click()
        button(page, "More actions").click()
        page.get_by_role("menuitem", name="Schedule in a sequence").click()
        expect(page.get_by_role("list", name="Steps")).to_contain_text(name)
    field(page, "Name").fill("both_steps")
    button(page, "Save").click()
    button(page, "Run now").first.click()
    expect(page.get_by_role("status", name="Run")).to_contain_text("Failed1 of 2 targets written")
    failed = page.get_by_role("rowgroup", name="other_step.csv")
    for text in (f"{address}/#1.csv", "node tidy, step 1, cast:", '"`<i>` --key a/%23"'):
        expect(failed).to_contain_text(text)
    expect(failed).to_contain_text("set “On error” to")

    page.goto("/flows/one_step")
    last_run = page.get_by_role("region", name="Last run")
    expect(last_run.get_by_role("status").first).to_have_text(re.compile("^Succeeded.*as part of both_steps"))
    expect(last_run).to_contain_text("one_step.csv")
    expect(last_run).not_to_contain_text("other_step.csv")


def test_a_function_is_chosen_and_its_edit_is_seen(page, owner, folder, refusals):
    refusals |= {400}
    code = "def halve(orders, keep=1):\n    'Keeps the first.'\n    return orders.slice({}, keep)\n"
    (folder / "orders.csv").write_text(ORDERS)
    owner.write("own_steps.py", code.format(0))
    orders = {"type": "source", "dataset": f"workspace/{folder.name}/orders.csv"}
    owner.flow("coded", orders=orders, own={"type": "python", "inputs": ["orders"]})
    page.goto("/flows/coded")
    node(page, "own").click()
    field(settings(page), "Function").select_option("own_steps:halve")
    expect(settings(page)).to_contain_text("Takes orders, keep. Keeps the first.")
    expect(cell(page, "13.80")).to_be_visible()
    owner.write("own_steps.py", code.format(1))
    button(page, "Read the sources again").click()
    expect(cell(page, "39.00")).to_be_visible()
    page.goto("about:blank")
    (owner.root / "assets/flows/coded.yaml").unlink()


def test_what_is_on_the_screen_is_what_is_saved_and_run(page, owner, folder, refusals):
    refusals |= {400, 404, 409}
    (source := folder / "orders.csv").write_text(ORDERS)
    address = f"workspace/{folder.name}"
    written = (
        f"nodes:\n  orders: {{type: source, dataset: {address}/orders.csv}}\n"
        "  big: {type: filter, input: orders, where: amount > 10}\n"
        f"  out: {{type: sink, input: big, dataset: {address}/mine.csv, mode: replace}}\n"
    )
    file = owner.write("assets/flows/seen.yaml", f"descripton: Ours\n{written}")
    page.goto("/flows/seen?node=big&output=rejected")
    text = page.get_by_role("textbox", name="assets/flows/seen.yaml")
    text.fill(written.replace("filter", "fitler"))
    press(page, "Control+s")
    expect(node(page, "big")).to_contain_text("Did you mean filter?")
    choose(page, "Edit as text")
    text.fill(written)
    with page.expect_response(lambda each: each.request.method == "PUT"):
        button(page, "Save").click()
    page.goto("/flows/seen?node=big&output=rejected")
    expect(cell(page, "0.05")).to_be_visible()

    source.write_text(ORDERS.replace("amount", "amt"))
    button(page, "Read the sources again").click()
    expect(node(page, "big")).to_contain_text("amt")
    source.write_text(ORDERS)
    button(page, "Read the sources again").click()
    expect(node(page, "big")).not_to_contain_text("amt")

    button(page, "Sink").click()
    expect(field(settings(page), "Input")).to_have_value("big.rejected")
    node(page, "big").click()
    press(page, "Control+a")
    node(page, "sink").click()
    press(page, "Delete")
    expect(page.locator(".react-flow__node")).to_have_count(3)

    node(page, "orders").click()
    field(settings(page), "Columns").fill("amount")
    press(page, "Control+s")
    expect(page.get_by_text("Saved", exact=True)).to_be_visible()
    assert "columns: [amount]" in file.read_text()

    field(settings(page), "Description").fill("Mine")
    file.write_text(written.replace("mine.csv", "theirs.csv"))
    with page.expect_request(lambda each: each.method == "GET" and each.url.endswith("/flows/seen")) as theirs:
        button(page, "Save").click()
    theirs.value.response().finished()
    expect(alert(page, "has been changed since you opened it")).to_be_visible()
    choose(page, "Discard changes")
    expect(node(page, "out")).to_contain_text("theirs.csv")
    file.write_text(written.replace("mine.csv", "third.csv"))
    button(page, "Run").click()
    expect(alert(page, "so it is not run")).to_be_visible()
    expect(node(page, "out")).to_contain_text("third.csv")
    starts = sent(page, "POST", "/api/runs")
    button(page, "Run").dblclick()
    expect(page.get_by_text("Values match")).to_be_visible(timeout=120_000)
    assert (len(starts), sorted(each.name for each in folder.iterdir())) == (1, ["orders.csv", "third.csv"])

    choose(page, "Rename the flow")
    field(page, "Name").fill("a b")
    button(page.get_by_role("dialog"), "Rename").click()
    expect(page.get_by_role("dialog")).to_contain_text("cannot name a flow")
    field(page, "Name").fill("shown")
    submit(page, "Rename")
    expect(page).to_have_url("/flows/shown")
    expect(page.get_by_text("Values match")).to_be_visible()
    choose(page, "Duplicate the flow")
    submit(page, "Duplicate")
    expect(node(page, "out")).to_contain_text("third_shown_copy.csv")
    expect(page.get_by_text("This flow has not run yet")).to_be_visible()

    node(page, "orders").click()
    button(page, "Prepare").click()
    button(settings(page), "Add to steps").click()
    field(settings(page), "Steps 1: form").select_option(label="Parse dates")
    settings(page).get_by_text("Add a column").click()
    settings(page).get_by_placeholder("Format, such as").focus()
    expect(page.get_by_role("option", name="%d.%m.%Y")).to_contain_text("31.01.2024")
    button(page, "Lookup").click()
    field(settings(page), "Repository").select_option("countries")
    button(settings(page), "Add to keys").click()
    expect(field(settings(page), "Keys 1: value").locator("option")).to_have_text(["Choose…", "code", "country_name"])


def test_a_cycle_shows_before_saving_and_each_run_shows_what_happened(page, owner, folder, refusals):
    refusals |= {400, 404}
    (folder / "in.csv").write_text("id,n\n1,1\n,2\n")
    first, second, third = (f"workspace/{folder.name}/{name}.csv" for name in ("in", "out", "last"))
    owner.flow(
        "strict",
        rows={"type": "source", "dataset": first},
        checked={"type": "validate", "input": "rows", "rules": [{"required": "id"}]},
        out={"type": "sink", "input": "checked", "dataset": second, "mode": "replace"},
    )
    owner.copy("onward", second, third)
    page.goto("/flows/strict?node=rows")
    for dataset, fault in ((second, "flow also writes"), (third, "is made by onward")):
        field(settings(page), "Dataset").fill(dataset)
        expect(settings(page).get_by_role("status", name="Problems")).to_contain_text(fault)
    choose(page, "Discard changes")

    button(page, "Flow settings").click()
    field(settings(page), "Engine").select_option(label="database")
    expect(node(page, "checked")).to_contain_text("in DuckDB")
    expect(settings(page).get_by_role("status", name="Where it runs")).to_contain_text("Only PostgreSQL and Snowflake")
    choose(page, "Discard changes")

    outcome = page.get_by_role("region", name="Last run").get_by_role("status").first
    button(page, "Run").click()
    expect(outcome).to_contain_text("Failed")
    expect(node(page, "checked").get_by_role("img", name="Failed")).to_be_visible()
    (folder / "in.csv").write_text("id,n\n1,1\n")
    with target_held(owner, folder.name, "out.csv"):
        button(page, "Run").click()
        expect(node(page, "checked").get_by_role("img", name="Done")).to_be_visible()
        button(page, "Stop").click()
        expect(outcome).to_contain_text("Canceled")
    expect(page.get_by_role("img", name="Failed")).to_have_count(0)

    choose(page, "Delete the flow")
    submit(page, "Delete")
    owner.copy("strict", first, second)
    page.goto("/flows/strict")
    expect(page.get_by_text("This flow has not run yet")).to_be_visible()
    for name in ("strict", "onward"):
        (owner.root / f"assets/flows/{name}.yaml").unlink()
