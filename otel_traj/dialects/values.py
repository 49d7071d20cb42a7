"""Attribute values of any type, as the type that an observation needs, or None."""

import ast
import math
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from otel_traj import jsontext

# Far above any real count, and low enough that a run's total fits a bigint.
_MAX_COUNT = 2**40
_NUMBERED = re.compile(r"(\d{1,9})\.(.+)")

_STOP_REASONS = {
    "stop": "end_turn",
    "stop_sequence": "end_turn",
    "completed": "end_turn",
    "complete": "end_turn",
    "eos": "end_turn",
    "eos_token": "end_turn",
    "tool_call": "tool_calls",
    "tool_use": "tool_calls",
    "function_call": "tool_calls",
    "length": "max_tokens",
    "max_output_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "safety": "content_filter",
    "refusal": "content_filter",
    "prohibited_content": "content_filter",
    "recitation": "content_filter",
    "blocklist": "content_filter",
    "spii": "content_filter",
    "model_armor": "content_filter",
    "image_safety": "content_filter",
    "image_prohibited_content": "content_filter",
    "image_recitation": "content_filter",
    "content_filtered": "content_filter",
    "guardrail_intervened": "content_filter",
    "canceled": "cancelled",
}

# A syntax tree takes hundreds of bytes for each item, however short its text, so items are limited too.
_MAX_CHARS = 8_000_000
_MAX_COMMAS = 200_000

# Only what `str()` writes goes to Python's parser, which prints warnings about such things as '\d' and `1if`.
_WRITTEN_BY_STR = re.compile(
    r"""(?:
      [\s\[\]{}(),:+-]++
    | (?!'{3})'(?:[^'\\]++|\\[\\'"nrtxuU])*+'
    | (?!"{3})"(?:[^"\\]++|\\[\\'"nrtxuU])*+"
    | b(?!'{3})'(?:[^'\\]++|\\[\\'"nrtx])*+'
    | b(?!"{3})"(?:[^"\\]++|\\[\\'"nrtx])*+"
    | (?:True|False|None|set|\d++(?:\.\d++)?(?:e[+-]?\d++)?j?)(?!\w)
    | \.{3}
    )*+""",
    re.VERBOSE,
)


def first(attributes: Mapping[str, Any], *names: str) -> Any:
    for name in names:
        if (value := attributes.get(name)) is not None and value != "":
            return value
    return None


def numbered(attributes: Mapping[str, Any], prefix: str) -> dict[int, dict[str, Any]]:
    """The attributes named `prefix`, a number and a key, by number and in its order."""
    found: dict[int, dict[str, Any]] = {}
    for name, value in attributes.items():
        if name.startswith(prefix) and (match := _NUMBERED.fullmatch(name, len(prefix))):
            found.setdefault(int(match[1]), {})[match[2]] = value
    return dict(sorted(found.items()))


def label(value: Any) -> str | None:
    """A name or an id."""
    if value is None:
        return None
    if isinstance(value, str):
        return (value if value.isascii() and "\0" not in value else jsontext.plain_text(value)) or None
    return str(value) if type(value) is int else None


def number(value: Any) -> float | None:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return result if math.isfinite(result) else None


def count(value: Any) -> int | None:
    if value is None or (type(value) is int and 0 <= value < _MAX_COUNT):
        return value
    result = None if isinstance(value, bool) else number(value)
    return int(result) if result is not None and result.is_integer() and 0 <= result < _MAX_COUNT else None


def flag(value: Any) -> bool:
    return value is True or value == "true"


def text(value: Any) -> str | None:
    """Text as it is, anything else as JSON text."""
    return value if value is None or (type(value) is str and value.isascii()) else jsontext.as_text(value)


def json_object(value: Any) -> dict[str, Any]:
    """An object that was sent structured or as JSON text."""
    if value is None:
        return {}
    result = jsontext.parsed(value) if isinstance(value, str) else jsontext.valid_json(value)
    return result if isinstance(result, dict) else {}


def json_array(value: Any) -> list[Any] | None:
    """An array that was sent structured or as JSON text."""
    result = jsontext.parsed(value) if isinstance(value, str) else jsontext.valid_json(value)
    return result if isinstance(result, list) else None


def typed(value: Any, kind: Any) -> Any:
    """An object or array that was sent structured or as JSON text, as `kind`. None if it is no such thing."""
    if value is None:
        return None
    try:
        return msgspec.convert(jsontext.parsed(value) if isinstance(value, str) else jsontext.valid_json(value), kind)
    except msgspec.ValidationError:
        return None


def labels(value: Any) -> list[str]:
    return [found for given in json_array(value) or [] if (found := label(given))]


def stop_reason(value: Any) -> str | None:
    """A provider's finish reason, or the first of a list of them, in the document's words."""
    value = jsontext.parsed(value)
    reason = label(value[0] if isinstance(value, list) and value else value)
    if reason is None:
        return None
    reason = reason.lower().replace("-", "_")
    return _STOP_REASONS.get(reason, reason)


def literal(value: Any) -> Any:
    """The object or array that `value` spells in JSON or as a Python literal. Any other value is returned as it is."""
    value = jsontext.parsed(value)
    if not isinstance(value, str) or value.lstrip()[:1] not in ("{", "["):
        return value
    if len(value) > _MAX_CHARS or value.count(",") > _MAX_COMMAS or not _WRITTEN_BY_STR.fullmatch(value):
        return value
    try:
        literal = ast.literal_eval(value.strip())
        return jsontext.valid_json(literal) if isinstance(literal, dict | list) else value
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, OverflowError):
        return value
