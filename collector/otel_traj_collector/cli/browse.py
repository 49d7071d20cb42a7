"""`list`, `show` and `search`: read what a service has stored."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import click

from otel_traj.client import Client
from otel_traj.document import read_data
from otel_traj_collector import display, terminal
from otel_traj_collector.cli.options import any_given, filter_options, url_option
from otel_traj_collector.terminal import bold, column_widths, dim, note, one_line, padded, shortened, write, write_json
from otel_traj_collector.terminal.transcript import transcript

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
        yield "  ".join([dim(id_), time, agent, display.in_status_colour(status), score, steps, task])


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
    metadata = display.section(record, "metadata")
    yield lead + bold(shortened(_task(record), room))
    if ending:
        yield indent + shortened(ending, room)
    yield indent + display.joined(
        _cell(record["agent_id"]),
        display.in_status_colour(_cell(metadata["status"])) if metadata.get("status") else "",
        display.named("score", display.score(record["outcome_score"])),
        display.counted(metadata.get("step_count"), "step"),
        display.local_time(record["created_at"]),
    )
    yield indent + dim(display.text(record["id"]))


def _ending(record: dict[str, Any]) -> str:
    """The run's error or last answer: what tells runs of one task apart."""
    data = read_data(record["data"])
    if data is None:
        return ""
    if error := data.metadata.error:
        return f"✗ {display.text(error.message or error.type or 'failed')}"
    replies = [m.text for turn in data.turns if turn.thread == "main" for m in turn.messages if m.role == "assistant"]
    return f"→ {display.text(replies[-1])}" if replies and replies[-1] else ""


def _row(record: dict[str, Any]) -> list[str]:
    metadata = display.section(record, "metadata")
    return [
        display.text(record["id"]),
        display.local_time(record["created_at"])[:16],
        _cell(record["agent_id"]),
        _cell(metadata.get("status")),
        _cell(display.score(record["outcome_score"])),
        _cell(metadata.get("step_count")),
    ]


def _task(record: dict[str, Any]) -> str:
    return display.text(record["task"] or record["searchable_summary"]) or "(no task recorded)"


def _cell(value: Any) -> str:
    return shortened(display.text(value), _MAX_CELL) or "-"


_PAGE_SIZE = 100


@click.command("list")
@click.option("-n", "--limit", type=click.IntRange(1), default=20, show_default=True, metavar="N", help="How many.")
@click.option("--after", metavar="ID", help="Go on after this trajectory.")
@filter_options
@click.option("--json", "as_json", is_flag=True, help="Print the whole records, as a JSON array.")
@url_option
def list_trajectories(limit: int, after: str | None, as_json: bool, url: str | None, **filters: Any) -> None:
    """List trajectories, newest first."""
    with Client(url) as client:
        # One more than the limit tells whether the list goes on.
        found = client.iterate(page_size=min(limit + 1, _PAGE_SIZE), after=after, **filters)
        records = list(islice(found, limit))
        if as_json:
            write_json(records)
        elif not records:
            note("No older trajectory matches." if after else _why_nothing(client, filters))
        else:
            write(trajectories(records))
            if next(found, None):
                note(f"There are more. Raise --limit, or add --after {records[-1]['id']}")


@click.command()
@click.argument("trajectory_id", metavar="ID")
@click.option("--full", is_flag=True, help="Don't fold long text.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole record as JSON.")
@url_option
def show(trajectory_id: str, full: bool, as_json: bool, url: str | None) -> None:
    """Print one trajectory as a transcript.

    ID is an id from `list` or `search`.
    """
    with Client(url) as client:
        record = client.get(trajectory_id)
    if as_json:
        write_json(record)
    else:
        write(transcript(record, full=full))


@click.command()
@click.argument("words", metavar="[QUERY]", nargs=-1)
@click.option("--like", metavar="ID", help="Find the runs most similar to this one, in place of a query.")
@click.option("-n", "--limit", type=click.IntRange(1), default=5, show_default=True, metavar="N", help="How many.")
@filter_options
@click.option("--json", "as_json", is_flag=True, help="Print the results with their whole records, as JSON.")
@url_option
def search(
    words: tuple[str, ...], like: str | None, limit: int, as_json: bool, url: str | None, **filters: Any
) -> None:
    """Find the trajectories nearest in meaning to QUERY, or to another run.

    A service that has no embedding model matches words instead, and the command says so.
    """
    if bool(words) == (like is not None):
        raise click.UsageError("Give either a QUERY or --like ID.")
    with Client(url) as client:
        if like is None:
            results = client.search(" ".join(words), limit=limit, **filters)
        else:
            results = client.similar(like, limit=limit, **filters)
        if results.notice:
            note(one_line(results.notice))
        if as_json:
            write_json({"results": list(results), "mode": results.mode, "notice": results.notice})
        elif results:
            write(matches(results))


def _why_nothing(client: Client, filters: dict[str, Any]) -> str:
    if any_given(filters) and client.list(limit=1, include_data=False):
        by_score = filters["min_score"] is not None or filters["max_score"] is not None
        return "No trajectory matches these filters." + by_score * " Runs that have no score never pass a score filter."
    return (
        f"The service at {client.url} has no trajectories yet. "
        "Call otel_traj.instrument() in your agent and run it, or try `otel-traj demo`."
    )
