"""OTLP over gRPC: https://opentelemetry.io/docs/specs/otlp/#otlpgrpc"""

import codecs
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import grpc
from google.rpc import code_pb2, error_details_pb2, status_pb2

from otel_traj.errors import Error, InvalidInputError, SetupError, TooLargeError, UnavailableError
from otel_traj.otlp import Signal, read_protobuf
from otel_traj.otlp.bounds import weigh
from otel_traj.store.db.timeouts import statement_timeout
from otel_traj_collector.access.gate import NOBODY, WITHOUT_KEY, bearer_token
from otel_traj_collector.backend import Backend
from otel_traj_collector.http.bodies import MAX_BODY_BYTES, too_slow
from otel_traj_collector.http.replies import RETRY_AFTER_S, Refusal, internal_error
from otel_traj_collector.monitoring.counts import Counts
from otel_traj_collector.receiver.intake import accept

_ROUTES = {"TraceService/Export": "traces", "LogsService/Export": "logs"}
_STATUSES = {
    None: 200,
    grpc.StatusCode.OK: 200,
    grpc.StatusCode.INVALID_ARGUMENT: 400,
    grpc.StatusCode.UNAUTHENTICATED: 401,
    grpc.StatusCode.PERMISSION_DENIED: 403,
    grpc.StatusCode.DEADLINE_EXCEEDED: 408,
    grpc.StatusCode.RESOURCE_EXHAUSTED: 413,
    grpc.StatusCode.UNAVAILABLE: 503,
}
_WORKERS = 8
_LONGEST_QUEUE_S = 5
_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_CODES = {
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    408: grpc.StatusCode.DEADLINE_EXCEEDED,
}
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_BODY_BYTES),
    # A call that waits for a worker gets to send this much only. Probing would widen that to many megabytes.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 2**18),
    # By default, a sender that pings to keep its connection alive is cut off.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_ping_strikes", 0),
]
# With port sharing, a second service would start without a word and take half the traffic.
_ALONE = [("grpc.so_reuseport", 0)]
# Senders reconnect now and then, and so move between the processes. Calls in flight are not cut off.
_AMONG_WORKERS = [("grpc.so_reuseport", 1), ("grpc.max_connection_age_ms", 60_000)]


@contextmanager
def serving(backend: Backend, address: str, port: int, grace_s: float) -> Iterator[None]:
    with ThreadPoolExecutor(_WORKERS, thread_name_prefix="otel-traj-grpc") as workers:
        options = _OPTIONS + (_AMONG_WORKERS if backend.settings.workers > 1 else _ALONE)
        server = grpc.server(workers, [_Handlers(backend)], [_MetricsInterceptor(backend.arrivals.counts)], options)
        target, access = f"[{address}]:{port}" if ":" in address else f"{address}:{port}", backend.settings.access
        try:
            if access.tls_certificate and access.tls_key:
                # The HTTP server's OpenSSL skips a byte-order mark, and grpc's library does not.
                files = (access.tls_key, access.tls_certificate)
                pair = tuple(file.read_bytes().removeprefix(codecs.BOM_UTF8) for file in files)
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


class _MetricsInterceptor:
    """Counts and times each call."""

    def __init__(self, counts: Counts) -> None:
        self._counts = counts

    def intercept_service(self, continuation: Callable[[Any], Any], details: Any) -> Any:
        handler = continuation(details)
        if handler is None or handler.response_streaming:
            return handler
        route = _ROUTES.get(details.method.rpartition(".")[2], "other")
        kind = "stream_unary" if handler.request_streaming else "unary_unary"
        started = time.perf_counter()

        def answer(request: Any, context: Any) -> Any:
            try:
                return getattr(handler, kind)(request, context)
            finally:
                self._counts.add_request(route, _STATUSES.get(context.code(), 500), time.perf_counter() - started)

        return handler._replace(**{kind: answer})


class _Handlers(grpc.GenericRpcHandler):  # type: ignore[misc]
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._signals = {f"/{service}/Export": signal for signal, service in _SERVICES.items()}

    def service(self, call: Any) -> Any:
        """Called as a call arrives. As a stream, its one message stays with the sender until we ask for it."""
        if (signal := self._signals.get(call.method)) is None:
            return None
        return grpc.stream_unary_rpc_method_handler(partial(_export, self._backend, signal, time.monotonic()))


def _export(backend: Backend, signal: Signal, arrived_at: float, messages: Iterator[bytes], context: Any) -> bytes:
    organization_id, limits = NOBODY, backend.settings.limits
    try:
        with backend.budget.reserve(limits) as reservation, statement_timeout(limits.ingest_timeout_s, arrived_at):
            caller = backend.gate.identify(bearer_token(dict(context.invocation_metadata()).get("authorization")))
            organization_id = caller.organization_id
            caller.require(["ingest"])
            if time.monotonic() - arrived_at > _LONGEST_QUEUE_S:
                raise UnavailableError("The service is too busy: try again shortly.")
            reservation.grow_to(0)
            body = _receive(messages, context, limits.body_timeout_s)
            reservation.grow_to(weigh(body, is_protobuf=True))
            return accept(backend, organization_id, signal, read_protobuf(body, signal)).as_protobuf()
    except Refusal as refusal:
        code, reason = _CODES.get(refusal.status, grpc.StatusCode.UNKNOWN), refusal.detail
    except TooLargeError as error:
        code, reason = grpc.StatusCode.RESOURCE_EXHAUSTED, str(error)
    except InvalidInputError as error:
        code, reason = grpc.StatusCode.INVALID_ARGUMENT, str(error)
    except Error as error:
        code, reason = grpc.StatusCode.UNAVAILABLE, str(error)
        context.set_trailing_metadata([("grpc-status-details-bin", _retry_later(reason))])
    except Exception as error:
        code, reason = grpc.StatusCode.INTERNAL, internal_error(f"gRPC export of {signal}", error).detail
    backend.arrivals.refuse(WITHOUT_KEY if code == _CODES[401] else organization_id, signal, reason)
    context.set_code(code)
    context.set_details(reason)
    return b""


def _receive(messages: Iterator[bytes], context: Any, timeout_s: float) -> bytes:
    deadline = threading.Timer(timeout_s, context.cancel)
    deadline.start()
    try:
        return next(messages)
    except (StopIteration, grpc.RpcError):
        if deadline.finished.is_set():
            raise Refusal(408, too_slow(timeout_s)) from None
        # grpc has answered an oversized message by itself, and does not tell us which of these it was.
        raise InvalidInputError(f"The message was cut off, or larger than {MAX_BODY_BYTES >> 20} MiB.") from None
    finally:
        deadline.cancel()


def _retry_later(reason: str) -> bytes:
    status = status_pb2.Status(code=code_pb2.UNAVAILABLE, message=reason)
    status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"seconds": RETRY_AFTER_S}))
    encoded: bytes = status.SerializeToString()
    return encoded
