import json

from support.spans import Tracing, assistant, call, result, said, user


def tracing():
    return Tracing(scope="pydantic-ai")


def test_empty_shells_are_no_content():
    t = tracing()
    hidden = [{"type": "text"}]
    t.chat([{"role": "user", "parts": hidden}], {"role": "assistant", "parts": hidden})
    data = t.document()["data"]
    assert data["metadata"]["gaps"] == ["no_content"]
    assert data["turns"][0]["messages"] == []


def test_a_tool_that_the_provider_ran_is_not_the_agents():
    t = tracing()
    searched = [call("s1", "web_search") | {"builtin": True}, result("s1", "found")["parts"][0] | {"builtin": True}]
    t.chat([user("News?")], assistant("None.", *searched))
    data = t.document()["data"]
    assert data["metadata"]["tools_used"] == []
    kinds = [part.get("kind") for part in data["turns"][0]["messages"][-1]["content"]]
    assert kinds == [None, "server_tool_call", "server_tool_call_response"]


def test_older_media_parts():
    t = tracing()
    parts = [
        {"type": "image-url", "url": "https://example.com/a.png"},
        {"type": "binary", "media_type": "audio/wav", "content": "AAAA"},
    ]
    t.chat([{"role": "user", "parts": parts}], assistant("A cat."))
    image, sound = t.document()["data"]["turns"][0]["messages"][0]["content"]
    assert (image["modality"], image["uri"]) == ("image", "https://example.com/a.png")
    assert (sound["modality"], sound["size_bytes"]) == ("audio", 3)


def test_version_2_names_its_run_and_tool_attributes_otherwise():
    t = tracing()
    with t.span("agent run", {"agent_name": "support"}):
        t.chat([user("Order 7?")], assistant(None, call("c1", order=7)))
        ran = {"gen_ai.tool.name": "lookup", "gen_ai.tool.call.id": "c1", "tool_arguments": json.dumps({"order": 7})}
        with t.span("running tool", ran | {"tool_response": "shipped"}):
            pass
    document = t.document()
    assert document["agent_id"] == "support"
    assert said(document["data"]["turns"][0])[-1] == "tool: shipped"


def test_a_usage_limit_is_the_stop_reason():
    t = tracing()
    limit = {"error.type": "pydantic_ai.exceptions.UsageLimitExceeded"}
    with t.agent(error="The next request would exceed the request_limit of 1", **limit):
        t.chat([user("Order 7?")], assistant(None, call("c1")))
    assert t.document()["data"]["metadata"]["stop_reason"] == "max_steps"


def test_a_failed_calls_prompt_comes_from_the_agents_span():
    t = tracing()
    history = {"pydantic_ai.all_messages": json.dumps([user("Order 7?")]), "gen_ai.system_instructions": "Be brief."}
    with t.agent(error="429", **history):
        t.chat(None, None, error="429")
    assert said(t.document()["data"]["turns"][0]) == ["system: Be brief.", "user: Order 7?"]
