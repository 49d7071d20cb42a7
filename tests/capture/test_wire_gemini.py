import asyncio
from itertools import product

import httpx
import pytest
from google import genai
from google.genai import errors, types

import otel_traj
from otel_traj.document import Failure, Media, Reasoning, Text
from support.llm import json_answer, sse_answer
from support.llm_gemini import by_hand, chunks, function_call, response
from support.llm_loop import (
    ANSWER,
    CALLS,
    CITY,
    QUESTION,
    SCHEMA,
    SIGNATURE,
    SYSTEM,
    THOUGHT,
    call,
    check_loop,
    check_schemas,
    document,
    result,
    script,
    ways,
)


@pytest.fixture
def client(llm, request):
    """Its async side sends with aiohttp, unless it is given an httpx client."""
    own = {"httpx_async_client": httpx.AsyncClient()} if getattr(request, "param", None) == "httpx" else {}
    with genai.Client(api_key="k", vertexai=False, http_options={"base_url": llm.url, **own}) as client:
        yield client


def run_loop(llm, client, way="plain", gzipped=False):
    calls = [function_call("weather", CITY, thoughtSignature=SIGNATURE), function_call("clock")]
    last = by_hand({"text": ANSWER, "thoughtSignature": "bGFzdA=="})
    script(llm, [by_hand({"text": THOUGHT, "thought": True}, *calls), last], gzipped)
    tool = types.Tool(function_declarations=[{"name": "weather", "parameters_json_schema": SCHEMA}])
    chat = {"model": "m", "config": {"system_instruction": SYSTEM, "tools": [tool], "temperature": 0.5}}
    # Out of order, and with no ids: only their names tell them apart.
    results = [
        types.Part.from_function_response(name="clock", response={"error": "Stopped."}),
        types.Part.from_function_response(name="weather", response={"output": "14 C"}),
    ]

    async def asynchronously():
        session = client.aio.chats.create(**chat)
        for said in (QUESTION, results):
            if way == "async":
                await session.send_message(said)
            else:
                assert [chunk async for chunk in await session.send_message_stream(said)]
        await client.aio.aclose()

    with otel_traj.run():
        if way.startswith("async"):
            return asyncio.run(asynchronously())
        session = client.chats.create(**chat)
        for said in (QUESTION, results):
            assert session.send_message(said) if way == "plain" else list(session.send_message_stream(said))
    return None


@ways
@pytest.mark.parametrize(
    ("way", "client"),
    [("plain", "httpx"), ("streamed", "httpx"), *product(["async", "async-streamed"], ["httpx", "aiohttp"])],
    indirect=["client"],
)
def test_a_tool_loop(llm, captured, client, way, gzipped):
    run_loop(llm, client, way, gzipped)
    data = check_loop(
        captured,
        [result(None, '{"error": "Stopped."}', True, "clock"), result(None, '{"output": "14 C"}', name="weather")],
        thinking=[Reasoning(THOUGHT), Reasoning("", SIGNATURE)],
        calls=[call(None, c.function.name, c.function.arguments) for c in CALLS],
        answer=[Reasoning("", "bGFzdA=="), Text(ANSWER)],
    )
    assert (data.turns[0].provider, data.turns[0].settings) == ("gcp.gen_ai", {"temperature": 0.5})


def test_messages_fit_the_conventions(llm, captured, client):
    run_loop(llm, client)
    check_schemas(captured)


def test_a_bare_loop_of_the_clients_own_function_calling_is_one_run(llm, captured, client):
    def weather(city: str) -> str:
        return "14 C"

    picture = {"inlineData": {"mimeType": "image/png", "data": "+/+/"}}
    llm.script(by_hand(picture, function_call("weather", CITY)), by_hand({"text": ANSWER}))
    client.chats.create(model="m", config={"tools": [weather]}).send_message(QUESTION)
    first, second = document(captured).turns
    assert [message.text for message in first.messages] == [QUESTION, "", '{"result": "14 C"}']
    assert first.messages[1].content == [Media.from_base64("image", "image/png", "+/+/")]
    assert ([message.text for message in second.messages], second.history_rewritten) == ([ANSWER], False)


def test_an_error_after_the_events_keeps_the_text_so_far(llm, captured, client):
    answer = sse_answer(chunks(response({"text": "Hello there"}))[:2])
    answer.chunks.append(b'{\n  "error": {\n    "code": 503, "message": "Busy.", "status": "UNAVAILABLE"\n  }\n}\n')
    llm.script(answer)
    with pytest.raises(errors.ServerError):
        list(client.models.generate_content_stream(model="m", contents="Hi"))
    (turn,) = document(captured).turns
    assert (turn.error, turn.messages[-1].text) == (Failure("UNAVAILABLE", "Busy."), "Hello th")


def test_a_blocked_prompt_is_filtered_and_not_failed(llm, captured, client):
    llm.script(json_answer({"promptFeedback": {"blockReason": "SAFETY"}}))
    client.models.generate_content(model="m", contents="Hi")
    (turn,) = document(captured).turns
    assert (turn.stop_reason, turn.error) == ("content_filter", None)


def test_counting_tokens_and_embedding_are_no_model_calls(llm, captured, client):
    llm.default = json_answer({})
    client.models.count_tokens(model="m", contents="Hi")
    client.models.embed_content(model="m", contents="Hi")
    assert (len(llm.requests), captured.spans) == (2, [])
