"""Answers in OpenAI's Responses format."""

from otel_traj.providers.openai_responses_writer import WRITER
from support.llm import json_answer, named_sse_answer, pieces, written

USAGE = {
    "input_tokens": 30,
    "input_tokens_details": {"cached_tokens": 20},
    "output_tokens": 9,
    "output_tokens_details": {"reasoning_tokens": 4},
    "total_tokens": 39,
}


def message(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}


def reasoning(summary, encrypted=None):
    parts = [{"type": "summary_text", "text": summary}]
    return {"type": "reasoning", "id": "rs_1", "summary": parts, "encrypted_content": encrypted}


def function_call(call_id, name, arguments):
    return {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": name, "arguments": arguments}


def response(*output, **fields):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "scripted-1", "status": "completed"}
    return {**head, "output": list(output), "usage": USAGE, **fields}


def events(body):
    found = [{"type": "response.created", "response": {**body, "status": "in_progress", "output": [], "usage": None}}]
    for index, item in enumerate(body["output"]):
        found += [{**event, "output_index": index, "item_id": item["id"]} for event in _item_events(item)]
    found.append({"type": f"response.{body['status']}", "response": body})
    return [{**event, "sequence_number": number} for number, event in enumerate(found)]


def _item_events(item):
    def deltas(name, text, **place):
        return [{"type": f"response.{name}.delta", "delta": piece, **place} for piece in pieces(text)]

    empty = {key: type(item[key])() for key in ("content", "summary", "arguments") if key in item}
    yield {"type": "response.output_item.added", "item": {**item, **empty}}
    yield from deltas("function_call_arguments", item.get("arguments", ""))
    for index, part in enumerate(item.get("summary", [])):
        yield from deltas("reasoning_summary_text", part["text"], summary_index=index)
    for index, part in enumerate(item.get("content", [])):
        yield {"type": "response.content_part.added", "content_index": index, "part": {**part, "text": ""}}
        yield from deltas("output_text", part["text"], content_index=index, logprobs=[])
    yield {"type": "response.output_item.done", "item": item}


def reply(*output, **fields):
    return written(WRITER, response(*output, **fields))


def by_hand(*output, **fields):
    body = response(*output, **fields)
    return lambda request: named_sse_answer(events(body)) if request.json.get("stream") else json_answer(body)


def only(answer):
    """Gives `answer` on this API, and refuses tools on Chat Completions as OpenAI's reasoning models do."""
    text = (
        "Function tools with reasoning_effort are not supported for mine in /v1/chat/completions. "
        "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
    )
    error = {"message": text, "type": "invalid_request_error", "param": "reasoning_effort", "code": None}
    return lambda request: (
        answer(request) if request.path.endswith("/responses") else json_answer({"error": error}, 400)
    )
