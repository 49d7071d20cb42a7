"""Writes a reply as Anthropic Messages."""

from collections.abc import Iterator

from otel_traj.document import Failure, Message, Other, Reasoning, Text
from otel_traj.jsontext import as_text, parsed
from otel_traj.providers import anthropic_messages
from otel_traj.providers.exchange import Reply, Request, Usage
from otel_traj.providers.outlines import STREAM
from otel_traj.providers.values import items, mapping, objects
from otel_traj.providers.writing import Object, Writer, known, made_up_id, pieces, with_reasons, without

_STOP_REASONS = {"tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
# The fields that a stream sends only at its end.
_CLOSING = ("stop_reason", "stop_sequence", "stop_details", "container")
# A block's keys whose text comes in deltas.
_TEXTS = {"text": ("text",), "thinking": ("thinking", "signature"), "compaction": ("content",)}


def write_body(reply: Reply, request: Request) -> Object:
    message, reason = next(iter(with_reasons(reply)), (Message("assistant", []), None))
    details = [part.value for part in message.content if isinstance(part, Other) and part.kind == "stop_details"]
    calls = [
        known(
            type="tool_use",
            id=call.id or made_up_id("toolu_", reply, index),
            name=call.function.name,
            input=parsed(call.function.arguments or "{}"),
            toolset_name=call.function.namespace,
        )
        for index, call in enumerate(message.tool_calls)
    ]
    return {
        "id": reply.id or made_up_id("msg_", reply),
        "type": "message",
        "role": "assistant",
        "model": reply.model or request.model or "",
        "content": _blocks(message) + calls,
        "stop_reason": _STOP_REASONS.get(reason or "", reason),
        "stop_sequence": None,
        "usage": _usage(reply.usage),
        **known(stop_details=details[0] if details else None),
    }


def _blocks(message: Message) -> list[Object]:
    blocks: list[Object] = []
    for part in message.content:
        if isinstance(part, Text):
            blocks.append({"type": "text", "text": part.text})
        elif isinstance(part, Reasoning):
            # A message does not tell redacted thinking from thinking that is only not shown, which is more common.
            blocks.append({"type": "thinking", "thinking": part.text, "signature": part.signature or ""})
        elif isinstance(part, Other) and part.kind == "citations" and blocks:
            blocks[-1]["citations"] = part.value
        elif isinstance(part, Other) and mapping(part.value).get("type") == part.kind:
            blocks.append(part.value)
    return blocks


def _usage(usage: Usage) -> Object:
    cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
    return known(
        input_tokens=max((usage.input_tokens or 0) - cached, 0),
        cache_creation_input_tokens=usage.cache_write_tokens,
        cache_read_input_tokens=usage.cache_read_tokens,
        output_tokens=usage.output_tokens or 0,
        output_tokens_details=known(thinking_tokens=usage.reasoning_tokens) or None,
        service_tier=usage.billing and usage.billing.service_tier,
    )


def write_events(body: Object, _: Request, complete: bool) -> Iterator[Object]:
    layout, usage = mapping(body.get(STREAM)), mapping(body.get("usage"))
    closing = {key: body[key] for key in _CLOSING if key in body}
    opening: Object = without(body, "error", "context_management", STREAM) | dict.fromkeys(closing) | {"content": []}
    if body.get("id") or body.get("content"):
        opening_usage = usage | mapping(layout.get("opening", {"output_tokens": 1}))
        yield {"type": "message_start", "message": opening | {"usage": opening_usage}}
    for index, block in enumerate(objects(body.get("content"))):
        yield from (event | {"index": index} for event in _block_events(block))
    if body.get("error"):
        yield {"type": "error", "error": body["error"]}
    elif complete:
        repeated = {key: value for key, value in usage.items() if key in items(layout.get("closing", list(usage)))}
        more = known(context_management=body.get("context_management"))
        yield {"type": "message_delta", "delta": closing, "usage": repeated, **more}
        yield {"type": "message_stop"}


def _block_events(block: Object) -> Iterator[Object]:
    kind = as_text(block.get("type"))
    empty: Object = {key: "" for key in _TEXTS.get(kind, ()) if isinstance(block.get(key), str)}
    deltas: list[Object] = []
    for key in empty:
        # SDKs append the deltas of a text or a thought. Any other delta replaces its field, so it is sent whole.
        if key == kind:
            deltas += [{"type": f"{key}_delta", key: piece} for piece in pieces(block[key])]
        elif block[key]:
            deltas.append({"type": f"{kind if kind == 'compaction' else key}_delta", key: block[key]})
    if kind == "text" and block.get("citations"):
        empty["citations"] = []
        deltas[:0] = [{"type": "citations_delta", "citation": each} for each in items(block["citations"])]
    if kind.endswith("tool_use") and "input" in block:
        empty["input"] = {}
        arguments = as_text(block["input"]) if block["input"] else ""
        deltas += [{"type": "input_json_delta", "partial_json": piece} for piece in ("", *pieces(arguments))]
    yield {"type": "content_block_start", "content_block": block | empty}
    yield from ({"type": "content_block_delta", "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop"}


def write_error(failure: Failure, status: int | None) -> Object:
    kind = _ERROR_TYPES.get(status or 500, "invalid_request_error" if (status or 500) < 500 else "api_error")
    return {"type": "error", "error": {"type": failure.type or kind, "message": failure.message or ""}}


WRITER = Writer(anthropic_messages.read_reply, write_body, write_events, write_error, names_events=True)
