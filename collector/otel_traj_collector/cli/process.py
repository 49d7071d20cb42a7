"""`process` and `rank`: summarise, judge and embed runs now, check the judge, and have it compare a group."""

from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import click

from otel_traj.client import Client
from otel_traj.client.requests import Json
from otel_traj.errors import NotFoundError
from otel_traj_collector.cli import agreement
from otel_traj_collector.cli.options import any_given, filter_options, url_option, whole_id
from otel_traj_collector.terminal import note, one_line, write, write_json

_AT_ONCE = 4


@click.command()
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--failed", is_flag=True, help="The runs whose processing failed.")
@click.option("--unjudged", is_flag=True, help="The runs that have no score from the judge.")
@click.option("--all", "everything", is_flag=True, help="Every run, also those that were judged before.")
@click.option("--agreement", "check", is_flag=True, help="Report how the judge's scores agree with known rewards.")
@filter_options
@click.option("--json", "as_json", is_flag=True, help="Print the records, or the report, as JSON.")
@url_option
def process(
    ids: tuple[str, ...],
    failed: bool,
    unjudged: bool,
    everything: bool,
    check: bool,
    as_json: bool,
    url: str | None,
    **filters: Any,
) -> None:
    """Summarise, judge and embed trajectories now.

    Name the runs by id, or choose them with the options. Sampling does not apply here, but the daily cap does.
    The exit status is 1 if a run failed. With --agreement, filters alone only choose what is reported on.
    """
    filtered = any_given(filters)
    if ids and (failed or unjudged or everything or filtered or check):
        raise click.ClickException("Give either ids, or options that choose runs.")
    chosen = bool(ids or failed or unjudged or everything or (filtered and not check))
    if not chosen and not check:
        raise click.ClickException("Say what to process: ids, --failed, --unjudged, --all or a filter like --agent-id.")
    records: list[Json] = []
    # The service bounds the wait for its judge.
    with Client(url, timeout_s=None) as client:
        if chosen:
            wanted = list(dict.fromkeys(whole_id(client, given) for given in ids))
            wanted = wanted or _matching(client, failed, unjudged, filters)
            for record in _processed(client, wanted, named=bool(ids)):
                records.append(record if as_json and not check else record | {"data": None})
                if not as_json:
                    write([f"{record['id']}  {_result(record)}"])
            note(_tally(records))
        report = agreement.measure(client, filters) if check else None
    if as_json:
        write_json(report or records)
    elif report:
        write(agreement.lines(report))
    if any(record["processing"]["state"] == "failed" for record in records):
        raise click.exceptions.Exit(1)


def _matching(client: Client, failed: bool, unjudged: bool, filters: dict[str, Any]) -> list[str]:
    return [
        record["id"]
        for record in client.iterate(page_size=1000, include_data=False, **filters)
        if not (failed or unjudged)
        or (failed and record["processing"]["state"] == "failed")
        or (unjudged and record["judge_score"] is None)
    ]


def _processed(client: Client, ids: list[str], *, named: bool) -> Iterator[Json]:
    pool, asked = ThreadPoolExecutor(_AT_ONCE), deque[Future[Json]]()
    try:
        for at in range(len(ids)):
            asked.extend(pool.submit(client.process, later) for later in ids[at + len(asked) : at + _AT_ONCE])
            try:
                yield asked.popleft().result()
            except NotFoundError:
                if named:  # Otherwise it was deleted since it was listed.
                    raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _result(record: Json) -> str:
    processing = record["processing"]
    judge = processing.get("judge", {})
    remark = processing["error"] or judge.get("reason") or ""
    score = f"judged {record['judge_score']:.2f}" if judge.get("state") == "done" else ""
    return "  ".join(filter(None, [processing["state"], score, one_line(remark)]))


def _tally(records: list[Json]) -> str:
    if not records:
        return "No trajectory matches, so nothing was processed."
    states = Counter(record["processing"]["state"] for record in records)
    tally = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
    if any("judge" in record["processing"] for record in records):
        return f"{tally}."
    return f"{tally}. None was judged: that takes a finished run, and a service with --judge-model."


@click.command()
@click.argument("names", metavar="[GROUP | ID...]", nargs=-1)
@click.option("--group", metavar="NAME", help="The same as GROUP.")
@click.option("--agent-id", "--agent", "agent_id", metavar="ID", help="Only this agent's runs of the group.")
@click.option("--json", "as_json", is_flag=True, help="Print the ranking as JSON.")
@url_option
def rank(names: tuple[str, ...], group: str | None, agent_id: str | None, as_json: bool, url: str | None) -> None:
    """Score runs of one task against each other.

    The service's judge compares the runs of GROUP, or those with these ids, in one call. Each gets a rank_score.
    """
    if bool(names) == (group is not None):
        raise click.ClickException("Name either a group, or the ids of two or more runs.")
    if len(names) == 1 and not names[0].startswith("trajectory-"):
        group, names = names[0], ()
    # The service bounds the wait for its judge.
    with Client(url, timeout_s=None) as client:
        ranking = client.rank(group, ids=[whole_id(client, name) for name in names] or None, agent_id=agent_id)
    if as_json:
        write_json(ranking)
        return
    write(f"{run['rank_score']:.2f}  {run['id']}  {one_line(run['reasoning'])}" for run in ranking["results"])
    for run in ranking["unranked"]:
        note(f"{run['id']} was left out. {run['reason']}")
    cost = "" if ranking["cost_usd"] is None else f" for ${ranking['cost_usd']:.4f}"
    note(one_line(f"Compared by {ranking['model']}{cost}."))
