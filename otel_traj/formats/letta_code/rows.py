"""One row of messages.jsonl."""

from dataclasses import dataclass, field
from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import values
from otel_traj.document import Failure, Function, Message, ToolCall
from otel_traj.errors import InvalidInputError
from otel_traj.formats.letta_code import fields
from otel_traj.providers import Reply, letta
from otel_traj.providers.values import mapping

_USAGE = ("input", "output", "totalTokens", "cacheRead", "cacheWrite", "reasoning")
_FINISH_REASONS = {"tooluse": "tool_calls", "aborted": "cancelled"}
_BROKE_OFF = Failure(type="incomplete_reply", message="The model's reply broke off.")


@dataclass
class Row:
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


def message_in(entry: dict[str, Any]) -> Any:
    """None for an entry that holds none. Older stores have bare messages."""
    if fields.word(entry.get("type")) in ("message", "compaction") or "role" in mapping(entry.get("message")):
        return entry.get("message") or {}
    return entry if "role" in entry else None


def read_row(entry: dict[str, Any], given: Any) -> Row:
    given = mapping(given)
    metadata, role = mapping(given.get("metadata")), fields.word(given.get("role"))
    time_ns = fields.time_ns(metadata.get("created_at"), entry.get("timestamp"), given.get("timestamp"))
    if role not in ("user", "assistant", "toolresult", "system"):
        raise InvalidInputError(f"a message's role is {given.get('role')!r}, not user, assistant or toolResult.")
    if time_ns is None:
        raise InvalidInputError("a message has no timestamp such as 2026-01-31T09:00:00Z.")
    agent_id, conversation_id = values.label(metadata.get("agent_id")), values.label(metadata.get("conversation_id"))
    key = (values.label(given.get("id")) or values.label(entry.get("id")), time_ns)
    row = Row(key, role, time_ns, [], agent_id, conversation_id)
    parts = fields.content(given.get("content"))
    if role == "assistant":
        row.messages = [Message("assistant", parts, _tool_calls(given.get("content")))]
        _read_reply(row, given)
    elif role == "toolresult":
        call_id, name = values.label(given.get("toolCallId")), values.label(given.get("toolName"))
        failed = fields.word(str(given.get("isError"))) in ("true", "1")
        row.kind, row.messages = "tool", [Message("tool", parts, tool_call_id=call_id, name=name, is_error=failed)]
    elif role == "system" or "compaction" in metadata or fields.word(entry.get("type")) == "compaction":
        row.kind, row.messages = "note", [Message("system", parts, sent_as="user" if role == "user" else None)]
    else:
        row.messages = letta.user_messages(Message("user", parts))
        # The client's id for the message is unique, where the store's own is a counter.
        row.key = (values.label(given.get("otid")), *key)
    return row


def _read_reply(row: Row, given: dict[str, Any]) -> None:
    reason, counts = fields.word(given.get("stopReason")), mapping(given.get("usage"))
    if given.get("api") == "local" and reason == "stop" and not values.count(counts.get("totalTokens")):
        # What had streamed in when the call ended early, under a placeholder's model and stop reason.
        row.reply, row.error = Reply(choices=row.messages), _BROKE_OFF
        return
    row.started_ns, row.provider = fields.time_ns(given.get("timestamp")), values.label(given.get("provider"))
    row.reply = Reply(
        id=values.label(given.get("responseId")),
        model=values.label(given.get("responseModel") or given.get("model")),
        choices=row.messages,
        finish_reasons=[_FINISH_REASONS.get(reason, reason)],
        usage=fields.usage(*map(counts.get, _USAGE)),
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
        if fields.word(part.get("type")) == "toolcall"
    ]
