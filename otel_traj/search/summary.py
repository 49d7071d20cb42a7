"""What a run was about, in its own words: a summary to read, and the text that search indexes."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.document import Data, Failure, Message, Metadata, Text, ToolCall, read_data
from otel_traj.document.recalled import OPENING, without_recalled, without_recalled_in
from otel_traj.jsontext import leaves, shorten

_MAX_ACTIONS = 6
_MAX_ARGUMENTS = 3
# These bound the index entry of a run, however long it is.
_MAX_PROSE_WORDS = 200
_MAX_CODES = 150
_MAX_PIECE = 20_000

_STRUCTURAL_KEYS = frozenset({"role", "type", "schema_version", "message_id", "tool_call_id", "step_id", "timestamp"})
_WORD = re.compile(r"[^\W_]+")
_ENDINGS = {"completed": "Completed", "failed": "Failed", "cancelled": "Cancelled", "incomplete": "Never finished"}


def summarise(agent_id: str, task: str | None, raw: dict[str, Any], judged: str = "") -> tuple[str, str]:
    """The summary, and the words by which the run is found. `judged` is what a judge wrote about it."""
    # What a run was told of other runs would make it a match for their tasks.
    data, task = read_data(raw), without_recalled(task or "")
    sentences = [f"Request: {_sentence(shorten(task, 200))}"] if task.strip() else []
    if data and data.turns:
        for turn in data.turns:
            turn.messages = [_own_words(message) for message in turn.messages]
        # Earlier history belongs to other runs, and a system prompt is the same in all of an agent's.
        messages = [m for turn in data.turns for m in turn.messages if not m.context and m.role != "system"]
        sentences += _story(agent_id, data, messages, has_task=bool(sentences))
        pieces = list(_pieces(data, messages))
    else:
        own = ((key, text) for key, text in leaves(without_recalled_in(raw)) if key not in _STRUCTURAL_KEYS)
        held = [(key, text) for key, text in own if text and text != task]
        sentences += _free_form(held)
        pieces = [text for _, text in held]
    summary = jsontext.plain_text(" ".join(sentences) or f"A run of {shorten(agent_id, 60)} that holds no text.")
    words = _words([summary, task, *pieces])
    return summary, f"{words} {_words([judged])}" if judged else words


def _own_words(message: Message) -> Message:
    if message.role == "assistant" or OPENING not in message.text:
        return message
    return replace(message, content=[Text(without_recalled(message.text, is_result=message.role == "tool"))])


def _story(agent_id: str, data: Data, messages: list[Message], *, has_task: bool) -> Iterator[str]:
    if not any(message.text.strip() or message.tool_calls for message in messages):
        calls = len(data.turns)
        models = f" to {shorten(', '.join(data.metadata.models), 80)}" if data.metadata.models else ""
        yield f"{shorten(agent_id, 60)} made {calls} model call{'s' * (calls != 1)}{models}; no text was recorded."
    # A sub-agent's prompt is not the user's, nor is its reply the answer.
    thread = "main" if any(turn.thread == "main" for turn in data.turns) else data.turns[0].thread
    main = [m for turn in data.turns if turn.thread == thread for m in turn.messages if not m.context]
    requests = [m.text for m in main if m.role == "user" and m.text.strip()]
    if requests and not has_task:
        yield f"Request: {_sentence(shorten(requests[0], 200))}"
    if len(requests) > 1:
        yield f"Follow-up: {_sentence(shorten(max(requests[1:], key=len), 120))}"
    if actions := _actions(messages) or [shorten(name, 60) for name in data.metadata.tools_used[:_MAX_ACTIONS]]:
        yield f"Did: {', '.join(actions)}."
    # Without a main thread, the run's answer may come from any of its agents.
    replies = [m for m in (main if thread == "main" else messages) if m.role == "assistant" and m.text.strip()]
    failure = data.metadata.error or data.turns[-1].error
    yield from _ending(data.metadata, failure, replies[-1].text if replies else None, data.outcome.type)


def _actions(messages: list[Message]) -> list[str]:
    """Each tool once, in order of first use, with one call's arguments: the first to fail, else the first."""
    calls: dict[str, list[ToolCall]] = {}
    errors: dict[str, tuple[ToolCall, str]] = {}
    latest: dict[str | None, ToolCall] = {}  # Some models use one call id again in every turn.
    for message in messages:
        for call in message.tool_calls:
            calls.setdefault(call.function.name, []).append(call)
            latest[call.id] = call
        if message.is_error and (failed := latest.get(message.tool_call_id)):
            errors.setdefault(failed.function.name, (failed, message.text))
    shown = set(sorted(calls, key=lambda name: name not in errors)[:_MAX_ACTIONS])
    actions = []
    for name, made in calls.items():
        if name in shown:
            call, error = errors.get(name, (made[0], None))
            action = f"{shorten(name, 60)}({_arguments(call.function.arguments)})"
            if error is not None:
                action += f" [error: {shorten(error, 80)}]" if error.strip() else " [error]"
            actions.append(action + (f" and {len(made) - 1} more like it" if len(made) > 1 else ""))
    others = len(calls) - len(shown)
    return [*actions, f"{others} other tool{'s' * (others != 1)}"] if others else actions


def _arguments(arguments: str) -> str:
    values = list(islice(leaves(arguments), 12))
    # Short values name things (an order, a city, a path); long ones are bodies of text.
    salient = sorted(values, key=lambda pair: len(pair[1]) > 40)[:_MAX_ARGUMENTS]
    return ", ".join(f"{shorten(key, 24)}={shorten(text, 40)}" if key else shorten(text, 40) for key, text in salient)


def _ending(metadata: Metadata, failure: Failure | None, reply: str | None, outcome: str) -> Iterator[str]:
    ending = _ENDINGS.get(metadata.status, "Running")
    if metadata.status == "completed" and outcome == "partial_success":
        ending = "Stopped at a limit" + (f" ({shorten(metadata.stop_reason, 40)})" if metadata.stop_reason else "")
    if reply:
        yield f"{'Answer' if ending == 'Completed' else 'Last reply'}: {_sentence(shorten(reply, 200))}"
    if failure and (reason := ": ".join(filter(None, [failure.type, failure.message]))):
        yield _sentence(f"{ending}: {shorten(reason, 160)}")
    elif ending != "Completed" or not reply:
        yield f"{ending}."


def _free_form(held: list[tuple[str, str]]) -> list[str]:
    """The start of what the data says, and its end."""
    chosen = held if len(held) <= 8 else [*held[:5], *held[-3:]]
    return [
        _sentence(("" if key in ("", "text", "content") else f"{shorten(key, 24)}: ") + shorten(text, 120))
        for key, text in chosen
    ]


def _sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", "…", "。")) else text + "."


def _pieces(data: Data, messages: list[Message]) -> Iterator[str]:
    """A run's texts, those that best identify it first."""
    for failure in (data.metadata.error, *(turn.error for turn in data.turns)):
        if failure:
            yield f"{failure.type or ''} {failure.message or ''}"
    yield from data.metadata.tools_used
    yield from (message.text for message in messages if message.is_error)
    yield from (message.text for message in messages if message.role == "user")
    for call in (call for message in messages for call in message.tool_calls):
        yield call.function.name
        yield from (text for _, text in leaves(call.function.arguments))
    yield from (message.text for message in reversed(messages) if message.role == "assistant")
    for message in messages:
        if message.role == "tool":
            yield from (text for _, text in leaves(message.text))


def _words(pieces: Iterable[str]) -> str:
    """Distinct words. Codes have an allowance of their own, so that prose cannot crowd them out."""
    prose: dict[str, None] = {}
    codes: dict[str, None] = {}
    for piece in pieces:
        for word in _WORD.findall(piece[:_MAX_PIECE]):
            is_code = len(word) >= 3 and (not word.isalpha() or word.isupper())
            kept, limit = (codes, _MAX_CODES) if is_code else (prose, _MAX_PROSE_WORDS)
            if len(kept) < limit and len(word) <= 64:
                kept[word.lower() if word.isascii() else word] = None
        if len(prose) >= _MAX_PROSE_WORDS and len(codes) >= _MAX_CODES:
            break
    return " ".join([*prose, *codes])
