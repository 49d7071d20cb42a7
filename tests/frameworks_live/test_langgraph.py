import pytest

from support.llm_openai import calls, reply

pytestmark = pytest.mark.pip("langgraph==1.3.6", "langchain==1.7.1", "langchain-openai==1.8.11")

TASK = "Where is A1?"


@pytest.mark.parametrize("entry", ["invoke", "ainvoke", "stream", "astream_events"])
def test_an_agent_as_a_tool(live, entry):
    live.model.script(
        calls("c1", "ask_clerk", question="Find A1"),
        calls("c2", "lookup", order="a1"),
        calls("c3", "lookup", order="A1"),
        reply("In Oslo."),
        reply("A1 is in Oslo."),
    )
    live.run("langgraph_agent.py", entry)
    data = live.check(
        task=TASK, agent="boss", turns=5, tools=["ask_clerk", "lookup"], tool_errors=1, sub_agents=["clerk"], tokens=90
    )
    assert data.turns[1].parent_tool_call_id == "c1"


def test_a_batch(live):
    live.model.default = reply("In Oslo.")
    live.run("langgraph_agent.py", "batch")
    assert sorted((facts["task"], facts["turns"]) for facts in live.facts()) == [("A1", 1), ("B2", 1)]


def test_a_hand_off_between_subgraphs(live):
    live.model.script(calls("c1", "transfer"), calls("c2", "lookup", order="A1"), reply("In Oslo."))
    live.run("langgraph_agent.py", "hand_off")
    live.check(
        task=TASK,
        agent="desk",
        turns=3,
        turn_agents=["triage", "clerk", "clerk"],
        tools=["lookup", "transfer"],
        tokens=54,
    )


@pytest.mark.parametrize(("case", "name"), [("in_a_subgraph", "refund"), ("by_middleware", "lookup")])
def test_an_interrupt_and_its_resumption(live, case, name):
    live.model.script(calls("c1", name, order="A1"), reply("Done."))
    live.run("langgraph_agent.py", case)
    assert [(facts["task"], facts["status"], facts["stop_reason"], facts["tool_errors"]) for facts in live.facts()] == [
        (TASK, "incomplete", "interrupted", 0),
        (TASK, "completed", "end_turn", 0),
    ]
    assert [run.data["metadata"]["conversation_id"] for run in live.runs] == ["t1", "t1"]


@pytest.mark.parametrize(("case", "status"), [("recursion_limit", "failed"), ("call_limit", "completed")])
def test_a_step_limit(live, case, status):
    live.model.script(calls("c1", "lookup", order="A1"), calls("c2", "lookup", order="A1"))
    live.run("langgraph_agent.py", case, status=int(status == "failed"))
    live.check(task=TASK, turns=2, tools=["lookup"], tokens=36, status=status, stop_reason="max_steps")
