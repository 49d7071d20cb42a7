"""Messages and tool definitions in the GenAI conventions' form: lists of `{role, parts}`."""

from contextlib import suppress
from sys import getsizeof
from typing import Any

import msgspec

from otel_traj import jsontext
from otel_traj.dialects import mixed_messages, shapes, values
from otel_traj.document import Function, Media, Message, Other, Part, Reasoning, Role, Text, ToolCall, ToolDefinition
from otel_traj.document.messages import LONG_PROMPT_BYTES
from otel_traj.providers.values import as_list

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
}

_WITHOUT_CONTENT = {"role", "name", "finish_reason", "tool_call_id", "index"}

_MOST_PROMPTS = 256
_MOST_PROMPT_BYTES = 32 * 2**20
_PIECE_BYTES = 500

_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Parsed:
    """Recent long prompts as they were read. Of a prompt that goes on from one, only the rest is read."""

    def __init__(self) -> None:
        self.size_bytes = 0
        # The ids of those of its messages in which `shapes` has nothing to mend or to note.
        self.plain: set[int] = set()
        self._pieces: dict[bytes, list[Message]] = {}
        # By the text's id: each text without its closing bracket, and its messages. The latest is last.
        self._prompts: dict[int, tuple[str, list[Message]]] = {}

    def read(self, text: str) -> list[Message]:
        """Raises ValueError unless `text` is a JSON array."""
        for start, messages in reversed(list(self._prompts.values())):
            if text.startswith(start):
                # An empty object stands in for the known start, so that the rest is checked as part of an array.
                messages = messages + self._read_pieces(_split_array("[{}" + text[len(start) :])[1:])
                self._forget(id(start))
                break
        else:
            messages = self._read_pieces(_split_array(text))
        if messages and text.endswith("]"):
            start = text[:-1]
            self._prompts[id(start)] = start, messages
            self.size_bytes += getsizeof(start)
            self._forget_oldest()
        return list(messages)

    def _forget_oldest(self) -> None:
        """Nothing goes on from the prompts of an agent that edits its history, so they would pile up."""
        room_bytes = _MOST_PROMPT_BYTES
        for number, (key, (start, _)) in enumerate(reversed(list(self._prompts.items()))):
            room_bytes -= getsizeof(start)
            if number and (room_bytes < 0 or number >= _MOST_PROMPTS):
                self._forget(key)

    def _forget(self, key: int) -> None:
        if prompt := self._prompts.pop(key, None):
            self.size_bytes -= getsizeof(prompt[0])

    def _read_pieces(self, pieces: list[msgspec.Raw]) -> list[Message]:
        messages: list[Message] = []
        for piece in map(bytes, pieces):
            if (known := self._pieces.get(piece)) is None:
                known = self._pieces.setdefault(piece, read_message(jsontext.loads(piece)))
                self.plain.update(id(message) for message in known if shapes.is_plain(message))
                self.size_bytes += 2 * len(piece) + _PIECE_BYTES
            messages += known
        return messages


class Memo(dict[bytes, list[Message]]):
    """Every call repeats the history, so within a batch each message's text is read once. `parsed` outlasts it."""

    def __init__(self, parsed: Parsed | None = None) -> None:
        self.parsed = parsed or Parsed()


def read_messages(value: Any, memo: Memo) -> list[Message] | None:
    """None if `value` is not a list of messages, as when an attribute limit cut it."""
    if isinstance(value, str) and len(value) >= LONG_PROMPT_BYTES:
        with suppress(ValueError, RecursionError):
            return memo.parsed.read(value)
    try:
        pieces = list(map(bytes, _split_array(value)))
    except (TypeError, ValueError, RecursionError):
        items = values.json_array(value)
        return None if items is None else [message for item in items for message in read_message(item)]
    messages: list[Message] = []
    for piece in pieces:
        if (known := memo.get(piece)) is None:
            known = memo[piece] = read_message(jsontext.loads(piece))
        messages += known
    return messages


def read_message(item: Any) -> list[Message]:
    """One message of theirs becomes one for each tool result in it, and one for the rest."""
    if not isinstance(item, dict):
        return [Message("user", [Other("unknown", item)])]
    if "parts" not in item and not item.keys().isdisjoint(("tool_calls", "function_call")):
        return mixed_messages.read_message(item)
    if not item.keys() & {"parts", "content"} and not item.keys() <= _WITHOUT_CONTENT:
        item = item | {"parts": [{"type": "unknown", "value": item}]}
    given_role = (values.label(item.get("role")) or "user").lower()
    name = values.label(item.get("name"))
    content: list[Part] = []
    calls: list[ToolCall] = []
    results: list[Message] = []
    for part in as_list(item.get("parts", item.get("content"))):
        kind = part.get("type") if isinstance(part, dict) and not _is_other(part) else None
        if kind == "tool_call" and "value" not in part:
            arguments = values.text(part.get("arguments")) or ""
            function = Function(values.label(part.get("name")) or "", arguments, values.label(part.get("namespace")))
            calls.append(ToolCall(id=values.label(part.get("id")), function=function))
        elif kind == "tool_call_response":
            results.append(_result(part, name, "function" if given_role == "function" else None))
        elif (read := read_part(part)) is not None:
            content.append(read)
    if results and not content and not calls:
        return results
    role = "assistant" if calls else _ROLES.get(given_role, "user")
    sent_as = given_role if given_role not in ("system", "user", "assistant", "tool", "model") else None
    sent_as = sent_as or values.label(item.get("sent_as"))
    call_id = values.label(item.get("tool_call_id")) if role == "tool" else None
    rest = Message(role, content, calls, tool_call_id=call_id, name=name, sent_as=sent_as)
    return [rest, *results] if role == "assistant" else [*results, rest]


def read_instructions(value: Any) -> Message | None:
    if value is None:
        return None
    items = values.json_array(value)
    parts = read_parts(value if items is None else [part for item in items for part in _parts_of(item)])
    return Message("system", parts) if parts else None


def with_instructions(messages: list[Message], instructions: Message | None) -> list[Message]:
    """The system prompt in front, and once: some producers send it both ways."""
    if instructions is None or any(m.role == "system" and m.text == instructions.text for m in messages):
        return messages
    return [instructions, *messages]


def read_parts(value: Any) -> list[Part]:
    return [read for part in as_list(value) if (read := read_part(part)) is not None]


def read_part(part: Any) -> Part | None:
    """None for a part that holds nothing."""
    if not isinstance(part, dict):
        return Text(text) if (text := values.text(part)) else None
    kind = part.get("type", "text" if "text" in part else None)
    if _is_other(part):
        return Other(values.label(kind) or "unknown", part["value"])
    if kind in ("text", "refusal"):
        text = values.text(values.first(part, "content", "text", "refusal", "value"))
        refusal = kind == "refusal" or values.flag(part.get("refusal"))
        return Text(text, refusal, values.label(part.get("phase"))) if text else None
    if kind in ("reasoning", "thinking"):
        text = values.text(values.first(part, "content", "text", "value"))
        signature = values.label(part.get("signature"))
        return Reasoning(text or "", signature) if text or signature else None
    if kind in ("blob", "uri", "file"):
        return _media(part)
    rest = {key: item for key, item in part.items() if key != "type"}
    return Other(values.label(kind) or "unknown", rest["value"] if list(rest) == ["value"] else rest)


def result_content(response: Any) -> list[Part]:
    """What a tool returned: parts if it is a list of them, else its text or JSON text."""
    if isinstance(response, list) and response and all(_is_part(item) for item in response):
        return read_parts(response)
    return [Text(text)] if (text := values.text(response)) else []


def read_tool_definitions(value: Any) -> list[ToolDefinition] | None:
    items = values.json_array(value)
    return None if items is None else [_tool_definition(item) for item in items if isinstance(item, dict)]


def _parts_of(item: Any) -> list[Any]:
    """Some producers list whole messages as instructions."""
    return as_list(item["parts"]) if isinstance(item, dict) and "role" in item and "parts" in item else [item]


def _tool_definition(item: dict[str, Any]) -> ToolDefinition:
    wrapped = item.get("function")
    rest = {**item, "function": None, **wrapped} if isinstance(wrapped, dict) else dict(item)
    kind = values.label(rest.pop("type", None)) or "function"
    return ToolDefinition(
        name=values.label(rest.pop("name", None)) or kind,
        type=kind,
        description=values.text(rest.pop("description", None)),
        parameters=jsontext.parsed(rest.pop("parameters" if "parameters" in rest else "input_schema", None)),
        options={key: option for key, option in rest.items() if option is not None},
    )


def _result(part: dict[str, Any], name: str | None, sent_as: str | None) -> Message:
    return Message(
        "tool",
        result_content(part.get("response", part.get("result"))),
        tool_call_id=values.label(part.get("id")),
        is_error=values.flag(part.get("is_error")),
        name=values.label(part.get("name")) or name,
        sent_as=sent_as,
    )


def _media(part: dict[str, Any]) -> Media:
    mime_type = values.label(part.get("mime_type"))
    modality = values.label(part.get("modality")) or "file"
    if isinstance(uri := part.get("uri"), str):
        return Media.from_uri(modality, mime_type, uri)
    if isinstance(data := part.get("content"), str) and data:
        return Media.from_base64(modality, mime_type, data)
    return Media(
        modality,
        mime_type,
        file_id=values.label(part.get("file_id")),
        size_bytes=values.count(part.get("size_bytes")),
        sha256=values.label(part.get("sha256")),
    )


def _is_other(part: dict[str, Any]) -> bool:
    """A provider's own part as we write it. Its kind may be a word that the conventions use too."""
    return len(part) == 2 and "type" in part and isinstance(part.get("value"), dict | list)


def _is_part(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    if item.get("type") == "text":
        return isinstance(item.get("content", item.get("text")), str)
    return list(item) in (["text"], ["type", "value"]) or (
        item.get("type") in ("blob", "uri", "file") and "modality" in item
    )
