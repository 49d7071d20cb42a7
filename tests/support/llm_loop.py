"""One two-step tool loop, and the document that it must become in every wire format."""

import json

import jsonschema
import pytest
from msgspec.structs import replace

from otel_traj.document import Function, Message, Reasoning, Text, ToolCall, read_data
from otel_traj.pipeline import convert_spans
from support.llm import in_fragments
from support.needs import shared

SYSTEM, QUESTION, THOUGHT, ANSWER = "Be brief.", "Weather in Zürich?", "Look it up 🤔", "It is 14 °C 🌦 — 晴れ."
SIGNATURE = "c2ln+/8="
CITY = {"city": "Zürich"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}

ways = pytest.mark.parametrize("gzipped", [False, True], ids=["identity", "gzip"])


def script(llm, replies, gzipped):
    for reply in replies:
        llm.script(lambda request, reply=reply: in_fragments(reply(request), gzipped=gzipped))


def document(captured):
    (trajectory,) = convert_spans(captured.spans)
    return read_data(trajectory.data)


def said(turn):
    return [replace(message, message_id=None, timestamp=None) for message in turn.messages]


def call(call_id, name, arguments):
    return ToolCall(id=call_id, function=Function(name, arguments))


def result(call_id, text, is_error=False, name=None):
    return Message("tool", [Text(text)], tool_call_id=call_id, is_error=is_error, name=name)


CALLS = [call("c1", "weather", '{"city": "Zürich"}'), call("c2", "clock", "{}")]
THINKING = [Reasoning(THOUGHT, SIGNATURE)]


def check_loop(captured, results, *, thinking=THINKING, calls=CALLS, answer=None):
    data = document(captured)
    opening = [Message("system", [Text(SYSTEM)]), Message("user", [Text(QUESTION)])]
    assert [said(turn) for turn in data.turns] == [
        [*opening, Message("assistant", thinking, calls), *results],
        [Message("assistant", answer or [Text(ANSWER)])],
    ]
    for turn, reason in zip(data.turns, ["tool_calls", "end_turn"], strict=True):
        assert (turn.stop_reason, turn.fidelity, turn.history_rewritten, turn.error) == (reason, "exact", False, None)
        assert (turn.model, turn.request_model, bool(turn.replayed_without)) == ("scripted-1", "m", False)
        tokens = (turn.input_tokens, turn.cache_read_tokens, turn.output_tokens, turn.reasoning_tokens)
        assert tokens == (30, 20, 9, 4)
    assert (data.metadata.status, data.metadata.gaps, data.metadata.total_tokens) == ("completed", [], 78)
    assert [(tool.name, tool.type, tool.parameters) for tool in data.tools] == [("weather", "function", SCHEMA)]
    return data


def check_schemas(captured):
    for attribute in ("input.messages", "output.messages", "tool.definitions"):
        path = shared(f"public/semconv-genai-schemas/gen-ai-{attribute.replace('.', '-')}.json")
        written = [value for span in captured.spans if (value := span.attributes.get(f"gen_ai.{attribute}"))]
        assert written
        for value in written:
            jsonschema.validate(json.loads(value), json.loads(path.read_text()))
