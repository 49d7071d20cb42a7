import pytest

from support.letta_server import LettaServer, recorded
from support.llm import json_answer
from support.llm_openai import calls, error, reply

pytestmark = pytest.mark.pip("crewai==1.15.44", "letta-client==1.12.1")

TASK = "Where is A1?"


@pytest.mark.parametrize("entry", ["kickoff", "akickoff", "stream"])
def test_delegation_and_a_second_task(live, entry):
    live.model.script(
        calls("c1", "delegate_work_to_coworker", task="Find A1", context="None", coworker="Clerk"),
        calls("c2", "lookup", order="a1"),
        calls("c3", "lookup", order="A1"),
        reply("In Oslo."),
        reply("A1 is in Oslo."),
        reply("Dear customer, it is in Oslo."),
    )
    assert "Dear customer" in live.run("crewai_crew.py", entry).stdout
    data = live.check(
        task=f"{TASK}\n\nWrite to the customer.",
        agent="Boss",
        turns=6,
        turn_agents=["Boss", "Clerk", "Clerk", "Clerk", "Boss", "Writer"],
        tools=["delegate_work_to_coworker", "lookup"],
        tool_errors=1,
        sub_agents=["Clerk"],
        tokens=108,
    )
    assert data.turns[1].parent_tool_call_id == "c1"


def test_a_flow(live):
    live.model.script(calls("c1", "lookup", order="A1"), reply("In Oslo."), reply("It is in Oslo."))
    live.run("crewai_crew.py", "flow")
    live.check(
        task=TASK, agent="Support", turns=3, turn_agents=["Clerk", "Clerk", "Writer"], tools=["lookup"], tokens=54
    )


def test_crews_side_by_side(live):
    live.model.default = reply("In Oslo.")
    live.run("crewai_crew.py", "side_by_side")
    found = sorted((facts["task"], facts["turn_agents"]) for facts in live.facts())
    assert found == [(f"Where is {order}?", [f"Clerk {order}"]) for order in ("A1", "B2")]


def test_the_step_limit(live):
    live.model.script(calls("c1", "lookup", order="A1"), reply("Oslo, I think."))
    live.run("crewai_crew.py", "limit")
    live.check(task=TASK, agent="desk", turns=2, tools=["lookup"], tokens=36, stop_reason="max_steps")


def test_a_failure(live):
    live.model.default = error(400, "No.")
    live.run("crewai_crew.py", "failure", status=1)
    assert [(facts["task"], facts["status"]) for facts in live.facts()] == [(TASK, "failed")]


def test_tools_called_in_text(live):
    live.model.script(
        *(reply(f'Thought: Look.\nAction: lookup\nAction Input: {{"order": "{order}"}}') for order in ("a1", "A1")),
        reply("Thought: I know.\nFinal Answer: In Oslo."),
    )
    live.run("crewai_crew.py", "text")
    data = live.check(task=TASK, turns=3, tools=["lookup"], tool_errors=1, tokens=54)
    assert [bool(ran.error) for turn in data.turns for ran in turn.tool_runs] == [True, False]


def test_the_crews_own_memory(live):
    def answer(request):
        if request.path.endswith("/embeddings"):
            vectors = [{"index": at, "embedding": [0.1] * 8} for at, _ in enumerate(request.json["input"])]
            return json_answer({"object": "list", "model": "m", "data": vectors})
        return reply('{"memories": ["A1 is in Oslo."]}' if "response_format" in request.json else "In Oslo.")(request)

    live.model.default = answer
    live.run("crewai_crew.py", "memory")
    (run,) = live.runs
    turns = {(turn["agent"], turn["thread"] == "main") for turn in run.data["turns"]}
    assert (run.task, run.agent_id, turns) == (TASK, "Clerk", {("Clerk", True), ("memory", False)})


def test_a_letta_agent_as_memory(live):
    (asked,) = recorded("tool_call", "client_calls")
    letta_agent = asked["path"].split("/")[3]
    live.model.script(calls("c1", "remember", question="What is the weather in Paris?"), reply("It is clear."))
    with LettaServer("tool_call") as letta:
        live.run("crewai_crew.py", "letta", env={"LETTA_URL": letta.url, "LETTA_AGENT": letta_agent})
    (facts,) = live.facts()
    assert (facts["task"], facts["agent"], facts["status"]) == (TASK, "Clerk", "completed")
    assert (facts["turns"], len(facts["sub_agents"]), "remember" in facts["tools"]) == (4, 1, True)
    turns = live.runs[0].data["turns"]
    assert [(turn["thread"], turn["parent_tool_call_id"]) for turn in turns[1:3]] == [("sub-1", "c1")] * 2
    assert "Clerk" not in facts["sub_agents"]
