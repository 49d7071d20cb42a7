"""HTTP spans, and life beside other instrumentation."""

import asyncio
import json
from contextlib import ExitStack, nullcontext

import anthropic
import httpx
import httpx2
import openai
import pytest
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry import trace
from opentelemetry.instrumentation.httpx import HTTPX2ClientInstrumentor, HTTPXClientInstrumentor

import otel_traj
from fixtures.capture import Captured
from otel_traj import jsontext, pipeline
from otel_traj.dialects import names
from otel_traj.otlp import read_protobuf_traces
from otel_traj.span_processor import sinks
from support import llm_anthropic
from support.canned import refusing_url
from support.llm_openai import reply, tool_call

pytestmark = pytest.mark.usefixtures("strict_capture")

QUESTION = {"role": "user", "content": "Weather?"}
BODY = {"model": "m", "messages": [QUESTION]}


def post(library, is_async, url, **options):
    async def post_async():
        async with library.AsyncClient() as client:
            return await client.post(url, **options)

    return asyncio.run(post_async()) if is_async else library.post(url, **options)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("library", [httpx, httpx2])
def test_a_call_gets_a_transport_span_and_traceparent_and_no_secret(otlp_sink, llm, monkeypatch, library, is_async):
    for side in ("REQUEST", "RESPONSE"):
        monkeypatch.setenv(f"OTEL_INSTRUMENTATION_HTTP_CAPTURE_HEADERS_CLIENT_{side}", ".*")
    llm.script(reply("Hello"))
    otel_traj.instrument(endpoint=otlp_sink.url, http_spans=True)
    url = llm.url.replace("//", "//me:secret@") + "/chat/completions?key=secret"
    post(library, is_async, url, json=BODY, headers={"x-api-key": "secret"})
    with Captured().provider.get_tracer("app").start_as_current_span("request"):
        post(library, is_async, f"{llm.url}/other")
    otel_traj.uninstrument()
    (transport,) = [span for span in otlp_sink.spans if span.name == "POST"]
    (chat,) = [span for span in otlp_sink.spans if span.name == "chat m"]
    assert transport.parent_span_id == chat.span_id
    call, other = llm.requests
    assert call.headers["traceparent"].startswith(f"00-{chat.trace_id.hex()}-{transport.span_id.hex()}-")
    assert not any("traceparent" in request.headers for request in [other, *otlp_sink.requests])
    assert f"{llm.url}/chat/completions" in str(transport)
    assert ".header." not in str(transport)
    assert not any(b"secret" in request.body for request in otlp_sink.requests)
    assert not hasattr(library.HTTPTransport.handle_request, "__wrapped__")


def test_a_failed_connection_fails_the_transport_span_and_reaches_the_caller():
    captured = Captured()
    otel_traj.instrument(tracer_provider=captured.provider, http_spans=True)
    with refusing_url() as url, pytest.raises(httpx.ConnectError):
        httpx.post(f"{url}/chat/completions", json=BODY)
    transport = captured.only("POST")
    assert (transport.attributes["error.type"], transport.status.is_ok) == ("ConnectError", False)
    assert transport.parent == captured.only("chat").context


@pytest.mark.parametrize("ours_first", [False, True])
def test_the_applications_http_instrumentation_stays_its_own(otlp_sink, llm, caplog, ours_first):
    application = Captured()
    steps = [
        lambda: HTTPXClientInstrumentor().instrument(tracer_provider=application.provider),
        lambda: otel_traj.instrument(endpoint=otlp_sink.url, http_spans=True),
    ]
    try:
        for step in reversed(steps) if ours_first else steps:
            step()
        httpx.post(llm.url)
        otel_traj.uninstrument()
        httpx.post(llm.url)
    finally:
        HTTPXClientInstrumentor().uninstrument()
    assert [span.name for span in application.spans] == ["POST", "POST"]
    assert caplog.messages == []


def openai_loop(llm, stream):
    call = tool_call("c1", "weather", "{}")
    llm.script(reply(tool_calls=[call]), reply("Sunny"))
    history = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c1", "content": "14 C"}]
    with openai.OpenAI(base_url=llm.url, api_key="sk-scripted") as client:
        for messages in ([QUESTION], [QUESTION, *history]):
            assert list(client.chat.completions.create(model="m", messages=messages, stream=stream))


def anthropic_loop(llm, stream):
    call = {"type": "tool_use", "id": "c1", "name": "weather", "input": {}}
    llm.script(llm_anthropic.reply(call), llm_anthropic.reply({"type": "text", "text": "Sunny"}))
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "14 C"}
    history = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    with anthropic.Anthropic(base_url=llm.url, api_key="sk-scripted") as client:
        for messages in ([QUESTION], [QUESTION, *history]):
            assert list(client.messages.create(model="m", max_tokens=9, messages=messages, stream=stream))


@pytest.mark.parametrize("marked", [False, True], ids=["inferred", "marked"])
@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("joined", [False, True], ids=["apart", "joined"])
@pytest.mark.parametrize(
    ("instrumentor", "ours_first", "loop"),
    [
        (HTTPX2ClientInstrumentor, False, openai_loop),
        (HTTPX2ClientInstrumentor, True, openai_loop),
        (OpenAIInstrumentor, False, openai_loop),
        (OpenAIInstrumentor, True, openai_loop),
        (None, True, anthropic_loop),
    ],
)
def test_one_turn_a_call(otlp_sink, llm, tmp_path, monkeypatch, instrumentor, ours_first, loop, joined, stream, marked):
    monkeypatch.setattr(sinks, "_REWARD_WAIT_S", 600)  # A pause between two spans would write the run twice.
    application, path = Captured(), tmp_path / "runs.jsonl"
    provider = application.provider
    provider.add_span_processor(otel_traj.TrajectorySpanProcessor(otel_traj.JsonlSink(path)))
    # The Anthropic SDK uses the global provider, which cannot be unset.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    options = {"tracer_provider": provider} if joined else {"endpoint": otlp_sink.url}
    with ExitStack() as stack:
        stack.callback(provider.shutdown)
        stack.callback(otel_traj.uninstrument)
        if ours_first:
            otel_traj.instrument(**options)
        if instrumentor:
            instrumentor().instrument(tracer_provider=provider)
            stack.callback(instrumentor().uninstrument)
        otel_traj.instrument(**options)
        with otel_traj.run() if marked else nullcontext():
            loop(llm, stream)

    theirs = [span for span in application.spans if span.instrumentation_scope.name != names.SCOPE]
    assert len(theirs) >= 2
    if joined:
        (run,) = map(json.loads, path.read_text().splitlines())
    else:
        assert theirs == application.spans
        (document,) = pipeline.convert(read_protobuf_traces(request.body) for request in otlp_sink.requests)
        run = json.loads(jsontext.dumps(document))
    turns = run["data"]["turns"]
    assert [[message["role"] for message in turn["messages"]] for turn in turns] == [
        ["user", "assistant", "tool"],
        ["assistant"],
    ]
    assert turns[1]["messages"][0]["content"] == [{"type": "text", "text": "Sunny"}]
    assert run["data"]["metadata"]["status"] == "completed"
