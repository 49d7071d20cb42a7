"""What an OTLP receiver's answer tells a sender: which spans it did not keep, and when to try again."""

import re
import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_traj.errors import InvalidInputError, UnavailableError

# A wrong clock or a typing error in a receiver must not stop a sender for good.
LONGEST_WAIT_S = 300.0

_REASON_LIMIT_CHARS = 300
_LATE = re.compile(r"(\d+) [a-z ]+\(s\) came after their run's revision window.*")


class NoAnswerError(UnavailableError):
    """Nothing listens there, as opposed to a receiver that is busy."""


class BusyError(UnavailableError):
    """The receiver asks for the request again, after `wait_s` if it names a time."""

    def __init__(self, message: str, wait_s: float | None = None) -> None:
        super().__init__(message)
        self.wait_s = None if wait_s is None else min(max(wait_s, 0), LONGEST_WAIT_S)


class TooLargeError(InvalidInputError):
    """A smaller request may be accepted."""


class Rejection(NamedTuple):
    """A partial success. With no spans, its reason is a warning. Neither is a reason to send again."""

    spans: int = 0
    reason: str = ""

    def without_late(self) -> "Rejection":
        """Without the spans of runs that our service stored long ago, which are no loss."""
        late = int(found[1]) if (found := _LATE.search(self.reason)) else 0
        return Rejection(self.spans - late, _LATE.sub("", self.reason).strip())


def read_rejection(body: bytes) -> Rejection:
    """From the body of a success, in either encoding. Many receivers send none, or one that is not OTLP."""
    response = ExportTraceServiceResponse()
    with suppress(DecodeError, json_format.ParseError, ValueError):
        if body.startswith(b"{"):
            json_format.Parse(body, response, ignore_unknown_fields=True)
        else:
            response.ParseFromString(body)
    partial = response.partial_success
    reason = "".join(each if each.isprintable() else " " for each in partial.error_message[:_REASON_LIMIT_CHARS])
    return Rejection(max(partial.rejected_spans, 0), reason)


def read_retry_after(header: str) -> float | None:
    """Seconds from now. The header holds seconds or an HTTP date."""
    if (header := header.strip()).replace(".", "", 1).isdecimal():
        return float(header)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(header)
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0)
    return None
