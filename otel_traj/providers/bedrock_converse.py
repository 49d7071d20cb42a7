"""Amazon Bedrock's Converse and ConverseStream. A stream is first rebuilt as a plain body."""

import base64
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from otel_traj.document import Failure, Media, Message, Part, Reasoning, Role, Text, ToolDefinition
from otel_traj.jsontext import as_text, parsed
from otel_traj.providers import usage
from otel_traj.providers.exchange import Reply, Request, read_settings
from otel_traj.providers.values import (
    already_read,
    count,
    joined,
    mapping,
    objects,
    other,
    text,
    tool_call,
    tool_result,
)

MEDIA = ("image", "audio", "video", "document")

_ROLES: dict[str | None, Role] = {"assistant": "assistant", "system": "system"}
_NOT_SETTINGS = frozenset({"messages", "system", "toolConfig", "inferenceConfig", "promptVariables"})
_USUAL_NAMES = {"maxTokens": "max_tokens", "topP": "top_p", "stopSequences": "stop_sequences"}


def is_request(body: Any) -> bool:
    """A stored prompt needs no messages."""
    return isinstance(body, dict) and (isinstance(body.get("messages"), list) or "promptVariables" in body)


def read_request(body: Any) -> Request:
    body = mapping(body)
    system, messages = (
        read_content(body.get("system")),
        already_read(body.get("messages")) or read_messages(body.get("messages")),
    )
    if variables := body.get("promptVariables"):
        messages.insert(0, Message("user", [other("prompt_variables", variables)]))
    tools = mapping(body.get("toolConfig"))
    sampling = {_USUAL_NAMES.get(key, key): value for key, value in mapping(body.get("inferenceConfig")).items()}
    return Request(
        messages=[Message("system", system), *messages] if system else messages,
        tools=_read_tools(tools.get("tools")) or None,
        settings=read_settings(body | sampling | {"tool_choice": tools.get("toolChoice")}, _NOT_SETTINGS),
        partial="promptVariables" in body,
    )


def read_reply(body: Any) -> Reply:
    body = mapping(body)
    reason = text(body.get("stopReason"))
    message = _read_assistant(mapping(mapping(body.get("output")).get("message")).get("content"))
    answered = bool(reason or message.content or message.tool_calls)
    return Reply(
        # A prompt router says which model it chose.
        model=text(mapping(mapping(body.get("trace")).get("promptRouter")).get("invokedModelId")),
        choices=[message] if answered else [],
        finish_reasons=[reason] if answered else [],
        usage=usage.read_converse_usage(body.get("usage"), body),
    )


def read_stream(events: Iterable[tuple[str, dict[str, Any]]]) -> Reply:
    """The reply so far, from each event's type and JSON."""
    body: dict[str, Any] = {}
    blocks: defaultdict[int, list[dict[str, Any]]] = defaultdict(list)
    error = None
    for kind, event in events:
        if kind in ("contentBlockStart", "contentBlockDelta"):
            blocks[count(event.get("contentBlockIndex")) or 0].append(mapping(event.get("start") or event.get("delta")))
        elif kind == "error":
            error = Failure(text(event.get("type")), text(event.get("message")))
        else:
            body |= event
    content = [block for index in sorted(blocks) for block in _whole_blocks(blocks[index])]
    reply = read_reply(body | {"output": {"message": {"content": content}}})
    reply.error, reply.complete = error, any(reply.finish_reasons)
    return reply


def read_error(body: Any) -> Failure | None:
    """The kind of error is in a header."""
    message = text(mapping(body).get("message")) or text(mapping(body).get("Message"))
    return Failure(None, message) if message else None


def _whole_blocks(pieces: list[dict[str, Any]]) -> Iterable[dict[str, Any]]:
    by_kind: defaultdict[str, list[Any]] = defaultdict(list)
    for piece in pieces:
        for kind, value in piece.items():
            by_kind[kind].append(value)
    citations = by_kind.pop("citation", None)
    for kind, values in by_kind.items():
        parts = objects(values)
        fields = {key: value for part in parts for key, value in part.items()}
        if kind == "text":
            words = {"text": joined(text(value) or "" for value in values)}
            yield {"citationsContent": {"content": [words], "citations": citations}} if citations else words
        elif kind == "toolUse":
            # Arguments that were cut short stay the text that they are.
            yield {kind: fields | {"input": parsed(_joined(parts, "input") or "{}")}}
        elif kind == "toolResult":
            yield {
                kind: fields | {"content": [block for value in values if isinstance(value, list) for block in value]}
            }
        elif kind == "reasoningContent":
            thought = {key: _joined(parts, key) for key in ("text", "signature")}
            yield {kind: {"reasoningText": thought, "redactedContent": _joined_bytes(parts, "redactedContent")}}
        elif kind in MEDIA:
            data = _joined_bytes([mapping(part.get("source")) for part in parts], "bytes")
            yield {kind: fields | {"source": {"bytes": data}} if data else fields}
        else:
            yield {kind: fields or values}


def _joined(parts: list[dict[str, Any]], key: str) -> str:
    return joined(text(part.get(key)) or "" for part in parts)


def _joined_bytes(parts: list[dict[str, Any]], key: str) -> str:
    """Each piece is base64 of its own, with its own padding."""
    with suppress(ValueError):
        return base64.b64encode(b"".join(base64.b64decode(text(part.get(key)) or "") for part in parts)).decode()
    return _joined(parts, key)


def _read_tools(tools: Any) -> list[ToolDefinition]:
    definitions = []
    for tool in objects(tools):
        if spec := mapping(tool.get("toolSpec")):
            schema = mapping(spec.get("inputSchema")).get("json")
            options = read_settings(spec, ("name", "description", "inputSchema"))
            name, description = text(spec.get("name")) or "", text(spec.get("description"))
            definitions.append(ToolDefinition(name, "function", description, schema, options))
        elif own := text(mapping(tool.get("systemTool")).get("name")):
            definitions.append(ToolDefinition(own, "system_tool"))
    return definitions


def read_messages(messages: Any) -> list[Message]:
    return [read for message in objects(messages) for read in read_message(message)]


def read_message(message: dict[str, Any]) -> list[Message]:
    """A user's message becomes one for each tool result in it, and one for the rest."""
    role = _ROLES.get(text(message.get("role")), "user")
    if role == "assistant":
        return [_read_assistant(message.get("content"))]
    messages: list[Message] = []
    for block in objects(message.get("content")):
        if result := mapping(block.get("toolResult")):
            failed = result.get("status") == "error"
            messages.append(tool_result(result.get("toolUseId"), read_content(result.get("content")), failed=failed))
        elif messages and messages[-1].role == role:
            messages[-1].content.extend(_read_block(block))
        elif parts := _read_block(block):
            messages.append(Message(role, parts))
    return messages or [Message(role, [])]


def read_content(blocks: Any) -> list[Part]:
    return [part for block in objects(blocks) for part in _read_block(block)]


def _read_assistant(blocks: Any) -> Message:
    message = Message("assistant", [])
    for block in objects(blocks):
        use = mapping(block.get("toolUse"))
        if use and use.get("type") != "server_tool_use":
            message.tool_calls.append(tool_call(use.get("toolUseId"), use.get("name"), use.get("input", {})))
        else:
            message.content.extend(_read_block(block))
    return message


def _read_block(block: dict[str, Any]) -> list[Part]:
    kind = "text" if "text" in block else next(iter(block), "cachePoint")
    value = block.get(kind)
    fields = mapping(value)
    match kind:
        case "cachePoint":
            return []
        case "text" | "json":
            return [Text(said)] if (value is not None or kind == "json") and (said := as_text(value)) else []
        case "guardContent" if "text" in fields:
            return _read_block({"text": mapping(fields["text"]).get("text")})
        case "guardContent":
            return _read_media("image", mapping(fields.get("image")))
        case "reasoningContent":
            thought = mapping(fields.get("reasoningText"))
            signature = text(thought.get("signature")) or text(fields.get("redactedContent"))
            return [Reasoning(text(thought.get("text")) or "", signature)] if signature or thought.get("text") else []
        case "citationsContent":
            cited = [Text(words) for each in objects(fields.get("content")) if (words := text(each.get("text")))]
            return [*cited, other("citations", citations)] if (citations := fields.get("citations")) else [*cited]
        case "searchResult":
            return [other("search_result", value)]
        case "toolUse":
            return [other("server_tool_use", value)]
        case "toolResult":
            return [other("server_tool_result", {key: fields.get(key) for key in ("toolUseId", "content", "status")})]
    return _read_media(kind, fields) if kind in MEDIA else [other(kind, value)]


def _read_media(modality: str, fields: dict[str, Any]) -> list[Part]:
    source, encoding = mapping(fields.get("source")), text(fields.get("format"))
    family = "application" if encoding == "pdf" else None if modality == "document" else modality
    mime_type = family and encoding and f"{family}/{encoding}"
    # Strands writes `location`.
    uri = text(mapping(source.get("s3Location") or source.get("location")).get("uri"))
    if data := text(source.get("bytes")):
        media = Media.from_base64(modality, mime_type, data)
    elif "text" in source or "content" in source:
        return [other(modality, fields)]
    else:
        media = Media(modality, mime_type, uri=uri)
    notes = {key: fields[key] for key in ("name", "context") if fields.get(key)}
    return [media, other("document_notes", notes)] if notes else [media]
