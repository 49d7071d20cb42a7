"""Spans of one call that have no parent to share, so that each began a trace of its own."""

import hashlib
from collections import defaultdict

from otel_traj.assembly.calls import Call, merge_places, same_request, source
from otel_traj.assembly.groups import NEEDS, OFFERS
from otel_traj.assembly.loops import JOIN_WINDOW_NS
from otel_traj.observation import ModelCall

# Two spans of one call end within this time of each other.
_TOGETHER_NS = 2 * 10**9


def twin_keys(call: Call) -> set[str]:
    """Keys that match those of the call's other spans."""
    facts = call.facts
    keys = set()
    if facts.response_id or facts.error:
        period = facts.end_ns // _TOGETHER_NS
        keys |= {f"{_key(facts, facts.response_id)}@{near}" for near in (period, period + 1)}
    if facts.input and facts.closes_stream:
        period = facts.end_ns // JOIN_WINDOW_NS
        keys |= {f"{NEEDS}{_request_key(facts)}@{near}" for near in (period, period - 1)}
    elif facts.input and _is_open_stream(facts):
        keys.add(f"{OFFERS}{_request_key(facts)}@{facts.end_ns // JOIN_WINDOW_NS}")
    return keys


def merge_twins(calls: list[Call]) -> list[Call]:
    """`calls` have a trace each. Those that are one call come back as one."""
    if len({source(place) for call in calls for place in call.places}) < 2:
        return calls
    groups: list[list[Call]] = []
    by_key: dict[str, list[list[Call]]] = defaultdict(list)
    for call in sorted(calls, key=lambda call: (call.end_ns, call.order)):
        keys = sorted(twin_keys(call))
        near = [group for key in keys for group in by_key[key.replace(NEEDS, OFFERS)] if not key.startswith(OFFERS)]
        if fitting := [group for group in near if all(_are_one(other, call) for other in group)]:
            group = max(fitting, key=lambda group: group[-1].end_ns)
        else:
            groups.append(group := [])
        group.append(call)
        for key in keys:
            by_key[key].append(group)
    return [group[0] if len(group) == 1 else merge_places([p for c in group for p in c.places]) for group in groups]


def _are_one(earlier: Call, later: Call) -> bool:
    if {source(place) for place in earlier.places} & {source(place) for place in later.places}:
        return False
    overlap = later.start_ns <= earlier.end_ns
    return (overlap or later.facts.closes_stream) and same_request(earlier.facts, later.facts)


def _is_open_stream(facts: ModelCall) -> bool:
    return facts.output is None and facts.output_tokens is None and not facts.error


def _request_key(facts: ModelCall) -> str:
    return _key(facts, facts.scope, facts.request_model, [message.text for message in facts.input or []])


def _key(facts: ModelCall, *marks: object) -> str:
    return hashlib.sha256(repr((facts.service, marks)).encode()).hexdigest()[:32]
