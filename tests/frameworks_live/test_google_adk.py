import threading
from pathlib import Path

import pytest

from support.llm_gemini import function_call, reply

pytestmark = pytest.mark.pip("google-adk==2.17.1")

PROGRAMS = Path(__file__).parent / "programs"
TASK = "Where is order A1?"
TOKENS = 39


def call(name, **arguments):
    return reply(function_call(name, arguments))


def say(text):
    return reply({"text": text})


@pytest.mark.parametrize("way", ["sync", "async", "streamed", "until_final", "sync_until_final"])
def test_a_tool_error(live, way):
    live.model.script(call("lookup", order="A"), call("lookup", order="A1"), say("In Oslo."))
    live.run("adk_agent.py", "plain", way)
    data = live.check(task=TASK, agent="support", turns=3, tools=["lookup"], tool_errors=1, tokens=3 * TOKENS)
    assert (data.metadata.conversation_id, data.metadata.user_id) == ("chat-1", "ann")


def test_a_tool_error_that_ends_the_run(live):
    live.model.script(call("lookup", order="A"))
    live.run("adk_agent.py", "unguarded", "async", status=1)
    live.check(task=TASK, turns=1, tools=["lookup"], tool_errors=1, tokens=TOKENS, status="failed", error="KeyError")


def test_a_transfer(live):
    live.model.script(call("transfer_to_agent", agent_name="tracker"), call("lookup", order="A1"), say("In Oslo."))
    live.run("adk_agent.py", "transfer", "async")
    live.check(
        task=TASK,
        agent="support",
        turns=3,
        turn_agents=["support", "tracker", "tracker"],
        tools=["lookup", "transfer_to_agent"],
        tokens=3 * TOKENS,
    )


def test_an_agent_as_a_tool(live):
    live.model.script(call("tracker", request="Find A1."), call("lookup", order="A1"), say("Oslo"), say("In Oslo."))
    live.run("adk_agent.py", "tool", "async")
    data = live.check(task=TASK, turns=4, tools=["lookup", "tracker"], sub_agents=["tracker"], tokens=4 * TOKENS)
    assert data.metadata.conversation_id == "chat-1"


def test_a_delegated_task(live):
    live.model.script(call("tracker", request="Find A1."), call("finish_task", result="Oslo"), say("In Oslo."))
    live.run("adk_agent.py", "task", "async")
    live.check(task=TASK, turns=3, tools=["finish_task", "tracker"], sub_agents=["tracker"], tokens=3 * TOKENS)


@pytest.mark.parametrize("kind", ["sequence", "workflow"])
def test_agents_in_turn(live, kind):
    live.model.script(call("lookup", order="A1"), say("Oslo"), say("In Oslo."))
    live.run("adk_agent.py", kind, "async")
    agents = ["tracker", "tracker", "writer"]
    live.check(task=TASK, agent="desk", turns=3, turn_agents=agents, tools=["lookup"], tokens=3 * TOKENS)


def test_agents_side_by_side(live):
    both = threading.Barrier(2)

    def answer_together(request):
        both.wait(60)
        return say("In Oslo.")(request)

    live.model.default = answer_together
    live.run("adk_agent.py", "parallel", "async")
    (run,) = live.facts()
    assert (run["task"], run["status"], sorted(run["sub_agents"])) == (TASK, "completed", ["tracker", "writer"])


def test_the_limit_of_calls(live):
    live.model.script(call("lookup", order="A1"))
    live.run("adk_agent.py", "plain", "limit", status=1)
    live.check(task=TASK, turns=1, tools=["lookup"], tokens=TOKENS, stop_reason="max_steps")


def test_a_tool_that_waits_for_confirmation(live):
    live.model.script(call("lookup", order="A1"))
    live.run("adk_agent.py", "confirm", "async")
    assert [(run["status"], run["stop_reason"]) for run in live.facts()] == [("incomplete", "interrupted")]


def test_a_reader_that_stops_early(live):
    live.model.default = call("lookup", order="A1")
    live.run("adk_agent.py", "plain", "first_event")
    assert [run["status"] for run in live.facts()] == ["cancelled"]


def test_beside_its_own_telemetry(live):
    live.model.script(call("tracker", request="Find A1."), call("lookup", order="A"), say("Lost"), say("It is lost."))
    live.run("traced.py", PROGRAMS / "adk_agent.py", "tool", "async")
    tools = ["lookup", "tracker"]
    data = live.check(task=TASK, turns=4, tools=tools, tool_errors=1, sub_agents=["tracker"], tokens=4 * TOKENS)
    assert [len(turn.tool_runs) for turn in data.turns] == [1, 1, 0, 0]
