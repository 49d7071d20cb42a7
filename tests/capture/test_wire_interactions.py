import json

import pytest
from google import genai

from otel_traj.dialects import names
from otel_traj.document import Media, Other, Text
from support.llm import json_answer, pieces, sse_answer
from support.llm_loop import ANSWER, CITY, QUESTION, SCHEMA, SIGNATURE, SYSTEM, THOUGHT, check_loop, document, result

USAGE = {"total_input_tokens": 30, "total_cached_tokens": 20, "total_output_tokens": 5, "total_thought_tokens": 4}
CALLING = [
    {"type": "thought", "summary": [{"type": "text", "text": THOUGHT}], "signature": SIGNATURE},
    {"type": "function_call", "id": "c1", "name": "weather", "arguments": CITY},
    {"type": "function_call", "id": "c2", "name": "clock", "arguments": {}},
]

both = pytest.mark.parametrize("streams", [False, True], ids=["plain", "streamed"])


def output(words):
    return {"type": "model_output", "content": [{"type": "text", "text": words}]}


def interaction(*steps, **fields):
    return {"id": "i1", "status": "completed", "model": "scripted-1", "steps": list(steps), "usage": USAGE} | fields


def events(body):
    yield {"event_type": "interaction.created", "interaction": {"id": body["id"], "status": "in_progress"}}
    for index, step in enumerate(body["steps"]):
        start = {key: value for key, value in step.items() if key in ("type", "id", "name")}
        if step["type"] == "thought":
            thoughts = pieces(step["summary"][0]["text"])
            deltas = [{"type": "thought_summary", "content": {"type": "text", "text": piece}} for piece in thoughts]
            deltas.append({"type": "thought_signature", "signature": step["signature"]})
        elif step["type"] == "function_call":
            start["arguments"] = {}
            deltas = [{"type": "arguments_delta", "arguments": each} for each in pieces(json.dumps(step["arguments"]))]
        elif step["type"] == "model_output":
            deltas = [{"type": "text", "text": piece} for piece in pieces(step["content"][0]["text"])]
        else:
            deltas = [{key: value for key, value in step.items() if key != "id"}]
        yield {"event_type": "step.start", "index": index, "step": start}
        yield from ({"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas)
        yield {"event_type": "step.stop", "index": index}
    yield {"event_type": "interaction.completed", "interaction": {k: v for k, v in body.items() if k != "steps"}}


def reply(*steps, **fields):
    body = interaction(*steps, **fields)
    return lambda request: sse_answer(events(body)) if request.json.get("stream") else json_answer(body)


@pytest.fixture
def client(llm):
    with genai.Client(api_key="k", http_options={"base_url": llm.url}) as made:
        yield made


def ask(client, streams, **request):
    answer = client.interactions.create(**{"model": "m", "stream": streams} | request)
    return list(answer) if streams else answer


@both
@pytest.mark.parametrize("stored", [False, True], ids=["replayed", "stored"])
def test_a_tool_loop_is_one_run(llm, captured, client, streams, stored):
    llm.script(reply(*CALLING, status="requires_action"), reply(output(ANSWER), id="i2"))
    request = {"system_instruction": SYSTEM, "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}]}
    ask(client, streams, input=QUESTION, **request)
    results = [
        {"type": "function_result", "call_id": "c1", "name": "weather", "result": [{"type": "text", "text": "14"}]},
        {"type": "function_result", "call_id": "c2", "result": "Stopped.", "is_error": True},
    ]
    if stored:
        ask(client, streams, input=results, previous_interaction_id="i1", **request)
    else:
        asked = {"type": "user_input", "content": [{"type": "text", "text": QUESTION}]}
        ask(client, streams, input=[asked, *CALLING, *results], store=False, **request)
    data = check_loop(captured, [result("c1", "14", name="weather"), result("c2", "Stopped.", True)])
    assert data.turns[0].provider == "gcp.gen_ai"


@both
def test_an_image_a_search_and_its_price(llm, captured, client, streams):
    search = {"type": "google_search_call", "id": "s", "arguments": {"queries": ["rain"]}}
    used = USAGE | {"grounding_tool_count": [{"type": "google_search", "count": 2}]}
    llm.script(reply(search, output("Rain."), model="gemini-2.5-flash", usage=used))
    image = {"type": "image", "mime_type": "image/png", "data": "cG5n"}
    ask(client, streams, input=[{"type": "text", "text": "Where?"}, image])
    (turn,) = document(captured).turns
    assert [message.content for message in turn.messages] == [
        [Text("Where?"), Media.from_base64("image", "image/png", "cG5n")],
        [Other("google_search_call", search), Text("Rain.")],
    ]
    assert (turn.billing.web_searches, turn.fidelity) == (1, "exact")


def test_a_background_interaction_ends_with_the_poll_that_finds_it_done(llm, captured, client):
    asked = {"type": "user_input", "content": [{"type": "text", "text": QUESTION}]}
    waiting = json_answer({"id": "i1", "status": "in_progress"})
    llm.script(waiting, waiting, json_answer(interaction(asked, output(ANSWER))))
    client.interactions.create(agent="deep-research", input=QUESTION, background=True)
    assert [client.interactions.get("i1").status for _ in range(2)] == ["in_progress", "completed"]
    data = document(captured)
    assert [message.text for message in data.turns[0].messages] == [QUESTION, ANSWER]
    assert (data.metadata.status, data.metadata.total_tokens) == ("completed", 39)


@both
@pytest.mark.parametrize("store", [True, False])
def test_automatic_continuation_is_one_run(llm, captured, client, streams, store):
    llm.script(
        reply(output("First half,"), status="requires_continuation", continuation_token="t"),
        reply(output(" second half."), id="i2"),
    )
    ask(client, streams, input=QUESTION, automatic_continuation=True, store=store)
    data = document(captured)
    said = [message.text for turn in data.turns for message in turn.messages]
    assert list(filter(None, said)) == [QUESTION, "First half,", " second half."]
    assert data.metadata.status == "completed"


def test_errors(llm, captured, client):
    broken = {"event_type": "error", "error": {"code": "gateway_timeout", "message": "Too slow."}}
    llm.script(
        json_answer({"error": {"code": "invalid_request", "message": "No."}}, 400),
        reply(status="failed", errors=[{"code": "internal", "message": "It broke."}]),
        sse_answer([*list(events(interaction(output("Hello there"))))[:3], broken]),
    )
    with pytest.raises(Exception, match=r"No\."):
        ask(client, False, input="a")
    ask(client, False, input="b")
    ask(client, True, input="c")
    spans = captured.named("generate_content")
    found = [(span.attributes[names.ERROR_TYPE], span.status.description) for span in spans]
    assert found == [("400", "No."), ("internal", "It broke."), ("gateway_timeout", "Too slow.")]
    assert "Hell" in spans[2].attributes[names.OUTPUT_MESSAGES]
