"""What Letta Code prints with `--output-format stream-json`, and its App Server's frames, as user turns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import values
from otel_traj.dialects.letta import conventions
from otel_traj.document import Failure, Function, Message, Part, Reasoning, Text, ToolCall
from otel_traj.formats.files.json_values import Broken, json_values
from otel_traj.formats.files.sources import Fault, Request, Source
from otel_traj.formats.importers.letta import code_turns
from otel_traj.formats.importers.letta.code_turns import Attempt, ToolResult, TurnStep, UserTurn
from otel_traj.providers.values import mapping

_USAGE = (
    "prompt_tokens",
    "completion_tokens",
    "total_tokens",
    "cached_input_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)
_NOT_THE_CONVERSATION = re.compile(
    r"ping|status|(event|summary|approval_response)_message|(client_tool|approval_classification|(slash_)?command)_\w+"
)
_RESULTS = {"success": "end_turn", "interrupted": "cancelled", "cancelled": "cancelled"}

_OPENING = r'\{\s*"type"\s*:\s*"(system|message|stream_event|stream_delta|result|error|retry|turn_finished)"'
# Hooks print among the records, so other text is a fault only if it is part of a record.
_PART_OF_A_RECORD = re.compile(rf'^{_OPENING}|"(message_type|seq_id|uuid|event_seq)"\s*:')
_ENDS = ("result", "turn_finished")

_Key = tuple[str | None, str | None]


@dataclass
class _ToolCallDraft:
    name: str = ""
    arguments: str = ""
    start_ns: int = 0


@dataclass
class _Draft:
    """A step whose chunks are still coming."""

    step: TurnStep
    step_id: Any = None
    parts: list[Part] = field(default_factory=list)
    calls: dict[str | None, _ToolCallDraft] = field(default_factory=dict)
    results: dict[str | None, ToolResult] = field(default_factory=dict)
    has_stopped: bool = False

    def write(self, part: Part, chunk: dict[str, Any]) -> None:
        if not self.parts:
            self.step.message_key = values.label(chunk.get("id")), code_turns.time_ns(chunk.get("date"))
        last = self.parts[-1] if self.parts else None
        if isinstance(last, Text) and isinstance(part, Text):
            self.parts[-1] = Text(last.text + part.text)
        elif isinstance(last, Reasoning) and isinstance(part, Reasoning):
            self.parts[-1] = Reasoning(last.text + part.text, part.signature or last.signature)
        else:
            self.parts.append(part)

    def finished(self) -> TurnStep:
        calls = [ToolCall(id=key, function=Function(call.name, call.arguments)) for key, call in self.calls.items()]
        if self.parts or calls or (self.has_stopped and not self.step.error and not self.step.cancelled):
            self.step.reply.choices = [Message("assistant", self.parts, calls)]
        self.step.results = list(self.results.values())
        return self.step


def detect(source: Source) -> bool:
    return any(_kind(record) in ("init", "chunk") for record in source.samples)


def read(source: Source) -> Iterator[Request | Fault]:
    sessions = _Sessions()
    for line, record in json_values(source.text(), opening=_OPENING):
        place = f"{source.place}:{line}"
        if isinstance(record, Broken):
            if _PART_OF_A_RECORD.search(record.text):
                yield Fault(f"{place}: broken JSON ({record.reason}).")
        elif kind := _kind(record):
            if time_ns := _time_ns(record) or sessions.time_ns:
                yield from (Request(place, turn.batch()) for turn in sessions.add(kind, record, time_ns))
            elif kind == "chunk":
                yield Fault(f"{place}: this record has no timestamp such as 2026-01-31T09:00:00Z.")
    yield from (Request(source.place, turn.batch()) for turn in sessions.close_all())


class _StreamedTurn:
    """Every tool call ends one of Letta Code's runs, so a turn goes on until one stops for another reason."""

    def __init__(self, turn: UserTurn, model_handle: str | None) -> None:
        self._turn = turn
        provider, slash, model = (model_handle or "").partition("/")
        self._provider = provider if slash else None
        self._model = model if slash else model_handle
        self._drafts: list[_Draft] = []
        self._seen: set[tuple[str | None, int]] = set()
        self._error: Failure | None = None
        self._stop_reason: str | None = None
        # When the next model call can have begun.
        self._ready_ns = turn.start_ns

    @property
    def has_ended(self) -> bool:
        return self._stop_reason not in (None, conventions.PAUSE)

    def add(self, chunk: dict[str, Any], time_ns: int) -> None:
        if (number := values.count(chunk.get("seq_id"))) is not None:
            # A stream that is resumed repeats chunks.
            if (key := (values.label(chunk.get("run_id")), number)) in self._seen:
                return
            self._seen.add(key)
        match code_turns.word(chunk.get("message_type")):
            case "assistant_message":
                draft = self._open(chunk, time_ns)
                for part in code_turns.content(chunk.get("content")):
                    draft.write(part, chunk)
            case "reasoning_message":
                thought = Reasoning(values.text(chunk.get("reasoning")) or "", values.label(chunk.get("signature")))
                self._open(chunk, time_ns).write(thought, chunk)
            case "tool_call_message" | "approval_request_message":
                self._calls(chunk, time_ns)
            case "tool_return_message":
                self._results(chunk, time_ns)
            case "usage_statistics":
                self._usage(chunk, time_ns)
            case "event_message" if chunk.get("event_type") == "retry":
                failure = Failure(type="llm_error", message=_reason(mapping(chunk.get("event_data"))))
                self._open(chunk, time_ns).step.earlier_attempts.append(Attempt(time_ns, failure))
            case "error" | "error_message" | "loop_error":
                self._fail(chunk)
            case "retry":
                self._stop_reason = self._error = None
            case "stop_reason":
                self._stop(chunk, time_ns)
            case kind:
                self._turn.has_unknown_messages |= not _NOT_THE_CONVERSATION.fullmatch(kind)
                return
        self._turn.end_ns = time_ns

    def end(self, record: dict[str, Any], time_ns: int) -> None:
        """The record that closes a turn. It may report success for one that stopped at a limit."""
        reason = code_turns.word(record.get("stop_reason")) or _RESULTS.get(
            code_turns.word(record.get("subtype")), "error"
        )
        if not (reason in ("end_turn", "error") and self.has_ended):
            self._stop_reason = reason
        if reason == "error" and conventions.ending(self._stop_reason) == "completed":
            self._stop_reason = reason
        self._turn.end_ns = time_ns

    def finished(self) -> UserTurn:
        turn, ending = self._turn, conventions.ending(self._stop_reason)
        turn.has_ended, turn.cancelled = self.has_ended, ending == "cancelled"
        turn.stop_reason = conventions.common_stop_reason(self._stop_reason)
        if ending == "failed" and turn.stop_reason != "max_tokens":
            turn.error = self._error or Failure(type=self._stop_reason, message=None)
            if not self._drafts:
                self._open({}, turn.end_ns).step.error = turn.error
        turn.steps = [draft.finished() for draft in self._drafts]
        return turn

    def _open(self, chunk: dict[str, Any], time_ns: int) -> _Draft:
        """The step that a model's output belongs to."""
        draft = self._drafts[-1] if self._drafts else None
        step_id = chunk.get("step_id")
        if draft and draft.step.error and not (draft.parts or draft.calls):
            draft.step.earlier_attempts.append(Attempt(draft.step.end_ns, draft.step.error))
            draft.step.error, draft.step.reply.finish_reasons, draft.has_stopped = None, [], False
        elif not draft or draft.has_stopped or draft.results or (step_id and draft.step_id not in (None, step_id)):
            draft = _Draft(TurnStep(self._ready_ns, time_ns, provider=self._provider, request_model=self._model))
            self._drafts.append(draft)
        draft.step_id = step_id or draft.step_id
        draft.step.end_ns = self._ready_ns = time_ns
        self._stop_reason = self._error = None
        return draft

    def _calls(self, chunk: dict[str, Any], time_ns: int) -> None:
        # The client announces a call again, whole and outside any run, when it is about to execute it.
        is_announced = bool(self._drafts) and not chunk.get("run_id")
        draft = self._drafts[-1] if is_announced else self._open(chunk, time_ns)
        given = chunk.get("tool_calls") or chunk.get("tool_call")
        for piece in map(mapping, given if isinstance(given, list) else [given]):
            call_id = values.label(piece.get("tool_call_id")) or next(reversed(draft.calls), None)
            call = draft.calls.setdefault(call_id, _ToolCallDraft())
            call.name, call.start_ns = values.label(piece.get("name")) or call.name, time_ns
            arguments = values.text(piece.get("arguments")) or ""
            is_whole = is_announced or (arguments and not isinstance(jsontext.parsed(call.arguments), str))
            call.arguments = arguments if is_whole else call.arguments + arguments

    def _results(self, chunk: dict[str, Any], time_ns: int) -> None:
        listed = chunk.get("tool_returns")
        for given in map(mapping, listed) if isinstance(listed, list) and listed else [chunk]:
            call_id = values.label(given.get("tool_call_id"))
            if draft := next((draft for draft in reversed(self._drafts) if call_id in draft.calls), None):
                call, failed = draft.calls[call_id], code_turns.word(given.get("status")) == "error"
                parts = code_turns.content(given.get("tool_return"))
                message = Message("tool", parts, tool_call_id=call_id, name=call.name, is_error=failed)
                # Output so far comes first, and the whole result last.
                draft.results[call_id] = ToolResult(message, call.start_ns, time_ns)
        self._ready_ns = time_ns

    def _usage(self, chunk: dict[str, Any], time_ns: int) -> None:
        draft = self._drafts[-1] if self._drafts else None
        # The local backend sends it before the stop reason, and a server after.
        is_late = draft and not draft.step.error and draft.step.reply.usage.output_tokens is None and self.has_ended
        draft = draft if draft and is_late else self._open(chunk, time_ns)
        draft.step.reply.usage = code_turns.usage(*map(chunk.get, _USAGE))

    def _fail(self, chunk: dict[str, Any]) -> None:
        details = mapping(chunk.get("api_error")) or chunk
        reason = code_turns.word(chunk.get("stop_reason")) or "error"
        # The last error repeats the first, wrapped in JSON.
        self._error = self._error or Failure(
            type=values.label(details.get("error_type")) or reason, message=_reason(details) or _reason(chunk)
        )
        self._stop_reason = reason

    def _stop(self, chunk: dict[str, Any], time_ns: int) -> None:
        reason, error = code_turns.word(chunk.get("stop_reason")) or None, self._error
        ending = conventions.ending(reason)
        draft = self._drafts[-1] if self._drafts else None
        is_between_calls = draft is None or draft.has_stopped or bool(draft.results)
        if not (is_between_calls and ending in ("limit", "cancelled") and draft):
            draft = self._open(chunk, time_ns)
            draft.has_stopped, draft.step.cancelled = True, ending == "cancelled"
            common = conventions.common_stop_reason(reason)
            if ending == "failed" and common != "max_tokens":
                draft.step.error = error or Failure(type=reason, message=None)
            elif ending != "limit":
                draft.step.reply.finish_reasons = [common]
        self._stop_reason, self._error = reason, error


def _reason(given: dict[str, Any]) -> str | None:
    return values.text(given.get("message"))


def _kind(record: dict[str, Any]) -> str | None:
    """None for what tells nothing about a turn, and for a hook's own JSON."""
    kind = code_turns.word(record.get("type"))
    if "session_id" not in record and "runtime" not in record:
        return None
    if kind == "system":
        return "init" if code_turns.word(record.get("subtype")) == "init" and "agent_id" in record else None
    if kind in ("error", "retry", "queue_batch_dequeued", *_ENDS):
        return kind
    return "chunk" if "message_type" in _chunk(record) else None


def _chunk(record: dict[str, Any]) -> dict[str, Any]:
    return mapping(record.get("delta") or record.get("event")) or record


def _time_ns(record: dict[str, Any]) -> int | None:
    chunk = _chunk(record)
    return code_turns.time_ns(
        record.get("timestamp"), record.get("emitted_at"), chunk.get("timestamp"), chunk.get("date")
    )


class _Sessions:
    """The open turn of each conversation. One process prints one, but a WebSocket may carry many."""

    def __init__(self) -> None:
        self.time_ns: int | None = None
        self._turns: dict[_Key, _StreamedTurn] = {}
        self._models: dict[_Key, str | None] = {}
        self._began_ns: dict[_Key, int] = {}
        # Records of stream-json name their session, but not all of them their agent.
        self._keys: dict[str | None, _Key] = {}

    def add(self, kind: str, record: dict[str, Any], time_ns: int) -> Iterator[UserTurn]:
        self.time_ns, key = time_ns, self._key(kind, record)
        turn = self._turns.get(key)
        if kind == "init" or (kind == "queue_batch_dequeued" and (turn is None or turn.has_ended)):
            yield from self._close(key)
            self._began_ns[key] = time_ns
            if kind == "init":
                self._models[key] = values.label(record.get("model"))
        elif kind in _ENDS:
            if turn:
                turn.end(record, time_ns)
            yield from self._close(key)
        elif kind != "queue_batch_dequeued":
            chunk = _chunk(record) if kind == "chunk" else record | {"message_type": kind}
            if turn is None:
                mark = (values.label(chunk.get("run_id")), values.label(chunk.get("id")), time_ns)
                facts = UserTurn(*key, mark, self._began_ns.pop(key, time_ns), time_ns, is_from_stream=True)
                turn = self._turns[key] = _StreamedTurn(facts, self._models.get(key))
            turn.add(chunk, time_ns)

    def close_all(self) -> Iterator[UserTurn]:
        for key in list(self._turns):
            yield from self._close(key)

    def _key(self, kind: str, record: dict[str, Any]) -> _Key:
        given = mapping(record.get("runtime")) or _chunk(record)
        key = values.label(given.get("agent_id")), values.label(given.get("conversation_id"))
        if "runtime" in record:
            return key
        session_id = values.label(record.get("session_id"))
        if kind == "init" or session_id not in self._keys:
            self._keys[session_id] = key[0] or session_id, key[1]
        return self._keys[session_id]

    def _close(self, key: _Key) -> Iterator[UserTurn]:
        if (turn := self._turns.pop(key, None)) and (facts := turn.finished()).steps:
            yield facts
