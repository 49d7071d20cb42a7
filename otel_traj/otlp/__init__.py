"""OTLP bytes or SDK spans in, plain spans out."""

from otel_traj.otlp.protobuf import read_protobuf_logs, read_protobuf_traces
from otel_traj.otlp.sdk import read_sdk_spans
from otel_traj.otlp.span import Batch, Event, LogRecord, Span

__all__ = ["Batch", "Event", "LogRecord", "Span", "read_protobuf_logs", "read_protobuf_traces", "read_sdk_spans"]
