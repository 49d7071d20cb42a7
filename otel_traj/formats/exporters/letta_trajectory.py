"""Writes Letta's trajectory v1, an array of records: https://github.com/letta-ai/trajectory"""

from collections import Counter
from typing import Any

from otel_traj.document import Media, Message, Other, Reasoning, ToolCall, Trajectory
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings
from otel_traj.formats.runs import call_index, standard_data

_Json = dict[str, Any]


def write(trajectory: Trajectory) -> Any:
    """The main thread, since the format has no other."""
    data = standard_data(trajectory)
    turns = [turn for turn in data.turns if turn.thread == "main"] or data.turns
    turns = [turn for turn in turns if turn.thread == turns[0].thread]
    meta = {"role": "meta", "source": "otel-traj"}
    if models := Counter(turn.model for turn in turns if turn.model):
        meta["model"] = models.most_common(1)[0][0]
    records: list[_Json] = []
    time = spellings.time(data.metadata.start_time or trajectory.created_at, "a time")
    calls: list[ToolCall] = []
    answered: set[int] = set()
    for number, message in enumerate((message for turn in turns for message in turn.messages), 1):
        time = spellings.time(message.timestamp, "a time") or time
        if message.role == "assistant":
            calls, answered = message.tool_calls, set()
            ids = [call.id or f"call-{number}-{index}" for index, call in enumerate(calls, 1)]
            written = _reply_records(message, ids)
        elif message.role == "tool":
            index = call_index(calls, answered, message.tool_call_id, message.name)
            written = [_result_record(message, message.tool_call_id if index is None else ids[index])]
        else:
            role = "observation" if message.sent_as == "observation" else message.role
            written = [{"role": role, "content": _text(message)}]
        records += [record | {"timestamp": time} for record in written]
    if not records:
        raise InvalidInputError("its messages were not recorded")
    return [meta, *records]


def _reply_records(message: Message, ids: list[str]) -> list[_Json]:
    thoughts = [part.text for part in message.content if isinstance(part, Reasoning) and part.text]
    records: list[_Json] = [{"role": "reasoning", "content": thought} for thought in thoughts]
    if text := _text(message):
        records.append({"role": "assistant", "content": text})
    for call, call_id in zip(message.tool_calls, ids, strict=True):
        written = {"id": call_id, "name": call.function.name or "unknown", "args": call.function.arguments or "{}"}
        records.append({"role": "assistant", "content": None, "tool_calls": [written]})
    return records


def _result_record(message: Message, call_id: str | None) -> _Json:
    if not call_id:
        return {"role": "observation", "content": _text(message)}
    record: _Json = {"role": "tool", "tool_call_id": call_id, "content": _text(message)}
    # That no failure was seen does not show that the tool succeeded.
    return record | {"ok": False} if message.is_error else record


def _text(message: Message) -> str:
    return "\n".join(
        f"[{part.modality}]" if isinstance(part, Media) else f"[{part.kind}]" if isinstance(part, Other) else part.text
        for part in message.content
        if not isinstance(part, Reasoning)
    )
