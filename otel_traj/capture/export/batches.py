"""Sends queued spans as their receiver takes them: with references, or whole and within a Collector's limit."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from opentelemetry.sdk.trace import ReadableSpan

from otel_traj import jsontext
from otel_traj.capture import limits
from otel_traj.capture.export.bases import Bases, Difference
from otel_traj.capture.export.destinations import Destination
from otel_traj.capture.prompts import WrittenPrompt, json_array
from otel_traj.dialects import names
from otel_traj.errors import Error, TooLargeError, UnavailableError
from otel_traj.otlp.answers import MissingBaseError, Rejection

_SPAN_OVERHEAD_BYTES = 1024
# How long whole spans are sent after a refusal of references, as by a gateway or an older replica.
_REFUSED_S = 30.0


class Queued(NamedTuple):
    """A span that has ended, with its prompt if it is a model call's."""

    span: ReadableSpan
    prompt: WrittenPrompt | None
    # Without the prompt.
    span_bytes: int
    # The receiver has found it too large uncut.
    must_be_cut: bool = False

    @classmethod
    def of(cls, span: ReadableSpan, prompt: WrittenPrompt | None) -> "Queued":
        return cls(span, prompt, _SPAN_OVERHEAD_BYTES + limits.size_of(attributes_of(span)))

    @property
    def whole_bytes(self) -> int:
        return self.span_bytes + (self.prompt.size_bytes if self.prompt else 0)

    @property
    def may_be_cut(self) -> bool:
        return self.whole_bytes > limits.NEVER_CUT_BYTES

    def without_prompt(self) -> "Queued":
        """The call keeps its reply and its token counts, and assembly gives it the gap `no_input`."""
        attributes = attributes_of(self.span)
        attributes.pop(names.PROMPT_TOKEN_IDS, None)
        return Queued.of(with_attributes(self.span, attributes), None)


class BatchSender:
    """Belongs to the export thread."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._bases = Bases()
        self._refused_until = 0.0
        # How many spans the last request had, and their size.
        self.count = self.size_bytes = 0

    def send(self, oldest: Sequence[Queued], limit_bytes: int) -> Rejection:
        """Sends as many as fit, and at least one. Raises as `Destination.send` does."""
        destination = self._destination
        self.count = 1
        if destination.takes_references is None and any(each.may_be_cut for each in oldest):
            self._ask()
        if destination.takes_references and time.monotonic() >= self._refused_until:
            try:
                if (rejection := self._send_references(oldest, limit_bytes)) is not None:
                    return rejection
            except (UnavailableError, TooLargeError):
                raise
            except Error:
                # If the references were not the reason, the whole spans are refused too.
                pass
            self._bases, self._refused_until = Bases(), time.monotonic() + _REFUSED_S
        spans: list[ReadableSpan] = []
        bases, self.size_bytes = Bases(), 0
        for each in oldest:
            if spans and self.size_bytes + each.whole_bytes > limit_bytes:
                break
            spans.append(conventional(each))
            self.size_bytes += each.whole_bytes
        self.count = len(spans)
        rejection = destination.send(spans)
        if destination.takes_references:
            for span, prompt, *_ in (each for each in oldest[: self.count] if not each.may_be_cut):
                if prompt and span.context:
                    bases.add(span.context, prompt, bases.difference(prompt))
            self._bases = bases
        return rejection

    def _ask(self) -> None:
        """An empty request shows what the receiver takes, before anything is cut for it."""
        try:
            self._destination.send([])
        except UnavailableError:
            raise
        except Error:
            pass

    def _send_references(self, oldest: Sequence[Queued], limit_bytes: int) -> Rejection | None:
        """None if the receiver does not take them after all."""
        try:
            return self._send_after(self._bases, oldest, limit_bytes)
        except MissingBaseError as error:
            self._bases.forget(error.span_ids)
        with suppress(MissingBaseError):
            return self._send_after(self._bases, oldest, limit_bytes)
        # One span with no base at all needs nothing from the receiver.
        return self._send_after(Bases(), oldest[:1], limit_bytes)

    def _send_after(self, known: Bases, oldest: Sequence[Queued], limit_bytes: int) -> Rejection | None:
        bases, is_conventional = known.copy(), True
        spans: list[ReadableSpan] = []
        self.size_bytes = 0
        for each in oldest:
            span, prompt, size_bytes, must_be_cut = each
            written = bases.difference(prompt) if prompt and not must_be_cut else None
            added = prompt_attributes(prompt, written) if prompt and written else {}
            size_bytes = each.whole_bytes if must_be_cut else size_bytes + limits.size_of(added)
            if spans and self.size_bytes + size_bytes > limit_bytes:
                break
            self.size_bytes += size_bytes
            if must_be_cut:
                span = conventional(each)
            elif size_bytes > limits.DIRECT_SCALE * limits.SPAN_LIMIT_BYTES:
                span, is_conventional = conventional(each, limits.DIRECT_SCALE), False
            else:
                is_conventional &= not each.may_be_cut and names.INPUT_REFERENCE not in added
                if prompt and written and span.context:
                    bases.add(span.context, prompt, written)
                    span = with_attributes(span, attributes_of(span) | added)
            spans.append(span)
        self.count = len(spans)
        rejection = self._destination.send(spans, references=not is_conventional)
        if not is_conventional and not self._destination.takes_references:
            return None
        self._bases = bases
        return rejection


def prompt_attributes(prompt: WrittenPrompt, written: Difference) -> dict[str, Any]:
    if written.reference is None:
        return prompt.attributes()
    attributes = {
        names.INPUT_REFERENCE: jsontext.dumps(written.reference).decode(),
        names.NEW_MESSAGES: json_array(written.new),
    }
    if prompt.tools is not None and not written.reference.tools:
        attributes[names.TOOL_DEFINITIONS] = prompt.tools.decode()
    return attributes


def conventional(queued: Queued, scale: int = 1) -> ReadableSpan:
    """The span with its whole prompt, within `scale` times a Collector's limit."""
    span, prompt = queued.span, queued.prompt
    if prompt is None and not queued.may_be_cut:
        return span
    attributes = attributes_of(span) | (prompt.attributes() if prompt else {})
    if queued.may_be_cut:
        limits.fit_span(attributes, scale)
    return with_attributes(span, attributes)


def attributes_of(span: ReadableSpan) -> dict[str, Any]:
    """A copy. The SDK's mapping costs a Python call for each value that is read, and its copy is a dict."""
    attributes: Any = span.attributes
    return attributes.copy() if attributes else {}


def with_attributes(span: ReadableSpan, attributes: Mapping[str, Any]) -> ReadableSpan:
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        attributes,
        span.events,
        span.links,
        kind=span.kind,
        status=span.status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
