"""Whatever drops a span between the agent and the service, the run says so."""

import httpx
import pytest

import otel_traj
from otel_traj import pipeline
from otel_traj.capture.export import delivery
from otel_traj.formats.exporters.exporting import Export
from otel_traj.formats.exporters.registry import Options
from otel_traj.otlp import read_protobuf_traces
from support.llm import Answer
from support.llm_openai import reply, tool_call

pytestmark = pytest.mark.usefixtures("strict_capture")

STEPS = 6


def agent(llm, *, marked=True, notes="", after_step=lambda step: None):
    def loop():
        messages = [{"role": "user", "content": f"Fix it. {notes}"}]
        for step in range(STEPS):
            is_last = step == STEPS - 1
            llm.script(reply("Done") if is_last else reply(tool_calls=[tool_call(f"c{step}", "look", "{}")]))
            answer = httpx.post(f"{llm.url}/chat/completions", json={"model": "m", "messages": messages}).json()
            messages += [answer["choices"][0]["message"], {"role": "tool", "tool_call_id": f"c{step}", "content": "ok"}]
            after_step(step)

    if not marked:
        return loop()
    with otel_traj.run() as run:
        loop()
    return run.reward(1)


def stored(requests):
    (run,) = pipeline.convert(read_protobuf_traces(request.body) for request in requests)
    return run


def is_trained_on(run):
    return any(piece for _, piece in Export(Options(to="chat")).pieces([run]))


@pytest.mark.parametrize("marked", [True, False])
def test_any_one_missing_span_makes_a_gap(captured, llm, marked):
    agent(llm, marked=marked)
    spans = [span for span in captured.spans if span.name != "otel_traj.reward"]
    (whole,) = pipeline.convert_spans(spans + spans[:2])
    assert whole.data["metadata"]["gaps"] == []
    for lost in spans:
        (run,) = pipeline.convert_spans(span for span in spans if span is not lost)
        assert ("no_root" if lost is spans[-1] else "dropped_spans") in run.data["metadata"]["gaps"]


@pytest.mark.parametrize("refused", [None, 2, STEPS - 1])
def test_a_run_with_a_refused_batch_is_not_trained_on(otlp_sink, llm, monkeypatch, refused):
    """The last batch holds the run's own span."""
    monkeypatch.setattr(delivery, "_BATCH_DELAY_S", 600)
    otel_traj.instrument(endpoint=otlp_sink.url)
    otlp_sink.script(*(Answer([], 500 if step == refused else 200) for step in range(STEPS)))
    agent(llm, after_step=lambda step: step == STEPS - 1 or otel_traj.flush())
    otel_traj.flush()
    run = stored(request for step, request in enumerate(otlp_sink.requests) if step != refused)
    assert (bool(run.data["metadata"]["gaps"]), is_trained_on(run)) == (bool(refused), not refused)


@pytest.mark.parametrize(("limit_bytes", "gap"), [(50_000, "no_input"), (9_000, "dropped_spans")])
def test_a_full_queue_keeps_the_runs_end_and_reward(otlp_sink, llm, monkeypatch, limit_bytes, gap):
    monkeypatch.setattr(delivery, "QUEUE_LIMIT_BYTES", limit_bytes)
    otlp_sink.script(Answer([gate := otlp_sink.gate()]))
    otel_traj.instrument(endpoint=otlp_sink.url)
    agent(llm, notes="x" * 30_000)
    gate.set()
    otel_traj.uninstrument()
    run = stored(otlp_sink.requests)
    metadata, turns = run.data["metadata"], run.data["turns"]
    assert (run.reward, metadata["status"], gap in metadata["gaps"]) == (1, "completed", True)
    assert (len(turns) == STEPS, turns[-1]["fidelity"]) == (gap == "no_input", "reconstructed")
    assert not is_trained_on(run)


@pytest.mark.parametrize(("limit_bytes", "gaps"), [(50_000, []), (20_000, ["no_input"])])
def test_a_request_that_is_too_large_is_sent_in_smaller_ones(otlp_sink, llm, limit_bytes, gaps):
    otlp_sink.default = lambda request: Answer([], 413 if len(request.body) > limit_bytes else 200)
    otel_traj.instrument(endpoint=otlp_sink.url)
    agent(llm, notes="x" * 30_000)
    assert otel_traj.flush()
    run = stored(request for request in otlp_sink.requests if len(request.body) <= limit_bytes)
    assert (len(run.data["turns"]), run.data["metadata"]["gaps"]) == (STEPS, gaps)
