"""The real OpenAI client. test_wire_openai_2.py runs these again with its previous generation."""

import asyncio

import openai
import pytest

import otel_traj
from otel_traj.document import Failure, Message, Reasoning, Text
from support import llm_openai as chat
from support import llm_responses as responses
from support.llm import json_answer, named_sse_answer, sse_answer
from support.llm_loop import (
    ANSWER,
    CALLS,
    QUESTION,
    SCHEMA,
    SIGNATURE,
    SYSTEM,
    THOUGHT,
    check_loop,
    check_schemas,
    document,
    result,
    said,
    script,
    ways,
)

RESULTS = [result("c1", "14 C"), result("c2", "noon")]
FUNCTION = {"name": "weather", "parameters": SCHEMA, "strict": True}
ASK = {"model": "m", "instructions": SYSTEM, "tools": [{"type": "function", **FUNCTION}]}
OUTPUTS = [{"type": "function_call_output", "call_id": m.tool_call_id, "output": m.text} for m in RESULTS]
REPLIES = [
    responses.by_hand(
        responses.reasoning(THOUGHT, SIGNATURE),
        *(responses.function_call(c.id, c.function.name, c.function.arguments) for c in CALLS),
    ),
    responses.by_hand(responses.message(ANSWER), id="resp_2"),
]


@pytest.fixture(params=["plain", "streamed", "async", "async-streamed"])
def ask(request, llm, openai_client):
    """Calls the API that `pick` chooses from a client, and returns the whole reply."""
    streamed = request.param.endswith("streamed")

    def final(stream):
        return stream.get_final_response() if hasattr(stream, "get_final_response") else stream.get_final_completion()

    async def asynchronously(pick, arguments):
        async with openai.AsyncOpenAI(base_url=f"{llm.url}/v1", api_key="k") as client:
            if not streamed:
                return await pick(client).create(**arguments)
            async with pick(client).stream(**arguments) as stream:
                return await final(stream)

    def ask(pick, **arguments):
        if request.param.startswith("async"):
            return asyncio.run(asynchronously(pick, arguments))
        if not streamed:
            return pick(openai_client).create(**arguments)
        with pick(openai_client).stream(**arguments) as stream:
            return final(stream)

    return ask


@ways
def test_a_responses_loop_that_replays_its_items(llm, captured, ask, gzipped):
    script(llm, REPLIES, gzipped)
    history = [{"role": "user", "content": QUESTION}]
    with otel_traj.run():
        first = ask(lambda client: client.responses, **ASK, input=history)
        history += [item.model_dump() for item in first.output] + OUTPUTS
        assert ask(lambda client: client.responses, **ASK, input=history).output_text == ANSWER
    check_loop(captured, RESULTS)


def test_a_responses_loop_whose_history_the_provider_keeps(llm, captured, ask):
    llm.script(*REPLIES)
    first = ask(lambda client: client.responses, **ASK, input=QUESTION)
    ask(lambda client: client.responses, **ASK, input=OUTPUTS, previous_response_id=first.id)
    check_loop(captured, RESULTS)
    check_schemas(captured)


@ways
def test_a_chat_loop(llm, captured, ask, gzipped):
    calls = [chat.tool_call(c.id, c.function.name, c.function.arguments) for c in CALLS]
    usage = {
        "prompt_tokens": 30,
        "prompt_cache_hit_tokens": 20,
        "completion_tokens": 9,
        "completion_tokens_details": {"reasoning_tokens": 4},
    }
    replies = [
        chat.by_hand(tool_calls=calls, reasoning_content=THOUGHT, usage=usage),
        chat.by_hand(ANSWER, usage=usage),
    ]
    script(llm, replies, gzipped)
    history = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    arguments = {"model": "m", "tools": [{"type": "function", "function": FUNCTION}], "messages": history}
    with otel_traj.run():
        history.append(ask(lambda client: client.chat.completions, **arguments).choices[0].message.model_dump())
        history += [{"role": "tool", "tool_call_id": m.tool_call_id, "content": m.text} for m in RESULTS]
        ask(lambda client: client.chat.completions, **arguments)
    check_loop(captured, RESULTS, thinking=[Reasoning(THOUGHT)])


def test_azure_with_its_content_filter_chunks(llm, captured):
    blank = {"id": "", "model": "", "object": "", "created": 0}
    opening = {**blank, "choices": [], "prompt_filter_results": [{"prompt_index": 0}]}
    verdict = {**blank, "choices": [{"index": 0, "finish_reason": None, "content_filter_results": {}}]}
    *events, done = chat.chunks(chat.completion(ANSWER))
    llm.script(sse_answer([opening, *events, verdict, done]), responses.by_hand(responses.message(ANSWER)))
    with otel_traj.run(), openai.AzureOpenAI(azure_endpoint=llm.url, api_key="k", api_version="1") as client:
        list(client.chat.completions.create(model="mine", messages=[{"role": "user", "content": "Hi"}], stream=True))
        client.responses.create(model="mine", input="Ho")
    turns = document(captured).turns
    assert [(t.request_model, t.model, t.messages[-1].text) for t in turns] == [("mine", "scripted-1", ANSWER)] * 2


def test_an_error_in_a_responses_stream_keeps_the_text_so_far(llm, openai_client, captured):
    events = responses.events(responses.response(responses.message("Hello there")))[:5]
    failed = responses.response(status="failed", error={"code": "server_error", "message": "Boom."}, usage=None)
    llm.script(named_sse_answer([*events, {"type": "response.failed", "response": failed}]))
    list(openai_client.responses.create(model="m", input="Hi", stream=True))
    (turn,) = document(captured).turns
    assert (turn.error, said(turn)[-1]) == (Failure("server_error", "Boom."), Message("assistant", [Text("Hello th")]))


def test_counting_tokens_and_embedding_are_no_model_calls(llm, openai_client, captured):
    llm.default = json_answer({"data": [{"embedding": [1.0]}]})
    openai_client.responses.input_tokens.count(model="m", input="Hi")
    openai_client.responses.cancel("resp_1")
    openai_client.embeddings.create(model="m", input="Hi")
    assert (len(llm.requests), captured.spans) == (3, [])
