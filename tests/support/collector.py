"""Runs the shipped otel-collector.yaml on a real Collector, and stands in for what it sends to."""

import gzip
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.needs import ROOT
from support.ports import free_port
from support.waiting import wait_for

REQUESTS = {
    "traces": ExportTraceServiceRequest,
    "logs": ExportLogsServiceRequest,
    "metrics": ExportMetricsServiceRequest,
}


def spans_of(request):
    return [span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans]


def logs_of(request):
    return [log for resource in request.resource_logs for scope in resource.scope_logs for log in scope.log_records]


def values(holder):
    """The attributes of a span, an event or a log record."""
    kinds = ((pair, pair.value.WhichOneof("value")) for pair in holder.attributes)
    return {pair.key: kind and getattr(pair.value, kind) for pair, kind in kinds}


def count(signal, body):
    """How many spans or log records a request holds, in either encoding."""
    if not body.startswith(b"{"):
        return len((spans_of if signal == "traces" else logs_of)(REQUESTS[signal].FromString(body)))
    name, items = ("Spans", "spans") if signal == "traces" else ("Logs", "logRecords")
    resources = json.loads(body)[f"resource{name}"]
    return sum(len(scope.get(items, [])) for resource in resources for scope in resource[f"scope{name}"])


class Collector:
    def __init__(self, binary, folder, our_url, backend_url, **settings):
        self.queue = folder / "otel-collector-queue"
        self._command, self._log = [binary, "--config", ROOT / "otel-collector.yaml"], folder / "collector.log"
        self._settings = {"OTEL_TRAJ_URL": our_url, "OTEL_TRAJ_BACKEND_URL": backend_url, **settings}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._http.close()
        print(self.log[-4000:])

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        self.grpc, http = (f"127.0.0.1:{free_port()}" for _ in range(2))
        env = self._settings | {"OTEL_TRAJ_COLLECTOR_GRPC": self.grpc, "OTEL_TRAJ_COLLECTOR_HTTP": http}
        with self._log.open("w") as log:
            self._process = subprocess.Popen(self._command, env=env, cwd=self._log.parent, stdout=log, stderr=log)
        self._http = httpx.Client(base_url=f"http://{http}", timeout=60, trust_env=False)
        wait_for(lambda: "Everything is ready" in self.log or self._process.poll() is not None)
        assert self._process.poll() is None, self.log

    def restart(self, stop_signal):
        self._process.send_signal(stop_signal)
        self._process.wait(60)
        self._http.close()
        self.start()

    def post(self, body, signal="traces"):
        content_type = "application/json" if body.startswith(b"{") else "application/x-protobuf"
        return self._http.post(f"/v1/{signal}", content=body, headers={"Content-Type": content_type})

    def send(self, body, signal="traces"):
        self.post(body, signal).raise_for_status()


class Sink:
    """An OTLP/HTTP destination that keeps what it is sent."""

    def __init__(self, port=0):
        self.requests, self.headers = [], {}
        sink = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
                sink.headers = self.headers
                sink.requests.append((self.path.removeprefix("/v1/"), body))
                self.send_response(200)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler, bind_and_activate=False)
        self._server.request_queue_size = 64
        self._server.server_bind()
        self._server.server_activate()
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def wait_for(self, expected):
        """Until that many spans and log records have come."""
        wait_for(lambda: len(self.spans) + len(self.logs) >= expected)
        assert len(self.spans) + len(self.logs) == expected

    def decoded(self, wanted):
        return [REQUESTS[signal].FromString(body) for signal, body in list(self.requests) if signal == wanted]

    @property
    def spans(self):
        return [span for request in self.decoded("traces") for span in spans_of(request)]

    @property
    def logs(self):
        return [log for request in self.decoded("logs") for log in logs_of(request)]

    @property
    def bytes(self):
        return b"".join(body for _, body in self.requests)


def recorded(folder):
    """A recording's requests as (signal, body), in the order in which they came."""
    files = json.loads((folder / "truth.json").read_bytes())["files"]
    return [(file["name"].split("-")[0], (folder / file["name"]).read_bytes()) for file in files]


def pass_through(fork, requests):
    """Send the requests, and wait until both branches have all of them."""
    for signal, body in requests:
        fork.collector.send(body, signal)
    for sink in (fork.ours, fork.backend):
        sink.wait_for(sum(count(*request) for request in requests))
