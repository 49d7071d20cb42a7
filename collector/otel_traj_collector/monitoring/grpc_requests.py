"""Counts and times gRPC requests, under the same labels as those over HTTP."""

import time
from collections.abc import Callable
from typing import Any

import grpc

from otel_traj_collector.monitoring.counts import Counts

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


class Metering:
    """A server interceptor."""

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
