"""Writes Letta's trajectory v1, an array of records: https://github.com/letta-ai/trajectory"""

from collections import Counter
from typing import Any

from otel_traj.document import Media, Message, Other, Reasoning, Trajectory
from otel_traj.document.record import standard_data
from otel_traj.document.transcript import Transcript, answered_calls
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings

_Json = dict[str, Any]


def write(trajectory: Trajectory) -> Any:
    """The main thread, since the format has no other."""
    data = standard_data(trajectory)
    turns = Transcript(data).main_turns
    meta = {"role": "meta", "source": "otel-traj"}
    if models := Counter(turn.model for turn in turns if turn.model):
        meta["model"] = models.most_common(1)[0][0]
    records: list[_Json] = []
    time = spellings.time(data.metadata.start_time or trajectory.created_at, "a time")
    messages = [message for turn in turns for message in turn.messages]
    answered = answered_calls(messages)
    ids = [[c.id or f"call-{n}-{i}" for i, c in enumerate(m.tool_calls, 1)] for n, m in enumerate(messages, 1)]
    for position, message in enumerate(messages):
        time = spellings.time(message.timestamp, "a time") or time
        if message.role == "assistant":
            written = _reply_records(message, ids[position])
        elif message.role == "tool":
            asked = answered.get(position)
            written = [_result_record(message, ids[asked[0]][asked[1]] if asked else message.tool_call_id)]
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
