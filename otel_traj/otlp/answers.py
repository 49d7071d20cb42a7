"""What an OTLP receiver's answer tells a sender: which spans it did not keep, and when to try again."""

import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import NamedTuple, Self

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_traj import jsontext
from otel_traj.errors import Error, UnavailableError

# How many of the rejected spans came after the revision window. OTLP's answer has no field for that.
LATE_HEADER = "otel-traj-late"
# Our service says with this header that a call's span may refer to an earlier call for the history that they share.
REFERENCES_HEADER = "otel-traj-references"
# Protobuf with such spans. It has a type of its own so that any other receiver refuses it whole.
REFERENCES_TYPE = "application/vnd.otel-traj.references+protobuf"
# The answer if an earlier call is unknown. Its body is {"missing": [the span ids of those calls]}.
MISSING_BASE_STATUS = 412

_FIRST_BACKOFF_S = 0.25
_LONGEST_BACKOFF_S = 5.0
# A wrong clock or a typing error in a receiver must not stop a sender for good.
_LONGEST_RETRY_AFTER_S = 300.0
_REASON_LIMIT_CHARS = 300


class NoAnswerError(UnavailableError):
    """Nothing listens there, as opposed to a receiver that is busy."""


class BusyError(UnavailableError):
    """The receiver asks for the request again, after `wait_s` if it names a time."""

    def __init__(self, message: str, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.wait_s = None if wait_s is None else min(max(wait_s, 0), _LONGEST_RETRY_AFTER_S)


class MissingBaseError(Error):
    """Our service does not have the earlier calls that spans refer to, and has kept nothing of the request."""

    def __init__(self, message: str, body: bytes) -> None:
        super().__init__(message)
        self.span_ids: set[str] = set()
        with suppress(ValueError, TypeError, KeyError):
            self.span_ids = set(jsontext.loads(body)["missing"])


class ReceiverError(Error):
    """A fault in the receiver, such as HTTP 500. OTLP forbids a retry, since the request may be the cause."""


class Rejection(NamedTuple):
    """A partial success. With no spans, its reason is a warning. Neither is a reason to send again.

    Of the rejected `spans` (or log records), the `late` ones belong to runs that our service stored long ago.
    """

    spans: int = 0
    reason: str = ""
    late: int = 0

    @property
    def lost(self) -> int:
        return self.spans - self.late

    @classmethod
    def total(cls, rejections: Iterable[Self]) -> Self:
        """With the reason for the first loss."""
        parts = list(rejections)
        reason = next((part.reason for part in parts if part.lost), "")
        return cls(sum(part.spans for part in parts), reason, sum(part.late for part in parts))


def backoff_s(failures: int, error: Exception | None = None) -> float:
    """How long to wait after a failure that follows `failures` others. Never less than the receiver asks."""
    own_s = min(_FIRST_BACKOFF_S * 2.0 ** min(failures, 32), _LONGEST_BACKOFF_S)
    return max(own_s, error.wait_s or 0) if isinstance(error, BusyError) else own_s


def read_rejection(body: bytes, late_header: str = "") -> Rejection:
    """From the body of a success, in either encoding. Many receivers send none, or one that is not OTLP."""
    # The answer to log records has the same fields under other names.
    response = ExportTraceServiceResponse()
    with suppress(DecodeError, json_format.ParseError, ValueError):
        if body.startswith(b"{"):
            json_format.Parse(body.replace(b'"rejectedLogRecords"', b'"rejectedSpans"'), response, True)
        else:
            response.ParseFromString(body)
    rejected = max(response.partial_success.rejected_spans, 0)
    late = int(late_header[:18]) if late_header.isdecimal() else 0
    return Rejection(rejected, _printable(response.partial_success.error_message), min(late, rejected))


def read_reason(body: bytes, content_type: str) -> str:
    """From the body of a refusal: a google.rpc.Status in either encoding, or our REST API's `detail`. May be empty."""
    with suppress(DecodeError, ValueError):
        if "protobuf" in content_type:
            return _printable(Status.FromString(body).message)
        answer = jsontext.loads(body)
        if isinstance(answer, dict) and isinstance(reason := answer.get("message") or answer.get("detail"), str):
            return _printable(reason)
    return ""


def read_retry_after(header: str) -> float | None:
    """Seconds from now. The header holds seconds or an HTTP date."""
    if (header := header.strip()).replace(".", "", 1).isdecimal():
        return float(header)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(header)
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0)
    return None


def _printable(reason: str) -> str:
    return "".join(each if each.isprintable() else " " for each in reason[:_REASON_LIMIT_CHARS])
