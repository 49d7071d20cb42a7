"""Sends spans and trajectories in batches: to the service, or as OTLP to another backend."""

import base64
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx
from google.protobuf.json_format import ParseDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from otel_traj import jsontext
from otel_traj.client.endpoint import DEFAULT_TIMEOUT_S, Endpoint
from otel_traj.client.requests import Call
from otel_traj.document import Trajectory
from otel_traj.errors import InvalidInputError, SetupError, UnavailableError
from otel_traj.otlp import Batch
from otel_traj.otlp.answers import LONGEST_WAIT_S, Rejection, read_retry_after
from otel_traj.otlp.json_writing import write_json_logs, write_json_traces

_REQUEST_BYTES = 8 * 2**20


@dataclass
class Receipt:
    """What the service did not keep. The runs of `late` spans were stored long ago, and stay as they are."""

    late: int = 0
    refused: int = 0
    reasons: list[str] = field(default_factory=list)


class SpanSender:
    """`send` returns once the service has committed. Failures are subclasses of `otel_traj.Error`."""

    def __init__(self, url: str | None = None) -> None:
        self._endpoint = Endpoint(url, None, DEFAULT_TIMEOUT_S)
        self._http = httpx.Client(**self._endpoint.http_options())
        self.url = self._endpoint.url

    def send(self, batch: Batch) -> Receipt:
        receipt = Receipt()
        if batch.spans:
            self._send("/v1/traces", batch.spans, write_json_traces, receipt)
        if batch.logs:
            self._send("/v1/logs", batch.logs, write_json_logs, receipt)
        return receipt

    def close(self) -> None:
        self._http.close()

    def _send(self, path: str, items: list[Any], write: Callable[[list[Any]], bytes], receipt: Receipt) -> None:
        body = write(items)
        try:
            if len(body) <= _REQUEST_BYTES or len(items) == 1:
                _note(self.post(path, body), receipt)
                return
        except InvalidInputError as error:
            if len(items) == 1:
                receipt.refused += 1
                receipt.reasons.append(str(error))
                return
        # Too large for us, or for a proxy on the way.
        for half in (items[: len(items) // 2], items[len(items) // 2 :]):
            self._send(path, half, write, receipt)

    def post(self, path: str, body: bytes) -> dict[str, Any]:
        with self._endpoint.reaching():
            response = self._http.post(path, content=body, headers={"Content-Type": "application/json"})
        return self._endpoint.read(Call("POST", path), response) or {}


def _note(answer: dict[str, Any], receipt: Receipt) -> None:
    partial = answer.get("partialSuccess") or {}
    rejected = int(partial.get("rejectedSpans") or partial.get("rejectedLogRecords") or 0)
    refused, reason = Rejection(rejected, partial.get("errorMessage") or "").without_late()
    receipt.late += rejected - refused
    if refused:
        receipt.refused += refused
        receipt.reasons.append(reason)


_RECORDS_REQUEST_BYTES = 2 * 2**20
_REQUEST_RECORDS = 200


class RecordSender:
    """Gathers records into requests that are small enough not to hold up ingest. Call `flush` after the last."""

    def __init__(self, post: Callable[[str, bytes], dict[str, Any]], on_refusal: Callable[[str], None]) -> None:
        self._post, self._on_refusal = post, on_refusal
        self._held: list[tuple[str, bytes]] = []
        self._held_bytes = 0
        self.counts = Counter[str]()

    def add(self, place: str, trajectory: Trajectory) -> None:
        encoded = jsontext.dumps(trajectory)
        if self._held_bytes + len(encoded) > _RECORDS_REQUEST_BYTES or len(self._held) == _REQUEST_RECORDS:
            self.flush()
        self._held.append((place, encoded))
        self._held_bytes += len(encoded)

    def flush(self) -> None:
        if self._held:
            self._send(self._held)
        self._held, self._held_bytes = [], 0

    def _send(self, records: list[tuple[str, bytes]]) -> None:
        body = b'{"trajectories":[%b]}' % b",".join(encoded for _, encoded in records)
        try:
            answer = self._post("/v1/trajectories/import", body)
        except InvalidInputError as error:
            if len(records) > 1:
                # Too large for a proxy on the way, or one record spoils the request.
                self._send(records[: len(records) // 2])
                self._send(records[len(records) // 2 :])
                return
            answer = {"refused": [{"index": 0, "reason": str(error)}]}
        self.counts.update({fate: answer.get(fate, 0) for fate in ("added", "known", "deleted")})
        for refusal in answer.get("refused", []):
            self._on_refusal(f"{records[refusal['index']][0]}: the service refused it. {refusal['reason']}")


_PATH = "/v1/traces"
_PROTOBUF = "application/x-protobuf"
_BACKEND_REQUEST_BYTES = 2**20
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
        if len(self._waiting) >= _BACKEND_REQUEST_BYTES:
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
