"""Failure modes and the table of tasks, from the route's answer."""

from collections.abc import Iterator

from otel_traj.client.requests import Json
from otel_traj_collector import display
from otel_traj_collector.terminal import as_line, bold, dim, shortened, table

_MAX_NAME_CELLS = 48
_MAX_DETAIL_CELLS = 160


def headline(found: Json) -> str:
    failed = f"{found['failed']:,} of {display.counted(found['runs'], 'run')} failed"
    modes = f"{found['failed'] - found['unexplained']:,} in {display.counted(len(found['modes']), 'mode')}"
    return display.joined(bold(failed), modes, f"{found['unexplained']:,} unexplained") if found["failed"] else failed


def modes(shown: list[Json], examples: int) -> Iterator[str]:
    width = max((len(f"{mode['count']:,}") for mode in shown), default=0)
    indent = " " * (width + 2)
    for mode in shown:
        yield ""
        count = display.number(mode["count"]).rjust(width)
        yield f"{bold(count)}  {as_line(mode['agent_id'])}: {bold(as_line(mode['title']))}"
        yield indent + display.strength(mode["marked"], mode["base"], mode["significant"])
        if not examples:
            continue
        cost = display.dollars(mode["cost_usd"]) or display.counted(mode["tokens"], "token")
        first = f"first seen {display.local_time(mode['first_seen'])[:16]}"
        yield indent + dim(display.joined(mode["trend"], first, cost and f"these runs cost {cost}"))
        for run in mode["runs"][:examples]:
            step = "" if run["turn"] is None else f" step {run['turn'] + 1}"
            yield f"{indent}{as_line(run['id'])}{step}: {shortened(as_line(run['detail']), _MAX_DETAIL_CELLS)}"


def task_summary(found: Json) -> str:
    states = [task["state"] for task in found["tasks"]]
    counts = [f"{states.count(state):,} {name}" for state, name in display.TASK_STATES.items()]
    chances = [f"pass^{k} {display.percent(chance)}" for k, chance in enumerate(found["pass_k"], 1)]
    return display.joined(bold(display.counted(len(states), "task")), *counts, *chances)


def tasks(shown: list[Json]) -> Iterator[str]:
    rows = [["TASK", "AGENT", "STATE", "TRIES", "PASSED", "PASS RATE", "PASS^K"]]
    for task in shown:
        names = (task["group"] or task["task"] or task["failed_id"] or task["passed_id"], task["agent_id"])
        rows.append(
            [
                *(shortened(as_line(name), _MAX_NAME_CELLS) for name in names),
                display.TASK_STATES[task["state"]],
                display.number(task["tries"]),
                display.number(task["passed"]),
                display.percent(task["pass_rate"]),
                f"{display.percent(task['pass_k'][-1])} (k={len(task['pass_k'])})",
            ]
        )
    heading, *lines = table(rows, right_from=3)
    yield from (bold(heading), *lines)
