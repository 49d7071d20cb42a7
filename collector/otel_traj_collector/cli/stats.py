"""`stats`: how the stored runs went, what they cost, and what goes with success."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import click

from otel_traj.client import Client
from otel_traj.client.requests import Json
from otel_traj_collector import display
from otel_traj_collector.cli.options import filter_options, url_option, why_no_runs
from otel_traj_collector.terminal import (
    as_line,
    bold,
    dim,
    note,
    one_line,
    shortened,
    table,
    write,
    write_json,
)

_MAX_NAME_CELLS = 32
_MAX_ERROR_CELLS = 100
_NAMES_PER_TABLE = 4
_RESULTS = ("RUNS", "FAILED", "SCORE")
_LATENCY = ("MEAN", "MEDIAN", "P95")
_FAILED_NOTE = "FAILED is a score under 0.5, or a failed run without a score."
_RATE_NOTE = "After a rate come its 95% interval and the number of runs that it is over."


@click.command()
@click.option(
    "-n", "--limit", type=click.IntRange(1), default=10, show_default=True, metavar="N", help="Rows in each table."
)
@click.option(
    "--by",
    metavar="LABEL",
    help="Compare runs by tag, group, system-prompt, agent, model, user or attribute:NAME.",
)
@filter_options
@click.option("--json", "as_json", is_flag=True, help="Print every figure, as JSON.")
@url_option
def stats(limit: int, by: str | None, as_json: bool, url: str | None, **filters: Any) -> None:
    """Sum up failures, scores, tokens, cost and latency.

    They are broken down by agent, model, tool and day. The commonest tool errors follow, and the tool sequences that
    most separate high from low scores.

    With --by, each value of that label gets a row instead, with its metrics and feedback.
    """
    with Client(url) as client:
        found = client.stats(by="system_prompt" if by == "system-prompt" else by, **filters)
    if as_json:
        write_json(found)
    elif found["count"]:
        write(_slices(found, by, limit) if by else _report(found, limit))
    else:
        note(why_no_runs(client, filters))


def _report(found: Json, limit: int) -> Iterator[str]:
    yield from _overview(found)
    agents = [[_name(name), *_run_cells(figures)] for name, figures in found["by_agent"].items()]
    models = [[_name(name), *_model_cells(figures)] for name, figures in found["by_model"].items()]
    tools = [[_name(name), *_tool_cells(figures)] for name, figures in found["by_tool"].items()]
    days = [[_name(day), *_run_cells(figures)] for day, figures in reversed(found["by_day"].items())]
    yield from _table(("AGENT", *_RESULTS, "TOKENS", "COST", *_LATENCY), agents, limit)
    yield from _worst_left_out(found["by_agent"], limit)
    yield from _table(("MODEL", *_RESULTS, "CALLS", "ERRORS", "TOKENS", "COST", *_LATENCY), models, limit)
    yield from _worst_left_out(found["by_model"], limit)
    yield from _table(("TOOL", *_RESULTS, "CALLS", "ERRORS", *_LATENCY), tools, limit)
    yield from _table(("DAY (UTC)", *_RESULTS, "TOKENS", "COST", *_LATENCY), days, limit)
    yield ""
    yield dim("Times are a run's by agent and day, and a call's by model and tool. - is unknown.")
    yield dim(f"{_FAILED_NOTE} + marks a sum that lacks some runs or calls.")
    yield dim(_RATE_NOTE)
    yield from (dim(one_line(notice)) for notice in found["notices"])
    yield from _errors(found["tool_errors"][:limit])
    yield from _sequences(found["tool_sequences"], limit)


def _slices(found: Json, by: str, limit: int) -> Iterator[str]:
    yield from _overview(found)
    slices, heading = found["slices"], _name(by.removeprefix("attribute:")).upper()
    prompts = [each for each in slices if each["first_words"] is not None]
    # The newest version is the one that matters most, so the limit cuts the oldest.
    slices = [*reversed(prompts), *slices[len(prompts) :]]
    names = ["(none)" if each["value"] is None else _name(each["value"] or '""') for each in slices]

    def table(headings: Sequence[str], cells: Callable[[Json], list[str]]) -> Iterator[str]:
        return _table((heading, *headings), [[n, *cells(each)] for n, each in zip(names, slices, strict=True)], limit)

    yield from table(("RUNS", "FAILED", "SCORE", "TOKENS/RUN", "COST/RUN", "MEDIAN", "P95"), _slice_cells)
    named = [(kind, name) for kind in ("feedback", "metrics") for name in found[kind]]
    for start in range(0, len(named), _NAMES_PER_TABLE):
        shown = named[start : start + _NAMES_PER_TABLE]
        yield from table([_name(name) for _, name in shown], partial(_named_cells, shown))
    for each in slices[: min(limit, len(prompts))]:
        first = f"first seen {display.local_time(each['first_seen'])} in {as_line(each['first_id'])}"
        yield from ("", f"{bold(each['value'])}  {dim(first)}", f"  {as_line(each['first_words'])}")
    yield ""
    yield dim(f"{_FAILED_NOTE} - is unknown.")
    yield dim(_RATE_NOTE)
    yield from (dim(one_line(notice)) for notice in found["notices"])


def _slice_cells(figures: Json) -> list[str]:
    score = figures["outcome_score"]
    return [
        display.number(figures["count"]),
        display.rate(figures["failure_rate"]),
        f"{display.score(score['mean'])} (n={score['count']:,})" if score["count"] else "",
        display.number(figures["total_tokens"]["mean"]),
        display.dollars(figures["cost_usd"]["mean"]),
        *_latency_cells(figures)[1:],
    ]


def _named_cells(shown: list[tuple[str, str]], figures: Json) -> list[str]:
    return [display.named_figure(figures[kind][name]) for kind, name in shown]


def _overview(found: Json) -> Iterator[str]:
    yield bold(display.counted(found["count"], "run"))
    if rate := found["failure_rate"]:
        yield f"{'failed':<9}{display.counted(rate['hits'], 'run')}, {display.rate(rate)}"
    endings = [f"{count:,} {_name(name)}" for name, count in found["by_status"].items()]
    if limited := found["by_outcome"].get("partial_success"):
        endings.append(f"{limited:,} hit a limit")
    if endings:
        yield f"{'status':<9}{display.joined(*endings)}"
    for title, measure, shown in (
        ("score", "outcome_score", display.score),
        ("tokens", "total_tokens", display.number),
        ("cost", "cost_usd", display.dollars),
        ("time", "duration_ns", display.duration),
    ):
        known = found[measure]
        parts = ("sum",) * (title in ("tokens", "cost")) + ("mean", "median", "p95")
        figures = [f"{'total' if part == 'sum' else part} {shown(known[part])}" for part in parts]
        covered = f"known for {known['count']:,} of {display.counted(found['count'], 'run')}"
        yield f"{title:<9}" + (display.joined(*figures, dim(covered)) if known["count"] else "unknown")
    for kind in ("feedback", "metrics"):
        for place, (name, figure) in enumerate(found[kind].items()):
            yield f"{'' if place else kind:<9}{_name(name)} {display.named_figure(figure)}"


def _result_cells(figures: Json) -> list[str]:
    failed = display.rate(figures["failure_rate"])
    return [display.number(figures["count"]), failed, display.score(figures["outcome_score"]["mean"])]


def _usage_cells(figures: Json, count: int) -> list[str]:
    sums = ((figures["total_tokens"], display.number), (figures["cost_usd"], display.dollars))
    return [shown(known["sum"]) + "+" * (0 < known["count"] < count) for known, shown in sums]


def _latency_cells(figures: Json) -> list[str]:
    return [display.duration(figures["duration_ns"][heading.lower()]) for heading in _LATENCY]


def _run_cells(figures: Json) -> list[str]:
    return [*_result_cells(figures), *_usage_cells(figures, figures["count"]), *_latency_cells(figures)]


def _model_cells(figures: Json) -> list[str]:
    calls = [display.number(figures["calls"]), display.number(figures["errors"])]
    usage = _usage_cells(figures, figures["calls"] - figures["errors"])
    return [*_result_cells(figures), *calls, *usage, *_latency_cells(figures)]


def _tool_cells(figures: Json) -> list[str]:
    return [
        *_result_cells(figures),
        display.number(figures["calls"]),
        display.number(figures["errors"]),
        *_latency_cells(figures),
    ]


def _table(headings: Sequence[str], rows: list[list[str]], limit: int) -> Iterator[str]:
    if not rows:
        return
    shown = [list(headings), *([cell or "-" for cell in row] for row in rows[:limit])]
    heading, *lines = table(shown, right_from=1)
    yield from ("", bold(heading), *lines)
    if len(rows) > limit:
        yield dim(f"… and {len(rows) - limit:,} more. Raise --limit to see them.")


def _worst_left_out(groups: Json, limit: int) -> Iterator[str]:
    """Tables are busiest first, which would hide a quiet agent that always fails."""
    rates = {name: (figures["failure_rate"] or {"rate": 0})["rate"] for name, figures in groups.items()}
    if rates and (worst := max(rates, key=rates.__getitem__)) not in list(groups)[:limit]:
        yield f"Of those, {_name(worst)} fails most often: {display.rate(groups[worst]['failure_rate'])}"


def _errors(errors: list[Json]) -> Iterator[str]:
    if errors:
        yield from ("", bold("Commonest tool errors"))
    for error in errors:
        pattern = shortened(as_line(error["pattern"]), _MAX_ERROR_CELLS) or "(no message recorded)"
        yield f"{_name(error['tool'])}: {pattern}"
        counts = f"{display.counted(error['calls'], 'call')} in {display.counted(error['runs'], 'run')}"
        yield "  " + display.joined(counts, dim(f"such as {as_line(error['example_id'])}"))


def _sequences(found: Json, limit: int) -> Iterator[str]:
    yield from ("", bold("Tool sequences that separate high from low scores"))
    for one in found["sequences"][:limit]:
        way = "higher" if one["mean_score_with"] > one["mean_score_without"] else "lower"
        yield f"{way:<6}  {_name(one['agent_id'])}: {' → '.join(map(_name, one['tools']))}"
        yield " " * 8 + display.joined(
            f"score {display.score(one['mean_score_with'])} in {display.counted(one['runs_with'], 'run')} with it",
            f"{display.score(one['mean_score_without'])} in {one['runs_without']:,} without",
        )
        yield " " * 8 + dim(f"such as {as_line(one['example_id'])}")
    if found["notice"]:
        yield one_line(found["notice"])


def _name(text: str) -> str:
    return shortened(as_line(text), _MAX_NAME_CELLS) or "-"
