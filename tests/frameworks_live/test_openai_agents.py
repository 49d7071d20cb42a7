import json

import pytest

from support.llm import named_sse_answer
from support.llm_responses import events, function_call, message, reply, response

pytestmark = pytest.mark.pip("openai-agents==0.28.0")

PROGRAM = "openai_agents_desk.py"
TASK = "Where is order A1?"


def calls(call_id, name, **arguments):
    return reply(function_call(call_id, name, json.dumps(arguments)), id=f"resp_{call_id}")


def says(text):
    return reply(message(text), id=f"resp_{text}")


@pytest.mark.parametrize("way", ["run", "run_sync", "run_streamed"])
def test_handoff(live, way):
    live.model.script(
        calls("c1", "transfer_to_orders"),
        calls("c2", "lookup", order="a-1"),
        calls("c3", "ask_courier", input="Seen A1?"),
        says("Never."),
        says("It is lost."),
    )
    assert live.run(PROGRAM, way).stdout == "It is lost.\n"
    data = live.check(
        task=TASK,
        agent="triage",
        turns=5,
        turn_agents=["triage", "orders", "orders", "courier", "orders"],
        tools=["transfer_to_orders", "lookup", "ask_courier"],
        tool_errors=1,
        sub_agents=["courier"],
        tokens=195,
    )
    assert [turn.parent_tool_call_id for turn in data.turns if turn.thread != "main"] == ["c3"]


@pytest.mark.parametrize("way", ["limited", "limited_stream"])
def test_max_turns(live, way):
    live.model.script(calls("c1", "lookup", order="A1"))
    assert "MaxTurnsExceeded" in live.run(PROGRAM, way, status=1).stderr
    live.check(task=TASK, turns=1, tools=["lookup"], tokens=39, status="failed", stop_reason="max_steps")


@pytest.mark.parametrize("way", ["handled_limit", "handled_limit_stream"])
def test_max_turns_handled(live, way):
    live.model.script(calls("c1", "lookup", order="A1"))
    assert live.run(PROGRAM, way).stdout == "I gave up.\n"
    live.check(task=TASK, turns=1, tools=["lookup"], tokens=39, stop_reason="max_steps")


def test_mcp_error_and_timeout(live):
    live.model.script(calls("c1", "track", order="A1"), calls("c2", "wait"), says("I cannot tell."))
    live.run(PROGRAM, "slow_and_remote")
    live.check(task=TASK, turns=3, tools=["track", "wait"], tool_errors=2, tokens=117)


def test_session(live):
    live.model.script(says("It is lost."), says("That too."))
    live.run(PROGRAM, "chat")
    assert [(run["task"], run["turns"]) for run in live.facts()] == [(TASK, 1), ("And order B2?", 1)]
    assert [run.data["metadata"]["conversation_id"] for run in live.runs] == ["chat-1", "chat-1"]


def test_guardrail_passes(live):
    live.model.script(says("yes"), says("It is lost."))
    live.run(PROGRAM, "guarded")
    live.check(task=TASK, agent="orders", turns=2, tools=[], sub_agents=["checker"], tokens=78)


@pytest.mark.parametrize("way", ["guarded", "guarded_stream"])
def test_guardrail_trips(live, way):
    live.model.script(says("no"))
    live.run(PROGRAM, way, status=1)
    (run,) = live.facts()
    assert (run["task"], run["agent"], run["turn_agents"]) == (TASK, "orders", ["checker"])
    assert run["sub_agents"] == ["checker"]
    assert (run["status"], run["error"]) == ("failed", "InputGuardrailTripwireTriggered")


def test_stop_at_tool(live):
    live.model.script(calls("c1", "lookup", order="A1"))
    assert live.run(PROGRAM, "stop_at_tool").stdout == "lost\n"
    data = live.check(task=TASK, turns=1, tools=["lookup"], tokens=39)
    assert data.turns[0].messages[-1].text == "lost"


def test_approval(live):
    live.model.script(calls("c1", "refund", order="A1"), says("Refunded."))
    assert live.run(PROGRAM, "approval").stdout == "Refunded.\n"
    assert [(run["task"], run["status"]) for run in live.facts()] == [(TASK, "incomplete"), (TASK, "completed")]


def test_cancelled(live):
    unfinished = named_sse_answer(events(response(message("It is lost."))))
    unfinished.chunks.insert(-2, live.model.gate())
    live.model.script(calls("c1", "lookup", order="A1"), unfinished)
    live.run(PROGRAM, "cancel")
    assert [(run["task"], run["turns"], run["status"]) for run in live.facts()] == [(TASK, 2, "cancelled")]


@pytest.mark.parametrize("way", ["run", "run_streamed"])
def test_without_content(live, way):
    asked = [calls("c2", "lookup", order="A1x"), calls("c3", "ask_courier", input="Seen A1?")]
    answers = [reply(message(text), id=f"resp_{n}") for n, text in enumerate(["Never.", "It is lost."])]
    live.model.script(calls("c1", "transfer_to_orders"), *asked, *answers)
    live.check_without_content(PROGRAM, way, hidden="A1|Never|lost|Find orders", sub_agents=["courier"])
