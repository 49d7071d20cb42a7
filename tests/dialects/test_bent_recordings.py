"""Real recordings, damaged in the ways that telemetry is on its way to us."""

import json
import re

import pytest

from otel_traj import jsontext, pipeline
from support.otlp_files import RECORDINGS, read_recording

WEATHER = sorted(path.name for path in RECORDINGS.glob("*--weather"))
SAID = re.compile("Paris|Tokyo|concise| C,")


def data_of(batch):
    [document] = jsontext.loads(jsontext.dumps(pipeline.convert([batch])))
    assert not batch.rejected
    return document["data"]


def attributes_in(batch):
    events = [event for span in batch.spans for event in span.events]
    return [holder.attributes for holder in (*batch.spans, *events, *batch.logs)]


def conversation(data):
    fields = ("role", "content", "tool_calls", "tool_call_id")
    return [
        (turn["input_tokens"], turn["output_tokens"], [[m.get(key) for key in fields] for m in turn["messages"]])
        for turn in data["turns"]
    ]


def lose_the_root(batch, root):
    batch.spans.remove(root)


def move_the_parent_elsewhere(batch, root):
    root.parent_id, root.parent_is_remote = "ab" * 8, True


def close_a_cycle(batch, root):
    root.parent_id = next(span.span_id for span in batch.spans if span.parent_id == root.span_id)


def skew_the_clocks(batch, root):
    root.start_ns, root.end_ns = root.start_ns + 10**11, root.end_ns + 10**11
    for record in batch.logs:
        record.time_ns -= 10**11


@pytest.mark.parametrize("bend", [lose_the_root, move_the_parent_elsewhere, close_a_cycle, skew_the_clocks])
def test_a_bent_tree_gives_the_same_conversation(bend):
    for name in WEATHER:
        if name.startswith("litellm") and bend is lose_the_root:
            continue  # LiteLLM writes a call onto the root.
        batch = read_recording(name)
        bend(batch, next(span for span in batch.spans if not span.parent_id))
        assert conversation(data_of(batch)) == conversation(data_of(read_recording(name))), name


@pytest.mark.parametrize("name", WEATHER)
def test_content_that_was_deleted_on_the_way_is_named_as_missing(name):
    batch = read_recording(name)
    for attributes in attributes_in(batch):
        for key in [key for key, value in attributes.items() if SAID.search(str(value))]:
            del attributes[key]
    for record in batch.logs:
        record.body = None
    data = data_of(batch)
    assert {"no_content", "no_input"} & set(data["metadata"]["gaps"])
    assert "exact" not in [turn["fidelity"] for turn in data["turns"]]


@pytest.mark.parametrize("name", ["logfire-openai--retry", "logfire-openai-v1--retry", "openlit-openai--weather"])
def test_calls_that_lost_their_oldest_attributes_are_still_counted_once(name):
    batch = read_recording(name)
    for span in batch.spans:
        span.dropped_attributes = len(span.attributes) > 20
        span.attributes = dict(list(span.attributes.items())[-20:])
    data = data_of(batch)
    assert data["metadata"]["step_count"] == data_of(read_recording(name))["metadata"]["step_count"]
    assert "dropped_attributes" in data["metadata"]["gaps"]


@pytest.mark.parametrize("name", WEATHER)
def test_no_header_or_key_is_observed(name):
    batch = read_recording(name)
    names = "http.request.header.authorization ai.request.headers.authorization gen_ai.request.api_key llm.headers"
    options = {"api_key": "sk-private", "extra_headers": {"Authorization": "sk-private"}}
    for span in batch.spans:
        span.attributes |= dict.fromkeys(names.split(), "sk-private")
        for key, value in span.attributes.items():
            body = jsontext.parsed(value)
            if isinstance(body, dict) and (
                key.endswith(("invocation_parameters", "model.parameters")) or body.keys() >= {"model", "messages"}
            ):
                span.attributes[key] = json.dumps(body | options)
    assert b"sk-private" not in jsontext.dumps(pipeline.observe(batch))
