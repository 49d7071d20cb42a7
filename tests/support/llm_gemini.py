"""Answers in Gemini's format."""

import json

from otel_traj.providers.gemini_writer import WRITER
from support.llm import Answer, json_answer, pieces, sse_answer, written

USAGE = {"promptTokenCount": 30, "cachedContentTokenCount": 20, "candidatesTokenCount": 5, "thoughtsTokenCount": 4}


def function_call(name, arguments=None, **fields):
    return {"functionCall": {"name": name, **({"args": arguments} if arguments else {})}, **fields}


def response(*parts, **fields):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "finishReason": "STOP", **fields}
    return {"candidates": [candidate], "usageMetadata": USAGE, "modelVersion": "scripted-1", "responseId": "r1"}


def chunks(body):
    (candidate,) = body["candidates"]
    parts = [piece for part in candidate["content"]["parts"] for piece in _pieces_of(part)]
    *first, last = [{"content": {"role": "model", "parts": [part]}} for part in parts]
    head = {**body, "usageMetadata": {"promptTokenCount": 30}}
    return [*({**head, "candidates": [each]} for each in first), {**body, "candidates": [{**candidate, **last}]}]


def _pieces_of(part):
    """The signature of a text arrives after it, in a part with no text."""
    if "text" not in part:
        return [part]
    kind = {"thought": True} if part.get("thought") else {}
    signature = [{**part, "text": ""}] if "thoughtSignature" in part else []
    return [{**kind, "text": piece} for piece in pieces(part["text"])] + signature


def array_answer(stream):
    items = [("," if index else "[") + json.dumps(chunk, indent=1) + "\r\n" for index, chunk in enumerate(stream)]
    return Answer([*(item.encode() for item in items), b"]"], headers={"content-type": "application/json"})


def reply(*parts, **fields):
    return written(WRITER, response(*parts, **fields))


def by_hand(*parts, **fields):
    body = response(*parts, **fields)

    def answer(request):
        if ":streamGenerateContent" not in request.path:
            return json_answer(body)
        return sse_answer(chunks(body)) if "alt=sse" in request.path else array_answer(chunks(body))

    return answer
