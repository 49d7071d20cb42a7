"""The values that a row copies from its `data`. `convert` uses them too, so they need only the base install."""

from collections.abc import Iterable
from typing import Any

from otel_traj import jsontext

# At four bytes a character, this still fits in an index entry.
MAX_LABEL_LENGTH = 512

# The columns that are copied from data, with their types.
DATA_COLUMNS = {
    "status": "text",
    "outcome": "text",
    "tools": "text[]",
    "models": "text[]",
    "group_id": "text",
    "conversation_id": "text",
    "user_id": "text",
    "other_user_ids": "text[]",
    "duration_ns": "bigint",
    "step_count": "bigint",
    "input_tokens": "bigint",
    "output_tokens": "bigint",
}


def label(text: str) -> str:
    """`text` as a filter column holds it. The whole value stays in `data`."""
    return jsontext.plain_text(text[:MAX_LABEL_LENGTH])


def labels(texts: Iterable[object]) -> list[str]:
    return list(dict.fromkeys(label(text) for text in texts if isinstance(text, str)))


def data_columns(data: dict[str, Any]) -> dict[str, Any]:
    """Values for DATA_COLUMNS. Posted data may have any shape, so whatever does not fit is left out."""
    metadata = _of_type(dict, data.get("metadata")) or {}
    outcome = _of_type(dict, data.get("outcome")) or {}
    return {
        "status": _label_or_none(metadata.get("status")),
        "outcome": _label_or_none(outcome.get("type")),
        "tools": labels(_of_type(list, metadata.get("tools_used")) or []),
        "models": labels(_of_type(list, metadata.get("models")) or []),
        "group_id": _label_or_none(metadata.get("group")),
        "conversation_id": _label_or_none(metadata.get("conversation_id")),
        "user_id": _label_or_none(metadata.get("user_id")),
        "other_user_ids": labels(_of_type(list, metadata.get("other_user_ids")) or []) or None,
        "duration_ns": _count(metadata.get("duration_ns")),
        "step_count": _count(metadata.get("step_count")),
        "input_tokens": _count(metadata.get("input_tokens")),
        "output_tokens": _count(metadata.get("output_tokens")),
    }


def task_in(data: dict[str, Any]) -> str | None:
    """The request in posted data: its `task`, else the first user message in its `turns` or `messages`."""
    if isinstance(data.get("task"), str):
        return jsontext.plain_text(data["task"])
    for turn in [*_objects(data.get("turns")), data]:
        for message in _objects(turn.get("messages")):
            if message.get("role") == "user" and not message.get("context"):
                content = message.get("content")
                texts = [content] if isinstance(content, str) else [part.get("text") for part in _objects(content)]
                if text := "".join(text for text in texts if isinstance(text, str)):
                    return jsontext.plain_text(text)
    return None


def _of_type(kind: type, value: object) -> Any:
    return value if isinstance(value, kind) else None


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in _of_type(list, value) or [] if isinstance(item, dict)]


def _label_or_none(value: object) -> str | None:
    return label(str(value)) if isinstance(value, str) or type(value) is int else None


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**63 else None
