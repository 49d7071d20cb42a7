from pathlib import Path

import pytest

from support.llm import json_answer
from support.llm_bedrock import reply, tool_use

pytestmark = pytest.mark.pip("strands-agents==1.70.0")

PROGRAMS = Path(__file__).parent / "programs"
TASK = "Where is order A1?"
TOKENS = 39
AWS = {
    "AWS_ACCESS_KEY_ID": "scripted",
    "AWS_SECRET_ACCESS_KEY": "scripted",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def call(name, **arguments):
    return reply(tool_use(f"{name}-{len(str(arguments))}", name, arguments))


def say(text):
    return reply({"text": text})


def run(live, case, *answers, **options):
    live.model.script(*answers)
    live.run("strands_agent.py", case, env=AWS | {"AWS_ENDPOINT_URL": live.model.url}, **options)


@pytest.mark.parametrize("case", ["sync", "plain", "async", "streamed"])
def test_a_tool_error(live, case):
    run(live, case, call("lookup", order="A"), call("lookup", order="A1"), say("In Oslo."))
    live.check(task=TASK, agent="support", turns=3, tools=["lookup"], tool_errors=1, tokens=3 * TOKENS)


def test_structured_output(live):
    run(live, "structured", say("In Oslo."), call("Place", city="Oslo"))
    live.check(task=TASK, turns=2, tools=["Place"], tokens=2 * TOKENS)


def test_the_method_for_structured_output(live):
    run(live, "structured_output", call("Place", city="Oslo"))
    assert [(facts["task"], facts["status"]) for facts in live.facts()] == [(TASK, "completed")]


@pytest.mark.parametrize(("name", "argument"), [("ask_tracker", "question"), ("tracker", "input")])
def test_an_agent_as_a_tool(live, name, argument):
    run(live, name, call(name, **{argument: "Find A1."}), call("lookup", order="A1"), say("Oslo"), say("In Oslo."))
    live.check(task=TASK, turns=4, tools=["lookup", name], sub_agents=["tracker"], tokens=4 * TOKENS)


HAND_OFF = (call("handoff_to_agent", agent_name="tracker", message="Find A1."), say("Handed over."))


def test_a_swarm(live):
    run(live, "swarm", *HAND_OFF, say("In Oslo."))
    agents = ["support", "support", "tracker"]
    live.check(task=TASK, agent="Swarm", turns=3, turn_agents=agents, tools=["handoff_to_agent"], tokens=3 * TOKENS)


def test_the_limit_of_hand_offs(live):
    run(live, "swarm_limit", *HAND_OFF)
    live.check(task=TASK, turns=2, tools=["handoff_to_agent"], tokens=2 * TOKENS, stop_reason="max_steps")


def test_a_swarm_that_fails_without_raising(live):
    run(live, "swarm", *HAND_OFF, json_answer({"message": "No access."}, 403))
    live.check(task=TASK, turns=3, tools=["handoff_to_agent"], tokens=2 * TOKENS, status="failed")


def test_a_graph(live):
    run(live, "graph", call("lookup", order="A1"), say("Oslo"), say("In Oslo."))
    agents = ["tracker", "tracker", "writer"]
    live.check(task=TASK, agent="Graph", turns=3, turn_agents=agents, tools=["lookup"], tokens=3 * TOKENS)


@pytest.mark.parametrize(
    ("case", "tool", "ending"),
    [
        ("limit", "lookup", ("completed", "max_steps")),
        ("sync", "refund", ("incomplete", "interrupted")),
        ("sync", "cancel", ("cancelled", "cancelled")),
    ],
    ids=["limit", "interrupt", "cancel"],
)
def test_an_early_end(live, case, tool, ending):
    run(live, case, call(tool, order="A1"))
    assert [(facts["status"], facts["stop_reason"]) for facts in live.facts()] == [ending]


def test_a_chat(live):
    run(live, "chat", say("In Oslo."), say("In Bergen."))
    found = {each.task: each.data["metadata"]["conversation_id"] for each in live.runs}
    assert found == {TASK: "chat-1", "And B2?": "chat-1"}


def test_beside_its_own_telemetry(live):
    live.model.script(call("tracker", input="Find A1."), call("lookup", order="A"), say("Lost"), say("It is lost."))
    live.run("traced.py", PROGRAMS / "strands_agent.py", "tracker", env=AWS)
    tools = ["lookup", "tracker"]
    data = live.check(task=TASK, turns=4, tools=tools, tool_errors=1, sub_agents=["tracker"], tokens=4 * TOKENS)
    assert [len(turn.tool_runs) for turn in data.turns] == [1, 1, 0, 0]
