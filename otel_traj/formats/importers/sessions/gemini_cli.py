"""Gemini CLI's sessions: `tmp/<project>/chats/session-*.jsonl`, and its sub-agents in a folder named after the session.

The file is a change log. A message recurs under its `id` as it grows, and `$set`, `$patch` and `$rewindTo` edit the
history. Older versions wrote one document with `messages`. What an edit removes still happened, so it stays in its run.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from otel_traj.document import Failure, Message, Reasoning, Text
from otel_traj.formats.files import spellings
from otel_traj.formats.files.sources import Source
from otel_traj.formats.importers.protocol import Agent, Found, entries, entries_beside, folder_from
from otel_traj.formats.importers.sessions.events import (
    Attributes,
    Call,
    Compaction,
    Context,
    Event,
    Failed,
    Gap,
    Interruption,
    Prompt,
    Result,
    Session,
    SubAgent,
)
from otel_traj.providers import Reply, gemini
from otel_traj.providers.values import items, mapping, objects, text, tool_call

Record = dict[str, Any]

_COUNTS = {
    "input": "promptTokenCount",
    "output": "candidatesTokenCount",
    "cached": "cachedContentTokenCount",
    "thoughts": "thoughtsTokenCount",
    "tool": "toolUsePromptTokenCount",
}
_INJECTED = re.compile(
    r"<(session_context|hook_context|loaded_context|state_snapshot)>.*?</\1>"
    r"|--- Content from referenced files ---.*|\A(System: )?Please continue\.\Z",
    re.S,
)
# These are shown to the person, and never sent to the model.
_NOTICES = ("info", "warning", "error")
_FILE_NAME = re.compile(r"[\w-]+")
# The length of a UUID without its hyphens. A shorter id may recur in another session.
_UNIQUE_LENGTH = 32


def _discover(folder: Path) -> Iterator[Found]:
    for path in folder.glob("tmp/*/chats/session-*.json*"):
        # Resuming turns a document into a change log.
        if path.suffix == ".jsonl" or (path.suffix == ".json" and not path.with_suffix(".jsonl").exists()):
            yield Found(path, sorted(path.parent.glob(f"{path.stem[-8:]}*/*.jsonl")))


AGENT = Agent("gemini-cli", lambda: folder_from("GEMINI_CLI_HOME", "") / ".gemini", _discover)


def detect(source: Source) -> bool:
    return any("sessionId" in record and "projectHash" in record for record in source.samples[:1])


def read(source: Source) -> Iterator[Session]:
    log, path = _Log(entries(source)), source.path
    if path and log.kind == "subagent" and any(path.parent.parent.glob("session-*.json*")):
        return
    cwd = None
    with suppress(OSError, ValueError):
        cwd = (path.parent.parent / ".project_root").read_text().strip() if path else None
    yield Session(AGENT.name, log.id, _with_folder(cwd, _events(log, source)))


def _with_folder(cwd: str | None, events: Iterator[Event]) -> Iterator[Event]:
    yield Attributes(cwd)
    yield from events


class _Log:
    """A change log, read. `steps` has each message where it first came, and the whole history after each removal."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.id, self.kind = "", ""
        self.steps: list[Record | list[Record]] = []
        self._known: dict[str, Record] = {}
        self._history: list[str] = []
        for record in records:
            if "$rewindTo" in record:
                kept = self._history.index(to) if (to := str(record["$rewindTo"])) in self._history else 0
                self._edit(self._history[:kept])
            elif "$patch" in record:
                self._patch(mapping(record["$patch"]))
            elif "id" in record:
                self._add(record)
            else:
                self._set(mapping(record.get("$set", record)))

    def _add(self, message: Record) -> str:
        if (key := str(message.get("id"))) in self._known:
            self._known[key] |= message
        else:
            self._known[key] = message
            self.steps.append(message)
            self._history.append(key)
        return key

    def _set(self, fields: Record) -> None:
        self.id = self.id or text(fields.get("sessionId")) or ""
        self.kind = text(fields.get("kind")) or self.kind
        if isinstance(fields.get("messages"), list):
            given = objects(fields["messages"])
            self._edit([key if (key := str(each.get("id"))) in self._known else self._add(each) for each in given])

    def _patch(self, patch: Record) -> None:
        for update in [patch, *objects(patch.get("updates"))]:
            # A patch restates a message for later prompts, as with a result cut short, so it only fills in.
            message = self._known.get(str(update.get("id")), {})
            message["content"] = message.get("content") or update.get("content") or ""
            results = {str(call.get("id")): call.get("result") for call in objects(update.get("toolCalls"))}
            for call in objects(message.get("toolCalls")):
                call["result"] = call.get("result") or results.get(str(call.get("id")))
        order = [key for key in map(str, items(patch.get("orderIds"))) if key in self._known]
        moved = {*order, *map(str, items(patch.get("removeIds")))}
        self._edit([key for key in self._history if key not in moved] + order)

    def _edit(self, history: list[str]) -> None:
        removed = set(self._history).difference(history)
        self._history = history
        if any(self._known[key].get("type") in ("user", "gemini") for key in removed):
            # A summary, and copies of the messages that it spares, are written as new messages just before the edit.
            kept = set() if any(_is_call(self._known[key]) for key in history) else set(history)
            while self.steps and isinstance(last := self.steps[-1], dict) and not _is_call(last):
                if str(last.get("id")) not in kept:
                    break
                self.steps.pop()
            self.steps.append([self._known[key] for key in history])


def _is_call(record: Record) -> bool:
    """Whether a model wrote this reply. Those that Gemini CLI writes by itself have parts, and no model."""
    is_own = isinstance(record.get("content"), list) and not (record.get("model") or record.get("tokens"))
    return record.get("type") == "gemini" and not is_own


def _events(log: _Log, source: Source) -> Iterator[Event]:
    # The last call's results that have been told, and those of them that the history holds.
    is_open, answered, held = False, set[str | None](), set[str | None]()
    for step, following in pairwise([*log.steps, {}]):
        if isinstance(step, list):
            yield Compaction(history := _history(step))
            held = {message.tool_call_id for message in history}
            continue
        time, kind, following = step.get("timestamp"), step.get("type"), mapping(following)
        messages = _messages(step.get("content"), "model" if kind == "gemini" else "user")
        said = "".join(message.text for message in messages)
        if _is_call(step):
            reply, results = _reply(step), _results(step, following)
            yield Call(reply=reply, time=time, request_model=reply.model, provider="gcp.gen_ai")
            yield from results
            calls = objects(step.get("toolCalls"))
            yield from (_sub_agent(log, call, source) for call in calls if call.get("agentId"))
            is_open = bool(reply.choices[0].tool_calls)
            answered = held = {each.message.tool_call_id for each in results}
            if calls and all(call.get("status") == "cancelled" for call in calls):
                yield Interruption(calls[-1].get("timestamp") or time)
        elif kind == "user" and (task := _task(step, messages)) is not None:
            # Commands such as /help are recorded, though the model never gets them.
            if not task.startswith(("/", "?")) or step.get("displayContent") or _is_call(following):
                key, is_open = str(step.get("id")), True
                yield Prompt(key if len(key) >= _UNIQUE_LENGTH else f"{log.id}-{key}", time, messages, task or None)
        elif kind in ("user", "gemini"):
            for message in messages:
                if message.role == "tool" and message.tool_call_id not in answered:
                    yield Result(message, time)
                elif message.role != "tool" or message.tool_call_id not in held:
                    yield Context(message, time)
        elif is_open and kind == "error":
            yield Failed(Failure(message=said), time)
        elif is_open and said.startswith("Request cancelled"):
            yield Interruption(time)
        elif kind not in _NOTICES:
            yield Gap("unreadable_content")
        if kind == "user" and not all(_has_text_or_more(part) for part in objects(step.get("content"))):
            yield Gap("unreadable_content")


def _has_text_or_more(part: Record) -> bool:
    return isinstance(part.get("text"), str) or bool(part.keys() - {"text"})


def _messages(content: Any, role: str) -> list[Message]:
    parts = list(map(_unwrapped, content if isinstance(content, list) else [content]))
    return gemini.read_messages([{"role": role, "parts": parts}]) if content else []


def _unwrapped(part: Any) -> Any:
    """Unwraps a tool's text, which Gemini CLI puts under `output` because the API takes only an object."""
    result = mapping(mapping(part).get("functionResponse"))
    if list(response := mapping(result.get("response"))) == ["output"]:
        return {"functionResponse": result | {"response": response["output"]}}
    return part


def _task(record: Record, messages: list[Message]) -> str | None:
    """What the person typed in a message. None if they typed none of it, and empty if they sent only a file."""
    if not messages or any(message.role == "tool" for message in messages):
        return None
    shown = (_messages(record.get("displayContent"), "user") or messages)[0]
    typed = _INJECTED.sub("", shown.text).strip()
    return typed if typed or not any(isinstance(part, Text) for part in shown.content) else None


def _reply(record: Record) -> Reply:
    said = (each for each in _messages(record.get("content"), "model") if each.role == "assistant")
    message = next(said, Message("assistant", []))
    thoughts = [
        "\n".join(filter(None, [text(thought.get("subject")), text(thought.get("description"))]))
        for thought in objects(record.get("thoughts"))
    ]
    if not any(isinstance(part, Reasoning) and part.text for part in message.content):
        message.content[:0] = map(Reasoning, filter(None, thoughts))
    if calls := objects(record.get("toolCalls")):
        message.tool_calls[:] = [tool_call(call.get("id"), call.get("name"), call.get("args") or {}) for call in calls]
    tokens = mapping(spellings.counts(record.get("tokens")))
    usage = gemini.read_usage({name: tokens.get(key) for key, name in _COUNTS.items()})
    return Reply(model=text(record.get("model")), choices=[message], usage=usage)


def _results(record: Record, following: Record) -> list[Result]:
    """A reply's tool results: from the next message, as they were sent, or in older versions from the calls."""
    sent = _messages(following.get("content"), "user") if following.get("type") == "user" else []
    results = []
    for call in objects(record.get("toolCalls")):
        call_id, result = text(call.get("id")), call.get("result")
        if isinstance(result, str):
            result = {"functionResponse": {"id": call_id, "name": call.get("name"), "response": result}}
        own = [message for message in _messages(result, "user") if message.role == "tool"]
        fitting = [each for each in [*sent, *own] if each.role == "tool" and each.tool_call_id in (call_id, None)]
        if fitting:
            failed = fitting[0].is_error or call.get("status") in ("error", "cancelled") or None
            message = Message("tool", fitting[0].content, [], call_id, failed, text(call.get("name")))
            results.append(Result(message, call.get("timestamp")))
    return results


def _history(records: list[Record]) -> list[Message]:
    messages: list[Message] = []
    answered = set[str | None]()
    for record, following in pairwise([*records, {}]):
        if record.get("type") == "gemini":
            results = [result.message for result in _results(record, following)]
            messages += [*_reply(record).choices, *results]
            answered = {result.tool_call_id for result in results}
        elif record.get("type") == "user":
            said = _messages(record.get("content"), "user")
            messages += [each for each in said if each.role != "tool" or each.tool_call_id not in answered]
    return messages


def _sub_agent(parent: _Log, call: Record, source: Source) -> SubAgent:
    name = text(mapping(call.get("args")).get("agent_name")) or text(call.get("name"))
    agent_id, events = str(call["agentId"]), None
    if source.path and _FILE_NAME.fullmatch(parent.id + agent_id):
        path = source.path.parent / parent.id / f"{agent_id}.jsonl"
        if path.is_file():
            log = _Log(entries_beside(source, path))
            events = _events(log, source) if log.steps and log.id != parent.id else None
    return SubAgent(events, text(call.get("id")), name)
