"""`failures`: the ways in which runs fail, with the step that decided each."""

from collections.abc import Iterator
from typing import Any

import click

from otel_traj.client import Client
from otel_traj.client.requests import Json
from otel_traj_collector import display
from otel_traj_collector.cli.options import filter_options, state_tools_option, url_option, why_no_runs
from otel_traj_collector.terminal import as_line, bold, dim, note, one_line, write, write_json
from otel_traj_collector.terminal import failures as shown

_TIMEOUT_S = 600


@click.command()
@click.option(
    "-n", "--limit", type=click.IntRange(1), default=10, show_default=True, metavar="N", help="Modes or tasks to show."
)
@click.option(
    "--runs", type=click.IntRange(1), default=3, show_default=True, metavar="N", help="Runs to show of each mode."
)
@click.option("--tasks", is_flag=True, help="Show the table of tasks, worst first.")
@state_tools_option
@click.option("--sample", type=click.IntRange(1), metavar="N", help="About how many runs to read.  [default: 10000]")
@click.option("--explain", is_flag=True, help="Have the judge name a cause for each unexplained run.")
@filter_options
@click.option("--json", "as_json", is_flag=True, help="Print every mode, run and task, as JSON.")
@url_option
def failures(
    limit: int,
    runs: int,
    tasks: bool,
    state_tools: str | None,
    sample: int | None,
    explain: bool,
    as_json: bool,
    url: str | None,
    **filters: Any,
) -> None:
    """Say why runs fail, and at which step.

    Each failed run is compared with successes of the same task, and searched for errors, loops and limits. It goes in
    at most one mode. This needs no LLM.
    """
    with Client(url, timeout_s=_TIMEOUT_S) as client:
        if explain:
            client.explain_failures(state_tools=state_tools, sample=sample, **filters)
        found = client.failures(state_tools=state_tools, sample=sample, **filters)
    if as_json:
        write_json(found)
    elif found["runs"]:
        write(_report(found, limit, runs, tasks))
    else:
        note(why_no_runs(client, filters))


def _report(found: Json, limit: int, runs: int, with_tasks: bool) -> Iterator[str]:
    yield shown.headline(found)
    if found["notice"]:
        yield one_line(f"{found['notice']} Raise --sample to read more.")
    if not found["failed"]:
        yield dim("A run has failed if its score is under 0.5, or it has no score and its status is failed.")
    if not with_tasks:
        yield from shown.modes(found["modes"][:limit], runs)
        yield from _more(found["modes"], limit)
        yield from _unexplained(found, runs)
    if found["tasks"]:
        yield from ("", shown.task_summary(found))
        if with_tasks:
            yield from ("", *shown.tasks(found["tasks"][:limit]), *_more(found["tasks"], limit))
        else:
            yield dim("--tasks lists them. pass^k is the chance that k tries of a task all pass.")
    if found["state_tools"] and not with_tasks:
        yield dim(f"Taken to change state: {as_line(found['state_tools'])}. --state-tools corrects that.")


def _more(rows: list[Json], limit: int) -> Iterator[str]:
    if len(rows) > limit:
        yield from ("", dim(f"… and {len(rows) - limit:,} more. Raise --limit to see them."))


def _unexplained(found: Json, runs: int) -> Iterator[str]:
    if not found["unexplained"]:
        return
    yield from ("", bold(f"{found['unexplained']:,} unexplained"))
    yield from (f"  {as_line(run_id)}" for run_id in found["unexplained_runs"][:runs])
    if not (judge := found["judge"]):
        yield dim("  More tries of their tasks may explain them, and so may a judge: see `otel-traj serve --help`.")
        return
    if judge["pending"]:
        yield f"  The judge is working on {display.counted(judge['pending'], 'run')}. Run this again for its answers."
    if judge["error"]:
        yield f"  {one_line(judge['error'])}"
    if judge["unasked"]:
        yield dim(f"  --explain asks the judge about {display.counted(judge['unasked'], 'run')}.")
