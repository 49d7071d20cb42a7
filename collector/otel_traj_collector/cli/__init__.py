"""The `otel-traj` command. Each subcommand's module loads only when it is needed."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import threading
import time
import warnings
from collections import UserDict
from importlib import import_module
from typing import Any

import click

from otel_traj.errors import Error
from otel_traj_collector.terminal import one_line

# Command name: "module:function" in this package. `--help` imports them all, also on a base install,
# so a module imports the [server] extra's packages inside its function, after `require_server()`.
COMMANDS = {
    "conversations": "browse:conversations",
    "convert": "importing:convert",
    "demo": "demo:demo",
    "doctor": "doctor:doctor",
    "export": "export:export",
    "failures": "failures:failures",
    "keys": "keys:keys",
    "learn": "learn:learn",
    "letta": "letta:letta",
    "import": "importing:import_files",
    "list": "browse:list_trajectories",
    "mcp": "mcp:mcp",
    "playbook": "learn:playbook",
    "process": "process:process",
    "proxy": "proxy:proxy",
    "prune": "prune:prune",
    "rank": "process:rank",
    "replay": "replay:replay",
    "run": "run:run",
    "save-test": "save_test:save_test",
    "search": "browse:search",
    "serve": "serve:serve",
    "show": "browse:show",
    "simulate": "simulate:simulate",
    "watch": "watch:watch",
    "worker": "serve:worker",
    "stats": "stats:stats",
}

_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}

# What a shell reports for a process that SIGINT or SIGPIPE ended.
_EXIT_INTERRUPTED = 130
_EXIT_PIPE_CLOSED = 141
_WAKE_EVERY_S = 0.1


class _LazyCommands(UserDict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        module, function = self.data[name].split(":")
        return getattr(import_module(f"{__name__}.{module}"), function)


class _Program(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except Error as error:
            raise click.ClickException(one_line(str(error))) from error
        except click.BadParameter as error:
            # A setting's bad value may be the environment's, and then the command line is not what is wrong.
            if not (error.param and str(error.param.envvar).startswith("OTEL_TRAJ_")):
                raise
            raise click.ClickException(one_line(error.format_message())) from error
        except KeyboardInterrupt:
            ctx.exit(_EXIT_INTERRUPTED)
        except BrokenPipeError:
            # Python flushes once more at exit, and would report the closed pipe then.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_EXIT_PIPE_CLOSED)
        return result


@click.group("otel-traj", cls=_Program, commands=_LazyCommands(COMMANDS), context_settings=_SETTINGS)
@click.version_option(package_name="otel-traj", message="otel-traj %(version)s")
def program() -> None:
    """Turn OpenTelemetry spans into searchable agent trajectories.

    To see it all work, with no key and no set-up, run `otel-traj demo`.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    warnings.formatwarning = lambda message, *_, **__: f"{one_line(str(message))}\n"
    if os.name == "posix":
        _wake_main_thread_for_signals()
    # Where rich is installed, httpx would load it for its own command line, which takes a tenth of a second.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # The garbage collections at exit would walk every imported module: a quarter of a short command's time.
    atexit.register(gc.freeze)
    program(prog_name="otel-traj")


def _wake_main_thread_for_signals() -> None:
    """Python acts on a signal between bytecodes, or when the signal interrupts a system call.

    A Ctrl-C that comes just before a read begins does neither, and would wait for the read's timeout. So after each
    signal, a thread interrupts the main thread with SIGURG, which means nothing to us, until the handlers have run.
    """
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    main_thread, is_handled = threading.get_ident(), True

    def note_handled(*_: object) -> None:
        nonlocal is_handled
        is_handled = True

    def wake() -> None:
        nonlocal is_handled
        while True:
            is_handled = os.read(reader, 1)[0] == signal.SIGURG
            while not is_handled:
                signal.pthread_kill(main_thread, signal.SIGURG)
                time.sleep(_WAKE_EVERY_S)

    signal.signal(signal.SIGURG, note_handled)
    threading.Thread(target=wake, name="otel-traj-signals", daemon=True).start()
