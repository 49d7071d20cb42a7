"""pi's sessions: `sessions/<folder>/*.jsonl`, a tree of entries linked by `id` and `parentId`.

Branches share the file. A fork is another file, which begins with copies that keep their times.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from otel_traj.document import Failure, Media, Message, Part, Reasoning, Text
from otel_traj.formats.files import spellings
from otel_traj.formats.files.sources import Source
from otel_traj.formats.importers.protocol import Agent, Found, entries, folder_from
from otel_traj.formats.importers.sessions.events import (
    Attributes,
    Call,
    Compaction,
    Context,
    Event,
    Gap,
    Prompt,
    Result,
    Rewind,
    Session,
    messages_of,
)
from otel_traj.formats.importers.sessions.runs import time_of
from otel_traj.providers import Reply, Usage
from otel_traj.providers.values import count, known_sum, mapping, objects, other, text, tool_call, tool_result

Record = dict[str, Any]

_FINISH_REASONS = {"toolUse": "tool_calls", "aborted": "cancelled"}
_LETTA_ID = re.compile(r"(local-)?conv-|default$")
_SKILL = re.compile(r'\A<skill name="([^"]+)"[^>]*>\n.*?\n</skill>\s*', re.S)
# The length of a UUID. A shorter id may recur in another session.
_UNIQUE_LENGTH = 36
# Where a provider has no signature, pi notes the field that held the reasoning.
_NOT_SIGNATURES = ("reasoning", "reasoning_content", "reasoning_text")


def _discover(folder: Path) -> Iterator[Found]:
    chosen = os.environ.get("PI_CODING_AGENT_SESSION_DIR")
    return map(Found, (Path(chosen).expanduser() if chosen else folder / "sessions").rglob("*.jsonl"))


AGENT = Agent("pi", lambda: folder_from("PI_CODING_AGENT_DIR", ".pi/agent"), _discover)


def detect(source: Source) -> bool:
    """Whether the file is pi's. Letta Code's store has the same shape, but with `metadata` in each message."""
    if not any(map(is_header, source.samples[:1])) or Path(source.place).name == "messages.jsonl":
        return False
    messages = (mapping(entry.get("message")) for entry in source.samples)
    return not (_LETTA_ID.match(str(source.samples[0]["id"])) or any("metadata" in message for message in messages))


def is_header(entry: Record) -> bool:
    return entry.get("type") == "session" and "id" in entry


def read(source: Source) -> Iterator[Session]:
    records = entries(source)
    if is_header(header := next(records, {})):
        yield Session(AGENT.name, str(header["id"]), events(header, records, _task))


def events(header: Record, records: Iterable[Record], task: Callable[[str], str]) -> Iterator[Event]:
    """A session's events. `task` gives what the person typed, from the text of their message."""
    return _Tree(header, task).events(records)


def _task(sent: str) -> str:
    return _SKILL.sub(r"/skill:\1 ", sent)


class _Node(NamedTuple):
    parent_id: str | None
    messages: list[Message]
    # The nearest entry that gave an event, this one included.
    event_id: str | None


class _Tree:
    def __init__(self, header: Record, task: Callable[[str], str]) -> None:
        self._header, self._task = header, task
        is_fork = header.get("parentSession") or header.get("branchedFrom")
        self._forked_at = (is_fork and time_of(header.get("timestamp"))) or ""
        self._nodes: dict[str | None, _Node] = {}
        self._is_copy = False
        # The time of the last entry, if that is a tool's result. What was typed before it steers the same run.
        self._busy_until = ""

    def events(self, records: Iterable[Record]) -> Iterator[Event]:
        yield Attributes(text(self._header.get("cwd")))
        last_id = shown_id = None
        for number, entry in enumerate(records):
            entry_id = text(entry.get("id")) or str(number)
            if entry_id in self._nodes or is_header(entry):
                continue
            parent_id = text(entry.get("parentId", last_id))
            # The parent's line may have been broken.
            parent_id = parent_id if parent_id is None or parent_id in self._nodes else last_id
            event_id = self._event_id(parent_id)
            events = list(self._read(entry, entry_id, parent_id))
            if events and event_id != shown_id:
                yield Rewind(event_id)
            yield from events
            messages = [message for event in events for message in messages_of(event)]
            has_id = any(getattr(event, "id", None) for event in events)
            self._nodes[entry_id] = _Node(parent_id, messages, self._id(entry_id) if has_id else event_id)
            last_id, shown_id = entry_id, self._event_id(entry_id) if events else shown_id

    def _id(self, entry_id: str) -> str:
        return entry_id if len(entry_id) >= _UNIQUE_LENGTH else f"{self._header['id']}-{entry_id}"

    def _event_id(self, entry_id: str | None) -> str | None:
        return self._nodes[entry_id].event_id if entry_id else None

    def _read(self, entry: Record, entry_id: str, parent_id: str | None) -> Iterator[Event]:
        time, event_id = time_of(entry.get("timestamp")), self._id(entry_id)
        summary = [Message("user", [Text(words)])] if (words := text(entry.get("summary"))) else []
        match entry.get("type"):
            case "message":
                yield from self._message(mapping(entry.get("message")), time, event_id)
            case "custom_message":
                yield Context(Message("user", _content(entry.get("content"))), time, event_id)
            case "branch_summary" if summary:
                yield Context(summary[0], time, event_id)
            case "compaction" | "reset":
                yield Compaction(summary + self._kept(parent_id, entry.get("firstKeptEntryId")), time, event_id)
            case kind if kind != "custom" and entry.keys() & {"message", "firstKeptEntryId"}:
                yield Gap("unreadable_content")
        if summary and (usage := _usage(entry.get("usage"))) != Usage():
            reply = Reply(choices=[Message("assistant", summary[0].content)], usage=usage)
            yield Call(reply=reply, time=time, start_time=time, is_aside=True)

    def _kept(self, entry_id: str | None, first_id: Any) -> list[Message]:
        nodes = []
        while entry_id and first_id:
            nodes.append(self._nodes[entry_id])
            if entry_id == first_id:
                return [message for node in reversed(nodes) for message in node.messages]
            entry_id = nodes[-1].parent_id
        return []

    def _message(self, given: Record, time: str | None, event_id: str) -> Iterator[Event]:
        began = time_of(given.get("timestamp"))
        time, content = time or began, _content(given.get("content"))
        busy_until, self._busy_until = self._busy_until, ""
        was_copy, self._is_copy = self._is_copy, bool(time and time < self._forked_at)
        is_steering = bool(began and began < busy_until)
        if given.get("role") == "user" and not is_steering:
            message = Message("user", content)
            yield Prompt(event_id, time, [message], self._task(message.text).strip() or None, self._is_copy)
            return
        if was_copy != self._is_copy:
            yield Prompt(f"{event_id}-start", time, [], is_copy=self._is_copy)
        match given.get("role"):
            case "assistant":
                yield _call(given, content, time, began, event_id)
            case "toolResult":
                failed, self._busy_until = given.get("isError") is True, time or ""
                result = tool_result(given.get("toolCallId"), content, failed=failed, name=given.get("toolName"))
                yield Result(result, time, id=event_id)
            case "bashExecution":
                if not given.get("excludeFromContext"):
                    ran = f"$ {given.get('command')}\n{given.get('output') or ''}"
                    yield Context(Message("user", [Text(ran)]), time, event_id)
            case "user" | "custom" | "hookMessage" | "system":
                self._busy_until = busy_until
                yield Context(Message("system" if given["role"] == "system" else "user", content), time, event_id)
            case _:
                yield Gap("unreadable_content")


def _call(given: Record, content: list[Part], time: str | None, start_time: str | None, event_id: str) -> Call:
    blocks, reason = objects(given.get("content")), text(given.get("stopReason"))
    calls = [tool_call(b.get("id"), b.get("name"), b.get("arguments")) for b in blocks if b.get("type") == "toolCall"]
    reply = Reply(
        id=text(given.get("responseId")),
        model=text(given.get("responseModel")),
        choices=[Message("assistant", content, calls)]
        if content or calls or reason not in ("error", "aborted")
        else [],
        finish_reasons=[_FINISH_REASONS.get(reason or "", reason)],
        usage=_usage(given.get("usage")),
        error=Failure("llm_error", text(given.get("errorMessage"))) if reason == "error" else None,
    )
    model, provider = text(given.get("model")), text(given.get("provider"))
    return Call(reply=reply, time=time, start_time=start_time, request_model=model, provider=provider, id=event_id)


def _content(given: Any) -> list[Part]:
    parts: list[Part] = []
    for block in objects(given) if isinstance(given, list | None) else [{"type": "text", "text": given}]:
        match block.get("type"):
            case "text" if isinstance(words := block.get("text"), str):
                parts += [Text(words)] if words else []
            case "thinking":
                signature = text(block.get("thinkingSignature"))
                parts.append(
                    Reasoning(text(block.get("thinking")) or "", None if signature in _NOT_SIGNATURES else signature)
                )
            case "image" if data := text(block.get("data")):
                parts.append(Media.from_base64("image", text(block.get("mimeType")), data))
            case kind if kind != "toolCall":
                parts.append(other(str(kind), block))
    return parts


def _usage(counts: Any) -> Usage:
    """pi's input count lacks cached tokens, which are added here. All zeros mean that the provider reported nothing."""
    keys = ("input", "output", "cacheRead", "cacheWrite", "reasoning")
    given, output, read, written, reasoning = (count(spellings.counts(mapping(counts).get(key))) for key in keys)
    if not known_sum(given, output, read, written):
        return Usage()
    return Usage(
        input_tokens=None if given is None else known_sum(given, read, written),
        output_tokens=output,
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=reasoning,
    )
