"""`list`, `conversations`, `show` and `search`: read what a service has stored."""

from contextlib import suppress
from itertools import islice
from typing import Any

import click

from otel_traj.client import Client
from otel_traj.errors import InvalidInputError, NotFoundError
from otel_traj_collector.cli.options import any_given, filter_options, url_option, whole_id
from otel_traj_collector.terminal import (
    listing,
    note,
    one_line,
    write,
    write_json,
)
from otel_traj_collector.terminal.transcript import chat, transcript

_PAGE_SIZE = 100
_INFERRED = "conversation-"


@click.command("list")
@click.option("-n", "--limit", type=click.IntRange(1), default=20, show_default=True, metavar="N", help="How many.")
@click.option("--after", metavar="ID", help="Go on after this trajectory.")
@filter_options
@click.option("--json", "as_json", is_flag=True, help="Print the whole records, as a JSON array.")
@url_option
def list_trajectories(limit: int, after: str | None, as_json: bool, url: str | None, **filters: Any) -> None:
    """List trajectories, newest first."""
    with Client(url) as client:
        after = after and whole_id(client, after)
        # One more than the limit tells whether the list goes on.
        found = client.iterate(
            page_size=min(limit + 1, _PAGE_SIZE), after=after, include_data=as_json or None, **filters
        )
        records = list(islice(found, limit))
        if as_json:
            write_json(records)
        elif not records:
            note("No older trajectory matches." if after else _why_nothing(client, filters))
        else:
            write(listing.trajectories(records))
            if next(found, None):
                note(f"There are more. Raise --limit, or add --after {records[-1]['id']}")


@click.command()
@click.argument("trajectory_id", metavar="ID")
@click.option("--full", is_flag=True, help="Don't fold long text.")
@click.option("--json", "as_json", is_flag=True, help="Print the whole record as JSON.")
@url_option
def show(trajectory_id: str, full: bool, as_json: bool, url: str | None) -> None:
    """Print one trajectory or conversation as a transcript.

    ID is an id from `list`, `search` or `conversations`, or its first few digits.
    """
    with Client(url) as client:
        try:
            record, as_lines = client.get(whole_id(client, trajectory_id)), transcript
        except (NotFoundError, InvalidInputError):
            if not (record := _conversation(client, trajectory_id)):
                raise
            as_lines = chat
    if as_json:
        write_json(record)
    else:
        write(as_lines(record, full=full))


def _conversation(client: Client, given: str) -> dict[str, Any]:
    """The conversation with all its runs. Empty if there is none."""
    with suppress(NotFoundError, InvalidInputError):
        try:
            found = client.conversation(given)
        except NotFoundError:
            if not given.startswith(_INFERRED):
                raise
            first_run = whole_id(client, given.replace(_INFERRED, "trajectory-", 1))
            found = client.conversation(first_run.replace("trajectory-", _INFERRED, 1))
        while len(runs := found["runs"]) < found["run_count"] and (
            more := client.conversation(found["id"], offset=len(runs))["runs"]
        ):
            runs += more
        return found
    return {}


@click.command()
@click.option(
    "-n", "--limit", type=click.IntRange(1, 1000), default=20, show_default=True, metavar="N", help="How many."
)
@click.option("--after", metavar="ID", help="Go on after the conversation whose last run this is.")
@filter_options
@click.option("--json", "as_json", is_flag=True, help="Print their totals, as a JSON array.")
@url_option
def conversations(limit: int, after: str | None, as_json: bool, url: str | None, **filters: Any) -> None:
    """List conversations that have a matching run, most recent first."""
    with Client(url) as client:
        found = client.conversations(limit=limit, after=after and whole_id(client, after), **filters)
    if as_json:
        write_json(found)
    elif not found:
        note("No conversation matches. A run is in one when it continues an earlier run, or has a conversation_id.")
    else:
        write(listing.conversations(found))
        if len(found) == limit:
            note(f"There may be more. Raise --limit, or add --after {found[-1]['last_run_id']}")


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

    A run whose id or run id is QUERY comes first.
    A service that has no embedding model matches words instead, and the command says so.
    """
    if bool(words) == (like is not None):
        raise click.UsageError("Give either a QUERY or --like ID.")
    with Client(url) as client:
        if like is None:
            results = client.search(" ".join(words), limit=limit, include_data=as_json or None, **filters)
        else:
            results = client.similar(whole_id(client, like), limit=limit, include_data=as_json or None, **filters)
        if results.notice:
            note(one_line(results.notice))
        if as_json:
            write_json({"results": list(results), "mode": results.mode, "notice": results.notice})
        elif results:
            write(listing.matches(results))


def _why_nothing(client: Client, filters: dict[str, Any]) -> str:
    if any_given(filters) and client.list(limit=1, include_data=False):
        by_score = filters["min_score"] is not None or filters["max_score"] is not None
        return "No trajectory matches these filters." + by_score * " Runs that have no score never pass a score filter."
    return (
        f"The service at {client.url} has no trajectories yet. "
        "Call otel_traj.instrument() in your agent and run it, or try `otel-traj demo`."
    )
