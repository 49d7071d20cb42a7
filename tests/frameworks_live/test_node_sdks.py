import pytest

from otel_traj.document.transcript import Transcript
from support import llm_anthropic, llm_openai

TASK = "Where is order A1?"


def chat_script():
    def asks(call_id, order):
        return llm_openai.reply(tool_calls=[llm_openai.tool_call(call_id, "lookup", f'{{"order": "{order}"}}')])

    return asks("c1", "A-1"), asks("c2", "A1"), llm_openai.reply("It has shipped.")


def messages_script():
    def asks(call_id, order):
        return llm_anthropic.reply(llm_anthropic.tool_use(call_id, "lookup", {"order": order}), id=f"msg_{call_id}")

    return asks("c1", "A-1"), asks("c2", "A1"), llm_anthropic.reply(llm_anthropic.text("It has shipped."))


@pytest.mark.parametrize("mode", ["plain", "streamed"])
@pytest.mark.parametrize(
    ("api", "script", "tokens", "flagged"),
    [
        pytest.param("chat", chat_script, 3 * 18, 0, marks=pytest.mark.npm("openai@6.49.0"), id="chat"),
        pytest.param(
            "messages", messages_script, 3 * 39, 1, marks=pytest.mark.npm("@anthropic-ai/sdk@1.25.0"), id="messages"
        ),
    ],
)
def test_a_tool_error(live, api, script, tokens, flagged, mode):
    live.model.script(*script())
    done = live.run("node_sdk_agent.mjs", api, mode, TASK, options=["--proxy", "--agent", "support"])
    assert (done.stdout, done.stderr) == ("It has shipped.\n", "")
    data = live.check(task=TASK, agent="support", turns=3, tools=["lookup"], tool_errors=flagged, tokens=tokens)
    assert [use.failed for use in Transcript(data).uses] == [True, False]
    assert [turn.fidelity for turn in data.turns] == ["exact"] * 3
