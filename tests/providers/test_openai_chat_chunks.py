"""Joining a stream's text chunks gives the same reply as parsing each of them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_traj.providers import openai_chat, openai_chat_chunks, streams

TEXTS = st.sampled_from(["", "a", "é\n", None, 7])
CALL = st.fixed_dictionaries(
    {"function": st.fixed_dictionaries({"name": TEXTS, "arguments": TEXTS})},
    optional={"id": TEXTS, "type": st.sampled_from(["function", "custom"])},
)
FIELDS = {"content": TEXTS, "refusal": TEXTS, "tool_calls": st.lists(CALL, max_size=2), "reasoning_content": TEXTS}
DELTA = st.fixed_dictionaries({"content": st.sampled_from(["a", "b", "", "\ud83d", "\ude00"])})
CHOICE = st.fixed_dictionaries(
    {"delta": DELTA | st.fixed_dictionaries({}, optional=FIELDS)},
    optional={"index": st.integers(0, 1), "finish_reason": st.sampled_from([None, "stop"])},
)
CHUNK = st.fixed_dictionaries(
    {"id": st.just("c"), "choices": st.lists(CHOICE, max_size=2)},
    optional={"usage": st.sampled_from([None, {"prompt_tokens": 3}])},
)


@settings(max_examples=150)
@given(st.lists(CHUNK, max_size=8), st.integers(0, 30))
def test_streams(chunks, cut):
    body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()
    body = body[: len(body) - cut]
    general = openai_chat.read_stream(streams.read_events(body.replace(b"\n", b"\r\n")))
    assert openai_chat.read_stream(openai_chat_chunks.read_events(body)) == general


# Chunks that look alike to the byte, around pieces that are not always what they seem.
PIECE = st.sampled_from(["a", "", "c", "content", 'x\\"', "é\\n", "\\ud83d", "\\ude00", 'a","refusal":"no'])
FRAME = st.sampled_from(
    [
        *['{"id":"c","choices":[{"delta":{"content":"%s"},"finish_reason":null}]'] * 5,
        '{"id":"c","choices":[{"delta":{"content":"%s"},"finish_reason":"stop"}]',
        '{"id":"c","choices":[{"delta":{"reasoning":"%s"},"finish_reason":null}]',
        '{"id":"c","choices":[{"index":1,"delta":{"content":"%s"},"finish_reason":null}]',
    ]
)
ENDING = st.sampled_from(["}", ',"obfuscation":"x7Q"}', ',"obfuscation":""}', ',"obfuscation":"k","error":"down"}'])


@settings(max_examples=400)
@given(st.lists(st.tuples(FRAME, PIECE, st.none() | ENDING), max_size=10), ENDING)
def test_streams_of_like_chunks(chunks, usual):
    body = "".join(f"data: {frame % piece}{ending or usual}\n\n" for frame, piece, ending in chunks).encode()
    general = openai_chat.read_stream(streams.read_events(body.replace(b"\n", b"\r\n")))
    assert openai_chat.read_stream(openai_chat_chunks.read_events(body)) == general


def test_like_chunks_cut_at_any_byte():
    frame = 'data: {"id":"c","choices":[{"delta":{"content":"%s"}}],"obfuscation":"x7Q"}\n\n'
    whole = "".join(frame % piece for piece in ("one", "two", "three")).encode()
    for body in (whole[:size] for size in range(len(whole))):
        general = openai_chat.read_stream(streams.read_events(body))
        assert openai_chat.read_stream(openai_chat_chunks.read_events(body)) == general


@pytest.mark.parametrize("ending", [',"obfuscation":"a\\qb"}', ',"obfuscation":"a\\"}'])
def test_a_chunk_with_broken_padding_adds_no_text(ending):
    start = 'data: {"id":"c","choices":[{"delta":{"content":"a"}}]'
    body = "".join(f"{start}{end}\n\n" for end in (*[',"obfuscation":"x7Q"}'] * 2, ending)).encode()
    assert openai_chat.read_stream(openai_chat_chunks.read_events(body)).choices[0].text == "aa"
