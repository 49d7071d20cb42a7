"""`simulate`: recorded steps, asked again of another model or with another prompt."""

import math
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click
import msgspec
from click.decorators import FC

from otel_traj import jsontext, settings
from otel_traj.client import Client
from otel_traj.client.requests import Json
from otel_traj.document import ToolDefinition, Trajectory
from otel_traj.errors import InvalidInputError, SetupError
from otel_traj.providers.openai_chat import read_tools
from otel_traj_collector.cli.importing import runs_in
from otel_traj_collector.cli.options import any_given, filters_with, state_tools_option, url_option, whole_id
from otel_traj_collector.settings.options import require_server
from otel_traj_collector.terminal import note, one_line, section, write, write_json

if TYPE_CHECKING:
    from otel_traj.llm.endpoint import Endpoint

_URL_VARIABLE, _KEY_VARIABLE = "OTEL_TRAJ_SIMULATE_BASE_URL", "OTEL_TRAJ_SIMULATE_API_KEY"
_NO_ENDPOINT = (
    "Name the endpoint that may be sent these runs, with --base-url or OPENAI_BASE_URL: "
    "such as http://127.0.0.1:8000/v1, or https://api.openai.com/v1. --dry-run needs none."
)
# How many runs of a group, or of an agent without groups, are read for their recorded results.
_MAX_GROUP_RUNS, _MAX_AGENT_RUNS = 100, 1000
_OWN_FIELDS = ("model", "messages", "tools", "stream", "n", "self")
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _text(_context: click.Context, _option: click.Parameter, path: Path | None) -> str | None:
    try:
        text = path.read_text(encoding="utf-8-sig") if path else None
    except (OSError, UnicodeError):
        raise click.BadParameter("give a text file in UTF-8.") from None
    if text is not None and not text.strip():
        raise click.BadParameter("the file is empty.")
    return text


def _tools(context: click.Context, option: click.Parameter, path: Path | None) -> list[ToolDefinition] | None:
    if (text := _text(context, option, path)) is None:
        return None
    tools = read_tools(jsontext.parsed(text))
    if not tools or any(tool.type != "function" or tool.name == "function" for tool in tools):
        raise click.BadParameter("give a JSON list of functions, as in the `tools` of Chat Completions.")
    return tools


def _start(_context: click.Context, _option: click.Parameter, text: str) -> int | Literal["deciding"]:
    if text == "deciding":
        return "deciding"
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise click.BadParameter("give a step's number, from 1, or the word deciding.")
    return int(text)


def _settings(_context: click.Context, _option: click.Parameter, texts: list[str]) -> dict[str, Any]:
    values = {}
    for name, equals, value in (text.partition("=") for text in texts):
        if not (name and equals) or name in _OWN_FIELDS:
            raise click.BadParameter("write a setting as NAME=VALUE, such as temperature=0.")
        try:
            values[name] = jsontext.loads(value)
        except ValueError:
            values[name] = value
    return values


def _dollars(text: str) -> float:
    try:
        amount = float(text.strip().removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise click.BadParameter(f"{text!r} is no amount of dollars, such as 2.50.")
    return amount


def _price(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    read, comma, written = text.partition(",")
    if not comma:
        raise click.BadParameter("write it as INPUT,OUTPUT, such as 0.15,0.60.")
    return _dollars(read), _dollars(written)


def _count_option(*names: str, default: int, help: str, low: int = 1, high: int = 10**9) -> Callable[[FC], FC]:
    return click.option(
        *names, type=click.IntRange(low, high), default=default, metavar="N", help=f"{help}  [default: {default}]"
    )


@click.command()
@click.argument("named", metavar="[RUN]...", nargs=-1)
@click.option("--model", "name", required=True, metavar="NAME", help="The model to ask.")
@click.option(
    "--base-url",
    "--endpoint",
    metavar="URL",
    help=f"Its OpenAI-compatible endpoint.  [default: {_URL_VARIABLE}, else OPENAI_BASE_URL]",
)
@click.option("--system-file", "system", type=_FILE, callback=_text, help="Send this text as the system prompt.")
@click.option("--tools-file", "tools", type=_FILE, callback=_tools, help="Offer the tools in this JSON list.")
@click.option(
    "--set",
    "fields",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_settings,
    help="A field of each request, such as temperature=0. null drops a recorded one. May be repeated.",
)
@click.option(
    "--from-step",
    "start",
    default="1",
    metavar="N|deciding",
    callback=_start,
    help="Begin at this step, or at the one that decided each failed run.",
)
@_count_option("--tries", default=1, high=1000, help="Tries of each run.")
@click.option("--dry-run", is_flag=True, help="Send nothing, and give the calls and the cost to expect.")
@_count_option("--max-calls", default=2000, low=0, help="Stop after this many calls.")
@click.option("--max-cost", type=_dollars, default="5", metavar="USD", help="Stop before this cost.  [default: 5]")
@click.option("--price", metavar="INPUT,OUTPUT", callback=_price, help="Dollars a million tokens, if not as listed.")
@click.option(
    "--replies",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save replies here, for seven days.  [default: ~/.local/state/otel-traj/simulate.sqlite, until the end]",
)
@click.option("--fresh", is_flag=True, help="Ask again where a reply is saved.")
@_count_option("--concurrency", default=1, high=64, help="Calls at once.")
@click.option("--timeout", default="5m", metavar="TIME", help="For one call.  [default: 5m]")
@click.option("--allow-inexact", is_flag=True, help="Also take runs with cut or reconstructed prompts.")
@state_tools_option
@_count_option("-n", "--limit", default=1000, help="The most runs to take.")
@filters_with(model_flag="--recorded-model")
@click.option("--json", "as_json", is_flag=True, help="Print every run and try, as JSON.")
@url_option
def simulate(
    named: tuple[str, ...],
    name: str,
    base_url: str | None,
    system: str | None,
    tools: list[ToolDefinition] | None,
    fields: dict[str, Any],
    start: int | Literal["deciding"],
    tries: int,
    dry_run: bool,
    max_calls: int,
    max_cost: float,
    price: tuple[float, float] | None,
    replies: Path | None,
    fresh: bool,
    concurrency: int,
    timeout: str,
    allow_inexact: bool,
    state_tools: str | None,
    limit: int,
    as_json: bool,
    url: str | None,
    **filters: Any,
) -> None:
    """Try another model or prompt on recorded runs.

    The model is asked each run's steps again. Recordings of the task answer its tool calls, so no tool runs, and none
    of your code. A try has the same effects as the run, has different ones, or leaves the recording.

    The runs are those that match the filters, or each RUN: an id, or a file that `convert` reads. They go only to the
    endpoint that you name. Its key is OTEL_TRAJ_SIMULATE_API_KEY, or for OpenAI's variable or address OPENAI_API_KEY.
    After a stop, which has the exit status 1, the same command goes on from the saved replies.
    """
    require_server()
    from otel_traj.learning import StateTools
    from otel_traj.llm.chat import ChatModel, Wording
    from otel_traj.simulation import report
    from otel_traj.simulation.asking import Asker, Target, saved_replies
    from otel_traj.simulation.cases import Change, cases_of
    from otel_traj_collector.terminal import simulation as shown

    if named and any_given(filters):
        raise click.UsageError("Give either ids and files, or filters.")
    timeout_s, changing = settings.duration_s(timeout, "--timeout"), StateTools.parse(state_tools or "")
    if (endpoint := _endpoint(base_url)) is None and not dry_run:
        raise SetupError(_NO_ENDPOINT)
    target = Target(name, endpoint.url.rstrip("/") if endpoint else None, price)
    chosen, others = _runs(named, filters, limit, url)
    change = Change(name, system, tools, fields, start)
    cases, skipped = cases_of(chosen, others, change, changing, allow_inexact=allow_inexact)
    if not cases:
        raise InvalidInputError(f"No run can be simulated. {'; '.join(shown.reasons(skipped))}.")

    with saved_replies(replies or settings.state_folder() / "simulate.sqlite") as saved:
        expected = report.estimate(cases, tries, Asker(target, None, saved, fresh=fresh))
        plan = list(shown.estimate(expected, target, max_calls, max_cost))
        if dry_run or endpoint is None:
            if as_json:
                write_json(msgspec.to_builtins(expected) | {"model": name, "notice": report.NOTICE, "skipped": skipped})
            else:
                write([*plan, *shown.left_out(cases, skipped), "Nothing was sent."])
            return
        note("\n".join(plan))
        advice = "If it refuses a recorded setting, drop that with --set NAME=null."
        wording = Wording("The model", "--model", "--base-url", _KEY_VARIABLE, "--timeout", bad_request=advice)
        model = ChatModel(endpoint, name, timeout_s=timeout_s, wording=wording, retries=0)
        endpoint.prepare()
        asker = Asker(target, model, saved, max_calls=max_calls, max_cost_usd=max_cost, fresh=fresh)
        bar: Any = click.progressbar(length=len(cases) * tries, file=sys.stderr, hidden=not sys.stderr.isatty())
        with bar, _stopping_on_interrupt(asker.stop):
            found = report.run_tries(cases, tries, asker, concurrency, lambda: bar.update(1))
        if not (replies or asker.may_resume):
            asker.delete_replies()
    summed = report.report(cases, found, skipped, asker)
    if as_json:
        write_json(summed)
    else:
        write([*shown.runs(summed), *shown.totals(summed), *shown.left_out(cases, skipped), "", *shown.notice()])
    if summed.stopped:
        again = "Run it again without --fresh" if fresh else "Run the same command again"
        raise click.ClickException(one_line(f"Stopped early. {summed.stopped} {again} to go on from here."))
    if not summed.tasks:
        raise click.ClickException(one_line(f"Every try failed. {found[0][0].detail}"))
    if asker.may_resume:
        note("Some tries failed at the endpoint. The replies stay saved, so the same command asks only those again.")


@contextmanager
def _stopping_on_interrupt(stop: Callable[[str], object]) -> Iterator[None]:
    """Makes the first Ctrl-C stop the simulation gently, so that the replies which are paid for still arrive."""

    def interrupted(*_: object) -> None:
        stop("It was interrupted.")
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        note("\nWaiting for the calls under way. Ctrl-C again gives them up.")

    previous = signal.signal(signal.SIGINT, interrupted)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def _endpoint(given: str | None) -> "Endpoint | None":
    """The endpoint that the user named, if any. A key that was set for one address is never sent to another."""
    from otel_traj.llm.endpoint import Endpoint, key_for, url_for

    ours = settings.text(_URL_VARIABLE)
    if not (url := (given or "").strip() or ours or settings.text("OPENAI_BASE_URL")):
        return None
    if not settings.is_http_url(url):
        raise SetupError(f"--base-url, {_URL_VARIABLE} or OPENAI_BASE_URL must look like http://127.0.0.1:8000/v1.")
    own_url = None if url.rstrip("/") == url_for(None).rstrip("/") else url
    key = key_for(own_url, settings.text(_KEY_VARIABLE) if ours.rstrip("/") in ("", url.rstrip("/")) else None)
    return Endpoint(
        own_url, key and settings.key(key, f"{_KEY_VARIABLE}, else OPENAI_API_KEY,"), follow_redirects=False
    )


def _runs(
    named: tuple[str, ...], filters: dict[str, Any], limit: int, url: str | None
) -> tuple[list[Trajectory], list[Trajectory]]:
    """The runs to simulate, and others that may be tries of their tasks."""
    # No id has a dot or a slash, so a mistyped path is reported as one.
    paths = [text for text in named if Path(text).exists() or not text.replace("-", "").isalnum()]
    chosen = runs_in([Path(text) for text in paths]) if paths else []
    others = list(chosen)
    if (ids := [text for text in named if text not in paths]) or not named:
        with Client(url) as client:
            given = (client.get(whole_id(client, text)) for text in ids) if ids else client.iterate(**filters)
            records = list(islice(given, limit + 1))
            chosen += msgspec.convert(records, list[Trajectory])
            if ids or any_given(filters) or len(records) > limit:
                others += msgspec.convert(list(_other_tries(client, records[:limit])), list[Trajectory])
            if not chosen:
                raise InvalidInputError(f"No run at {client.url} matches. `otel-traj list` shows what there is.")
    chosen = list({run.id: run for run in chosen}.values())
    if len(chosen) > limit:
        note(f"Only the first {limit:,} runs are taken. --limit changes that.")
    return chosen[:limit], others


def _other_tries(client: Client, records: list[Json]) -> Iterator[Json]:
    groups = ((record["agent_id"], section(record, "metadata").get("group")) for record in records)
    for agent_id, group in dict.fromkeys((agent, name if isinstance(name, str) else None) for agent, name in groups):
        yield from islice(client.iterate(agent_id=agent_id, group=group), _MAX_GROUP_RUNS if group else _MAX_AGENT_RUNS)
