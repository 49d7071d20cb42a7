"""What a reader should get without searching the page for it."""

import re

import pytest
from playwright.sync_api import expect

from otel_traj.search.summary import summarise
from support.stored_runs import run_data, said, used


def with_summary(shelf, data, summary=None):
    run_id = shelf.add(data)
    with shelf.records.database.transaction() as connection:
        summary = summary or summarise("support", "Go", data)[0]
        connection.execute("UPDATE otel_traj.trajectories SET searchable_summary = %s WHERE id = %s", (summary, run_id))
    return shelf.http.get(shelf.url(run_id)).text


def test_a_comparison_marks_and_unfolds_the_fields_that_differ(shelf, page):
    same = {f"field_{n}": n for n in range(20)}
    asking = [said("assistant", "Sure?"), said("user", "Yes.")]
    a = shelf.add(run_data("Pay", asking, used("pay", same | {"card": "visa"}, "ok"), used("log", {"n": 1}, "ok")))
    b = shelf.add(run_data("Pay", used("pay", same | {"card": "gift"}, "ok"), used("log", {"n": 1}, "ok")))
    page.goto(shelf.comparison(a, b))
    page.get_by_role("link", name="Go to the call").click()
    expect(page.locator(".differs + dd")).to_have_text(["visa", "gift"])
    expect(page.locator(".pivot:target .long > details[open]")).to_have_count(2)

    a, b = (shelf.add(run_data("Go", used("get", {}, f'{{"id": 7, "left": {n}}}'), answer=str(n))) for n in (1, 2))
    page.goto(shelf.comparison(a, b))
    expect(page.locator(".pivot .returned .differs + dd")).to_have_text(["1", "2"])
    expect(page.get_by_role("link", name="Go to the call")).to_have_count(0)


def test_one_key_visits_every_error_of_a_long_run_and_keeps_the_filters(shelf, page):
    steps = [used("try", {}, f"result {n}", n in (1, 3, 130)) for n in range(135)]
    page.goto(shelf.url(shelf.add(run_data("Go", *steps)), "?agent_id=support"))
    for n in (1, 3, 130, 1):
        page.wait_for_load_state()
        page.keyboard.press("e")
        expect(page.locator(".entry:target .returned")).to_have_text(f"result {n}")
    assert "agent_id=support" in page.url


def test_only_a_run_that_came_to_its_end_has_a_final_answer(shelf):
    def shown(data):
        return shelf.http.get(shelf.url(shelf.add(data))).text

    assert "<h2>Final answer</h2>" in shown(run_data("Go"))
    assert "<h2>Last reply</h2>" in shown(run_data("Go") | {"outcome": {"type": "partial_success"}})
    assert "<h2>Last reply</h2>" in shown(run_data("Go", status="cancelled"))
    handed_over = shown(run_data("Go", [said("assistant", "One moment.")], used("transfer", {}, "ok"), answer=None))
    assert re.search("<h2>Ended in a tool call: transfer</h2>.*before that:</b> <bdi>One moment", handed_over, re.S)
    assert "No token counts were recorded" in shown(run_data("Go", gaps=["no_usage"]))
    assert "the totals leave it out" in shown(run_data("Go", gaps=["no_usage"], total_tokens=5))


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"answer": None, "status": "failed", "error": {"type": "500"}}, [("Ending", "Failed: 500.")]),
        (
            {"answer": "So **far** 2**3**2", "status": "cancelled"},
            [("Last reply", "So far 2**3**2."), ("Ending", "Cancelled.")],
        ),
        ({"answer": "I tried. Failed: twice."}, [("Answer", "I tried. Failed: twice.")]),
    ],
)
def test_a_summary_keeps_how_the_run_ended_apart_from_what_was_said(shelf, more, expected):
    html = with_summary(shelf, run_data("Go", **more))
    assert re.findall(r'"section"><span class="muted small">(.*)</span>\s*<bdi>(.*)</bdi>', html) == [
        ("Request", "Go."),
        *expected,
    ]


def test_a_summary_gives_each_tool_a_line(shelf):
    steps = [used("add", {"sum": "(1 + 2), 3"}, "ok")] * 2 + [used("get", {}, "No", True), used("put", {}, "ok")]
    assert re.findall("<code>([a-z]+)</code><wbr>(.*?)</bdi>", with_summary(shelf, run_data("Go", *steps))) == [
        ("add", "(sum=(1 + 2), 3) and 1 more like it"),
        ("get", "() [error: No]"),
        ("put", "()"),
    ]


def test_a_judges_summary_is_not_laid_out_in_sections(shelf):
    summary = "Request: go. Answer: here."
    assert f'<p class="verbatim">{summary}</p>' in with_summary(shelf, run_data("Go"), summary)


def test_the_final_answer_of_a_resumed_reply_is_whole(shelf):
    cut = {"messages": [said("user", "Go"), said("assistant", "It is ship")], "stop_reason": "max_tokens"}
    data = run_data("Go") | {"turns": [cut, {"messages": [said("assistant", "ped.")]}]}
    run_id = shelf.add(data)
    assert "It is shipped." in shelf.http.get(shelf.url(run_id)).text
    assert shelf.http.get(shelf.url(run_id, "/text/ending")).text == "It is shipped."
