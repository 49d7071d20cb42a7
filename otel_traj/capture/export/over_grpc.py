"""OTLP over gRPC. Loaded only for an endpoint that may need it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan

from otel_traj.errors import AccessError, Error, InvalidInputError, SetupError, TooLargeError
from otel_traj.otlp.answers import BusyError, NoAnswerError, Rejection, read_rejection
from otel_traj.otlp.writing import write_protobuf_traces

_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
# https://opentelemetry.io/docs/specs/otlp/#failures
_RETRYABLE = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")
_LONGEST_TIMEOUT_S = 3600


class _Connection(OTLPSpanExporter):
    """The SDK reads the standard settings and opens the channel. Its own `export` would discard the answer."""

    def call(self, body: bytes) -> bytes:
        channel: Any = self._channel
        timeout_s = min(self._timeout, _LONGEST_TIMEOUT_S)
        answer: bytes = channel.unary_unary(_EXPORT)(body, metadata=self._headers, timeout=timeout_s)
        return answer


class GrpcDestination:
    takes_references = False

    def __init__(self, name: str) -> None:
        self.name = name
        self._connection: _Connection | None = None

    def send(self, spans: Sequence[ReadableSpan], *, references: bool = False) -> Rejection:
        try:
            connection = self._connection = self._connection or _Connection()
        except Exception as error:
            raise SetupError(f"The OTEL_EXPORTER_OTLP_* settings for {self.name} cannot work: {error}") from error
        try:
            return read_rejection(connection.call(write_protobuf_traces(spans)))
        except grpc.RpcError as error:
            # A channel that has failed waits up to two minutes before it connects again.
            self._connection = None
            connection.shutdown()
            raise self._failure(error) from error

    def disconnect(self) -> None:
        self._connection = None

    def _failure(self, error: Any) -> Error:
        code, wait_s = error.code().name, _retry_delay(dict(error.trailing_metadata() or ()))
        refused = f"{self.name} refused the spans (gRPC {code})."
        if code == "UNAVAILABLE" and wait_s is None:
            return NoAnswerError(f"Nobody answers at {self.name} (gRPC {code}). Check OTEL_EXPORTER_OTLP_*.")
        if code in _RETRYABLE or (code == "RESOURCE_EXHAUSTED" and wait_s is not None):
            return BusyError(f"{self.name} is busy (gRPC {code}). See its log.", wait_s)
        if code == "RESOURCE_EXHAUSTED":
            return TooLargeError(f"{refused} Raise its limit on a message's size.")
        if code in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
            return AccessError(f"{refused} Check OTEL_EXPORTER_OTLP_HEADERS.")
        return InvalidInputError(f"{refused} Check the URL, and see its log.")


def _retry_delay(metadata: dict[str, bytes]) -> float | None:
    """RetryInfo is among the status's details, or alone under the key that the Python SDK reads."""
    with suppress(DecodeError):
        details = Status.FromString(metadata.get("grpc-status-details-bin", b"")).details
        packed = (detail.value for detail in details if detail.Is(RetryInfo.DESCRIPTOR))
        if (info := next(packed, metadata.get("google.rpc.retryinfo-bin"))) is not None:
            delay = RetryInfo.FromString(info).retry_delay
            return float(delay.seconds + delay.nanos / 1e9)
    return None
