"""A record's facts as short, safe text. Posted `data` may have any shape, and what is unknown gives ""."""

from datetime import datetime
from typing import Any

import click

from otel_traj import jsontext
from otel_traj_collector.terminal import one_line

_STATUS_COLOURS = {"completed": "green", "failed": "red", "cancelled": "yellow", "incomplete": "yellow"}


def section(record: dict[str, Any], name: str) -> dict[str, Any]:
    """`metadata` or `outcome`."""
    value = record.get("data", {}).get(name)
    return value if isinstance(value, dict) else {}


def text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(one_line(jsontext.as_text(item)) for item in value)
    return "" if value is None else one_line(jsontext.as_text(value))


def named(name: str, value: Any) -> str:
    return f"{name} {shown}" if (shown := text(value)) else ""


def joined(*facts: str) -> str:
    return " · ".join(filter(None, facts))


def counted(number: Any, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}" if type(number) is int else ""


def score(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def local_time(timestamp: str) -> str:
    try:
        return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError):
        return one_line(timestamp)


def duration(nanoseconds: Any) -> str:
    if type(nanoseconds) is not int or not 0 <= nanoseconds < 2**63:
        return ""
    seconds = nanoseconds / 1e9
    if seconds < 0.9995:
        return "<1 ms" if seconds < 0.001 else f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else "{} min {} s".format(*divmod(round(seconds), 60))


def in_status_colour(padded_status: str) -> str:
    return click.style(padded_status, fg=_STATUS_COLOURS.get(padded_status.strip()))
