"""Rewards and metrics in band: our own attributes, and the conventions' evaluation event."""

import hashlib
import os
from typing import Any

from otel_traj.dialects import names, values
from otel_traj.observation import Evaluation
from otel_traj.otlp import LogRecord, Span

EVENT = "gen_ai.evaluation.result"
# Where several evaluators report, this names the one whose score is the reward.
REWARD_VARIABLE = "OTEL_TRAJ_REWARD_EVALUATION"

_LABEL_SCORES = {"pass": 1.0, "correct": 1.0, "fail": 0.0, "incorrect": 0.0}


def in_span(span: Span) -> list[Evaluation]:
    if not span.events and names.REWARD not in span.attributes and names.METRIC_PREFIX not in "".join(span.attributes):
        return []
    run_id = values.label(span.attributes.get(names.RUN_ID))
    place = {"trace_id": span.trace_id, "span_id": span.span_id, "run_id": run_id}
    found = [
        _evaluation(place, span.end_ns, value, None if name == names.REWARD else name.removeprefix(names.METRIC_PREFIX))
        for name, given in span.attributes.items()
        if (name == names.REWARD or name.startswith(names.METRIC_PREFIX))
        and (value := values.number(given)) is not None
    ]
    for event in span.events:
        if event.name == EVENT:
            found += _from_event(place, event.time_ns or span.end_ns, event.attributes)
    return found


def in_log(record: LogRecord) -> list[Evaluation]:
    attributes = record.attributes
    run_id = values.label(attributes.get(names.RUN_ID))
    if record.name != EVENT or not (record.trace_id or run_id or names.RESPONSE_ID in attributes):
        return []
    # One that was made outside any span is staged as a trace of its own.
    trace_id = record.trace_id or hashlib.sha256(repr((run_id, attributes.get(names.RESPONSE_ID))).encode()).hexdigest()
    place = {"trace_id": trace_id[:32], "span_id": record.span_id, "run_id": run_id}
    return _from_event(place, record.time_ns, attributes)


def _from_event(place: dict[str, Any], time_ns: int, attributes: dict[str, Any]) -> list[Evaluation]:
    label = (values.label(attributes.get("gen_ai.evaluation.score.label")) or "").lower()
    value = values.number(attributes.get("gen_ai.evaluation.score.value", _LABEL_SCORES.get(label)))
    if value is None:
        return []
    place = place | {"response_id": values.label(attributes.get(names.RESPONSE_ID))}
    name = values.label(attributes.get("gen_ai.evaluation.name"))
    found = [_evaluation(place, time_ns, value, name)] if name else []
    if not (chosen := os.environ.get(REWARD_VARIABLE)):
        found.append(_evaluation(place | {"evaluator": name or ""}, time_ns, value, None))
    elif chosen == name:
        found.append(_evaluation(place, time_ns, value, None))
    return found


def _evaluation(place: dict[str, Any], time_ns: int, value: float, metric: str | None) -> Evaluation:
    return Evaluation(**place, start_ns=time_ns, end_ns=time_ns, value=value, metric=metric)
