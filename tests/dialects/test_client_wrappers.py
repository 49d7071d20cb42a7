"""Producers that wrap a provider's client: Anthropic's SDK, OpenLLMetry, Logfire, OpenLIT and LiteLLM."""

import json

import pytest

from otel_traj import jsontext, pipeline
from otel_traj.otlp import read_protobuf_traces
from support.otlp_files import RECORDINGS
from support.spans import Tracing, assistant, call, said, user

ANTHROPIC = "com.anthropic.sdk.python"


def recorded(name):
    batches = [read_protobuf_traces(path.read_bytes()) for path in sorted((RECORDINGS / name).glob("traces-*.pb"))]
    [document] = jsontext.loads(jsontext.dumps(pipeline.convert(batches)))
    return document["data"]


@pytest.mark.parametrize(
    "producer",
    ["litellm", "logfire-openai-v1", "logfire-anthropic", "openllmetry-2025-anthropic", "openllmetry-openai"],
)
def test_tool_definitions_and_stop_reasons(producer):
    data = recorded(f"{producer}--weather")
    assert [(tool["name"], tool["parameters"]["required"]) for tool in data["tools"]] == [("get_weather", ["city"])]
    assert [turn["stop_reason"] for turn in data["turns"]] == ["tool_calls", "end_turn"]
    assert data["metadata"]["gaps"] == []


def test_anthropic_gives_its_stop_reason_without_a_reply():
    assert recorded("anthropic-builtin--retry")["turns"][-1]["stop_reason"] == "end_turn"


def test_anthropic_messages_that_were_emptied_to_fit_are_left_out():
    tracing = Tracing(scope=ANTHROPIC)
    tracing.chat([user(None), assistant(None), user("Hi")], assistant("Hello"), **{"anthropic.content.truncated": True})
    [turn] = tracing.document()["data"]["turns"]
    assert said(turn) == ["user: Hi", "assistant: Hello"]
    assert turn["fidelity"] != "exact"


def test_anthropic_stand_in_for_an_image_is_no_content():
    tracing = Tracing(scope=ANTHROPIC)
    tracing.chat([{"role": "user", "parts": [*user("Hi")["parts"], {"type": "anthropic_image"}]}], assistant("Hello"))
    [turn] = tracing.document()["data"]["turns"]
    assert (turn["messages"][0]["content"], turn["fidelity"]) == ([{"type": "text", "text": "Hi"}], "altered")


def test_anthropic_tool_spans_hold_their_result():
    tracing = Tracing(scope=ANTHROPIC)
    with tracing.agent():
        tracing.chat([user("Hi")], assistant(None, call("c1")))
        tracing.ran_tool("c1", **{"anthropic.tool_result.content": '[{"type": "text", "text": "shipped"}]'})
    assert said(tracing.document()["data"]["turns"][0])[-1] == "tool: shipped"


def test_openllmetry_gives_the_session_and_each_tool_run():
    data = recorded("openllmetry-openai--weather")
    assert (data["metadata"]["conversation_id"], data["metadata"]["run_type"]) == ("conv-weather", "workflow")
    assert len(data["turns"][0]["tool_runs"]) == 2


def test_openllmetry_of_2025_splits_thinking_from_its_reply():
    tracing = Tracing()
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    given = {
        "llm.request.type": "completion",
        "gen_ai.system": "Anthropic",
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": json.dumps([{"type": "text", "text": "What is it?"}, image]),
        "gen_ai.completion.0.role": "thinking",
        "gen_ai.completion.0.content": "Whiskers.",
        "gen_ai.completion.1.role": "assistant",
        "gen_ai.completion.1.content": "A cat.",
        "gen_ai.usage.cache_read_input_tokens": 9,
    }
    with tracing.span("anthropic.chat", given):
        pass
    [turn] = tracing.document()["data"]["turns"]
    kinds = [[part["type"] for part in message["content"]] for message in turn["messages"]]
    assert kinds == [["text", "media"], ["reasoning", "text"]]
    assert turn["cache_read_tokens"] == 9


@pytest.mark.parametrize(
    ("scope", "attributes"),
    [
        ("opentelemetry.instrumentation.openai.v1", {"llm.request.type": "embedding", "gen_ai.prompt.0.content": "a"}),
        ("litellm", {"llm.request.type": "aembedding", "gen_ai.operation.name": "chat"}),
        ("litellm", {"llm.openai.input": "['a']", "llm.openai.data": "[]"}),
        ("pydantic-ai", {"logfire.span_type": "pending_span", "gen_ai.operation.name": "chat"}),
    ],
)
def test_embeddings_and_announcements_are_no_calls(scope, attributes):
    tracing = Tracing(scope=scope)
    with tracing.span("request", attributes):
        pass
    assert tracing.documents() == []


def test_logfire_scrubbing_marks_the_turn():
    tracing = Tracing(scope="logfire.openai")
    given = {
        "request_data": json.dumps({"model": "m", "messages": [{"role": "user", "content": "[Scrubbed due to 'x']"}]}),
        "logfire.scrubbed": json.dumps([{"path": ["attributes", "request_data", "messages", 0, "content"]}]),
    }
    with tracing.span("Chat Completion with {request_data[model]!r}", given):
        pass
    assert tracing.document()["data"]["turns"][0]["fidelity"] == "altered"


def test_openlit_fillers_are_not_taken_for_facts():
    turn = recorded("openlit-openai--weather")["turns"][0]
    assert turn["settings"] == {"stream": False}
    assert turn.get("cache_write_tokens") is None


def test_litellm_failure_on_the_application_span_keeps_nothing_of_the_call_before():
    data = recorded("litellm--http500")
    answered, failed = data["turns"]
    assert (failed["error"]["type"], failed["input_tokens"], said(failed)) == ("InternalServerError", None, [])
    assert data["metadata"]["start_time"] <= answered["start_time"] < failed["start_time"]
