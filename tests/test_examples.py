import json
import os
import subprocess
import sys

import pytest

from otel_traj import Client
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support import llm_openai, llm_responses
from support.cli import otel_traj
from support.needs import ROOT

ARGUMENTS = '{"city": "Paris"}'
ANSWER = "It is 14 C and cloudy."
SCRIPTS = {
    "langgraph_agent.py": [
        llm_openai.reply(tool_calls=[llm_openai.tool_call("call-1", "get_weather", ARGUMENTS)]),
        llm_openai.reply(ANSWER),
    ],
    "openai_agents_agent.py": [
        llm_responses.reply(llm_responses.function_call("call-1", "get_weather", ARGUMENTS)),
        llm_responses.reply(llm_responses.message(ANSWER), id="resp_2"),
    ],
}
NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "refuses"), [*((name, False) for name in SCRIPTS), ("langgraph_agent.py", True)])
def test_an_unchanged_agent_gives_its_trajectory(llm, tmp_path, name, refuses):
    program, output = ROOT / "examples" / name, tmp_path / "runs.jsonl"
    assert "otel" not in program.read_text()
    if refuses:
        replies = iter(SCRIPTS["openai_agents_agent.py"])
        llm.default = llm_responses.only(lambda request: next(replies)(request))
    else:
        llm.script(*SCRIPTS[name])
    model = {"OPENAI_BASE_URL": f"{llm.url}/v1", "OPENAI_API_KEY": "sk-scripted", "MODEL": "mine"}
    model["API"] = "responses" if refuses else ""
    done = otel_traj("run", "--output", output, "--", sys.executable, program, env=model | NO_TELEMETRY)
    assert (done.stdout, done.stderr) == (f"{ANSWER}\n", "")

    (run,) = map(json.loads, output.read_text().splitlines())
    turns = [turn["messages"] for turn in run["data"]["turns"]]
    assert [[(m["role"], *(part["text"] for part in m["content"])) for m in messages] for messages in turns] == [
        [
            ("system", "You report the weather."),
            ("user", "What is the weather in Paris?"),
            ("assistant",),
            ("tool", "14 C and cloudy in Paris"),
        ],
        [("assistant", ANSWER)],
    ]
    (call,) = turns[0][2]["tool_calls"]
    assert (call["id"], json.loads(call["function"]["arguments"])) == (turns[0][3]["tool_call_id"], {"city": "Paris"})
    metadata = run["data"]["metadata"]
    assert (metadata["status"], metadata["tools_used"]) == ("completed", ["get_weather"])
    assert run["task"] == "What is the weather in Paris?"


def test_the_story_writer_learns_its_editors_tastes_and_wins_the_trial(database_url, no_model):
    with running(Settings(port=0, database_url=database_url, processing=False)) as service:
        done = subprocess.run(
            [sys.executable, ROOT / "examples" / "story" / "story.py"],
            env=os.environ | {"OTEL_TRAJ_URL": service.url, "MODEL": ""},
            capture_output=True,
            text=True,
            timeout=150,
        )
        assert done.returncode == 0, done.stderr
        with Client(service.url) as client:
            [version] = client.playbook("story-writer")["versions"]
    assert all(words in done.stdout for words in ("STAND-IN", "negative feedback: title", "The verdict: better"))
    assert {rule["text"] for rule in version["rules"]} == {
        "Include a title.",
        "Include the dialogue.",
        "Keep it under 80 words.",
    }
    assert (version["state"], version["trial"]["new"]["score"]) == ("current", 1)
