"""`otel-traj run`: capture a program without changing it."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, Self

import click

from otel_traj.errors import SetupError

if TYPE_CHECKING:
    from otel_traj.capture.scope import End
    from otel_traj.pipeline import Conversion
    from otel_traj.replay.replayer import Replayer

_FORWARDED = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")
_CANCELLING = ("SIGHUP", "SIGINT", "SIGTERM")
# Above those that a shell script names, and below any system's limit.
_HIGH_DESCRIPTOR = 200

_NO_CALL = "otel-traj saw no model call. If the program made one, in another language or library, try --proxy."
_NO_CALL_WITH_PROXY = (
    "otel-traj saw no model call. --proxy sees a program that takes its address from OPENAI_BASE_URL, "
    "ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL. Point any other at `otel-traj proxy --upstream URL`."
)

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
@click.option(
    "--proxy",
    is_flag=True,
    help="Record a program in any language, by pointing its OpenAI, Anthropic and Gemini base URLs at a local proxy.",
)
@click.option("--one-run", is_flag=True, help="Record all of COMMAND as one run, which ends as its exit status says.")
@click.option("--agent", metavar="ID", help="The agent of every run.")
@click.option("--task", metavar="TEXT", help="The task of every run.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    output: Path | None,
    url: str | None,
    proxy: bool,
    one_run: bool,
    agent: str | None,
    task: str | None,
    command: tuple[str, ...],
) -> None:
    """Run a program and capture its model calls, with no change to its code.

    For example: otel-traj run -- python app.py, or otel-traj run --proxy -- node app.js. Every Python process under
    COMMAND is captured, if otel-traj is installed for it. The exit status is COMMAND's.
    """
    from otel_traj.capture import settings

    if settings.is_switched_off():
        click.echo("Capture is off: see ENABLE_TRAJECTORY_CAPTURE and OTEL_SDK_DISABLED.", err=True)
        exit_as(_replace_us(command))
    turn_capture_on(output, url, agent, task)
    with to_file(output) if output else nullcontext(), _NoCallNotice(proxy) as notice:
        if proxy or one_run:
            status = _record(command, proxy=proxy, one_run=one_run)
        elif output:
            status = supervise(command)
        else:
            status = _replace_us(command, before=notice.outlive_us)
    exit_as(status)


class _CannotStartError(click.ClickException):
    exit_code = _EXIT_CANNOT_START


class _NotFoundError(_CannotStartError):
    exit_code = _EXIT_NOT_FOUND


def _cannot_start(program: str, error: OSError) -> _CannotStartError:
    kind = _NotFoundError if isinstance(error, FileNotFoundError) else _CannotStartError
    return kind(f"Cannot start {program}: {error.strerror}. Check the command after `--`.")


def turn_capture_on(output: Path | None, url: str | None, agent: str | None, task: str | None) -> None:
    """In our own environment, which the command inherits and from which the proxy takes its settings."""
    from otel_traj.capture import command, settings
    from otel_traj.capture.export import spool
    from otel_traj.capture.export.destinations import choose_destination

    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [settings.STARTUP_FOLDER, os.environ.get("PYTHONPATH")]))
    if url or not output:
        # A bad address is refused here, and not in each process.
        choose_destination(url)
    if url:
        os.environ["OTEL_TRAJ_URL"] = url
        os.environ.pop(spool.ONLY_VARIABLE, None)
    elif output:
        os.environ[spool.ONLY_VARIABLE] = "true"
    if url or output:
        # The run of an `otel-traj run --one-run` above us goes elsewhere.
        os.environ.pop(command.RUN_VARIABLE, None)
    labels = {command.AGENT_VARIABLE: agent, command.TASK_VARIABLE: task}
    os.environ.update({name: value for name, value in labels.items() if value})


class _NoCallNotice:
    """One line if the command ends without a model call. The first call, in any process, removes the notice's file."""

    def __init__(self, proxy: bool) -> None:
        self._line = _NO_CALL_WITH_PROXY if proxy else _NO_CALL
        self._file: str | None = None

    def __enter__(self) -> Self:
        from otel_traj.capture.command import NO_CALL_VARIABLE

        # A read-only container does without the line.
        with suppress(OSError):
            descriptor, self._file = tempfile.mkstemp(prefix="otel-traj-no-call-")
            os.close(descriptor)
            os.environ[NO_CALL_VARIABLE] = os.pathsep.join(filter(None, [os.environ.get(NO_CALL_VARIABLE), self._file]))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._file:
            with suppress(OSError):
                Path(self._file).unlink()
                if error is None:
                    click.echo(self._line, err=True)

    def outlive_us(self) -> None:
        """Leaves the line to a detached process, which waits for a lock that survives our exec and ends with it."""
        import fcntl

        if not self._file:
            return
        with suppress(OSError):
            with Path(self._file).open("wb") as file:
                lock = fcntl.fcntl(file, fcntl.F_DUPFD, _HIGH_DESCRIPTOR)
            fcntl.lockf(lock, fcntl.LOCK_EX)
            if child := os.fork():
                os.waitpid(child, 0)
                return
            try:
                os.setsid()
                # Forked twice, so that the program has no child that it did not start.
                if not os.fork():
                    os.closerange(0, 2)
                    os.closerange(3, lock)
                    fcntl.lockf(lock, fcntl.LOCK_EX)
                    self.__exit__(None, None, None)
            finally:
                os._exit(0)


def _replace_us(command: tuple[str, ...], before: Callable[[], None] = lambda: None) -> int:
    """The program keeps our process id, so signals and service managers reach it directly. Windows cannot do that."""
    if os.name != "posix":
        return supervise(command)
    before()
    # Python ignores these for itself, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        raise _cannot_start(command[0], error) from None


def _record(command: tuple[str, ...], *, proxy: bool, one_run: bool) -> int:
    """Runs the command while this process records as well: the span of the one run, and the proxy's calls."""
    import otel_traj
    from otel_traj.capture.command import RUN_VARIABLE, read_run, write_run
    from otel_traj.capture.scope import Scope, current_scope

    with ExitStack() as stack:
        otel_traj.instrument()
        stack.callback(otel_traj.uninstrument)
        current_scope.set(Scope(*read_run()))
        if one_run:
            stack.enter_context(otel_traj.run())
        scope = current_scope.get()
        variables = {RUN_VARIABLE: write_run(scope.run_id, scope.span)} if scope.run_id and scope.span else {}
        if proxy:
            variables |= stack.enter_context(proxied(command))
        status = supervise(command, variables)
        if scope.block:
            scope.block.noted = _ending(status)
    return status


@contextmanager
def proxied(command: tuple[str, ...], replayer: "Replayer | None" = None) -> Iterator[dict[str, str]]:
    """Yields the variables that lead a program to the proxy."""
    from otel_traj_collector.cli import base_urls
    from otel_traj_collector.proxy import Proxy

    upstreams, notes = base_urls.upstreams(os.environ, Path(), command, every_provider=replayer is not None)
    for note in notes:
        click.echo(note, err=True)
    with Proxy(list(upstreams.values()), replayer=replayer) as proxy:
        yield base_urls.redirected(os.environ, upstreams, proxy.urls) | proxy.environment(os.environ)


def _ending(status: int) -> "End":
    from otel_traj.capture.scope import End
    from otel_traj.document import Failure

    # A shell, and a program that tidies up first, report a signal as 128 and its number.
    number = -status if status < 0 else status - 128
    if any(number == getattr(signal, name, None) for name in _CANCELLING):
        return End(cancelled=True)
    if status < 0:
        return End(Failure("signal", f"The command died of signal {number} ({signal.strsignal(number)})"))
    return End(Failure("exit_status", f"The command exited with status {status}") if status else None)


@contextmanager
def to_file(output: Path) -> Iterator[None]:
    import msgspec

    from otel_traj import pipeline
    from otel_traj.capture.export import spool
    from otel_traj.capture.export.spool_redaction import settings_to_pass_on
    from otel_traj.span_processor import JsonlSink

    # A bad setting is refused before the program starts, not after it has run.
    conversion = pipeline.Conversion()
    sink = JsonlSink(output)
    folder = _spool_folder(sink.path)
    os.environ.update({spool.FOLDER_VARIABLE: str(folder), spool.REDACTION_VARIABLE: settings_to_pass_on()})
    try:
        yield
    except (_CannotStartError, SetupError):
        shutil.rmtree(folder, ignore_errors=True)
        raise
    try:
        faults = _read_spool(folder, conversion)
        for trajectory in list(conversion.trajectories()):
            sink.write(msgspec.to_builtins(trajectory))
    except OSError as error:
        fix = f"Get the trajectories with `otel-traj convert {folder}`."
        raise SetupError(f"Cannot write to {output}: {error.strerror}. {fix}") from None
    if faults:
        click.echo(f"{faults[0]} The spans are kept in {folder}.", err=True)
    else:
        shutil.rmtree(folder, ignore_errors=True)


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


def supervise(command: tuple[str, ...], variables: dict[str, str] | None = None) -> int:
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
    try:
        process = subprocess.Popen(command, env=os.environ | (variables or {}), close_fds=False)
    except OSError as error:
        raise _cannot_start(command[0], error) from None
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


def exit_as(status: int) -> NoReturn:
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to remove.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)
