"""What becomes of a decoded export request, whichever transport brought it."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_traj.otlp import Batch
from otel_traj.pipeline import observe
from otel_traj.store.assembler import Assembler


def accept(assembler: Assembler, organization_id: str, batch: Batch) -> ExportTraceServiceResponse:
    """Returns once the spans are committed. Those that were not kept are reported as a partial success."""
    late = assembler.stage(organization_id, observe(batch))
    reasons = [batch.rejection] if batch.rejection else []
    if late:
        reasons.append(f"{late} span(s) came after their run's revision window had closed (--revision-window).")
    response = ExportTraceServiceResponse()
    if batch.rejected or reasons:
        response.partial_success.rejected_spans = batch.rejected + late
        response.partial_success.error_message = " ".join(reasons)
    return response
