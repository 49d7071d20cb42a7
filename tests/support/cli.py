"""Runs the installed `otel-traj` command as a user would."""

import contextlib
import os
import subprocess
import sysconfig
from pathlib import Path

PROGRAM = str(Path(sysconfig.get_path("scripts")) / "otel-traj")


def otel_traj(*arguments, env=None, check=True, timeout_s=150, **options):
    """Run to the end, and return the process with `.stdout` and `.stderr` as text. `env` adds to the environment."""
    done = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        env=_environment(env),
        capture_output=True,
        encoding="utf-8",
        timeout=timeout_s,
        **({} if "input" in options else {"stdin": subprocess.DEVNULL}) | options,
    )
    assert not check or done.returncode == 0, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def error_line(*arguments, **options):
    """The message of a command that must fail with exit 1 and one line on standard error."""
    done = otel_traj(*arguments, check=False, **options)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), f"exit {done.returncode}\n{done.stderr}"
    return done.stderr.strip()


@contextlib.contextmanager
def started(*arguments, env=None, **options):
    """The running process, with text pipes unless `options` say otherwise. It is stopped when the block ends."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([PROGRAM, *map(str, arguments)], env=_environment(env), **pipes | options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()


def _environment(added):
    return os.environ | {name: str(value) for name, value in (added or {}).items()}
