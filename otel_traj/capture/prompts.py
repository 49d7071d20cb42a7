"""A call's messages and tools in the GenAI conventions' JSON. Each is redacted and written once, for all later calls.

They wait beside the call's span, since each destination gets them in its own form: whole, cut, or as a reference.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count
from operator import is_not
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import Span

from otel_traj import jsontext
from otel_traj.dialects import genai_writer, names
from otel_traj.dialects.genai_writer import Attributes
from otel_traj.document import Message
from otel_traj.document.fingerprints import Prompt
from otel_traj.providers import Request
from otel_traj.providers.http_calls import HttpCall
from otel_traj.providers.repeats import Reading

# Returns the same object if there is nothing to redact.
Redact = Callable[[Any], Any]

_POINTER_BYTES = 8


class WrittenPrompt:
    """`new_bytes` is the memory that it adds to the prompt before it. Prompts of one `line` share the rest."""

    def __init__(self, request: Request, before: "_Before | None", kept: int, redact: Redact | None) -> None:
        earlier = before and before.written
        known, messages = before.request.messages if before and earlier else [], request.messages
        dropped = earlier._messages[kept : len(known)] if earlier else []
        self._redacted: frozenset[bytes] = earlier._redacted if earlier else frozenset()
        self.new_bytes = 0
        # After an edit, the messages further on are the earlier call's objects still.
        written = dict(zip(map(id, known[kept:]), dropped, strict=True))
        new = [message for message in messages[kept:] if not written or id(message) not in written]
        added = self._write(map(genai_writer.written_message, new), redact)
        if len(new) < len(messages) - kept:
            written.update(zip(map(id, new), added, strict=True))
            added = [written[id(message)] for message in messages[kept:]]
        self._count = len(messages)
        self._messages: list[bytes]
        # The first call that only adds to a prompt takes its list over. Popping is atomic.
        if earlier and not dropped and earlier._free_end.pop("end", False):
            self._messages = earlier._messages
            self._messages += added
        else:
            self._messages = (earlier._messages[:kept] if earlier else []) + added
            self.new_bytes += _POINTER_BYTES * self._count
        self._free_end: dict[str, bool] = {"end": True}
        self._message_bytes: int = (earlier._message_bytes if earlier else 0) + _size(added) - _size(dropped)
        self.tools: bytes | None = None
        if before and earlier and request.tools is before.request.tools:
            self.tools = earlier.tools
        elif request.tools is not None:
            (self.tools,) = self._write([[*map(genai_writer.written_tool, request.tools)]], redact)
        self.size_bytes: int = self._message_bytes + len(self.tools or b"")
        self.line: object = earlier.line if earlier and 2 * self.new_bytes < self.size_bytes else object()
        if self._redacted and earlier and (dropped or self.tools is not earlier.tools):
            self._redacted = self._redacted.intersection([*self.messages, self.tools])

    @property
    def messages(self) -> list[bytes]:
        return self._messages[: self._count]

    @property
    def is_redacted(self) -> bool:
        return bool(self._redacted)

    def attributes(self) -> Attributes:
        """The prompt as attributes of the GenAI conventions."""
        attributes: Attributes = {names.INPUT_MESSAGES: json_array(self.messages)}
        if self.tools is not None:
            attributes[names.TOOL_DEFINITIONS] = self.tools.decode()
        return attributes

    def _write(self, values: Iterable[Any], redact: Redact | None) -> list[bytes]:
        texts = list(map(jsontext.dumps, values))
        if redact:
            changed = []
            for at, plain in enumerate(map(jsontext.loads, texts)):
                if (redacted := redact(plain)) is not plain:
                    texts[at] = jsontext.dumps(redacted)
                    changed.append(texts[at])
            self._redacted = self._redacted.union(changed) if changed else self._redacted
        self.new_bytes += sum(map(len, texts))
        return texts


class _Before(NamedTuple):
    request: Request
    hashed: Prompt
    written: WrittenPrompt
    redact: Redact | None


_of_reading: WeakKeyDictionary[Reading, _Before] = WeakKeyDictionary()
_ending: dict[int, WrittenPrompt | None] = {}


class Ending:
    """Keeps a prompt beside its span while the span processors are told of the call's end."""

    def __init__(self, span: Span, prompt: WrittenPrompt | None) -> None:
        self._span_id, self._prompt = span.get_span_context().span_id, prompt

    def __enter__(self) -> None:
        _ending[self._span_id] = self._prompt

    def __exit__(self, *_: object) -> None:
        _ending.pop(self._span_id, None)


def prompts_of(call: HttpCall, redact: Redact | None) -> tuple[Prompt, WrittenPrompt]:
    """The call's prompt as runs are inferred from it, and as it is sent."""
    before = _of_reading.get(call.earlier) if call.earlier else None
    # A call may have been in flight while instrument() changed the settings.
    before = before if before and before.redact is redact else None
    kept = _kept(before.request.messages, call.request.messages) if before else 0
    hashed = Prompt(call.request.messages, before and before.hashed, kept)
    written = WrittenPrompt(call.request, before, kept, redact)
    if call.reading:
        _of_reading[call.reading] = _Before(call.request, hashed, written, redact)
    return hashed, written


def _kept(known: list[Message], messages: list[Message]) -> int:
    """How many messages they begin with alike. Not by `==`, which takes 1 for true and ignores the order of keys."""
    others = compress(count(), map(is_not, known, messages))
    changed = (at for at in others if jsontext.dumps(known[at]) != jsontext.dumps(messages[at]))
    return next(changed, min(len(known), len(messages)))


def prompt_beside(span: ReadableSpan) -> WrittenPrompt | None:
    """For a span processor's `on_end`."""
    return _ending.get(span.context.span_id) if span.context else None


def json_array(items: Sequence[bytes]) -> str:
    return f"[{b','.join(items).decode()}]"


def _size(messages: list[bytes]) -> int:
    return sum(map(len, messages)) + len(messages)
