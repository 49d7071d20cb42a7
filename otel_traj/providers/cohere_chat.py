"""Cohere's `/v2/chat`, whose messages are close to OpenAI's. A stream is first rebuilt as a plain body."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from otel_traj.document import Failure, Message, Other, Part, Reasoning, Text
from otel_traj.jsontext import as_text
from otel_traj.providers import openai_chat, usage
from otel_traj.providers.exchange import Reply, Request, read_settings
from otel_traj.providers.values import (
    already_read,
    count,
    items,
    joined,
    logprob,
    mapping,
    objects,
    other,
    text,
    token_ids,
)

_NOT_SETTINGS = frozenset({"model", "messages", "tools", "documents", "p", "k"})
_FAILED = ("ERROR", "TIMEOUT")


def is_request(body: Any) -> bool:
    return openai_chat.is_request(body) and bool(text(body.get("model")))


def read_request(body: Any) -> Request:
    """The documents to answer from are part of the prompt, so they become a system message."""
    body = mapping(body)
    messages = already_read(body.get("messages")) or read_messages(body.get("messages"))
    documents = [other("document", document) for document in items(body.get("documents"))]
    return Request(
        model=text(body.get("model")),
        messages=[Message("system", [*documents]), *messages] if documents else messages,
        tools=openai_chat.read_tools(body.get("tools")) or None,
        settings=read_settings(body | {"top_p": body.get("p"), "top_k": body.get("k")}, _NOT_SETTINGS),
        stream=body.get("stream") is True,
    )


def read_reply(body: Any) -> Reply:
    body = mapping(body)
    reason = text(body.get("finish_reason"))
    message = _read_message(mapping(body.get("message")) | {"role": "assistant"})
    answered = bool(reason or message.content or message.tool_calls)
    pieces = objects(body.get("logprobs"))
    return Reply(
        id=text(body.get("id")),
        choices=[message] if answered else [],
        finish_reasons=[reason] if answered else [],
        usage=usage.read_cohere_usage(body.get("usage")),
        completion_token_ids=token_ids([token for piece in pieces for token in items(piece.get("token_ids"))]),
        logprobs=[logprob(value) for piece in pieces for value in items(piece.get("logprobs"))] or None,
        error=Failure(reason, text(body.get("error"))) if reason in _FAILED or body.get("error") else None,
    )


def read_stream(events: Iterable[Any]) -> Reply:
    """The reply so far, from parsed events."""
    body: dict[str, Any] = {}
    # By the message's key, and then by the index of the part or the call.
    pieces: defaultdict[str, defaultdict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
    logprobs = []
    for event in map(mapping, events):
        delta = mapping(event.get("delta"))
        logprobs += objects(event.get("logprobs"))
        if event.get("type") == "message-start":
            body["id"] = event.get("id")
        elif event.get("type") == "message-end":
            body |= delta
        else:
            for key, value in mapping(delta.get("message")).items():
                pieces[key][count(event.get("index")) or 0].append(value)
    message = {
        "tool_plan": joined(text(piece) or "" for plan in pieces["tool_plan"].values() for piece in plan),
        "content": [_whole_part(objects(part)) for part in pieces["content"].values()],
        "tool_calls": [_whole_call(objects(call)) for call in pieces["tool_calls"].values()],
        "citations": [citation for citations in pieces["citations"].values() for citation in objects(citations)],
    }
    reply = read_reply(body | {"message": message, "logprobs": logprobs})
    reply.complete = any(reply.finish_reasons)
    return reply


def read_error(body: Any) -> Failure | None:
    return Failure(None, message) if (message := text(mapping(body).get("message"))) else None


def _whole_part(pieces: list[dict[str, Any]]) -> dict[str, Any]:
    kind = "thinking" if any(piece.get("thinking") for piece in pieces) else "text"
    return {"type": kind, kind: joined(text(piece.get(kind)) or "" for piece in pieces)}


def _whole_call(pieces: list[dict[str, Any]]) -> dict[str, Any]:
    first = pieces[0] if pieces else {}
    arguments = joined(text(mapping(piece.get("function")).get("arguments")) or "" for piece in pieces)
    return first | {"function": mapping(first.get("function")) | {"arguments": arguments}}


def read_messages(messages: Any) -> list[Message]:
    return [_read_message(message) for message in objects(messages)]


def _read_message(fields: dict[str, Any]) -> Message:
    message = openai_chat.read_message(fields)
    content = [_read_part(part) for part in message.content]
    if plan := text(fields.get("tool_plan")):
        content.insert(0, Reasoning(plan))
    if citations := fields.get("citations"):
        content.append(other("citations", citations))
    return replace(message, content=content)


def _read_part(part: Part) -> Part:
    """The parts that OpenAI's reader does not know. A tool returns its data as documents."""
    match part:
        case Other("thinking", {"thinking": str(words)}):
            return Reasoning(words)
        case Other("document", {"document": {"data": data, **rest} as document}):
            return Text(as_text(document if rest else data))
    return part
