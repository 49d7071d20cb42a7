"""A run's model and tool calls as a few bytes each, which statistics read in place of the document.

Names and errors are kept as hashes. The layouts, the hash and `error_pattern` are part of what is stored.
"""

import hashlib
import math
import re
import struct
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from otel_traj.document import Data, Turn
from otel_traj.providers.usage import cost_of, usage_of
from otel_traj.store.records.columns import label

# Field names and `struct` codes, big-endian. An unknown count is -1, another unknown NaN, and no name or error 0.
MODEL_CALL = {"name": "q", "input_tokens": "i", "output_tokens": "i", "duration_ns": "d", "cost_usd": "d", "error": "?"}
TOOL_CALL = {"name": "q", "duration_ns": "d", "error": "q", "starts_thread": "?"}

_pack_model_call = struct.Struct(">" + "".join(MODEL_CALL.values())).pack
_pack_tool_call = struct.Struct(">" + "".join(TOOL_CALL.values())).pack

_MAX_ERROR_LENGTH = 200
_WORD = re.compile(r"\w(?:[\w.+@-]*\w)?")
_VARIES = re.compile(r"[\d@]|^[a-fA-F]{8,}$")


@dataclass(slots=True)
class ToolUse:
    name: str
    starts_thread: bool
    duration_ns: int | None = None
    # None if it did not fail.
    error: str | None = None


def call_columns(data: Data | None) -> dict[str, Any]:
    """The columns that describe a run's calls. Free-form data has no calls."""
    if data is None:
        return {"cost_usd": None, "model_calls": b"", "tool_calls": b""}
    priced = [
        (turn, cost_of(usage_of(turn), turn.model, turn.provider, _moment(turn.start_time))) for turn in data.turns
    ]
    # A call that failed without usage was not billed. Any other unknown would make the sum too low.
    costs = [cost for turn, cost in priced if not (turn.error and not turn.input_tokens and not turn.output_tokens)]
    known = [cost for cost in costs if cost is not None]
    # A failed call knows only the name that was asked for. It counts for the model that otherwise answered to it.
    answered = {turn.request_model: turn.model for turn in data.turns if turn.request_model and not turn.error}
    models = [answered.get(turn.model or "", turn.model) if turn.error else turn.model for turn in data.turns]
    return {
        "cost_usd": math.fsum(known) if known and len(known) == len(costs) else None,
        "model_calls": b"".join(_model_call(model, *call) for model, call in zip(models, priced, strict=True)),
        "tool_calls": b"".join(_tool_call(use) for use in tool_uses(data)),
    }


def tool_uses(data: Data) -> list[ToolUse]:
    """The run's own tool calls, thread by thread and in order."""
    threads = defaultdict[str, list[ToolUse]](list)
    unanswered = defaultdict[tuple[str, str | None], list[ToolUse]](list)
    for turn in data.turns:
        uses = threads[turn.thread]
        untimed = defaultdict[tuple[str | None, str], list[ToolUse]](list)
        for message in turn.messages:
            if message.context:
                continue
            for call in message.tool_calls:
                # Ids can repeat, and a result belongs to the latest reply that asked for it.
                unanswered.pop((turn.thread, call.id), None)
            for call in message.tool_calls:
                uses.append(ToolUse(label(call.function.name), not uses))
                unanswered[turn.thread, call.id].append(uses[-1])
                untimed[call.id, call.function.name].append(uses[-1])
            if message.role == "tool" and (waiting := unanswered.get((turn.thread, message.tool_call_id))):
                waiting.pop(0).error = message.text if message.is_error else None
        for run in turn.tool_runs:
            if asked := untimed.get((run.tool_call_id, run.name)):
                use = asked.pop(0)
            else:
                uses.append(use := ToolUse(label(run.name), not uses))
            use.duration_ns = None if run.inferred else run.duration_ns
    return [use for uses in threads.values() for use in uses]


def error_line(text: str) -> str:
    """The part of an error that says what went wrong."""
    if text.lstrip().startswith("Traceback (most recent call last)"):
        text = text.rstrip().rpartition("\n")[2]
    return " ".join(text[: 10 * _MAX_ERROR_LENGTH].split())


def error_pattern(text: str) -> str:
    """An error with `#` for each id, number and e-mail address."""
    return _WORD.sub(lambda word: "#" if _VARIES.search(word[0]) else word[0], error_line(text))[:_MAX_ERROR_LENGTH]


def name_key(name: str | None) -> int:
    return _hash(label(name)) if name else 0


def error_key(use: ToolUse) -> int:
    return 0 if use.error is None else _hash(f"{use.name}\0{error_pattern(use.error)}")


@lru_cache(maxsize=1024)
def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)


def _model_call(model: str | None, turn: Turn, cost: float | None) -> bytes:
    tokens = (-1 if n is None or not 0 <= n < 2**31 else n for n in (turn.input_tokens, turn.output_tokens))
    price = math.nan if cost is None else cost
    return _pack_model_call(name_key(model), *tokens, _duration(turn.duration_ns), price, turn.error is not None)


def _tool_call(use: ToolUse) -> bytes:
    return _pack_tool_call(name_key(use.name), _duration(use.duration_ns), error_key(use), use.starts_thread)


def _duration(nanoseconds: int | None) -> float:
    return nanoseconds if nanoseconds is not None and 0 <= nanoseconds < 2**63 else math.nan


def _moment(text: str | None) -> datetime | None:
    try:
        return datetime.fromisoformat(text).astimezone(UTC) if text else None
    except (ValueError, OverflowError):
        return None
