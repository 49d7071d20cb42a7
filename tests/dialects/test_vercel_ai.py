import json

import pytest

from support.spans import Tracing, assistant, call, said, user

REQUEST = {"role": "user", "content": [{"type": "text", "text": "Order 7?"}]}


def step(t, prompt, operation="ai.generateText.doGenerate", error=None, **attributes):
    given = {"operationId": operation, "model.id": "model", "model.provider": "openai.chat", "prompt.messages": prompt}
    encoded = {f"ai.{k}": json.dumps(v) if isinstance(v, list) else v for k, v in (given | attributes).items()}
    with t.span(operation, encoded, error):
        pass


def test_usage_tools_and_ids():
    t = Tracing()
    tool = {"type": "function", "name": "lookup", "inputSchema": {"type": "object"}}
    hosted = {"type": "provider", "name": "mcp", "args": {"authorization": "secret-1"}}
    given = {
        "prompt.tools": (json.dumps(tool), json.dumps(hosted)),
        "request.headers.authorization": "secret-2",
        "response.text": "Shipped.",
        "response.reasoning": "Easy.",
        "usage.inputTokens": 100,
        "usage.outputTokens": 10,
        "usage.inputTokenDetails.cacheReadTokens": 60,
        "usage.outputTokenDetails.reasoningTokens": 4,
        "telemetry.metadata.sessionId": "s1",
        "telemetry.metadata.userId": "u1",
    }
    step(t, [REQUEST], **given)
    data = t.document()["data"]
    [turn] = data["turns"]
    assert [turn[f"{kind}_tokens"] for kind in ("input", "output", "cache_read", "reasoning")] == [100, 10, 60, 4]
    assert [part["type"] for part in turn["messages"][1]["content"]] == ["reasoning", "text"]
    assert (turn["provider"], data["metadata"]["conversation_id"], data["metadata"]["user_id"]) == (
        "openai",
        "s1",
        "u1",
    )
    assert data["tools"][0]["parameters"] == {"type": "object"}
    assert "secret" not in json.dumps(data)


def test_version_4_calls_and_results():
    t = Tracing()
    ids = {"toolCallId": "c1", "toolName": "lookup"}
    step(t, [REQUEST], **{"response.toolCalls": [{"toolCallType": "function", **ids, "args": '{"order":7}'}]})
    history = [
        REQUEST,
        {"role": "assistant", "content": [{"type": "tool-call", **ids, "args": {"order": 7}}]},
        {"role": "tool", "content": [{"type": "tool-result", **ids, "result": "lost", "isError": True}]},
    ]
    step(t, history, **{"response.text": "It is lost."})
    first, second = t.document()["data"]["turns"]
    assert said(first) == ["user: Order 7?", "assistant: [c1]", "tool: lost"]
    assert first["messages"][-1]["is_error"]
    assert said(second) == ["assistant: It is lost."]


def test_files_by_address_and_inline():
    t = Tracing()
    files = [{"type": "file", "mediaType": "image/png", "data": data} for data in ("https://example.com/a", "AAAA")]
    step(t, [{"role": "user", "content": files}], **{"response.text": "Cats."})
    linked, inline = t.document()["data"]["turns"][0]["messages"][0]["content"]
    assert (linked["uri"], inline["modality"], inline["size_bytes"]) == ("https://example.com/a", "image", 3)


def test_a_cut_prompt_is_a_gap():
    t = Tracing()
    step(t, json.dumps([REQUEST])[:30], **{"response.text": "Shipped."})
    data = t.document()["data"]
    assert "unreadable_content" in data["metadata"]["gaps"]
    assert said(data["turns"][0]) == ["assistant: Shipped."]


def test_an_embedding_is_no_model_call():
    t = Tracing()
    step(t, None, "ai.embed.doEmbed", **{"usage.tokens": 3})
    assert t.documents() == []


def test_version_7_results_lose_their_json_quotes():
    t = Tracing(scope="gen_ai")
    tools = json.dumps([{"type": "function", "name": "lookup", "inputSchema": {"type": "object"}}])
    with t.agent(**{"ai.settings.context.sessionId": "s1"}):
        t.chat([user("Order 7?")], assistant(None, call("c1")), **{"gen_ai.tool.definitions": tools})
        t.ran_tool("c1", result='"shipped"')
    data = t.document()["data"]
    assert said(data["turns"][0])[-1] == "tool: shipped"
    assert (data["tools"][0]["parameters"], data["metadata"]["conversation_id"]) == ({"type": "object"}, "s1")


@pytest.mark.parametrize(("max_retries", "attempts"), [(2, [2]), (0, [1, 1])])
def test_the_sdks_own_retries_are_one_turn(max_retries, attempts):
    t = Tracing()
    with t.span("ai.generateText", {"ai.operationId": "ai.generateText"}):
        step(t, [REQUEST], error="429", **{"settings.maxRetries": max_retries})
        step(t, [REQUEST], **{"settings.maxRetries": max_retries, "response.text": "Shipped."})
    assert [turn["attempts"] for turn in t.document()["data"]["turns"]] == attempts


def test_version_7_attempts_in_one_step_are_one_turn():
    t = Tracing(scope="gen_ai")
    with t.agent(), t.span("step 1"):
        t.chat([user("Order 7?")], None, error="429")
        t.chat([user("Order 7?")], assistant("Shipped."))
    assert [turn["attempts"] for turn in t.document()["data"]["turns"]] == [2]
