import json

import pytest

from support.llm_openai import reply, tool_call

pytestmark = pytest.mark.npm("openclaw@2026.9.6", node="24.16.0")
USAGE = {"prompt_tokens": 30, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 20}}


def openclaw(agent, task, *replies):
    model = {"id": "scripted-1", "name": "Scripted", "compat": {"supportsUsageInStreaming": True}}
    provider = {"baseUrl": f"{agent.model.url}/v1", "api": "openai-completions", "apiKey": "scripted"}
    config = {
        "models": {"providers": {"scripted": provider | {"models": [model]}}},
        "agents": {"defaults": {"model": {"primary": "scripted/scripted-1"}, "skipBootstrap": True}},
        "plugins": {"enabled": False},
        "update": {"checkOnStart": False},
    }
    (agent.home / ".openclaw").mkdir(exist_ok=True)
    (agent.home / ".openclaw/openclaw.json").write_text(json.dumps(config))
    agent.model.script(*replies)
    agent.run("openclaw", "agent", "--local", "--agent", "main", "--message", task)


def test_two_requests(agent):
    both = [tool_call("call1", "exec", '{"command":"seq 2000"}'), tool_call("call2", "read", '{"path":"no"}')]
    openclaw(agent, "Check the build.", reply("Looking.", tool_calls=both, usage=USAGE), reply("Done."))
    openclaw(agent, "And the tests?", reply("They pass."))
    agent.check(["Check the build.", "And the tests?"], files=None)
