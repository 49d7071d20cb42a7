"""Answers in Anthropic's Messages format."""

import base64
import json

from otel_traj.providers.anthropic_writer import WRITER
from support import llm_bedrock
from support.llm import Answer, json_answer, named_sse_answer, pieces, written

USAGE = {
    "input_tokens": 7,
    "cache_read_input_tokens": 20,
    "cache_creation_input_tokens": 3,
    "output_tokens": 9,
    "output_tokens_details": {"thinking_tokens": 4},
}


def text(words):
    return {"type": "text", "text": words}


def thinking(words, signature):
    return {"type": "thinking", "thinking": words, "signature": signature}


def tool_use(call_id, name, arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def message(*content, **fields):
    reason = "tool_use" if any(block["type"] == "tool_use" for block in content) else "end_turn"
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted-1"}
    return {**head, "content": list(content), "stop_reason": reason, "usage": USAGE, **fields}


def events(body):
    opening = {**body, "content": [], "stop_reason": None, "usage": {**body["usage"], "output_tokens": 1}}
    found = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    for index, block in enumerate(body["content"]):
        empty = {key: type(block[key])() for key in ("text", "thinking", "signature", "input") if key in block}
        found.append({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
        found += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in _deltas(block)]
        found.append({"type": "content_block_stop", "index": index})
    usage = {"input_tokens": None, **{key: value for key, value in body["usage"].items() if key.startswith("output")}}
    ending = {key: body[key] for key in ("stop_reason", "stop_sequence") if key in body}
    found.append({"type": "message_delta", "delta": ending, "usage": usage})
    return [*found, {"type": "message_stop"}]


def _deltas(block):
    for key in ("text", "thinking"):
        yield from ({"type": f"{key}_delta", key: piece} for piece in pieces(block.get(key, "")))
    if "signature" in block:
        yield {"type": "signature_delta", "signature": block["signature"]}
    if "input" in block:
        arguments = json.dumps(block["input"], separators=(",", ":")) if block["input"] else ""
        yield from ({"type": "input_json_delta", "partial_json": piece} for piece in ["", *pieces(arguments)])


def bedrock_answer(stream):
    wrapped = ({"bytes": base64.b64encode(json.dumps(event).encode()).decode()} for event in stream)
    return Answer([llm_bedrock.frame("chunk", event) for event in wrapped], headers=llm_bedrock.HEADERS)


def reply(*content, **fields):
    return written(WRITER, message(*content, **fields))


def by_hand(*content, **fields):
    body = message(*content, **fields)
    return lambda request: named_sse_answer(events(body)) if request.json.get("stream") else json_answer(body)
