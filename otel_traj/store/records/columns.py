"""The values that a row copies from its `data`. `convert` uses them too, so they need only the base install."""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from itertools import dropwhile, takewhile
from typing import Any

from otel_traj import jsontext
from otel_traj.document import Data
from otel_traj.document.recalled import without_recalled
from otel_traj.document.transcript import main_or_all

# At four bytes a character, this still fits in an index entry.
MAX_LABEL_LENGTH = 512
PROMPT_HASH_LENGTH = 12
_PROMPT_START_LENGTH = 80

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
    "attributes": "jsonb",
    "metrics": "jsonb",
    "system_prompt_hash": "text",
    "system_prompt_start": "text",
    "given_run_id": "text",
    "fork_of": "text",
}


def label(text: str) -> str:
    """`text` as a filter column holds it. The whole value stays in `data`."""
    return jsontext.plain_text(text[:MAX_LABEL_LENGTH])


def labels(texts: Iterable[object]) -> list[str]:
    return list(dict.fromkeys(label(text) for text in texts if isinstance(text, str)))


def data_columns(data: dict[str, Any], typed: Data | None) -> dict[str, Any]:
    """Values for DATA_COLUMNS. Posted data may have any shape, so whatever does not fit is left out.

    `typed` is the same data, if it has the standard form.
    """
    prompt = _system_prompt(typed) if typed else ""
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
        "attributes": attributes_in(data) or None,
        "metrics": _metrics(_of_type(dict, metadata.get("metrics")) or {}) or None,
        "system_prompt_hash": hashlib.sha256(prompt.encode()).hexdigest()[:PROMPT_HASH_LENGTH] if prompt else None,
        "system_prompt_start": prompt[:_PROMPT_START_LENGTH] + "…" * (len(prompt) > _PROMPT_START_LENGTH) or None,
        "given_run_id": _label_or_none(data.get("run_id")),
        "fork_of": _label_or_none(metadata.get("fork_of") or None),
    }


def attributes_in(data: dict[str, Any]) -> dict[str, str | list[str]]:
    """The run's attributes as a filter names them: each value is text, or a list of texts."""
    metadata = _of_type(dict, data.get("metadata")) or {}
    return dict(_flattened(_of_type(dict, metadata.get("attributes")) or {}, ""))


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


def _flattened(attributes: dict[str, Any], prefix: str) -> Iterator[tuple[str, str | list[str]]]:
    for name, value in attributes.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif isinstance(value, list | tuple):
            yield label(f"{prefix}{name}"), labels(jsontext.as_text(item) for item in value if item is not None)
        elif value is not None:
            yield label(f"{prefix}{name}"), label(jsontext.as_text(value))


def _metrics(given: dict[str, Any]) -> dict[str, float]:
    numbers = ((name, value) for name, value in given.items() if isinstance(value, int | float))
    return {label(name): float(value) for name, value in numbers if abs(value) <= sys.float_info.max}


def _system_prompt(data: Data) -> str:
    """The opening system messages of the first call.

    Recalled runs differ from run to run, and so does the space that is put around them. Neither counts.
    """
    first = next((turn.messages for turn in main_or_all(data.turns) if turn.messages), [])
    opening = takewhile(lambda each: each.role == "system", dropwhile(lambda each: each.role != "system", first))
    text = " ".join(without_recalled(message.text, is_result=True) for message in opening)
    return jsontext.plain_text(" ".join(text.split()))


def _of_type(kind: type, value: object) -> Any:
    return value if isinstance(value, kind) else None


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in _of_type(list, value) or [] if isinstance(item, dict)]


def _label_or_none(value: object) -> str | None:
    return label(str(value)) if isinstance(value, str) or type(value) is int else None


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**63 else None
