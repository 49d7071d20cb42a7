"""`otel-traj run`: capture a program without changing it."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from otel_traj.errors import SetupError

if TYPE_CHECKING:
    from otel_traj.pipeline import Conversion

_FORWARDED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")

# As in a shell.
_EXIT_CANNOT_START = 126
_EXIT_NOT_FOUND = 127


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="When COMMAND ends, add its trajectories to this file, one a line. Needs no service.",
)
@click.option(
    "--url",
    metavar="URL",
    help="The service's address.  [default: none with --output, else OTEL_TRAJ_URL, else OTEL_EXPORTER_OTLP_ENDPOINT, "
    "else http://127.0.0.1:6318]",
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(output: Path | None, url: str | None, command: tuple[str, ...]) -> None:
    """Run a program and capture its model calls, with no change to its code.

    For example: otel-traj run -- python app.py. Every Python process under COMMAND is captured, if otel-traj is
    installed for it. The exit status is COMMAND's.
    """
    from otel_traj.capture import settings
    from otel_traj.capture.export import spool
    from otel_traj.capture.export.destinations import choose_destination

    environment = dict(os.environ)
    if settings.is_switched_off():
        click.echo("Capture is off: see ENABLE_TRAJECTORY_CAPTURE and OTEL_SDK_DISABLED.", err=True)
        output = None
    else:
        folders = [settings.STARTUP_FOLDER, os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        if url or not output:
            # A bad address is refused here, and not in each process.
            choose_destination(url)
        if url:
            environment["OTEL_TRAJ_URL"] = url
            environment.pop(spool.ONLY_VARIABLE, None)
        elif output:
            environment[spool.ONLY_VARIABLE] = "true"
    try:
        if output:
            _exit_as(_run_to_file(command, environment, output))
        elif os.name == "posix":
            _exec(command, environment)
        else:
            _exit_as(_supervise(command, environment))
    except OSError as error:
        click.echo(f"Error: Cannot start {command[0]}: {error.strerror}. Check the command after `--`.", err=True)
        sys.exit(_EXIT_NOT_FOUND if isinstance(error, FileNotFoundError) else _EXIT_CANNOT_START)


def _exec(command: tuple[str, ...], environment: dict[str, str]) -> None:
    # Python ignores these for itself, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvpe(command[0], command, environment)


def _run_to_file(command: tuple[str, ...], environment: dict[str, str], output: Path) -> int:
    import msgspec

    from otel_traj import pipeline
    from otel_traj.capture.export import spool
    from otel_traj.capture.export.spool_redaction import settings_to_pass_on
    from otel_traj.span_processor import JsonlSink

    # A bad setting is refused before the program starts, not after it has run.
    conversion = pipeline.Conversion()
    sink = JsonlSink(output)
    folder = _spool_folder(sink.path)
    environment = environment | {spool.FOLDER_VARIABLE: str(folder), spool.REDACTION_VARIABLE: settings_to_pass_on()}
    try:
        status = _supervise(command, environment)
    except OSError:
        folder.rmdir()
        raise
    try:
        faults = _read_spool(folder, conversion)
        trajectories = list(conversion.trajectories())
        for trajectory in trajectories:
            sink.write(msgspec.to_builtins(trajectory))
    except OSError as error:
        fix = f"Get the trajectories with `otel-traj convert {folder}`."
        raise SetupError(f"Cannot write to {output}: {error.strerror}. {fix}") from None
    if faults:
        click.echo(f"{faults[0]} The spans are kept in {folder}.", err=True)
        return status
    shutil.rmtree(folder, ignore_errors=True)
    if not trajectories:
        click.echo(f"otel-traj saw no model call, so it added nothing to {output}.", err=True)
    return status


def _read_spool(folder: Path, conversion: "Conversion") -> list[str]:
    """Returns a message for each part that could not be read."""
    from otel_traj.formats.files.sources import Source
    from otel_traj.formats.importers import spool

    faults: list[str] = []
    for source in map(Source.of_file, sorted(folder.iterdir())):
        faults += [fault.message for fault in source.with_damage(spool.read(source))]
        conversion.add_observed(source.file_set.observations)
    return faults


def _spool_folder(output: Path) -> Path:
    """Beside the output if possible: it is on a real disk, and is found there if this process is killed."""
    with suppress(OSError):
        if output.is_file() and not output.is_symlink():
            return Path(tempfile.mkdtemp(prefix=f"{output.name}.spans-", dir=output.parent))
    return Path(tempfile.mkdtemp(prefix="otel-traj-spans-"))


def _supervise(command: tuple[str, ...], environment: dict[str, str]) -> int:
    process: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def forward(number: int, _frame: object) -> None:
        if process is None:
            early.append(number)
        elif signal.Signals(number).name not in _FROM_THE_KEYBOARD or not _is_in_foreground():
            process.send_signal(number)

    # The handlers stay, so that a second Ctrl-C does not cost the output.
    for name in _FORWARDED:
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, forward)
    process = subprocess.Popen(command, env=environment, close_fds=False)
    for number in early:
        process.send_signal(number)
    return process.wait()


def _is_in_foreground() -> bool:
    """Whether we are in the terminal's foreground group. If so, its Ctrl-C has reached the program as well."""
    if os.name != "posix":
        return True
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _exit_as(status: int) -> None:
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to remove.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)
