import re

from playwright.sync_api import expect

from tests.browser.screen import button, field, show, submit
from tests.served import PASSWORD


def test_a_changed_account_signs_in_on_the_spot_and_keeps_its_work(page, site, folder, refusals):
    refusals.add(401)
    admin = site.client()
    admin.post("/api/accounts", json={"name": "eda", "role": "admin", "password": PASSWORD}).raise_for_status()
    page.request.post("/api/session", data={"name": "eda", "password": PASSWORD})
    show(page, folder)
    expect(page.get_by_role("heading", name=folder.name)).to_be_visible()
    button(page, "Add").click()
    page.get_by_role("menuitem", name="folder").click()
    field(page, "Name").fill("half typed")
    admin.patch("/api/accounts/eda", json={"role": "editor"}).raise_for_status()
    page.keyboard.press("Enter")

    password = field(page, "Password for eda")
    expect(password).to_be_focused()
    page.keyboard.press("Escape")
    password.fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The name or the password is wrong.")).to_be_visible()
    expect(field(page, "Name")).to_have_value("half typed")
    password.fill(PASSWORD)
    button(page, "Sign in").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert (folder / "half typed").is_dir()

    button(page, "eda").click()
    expect(page.get_by_text("Signed in as editor")).to_be_visible()
    page.get_by_role("menuitem", name="API tokens").click()
    field(page, "New token").fill("export")
    button(page, "Create").click()
    script = {"Authorization": f"Bearer {page.get_by_role('status').locator('code').inner_text()}"}
    assert admin.get("/api/session", headers=script).json()["name"] == "eda"
    button(page, "Revoke export").click()
    expect(button(page, "Revoke export")).to_have_count(0)

    def end_the_session(role):
        """On a page that asks nothing by itself, so that it is the next click that finds it over."""
        page.goto("/flows")
        expect(page.get_by_role("link", name="revenue", exact=True)).to_be_visible()
        admin.patch("/api/accounts/eda", json={"role": role}).raise_for_status()

    end_the_session("reader")
    page.get_by_role("link", name="Sequences", exact=True).click()
    password.fill(PASSWORD)
    button(page, "Sign in").click()
    expect(page.get_by_role("link", name="nightly", exact=True)).to_be_visible()
    end_the_session("viewer")
    button(page, "eda").click()
    page.get_by_role("menuitem", name="Sign out").click()
    expect(page).to_have_url(re.compile("/sign-in"))

    page.request.get(site.link)
    page.goto("/audit")
    field(page, "Who").fill("eda")
    field(page, "What").fill("token")
    expect(page.get_by_role("row")).to_contain_text(["When", "Revoke token", "Add token"])


def test_an_account_is_offered_what_its_role_on_each_connection_allows(page):
    page.goto("/accounts")
    button(page, "Add an account").click()
    field(page, "Name").fill("rita")
    field(page, "Password").fill(PASSWORD)
    page.get_by_role("radio", name="Editor").check()
    field(page, "Role on shop").select_option("None")
    field(page, "Role on workspace").select_option("Reader")
    submit(page, "Save")
    expect(page.get_by_text("None on shop. Reader on workspace.")).to_be_visible()
    page.request.post("/api/session", data={"name": "rita", "password": PASSWORD})

    page.goto("/catalog/workspace/customers.csv")
    expect(page.get_by_role("tab")).to_have_text(["Preview", "Read settings", "Statistics", "Information"])
    page.goto("/catalog/my.rita")
    expect(page.get_by_role("heading", name="My workspace")).to_be_visible()
    expect(button(page, "Upload").first).to_be_visible()
    page.goto("/catalog")
    expect(page.get_by_label("Contents").get_by_role("link", name="My workspace")).to_be_visible()
    expect(page.get_by_label("Contents").get_by_role("link", name="shop")).to_have_count(0)
    page.goto("/flows/clean_web_orders")
    expect(page.locator(".react-flow__node").first).to_be_visible()
    expect(button(page, "Run")).to_have_count(0)
