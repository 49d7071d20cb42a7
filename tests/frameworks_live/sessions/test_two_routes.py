"""A session that the proxy has recorded, and whose file `watch` then reads."""

import pytest

from support.cli import PROGRAM
from support.llm_anthropic import reply, text, tool_use

pytestmark = pytest.mark.npm("@anthropic-ai/claude-code@2.1.358")


def test_the_proxy_and_the_file_give_one_run(agent, service):
    def stored():
        assert service.drain(60)
        return [(run.task, len(run.data["turns"]), run.data["metadata"]["run_type"]) for run in agent.stored()]

    agent.model.script(
        reply(tool_use("t1", "Bash", {"command": "echo one"}), id="msg_1"), reply(text("Done."), id="msg_2")
    )
    env = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_TELEMETRY": "1", "DISABLE_AUTOUPDATER": "1"}
    claude = ["claude", "-p", "Check the build.", "--allowedTools", "Bash"]
    agent.run(PROGRAM, "run", "--proxy", "--url", agent.url, "--", *claude, env=env)
    [(_, turn_count, run_type)] = stored()
    assert (turn_count, run_type != "session") == (2, True)
    agent.run(PROGRAM, "watch", "--once", "--url", agent.url)
    assert stored() == [("Check the build.", 2, "session")]
