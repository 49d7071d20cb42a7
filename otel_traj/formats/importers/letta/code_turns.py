"""A user turn of Letta Code and its spans, with the readers of values that its store and its stream share."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from otel_traj import jsontext
from otel_traj.assembly.replays import looks_random
from otel_traj.dialects import names, values
from otel_traj.dialects.genai_writer import input_messages, reply_attributes, text_attributes
from otel_traj.dialects.letta import conventions
from otel_traj.dialects.letta.spans import (
    TICK_NS,
    PlannedSpan,
    chat_attributes,
    run_attributes,
    tool_attributes,
    tool_failure,
)
from otel_traj.document import Failure, Media, Message, Part, Reasoning, Text, trajectory_id
from otel_traj.formats.files.spellings import epoch_ns
from otel_traj.otlp import Batch, Span
from otel_traj.providers import Reply, Usage
from otel_traj.providers.values import mapping

SECOND_NS = 10**9

_SERVICE = "letta-code"
_SCOPE = f"{names.SCOPE}.letta_code"
_LATEST_NS = 2**63 - 2**40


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
    # The id of the reply's message, and when its first text or reasoning came. None if it has neither.
    message_key: tuple[str | None, int | None] | None = None


@dataclass
class UserTurn:
    agent_id: str | None
    conversation_id: str | None
    # With the two ids, this names the turn in one file. Letta Code's own ids are counters, so it must hold a time.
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
    is_from_stream: bool = False

    @property
    def trace_id(self) -> str:
        return _hex_id(16, _SERVICE, self.agent_id, self.conversation_id, *self.mark)

    @property
    def run_id(self) -> str:
        return self.shared_run_id or self.file_run_id

    @property
    def file_run_id(self) -> str:
        return f"{_SERVICE}-{self.trace_id}"

    @property
    def shared_run_id(self) -> str | None:
        """One id for the store and for the stream. It follows from the first reply, as a stream has no request."""
        for step in self.steps:
            calls = [call for reply in step.reply.choices for call in reply.tool_calls]
            if step.message_key and all(step.message_key):
                key: tuple[Any, ...] = step.message_key
            elif calls and looks_random(calls[0].id):
                key = calls[0].id, step.reply.usage.input_tokens
            else:
                continue
            return f"{_SERVICE}-turn-{_hex_id(16, self.agent_id, self.conversation_id, *key)}"
        return None

    def batch(self) -> Batch:
        """The same turn always gives the same spans, and a turn that has grown revises them."""
        return Batch(spans=_Planner(self).spans())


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


class _Planner:
    """The root span names the run that all files share, and the spans under it this file's part of that run."""

    def __init__(self, turn: UserTurn) -> None:
        self.turn, self.trace_id, self.shared_run_id = turn, turn.trace_id, turn.shared_run_id
        self.labels = text_attributes(
            {
                names.RUN_ID: turn.file_run_id,
                names.AGENT_NAME: turn.agent_id,
                names.CONVERSATION_ID: turn.conversation_id,
            }
        )
        if turn.has_unknown_messages:
            self.labels[names.GAPS] = ["unknown_message"]
        self.latest_start_ns = 0

    def spans(self) -> list[Span]:
        steps, root = enumerate(self.turn.steps), self._root()
        planned = [span for number, step in steps for span in (*self._calls(number, step), *self._tools(number, step))]
        return [
            each.span(self.trace_id, each.key, None if each is root else root.key, scope=_SCOPE, service=_SERVICE)
            for each in (*planned, root)
        ]

    def _root(self) -> PlannedSpan:
        turn = self.turn
        attributes = self.labels | text_attributes({names.RUN_ID: turn.run_id})
        if not turn.has_ended:
            return PlannedSpan(self._key(), attributes, turn.start_ns, turn.start_ns)
        attributes |= run_attributes(turn.agent_id, turn.stop_reason)
        return PlannedSpan(self._key(), attributes, turn.start_ns, turn.end_ns, turn.error, turn.cancelled)

    def _calls(self, number: int, step: TurnStep) -> Iterator[PlannedSpan]:
        asked = self.labels | chat_attributes(step.provider, step.request_model)
        if step.input is not None:
            # Letta Code adds the system prompt and the tools, so no file holds a whole request.
            asked |= {names.INPUT_MESSAGES: input_messages(step.input), names.PARTIAL_INPUT: True}
            asked[names.CARRIED_OVER] = '["system"]'
        if self.turn.is_from_stream and self.shared_run_id:
            # The store's calls have their prompts too. The stream still adds how tools and the turn ended.
            asked[names.COPY_OF] = trajectory_id(self.shared_run_id)
        start_ns = step.start_ns
        for count, attempt in enumerate(step.earlier_attempts):
            attributes = asked | {names.RESEND_COUNT: count}
            yield PlannedSpan(self._key(number, count), attributes, self._next(start_ns), attempt.end_ns, attempt.error)
            start_ns = attempt.end_ns
        count = len(step.earlier_attempts)
        attributes = asked | reply_attributes(step.reply) | {names.RESEND_COUNT: count}
        key = self._key(number, count)
        yield PlannedSpan(key, attributes, self._next(start_ns), step.end_ns, step.error, step.cancelled)

    def _tools(self, number: int, step: TurnStep) -> Iterator[PlannedSpan]:
        for index, result in enumerate(step.results):
            message = result.message
            attributes = self.labels | tool_attributes(message.name, message.tool_call_id, message.text)
            # The store has no time for a tool's start.
            attributes[names.TOOL_INFERRED] = not self.turn.is_from_stream
            key, start_ns = self._key(number, "tool", index), max(result.start_ns, self.latest_start_ns)
            yield PlannedSpan(key, attributes, start_ns, result.end_ns, tool_failure(message.is_error))

    def _key(self, *path: int | str) -> str:
        return _hex_id(8, self.trace_id, *path)

    def _next(self, start_ns: int) -> int:
        """The start of the next call, which must be later than that of the last."""
        self.latest_start_ns = max(start_ns, self.latest_start_ns + TICK_NS)
        return self.latest_start_ns


def _hex_id(size_bytes: int, *parts: Any) -> str:
    return hashlib.sha256(jsontext.dumps(parts)).hexdigest()[: size_bytes * 2]
