"""Trajectories from files that hold whole conversations, completed by the same rules as those made of spans."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec.structs import replace

from otel_traj.document import (
    Data,
    Message,
    Metadata,
    ToolCall,
    ToolDefinition,
    Trajectory,
    Turn,
    format_time,
    trajectory_id,
)
from otel_traj.document.outcome import judge_outcome, user_request, with_totals
from otel_traj.document.recalled import recalled_ids, without_recalled
from otel_traj.errors import InvalidInputError
from otel_traj.formats.runs import around_reply
from otel_traj.jsontext import plain_text

_canonical = msgspec.json.Encoder(order="sorted").encode


def turns_of(messages: Iterable[Message]) -> list[Turn]:
    """A turn for each assistant message that is not context. What follows the last reply stays in its turn."""
    turns: list[Turn] = []
    waiting: list[Message] = []
    for message in messages:
        if message.role == "assistant" and not message.context:
            turns.append(Turn(messages=[*waiting, message]))
            waiting = []
        elif message.role == "tool" and turns and not waiting and not message.context:
            turns[-1].messages.append(message)
        else:
            waiting.append(message)
    if not turns:
        raise InvalidInputError("no message is the assistant's, so this is no run.")
    turns[-1].messages += waiting
    return turns


def from_turns(
    turns: list[Turn],
    *,
    run_id: str | None = None,
    agent_id: str | None = None,
    tools: Sequence[ToolDefinition] = (),
    metadata: Metadata | None = None,
    task: str | None = None,
    reward: float | None = None,
    tags: Sequence[str] = (),
) -> Trajectory:
    """Completes `turns` in place. What `metadata` says is kept, but for its totals where the turns have their own.

    Messages that have no id are numbered, and results are tied to their calls. Times must be as `format_time` writes
    them. With no `run_id`, equal content gives an equal id. The reward is not yet mapped to a score.
    """
    if not turns:
        raise InvalidInputError("there is no model call in it, so this is no run.")
    _number_messages(turns)
    for turn in turns:
        _complete(turn)
    metadata = _metadata(metadata or Metadata(), turns)
    data = Data(tools=list(tools), metadata=metadata, turns=turns, outcome=judge_outcome(metadata, turns))
    data.run_id = run_id or content_id([agent_id, task, reward, data])
    first = next((turn for turn in turns if turn.thread == "main"), turns[0])
    task = without_recalled(task or "") or request_in(turns) or ""
    created_at = metadata.start_time or format_time(datetime.now(UTC))
    return Trajectory(
        id=trajectory_id(data.run_id),
        agent_id=plain_text(agent_id or first.agent or "unknown"),
        task=plain_text(task) or None,
        tags=list(dict.fromkeys(map(plain_text, tags))),
        reward=reward,
        created_at=created_at,
        updated_at=metadata.end_time or created_at,
        data=msgspec.to_builtins(data),
    )


def request_in(turns: list[Turn]) -> str | None:
    """A log may end on a message that was never answered, which is not the task."""
    if turns:
        turns = [*turns[:-1], replace(turns[-1], messages=around_reply(turns[-1])[0])]
    return without_recalled(user_request(turns) or "") or None


def content_id(content: object) -> str:
    """A run id for what has none, the same however the file spelt it."""
    return f"import-{hashlib.sha256(_canonical(content)).hexdigest()[:32]}"


def _number_messages(turns: list[Turn]) -> None:
    taken = {message.message_id for turn in turns for message in turn.messages}
    number = 0
    for turn in turns:
        for index, message in enumerate(turn.messages):
            number += 1
            if message.message_id is None:
                while f"message-{number}" in taken:
                    number += 1
                turn.messages[index] = replace(message, message_id=f"message-{number}")


def _complete(turn: Turn) -> None:
    waiting: list[ToolCall] = []
    for index, message in enumerate(turn.messages):
        if message.role == "assistant":
            waiting = list(message.tool_calls)
        elif message.role == "tool":
            call = _take_call(waiting, message, turn.messages[index + 1 :])
            call_id = message.tool_call_id or (call.id if call else None)
            turn.messages[index] = replace(message, tool_call_id=call_id, is_error=bool(message.is_error))
    if turn.stop_reason in (None, "end_turn"):
        if turn.error:
            turn.stop_reason = "error"
        elif reply := around_reply(turn)[1]:
            turn.stop_reason = "tool_calls" if reply.tool_calls else "end_turn"
    if turn.duration_ns is None:
        turn.duration_ns = _between(turn.start_time, turn.end_time)


def _take_call(waiting: list[ToolCall], result: Message, later: list[Message]) -> ToolCall | None:
    """By id, else by name, else by position: ids can be missing, and can repeat."""
    if result.tool_call_id:
        fitting = [call for call in waiting if call.id == result.tool_call_id] or [c for c in waiting if not c.id]
    else:
        claimed = {message.tool_call_id for message in later if message.tool_call_id}
        fitting = [call for call in waiting if call.id not in claimed] or waiting
    call = next((call for call in fitting if call.function.name == result.name), next(iter(fitting), None))
    if call:
        waiting.remove(call)
    return call


def _metadata(given: Metadata, turns: list[Turn]) -> Metadata:
    metadata = with_totals(given, turns)
    if metadata.total_tokens is None:
        known = [count for count in (given.input_tokens, given.output_tokens) if count is not None]
        metadata.input_tokens, metadata.output_tokens = given.input_tokens, given.output_tokens
        metadata.total_tokens = sum(known) if known else given.total_tokens
    times = [time for turn in turns for time in (turn.start_time, turn.end_time) if time]
    times += [m.timestamp for turn in turns for m in turn.messages if m.timestamp and not m.context]
    metadata.start_time = given.start_time or min(times, default=None)
    metadata.end_time = given.end_time or max(times, default=None)
    if given.duration_ns is None:
        metadata.duration_ns = _between(metadata.start_time, metadata.end_time)
    final = next((turn for turn in reversed(turns) if turn.thread == "main"), turns[-1])
    if given.status == "completed" and (error := given.error or turns[-1].error):
        metadata.status, metadata.stop_reason, metadata.error = "failed", "error", error
    elif given.status == "completed":
        metadata.stop_reason = given.stop_reason or final.stop_reason
    metadata.run_type = given.run_type or "imported"
    metadata.recalled_ids = given.recalled_ids or recalled_ids(turns)
    metadata.gaps = sorted({*given.gaps, *(gap for turn in turns for gap in _gaps(turn))})
    return metadata


def _gaps(turn: Turn) -> Iterable[str]:
    if not turn.error and (turn.input_tokens is None or turn.output_tokens is None):
        yield "no_usage"
    _, reply, results = around_reply(turn)
    if reply and sum(message.role == "tool" for message in results) < len(reply.tool_calls):
        yield "no_tool_result"


def _between(start: str | None, end: str | None) -> int | None:
    if not (start and end):
        return None
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)) // timedelta(microseconds=1) * 1000
