import json

import httpx
import ollama
import pytest

from otel_traj.dialects import names
from otel_traj.document import Media, Message, Reasoning, Text
from support import llm_openai
from support.llm import Answer, json_answer, pieces
from support.llm_loop import ANSWER, CITY, QUESTION, THOUGHT, document

DONE = {"done": True, "done_reason": "stop", "prompt_eval_count": 30, "prompt_eval_cached_count": 20, "eval_count": 9}

both = pytest.mark.parametrize("streams", [False, True], ids=["plain", "streamed"])


def lines(chunks):
    return Answer([json.dumps({"model": "qwen3:8b"} | chunk).encode() + b"\n" for chunk in chunks])


def reply(**message):
    def answer(request):
        def chunk(fields):
            if request.path.endswith("/chat"):
                return {"message": {"role": "assistant", "content": ""} | fields, "done": False}
            return {"response": fields.get("content", ""), "thinking": fields.get("thinking"), "done": False}

        if not request.json["stream"]:
            return lines([chunk(message) | DONE])
        parts = [{key: piece} for key, value in message.items() for piece in pieces(value, 1)]
        return lines([*map(chunk, parts), chunk({}) | DONE])

    return answer


@pytest.fixture
def client(llm):
    return ollama.Client(llm.url)


def weather(city: str):
    """The weather."""


@both
@pytest.mark.parametrize("has_ids", [False, True], ids=["no ids", "ids that the client drops"])
def test_a_tool_loop_is_one_run(llm, captured, client, streams, has_ids):
    calls = [{"function": {"name": "weather", "arguments": CITY}}, {"function": {"name": "clock", "arguments": {}}}]
    calls = [{"id": f"call_{number}"} | call for number, call in enumerate(calls)] if has_ids else calls
    llm.script(reply(thinking=THOUGHT, tool_calls=calls), reply(content=ANSWER))
    messages = [{"role": "user", "content": QUESTION, "images": [b"png"]}]
    for _ in range(2):
        answer = client.chat("qwen3:8b", messages, tools=[weather], stream=streams, options={"temperature": 0.5})
        said = [chunk.message for chunk in answer] if streams else [answer.message]
        made = [call for each in said for call in each.tool_calls or []]
        messages.append({"role": "assistant", "thinking": "".join(m.thinking or "" for m in said), "tool_calls": made})
        messages += [{"role": "tool", "tool_name": call.function.name, "content": call.function.name} for call in made]

    data = document(captured)
    first, second = data.turns
    asked, calling, *results = first.messages
    assert asked.content == [Text(QUESTION), Media.from_base64("image", None, "cG5n")]
    assert calling.content == [Reasoning(THOUGHT)]
    assert [json.loads(call.function.arguments) for call in calling.tool_calls] == [CITY, {}]
    assert [(each.name, each.text) for each in results] == [("weather", "weather"), ("clock", "clock")]
    assert [message.text for message in second.messages] == [ANSWER]
    for turn, reason in zip(data.turns, ["tool_calls", "end_turn"], strict=True):
        assert (turn.stop_reason, turn.provider, turn.history_rewritten) == (reason, "ollama", False)
        assert (turn.input_tokens, turn.cache_read_tokens, turn.output_tokens) == (30, 20, 9)
    assert (data.metadata.status, data.metadata.gaps, data.tools[0].name) == ("completed", [], "weather")
    assert captured.named("chat")[0].attributes["gen_ai.request.temperature"] == 0.5


@both
def test_generate(llm, captured, client, streams):
    llm.script(reply(thinking=THOUGHT, content=ANSWER))
    list(client.generate("qwen3:8b", QUESTION, system="Be brief.", stream=streams))
    data = document(captured)
    assert [Message(each.role, each.content) for each in data.turns[0].messages] == [
        Message("system", [Text("Be brief.")]),
        Message("user", [Text(QUESTION)]),
        Message("assistant", [Reasoning(THOUGHT), Text(ANSWER)]),
    ]
    assert (data.metadata.status, data.metadata.total_tokens) == ("completed", 39)


def test_errors(llm, captured, client):
    begun = {"message": {"role": "assistant", "content": "Hel"}, "done": False}
    llm.script(json_answer({"error": "No such model."}, 404), lines([begun, {"error": "It broke."}]), lines([begun]))
    asked = [{"role": "user", "content": "Hi"}]
    for _ in range(2):
        with pytest.raises(ollama.ResponseError):
            list(client.chat("m", asked, stream=True))
    list(client.chat("m", asked, stream=True))
    spans = captured.named("chat")
    assert [span.status.description for span in spans[:2]] == ["No such model.", "It broke."]
    assert spans[2].attributes[names.ERROR_TYPE] == "incomplete_stream"
    assert all("Hel" in span.attributes[names.OUTPUT_MESSAGES] for span in spans[1:])


def test_loading_a_model_and_a_web_apps_own_route_are_no_calls(llm, captured, client):
    llm.default = json_answer({"message": {"role": "assistant"}, "done": True, "done_reason": "load"})
    client.chat("m", [])
    client.generate("m")
    httpx.post(f"{llm.url}/api/chat", json={"model": "m", "messages": [{"role": "user", "parts": []}]})
    httpx.post(f"{llm.url}/api/chat", json={"messages": [{"role": "user", "content": "Hi"}]})
    assert captured.spans == []


@pytest.mark.parametrize("body", [b'{"message": {"role": "assistant", "content": "Hi"}}', b"data: Hi\n\n", b"Hi"])
def test_a_web_app_with_ollamas_request_is_told_by_its_reply_and_hides_no_call(llm, captured, body):
    asked = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    llm.script(llm_openai.reply("From the model"))

    def app(_):
        httpx.post(f"{llm.url}/v1/chat/completions", json=asked)
        return httpx.Response(200, content=body)

    httpx.Client(transport=httpx.MockTransport(app)).post("http://app.invalid/api/chat", json=asked)
    data = document(captured)
    assert [turn.reply.text for turn in data.turns] == ["From the model"]
    assert (data.metadata.status, data.metadata.gaps) == ("completed", [])
