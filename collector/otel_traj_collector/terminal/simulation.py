"""What a simulation will take, and what it found."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from otel_traj.settings import without_secrets
from otel_traj.simulation.asking import Target
from otel_traj.simulation.cases import Case, Skipped
from otel_traj.simulation.report import NOTICE, Comparison, Estimate, Rate, Report, RunReport
from otel_traj.simulation.tries import whole_sum
from otel_traj_collector import display
from otel_traj_collector.terminal import as_line, bold, dim, one_line, shortened, table

_OUTCOMES = {"same": "same effects", "different": "different", "left": "left the recording"}
_VERDICTS = {"right": "now right", "wrong": "still wrong", "unknown": "unknown"}
_FIGURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "cost_usd": ("cost", display.dollars),
    "duration_ns": ("latency", display.duration),
    "calls": ("model calls", lambda mean: "" if mean is None else display.significant(mean)),
    "input_tokens": ("input tokens", display.compact),
    "output_tokens": ("output tokens", display.compact),
}
_ID_DIGITS = 8
_MAX_DETAIL_CELLS = 200
_PROSE_WIDTH = 100


def estimate(found: Estimate, target: Target, max_calls: int, max_cost_usd: float) -> Iterator[str]:
    place = f" at {without_secrets(target.url)}" if target.url else ""
    yield one_line(f"{display.counted(found.runs, 'run')}, {_tries(found.tries)} each, with {target.model}{place}.")
    cost = f"about {display.dollars(found.cost_usd)}" if found.cost_usd is not None else "cost unknown"
    cost, cap = cost.replace("about <", "under "), display.counted(max_calls, "call")
    tokens = f"{display.compact(found.input_tokens)} tokens in and {display.compact(found.output_tokens)} out"
    saved = f" {found.saved_calls:,} more are saved already." if found.saved_calls else ""
    yield f"About {display.counted(found.calls, 'call')} (at most {found.most_calls:,}), {tokens}, {cost}.{saved}"
    if found.cost_usd is None:
        yield f"The cap is {cap}. The model has no list price, so --max-cost needs --price."
    else:
        yield f"The caps are {cap} and ${max_cost_usd:g}."
    if found.calls > max_calls or (found.cost_usd or 0) > max_cost_usd:
        yield "A cap is likely to stop it. --max-calls and --max-cost raise them."


def reasons(skipped: Sequence[Skipped]) -> list[str]:
    counts = Counter(run.reason for run in skipped).most_common()
    return [f"{display.counted(count, 'run')}: {one_line(reason)}" for reason, count in counts]


def left_out(cases: Sequence[Case], skipped: Sequence[Skipped]) -> Iterator[str]:
    if skipped:
        yield from ("Not simulated:", *(f"  {reason}" for reason in reasons(skipped)))
    if count := sum(bool(case.inferred_tools) for case in cases):
        yield from _prose(
            f"Tool definitions were not recorded in {display.counted(count, 'run')}. The model is offered names and "
            "types inferred from the calls, without descriptions. --tools-file gives it the real ones."
        )


def runs(found: Report) -> Iterator[str]:
    shown = [run for run in found.runs if run.outcome != "unfinished"]
    if not shown:
        return
    rows = [["RUN", "AGENT", "FROM", "RESULT", "DECIDING STEP", "COST (WAS)", "LATENCY (WAS)"], *map(_row, shown)]
    header, *lines = table(rows)
    yield bold(header)
    for run, line in zip(shown, lines, strict=True):
        yield line
        details = Counter(each.detail for each in run.tries if each.detail)
        yield from (dim(f"  {shortened(one_line(detail), _MAX_DETAIL_CELLS)}") for detail, _ in details.most_common(2))
    yield ""


def _row(run: RunReport) -> list[str]:
    deciding = ""
    if run.deciding_step and run.deciding_step.turn is not None:
        verdicts = [_VERDICTS[each.deciding_step] for each in run.tries if each.deciding_step]
        deciding = f"step {run.deciding_step.turn + 1}: {_tally(verdicts) or 'unknown'}"
    elif run.failed:
        deciding = "not known"
    return [
        as_line(run.id).removeprefix("trajectory-")[:_ID_DIGITS],
        shortened(as_line(run.agent_id), 24),
        str(run.from_turn + 1),
        _tally([_OUTCOMES.get(each.outcome, each.outcome) for each in run.tries]).replace(
            _OUTCOMES["same"], _OUTCOMES["same"] + ("" if run.changes_state else " (none)")
        ),
        deciding,
        *(_against_original(run, name) for name in ("cost_usd", "duration_ns")),
    ]


def _tally(words: list[str]) -> str:
    return ", ".join(f"{count} {word}" if len(words) > 1 else word for word, count in Counter(words).most_common())


def _against_original(run: RunReport, name: str) -> str:
    values, show = [getattr(each.used, name) for each in run.tries if each.reached_end], _FIGURES[name][1]
    if not (values and run.original.calls) or (total := whole_sum(values)) is None:
        return "-"
    return f"{show(total / len(values))} ({show(getattr(run.original, name)) or 'unknown'})"


def totals(found: Report) -> Iterator[str]:
    if same := found.rates["same"]:
        count = sum(run.same is not None for run in found.runs)
        scope = f"{_tries(same.tries)} of {display.counted(count, 'run')} of {display.counted(found.tasks, 'task')}"
        yield bold(f"{as_line(found.model)}: {scope}")
        yield from _rates(found.rates, _OUTCOMES)
        if (changing := found.same_changes) and changing.tries < same.tries:
            yield bold(f"Only the runs that changed state, in {_tries(changing.tries)}")
            yield from _rates({"same": changing}, _OUTCOMES)
    if right := found.deciding_steps["right"]:
        yield bold(f"The deciding step of failed runs, in {_tries(right.tries)}")
        yield from _rates(found.deciding_steps, _VERDICTS)
    if count := found.against_original["calls"].tries:
        yield bold(f"Mean of the {_tries(count)} that reached the end, against the original")
        rows = [_compared(found.against_original[name], count, *figure) for name, figure in _FIGURES.items()]
        yield from (f"  {line}" for line in table(rows))
    if same:
        yield dim("Intervals are 95%, and count each task once, since its tries are not independent.")
        yield dim(f"Taken to change state: {as_line(found.state_tools) or 'no tool'}. --state-tools corrects that.")
    if count := sum(run.outcome == "same" and not run.changes_state for run in found.runs):
        yield f"In {display.counted(count, 'run')}, neither side changed anything, so any answer counts as the same."
    if count := sum(bool(each.assumed_messages) for run in found.runs for each in run.tries):
        yield f"In {_tries(count)}, the user's recorded message was taken to fit a reply in other words."
    if count := sum(run.redacted for run in found.runs if run.same):
        yield f"In {display.counted(count, 'run')}, the model saw marks in place of redacted text."
    called = any(each.tool_calls for run in found.runs for each in run.tries)
    if not called and any(run.calls_tools and run.same for run in found.runs):
        # llama.cpp silently drops the tools if the model's chat template has no place for them.
        yield "The model never called a tool. Check that its server and its chat template support tools."
    for outcome, what in (("error", "failed at the endpoint"), ("unfinished", "not finished")):
        if count := found.outcomes[outcome]:
            yield f"Counted in no rate: {_tries(count)} {what}."
    cost = "" if found.cost_usd is None else f" for {display.dollars(found.cost_usd)}"
    reused = f", and reused {found.reused_calls:,}" if found.reused_calls else ""
    yield f"Made {display.counted(found.calls, 'call')}{cost}{reused}."


def _rates(rates: dict[str, Rate | None], names: dict[str, str]) -> Iterator[str]:
    for key, rate in rates.items():
        if rate:
            low, high = (f"{100 * end:.0f}" for end in rate.interval)
            yield f"  {names[key]:<18} {rate.count:>5,}  {display.percent(rate.rate):>4} ({low}-{high}%)"


def _compared(found: Comparison, tries: int, name: str, show: Callable[[Any], str]) -> list[str]:
    ratio = "" if found.ratio is None else f"{found.ratio:.2f} times"
    interval = " ({:.2f}-{:.2f})".format(*found.interval) if found.interval else ""
    interval += f", known for {_tries(found.tries)}" if found.tries < tries else ""
    return [name, show(found.simulated) or "unknown", f"was {show(found.original) or 'unknown'}", ratio + interval]


def notice() -> list[str]:
    return _prose(NOTICE)


def _prose(text: str) -> list[str]:
    return textwrap.wrap(text, _PROSE_WIDTH, break_on_hyphens=False)


def _tries(count: int) -> str:
    return "1 try" if count == 1 else f"{count:,} tries"
