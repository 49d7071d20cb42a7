import json

import pytest

from support import llm_anthropic
from support.llm import Answer
from support.llm_openai import error
from support.llm_responses import function_call, message, reply

pytestmark = pytest.mark.pip("dspy==3.5.1")

TASK = "Where is order A1?"
TOKENS = 39


def call(name, **arguments):
    return reply(function_call(f"{name}-{len(str(arguments))}", name, json.dumps(arguments)))


def fields(**values):
    sections = [f"[[ ## {name} ## ]]\n{value}" for name, value in values.items()]
    return reply(message("\n\n".join([*sections, "[[ ## completed ## ]]"])))


def call_in_text(name, **arguments):
    return fields(next_thought="Next.", tool_calls=json.dumps({"tool_calls": [{"name": name, "args": arguments}]}))


@pytest.mark.parametrize("case", ["sync", "async", "streamed", "sync text"])
def test_a_tool_error(live, case):
    step = call_in_text if "text" in case else call
    live.model.script(step("lookup", order="A"), step("lookup", order="A1"), step("submit", answer="In Oslo."))
    live.run("dspy_agent.py", *case.split())
    live.check(task=TASK, agent="ReAct", turns=3, tools=["lookup", "submit"], tool_errors=1, tokens=3 * TOKENS)


def test_an_agent_in_a_tool(live):
    live.model.script(
        call("ask_tracker", question="Find A1."),
        call("lookup", order="A1"),
        call("submit", answer="Oslo"),
        call("submit", answer="In Oslo."),
    )
    live.run("dspy_agent.py", "tool")
    tools = ["ask_tracker", "lookup", "submit"]
    live.check(task=TASK, turns=4, tools=tools, sub_agents=["Tracker"], tokens=4 * TOKENS)


def test_nested_modules(live):
    live.model.script(
        fields(answer="Delivery"), call("lookup", order="A1"), call("submit", answer="Oslo"), fields(answer="I Oslo.")
    )
    live.run("dspy_agent.py", "modules")
    live.check(
        task=f"question: {TASK}\nlanguage: Danish",
        agent="Support",
        turns=4,
        turn_agents=["Support", "Tracker", "Tracker", "Support"],
        tools=["lookup", "submit"],
        sub_agents=["Tracker"],
        tokens=4 * TOKENS,
    )


def test_the_step_limit(live):
    live.model.script(call("lookup", order="A1"), call("submit", answer="Oslo"))
    live.run("dspy_agent.py", "limit")
    live.check(task=TASK, turns=2, tools=["lookup", "submit"], tokens=2 * TOKENS, stop_reason="max_steps")


def test_a_refused_key(live):
    live.model.script(error(401, "Wrong key."))
    live.run("dspy_agent.py", "sync", status=1)
    data = live.check(task=TASK, turns=1, tools=[], tokens=None, status="failed")
    assert data.turns[0].error.message == "Wrong key."


def test_a_retry_and_a_cached_answer(live):
    live.model.script(error(503, "Busy."), fields(answer="In Oslo."))
    live.run("dspy_agent.py", "twice", "cache")
    live.check(task=TASK, agent="Predict", turns=1, tools=[], tokens=TOKENS)


def test_a_cancelled_call(live):
    def stall(request):
        (live.home / "asked").touch()
        return Answer([b"{", live.model.gate()])

    live.model.script(stall)
    live.run("dspy_agent.py", "cancelled")
    assert [(run["task"], run["status"]) for run in live.facts()] == [(TASK, "cancelled")]


def test_another_provider(live):
    live.model.script(llm_anthropic.reply({"type": "text", "text": "[[ ## answer ## ]]\nIn Oslo."}))
    live.run("dspy_agent.py", "anthropic")
    assert [(run["task"], run["turns"], run["status"], run["gaps"]) for run in live.facts()] == [
        (TASK, 1, "completed", [])
    ]


def test_a_batch(live):
    live.model.default = fields(answer="In Oslo.")
    live.run("dspy_agent.py", "batch")
    assert sorted((run["task"], run["turns"]) for run in live.facts()) == [(f"Where is B{n}?", 1) for n in range(4)]
