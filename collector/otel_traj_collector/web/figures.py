"""Numbers as the pages show them. What is unknown is a dash, never 0."""

from typing import Any

from otel_traj_collector import display

UNKNOWN = "\N{EN DASH}"


def number(value: Any) -> str:
    return f"{value:,.0f}" if _is_number(value) else UNKNOWN


def counted(value: Any, noun: str) -> str:
    return f"{number(value)} {noun}{'' if value == 1 else 's'}"


def compact(value: Any) -> str:
    if not _is_number(value):
        return UNKNOWN
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size * 0.9995:
            return f"{value / size:.3g}{suffix}"
    return number(value)


def score(value: Any) -> str:
    return display.score(value) if _is_number(value) else UNKNOWN


def percent(share: Any) -> str:
    if not _is_number(share):
        return UNKNOWN
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def dollars(value: Any) -> str:
    if not _is_number(value):
        return UNKNOWN
    if 0 < value < 0.0001:
        return "<$0.0001"
    return f"${value:.4f}" if 0 < value < 0.1 else f"${value:,.2f}"


def duration(nanoseconds: Any) -> str:
    return display.duration(nanoseconds) or UNKNOWN


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300
