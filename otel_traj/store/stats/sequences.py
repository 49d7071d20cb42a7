"""Finds the tool sequences that separate high from low scores.

Runs are compared within an agent, since agents differ in both tools and scores. A run is high if it scored above its
agent's mean. A sequence must pass Fisher's exact test, corrected for the number of sequences that were tried.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from otel_traj.store.stats.arrays import Array, distinct, groups
from otel_traj.store.stats.figures import ToolSequence, ToolSequences
from otel_traj.store.stats.names import Names
from otel_traj.store.stats.scan import Scan

MIN_SCORED_RUNS = 20
MAX_RUNS_PER_AGENT = 5000
_MAX_AGENTS = 20
_MIN_SUPPORT = 5
_MAX_LENGTH = 3
_MAX_SEQUENCES = 10
_FALSE_ALARM_RATE = 0.05
_MIXER = np.int64(1_000_003)


class _Candidate(NamedTuple):
    # The correlation between having the sequence and scoring high.
    effect: float
    tools: tuple[int, ...]
    agent: int
    # The runs that were compared, and the places among them of those that have the sequence.
    runs: Array
    having: Array
    high: int
    high_having: int


def separating_sequences(scan: Scan, names: Names) -> ToolSequences:
    usable = ~np.isnan(scan.runs["outcome_score"])
    scored = int(usable.sum())
    # A run whose calls are unknown can't count as one without the sequence.
    places = np.flatnonzero(usable & (scan.runs["model_bytes"] > 0))
    by_agent, agents_left_out = groups(scan.runs["agent_id"][places], _MAX_AGENTS)
    enough = {agent: places[found] for agent, found in by_agent.items() if len(found) >= MIN_SCORED_RUNS}
    if not enough:
        most = max(map(len, by_agent.values()), default=0)
        too_few = f"Too few scored runs to compare tool sequences: an agent needs {MIN_SCORED_RUNS}, and the most is"
        return ToolSequences(scored, 0, [], f"{too_few} {most}.")
    samples = {agent: _newest(scan, runs) for agent, runs in enough.items()}
    candidates = [candidate for agent, runs in samples.items() for candidate in _candidates(scan, agent, runs)]
    found = [_described(scan, names, candidate, p_value) for candidate, p_value in _strongest(candidates)]
    compared = sum(map(len, samples.values()))
    notices = [] if found else ["No tool sequence separates high from low scores by more than chance would."]
    if agents_left_out or compared < sum(map(len, enough.values())):
        notices.append(
            f"Tool sequences come from a sample of {compared:,} of {scored:,} scored runs: "
            f"the newest {MAX_RUNS_PER_AGENT:,} of each of the {_MAX_AGENTS} busiest agents, at most."
        )
    return ToolSequences(scored, compared, found, " ".join(notices) or None)


def _newest(scan: Scan, runs: Array) -> Array:
    return np.sort(runs[np.argsort(scan.runs["created_us"][runs])[-MAX_RUNS_PER_AGENT:]])


def _candidates(scan: Scan, agent: int, runs: Array) -> Iterator[_Candidate]:
    scores = scan.runs["outcome_score"][runs]
    is_high = scores > scores.mean()
    count, high = len(runs), int(is_high.sum())
    if high in (0, count):
        return
    place = np.full(len(scan.runs["key"]), -1)
    place[runs] = np.arange(count)
    calls = np.flatnonzero(place[scan.tool_calls["run"]] >= 0)
    tools, owners = scan.tool_calls["name"][calls], place[scan.tool_calls["run"][calls]]
    starts_thread = scan.tool_calls["starts_thread"][calls]
    # The last call of each sequence of this length, and a hash of its tools.
    ends = np.flatnonzero(tools)
    hashes = tools[ends]
    for length in range(1, _MAX_LENGTH + 1):
        for found in _frequent(hashes):
            having = distinct(owners[ends[found]])
            if min(size := len(having), count - size) >= _MIN_SUPPORT:
                both, end = int(is_high[having].sum()), ends[found[0]]
                effect = (both * count - size * high) / (size * (count - size) * high * (count - high)) ** 0.5
                sequence = tuple(tools[end - length + 1 : end + 1].tolist())
                yield _Candidate(effect, sequence, agent, runs, having, high, both)
        inside = ends + 1 < len(tools)
        ends, hashes = ends[inside] + 1, hashes[inside]
        goes_on = ~starts_thread[ends] & (tools[ends] != 0)
        ends, hashes = ends[goes_on], hashes[goes_on] * _MIXER + tools[ends[goes_on]]


def _frequent(hashes: Array) -> Iterator[Array]:
    """The ascending positions of each value that could have enough support."""
    order = np.argsort(hashes)
    ascending = hashes[order]
    bounds = np.flatnonzero(np.r_[True, ascending[1:] != ascending[:-1], True])
    for index in np.flatnonzero(np.diff(bounds) >= _MIN_SUPPORT):
        yield np.sort(order[bounds[index] : bounds[index + 1]])


def _strongest(candidates: list[_Candidate]) -> list[tuple[_Candidate, float]]:
    log_factorials = np.r_[0, np.log(np.arange(1, MAX_RUNS_PER_AGENT + 1)).cumsum()]
    kept: list[tuple[_Candidate, float]] = []
    for candidate in sorted(candidates, key=lambda c: (-round(abs(c.effect), 9), len(c.tools), -c.effect, c.tools)):
        if len(kept) == _MAX_SEQUENCES:
            break
        if any(_repeats(candidate, other) for other, _ in kept):
            continue
        if (p_value := 2 * len(candidates) * _tail(candidate, log_factorials)) <= _FALSE_ALARM_RATE:
            kept.append((candidate, p_value))
    return kept


def _repeats(one: _Candidate, other: _Candidate) -> bool:
    """Whether one sequence is part of the other and points the same way."""
    if one.agent != other.agent or one.effect * other.effect < 0:
        return False
    short, long = sorted((one.tools, other.tools), key=len)
    return any(long[start : start + len(short)] == short for start in range(len(long)))


def _tail(candidate: _Candidate, log_factorials: Array) -> float:
    """The chance that so many runs, drawn blindly, lean at least as far the same way."""

    def log_choose(n: int, k: Array) -> Array:
        return np.asarray(log_factorials[n] - log_factorials[k] - log_factorials[n - k])

    count, size, high, seen = len(candidate.runs), len(candidate.having), candidate.high, candidate.high_having
    first, last = (seen, min(size, high)) if candidate.effect > 0 else (max(0, size - (count - high)), seen)
    k = np.arange(first, last + 1)
    ways = log_choose(high, k) + log_choose(count - high, size - k)
    return float(np.exp(ways - log_choose(count, np.array(size))).sum())


def _described(scan: Scan, names: Names, candidate: _Candidate, p_value: float) -> ToolSequence:
    scores = scan.runs["outcome_score"]
    having, lacking = candidate.runs[candidate.having], np.delete(candidate.runs, candidate.having)
    extreme = scores[having].max() if candidate.effect > 0 else scores[having].min()
    example = scan.newest(having[scores[having] == extreme])
    return ToolSequence(
        agent_id=scan.labels["agent_id"][candidate.agent],
        tools=[names.name(key, example) for key in candidate.tools],
        runs_with=len(having),
        runs_without=len(lacking),
        mean_score_with=float(scores[having].mean()),
        mean_score_without=float(scores[lacking].mean()),
        p_value=p_value,
        example_id=names.trajectory_id(example),
    )
