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
    expect(page.locator("#shared > summary")).to_contain_text("2 messages (1 worded differently) and 1 tool call")
    expect(page.get_by_text("Hold on.")).to_be_hidden()
    page.get_by_text("Shared beginning").click()
    expect(page.get_by_text("Hold on.")).to_be_visible()
    ours, theirs = (page.locator(f"#diverged .side.{name}").first for name in "ab")
    expect(theirs).to_contain_text("Too much")
    assert ours.bounding_box()["y"] == theirs.bounding_box()["y"]
    page.set_viewport_size({"width": 390, "height": 800})
    assert ours.bounding_box()["x"] == theirs.bounding_box()["x"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def think(thought):
    return used("think", {"thought": thought}, "")


def compared(*runs):
    a, b = map(Transcript.of, runs)
    ours, theirs = entries_of(a), entries_of(b)
    found = compare(a, ours, b, theirs)
    assert ([row.a for row in found.rows if row.a], [row.b for row in found.rows if row.b]) == (ours, theirs)
    return found


def at_once(*steps):
    calls = [step[0]["tool_calls"][0] | {"id": f"id-{n}"} for n, step in enumerate(steps)]
    results = [step[1] | {"tool_call_id": f"id-{n}"} for n, step in enumerate(steps)]
    return [{"role": "assistant", "content": [], "tool_calls": calls}, *results]


@pytest.mark.parametrize(
    ("theirs", "reason", "shared"),
    [
        (run_data("Go", at_once(REFUND, LOOK)), None, 5),
        (run_data("Please go", used("lookup", {"full": True, "order": 7}, "shipped"), REFUND), None, 4),
        (run_data("Go", LOOK, REFUND, answer="All set."), "They make the same tool calls", 3),
        (run_data("Go", LOOK, used("cancel", {}, "ok")), "A calls refund, and B calls cancel.", 2),
        (run_data("Go", LOOK, think("Hm."), REFUND), None, 5),
        (run_data("Go", LOOK), "A calls refund, and B calls no further tool.", 2),
        (run_data("Go", used("lookup", {"order": 7, "full": True}, "lost")), "returns different results", 1),
        (run_data("Go", used("lookup", {"order": 7, "full": True}, "shipped", True), REFUND), "fails only in B", 1),
    ],
)
def test_runs_part_at_what_they_do_and_not_at_their_wording(theirs, reason, shared):
    found = compared(run_data("Go", LOOK, REFUND), theirs)
    assert reason in found.first.text if reason else found.first is None
    assert len(found.shared) == shared


def test_equal_lookups_are_paired_across_thoughts_and_an_extra_call():
    lookups = [used("lookup", {"order": n}, f"order {n}") for n in range(6)]
    ours = run_data("Go", think("Which one?"), *lookups[:2], think("More."), *lookups[2:], REFUND)
    found = compared(ours, run_data("Go", think("Let me see."), *lookups, used("refund", {"order": 7}, "ok")))
    assert found.first.text == "Both call refund, with different arguments: amount."
    found = compared(ours, run_data("Go", used("lookup", {"order": 99}, "none"), *lookups, REFUND))
    assert found.first.text == "B calls lookup, which A does not call here."
    assert [row.is_same for row in found.diverged if row.a and row.a.name == "lookup"] == [True] * 6


@pytest.mark.parametrize("order", [1, -1])
def test_a_result_that_differs_only_in_a_date_is_never_folded_away(order):
    ours, theirs = (used("flight", {}, f"{'x' * 99} leaves 2026-01-0{day}T10:00:00Z") for day in "12")
    found = compared(run_data("Go", ours, LOOK, REFUND), run_data("Go", *[theirs, LOOK][::order], used("pay", {}, "")))
    assert found.first.text == "The same call of flight returns different results."
    assert [text[-20:-10] for text in found.first.row.excerpts] == ["2026-01-01", "2026-01-02"]
    assert found.first.row in found.diverged
    assert found.first_call.text == "A calls refund, and B calls pay."


@pytest.mark.parametrize("group", [{"group": "twins"}, {}])
def test_a_failed_run_says_where_it_left_its_twin(shelf, group):
    task, cancel = f"Refund order 7, {len(group)}", used("cancel_order", {"order": 7}, "ok")
    bad = shelf.add(run_data(task, used("get_user", {}, "Ann"), LOOK, cancel, REFUND, **group), reward=0)
    shelf.add(run_data("Another task", LOOK), reward=1)
    assert "Compare the two" not in shelf.http.get(shelf.url(bad)).text
    good = shelf.add(run_data(task, LOOK, REFUND, **group), reward=1)
    text = shelf.http.get(shelf.url(bad)).text
    assert '<a href="#e3">at step 1</a>' in text
    assert "It called cancel_order, which successful runs" in text
    assert f'href="/compare?a={bad}&amp;b={good}">Compare the two' in text
    assert "Compare the two" not in shelf.http.get(shelf.url(good)).text
    text = shelf.http.get(shelf.comparison(good, bad)).text
    assert "B calls get_user, which A does not call here." in text
    assert 'href="#diverged-2">Likely cause ↓</a> <bdi>In B, which failed, there is an extra call of cancel' in text


def test_a_comparison_needs_two_runs_that_exist(shelf):
    run_id = shelf.add(run_data("Go"))
    assert shelf.http.get(f"/compare?a={run_id}").status_code == 422
    assert shelf.http.get(shelf.comparison(run_id, "unknown")).status_code == 404
