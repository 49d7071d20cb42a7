import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_traj.judge.material import Passage, passages_of
from otel_traj.search.summary import summarise
from otel_traj.store.records.columns import task_in
from support.stored_runs import run_data, said, used


def summary(data):
    return summarise("support", task_in(data), data)[0]


def test_tells_request_actions_and_answer():
    data = run_data(
        "Refund my\n broken lamp",
        used("find_order", {"order": "A-17"}, "found"),
        used("refund", {"order": "A-17", "amount": 30}, "Card expired", is_error=True),
        used("refund", {"order": "A-17", "to": "voucher"}, "ok"),
        answer="You have a voucher.",
    )
    assert summary(data) == (
        "Request: Refund my broken lamp. Did: find_order(order=A-17), "
        "refund(order=A-17, amount=30) [error: Card expired] and 1 more like it. Answer: You have a voucher."
    )


@pytest.mark.parametrize("parent", [None, "call-1"])
def test_a_sub_agents_words_are_neither_follow_up_nor_answer(parent):
    def turn(request, reply, **fields):
        return {"messages": [said("user", request), said("assistant", reply)], **fields}

    data = run_data("Plan a trip")
    data["turns"] += [
        turn("To Oslo", "Booked"),
        turn("Find the cheapest flight", "SK 12", thread="sub-1", parent_tool_call_id=parent),
    ]
    assert summary(data) == "Request: Plan a trip. Follow-up: To Oslo. Answer: Booked."


def test_tells_why_a_run_failed():
    data = run_data("Hello?", answer=None, status="failed", error={"type": "RateLimitError", "message": "slow down"})
    assert summary(data) == "Request: Hello? Failed: RateLimitError: slow down."


def test_a_long_run_stays_short_and_keeps_its_error():
    steps = [used(f"tool_{n}", {"body": "word " * 500}, "boom", is_error=n == 70) for n in range(80)]
    text = summary(run_data("please " * 5000, *steps, answer="well " * 5000))
    assert len(text) < 900
    assert "tool_70(" in text
    assert "74 other tools" in text


def test_a_run_without_content_says_so():
    data = {"metadata": {"models": ["gpt-4o"], "tools_used": ["get_weather"]}, "turns": [{}, {}]}
    assert summary(data) == "support made 2 model calls to gpt-4o; no text was recorded. Did: get_weather. Completed."


def test_free_form_data_is_summarised_from_its_text():
    data = {"task": "Fix the build", "steps": [{"command": "make"}], "result": "green"}
    assert summary(data) == "Request: Fix the build. command: make. result: green."
    assert summary({}) == "A run of support that holds no text."


def test_history_and_system_prompt_are_left_out():
    data = run_data("Book a table")
    data["turns"][0]["messages"][:0] = [said("system", "Policy"), said("user", "Yesterday", context=True)]
    assert summarise("a", "Book a table", data)[1].split() == ["request", "book", "a", "table", "answer", "done"]


def test_prose_does_not_crowd_out_codes():
    prose = " ".join(f"word{a}{b}" for a in "abcdefghijklmnopqrstuvwxyz" for b in "abcdefghijklmnopqrstuvwxyz")
    data = run_data(prose, used("pay", {}, '{"log": "x\\nECONNRESET", "order": 48213}'))
    assert {"econnreset", "48213"} <= set(summarise("a", None, data)[1].split())


KEYS = st.sampled_from(["turns", "messages", "role", "content", "task", "metadata", "text"]) | st.text()
VALUES = st.recursive(
    st.none() | st.integers() | st.text() | st.just("user"),
    lambda v: st.lists(v, max_size=4) | st.dictionaries(KEYS, v, max_size=4),
    max_leaves=12,
)


@given(st.dictionaries(KEYS, VALUES, max_size=4))
def test_any_object_gets_one_storable_line(data):
    text = summary(data)
    assert 0 < len(text) < 1600
    assert not {"\0", "\n"} & set(text)


def test_the_judge_is_told_of_a_sub_agent_that_no_tool_started():
    data = run_data("Plan a trip")
    data["turns"].append({"thread": "sub-1", "agent": "scout", "messages": [said("user", "Find a flight")]})
    assert Passage("user (sub-agent scout)", "Find a flight") in passages_of("Plan a trip", data)
