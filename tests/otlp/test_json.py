import json
import math

import pytest

from otel_traj.errors import InvalidInputError
from otel_traj.otlp import read_json, read_protobuf
from otel_traj.otlp.protobuf import signal_of
from support.needs import ROOT
from support.otlp_json import as_dumped_json, as_otlp_json

IDS = {"traceId": "5B8EFFF798038103D269B633813FC60C", "spanId": "eee19b7ec3c1b174"}


def read(*spans):
    return read_json(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode(), "traces")


def test_every_recording_reads_as_it_does_in_protobuf_and_is_known_for_its_signal():
    paths = sorted((ROOT / "tests/recordings/otlp").glob("*/*.pb"))
    assert {path.name.split("-")[0] for path in paths} == {"traces", "logs"}
    for path in paths:
        body, signal = path.read_bytes(), path.name.split("-")[0]
        assert signal_of(body) == signal, path
        for write in (as_otlp_json, as_dumped_json):
            assert read_json(json.dumps(write(body, signal)).encode(), signal) == read_protobuf(body, signal), path


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ({"intValue": "-9007199254740993"}, -9007199254740993),
        ({"intValue": 7}, 7),
        ({"intValue": "1e3"}, 1000),
        ({"intValue": 1e30}, "1e30"),
        ({"intValue": "1e999999999"}, "1e999999999"),
        ({"doubleValue": "-Infinity"}, -math.inf),
        ({"doubleValue": 2}, 2.0),
        ({"stringValue": None, "boolValue": False}, False),
        ({"stringValue": "cut \ud83d"}, "cut \ufffd"),
        ({"bytesValue": "-_8"}, "+/8="),
        ({"arrayValue": {}}, []),
        ({"kvlistValue": {"values": [{"key": "a"}]}}, {"a": None}),
        ({"futureValue": 1}, None),
    ],
)
def test_values(written, value):
    (span,) = read(IDS | {"attributes": [{"key": "k", "value": written}]}).spans
    assert repr(span.attributes["k"]) == repr(value)


def test_nulls_unknown_fields_and_upper_case_ids():
    nulls = dict.fromkeys(["parentSpanId", "status", "events", "name", "flags"])
    nan = [{"key": "k", "value": {"doubleValue": "NaN"}}]
    (span,) = read(IDS | nulls | {"links": [IDS], "future": [1], "endTimeUnixNano": 2**62 + 1, "attributes": nan}).spans
    assert (span.trace_id, span.parent_id, span.end_ns) == (IDS["traceId"].lower(), None, 2**62 + 1)
    assert math.isnan(span.attributes["k"])


@pytest.mark.parametrize(
    "bad", [7, {}, IDS | {"spanId": "00" * 8}, IDS | {"traceId": "xyz"}, IDS | {"events": 1}, IDS | {"status": []}]
)
def test_a_bad_span_costs_no_other(bad):
    batch = read(IDS, bad, IDS)
    assert (len(batch.spans), batch.rejected) == (2, 1)


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"resourceSpans": 1}', b'{"resourceLogs": []}', b"[" * 100_000])
def test_what_is_no_request_of_the_signal_is_refused(body):
    with pytest.raises(InvalidInputError):
        read_json(body, "traces")
