"""What a batch is said to have held, which `doctor` reports."""

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from otel_traj.dialects import genai
from otel_traj.dialects.reading import NO_DIALECT, read_batch
from otel_traj.otlp import read_protobuf_traces


def test_a_reward_or_a_metric_is_not_counted_as_discarded(tracing):
    for attributes in ({"otel_traj.reward": 1.0}, {"otel_traj.metric.steps": 3}, {"http.route": "/"}):
        with tracing.span("span", attributes):
            pass
    batch = read_protobuf_traces(encode_spans(tracing.spans).SerializeToString())
    read_batch(batch)
    assert batch.counts == {(genai.NAME, "evaluations"): 2, (NO_DIALECT, "other_spans"): 1}
