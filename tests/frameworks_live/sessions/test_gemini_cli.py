import json

import pytest

from support.llm_gemini import reply

pytestmark = pytest.mark.npm("@google/gemini-cli@0.72.0")
SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}


def call(name, arguments):
    return {"functionCall": {"id": f"id_{name}", "name": name, "args": arguments}}


def gemini(agent, task, *replies, options=()):
    agent.model.script(*(reply(*parts) for parts in replies))
    env = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    agent.run("gemini", "--yolo", "--model", "gemini-2.5-pro", "-p", task, *options, env=env)


def test_sub_agent_and_resume(agent):
    (agent.home / ".gemini").mkdir()
    (agent.home / ".gemini/settings.json").write_text(json.dumps(SETTINGS))
    (agent.project / "GEMINI.md").write_text("Be brief.")
    both = [call("run_shell_command", {"command": "echo $((40 + 2))"}), call("read_file", {"file_path": "missing.txt"})]
    gemini(
        agent,
        "Check the build.",
        [{"text": "**Plan** Look first.", "thought": True}, {"text": "Looking."}, *both],
        [call("invoke_agent", {"agent_name": "generalist", "prompt": "Count the files."})],
        [call("complete_task", {"result": {"response": "There are 42."}})],
        [{"text": "Done."}],
    )
    gemini(
        agent,
        "And the tests?",
        [call("list_directory", {"dir_path": "."})],
        [{"text": "They pass."}],
        options=["--resume", "latest"],
    )
    agent.check(["Check the build.", "And the tests?"], files=".gemini/tmp/*/chats/**/*.jsonl")
