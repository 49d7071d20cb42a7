"""What a run was about, in its own words: a summary to read, and the text that search indexes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Literal

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.document import Message, Text, Trajectory, read_data
from otel_traj.document.conversations import MIN_TOPIC_CHARS, earlier_messages
from otel_traj.document.failures import error_of
from otel_traj.document.recalled import has_opening, without_recalled, without_recalled_in
from otel_traj.document.transcript import ToolUse, Transcript
from otel_traj.jsontext import leaves, shorten

_MAX_ACTIONS = 6
_MAX_ARGUMENTS = 3
# These bound the index entry of a run, however long it is.
_MAX_PROSE_WORDS = 200
_MAX_CODES = 150
_MAX_PIECE = 20_000
# A longer request says by itself what it is about.
_MAX_FOLLOW_UP_WORDS = 15

_STRUCTURAL_KEYS = frozenset({"role", "type", "schema_version", "message_id", "tool_call_id", "step_id", "timestamp"})
_WORD = re.compile(r"[^\W_]+")
_ABOUT = re.compile(
    r"Request: .{1,205}? About: (.+?[.!?…。])"
    r"(?: (?:Follow-up:|Did:|Answer:|Last reply:|Completed|Failed|Cancelled|Never finished|Stopped at a limit)|$)"
)
_ENDINGS = {"completed": "Completed", "failed": "Failed", "cancelled": "Cancelled", "incomplete": "Never finished"}


@dataclass(frozen=True)
class Action:
    """A tool that a run used, shown by one of its calls: the first to fail, else the first."""

    # Empty for the count of the tools that are left out.
    tool: str
    detail: str = ""
    failed: bool = False


@dataclass(frozen=True)
class Section:
    """A part of a summary. Only "Did" has `actions`, which its text lists."""

    label: Literal["Request", "About", "Follow-up", "Did", "Answer", "Last reply", "Ending", ""]
    text: str
    actions: tuple[Action, ...] = ()


def summarise(
    agent_id: str, task: str | None, raw: dict[str, Any], judged: str = "", earlier_tasks: Sequence[str] = ()
) -> tuple[str, str]:
    """The summary, and the words by which the run is found. `judged` is what a judge wrote about it.

    `earlier_tasks` stand in for a history that the run does not hold.
    """
    sections, pieces = _read(agent_id, task, raw, earlier_tasks)
    summary = _prose(sections)
    words = _words(chain([summary], pieces))
    return summary, f"{words} {_words([judged])}" if judged else words


def task_with_topic(task: str | None, summary: str | None) -> str:
    """The task, after what it is about if the summary shows it to be a follow-up."""
    task, found = without_recalled(task or ""), _ABOUT.match(summary or "")
    return f"{found[1]} {task}" if found else task


def summary_sections(record: Trajectory) -> list[Section]:
    """The stored summary in sections. Empty if it is to be shown as plain text, as one that a judge wrote is."""
    if not (record.searchable_summary and isinstance(record.data, dict)):
        return []
    sections, _ = _read(record.agent_id, record.task, record.data)
    is_stored = _prose(sections) == record.searchable_summary
    return sections if is_stored and all(section.label for section in sections) else []


def _read(
    agent_id: str, task: str | None, raw: dict[str, Any], earlier_tasks: Sequence[str] = ()
) -> tuple[list[Section], Iterator[str]]:
    """The summary's sections, and the run's texts."""
    # What a run was told of other runs would make it a match for their tasks.
    data, task = read_data(raw), without_recalled(task or "")
    sections = [Section("Request", _sentence(shorten(task, 200)))] if task.strip() else []
    if data and data.turns:
        for turn in data.turns:
            turn.messages = [_own_words(message) for message in turn.messages]
        transcript = Transcript(data)
        # Earlier history belongs to other runs, and a system prompt is the same in all of an agent's.
        messages = [m for turn in data.turns for m in turn.messages if not m.context and m.role != "system"]
        story = list(_story(agent_id, transcript, messages, has_task=bool(sections)))
        if sections and (topic := _topic(task, transcript, earlier_tasks)):
            sections.append(Section("About", topic))
        sections += story
        return sections, chain([task], _pieces(transcript, messages))
    own = ((key, text) for key, text in leaves(without_recalled_in(raw)) if key not in _STRUCTURAL_KEYS)
    held = [(key, text) for key, text in own if text and text != task]
    sections += [Section("", sentence) for sentence in _free_form(held)]
    empty = Section("", f"A run of {shorten(agent_id, 60)} that holds no text.")
    return sections or [empty], chain([task], (text for _, text in held))


def _topic(task: str, transcript: Transcript, earlier_tasks: Sequence[str]) -> str:
    """What a short request in a chat is about: the last request that says something, and the reply that it answers."""
    history = earlier_messages(transcript.data)
    if len(_WORD.findall(task[:_MAX_PIECE])) > _MAX_FOLLOW_UP_WORDS or len(task) > 200:
        return ""
    # In a group's chat, others' words are not this user's topic.
    speaker = transcript.requests[0].name if transcript.requests else None
    own = (message.text for message in history if message.role == "user" and message.name == speaker)
    asked = [text for text in map(without_recalled, [*earlier_tasks, *own]) if text.strip()]
    if not asked:
        return ""
    request = next((text for text in reversed(asked) if len(text) >= MIN_TOPIC_CHARS), max(asked, key=len))
    is_shared = any(message.role == "user" and message.name != speaker for message in history)
    said = [shorten(request, 160), shorten(history[-1].text, 120) if history and not is_shared else ""]
    return " ".join(_sentence(text) for text in said if text.strip())


def _prose(sections: list[Section]) -> str:
    sentences = (s.text if s.label in ("", "Ending") else f"{s.label}: {s.text}" for s in sections)
    return jsontext.plain_text(" ".join(sentences))


def _own_words(message: Message) -> Message:
    if message.role == "assistant" or not has_opening(message.text):
        return message
    return replace(message, content=[Text(without_recalled(message.text, is_result=message.role == "tool"))])


def _story(agent_id: str, transcript: Transcript, messages: list[Message], *, has_task: bool) -> Iterator[Section]:
    data = transcript.data
    if not any(message.text.strip() or message.tool_calls for message in messages):
        calls = f"{len(data.turns)} model call{'s' * (len(data.turns) != 1)}"
        models = f" to {shorten(', '.join(data.metadata.models), 80)}" if data.metadata.models else ""
        yield Section("", f"{shorten(agent_id, 60)} made {calls}{models}; no text was recorded.")
    requests = [message.text for message in transcript.requests if message.text.strip()]
    if requests and not has_task:
        yield Section("Request", _sentence(shorten(requests[0], 200)))
    if len(requests) > 1:
        yield Section("Follow-up", _sentence(shorten(max(requests[1:], key=len), 120)))
    named = [Action(shorten(name, 60)) for name in data.metadata.tools_used[:_MAX_ACTIONS]]
    if actions := _actions(transcript.uses) or named:
        yield Section("Did", ", ".join(action.tool + action.detail for action in actions) + ".", tuple(actions))
    yield from _ending(transcript)


def _actions(uses: list[ToolUse]) -> list[Action]:
    """Each tool once, in order of first use. Where there are too many, those that failed are kept."""
    by_tool: dict[str, list[ToolUse]] = {}
    for use in uses:
        if use.call or use.arguments or use.failed:
            by_tool.setdefault(use.name, []).append(use)
    examples = [next((use for use in its if use.failed), its[0]) for its in by_tool.values()]
    shown = sorted(examples, key=lambda use: not use.failed)[:_MAX_ACTIONS]
    actions = [_action(use, len(by_tool[use.name]) - 1) for use in examples if use in shown]
    others = len(examples) - len(shown)
    return [*actions, Action("", f"{others} other tool{'s' * (others != 1)}")] if others else actions


def _action(use: ToolUse, more: int) -> Action:
    detail = f"({_arguments(use.arguments)})"
    if use.error is not None:
        reason = shorten(use.error.removeprefix("Error: "), 80)
        detail += f" [error: {reason}]" if reason else " [error]"
    return Action(shorten(use.name, 60), detail + (f" and {more} more like it" if more else ""), use.failed)


def _arguments(arguments: str) -> str:
    values = list(islice(leaves(arguments), 12))
    # Short values name things (an order, a city, a path); long ones are bodies of text.
    salient = sorted(values, key=lambda pair: len(pair[1]) > 40)[:_MAX_ARGUMENTS]
    return ", ".join(f"{shorten(key, 24)}={shorten(text, 40)}" if key else shorten(text, 40) for key, text in salient)


def _ending(transcript: Transcript) -> Iterator[Section]:
    metadata, answer, failure = transcript.data.metadata, transcript.answer, transcript.failure
    ending = _ENDINGS.get(metadata.status, "Running")
    if metadata.status == "completed" and transcript.data.outcome.type == "partial_success":
        ending = "Stopped at a limit" + (f" ({shorten(metadata.stop_reason, 40)})" if metadata.stop_reason else "")
    if answer:
        yield Section("Answer" if ending == "Completed" else "Last reply", _sentence(shorten(answer.text, 200)))
    if failure and failure.text:
        yield Section("Ending", _sentence(f"{ending}: {shorten(failure.text, 160)}"))
    elif ending != "Completed" or not answer:
        yield Section("Ending", f"{ending}.")


def _free_form(held: list[tuple[str, str]]) -> list[str]:
    """The start of what the data says, and its end."""
    chosen = held if len(held) <= 8 else [*held[:5], *held[-3:]]
    return [
        _sentence(("" if key in ("", "text", "content") else f"{shorten(key, 24)}: ") + shorten(text, 120))
        for key, text in chosen
    ]


def _sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", "…", "。")) else text + "."


def _pieces(transcript: Transcript, messages: list[Message]) -> Iterator[str]:
    """A run's texts, those that best identify it first."""
    data, others = transcript.data, [use for use in transcript.uses if not use.native]
    messages = messages + [_own_words(use.result) for use in others if use.result]
    for failure in (data.metadata.error, *(turn.error for turn in data.turns)):
        if failure:
            yield failure.text
    yield from data.metadata.tools_used
    yield from (message.text for message in messages if error_of(message) is not None)
    yield from (message.text for message in messages if message.role == "user")
    for call in (call for message in messages for call in message.tool_calls):
        yield call.function.name
        yield from (text for _, text in leaves(call.function.arguments))
    yield from (text for use in others for _, text in leaves(use.arguments))
    yield from (message.text for message in reversed(messages) if message.role == "assistant")
    for message in messages:
        if message.role == "tool":
            yield from (text for _, text in leaves(message.text))


def _words(pieces: Iterable[str]) -> str:
    """Distinct words. Codes have a limit of their own, so that prose cannot crowd them out."""
    prose: dict[str, None] = {}
    codes: dict[str, None] = {}
    seen: set[str] = set()
    for piece in pieces:
        for word in _WORD.findall(piece[:_MAX_PIECE]):
            if word in seen:
                continue
            seen.add(word)
            is_code = len(word) >= 3 and (not word.isalpha() or word.isupper())
            kept, limit = (codes, _MAX_CODES) if is_code else (prose, _MAX_PROSE_WORDS)
            if len(kept) < limit and len(word) <= 64:
                kept[word.lower() if word.isascii() else word] = None
        if len(prose) >= _MAX_PROSE_WORDS and len(codes) >= _MAX_CODES:
            break
    return " ".join([*prose, *codes])
