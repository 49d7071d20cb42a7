"""A reply that is recorded and written again gives a program the same objects, and reads as the same message."""

import json

import anthropic
import openai
import pytest
from google import genai
from google.genai import errors as google_errors
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import UNSET
from msgspec.structs import replace
from pydantic import BaseModel

import otel_traj
from otel_traj.dialects import names
from otel_traj.document import Failure, Function, Message, Reasoning, Text, ToolCall, Turn, read_data
from otel_traj.jsontext import as_text
from otel_traj.pipeline import convert_spans
from otel_traj.providers import Usage
from otel_traj.providers.http_calls import SplitUrl, UnwritableError, read_call, read_response, write_response
from otel_traj.providers.outlines import outline_of
from support import llm_anthropic as claude
from support import llm_gemini as gemini
from support import llm_openai as chat
from support import llm_responses as responses
from support.llm import Answer, ScriptedServer, json_answer, named_sse_answer, sse_answer

WORDS, THOUGHT, SIGNATURE = "It is 14 °C 🌦 in Zürich.\n", "I should look it up first.", "c2lnbmF0dXJl+/8gb25l"
ARGUMENTS = '{"city":   "Zürich", "days": 2.0}'
ASKED = [{"role": "user", "content": "Weather?"}]
KEY = "sk-proj-" + "Zq8vN2kLm4Xw7Rt1" * 3


class Weather(BaseModel):
    city: str
    days: float


@pytest.fixture(scope="module")
def server():
    with ScriptedServer() as server:
        yield server


@pytest.fixture(scope="module")
def sdks(server):
    with (
        openai.OpenAI(api_key="k", base_url=server.url, max_retries=0) as first,
        anthropic.Anthropic(api_key="k", base_url=server.url, max_retries=0) as second,
        genai.Client(api_key="k", vertexai=False, http_options={"base_url": server.url}) as third,
    ):
        yield {"chat": first.chat.completions, "responses": first.responses, "claude": second, "gemini": third.models}


def call_of(path, body):
    path, _, query = path.partition("?")
    return read_call("POST", SplitUrl("http", "model", None, path), {}, body, query=query)


def from_record(turn):
    def answer(request):
        response = write_response(call_of(request.path, request.body), turn)
        return Answer(response.chunks, response.status, response.headers)

    return answer


def recorded(captured):
    (trajectory,) = convert_spans(captured.spans)
    (turn,) = read_data(json.loads(json.dumps(trajectory.data, sort_keys=True))).turns
    return turn


def final(manager, method):
    with manager as stream:
        return getattr(stream, method)()


CHAT = {"model": "m", "messages": ASKED}
RESPONSES = {"model": "m", "input": ASKED}
CLAUDE = {**CHAT, "max_tokens": 9}
GEMINI = {"model": "m", "contents": "Weather?"}
WITH_USAGE = {"stream_options": {"include_usage": True}}
PROGRAMS = {
    "chat": {
        "plain": lambda sdk: sdk.create(**CHAT),
        "streamed": lambda sdk: final(sdk.stream(**CHAT, **WITH_USAGE), "get_final_completion"),
    },
    "responses": {
        "plain": lambda sdk: sdk.create(**RESPONSES),
        "streamed": lambda sdk: final(sdk.stream(**RESPONSES), "get_final_response"),
    },
    "claude": {
        "plain": lambda sdk: sdk.messages.create(**CLAUDE),
        "streamed": lambda sdk: final(sdk.messages.stream(**CLAUDE), "get_final_message"),
    },
    "gemini": {
        "plain": lambda sdk: sdk.generate_content(**GEMINI),
        "streamed": lambda sdk: [
            (chunk.candidates, chunk.response_id, chunk.model_version, chunk.candidates[0].finish_reason and chunk)
            for chunk in sdk.generate_content_stream(**GEMINI)
        ],
    },
}
CHAT_USAGE = chat.USAGE | {
    "prompt_tokens_details": {"cached_tokens": 4, "audio_tokens": 0},
    "completion_tokens_details": {"reasoning_tokens": 2, "accepted_prediction_tokens": 1},
}
CITATION = {"type": "url_citation", "url": "https://example.com/weather", "title": "Weather in Zürich today"}
CITED = responses.message(WORDS)
CITED["content"][0]["annotations"] = [CITATION | {"start_index": 0, "end_index": 5}]
SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search", "query": "sun"}}
SERVER_TOOL = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "sun in Zürich"}}
PAGE = {"type": "web_search_result", "url": CITATION["url"], "title": "t", "encrypted_content": "x" * 20_000}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [PAGE | {"page_age": None}]}
REPLIES = {
    "chat-text": chat.by_hand(WORDS, usage=CHAT_USAGE, reasoning=THOUGHT),
    "chat-calls": chat.by_hand(
        tool_calls=[chat.tool_call("c1", "weather", ARGUMENTS), chat.tool_call("c2", "clock", "")],
        reasoning_content=THOUGHT,
    ),
    "chat-refusal": chat.by_hand(refusal="I cannot help with that."),
    "responses-text": responses.by_hand(responses.reasoning(THOUGHT, SIGNATURE), SEARCH, CITED, service_tier="flex"),
    "responses-calls": responses.by_hand(
        {"type": "reasoning", "id": "rs_0", "summary": []},
        responses.function_call("c1", "weather", ARGUMENTS),
        responses.message(WORDS) | {"phase": "commentary"},
        responses.function_call("c2", "clock", "{}"),
    ),
    "claude-text": claude.by_hand(
        SERVER_TOOL, FOUND, claude.text(WORDS), claude.text("END"), stop_reason="stop_sequence", stop_sequence="."
    ),
    "claude-calls": claude.by_hand(
        claude.thinking(THOUGHT, SIGNATURE),
        {"type": "redacted_thinking", "data": "cmVkYWN0ZWQgdGhpbmtpbmc="},
        claude.thinking("", "c2lnbmF0dXJlIGFsb25l"),
        claude.tool_use("c1", "weather", json.loads(ARGUMENTS)),
        claude.text(WORDS),
        claude.tool_use("c2", "clock", {}),
    ),
    "claude-refusal": claude.by_hand(stop_reason="refusal"),
    "gemini-text": gemini.by_hand(
        {"text": THOUGHT, "thought": True},
        {"text": WORDS, "thoughtSignature": SIGNATURE},
        {"inlineData": {"mimeType": "image/png", "data": "iVBORw0KGgoAAAANSUhEUg=="}},
        groundingMetadata={"webSearchQueries": ["weather in Zürich"]},
    ),
    "gemini-calls": gemini.by_hand(
        gemini.function_call("weather", json.loads(ARGUMENTS), thoughtSignature=SIGNATURE),
        {"text": WORDS},
        gemini.function_call("clock"),
    ),
    "gemini-refusal": gemini.by_hand({"text": "It is"}, finishReason="RECITATION"),
}


def dumped(value):
    """Objects are equal only if the same fields were set, which no program sees."""
    if isinstance(value, list | tuple):
        return list(map(dumped, value))
    is_model = isinstance(value, BaseModel)
    return (type(value), value.model_dump(exclude={"sdk_http_response"}, warnings=False)) if is_model else value


@pytest.mark.parametrize("way", ["plain", "streamed"])
@pytest.mark.parametrize("name", REPLIES)
def test_a_program_gets_equal_objects(captured, server, sdks, name, way):
    api = name.partition("-")[0]
    server.script(REPLIES[name])
    original = PROGRAMS[api][way](sdks[api])
    turn = recorded(captured)
    server.script(from_record(turn))
    assert dumped(PROGRAMS[api][way](sdks[api])) == dumped(original)
    assert len(turn.reply_outline) < 1000
    assert not any(text in turn.reply_outline for text in ("Zürich", THOUGHT, SIGNATURE))

    # As a run of another producer, or a redacted one.
    server.script(from_record(replace(turn, reply_outline=UNSET)))
    PROGRAMS[api][way](sdks[api])
    first, _, last = (span.attributes for span in captured.named(("chat", "generate_content")))
    kept = [key for key in first if key.startswith(("gen_ai.usage.", names.RESPONSE_ID, names.RESPONSE_MODEL))]
    assert [last.get(key) for key in kept] == [first[key] for key in kept]
    assert json.loads(last[names.OUTPUT_MESSAGES])[0]["parts"] == json.loads(first[names.OUTPUT_MESSAGES])[0]["parts"]


PARSING = {
    "chat": (chat.by_hand(ARGUMENTS), lambda sdk: sdk.parse(**CHAT, response_format=Weather)),
    "responses": (
        responses.by_hand(responses.message(ARGUMENTS)),
        lambda sdk: sdk.parse(**RESPONSES, text_format=Weather),
    ),
    "claude": (claude.by_hand(claude.text(ARGUMENTS)), lambda sdk: sdk.messages.parse(**CLAUDE, output_format=Weather)),
    "gemini": (
        gemini.by_hand({"text": ARGUMENTS}),
        lambda sdk: sdk.generate_content(**GEMINI, config={"response_schema": Weather}),
    ),
}


@pytest.mark.parametrize("api", PARSING)
def test_parsed_output_is_equal(captured, server, sdks, api):
    reply, program = PARSING[api]
    server.script(reply)
    original = program(sdks[api])
    server.script(from_record(recorded(captured)))
    again = program(sdks[api])
    assert dumped(again) == dumped(original)
    assert "Weather(" in repr(again)


FAILURES = {
    "chat": {"error": {"message": "The prompt is too long.", "type": "invalid", "code": "context_length_exceeded"}},
    "claude": {"type": "error", "error": {"type": "billing_error", "message": "Buy more credit."}, "request_id": "r"},
    "gemini": {"error": {"code": 400, "message": "This place is not served.", "status": "FAILED_PRECONDITION"}},
}


def failure_of(program, sdk):
    with pytest.raises((openai.APIError, anthropic.APIError, google_errors.APIError)) as raised:
        program(sdk)
    return type(raised.value), str(raised.value)


@pytest.mark.parametrize("api", FAILURES)
def test_an_error_is_raised_again(captured, server, sdks, api):
    server.script(json_answer(FAILURES[api], 400))
    original = failure_of(PROGRAMS[api]["plain"], sdks[api])
    turn = recorded(captured)
    server.script(from_record(turn), from_record(replace(turn, reply_outline=UNSET)))
    assert failure_of(PROGRAMS[api]["plain"], sdks[api]) == original
    kind, message = failure_of(PROGRAMS[api]["streamed"], sdks[api])
    assert kind is original[0]
    assert turn.error.message in message


BROKEN = {
    "chat": sse_answer([*chat.chunks(chat.completion(WORDS))[:3], FAILURES["chat"]]),
    "claude": named_sse_answer([*claude.events(claude.message(claude.text(WORDS)))[:5], FAILURES["claude"]]),
    "gemini": sse_answer([*gemini.chunks(gemini.response({"text": WORDS}))[:2], FAILURES["gemini"]]),
}


@pytest.mark.parametrize("api", BROKEN)
def test_an_error_within_a_stream_is_raised_again(captured, server, sdks, api):
    server.script(BROKEN[api])
    kind, _ = failure_of(PROGRAMS[api]["streamed"], sdks[api])
    turn = recorded(captured)
    server.script(from_record(turn))
    again, message = failure_of(PROGRAMS[api]["streamed"], sdks[api])
    assert (again, turn.reply.text) == (kind, "It is 14")
    assert turn.error.message in message


def test_a_short_reply_keeps_its_tokens(captured, server, sdks):
    body = chat.completion("Yes")
    token = {"token": "Yes", "logprob": -0.25, "bytes": [89, 101, 115]}
    body["choices"][0]["logprobs"] = {"content": [token | {"top_logprobs": [token | {"token": "No"}]}]}
    server.script(json_answer(body))
    original = PROGRAMS["chat"]["plain"](sdks["chat"])
    server.script(from_record(recorded(captured)))
    assert dumped(PROGRAMS["chat"]["plain"](sdks["chat"])) == dumped(original)


def test_what_a_reply_repeats_of_its_request_is_not_kept_twice(captured, server, sdks):
    tool = {"type": "function", "name": "weather", "parameters": {"type": "object"}, "strict": False}
    asked = {"instructions": "Answer in one line.", "tools": [tool], "metadata": {"team": "support"}}
    server.script(responses.by_hand(responses.message(WORDS), **asked))
    original = sdks["responses"].create(**RESPONSES, **asked)
    turn = recorded(captured)
    server.script(from_record(turn))
    assert dumped(sdks["responses"].create(**RESPONSES, **asked)) == dumped(original)
    assert not any(text in turn.reply_outline for text in ("one line", "weather", "support"))


@pytest.mark.parametrize("in_process", [False, True])
@pytest.mark.parametrize("content", [f"Use {KEY}", "Done."])
def test_an_outline_keeps_no_secret(captured, server, sdks, in_process, content):
    otel_traj.uninstrument()
    otel_traj.instrument(tracer_provider=captured.provider, redact=in_process)
    body = chat.completion(content, debug=f"called with {KEY}")
    tokens = [{"token": content[at : at + 8], "logprob": 0} for at in range(0, len(content), 8)]
    body["choices"][0]["logprobs"] = {"content": tokens}
    server.script(json_answer(body))
    PROGRAMS["chat"]["plain"](sdks["chat"])
    kept = [dict(span.attributes) for span in captured.spans] if in_process else recorded(captured)
    assert KEY[12:20] not in str(kept)


REQUESTS = {
    "/v1/chat/completions": CHAT | WITH_USAGE,
    "/v1/responses": RESPONSES,
    "/v1/messages": CLAUDE,
    "/v1beta/models/m:generateContent": {"contents": [{"parts": [{"text": "Weather?"}]}]},
}
TEXTS = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=30) | st.just("data: [DONE]\n\n")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=3,
)
IDS = st.text("abcXYZ019", min_size=1, max_size=16)
CALLS = st.builds(
    ToolCall, id=IDS, function=st.builds(Function, IDS, st.dictionaries(TEXTS, VALUES, max_size=2).map(as_text))
)
# What all four formats can say.
MESSAGES = st.builds(
    lambda thoughts, texts, calls: Message("assistant", thoughts + texts, calls),
    st.lists(st.builds(Reasoning, TEXTS, st.none() | IDS), max_size=1),
    st.lists(st.builds(Text, TEXTS), max_size=1),
    st.lists(CALLS, max_size=3),
)


def calls_in_every_form():
    for path, body in REQUESTS.items():
        yield call_of(path, json.dumps(body).encode())
        for query in ("", "?alt=sse")[: 1 + ("contents" in body)]:
            streamed = path.replace(":generate", ":streamGenerate") + query
            yield call_of(streamed, json.dumps(body | {"stream": True}).encode())


FORMS = list(calls_in_every_form())


@settings(max_examples=40)
@given(MESSAGES, st.booleans())
def test_reading_a_written_reply_gives_the_message_back(message, is_cut):
    counts = {"input_tokens": 30, "output_tokens": 9, "cache_read_tokens": 20, "reasoning_tokens": 4}
    turn = Turn(
        response_id="r1", model="m1", messages=[message], stop_reason="max_tokens" if is_cut else None, **counts
    )
    for call in FORMS:
        response = write_response(call, turn)
        reply, failure = read_response(call.wire, response.status, response.body)
        assert (failure, reply.choices, reply.id, reply.model) == (None, [message], "r1", "m1")
        assert reply.usage == Usage(**counts)
        assert (reply.finish_reasons[0].lower() in ("length", "max_tokens", "max_output_tokens")) == is_cut
        # The next form is given this one's outline, which is of no use to another API.
        turn.reply_outline = outline_of(reply)
        assert read_response(call.wire, 200, write_response(call, turn).body) == (reply, None)


@pytest.mark.parametrize("outline", ["", "{", "[]", '{"id": {"$text": 7}}', '{"id": {"$input": 0}, "$stream": 1}'])
def test_an_outline_that_does_not_fit_is_ignored(outline):
    turn = Turn(response_id="r1", messages=[Message("assistant", [Text(WORDS)])])
    for call in FORMS:
        assert write_response(call, replace(turn, reply_outline=outline)) == write_response(call, turn)


def test_usage_is_streamed_only_if_asked_for():
    call = call_of("/chat/completions", json.dumps(CHAT | {"stream": True}).encode())
    turn = Turn(messages=[Message("assistant", [Text(WORDS)])], input_tokens=3, output_tokens=1)
    assert b"usage" not in write_response(call, turn).body


def test_a_call_without_an_answer_is_a_bad_gateway():
    response = write_response(FORMS[0], Turn(error=Failure("ReadTimeout", "timed out")))
    assert (response.status, json.loads(response.body)["error"]["message"]) == (502, "ReadTimeout: timed out")


def test_other_formats_are_refused():
    call = call_of("/v2/chat", json.dumps(CHAT).encode())
    with pytest.raises(UnwritableError, match="Chat Completions"):
        write_response(call, Turn())
