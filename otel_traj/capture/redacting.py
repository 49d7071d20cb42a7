"""instrument(redact=...): redacts what is put on our spans, so no processor or exporter sees it. Loaded on request."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, Span, SpanKind, Status, StatusCode

from otel_traj import jsontext
from otel_traj.capture.limits import TOKEN_ATTRIBUTES, without_tokens
from otel_traj.capture.recorder import SpanStarter
from otel_traj.dialects import names
from otel_traj.errors import SetupError
from otel_traj.redaction import Redactor

_MESSAGES = (names.INPUT_MESSAGES, names.OUTPUT_MESSAGES, names.TOOL_DEFINITIONS)
# The document's field for each attribute that is not plain content, so that the result is the service's.
_FIELDS = {
    **dict.fromkeys((names.RUN_ID, names.HOSTED_RUN_ID, names.HOSTED_STEP_ID, names.HOSTED_STARTED_RUNS), "run_id"),
    **dict.fromkeys(
        (names.OPERATION, names.HOSTED_SOURCE, names.FINISH_REASONS, names.STOP_REASON, names.GAPS), "type"
    ),
    **dict.fromkeys((names.AGENT_ID, names.AGENT_NAME, names.USER_ID, names.CONVERSATION_ID, names.GROUP), "id"),
    **dict.fromkeys((names.RUN_AGENT_ID, names.RUN_CONVERSATION_ID, names.RUN_NESTED_USER_ID), "id"),
    **dict.fromkeys((names.REQUEST_USER_ID, names.REQUEST_CONVERSATION_ID), "id"),
    **dict.fromkeys((names.TAGS, names.TOOL_NAME, names.TOOL_CALL_ID, names.HOSTED_RESUMES), "id"),
    names.EVALUATION_NAME: "name",
    names.FORK_OF: "fork_of",
    **dict.fromkeys((names.RESPONSE_ID, names.PREVIOUS_RESPONSE_ID, names.REQUEST_MODEL, names.RESPONSE_MODEL), "id"),
}

ONLY_MEDIA = Redactor(kinds=()).without_media()


def redactor_for(asked: bool | str | Iterable[str | re.Pattern[str]]) -> Redactor:
    if isinstance(asked, bool):
        return Redactor.from_environment()
    items = list(asked) if isinstance(asked, Iterable) and not isinstance(asked, str) else [asked]
    kinds = [item for item in items if isinstance(item, str)]
    patterns = [item for item in items if isinstance(item, re.Pattern) and isinstance(item.pattern, str)]
    if len(kinds) + len(patterns) < len(items):
        raise SetupError('redact= takes True, or a list of kinds such as "email" and of compiled text patterns.')
    return Redactor.from_environment(",".join(kinds), patterns)


class RedactingTracer:
    def __init__(self, tracer: SpanStarter, redactor: Redactor) -> None:
        self._tracer, self._redactor = tracer, redactor.for_an_agents_threads()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tracer, name)

    def start_span(
        self, name: str, context: Context | None, kind: SpanKind, attributes: Any, /, *, start_time: int | None
    ) -> Span:
        redacting = _SpanRedactor(self._redactor)
        name, attributes = self._redactor.text(name), redacting.attributes(attributes)
        return _Span(self._tracer.start_span(name, context, kind, attributes, start_time=start_time), redacting)


class _SpanRedactor:
    """For one span, whose token ids come after its prompt."""

    def __init__(self, redactor: Redactor) -> None:
        self.redactor = redactor
        self._altered = self._is_reply_altered = self._continues = False

    def attributes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        kept = {self._key(key): self._value(key, value) for key, value in given.items()}
        self._continues |= names.PREVIOUS_RESPONSE_ID in kept
        if self._continues:
            kept.pop(names.PROMPT_TOKEN_IDS, None)
        if self._is_reply_altered:
            kept.pop(names.REPLY_OUTLINE, None)
        return without_tokens(kept) | {names.ALTERED: True} if self._altered else kept

    def _key(self, key: str) -> str:
        before, prefix, metric = key.partition(names.METRIC_PREFIX)
        return f"{before}{prefix}{self.redactor.field('metric', metric)}" if metric else key

    def _value(self, key: str, value: Any) -> Any:
        if (key in TOKEN_ATTRIBUTES and key != names.REPLY_OUTLINE) or not self.redactor.may_matter(value):
            return value
        if key not in (*_MESSAGES, names.UNSENT_MESSAGES):
            return self.redactor.field(_FIELDS.get(key, ""), value)
        messages = jsontext.loads(value)
        if (redacted := self.redactor.field("", messages)) is messages:
            return value
        self._altered |= key in _MESSAGES
        self._is_reply_altered |= key == names.OUTPUT_MESSAGES
        return jsontext.dumps(redacted).decode()


class _Span(NonRecordingSpan):
    """On a joined provider it is the application's current span too, so it passes everything on."""

    def __init__(self, span: Span, redacting: _SpanRedactor) -> None:
        super().__init__(span.get_span_context())
        self._span, self._redacting = span, redacting

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_span"), name)

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self._span.set_attributes(self._redacting.attributes(attributes))

    def set_attribute(self, key: str, value: Any) -> None:
        self.set_attributes({key: value})

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        if isinstance(status, Status):
            description = status.description
            status = status.status_code
        self._span.set_status(status, description and self._redacting.redactor.text(description))

    def is_recording(self) -> bool:
        return self._span.is_recording()

    def end(self, end_time: int | None = None) -> None:
        self._span.end(end_time)

    def update_name(self, name: str) -> None:
        self._span.update_name(name)

    def add_event(self, *args: Any, **kwargs: Any) -> None:
        self._span.add_event(*args, **kwargs)

    def add_link(self, *args: Any, **kwargs: Any) -> None:
        self._span.add_link(*args, **kwargs)

    def record_exception(self, *args: Any, **kwargs: Any) -> None:
        self._span.record_exception(*args, **kwargs)
