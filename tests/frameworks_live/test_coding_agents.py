import json
import os

import pytest

from otel_traj.document.transcript import Transcript
from support import llm_anthropic, llm_gemini

TASK = "Check the build."
SUB_TASK = "Count the files."

claude_code = pytest.mark.npm("@anthropic-ai/claude-code@2.1.358")
gemini_cli = pytest.mark.npm("@google/gemini-cli@0.72.0")
with_and_without_one_run = pytest.mark.parametrize("options", [[], ["--one-run"]], ids=["inferred", "one_run"])


def claude(live, options, *blocks):
    (live.home / "CLAUDE.md").write_text("Be brief.")
    live.model.script(*(llm_anthropic.reply(block, id=f"msg_{number}") for number, block in enumerate(blocks)))
    env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_TELEMETRY": "1"}
    return live.command("claude", "-p", TASK, "--allowedTools", "Bash,Agent", options=["--proxy", *options], env=env)


@claude_code
@with_and_without_one_run
def test_claude_code_with_a_sub_agent(live, options):
    use, text = llm_anthropic.tool_use, llm_anthropic.text
    agent = {"description": "Count", "prompt": SUB_TASK, "subagent_type": "general-purpose", "run_in_background": False}
    done = claude(
        live,
        options,
        use("t1", "Bash", {"command": "exit 3"}),
        use("t2", "Agent", agent),
        use("t3", "Bash", {"command": "echo $((40 + 2))"}),
        text("There are 42."),
        text("Done."),
    )
    assert done.stdout == "Done.\n"
    data = live.check(task=TASK, turns=5, tools=["Agent", "Bash"], tool_errors=1, sub_agents=[None], tokens=5 * 39)
    assert data.metadata.conversation_id == live.model.requests[0].headers["x-claude-code-session-id"]
    _, delegation, inner = Transcript(data).uses
    assert ([turn.index for turn in delegation.delegated], inner.result.text) == ([2, 3], "42")


@claude_code
def test_claude_code_with_a_sub_agent_in_the_background(live):
    def answer(request):
        is_sub_agent = "x-claude-code-agent-id" in request.headers
        block = llm_anthropic.text("There are 42." if is_sub_agent else "Done.")
        return llm_anthropic.reply(block, id=f"msg_{os.urandom(8).hex()}")(request)

    live.model.default = answer
    agent = {"description": "Count", "prompt": SUB_TASK, "subagent_type": "general-purpose", "run_in_background": True}
    claude(live, [], llm_anthropic.tool_use("t1", "Agent", agent))
    turns = len(live.model.requests)
    live.check(task=TASK, turns=turns, tools=["Agent"], sub_agents=[None], tokens=turns * 39)


@gemini_cli
@with_and_without_one_run
def test_gemini_cli_with_its_router_and_a_sub_agent(live, options):
    settings = {
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    }
    (live.home / ".gemini").mkdir()
    (live.home / ".gemini/settings.json").write_text(json.dumps(settings))
    (live.home / "GEMINI.md").write_text("Be brief.")

    def call(name, arguments):
        return {"functionCall": {"id": f"id_{name}", "name": name, "args": arguments}}

    routed = {"text": '{"complexity_score": 1, "complexity_reasoning": "Easy."}'}
    parts = [
        routed,
        call("run_shell_command", {"command": "echo $((40 + 2))"}),
        call("read_file", {"file_path": "missing.txt"}),
        call("invoke_agent", {"agent_name": "generalist", "prompt": SUB_TASK}),
        routed,
        call("complete_task", {"result": {"response": "There are 42."}}),
        {"text": "Done."},
    ]
    live.model.script(*map(llm_gemini.reply, parts))
    env = {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    done = live.command("gemini", "--yolo", "-p", TASK, options=["--proxy", *options], env=env)
    assert done.stdout == "Done.\n"
    tools = ["run_shell_command", "read_file", "invoke_agent", "complete_task"]
    # Each call of the router is a thread, except the one that a marked run begins with.
    threads = [None] * (2 if options else 3)
    data = live.check(task=TASK, turns=7, tools=tools, tool_errors=1, sub_agents=threads, tokens=7 * 39)
    transcript = Transcript(data)
    assert "42" in transcript.uses[0].result.text
    # In a marked run a sub-agent is linked to its call by its answer, and this one answers through a tool.
    assert options or transcript.uses[2].delegated
    assert transcript.answer.text == "Done."
