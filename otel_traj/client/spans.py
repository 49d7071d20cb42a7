"""Sends spans that were read from files to the service."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import httpx

from otel_traj.client.calls import Call
from otel_traj.client.endpoint import DEFAULT_TIMEOUT_S, Endpoint
from otel_traj.errors import InvalidInputError
from otel_traj.otlp import Batch
from otel_traj.otlp.answers import Rejection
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
