"""Producers that use the conventions' names and put the content somewhere else."""

import json

from support.spans import Tracing, said

ASK = {"role": "user", "content": "Any tea?"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}


def call(item):
    return {"id": item, "type": "function", "function": {"name": "stock", "arguments": json.dumps({"item": item})}}


def numbered(prefix, messages):
    return {f"{prefix}.{at}.{key}": value for at, message in enumerate(messages) for key, value in message.items()}


def turns_of(*spans):
    tracing = Tracing()
    with tracing.span("run", {"gen_ai.operation.name": "invoke_agent"}):
        for attributes, *events in spans:
            with tracing.span("step", attributes) as span:
                for event in events:
                    span.add_event(*event)
    return tracing.document()["data"]["turns"]


def story(turns):
    """Each message that is no context, as its text or as its calls' arguments."""
    return [
        [asked["function"]["arguments"] for asked in message.get("tool_calls", [])] or message["content"][0]["text"]
        for turn in turns
        for message in turn["messages"]
        if not message.get("context")
    ]


STORY = ["Any tea?", ['{"item": "tea"}'], "3 tins", "Yes."]


def test_any_agent():
    asking = {"gen_ai.operation.name": "call_llm", "gen_ai.usage.input_tokens": 0, "gen_ai.usage.output_tokens": 0}
    asked = json.dumps([{"tool.name": "stock", "tool.args": {"item": "tea"}}])
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "stock", "gen_ai.output": "3 tins"}

    turns = turns_of(
        [asking | {"gen_ai.input.messages": json.dumps([ASK]), "gen_ai.output": asked}],
        [tool],
        [asking | {"gen_ai.output": "Yes."}],
    )

    assert story(turns) == STORY
    assert [(turn["fidelity"], turn.get("input_tokens")) for turn in turns] == [
        ("exact", None),
        ("reconstructed", None),
    ]


def test_koog_with_two_calls_at_once():
    asked = [{"role": "assistant", "content": json.dumps([call(i)]), "finish_reason": "tool_calls"} for i in "ab"]
    replayed = [{"role": "tool", "content": text} for i in "ab" for text in (json.dumps([call(i)]), f"{i} tins")]
    tools = [[{"gen_ai.tool.name": "stock", "gen_ai.tool.call.id": i, "output.value": f"{i} tins"}] for i in "ab"]

    turns = turns_of(
        [CHAT | numbered("gen_ai.prompt", [ASK]) | numbered("gen_ai.completion", asked)],
        *tools,
        [CHAT | numbered("gen_ai.prompt", [ASK, *replayed]) | {"gen_ai.completion.0.content": "Yes."}],
    )

    assert story(turns) == ["Any tea?", ['{"item": "a"}', '{"item": "b"}'], "a tins", "b tins", "Yes."]


def test_a_reply_that_only_shows_a_call_stays_text():
    reply = {"content": json.dumps([call("tea")]), "finish_reason": "stop"}

    turns = turns_of([CHAT | numbered("gen_ai.prompt", [ASK]) | numbered("gen_ai.completion", [reply])])

    assert story(turns) == ["Any tea?", reply["content"]]


def test_livekit():
    asked = {"role": "assistant", "tool_calls": [json.dumps(call("tea"))]}
    history = [("gen_ai.assistant.message", asked), ("gen_ai.tool.message", {"id": "tea", "content": "3 tins"})]

    turns = turns_of(
        [CHAT, ("gen_ai.user.message", ASK), ("gen_ai.choice", asked)],
        [CHAT, ("gen_ai.user.message", ASK), *history, ("gen_ai.choice", {"content": "Yes."})],
    )

    assert story(turns) == STORY


def test_pipecat_has_a_replys_calls_only_in_the_next_prompt():
    result = {"role": "tool", "tool_call_id": "tea", "content": "3 tins"}
    history = [ASK, {"role": "assistant", "tool_calls": [call("tea")]}, result]
    chat = CHAT | {"gen_ai.system_instructions": "Be brief.", "gen_ai.usage.output_tokens": 2}

    turns = turns_of([chat | {"input": json.dumps([ASK])}], [chat | {"input": json.dumps(history), "output": "Yes."}])

    assert story(turns) == ["Be brief.", *STORY]


def test_openinference_with_a_plain_reply():
    [turn] = turns_of([{"openinference.span.kind": "LLM", "llm.prompts": ["Any tea?"], "output.value": "Yes."}])

    assert said(turn) == ["user: Any tea?", "assistant: Yes."]
