"""Gemini's generateContent, on the Gemini API and Vertex AI. Keys may be in camelCase or snake_case."""

from collections.abc import Iterable, Iterator
from typing import Any

from otel_traj.document import Failure, Media, Message, Part, Reasoning, Role, Text, ToolDefinition
from otel_traj.jsontext import as_text
from otel_traj.providers import usage
from otel_traj.providers.exchange import Reply, Request, read_settings
from otel_traj.providers.gemini_chunks import fields_of, merge_chunks, whole_parts
from otel_traj.providers.values import (
    already_read,
    count,
    items,
    logprob,
    mapping,
    objects,
    other,
    text,
    tool_call,
    tool_result,
)

_ROLES: dict[str | None, Role] = {"model": "assistant", "assistant": "assistant", "system": "system"}
_NOT_SETTINGS = frozenset({"model", "contents", "system_instruction", "tools", "generation_config"})
_TOOL_FIELDS = frozenset({"name", "description", "parameters", "parameters_json_schema"})
# In the GenAI conventions `tool_call` means a tool of the agent's.
_KINDS = {"tool_call": "server_tool_call", "tool_response": "server_tool_response"}
_SOURCES = ("grounding_metadata", "citation_metadata", "url_context_metadata")
_STANDARD_BASE64 = str.maketrans("-_", "+/")


def is_request(body: Any) -> bool:
    return isinstance(mapping(body).get("contents"), list | dict)


def read_request(body: Any) -> Request:
    """The model, and whether the reply is streamed, are in the path. `generationConfig` is spread over the settings."""
    body = fields_of(body)
    system = [part for message in read_messages(body.get("system_instruction")) for part in message.content]
    messages = already_read(body.get("contents")) or read_messages(body.get("contents"))
    return Request(
        model=text(body.get("model")),
        messages=[Message("system", system), *messages] if system else messages,
        tools=read_tools(body.get("tools")) or None,
        settings=read_settings({**body, **fields_of(body.get("generation_config"))}, _NOT_SETTINGS),
        partial=bool(body.get("cached_content")),
    )


def read_reply(given: Any) -> Reply:
    body = fields_of(given)
    candidates = [fields_of(candidate) for candidate in objects(body.get("candidates"))]
    candidates.sort(key=lambda candidate: count(candidate.get("index")) or 0)
    if not candidates and (blocked := fields_of(body.get("prompt_feedback")).get("block_reason")):
        candidates = [{"finish_reason": blocked}]
    choices = [_read_candidate(candidate) for candidate in candidates]
    chosen = objects(fields_of(candidates[0].get("logprobs_result")).get("chosen_candidates")) if candidates else []
    return Reply(
        id=text(body.get("response_id")),
        model=text(body.get("model_version")),
        choices=choices,
        finish_reasons=list(map(_finish_reason, candidates, choices)),
        usage=read_usage(body.get("usage_metadata"), body),
        # Protobuf's JSON leaves a zero out.
        logprobs=[logprob(fields_of(token).get("log_probability", 0)) for token in chosen] or None,
        error=read_error(body),
        body=mapping(given),
    )


def read_stream(chunks: Iterable[Any]) -> Reply:
    """The reply so far, from parsed chunks."""
    reply = read_reply(merge_chunks(chunks))
    reply.complete = bool(reply.choices) and all(reply.finish_reasons)
    return reply


def read_error(body: Any) -> Failure | None:
    """A refused stream has its error inside an array."""
    error = next((item["error"] for item in objects(body) if item.get("error")), None)
    fields = mapping(error)
    return Failure(text(fields.get("status")), as_text(fields.get("message") or error)) if error else None


read_usage = usage.read_gemini_usage


def read_tools(tools: Any) -> list[ToolDefinition]:
    definitions: list[ToolDefinition] = []
    for tool in objects(tools):
        for kind, value in fields_of(tool).items():
            if kind == "function_declarations":
                definitions += [_read_function(fields_of(function)) for function in objects(value)]
            else:
                options = fields_of(value) if isinstance(value, dict) else {kind: value}
                definitions.append(ToolDefinition(kind, kind, options=read_settings(options, ())))
    return definitions


def read_messages(contents: Any) -> list[Message]:
    """Model contents in a row are one message: a client's history holds one for each chunk of a streamed reply."""
    turns: list[tuple[Role, list[Any]]] = []
    for content in _as_list(contents):
        fields = mapping(content)
        role = _ROLES.get(text(fields.get("role")), "user")
        parts = _as_list(fields.get("parts") if "parts" in fields or "role" in fields else content)
        if role == "assistant" and turns and turns[-1][0] == role:
            turns[-1][1].extend(parts)
        else:
            turns.append((role, list(parts)))
    return [message for role, parts in turns for message in _read_turn(role, parts)]


def take_group(contents: Iterator[Any]) -> bool:
    """Takes the model's contents, and the one after them."""
    return any(_ROLES.get(text(mapping(content).get("role"))) != "assistant" for content in contents)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _read_function(function: dict[str, Any]) -> ToolDefinition:
    parameters = function.get("parameters_json_schema", function.get("parameters"))
    name, description = text(function.get("name")) or "function", text(function.get("description"))
    return ToolDefinition(name, "function", description, parameters, read_settings(function, _TOOL_FIELDS))


def _read_turn(role: Role, given: list[Any]) -> list[Message]:
    parts = [fields_of(part) if isinstance(part, dict) else {"text": as_text(part)} for part in given]
    if role == "assistant":
        parts = whole_parts(parts)
    messages: list[Message] = []
    for part in parts:
        if "function_response" in part:
            messages.append(_read_result(fields_of(part["function_response"])))
            continue
        if not messages or messages[-1].role != role:
            messages.append(Message(role, []))
        _add_part(messages[-1], part)
    return messages or [Message(role, [])]


def _read_candidate(candidate: dict[str, Any]) -> Message:
    message = Message("assistant", [])
    for part in whole_parts([fields_of(part) for part in objects(mapping(candidate.get("content")).get("parts"))]):
        _add_part(message, part)
    message.content.extend(other(key, candidate[key]) for key in _SOURCES if candidate.get(key))
    return message


def _add_part(message: Message, part: dict[str, Any]) -> None:
    words, signature = text(part.get("text")), text(part.get("thought_signature"))
    signature = signature and signature.translate(_STANDARD_BASE64)
    if words and part.get("thought"):
        message.content.append(Reasoning(words, signature))
        return
    if signature:
        message.content.append(Reasoning("", signature))
    if words:
        message.content.append(Text(words))
    elif "function_call" in part and message.role == "assistant":
        call = mapping(part["function_call"])
        message.tool_calls.append(tool_call(call.get("id"), call.get("name"), call.get("args") or {}))
    elif media := _read_media(part):
        message.content.append(media)
    elif kind := next((key for key in part if key not in ("text", "thought", "thought_signature")), None):
        message.content.append(other(_KINDS.get(kind, kind), fields_of(part[kind]) or {kind: part[kind]}))


def _read_result(result: dict[str, Any]) -> Message:
    response = result.get("response")
    content: list[Part] = [] if response is None else [Text(as_text(response))]
    content += [media for part in items(result.get("parts")) if (media := _read_media(fields_of(part)))]
    failed = bool(mapping(response).get("error"))
    return tool_result(result.get("id"), content, failed=failed, name=result.get("name"))


def _read_media(part: dict[str, Any]) -> Media | None:
    source = fields_of(part.get("inline_data") or part.get("file_data"))
    mime_type = text(source.get("mime_type"))
    family = (mime_type or "").partition("/")[0]
    modality = family if family in ("image", "audio", "video") else "document" if mime_type else "file"
    # The client sends back in URL-safe base64 what the server sent in the standard one.
    if data := text(source.get("data")):
        return Media.from_base64(modality, mime_type, data.translate(_STANDARD_BASE64))
    return Media.from_uri(modality, mime_type, uri) if (uri := text(source.get("file_uri"))) else None


def _finish_reason(candidate: dict[str, Any], message: Message) -> str | None:
    reason = text(candidate.get("finish_reason"))
    return "tool_calls" if reason == "STOP" and message.tool_calls else reason
