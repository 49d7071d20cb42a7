"""The `otel-traj` command without a new Python for each call. cli.py is for tests of the process itself."""

import os
from unittest.mock import patch

from click.testing import CliRunner

from otel_traj_collector.cli import program


def otel_traj(*arguments, env=None, exit_code=0):
    """The result, with `.stdout` and `.stderr` as text. `exit_code=None` accepts any.

    `env` adds to the environment, and a value of None unsets a variable.
    """
    env = {name: None if value is None else str(value) for name, value in (env or {}).items()}
    # `run` changes its own environment, which would start capture in every later test's child processes.
    with patch.dict(os.environ):
        done = CliRunner().invoke(program, list(map(str, arguments)), env=env, catch_exceptions=False)
    assert exit_code in (None, done.exit_code), done.output
    return done


def error_line(*arguments, env=None):
    [line] = otel_traj(*arguments, env=env, exit_code=1).stderr.splitlines()
    return line
