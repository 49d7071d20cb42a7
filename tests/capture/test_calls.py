import asyncio
import json

import httpx
import httpx2
import openai
import pytest
from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.trace import SpanKind, StatusCode

import otel_traj
from otel_traj.capture import guard
from otel_traj.dialects import genai_writer, names
from support.llm import Answer, json_answer
from support.llm_openai import completion, error, reply, tool_call

ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
either_library = pytest.mark.parametrize("library", [httpx, httpx2], ids=["httpx", "httpx2"])


def mocked(library, handler=None):
    transport = library.MockTransport(handler or (lambda request: library.Response(200, json=completion("Hello"))))
    return library.Client(transport=transport, base_url="http://127.0.0.1")


def test_a_call_becomes_a_chat_span(llm, openai_client, captured):
    llm.script(reply(tool_calls=[tool_call("c1", "f", '{"a":  1}')]))
    openai_client.chat.completions.create(**ASK, temperature=0, tools=[{"type": "function", "function": {"name": "f"}}])
    span = captured.only()
    assert (span.name, span.kind, span.instrumentation_scope.name) == ("chat m", SpanKind.CLIENT, "otel_traj")
    assert dict(span.attributes) == {
        "otel_traj.run.sequence": 1,
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "m",
        "gen_ai.request.temperature": 0.0,
        "gen_ai.input.messages": '[{"role":"user","parts":[{"type":"text","content":"Hi"}]}]',
        "gen_ai.tool.definitions": '[{"type":"function","name":"f"}]',
        "gen_ai.output.messages": '[{"role":"assistant","parts":[{"type":"tool_call","id":"c1","name":"f",'
        '"arguments":"{\\"a\\":  1}"}],"finish_reason":"tool_call"}]',
        "gen_ai.response.id": "chatcmpl-1",
        "gen_ai.response.model": "scripted-1",
        "gen_ai.response.finish_reasons": ("tool_calls",),
        "gen_ai.usage.input_tokens": 11,
        "gen_ai.usage.output_tokens": 7,
        "otel_traj.request.settings": '{"temperature":0}',
        "otel_traj.response.outline": span.attributes[names.REPLY_OUTLINE],
        "otel_traj.run.id": span.attributes[names.RUN_ID],
        "otel_traj.run.inferred": True,
        "server.address": "127.0.0.1",
        "server.port": httpx.URL(llm.url).port,
    }


def test_sync_async_plain_and_streamed_agree(llm, openai_client, async_openai_client, captured):
    llm.default = reply("Grüße 😀", tool_calls=[tool_call("a", "f", '{"x": "é"}'), tool_call("b", "g", "")])
    openai_client.chat.completions.create(**ASK)
    list(openai_client.chat.completions.create(**ASK, stream=True))

    async def main():
        async with async_openai_client as client:
            await client.chat.completions.create(**ASK)
            return [chunk async for chunk in await client.chat.completions.create(**ASK, stream=True)]

    asyncio.run(main())
    assert len(captured.seen) == 4
    assert len({span.attributes[names.OUTPUT_MESSAGES] for span in captured.seen}) == 1
    for span in captured.seen:
        assert span.status.is_ok
        assert names.CANCELLED not in span.attributes
        assert span.attributes[names.OUTPUT_TOKENS] == 7


def test_http_errors_and_the_sdks_retries(llm, openai_client, captured):
    llm.script(error(500, "Boom."), error(429, "Slow down."), reply("Hello"))
    openai_client.with_options(max_retries=2).chat.completions.create(**ASK)
    assert [
        (span.attributes.get(names.RESEND_COUNT), span.attributes.get(names.ERROR_TYPE), span.status.description)
        for span in captured.seen
    ] == [(None, "500", "Boom."), (1, "429", "Slow down."), (2, None, None)]


def test_a_bare_clients_retry_is_recognised_but_a_repeat_is_not(llm, captured):
    llm.script(error(503, "Busy."), reply("a"), reply("b"))
    with httpx.Client() as client:
        for _ in range(3):
            client.post(f"{llm.url}/v1/chat/completions", json=ASK)
    assert [span.attributes.get(names.RESEND_COUNT) for span in captured.seen] == [None, 1, None]


@either_library
def test_exceptions_pass_through_and_keys_are_not_recorded(library, captured):
    raised = library.ConnectError("No route to 'http://me:secret@127.0.0.1/v1?key=secret'")

    def fail(request):
        raise raised

    with pytest.raises(library.ConnectError) as caught:
        mocked(library, fail).post("/chat/completions?key=secret", json=ASK, headers={"authorization": "secret"})
    assert caught.value is raised
    span = captured.only()
    assert (span.status.status_code, span.attributes[names.ERROR_TYPE]) == (StatusCode.ERROR, "ConnectError")
    assert "secret" not in span.to_json()


@either_library
def test_a_transport_that_forwards_gives_one_span(library, captured):
    inner = mocked(library)
    response = mocked(library, inner.send).post("/chat/completions", json=ASK)
    assert response.json() == completion("Hello")
    assert "Hello" in captured.only().attributes[names.OUTPUT_MESSAGES]


def test_other_traffic_and_suppressed_calls_are_left_alone(captured):
    client = mocked(httpx)
    client.post("/v1/embeddings", json=ASK)
    client.get("/v1/chat/completions")
    client.post("/v1/chat/completions", json={"something": "else"})
    client.post("/v1/chat/completions", content=b"not JSON")
    with suppress_instrumentation():
        client.post("/v1/chat/completions", json=ASK)
    assert captured.spans == []


def test_azure_names_the_model_in_the_path(captured):
    mocked(httpx).post("/openai/deployments/prod/chat/completions", json={"messages": []})
    assert captured.only().attributes[names.REQUEST_MODEL] == "prod"


@pytest.mark.parametrize(
    ("answer", "error_type"),
    [(Answer([b"<html>"]), "unreadable_reply"), (json_answer({"error": {"code": "quota", "message": "No."}}), "quota")],
)
def test_a_200_without_a_reply_is_an_error(llm, captured, answer, error_type):
    llm.script(answer)
    assert httpx.post(f"{llm.url}/chat/completions", json=ASK).content == answer.chunks[0]
    assert captured.only().attributes[names.ERROR_TYPE] == error_type


def test_our_own_fault_is_logged_once_and_never_raised(captured, monkeypatch, caplog):
    monkeypatch.setattr(genai_writer, "reply_attributes", None)
    with guard.strict(False):
        for _ in range(2):
            assert mocked(httpx).post("/chat/completions", json=ASK).status_code == 200
    assert len(captured.seen) == 2
    assert len([record for record in caplog.records if record.name == "otel_traj"]) == 1


def test_content_off_leaves_no_text(llm, openai_client, captured):
    otel_traj.instrument(tracer_provider=captured.provider, capture_content=False)
    llm.script(reply("secret"), error(400, "secret"))
    ask = {"model": "m", "messages": [{"role": "user", "content": "secret"}], "prediction": {"content": "secret"}}

    @otel_traj.run(task="secret")
    def agent():
        openai_client.chat.completions.create(**ask)
        otel_traj.tool(lambda text: text)("secret")
        openai_client.chat.completions.create(**ask)

    with pytest.raises(openai.BadRequestError):
        agent()
    assert len(captured.seen) == 4
    assert captured.seen[0].attributes[names.INPUT_TOKENS] == 11
    assert "secret" not in json.dumps([span.to_json() for span in captured.spans])


def test_patching_is_idempotent_and_reversible(captured):
    otel_traj.instrument(tracer_provider=captured.provider)
    mocked(httpx).post("/chat/completions", json=ASK)
    otel_traj.uninstrument()
    mocked(httpx).post("/chat/completions", json=ASK)
    assert len(captured.seen) == 1
    assert not hasattr(httpx.Client.send, "__wrapped__")
    assert not hasattr(httpx2.AsyncClient.send, "__wrapped__")
