import json

from support.spans import Tracing, assistant, call, result, said, user

REQUEST = {"role": "user", "parts": [{"text": "Order 7?"}]}
GEMINI = {"gen_ai.operation.name": "generate_content"}


def tracing():
    return Tracing(scope="gcp.vertex.agent")


def call_llm(t, request, response):
    bodies = {"llm_request": request, "llm_response": response}
    with t.span("call_llm", {f"gcp.vertex.agent.{name}": json.dumps(body) for name, body in bodies.items()}):
        pass


def test_older_telemetry_holds_geminis_own_shapes():
    t = tracing()
    config = {"system_instruction": "Be brief.", "temperature": 0.5, "http_options": {"base_url": "https://u:p@host"}}
    usage = {"prompt_token_count": 30, "candidates_token_count": 5, "thoughts_token_count": 4}
    reply = {"content": {"role": "model", "parts": [{"text": "Shipped."}]}, "finish_reason": "STOP"}
    with t.span("invocation"), t.span("agent_run [support]"):
        call_llm(t, {"model": "gemini", "config": config, "contents": [REQUEST]}, reply | {"usage_metadata": usage})
    [turn] = t.document()["data"]["turns"]
    assert said(turn) == ["system: Be brief.", "user: Order 7?", "assistant: Shipped."]
    assert (turn["agent"], turn["model"], turn["settings"]) == ("support", "gemini", {"temperature": 0.5})
    assert (turn["output_tokens"], turn["reasoning_tokens"], turn["stop_reason"]) == (9, 4, "end_turn")


def test_hidden_bodies_are_no_content():
    t = tracing()
    call_llm(t, {}, {})
    assert "no_content" in t.document()["data"]["metadata"]["gaps"]


def test_an_error_in_the_response_fails_the_call():
    t = tracing()
    call_llm(t, {"contents": [REQUEST]}, {"error_code": "MALFORMED_FUNCTION_CALL", "error_message": "Bad call"})
    assert t.document()["data"]["turns"][0]["error"]["message"] == "Bad call"


def test_made_up_ids_do_not_part_a_call_from_its_result():
    t = tracing()
    asks = assistant("Looking.", call("lookup_1", order=7), call("lookup_2", order=8))
    t.chat([user("Orders?")], asks, **GEMINI)
    history = [user("Orders?"), asks, result("lookup_0", "shipped"), result("lookup_1", "lost")]
    t.chat(history, assistant("One is lost."), **GEMINI)
    first, second = t.document()["data"]["turns"]
    assert said(first)[-2:] == ["tool: shipped", "tool: lost"]
    assert said(second) == ["assistant: One is lost."]


def test_inline_and_linked_files():
    t = tracing()
    parts = [
        {"type": "blob", "mime_type": "image/png", "data": "AAAA"},
        {"type": "file_data", "mime_type": "application/pdf", "uri": "gs://bucket/a.pdf"},
    ]
    t.chat([{"role": "user", "parts": parts}], assistant("A cat."), **GEMINI)
    image, paper = t.document()["data"]["turns"][0]["messages"][0]["content"]
    assert (image["modality"], image["size_bytes"]) == ("image", 3)
    assert (paper["modality"], paper["uri"]) == ("document", "gs://bucket/a.pdf")


def test_data_that_a_span_could_not_hold_is_not_taken_for_the_image():
    t = tracing()
    parts = [{"type": "blob", "mime_type": "image/png", "data": "<not serializable>"}]
    t.chat([{"role": "user", "parts": parts}], assistant("A cat."), **GEMINI)
    [turn] = t.document()["data"]["turns"]
    assert turn["messages"][0]["content"] == [{"type": "media", "modality": "image", "mime_type": "image/png"}]
    assert turn["fidelity"] == "altered"


def test_a_pipeline_is_known_by_its_root_agent():
    t = tracing()
    named = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": "pipeline"}
    with t.span("invoke_workflow pipeline", named), t.agent("writer"):
        t.chat([user("Hi")], assistant("Hello"), **GEMINI)
    document = t.document()
    assert (document["agent_id"], document["data"]["turns"][0]["agent"]) == ("pipeline", "writer")
