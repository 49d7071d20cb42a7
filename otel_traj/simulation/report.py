"""Runs the tries and sums them up, or says beforehand what they would take."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import quantiles
from typing import Literal, get_args

from msgspec import Struct

from otel_traj import jsontext
from otel_traj.document.outcome import mean
from otel_traj.document.scores import wilson_interval
from otel_traj.llm.chat import estimate_tokens
from otel_traj.providers.usage import cost_of, usage_of
from otel_traj.redaction import holds_mark
from otel_traj.simulation.asking import Asker, request_tokens
from otel_traj.simulation.cases import Case, Skipped
from otel_traj.simulation.tries import Outcome, Try, Used, Verdict, most_calls, simulate, whole_sum

NOTICE = (
    "This is evidence about recorded steps, and no proof of a gain. No tool ran, no user answered, and the words of "
    "answers were not judged. Only live runs show whether the change helps."
)

_JUDGED = ("same", "different", "left")
_RESAMPLES = 1000
# A bootstrap over fewer tasks gives intervals that are far too narrow.
_MIN_TASKS = 8


class Estimate(Struct, kw_only=True):
    """What is left to send if the model takes the recorded steps. `most_calls` is the limit for all tries together."""

    runs: int
    tries: int
    calls: int
    most_calls: int
    saved_calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


class Rate(Struct):
    """`count` of `tries`, with the 95% interval."""

    count: int
    tries: int
    rate: float
    interval: tuple[float, float]


class Comparison(Struct):
    """Means over the tries that reached the run's end, and for which both are known. `interval` is the ratio's."""

    tries: int
    original: float | None
    simulated: float | None
    ratio: float | None
    interval: tuple[float, float] | None


class DecidingStep(Struct):
    turn: int | None
    tool: str | None
    detail: str


class RunReport(Struct, kw_only=True):
    """`from_turn` counts from 0. `original` is of the main thread's steps from there on."""

    id: str
    agent_id: str
    task: str | None
    failed: bool
    from_turn: int
    outcome: Outcome | Literal["mixed"]
    same: Rate | None
    changes_state: bool
    calls_tools: bool
    redacted: bool
    deciding_step: DecidingStep | None
    original: Used
    tries: list[Try]


class Report(Struct, kw_only=True):
    """`outcomes` counts tries. `calls` and `cost_usd` are what this command sent, and `stopped` why it ended early."""

    model: str
    notice: str = NOTICE
    stopped: str | None
    calls: int
    reused_calls: int
    cost_usd: float | None
    tasks: int
    outcomes: dict[str, int]
    rates: dict[str, Rate | None]
    # The rate of "same" among runs that changed state. For a run that changed none, any answer counts as the same.
    same_changes: Rate | None
    deciding_steps: dict[str, Rate | None]
    against_original: dict[str, Comparison]
    state_tools: list[str]
    runs_with_inferred_tools: int
    runs: list[RunReport]
    skipped: list[Skipped]


def estimate(cases: Sequence[Case], tries: int, offline: Asker) -> Estimate:
    """Estimates the work that is left. `offline` has no model, so each try goes only as far as its saved replies."""
    expected: list[tuple[int, int]] = []
    most = 0
    for case in cases:
        tokens = _expected_tokens(case)
        for done in (simulate(case, number, offline) for number in range(tries)):
            if done.outcome == "unfinished":
                expected += tokens[done.used.calls :] or tokens[-1:]
                most += most_calls(case) - done.used.calls
    return Estimate(
        runs=len(cases),
        tries=tries,
        calls=len(expected),
        most_calls=most,
        saved_calls=offline.reused,
        input_tokens=sum(read for read, _ in expected),
        output_tokens=sum(written for _, written in expected),
        cost_usd=whole_sum(offline.target.cost_usd(*each) for each in expected),
    )


def _expected_tokens(case: Case) -> list[tuple[int, int]]:
    """Each step's input and output tokens. The input is estimated from its size if the prompt has changed."""
    is_as_recorded = case.change.system is None and case.change.tools is None
    tokens = []
    for position, step in list(enumerate(case.recording.steps))[case.start :]:
        read = step.turn.input_tokens if is_as_recorded else None
        read = read or request_tokens(case.request(position, case.history(position)))
        tokens.append((read, step.turn.output_tokens or estimate_tokens(jsontext.as_text(step.turn.reply))))
    return tokens


def run_tries(
    cases: Sequence[Case], tries: int, asker: Asker, concurrency: int, on_try: Callable[[], object]
) -> list[list[Try]]:
    """Every run gets its first try before any gets its second, so that a cap leaves as many runs as it can."""
    found: list[list[Try]] = [[] for _ in cases]
    with ThreadPoolExecutor(concurrency) as pool:
        try:
            futures = [pool.submit(simulate, case, number, asker) for number in range(tries) for case in cases]
            for index, future in enumerate(futures):
                found[index % len(cases)].append(future.result())
                on_try()
        except BaseException:
            # Without a stop, the other tries would go on spending money.
            asker.stop("A try failed.")
            pool.shutdown(cancel_futures=True)
            raise
    return found


def report(cases: Sequence[Case], found: Sequence[list[Try]], skipped: list[Skipped], asker: Asker) -> Report:
    runs = [_run_report(case, tries) for case, tries in zip(cases, found, strict=True)]
    tries = [(case.task, run, each) for case, run in zip(cases, runs, strict=True) for each in run.tries]
    judged = [(task, each.outcome) for task, _, each in tries if each.outcome in _JUDGED]
    changing = [(task, each.outcome) for task, run, each in tries if run.changes_state and each.outcome in _JUDGED]
    verdicts = [(task, each.deciding_step) for task, run, each in tries if run.deciding_step and each.deciding_step]
    # A try that stopped early would look cheap.
    whole = [(task, run.original, each.used) for task, run, each in tries if each.reached_end and run.original.calls]
    calls = (call for case in cases for source in case.sources for step in source.steps for call in step.calls)
    counts = Counter(each.outcome for _, _, each in tries)
    return Report(
        model=asker.target.model,
        stopped=asker.stopped,
        calls=asker.calls,
        reused_calls=asker.reused,
        cost_usd=max(0.0, asker.cost_usd) if asker.cost_usd or asker.target.cost_usd(1, 1) is not None else None,
        tasks=len({task for task, _ in judged}),
        outcomes={outcome: counts[outcome] for outcome in get_args(Outcome)},
        rates={outcome: _rate(judged, outcome) for outcome in _JUDGED},
        same_changes=_rate(changing, "same"),
        deciding_steps={verdict: _rate(verdicts, verdict) for verdict in get_args(Verdict)},
        against_original={
            name: _comparison([(task, getattr(old, name), getattr(new, name)) for task, old, new in whole])
            for name in Used.__struct_fields__
        },
        state_tools=sorted({call.key.tool for call in calls if call.changes_state}),
        runs_with_inferred_tools=sum(bool(case.inferred_tools) for case in cases),
        runs=runs,
        skipped=skipped,
    )


def _run_report(case: Case, tries: list[Try]) -> RunReport:
    run, blame = case.recording.run, case.fault.blame if case.fault else None
    steps = case.recording.steps[case.start :]
    turns = [step.turn for step in steps if step.turn.reply]
    judged = [each.outcome for each in tries if each.outcome in _JUDGED]
    return RunReport(
        id=run.id,
        agent_id=run.agent_id,
        task=run.task,
        failed=case.failed,
        from_turn=steps[0].index,
        outcome="mixed" if len(set(judged)) > 1 else judged[0] if judged else tries[0].outcome,
        # Given the run, its tries are independent draws.
        same=_rate(list(enumerate(judged)), "same"),
        changes_state=any(call.is_effect for step in steps for call in step.calls),
        calls_tools=any(step.calls for step in steps),
        redacted=holds_mark(step.turn.messages for step in case.recording.steps),
        deciding_step=DecidingStep(blame.turn, blame.tool, blame.detail) if blame else None,
        original=Used(
            len(turns),
            whole_sum(turn.input_tokens for turn in turns),
            whole_sum(turn.output_tokens for turn in turns),
            # At today's prices, as the simulation is.
            whole_sum(cost_of(usage_of(turn), turn.model, turn.provider) for turn in turns),
            whole_sum(turn.duration_ns for turn in turns),
        ),
        tries=tries,
    )


def _rate(values: Sequence[tuple[object, object]], wanted: str) -> Rate | None:
    """The share of (task, value) pairs with the wanted value.

    Tries of one task go alike, so the interval counts each task once.
    """
    if not values:
        return None
    count = sum(value == wanted for _, value in values)
    # Kish's effective size, which is less than the number of tasks if some have most of the tries.
    size = len(values) ** 2 / sum(tries**2 for tries in Counter(task for task, _ in values).values())
    return Rate(count, len(values), count / len(values), wilson_interval(count / len(values), size))


def _comparison(values: Sequence[tuple[str, float | None, float | None]]) -> Comparison:
    """Compares means, given each try's task, recorded figure and simulated figure.

    The interval resamples whole tasks.
    """
    tasks: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for task, old, new in values:
        if old is not None and new is not None:
            tasks[task].append((old, new))
    if not tasks:
        return Comparison(len(values), mean(each[1] for each in values), mean(each[2] for each in values), None, None)
    sums = [_sums(pairs) for pairs in tasks.values()]
    (old, new), count, interval = _sums(sums), sum(map(len, tasks.values())), None
    if old and len(sums) >= _MIN_TASKS:
        dice = random.Random(0)
        resampled = (_sums(dice.choices(sums, k=len(sums))) for _ in range(_RESAMPLES))
        cuts = quantiles([its_new / its_old for its_old, its_new in resampled if its_old], n=40)
        interval = cuts[0], cuts[-1]
    return Comparison(count, old / count, new / count, new / old if old else None, interval)


def _sums(pairs: Sequence[tuple[float, float]]) -> tuple[float, float]:
    return sum(old for old, _ in pairs), sum(new for _, new in pairs)
