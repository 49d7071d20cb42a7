"""Finds the tool sequences that separate high from low scores.

Runs are compared within an agent, since agents differ in both tools and scores. A run is high if it scored above its
agent's mean. A sequence must pass Fisher's exact test, corrected for the number of sequences that were tried.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from otel_traj.store.stats.columns import Array, RunColumns, distinct, groups
from otel_traj.store.stats.figures import ToolSequence, ToolSequences
from otel_traj.store.stats.selection import Selection

MIN_SCORED_RUNS = 20
MAX_RUNS_PER_AGENT = 5000
_MAX_AGENTS = 20
_MIN_SUPPORT = 5
_MAX_LENGTH = 3
_MAX_SEQUENCES = 10
_FALSE_ALARM_RATE = 0.05
_LOG_FACTORIALS = np.r_[0, np.log(np.arange(1, MAX_RUNS_PER_AGENT + 1)).cumsum()]


class _ToolCalls(NamedTuple):
    """All calls, run by run and in order. A run's are the `counts` calls from its `firsts`."""

    # An index into the tools of RunColumns, or -1 for a call without a name and between two threads.
    tools: Array
    firsts: Array
    counts: Array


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


class _Table(NamedTuple):
    """An agent's sequences of one length that have enough support, a row each."""

    agent: int
    runs: Array
    high: int
    tools: Array
    # A sequence's runs are the `size` places in `having` from its `start`.
    having: Array
    starts: Array
    sizes: Array
    high_having: Array


def separating_sequences(selection: Selection, columns: RunColumns) -> ToolSequences:
    usable = ~np.isnan(columns.runs["outcome_score"])
    scored = int(usable.sum())
    # A run whose calls are unknown can't count as one without the sequence.
    has_calls = np.zeros_like(usable)
    for model in columns.models:
        has_calls[model.runs] = True
    places = np.flatnonzero(usable & has_calls)
    by_agent, agents_left_out = groups(columns.runs["agent_id"][places], _MAX_AGENTS)
    enough = {agent: places[found] for agent, found in by_agent.items() if len(found) >= MIN_SCORED_RUNS}
    if not enough:
        most = max(map(len, by_agent.values()), default=0)
        too_few = f"Too few scored runs to compare tool sequences: an agent needs {MIN_SCORED_RUNS}, and the most is"
        return ToolSequences(scored, 0, [], f"{too_few} {most}.")
    samples = {agent: _newest(columns, runs) for agent, runs in enough.items()}
    calls = _in_order(columns)
    tables = [table for agent, runs in samples.items() for table in _tables(columns, calls, agent, runs)]
    tried = sum(len(table.sizes) for table in tables)
    candidates = [candidate for table in tables for candidate in _candidates(table, tried)]
    found = [_described(selection, columns, candidate, p_value) for candidate, p_value in _strongest(candidates, tried)]
    compared = sum(map(len, samples.values()))
    notices = [] if found else ["No tool sequence separates high from low scores by more than chance would."]
    if agents_left_out or compared < sum(map(len, enough.values())):
        notices.append(
            f"Tool sequences come from a sample of {compared:,} of {scored:,} scored runs: "
            f"the newest {MAX_RUNS_PER_AGENT:,} of each of the {_MAX_AGENTS} busiest agents, at most."
        )
    return ToolSequences(scored, compared, found, " ".join(notices) or None)


def _newest(columns: RunColumns, runs: Array) -> Array:
    return np.sort(runs[np.argsort(columns.runs["created_s"][runs], kind="stable")[-MAX_RUNS_PER_AGENT:]])


def _in_order(columns: RunColumns) -> _ToolCalls:
    counts = np.zeros(len(columns.runs["key"]), dtype=np.intp)
    for tool in columns.tools:
        np.maximum.at(counts, tool.runs, tool.columns["position"].astype(np.intp) + 1)
    calls = _ToolCalls(np.full(counts.sum(), -1), counts.cumsum() - counts, counts)
    for index, tool in enumerate(columns.tools):
        if tool.name:
            calls.tools[calls.firsts[tool.runs] + tool.columns["position"].astype(np.intp)] = index
    return calls


def _tables(columns: RunColumns, calls: _ToolCalls, agent: int, runs: Array) -> Iterator[_Table]:
    scores = columns.runs["outcome_score"][runs]
    is_high = scores > scores.mean()
    count, high = len(runs), int(is_high.sum())
    if high in (0, count):
        return
    lengths = calls.counts[runs]
    owners = np.repeat(np.arange(count), lengths)
    own = np.arange(len(owners)) + (calls.firsts[runs] - lengths.cumsum() + lengths)[owners]
    tools = calls.tools[own]
    continues = np.append((tools >= 0) & (own != calls.firsts[runs][owners]), False)
    # The last call of each sequence of this length, and a number that has its tools as digits.
    ends = np.flatnonzero(tools >= 0)
    codes = tools[ends]
    for length in range(1, _MAX_LENGTH + 1):
        if not len(ends):
            return
        # NumPy sorts small integers in linear time.
        order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
        ascending, in_order = codes[order], ends[order]
        is_new = np.append(True, ascending[1:] != ascending[:-1])
        # One number for each sequence and run that has it, the sequence in its upper half.
        pairs = distinct((is_new.cumsum() - 1) << 32 | owners[in_order])
        having, sizes = pairs & 0xFFFFFFFF, np.bincount(pairs >> 32)
        starts = sizes.cumsum() - sizes
        high_having = np.add.reduceat(is_high[having], starts, dtype=np.int64)
        rows = np.minimum(sizes, count - sizes) >= _MIN_SUPPORT
        sequences = tools[in_order[is_new][rows, None] + np.arange(1 - length, 1)]
        yield _Table(agent, runs, high, sequences, having, starts[rows], sizes[rows], high_having[rows])
        goes_on = continues[ends + 1]
        ends = ends[goes_on] + 1
        codes = codes[goes_on] * len(columns.tools) + tools[ends]


def _candidates(table: _Table, tried: int) -> Iterator[_Candidate]:
    """Leaves out what cannot pass the test, since the first term of its tail is too large already."""
    count, high = len(table.runs), table.high
    least = _chances(count, table.sizes, high, table.high_having)
    for row in np.flatnonzero(2 * tried * least <= _FALSE_ALARM_RATE):
        start, size, both = (int(column[row]) for column in (table.starts, table.sizes, table.high_having))
        effect = (both * count - size * high) / (size * (count - size) * high * (count - high)) ** 0.5
        having = table.having[start : start + size]
        yield _Candidate(effect, tuple(table.tools[row].tolist()), table.agent, table.runs, having, high, both)


def _strongest(candidates: list[_Candidate], tried: int) -> list[tuple[_Candidate, float]]:
    kept: list[tuple[_Candidate, float]] = []
    for candidate in sorted(candidates, key=lambda c: (-round(abs(c.effect), 9), len(c.tools), -c.effect, c.tools)):
        if len(kept) == _MAX_SEQUENCES:
            break
        if any(_repeats(candidate, other) for other, _ in kept):
            continue
        if (p_value := 2 * tried * _tail(candidate)) <= _FALSE_ALARM_RATE:
            kept.append((candidate, p_value))
    return kept


def _repeats(one: _Candidate, other: _Candidate) -> bool:
    """Whether one sequence is part of the other and points the same way."""
    if one.agent != other.agent or one.effect * other.effect < 0:
        return False
    short, long = sorted((one.tools, other.tools), key=len)
    return any(long[start : start + len(short)] == short for start in range(len(long)))


def _tail(candidate: _Candidate) -> float:
    """The chance that so many runs, drawn blindly, lean at least as far the same way."""
    count, size, high, seen = len(candidate.runs), len(candidate.having), candidate.high, candidate.high_having
    first, last = (seen, min(size, high)) if candidate.effect > 0 else (max(0, size - (count - high)), seen)
    return float(_chances(count, np.array(size), high, np.arange(first, last + 1)).sum())


def _chances(count: int, size: Array, high: int, high_drawn: Array) -> Array:
    """The probability that exactly `high_drawn` runs are high among `size` drawn at random from `count`."""

    def log_choose(n: int, k: Array) -> Array:
        return np.asarray(_LOG_FACTORIALS[n] - _LOG_FACTORIALS[k] - _LOG_FACTORIALS[n - k])

    ways = log_choose(high, high_drawn) + log_choose(count - high, size - high_drawn)
    return np.asarray(np.exp(ways - log_choose(count, size)))


def _described(selection: Selection, columns: RunColumns, candidate: _Candidate, p_value: float) -> ToolSequence:
    scores = columns.runs["outcome_score"]
    having, lacking = candidate.runs[candidate.having], np.delete(candidate.runs, candidate.having)
    extreme = scores[having].max() if candidate.effect > 0 else scores[having].min()
    examples = having[scores[having] == extreme]
    key = int(columns.runs["key"][examples[columns.runs["created_s"][examples].argmax()]])
    [(example_id,)] = selection.query("SELECT id FROM otel_traj.trajectories WHERE key = %(key)s", key=key)
    return ToolSequence(
        agent_id=columns.labels["agent_id"][candidate.agent],
        tools=[columns.tools[index].name for index in candidate.tools],
        runs_with=len(having),
        runs_without=len(lacking),
        mean_score_with=float(scores[having].mean()),
        mean_score_without=float(scores[lacking].mean()),
        p_value=p_value,
        example_id=example_id,
    )
