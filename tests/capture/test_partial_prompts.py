"""Calls of whose prompt the provider holds a part."""

import httpx
import pytest

import otel_traj
from otel_traj.dialects import names
from support import llm_gemini, llm_responses


@pytest.mark.parametrize(
    ("fields", "partial", "conversation"),
    [
        ({}, None, None),
        ({"conversation": None, "prompt": None}, None, None),
        ({"conversation": "conv_1"}, True, "conv_1"),
        ({"conversation": {"id": "conv_1"}}, True, "conv_1"),
        ({"prompt": {"id": "pmpt_1"}}, True, None),
    ],
)
def test_responses(llm, captured, openai_client, fields, partial, conversation):
    llm.script(llm_responses.reply(llm_responses.message("Hello")))
    openai_client.responses.create(model="m", input="Hi", **fields)
    attributes = captured.only().attributes
    assert (attributes.get(names.PARTIAL_INPUT), attributes.get(names.CONVERSATION_ID)) == (partial, conversation)


def test_the_conversation_given_to_a_run_wins(llm, captured, openai_client):
    llm.script(llm_responses.reply(llm_responses.message("Hello")))
    with otel_traj.run(conversation_id="mine"), otel_traj.run(agent_id="helper"):
        openai_client.responses.create(model="m", input="Hi", conversation="conv_1")
    assert captured.only("chat").attributes[names.PARTIAL_INPUT] is True
    assert {span.attributes.get(names.CONVERSATION_ID) for span in captured.spans} == {"mine", None}


def test_geminis_cached_content(llm, captured):
    llm.script(llm_gemini.reply({"text": "Hello"}))
    body = {"contents": [{"parts": [{"text": "Hi"}]}], "cachedContent": "cachedContents/1"}
    httpx.post(f"{llm.url}/v1beta/models/m:generateContent", json=body)
    assert captured.only().attributes[names.PARTIAL_INPUT] is True
