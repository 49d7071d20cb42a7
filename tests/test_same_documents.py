"""The receiver, the span processor and `convert` give the same documents, however the spans arrive."""

import gzip
import json
import uuid

import httpx
import msgspec
from hypothesis import given, settings

import otel_traj
from otel_traj.document.scores import RewardRange
from otel_traj.span_processor import sinks
from otel_traj.store.db.database import open_database
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.trajectories import Records
from support.cli import otel_traj as run_cli
from support.scenes import RUN_COUNT, deliveries, play_every_kind_of_run
from support.spans import Tracing, documents, otlp

SHARED_FIELDS = ("agent_id", "task", "tags", "reward", "outcome_score", "score_source", "created_at", "data")


def essence(found):
    return {document["id"]: {name: document[name] for name in SHARED_FIELDS} for document in found}


def post(service, spans):
    headers = {"content-type": "application/x-protobuf", "content-encoding": "gzip"}
    httpx.post(
        f"{service.url}/v1/traces", content=gzip.compress(otlp(spans)), headers=headers, timeout=60
    ).raise_for_status()


def test_every_way_in_gives_the_same_documents(tmp_path, service, data_dir, initialized, monkeypatch):
    monkeypatch.setattr(sinks, "_REWARD_WAIT_S", 600)  # A pause between two spans would write a run twice.
    tracing = Tracing(processor=otel_traj.TrajectorySpanProcessor(otel_traj.JsonlSink(tmp_path / "runs.jsonl")))
    writer = otel_traj.TrajectoryWriter(data_dir=data_dir, processing=False)
    tracing.provider.add_span_processor(otel_traj.TrajectorySpanProcessor(writer))
    spans = play_every_kind_of_run(tracing)
    tracing.provider.shutdown()
    (tmp_path / "spans.pb").write_bytes(otlp(spans))
    post(service, spans)
    assert service.drain(60)

    converted = [json.loads(line) for line in run_cli("convert", tmp_path / "spans.pb").stdout.splitlines()]
    lines = [json.loads(line) for line in (tmp_path / "runs.jsonl").read_text().splitlines()]
    with open_database(data_dir=data_dir) as database:
        written = msgspec.to_builtins(Records(database, RewardRange()).newest(Filters("default"), limit=100))
    assert len(converted) == len(lines) == RUN_COUNT
    assert essence(lines) == essence(converted)
    assert essence(written) == essence(converted)
    assert essence(otel_traj.Client(service.url).list()) == essence(converted)


@given(deliveries())
def test_order_batching_and_repeats_do_not_change_what_is_converted(delivery):
    spans = play_every_kind_of_run(Tracing())
    assert documents(*[[spans[index] for index in batch] for batch in delivery]) == documents(spans)


@settings(max_examples=30)
@given(deliveries())
def test_order_batching_and_repeats_do_not_change_what_is_stored(store, delivery):
    spans = play_every_kind_of_run(Tracing())
    store.organization_id = str(uuid.uuid4())
    ids_seen = set()
    for batch in delivery:
        store.send([spans[index] for index in batch])
        ids_seen |= {document["id"] for document in store.all()}
    expected = essence(documents(spans))
    assert essence(store.all()) == expected
    assert {store.get(seen)["id"] for seen in ids_seen} == set(expected)
