"""The `otel-traj` command without a new Python for each call, for tests that make many. See also cli.py."""

from click.testing import CliRunner

from otel_traj_collector.cli import program


def otel_traj(*arguments, env=None, exit_code=0):
    """The result, with `.stdout` and `.stderr` as text. `env` adds to the environment."""
    done = CliRunner().invoke(program, list(map(str, arguments)), env=env, catch_exceptions=False)
    assert done.exit_code == exit_code, done.output
    return done


def error_line(*arguments, env=None):
    [line] = otel_traj(*arguments, env=env, exit_code=1).stderr.splitlines()
    return line
