"""How much the service takes on. This module needs nothing from the [server] extra."""

from dataclasses import dataclass

from otel_traj.settings import MIB


@dataclass(frozen=True)
class Limits:
    """The service's limits. docs/monitoring.md says what happens when each is reached."""

    trace_spans: int = 200_000
    trace_bytes: int = 256 * MIB
    backlog_traces: int = 250_000
    in_flight_bytes: int = 128 * MIB
    body_timeout_s: float = 30
    statement_timeout_s: float = 30

    @property
    def ingest_timeout_s(self) -> float:
        """The statement timeout for ingest. It leaves an exporter, which gives up after 10 s, time to send again."""
        return min(5.0, self.statement_timeout_s)
