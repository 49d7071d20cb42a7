"""What each reader makes of the rarer parts of its format, and of nonsense."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from otel_traj.dialects import genai_messages, genai_writer
from otel_traj.document import Media, Message, Other, Reasoning, Text, ToolDefinition
from otel_traj.providers import (
    Usage,
    anthropic_messages,
    bedrock_converse,
    cohere_chat,
    gemini,
    gemini_interactions,
    ollama,
    openai_chat,
    openai_completions,
    openai_responses,
)
from support import llm_responses
from support.llm_loop import call

BIG = "A" * 8000
SEARCH = {"type": "web_search_call", "id": "ws", "action": {"query": "rain"}}
HOSTED = {"type": "shell_call", "call_id": "h", "environment": {"type": "container_reference"}, "action": {}}
HOSTED_OUTPUT = {"type": "shell_call_output", "call_id": "h", "output": []}
NOTE = {"type": "document", "source": {"type": "text", "data": "A note"}}


def tool(call_id, *content, **fields):
    return Message("tool", list(content), tool_call_id=call_id, **fields)


HISTORIES = {
    "responses": (
        openai_responses,
        [
            {"role": "developer", "content": "a"},
            {"role": "user", "content": [{"type": "input_file", "file_id": "f"}, {"type": "text", "text": None}]},
            {**SEARCH, "status": None},
            HOSTED,
            HOSTED_OUTPUT,
            {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
            {"type": "computer_call", "call_id": "c", "action": {"type": "wait"}},
            {"type": "custom_tool_call", "call_id": "d", "name": "sql", "input": "select 1"},
            {"type": "computer_call_output", "call_id": "c", "output": {"type": "computer_screenshot", "file_id": "s"}},
            {"type": "custom_tool_call_output", "call_id": "d", "output": [], "status": "failed"},
        ],
        [
            Message("system", [Text("a")], sent_as="developer"),
            Message("user", [Media("document", file_id="f"), Other("text", {"type": "text"})]),
            Message(
                "assistant",
                [*(Other(item["type"], item) for item in (SEARCH, HOSTED, HOSTED_OUTPUT)), Text("No.", refusal=True)],
                [call("c", "computer", '{"type": "wait"}'), call("d", "sql", "select 1")],
            ),
            tool("c", Media("image", file_id="s")),
            tool("d", Text("[]"), is_error=True),
        ],
    ),
    "anthropic": (
        anthropic_messages,
        [
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "a", "content": {"rows": 1}},
                    {"type": "tool_result", "tool_use_id": "b", "content": [NOTE, {"type": "text", "text": "t"}]},
                    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": BIG}},
                    {"type": "text", "text": "Go on"},
                ],
            }
        ],
        [
            tool("a", Text('{"rows": 1}')),
            tool("b", Other("document", NOTE), Text("t")),
            Message("user", [Media.from_base64("image", "image/png", BIG), Text("Go on")]),
        ],
    ),
    "gemini in snake case": (
        gemini,
        [
            {"parts": [{"file_data": {"mime_type": "video/mp4", "file_uri": "gs://v"}, "text": None}]},
            {"role": "model", "parts": [{"executable_code": {"code": "1"}}, {"text": "a"}]},
            {"role": "model", "parts": [{"text": "b"}, {"function_call": {"name": "f", "args": {"myKey": 1}}}]},
            {"role": "function", "parts": [{"function_response": {"name": "f", "response": {"myKey": 2}}}]},
        ],
        [
            Message("user", [Media("video", "video/mp4", "gs://v")]),
            Message(
                "assistant", [Other("executable_code", {"code": "1"}), Text("ab")], [call(None, "f", '{"myKey": 1}')]
            ),
            tool(None, Text('{"myKey": 2}'), name="f"),
        ],
    ),
    "legacy chat": (
        openai_chat,
        [{"role": "function", "name": "f", "content": "1"}],
        [tool(None, Text("1"), name="f", sent_as="function")],
    ),
}


def read_back(messages):
    read = genai_messages.read_messages(genai_writer.input_messages(messages), genai_messages.Memo())
    return [replace(message, is_error=message.is_error or None) for message in read]


@pytest.mark.parametrize("name", HISTORIES)
def test_a_history_is_read_and_survives_a_span(name):
    reader, history, expected = HISTORIES[name]
    assert reader.read_messages(history) == expected == read_back(expected)


def test_a_result_with_no_content_stays_empty():
    messages = anthropic_messages.read_messages([{"role": "user", "content": [{"type": "tool_result"}]}])
    messages += openai_chat.read_messages([{"role": "tool", "content": None}])
    assert [message.content for message in read_back(messages)] == [[], []]


def test_a_schema_keeps_fields_named_like_secrets():
    schema = {"type": "object", "properties": {"password": {"type": "string"}}}
    mcp = {"type": "mcp", "server_label": "crm", "server_url": "https://crm.example:8/k", "authorization": "t"}
    fields = {"text": {"format": {"schema": schema}}, "max_output_tokens": 5}
    request = openai_responses.read_request({**fields, "tools": [{"name": "f", "parameters": schema}, mcp]})
    assert request.settings == fields
    assert request.tools == [
        ToolDefinition("f", "function", parameters=schema),
        ToolDefinition("crm", "mcp", options={"server_label": "crm", "server_url": "https://crm.example:8"}),
    ]


def test_responses_events_add_up_to_the_reply_without_the_last_ones():
    items = [llm_responses.reasoning("Hm, hm.", "e"), llm_responses.message("Hello there")]
    body = llm_responses.response(*items, llm_responses.function_call("c", "f", '{"a": 1}'))
    deltas = [event for event in llm_responses.events(body)[:-1] if not event["type"].endswith(".done")]
    so_far = openai_responses.read_stream(deltas)
    assert (so_far.choices, so_far.complete) == (openai_responses.read_reply(body).choices, False)


def test_logprobs_and_limits():
    output = [{"type": "message", "content": [{"type": "output_text", "text": "a", "logprobs": [{"logprob": -1}]}]}]
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": output}
    reply = openai_responses.read_reply(cut)
    assert (reply.logprobs, reply.finish_reasons) == ([-1.0], ["max_output_tokens"])
    tokens = [{"logProbability": -0.5}, {"token": "sure"}]
    reply = gemini.read_stream({"candidates": [{"logprobsResult": {"chosenCandidates": [t]}}]} for t in tokens)
    assert (reply.logprobs, reply.usage, reply.complete) == ([-0.5, 0.0], Usage(), False)


def test_vertex_streams_arguments_by_path():
    pieces = [
        {"name": "f", "willContinue": True},
        {"partialArgs": [{"jsonPath": "$.to[0].city", "stringValue": "Pa"}], "willContinue": True},
        {"partialArgs": [{"jsonPath": "$.to[0].city", "stringValue": "ris"}], "willContinue": True},
        {"partialArgs": [{"jsonPath": "$.days", "numberValue": 2}]},
        {"name": "g"},
    ]
    reply = gemini.read_stream({"candidates": [{"content": {"parts": [{"functionCall": p}]}}]} for p in pieces)
    expected = [call(None, "f", '{"to": [{"city": "Paris"}], "days": 2}'), call(None, "g", "{}")]
    assert reply.choices[0].tool_calls == expected


def test_openrouter_reasoning_keeps_its_signature():
    deltas = [{"reasoning": piece, "reasoning_details": [{"text": piece}]} for piece in ("H", "m")]
    deltas.append({"reasoning_details": [{"type": "reasoning.text", "signature": "s"}]})
    streamed = openai_chat.read_stream({"choices": [{"delta": delta}]} for delta in deltas)
    replayed = openai_chat.read_message({"role": "assistant", "reasoning_details": [{"text": "Hm", "signature": "s"}]})
    assert streamed.choices == [replayed] == [Message("assistant", [Reasoning("Hm", "s")])]


KEYS = """type role content text parts input output summary call_id name error delta item response message index source
thought functionCall functionResponse inlineData data partialArgs willContinue status usage variables content_block
toolUse toolResult reasoningContent citation image bytes json guardContent event_type step interaction tool_calls
logprobs"""
KINDS = """assistant model reasoning function_call function_call_output tool_use tool_result thinking image error
input_image response.output_text.delta response.output_item.added response.completed content_block_delta
message message_start step.delta step.start model_output function_result failed"""
OTHER_READERS = (bedrock_converse, cohere_chat, gemini_interactions, ollama, openai_completions)
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(KINDS.split()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5),
    max_leaves=15,
)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=300)
@given(junk, st.sampled_from(KINDS.split()), st.sampled_from(OTHER_READERS))
def test_any_json_can_be_read_written_and_read_back(value, kind, other_reader):
    filled = {**dict.fromkeys(KEYS.split(), value), "type": kind}
    for each in (value, filled):
        said = [each, {"role": "assistant", "content": [each], "parts": [each]}, {"content": [each], "parts": [each]}]
        body = dict.fromkeys(["input", "messages", "contents", "tools", "output", "content"], said)
        body |= {"candidates": [{"content": {"parts": [each]}}, each], "prompt": each, "usage": each, "error": each}
        body |= {"message": each, "steps": said, "choices": said}
        for reader in (openai_responses, anthropic_messages, gemini, other_reader):
            request = reader.read_request(body)
            written = genai_writer.request_attributes(request)["gen_ai.input.messages"]
            assert len(genai_messages.read_messages(written, genai_messages.Memo())) == len(request.messages)
            events = [each, body]
            if reader is bedrock_converse:
                events = [("contentBlockDelta", {"delta": each}), ("metadata", body)]
            for reply in (reader.read_reply(body), reader.read_reply(each), reader.read_stream(events)):
                assert ("gen_ai.output.messages" in genai_writer.reply_attributes(reply)) == bool(reply.choices)
