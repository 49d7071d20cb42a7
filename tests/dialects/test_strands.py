import json

import pytest

from support.spans import Tracing, said

ASKS = {"toolUse": {"toolUseId": "c1", "name": "lookup", "input": {"order": 7}}}


def tracing():
    return Tracing(scope="strands.telemetry.tracer")


def chat(t, prompt, reply, tokens=(100, 10)):
    """Each message is a role and its blocks, or the text that stands in their place."""

    def encoded(blocks):
        return blocks if isinstance(blocks, str) else json.dumps(blocks)

    with t.chatting(None, None, tokens=tokens, **{"gen_ai.system": "strands-agents"}) as span:
        for role, blocks in prompt:
            span.add_event(f"gen_ai.{role}.message", {"content": encoded(blocks)})
        span.add_event("gen_ai.choice", {"message": encoded(reply)})


def test_redacted_content_is_no_content():
    t = tracing()
    chat(t, [("system", "[REDACTED]"), ("user", "[REDACTED]")], "[REDACTED]")
    document = t.document()
    assert document["data"]["metadata"]["gaps"] == ["no_content"]
    assert "REDACTED" not in json.dumps(document)


def test_a_prompt_redacted_in_part_is_not_exact():
    t = tracing()
    chat(t, [("system", "[REDACTED]"), ("user", [{"text": "Hi"}])], [{"text": "Hello"}])
    [turn] = t.document()["data"]["turns"]
    assert said(turn) == ["user: Hi", "assistant: Hello"]
    assert turn["fidelity"] != "exact"


def test_a_prompt_beyond_the_event_limit_is_not_exact():
    t = tracing()
    history = [(role, [{"text": f"{role} {n}"}]) for n in range(70) for role in ("assistant", "user")]
    chat(t, [("system", [{"text": "Be brief."}]), *history], [{"text": "Done"}])
    data = t.document()["data"]
    assert "dropped_attributes" in data["metadata"]["gaps"]
    assert data["turns"][0]["fidelity"] != "exact"


def test_reasoning_media_and_json_results():
    t = tracing()
    image = {"image": {"format": "png", "source": {"bytes": "<replaced>"}}}
    prompt = [("user", [{"text": "Order 7?"}, image, {"cachePoint": {"type": "default"}}])]
    chat(t, prompt, [{"type": "reasoning", "text": "Look."}, ASKS])
    replayed = [{"reasoningContent": {"reasoningText": {"text": "Look."}}}, ASKS]
    answer = {"toolResult": {"toolUseId": "c1", "status": "error", "content": [{"json": {"code": 4}}]}}
    chat(t, [*prompt, ("assistant", replayed), ("tool", [answer])], [{"text": "Lost."}])
    first, second = t.document()["data"]["turns"]
    request, reply, outcome = first["messages"]
    assert request["content"][1:] == [{"type": "media", "modality": "image", "mime_type": "image/png"}]
    assert reply["content"] == [{"type": "reasoning", "text": "Look."}]
    assert (json.loads(outcome["content"][0]["text"]), outcome["is_error"]) == ({"code": 4}, True)
    assert (first["fidelity"], first["provider"]) == ("altered", None)
    assert said(second) == ["assistant: Lost."]


def test_counts_that_the_provider_never_gave_are_unknown():
    t = tracing()
    chat(t, [("user", [{"text": "Hi"}])], [{"text": "Hello"}], tokens=(0, 0))
    assert t.document()["data"]["metadata"]["total_tokens"] is None


@pytest.mark.parametrize("operation", ["invoke_swarm", "invoke_graph"])
def test_agents_of_one_swarm_or_graph_are_one_run(operation):
    t = tracing()
    with t.span(operation, {"gen_ai.operation.name": operation}):
        for name in ("router", "writer"):
            with t.agent(name):
                chat(t, [("user", [{"text": f"Go, {name}"}])], [{"text": f"{name} is done"}])
    assert [turn["agent"] for turn in t.document()["data"]["turns"]] == ["router", "writer"]


def test_cancellation():
    t = tracing()
    with t.agent(**{"strands.cancellation.type": "CancelledError"}):
        chat(t, [("user", [{"text": "Hi"}])], [ASKS])
    assert t.document()["data"]["metadata"]["status"] == "cancelled"
