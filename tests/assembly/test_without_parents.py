"""Real recordings with their span trees taken apart, as they are when an application has no spans of its own."""

import random

import msgspec
import pytest

from otel_traj import pipeline
from otel_traj.observation import ModelCall
from otel_traj.otlp import Batch
from support.otlp_files import read_recording


def converted(batch):
    return msgspec.to_builtins(pipeline.convert([batch]))


def substance(document):
    return [
        (turn["input_tokens"], [(message["role"], message["content"]) for message in turn["messages"]])
        for turn in document["data"]["turns"]
    ]


def with_a_trace_for_each_call(batch):
    calls = {found.span_id for found in pipeline.observe(batch) if type(found) is ModelCall}
    parents = {span.span_id: span.parent_id for span in batch.spans}

    def outermost_call(span_id):
        if span_id not in parents:
            return None
        return outermost_call(parents[span_id]) or (span_id if span_id in calls else None)

    kept = Batch(*([item for item in items if outermost_call(item.span_id)] for items in (batch.spans, batch.logs)))
    for item in (*kept.spans, *kept.logs):
        item.trace_id = outermost_call(item.span_id) * 2
    for span in kept.spans:
        if span.trace_id == span.span_id * 2:
            span.parent_id, span.parent_is_remote = None, False
    return kept


@pytest.mark.parametrize(
    "name",
    [
        "openllmetry-anthropic--weather",
        "openllmetry-anthropic--http429",
        "logfire-openai--retry",
        "logfire-anthropic--retry",
        "openlit-openai--retry",
        "otel-openai-v2-logs--weather",
        "openinference-anthropic--weather",
    ],
)
def test_calls_without_a_parent_are_still_one_run_and_count_once(name, store):
    [whole] = converted(read_recording(name))
    bare = with_a_trace_for_each_call(read_recording(name))
    [document] = converted(bare)
    assert substance(document) == substance(whole)

    requests = [Batch([span]) for span in bare.spans] + [Batch([], bare.logs)]
    random.Random(name).shuffle(requests)
    for request in requests:
        store.assembler.stage("default", pipeline.observe(request))
        assert store.assembler.drain(60)
    assert store.only()["data"] == document["data"]


@pytest.mark.parametrize("name", ["strands--subagent", "pydantic-ai--subagent", "otel-genai-langgraph--subagent"])
def test_a_sub_agent_stays_in_its_run_when_the_root_never_arrives(name):
    [whole] = converted(batch := read_recording(name))
    [document] = converted(Batch([span for span in batch.spans if span.parent_id]))
    assert (substance(document), document["data"]["metadata"]["status"]) == (substance(whole), "incomplete")
