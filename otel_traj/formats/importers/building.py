"""Trajectories from files that hold whole conversations, completed by the same rules as those made of spans."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from otel_traj.dialects import values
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
from otel_traj.document.outcome import gaps_in, judge_outcome, lacks_results, total, user_request, with_totals
from otel_traj.document.recalled import recalled_ids, without_recalled
from otel_traj.document.transcript import Transcript, answered_calls, main_or_all
from otel_traj.errors import InvalidInputError
from otel_traj.jsontext import dumps_sorted, plain_text
from otel_traj.providers import Reply


def turn_of(reply: Reply, request_model: str | None) -> Turn:
    """What a reply says of its call, as a turn without messages."""
    usage = reply.usage
    return Turn(
        model=reply.model or request_model,
        request_model=request_model,
        response_id=reply.id,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        reasoning_tokens=usage.reasoning_tokens,
        billing=usage.billing or UNSET,
        stop_reason=values.stop_reason(reply.finish_reasons),
    )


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
    transcript = Transcript(Data(turns=turns))
    metadata = _metadata(metadata or Metadata(), transcript, tools)
    data = Data(tools=list(tools), metadata=metadata, turns=turns)
    data.outcome = judge_outcome(metadata, transcript)
    data.run_id = run_id or content_id([agent_id, task, reward, _as_hashed(data)])
    for turn in turns:
        _tie_results(turn)
    task = without_recalled(task or "") or request_in(turns) or ""
    created_at = metadata.start_time or format_time(datetime.now(UTC))
    return Trajectory(
        id=trajectory_id(data.run_id),
        agent_id=plain_text(agent_id or main_or_all(turns)[0].agent or "unknown"),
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
        turns = [*turns[:-1], replace(turns[-1], messages=turns[-1].split()[0])]
    return user_request(turns)


def first_request(messages: list[Message]) -> str | None:
    """What the user last said before the first reply. Where all of that is history, how the history began."""
    said = [m for m in Turn(messages=messages).split()[0] if m.role == "user" and m.text and not m.sent_as]
    return next((message.text for message in [*(m for m in reversed(said) if not m.context), *said]), None)


def content_id(content: object) -> str:
    """A run id for what has none, the same however the file spelt it."""
    return f"import-{hashlib.sha256(dumps_sorted(content)).hexdigest()[:32]}"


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


def _as_hashed(data: Data) -> Data:
    """The form that a content id hashes. Stored ids depend on it, so it must not follow the rules for reading runs."""
    turns = [replace(turn, messages=list(_with_hashed_call_ids(turn.messages))) for turn in data.turns]
    names = {call.function.name for turn in turns for m in turn.messages if not m.context for call in m.tool_calls}
    names |= {tool_run.name for turn in turns for tool_run in turn.tool_runs}
    gaps = {*data.metadata.gaps, *("no_tool_result" for turn in data.turns if lacks_results(turn))}
    metadata = replace(data.metadata, tools_used=sorted(names - {""}), gaps=sorted(gaps))
    data = replace(data, metadata=metadata, turns=turns)
    return replace(data, outcome=judge_outcome(metadata, Transcript(data), flags_only=True))


def _with_hashed_call_ids(messages: list[Message]) -> Iterator[Message]:
    waiting: list[ToolCall] = []
    last_named = {message.tool_call_id: index for index, message in enumerate(messages) if message.tool_call_id}
    for index, message in enumerate(messages):
        call_id = message.tool_call_id
        if message.role == "assistant":
            waiting = list(message.tool_calls)
        elif message.role == "tool":
            if call_id:
                fitting = [call for call in waiting if call.id == call_id] or [call for call in waiting if not call.id]
            else:
                fitting = [call for call in waiting if last_named.get(call.id or "", -1) < index] or waiting
            call = next((call for call in fitting if call.function.name == message.name), next(iter(fitting), None))
            call_id = call_id or (call.id if call else None)
            if call:
                waiting.remove(call)
        yield replace(message, tool_call_id=call_id)


def _tie_results(turn: Turn) -> None:
    if all(message.tool_call_id for message in turn.messages if message.role == "tool"):
        return
    for position, (asker, index) in answered_calls(turn.messages).items():
        if not (result := turn.messages[position]).tool_call_id:
            turn.messages[position] = replace(result, tool_call_id=turn.messages[asker].tool_calls[index].id)


def _complete(turn: Turn) -> None:
    for index, message in enumerate(turn.messages):
        if message.role == "tool":
            call_id = message.tool_call_id or None
            turn.messages[index] = replace(message, tool_call_id=call_id, is_error=bool(message.is_error))
    if turn.stop_reason in (None, "end_turn"):
        if turn.error:
            turn.stop_reason = "error"
        elif reply := turn.reply:
            turn.stop_reason = "tool_calls" if reply.tool_calls else "end_turn"
    if turn.duration_ns is None:
        turn.duration_ns = _between(turn.start_time, turn.end_time)


def _metadata(given: Metadata, transcript: Transcript, tools: Sequence[ToolDefinition]) -> Metadata:
    turns, metadata = transcript.data.turns, with_totals(given, transcript)
    if metadata.total_tokens is None:
        metadata.input_tokens, metadata.output_tokens = given.input_tokens, given.output_tokens
        summed = total([given.input_tokens, given.output_tokens])
        metadata.total_tokens = given.total_tokens if summed is None else summed
    times = [time for turn in turns for time in (turn.start_time, turn.end_time) if time]
    times += [m.timestamp for turn in turns for m in turn.messages if m.timestamp and not m.context]
    metadata.start_time = given.start_time or min(times, default=None)
    metadata.end_time = given.end_time or max(times, default=None)
    if given.duration_ns is None:
        metadata.duration_ns = _between(metadata.start_time, metadata.end_time)
    if given.status == "completed" and (error := given.error or turns[-1].error):
        metadata.status, metadata.stop_reason, metadata.error = "failed", "error", error
    elif given.status == "completed":
        metadata.stop_reason = given.stop_reason or main_or_all(turns)[-1].stop_reason
    metadata.run_type = given.run_type or "imported"
    metadata.recalled_ids = given.recalled_ids or recalled_ids(turns)
    metadata.gaps = sorted({*given.gaps, *gaps_in(turns, tools)})
    return metadata


def _between(start: str | None, end: str | None) -> int | None:
    if not (start and end):
        return None
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)) // timedelta(microseconds=1) * 1000
