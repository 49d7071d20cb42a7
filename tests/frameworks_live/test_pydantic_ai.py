import pytest

from support.llm_openai import calls, reply

pytestmark = pytest.mark.pip("pydantic-ai-slim[openai]==2.85.0")

PROGRAM = "pydantic_ai_agent.py"
TASK = "Where is order A1?"


@pytest.mark.parametrize("way", ["run", "run_sync", "run_stream", "run_stream_sync", "run_stream_events", "iterate"])
def test_delegation(live, way):
    live.model.script(
        calls("c1", "lookup", order="a-1"),
        calls("c2", "lookup", order="A1"),
        calls("c3", "ask_courier", question="Seen A1?"),
        reply("Never."),
        reply("It is lost."),
    )
    assert live.run(PROGRAM, way).stdout == "It is lost.\n"
    data = live.check(
        task=TASK,
        agent="support",
        turns=5,
        tools=["lookup", "ask_courier"],
        tool_errors=1,
        sub_agents=["courier"],
        tokens=90,
    )
    assert [turn.parent_tool_call_id for turn in data.turns if turn.thread != "main"] == ["c3"]


def test_structured_output(live):
    live.model.script(
        calls("c1", "lookup", order="A1"),
        reply("It is lost."),
        calls("c2", "final_result", state="lost"),
        calls("c3", "final_result", status="lost"),
    )
    assert live.run(PROGRAM, "structured").stdout == "lost\n"
    live.check(task=TASK, turns=4, tools=["lookup", "final_result"], tool_errors=1, tokens=72)


def test_bad_arguments(live):
    live.model.script(calls("c1", "lookup", number=1), calls("c2", "search"), reply("I cannot tell."))
    live.run(PROGRAM, "run_sync")
    live.check(task=TASK, turns=3, tools=["lookup", "search"], tool_errors=2, tokens=54)


def test_exception(live):
    live.model.script(calls("c1", "lookup", order="broken"))
    assert live.run(PROGRAM, "run_sync", status=1).stderr.endswith("ConnectionError: The database is down.\n")
    live.check(task=TASK, turns=1, tools=["lookup"], tool_errors=1, tokens=18, status="failed", error="ConnectionError")


def test_request_limit(live):
    live.model.script(calls("c1", "lookup", order="A1"))
    live.run(PROGRAM, "limited", status=1)
    live.check(task=TASK, turns=1, tools=["lookup"], tokens=18, status="failed", stop_reason="max_steps")


def test_abandoned(live):
    live.model.script(calls("c1", "lookup", order="A1"))
    live.run(PROGRAM, "abandon")
    live.check(task=TASK, turns=1, tools=["lookup"], tokens=18, status="cancelled", gaps=["no_tool_result"])


def test_approval(live):
    live.model.script(calls("c1", "lookup", order="A1"), reply("It is lost."))
    assert live.run(PROGRAM, "approval").stdout == "It is lost.\n"
    assert [(run["task"], run["status"], run["tool_errors"]) for run in live.facts()] == [
        (TASK, "incomplete", 0),
        (TASK, "completed", 0),
    ]


def test_chat(live):
    live.model.script(reply("It is lost."), reply("That too."))
    live.run(PROGRAM, "chat")
    assert [(run["task"], run["turns"]) for run in live.facts()] == [(TASK, 1), ("And order B2?", 1)]


def test_side_by_side(live):
    first, second = calls("c1", "lookup", order="A1"), reply("It is lost.")
    live.model.default = lambda request: (second if b'"lost"' in request.body else first)(request)
    live.run(PROGRAM, "side_by_side")
    assert [(run["turns"], run["sub_agents"], run["status"]) for run in live.facts()] == [(2, [], "completed")] * 2


def test_in_own_run(live):
    live.model.script(calls("c1", "lookup", order="A1"), reply("It is lost."))
    live.run(PROGRAM, "in_own_run")
    live.check(task="Ticket 7", agent="desk", turns=2, tools=["lookup"], tokens=36)


def test_without_content(live):
    asked = [calls("c1", "lookup", order="A1x"), calls("c2", "ask_courier", question="Seen A1?")]
    live.model.script(*asked, reply("Never."), reply("It is lost."))
    live.check_without_content(PROGRAM, "run_sync", hidden="A1|Never|lost", sub_agents=["courier"])
