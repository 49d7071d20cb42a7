"""Several trajectories in a terminal: the list, and the results of a search."""

from collections.abc import Iterator, Sequence
from typing import Any

import click

from otel_traj.document.failures import run_failed
from otel_traj.document.transcript import Transcript
from otel_traj_collector import display, terminal
from otel_traj_collector.terminal import (
    as_line,
    bold,
    column_widths,
    dim,
    named,
    padded,
    section,
    shortened,
)

_HEADINGS = ("ID", "TIME", "AGENT", "RESULT", "SCORE", "STEPS")
_STATUS_COLOURS = {"completed": "green", "failed": "red", "cancelled": "yellow", "incomplete": "yellow"}
_MAX_CELL = 24
_MIN_TASK_CELLS = 30
_TASK_CELLS_IN_A_PIPE = 100


def trajectories(records: Sequence[dict[str, Any]]) -> Iterator[str]:
    """A table, or an entry of three lines each where the terminal is too narrow for one."""
    rows = [_row(record) for record in records]
    widths = column_widths([_HEADINGS, *rows])
    columns = terminal.width()
    room = _TASK_CELLS_IN_A_PIPE if columns is None else columns - sum(widths) - 2 * len(widths)
    if room < _MIN_TASK_CELLS:
        for record in records:
            yield from _entry(record, "")
        return
    yield bold("  ".join([*map(padded, _HEADINGS, widths), "TASK"]))
    for record, row in zip(records, rows, strict=True):
        id_, time, agent, status, score, steps = map(padded, row, widths)
        task = shortened(_task(record), room)
        yield "  ".join([dim(id_), time, agent, _in_status_colour(status), score, steps, task])


def conversations(found: Sequence[dict[str, Any]]) -> Iterator[str]:
    room = (terminal.width() or _TASK_CELLS_IN_A_PIPE) - 2
    for each in found:
        yield bold(shortened(as_line(each["task"]) or "No task was recorded", room))
        yield "  " + shortened(totals(each), room)
        yield "  " + dim(as_line(each["id"]))


def totals(conversation: dict[str, Any]) -> str:
    return display.joined(
        display.local_time(conversation["last_run_at"]),
        display.counted(conversation["run_count"], "run"),
        named("failed", conversation["failed_count"] or None),
        named("score", display.score(conversation["score"])),
        named("feedback", conversation["feedback_count"] or None),
        display.counted(conversation["total_tokens"], "token"),
        display.dollars(conversation["cost_usd"]),
        named("user", conversation["user_ids"]),
    )


def matches(results: Sequence[dict[str, Any]]) -> Iterator[str]:
    for number, result in enumerate(results):
        if number:
            yield ""
        record = result["trajectory"]
        yield from _entry(record, f"{display.score(result['similarity']):>4}  ", _ending(record))


def _entry(record: dict[str, Any], lead: str, ending: str = "") -> Iterator[str]:
    indent = " " * (len(lead) or 2)
    columns = terminal.width()
    room = _TASK_CELLS_IN_A_PIPE if columns is None else columns - len(indent)
    metadata = section(record, "metadata")
    yield lead + bold(shortened(_task(record), room))
    if ending:
        yield indent + shortened(ending, room)
    yield indent + display.joined(
        _cell(record["agent_id"]),
        _in_status_colour(_cell(result)) if (result := _result(record)) else "",
        named("score", display.score(record["outcome_score"])),
        display.counted(metadata.get("step_count"), "step"),
        display.local_time(record["created_at"]),
    )
    yield indent + dim(as_line(record["id"]))


def _ending(record: dict[str, Any]) -> str:
    """The run's error or last answer: what tells runs of one task apart."""
    if not (run := Transcript.of(record["data"])):
        return ""
    if failure := run.failure:
        return f"✗ {as_line(failure.message or failure.type or 'failed')}"
    return f"→ {as_line(answer.text)}" if (answer := run.answer) else ""


def _row(record: dict[str, Any]) -> list[str]:
    metadata = section(record, "metadata")
    return [
        as_line(record["id"]),
        display.local_time(record["created_at"])[:16],
        _cell(record["agent_id"]),
        _cell(_result(record)),
        _cell(display.score(record["outcome_score"])),
        _cell(metadata.get("step_count")),
    ]


def _result(record: dict[str, Any]) -> Any:
    """The status, unless the score overrules it."""
    status = section(record, "metadata").get("status")
    if run_failed(record["outcome_score"], status):
        return "failed"
    return "passed" if status == "failed" else status


def _task(record: dict[str, Any]) -> str:
    return as_line(record["task"] or record["searchable_summary"]) or "(no task recorded)"


def _cell(value: Any) -> str:
    return shortened(as_line(value), _MAX_CELL) or "-"


def _in_status_colour(padded_status: str) -> str:
    return click.style(padded_status, fg=_STATUS_COLOURS.get(padded_status.strip()))
