"""What commands share: the options that name a service and that filter runs, and ids that are given in part."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar, get_args

import click

from otel_traj.client import Client
from otel_traj.document import OutcomeType, Status
from otel_traj.document.failures import RunResult
from otel_traj.settings import DEFAULT_URL, seconds_with_unit
from otel_traj_collector.display import local_time
from otel_traj_collector.terminal import as_line, shortened

_Command = TypeVar("_Command", bound=Callable[..., Any])

_SCORE = click.FloatRange(0, 1)
# Whole ids need no lookup, so they work with a key that cannot read, and for a run that has yet to be assembled.
_ID_PREFIX = re.compile(r"trajectory-([0-9a-f-]{1,35})|([0-9a-f-]{1,36})")
_LEAST_DIGITS_TO_DELETE = 8


def together(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    """One decorator for all of `options`, which --help lists in this order."""

    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def any_given(filters: dict[str, Any]) -> bool:
    return any(value is not None for value in filters.values())


def why_no_runs(client: Client, filters: dict[str, Any]) -> str:
    if any_given(filters):
        return "No trajectory matches these filters."
    return f"The service at {client.url} has no trajectories yet. Try `otel-traj demo`."


def whole_id(client: Client, text: str, *, to_delete: bool = False) -> str:
    """The one id that begins with `text`, or `text` itself if none does. Raises if several do.

    A short prefix may be a slip, and one that a deleted run had may mean that run, so neither deletes anything.
    """
    if not (prefix := _ID_PREFIX.fullmatch(text)) or not (found := client.match_ids(text))["matches"]:
        return text
    matches = found["matches"]
    if len(matches) > 1:
        problem = f"{'More than ' * found['more']}{len(matches)} ids begin with {text}. Give more of one:"
    elif not to_delete or matches[0]["id"] == text:
        return str(matches[0]["id"])
    elif found["deleted"]:
        problem = f"The id of a deleted run began with {text} too. Give the whole id if you mean this one:"
    elif len(prefix[1] or prefix[2]) < _LEAST_DIGITS_TO_DELETE:
        problem = f"To delete a run, give at least {_LEAST_DIGITS_TO_DELETE} digits of its id. {text} begins this one:"
    else:
        return str(matches[0]["id"])
    rows = (
        [as_line(run["id"]), local_time(run["created_at"]), shortened(as_line(run["task"] or ""), 50)]
        for run in matches
    )
    raise click.ClickException("\n  ".join([problem, *("  ".join(row).rstrip() for row in rows)]))


def _moment(_context: click.Context, _option: click.Parameter, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if (age_s := seconds_with_unit(text)) is not None:
            return datetime.now(UTC) - timedelta(seconds=age_s)
        # Lists show local times, so a time copied from one is local too.
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter("give a time such as 2026-01-31T09:00, or an age such as 30m, 2h or 7d.") from None


def _attributes(_context: click.Context, _option: click.Parameter, texts: list[str]) -> dict[str, list[str]] | None:
    values: dict[str, list[str]] = {}
    for name, equals, value in (text.partition("=") for text in texts):
        if not (name and equals):
            raise click.BadParameter("write it as NAME=VALUE, such as plan=pro.")
        values.setdefault(name, []).append(value)
    return values or None


attribute_option = click.option(
    "--attribute",
    "attributes",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_attributes,
    help="Only runs whose attribute has this value. May be repeated.",
)

url_option = click.option(
    "--url", metavar="URL", help=f"The service's address.  [default: OTEL_TRAJ_URL, else {DEFAULT_URL}]"
)

state_tools_option = click.option(
    "--state-tools",
    metavar="NAMES",
    envvar="OTEL_TRAJ_STATE_TOOLS",
    help="Tools that change state, or with ! that don't: 'book_*,!save_note'. Others are inferred.",
)

since_option = click.option(
    "--since",
    metavar="TIME",
    callback=_moment,
    help="Only runs from this time on: 2026-01-31T09:00 (local, unless it has a zone), or an age such as 2h or 7d.",
)


def filters_with(model_flag: str) -> Callable[[_Command], _Command]:
    """Each is passed on under the name of the client's filter. A command may need --model for a model to ask."""
    return together(
        click.option("--agent-id", "--agent", "agent_id", metavar="ID", help="Only this agent's runs."),
        click.option("--min-score", type=_SCORE, metavar="SCORE", help="Only runs that scored at least this."),
        click.option("--max-score", type=_SCORE, metavar="SCORE", help="Only runs that scored at most this."),
        click.option(
            "--result",
            type=click.Choice(get_args(RunResult)),
            help="A run has failed if it scored under 0.5, or has no score and the status failed.",
        ),
        click.option("--status", type=click.Choice(get_args(Status)), help="Only runs with this status."),
        click.option("--outcome", type=click.Choice(get_args(OutcomeType)), help="Only runs that ended this way."),
        click.option("--tool", metavar="NAME", help="Only runs that called this tool."),
        click.option("--failed-tool", metavar="NAME", help="Only runs in which a call of this tool failed."),
        click.option(model_flag, "model", metavar="NAME", help="Only runs that used this model."),
        click.option("--tag", metavar="TAG", help="Only runs with this tag."),
        click.option("--group", metavar="NAME", help="Only this group's runs."),
        click.option("--conversation-id", metavar="ID", help="Only this conversation's runs."),
        click.option("--user-id", metavar="ID", help="Only this user's runs."),
        attribute_option,
        click.option(
            "--system-prompt", metavar="HASH", help="Only this prompt's runs: see `stats --by system-prompt`."
        ),
        since_option,
        click.option("--until", metavar="TIME", callback=_moment, help="Only runs from before this time."),
    )


filter_options = filters_with(model_flag="--model")
