"""One real model call from the several spans that may describe it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import cast

from msgspec.structs import replace

from otel_traj.assembly.merging import merge
from otel_traj.assembly.tree import Place
from otel_traj.document import Message
from otel_traj.observation import ModelCall, Run, ToolExecution


@dataclass(slots=True, eq=False)
class Call:
    """`facts` is merged from the spans at `places`, of which the first is the most trusted."""

    facts: ModelCall
    places: list[Place]
    attempts: int = 1

    @property
    def place(self) -> Place:
        """The span that shows most of the agents and tools around the call."""
        return max(self.places, key=_nesting) if len(self.places) > 1 else self.places[0]

    @property
    def start_ns(self) -> int:
        return self.facts.start_ns + self.places[0].skew_ns

    @property
    def end_ns(self) -> int:
        return self.facts.end_ns + self.places[0].skew_ns

    @property
    def order(self) -> tuple[int, int, int, str]:
        facts, skew_ns = self.facts, self.places[0].skew_ns
        return facts.start_ns + skew_ns, len(facts.input or ()), facts.end_ns + skew_ns, facts.span_id


def _nesting(place: Place) -> int:
    return sum(isinstance(ancestor.node, Run | ToolExecution) for ancestor in place.ancestors())


def find_calls(places: Iterable[Place]) -> list[Call]:
    by_trace: dict[str, list[Place]] = defaultdict(list)
    for place in places:
        if isinstance(place.node, ModelCall):
            by_trace[place.node.trace_id].append(place)
    calls = [merge_places(group) for trace in by_trace.values() for group in _groups(trace)]
    calls.sort(key=lambda call: call.order)
    _restore_failed_prompts(calls)
    return calls


def _restore_failed_prompts(calls: list[Call]) -> None:
    for holder, call in {call.place.holder: call for call in calls}.items():
        facts = call.facts
        if holder and isinstance(holder.node, Run) and facts.input is None and (facts.error or facts.cancelled):
            call.facts = replace(facts, input=holder.node.last_input)


def fold_retries(calls: list[Call]) -> list[Call]:
    """HTTP retries of one request are one call: the last attempt, from the start of the first."""
    folded: dict[Call, None] = {}
    failed: list[Call] = []
    for call in calls:
        facts = call.facts
        is_retry = facts.resend_count or facts.may_be_resent
        if is_retry and (earlier := next((c for c in reversed(failed) if _is_resent(c, call)), None)):
            failed.remove(earlier)
            del folded[earlier]
            facts = copy(facts)
            facts.start_ns = earlier.facts.start_ns
            call = Call(facts, call.places + earlier.places, earlier.attempts + 1)
        folded[call] = None
        if facts.error or facts.cancelled:
            failed.append(call)
    return sorted(folded, key=lambda call: call.order)


def _is_resent(earlier: Call, later: Call) -> bool:
    a, b = earlier.facts, later.facts
    follows = a.resend_count < b.resend_count or (b.may_be_resent and a.parent_id == b.parent_id)
    return follows and a.request_model == b.request_model and a.input == b.input


def _facts(place: Place) -> ModelCall:
    return cast(ModelCall, place.node)


def source(place: Place) -> tuple[str, str]:
    return _facts(place).scope, _facts(place).span_name


def _groups(places: list[Place]) -> Iterable[list[Place]]:
    """Join the surest pairs first. No instrumentation reports one call twice under one name."""
    group_of = {place: [place] for place in places}
    if len({source(place) for place in places}) == 1:
        return group_of.values()
    pairs = sorted(_likely_pairs(places), key=lambda pair: (pair[0], _distance_ns(pair[1], pair[2])))
    for _, a, b in pairs:
        left, right = group_of[a], group_of[b]
        if left is not right and not {source(place) for place in left} & {source(place) for place in right}:
            left += right
            group_of.update(dict.fromkeys(right, left))
    return {id(group): group for group in group_of.values()}.values()


def _distance_ns(a: Place, b: Place) -> int:
    # End times are compared, since a wrapper's span ends with the last of its attempts.
    return abs(a.end_ns - b.end_ns)


def _likely_pairs(places: list[Place]) -> Iterator[tuple[int, Place, Place]]:
    """Pairs of spans that may be one call, each with its rank: the lower, the surer."""
    by_response: dict[str, dict[tuple[str, str], Place]] = defaultdict(dict)
    open_under: dict[str | None, list[Place]] = defaultdict(list)
    streaming_under: dict[str | None, list[Place]] = defaultdict(list)
    for place in sorted(places, key=lambda p: (p.start_ns, -p.end_ns)):
        facts = _facts(place)
        streaming = streaming_under[facts.parent_id]
        if facts.closes_stream:
            if request := next((other for other in streaming if _is_request_of(other, place)), None):
                streaming.remove(request)
                yield 0, request, place
        elif is_open_stream(facts):
            streaming.insert(0, place)
        if facts.response_id:
            # The latest of each source, because some servers give every response the same id.
            latest = by_response[facts.response_id]
            others = (other for other in latest.values() if not _asked_another_model(_facts(other), facts))
            yield from ((0, other, place) for other in others if same_request(_facts(other), facts))
            latest[source(place)] = place
        if (wrapper := _wrapper_of(place)) and _may_be_one(wrapper, place):
            yield 1, wrapper, place
        siblings = open_under[facts.parent_id]
        siblings[:] = [other for other in siblings if other.end_ns >= place.start_ns]
        for other in siblings:
            if _facts(other).scope != facts.scope and _may_be_one(other, place):
                yield 2, other, place
        siblings.append(place)


def _asked_another_model(a: ModelCall, b: ModelCall) -> bool:
    """As when a router and then an agent are given one request. An instrumentation names a model in one way."""
    return a.scope == b.scope and a.end_ns <= b.start_ns and not same_model(a, b)


def is_open_stream(facts: ModelCall) -> bool:
    """A request whose reply may come in a later span."""
    return facts.output is None and facts.output_tokens is None and not facts.error


def _is_request_of(request: Place, closing: Place) -> bool:
    a, b = _facts(request), _facts(closing)
    return a.scope == b.scope and a.request_model == b.request_model and (not b.input or a.input == b.input)


def _wrapper_of(place: Place) -> Place | None:
    for ancestor in place.ancestors():
        if isinstance(ancestor.node, ModelCall | ToolExecution):
            return ancestor if isinstance(ancestor.node, ModelCall) else None
    return None


def same_request(a: ModelCall, b: ModelCall) -> bool:
    """Instrumentations render history differently, so this compares what they all keep."""
    return not a.input or not b.input or outline(a.input) == outline(b.input)


def outline(messages: list[Message]) -> tuple[str, int]:
    request, results = None, 0
    for message in messages:
        if message.role == "tool":
            results += 1
        elif message.role == "user":
            request = message
    return request.text.strip()[:200] if request else "", results


def _may_be_one(a: Place, b: Place) -> bool:
    x, y = _facts(a), _facts(b)
    if x.response_id and y.response_id and x.response_id != y.response_id and not (b.parent is a and x.input):
        return False
    if b.parent is a:
        # One of the two may hold the prompt as a single text, which no outline matches.
        return same_request(x, y) or _same_usage(x, y)
    return same_model(x, y) and same_request(x, y)


def same_model(a: ModelCall, b: ModelCall) -> bool:
    """A framework may put a provider's name before the model's, and a span may lack the name."""
    x, y = a.request_model or "", b.request_model or ""
    return x in y or y in x


def _same_usage(a: ModelCall, b: ModelCall) -> bool:
    return bool(a.input_tokens) and (a.input_tokens, a.output_tokens) == (b.input_tokens, b.output_tokens)


def merge_places(places: list[Place]) -> Call:
    if len(places) == 1:
        return Call(_facts(places[0]), places)
    places = sorted(places, key=lambda p: (-_facts(p).authority, -p.depth, p.start_ns, p.node.span_id))
    return Call(merge([_facts(place) for place in places]), places)
