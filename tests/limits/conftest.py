from contextlib import ExitStack
from types import SimpleNamespace

import grpc
import httpx
import pytest

from otel_traj.store.limits import Limits
from otel_traj_collector.server.service import running
from otel_traj_collector.settings.service import Settings
from support.ports import free_port
from support.spans import otlp


@pytest.fixture
def serve(database_url, no_model):
    """Starts a service with the given limits, and returns it with its clients."""
    with ExitStack() as stack:

        def serve(url=database_url, **limits):
            port = free_port()
            settings = Settings(port=0, grpc_port=port, database_url=url, processing=False, limits=Limits(**limits))
            service = stack.enter_context(running(settings))
            # Past its limit of idle connections, httpx may close one that another thread has just taken.
            client = httpx.Client(base_url=service.url, timeout=60, limits=httpx.Limits(), trust_env=False)
            api = stack.enter_context(client)
            channel = stack.enter_context(grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]))
            method = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

            def post(body, kind="x-protobuf", encoding="identity"):
                headers = {"Content-Type": f"application/{kind}", "Content-Encoding": encoding}
                return api.post("/v1/traces", content=body, headers=headers)

            export, stream = channel.unary_unary(method), channel.stream_unary(method)
            return SimpleNamespace(service=service, api=api, post=post, export=export, stream=stream)

        yield serve


@pytest.fixture
def run(tracing):
    with tracing.agent():
        tracing.tool_loop()
    return otlp(tracing.spans)
