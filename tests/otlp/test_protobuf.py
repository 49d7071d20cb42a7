import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_traj import pipeline
from otel_traj.errors import InvalidInputError
from otel_traj.otlp import read_protobuf_traces
from support.spans import assistant, otlp, user


@pytest.mark.parametrize(("raw", "text"), [(b"\xed\xa0\x80", "\ufffd"), (b"a\xffb", "a\ufffdb")])
def test_text_that_is_not_utf8_costs_no_span(tracing, raw, text):
    tracing.chat([user("<@@@>")], assistant("ok"))
    [trajectory] = pipeline.convert([read_protobuf_traces(otlp(tracing.spans).replace(b"@@@", raw))])
    assert trajectory.task == f"<{text}>"


def test_a_span_without_a_valid_id_is_rejected_alone(tracing):
    tracing.tool_loop()
    request = ExportTraceServiceRequest.FromString(otlp(tracing.spans))
    request.resource_spans[0].scope_spans[0].spans[0].trace_id = b"short"
    batch = read_protobuf_traces(request.SerializeToString())
    assert (len(batch.spans), batch.rejected) == (1, 1)
    assert "16 bytes" in batch.rejection


def test_a_body_that_is_cut_short_is_refused(tracing):
    tracing.tool_loop()
    with pytest.raises(InvalidInputError, match="not an OTLP"):
        read_protobuf_traces(otlp(tracing.spans)[:-9])


def test_spans_that_are_each_others_parents_still_make_a_run(tracing):
    with tracing.span(), tracing.agent():
        tracing.tool_loop()
    request = ExportTraceServiceRequest.FromString(otlp(tracing.spans))
    *_, agent, outer = request.resource_spans[0].scope_spans[0].spans
    outer.parent_span_id = agent.span_id
    [trajectory] = pipeline.convert([read_protobuf_traces(request.SerializeToString())])
    assert trajectory.data == tracing.document()["data"]


@pytest.mark.parametrize(
    "odd", [7, True, "[1, [2], null]", '[{"role": 1, "parts": [{"type": []}]}]', '[{"role": "us', ["a"]]
)
def test_attributes_of_the_wrong_shape_cost_no_turn(tracing, odd):
    names = ["input.messages", "output.messages", "system_instructions", "tool.definitions", "usage.input_tokens"]
    tracing.chat(None, None, **{f"gen_ai.{name}": odd for name in [*names, "response.finish_reasons", "response.id"]})
    assert tracing.document()["data"]["metadata"]["output_tokens"] == 10
