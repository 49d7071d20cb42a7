"""How a long-running process logs and stops."""

import logging

import click

from otel_traj.errors import SetupError
from otel_traj_collector.cli.service_options.kinds import Given, option
from otel_traj_collector.monitoring.logs import start_logging
from otel_traj_collector.settings import Settings, parse_duration_s


def process_options() -> list[click.Parameter]:
    return [
        option("drain-timeout", "DURATION", f"{Settings.drain_s:g}s", "How long stopping may take after SIGTERM."),
        option("log-level", "LEVEL", "warning", "debug, info, warning or error. None logs the text of a run."),
        option("log-format", "FORMAT", "text", "text, or json for one object a line."),
    ]


def drain_s(given: Given) -> float:
    return parse_duration_s(given["drain_timeout"], "--drain-timeout (OTEL_TRAJ_DRAIN_TIMEOUT)")


def log_as_asked(given: Given) -> None:
    level = _choice(given["log_level"], "--log-level (OTEL_TRAJ_LOG_LEVEL)", "debug", "info", "warning", "error")
    form = _choice(given["log_format"], "--log-format (OTEL_TRAJ_LOG_FORMAT)", "text", "json")
    start_logging(logging.getLevelNamesMapping()[level.upper()], as_json=form == "json")


def _choice(text: str, setting: str, *choices: str) -> str:
    if text.lower() not in choices:
        raise SetupError(f"{setting} must be one of {', '.join(choices)}, not {text!r}.")
    return text.lower()
