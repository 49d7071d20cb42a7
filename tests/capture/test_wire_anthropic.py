import asyncio

import anthropic
import pytest

import otel_traj
from otel_traj.document import Failure, Other, Reasoning, Text
from support.llm import json_answer, named_sse_answer
from support.llm_anthropic import by_hand, events, message, text, thinking, tool_use
from support.llm_loop import (
    ANSWER,
    CITY,
    QUESTION,
    SCHEMA,
    SIGNATURE,
    SYSTEM,
    THINKING,
    THOUGHT,
    check_loop,
    check_schemas,
    document,
    result,
    script,
    ways,
)

HI = {"model": "m", "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]}
SEARCH = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "rain"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [{"type": "web_search_result", "url": "u"}]}


@pytest.fixture
def client(llm):
    with anthropic.Anthropic(base_url=llm.url, api_key="k", max_retries=0) as client:
        yield client


@pytest.fixture(params=["plain", "streamed", "async", "async-streamed"])
def ask(request, llm, client):
    streamed = request.param.endswith("streamed")

    async def asynchronously(arguments):
        async with anthropic.AsyncAnthropic(base_url=llm.url, api_key="k") as client:
            if not streamed:
                return await client.beta.messages.create(**arguments)
            async with client.beta.messages.stream(**arguments) as stream:
                return await stream.get_final_message()

    def ask(**arguments):
        if request.param.startswith("async"):
            return asyncio.run(asynchronously(arguments))
        if not streamed:
            return client.messages.create(**arguments)
        with client.messages.stream(**arguments) as stream:
            return stream.get_final_message()

    return ask


def run_loop(llm, ask, gzipped=False):
    blocks = [thinking(THOUGHT, SIGNATURE), {"type": "redacted_thinking", "data": "opaque"}, SEARCH, FOUND]
    first = by_hand(*blocks, tool_use("c1", "weather", CITY), tool_use("c2", "clock", {}))
    script(llm, [first, by_hand(text(ANSWER), id="msg_2")], gzipped)
    history = [{"role": "user", "content": QUESTION}]
    arguments = {**HI, "system": SYSTEM, "tools": [{"name": "weather", "input_schema": SCHEMA}], "messages": history}
    results = [
        {"type": "tool_result", "tool_use_id": "c1", "content": [text("14 C")]},
        {"type": "tool_result", "tool_use_id": "c2", "content": "Stopped.", "is_error": True},
    ]
    with otel_traj.run():
        history += [{"role": "assistant", "content": ask(**arguments).content}, {"role": "user", "content": results}]
        # The cache mark moves with every call, and the history is still the same.
        history[0] = {"role": "user", "content": [{**text(QUESTION), "cache_control": {"type": "ephemeral"}}]}
        assert ask(**arguments).content[0].text == ANSWER


@ways
def test_a_tool_loop(llm, captured, ask, gzipped):
    run_loop(llm, ask, gzipped)
    parts = [*THINKING, Reasoning("", "opaque"), Other(SEARCH["type"], SEARCH), Other(FOUND["type"], FOUND)]
    data = check_loop(captured, [result("c1", "14 C"), result("c2", "Stopped.", True)], thinking=parts)
    assert (data.turns[0].provider, data.turns[0].cache_write_tokens) == ("anthropic", 3)


def test_messages_fit_the_conventions(llm, captured, client):
    run_loop(llm, client.messages.create)
    check_schemas(captured)


def test_vertex_names_the_model_in_the_path(llm, captured):
    llm.script(by_hand(text(ANSWER)))
    vertex = anthropic.AnthropicVertex(base_url=llm.url, region="r", project_id="p", access_token="t")
    with vertex, vertex.messages.stream(**{**HI, "model": "claude@1"}) as stream:
        stream.until_done()
        llm.script(json_answer({"input_tokens": 1}))
        vertex.messages.count_tokens(model="claude@1", messages=HI["messages"])
    (turn,) = document(captured).turns
    assert (turn.request_model, turn.messages[-1].text) == ("claude@1", ANSWER)


def test_an_error_in_the_stream_keeps_the_text_so_far(llm, captured, client):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    llm.script(named_sse_answer([*events(message(text("Hello there")))[:5], error]))
    with pytest.raises(anthropic.APIStatusError):
        list(client.messages.create(**HI, stream=True))
    (turn,) = document(captured).turns
    assert (turn.error, turn.messages[-1].content) == (Failure("overloaded_error", "Overloaded"), [Text("Hello th")])
    assert (turn.input_tokens, turn.output_tokens) == (30, None)


def test_counting_tokens_and_batches_are_no_model_calls(llm, captured, client):
    llm.default = json_answer({})
    client.messages.count_tokens(model="m", messages=HI["messages"])
    client.messages.batches.create(requests=[{"custom_id": "a", "params": HI}])
    assert (len(llm.requests), captured.spans) == (2, [])
