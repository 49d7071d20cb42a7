"""`otel-traj prune`: retention by rules, and erasure."""

from datetime import timedelta
from typing import Any

import click

from otel_traj.client import Client
from otel_traj.settings import age_s
from otel_traj_collector.cli.options import any_given, filter_options, url_option, whole_id
from otel_traj_collector.display import counted
from otel_traj_collector.terminal import note, write, write_json

_RULES = "--older-than, --keep or --below-score"
_ERASURES = "--erase-id, --erase-conversation or --erase-user"


@click.command()
@click.option("--older-than", metavar="AGE", help="Rule: delete runs that began longer ago than this, such as 90d.")
@click.option("--keep", type=click.IntRange(0), metavar="COUNT", help="Rule: delete all but this many newest runs.")
@click.option(
    "--below-score", type=click.FloatRange(0, 1), metavar="SCORE", help="Rule: delete finished runs that scored less."
)
@click.option("--dry-run", is_flag=True, help="Count what the rules would delete, and delete nothing.")
@filter_options
@click.option("--erase-id", metavar="ID", multiple=True, help="Erase this run, by 8 or more digits. May be repeated.")
@click.option("--erase-conversation", metavar="ID", multiple=True, help="Erase this conversation. May be repeated.")
@click.option("--erase-user", metavar="ID", multiple=True, help="Erase every run of this user. May be repeated.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@url_option
def prune(
    older_than: str | None,
    keep: int | None,
    below_score: float | None,
    dry_run: bool,
    erase_id: tuple[str, ...],
    erase_conversation: tuple[str, ...],
    erase_user: tuple[str, ...],
    as_json: bool,
    url: str | None,
    **filters: Any,
) -> None:
    """Delete runs for good, by rules or by whose they are.

    Of the runs that match every filter, those that break any rule go. --keep counts among those that the other
    rules leave. Unscored and running runs never go for their score.

    The --erase options take no rule or filter, and also reach spans that are not assembled yet.
    """
    has_rule = any(rule is not None for rule in (older_than, keep, below_score))
    erasures: list[dict[str, Any]] = [{"ids": erase_id}] if erase_id else []
    erasures += [{"conversation_id": given} for given in erase_conversation]
    erasures += [{"user_id": given} for given in erase_user]
    if erasures and dry_run:
        raise click.ClickException("An erasure has no dry run. `otel-traj list --user-id ID` shows a user's runs.")
    if erasures and (has_rule or any_given(filters)):
        raise click.ClickException(f"An erasure takes everything. Give {_ERASURES} without rules or filters.")
    if not erasures and not has_rule:
        raise click.ClickException(f"Filters alone delete nothing. Give a rule ({_RULES}), or {_ERASURES}.")
    age = None if older_than is None else timedelta(seconds=age_s(older_than, "--older-than"))
    with Client(url) as client:
        if erasures:
            if erase_id:
                erasures[0] = {"ids": [whole_id(client, given, to_delete=True) for given in erase_id]}
            answers = [client.erase(**given) for given in erasures]
            result = {name: sum(answer[name] for answer in answers) for name in ("erased", "staged_traces")}
            runs, traces = counted(result["erased"], "run"), counted(result["staged_traces"], "trace")
            line = f"Erased {runs}, and staged spans in {traces}."
        else:
            result = client.prune(older_than=age, keep=keep, below_score=below_score, dry_run=dry_run, **filters)
            line = f"{'Would delete' if dry_run else 'Deleted'} {counted(result['pruned'], 'run')}."
    if as_json:
        write_json(result)
    else:
        write([line])
    if erasures and not any(result.values()):
        note("Nothing matched. Check the ids, and if the service has keys, give one of the runs' own organisation.")
