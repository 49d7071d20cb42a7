"""Answers in OpenAI's Chat Completions format."""

import json

from otel_traj.providers.openai_chat_writer import WRITER
from otel_traj.providers.outlines import STREAM
from support.llm import json_answer, sse_answer, written

USAGE = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}


def tool_call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def completion(content=None, *, usage=USAGE, **fields):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **fields},
        "finish_reason": "tool_calls" if fields.get("tool_calls") else "stop",
    }
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "scripted-1"}
    return {**head, "choices": [choice], "usage": usage}


def chunks(body, size=4):
    """The events that a server streams in place of a plain `body`."""
    head = {"id": body["id"], "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
    events = []
    for choice in body["choices"]:
        deltas = [(delta, None) for delta in _deltas(choice["message"], size)] + [({}, choice["finish_reason"])]
        for delta, reason in deltas:
            events.append({**head, "choices": [{"index": choice["index"], "delta": delta, "finish_reason": reason}]})
    return [*events, {**head, "choices": [], "usage": body["usage"]}, "[DONE]"]


def _deltas(message, size):
    def pieces(text):
        return [text[at : at + size] for at in range(0, len(text or ""), size)]

    yield {"role": "assistant", "content": ""}
    for key in ("reasoning_content", "reasoning", "content", "refusal"):
        yield from ({key: piece} for piece in pieces(message.get(key)))
    for index, call in enumerate(message.get("tool_calls") or []):
        yield {"tool_calls": [{"index": index, **tool_call(call["id"], call["function"]["name"], "")}]}
        for piece in pieces(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def reply(content=None, **fields):
    """A stream ends with the usage, also unasked."""
    return written(WRITER, completion(content, **fields) | {STREAM: {"usage": "apart"}})


def calls(call_id, name, **arguments):
    """A reply that only calls a tool."""
    return reply(tool_calls=[tool_call(call_id, name, json.dumps(arguments))])


def by_hand(content=None, **fields):
    body = completion(content, **fields)
    return lambda request: sse_answer(chunks(body)) if request.json.get("stream") else json_answer(body)


def streamed(content=None, **fields):
    return sse_answer(chunks(completion(content, **fields)))


def error(status, message):
    return json_answer({"error": {"message": message, "type": "server_error"}}, status, {"retry-after-ms": "1"})
