"""Typed views of JSON values that may be missing or of the wrong type."""

import math
from collections.abc import Iterable
from typing import Any

from otel_traj.jsontext import valid_text


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: Any) -> str | None:
    """A string that is not empty."""
    return value if value and isinstance(value, str) else None


def count(value: Any) -> int | None:
    """A whole number from 0 up, within what OTLP can carry."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value < 2**63 else None


def token_ids(value: Any) -> list[int] | None:
    return value if value and isinstance(value, list) and set(map(type, value)) == {int} else None


def logprob(value: Any) -> float | None:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return float(value) if type(value) is int and abs(value) < 2**63 else None


def joined(pieces: Iterable[str]) -> str:
    """Streamed pieces as one text. A surrogate pair may be split between two of them."""
    return valid_text("".join(pieces))


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects in a list, or a lone object."""
    return [value] if isinstance(value, dict) else [item for item in items(value) if isinstance(item, dict)]


def known_sum(*counts: int | None) -> int | None:
    known = [number for number in counts if number is not None]
    return count(sum(known)) if known else None
