import base64
import hashlib
import itertools
import re

import pytest

from otel_traj.jsontext import dumps_sorted
from support.cli import PROGRAM
from support.llm import json_answer
from support.llm_anthropic import USAGE, reply, text, thinking, tool_use
from support.sessions import LONGEST_KEPT

pytestmark = pytest.mark.npm("@anthropic-ai/claude-code@2.1.358")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
JOB = {"description": "Count", "prompt": "Count the files.", "subagent_type": "general-purpose"}
UNREAD = ("userType", "entrypoint", "promptId", "turnPosition", "permissionDecision", "toolLimits", "cacheControl")
NUMBERS = itertools.count(1)


def says(*blocks, **fields):
    return reply(*blocks, id=f"msg_{next(NUMBERS)}", **fields)


def bash(call_id, command):
    return tool_use(call_id, "Bash", {"command": command})


def claude(agent, task, *answers, options=(), status=0):
    """Older versions also make calls for themselves, which offer no tools or are a warm-up."""
    waiting = list(answers)

    def answer(request):
        body = request.json if request.body else {}
        is_own = not body.get("tools") or "Warmup" in str(body["messages"])
        return (says(text("Aside.")) if is_own else waiting.pop(0) if waiting else fresh())(request)

    def fresh():
        return says(text(f"Reply {next(NUMBERS)}."))

    agent.model.default = answer
    env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_TELEMETRY": "1", "DISABLE_AUTOUPDATER": "1"}
    agent.run("claude", "-p", task, *options, "--allowedTools", "Bash,Agent,Task,Read", env=env, status=status)


def without_billing(call):
    system = call["prompt"][0]
    system["text"] = re.sub(r"^x-anthropic-billing-header:(?: \w+=[^;]*;)+", "", system["text"])
    return call


def is_unrecorded(call):
    return call["reply"]["text"].startswith(("<summary>", "Aside."))


def trim(line):
    """A line that a recording changes has another hash, so a blob stands in for it under the old one."""
    line = {key: value for key, value in line.items() if key not in UNREAD}
    if isinstance(result := line.get("toolUseResult"), dict):
        line["toolUseResult"] = {"agentId": result.get("agentId")}
    if "shape" in line:
        tools = [{"name": tool["name"]} for tool in line["shape"]["tools"] if tool["name"] in ("Agent", "Bash", "Read")]
        return line | {"shape": {"system": "(left out)", "tools": tools}}
    if "attachment" in line:
        rendered = [{"content": "(left out)"} for _ in line.get("rendered", [])]
        return line | {"attachment": {"type": line["attachment"]["type"]}, "rendered": rendered}
    if line.get("type") == "user" and len(spelt := dumps_sorted(line["message"])) > LONGEST_KEPT:
        blob = {"type": "api-request-blob", "hash": hashlib.sha256(spelt).hexdigest(), "message": line["message"]}
        return [line, blob]
    if line.get("type") == "api-request":
        return line | {"params": {key: line["params"][key] for key in ("model", "max_tokens")}}
    return [] if line.get("type") in ("cost-state", "last-prompt", "atis-latch", "tools-used") else line


def check(agent, tasks, fidelity="exact"):
    options = {"unrecorded": is_unrecorded, "as_recorded": without_billing, "trim": trim}
    runs = agent.check(tasks, files=".claude/projects/**/*.json*[ln]", **options)
    turns = [turn for run in runs for turn in run.data["turns"] if turn["response_id"]]
    assert {turn["fidelity"] for turn in turns} == {fidelity}
    return [run.data["metadata"]["status"] for run in runs]


def test_sub_agent_resume_and_fork(agent):
    (agent.project / "CLAUDE.md").write_text("Be brief.")
    agent.run("git", "init", "--quiet", "--initial-branch", "trunk")
    claude(
        agent,
        "Check the build.",
        says(thinking("Hm.", "c2ln"), text("Looking."), bash("t1", "exit 3"), bash("t2", "echo två 😀")),
        says(tool_use("t3", "Agent", JOB | {"run_in_background": False})),
        says(bash("t4", "echo $((40 + 2))")),
        says(text("There are 42.")),
        says(text("Done.")),
    )
    claude(agent, "And the tests?", says(text("They pass.")), options=["--continue"])
    claude(agent, "Try another way.", says(text("Tried.")), options=["--continue", "--fork-session"])
    assert check(agent, ["Check the build.", "And the tests?", "Try another way."]) == ["completed"] * 3


def test_command_image_refusal_and_compaction(agent):
    (agent.project / "pixel.png").write_bytes(base64.b64decode(PIXEL))
    (agent.project / ".claude/commands").mkdir(parents=True)
    (agent.project / ".claude/commands/look.md").write_text("Look at $ARGUMENTS.")
    claude(
        agent,
        "/look pixel.png",
        says(bash("t0", "sleep 1; echo slow"), tool_use("t1", "Read", {"file_path": "pixel.png"})),
        # So long a result is saved to a file of its own, and the model gets its beginning.
        says(bash("t2", "seq 20000")),
        says(tool_use("t3", "Write", {"file_path": "new.txt", "content": "x"})),
        says(text("It is red.")),
        options=["--permission-mode", "default"],
    )
    claude(agent, "/compact", says(text("<summary>We saw a pixel.</summary>")), options=["--continue"])
    claude(agent, "Go on.", says(text("Gone on.")), options=["--continue"])
    assert check(agent, ["/look pixel.png", "Go on."]) == ["completed"] * 2


def test_sub_agent_in_the_background(agent):
    claude(agent, "Check the build.", says(tool_use("t1", "Agent", JOB | {"run_in_background": True})))
    assert check(agent, ["Check the build."]) == ["completed"]


def test_interruption_errors_and_a_full_context(agent):
    def refusal(status, kind):
        return lambda _: json_answer({"type": "error", "error": {"type": kind, "message": "No."}}, status)

    claude(agent, "Wait.", says(bash("t1", "kill -INT $PPID; sleep 20")), status=None)
    claude(agent, "Fail.", *[refusal(404, "not_found_error")] * 20, options=["--continue"], status=1)
    claude(
        agent,
        "Fill it.",
        refusal(500, "api_error"),
        says(bash("t2", "echo one")),
        says(bash("t3", "echo two"), usage=USAGE | {"input_tokens": 990_000}),
        says(text("<summary>It is full.</summary>")),
        says(text("Emptied.")),
        options=["--continue"],
    )
    assert check(agent, ["Wait.", "Fail.", "Fill it."]) == ["cancelled", "failed", "completed"]


def session_without_requests(agent):
    claude(
        agent,
        "Check the build.",
        says(text("Looking."), bash("t1", "exit 3"), bash("t2", "echo two")),
        says(tool_use("t3", "Task", JOB)),
        says(bash("t4", "echo $((40 + 2))")),
        says(text("There are 42.")),
        says(text("Done.")),
    )
    claude(agent, "And the tests?", says(text("They pass.")), options=["--continue"])
    assert check(agent, ["Check the build.", "And the tests?"], "reconstructed") == ["completed"] * 2


@pytest.mark.npm("@anthropic-ai/claude-code@2.0.50")
def test_sub_agent_beside_the_session(agent):
    session_without_requests(agent)


@pytest.mark.npm("@anthropic-ai/claude-code@1.0.100")
def test_sub_agent_inline(agent):
    session_without_requests(agent)


def test_a_corrected_command_is_learnt_and_reaches_the_next_session(agent):
    (script := agent.project / "check.sh").write_text("echo passed\n")
    script.chmod(0o644)
    for n in range(3):
        calls = (says(bash(f"a{n}", "./check.sh --fast")), says(bash(f"b{n}", "bash ./check.sh --fast")))
        claude(agent, f"Check change {n}.", *calls)
    for command in (("watch", "--once"), ("learn",), ("playbook", "--write", "CLAUDE.md")):
        agent.run(PROGRAM, *command, "--url", agent.url)
    claude(agent, "Check another change.")
    request, _ = agent.model.exchanges[-1]
    assert "Use `bash ./check.sh --fast`, not `./check.sh --fast`." in request.body.decode()
    assert len(agent.stored()) == 3
