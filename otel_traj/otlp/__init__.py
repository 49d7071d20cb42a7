"""OTLP bytes or SDK spans in, plain spans out."""

from otel_traj.otlp.json_encoding import read_json
from otel_traj.otlp.protobuf import read_protobuf, read_protobuf_logs, read_protobuf_traces
from otel_traj.otlp.sdk import read_sdk_spans
from otel_traj.otlp.span import Batch, Event, LogRecord, Signal, Span

__all__ = [
    "Batch",
    "Event",
    "LogRecord",
    "Signal",
    "Span",
    "read_json",
    "read_protobuf",
    "read_protobuf_logs",
    "read_protobuf_traces",
    "read_sdk_spans",
]
