import cohere
import pytest

from otel_traj.dialects import names
from otel_traj.document import Media, Message, Other, Reasoning, Text
from support.llm import json_answer, named_sse_answer
from support.llm_cohere import reply, tool_call
from support.llm_loop import ANSWER, CALLS, CITY, QUESTION, SCHEMA, THOUGHT, document, result, said

MODEL = "command-a-03-2025"
ASKED = [{"role": "user", "content": QUESTION}]

both = pytest.mark.parametrize("streams", [False, True], ids=["plain", "streamed"])


@pytest.fixture
def client(llm):
    return cohere.ClientV2("k", base_url=llm.url)


def ask(client, streams, messages=ASKED, **request):
    request |= {"model": MODEL, "messages": messages}
    return list(client.chat_stream(**request)) if streams else client.chat(**request)


@both
def test_a_tool_loop_is_one_run(llm, captured, client, streams):
    calling = {"tool_plan": THOUGHT, "tool_calls": [tool_call("c1", "weather", CITY), tool_call("c2", "clock", {})]}
    citations = [{"start": 6, "end": 8, "text": "14", "sources": [{"type": "tool", "id": "c1:0"}]}]
    content = [{"type": "thinking", "thinking": "Easy."}, {"type": "text", "text": ANSWER}]
    llm.script(reply("r1", "TOOL_CALL", **calling), reply("r2", "COMPLETE", content=content, citations=citations))
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    ask(client, streams, tools=tools, p=0.5)
    results = [
        {"role": "tool", "tool_call_id": "c1", "content": [{"type": "document", "document": {"data": {"c": 14}}}]},
        {"role": "tool", "tool_call_id": "c2", "content": "Noon."},
    ]
    ask(client, streams, [*ASKED, {"role": "assistant", **calling}, *results], tools=tools)

    data = document(captured)
    assert [said(turn) for turn in data.turns] == [
        [
            Message("user", [Text(QUESTION)]),
            Message("assistant", [Reasoning(THOUGHT)], CALLS),
            result("c1", '{"c": 14}'),
            result("c2", "Noon."),
        ],
        [Message("assistant", [Reasoning("Easy."), Text(ANSWER), Other("citations", citations)])],
    ]
    for turn, reason in zip(data.turns, ["tool_calls", "end_turn"], strict=True):
        assert (turn.stop_reason, turn.fidelity, turn.model, turn.provider) == (reason, "exact", MODEL, "cohere")
        assert (turn.input_tokens, turn.cache_read_tokens, turn.output_tokens) == (30, 20, 9)
    assert (data.metadata.status, data.metadata.gaps, data.tools[0].parameters) == ("completed", [], SCHEMA)
    assert captured.named("chat")[0].attributes["gen_ai.request.top_p"] == 0.5


def test_documents_and_images_are_part_of_the_prompt(llm, captured, client):
    llm.script(reply("r", "MAX_TOKENS", content=[{"type": "text", "text": "It"}]))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cG5n"}}
    ask(client, False, [{"role": "user", "content": [image]}], documents=[{"data": {"title": "Rain"}}])
    (turn,) = document(captured).turns
    assert [message.content for message in turn.messages[:2]] == [
        [Other("document", {"data": {"title": "Rain"}})],
        [Media.from_base64("image", "image/png", "cG5n")],
    ]
    assert turn.stop_reason == "max_tokens"


def test_errors(llm, captured, client):
    failed = {"type": "message-end", "delta": {"finish_reason": "ERROR", "error": "It broke."}}
    llm.script(json_answer({"id": "e", "message": "No."}, 400), named_sse_answer([failed]))
    with pytest.raises(cohere.BadRequestError):
        ask(client, False)
    ask(client, True)
    found = [(span.attributes[names.ERROR_TYPE], span.status.description) for span in captured.named("chat")]
    assert found == [("400", "No."), ("ERROR", "It broke.")]
