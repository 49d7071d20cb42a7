"""The GenAI spans that otel-traj makes of a Letta run, whether it read the run from a server or from Letta Code."""

from dataclasses import dataclass

from opentelemetry.trace import SpanKind

from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes, text_attributes
from otel_traj.document import Failure
from otel_traj.otlp import Span

# Steps are ordered by time, and Letta's clocks are coarse. Documents show microseconds, so this sets two steps apart.
TICK_NS = 1000


@dataclass
class PlannedSpan:
    """A span that has no ids yet. `key` is the same whenever this part of this run is planned."""

    key: str
    attributes: Attributes
    start_ns: int
    end_ns: int
    failure: Failure | None = None
    cancelled: bool = False

    @property
    def name(self) -> str:
        get = self.attributes.get
        subject = get(names.TOOL_NAME) or get(names.REQUEST_MODEL) or get(names.AGENT_NAME) or get(names.AGENT_ID)
        return f"{get(names.OPERATION, 'run')} {subject or ''}".rstrip()

    @property
    def kind(self) -> SpanKind:
        return SpanKind.CLIENT if self.attributes.get(names.OPERATION) == "chat" else SpanKind.INTERNAL

    def span(self, trace_id: str, span_id: str, parent_id: str | None, *, scope: str, service: str) -> Span:
        failure = self.failure
        ending = text_attributes({names.ERROR_TYPE: failure and failure.type})
        return Span(
            trace_id=trace_id,
            span_id=span_id,
            parent_id=parent_id,
            parent_is_remote=False,
            name=self.name,
            start_ns=self.start_ns,
            end_ns=max(self.start_ns, self.end_ns),
            attributes=self.attributes | ending | ({names.CANCELLED: True} if self.cancelled else {}),
            events=[],
            failed=failure is not None,
            status_message=(failure and failure.message) or "",
            dropped_attributes=False,
            scope=scope,
            resource={"service.name": service},
        )


def run_attributes(agent_id: str | None, stop_reason: str | None) -> Attributes:
    return text_attributes({names.OPERATION: "invoke_agent", names.AGENT_ID: agent_id, names.STOP_REASON: stop_reason})


def chat_attributes(provider: str | None, model: str | None) -> Attributes:
    return text_attributes({names.OPERATION: "chat", names.PROVIDER: provider, names.REQUEST_MODEL: model})


def tool_attributes(name: str | None, call_id: str | None, result: str | None) -> Attributes:
    given = {names.TOOL_NAME: name, names.TOOL_CALL_ID: call_id, names.TOOL_RESULT: result}
    return text_attributes({names.OPERATION: "execute_tool"} | given)


def tool_failure(failed: bool | None) -> Failure | None:
    """What went wrong is in the result."""
    return Failure("tool_error", None) if failed else None
