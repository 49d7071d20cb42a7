"""Joins calls that have no parent, and so a trace each, into the loops that made them."""

import hashlib
from collections import defaultdict

from otel_traj.assembly.calls import Call
from otel_traj.assembly.groups import NEEDS, OFFERS
from otel_traj.assembly.likeness import call_key, canonical
from otel_traj.document import Message, ToolCall
from otel_traj.observation import ModelCall

# The longest that tools may take between two calls of one loop.
JOIN_WINDOW_NS = 5 * 60 * 10**9
_MAX_PARALLEL_CALLS = 16

# By a text's length and hash, so that no conversation stays in memory.
_digests: dict[tuple[int, int], bytes] = {}
_MAX_DIGESTS = 20_000


def is_bare(calls_of_trace: list[Call]) -> bool:
    return len(calls_of_trace) == 1 and any(place.node.parent_id is None for place in calls_of_trace[0].places)


def loop_keys(call: Call) -> set[str]:
    """Two calls' keys match if one may continue the other, and not if they merely have the same history."""
    facts = call.facts
    periods = {facts.start_ns // JOIN_WINDOW_NS, facts.start_ns // JOIN_WINDOW_NS - 1}
    keys = {f"{NEEDS}{key}@{period}" for key in _needs(facts) for period in periods}
    return keys | {f"{OFFERS}{key}@{facts.end_ns // JOIN_WINDOW_NS}" for key in _offers(facts)}


def join_loops(calls: list[Call]) -> list[list[Call]]:
    """`calls` in time order. Each gets one successor at most, which keeps identical runs apart."""
    loops: list[list[Call]] = []
    waiting: dict[str, list[list[Call]]] = defaultdict(list)
    for call in calls:
        candidates = [loop for key in _needs(call.facts) for loop in waiting[key] if _is_in_time(loop[-1], call)]
        if candidates:
            loop = max(candidates, key=lambda candidate: _fit(candidate[-1], call))
            for key in _offers(loop[-1].facts):
                waiting[key] = [other for other in waiting[key] if other is not loop]
        else:
            loops.append(loop := [])
        loop.append(call)
        for key in _offers(call.facts):
            waiting[key].append(loop)
    return loops


def _is_in_time(earlier: Call, later: Call) -> bool:
    return 0 <= later.start_ns - earlier.end_ns <= JOIN_WINDOW_NS


def _fit(earlier: Call, later: Call) -> tuple[bool, bool, bool, int]:
    a, b = earlier.facts, later.facts
    is_a_retry = bool(b.resend_count)
    return (
        a.conversation_id == b.conversation_id,
        (a.error is not None) == is_a_retry,
        (a.input or [])[:1] == (b.input or [])[:1],
        a.end_ns,
    )


def _offers(facts: ModelCall) -> list[str]:
    if facts.error:
        # Whoever tries again continues the same history.
        return _needs(facts)
    if not facts.output or not (calls := facts.output.tool_calls):
        if facts.stop_reason != "tool_calls" or facts.input is None:
            return []
        # The telemetry lost the calls, so only the history can tell.
        return [_key(facts, facts.input, ["unknown"])]
    ids = [call.id for call in calls if call.id]
    keys = [_key(facts, facts.input or [], ids or _signatures(calls))]
    return [*keys, _key(facts, [], [facts.response_id])] if facts.response_id else keys


def _needs(facts: ModelCall) -> list[str]:
    if facts.previous_response_id:
        return [_key(facts, [], [facts.previous_response_id])]
    messages = facts.input or []
    end = len(messages)
    while end and messages[end - 1].role in ("user", "system"):
        end -= 1
    start = end
    while start and messages[start - 1].role == "tool":
        start -= 1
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
    all_marks = ids, _signatures(calls), ["unknown"]
    return [_key(facts, messages[:start], marks) for marks in all_marks if marks] + partial


def _signatures(calls: list[ToolCall]) -> list[str]:
    return [call_key(call) for call in calls]


def _key(facts: ModelCall, history: list[Message], marks: list[str]) -> str:
    # Replays keep what users and tools said; replies and system prompts they may drop or change.
    said = b"".join(_digest(message.text) for message in history if message.role in ("user", "tool"))
    return hashlib.sha256(repr((facts.service, sorted(marks))).encode() + said).hexdigest()[:32]


def _digest(text: str) -> bytes:
    """Remembered, since every call of a loop repeats the history."""
    key = len(text), hash(text)
    if (digest := _digests.get(key)) is None:
        if len(_digests) >= _MAX_DIGESTS:
            _digests.clear()
        digest = _digests[key] = hashlib.sha256(canonical(text).encode()).digest()[:16]
    return digest
