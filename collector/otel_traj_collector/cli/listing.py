"""Many trajectories at a glance. Ids are never cut, so that each can be given to `show`."""

from collections.abc import Iterator, Sequence
from typing import Any

from otel_traj.document import read_data
from otel_traj_collector.cli import facts, terminal
from otel_traj_collector.cli.terminal import bold, column_widths, dim, padded, shortened

_HEADINGS = ("ID", "TIME", "AGENT", "STATUS", "SCORE", "STEPS")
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
        yield "  ".join([dim(id_), time, agent, facts.in_status_colour(status), score, steps, task])


def matches(results: Sequence[dict[str, Any]]) -> Iterator[str]:
    for number, result in enumerate(results):
        if number:
            yield ""
        record = result["trajectory"]
        yield from _entry(record, f"{facts.score(result['similarity']):>4}  ", _ending(record))


def _entry(record: dict[str, Any], lead: str, ending: str = "") -> Iterator[str]:
    indent = " " * (len(lead) or 2)
    columns = terminal.width()
    room = _TASK_CELLS_IN_A_PIPE if columns is None else columns - len(indent)
    metadata = facts.section(record, "metadata")
    yield lead + bold(shortened(_task(record), room))
    if ending:
        yield indent + shortened(ending, room)
    yield indent + facts.joined(
        _cell(record["agent_id"]),
        facts.in_status_colour(_cell(metadata["status"])) if metadata.get("status") else "",
        facts.named("score", facts.score(record["outcome_score"])),
        facts.counted(metadata.get("step_count"), "step"),
        facts.local_time(record["created_at"]),
    )
    yield indent + dim(facts.text(record["id"]))


def _ending(record: dict[str, Any]) -> str:
    """The run's error or last answer: what tells runs of one task apart."""
    data = read_data(record["data"])
    if data is None:
        return ""
    if error := data.metadata.error:
        return f"✗ {facts.text(error.message or error.type or 'failed')}"
    replies = [m.text for turn in data.turns if turn.thread == "main" for m in turn.messages if m.role == "assistant"]
    return f"→ {facts.text(replies[-1])}" if replies and replies[-1] else ""


def _row(record: dict[str, Any]) -> list[str]:
    metadata = facts.section(record, "metadata")
    return [
        facts.text(record["id"]),
        facts.local_time(record["created_at"])[:16],
        _cell(record["agent_id"]),
        _cell(metadata.get("status")),
        _cell(facts.score(record["outcome_score"])),
        _cell(metadata.get("step_count")),
    ]


def _task(record: dict[str, Any]) -> str:
    return facts.text(record["task"] or record["searchable_summary"]) or "(no task recorded)"


def _cell(value: Any) -> str:
    return shortened(facts.text(value), _MAX_CELL) or "-"
