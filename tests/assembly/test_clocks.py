"""Runs whose clocks disagree with their histories."""

from contextlib import nullcontext

import pytest

from support.spans import SECOND, assistant, call, result, user

CALLS = 5


def run_with(tracing, steps, ids, bare=False):
    """`steps` has the seconds by which the clock moves before a call, or before a tool. The second tool fails."""
    history = [user("Go.")]
    with nullcontext() if bare else tracing.agent():
        for number in range(CALLS):
            tracing.now += steps.get(f"call {number}", 0) * SECOND
            call_id = ids.format(number)
            reply = assistant(f"step {number}", *([call(call_id)] if number < CALLS - 1 else []))
            tracing.chat(history, reply)
            if number < CALLS - 1:
                tracing.now += steps.get(f"tool {number}", 0) * SECOND
                tracing.ran_tool(call_id, error="broken" if number == 1 else None)
                history = [*history, reply, result(call_id, "ok")]
    return tracing.document()["data"]


@pytest.mark.parametrize(
    ("steps", "ids"),
    [
        ({"call 2": -3600}, "c{}"),
        ({"call 2": -3600}, "call_0"),
        ({"call 3": -9}, "c{}"),
        ({"call 4": -3600}, "c{}"),
        ({"tool 1": -3600}, "c{}"),
        ({"call 1": -60, "call 3": -60}, "c{}"),
        ({"call 1": -60, "call 2": 60, "call 3": -60, "call 4": 60}, "c{}"),
    ],
    ids=str,
)
def test_turns_follow_their_histories(tracing, steps, ids):
    data = run_with(tracing, steps, ids)
    turns, metadata = data["turns"], data["metadata"]
    replies = [m["content"][0]["text"] for turn in turns for m in turn["messages"] if m["role"] == "assistant"]
    assert replies == [f"step {number}" for number in range(CALLS)]
    assert [turn["messages"][-1]["is_error"] for turn in turns[:-1]] == [False, True, False, False]
    assert (metadata["status"], metadata["stop_reason"], metadata["gaps"]) == ("completed", "end_turn", [])
    times = [metadata["start_time"], *(t[key] for t in turns for key in ("start_time", "end_time"))]
    assert [*times, metadata["end_time"]] == sorted([*times, metadata["end_time"]])
    assert 9 * SECOND <= metadata["duration_ns"] <= 19 * SECOND


@pytest.mark.parametrize("steps", [{"call 2": -3600}, {"call 3": -5}, {"call 1": -60, "call 4": -86400}], ids=str)
def test_calls_without_a_parent_stay_one_run(store, tracing, steps):
    data = run_with(tracing, steps, "call_B9MBs8CjcvOU2jLn4n570S5{}", bare=True)
    replies = [m["content"][0]["text"] for turn in data["turns"] for m in turn["messages"] if m["role"] == "assistant"]
    assert (replies, data["metadata"]["status"]) == ([f"step {number}" for number in range(CALLS)], "completed")
    for span in tracing.spans:
        store.send([span])
    assert store.only()["data"] == data


def test_a_reply_that_also_stands_in_an_earlier_history_moves_nothing(tracing):
    history = [user("Go on."), assistant("Ok."), user("Go on.")]
    with tracing.agent():
        first = tracing.chat(history, assistant("Ok."))
        second = tracing.chat([*history, assistant("Ok."), user("Go on.")], assistant("Ok."))
    turns = tracing.document()["data"]["turns"]
    assert [int(turn["step_id"], 16) for turn in turns] == [span.context.span_id for span in (first, second)]
