"""What a process has counted, and the sum over several."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from otel_traj.background import Processor
from otel_traj_collector.monitoring.arrivals import Arrivals, Received
from otel_traj_collector.monitoring.counts import Series


@dataclass
class Report:
    counts: dict[Series, float] = field(default_factory=dict)
    received: dict[str, Received] = field(default_factory=dict)  # By organisation.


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
