import json

import pytest

from support.llm_openai import error, reply, tool_call

pytestmark = pytest.mark.npm("@github/copilot@1.0.102")
USAGE = {"prompt_tokens": 30, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 20}}


def call(name, /, **arguments):
    return tool_call(f"call_{name}", name, json.dumps(arguments))


def copilot(agent, task, *replies, options=(), status=0):
    agent.model.script(*replies)
    env = {
        "COPILOT_PROVIDER_BASE_URL": f"{agent.model.url}/v1",
        "COPILOT_MODEL": "scripted-1",
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
    }
    agent.run("copilot", "--allow-all-tools", "--deny-tool", "write", *options, "-p", task, env=env, status=status)


def as_recorded(call):
    """The prompt of a call for a summary is not read."""
    return call | {"prompt": []} if call["reply"]["text"] == "We checked both." else call


def trim(record):
    is_unread = record["type"].startswith(("model.", "session.shutdown"))
    return record | {"data": {} if is_unread else {k: v for k, v in record["data"].items() if k != "toolTelemetry"}}


def test_sub_agent_and_resume(agent):
    both = [
        call("bash", command="echo $((40 + 2))", description="Add"),
        call("create", path=f"{agent.project}/a", file_text="a"),
    ]
    task = call(
        "task", name="count", description="Count", prompt="Count the files.", agent_type="general-purpose", mode="sync"
    )
    copilot(
        agent,
        "Check the build.",
        reply("Looking.", reasoning_content="Look first.", tool_calls=both, usage=USAGE),
        reply(tool_calls=[task]),
        reply(tool_calls=[call("glob", pattern="*")]),
        reply("There are none."),
        reply("Done."),
    )
    copilot(agent, "And the tests?", reply("They pass."), options=["--continue"])
    copilot(agent, "/compact", reply("We checked both."), options=["--continue"], status=None)
    copilot(agent, "And the docs?", reply("They build."), options=["--continue"])
    copilot(agent, "Publish.", error(400, "No such model."), options=["--continue"], status=None)
    tasks = ["Check the build.", "And the tests?", "And the docs?", "Publish."]
    runs = agent.check(tasks, files=".copilot/session-state/*/events.jsonl", as_recorded=as_recorded, trim=trim)
    assert [run.data["metadata"]["status"] for run in runs] == ["completed", "completed", "completed", "failed"]
