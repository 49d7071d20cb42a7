"""Real agents are recorded, and replayed with the model server stopped and no key."""

import json
import sys

import pytest

from support import llm_anthropic as claude
from support import llm_openai as chat

TASK = "Where is order A1?"
NO_KEYS = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"], "")


def use(call_id, name, **arguments):
    return chat.tool_call(call_id, name, json.dumps(arguments))


def replay(live, *command, options=(), status=0):
    live.model.stop()
    ours = [sys.executable, "-m", "otel_traj_collector", "replay", live.output, *options, "--"]
    return live.execute(*ours, *command, env=NO_KEYS, status=status)


def edit(program, old, new):
    assert old in program.read_text()
    program.write_text(program.read_text().replace(old, new))


@pytest.mark.pip("langgraph==1.3.6", "langchain==1.7.1", "langchain-openai==1.8.11")
@pytest.mark.parametrize("entry", ["invoke", "astream_events"])
def test_langgraph(live, entry):
    live.model.script(
        chat.by_hand(tool_calls=[use("c1", "ask_clerk", question="Find A1")]),
        chat.by_hand(tool_calls=[use("c2", "lookup", order="a1"), use("c3", "lookup", order="A1")]),
        chat.by_hand("It is in Oslo."),
        chat.by_hand("A1 is in Oslo."),
    )
    live.run("langgraph_agent.py", entry)
    command = [live.folder / "bin/python", "langgraph_agent.py", entry]
    assert replay(live, *command).stderr == ""
    if entry == "invoke":
        edit(live.home / "langgraph_agent.py", '"In Oslo."', '"In Bergen."')
        shown = replay(live, *command, status=1).stderr.rpartition("otel-traj replay: ")[2]
        assert "In Oslo." in shown
        assert "In Bergen." in shown


def chat_script():
    calls = [use("c1", "lookup", order="A-1"), use("c2", "lookup", order="A1")]
    return chat.by_hand(tool_calls=calls), chat.by_hand("It has shipped.")


def messages_script():
    calls = [claude.tool_use("c1", "lookup", {"order": "A-1"}), claude.tool_use("c2", "lookup", {"order": "A1"})]
    return claude.by_hand(*calls), claude.by_hand(claude.text("It has shipped."), id="msg_2")


@pytest.mark.parametrize("mode", ["plain", "streamed"])
@pytest.mark.parametrize(
    ("api", "script"),
    [
        pytest.param("chat", chat_script, marks=pytest.mark.npm("openai@6.49.0"), id="chat"),
        pytest.param("messages", messages_script, marks=pytest.mark.npm("@anthropic-ai/sdk@1.25.0"), id="messages"),
    ],
)
def test_node(live, api, script, mode):
    live.model.script(*script())
    live.run("node_sdk_agent.mjs", api, mode, TASK, options=["--proxy"])
    command = ["node", "node_sdk_agent.mjs", api, mode]
    done = replay(live, *command, TASK, options=["--proxy"])
    assert (done.stdout, done.stderr) == ("It has shipped.\n", "")
    if mode == "plain":
        done = replay(live, *command, "Where is order B2?", options=["--proxy"], status=1)
        assert "B2" in done.stderr.rpartition("otel-traj replay: ")[2]
