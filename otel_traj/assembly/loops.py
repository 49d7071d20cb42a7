"""Joins calls that have no parent, and so a trace each, into the loops that made them."""

import hashlib
import heapq
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

from otel_traj.assembly.calls import Call
from otel_traj.assembly.groups import NEEDS, OFFERS
from otel_traj.assembly.replays import call_key, looks_random
from otel_traj.document import Message, ToolCall
from otel_traj.document.fingerprints import Fingerprint, Prompt
from otel_traj.jsontext import canonical
from otel_traj.observation import ModelCall

# The longest that tools may take between two calls of one loop.
_JOIN_WINDOW_NS = 5 * 60 * 10**9
_MAX_PARALLEL_CALLS = 16
# More loops than this under one key are not compared: the key does not tell them apart.
_COMPARED = 64

# By a text's length and hash, so that no conversation stays in memory.
_digests: dict[tuple[int, int], bytes] = {}
_MAX_DIGESTS = 20_000


def is_bare(calls_of_trace: list[Call]) -> bool:
    return len(calls_of_trace) == 1 and any(place.node.parent_id is None for place in calls_of_trace[0].places)


def loop_keys(call: Call) -> set[str]:
    """Two calls' keys match if one may continue the other, and not if they merely have the same history."""
    facts = call.facts
    needs, offers = _needs(facts), _offers(facts)
    periods = {facts.start_ns // _JOIN_WINDOW_NS, facts.start_ns // _JOIN_WINDOW_NS - 1}
    keys = {f"{NEEDS}{key}@{period}" for key in needs for period in periods}
    keys |= {f"{OFFERS}{key}@{facts.end_ns // _JOIN_WINDOW_NS}" for key in offers}
    # A clock may step back by any time, so these name no period.
    keys |= {f"{NEEDS}{key}@" for key in needs[:1] if _has_sure_id(facts)}
    return keys | {f"{OFFERS}{key}@" for key in _sure_offers(facts, offers)}


def is_loop_key(key: str) -> bool:
    return key.startswith((NEEDS, OFFERS)) and "@" in key


def join_loops(calls: list[Call]) -> list[list[Call]]:
    """`calls` in time order. Each gets one successor at most, which keeps identical runs apart."""
    loops: list[list[Call]] = []
    waiting = _Waiting()
    in_flight: list[tuple[int, int, _End]] = []
    for number, call in enumerate(calls):
        while in_flight and in_flight[0][0] <= call.start_ns:
            waiting.add(heapq.heappop(in_flight)[-1])
        facts, prompt = call.facts, Prompt(call.facts.input or [])
        needs, repeated = _needs(facts), prompt.up_to(_last_results(prompt.messages)[0])
        if (loop := waiting.take(call, needs, repeated)) is None:
            loops.append(loop := [])
        loop.append(call)
        # The retry of a failed call continues the history that the failed call continued.
        if offers := needs if facts.error else _offers(facts):
            end = _End(loop, call, offers, repeated if facts.error else prompt.with_reply(facts.output))
            heapq.heappush(in_flight, (call.end_ns, number, end))
    return _across_clock_steps(loops)


def _across_clock_steps(loops: list[list[Call]]) -> list[list[Call]]:
    """Joins loops that a backward clock step split: one answers a random id that the other seems to give later."""
    heads: dict[str, list[int]] = defaultdict(list)
    for number, loop in enumerate(loops):
        if _has_sure_id(loop[0].facts):
            heads[_needs(loop[0].facts)[0]].append(number)
    tails: dict[str, list[int]] = defaultdict(list)
    for number, loop in enumerate(loops if heads else []):
        for key in _sure_offers(loop[-1].facts, _offers(loop[-1].facts)):
            tails[key].append(number)
    following: dict[int, int] = {}
    for key, its in heads.items():
        if len(its) == len(tails[key]) == 1:
            last, first = loops[tails[key][0]][-1], loops[its[0]][0]
            if first.start_ns < last.end_ns and not _have_other_users(last, first):
                following[tails[key][0]] = its[0]
    continued = set(following.values())
    for number in [number for number in following if number not in continued]:
        later = number
        while later in following:
            later = following[later]
            loops[number] += loops[later]
            loops[later] = []
    return [loop for loop in loops if loop]


@dataclass(eq=False)
class _End:
    """The last call of a loop, which another may continue."""

    loop: list[Call]
    call: Call
    offers: list[str]
    reply: Fingerprint


class _Waiting:
    """The loops that a call may continue, in time order, indexed by each pair of an offered key and a mark."""

    def __init__(self) -> None:
        self._ends: dict[Hashable, OrderedDict[_End, None]] = defaultdict(OrderedDict)

    def add(self, end: _End) -> None:
        for key in self._keys(end):
            self._ends[key][end] = None

    def take(self, call: Call, needs: list[str], repeated: Fingerprint) -> list[Call] | None:
        """The loop that `call` continues. None also where loops that differ fit equally well."""
        marks = _marks(call, repeated)
        for mark in marks:
            found = {end: None for key in needs for end in self._latest((key, mark), call)}
            ends = [end for end in found if not _have_other_users(end.call, call)]
            if mark != marks[0] and len(found) > _COMPARED:
                continue
            if len(ends) > 1 or not _has_sure_id(call.facts):
                ends = [end for end in ends if not end.reply.contradicts(repeated)]
            best = max((_fit(end.call, call) for end in ends), default=None)
            ends = [end for end in ends if _fit(end.call, call) == best]
            if len({_marks(end.call, end.reply)[0] for end in ends}) == 1:
                end = max(ends, key=lambda end: end.call.end_ns)
                for key in self._keys(end):
                    del self._ends[key][end]
                return end.loop
        return None

    def _keys(self, end: _End) -> set[Hashable]:
        return {(key, mark) for key in end.offers for mark in _marks(end.call, end.reply)}

    def _latest(self, key: Hashable, call: Call) -> Iterator[_End]:
        ends = islice(reversed(self._ends.get(key, OrderedDict())), _COMPARED + 1)
        return takewhile(lambda end: call.start_ns - end.call.end_ns <= _JOIN_WINDOW_NS, ends)


def _marks(call: Call, reply: Fingerprint) -> list[Hashable]:
    """Three ever weaker matches between a call and its successor: everything, all but the reasoning, only a key."""
    owners = call.place.user_id, call.facts.conversation_id
    return [(*owners, reply.whole), (*owners, reply.history, reply.text), None]


def _have_other_users(earlier: Call, later: Call) -> bool:
    users = earlier.place.user_id, later.place.user_id
    return None not in users and users[0] != users[1]


def _fit(earlier: Call, later: Call) -> tuple[bool, bool, bool]:
    a, b = earlier.facts, later.facts
    is_a_retry = bool(b.resend_count)
    return (
        a.conversation_id == b.conversation_id,
        (a.error is not None) == is_a_retry,
        (a.input or [])[:1] == (b.input or [])[:1],
    )


def _has_sure_id(facts: ModelCall) -> bool:
    """Whether it names what it continues by an id that looks random."""
    start, end = _last_results(facts.input or [])
    ids = [facts.previous_response_id, *(result.tool_call_id for result in (facts.input or [])[start:end])]
    return any(map(looks_random, ids))


def _last_results(messages: Sequence[Message]) -> tuple[int, int]:
    """Where the tool results that end a prompt start and end."""
    end = len(messages)
    while end and messages[end - 1].role in ("user", "system"):
        end -= 1
    start = end
    while start and messages[start - 1].role == "tool":
        start -= 1
    return start, end


def _offers(facts: ModelCall) -> list[str]:
    if facts.error:
        return _needs(facts)
    if not facts.output or not (calls := facts.output.tool_calls):
        if facts.stop_reason != "tool_calls" or facts.input is None:
            return []
        # The telemetry lost the calls, so only the history can tell.
        return [_key(facts, facts.input, ["unknown"])]
    ids = [call.id for call in calls if call.id]
    all_marks = [ids, ids + _signatures(calls)] if ids else [_signatures(calls)]
    keys = _keys(facts, facts.input or [], all_marks)
    return [*keys, _key(facts, [], [facts.response_id])] if facts.response_id else keys


def _sure_offers(facts: ModelCall, offers: list[str]) -> list[str]:
    """Those of `offers` that are made of random ids: the tool calls' come first, and the response's last."""
    if facts.error or not facts.output or not facts.output.tool_calls:
        return []
    by_calls = offers[:1] if any(looks_random(call.id) for call in facts.output.tool_calls) else []
    return by_calls + offers[-1:] if looks_random(facts.response_id) else by_calls


def _needs(facts: ModelCall) -> list[str]:
    if facts.previous_response_id:
        return [_key(facts, [], [facts.previous_response_id])]
    messages = facts.input or []
    start, end = _last_results(messages)
    if start == end:
        return []
    ids = [result.tool_call_id for result in messages[start:end] if result.tool_call_id]
    # Where replies are left out of the replay, the results of several rounds stand together.
    later_starts = range(start + 1, end) if facts.input_is_lossy and len(ids) == end - start else range(0)
    partial = [_key(facts, messages[:at], ids[at - start :]) for at in later_starts[-_MAX_PARALLEL_CALLS:]]
    calls: list[ToolCall] = []
    while start and messages[start - 1].role == "assistant":
        start -= 1
        calls += messages[start].tool_calls
    # Ids that recur would match every rollout of the prompt, and chain their traces into one group.
    by_id = ids if _has_sure_id(facts) else ids and ids + _signatures(calls)
    return _keys(facts, messages[:start], [by_id, _signatures(calls), ["unknown"]]) + partial


def _signatures(calls: list[ToolCall]) -> list[str]:
    return [call_key(call) for call in calls]


def _key(facts: ModelCall, history: list[Message], marks: list[str]) -> str:
    return _keys(facts, history, [marks])[0]


def _keys(facts: ModelCall, history: list[Message], all_marks: list[list[str]]) -> list[str]:
    # Replays keep what users and tools said; replies and system prompts they may drop or change.
    said = b"".join(_digest(message.text) for message in history if message.role in ("user", "tool"))
    heads = (repr((facts.service, sorted(marks))).encode() for marks in all_marks if marks)
    return [hashlib.sha256(head + said).hexdigest()[:32] for head in heads]


def _digest(text: str) -> bytes:
    """Remembered, since every call of a loop repeats the history."""
    key = len(text), hash(text)
    if (digest := _digests.get(key)) is None:
        if len(_digests) >= _MAX_DIGESTS:
            _digests.clear()
        digest = _digests[key] = hashlib.sha256(canonical(text).encode()).digest()[:16]
    return digest
