"""Sends exported spans to any OTLP/HTTP backend. Our own API key never goes there."""

import base64
import time
from collections.abc import Mapping

import httpx
from google.protobuf.json_format import ParseDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from otel_traj import jsontext
from otel_traj.client.endpoint import DEFAULT_TIMEOUT_S, Endpoint
from otel_traj.errors import SetupError, UnavailableError
from otel_traj.otlp.answers import LONGEST_WAIT_S, read_retry_after

_PATH = "/v1/traces"
_PROTOBUF = "application/x-protobuf"
_REQUEST_BYTES = 2**20
_RETRY_WAITS_S = (1, 2, 4, 8, 15)
# https://opentelemetry.io/docs/specs/otlp/#retryable-response-codes
_RETRYABLE = (429, 502, 503, 504)


class OtlpBackend:
    """Takes lines of OTLP/JSON, and sends them as protobuf, which every backend accepts."""

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        try:
            endpoint = Endpoint(url.strip().rstrip("/").removesuffix(_PATH) or "-", "", DEFAULT_TIMEOUT_S)
        except SetupError:
            raise SetupError("--endpoint must be an OTLP/HTTP address such as http://127.0.0.1:4318.") from None
        self.url = endpoint.url + _PATH
        self.rejected_spans = 0
        self.rejection = ""
        self._http = httpx.Client(**endpoint.http_options())
        self._http.headers.update({**headers, "Content-Type": _PROTOBUF})
        self._waiting = bytearray()
        self._has_answered = False

    def write(self, line: bytes) -> None:
        # Protobuf messages that follow each other read as one.
        self._waiting += _as_protobuf(line)
        if len(self._waiting) >= _REQUEST_BYTES:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        response = self._post(bytes(self._waiting))
        self._waiting.clear()
        if not response.is_success:
            kind = UnavailableError if response.status_code in _RETRYABLE else SetupError
            raise kind(f"{self.url} answered {response.status_code}. Check --endpoint, --header and the backend's log.")
        if response.headers.get("content-type", "").startswith(_PROTOBUF):
            try:
                partial = ExportTraceServiceResponse.FromString(response.content).partial_success
            except DecodeError:
                raise SetupError(f"{self.url} answered, but not in OTLP. Check --endpoint.") from None
            self.rejected_spans += partial.rejected_spans
            self.rejection = self.rejection or partial.error_message

    def close(self) -> None:
        self._http.close()

    def _post(self, body: bytes) -> httpx.Response:
        waits_s = iter(_RETRY_WAITS_S)
        while True:
            wait_s: float | None = next(waits_s, None)
            try:
                response = self._http.post(_PATH, content=body)
            except httpx.RequestError as error:
                # A backend that has never answered is a wrong address more often than an outage.
                if wait_s is None or not self._has_answered:
                    reason = str(error) or type(error).__name__
                    raise UnavailableError(f"Cannot send to {self.url} ({reason}). Check --endpoint.") from error
            else:
                self._has_answered = True
                if wait_s is None or response.status_code not in _RETRYABLE:
                    return response
                if (asked_s := read_retry_after(response.headers.get("retry-after", ""))) is not None:
                    wait_s = min(asked_s, LONGEST_WAIT_S)
            time.sleep(wait_s)


def _as_protobuf(line: bytes) -> bytes:
    request = jsontext.loads(line)
    spans = [span for each in request["resourceSpans"] for scope in each["scopeSpans"] for span in scope["spans"]]
    # OTLP/JSON spells ids in hex, and protobuf's own JSON in base64.
    for holder in spans + [link for span in spans for link in span.get("links", ())]:
        for name in holder.keys() & {"traceId", "spanId", "parentSpanId"}:
            holder[name] = base64.b64encode(bytes.fromhex(holder[name] or "")).decode()
    body: bytes = ParseDict(request, ExportTraceServiceRequest()).SerializeToString()
    return body
