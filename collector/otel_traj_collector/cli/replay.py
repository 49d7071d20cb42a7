"""`otel-traj replay`: run a program against a recorded run."""

import json
import os
import re
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otel_traj.errors import ReplayError
from otel_traj_collector.cli.run import exit_as, proxied, supervise, to_file, turn_capture_on

if TYPE_CHECKING:
    from otel_traj.replay.recording import Recording
    from otel_traj.replay.replayer import Live

# A difference ends with advice that names arguments of `otel_traj.replay`. They are rewritten as our options.
_ARGUMENT = re.compile(
    r'(ignore|allow|run_tools)=\["([^"\n]*)"\](?=(?:, or live_tools=True)?\.\Z)|live_tools=True(?=\.\Z)'
)
_OPTIONS = {"ignore": "--ignore", "allow": "--allow", "run_tools": "--run-tool"}
_NO_CALL = (
    "otel-traj saw no model call. It sees a Python that has otel-traj installed, and any program that takes its "
    "address from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL. If Python starts that, add --proxy."
)
_SEVERAL_RUNS = (
    "The file holds {} runs, and all must be made. `run --output` adds to a file, so delete it before you record again."
)


def _read_live(_: click.Context, __: click.Parameter, value: str | None) -> "Live":
    if value is None or value.isdecimal():
        return None if value is None else int(value)
    if value != "difference":
        raise click.BadParameter("Give the number of a turn, or the word difference.")
    return "difference"


@click.command()
@click.argument("run")
@click.option("--proxy", is_flag=True, help="Point every process's base URLs at a local proxy, as `run --proxy` does.")
@click.option(
    "--live",
    metavar="N|difference",
    callback=_read_live,
    help="Ask the real model from turn N on, or from the first request that differs, and store the run as a fork.",
)
@click.option("--run-tools", is_flag=True, help="Run the @tool functions. By default the record answers for them.")
@click.option("--run-tool", metavar="NAME", multiple=True, help="Run this @tool function. Repeat it for more.")
@click.option("--live-tools", is_flag=True, help="Run the @tool functions once the replay is live.")
@click.option(
    "--ignore",
    metavar="WHAT",
    multiple=True,
    help="What may differ: model, system, tools, times, ids, settings, or a setting's name. Repeat it for more.",
)
@click.option(
    "--allow", metavar="PATH", multiple=True, help="Send requests whose path ends so, such as /embeddings, for real."
)
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="With --live, add the fork to this file. Needs no service.",
)
@click.option("--url", metavar="URL", help="The service's address, for an id and for a fork.  [default: as for `run`]")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def replay(
    run: str,
    proxy: bool,
    live: "Live",
    run_tools: bool,
    run_tool: tuple[str, ...],
    live_tools: bool,
    ignore: tuple[str, ...],
    allow: tuple[str, ...],
    output: Path | None,
    url: str | None,
    command: tuple[str, ...],
) -> None:
    """Run a program with its model calls answered from a record.

    For example: otel-traj replay runs.jsonl -- python app.py. RUN is a file of trajectories, an id, or an id's first
    few digits. No model is asked, and no key is needed. Tools other than @tool functions do run. If a request differs
    or the program stops early, the cause goes to standard error and the exit status is not 0. Else it is COMMAND's.
    """
    from otel_traj.capture.command import OWN_ADDRESSES_VARIABLE
    from otel_traj.replay import remote
    from otel_traj.replay.block import ReplayBlock
    from otel_traj.replay.replayer import Replayer

    if live is None and (output or live_tools):
        raise click.UsageError(f"{'--output' if output else '--live-tools'} is for a fork. Add --live.")
    recording = load_recording(run, url)
    replayer, tools = Replayer(recording, live=live, ignore=ignore, allow=allow), run_tools or run_tool
    agent, *others = {record.agent_id for record in recording.records}
    turn_capture_on(output, url, None if others or agent.startswith("unknown") else agent, None)
    with to_file(output) if output else nullcontext():
        try:
            with ExitStack() as stack:
                stack.enter_context(ReplayBlock(replayer, tools, live_tools))
                # The proxy runs even without --proxy, or a program that has no hooks would reach its model.
                variables = stack.enter_context(proxied(command, replayer))
                if not proxy:
                    own = {name: [ours, os.environ.get(name)] for name, ours in variables.items()}
                    variables[OWN_ADDRESSES_VARIABLE] = json.dumps(own)
                status = supervise(
                    command, variables | stack.enter_context(remote.serving(replayer, tools, live_tools))
                )
        except ReplayError as error:
            click.echo(f"otel-traj replay: {_ARGUMENT.sub(_as_option, str(error))}", err=True)
            if not replayer.replayed_count and not replayer.differences:
                click.echo(_NO_CALL, err=True)
            elif len(recording.records) > 1 and not (replayer.differences or status):
                click.echo(_SEVERAL_RUNS.format(len(recording.records)), err=True)
            # A program that failed for a reason of its own, or was interrupted, keeps its status.
            status = 1 if replayer.differences and status > 0 else status or 1
    if live is not None and not replayer.is_live and not status:
        click.echo("Every call was answered from the record, so no fork was stored.", err=True)
    exit_as(status)


def load_recording(run: str, url: str | None) -> "Recording":
    from otel_traj.client import Client
    from otel_traj.replay.recording import Recording
    from otel_traj_collector.cli.options import whole_id

    if Path(run).exists() or not re.fullmatch(r"(?:trajectory-)?[0-9a-f-]+", run):
        return Recording.load(run, url=url)
    with Client(url) as client:
        return Recording.load(client.get(whole_id(client, run)))


def _as_option(argument: re.Match[str]) -> str:
    return f"{_OPTIONS[argument[1]]} {argument[2]}" if argument[1] else "--live-tools"
