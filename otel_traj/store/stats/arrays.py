"""Grouping and aggregating columns of numbers, in which NaN is unknown."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otel_traj.store.stats.figures import Aggregate

Array = NDArray[Any]

# Up to here, a pass over the keys for each group beats sorting them.
_FEW_GROUPS = 10


def aggregate(values: Array, places: Array | None = None) -> Aggregate:
    """Over the values at `places`, or else over all."""
    known = values.copy() if places is None else values.take(places)
    known.sort()
    # NaN sorts last.
    if not (count := int(known.searchsorted(math.nan))):
        return Aggregate(0, None, None, None, None, None, None)
    known = known[:count]
    with np.errstate(over="ignore", invalid="ignore"):
        total = float(known.sum())
    # Large rewards overflow their sum, but not their mean.
    mean = total / count if math.isfinite(total) else float((known / count).sum())
    median = known.item((count - 1) // 2) / 2 + known.item(count // 2) / 2
    p95 = known.item((95 * count + 99) // 100 - 1)
    return Aggregate(count, *map(_number, (total, mean, known.item(0), known.item(-1), median, p95)))


def total(first: Array, second: Array) -> Array:
    """The sum of what is known, place by place."""
    sums: Array = first + second
    unknown = np.flatnonzero(np.isnan(sums))
    sums[unknown] = np.fmax(first[unknown], second[unknown])
    return sums


def distinct(ascending: Array) -> Array:
    changes = np.ones(len(ascending), dtype=bool)
    changes[1:] = ascending[1:] != ascending[:-1]
    return ascending[changes]


def groups(keys: Array, limit: int, *, by_size: bool = True) -> tuple[dict[int, Array], int]:
    """The ascending positions of each of the commonest keys, or else the highest, and how many keys are left out."""
    values, counts = np.unique(keys, return_counts=True)
    chosen = (np.argsort(-counts, kind="stable") if by_size else np.arange(len(values))[::-1])[:limit]
    left_out = len(values) - len(chosen)
    short = values.astype(np.uint16)
    if len(chosen) <= _FEW_GROUPS or len(np.unique(short)) < len(values):
        return {int(key): np.flatnonzero(keys == key) for key in values[chosen]}, left_out
    # The last 16 bits tell these keys apart, and NumPy sorts so few in linear time.
    places = np.argsort(keys.astype(np.uint16), kind="stable")
    order, ends = np.argsort(short), np.empty_like(counts)
    ends[order] = counts[order].cumsum()
    return {int(values[each]): places[ends[each] - counts[each] : ends[each]] for each in chosen}, left_out


def _number(value: float) -> float | None:
    if not math.isfinite(value):
        return None
    return int(value) if value.is_integer() and abs(value) < 2**63 else value
