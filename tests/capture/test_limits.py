import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

import otel_traj
from otel_traj.dialects import names
from support.agent_loop import Conversation, calling, documents
from support.llm_openai import reply

MIB = 2**20


@pytest.fixture(autouse=True)
def _every_span_passes_a_collector(captured):
    yield
    assert max(encode_spans([span]).ByteSize() for span in captured.spans) < 4 * MIB


def history(count, size):
    return [{"role": ("assistant", "user")[at % 2], "content": f"{at} ".ljust(size, "x")} for at in range(count)]


def test_a_500_message_history_arrives_whole(llm, openai_client, captured):
    llm.script(reply("Done."))
    conversation = Conversation()
    conversation.messages = history(500, 6000)
    conversation.finish(openai_client)
    (turn,) = documents(captured)[0].turns
    assert [message.text for message in turn.messages] == [message["content"] for message in conversation.messages]
    assert turn.fidelity == "exact"


@pytest.mark.slow
@pytest.mark.parametrize("letter", ["x", "😀", "\x01"], ids=["ascii", "wide", "escaped"])
@pytest.mark.parametrize("decorated", [False, True])
def test_huge_texts_are_cut_alike_in_every_call(llm, openai_client, captured, letter, decorated):
    huge = letter * (3 * MIB // len(json.dumps(letter, ensure_ascii=False).encode()[1:-1]))
    llm.script(calling("a", "look", json.dumps({"at": huge, "depth": 2})), calling("b"), reply("Done."))
    act = otel_traj.tool(lambda: huge, name="look") if decorated else lambda: huge
    with otel_traj.run(task=huge * 2):
        Conversation().finish(openai_client, act)
    (data,) = documents(captured)
    assert [[message.role for message in turn.messages] for turn in data.turns] == [
        ["user", "assistant", "tool"],
        ["assistant", "tool"],
        ["assistant"],
    ]
    assert [(turn.fidelity, turn.history_rewritten) for turn in data.turns] == [("altered", False)] * 3
    question, asking, result = data.turns[0].messages
    arguments = json.loads(asking.tool_calls[0].function.arguments)
    assert (question.text, arguments["depth"], data.metadata.gaps) == ("Go.", 2, ["altered_content"])
    for text in (arguments["at"], result.text):
        assert text.startswith(letter * 1000)
        assert text.endswith(f"[cut from {len(huge)} characters]")


@pytest.mark.parametrize(("count", "size"), [(100, 100_000), (4000, 1500)])
def test_a_history_that_is_too_long_keeps_every_message(llm, openai_client, captured, count, size):
    llm.script(reply("Done."))
    conversation = Conversation()
    conversation.messages = [*history(count, size), {"role": "user", "content": "Short."}]
    conversation.finish(openai_client)
    (turn,) = documents(captured)[0].turns
    assert [message.text.split()[0] for message in turn.messages] == [*map(str, range(count)), "Short.", "Done."]
    assert turn.fidelity == "altered"


def test_huge_tool_definitions_and_settings_give_way_to_messages(llm, openai_client, captured):
    llm.script(reply("Done."))
    tools = [{"type": "function", "function": {"name": "look", "description": "x" * 5 * MIB}}]
    Conversation().ask(openai_client, tools=tools, prediction={"content": "x" * 5 * MIB}, temperature=1)
    (data,) = documents(captured)
    assert ([tool.name for tool in data.tools], data.turns[0].settings["temperature"]) == (["look"], 1)
    assert [message.text for message in data.turns[0].messages] == ["Go.", "Done."]


@pytest.mark.parametrize("value", [{"text": "x" * 5 * MIB}, list(range(MIB))], ids=["texts", "numbers"])
def test_a_tools_arguments_and_result_stay_json(captured, value):
    assert otel_traj.tool(lambda given: given)(value) is value
    attributes = captured.only().attributes
    assert attributes[names.ALTERED] is True
    assert json.loads(attributes[names.TOOL_ARGUMENTS])
    assert json.loads(attributes[names.TOOL_RESULT])
