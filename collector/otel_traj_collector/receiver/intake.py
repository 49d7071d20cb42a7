"""What becomes of a decoded export request, whichever transport brought it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_traj import jsontext
from otel_traj.dialects.resolving import CallKey
from otel_traj.observation import ModelCall
from otel_traj.otlp import Batch, Signal
from otel_traj.pipeline import observe
from otel_traj.store.ingest import staging
from otel_traj_collector.backend import Backend

_REASONS_GIVEN = 3


@dataclass(frozen=True)
class Receipt:
    """An export response. It has a partial success only if something was not kept."""

    signal: Signal
    rejected: int
    reason: str
    late: int

    def as_protobuf(self) -> bytes:
        if not self.rejected:
            return b""
        kind: Any = ExportTraceServiceResponse if self.signal == "traces" else ExportLogsServiceResponse
        field = "rejected_spans" if self.signal == "traces" else "rejected_log_records"
        body: bytes = kind(partial_success={field: self.rejected, "error_message": self.reason}).SerializeToString()
        return body

    def as_json(self) -> bytes:
        field = "rejectedSpans" if self.signal == "traces" else "rejectedLogRecords"
        partial = {field: str(self.rejected), "errorMessage": self.reason}
        return jsontext.dumps({"partialSuccess": partial} if self.rejected else {})


class MissingBasesError(Exception):
    """Some calls refer to earlier ones that are not staged. Nothing of the request is kept."""


def accept(
    backend: Backend, organization_id: str, signal: Signal, batch: Batch, *, can_resend: bool = False
) -> Receipt:
    """Returns once the batch is committed. Unless the sender `can_resend`, a call without its base makes a gap."""
    backend.assembler.require_room()
    cache = backend.assembler.caches.of(organization_id)

    def find_bases(wanted: Collection[CallKey]) -> dict[CallKey, ModelCall]:
        with backend.database.autocommit() as connection:
            return staging.find_calls(connection, cache.packer, wanted)

    observations = observe(batch, backend.settings.redactor, cache.recent, find_bases)
    if batch.missing_bases and can_resend:
        raise MissingBasesError
    dropped: list[tuple[int, str]] = []
    late = backend.assembler.stage(
        organization_id, observations, lambda count, why: dropped.append((count, why)), cache.packer
    )
    over_limit = sum(count for count, _ in dropped)
    backend.arrivals.add(organization_id, signal, batch, observations, late, over_limit)
    reasons = [batch.rejection] if batch.rejection else []
    reasons += [why for _, why in dropped[:_REASONS_GIVEN]]
    if late:
        what = "span(s)" if signal == "traces" else "log record(s)"
        reasons.append(f"{late} {what} came after their run's revision window had closed (--revision-window).")
    return Receipt(signal, batch.rejected + late + over_limit, " ".join(reasons), late)
