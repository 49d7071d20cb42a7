"""A user turn of Letta Code, whichever file told of it, and its spans."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import names, values
from otel_traj.dialects.genai_writer import input_messages, reply_attributes, text_attributes
from otel_traj.dialects.letta import conventions
from otel_traj.document import Failure, Media, Message, Part, Reasoning, Text
from otel_traj.formats.files.spellings import epoch_ns
from otel_traj.otlp import Batch, Span
from otel_traj.providers import Reply, Usage
from otel_traj.providers.values import mapping

SECOND_NS = 10**9

_LATEST_NS = 2**63 - 2**40


def time_ns(*spellings: Any) -> int | None:
    """The first that is a time: ISO 8601 (UTC unless it has a zone), or seconds or milliseconds since 1970."""
    for given in spellings:
        if (number := values.number(given)) is not None:
            moment = round(number * 1000 if 0 < number < 1e11 else number) * 10**6
        else:
            try:
                parsed = datetime.fromisoformat(re.sub(r"\s*(UTC|GMT|z)$", "Z", str(given).strip()))
            except ValueError:
                continue
            moment = epoch_ns(parsed)
        if 0 < moment < _LATEST_NS:
            return moment
    return None


def word(value: Any) -> str:
    """A role or a kind, in the one case that we compare."""
    return value.strip().lower() if isinstance(value, str) else ""


def usage(prompt: Any, output: Any, total: Any, cache_read: Any, cache_write: Any, reasoning: Any) -> Usage:
    prompt, output, total, cache_read, cache_write, reasoning = map(
        values.count, (prompt, output, total, cache_read, cache_write, reasoning)
    )
    if not (prompt or output or cache_read or cache_write):
        return Usage()  # Zeros are what it writes when the provider reported nothing.
    # The local backend counts cached tokens apart from the prompt. A server includes them, which its total shows.
    if prompt is not None and total != prompt + (output or 0):
        prompt += (cache_read or 0) + (cache_write or 0)
    return Usage(
        input_tokens=prompt,
        output_tokens=output,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
        reasoning_tokens=reasoning,
    )


def content(given: Any) -> list[Part]:
    """A message's parts, less its tool calls."""
    parts: list[Part] = []
    for item in given if isinstance(given, list) else [given]:
        part = mapping(item)
        kind = word(part.get("type"))
        if not part:
            parts += [Text(text)] if (text := values.text(item)) else []
        elif kind == "thinking":
            parts.append(Reasoning(values.text(part.get("thinking")) or "", values.text(part.get("thinkingSignature"))))
        elif kind == "image" and isinstance(part.get("data"), str):
            parts.append(Media.from_base64("image", values.label(part.get("mimeType")), part["data"]))
        elif kind != "toolcall":
            parts += conventions.read_content([part | {"type": kind}])
    return parts


SERVICE = "letta-code"

_SCOPE = f"{names.SCOPE}.letta_code"
# Clocks give milliseconds, so this keeps calls in order without moving any.
_TICK_NS = 1000


@dataclass
class Attempt:
    """A try of a model call that failed and was repeated."""

    end_ns: int
    error: Failure


@dataclass
class ToolResult:
    message: Message
    start_ns: int
    end_ns: int


@dataclass
class TurnStep:
    """One model call. `input` is what was new to it, or None if the file does not hold the prompt."""

    start_ns: int
    end_ns: int
    input: list[Message] | None = None
    provider: str | None = None
    request_model: str | None = None
    reply: Reply = field(default_factory=Reply)
    error: Failure | None = None
    cancelled: bool = False
    earlier_attempts: list[Attempt] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)


@dataclass
class UserTurn:
    agent_id: str | None
    conversation_id: str | None
    # With the two ids, this names the turn. Letta Code's own ids are counters, so it must hold a time.
    mark: tuple[Any, ...]
    start_ns: int
    end_ns: int
    steps: list[TurnStep] = field(default_factory=list)
    # False if the file does not show how the turn ended. It then has no run span, and is `incomplete`.
    has_ended: bool = False
    stop_reason: str | None = None
    error: Failure | None = None
    cancelled: bool = False
    has_unknown_messages: bool = False

    @property
    def trace_id(self) -> str:
        return _hex_id(16, SERVICE, self.agent_id, self.conversation_id, *self.mark)

    @property
    def run_id(self) -> str:
        return f"{SERVICE}-{self.trace_id}"

    def batch(self) -> Batch:
        """The same turn always gives the same spans, and a turn that has grown revises them."""
        return Batch(spans=list(_Spans(self).all()))


class _Spans:
    def __init__(self, turn: UserTurn) -> None:
        self.turn, self.trace_id = turn, turn.trace_id
        self.root_id = _hex_id(8, self.trace_id)
        self.shared = text_attributes(
            {
                names.RUN_ID: turn.run_id,
                names.AGENT_NAME: turn.agent_id,
                names.CONVERSATION_ID: turn.conversation_id,
            }
        )
        if turn.has_unknown_messages:
            self.shared[names.GAPS] = ["unknown_message"]
        self.latest_start_ns = 0

    def all(self) -> Iterator[Span]:
        turn = self.turn
        for number, step in enumerate(turn.steps):
            yield from self._calls(number, step)
            yield from self._tools(number, step)
        if turn.has_ended:
            attributes = text_attributes(
                {names.OPERATION: "invoke_agent", names.AGENT_ID: turn.agent_id, names.STOP_REASON: turn.stop_reason}
            )
            attributes[names.CANCELLED] = turn.cancelled
            yield self._span((), turn.start_ns, turn.end_ns, attributes, turn.error)

    def _calls(self, number: int, step: TurnStep) -> Iterator[Span]:
        asked = text_attributes({names.OPERATION: "chat", names.PROVIDER: step.provider})
        asked |= text_attributes({names.REQUEST_MODEL: step.request_model})
        if step.input is not None:
            # Letta Code adds the system prompt and the tools, so no file holds a whole request.
            asked |= {names.INPUT_MESSAGES: input_messages(step.input), names.PARTIAL_INPUT: True}
            asked[names.CARRIED_OVER] = '["system"]'
        start_ns = step.start_ns
        for count, attempt in enumerate(step.earlier_attempts):
            attributes = asked | {names.RESEND_COUNT: count}
            yield self._span((number, count), self._in_order(start_ns), attempt.end_ns, attributes, attempt.error)
            start_ns = attempt.end_ns
        count = len(step.earlier_attempts)
        attributes = asked | reply_attributes(step.reply) | {names.RESEND_COUNT: count, names.CANCELLED: step.cancelled}
        yield self._span((number, count), self._in_order(start_ns), step.end_ns, attributes, step.error)

    def _tools(self, number: int, step: TurnStep) -> Iterator[Span]:
        for index, result in enumerate(step.results):
            message = result.message
            attributes = text_attributes(
                {
                    names.OPERATION: "execute_tool",
                    names.TOOL_NAME: message.name,
                    names.TOOL_CALL_ID: message.tool_call_id,
                    names.TOOL_RESULT: message.text,
                }
            )
            # The store has no time for a tool's start.
            attributes[names.TOOL_INFERRED] = step.input is not None
            error = Failure(type="tool_error", message=None) if message.is_error else None
            start_ns = max(result.start_ns, self.latest_start_ns)
            yield self._span((number, "tool", index), start_ns, result.end_ns, attributes, error)

    def _in_order(self, start_ns: int) -> int:
        self.latest_start_ns = max(start_ns, self.latest_start_ns + _TICK_NS)
        return self.latest_start_ns

    def _span(
        self, path: tuple[Any, ...], start_ns: int, end_ns: int, attributes: dict[str, Any], error: Failure | None
    ) -> Span:
        return Span(
            trace_id=self.trace_id,
            span_id=_hex_id(8, self.trace_id, *path),
            parent_id=self.root_id if path else None,
            parent_is_remote=False,
            name=attributes[names.OPERATION],
            start_ns=start_ns,
            end_ns=max(start_ns, end_ns),
            attributes=self.shared | attributes | text_attributes({names.ERROR_TYPE: error and error.type}),
            events=[],
            failed=error is not None,
            status_message=(error and error.message) or "",
            dropped_attributes=False,
            scope=_SCOPE,
            resource={"service.name": SERVICE},
        )


def _hex_id(size_bytes: int, *parts: Any) -> str:
    return hashlib.sha256(jsontext.dumps(parts)).hexdigest()[: size_bytes * 2]
