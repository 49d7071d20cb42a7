import json

import pytest

from support.llm_openai import reply, tool_call

pytestmark = pytest.mark.npm("@mariozechner/pi-coding-agent@0.73.1")
USAGE = {"prompt_tokens": 30, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 20}}


def pi(agent, task, *replies, options=()):
    provider = {"baseUrl": f"{agent.model.url}/v1", "api": "openai-completions", "apiKey": "scripted"}
    (agent.home / ".pi/agent").mkdir(parents=True, exist_ok=True)
    models = {"providers": {"scripted": provider | {"models": [{"id": "scripted-1"}]}}}
    (agent.home / ".pi/agent/models.json").write_text(json.dumps(models))
    agent.model.script(*replies)
    agent.run("pi", "--model", "scripted-1", *options, "-p", task, env={"PI_OFFLINE": "1", "PI_TELEMETRY": "0"})


def test_resume_and_fork(agent):
    both = [tool_call("call_1", "bash", '{"command":"echo $((40 + 2))"}'), tool_call("call_2", "read", '{"path":"no"}')]
    first = reply("Looking.", reasoning_content="Look first.", tool_calls=both, usage=USAGE)
    pi(agent, "Check the build.", first, reply("Done."))
    pi(agent, "And the tests?", reply("They pass."), options=["--continue"])
    [parent] = agent.home.glob(".pi/agent/sessions/*/*.jsonl")
    pi(agent, "And the docs?", reply("They build."), options=["--fork", parent])
    agent.check(["Check the build.", "And the tests?", "And the docs?"], files=".pi/agent/sessions/*/*.jsonl")
