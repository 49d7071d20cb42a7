"""Cohere's v2 chat replies, plain and streamed."""

import json

from support.llm import json_answer, named_sse_answer, pieces

USAGE = {
    "billed_units": {"input_tokens": 30.0, "output_tokens": 9.0},
    "tokens": {"input_tokens": 530.0, "output_tokens": 12.0},
    "cached_tokens": 20.0,
}


def tool_call(call_id, name, arguments):
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"id": call_id, "type": "function", "function": function}


def events(body):
    def event(kind, index, **message):
        return {"type": kind, "index": index, "delta": {"message": message}}

    message = body["message"]
    opening = {"role": "assistant", "content": [], "tool_plan": "", "tool_calls": [], "citations": []}
    yield {"type": "message-start", "id": body["id"], "delta": {"message": opening}}
    for piece in pieces(message.get("tool_plan", "")):
        yield {"type": "tool-plan-delta", "delta": {"message": {"tool_plan": piece}}}
    for index, part in enumerate(message.get("content", [])):
        kind = part["type"]
        yield event("content-start", index, content={"type": kind, kind: ""})
        yield from (event("content-delta", index, content={kind: piece}) for piece in pieces(part[kind]))
        yield {"type": "content-end", "index": index}
    for index, call in enumerate(message.get("tool_calls", [])):
        yield event("tool-call-start", index, tool_calls=call | {"function": call["function"] | {"arguments": ""}})
        for piece in pieces(call["function"]["arguments"]):
            yield event("tool-call-delta", index, tool_calls={"function": {"arguments": piece}})
        yield {"type": "tool-call-end", "index": index}
    for index, citation in enumerate(message.get("citations", [])):
        yield event("citation-start", index, citations=citation)
        yield {"type": "citation-end", "index": index}
    yield {"type": "message-end", "delta": {key: body[key] for key in ("finish_reason", "usage")}}


def reply(reply_id, finish_reason, **message):
    body = {"id": reply_id, "finish_reason": finish_reason, "message": {"role": "assistant", **message}, "usage": USAGE}
    return lambda request: named_sse_answer(events(body)) if request.json.get("stream") else json_answer(body)
