"""OpenCode's sessions: its SQLite database, and the JSON that `opencode export` prints.

Both hold messages made of parts. One tool part has a call and its result. A sub-agent is a session with a parent, and a
fork begins with copies that keep their times.
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from otel_traj import jsontext
from otel_traj.document import Failure, Media, Message, Part, Reasoning, Text
from otel_traj.formats.files import databases, spellings
from otel_traj.formats.files.sources import Source
from otel_traj.formats.importers.protocol import Agent, Found, entries, folder_from
from otel_traj.formats.importers.sessions.events import (
    Attributes,
    Call,
    Compaction,
    Context,
    Event,
    Gap,
    Interruption,
    Prompt,
    Result,
    Session,
    messages_of,
)
from otel_traj.formats.importers.sessions.runs import time_of
from otel_traj.formats.importers.sessions.sub_agents import Child, nested
from otel_traj.providers import Reply, Usage
from otel_traj.providers.values import count, known_sum, mapping, objects, other, text, tool_call, tool_result

Record = dict[str, Any]

_SESSIONS = """
    select session.*, (
        select count(*) || ' ' || coalesce(max(time_updated), '') from message where session_id = session.id
    ) as progress from session order by time_updated desc
"""
_REFUSED = re.compile(r"(Error: )?The user (rejected permission|dismissed this question)")
_TOOL_STATES = ("pending", "running", "completed", "error")
# The text of these files is in a part of its own.
_INLINED = ("text/plain", "application/x-directory")


def _discover(folder: Path) -> Iterator[Found]:
    return (Found(path, [databases.log_of(path)]) for path in folder.glob("opencode*.db"))


AGENT = Agent("opencode", lambda: folder_from("XDG_DATA_HOME", ".local/share") / "opencode", _discover)


def detect(source: Source) -> bool:
    return databases.has_tables(source, "session", "message", "part") or any(map(_is_export, source.samples[:1]))


def _is_export(record: Record) -> bool:
    first = next(iter(objects(record.get("messages"))), {})
    return "id" in mapping(record.get("info")) and "role" in mapping(first.get("info")) and "parts" in first


def read(source: Source) -> Iterator[Session]:
    if source.path and databases.is_database(source):
        yield from databases.until_error(source, _stored_sessions(source, source.path))
        return
    for export in filter(_is_export, entries(source)):
        info = export["info"]
        yield Session(AGENT.name, str(info["id"]), _events(info, objects(export["messages"]), []))


def _stored_sessions(source: Source, path: Path) -> Iterator[Session]:
    with databases.opened(path) as database:
        rows = {row["id"]: dict(row) for row in database.execute(_SESSIONS).fetchall()}
        by_parent = defaultdict(list)
        for row in rows.values():
            by_parent[row.get("parent_id") if row.get("parent_id") in rows else None].append(row)

        def events(row: Record) -> Iterator[Event]:
            children = [
                Child(child["id"], _agent_name(child), child.get("time_created"), partial(events, child))
                for child in reversed(by_parent[row["id"]])
            ]
            info = row | {"time": {"created": row.get("time_created")}}
            return _events(info, _stored_messages(database, row["id"]), children)

        def version(row: Record) -> str:
            return " ".join([f"{row['time_updated']} {row['progress']}", *map(version, by_parent[row["id"]])])

        for row in by_parent[None]:
            yield Session(AGENT.name, row["id"], databases.until_error(source, events(row)), version(row))


def _agent_name(row: Record) -> str | None:
    named = re.search(r"\(@(.+) subagent\)$", text(row.get("title")) or "")
    return text(row.get("agent")) or (named[1] if named else None)


def _stored_messages(database: sqlite3.Connection, session_id: str) -> Iterator[Record]:
    query = "select id, data from message where session_id = ? order by time_created, id"
    for message_id, data in database.execute(query, [session_id]).fetchall():
        parts = database.execute("select data from part where message_id = ? order by id", [message_id]).fetchall()
        info = mapping(jsontext.parsed(data)) | {"id": message_id}
        yield {"info": info, "parts": [jsontext.parsed(part["data"]) for part in parts]}


def _events(info: Record, messages: Iterable[Record], children: list[Child]) -> Iterator[Event]:
    thread = _Thread(info)
    return nested(thread.events(messages), children, thread.callers)


class _Thread:
    def __init__(self, session: Record) -> None:
        self._session, self._created = session, _time(session, "created") or ""
        self.callers: dict[str, str] = {}
        # What the model sees, by the stored message that it is from. A compaction keeps the end of it.
        self._history: list[tuple[Any, Message]] = []
        self._kept_from: Any = None
        self._is_copy = False
        self._busy_until = ""

    def events(self, messages: Iterable[Record]) -> Iterator[Event]:
        yield Attributes(text(self._session.get("directory")), version=text(self._session.get("version")))
        for number, message in enumerate(messages):
            info, parts = mapping(message.get("info")), objects(message.get("parts"))
            if info.get("role") == "user":
                events = self._user(f"{self._session['id']}-{info.get('id') or number}", info, parts)
            elif info.get("role") == "assistant":
                events = self._assistant(info, parts)
            else:
                events = iter([Gap("unreadable_content")])
            for event in events:
                self._history += [(info.get("id"), shown) for shown in messages_of(event)]
                yield event
            if not _is_understood(message):
                yield Gap("unreadable_content")

    def _user(self, prompt_id: str, info: Record, parts: list[Record]) -> Iterator[Event]:
        time, parts = _time(info, "created"), [part for part in parts if not part.get("ignored")]
        typed = [part for part in parts if _is_typed(part)]
        task = "\n".join(filter(None, (text(part.get("text") or part.get("prompt")) for part in typed)))
        messages = [Message("user", content)] if (content := _content(parts)) else []
        for part in parts:
            if part.get("type") == "compaction":
                self._kept_from = part.get("tail_start_id")
        was_copy, self._is_copy = self._is_copy, bool(time and time < self._created)
        if (typed and not (time and time < self._busy_until)) or was_copy != self._is_copy:
            yield Prompt(prompt_id, time, messages, task or None, self._is_copy)
        else:
            yield from (Context(message, time) for message in messages)

    def _assistant(self, info: Record, parts: list[Record]) -> Iterator[Event]:
        error, steps = mapping(info.get("error")), _steps(parts)
        yield Attributes(text(mapping(info.get("path")).get("cwd")))
        start_time, self._busy_until = _time(info, "created"), ""
        for step in steps:
            tools = [part for part in step if part.get("type") == "tool"]
            call = _call(info, step, tools, start_time, is_last=step is steps[-1])
            results = [result for tool in tools if (result := _result(tool))]
            for tool in tools:
                child_id = text(mapping(mapping(tool.get("state")).get("metadata")).get("sessionId"))
                if tool.get("tool") == "task" and child_id:
                    self.callers.setdefault(child_id, text(tool.get("callID")) or "")
            if _is_model_call(info, step, tools):
                yield call
                yield from results
            else:
                yield from map(Context, [*call.reply.choices, *(result.message for result in results)])
            start_time = max([time_of(call.time) or "", *(result.time or "" for result in results)]) or None
        refused = any(result.message.is_error and _REFUSED.match(result.message.text) for result in results)
        if refused or error.get("name") == "MessageAbortedError":
            yield Interruption(_time(info, "completed"))
        elif call.is_aside and call.reply.choices and info.get("finish") and not error:
            start = next((at for at, (key, _) in enumerate(self._history) if key == self._kept_from), None)
            kept = self._history[start:] if self._kept_from and start is not None else []
            self._history = [(info.get("id"), call.reply.choices[0]), *kept]
            yield Compaction([message for _, message in self._history], call.time)
        elif tools and not error:
            self._busy_until = _time(info, "completed") or ""


def _is_understood(message: Record) -> bool:
    info = mapping(message.get("info"))
    if not isinstance(message.get("parts"), list) or (
        mapping(info.get("time")).get("created") and not _time(info, "created")
    ):
        return False
    for part in objects(message["parts"]):
        if part.get("type") in ("text", "reasoning") and not isinstance(part.get("text"), str):
            return False
        is_tool = part.get("type") == "tool" and mapping(part.get("state")).get("status") in _TOOL_STATES
        if "callID" in part and not is_tool:
            return False
    return True


def _is_typed(part: Record) -> bool:
    return ("text" in part or part.get("type") in ("file", "subtask")) and not part.get("synthetic")


def _steps(parts: list[Record]) -> list[list[Record]]:
    """The parts of each model call. Where none marks a step, words after a tool's result are from the next call."""
    is_marked = any(part.get("type") == "step-start" for part in parts)
    steps: list[list[Record]] = [[]]
    for part in parts:
        if is_marked:
            begins = part.get("type") == "step-start" and any(p.get("type") == "step-start" for p in steps[-1])
        else:
            begins = part.get("type") in ("text", "reasoning") and any(map(_result, steps[-1][-1:]))
        steps += [[]] * begins
        steps[-1].append(part)
    return steps


def _is_model_call(info: Record, step: list[Record], tools: list[Record]) -> bool:
    """False for a reply that has not ended, and for a command that the person ran, which is stored as a tool call."""
    kinds = [part.get("type") for part in step]
    if "tokens" not in info or info.get("error") or "step-finish" in kinds or _usage(info["tokens"]) != Usage():
        return True
    return "step-start" in kinds if tools else bool(info.get("finish") or _time(info, "completed"))


def _call(info: Record, step: list[Record], tools: list[Record], start_time: str | None, *, is_last: bool) -> Call:
    finish = next((part for part in step if part.get("type") == "step-finish"), {})
    whole = info if is_last else {}
    calls = [tool_call(tool.get("callID"), tool.get("tool"), mapping(tool.get("state")).get("input")) for tool in tools]
    message, error = Message("assistant", _content(step), calls), mapping(whole.get("error"))
    reply = Reply(
        choices=[message] if message.content or calls or finish else [],
        finish_reasons=[text(finish.get("reason") or whole.get("finish"))],
        usage=_usage(finish.get("tokens") or whole.get("tokens")),
    )
    if error.get("name") == "MessageAbortedError":
        reply.finish_reasons = reply.finish_reasons if finish else ["cancelled"]
    elif error:
        reply.error = Failure(text(error.get("name")), text(mapping(error.get("data")).get("message")))
    # A message is completed only when its tools are, and each of those starts as soon as its call has arrived.
    times = [_time(part, "end") or _time(mapping(part.get("state")), "start") or "" for part in step]
    return Call(
        reply=reply,
        time=max(times, default=None) or _time(whole, "completed"),
        start_time=start_time,
        request_model=text(info.get("modelID")),
        provider=text(info.get("providerID")),
        is_aside=info.get("summary") is True,
    )


def _result(tool: Record) -> Result | None:
    state = mapping(tool.get("state"))
    if (status := state.get("status")) not in ("completed", "error"):
        return None
    output = state.get("output" if status == "completed" else "error")
    content = [Text(jsontext.as_text(output or "")), *_content(objects(state.get("attachments")))]
    failed = status == "error" or bool(spellings.counts(mapping(state.get("metadata")).get("exit")))
    message = tool_result(tool.get("callID"), content, failed=failed, name=tool.get("tool"))
    return Result(message, _time(state, "end"), _time(state, "start"))


def _content(parts: list[Record]) -> list[Part]:
    content: list[Part] = []
    for part in parts:
        kind, words, mime_type = part.get("type"), text(part.get("text")), text(part.get("mime"))
        if words and kind in ("text", "reasoning"):
            content.append(Text(words) if kind == "text" else Reasoning(words))
        elif words:
            content.append(other(str(kind), {"text": words}))
        elif kind == "file" and mime_type not in _INLINED and (url := text(part.get("url"))):
            modality = (mime_type or "").partition("/")[0]
            content.append(Media.from_uri(modality if modality in ("image", "audio") else "document", mime_type, url))
    return content


def _usage(tokens: Any) -> Usage:
    """OpenCode's input count lacks cached tokens, and its output may lack reasoning. Both are added here."""
    tokens = mapping(spellings.counts(tokens))
    given, output, reasoning, total = (count(tokens.get(key)) for key in ("input", "output", "reasoning", "total"))
    read, written = (count(mapping(tokens.get("cache")).get(key)) for key in ("read", "write"))
    if not known_sum(given, output, read, written):
        return Usage()
    is_apart = total == known_sum(given, read, written, output, reasoning) or (reasoning or 0) > (output or 0)
    return Usage(
        input_tokens=None if given is None else known_sum(given, read, written),
        output_tokens=known_sum(output, reasoning) if is_apart else output,
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=reasoning,
    )


def _time(record: Record, key: str) -> str | None:
    return time_of(mapping(record.get("time")).get(key))
