"""The LLM client as a feature other than the judge uses it. tests/judge covers formats, retries and costs."""

import pytest

from otel_traj.llm.chat import ChatModel, LlmError, Question
from otel_traj.llm.endpoint import Endpoint
from support.llm_openai import error, reply, tool_call

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def model(llm):
    return ChatModel(Endpoint(f"{llm.url}/v1", "sk-scripted"), "any", timeout_s=60)


def test_a_completion_takes_tools_and_gives_their_calls_and_its_tokens(model, llm):
    tools, call = [{"type": "function", "function": {"name": "refund"}}], tool_call("call-1", "refund", {})
    llm.script(reply(tool_calls=[call]))
    answer = model.complete(HELLO, tools=tools)
    assert llm.requests[0].json == {"model": "any", "messages": HELLO, "tools": tools}
    assert (answer.completion["choices"][0]["message"]["tool_calls"], answer.usage.total_tokens) == ([call], 18)


def test_an_answer_is_read_as_the_type_asked_for(model, llm):
    llm.script(reply('{"rules": ["Ask first."]}'))
    answer = model.ask(Question("rules", "List rules as JSON.", "Some runs.", {"type": "object"}))
    assert answer.read(dict[str, list[str]]) == {"rules": ["Ask first."]}
    with pytest.raises(LlmError, match="The model's answer cannot be used"):
        answer.read(dict[str, int])


def test_an_error_names_no_judge_and_no_key(model, llm):
    llm.script(error(401, "Wrong key: sk-scripted"))
    with pytest.raises(LlmError) as raised:
        model.complete(HELLO)
    assert str(raised.value) == "The model answered 401: Wrong key: (key). Check the API key."
