from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_traj.otlp import read_protobuf_traces
from otel_traj.otlp.writing import write_protobuf_traces
from support.scenes import play_every_kind_of_run
from support.spans import Tracing, otlp


def spans_in(body):
    request = ExportTraceServiceRequest.FromString(body)
    found = [(r.resource, s.scope, span) for r in request.resource_spans for s in r.scope_spans for span in s.spans]
    return sorted(found, key=lambda item: item[2].span_id)


def test_it_writes_what_the_sdks_encoder_writes(tracing):
    values = {"flag": False, "ratio": 0.5, "none": [], "list": [1, 2], "empty": ""}
    with Tracing().span() as remote, tracing.under(remote, remote=True), tracing.span("odd", values) as span:
        span.record_exception(ValueError("no"))
    spans = play_every_kind_of_run(tracing)
    assert spans_in(write_protobuf_traces(spans)) == spans_in(otlp(spans))


def test_values_that_protobuf_refuses_cost_no_span(tracing):
    with tracing.span("a\ud800", {"text\ud800": "b\udc00", "huge": 2**70, "list": ["c\ud800"]}):
        pass
    [span] = read_protobuf_traces(write_protobuf_traces(tracing.spans)).spans
    assert span.name == "a\ufffd"
    assert span.attributes == {"text\ufffd": "b\ufffd", "huge": str(2**70), "list": ["c\ufffd"]}


def test_lengths_on_both_sides_of_a_longer_encoding(tracing):
    for size in (*range(200), *range(16_000, 16_400)):
        with tracing.span("s", {"text": "x" * size}):
            pass
    for span in tracing.spans:
        assert spans_in(write_protobuf_traces([span])) == spans_in(otlp([span]))
