"""OTLP over gRPC: https://opentelemetry.io/docs/specs/otlp/#otlpgrpc"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import grpc

from otel_traj.document import DEFAULT_ORGANIZATION
from otel_traj.errors import Error, InvalidInputError, SetupError
from otel_traj.otlp import Signal, read_protobuf
from otel_traj_collector.api.bodies import MAX_BODY_BYTES
from otel_traj_collector.api.context import Backend
from otel_traj_collector.api.replies import Refusal, own_fault
from otel_traj_collector.receiver.intake import accept

_WORKERS = 8
_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_BODY_BYTES),
    # By default, a sender that pings to keep its connection alive is cut off.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_ping_strikes", 0),
]


@contextmanager
def serving(backend: Backend, address: str, port: int, grace_s: float) -> Iterator[None]:
    handlers = [
        grpc.method_handlers_generic_handler(
            service, {"Export": grpc.unary_unary_rpc_method_handler(partial(_export, backend, signal))}
        )
        for signal, service in _SERVICES.items()
    ]
    with ThreadPoolExecutor(_WORKERS, thread_name_prefix="otel-traj-grpc") as workers:
        # With port sharing, a second service would start without a word and take half the traffic.
        sharing = ("grpc.so_reuseport", int(backend.settings.workers > 1))
        server = grpc.server(workers, handlers, options=[*_OPTIONS, sharing])
        target, access = f"[{address}]:{port}" if ":" in address else f"{address}:{port}", backend.settings.access
        try:
            if access.tls_certificate and access.tls_key:
                pair = (access.tls_key.read_bytes(), access.tls_certificate.read_bytes())
                server.add_secure_port(target, grpc.ssl_server_credentials([pair]))
            else:
                server.add_insecure_port(target)
        except RuntimeError:
            raise SetupError(f"Cannot listen on port {port}. Choose another --grpc-port, or 0 for none.") from None
        server.start()
        try:
            yield
        finally:
            server.stop(grace_s).wait()


def _export(backend: Backend, signal: Signal, body: bytes, context: Any) -> bytes:
    organization_id = DEFAULT_ORGANIZATION
    try:
        organization_id = backend.gate.admit(dict(context.invocation_metadata()).get("authorization"), "ingest")
        return accept(backend, organization_id, signal, read_protobuf(body, signal)).as_protobuf()
    except Refusal as refusal:
        code = grpc.StatusCode.UNAUTHENTICATED if refusal.status == 401 else grpc.StatusCode.PERMISSION_DENIED
        reason = refusal.detail
    except InvalidInputError as error:
        code, reason = grpc.StatusCode.INVALID_ARGUMENT, str(error)
    except Error as error:
        code, reason = grpc.StatusCode.UNAVAILABLE, str(error)
    except Exception as error:
        code, reason = grpc.StatusCode.INTERNAL, own_fault(f"gRPC export of {signal}", error).detail
    backend.arrivals.refuse(organization_id, signal, reason)
    context.set_code(code)
    context.set_details(reason)
    return b""
