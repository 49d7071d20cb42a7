"""How a long-running process logs and stops."""

import logging

import click

from otel_traj.errors import SetupError
from otel_traj_collector.cli.service_options.kinds import Given, duration_s, option, setting
from otel_traj_collector.monitoring.logs import start_logging
from otel_traj_collector.settings import Settings


def process_options() -> list[click.Parameter]:
    return [
        option("drain-timeout", "DURATION", f"{Settings.drain_s:g}s", "How long stopping may take after SIGTERM."),
        option("log-level", "LEVEL", "warning", "debug, info, warning or error. None logs the text of a run."),
        option("log-format", "FORMAT", "text", "text, or json for one object a line."),
    ]


def drain_s(given: Given) -> float:
    return duration_s(given, "drain_timeout")


def log_as_asked(given: Given) -> None:
    level = _choice(given, "log_level", "debug", "info", "warning", "error")
    form = _choice(given, "log_format", "text", "json")
    start_logging(logging.getLevelNamesMapping()[level.upper()], as_json=form == "json")


def _choice(given: Given, name: str, *choices: str) -> str:
    text: str = given[name]
    if text.lower() not in choices:
        raise SetupError(f"{setting(name)} must be one of {', '.join(choices)}, not {text!r}.")
    return text.lower()
