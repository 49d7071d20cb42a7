"""Options that each have an OTEL_TRAJ_* variable."""

from collections.abc import Mapping
from typing import Any

import click

from otel_traj_collector.settings import is_switched_on, parse_duration_s

# A command's values, by their options' names with underscores.
Given = Mapping[str, Any]


def option(name: str, metavar: str, default: object, text: str) -> click.Option:
    """Values stay text here, so that a bad one is our one line and not click's usage block."""
    given = None if default is None else str(default)
    return click.Option(
        [f"--{name}"],
        metavar=metavar,
        default=given,
        help=text,
        envvar=_variable(name),
        show_envvar=True,
        show_default=True,
    )


def switch(name: str, text: str) -> click.Option:
    """Read it with `is_on`."""
    return click.Option([f"--{name}"], is_flag=True, help=f"{text}  [env var: {_variable(name)}]")


def is_on(given: Given, name: str) -> bool:
    return given[name.replace("-", "_")] or is_switched_on(_variable(name))


def setting(name: str) -> str:
    """Both ways to give the value that `Given` has under `name`, for a message."""
    return f"--{name.replace('_', '-')} ({_variable(name)})"


def duration_s(given: Given, name: str) -> float:
    return parse_duration_s(given[name], setting(name))


def _variable(name: str) -> str:
    return "OTEL_TRAJ_" + name.upper().replace("-", "_")
