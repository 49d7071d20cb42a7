"""The request weigher against protobuf's own decoder, with limits so low that small inputs reach them."""

from unittest import mock

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_traj.errors import TooLargeError
from otel_traj.otlp import bounds

LIMITS = {
    "MAX_RECORDS": 24,
    "MAX_BRACKETS": 400,
    "MAX_COMMAS": 1200,
    "MAX_FIELD_BYTES": 2400,
    "_SMALL_BYTES": 24,
    "_CHUNK_BYTES": 512,
}


def weight_of(body, is_protobuf):
    """None if it is refused."""
    with mock.patch.multiple(bounds, **LIMITS):
        try:
            return bounds.weigh(body, is_protobuf=is_protobuf)
        except TooLargeError:
            return None


def check_weight(form, body):
    """Whatever is past a limit is refused, and nothing that is within them all."""
    weight = weight_of(body, form != "json")
    assert weight is None or weight >= len(body), "a body weighs less than its size"
    if form == "json":
        assert (weight is None) == _has_too_much_json(body), "JSON was misjudged"
        return
    try:
        request = (ExportLogsServiceRequest if form == "logs.pb" else ExportTraceServiceRequest).FromString(body)
    except DecodeError:
        return
    request.DiscardUnknownFields()
    levels = _levels(request)
    assert weight is None or len(levels[-1]) <= LIMITS["MAX_RECORDS"], "too many records were let through"
    plain = request.SerializeToString()
    # A byte counts four times at most, as part of an empty entry.
    may_be_dense = 4 * sum(byte < 32 for byte in plain) > LIMITS["MAX_FIELD_BYTES"]
    fields = sum(_field_count(message) for level in levels[:-1] for message in level)
    if fields <= LIMITS["MAX_RECORDS"] and not may_be_dense and not _has_too_much_json(plain):
        assert weight_of(plain, True) is not None, "a request within the limits was refused"


def _has_too_much_json(body):
    return body.count(b"[") + body.count(b"{") > LIMITS["MAX_BRACKETS"] or body.count(b",") > LIMITS["MAX_COMMAS"]


def _levels(request):
    """The request, its resources, their scopes, and their spans or log records."""
    levels = [[request]]
    for number in (1, 2, 2):
        found = (values for message in levels[-1] for field, values in message.ListFields() if field.number == number)
        levels.append([value for values in found for value in values])
    return levels


def _field_count(message):
    values = [value for _, value in message.ListFields()]
    return sum(len(value) if hasattr(value, "add") else 1 for value in values)
