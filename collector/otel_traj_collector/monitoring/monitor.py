"""What a process has counted, the sum over several, and both as Prometheus metrics."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import accumulate, product

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from otel_traj.background import Processor
from otel_traj.store.backlog import Queues, queues
from otel_traj.store.db.database import Database
from otel_traj_collector.monitoring.arrivals import Arrivals, Received
from otel_traj_collector.monitoring.counts import DURATION_BOUNDS_S, REFUSALS, ROUTES, Series

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_DATABASE_WAIT_S = 2
_SIGNALS = ("traces", "logs")
# By a series' first element: the metric's name, its help text, and its labels with all their values. Every series is
# exported from the start, since Prometheus cannot see a rise from nothing.
_COUNTERS: dict[str, tuple[str, str, dict[str, tuple[str, ...]]]] = {
    "received": ("received_records", "Spans and log records in accepted requests.", {"signal": _SIGNALS}),
    "discarded": (
        "discarded_records",
        "Spans and log records of accepted requests that were not kept.",
        {"signal": _SIGNALS, "reason": ("unusable", "late", "over_limit")},
    ),
    "refused": (
        "refused_requests",
        "Requests answered with an error.",
        {"route": ROUTES, "reason": tuple(dict.fromkeys(REFUSALS.values()))},
    ),
    "failures": ("processing_failures", "Attempts on a run that failed.", {"step": ("processing", "judge")}),
    "restarts": ("process_restarts", "Processes of --workers that ended unasked.", {}),
}


@dataclass
class Report:
    counts: dict[Series, float] = field(default_factory=dict)
    received: dict[str, Received] = field(default_factory=dict)  # By organisation.


class Monitor(Collector):
    def __init__(self, database: Database, totals: Callable[[], Report]) -> None:
        self.totals = totals
        self._database = database
        self._lock = threading.Lock()
        self._reading: Future[Queues | None] | None = None

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        counts = self.totals().counts
        for key, (name, text, labels) in _COUNTERS.items():
            counter = CounterMetricFamily(f"otel_traj_{name}", text, labels=list(labels))
            for values in product(*labels.values()):
                counter.add_metric(values, counts.get((key, *values), 0))
            yield counter
        yield _durations(counts)
        found = self.queues()
        yield GaugeMetricFamily("otel_traj_database_up", "Whether the database answered in time.", found is not None)
        if found:
            yield from _backlog(found)

    def queues(self) -> Queues | None:
        """None if the database is down or stalled. Callers share one query, so that they do not pile up on it."""
        with self._lock:
            if self._reading is None or self._reading.done():
                self._reading = Future()
                threading.Thread(
                    target=self._read, args=(self._reading,), name="otel-traj-metrics", daemon=True
                ).start()
            reading = self._reading
        try:
            return reading.result(_DATABASE_WAIT_S)
        except TimeoutError:
            return None

    def _read(self, reading: Future[Queues | None]) -> None:
        try:
            with self._database.autocommit() as connection:
                found = queues(connection)
        except Exception:
            found = None  # The loops that need the database log its outage.
        reading.set_result(found)


def report_of(arrivals: Arrivals, processor: Processor) -> Report:
    failures: dict[Series, float] = {("failures", step): count for step, count in processor.failures.items()}
    return Report(arrivals.counts.values() | failures, arrivals.of_all())


def total(reports: Iterable[Report]) -> Report:
    whole = Report()
    for report in reports:
        for series, value in report.counts.items():
            whole.counts[series] = whole.counts.get(series, 0) + value
        for organization_id, received in report.received.items():
            whole.received.setdefault(organization_id, Received(received.process, received.since)).include(received)
    return whole


def _durations(counts: dict[Series, float]) -> Metric:
    text = "Time until the answer begins."
    histogram = HistogramMetricFamily("otel_traj_request_duration_seconds", text, labels=["route"])
    bounds = [*map(str, DURATION_BOUNDS_S), "+Inf"]
    for route in ROUTES:
        so_far = accumulate(counts.get(("duration_bucket", route, str(at)), 0) for at in range(len(bounds)))
        histogram.add_metric([route], list(zip(bounds, so_far, strict=True)), counts.get(("duration_sum", route), 0))
    return histogram


def _backlog(found: Queues) -> Iterator[Metric]:
    size = GaugeMetricFamily("otel_traj_backlog_size", "Traces or runs that wait.", labels=["queue"])
    age = GaugeMetricFamily("otel_traj_backlog_age_seconds", "How long the oldest has been due.", labels=["queue"])
    for name, (count, overdue_s) in found.waiting.items():
        size.add_metric([name], count)
        age.add_metric([name], overdue_s)
    yield from (size, age)
    yield GaugeMetricFamily("otel_traj_runs_awaiting_model", "Runs that wait for the embedding model.", found.parked)
    yield GaugeMetricFamily("otel_traj_set_aside_traces", "Traces that assembly failed on.", found.set_aside)
