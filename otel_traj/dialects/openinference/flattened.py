"""Messages that are spread over attributes such as `llm.input_messages.3.message.tool_calls.0.tool_call.id`."""

from typing import Any

from otel_traj.dialects import values
from otel_traj.dialects.values import numbered
from otel_traj.document import Media, Message, Part, Reasoning, Role, Text, ToolCall
from otel_traj.providers.parts import tool_call, tool_result

_HIDDEN = "__REDACTED__"
_ROLES: dict[str | None, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}

Fields = dict[str, Any]


def visible(value: Any) -> Any:
    return None if value == _HIDDEN else value


def hides(messages: dict[int, Fields], *endings: str) -> bool:
    """Whether the application hid the value of a field whose name has one of these endings."""
    return any(v == _HIDDEN and key.endswith(endings) for fields in messages.values() for key, v in fields.items())


def read_message(fields: Fields) -> Message:
    given_role = values.label(fields.get("message.role"))
    role = _ROLES.get(given_role, "user")
    contents = numbered(fields, "message.contents.").values()
    parts = [part for content in contents if (part := _read_part(content))]
    if not any(isinstance(part, Text) for part in parts) and (text := _text(fields.get("message.content"))):
        parts.append(Text(text))
    if role == "tool" or "message.tool_call_id" in fields:
        return tool_result(fields.get("message.tool_call_id"), parts, name=fields.get("message.name"))
    # Some instrumentors write each call in both places.
    asked = numbered(fields, "message.tool_calls.").values() or contents
    calls = [_read_call(call) for call in asked if "tool_call.function.name" in call]
    if not calls and (name := fields.get("message.function_call_name")):
        calls = [tool_call(None, name, visible(fields.get("message.function_call_arguments_json")))]
    sent_as = None if given_role in (role, "model") else given_role
    return Message("assistant" if calls else role, parts, calls, sent_as=sent_as)


def _text(value: Any) -> str | None:
    return values.text(visible(value))


def _read_call(fields: Fields) -> ToolCall:
    arguments = visible(fields.get("tool_call.function.arguments"))
    return tool_call(values.label(fields.get("tool_call.id")), fields.get("tool_call.function.name"), arguments)


def _read_part(fields: Fields) -> Part | None:
    kind, text = fields.get("message_content.type"), _text(fields.get("message_content.text"))
    if kind in ("reasoning", "thinking"):
        signature = _text(values.first(fields, "message_content.signature", "message_content.encrypted_content"))
        return Reasoning(text or "", signature) if text or signature else None
    if kind in ("image", "audio", "video", "document"):
        url = next((_text(value) for key, value in fields.items() if key.endswith(".url")), None)
        return Media.from_uri(kind, None, url) if url else Media(kind)
    return Text(text) if text else None
