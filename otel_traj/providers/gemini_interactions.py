"""Gemini's Interactions API, whose history is a list of steps. A stream is first rebuilt as a plain body."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from otel_traj.document import Failure, Media, Message, Part, Reasoning, Role, Text, ToolDefinition
from otel_traj.jsontext import as_text, parsed
from otel_traj.providers import gemini, usage
from otel_traj.providers.exchange import Reply, Request, read_settings
from otel_traj.providers.values import (
    already_read,
    count,
    items,
    joined,
    mapping,
    objects,
    other,
    text,
    tool_call,
    tool_result,
)

_NOT_SETTINGS = frozenset(
    {"model", "input", "system_instruction", "tools", "generation_config", "previous_interaction_id"}
)
_TOOL_FIELDS = frozenset({"type", "name", "description", "parameters"})
_MEDIA = ("image", "audio", "video", "document")
_ROLES: dict[str | None, Role] = {"user_input": "user", "system_input": "system"}
_PENDING = ("queued", "in_progress")
# A reply has a status and no finish reason.
_REASONS = {"requires_action": "tool_calls", "incomplete": "max_tokens", "requires_continuation": "pause_turn"}


def is_request(body: Any) -> bool:
    body = mapping(body)
    has_input = "input" in body or "continuation_token" in body
    return has_input and bool(text(body.get("model")) or text(body.get("agent")))


def read_request(body: Any) -> Request:
    """One of Google's own agents stands in the place of the model. `generation_config` is spread over the settings."""
    body = mapping(body)
    system, messages = (
        text(body.get("system_instruction")),
        already_read(body.get("input")) or read_messages(body.get("input")),
    )
    # Without a stored interaction, the input is sent again and the token stands for the reply so far.
    if (token := text(body.get("continuation_token"))) and not body.get("previous_interaction_id"):
        messages.append(Message("assistant", [_continuation(token)]))
    return Request(
        model=text(body.get("model")) or text(body.get("agent")),
        messages=[Message("system", [Text(system)]), *messages] if system else messages,
        tools=[_read_tool(tool) for tool in objects(body.get("tools"))] or None,
        settings=read_settings(body | mapping(body.get("generation_config")), _NOT_SETTINGS),
        stream=body.get("stream") is True,
        previous_response_id=text(body.get("previous_interaction_id")),
        # A step stays in the stored history, and the instruction beside the steps does not.
        carried_over=["system"] if not system and messages and messages[0].role == "system" else [],
        partial=bool(body.get("cached_content")),
    )


def read_reply(body: Any) -> Reply:
    body = mapping(body)
    status, steps = text(body.get("status")), objects(body.get("steps"))
    # The steps may begin with the input.
    while steps and steps[0].get("type") in ("user_input", "system_input", "function_result"):
        steps.pop(0)
    message = Message("assistant", [])
    for step in steps:
        _add_step(message, step)
    if status == "requires_continuation" and (token := text(body.get("continuation_token"))):
        message.content.append(_continuation(token))
    reason = None if status in _PENDING else _REASONS.get(status or "", status)
    if reason == "completed" and message.tool_calls:
        reason = "tool_calls"
    error = read_error(body)
    if error is None and status == "failed":
        reported = [*objects(body.get("errors")), *(step["error"] for step in steps if step.get("error"))]
        error = read_error({"error": reported[0]}) if reported else Failure("failed", None)
    answered = bool((reason and not error) or message.content or message.tool_calls)
    return Reply(
        id=text(body.get("id")),
        model=text(body.get("model")),
        choices=[message] if answered else [],
        finish_reasons=[reason] if answered else [],
        usage=usage.read_interactions_usage(body.get("usage"), body),
        pending=status in _PENDING,
        error=error,
    )


def read_stream(events: Iterable[Any]) -> Reply:
    """The reply so far, from parsed events."""
    body: dict[str, Any] = {}
    started: dict[int, dict[str, Any]] = {}
    deltas: defaultdict[int, list[dict[str, Any]]] = defaultdict(list)
    for event in map(mapping, events):
        kind, index = event.get("event_type"), count(event.get("index")) or 0
        if kind == "step.start":
            started[index] = mapping(event.get("step"))
        elif kind == "step.delta":
            deltas[index].append(mapping(event.get("delta")))
        used = event.get("usage") or mapping(event.get("metadata")).get("total_usage")
        news = {key: event.get(key) for key in ("status", "error", "continuation_token")} | {"usage": used}
        body |= {key: value for key, value in (*news.items(), *mapping(event.get("interaction")).items()) if value}
    steps = [_whole_step(started.get(index, {}), deltas[index]) for index in sorted(started.keys() | deltas.keys())]
    reply = read_reply(body | {"steps": steps} if steps else body)
    reply.complete, reply.pending = not reply.pending and "status" in body, False
    return reply


def read_error(body: Any) -> Failure | None:
    failure = gemini.read_error(body)
    code = text(mapping(mapping(body).get("error")).get("code"))
    return failure and Failure(failure.type or code, failure.message)


def _continuation(token: str) -> Part:
    """The token is long and opaque, and its hash is enough to join a request to the reply that it continues."""
    return other("continuation", {"id": hashlib.sha256(token.encode(errors="replace")).hexdigest()[:32]})


def _whole_step(start: dict[str, Any], deltas: list[dict[str, Any]]) -> dict[str, Any]:
    step = {"type": "model_output"} | start
    content, summary, arguments = objects(step.get("content")), objects(step.get("summary")), []
    for delta in deltas:
        match delta.get("type"):
            case "text" | "image" | "audio" | "video" | "document":
                content.append(delta)
            case "text_annotation_delta" | "image_annotation_delta":
                content.append({"type": "text", "text": "", "annotations": delta.get("annotations")})
            case "thought_summary":
                summary += objects(delta.get("content"))
            case "arguments_delta":
                arguments.append(text(delta.get("arguments")) or "")
            case _:
                step |= {key: value for key, value in delta.items() if key != "type"}
    # Arguments that were cut short stay the text that they are.
    found = {"content": content, "summary": summary, "arguments": any(arguments) and parsed(joined(arguments))}
    return step | {key: value for key, value in found.items() if value}


def _read_tool(tool: dict[str, Any]) -> ToolDefinition:
    kind = text(tool.get("type")) or "function"
    name, description = text(tool.get("name")) or kind, text(tool.get("description"))
    return ToolDefinition(name, kind, description, tool.get("parameters"), read_settings(tool, _TOOL_FIELDS))


def read_messages(given: Any) -> list[Message]:
    """From text, the content of one message, or steps. The model's steps in a row are one message."""
    if isinstance(given, str):
        return [Message("user", [Text(given)])]
    messages: list[Message] = []
    kind = None
    for step in objects(given):
        before, kind = kind, text(step.get("type"))
        if kind in _ROLES:
            messages.append(Message(_ROLES[kind], _read_content(step.get("content"))))
        elif kind in ("text", *_MEDIA):
            if before not in ("text", *_MEDIA):
                messages.append(Message("user", []))
            messages[-1].content.extend(_read_content(step))
        elif kind == "function_result":
            result, failed = _read_result(step.get("result")), step.get("is_error") is True
            messages.append(tool_result(step.get("call_id"), result, failed=failed, name=step.get("name")))
        else:
            if not messages or messages[-1].role != "assistant":
                messages.append(Message("assistant", []))
            _add_step(messages[-1], step)
    return messages


def take_group(steps: Iterator[Any]) -> bool:
    """Takes steps up to one that is a message by itself."""
    return any(text(mapping(step).get("type")) in (*_ROLES, "function_result") for step in steps)


def _add_step(message: Message, step: dict[str, Any]) -> None:
    match kind := text(step.get("type")) or "unknown":
        case "model_output":
            message.content.extend(_read_content(step.get("content")))
        case "thought":
            words = joined(text(part.get("text")) or "" for part in objects(step.get("summary")))
            if (signature := text(step.get("signature"))) or words:
                message.content.append(Reasoning(words, signature))
        case "function_call":
            message.tool_calls.append(tool_call(step.get("id"), step.get("name"), step.get("arguments") or {}))
        case _:
            message.content.append(other(kind, step))


def _read_result(result: Any) -> list[Part]:
    is_content = items(result) and all(mapping(part).get("type") in ("text", *_MEDIA) for part in result)
    return _read_content(result) if is_content else [] if result is None else [Text(as_text(result))]


def _read_content(content: Any) -> list[Part]:
    """Texts in a row are one, as a stream's pieces are. Annotations follow all of it."""
    if isinstance(content, str):
        return [Text(content)]
    parts: list[Part] = []
    pieces: list[str] = []
    annotations: list[Any] = []
    for part in objects(content):
        kind = text(part.get("type")) or "text"
        annotations += items(part.get("annotations"))
        if kind == "text":
            pieces.append(text(part.get("text")) or "")
            continue
        parts += [*_as_text(pieces), _read_media(kind, part)]
        pieces = []
    parts += _as_text(pieces)
    return [*parts, other("annotations", annotations)] if annotations else parts


def _as_text(pieces: list[str]) -> list[Part]:
    return [Text(joined(pieces))] if any(pieces) else []


def _read_media(kind: str, part: dict[str, Any]) -> Part:
    mime_type = text(part.get("mime_type"))
    if kind in _MEDIA and (data := text(part.get("data"))):
        return Media.from_base64(kind, mime_type, data)
    if kind in _MEDIA and (uri := text(part.get("uri"))):
        return Media.from_uri(kind, mime_type, uri)
    return other(kind, part)
