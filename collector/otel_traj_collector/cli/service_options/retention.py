"""How long trajectories are kept."""

import math
import re
from collections.abc import Callable
from typing import TypeVar

import click

from otel_traj.errors import SetupError
from otel_traj_collector.cli.service_options.kinds import Given, duration_s, option, setting
from otel_traj_collector.settings import RetentionSettings

_Value = TypeVar("_Value")

_UNIT_S = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}

OPTIONS: list[click.Parameter] = [
    option(
        "prune-older-than",
        "AGE",
        None,
        "Delete runs that began longer ago than this, such as 90d. "
        "Each --prune rule can name organisations: 90d,acme=7d,lab=off.",
    ),
    option("prune-keep", "COUNT", None, "Delete all but this many of each organisation's newest runs."),
    option("prune-below-score", "SCORE", None, "Delete finished runs that scored less than this."),
    option("prune-interval", "DURATION", "10m", "How often the --prune rules are applied."),
]


def read(given: Given) -> RetentionSettings:
    return RetentionSettings(
        older_than_s=_rule(given, "prune_older_than", parse_age_s),
        keep=_rule(given, "prune_keep", _count),
        below_score=_rule(given, "prune_below_score", _score),
        interval_s=duration_s(given, "prune_interval"),
    )


def spelt_out(given: Given) -> str:
    """The rules as options, also those that came from the environment."""
    names = ("prune-older-than", "prune-keep", "prune-below-score")
    return " ".join(f"--{name} {rule}" for name in names if (rule := given[name.replace("-", "_")]))


def parse_age_s(text: str, where: str) -> float:
    """The unit is required: whoever writes 30 hardly means to keep half a minute, and 6m may mean months."""
    age = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?)(min|[smMhdw])", text.strip())
    if not age or not float(age[1]):
        raise SetupError(f"{where} must be an age above 0 with its unit, such as 12h, 30d or 8w, not {text!r}.")
    if age[2] not in _UNIT_S:
        days = f"{float(age[1]) * 30:.10g}d"
        raise SetupError(f"{where} cannot tell whether {age[0]} is months or minutes. Write {days} or {age[1]}min.")
    seconds = float(age[1]) * _UNIT_S[age[2]]
    if seconds > 36_500 * 86_400:
        raise SetupError(f"{where} must be at most 36500d, not {text!r}.")
    return seconds


def _rule(given: Given, name: str, parse: Callable[[str, str], _Value]) -> dict[str | None, _Value | None]:
    values: dict[str | None, _Value | None] = {}
    for part in given[name].split(",") if given[name] else ():
        before, is_named, text = (piece.strip() for piece in part.rpartition("="))
        if (organization_id := before if is_named else None) in values or organization_id == "":
            raise SetupError(f"{setting(name)} takes one value, and one NAME=VALUE for each organisation that differs.")
        values[organization_id] = None if text == "off" else parse(text, setting(name))
    return values


def _count(text: str, where: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", text) or not int(text):
        raise SetupError(f"{where} must be a whole number above 0, or off, not {text!r}.")
    return int(text)


def _score(text: str, where: str) -> float:
    try:
        score = float(text)
    except ValueError:
        score = math.nan
    if not 0 <= score <= 1:
        raise SetupError(f"{where} must be a number from 0 to 1, or off, not {text!r}.")
    return score
