"""Typed views of JSON values that may be missing or of the wrong type."""

from typing import Any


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
