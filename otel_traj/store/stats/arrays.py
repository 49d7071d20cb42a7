"""Grouping and aggregating columns of numbers, in which NaN is unknown."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otel_traj.store.stats.figures import Aggregate

Array = NDArray[Any]


def aggregate(values: Array) -> Aggregate:
    known = values[~np.isnan(values)]
    if not (count := len(known)):
        return Aggregate(0, None, None, None, None, None, None)
    known.sort()
    with np.errstate(over="ignore", invalid="ignore"):
        total = float(known.sum())
    # Large rewards overflow their sum, but not their mean.
    mean = total / count if math.isfinite(total) else float((known / count).sum())
    median = known[(count - 1) // 2] / 2 + known[count // 2] / 2
    p95 = known[(95 * count + 99) // 100 - 1]
    return Aggregate(count, *(_number(float(value)) for value in (total, mean, known[0], known[-1], median, p95)))


def total(first: Array, second: Array) -> Array:
    """The sum of what is known, place by place."""
    return np.where(np.isnan(first), second, np.where(np.isnan(second), first, first + second))


def distinct(ascending: Array) -> Array:
    changes = np.ones(len(ascending), dtype=bool)
    changes[1:] = ascending[1:] != ascending[:-1]
    return ascending[changes]


def groups(keys: Array, limit: int, *, by_size: bool = True) -> tuple[dict[int, Array], int]:
    """The ascending positions of each of the commonest keys, or else the highest, and how many keys are left out."""
    values, counts = np.unique(keys, return_counts=True)
    order = np.argsort(-counts, kind="stable") if by_size else np.arange(len(values))[::-1]
    return {int(key): np.flatnonzero(keys == key) for key in values[order[:limit]]}, max(len(values) - limit, 0)


def _number(value: float) -> float | None:
    if not math.isfinite(value):
        return None
    return int(value) if value.is_integer() and abs(value) < 2**63 else value
