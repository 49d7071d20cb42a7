"""Joins calls that have no parent, and so a trace each, into the loops that made them."""

import hashlib
import heapq
from bisect import bisect_left
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from typing import NamedTuple

from otel_traj.assembly.calls import Call
from otel_traj.assembly.groups import NEEDS, OFFERS
from otel_traj.assembly.replays import call_key, looks_random
from otel_traj.document import Message, ToolCall
from otel_traj.document.continuations import Held, OpenReply, closest, needed_keys, open_reply
from otel_traj.document.endings import answer_call, is_next_request
from otel_traj.document.fingerprints import INJECTED_ROUNDS, Fingerprint, Prompt, last_round
from otel_traj.jsontext import canonical
from otel_traj.observation import ModelCall

# The longest that tools may take between two calls of one loop.
_JOIN_WINDOW_NS = 5 * 60 * 10**9
# The same, where the agent replays a call under another id. Every rollout of a prompt fits such a call, and with a
# longer time a prompt that keeps coming would chain all their traces into one group.
_RENAMED_WINDOW_NS = 15 * 10**9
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
    rounds, renamed = _rounds(facts), _offer_without_ids(facts)
    needs = [key for each in rounds for key in each.keys + each.loose_keys] + _needs_without_calls(facts)
    offers = needs if facts.error else _offers(facts) + _offers_without_calls(facts, _open_reply(facts))
    periods = {facts.start_ns // _JOIN_WINDOW_NS, facts.start_ns // _JOIN_WINDOW_NS - 1}
    keys = {f"{NEEDS}{key}@{period}" for key in needs for period in periods}
    keys |= {f"{OFFERS}{key}@{facts.end_ns // _JOIN_WINDOW_NS}" for key in offers if key != renamed}
    if renamed:
        keys.add(f"{OFFERS}{renamed}@r{facts.end_ns // _RENAMED_WINDOW_NS}")
    if rounds and (repeated := rounds[0].without_ids):
        keys |= {f"{NEEDS}{repeated}@r{facts.start_ns // _RENAMED_WINDOW_NS - back}" for back in (0, 1)}
    # A clock may step back. Random ids are believed across a step of any size, so their keys name no period.
    keys |= {f"{NEEDS}{key}@{facts.start_ns // _JOIN_WINDOW_NS + 1}" for key in needs[:1]}
    keys |= {f"{NEEDS}{key}@" for key in _sure_needs(facts)}
    return keys | {f"{OFFERS}{key}@" for key in _sure_offers(facts)}


def is_loop_key(key: str) -> bool:
    return key.startswith((NEEDS, OFFERS)) and "@" in key


def join_loops(calls: list[Call]) -> list[list[Call]]:
    """`calls` in time order. Each gets one successor at most, which keeps identical runs apart."""
    loops: list[list[Call]] = []
    offers_of = {call: _offers(call.facts) for call in calls}
    waiting = _Waiting(offers_of)
    in_flight: list[tuple[int, int, _End]] = []
    for number, call in enumerate(calls):
        while in_flight and in_flight[0][0] <= call.start_ns:
            waiting.add(heapq.heappop(in_flight)[-1])
        facts, prompt = call.facts, Prompt(call.facts.input or [])
        rounds, other_needs = _rounds(facts), _needs_without_calls(facts)
        earlier = waiting.take_answered(call, prompt, rounds) or waiting.take_resumed(call, other_needs)
        if earlier is None or _is_next_request(earlier.call.facts, facts):
            loops.append(loop := [])
        else:
            loop = earlier.loop
        loop.append(call)
        if facts.error:
            # The retry of a failed call continues the history that the failed call continued.
            offers = [key for each in rounds[:1] for key in each.keys]
            opened = earlier.opened if earlier else None
            reply = prompt.up_to(rounds[0].start if rounds else 0)
        else:
            offers, opened, reply = offers_of[call], _open_reply(facts), None
        if offers := offers + _offers_without_calls(facts, opened):
            end = _End(loop, call, offers, reply or prompt.with_reply(facts.output), opened)
            heapq.heappush(in_flight, (call.end_ns, number, end))
    return _across_clock_steps(loops)


def _across_clock_steps(loops: list[list[Call]]) -> list[list[Call]]:
    """Joins loops that a backward clock step split: one answers a call that the other seems to make later."""
    heads: dict[str, list[int]] = defaultdict(list)
    for number, loop in enumerate(loops):
        first = loop[0].facts
        for key in _sure_needs(first) or [each.keys[0] for each in _rounds(first)[:1]]:
            heads[key].append(number)
    tails: dict[str, list[int]] = defaultdict(list)
    for number, loop in enumerate(loops if heads else []):
        for key in _offers(loop[-1].facts):
            tails[key].append(number)
    following: dict[int, int] = {}
    for key, its in heads.items():
        if len(its) * len(tails[key]) <= _COMPARED:
            pairs = [(a, b) for a in tails[key] for b in its if a != b and _steps_back(loops[a][-1], loops[b][0])]
            times = Counter(chain.from_iterable(pairs))
            following |= {a: b for a, b in pairs if times[a] == times[b] == 1}
    continued = set(following.values())
    for number in [number for number in following if number not in continued]:
        later = number
        while later in following:
            later = following[later]
            loops[number] += loops[later]
            loops[later] = []
    return [loop for loop in loops if loop]


def _steps_back(last: Call, first: Call) -> bool:
    if first.start_ns >= last.end_ns or _have_other_users(last, first):
        return False
    if _has_sure_id(first.facts):
        return True
    # An id that recurs needs the whole history to bear it out.
    prompt = Prompt(first.facts.input or [])
    reply = Prompt(last.facts.input or []).with_reply(last.facts.output)
    is_near = last.end_ns - first.start_ns <= _JOIN_WINDOW_NS
    return is_near and reply.whole == prompt.up_to(last_round(prompt.messages)[0]).whole


@dataclass(eq=False)
class _End:
    """The last call of a loop, which another may continue."""

    loop: list[Call]
    call: Call
    offers: list[str]
    reply: Fingerprint
    opened: OpenReply | None


class _Round(NamedTuple):
    """The keys of the reply that some results in a prompt answer, and where those start."""

    start: int
    # The first is made of the calls' ids, if they have any.
    keys: list[str]
    # For a history that was trimmed, or whose reminders come and go.
    loose_keys: list[str]
    ids: list[str]
    # The one of `keys` that is made of the calls alone.
    without_ids: str | None = None


class _Waiting:
    """The loops that a call may continue, in time order, indexed by each pair of an offered key and a mark."""

    def __init__(self, offers_of: dict[Call, list[str]]) -> None:
        self._ends: dict[Hashable, OrderedDict[_End, None]] = defaultdict(OrderedDict)
        # Of all calls, since after a clock step a reply may seem to come later than its results.
        self._offered_ns: dict[str, list[int]] = defaultdict(list)
        for call in sorted(offers_of, key=lambda call: call.end_ns):
            for key in offers_of[call]:
                self._offered_ns[key].append(call.end_ns)

    def add(self, end: _End) -> None:
        for key in self._keys(end):
            self._ends[key][end] = None

    def take_answered(self, call: Call, prompt: Prompt, rounds: list[_Round]) -> _End | None:
        for each in rounds:
            repeated = prompt.up_to(each.start)
            # If no reply had these ids, the agent has renamed the calls, or made them itself.
            is_made_up = bool(each.ids) and not self._was_offered(call, each)
            for keys in (each.keys, each.loose_keys):
                if end := self._answered(call, keys, repeated, is_made_up):
                    return self._take(end)
            if not is_made_up:
                break
        return None

    def take_resumed(self, call: Call, needs: list[str]) -> _End | None:
        for key in needs:
            found = list(self._latest((key, None), call))
            ends = [end for end in found if end.opened and not _have_other_owners(end.call, call)]
            replies = [end.opened for end in ends if end.opened]
            if len(found) > _COMPARED and any(key != _of_service(call.facts, each.whole) for each in replies):
                continue
            if fitting := [ends[index] for index in closest(replies, call.facts.input or [])]:
                return self._take(max(fitting, key=lambda end: _fit(end.call, call)))
        return None

    def _was_offered(self, call: Call, answered: _Round) -> bool:
        if sure := _sure_keys(call.facts, answered.ids):
            return sure[0] in self._offered_ns
        times = self._offered_ns.get(answered.keys[0], [])
        return bisect_left(times, call.start_ns - _JOIN_WINDOW_NS) < bisect_left(times, call.start_ns + _JOIN_WINDOW_NS)

    def _answered(self, call: Call, needs: list[str], repeated: Fingerprint, is_renamed: bool) -> _End | None:
        """None also where loops that differ fit equally well."""
        marks = _marks(call, repeated)
        for mark in marks:
            found = {end: None for key in needs for end in self._latest((key, mark), call) if _is_soon(end, key, call)}
            ends = [end for end in found if not _have_other_users(end.call, call)]
            if mark != marks[0] and len(found) > _COMPARED:
                continue
            if (len(ends) > 1 or not _has_sure_id(call.facts)) and not (is_renamed and mark == marks[0]):
                ends = [end for end in ends if not end.reply.contradicts(repeated)]
            best = max((_fit(end.call, call) for end in ends), default=None)
            ends = [end for end in ends if _fit(end.call, call) == best]
            if len({_marks(end.call, end.reply)[0] for end in ends}) == 1:
                return max(ends, key=lambda end: end.call.end_ns)
        return None

    def _take(self, end: _End) -> _End:
        for key in self._keys(end):
            del self._ends[key][end]
        return end

    def _keys(self, end: _End) -> set[Hashable]:
        return {(key, mark) for key in end.offers for mark in _marks(end.call, end.reply)}

    def _latest(self, key: Hashable, call: Call) -> Iterator[_End]:
        ends = islice(reversed(self._ends.get(key, OrderedDict())), _COMPARED + 1)
        return takewhile(lambda end: call.start_ns - end.call.end_ns <= _JOIN_WINDOW_NS, ends)


def _is_soon(end: _End, key: str, call: Call) -> bool:
    return call.start_ns - end.call.end_ns <= _RENAMED_WINDOW_NS or key != _offer_without_ids(end.call.facts)


def _marks(call: Call, reply: Fingerprint) -> list[Hashable]:
    """Three ever weaker matches between a call and its successor: everything, all but the reasoning, only a key."""
    owners = call.place.user_id, call.facts.conversation_id
    return [(*owners, reply.whole), (*owners, reply.history, reply.text), None]


def _have_other_users(earlier: Call, later: Call) -> bool:
    users = earlier.place.user_id, later.place.user_id
    return None not in users and users[0] != users[1]


def _have_other_owners(earlier: Call, later: Call) -> bool:
    conversations = earlier.facts.conversation_id, later.facts.conversation_id
    return _have_other_users(earlier, later) or (None not in conversations and conversations[0] != conversations[1])


def _is_next_request(earlier: ModelCall, later: ModelCall) -> bool:
    answer = earlier.output and answer_call(earlier.output, earlier.settings, earlier.tools, earlier.input or [])
    return bool(answer and is_next_request(answer.function.name, later.input or [], later.settings))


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
    return bool(_sure_needs(facts))


def _sure_needs(facts: ModelCall) -> list[str]:
    start, end = last_round(facts.input or [])
    results = (facts.input or [])[start:end]
    given = [facts.previous_response_id] if facts.previous_response_id else [each.tool_call_id for each in results]
    return _sure_keys(facts, given)


def _sure_offers(facts: ModelCall) -> list[str]:
    if facts.error or not facts.output or not (calls := facts.output.tool_calls):
        return []
    return _sure_keys(facts, [call.id for call in calls]) + _sure_keys(facts, [facts.response_id])


def _sure_keys(facts: ModelCall, ids: Sequence[str | None]) -> list[str]:
    """Random ids need no history beside them."""
    return _keys(facts, [], [[each for each in ids if each]]) if any(map(looks_random, ids)) else []


def _offers(facts: ModelCall) -> list[str]:
    history = facts.input or []
    if not facts.output or not (calls := facts.output.tool_calls):
        if facts.stop_reason != "tool_calls" or facts.input is None:
            return []
        # The telemetry lost the calls, so only the history can tell.
        return [_key(facts, history, ["unknown"])]
    ids = [call.id for call in calls if call.id]
    all_marks = [ids, ids + _signatures(calls)] if ids else []
    keys = _keys(facts, history, [*all_marks, _signatures(calls)])
    keys += _loose_keys(facts, history, ids, calls)
    return [*keys, _key(facts, [], [facts.response_id])] if facts.response_id else keys


def _offer_without_ids(facts: ModelCall) -> str | None:
    """Of a reply whose calls have ids, the offer that a replay without those ids needs."""
    calls = facts.output.tool_calls if facts.output and not facts.error else []
    return _key(facts, facts.input or [], _signatures(calls)) if any(call.id for call in calls) else None


def _rounds(facts: ModelCall) -> list[_Round]:
    """The last round of results, and before it those that it would hide if the agent had added it."""
    messages = facts.input or []
    start, end = last_round(messages)
    if facts.previous_response_id:
        return [_Round(start, [_key(facts, [], [facts.previous_response_id])], [], [])]
    rounds: list[_Round] = []
    while len(rounds) <= INJECTED_ROUNDS:
        if not (results := [at for at in range(start, end) if messages[at].role == "tool"]):
            break
        calls: list[ToolCall] = []
        asker = start
        while asker and messages[asker - 1].role == "assistant":
            asker -= 1
            calls += messages[asker].tool_calls
        history = messages[:asker]
        if not calls:
            # The telemetry left the reply out, or its calls.
            results = _last_together(results)
            start, history = results[0], messages[: results[0]]
        ids = [given for at in results if (given := messages[at].tool_call_id)]
        # Ids that recur would match every rollout of the prompt, and chain their traces into one group.
        by_id = ids if any(map(looks_random, ids)) else ids and ids + _signatures(calls)
        if rounds:
            keys, loose_keys = _keys(facts, history, [by_id or _signatures(calls) or ["unknown"]]), []
        else:
            keys = _keys(facts, history, [by_id, _signatures(calls), ["unknown"]])
            loose_keys = _loose_keys(facts, history, ids, calls)
        if facts.input_is_lossy and len(ids) == len(results):
            # Where replies are left out of the replay, the results of several rounds stand together.
            later_starts = list(enumerate(results))[1:][-_MAX_PARALLEL_CALLS:]
            keys += [_key(facts, messages[:at], ids[index:]) for index, at in later_starts]
        without_ids = keys[bool(by_id)] if calls and not rounds else None
        rounds.append(_Round(start, keys, loose_keys, ids, without_ids))
        if not calls:
            break
        start, end = last_round(messages, asker)
    return rounds


def _last_together(positions: list[int]) -> list[int]:
    """The last positions that follow one another."""
    return [at for index, at in enumerate(positions) if positions[-1] - at == len(positions) - 1 - index]


def _loose_keys(facts: ModelCall, history: list[Message], ids: list[str], calls: list[ToolCall]) -> list[str]:
    if sure := _sure_keys(facts, ids):
        return sure
    request = islice((message for message in history if message.role == "user"), 1)
    result = islice((message for message in reversed(history) if message.role == "tool"), 1)
    return _keys(facts, [*request, *result], [["ends", *ids, *_signatures(calls)]]) if calls else []


def _open_reply(facts: ModelCall) -> OpenReply | None:
    if facts.error or not facts.output:
        return None
    held = Held(facts.response_id, facts.conversation_id if facts.input_is_partial else None)
    return open_reply(facts.input or [], facts.output, facts.stop_reason, held)


def _offers_without_calls(facts: ModelCall, opened: OpenReply | None) -> list[str]:
    return [_of_service(facts, key) for key in opened.keys] if opened else []


def _needs_without_calls(facts: ModelCall) -> list[str]:
    held = Held(facts.previous_response_id, facts.conversation_id if facts.input_is_partial else None)
    return [_of_service(facts, key) for key in needed_keys(facts.input or [], held)]


def _of_service(facts: ModelCall, key: str) -> str:
    return _key(facts, [], [key])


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
