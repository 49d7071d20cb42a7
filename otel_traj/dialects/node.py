"""What any span says, in whatever dialect: its place, its times and how it ended."""

from collections.abc import Mapping
from typing import Any

from otel_traj.dialects import names, values
from otel_traj.document import Failure
from otel_traj.observation import Hosted, Link, ModelCall, PlaybookUse, RunLabels
from otel_traj.otlp import Span
from otel_traj.providers.owners import owner_of

# Traceloop stamps its ids on every span, whoever made it.
_CONVERSATION_IDS = (names.CONVERSATION_ID, "session.id", "traceloop.association.properties.session_id")
_USER_IDS = (names.USER_ID, "enduser.id", "traceloop.association.properties.user_id")
_REQUEST_USERS = ("gen_ai.request.user", "gen_ai.openai.request.user", "openai.request.user", "llm.user")
_PARAMETERS = ("llm.invocation_parameters", "langfuse.observation.model.parameters")
_RUN_LABELS = (
    names.RUN_AGENT_ID,
    names.RUN_CONVERSATION_ID,
    names.RUN_NESTED_USER_ID,
    names.TASK,
    names.GROUP,
    names.TAGS,
    names.ATTRIBUTES,
)
_CANCELLATIONS = {"CancelledError", "KeyboardInterrupt", "GeneratorExit", "AbortError"}
# Errors with which Python and agent frameworks end a run at one of its limits.
_LIMITS = {
    "TimeoutError": "timeout",
    "MaxTurnsExceeded": "max_steps",
    "GraphRecursionError": "max_steps",
    "AgentMaxStepsError": "max_steps",
    "LlmCallsLimitExceededError": "max_steps",
    "MaxTokensReachedException": "max_tokens",
}


def node_fields(span: Span) -> dict[str, Any]:
    """Keyword arguments for any observation of this span."""
    attributes = span.attributes
    error = _failure(span) if span.failed or names.ERROR_TYPE in attributes else None
    cancelled = values.flag(attributes.get(names.CANCELLED)) or (
        error is not None and _class_name(error) in _CANCELLATIONS
    )
    return {
        "trace_id": span.trace_id,
        "span_id": span.span_id,
        "parent_id": span.parent_id,
        "parent_is_remote": span.parent_is_remote,
        "start_ns": span.start_ns or span.end_ns,
        "end_ns": max(span.start_ns, span.end_ns),
        "service": values.label(span.resource.get("service.name")),
        "error": None if cancelled else error,
        "cancelled": cancelled,
        "run_id": values.label(attributes.get(names.RUN_ID)),
        "run_is_inferred": values.flag(attributes.get(names.RUN_INFERRED)),
        "agent_name": values.label(attributes.get(names.AGENT_NAME)),
        "conversation_id": values.label(values.first(attributes, *_CONVERSATION_IDS)),
        "user_id": values.label(values.first(attributes, *_USER_IDS)),
        "gaps": ["dropped_attributes"] if span.dropped_attributes else [],
        "sequence": values.count(attributes.get(names.SEQUENCE)),
        "copy_of_id": values.label(attributes.get(names.COPY_OF)),
        "hosted": _hosted(attributes) if names.HOSTED_RUN_ID in attributes else None,
        "run_labels": None if attributes.keys().isdisjoint(_RUN_LABELS) else _run_labels(attributes),
        "playbook": _playbook(attributes if names.PLAYBOOK_VERSION in attributes else span.resource),
    }


def _playbook(attributes: Mapping[str, Any]) -> PlaybookUse | None:
    get = attributes.get
    if names.PLAYBOOK_VERSION not in attributes or (version := values.count(get(names.PLAYBOOK_VERSION))) is None:
        return None
    return PlaybookUse(
        version=version,
        agent_id=values.label(get(names.PLAYBOOK_AGENT_ID)),
        trial=values.label(get(names.PLAYBOOK_TRIAL)),
        unit=values.label(get(names.PLAYBOOK_UNIT)),
    )


def _run_labels(attributes: dict[str, Any]) -> RunLabels | None:
    get = attributes.get
    if get(names.OPERATION) in ("invoke_agent", "invoke_workflow"):
        return None  # On a run's own span, these attributes are the span's labels.
    return RunLabels(
        agent_id=values.label(get(names.RUN_AGENT_ID)),
        conversation_id=values.label(get(names.RUN_CONVERSATION_ID)),
        nested_user_id=values.label(get(names.RUN_NESTED_USER_ID)),
        task=values.text(get(names.TASK)),
        group=values.label(get(names.GROUP)),
        tags=values.labels(get(names.TAGS)),
        attributes=values.json_object(get(names.ATTRIBUTES)),
    )


def _hosted(attributes: dict[str, Any]) -> Hosted | None:
    if not (run_id := values.label(attributes[names.HOSTED_RUN_ID])):
        return None
    return Hosted(
        source="history" if attributes.get(names.HOSTED_SOURCE) == "history" else "client",
        run_id=run_id,
        step_id=values.label(attributes.get(names.HOSTED_STEP_ID)),
        agent_id=values.label(attributes.get(names.AGENT_ID)),
        resumes=values.labels(attributes.get(names.HOSTED_RESUMES)),
        started_runs=values.labels(attributes.get(names.HOSTED_STARTED_RUNS)),
    )


def add_request_owner(call: ModelCall, attributes: dict[str, Any]) -> None:
    """For a call of any dialect. Most producers keep a request's `user` and `metadata` out of its settings."""
    get = attributes.get
    owners = [
        (get(names.REQUEST_USER_ID), get(names.REQUEST_CONVERSATION_ID)),
        (call.request_user_id, call.request_conversation_id),
        owner_of(call.settings),
        owner_of(values.json_object(values.first(attributes, *_PARAMETERS))),
        owner_of({"user": values.first(attributes, *_REQUEST_USERS)}),
    ]
    call.request_user_id, call.request_conversation_id = (
        next(filter(None, map(values.label, given)), None) for given in zip(*owners, strict=True)
    )


def read_link(span: Span) -> Link:
    return Link(**node_fields(span))


def _failure(span: Span) -> Failure:
    raised = next((event.attributes for event in reversed(span.events) if event.name == "exception"), {})
    return Failure(
        type=values.label(span.attributes.get(names.ERROR_TYPE) or raised.get("exception.type")),
        message=values.text(raised.get("exception.message") or span.status_message or None),
    )


def limit_reached(error: Failure | None) -> str | None:
    """The stop reason of a run that ended in this error, if the error stands for a limit."""
    return _LIMITS.get(_class_name(error)) if error else None


def _class_name(error: Failure) -> str:
    return (error.type or "").rpartition(".")[2]
