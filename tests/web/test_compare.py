import pytest
from playwright.sync_api import expect

from otel_traj.document.transcript import Transcript
from otel_traj_collector.web.compare import compare
from otel_traj_collector.web.entries import entries_of
from support.stored_runs import run_data, said, used

LOOK = used("lookup", {"order": 7, "full": True}, "shipped")
REFUND = used("refund", {"order": 7, "amount": 10}, "ok")


def test_two_runs_of_a_group_show_where_they_part(shelf, page):
    other_refund = used("refund", {"order": 7, "amount": 99}, "Too much", True)
    good = shelf.add(run_data("Refund it", [said("assistant", "One moment.")], LOOK, REFUND, group="g"), reward=1)
    shelf.add(run_data("Refund it", [said("assistant", "Hold on.")], LOOK, other_refund, group="g"), reward=0)
    page.goto(shelf.url(good))
    page.locator(".siblings").get_by_role("link", name="Compare").click()

    expect(page.locator(".verdict .score")).to_have_text(["1.00", "0.00"])
    expect(page.locator(".divergence")).to_contain_text("Both call refund, with different arguments: amount.")
    expect(page.locator("#shared > summary")).to_contain_text("2 messages and 1 tool call; 1 of them worded")
    expect(page.get_by_text("Hold on.")).to_be_hidden()
    page.get_by_text("Shared beginning").click()
    expect(page.get_by_text("Hold on.")).to_be_visible()
    ours, theirs = (page.locator(f"#diverged .side.{name}").first for name in "ab")
    expect(theirs).to_contain_text("Too much")
    assert ours.bounding_box()["y"] == theirs.bounding_box()["y"]
    page.set_viewport_size({"width": 390, "height": 800})
    assert ours.bounding_box()["x"] == theirs.bounding_box()["x"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def at_once(*steps):
    calls = [step[0]["tool_calls"][0] | {"id": f"id-{n}"} for n, step in enumerate(steps)]
    results = [step[1] | {"tool_call_id": f"id-{n}"} for n, step in enumerate(steps)]
    return [{"role": "assistant", "content": [], "tool_calls": calls}, *results]


@pytest.mark.parametrize(
    ("theirs", "reason", "shared"),
    [
        (run_data("Go", at_once(REFUND, LOOK)), None, 4),
        (run_data("Please go", used("lookup", {"full": True, "order": 7}, "shipped"), REFUND), None, 4),
        (run_data("Go", LOOK, REFUND, answer="All set."), "They make the same tool calls", 3),
        (run_data("Go", LOOK, used("cancel", {}, "ok")), "A calls refund, and B calls cancel.", 2),
        (run_data("Go", LOOK), "A calls refund, and B calls no further tool.", 2),
        (run_data("Go", used("lookup", {"order": 7, "full": True}, "lost")), "returns different results", 1),
        (run_data("Go", used("lookup", {"order": 7, "full": True}, "shipped", True), REFUND), "fails only in B", 1),
    ],
)
def test_runs_part_at_what_they_do_and_not_at_their_wording(theirs, reason, shared):
    a, b = (entries_of(Transcript.of(data)) for data in (run_data("Go", LOOK, REFUND), theirs))
    found = compare(a, b)
    assert reason in found.reason if reason else found.reason is None
    assert len(found.shared) == shared
    every = found.shared + found.diverged
    assert [row.a for row in every if row.a] == a
    assert sorted(row.b.number for row in every if row.b) == list(range(len(b)))


def test_ids_and_times_in_a_result_are_no_difference():
    receipts = [f"{n * 8}-0000-0000-0000-000000000000 at 2026-01-0{n}T10:00:00Z" for n in "12"]
    a, b = (entries_of(Transcript.of(run_data("Go", used("pay", {}, receipt)))) for receipt in receipts)
    assert all(row.is_same for row in compare(a, b).shared)


def test_a_comparison_needs_two_runs_that_exist(shelf):
    run_id = shelf.add(run_data("Go"))
    assert shelf.http.get(f"/compare?a={run_id}").status_code == 422
    assert shelf.http.get(shelf.comparison(run_id, "unknown")).status_code == 404
