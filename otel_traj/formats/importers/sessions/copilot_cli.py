"""Copilot CLI's sessions: `session-state/<id>/events.jsonl`. A sub-agent's events stand among its parent's."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from otel_traj.document import Failure, Media, Message, Part, Reasoning, Text
from otel_traj.formats.files import spellings
from otel_traj.formats.files.sources import Fault, Source
from otel_traj.formats.importers.protocol import Agent, Found, entries, folder_from
from otel_traj.formats.importers.sessions.events import (
    Attributes,
    Call,
    Compaction,
    Context,
    Event,
    Failed,
    Gap,
    Instructions,
    Interruption,
    Prompt,
    Result,
    Session,
)
from otel_traj.formats.importers.sessions.sub_agents import Child, nested
from otel_traj.jsontext import as_text
from otel_traj.providers import Reply, Usage
from otel_traj.providers.values import count, mapping, objects, text, tool_call, tool_result

Record = dict[str, Any]

_KINDS = ("session.start", "user.message", "assistant.message")
_ENDS_A_STEP = (
    *("user.message", "assistant.turn_start", "abort"),
    *("session.resume", "session.error", "session.compaction_complete"),
)
_WITH_CONTENT = (
    *("user.message", "system.message", "assistant.message"),
    *("tool.execution_complete", "session.compaction_complete", "session.error"),
)
# The keys by which a record of an unknown type is told to be one of those.
_CONTENT_MARKS = (
    *({"transformedContent"}, {"role", "content"}, {"messageId", "content"}),
    *({"toolCallId", "success"}, {"summaryContent"}, {"errorType"}),
)
_UNPLACED = "unplaced"
# The length of a UUID. A shorter id may recur in another session.
_UNIQUE_LENGTH = 36


def _discover(folder: Path) -> Iterator[Found]:
    return map(Found, chain(folder.glob("session-state/*/events.jsonl"), folder.glob("session-state/*.jsonl")))


AGENT = Agent("copilot-cli", lambda: folder_from("COPILOT_HOME", ".copilot"), _discover)


def detect(source: Source) -> bool:
    return any(record.get("type") in _KINDS and isinstance(record.get("data"), dict) for record in source.samples[:3])


def read(source: Source) -> Iterator[Session | Fault]:
    log = _Log(entries(source))
    if log.session_id:
        yield Session(AGENT.name, log.session_id, log.events(None))
    elif log.by_agent:
        yield Fault(f"{source.place}: Copilot CLI's `session.start` with its `sessionId` is missing.", is_foreign=True)


class _Log:
    """The records of each agent. A sub-agent goes by the tool call that started it, and the main one by None."""

    def __init__(self, records: Iterator[Record]) -> None:
        self.session_id = ""
        self.by_agent: dict[str | None, list[Record]] = defaultdict(list)
        self._children: dict[str | None, list[Child]] = defaultdict(list)
        started_by: dict[str | None, str | None] = {}
        started: set[str] = set()
        owners: dict[str | None, str | None] = {}
        for record in records:
            kind, data = str(record.get("type")), mapping(record.get("data"))
            call_id, agent_id = text(data.get("toolCallId")), text(record.get("agentId"))
            if kind == "session.start":
                self.session_id = self.session_id or text(data.get("sessionId")) or ""
            if kind == "subagent.started" and call_id and call_id not in self.by_agent:
                started_by |= {agent_id: call_id} if agent_id else {}
                name, read = text(data.get("agentName")), partial(self.events, call_id)
                self._children[owners.get(call_id)].append(Child(call_id, name, record.get("timestamp"), read))
                self.by_agent[call_id] = []
                started.add(call_id)
            elif not kind.startswith("model."):
                agent = started_by.get(agent_id) or text(data.get("parentToolCallId"))
                if kind == "assistant.message" and (agent or agent_id) and agent not in started:
                    # Nothing tells which tool call started this sub-agent.
                    self.by_agent[None].append({"type": _UNPLACED})
                owners |= {text(call.get("toolCallId")): agent for call in objects(data.get("toolRequests"))}
                self.by_agent[agent].append(record)

    def events(self, agent: str | None) -> Iterator[Event]:
        children = self._children.pop(agent, [])
        thread = _Thread(self.session_id, {child.id for child in children}, is_main=agent is None)
        return nested(thread.events(self.by_agent.pop(agent, [])), children, thread.callers)


@dataclass
class _Step:
    """One model call. Its reply may come as several messages, and its results come in the order in which they end."""

    usage: Record = field(default_factory=dict)
    messages: list[Record] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    time: Any = None


class _Thread:
    def __init__(self, session_id: str, child_ids: set[str], *, is_main: bool) -> None:
        self._session_id, self._child_ids, self._is_main = session_id, child_ids, is_main
        self.callers: dict[str, str] = {}
        self._step = _Step()
        self._model: str | None = None
        self._start_time: Any = None
        self._tool_starts: dict[str | None, Any] = {}
        # A prompt that only a hook has told of.
        self._submitted: Prompt | None = None
        self._typed: str | None = None

    def events(self, records: list[Record]) -> Iterator[Event]:
        for number, record in enumerate(records):
            event_id = text(record.get("id")) or str(number)
            event_id = event_id if len(event_id) >= _UNIQUE_LENGTH else f"{self._session_id}-{event_id}"
            yield from self._add(record.get("type"), mapping(record.get("data")), record.get("timestamp"), event_id)
        yield from self._end_step()

    def _add(self, kind: Any, data: Record, time: Any, event_id: str) -> Iterator[Event]:
        if kind in _WITH_CONTENT and not data:
            yield Gap("unreadable_content")
        if kind in _ENDS_A_STEP:
            yield from self._end_step()
        match kind:
            case "session.start" | "session.resume" | "session.context_changed":
                context = mapping(data.get("context")) or data
                self._model = text(data.get("selectedModel")) or self._model
                version = text(data.get("copilotVersion"))
                yield Attributes(text(context.get("cwd")), text(context.get("branch")), version)
            case "session.model_change":
                self._model = text(data.get("newModel")) or self._model
            case "system.message" if words := text(data.get("content")):
                yield Instructions([Message("system", [Text(words)])])
            case "system.notification" if words := text(data.get("content")):
                yield Context(Message("user", [Text(words)]), time)
            case "hook.start" if data.get("hookType") == "userPromptSubmitted":
                if (words := text(mapping(data.get("input")).get("prompt"))) and words != self._typed:
                    yield from self._end_step()
                    self._submitted = Prompt(event_id, time, [Message("user", [Text(words)])], words)
            case "user.message":
                yield self._user(data, time, event_id)
            case "assistant.turn_start":
                self._start_time = time
            case "session.usage_record":
                if self._step.usage or self._step.results:
                    yield from self._end_step()
                self._step.usage, self._step.time = mapping(data.get("usage")), time
            case "assistant.message":
                if self._step.results:
                    yield from self._end_step()
                self._step.messages.append(data)
                self._step.time = time
            case "tool.execution_start":
                self._tool_starts[text(data.get("toolCallId"))] = time
            case "tool.execution_complete" if not data.get("isUserRequested"):
                self._model = self._model or text(data.get("model"))
                start_time = self._tool_starts.pop(text(data.get("toolCallId")), None)
                self._step.results.append(Result(_result(data), time, start_time))
            case "session.compaction_complete" if data.get("success") and (words := text(data.get("summaryContent"))):
                used = mapping(data.get("compactionTokensUsed"))
                summary = Message("assistant", [Text(words)])
                reply = Reply(model=text(used.get("model")), choices=[summary], usage=_usage(used))
                yield Call(reply=reply, time=time, start_time=time, request_model=self._model, is_aside=True)
                yield Compaction([Message("user", [Text(words)])], time)
            case "abort":
                yield Interruption(time)
            case "session.error":
                yield Failed(Failure(text(data.get("errorType")), text(data.get("message"))), time)
            case _ if kind == _UNPLACED or (
                kind not in _WITH_CONTENT and any(map(set(data).issuperset, _CONTENT_MARKS))
            ):
                yield Gap("unreadable_content")

    def _user(self, data: Record, time: Any, event_id: str) -> Event:
        typed, self._submitted = text(data.get("content")), None
        self._typed = typed
        sent = text(data.get("transformedContent")) or typed
        message = Message("user", [*([Text(sent)] if sent else []), *_files(data.get("attachments"))])
        is_injected = data.get("source") not in (None, "user") or data.get("isAutopilotContinuation")
        if data.get("delivery") == "steering" or (is_injected and self._is_main):
            return Context(message, time)
        return Prompt(event_id, time, [message], typed)

    def _end_step(self) -> Iterator[Event]:
        step, self._step = self._step, _Step()
        content: list[Part] = []
        for data in step.messages:
            thought, signature = text(data.get("reasoningText")), text(data.get("reasoningOpaque"))
            content += [Reasoning(thought or "", signature)] if thought or signature else []
            content += [Text(words, phase=text(data.get("phase")))] if (words := text(data.get("content"))) else []
        requests = [request for data in step.messages for request in objects(data.get("toolRequests"))]
        calls = [tool_call(given.get("toolCallId"), given.get("name"), given.get("arguments")) for given in requests]
        if step.messages or step.usage:
            if self._submitted:
                yield self._submitted
            fields = {key: value for data in [*step.messages, step.usage] for key, value in data.items()}
            reply = Reply(id=text(fields.get("apiCallId")), model=text(fields.get("model")), usage=_usage(fields))
            if step.messages:
                reply.choices = [Message("assistant", content, calls)]
                reply.finish_reasons = [text(fields.get("finishReason")) or ("tool_calls" if calls else None)]
            start_time, self._start_time, self._submitted = self._start_time, None, None
            yield Call(
                reply=reply,
                time=step.time,
                start_time=start_time,
                request_model=self._model,
                is_aside=not reply.choices,
            )
        self.callers |= {call.id: call.id for call in calls if call.id and call.id in self._child_ids}
        order = {call.id: index for index, call in enumerate(calls)}
        yield from sorted(step.results, key=lambda result: order.get(result.message.tool_call_id, 0))


def _result(data: Record) -> Message:
    result, error = mapping(data.get("result")), data.get("error")
    said = result.get("content") or mapping(error).get("message") or error or ""
    exit_code = spellings.counts(mapping(data.get("shellExecution")).get("exitCode"))
    failed = data.get("success") is False or bool(exit_code)
    content = [Text(as_text(said)), *_files(result.get("binaryResultsForLlm"))]
    return tool_result(data.get("toolCallId"), content, failed=failed)


def _files(given: Any) -> Iterator[Part]:
    for file in objects(given):
        mime_type = text(file.get("mimeType"))
        if data := text(file.get("data")):
            yield Media.from_base64("image" if (mime_type or "").startswith("image/") else "document", mime_type, data)


def _usage(given: Record) -> Usage:
    counts = spellings.counts(given)
    return Usage(
        input_tokens=count(counts.get("inputTokens")),
        output_tokens=count(counts.get("outputTokens")),
        cache_read_tokens=count(counts.get("cacheReadTokens")),
        cache_write_tokens=count(counts.get("cacheWriteTokens")),
        reasoning_tokens=count(counts.get("reasoningTokens")),
    )
