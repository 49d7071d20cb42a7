"""Messages and tools in the shape of OpenAI's Chat Completions, which every trainer reads."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any, TypeAlias

from msgspec.structs import replace

from otel_traj.document import Media, Message, Other, Part, Reasoning, Text, ToolCall, ToolDefinition
from otel_traj.document.media import raster_type
from otel_traj.document.transcript import answered_calls
from otel_traj.errors import InvalidInputError
from otel_traj.providers.openai_chat import read_tools
from otel_traj.providers.values import mapping

# Anthropic's and OpenAI's tools that the agent runs. The model knows their arguments without being sent a schema.
_RUN_BY_THE_AGENT = re.compile(r"(?:bash|text_editor|memory|wait)_[0-9]{8}|shell|local_shell|apply_patch")
_GEMINI_TYPES = ("STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY", "OBJECT", "NULL", "TYPE_UNSPECIFIED")
_GEMINI_KEYS = {"ref": "$ref", "defs": "$defs"}
_COUNT = re.compile(r"(?:min|max)(?:Items|Length|Properties)")

Json: TypeAlias = dict[str, Any]

_SEE_BELOW = "See the next user message."
_SOUND_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}


def write_tools(tool: ToolDefinition) -> list[dict[str, Any]]:
    """A function, or all those of a namespace."""
    if tool.type == "namespace":
        members = [_in_namespace(member, tool) for member in read_tools(tool.options.get("tools"))]
        return [written for member in members for written in write_tools(member)]
    is_hosted = str(mapping(tool.options.get("environment")).get("type")).startswith("container")
    if _RUN_BY_THE_AGENT.fullmatch(tool.type) and not is_hosted:
        tool = replace(tool, parameters={"type": "object", "properties": {}, "additionalProperties": True}, options={})
    elif tool.type != "function":
        raise InvalidInputError("it was offered a tool that is not a function, such as a provider's web search")
    schema = json_schema(tool.parameters)
    given = {"description": tool.description, "parameters": schema, "strict": tool.options.get("strict")}
    return [{"type": "function", "function": {"name": tool.name} | {k: v for k, v in given.items() if v is not None}}]


def write_messages(message: Message) -> list[Json]:
    """Raises InvalidInputError if the shape has no place for something that the model saw or said."""
    return [_message(piece) for piece in by_phase(message)]


def by_phase(message: Message) -> list[Message]:
    """Each commentary and the final answer as a message of its own, with the reasoning that led to it."""
    pieces: list[list[Part]] = [[]]
    phase, text_end = None, 0
    for part in message.content:
        if isinstance(part, Text):
            if text_end and (part.phase != phase or phase == "commentary"):
                pieces[-1:] = pieces[-1][:text_end], pieces[-1][text_end:]
            phase, text_end = part.phase, len(pieces[-1]) + 1
        pieces[-1].append(part)
    *earlier, last = pieces
    return [*(replace(message, content=parts, tool_calls=[]) for parts in earlier), replace(message, content=last)]


def with_call_ids(written: list[Json], originals: Iterable[Message]) -> list[Json]:
    """The shape demands ids, which some providers don't send. Such calls are numbered, and their results named so.

    `originals` are the messages from which `written` was made. Only they have the tool's name on a result.
    """
    answered = answered_calls([piece for message in originals for piece in by_phase(message)])
    complete: list[Json] = []
    count = 0
    for position, message in enumerate(written):
        if "tool_calls" in message:
            numbered = enumerate(message["tool_calls"], count + 1)
            calls = [call if call["id"] else call | {"id": f"call{number:05}"} for number, call in numbered]
            message, count = message | {"tool_calls": calls}, count + len(calls)
        elif position in answered and "tool_calls" in (asker := complete[answered[position][0]]):
            message = message | {"tool_call_id": asker["tool_calls"][answered[position][1]]["id"]}
        elif message["role"] == "tool" and not message["tool_call_id"]:
            raise InvalidInputError("a tool result in it answers no call")
        complete.append(message)
    return complete


def with_text_results(written: list[Json]) -> list[Json]:
    """A `tool` message takes only text. Its media go in a user message after the last result of that reply."""
    moved: list[Json] = []
    for is_result, group in groupby(written, lambda message: message["role"] == "tool"):
        messages = list(group)
        shown: list[Json] = []
        for message in messages:
            parts = message["content"] if is_result and isinstance(message["content"], list) else []
            if files := [part for part in parts if part["type"] != "text"]:
                label = {"type": "text", "text": f"Result of {message['tool_call_id']}:"}
                shown += [label, *files] if len(messages) > 1 else files
                message = message | {"content": [part for part in parts if part["type"] == "text"] or _SEE_BELOW}
            moved.append(message)
        if shown:
            moved.append({"role": "user", "content": shown})
    return moved


def without_call_ids(messages: Iterable[Json]) -> list[Json]:
    """For comparing runs: ids are random, so two runs never share them."""
    return [
        message | {"tool_call_id": None, "tool_calls": [call["function"] for call in message.get("tool_calls", ())]}
        for message in messages
    ]


def _full_name(namespace: str | None, name: str) -> str:
    """Chat Completions has no namespaces, and allows no dot in a name."""
    return f"{namespace}__{name}" if namespace else name


def _in_namespace(member: ToolDefinition, namespace: ToolDefinition) -> ToolDefinition:
    description = "\n\n".join(filter(None, (namespace.description, member.description))) or None
    return replace(member, name=_full_name(namespace.name, member.name), description=description)


def json_schema(schema: Any, is_geminis: bool = False) -> Any:
    """Gemini's own schema, known by its types in capitals, as JSON Schema. Any other stays as the model saw it."""
    if not isinstance(schema, dict):
        return schema
    is_geminis = is_geminis or schema.get("type") in _GEMINI_TYPES
    written = {}
    for key, value in schema.items():
        if is_geminis:
            key = _GEMINI_KEYS.get(key) or re.sub("_([a-z])", lambda found: found[1].upper(), key)
        if key in ("properties", "$defs") and isinstance(value, dict):
            value = {name: json_schema(member, is_geminis) for name, member in value.items()}
        elif key == "anyOf" and isinstance(value, list):
            value = [json_schema(member, is_geminis) for member in value]
        elif key in ("items", "additionalProperties"):
            value = json_schema(value, is_geminis)
        written[key] = value
    return _standard_keywords(written) if is_geminis else written


def _standard_keywords(schema: dict[str, Any]) -> dict[str, Any]:
    written: dict[str, Any] = {}
    for key, value in schema.items():
        if key == "type" and value in _GEMINI_TYPES:
            written |= {} if value == "TYPE_UNSPECIFIED" else {key: value.lower()}
        elif key == "$ref" and isinstance(value, str):
            written[key] = value.replace("#/defs/", "#/$defs/", 1)
        elif key == "example":
            written["examples"] = [value]
        elif _COUNT.fullmatch(key) and isinstance(value, str) and re.fullmatch("[0-9]{1,19}", value):
            # Protobuf's JSON writes a 64-bit number as text.
            written[key] = int(value)
        elif key not in ("nullable", "propertyOrdering"):
            written[key] = value
    if schema.get("nullable") is True:
        if isinstance(kind := written.get("type"), str) and kind != "null":
            written["type"] = [kind, "null"]
        for key, null in (("enum", None), ("anyOf", {"type": "null"})):
            if isinstance(written.get(key), list) and null not in written[key]:
                written[key] = [*written[key], null]
    return written


def _message(message: Message) -> Json:
    written: Json = {"role": "developer" if message.sent_as == "developer" else message.role}
    parts = [part for part in message.content if not (isinstance(part, Other) and part.is_note)]
    if message.role == "assistant":
        written |= _reply(message, parts)
    else:
        content = [_part(part, message.role) for part in parts]
        is_plain = len(parts) < 2 and all(isinstance(part, Text) for part in parts)
        written["content"] = message.text if is_plain else content
    if message.role == "tool":
        written["tool_call_id"] = message.tool_call_id
    elif message.name:
        written["name"] = message.name
    return written


def _reply(message: Message, parts: list[Part]) -> Json:
    for part in parts:
        if not isinstance(part, Text | Reasoning):
            raise _no_place_for(part)
    written: Json = {"content": message.text or (None if message.tool_calls else "")}
    if reasoning := "\n".join(part.text for part in parts if isinstance(part, Reasoning) and part.text):
        written["reasoning_content"] = reasoning
    if message.tool_calls:
        written["tool_calls"] = [_call(call) for call in message.tool_calls]
    return written


def _call(call: ToolCall) -> Json:
    name = _full_name(call.function.namespace, call.function.name)
    return {"id": call.id, "type": "function", "function": {"name": name, "arguments": call.function.arguments}}


def _part(part: Part, role: str) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Media) and role in ("user", "tool"):
        mime_type = part.mime_type or raster_type(part.data or "") or "application/octet-stream"
        inline = part.data and f"data:{mime_type};base64,{part.data}"
        if part.modality == "image" and (url := part.uri or inline):
            return {"type": "image_url", "image_url": {"url": url}}
        if part.data and part.mime_type in _SOUND_FORMATS:
            sound = {"data": part.data, "format": _SOUND_FORMATS[part.mime_type]}
            return {"type": "input_audio", "input_audio": sound}
        if part.modality == "document" and (inline or part.file_id):
            return {"type": "file", "file": {"file_data": inline} if inline else {"file_id": part.file_id}}
    raise _no_place_for(part)


def _no_place_for(part: Part) -> InvalidInputError:
    if isinstance(part, Media) and part.is_elided:
        return InvalidInputError("it has media that was not kept")
    return InvalidInputError("it has content for which the format has no place")
