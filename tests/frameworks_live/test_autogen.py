import json
import re
from pathlib import Path

import pytest

from support.llm_openai import error, reply, tool_call

pytestmark = pytest.mark.pip("autogen-agentchat==0.7.5", "autogen-ext[openai]==0.7.5")

PROGRAMS = Path(__file__).parent / "programs"
TASK = "Where is order A1?"
TOKENS = 18


def call(name, **arguments):
    return reply(tool_calls=[tool_call(f"{name}-{len(str(arguments))}", name, json.dumps(arguments))])


@pytest.mark.parametrize("case", ["run", "run_stream", "on_messages"])
def test_a_tool_error(live, case):
    live.model.script(call("lookup", order="A"), call("lookup", order="A1"), reply("In Oslo."))
    live.run("autogen_agent.py", case)
    live.check(task=TASK, agent="support", turns=3, tools=["lookup"], tool_errors=1, tokens=3 * TOKENS)


def test_a_tool_result_as_the_answer(live):
    live.model.script(call("lookup", order="A1"))
    live.run("autogen_agent.py", "one_round")
    data = live.check(task=TASK, turns=1, tools=["lookup"], tokens=TOKENS)
    assert data.turns[0].messages[-1].text == "In Oslo"


def test_the_limit_of_tool_rounds(live):
    live.model.script(*(call("lookup", order="B" * size) for size in (1, 2, 3)))
    live.run("autogen_agent.py", "run")
    live.check(task=TASK, turns=3, tools=["lookup"], tool_errors=3, tokens=3 * TOKENS, stop_reason="max_steps")


def test_an_agent_as_a_tool(live):
    live.model.script(call("tracker", task="Find A1."), call("lookup", order="A1"), reply("Oslo"), reply("In Oslo."))
    live.run("autogen_agent.py", "tool")
    live.check(task=TASK, turns=4, tools=["lookup", "tracker"], sub_agents=["tracker"], tokens=4 * TOKENS)


def test_a_hand_off(live):
    live.model.script(call("transfer_to_tracker"), call("lookup", order="A1"), reply("In Oslo. DONE"))
    live.run("autogen_agent.py", "swarm")
    live.check(
        task=TASK,
        agent="Swarm",
        turns=3,
        turn_agents=["support", "tracker", "tracker"],
        tools=["lookup", "transfer_to_tracker"],
        tokens=3 * TOKENS,
    )


@pytest.mark.parametrize(("last", "stop_reason"), [("In Oslo. DONE", "end_turn"), ("In Oslo?", "max_steps")])
def test_a_team(live, last, stop_reason):
    live.model.script(reply("Somewhere."), reply("Be exact."), reply(last))
    live.run("autogen_agent.py", "round_robin")
    agents = {"agent": "desk", "turn_agents": ["writer", "critic", "writer"]}
    live.check(task=TASK, turns=3, tools=[], tokens=3 * TOKENS, stop_reason=stop_reason, **agents)


def test_a_team_with_a_selector(live):
    live.model.script(*map(reply, ["writer", "In Oslo.", "critic", "Be exact.", "writer", "DONE"]))
    live.run("autogen_agent.py", "selector")
    agents = {"turn_agents": ["selector", "writer", "selector", "critic", "selector", "writer"]}
    live.check(task=TASK, turns=6, sub_agents=["selector"] * 3, tools=[], tokens=6 * TOKENS, **agents)


def test_a_member_that_fails(live):
    live.model.script(reply("Somewhere."), error(400, "Too long."))
    live.run("autogen_agent.py", "round_robin", status=1)
    live.check(task=TASK, turns=2, tools=[], tokens=TOKENS, status="failed")


def test_agents_side_by_side(live):
    live.model.default = reply("In Oslo.")
    live.run("autogen_agent.py", "side_by_side")
    found = sorted((run["agent"], run["task"], run["turns"]) for run in live.facts())
    assert found == [(f"agent_{n}", f"Where is B{n}?", 1) for n in range(3)]


def test_beside_its_own_telemetry(live):
    live.model.script(call("tracker", task="Find A1."), call("lookup", order="A"), reply("Lost"), reply("It is lost."))
    live.run("traced.py", PROGRAMS / "autogen_agent.py", "tool")
    tools = ["lookup", "tracker"]
    data = live.check(task=TASK, turns=4, tools=tools, tool_errors=1, sub_agents=["tracker"], tokens=4 * TOKENS)
    assert [len(turn.tool_runs) for turn in data.turns] == [1, 1, 0, 0]


def test_without_content(live):
    live.model.script(call("tracker", task="Find A1."), call("lookup", order="A1x"), reply("Oslo"), reply("In Oslo."))
    live.run("autogen_agent.py", "tool", env={"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "false"})
    assert [(run["turns"], run["sub_agents"], run["status"]) for run in live.facts()] == [(4, ["tracker"], "completed")]
    assert not re.search("A1|Oslo", live.output.read_text())
