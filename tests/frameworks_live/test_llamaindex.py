import json

import pytest

from support.llm_openai import calls, reply, streamed

pytestmark = pytest.mark.pip("llama-index-core==0.14.26", "llama-index-llms-openai==0.9.1")

PROGRAM = "llamaindex_agents.py"
TASK = "Where is order A1?"
DELEGATED = {"task": TASK, "agent": "orders", "turns": 4, "tool_errors": 1, "sub_agents": ["courier"], "tokens": 72}


def acts(name, **arguments):
    return reply(f"Thought: I need a tool.\nAction: {name}\nAction Input: {json.dumps(arguments)}")


@pytest.mark.parametrize("way", ["function_agent", "streamed"])
def test_delegation(live, way):
    live.model.script(
        calls("c1", "lookup", order="a-1"),
        calls("c2", "ask_courier", question="Seen A1?"),
        reply("Never."),
        reply("It is lost."),
    )
    assert live.run(PROGRAM, way).stdout == "It is lost.\n"
    data = live.check(tools=["lookup", "ask_courier"], **DELEGATED)
    assert [turn.parent_tool_call_id for turn in data.turns if turn.thread != "main"] == ["c2"]


def test_react(live):
    live.model.script(
        acts("lookup", order="a-1"),
        acts("ask_courier", question="Seen A1?"),
        reply("Never."),
        reply("Thought: I can answer.\nAnswer: It is lost."),
    )
    assert live.run(PROGRAM, "react").stdout == "It is lost.\n"
    live.check(tools=["lookup", "ask_courier"], **DELEGATED)


def test_handoff(live):
    live.model.script(
        calls("c1", "handoff", to_agent="orders", reason="An order."),
        calls("c2", "lookup", order="a-1"),
        calls("c3", "search"),
        reply("It is lost."),
    )
    assert live.run(PROGRAM, "handoff").stdout == "It is lost.\n"
    live.check(
        task=TASK,
        agent="triage",
        turns=4,
        turn_agents=["triage", "orders", "orders", "orders"],
        tools=["handoff", "lookup", "search"],
        tool_errors=2,
        tokens=72,
    )


def test_max_iterations(live):
    live.model.script(calls("c1", "lookup", order="A1"), calls("c2", "lookup", order="A1"))
    assert "Max iterations of 2" in live.run(PROGRAM, "limited", status=1).stderr
    ending = {"status": "failed", "stop_reason": "max_steps", "gaps": ["no_tool_result"]}
    live.check(task=TASK, turns=2, tools=["lookup"], tokens=36, **ending)


def test_answer_at_max_iterations(live):
    live.model.script(calls("c1", "lookup", order="A1"), reply("Perhaps lost."))
    assert live.run(PROGRAM, "stop_early").stdout == "Perhaps lost.\n"
    assert [(run["turns"], run["status"], run["stop_reason"]) for run in live.facts()] == [
        (2, "completed", "max_steps")
    ]


def test_own_workflow(live):
    live.model.script(calls("c1", "lookup", order="A1"), reply("It is lost."), reply("Sorry, it is lost."))
    assert live.run(PROGRAM, "own_workflow").stdout == "Sorry, it is lost.\n"
    live.check(task=TASK, agent="Desk", turns=3, tools=["lookup"], sub_agents=["orders"], tokens=54)


def test_return_direct(live):
    live.model.script(calls("c1", "lookup", order="A1"))
    assert live.run(PROGRAM, "return_direct").stdout == "lost\n"
    data = live.check(task=TASK, turns=1, tools=["lookup"], tokens=18)
    assert data.turns[0].messages[-1].text == "lost"


def test_cancelled(live):
    unfinished = streamed("It is lost.")
    unfinished.chunks.insert(2, live.model.gate())
    live.model.script(calls("c1", "lookup", order="A1"), unfinished)
    live.run(PROGRAM, "cancel")
    assert [(run["task"], run["turns"], run["status"]) for run in live.facts()] == [(TASK, 2, "cancelled")]


def test_side_by_side(live):
    first, second = calls("c1", "lookup", order="A1"), reply("It is lost.")
    live.model.default = lambda request: (second if b'"lost"' in request.body else first)(request)
    live.run(PROGRAM, "side_by_side")
    assert sorted((run["task"], run["turns"], run["sub_agents"]) for run in live.facts()) == [
        (TASK, 2, []),
        ("Where is order B2?", 2, []),
    ]


def test_without_content(live):
    asked = [calls("c1", "lookup", order="A1x"), calls("c2", "ask_courier", question="Seen A1?")]
    live.model.script(*asked, reply("Never."), reply("It is lost."))
    live.check_without_content(PROGRAM, "function_agent", hidden="A1|Never|lost", sub_agents=["courier"])
