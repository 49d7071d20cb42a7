"""Spans of one call that stand apart: in different traces, or in different branches of one.

Instrumentations share the application's context, so two of them differ in their trace only if one span has no parent.
Capture's own provider shares nothing.
"""

import hashlib
from collections import defaultdict, deque
from collections.abc import Iterator

from otel_traj.assembly.calls import Call, merge_places, same_model, same_request, source
from otel_traj.assembly.groups import NEEDS, OFFERS
from otel_traj.observation import SAW_THE_WIRE, ModelCall

# Two spans of one call end within this time of each other.
_TOGETHER_NS = 2 * 10**9
# The same, for failed calls that hold nothing else to compare.
_AT_ONCE_NS = 50 * 10**6
# The longest that a stream stays open.
_STREAM_NS = 5 * 60 * 10**9
# Join keys name a period, because servers reuse response ids and counts of tokens recur.
_PERIOD_NS = 10 * 10**9
# Of the calls with the same mark, how many are tried as a later call's twin.
_MAX_SIDE_BY_SIDE = 256

# Two calls after their rank, the lower the surer: whether their replies differ, and how far apart they are in time.
_Pair = tuple[tuple[bool, int], Call, Call]


def twin_keys(facts: ModelCall) -> set[str]:
    """Join keys that match those of the call's spans in other traces, and seldom those of another call."""
    (sought, offered), is_ours, is_alone = _marks(facts), facts.authority == SAW_THE_WIRE, facts.parent_id is None
    periods = {(facts.end_ns + margin) // _PERIOD_NS for margin in (-_TOGETHER_NS // 2, _TOGETHER_NS // 2)}
    sides = (NEEDS, sought if is_ours or is_alone else []), (OFFERS, [] if is_ours else offered)
    keys = {f"{side}{_digest(mark, period)}" for side, its in sides for mark in its for period in periods}
    period = facts.end_ns // _STREAM_NS
    if is_alone and facts.input and facts.closes_stream:
        keys |= {f"{NEEDS}{_digest(_stream_mark(facts), near)}" for near in (period, period - 1)}
    elif is_alone and facts.input and _is_open_stream(facts):
        keys.add(f"{OFFERS}{_digest(_stream_mark(facts), period)}")
    return keys


def merge_twins(calls: list[Call]) -> list[Call]:
    """Those that are one call come back as one, in time order. A call has at most one span from each source."""
    if len({source(place) for call in calls for place in call.places}) < 2:
        return calls
    group_of = {call: [call] for call in calls}
    for _, earlier, later in sorted([*_streams(calls), *_likely_pairs(calls)], key=lambda pair: pair[0]):
        left, right = group_of[earlier], group_of[later]
        if left is not right and _sources(left).isdisjoint(_sources(right)):
            left += right
            group_of.update(dict.fromkeys(right, left))
    groups = {id(group): group for group in group_of.values()}.values()
    merged = [group[0] if len(group) == 1 else merge_places([p for c in group for p in c.places]) for group in groups]
    return sorted(merged, key=lambda call: call.order)


def _sources(calls: list[Call]) -> set[tuple[str, str]]:
    return {source(place) for call in calls for place in call.places}


def _likely_pairs(calls: list[Call]) -> Iterator[_Pair]:
    latest: dict[str, dict[str, deque[Call]]] = defaultdict(dict)
    for call in sorted(calls, key=lambda call: (call.end_ns, call.order)):
        facts = call.facts
        sought, offered = _marks(facts)
        near = (_ending_with(call, its) for m in sought for scope, its in latest[m].items() if scope != facts.scope)
        for other in dict.fromkeys(other for found in near for other in found):
            if _are_one(other, call):
                apart_ns = call.end_ns - other.end_ns + abs(call.start_ns - other.start_ns)
                yield (_words(other.facts) != _words(facts), apart_ns), other, call
        for mark in offered:
            latest[mark].setdefault(facts.scope, deque(maxlen=_MAX_SIDE_BY_SIDE)).append(call)


def _streams(calls: list[Call]) -> Iterator[_Pair]:
    """A stream whose end is a span of its own, with the latest request that it can answer."""
    waiting: dict[str, list[Call]] = defaultdict(list)
    for call in sorted(calls, key=lambda call: call.order):
        for span in (place.node for place in call.places):
            if not isinstance(span, ModelCall) or span.parent_id or not span.input:
                continue
            if span.closes_stream:
                requests = waiting[_stream_mark(span)]
                request = next((r for r in reversed(requests) if r.facts.response_id in (None, span.response_id)), None)
                if request and call.end_ns - request.end_ns <= _STREAM_NS:
                    requests.remove(request)
                    yield (False, 0), request, call
            elif _is_open_stream(span):
                waiting[_stream_mark(span)].append(call)


def _ending_with(call: Call, earlier: deque[Call]) -> deque[Call]:
    while earlier and call.end_ns - earlier[0].end_ns > _TOGETHER_NS:
        earlier.popleft()
    return earlier


def _marks(facts: ModelCall) -> tuple[list[str], list[str]]:
    """What the call's twin is sought by, and what the call offers to be found by. Two with ids go by those alone."""
    if facts.hosted:
        return [], []
    ids = [f"id {facts.response_id}"] if facts.response_id else []
    if not (likeness := _likeness(facts)):
        return ids, ids
    with_id, without = f"with id {likeness}", f"without id {likeness}"
    return ([*ids, without], [*ids, with_id]) if ids else ([with_id, without], [without])


def _likeness(facts: ModelCall) -> str | None:
    """What every instrumentation says alike of one call. Counts come first, as content may be switched off."""
    if facts.input_tokens and facts.output_tokens:
        return f"usage {facts.input_tokens} {facts.output_tokens}"
    if words := _words(facts):
        return f"reply {words[:200]}"
    return f"failed {(facts.request_model or '').rpartition('/')[2]}" if facts.error else None


def _words(facts: ModelCall) -> str:
    reply = facts.output
    if reply is None:
        return ""
    return " ".join(call.id or call.function.name for call in reply.tool_calls) or "".join(reply.text.split())


def _are_one(earlier: Call, later: Call) -> bool:
    a, b = earlier.facts, later.facts
    if later.start_ns > earlier.end_ns or not same_model(a, b) or not same_request(a, b):
        return False
    if a.output_tokens and b.output_tokens and a.output_tokens != b.output_tokens:
        # Some instrumentations estimate a stream's tokens, so the reply can still show that they are one.
        return a.response_id == b.response_id and bool(_words(a)) and _words(a) == _words(b)
    if a.response_id and b.response_id:
        return a.response_id == b.response_id
    if _words(a) and _words(b):
        return _words(a) == _words(b)
    has_more = (a.input and b.input) or (a.output_tokens and b.output_tokens)
    return bool(has_more) or later.end_ns - earlier.end_ns <= _AT_ONCE_NS


def _is_open_stream(facts: ModelCall) -> bool:
    return facts.output is None and facts.output_tokens is None and not facts.error


def _stream_mark(facts: ModelCall) -> str:
    return _digest(facts.service, facts.scope, facts.request_model, [message.text for message in facts.input or []])


def _digest(*marks: object) -> str:
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:24]
