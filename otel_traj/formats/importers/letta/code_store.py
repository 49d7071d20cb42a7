"""messages.jsonl: one conversation of Letta Code's local store."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import values
from otel_traj.dialects.letta import conventions
from otel_traj.document import Failure, Function, Message, ToolCall
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files.json_values import Broken, json_values
from otel_traj.formats.files.sources import Fault, Request, Source
from otel_traj.formats.importers.letta import code_turns
from otel_traj.formats.importers.letta.code_turns import Attempt, ToolResult, TurnStep, UserTurn
from otel_traj.formats.importers.protocol import Agent, Format, Found, folder_from
from otel_traj.providers import Reply
from otel_traj.providers.values import mapping

_USAGE = ("input", "output", "totalTokens", "cacheRead", "cacheWrite", "reasoning")
_FINISH_REASONS = {"tooluse": "tool_calls", "aborted": "cancelled"}
_BROKE_OFF = Failure(type="incomplete_reply", message="The model's reply broke off.")

FILE_NAME = "messages.jsonl"
# Each turn repeats this much of the turns before it at most, so a conversation's size stays linear.
CONTEXT_BYTES = 16_384
CONTEXT_TURNS = 8

_STORE = "lc-local-backend"
_OPENING = r'\{\s*"type"\s*:\s*"(session|message|compaction)"'
# Rows that are this close were written for one request.
_TOGETHER_NS = code_turns.SECOND_NS
_RETRY_NS = 600 * code_turns.SECOND_NS
# The results that Letta Code gives to the tool calls of a turn that was stopped.
_INTERRUPTED, _ABANDONED = "Interrupted by user", "Turn did not complete"
_NO_REPLY = Failure(type="no_reply", message="Letta Code stored no reply to this message, and stores no reason.")


def files_in_store(folder: Path) -> list[Path]:
    """`folder` is the store, the one that holds it, or its `conversations`."""
    places = [folder / "conversations", folder / _STORE / "conversations", *[folder] * (folder.name == "conversations")]
    return sorted(file for place in places for file in place.glob(f"*/{FILE_NAME}"))


AGENT = Agent(
    "letta-code",
    lambda: folder_from("LETTA_LOCAL_BACKEND_DIR", f".letta/{_STORE}"),
    lambda folder: map(Found, files_in_store(folder)),
)


def detect(source: Source) -> bool:
    return any(
        (code_turns.word(entry.get("type")) == "session" and "cwd" in entry and "version" in entry)
        or "conversation_id" in mapping(mapping(_message_in(entry)).get("metadata"))
        for entry in source.samples
    )


def read(source: Source) -> Iterator[Request | Fault]:
    transcript = ConversationReader(source.place)
    for item in transcript.feed(source.text()):
        yield item if isinstance(item, Fault) else Request(source.place, item.batch(), item.run_id)
    if last := transcript.latest():
        yield Request(source.place, last.batch(), last.run_id, is_open=not transcript.is_answered)


FORMAT = Format("Letta Code's messages.jsonl", detect, read, AGENT)


@dataclass
class _Row:
    # A row that is written again with the same key replaces the earlier one.
    key: tuple[Any, ...]
    # "user", "assistant", "tool", or "note" for what Letta Code itself tells the model.
    kind: str
    time_ns: int
    messages: list[Message]
    agent_id: str | None
    conversation_id: str | None
    started_ns: int | None = None
    provider: str | None = None
    reply: Reply = field(default_factory=Reply)
    error: Failure | None = None

    @property
    def request(self) -> list[Message]:
        """What the user wrote, without reminders."""
        return [message for message in self.messages if message.role == "user"]

    @property
    def is_cancelled(self) -> bool:
        return self.reply.finish_reasons == ["cancelled"]

    @property
    def is_final(self) -> bool:
        return self.kind == "assistant" and not self.error and (self.is_cancelled or not self.messages[0].tool_calls)


class ConversationReader:
    """Groups rows into user turns. It holds one turn and a bounded context, however long the conversation is."""

    def __init__(self, place: str) -> None:
        self._place = place
        self._begin({})

    @property
    def is_answered(self) -> bool:
        """Whether the latest turn has had its final reply."""
        return bool((last := self._last()) and last.is_final)

    def feed(self, blocks: Iterable[str]) -> Iterator[UserTurn | Fault]:
        """Yields each turn once the next one has begun."""
        for line, entry in json_values(blocks, opening=_OPENING):
            try:
                if isinstance(entry, Broken):
                    raise InvalidInputError(f"broken JSON ({entry.reason}).")
                yield from self._add(entry)
            except InvalidInputError as error:
                yield Fault(f"{self._place}:{line}: {error}")

    def latest(self) -> UserTurn | None:
        """The last turn, as it stands if nothing is added to it."""
        rows = list(self._rows.values())
        if all(row.kind == "note" for row in rows):
            return None
        # A fork starts as a copy of its parent, whose turns these are.
        if max(row.time_ns for row in rows) < self._created_ns:
            return None
        turn = _turn(rows, [message for earlier in self._context for message in earlier])
        turn.conversation_id = turn.conversation_id or self._conversation_id
        return turn if turn.steps else None

    def _begin(self, header: dict[str, Any]) -> None:
        self._conversation_id = values.label(header.get("id"))
        self._created_ns = (self._conversation_id != "default" and code_turns.time_ns(header.get("timestamp"))) or 0
        self._rows: dict[tuple[Any, ...], _Row] = {}
        self._context: deque[list[Message]] = deque(maxlen=CONTEXT_TURNS)
        self._earlier_keys: set[tuple[Any, ...]] = set()

    def _add(self, entry: dict[str, Any]) -> Iterator[UserTurn]:
        if code_turns.word(entry.get("type")) == "session":
            yield from self._close()
            self._begin(entry)
        elif (given := _message_in(entry)) is not None and (
            row := _read_row(entry, given)
        ).key not in self._earlier_keys:
            if row.key not in self._rows and self._starts_a_turn(row):
                yield from self._close()
            self._rows[row.key] = row

    def _last(self) -> _Row | None:
        return next((row for row in reversed(self._rows.values()) if row.kind != "note"), None)

    def _starts_a_turn(self, row: _Row) -> bool:
        if (last := self._last()) is None:
            return False
        if last.is_final or row.kind != "user":
            return last.is_final
        if last.kind == "tool" and _was_stopped(last):
            return True
        waited_ns = row.time_ns - last.time_ns
        if last.kind == "user" or last.error:
            # After a failure, Letta Code sends the user's message again.
            asked = next((other.request for other in reversed(self._rows.values()) if other.request), None)
            if row.request == asked and waited_ns < _RETRY_NS:
                return False
        return bool(row.request) and (last.kind == "assistant" or waited_ns > _TOGETHER_NS)

    def _close(self) -> Iterator[UserTurn]:
        if turn := self.latest():
            yield turn
        if messages := _as_context(list(self._rows.values())):
            self._context.append(messages)
        while sum(map(_size, self._context)) > CONTEXT_BYTES:
            self._context.popleft()
        self._earlier_keys.update(self._rows)
        self._rows = {}


def _message_in(entry: dict[str, Any]) -> Any:
    """None for an entry that holds no message. Older stores have bare messages."""
    if code_turns.word(entry.get("type")) in ("message", "compaction") or "role" in mapping(entry.get("message")):
        return entry.get("message") or {}
    return entry if "role" in entry else None


def _read_row(entry: dict[str, Any], given: Any) -> _Row:
    given = mapping(given)
    metadata, role = mapping(given.get("metadata")), code_turns.word(given.get("role"))
    time_ns = code_turns.time_ns(metadata.get("created_at"), entry.get("timestamp"), given.get("timestamp"))
    if role not in ("user", "assistant", "toolresult", "system"):
        raise InvalidInputError(f"a message's role is {given.get('role')!r}, not user, assistant or toolResult.")
    if time_ns is None:
        raise InvalidInputError("a message has no timestamp such as 2026-01-31T09:00:00Z.")
    agent_id, conversation_id = values.label(metadata.get("agent_id")), values.label(metadata.get("conversation_id"))
    key = (values.label(given.get("id")) or values.label(entry.get("id")), time_ns)
    row = _Row(key, role, time_ns, [], agent_id, conversation_id)
    parts = code_turns.content(given.get("content"))
    if role == "assistant":
        row.messages = [Message("assistant", parts, _tool_calls(given.get("content")))]
        _read_reply(row, given)
    elif role == "toolresult":
        call_id, name = values.label(given.get("toolCallId")), values.label(given.get("toolName"))
        failed = code_turns.word(str(given.get("isError"))) in ("true", "1")
        row.kind, row.messages = "tool", [Message("tool", parts, tool_call_id=call_id, name=name, is_error=failed)]
    elif role == "system" or "compaction" in metadata or code_turns.word(entry.get("type")) == "compaction":
        row.kind, row.messages = "note", [Message("system", parts, sent_as="user" if role == "user" else None)]
    else:
        row.messages = conventions.user_messages(Message("user", parts))
        # The client's id for the message is unique, where the store's own is a counter.
        row.key = (values.label(given.get("otid")), *key)
    return row


def _read_reply(row: _Row, given: dict[str, Any]) -> None:
    reason, counts = code_turns.word(given.get("stopReason")), mapping(given.get("usage"))
    if given.get("api") == "local" and reason == "stop" and not values.count(counts.get("totalTokens")):
        # What had streamed in when the call ended early, under a placeholder's model and stop reason.
        row.reply, row.error = Reply(choices=row.messages), _BROKE_OFF
        return
    row.started_ns, row.provider = code_turns.time_ns(given.get("timestamp")), values.label(given.get("provider"))
    row.reply = Reply(
        id=values.label(given.get("responseId")),
        model=values.label(given.get("responseModel") or given.get("model")),
        choices=row.messages,
        finish_reasons=[_FINISH_REASONS.get(reason, reason)],
        usage=code_turns.usage(*map(counts.get, _USAGE)),
    )
    if reason == "error":
        row.error = Failure(type="llm_error", message=values.text(given.get("errorMessage")))


def _tool_calls(content: Any) -> list[ToolCall]:
    parts = map(mapping, content if isinstance(content, list) else [content])
    return [
        ToolCall(
            id=values.label(part.get("id")),
            function=Function(values.label(part.get("name")) or "", jsontext.as_text(part.get("arguments") or {})),
        )
        for part in parts
        if code_turns.word(part.get("type")) == "toolcall"
    ]


def _turn(rows: list[_Row], context: list[Message]) -> UserTurn:
    spoken = [row for row in rows if row.kind != "note"]
    first, last = spoken[0], spoken[-1]
    turn = UserTurn(first.agent_id, first.conversation_id, first.key, first.time_ns, last.time_ns)
    step = TurnStep(first.time_ns, first.time_ns)
    new, asked = list(context), None
    for row in rows:
        if row.kind == "assistant":
            step.input, step.provider, step.reply, step.error = new, row.provider, row.reply, row.error
            step.end_ns, step.cancelled = row.time_ns, row.is_cancelled
            if row.started_ns and not step.earlier_attempts and step.start_ns <= row.started_ns <= row.time_ns:
                step.start_ns = row.started_ns
            step.message_key = row.key if row.messages[0].content else None
            turn.steps.append(step)
            step, new, asked = TurnStep(row.time_ns, row.time_ns), [], None
        elif row.request and row.request == asked:
            step.earlier_attempts.append(Attempt(row.time_ns, _NO_REPLY))
        else:
            new += row.messages
            asked = row.request or asked
            if row.kind == "tool" and turn.steps:
                turn.steps[-1].results.append(ToolResult(row.messages[0], turn.steps[-1].end_ns, row.time_ns))
                step.start_ns = row.time_ns
    if last.kind == "user" and (not turn.steps or turn.steps[-1].error):
        step.input, step.end_ns, step.error = new, last.time_ns, _NO_REPLY
        turn.steps.append(step)
    turn.cancelled = last.is_cancelled or (last.kind == "tool" and last.messages[0].text == _INTERRUPTED)
    turn.has_ended = last.is_final or turn.cancelled or bool(turn.steps and turn.steps[-1].error)
    return turn


def _was_stopped(result: _Row) -> bool:
    return result.messages[0].text in (_INTERRUPTED, _ABANDONED)


def _as_context(rows: list[_Row]) -> list[Message]:
    """A turn up to its last reply or result. Of a long one, only the request and the answer."""
    messages = [message for row in rows for message in row.messages if message.role != "system"]
    if _size(messages) > CONTEXT_BYTES // 2:
        messages = [m for m in messages if m.role == "user" or (m.role == "assistant" and not m.tool_calls)]
    # An unanswered message at the end would pass for part of the next request.
    while messages and messages[-1].role == "user":
        messages.pop()
    return messages


def _size(messages: list[Message]) -> int:
    return len(jsontext.dumps(messages))
