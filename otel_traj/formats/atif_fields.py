"""ATIF's values as the document's, with an error that names the field where one is wrong."""

from typing import Any, TypeVar

import msgspec

from otel_traj import jsontext
from otel_traj.document import Function, Media, Other, Part, Reasoning, Text, ToolCall
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings

Object = dict[str, Any]
_Type = TypeVar("_Type")

# The key in `extra` for what ATIF has no field for.
OURS = "otel_traj"


def known(**fields: Any) -> Object:
    return {name: value for name, value in fields.items() if value is not None and value != [] and value != {}}


def an_object(value: Any, name: str) -> Object:
    if value is not None and not isinstance(value, dict):
        raise InvalidInputError(f"{name} is {value!r:.60}. Write an object.")
    return value or {}


def objects(value: Any, name: str) -> list[Object]:
    items = [] if value is None else value if isinstance(value, list) else [value]
    return [an_object(item, f"an item of {name}") for item in items]


def typed(value: Any, kind: type[_Type], name: str) -> _Type:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"{name} is not valid: {error}.") from None


def extra(holder: Object) -> Object:
    return an_object(holder.get("extra"), "extra")


def ours(holder: Object) -> Object:
    return an_object(extra(holder).get(OURS), f"extra.{OURS}")


def flag(value: Any) -> bool:
    return str(value).lower() in ("true", "1")


def read_content(value: Any, reasoning: Any = None) -> list[Part]:
    parts: list[Part] = [Reasoning(jsontext.as_text(reasoning))] if reasoning else []
    for item in value if isinstance(value, list) else [value]:
        kind = str(item.get("type", "")).lower() if isinstance(item, dict) else ""
        if kind in ("", "text"):
            text = item.get("text") if kind else item
            parts += [] if text in (None, "") else [Text(jsontext.as_text(text))]
        elif isinstance(source := item.get("source"), dict) and isinstance(path := source.get("path"), str):
            parts.append(Media.from_uri(kind, spellings.label(source.get("media_type"), "media_type"), path))
        else:
            parts.append(Other(kind, {key: field for key, field in item.items() if key != "type"}))
    return parts


def read_call(call: Object) -> ToolCall:
    own = ours(call)
    name = spellings.label(call.get("function_name"), "function_name")
    if name is None and not own:
        raise InvalidInputError("a tool call has no function_name.")
    arguments = {} if call.get("arguments") is None else call["arguments"]
    # The model's own spelling holds only while nobody has edited the arguments.
    if isinstance(text := own.get("arguments"), str) and arguments_object(text) == arguments:
        arguments = text
    call_id = None if own.get("had_no_id") else spellings.label(call.get("tool_call_id"), "tool_call_id")
    namespace = spellings.label(own.get("namespace"), "namespace")
    return ToolCall(id=call_id, function=Function(name or "", jsontext.as_text(arguments), namespace))


def arguments_object(text: str) -> Object:
    """ATIF takes only an object, which a model does not always write."""
    value = jsontext.parsed(text)
    return value if isinstance(value, dict) else {"_raw": text} if text.strip() else {}
