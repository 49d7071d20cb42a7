import json

import pytest

from support.cli import PROGRAM
from support.llm import json_answer, sse_answer
from support.llm_gemini import USAGE, chunks, reply, response

pytestmark = pytest.mark.npm("@google/gemini-cli@0.72.0")
SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}
RESUME = ["--resume", "latest"]


def call(name, arguments):
    return {"functionCall": {"id": f"id_{name}", "name": name, "args": arguments}}


def gemini(agent, task, *answers, options=(), under=()):
    (agent.home / ".gemini").mkdir(exist_ok=True)
    (agent.home / ".gemini/settings.json").write_text(json.dumps(SETTINGS))
    agent.model.script(*answers)
    env = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    agent.run(*under, "gemini", "--yolo", "--model", "gemini-2.5-pro", "-p", task, *options, env=env)


def trim(record):
    if isinstance(record, list):
        return list(map(trim, record))
    if not isinstance(record, dict):
        return record
    return {key: trim(value) for key, value in record.items() if key != "description" or "subject" in record}


def without_wrapping(call):
    for message in call["prompt"]:
        if message["role"] == "tool":
            message["text"] = json.loads(message["text"]).get("output", message["text"])
    return call


def check(agent, tasks):
    def is_summary(call):
        return "<state_snapshot>" in call["reply"]["text"]

    options = {"unrecorded": is_summary, "as_recorded": without_wrapping, "trim": trim}
    runs = agent.check(tasks, files=".gemini/tmp/*/chats/**/*.json*", **options)
    return [run.data["metadata"]["status"] for run in runs]


def test_sub_agent_and_resume(agent):
    (agent.project / "GEMINI.md").write_text("Be brief.")
    both = [call("run_shell_command", {"command": "echo $((40 + 2))"}), call("read_file", {"file_path": "missing.txt"})]
    gemini(
        agent,
        "Check the build.",
        reply({"text": "Hm.", "thought": True}, {"text": "Looking."}, *both),
        reply(call("invoke_agent", {"agent_name": "generalist", "prompt": "Count the files."})),
        reply(call("complete_task", {"result": {"response": "There are 42."}})),
        reply({"text": "Done."}),
    )
    listing = reply(call("list_directory", {"dir_path": "."}))
    gemini(agent, "And the tests?", listing, reply({"text": "They pass."}), options=RESUME)
    assert check(agent, ["Check the build.", "And the tests?"]) == ["completed"] * 2


def test_file_in_the_prompt_and_a_full_context(agent):
    (agent.project / "notes.txt").write_text("Milk.")
    full = response(call("list_directory", {"dir_path": "."})) | {
        "usageMetadata": USAGE | {"promptTokenCount": 900_000}
    }
    summary = json_answer(response({"text": "<state_snapshot>We read notes.</state_snapshot>"}))
    gemini(agent, "Read @notes.txt", reply({"text": "It says milk."}))
    gemini(agent, "Fill it.", sse_answer(chunks(full)), summary, summary, reply({"text": "Emptied."}), options=RESUME)
    assert check(agent, ["Read @notes.txt", "Fill it."]) == ["completed"] * 2


def test_the_proxy_and_the_file_give_one_run(agent, service):
    """They have no id in common."""
    answers = reply(call("list_directory", {"dir_path": "."})), reply({"text": "Done."})
    gemini(agent, "Check the build.", *answers, under=[PROGRAM, "run", "--proxy", "--url", agent.url, "--"])
    assert service.drain(60)
    agent.run(PROGRAM, "watch", "--once", "--url", agent.url)
    [run] = agent.stored()
    assert [turn["fidelity"] for turn in run.data["turns"]] == ["exact"] * 2


@pytest.mark.npm("@google/gemini-cli@0.20.0")
def test_one_document(agent):
    missing = call("read_file", {"file_path": "missing.txt"})
    gemini(agent, "Check the build.", reply({"text": "Looking."}, missing), reply({"text": "Done."}))
    gemini(agent, "And the tests?", reply({"text": "They pass."}), options=RESUME)
    assert check(agent, ["Check the build.", "And the tests?"]) == ["completed"] * 2
