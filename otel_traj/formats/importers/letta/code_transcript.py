"""transcript.jsonl: what Letta Code's client showed of one conversation. It has no models and no token counts."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import values
from otel_traj.dialects.letta import conventions
from otel_traj.document import Failure, Function, Message, Part, Reasoning, Text, ToolCall
from otel_traj.formats.files.sources import Source
from otel_traj.formats.importers.letta.code_turns import time_ns, word
from otel_traj.formats.importers.protocol import Agent, Found, entries, folder_from
from otel_traj.formats.importers.sessions.events import Call, Event, Failed, Gap, Prompt, Result, Session
from otel_traj.providers import Reply

_FILE_NAME = "transcript.jsonl"
_REPLY_KINDS = ("reasoning", "assistant", "tool_call")

_Line = dict[str, Any]


def _discover(folder: Path) -> Iterator[Found]:
    """The local backend's agents are left to its store, which holds more."""
    paths = folder.glob(f"*/*/{_FILE_NAME}")
    return (Found(path) for path in paths if not path.parent.parent.name.startswith("agent-local-"))


AGENT = Agent("letta-code", lambda: folder_from("LETTA_TRANSCRIPT_ROOT", ".letta/transcripts"), _discover)


def detect(source: Source) -> bool:
    return any(word(line.get("kind")) in ("user", *_REPLY_KINDS) and "captured_at" in line for line in source.samples)


def read(source: Source) -> Iterator[Session]:
    lines = entries(source)
    if (first := next(lines, None)) is None:
        return
    # No line names the conversation. Its folder does, except that every agent has one called "default".
    folder = source.path.absolute().parent if source.path and source.path.name == _FILE_NAME else None
    named = folder and (f"{folder.parent.name}/default" if folder.name == "default" else folder.name)
    yield Session(AGENT.name, named or _digest(first), _events(chain([first], lines)))


def _events(lines: Iterable[_Line]) -> Iterator[Event]:
    reply: list[_Line] = []
    seen: dict[str, int] = {}
    for line in lines:
        kind, text = word(line.get("kind")), values.text(line.get("text")) or ""
        if reply and kind in ("user", "error", *_REPLY_KINDS) and _ends_reply(reply, line):
            yield from _call(reply)
            reply = []
        if kind in _REPLY_KINDS:
            reply.append(line)
        elif kind == "user":
            # Lines that were written together have one time, and the same words may be among them twice.
            key = _digest(line)
            seen[key] = seen.get(key, 0) + 1
            messages = conventions.user_messages(Message("user", [Text(text)]))
            yield Prompt(f"{key}-{seen[key]}", line.get("captured_at"), messages)
        elif kind == "error":
            yield Failed(Failure(message=text), line.get("captured_at"))
        else:
            yield Gap("unknown_message")
    yield from _call(reply)


def _ends_reply(reply: list[_Line], line: _Line) -> bool:
    """Calls that follow each other are taken as one reply's: the file does not tell them from two."""
    kind = word(line.get("kind"))
    if kind not in _REPLY_KINDS:
        return True
    ids = {given for each in (reply[-1], line) if (given := values.label(each.get("source_message_id")))}
    return len(ids) > 1 or (kind != "tool_call" and word(reply[-1].get("kind")) == "tool_call")


def _call(lines: list[_Line]) -> Iterator[Event]:
    parts: list[Part] = []
    calls, results = [], []
    for line in lines:
        kind, text = word(line.get("kind")), values.text(line.get("text"))
        if kind != "tool_call":
            parts += [Reasoning(text) if kind == "reasoning" else Text(text)] if text else []
            continue
        call_id, name = values.label(line.get("source_line_id")), values.label(line.get("name")) or ""
        calls.append(ToolCall(id=call_id, function=Function(name, jsontext.as_text(line.get("argsText") or {}))))
        if line.get("resultText") is not None or line.get("resultOk") is not None:
            content: list[Part] = [] if line.get("resultText") is None else [Text(jsontext.as_text(line["resultText"]))]
            has_failed = str(line.get("resultOk")).lower() in ("false", "0")
            message = Message("tool", content, tool_call_id=call_id, name=name, is_error=has_failed)
            results.append(Result(message, line.get("captured_at")))
    if lines:
        yield Call(reply=Reply(choices=[Message("assistant", parts, calls)]), time=lines[0].get("captured_at"))
        yield from results


def _digest(line: _Line) -> str:
    content = [line.get("text"), time_ns(line.get("captured_at")), line.get("source_line_id")]
    return hashlib.sha256(jsontext.dumps(content)).hexdigest()[:32]
