import json
import re
from itertools import count

import pytest

from support.llm import json_answer
from support.llm_responses import function_call, message, reasoning, reply
from support.sessions import LEFT_OUT

pytestmark = pytest.mark.npm("@openai/codex@0.177.4")
CONFIG = """
model = "scripted-1"
model_provider = "scripted"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false }}
model_providers.scripted = {{ name = "scripted", base_url = "{url}/v1", wire_api = "responses" }}
"""
UNREAD = {"state", "thread_settings", "rate_limits", "metadata", "retained_context", "content_item_metadata"}
UNREAD |= {"turn_attribution", "turn_token_usage", "thread_token_usage", "latest_token_usage_record"}
NUMBERS = count(1)


def call(name, namespace=None, **arguments):
    return function_call(f"call_{next(NUMBERS)}", name, json.dumps(arguments)) | {"namespace": namespace}


def answer(*items):
    items = [message(item) if isinstance(item, str) else item for item in items]
    return reply(*(item | {"id": f"{item['id']}{next(NUMBERS)}"} for item in items), id=f"resp_{next(NUMBERS)}")


def codex(agent, *arguments, main, sub=(), status=0):
    """A sub-agent runs beside its parent, so each has a script of its own."""
    (agent.home / ".codex").mkdir(exist_ok=True)
    (agent.home / ".codex/config.toml").write_text(CONFIG.format(url=agent.model.url))
    main, sub = iter(main), iter(sub)

    def respond(request):
        if not request.path.endswith("/responses"):
            return json_answer({})
        return next(sub if "x-openai-subagent" in request.headers else main)(request)

    agent.model.default = respond
    done = agent.run("codex", "exec", *arguments, status=status)
    return re.search(r"session id: (\S+)", done.stderr)[1]


def wait_for_sub_agent(request):
    outputs = [item["output"] for item in request.json["input"] if item["type"] == "function_call_output"]
    return answer(call("wait_agent", "multi_agent_v1", targets=[json.loads(outputs[-1])["agent_id"]]))(request)


def trim(value):
    if isinstance(value, dict):
        return {key: trim(item) for key, item in value.items() if key not in UNREAD}
    return list(map(trim, value)) if isinstance(value, list) else value


def as_recorded(call):
    """Codex cuts its instructions to the tools that it offers, and keeps no prompt of a call for a summary."""
    instructions, *rest = call["prompt"]
    is_summary = call["reply"]["text"] == "We echoed 1."
    return call | {"prompt": [] if is_summary else [instructions | {"text": LEFT_OUT}, *rest]}


def check(agent, *tasks):
    runs = agent.check(list(tasks), files=".codex/*sessions/**/*.jsonl", as_recorded=as_recorded, trim=trim)
    assert {run.data["metadata"]["attributes"]["git_branch"] for run in runs} == {"retry"}
    return [run.data["metadata"]["status"] for run in runs]


@pytest.fixture(autouse=True)
def repository(agent):
    (agent.project / "AGENTS.md").write_text("Be brief.")
    agent.run("git", "init", "--quiet", "--initial-branch", "retry")
    agent.run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "--allow-empty", "-qm", "Begin")


def test_sub_agent_resume_and_fork(agent):
    both = [call("exec_command", cmd="echo $((40 + 2))"), call("exec_command", cmd="cat missing.txt")]
    session = codex(
        agent,
        "Check the build.",
        main=[
            answer(reasoning("Look first.", "c2lnbmVk"), "Looking.", *both),
            answer(call("spawn_agent", "multi_agent_v1", message="Count the files.", fork_context=True)),
            wait_for_sub_agent,
            answer("Done."),
        ],
        sub=[answer(call("exec_command", cmd="ls")), answer("There is one.")],
    )
    codex(agent, "resume", session, "And the tests?", main=[answer(call("exec_command", cmd="true")), answer("Fine.")])
    codex(agent, "fork", session, "And the docs?", main=[answer("They build.")])
    agent.run("codex", "archive", session)
    assert check(agent, "Check the build.", "And the tests?", "And the docs?") == ["completed"] * 3


def test_a_sub_agent_with_a_second_task(agent):
    v2 = ("--enable", "multi_agent_v2")
    spawn = call("spawn_agent", "collaboration", task_name="count", message="Count the files.", fork_turns="none")
    again = call("followup_task", "collaboration", target="count", message="Count the lines.")
    wait = [answer(call("wait_agent", "collaboration", timeout_ms=60_000 + number)) for number in range(2)]
    main = [answer(spawn), wait[0], answer(again), wait[1], answer("Done.")]
    codex(agent, *v2, "Check the build.", main=main, sub=[answer("One file."), answer("Two lines.")])
    assert check(agent, "Check the build.") == ["completed"]


def test_review(agent):
    codex(agent, "review", "Look for races.", main=[], sub=[answer(call("exec_command", cmd="ls")), answer("None.")])
    assert check(agent, "Look for races.") == ["completed"]


def test_interruption_failure_and_compaction(agent):
    stop = call("exec_command", cmd="kill -INT $PPID; sleep 9")
    session = codex(agent, "Check the build.", main=[answer(stop)], status=None)
    refusal = json_answer({"error": {"message": "No such model.", "type": "invalid_request_error"}}, 400)
    codex(agent, "resume", session, "Try again.", main=[lambda _: refusal], status=1)
    long = reply(
        call("exec_command", cmd="echo 1"), usage={"input_tokens": 900_000, "output_tokens": 1, "total_tokens": 900_001}
    )
    codex(agent, "resume", session, "Once more.", main=[long, answer("We echoed 1."), answer("Done.")])
    assert check(agent, "Check the build.", "Try again.", "Once more.") == ["cancelled", "failed", "completed"]
