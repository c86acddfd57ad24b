import pytest
from playwright.sync_api import expect

from tests.browser.screen import alert, button, cell, is_whole, show, submit

FLOW = """
nodes:
  read: {{type: source, dataset: workspace/{0}/in.csv}}
  out: {{type: sink, input: read, dataset: workspace/{0}/out.csv, mode: replace, max_change: 0.5}}
"""


@pytest.fixture
def flow(owner, folder):
    (folder / "in.csv").write_text(
        f"Takings\n{'As the till printed them. ' * 4}\n\nday,amount\n03/04/2024,5\n05/06/2024,6\n"
    )
    file = owner.write("assets/flows/takings.yaml", FLOW.format(folder.name))
    yield file
    file.unlink()


def test_a_flow_gets_a_rule_and_a_step_from_its_columns_and_its_runs_are_watched(page, folder, flow):
    def run(verb, outcome):
        button(page, verb).click()
        expect(page.get_by_role("region", name="Last run")).to_contain_text(outcome)

    show(page, folder / "in.csv", "statistics")
    button(page, "Propose rules").last.click()
    page.get_by_label("Only warn").check()
    submit(page, "Add")
    page.set_viewport_size({"width": 1280, "height": 720})
    button(page, "Show more").click()
    notices = page.get_by_role("status").filter(has=button(page, "Show less")).get_by_role("paragraph")
    expect(notices.last).to_be_in_viewport(ratio=0.99)
    button(page, "Show less").click()
    button(page, "Steps for day").click()
    page.get_by_role("menuitem", name="day first").click()
    expect(cell(page, "2024-04-03")).to_be_visible()
    (folder / "in.csv").write_text("day,amount\n03/04/2024,5\n05/06/2024,-6\n")
    run("Save and run", "Values match")
    assert (folder / "out.csv").read_text().splitlines()[1:] == ["2024-04-03,5", "2024-06-05,-6"]
    (folder / "in.csv").write_text("day,amount\n" + "03/04/2024,1\n" * 4)
    run("Run", "would get 4 rows after 2")

    show(page, folder / "out.csv", "quality")
    expect(alert(page, "Its max_change is 50.0%")).to_be_visible()
    rule = page.get_by_role("region", name="amount must be at least 0")
    rule.get_by_role("button", name="broken by 1 row").click()
    expect(page.get_by_role("region", name="Rows", exact=True)).to_contain_text("2 rows")

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/")
    failed = page.get_by_role("region", name="Failed").get_by_role("link", name="takings")
    expect(failed).to_be_visible()
    assert is_whole(page.locator("html"))

    page.set_viewport_size({"width": 1366, "height": 800})
    failed.click()
    button(page.get_by_role("region", name="Last run"), "“force”").click()
    submit(page, "Run")
    expect(page.get_by_role("region", name="Last run")).to_contain_text("Values match")
    assert len((folder / "out.csv").read_text().splitlines()) == 5
