import os
import signal

import grpc
import httpx
import psutil
import pytest

from otel_traj.otlp import read_protobuf
from otel_traj.pipeline import observe
from otel_traj.redaction import Redactor
from otel_traj_collector.monitoring.arrivals import WITHOUT_CONTENT, Arrivals
from support.cli import error_line
from support.needs import ROOT
from support.operating import SPANS_A_RUN, children_of, is_closed, scrape, send, serving
from support.ports import free_port
from support.processes import freeze
from support.spans import one_run
from support.waiting import wait_for

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
RECEIVED = "received_records_total traces"


def send_anew(api):
    with httpx.Client(base_url=api.base_url, timeout=60, trust_env=False) as client:
        send(client, one_run()).raise_for_status()


def listens_on(port, pid):
    return any(each.status == "LISTEN" and each.laddr.port == port for each in psutil.Process(pid).net_connections())


@pytest.mark.slow
def test_processes_share_the_ports_add_up_are_replaced_and_leave_no_orphan(data_dir, initialized, no_model):
    grpc_port = free_port()
    with serving("--workers", 2, "--data-dir", data_dir, "--grpc-port", grpc_port) as (process, api):
        first, second = children_of(process)
        # With the other one frozen, each has to take a request.
        for count, frozen in enumerate(map(psutil.Process, (first, second)), 1):
            freeze(frozen)
            try:
                send_anew(api)
            finally:
                frozen.resume()
            # One that is frozen while it assembles would keep its locks.
            wait_for(lambda count=count: len(api.get("/v1/trajectories/").json()) == count)
        with grpc.insecure_channel(f"127.0.0.1:{grpc_port}", [("grpc.enable_http_proxy", 0)]) as channel:
            channel.unary_unary(EXPORT)(one_run(), timeout=60)
        wait_for(lambda: scrape(api)[RECEIVED] == 3 * SPANS_A_RUN)
        facts = api.get("/v1/diagnostics").json()
        assert (facts["workers"], facts["received"]["signals"]["traces"]["requests"]["count"]) == (2, 3)
        assert facts["received"]["process"].endswith(f":{process.pid}")
        assert any(api.get("/healthz").headers.get("connection") == "close" for _ in range(1000))

        for ports in ((api.base_url.port, 0), (0, grpc_port)):
            again = ("serve", "--workers", 2, "--data-dir", data_dir, "--port", ports[0], "--grpc-port", ports[1])
            assert f"Port {max(ports)} is in use" in error_line(*again)

        os.kill(first, signal.SIGKILL)
        wait_for(lambda: len(children_of(process) - {first}) == 2)
        os.kill(second, signal.SIGKILL)
        wait_for(lambda: not psutil.pid_exists(second))  # Until then, it may still hold a connection.
        send_anew(api)
        wait_for(lambda: scrape(api)["process_restarts_total"] == 2)
        wait_for(lambda: scrape(api)[RECEIVED] == 4 * SPANS_A_RUN)
        wait_for(lambda: len(api.get("/v1/trajectories/").json()) == 4)
        wait_for(lambda: sum(listens_on(grpc_port, child) for child in children_of(process)) == 2)

        process.kill()
        # The children hold these pipes too, so this waits for them all.
        _, errors = process.communicate(timeout=60)
        assert f"Process {first} was ended by signal 9" in errors
        assert "failed" not in errors
        assert is_closed(api.base_url.port)
        assert is_closed(grpc_port)
        assert not any(data_dir.rglob("postmaster.pid"))


def test_an_error_that_every_process_meets_is_printed_once(database_url):
    arguments = ("--workers", 2, "--port", 0, "--grpc-port", 0, "--database-url", database_url)
    assert "no model" in error_line("serve", *arguments, "--embedding-base-url", "http://127.0.0.1:1")


def test_content_that_another_process_got_in_log_records_counts():
    def receive(arrivals, path, signal_name):
        batch = read_protobuf(path.read_bytes(), signal_name)
        arrivals.add("default", signal_name, batch, observe(batch, Redactor.from_environment()), 0)

    def bare_calls(arrivals):
        dialects = arrivals.of("default").dialects.values()
        return sum(kinds[WITHOUT_CONTENT].count for kinds in dialects if WITHOUT_CONTENT in kinds)

    spans, logs = Arrivals(), Arrivals()
    for path in sorted((ROOT / "tests/recordings/otlp/otel-openai-v2-logs--weather").glob("*.pb")):
        receive(*((logs, path, "logs") if "logs" in path.name else (spans, path, "traces")))
    assert bare_calls(spans) > 0
    spans.exchange_logged(logs.exchange_logged([]))
    assert bare_calls(spans) == 0
