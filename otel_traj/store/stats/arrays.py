"""Grouping and aggregating columns of numbers, in which NaN is unknown."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from psycopg.abc import Buffer
from psycopg.adapt import Loader
from psycopg.pq import Format

from otel_traj.store.stats.figures import Aggregate

Array = NDArray[Any]


class ArrayLoader(Loader):
    """Reads a float8[] that has one dimension and no nulls, without a Python object for each value."""

    format = Format.BINARY

    def load(self, data: Buffer) -> Array:
        return np.frombuffer(data, [("length", ">i4"), ("value", ">f8")], offset=20)["value"].astype(float)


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


def distinct(values: Array) -> Array:
    """Like `np.unique`, which hashes and is many times slower on values that are almost in order."""
    ascending = np.sort(values)
    changes = np.ones(len(ascending), dtype=bool)
    changes[1:] = ascending[1:] != ascending[:-1]
    return ascending[changes]


def groups(keys: Array, limit: int, *, by_size: bool = True) -> tuple[dict[int, Array], int]:
    """The ascending positions of each of the commonest keys, or else the highest, and how many keys are left out."""
    values, counts = np.unique(keys, return_counts=True)
    chosen = (np.argsort(-counts, kind="stable") if by_size else np.arange(len(values))[::-1])[:limit]
    places, ends = np.argsort(keys, kind="stable"), counts.cumsum()
    found = {int(values[each]): places[ends[each] - counts[each] : ends[each]] for each in chosen}
    return found, len(values) - len(chosen)


def _number(value: float) -> float | None:
    if not math.isfinite(value):
        return None
    return int(value) if value.is_integer() and abs(value) < 2**63 else value
