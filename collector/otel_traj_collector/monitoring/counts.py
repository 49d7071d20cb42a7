"""One process's counters, as plain numbers, so that those of several processes can be added up."""

import threading
from bisect import bisect_left
from collections import defaultdict

# A metric's name, then its labels' values.
Series = tuple[str, ...]

DURATION_BOUNDS_S = (0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
# By HTTP status. Any other client error is "invalid", and any other server error "internal".
REFUSALS = {
    400: "invalid",
    401: "unauthorized",
    403: "unauthorized",
    413: "too_large",
    429: "unavailable",
    500: "internal",
    503: "unavailable",
}


class Counts:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._values: dict[Series, float] = defaultdict(float)

    def add(self, *series: str, amount: float = 1) -> None:
        with self._lock:
            self._values[series] += amount

    def add_request(self, route: str, status: int, duration_s: float) -> None:
        with self._lock:
            self._values["duration_bucket", route, str(bisect_left(DURATION_BOUNDS_S, duration_s))] += 1
            self._values["duration_sum", route] += duration_s
            if status >= 400:
                self._values["refused", route, REFUSALS.get(status, "invalid" if status < 500 else "internal")] += 1

    def values(self) -> dict[Series, float]:
        with self._lock:
            return dict(self._values)
