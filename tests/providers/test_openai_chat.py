import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_traj.dialects import genai_writer
from otel_traj.document import Failure, Function, Media, Message, Other, Reasoning, Text, ToolCall, ToolDefinition
from otel_traj.providers import Usage, openai_chat, streams
from support.llm import sse_answer
from support.llm_openai import chunks, completion, tool_call


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


def test_request_keeps_roles_tools_and_settings():
    request = openai_chat.read_request(
        {
            "model": "m",
            "temperature": 0,
            "messages": [
                {"role": "developer", "content": "Be brief."},
                {"role": "assistant", "content": "", "function_call": {"name": "f", "arguments": '{ "a":1'}},
                {"role": "function", "name": "f", "content": ""},
            ],
            "tools": [{"type": "function", "function": {"name": "g", "parameters": {}, "strict": True}}],
            "functions": [{"name": "f", "description": "Old."}],
        }
    )
    assert request.messages == [
        Message("system", [Text("Be brief.")], sent_as="developer"),
        Message("assistant", [], [ToolCall(function=Function("f", '{ "a":1'))]),
        Message("tool", [Text("")], name="f", sent_as="function"),
    ]
    assert request.tools == [
        ToolDefinition("g", "function", None, {}, {"strict": True}),
        ToolDefinition("f", "function", "Old."),
    ]
    assert request.settings == {"temperature": 0}


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ({"image_url": {"url": "https://example.com/a.png"}}, Media("image", uri="https://example.com/a.png")),
        ({"image_url": {"url": "data:image/png;base64,AAAA"}}, Media.from_base64("image", "image/png", "AAAA")),
        ({"input_audio": {"data": "AAAA", "format": "mp3"}}, Media.from_base64("audio", "audio/mpeg", "AAAA")),
        ({"file": {"file_id": "file-1"}}, Media("document", file_id="file-1")),
        ({"file": {"file_data": "data:text/csv;base64,AAAA"}}, Media.from_base64("document", "text/csv", "AAAA")),
        ({"refusal": "No."}, Text("No.", refusal=True)),
        ({"scent": 1}, Other("scent", {"type": "scent", "scent": 1})),
    ],
)
def test_content_parts(part, expected):
    (message,) = openai_chat.read_messages([{"role": "user", "content": [{"type": next(iter(part)), **part}]}])
    assert message.content == [expected]


def test_usage_tells_zero_from_unknown():
    assert openai_chat.read_usage(None) == Usage()
    assert openai_chat.read_usage({"prompt_cache_hit_tokens": 4}) == Usage(cache_read_tokens=4)
    usage = {
        "prompt_tokens": 9,
        "prompt_tokens_details": {"cached_tokens": 0},
        "completion_tokens_details": {"reasoning_tokens": 3},
    }
    assert openai_chat.read_usage(usage) == Usage(input_tokens=9, cache_read_tokens=0, reasoning_tokens=3)


def test_reasoning_comes_before_text_and_refusal():
    (choice,) = openai_chat.read_reply(completion("a", reasoning="b", refusal="c")).choices
    assert choice.content == [Reasoning("b"), Text("a"), Text("c", refusal=True)]


def test_token_ids_and_logprobs_add_up_over_a_stream():
    events = [{"prompt_token_ids": [1, 2]}] + [
        {"choices": [{"token_ids": [token], "logprobs": {"content": [{"logprob": logprob}]}}]}
        for token, logprob in ((7, -0.5), (8, float("-inf")))
    ]
    reply = openai_chat.read_stream(events)
    assert (reply.prompt_token_ids, reply.completion_token_ids, reply.logprobs) == ([1, 2], [7, 8], [-0.5, None])
    assert not reply.complete


texts = st.none() | st.text(max_size=12)
calls = st.lists(st.text(max_size=12), max_size=3).map(lambda a: [tool_call(f"c{i}", "f", x) for i, x in enumerate(a)])
messages = st.fixed_dictionaries({"content": texts, "reasoning_content": texts, "refusal": texts, "tool_calls": calls})


@given(st.lists(messages, min_size=1, max_size=3), st.integers(1, 5))
def test_streamed_and_plain_replies_are_equal(messages, size):
    body = completion()
    body["choices"] = [{"index": i, "message": message, "finish_reason": "stop"} for i, message in enumerate(messages)]
    wire = b"".join(sse_answer(chunks(body, size)).chunks)
    assert openai_chat.read_stream(streams.read_events(wire)) == openai_chat.read_reply(body)


def test_parallel_calls_that_share_an_index_stay_apart():
    events = [delta(tool_calls=[{"index": 0, **tool_call(name, name, "{}")}]) for name in "ab"]
    assert [call.id for call in openai_chat.read_stream(events).choices[0].tool_calls] == ["a", "b"]


def test_a_surrogate_pair_split_over_two_events_is_one_character():
    wire = "".join(f"data: {json.dumps(delta(content=half))}\n\n" for half in ("\ud83d", "\ude00")).encode()
    assert openai_chat.read_stream(streams.read_events(wire)).choices[0].text == "😀"


def test_streamed_audio_is_one_sound():
    events = [delta(audio={"data": base64.b64encode(x.encode()).decode(), "transcript": x}) for x in "ab"]
    assert openai_chat.read_stream(events).choices[0].content == [Media.from_base64("audio", None, "YWI="), Text("ab")]


def test_a_generated_image_is_part_of_the_reply():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    [message] = openai_chat.read_stream([delta(content="Here."), delta(images=[image])]).choices
    assert message.content == [Text("Here."), Media.from_base64("image", "image/png", "AAAA")]


def test_an_error_in_the_stream_is_kept_with_the_text_so_far():
    reply = openai_chat.read_stream([delta(content="Hel"), {"error": {"type": "overloaded", "message": "Later."}}])
    assert (reply.choices[0].text, reply.error) == ("Hel", Failure("overloaded", "Later."))


def test_sse_line_endings_comments_and_long_data():
    assert streams.split(b"\xef\xbb\xbfdata:a\r\ndata: b\r\n\r\n: ping\n\nevent: x\rdata: c") == [b"a\nb", b"c"]


keys = st.sampled_from(
    ["choices", "message", "messages", "delta", "content", "role", "type", "tool_calls", "function", "index", "error"]
)
junk = st.recursive(
    st.none() | st.integers() | st.floats() | keys | st.just("assistant"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=4),
)


@given(junk)
def test_any_json_can_be_read_and_written(value):
    request = openai_chat.read_request({"messages": [value], "tools": [value], "seed": value})
    assert isinstance(json.loads(genai_writer.request_attributes(request)["gen_ai.input.messages"]), list)
    body = {"choices": [{"message": value, "delta": value}], "usage": value}
    for reply in (openai_chat.read_reply(body), openai_chat.read_stream([body])):
        assert len(json.loads(genai_writer.reply_attributes(reply)["gen_ai.output.messages"])) == 1
