"""Spans of one call that stand apart: in different traces, or in different branches of one.

Two such spans are compared by the surest thing that both hold: a random response id, else the request and the reply,
else the counts of tokens. Unrelated calls often have equal counts, so spans that hold more are never matched by those.
"""

import hashlib
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import lru_cache

from otel_traj.assembly.calls import Call, is_open_stream, merge_places, outline, same_model, same_request, source
from otel_traj.assembly.groups import FROM, NEEDS, OFFERS, counterpart
from otel_traj.assembly.replays import looks_random
from otel_traj.observation import SAW_THE_WIRE, ModelCall

# Two spans of one call end within this time of each other.
_TOGETHER_NS = 2 * 10**9
# The same, for failed calls that hold nothing else to compare.
_AT_ONCE_NS = 50 * 10**6
# The longest that a stream stays open.
_STREAM_NS = 5 * 60 * 10**9
# Join keys name a period, because servers reuse response ids and counts of tokens recur.
_PERIOD_NS = 10 * 10**9
# Of the calls with the same mark, how many are compared with a later call.
_MAX_SIDE_BY_SIDE = 256

# A rank and two calls. The lowest rank is the surest: whether the replies differ, then the distance in time.
_Pair = tuple[tuple[bool, int], Call, Call]


def duplicate_keys(facts: ModelCall) -> set[str]:
    """Join keys that match those of the call's spans in other traces, and seldom those of another call."""
    first, last = (facts.end_ns - _TOGETHER_NS // 2) // _PERIOD_NS, (facts.end_ns + _TOGETHER_NS // 2) // _PERIOD_NS
    endings = [f".{period % 2**24:x}{FROM}{_source_name(facts.scope)}" for period in range(first, last + 1)]
    keys = {mark + ending for mark in duplicate_marks(facts) for ending in endings}
    is_alone = facts.parent_id is None
    period = facts.end_ns // _STREAM_NS
    if is_alone and facts.input and facts.closes_stream:
        keys |= {f"{NEEDS}{_digest(_stream_mark(facts), near)}" for near in (period, period - 1)}
    elif is_alone and facts.input and is_open_stream(facts):
        keys.add(f"{OFFERS}{_digest(_stream_mark(facts), period)}")
    return keys


@lru_cache(maxsize=256)
def _source_name(scope: str) -> str:
    return _digest(scope)[:8]


def merge_duplicates(calls: list[Call]) -> list[Call]:
    """The calls in time order, with the spans of one call merged. A call has at most one span from each source."""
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
        # Within one trace a hint is enough, and needs no join key.
        hints = _hints(facts, looks_random(facts.response_id))
        marks = [*duplicate_marks(facts), *(f"{facts.trace_id} {hint}" for hint in hints)]
        others = (its for mark in marks for scope, its in latest[counterpart(mark)].items() if scope != facts.scope)
        for other in dict.fromkeys(other for its in others for other in _ending_with(call, its)):
            if _are_one(other, call):
                apart_ns = call.end_ns - other.end_ns + abs(call.start_ns - other.start_ns)
                replies = {_words(other.facts), _words(facts)} - {""}
                yield (len(replies) > 1, apart_ns), other, call
        for mark in marks:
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
            elif is_open_stream(span):
                waiting[_stream_mark(span)].append(call)


def _ending_with(call: Call, earlier: deque[Call]) -> deque[Call]:
    while earlier and call.end_ns - earlier[0].end_ns > _TOGETHER_NS:
        earlier.popleft()
    return earlier


def duplicate_marks(facts: ModelCall) -> list[str]:
    """Hashes that match those of another span of the same call, by the rules of join keys."""
    if facts.duplicate_marks is not None or facts.hosted:
        return facts.duplicate_marks or []
    has_id, request = looks_random(facts.response_id), outline(facts.input) if facts.input else None
    marks = [_digest(facts.response_id, has_id or request)] if facts.response_id and (has_id or request) else []
    if content := request and ((words := _words(facts)) or facts.error) and _digest(request, words):
        marks += [OFFERS + content] if has_id else [OFFERS + content, NEEDS + content]
    # Across traces a hint counts only if one span has no shared context: it is capture's own, or has no parent.
    is_apart = facts.authority == SAW_THE_WIRE or facts.parent_id is None
    for hint in _hints(facts, has_id):
        marks.append(OFFERS + _digest(hint, is_apart, "any"))
        if not has_id:
            sought = "only an id" if content else "any"
            marks += [NEEDS + _digest(hint, theirs, sought) for theirs in (True, False) if is_apart or theirs]
        elif not content:
            marks.append(OFFERS + _digest(hint, is_apart, "only an id"))
    return marks


def _hints(facts: ModelCall, has_random_id: bool) -> list[str]:
    """Values that all spans of one call share, but that another call may have too."""
    if facts.hosted:
        return []
    hints = [f"id {facts.response_id}"] if facts.response_id and not has_random_id else []
    if facts.input_tokens and facts.output_tokens:
        return [*hints, f"usage {facts.input_tokens} {facts.output_tokens}"]
    if words := _words(facts):
        return [*hints, f"reply {words[:200]}"]
    return [*hints, f"failed {(facts.request_model or '').rpartition('/')[2]}"] if facts.error else hints


def _words(facts: ModelCall) -> str:
    reply = facts.output
    if reply is None:
        return ""
    return " ".join([call.id or call.function.name for call in reply.tool_calls]) or "".join(reply.text.split())


def _are_one(earlier: Call, later: Call) -> bool:
    a, b = earlier.facts, later.facts
    if later.start_ns > earlier.end_ns or not same_model(a, b) or not same_request(a, b):
        return False
    if _have_other_owners(earlier, later):
        return False
    if a.output_tokens and b.output_tokens and a.output_tokens != b.output_tokens:
        # Some instrumentations estimate a stream's tokens, so the reply can still show that they are one.
        return a.response_id == b.response_id and bool(_words(a)) and _words(a) == _words(b)
    if a.response_id and b.response_id:
        return a.response_id == b.response_id
    if _words(a) and _words(b):
        return _words(a) == _words(b)
    has_more = (a.input and b.input) or (a.output_tokens and b.output_tokens) or a.duplicate_marks or b.duplicate_marks
    return bool(has_more) or later.end_ns - earlier.end_ns <= _AT_ONCE_NS


def _have_other_owners(earlier: Call, later: Call) -> bool:
    """Whether users or services differ. A shared response id overrides that: a gateway is another service."""
    a, b = earlier.facts, later.facts
    same_id = a.response_id if a.response_id == b.response_id else None
    users = {call.place.user_id for call in (earlier, later)} - {None}
    # Capture's own provider does not know a name that the application sets in code.
    services = {facts.service for facts in (a, b) if facts.service and not facts.service.startswith("unknown_service")}
    return (len(users) > 1 and not looks_random(same_id)) or (len(services) > 1 and not same_id)


def _stream_mark(facts: ModelCall) -> str:
    return _digest(facts.service, facts.scope, facts.request_model, [message.text for message in facts.input or []])


def _digest(*marks: object) -> str:
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:24]
