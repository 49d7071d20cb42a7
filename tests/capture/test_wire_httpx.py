"""Every format and path through a bare HTTP client."""

import asyncio

import httpx
import pytest

import otel_traj
from support import llm_anthropic as claude
from support import llm_gemini as gemini
from support import llm_openai as chat
from support import llm_responses as responses
from support.llm import Answer, json_answer, named_sse_answer, sse_answer
from support.llm_loop import ANSWER, document

MESSAGES = {"messages": [{"role": "user", "content": "Hi"}]}
IN_A_CLOUD = {**MESSAGES, "anthropic_version": "1"}
CONTENTS = {"contents": [{"parts": [{"text": "Hi"}]}]}
CLAUDE, GEMINI = claude.message(claude.text(ANSWER)), gemini.response({"text": ANSWER})
VERTEX = "/v1/projects/p/locations/l/publishers"
STREAMS = {
    "/openai/deployments/m/chat/completions": (MESSAGES, chat.streamed(ANSWER)),
    "/v1/responses": (
        {"model": "m", "input": "Hi"},
        named_sse_answer(responses.events(responses.response(responses.message(ANSWER)))),
    ),
    "/anthropic/v1/messages": ({**MESSAGES, "model": "m"}, named_sse_answer(claude.events(CLAUDE))),
    f"{VERTEX}/anthropic/models/m:streamRawPredict": (IN_A_CLOUD, named_sse_answer(claude.events(CLAUDE))),
    "/model/m/invoke-with-response-stream": (IN_A_CLOUD, claude.bedrock_answer(claude.events(CLAUDE))),
    "/v1beta/models/m:streamGenerateContent": (CONTENTS, gemini.array_answer(gemini.chunks(GEMINI))),
    f"{VERTEX}/google/models/m:streamGenerateContent?alt=sse": (CONTENTS, sse_answer(gemini.chunks(GEMINI))),
}
CALLS = {
    **STREAMS,
    "/model/m/invoke": (IN_A_CLOUD, json_answer(CLAUDE)),
    f"{VERTEX}/anthropic/models/m:rawPredict": (IN_A_CLOUD, json_answer(CLAUDE)),
    "/v1beta/tunedModels/m:generateContent": (CONTENTS, json_answer(GEMINI)),
}


async def post_async(url, json):
    async with httpx.AsyncClient() as client:
        return await client.post(url, json=json)


@pytest.mark.parametrize(
    "post", [httpx.post, lambda url, json: asyncio.run(post_async(url, json))], ids=["sync", "async"]
)
@pytest.mark.parametrize("path", CALLS)
def test_every_path_gives_the_same_turn(llm, captured, path, post):
    body, answer = CALLS[path]
    llm.script(answer)
    assert post(llm.url + path, json=body).content == b"".join(answer.chunks)
    (turn,) = document(captured).turns
    assert [(message.role, message.text) for message in turn.messages] == [("user", "Hi"), ("assistant", ANSWER)]
    assert (turn.request_model, turn.model, turn.stop_reason, turn.error) == ("m", "scripted-1", "end_turn", None)


@pytest.mark.parametrize("path", STREAMS)
def test_a_stream_cut_inside_an_event_keeps_the_text_so_far(llm, captured, path):
    body, answer = STREAMS[path]
    half = len(answer.chunks) // 2
    llm.script(Answer([*answer.chunks[:half], answer.chunks[half][:30]]))
    httpx.post(llm.url + path, json=body)
    (turn,) = document(captured).turns
    so_far = turn.messages[1].text
    assert (turn.error.type, 0 < len(so_far) < len(ANSWER), ANSWER[: len(so_far)]) == (
        "incomplete_stream",
        True,
        so_far,
    )


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/threads/t/messages", {"role": "user", "content": "Hi"}),
        ("/v2/bot/messages", {**MESSAGES, "model": "m"}),
        ("/v1/messages", {"to": "ann", "messages": ["Hi"]}),
        ("/forms/1/responses", {"input": "Yes"}),
        ("/v1/responses/input_tokens", {"model": "m", "input": "Hi"}),
        ("/model/titan/invoke", {"inputText": "Hi"}),
        ("/model/other/invoke", {**MESSAGES, "model": "m"}),
        ("/v1beta/models/m:batchGenerateContent", CONTENTS),
    ],
)
def test_look_alikes_are_left_alone(llm, captured, path, body):
    httpx.post(llm.url + path, json=body)
    assert (len(llm.requests), captured.spans) == (1, [])


MCP = {"type": "mcp", "server_label": "crm", "server_url": "https://u:SECRET@crm.example/SECRET/mcp?key=SECRET"}
PRIVATE = {
    "/v1/chat/completions": {
        "messages": [{"role": "user", "content": "WORDS"}],
        "prediction": {"type": "content", "content": "WORDS"},
        "api_key": "SECRET",
        "data_sources": [{"parameters": {"index_name": "i", "authentication": {"key": "SECRET"}}}],
    },
    "/v1/responses": {
        "instructions": "WORDS",
        "prompt": {"id": "pmpt_1", "variables": {"name": "WORDS"}},
        "tools": [{**MCP, "authorization": "SECRET", "headers": {"X-Key": "SECRET"}}],
    },
    "/v1/messages": {
        "model": "m",
        "system": "WORDS",
        **MESSAGES,
        "mcp_servers": [{"name": "crm", "url": MCP["server_url"], "authorization_token": "SECRET"}],
    },
    "/v1/models/m:generateContent?key=SECRET": {
        **CONTENTS,
        "system_instruction": {"parts": {"text": "WORDS"}},
        "tools": [
            {"mcpServers": [{"streamableHttpTransport": {"url": MCP["server_url"], "headers": {"a": "SECRET"}}}]},
            {"retrieval": {"externalApi": {"authConfig": {"apiKeyConfig": {"apiKeyString": "SECRET"}}}}},
            {"parallelAiSearch": {"apiKey": "SECRET"}},
        ],
    },
}


@pytest.mark.parametrize("content", [True, False])
@pytest.mark.parametrize("path", PRIVATE)
def test_no_secret_leaves_and_text_only_in_messages(llm, captured, path, content):
    otel_traj.uninstrument()
    otel_traj.instrument(tracer_provider=captured.provider, capture_content=content)
    with otel_traj.run():
        httpx.post(llm.url + path, json=PRIVATE[path])
    written = [(name, str(value)) for span in captured.spans for name, value in span.attributes.items()]
    assert len(document(captured).turns) == 1
    assert [name for name, value in written if "SECRET" in value] == []
    assert [name for name, value in written if "WORDS" in value] == (["gen_ai.input.messages"] if content else [])
