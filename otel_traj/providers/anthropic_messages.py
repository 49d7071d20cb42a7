"""Anthropic Messages, also as Vertex AI and Bedrock serve it. A stream is first rebuilt as a plain body."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from otel_traj.document import Failure, Media, Message, Part, Reasoning, Role, Text, ToolDefinition
from otel_traj.jsontext import as_text, parsed
from otel_traj.providers import usage
from otel_traj.providers.exchange import Reply, Request, read_settings
from otel_traj.providers.outlines import STREAM
from otel_traj.providers.values import (
    already_read,
    as_list,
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


def merge_events(events: Iterable[Any]) -> tuple[dict[str, Any], bool]:
    """The body, and whether `message_stop` was seen."""
    body: dict[str, Any] = {}
    usage: dict[str, Any] = {}
    opening: dict[str, Any] = {}
    closing: dict[str, Any] = {}
    blocks: defaultdict[int, _Block] = defaultdict(_Block)
    stopped = False
    for event in events:
        event = mapping(event)
        kind = event.get("type")
        if kind == "content_block_delta":
            blocks[count(event.get("index")) or 0].add(mapping(event.get("delta")))
        elif kind == "content_block_start":
            blocks[count(event.get("index")) or 0].fields = mapping(event.get("content_block"))
        elif kind == "message_start":
            body |= mapping(event.get("message"))
            # The output count that a stream opens with is a placeholder.
            opening = mapping(body.get("usage"))
            usage |= {key: None if key.startswith("output_tokens") else value for key, value in opening.items()}
        elif kind == "message_delta":
            body |= mapping(event.get("delta"))
            closing |= {key: value for key, value in mapping(event.get("usage")).items() if value is not None}
            if edits := event.get("context_management"):
                body["context_management"] = edits
        elif kind == "message_stop":
            stopped = True
        elif error := event.get("error"):
            body["error"] = error
    content = objects(body.get("content")) + [blocks[index].whole() for index in sorted(blocks)]
    usage |= closing
    # SDKs and frameworks differ in which of the two events they take a count from.
    differing = {key: opening.get(key) for key, value in usage.items() if opening.get(key) != value}
    layout = {"opening": differing, "closing": list(closing)}
    return {**body, "content": content, "usage": usage, STREAM: layout}, stopped


class _Block:
    def __init__(self) -> None:
        self.fields: dict[str, Any] = {}
        self.pieces: defaultdict[str, list[str]] = defaultdict(list)
        self.citations: list[Any] = []

    def add(self, delta: dict[str, Any]) -> None:
        for key, value in delta.items():
            if key == "citation":
                self.citations.append(value)
            elif key != "type" and isinstance(value, str):
                self.pieces[key].append(value)

    def whole(self) -> dict[str, Any]:
        block = dict(self.fields)
        for key, pieces in self.pieces.items():
            block[key] = joined([text(block.get(key)) or "", *pieces])
        # Arguments that were cut short stay the text that they are.
        if arguments := block.pop("partial_json", None):
            block["input"] = parsed(arguments)
        if self.citations:
            block["citations"] = items(block.get("citations")) + self.citations
        return block


_ROLES: dict[str | None, Role] = {"assistant": "assistant", "system": "system"}
_NOT_SETTINGS = frozenset({"model", "messages", "system", "tools", "thread"})
_TOOL_FIELDS = frozenset({"type", "name", "description", "input_schema"})


def is_request(body: Any) -> bool:
    body = mapping(body)
    return isinstance(body.get("messages"), list) and bool(text(body.get("model")) or body.get("anthropic_version"))


def read_request(body: Any) -> Request:
    body = mapping(body)
    system = read_content(body.get("system") or None)
    messages = already_read(body.get("messages")) or read_messages(body.get("messages"))
    return Request(
        model=text(body.get("model")),
        messages=[Message("system", system), *messages] if system else messages,
        tools=read_tools(body.get("tools")) or None,
        settings=read_settings(body, _NOT_SETTINGS),
        stream=body.get("stream") is True,
        previous_response_id=text(mapping(body.get("thread")).get("previous_message_id")),
        carried_over=["system", "tools"] if body.get("thread") else None,
    )


def read_reply(body: Any) -> Reply:
    body = mapping(body)
    reason = text(body.get("stop_reason"))
    message = _read_assistant(body.get("content"))
    if details := body.get("stop_details"):
        message.content.append(other("stop_details", details))
    answered = bool(reason or message.content or message.tool_calls)
    return Reply(
        id=text(body.get("id")),
        model=text(body.get("model")),
        choices=[message] if answered else [],
        finish_reasons=[reason] if answered else [],
        usage=read_usage(body.get("usage"), body),
        error=read_error(body),
        body=body,
    )


def read_stream(events: Iterable[Any]) -> Reply:
    """The reply so far, from parsed events."""
    body, stopped = merge_events(events)
    reply = read_reply(body)
    reply.complete = stopped or any(reply.finish_reasons)
    return reply


def read_error(body: Any) -> Failure | None:
    if not (error := mapping(body).get("error")):
        return None
    fields = mapping(error)
    return Failure(text(fields.get("type")), as_text(fields.get("message") or error))


read_usage = usage.read_anthropic_usage


def read_tools(tools: Any) -> list[ToolDefinition]:
    definitions = []
    for tool in objects(tools):
        given = text(tool.get("type"))
        kind = "function" if given is None or given == "custom" else given
        name, description = text(tool.get("name")) or kind, text(tool.get("description"))
        options = read_settings(tool, _TOOL_FIELDS)
        definitions.append(ToolDefinition(name, kind, description, tool.get("input_schema"), options))
    return definitions


def read_messages(messages: Any) -> list[Message]:
    return [read for message in objects(messages) for read in read_message(message)]


def read_message(message: dict[str, Any]) -> list[Message]:
    """A user's message becomes one for each tool result in it, and one for the rest."""
    role, content = _ROLES.get(text(message.get("role")), "user"), message.get("content")
    if isinstance(content, str) and content:
        return [Message(role, [Text(content)])]
    if role == "assistant":
        return [_read_assistant(content)]
    messages: list[Message] = []
    for block in as_list(content):
        if mapping(block).get("type") == "tool_result":
            failed = block.get("is_error") is True or block.get("status") == "failed"
            messages.append(tool_result(block.get("tool_use_id"), _result(block.get("content")), failed=failed))
        elif messages and messages[-1].role == role:
            messages[-1].content.extend(_read_block(block))
        else:
            messages.append(Message(role, _read_block(block)))
    return messages or [Message(role, [])]


def read_content(content: Any) -> list[Part]:
    return [part for block in as_list(content) for part in _read_block(block)]


def _result(content: Any) -> list[Part]:
    # Vendors' copies hold the tool's own JSON where the API wants blocks.
    is_blocks = all(isinstance(block, dict) and "type" in block for block in as_list(content))
    return read_content(content) if is_blocks else [Text(as_text(content))]


def _read_assistant(content: Any) -> Message:
    message = Message("assistant", [])
    for block in as_list(content):
        if mapping(block).get("type") == "tool_use":
            call = tool_call(block.get("id"), block.get("name"), block.get("input", {}), block.get("toolset_name"))
            message.tool_calls.append(call)
        else:
            message.content.extend(_read_block(block))
    return message


def _read_block(block: Any) -> list[Part]:
    if not isinstance(block, dict):
        return [Text(words)] if (words := as_text(block)) else []
    kind = text(block.get("type")) or "text"
    if kind == "text" and isinstance(block.get("text"), str):
        parts: list[Part] = [Text(block["text"])] if block["text"] else []
        return [*parts, other("citations", citations)] if (citations := block.get("citations")) else parts
    if kind in ("thinking", "redacted_thinking"):
        thinking, signature = text(block.get("thinking")), text(block.get("signature")) or text(block.get("data"))
        return [Reasoning(thinking or "", signature)] if thinking or signature else []
    if kind in ("image", "document") and (media := _read_source(kind, mapping(block.get("source")))):
        notes = {key: block[key] for key in ("title", "context") if block.get(key)}
        return [media, other("document_notes", notes)] if notes else [media]
    return [other(kind, block)]


def _read_source(modality: str, source: dict[str, Any]) -> Media | None:
    mime_type = text(source.get("media_type"))
    if source.get("type") == "base64" and (data := text(source.get("data"))):
        return Media.from_base64(modality, mime_type, data)
    if url := text(source.get("url")):
        return Media.from_uri(modality, mime_type, url)
    if file_id := text(source.get("file_id")):
        return Media(modality, mime_type, file_id=file_id)
    return None
