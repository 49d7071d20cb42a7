"""TrajectorySpanProcessor with its sinks."""

import json
import subprocess
import sys
import tracemalloc

import pytest

import otel_traj
from otel_traj.span_processor import processor as span_processor
from otel_traj.span_processor import sinks
from otel_traj.store.db.database import open_database
from support.spans import Tracing, assistant, call, user
from support.waiting import wait_for


class ListSink(list):
    write = list.append


def traced_into(sink, **options):
    return Tracing(processor=otel_traj.TrajectorySpanProcessor(sink, **options))


def test_a_finished_run_is_written_once_without_a_flush():
    tracing = traced_into(sink := ListSink())
    with tracing.agent():
        tracing.tool_loop()
    wait_for(lambda: sink)
    tracing.provider.shutdown()
    assert sink == tracing.documents()


def test_a_flush_writes_no_run_that_is_still_going():
    tracing = traced_into(sink := ListSink())
    with tracing.agent():
        tracing.tool_loop()
        assert tracing.provider.force_flush()
        assert sink == []
    assert tracing.provider.force_flush()
    assert len(sink) == 1
    tracing.provider.shutdown()


def test_a_run_cut_off_by_shutdown_is_written_as_incomplete():
    tracing = traced_into(sink := ListSink())
    with tracing.agent():
        tracing.tool_loop()
        tracing.provider.shutdown()
    assert [document["data"]["metadata"]["status"] for document in sink] == ["incomplete"]


def test_a_later_reward_writes_the_run_again_under_its_id():
    tracing, stamp = traced_into(sink := ListSink()), {"otel_traj.run.id": "run-1"}
    with tracing.agent(**stamp):
        tracing.tool_loop(**stamp)
    tracing.provider.force_flush()
    with tracing.span("reward", stamp | {"otel_traj.reward": 1}):
        pass
    tracing.provider.shutdown()
    assert [(document["id"], document["reward"]) for document in sink] == [(sink[0]["id"], None), (sink[0]["id"], 1)]


def test_a_sink_that_fails_is_logged_once_and_gets_the_run_when_it_recovers(caplog):
    class FullDisk(ListSink):
        full = True

        def write(self, trajectory):
            if self.full:
                raise OSError("No space left on device")
            self.append(trajectory)

    tracing = traced_into(sink := FullDisk())
    tracing.chat([user("hi")], assistant("Hello"))
    assert not tracing.provider.force_flush()
    assert not tracing.provider.force_flush()
    sink.full = False
    assert tracing.provider.force_flush()
    tracing.provider.shutdown()
    assert (len(sink), caplog.text.count("No space left")) == (1, 1)


def test_nul_lone_surrogates_and_nan_cost_no_span(tmp_path):
    tracing = traced_into(otel_traj.JsonlSink(tmp_path / "runs.jsonl"))
    with tracing.agent("a\0b\ud800", **{"otel_traj.run.attributes": '{"loss": NaN}'}):
        tracing.chat([user("x\0y\udc00z")], assistant("ok"), **{"gen_ai.request.temperature": float("nan")})
    tracing.provider.shutdown()
    document = json.loads((tmp_path / "runs.jsonl").read_bytes())
    [turn] = document["data"]["turns"]
    assert (document["agent_id"], turn["messages"][0]["content"][0]["text"]) == ("a\ufffdb\ufffd", "x\0y\ufffdz")
    assert (turn["settings"], document["data"]["metadata"]["attributes"]) == ({}, {"loss": None})


def test_a_line_that_a_crash_cut_short_does_not_spoil_the_next(tmp_path):
    (path := tmp_path / "runs.jsonl").write_text('{"id": "cut')
    otel_traj.JsonlSink(path).write({"id": "whole"})
    assert path.read_text().splitlines()[1] == '{"id":"whole"}'


def test_set_up_mistakes_say_what_to_do(tmp_path):
    with pytest.raises(otel_traj.SetupError, match="Choose another path"):
        otel_traj.JsonlSink(tmp_path)
    with pytest.raises(otel_traj.SetupError, match="JsonlSink"):
        otel_traj.TrajectorySpanProcessor("runs.jsonl")


FORKING_AGENT = """
import os, sys, otel_traj
from opentelemetry.sdk.trace import TracerProvider
provider = TracerProvider()
writer = otel_traj.TrajectoryWriter(sys.argv[1], processing=False)
provider.add_span_processor(otel_traj.TrajectorySpanProcessor(writer))
def call(model):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
    provider.get_tracer("app").start_span("chat", attributes=attributes).end()
call("before")
if child := os.fork():
    os.waitpid(child, 0)
call("parent" if child else "child")
"""


def test_the_writer_stores_the_runs_of_a_process_and_its_fork_at_exit(store, database_url):
    subprocess.run([sys.executable, "-c", FORKING_AGENT, database_url], check=True)
    assert sorted(d["data"]["metadata"]["models"] for d in store.all()) == [["before"], ["child"], ["parent"]]


def test_the_writer_has_its_runs_summarised(store, database_url):
    tracing = traced_into(otel_traj.TrajectoryWriter(database_url))
    tracing.tool_loop()
    assert tracing.provider.force_flush()
    assert "Where is order 7?" in wait_for(lambda: store.only()["searchable_summary"])
    tracing.provider.shutdown()


EXITING_AGENT = """
import sys, otel_traj
from opentelemetry.sdk.trace import TracerProvider
provider = TracerProvider()
writer = otel_traj.TrajectoryWriter(data_dir=sys.argv[1], processing=False)
provider.add_span_processor(otel_traj.TrajectorySpanProcessor(writer))
provider.get_tracer("app").start_span("chat", attributes={"gen_ai.operation.name": "chat"}).end()
"""


def test_the_last_run_is_stored_before_the_embedded_database_stops(data_dir, initialized):
    subprocess.run([sys.executable, "-c", EXITING_AGENT, data_dir], check=True)
    with open_database(data_dir=data_dir) as database, database.autocommit() as connection:
        assert connection.execute("SELECT count(*) FROM otel_traj.trajectories").fetchone() == (1,)


def test_a_flush_does_not_take_a_finished_sub_agent_for_a_run():
    tracing = traced_into(sink := ListSink())
    with tracing.span("handler"):
        with tracing.agent("lead"):
            tracing.chat([user("Plan")], assistant(None, call("ask")))
            with tracing.tool("ask"), tracing.agent("helper"):
                tracing.tool_loop()
            assert tracing.provider.force_flush()
        assert tracing.provider.force_flush()
        assert [document["agent_id"] for document in sink] == ["lead"]
    tracing.provider.shutdown()


class PickySink(ListSink):
    picky = True

    def write(self, trajectory):
        if self.picky and trajectory["task"] == "too large":
            raise ValueError("too large")
        self.append(trajectory)


def test_a_run_that_the_sink_refuses_holds_up_no_other():
    tracing = traced_into(sink := PickySink())
    for task in ("too large", "fine"):
        tracing.chat([user(task)], assistant("ok"))
    assert not tracing.provider.force_flush()
    tracing.provider.shutdown()
    assert [document["task"] for document in sink] == ["fine"]


def test_refused_runs_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(sinks, "_MAX_OBSERVATIONS", 3)
    tracing = traced_into(sink := PickySink())
    for _ in range(10):
        tracing.chat([user("too large")], assistant("ok"))
    assert not tracing.provider.force_flush()
    sink.picky = False
    tracing.provider.shutdown()
    assert len(sink) == 3


@pytest.mark.slow
def test_a_long_runs_history_is_held_once():
    processor, tracing = otel_traj.TrajectorySpanProcessor(ListSink()), Tracing()
    with tracing.agent():
        for _ in range(20):
            tracing.chat([user("x" * 1_000_000)], assistant("ok"))
    tracemalloc.start()
    for span in tracing.spans[:-1]:
        processor.on_end(span)
        processor.force_flush()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    processor.shutdown()
    assert held < 8_000_000


def test_a_run_that_waits_past_the_idle_time_is_neither_cut_up_nor_assembled_over_and_over(monkeypatch):
    assemblies, assemble = [], sinks.assemble
    monkeypatch.setattr(sinks, "assemble", lambda *args: assemblies.append(1) or assemble(*args))
    tracing = traced_into(sink := ListSink(), idle_timeout_s=0)
    with tracing.agent("lead"):
        tracing.chat([user("Plan")], assistant(None, call("ask")))
        with tracing.tool("ask"), tracing.agent("helper"):
            tracing.tool_loop()
        assert tracing.provider.force_flush()
        before = len(assemblies)
        assert tracing.provider.force_flush()
        assert (sink, len(assemblies)) == ([], before)
    tracing.provider.shutdown()
    assert sink == tracing.documents()


def test_a_run_that_loses_spans_to_a_full_queue_says_so(monkeypatch):
    monkeypatch.setattr(span_processor, "_TICK_S", 600)
    monkeypatch.setattr(span_processor, "_MAX_QUEUED_SPANS", 2)
    tracing = traced_into(sink := ListSink())
    with tracing.agent():
        tracing.tool_loop()
        tracing.tool_loop("And order 8?", "c2")
    tracing.provider.shutdown()
    ((status, gaps),) = [(run["data"]["metadata"]["status"], run["data"]["metadata"]["gaps"]) for run in sink]
    assert (status, "dropped_spans" in gaps) == ("completed", True)
