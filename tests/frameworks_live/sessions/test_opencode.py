import json
from itertools import count

import pytest

from support.llm import json_answer
from support.llm_openai import reply, tool_call
from support.sessions import LEFT_OUT

pytestmark = pytest.mark.npm("opencode-ai@1.19.5")
OFFLINE = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
USAGE = {
    "prompt_tokens": 30,
    "completion_tokens": 9,
    "prompt_tokens_details": {"cached_tokens": 20},
    "completion_tokens_details": {"reasoning_tokens": 4},
}
NUMBERS = count(1)


def call(name, **arguments):
    return tool_call(f"call_{next(NUMBERS)}", name, json.dumps(arguments))


def opencode(agent, *arguments, replies=(), status=0):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{agent.model.url}/v1", "apiKey": "scripted"},
        "models": {"scripted-1": {"limit": {"context": 100_000, "output": 1000}}},
    }
    config = {"model": "scripted/scripted-1", "provider": {"scripted": provider}, "snapshot": False}
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in OFFLINE} | {"npm_config_offline": "true"}
    agent.model.script(*replies)
    return agent.run("opencode", *arguments, env=env | {"OPENCODE_CONFIG_CONTENT": json.dumps(config)}, status=status)


def trim(value):
    """The table of events repeats the others. What OpenCode itself tells the model is left out."""
    if isinstance(value, dict) and "sessionID" in value:
        return {}
    if isinstance(value, str) and value.endswith("/project") and not value.startswith("/"):
        return "home/user/project"
    return value | {"text": ""} if isinstance(value, dict) and value.get("synthetic") else value


def as_recorded(call):
    """The messages that OpenCode puts around a summary."""
    is_after_summary = call["reply"]["text"] == "They pass."
    prompt = [m | {"text": LEFT_OUT} if is_after_summary and m["role"] == "user" else m for m in call["prompt"]]
    return call | {"prompt": prompt}


def test_sub_agent_resume_and_fork(agent):
    both = [call("bash", command="echo $((40 + 2))", description="Add"), call("read", filePath="missing.txt")]
    task = call("task", description="Count", prompt="Count the files.", subagent_type="general")
    replies = [
        reply("Looking.", reasoning_content="Look first.", tool_calls=both, usage=USAGE),
        reply(tool_calls=[task]),
        reply(tool_calls=[call("bash", command="ls", description="List")]),
        reply("There are none."),
        reply("Done."),
    ]
    opencode(agent, "run", "--title", "Build", "Check", "the", "build.", replies=replies)
    long = reply(
        tool_calls=[call("bash", command="echo 1", description="Echo")], usage=USAGE | {"prompt_tokens": 99_999}
    )
    opencode(agent, "run", "--continue", "Test.", replies=[long, reply("We echoed 1."), reply("They pass.")])
    refusal = json_answer({"error": {"message": "No such model."}}, 400)
    opencode(agent, "run", "--continue", "--fork", "Document.", replies=[refusal], status=None)
    runs = agent.check(
        ["Check the build.", "Test.", "Document."],
        files=".local/share/opencode/*.db",
        as_recorded=as_recorded,
        trim=trim,
    )
    assert [run.data["metadata"]["status"] for run in runs] == ["completed", "completed", "failed"]
