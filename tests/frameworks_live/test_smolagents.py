import json

import pytest

from support.llm_openai import calls, reply

pytestmark = pytest.mark.pip("smolagents[openai]==1.26.0")

TASK = "Where is A1?"
TEAM = {"task": TASK, "agent": "boss", "turns": 5, "sub_agents": ["clerk"], "tokens": 90}


@pytest.mark.parametrize("entry", ["tools", "stream"])
def test_a_managed_agent(live, entry):
    live.model.script(
        calls("c1", "clerk", task="Find A1"),
        calls("c2", "lookup", order="a1"),
        calls("c3", "lookup", order="A1"),
        calls("c4", "final_answer", answer="In Oslo."),
        calls("c5", "final_answer", answer="A1 is in Oslo."),
    )
    assert "A1 is in Oslo." in live.run("smolagents_agent.py", entry).stdout
    data = live.check(**TEAM, tools=["clerk", "final_answer", "lookup"], tool_errors=1)
    assert (data.turns[1].parent_tool_call_id, data.outcome.type) == ("c1", "success")


def test_agents_that_write_code(live):
    lines = ["print(clerk(task='Find A1'))", "lookup('a1')", "print(lookup(order='A1'))"]
    lines += ["final_answer('In Oslo.')", "final_answer('A1 is in Oslo.')"]
    live.model.script(*(reply(f"Thought: Next.\n<code>\n{line}\n</code>") for line in lines))
    assert "A1 is in Oslo." in live.run("smolagents_agent.py", "code").stdout
    data = live.check(**TEAM, tools=["clerk", "final_answer", "lookup"], tool_errors=1)
    lookups = [ran for turn in data.turns for ran in turn.tool_runs if ran.name == "lookup"]
    assert [(json.loads(ran.arguments)["order"], bool(ran.error)) for ran in lookups] == [("a1", True), ("A1", False)]


def test_the_step_limit(live):
    live.model.script(calls("c1", "lookup", order="A1"), reply("Oslo, I think."))
    live.run("smolagents_agent.py", "limit")
    live.check(task=TASK, turns=2, tools=["lookup"], tokens=36, stop_reason="max_steps")


def test_an_interrupt(live):
    live.model.script(calls("c1", "lookup", order="A1"))
    live.run("smolagents_agent.py", "interrupt", status=1)
    live.check(task=TASK, turns=1, tools=["lookup"], tokens=18, status="cancelled")
