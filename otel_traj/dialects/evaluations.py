"""Rewards, metrics and feedback in band: our own attributes, and the conventions' evaluation event."""

import hashlib
import os
from typing import Any

from otel_traj.dialects import names, values
from otel_traj.document import Feedback, format_time
from otel_traj.observation import Evaluation
from otel_traj.otlp import LogRecord, Span

EVENT = "gen_ai.evaluation.result"
# Where several evaluators report, this names the one whose score is the reward.
REWARD_VARIABLE = "OTEL_TRAJ_REWARD_EVALUATION"

_LABEL_SCORES = {"pass": 1.0, "correct": 1.0, "fail": 0.0, "incorrect": 0.0}


def in_span(span: Span) -> list[Evaluation]:
    is_feedback = span.name == names.FEEDBACK
    has_events = is_feedback or span.events
    if not has_events and names.REWARD not in span.attributes and names.METRIC_PREFIX not in "".join(span.attributes):
        return []
    run_id = values.label(span.attributes.get(names.RUN_ID))
    place = {"trace_id": span.trace_id, "span_id": span.span_id, "run_id": run_id}
    found = [
        _evaluation(place, span.end_ns, value, None if name == names.REWARD else name.removeprefix(names.METRIC_PREFIX))
        for name, given in span.attributes.items()
        if (name == names.REWARD or name.startswith(names.METRIC_PREFIX))
        and (value := values.number(given)) is not None
    ]
    if is_feedback:
        found += _from_event(place, span.end_ns, span.attributes, by_conversation=False)
    is_outside = names.COPY_OF in span.attributes or not (run_id or names.OPERATION in span.attributes)
    for event in span.events:
        if event.name == EVENT:
            found += _from_event(place, event.time_ns or span.end_ns, event.attributes, by_conversation=is_outside)
    return found


def in_log(record: LogRecord) -> list[Evaluation]:
    attributes = record.attributes
    run_id = values.label(attributes.get(names.RUN_ID))
    is_outside = not (record.trace_id or run_id)
    if record.name != EVENT or (is_outside and not attributes.keys() & {names.RESPONSE_ID, names.CONVERSATION_ID}):
        return []
    # One that was made outside any span is staged as a trace of its own.
    trace_id = record.trace_id or hashlib.sha256(repr((run_id, attributes.get(names.RESPONSE_ID))).encode()).hexdigest()
    place = {"trace_id": trace_id[:32], "span_id": record.span_id, "run_id": run_id}
    return _from_event(place, record.time_ns, attributes, by_conversation=is_outside)


def reward_of(given: Feedback) -> Evaluation | None:
    """What feedback offers as its run's reward."""
    return _reward({"trace_id": "", "span_id": ""}, given.time_ns, given.name, given.value)


def _from_event(
    place: dict[str, Any], time_ns: int, attributes: dict[str, Any], *, by_conversation: bool
) -> list[Evaluation]:
    """Inside a run, a conversation's id is only a label. `by_conversation` says that it names the subject."""
    label = values.label(attributes.get("gen_ai.evaluation.score.label"))
    value = values.number(attributes.get(names.EVALUATION_VALUE, _LABEL_SCORES.get((label or "").lower())))
    comment = values.label(attributes.get(names.EVALUATION_EXPLANATION))
    if value is None and not (comment := ": ".join(filter(None, (label, comment)))):
        return []
    name = values.label(attributes.get(names.EVALUATION_NAME)) or "evaluation"
    response_id = values.label(attributes.get(names.RESPONSE_ID))
    conversation_id = values.label(attributes.get(names.CONVERSATION_ID))
    about = {
        "response_id": response_id,
        "conversation_id": None if response_id or not by_conversation else conversation_id,
    }
    place = place | about | ({"conversation_id": None} if place["run_id"] else {})
    feedback = Feedback(name=name, value=value, comment=comment, **about, created_at=format_time(time_ns))
    found = [_evaluation(place | {"feedback": feedback}, time_ns, value or 0, name)]
    if value is not None:
        found += filter(None, (_evaluation(place, time_ns, value, name), _reward(place, time_ns, name, value)))
    return found


def _reward(place: dict[str, Any], time_ns: int, name: str, value: float | None) -> Evaluation | None:
    chosen = os.environ.get(REWARD_VARIABLE)
    if value is None or (chosen and chosen != name):
        return None
    return _evaluation(place | {"evaluator": None if chosen else name}, time_ns, value, None)


def _evaluation(place: dict[str, Any], time_ns: int, value: float, metric: str | None) -> Evaluation:
    return Evaluation(**place, start_ns=time_ns, end_ns=time_ns, value=value, metric=metric)
