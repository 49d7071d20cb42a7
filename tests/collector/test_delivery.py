import json
import signal
from contextlib import contextmanager

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from otel_traj import Client
from support import cli
from support.collector import REQUESTS, Sink, recorded
from support.needs import shared
from support.ports import free_port
from support.spans import Tracing, otlp
from support.waiting import wait_for


@contextmanager
def serving(database_url, port):
    settings = {"OTEL_TRAJ_DATABASE_URL": database_url, "OTEL_TRAJ_GRPC_PORT": 0}
    with cli.started("serve", "--port", port, "--no-processing", env=settings) as process:
        assert "listening" in process.stdout.readline(), process.communicate()
        with Client(f"http://127.0.0.1:{port}") as client:
            yield client


def data_of(records):
    return sorted((record["data"] for record in records), key=lambda data: data["run_id"])


def stored(client):
    return data_of(client.iterate())


def a_run(number=0):
    tracing = Tracing()
    with tracing.agent():
        tracing.tool_loop(f"Where is order {number}?")
    return tracing


def test_the_recordings_give_what_convert_gives(collector, sinks, database_url):
    folders = sorted(path.parent for path in shared("recordings/otlp").glob("*/truth.json"))
    files = [path for folder in folders for path in folder.glob("*-[0-9]*")]
    expected = data_of(map(json.loads, cli.otel_traj("convert", *files).stdout.splitlines()))
    assert len(expected) >= len(folders)

    with serving(database_url, free_port()) as client:
        running = collector(client.url, sinks[1].url)
        for folder in folders:
            for kind, body in recorded(folder):
                running.send(body, kind)
        settle(client, expected)


def settle(client, expected):
    try:
        wait_for(lambda: stored(client) == expected)
    finally:
        assert stored(client) == expected


@pytest.mark.slow
@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_every_run_is_there_once_after_both_restart(collector, sinks, database_url, stop_signal):
    runs = [a_run(number) for number in range(30)]
    # Both interruptions come in the middle of a run.
    requests = [otlp([span]) for run in runs for span in run.spans]
    port = free_port()
    running = collector(f"http://127.0.0.1:{port}", sinks[1].url)

    with serving(database_url, port) as client:
        for body in requests[:20]:
            running.send(body)
        wait_for(lambda: stored(client))
        for body in requests[20:31]:
            running.send(body)
    for body in requests[31:62]:
        running.send(body)
    running.restart(stop_signal)
    for body in requests[62:]:
        running.send(body)

    with serving(database_url, port) as client:
        settle(client, data_of(run.document() for run in runs))


def test_a_dead_backend_with_a_full_queue_does_not_touch_our_branch(collector, sinks):
    ours, _ = sinks
    running = collector(ours.url, f"http://127.0.0.1:{free_port()}", OTEL_TRAJ_BACKEND_QUEUE_BYTES="3000")
    for number in range(40):
        running.send(otlp(a_run(number).spans))

    wait_for(lambda: "queue is full" in running.log)
    ours.wait_for(120)


def test_our_outage_does_not_touch_the_backend(collector, sinks):
    _, backend = sinks
    port = free_port()
    running = collector(f"http://127.0.0.1:{port}", backend.url)
    for number in range(40):
        running.send(otlp(a_run(number).spans))

    backend.wait_for(120)
    with Sink(port) as ours:
        ours.wait_for(120)
    assert len(backend.spans) == 120


def test_what_our_queue_cannot_take_is_not_acknowledged(collector, sinks):
    running = collector(f"http://127.0.0.1:{free_port()}", sinks[1].url, OTEL_TRAJ_COLLECTOR_QUEUE_BYTES="5000")
    statuses = [running.post(otlp(a_run(number).spans)).status_code for number in range(10)]
    assert (statuses[0], statuses[-1]) == (200, 503)


def test_each_key_goes_to_its_own_destination(collector, sinks):
    ours, backend = sinks
    keys = {"OTEL_TRAJ_API_KEY": "our-key", "OTEL_TRAJ_BACKEND_HEADERS": "{x-api-key: their-key}"}
    running = collector(ours.url, backend.url, **keys)
    running.send(otlp(a_run().spans))

    for sink in sinks:
        sink.wait_for(3)
    assert (ours.headers["authorization"], ours.headers["x-api-key"]) == ("Bearer our-key", None)
    assert (backend.headers["authorization"], backend.headers["x-api-key"]) == (None, "their-key")


def test_a_large_request_passes_over_grpc_and_one_near_our_limit_is_refused(fork):
    def request(mebibytes):
        tracing = Tracing()
        tracing.ran_tool(result="x" * mebibytes * 2**20)
        return otlp(tracing.spans)

    with grpc.insecure_channel(fork.collector.grpc, [("grpc.enable_http_proxy", 0)]) as channel:
        export = TraceServiceStub(channel).Export
        export(REQUESTS["traces"].FromString(request(25)), timeout=60)
        with pytest.raises(grpc.RpcError, match="larger than max"):
            export(REQUESTS["traces"].FromString(request(61)), timeout=60)
    fork.ours.wait_for(1)
    fork.backend.wait_for(1)


def test_metrics_go_to_the_backend_alone(fork):
    metrics = REQUESTS["metrics"]()
    metric = metrics.resource_metrics.add().scope_metrics.add().metrics.add(name="gen_ai.client.token.usage")
    metric.sum.data_points.add(as_int=7)
    fork.collector.send(metrics.SerializeToString(), "metrics")

    [request] = wait_for(lambda: fork.backend.decoded("metrics"))
    assert request.resource_metrics[0].scope_metrics[0].metrics[0] == metric
    assert fork.ours.requests == []
