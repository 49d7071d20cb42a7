"""The GenAI conventions in their older forms, and the ways in which producers depart from the current one."""

import json

import pytest

from otel_traj import jsontext, pipeline
from otel_traj.dialects import genai, values
from otel_traj.dialects.genai_messages import Memo
from otel_traj.otlp import LogRecord, read_protobuf_traces
from support.spans import Tracing, assistant, call, otlp, said, user

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "model"}


def data_of(attributes, *events):
    tracing = Tracing()
    with tracing.span("chat", attributes) as span:
        for name, fields in events:
            span.add_event(name, fields)
    return tracing.document()["data"]


def detail_of(name, body):
    record = LogRecord(
        trace_id="1", span_id="2", name=name, time_ns=3, body=body, attributes={}, scope="tests", resource={}
    )
    return genai.read_log(record, 0, Memo())


def test_a_span_from_before_operations_had_names_is_a_call():
    [turn] = data_of(
        {
            "gen_ai.system": "openai",
            "gen_ai.request.model": "model",
            "gen_ai.usage.prompt_tokens": 5,
            "gen_ai.usage.completion_tokens": 2,
        },
        ("gen_ai.content.prompt", {"gen_ai.prompt": "[{'role': 'user', 'content': 'Hi'}]"}),
        ("gen_ai.content.completion", {"gen_ai.completion": "Hello"}),
    )["turns"]
    assert said(turn) == ["user: Hi", "assistant: Hello"]
    assert (turn["input_tokens"], turn["output_tokens"]) == (5, 2)


def test_messages_in_span_events():
    choice = {"finish_reason": "length", "message": {"content": "Hello"}}
    [turn] = data_of(
        CHAT,
        ("gen_ai.system.message", {"content": "Be brief."}),
        ("gen_ai.user.message", {"gen_ai.event.content": json.dumps({"content": '{"a": 1}'})}),
        ("gen_ai.choice", {"gen_ai.event.content": json.dumps(choice)}),
    )["turns"]
    assert said(turn) == ["system: Be brief.", 'user: {"a": 1}', "assistant: Hello"]
    assert turn["stop_reason"] == "max_tokens"


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("gen_ai.user.message", None),
        ("gen_ai.user.message", {"content": "<elided>"}),
        ("gen_ai.tool.message", {"id": "c1"}),
        ("gen_ai.assistant.message", {"tool_calls": [{"id": "c1", "function": {"name": "lookup"}}]}),
        ("gen_ai.choice", {"index": 0, "finish_reason": "stop", "message": {"role": "assistant"}}),
    ],
)
def test_a_log_record_without_content_makes_no_message(name, body):
    detail = detail_of(name, body)
    assert (detail.input, detail.output, detail.piece) == (None, None, None)


def test_a_log_record_may_hold_gemini_content_or_calls_beside_its_message():
    assert detail_of("gen_ai.user.message", {"content": {"parts": [{"text": "Hi"}]}}).input[0].text == "Hi"
    calls = [{"id": "c1", "function": {"name": "lookup", "arguments": "{}"}}]
    output = detail_of("gen_ai.choice", {"message": {"content": None}, "tool_calls": calls}).output
    assert [asked.id for asked in output.tool_calls] == ["c1"]


@pytest.mark.parametrize(
    ("finish", "more", "is_one_reply"),
    [
        (None, {}, True),
        ("stop", {}, False),
        ("stop", {"gen_ai.response.id": "resp_1"}, True),
        ("stop", {"gen_ai.provider.name": "anthropic"}, True),
        (None, {"gen_ai.request.choice.count": 2}, False),
    ],
)
def test_output_messages_are_pieces_or_choices(finish, more, is_one_reply):
    outputs = [message | {"finish_reason": finish} for message in (assistant("Looking."), assistant(None, call("c1")))]
    [turn] = data_of(CHAT | more | {"gen_ai.output.messages": json.dumps(outputs)})["turns"]
    assert said(turn) == ["assistant: Looking. [c1]" if is_one_reply else "assistant: Looking."]
    assert len(turn.get("other_choices", [])) == (not is_one_reply)


def test_uploaded_content_is_a_gap():
    data = data_of(CHAT | {"gen_ai.input.messages_ref": "s3://prompts/1.json"})
    assert "uploaded_content" in data["metadata"]["gaps"]
    assert "s3://" not in json.dumps(data)


@pytest.mark.parametrize(("instructions", "is_exact"), [("[]", True), ('[{"type": "text", "content": "Be br', False)])
def test_empty_or_cut_instructions_are_no_system_prompt(instructions, is_exact):
    given = {"gen_ai.input.messages": json.dumps([user("Hi")]), "gen_ai.system_instructions": instructions}
    [turn] = data_of(CHAT | given)["turns"]
    assert said(turn) == ["user: Hi"]
    assert (turn["fidelity"] == "exact") is is_exact


def test_settings_keep_no_headers():
    given = {"gen_ai.request.temperature": 0.5, "gen_ai.request.headers": "{'Authorization': 'x'}"}
    assert data_of(CHAT | given)["turns"][0]["settings"] == {"temperature": 0.5}


@pytest.mark.parametrize(
    ("kept", "lines"),
    [(slice(5), ["user: Line 0", "user: Line 1"]), (slice(3, None), ["user: Line 2", "user: Line 3"])],
    ids=["newest dropped", "oldest dropped"],
)
def test_a_numbered_prompt_at_the_attribute_limit_is_not_taken_for_whole(kept, lines):
    prompt = {}
    for index in range(4):
        prompt |= {f"gen_ai.prompt.{index}.role": "user", f"gen_ai.prompt.{index}.content": f"Line {index}"}
    tracing = Tracing()
    with tracing.span("chat", CHAT | dict(list(prompt.items())[kept])):
        pass
    batch = read_protobuf_traces(otlp(tracing.spans))
    batch.spans[0].dropped_attributes = True
    [document] = jsontext.loads(jsontext.dumps(pipeline.convert([batch])))
    [turn] = document["data"]["turns"]
    assert said(turn) == lines
    assert turn["fidelity"] != "exact"
    assert "dropped_attributes" in document["data"]["metadata"]["gaps"]


def test_python_literals_are_parsed_and_never_run():
    assert values.literal("[{'a': None, 'b': (1, True)}]") == [{"a": None, "b": [1, True]}]
    for text in ("[len('a')]", "[{'a': 'cut", "[" * 5000, "{1, 2}", "plain"):
        assert values.literal(text) == text
