import base64
import itertools
import re

import pytest

from support.llm_anthropic import reply, text, thinking, tool_use

pytestmark = pytest.mark.npm("@anthropic-ai/claude-code@2.1.358")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
NUMBERS = itertools.count(1)


def claude(agent, task, *replies, options=()):
    for blocks in replies:
        number = next(NUMBERS)
        agent.model.script(reply(*blocks, id=f"msg_{number}"))
    env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_TELEMETRY": "1"}
    agent.run("claude", "-p", task, *options, "--allowedTools", "Bash,Agent,Read", env=env)


def without_billing(call):
    system = call["prompt"][0]
    system["text"] = re.sub(r"^x-anthropic-billing-header:(?: \w+=[^;]*;)+", "", system["text"])
    return call


def check(agent, tasks, **options):
    return agent.check(tasks, files=".claude/projects/**/*.*", as_recorded=without_billing, **options)


def test_sub_agent_resume_and_fork(agent):
    (agent.project / "CLAUDE.md").write_text("Be brief.")
    agent.run("git", "init", "--quiet", "--initial-branch", "trunk")
    job = {"description": "Count", "prompt": "Count the files.", "subagent_type": "general-purpose"}
    claude(
        agent,
        "Check the build.",
        [
            thinking("Hm.", "c2ln"),
            text("Looking."),
            tool_use("t1", "Bash", {"command": "exit 3"}),
            tool_use("t2", "Bash", {"command": "echo two"}),
        ],
        [tool_use("t3", "Agent", job | {"run_in_background": False})],
        [tool_use("t4", "Bash", {"command": "echo $((40 + 2))"})],
        [text("There are 42.")],
        [text("Done.")],
    )
    claude(agent, "And the tests?", [text("They pass.")], options=["--continue"])
    claude(agent, "Try another way.", [text("Tried.")], options=["--continue", "--fork-session"])
    check(agent, ["Check the build.", "And the tests?", "Try another way."])


def test_command_image_long_result_refusal_and_compaction(agent):
    (agent.project / "pixel.png").write_bytes(base64.b64decode(PIXEL))
    (agent.project / ".claude/commands").mkdir(parents=True)
    (agent.project / ".claude/commands/look.md").write_text("Look at $ARGUMENTS.")
    claude(
        agent,
        "/look pixel.png",
        [tool_use("t1", "Read", {"file_path": "pixel.png"})],
        [tool_use("t2", "Bash", {"command": "seq 20000"})],
        [tool_use("t3", "Write", {"file_path": "new.txt", "content": "x"})],
        [text("It is red.")],
        options=["--permission-mode", "default"],
    )
    claude(agent, "/compact", [text("<summary>We saw a pixel.</summary>")], options=["--continue"])
    claude(agent, "Go on.", [text("Gone on.")], options=["--continue"])
    check(agent, ["/look pixel.png", "Go on."], unrecorded=lambda call: "<summary>" in call["reply"]["text"])


def test_sub_agent_in_the_background(agent):
    def answer(request):
        number = next(NUMBERS)
        return reply(text(f"Reply {number}."), id=f"msg_{number}")(request)

    agent.model.default = answer
    job = {"description": "Count", "prompt": "Count the files.", "subagent_type": "general-purpose"}
    claude(agent, "Check the build.", [tool_use("t1", "Agent", job | {"run_in_background": True})])
    check(agent, ["Check the build."])
