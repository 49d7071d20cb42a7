"""Starts and ends our spans, on a provider of our own or on the application's."""

import concurrent.futures
import itertools
import os
import re
import secrets
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary, WeakValueDictionary

from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.trace import Span, SpanKind, StatusCode, get_current_span, get_tracer_provider, set_span_in_context

from otel_traj import termination
from otel_traj.capture import limits
from otel_traj.capture.command import Command
from otel_traj.capture.prompts import Redact
from otel_traj.capture.runs.labels import Labels
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes
from otel_traj.document import Failure
from otel_traj.jsontext import valid_text
from otel_traj.observation import SEQUENCE_BLOCK, SEQUENCE_BLOCKS

_MESSAGE_LIMIT_CHARS = 4000
_NAME_LIMIT_CHARS = 500
# HTTP libraries quote the URL in their errors, and keys travel in its user and query parts.
_URL_SECRETS = re.compile(r"(https?://)(?:[^\s/@]*@)?([^\s?'\"]*)(?:\?[^\s'\"]*)?")
# They also quote a header that they refuse to send, which is mostly a key with a line break after it.
_REFUSED_HEADER = re.compile(r"((?:Illegal|Invalid) header value) .*")


class _Sequence(itertools.count):  # type: ignore[type-arg]
    """Numbers a run's spans as they end, so that assembly can tell that one is missing, whoever dropped it."""


# A run's sequence lives as long as any of its spans is open, or the stand-in for its span in another process.
_sequences: WeakValueDictionary[str | int, _Sequence] = WeakValueDictionary()
_sequence_of: WeakKeyDictionary[Span, _Sequence] = WeakKeyDictionary()
# In a forked child, those of the runs that it was born in.
_inherited: list[_Sequence] = []


def _joining_sequence() -> _Sequence:
    """For a run that another process numbers too. With the same numbers, each would fill the other's holes."""
    return _Sequence((1 + secrets.randbelow(SEQUENCE_BLOCKS - 1)) * SEQUENCE_BLOCK + 1)


def _renumber_in_child() -> None:
    renewed = {run: _joining_sequence() for run in _sequences}
    _inherited[:] = renewed.values()
    _sequences.update(renewed)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renumber_in_child)


class Parent(NamedTuple):
    """What a new span takes from the run around it."""

    span: Span | None = None
    run_id: str | None = None
    inferred: bool = False
    labels: Labels | None = None


class SpanStarter(Protocol):
    def start_span(
        self, name: str, context: Context | None, kind: SpanKind, attributes: Any, /, *, start_time: int | None
    ) -> Span: ...


@dataclass(frozen=True)
class Recorder:
    tracer: SpanStarter
    # On the application's provider our spans nest with its own. On ours, neither side sees the other.
    joined: bool
    content: bool
    command: Command = field(default_factory=Command)
    # For prompts. The tracer redacts what is put on a span.
    redact: Redact | None = None

    def fit(self, attributes: Attributes, limit_bytes: int) -> None:
        """`limit_bytes` is for a Collector. What we export ourselves is cut to that only if its receiver needs it."""
        limits.fit(attributes, limit_bytes if self.joined else limits.DIRECT_TEXT_LIMIT_BYTES)

    def start(
        self,
        name: str,
        attributes: Attributes,
        parent: Parent,
        kind: SpanKind = SpanKind.INTERNAL,
        *,
        detached: bool = False,
        start_ns: int | None = None,
    ) -> Span:
        """When joined, the application's current span is preferred to `parent.span`, unless `detached`."""
        self.command.label(attributes)
        if kind is SpanKind.CLIENT or names.HOSTED_RUN_ID in attributes:
            self.command.note_call()
        if kind is not SpanKind.CLIENT:
            # A model call has its own limit.
            self.fit(attributes, limits.SPAN_LIMIT_BYTES - limits.TOOL_TEXT_LIMIT_BYTES)
        if parent.run_id is not None:
            attributes[names.RUN_ID] = parent.run_id
        if parent.labels is not None:
            parent.labels.add_to(attributes, is_call=kind is SpanKind.CLIENT)
        if parent.inferred:
            attributes[names.RUN_INFERRED] = True
        context = None if self.joined and not detached else Context()
        if parent.span is not None and (context is not None or not get_current_span().get_span_context().is_valid):
            context = set_span_in_context(parent.span, context)
        termination.watch()
        span = self.tracer.start_span(
            valid_text(name[:_NAME_LIMIT_CHARS]), context, kind, attributes, start_time=start_ns
        )
        # A reward is not numbered: it may come when the service no longer holds the run's other spans.
        if not name.startswith((names.REWARD, names.METRIC_PREFIX, names.FEEDBACK)):
            run = parent.run_id or span.get_span_context().trace_id
            if parent.span is not None and parent.span.get_span_context().is_remote:
                _sequence_of[parent.span] = _sequences.setdefault(run, _joining_sequence())
            _sequence_of[span] = _sequences.setdefault(run, _Sequence(1))
        return span

    def end(
        self, span: Span, failure: Failure | None = None, *, cancelled: bool = False, end_ns: int | None = None
    ) -> None:
        if failure is not None:
            span.set_attribute(names.ERROR_TYPE, valid_text((failure.type or "_OTHER")[:_NAME_LIMIT_CHARS]))
            # An error's message may quote the prompt or a tool's arguments.
            span.set_status(StatusCode.ERROR, safe_message(failure.message) if self.content else None)
        elif cancelled:
            span.set_attribute(names.CANCELLED, True)
        if (sequence := _sequence_of.pop(span, None)) is not None:
            span.set_attribute(names.SEQUENCE, next(sequence))
        span.end(end_ns)


# Set between instrument() and uninstrument().
active: Recorder | None = None


def service_name() -> str:
    """The service name in our spans' resource. It begins with "unknown" if the application has set none."""
    owners = (active.tracer, get_tracer_provider()) if active else ()
    resource = next((owner.resource for owner in owners if hasattr(owner, "resource")), None) or Resource.create()
    return str(resource.attributes.get(SERVICE_NAME) or "unknown")


def safe_message(message: str | None) -> str | None:
    """An error's message, short and without the credentials that libraries quote."""
    message = _URL_SECRETS.sub(r"\1\2", valid_text((message or "")[:_MESSAGE_LIMIT_CHARS]))
    return _REFUSED_HEADER.sub(r"\1", message) or None


def is_cancellation(error: BaseException | None) -> bool:
    """True for CancelledError, KeyboardInterrupt, GeneratorExit, and their like in other async libraries."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_cancellation, error.exceptions))
    if error is None or isinstance(error, SystemExit):
        return False
    return not isinstance(error, Exception) or isinstance(error, concurrent.futures.CancelledError)


def failure_of(error: BaseException | None) -> Failure | None:
    if error is None or is_cancellation(error) or (isinstance(error, SystemExit) and not error.code):
        return None
    try:
        message = str(error)
    except Exception:
        message = ""
    return Failure(type(error).__qualname__, message or None)
