from itertools import count

import msgspec
from playwright.sync_api import expect

from otel_traj import Client
from support import tries
from support.stored_runs import run_data

AGENT = "shop/<i>eu</i> & co"
MARKUP = '<img src=x onerror="alert(1)"> "quoted"'


def test_rules_are_learnt_tried_changed_and_rolled_back(shelf, page, complaints):
    def press(name, within=page):
        within.get_by_role("button", name=name, exact=True).click()

    page.goto(f"{shelf.service.url}/playbook")
    expect(page.get_by_text("There are no runs to learn from")).to_be_visible()
    calls = (
        tries.call("refund_order", "Error: operation refused", order="A"),
        tries.call("unlock_order", order="A"),
        tries.call("refund_order", order="A"),
    )
    with Client(shelf.service.url) as client:
        client.import_([msgspec.to_builtins(tries.run(0, agent=AGENT))])
        page.goto(f"{shelf.service.url}/failures")
        page.get_by_role("link", name="Learn rules from them").click()
        press("Learn from its runs")
        expect(page.get_by_role("status")).to_contain_text("Found no rule")
        client.import_([msgspec.to_builtins(tries.run(1, *calls, agent=AGENT, group=None, user_id=u)) for u in "abc"])
        press("Learn from its runs")
        expect(page.locator("h1")).to_have_text(f"{AGENT}, version 1 on trial")
        expect(page.locator(".rules a[href^='/trajectories/']")).to_have_count(3)
        # Sides take turns, since a random split may leave so few runs undecided.
        offers = (client.playbook_text(AGENT, run_id=str(number)) for number in count())
        sides = [next(given for given in offers if given["version"] == version) for version in (0, 1)]
        for given in sides * 20:
            shelf.add(
                run_data("Help", attributes=given["attributes"], input_tokens=1200, output_tokens=34),
                AGENT,
                reward=given["version"],
            )

    page.reload()
    expect(page.locator("#trial")).to_contain_text("Better. The score differs by +100 points")
    expect(page.locator("#sides")).to_contain_text("1,234")
    assert page.locator("#trial polyline").get_attribute("points").endswith("100.00,0.00")
    page.locator("#sides").get_by_role("link", name="version 1").click()
    page.locator("a[href^='/trajectories/']").first.click()
    page.locator("#facts").get_by_role("link", name="version 1").click()

    rule = page.locator(".rules li").first
    rule.get_by_text("Edit", exact=True).click()
    rule.get_by_label("Wording").fill(" ")
    press("Save")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was changed")
    assert "422" in complaints.pop()
    rule.get_by_label("Wording").fill(MARKUP)
    press("Save")
    expect(page.locator("#changes del")).to_contain_text("unlock_order")
    expect(page.locator("#changes ins")).to_have_text(MARKUP)
    press("Pin")
    expect(rule).to_contain_text("pinned")
    page.get_by_text("Add a rule of your own").click()
    page.get_by_label("New rule").fill("Be brief.")
    press("Add")
    press("Promote")
    press("Remove", rule)
    expect(page.locator(".rules .text")).to_have_text(["Be brief."])
    press("Roll back to version 3")
    expect(page.locator("#versions .badge")).to_have_text(["withdrawn", "current", "stopped", "retired"])
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
