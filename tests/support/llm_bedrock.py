"""Bedrock's Converse replies, plain and as the event stream of ConverseStream."""

import json
import struct
import zlib

from support.llm import Answer, json_answer, pieces

USAGE = {"inputTokens": 7, "cacheReadInputTokens": 20, "cacheWriteInputTokens": 3, "outputTokens": 9, "totalTokens": 39}
HEADERS = {"content-type": "application/vnd.amazon.eventstream"}


def frame(kind, event, *, message_type="event"):
    named = {f":{message_type}-type": kind, ":content-type": "application/json", ":message-type": message_type}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    payload = json.dumps(event).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    checked = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return checked + struct.pack(">I", zlib.crc32(checked))


def tool_use(call_id, name, arguments):
    return {"toolUse": {"toolUseId": call_id, "name": name, "input": arguments}}


def body(*content, **fields):
    return {
        "output": {"message": {"role": "assistant", "content": list(content)}},
        "stopReason": "tool_use" if any("toolUse" in block for block in content) else "end_turn",
        "usage": USAGE,
        "metrics": {"latencyMs": 1},
        **fields,
    }


def frames(whole):
    yield frame("messageStart", {"role": "assistant"})
    for index, block in enumerate(whole["output"]["message"]["content"]):
        at = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            yield frame("contentBlockStart", at | {"start": {"toolUse": {k: use[k] for k in ("toolUseId", "name")}}})
            deltas = [{"toolUse": {"input": piece}} for piece in pieces(json.dumps(use["input"])) if use["input"]]
        elif "reasoningContent" in block:
            thought = block["reasoningContent"]["reasoningText"]
            deltas = [{"reasoningContent": {key: piece}} for key in thought for piece in pieces(thought[key], 8)]
        else:
            deltas = [{"text": piece} for piece in pieces(block["text"])]
        yield from (frame("contentBlockDelta", at | {"delta": delta}) for delta in deltas)
        yield frame("contentBlockStop", at)
    yield frame("messageStop", {"stopReason": whole["stopReason"]})
    yield frame("metadata", {key: value for key, value in whole.items() if key not in ("output", "stopReason")})


def reply(*content, **fields):
    whole = body(*content, **fields)
    stream = Answer(list(frames(whole)), headers=HEADERS)
    return lambda request: stream if request.path.endswith("-stream") else json_answer(whole)
