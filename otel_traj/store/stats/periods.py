"""Cuts a span of time into periods that a person would choose, in UTC."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_PERIODS = 36
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST, _LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

_NUMPY_UNITS = {"second": "s", "minute": "m", "hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
_SIZES = {
    "second": (1, 2, 5, 10, 30),
    "minute": (1, 2, 5, 10, 30),
    "hour": (1, 3, 6, 12),
    "day": (1, 2),
    "week": (1,),
    "month": (1, 3),
    "year": (1, 10, 100, 1000),
}
# NumPy's weeks start on Thursday, and ours on Monday.
_MONDAY_US = -3 * 86_400 * 10**6


class Width(NamedTuple):
    size: int
    unit: str


def cut(first_us: int, last_us: int) -> tuple[Width, NDArray[np.int64]]:
    """The narrowest width that covers both moments in MAX_PERIODS, and the edges of its periods."""
    for unit, sizes in _SIZES.items():
        shift, kind = _MONDAY_US if unit == "week" else 0, f"datetime64[{_NUMPY_UNITS[unit]}]"
        ends = (np.array([first_us, last_us]) - shift).astype("datetime64[us]").astype(kind).astype(np.int64)
        for size in sizes:
            first, last = ends // size
            if last - first < MAX_PERIODS:
                edges = (np.arange(first, last + 2) * size).astype(kind).astype("datetime64[us]")
                return Width(size, unit), edges.astype(np.int64) + shift
    raise AssertionError("Dates span less than 10,000 years.")


def microseconds(moment: datetime) -> int:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND


def moment(at_us: int) -> datetime:
    """The time at these microseconds since 1970, or the nearest that Python can hold."""
    return _EPOCH + _MICROSECOND * min(max(at_us, microseconds(_FIRST)), microseconds(_LAST))
