"""Model calls through `send` on the clients of httpx and httpx2."""

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from otel_traj.capture import recorder, replaying
from otel_traj.capture.guard import Guard
from otel_traj.capture.http import agent_servers, calls, replayed
from otel_traj.capture.http.streams import AsyncStream, Sending, SyncStream, WatchedCall, may_start_call


def send(library: Any, original: Callable[..., Any], client: Any, args: Any, kwargs: Any) -> Any:
    if replaying.open_replays:
        original = functools.partial(replayed.httpx_send, library, client, original)
    if (call := _start_call(library, client, args, kwargs)) is None:
        return original(*args, **kwargs)
    with Sending(call, functools.partial(_read_failure, library)):
        response = original(*args, **kwargs)
    _follow(library, call, response, SyncStream)
    return response


async def send_async(library: Any, original: Callable[..., Any], client: Any, args: Any, kwargs: Any) -> Any:
    if replaying.open_replays:
        original = functools.partial(replayed.httpx_send_async, library, client, _read_body, original)
    if (call := _start_call(library, client, args, kwargs)) is None:
        return await original(*args, **kwargs)
    with Sending(call, functools.partial(_read_failure, library)):
        response = await original(*args, **kwargs)
    _follow(library, call, response, AsyncStream)
    return response


def _start_call(library: Any, client: Any, args: Any, kwargs: Any) -> WatchedCall | None:
    if (active := recorder.active) is None:
        return None
    with Guard("reading a request"):
        http_request = args[0] if args else kwargs["request"]
        if library.__name__ == "httpx" and (route := agent_servers.route_of(http_request)):
            is_readable = isinstance(http_request.stream, library.ByteStream)
            return (
                agent_servers.start_call(active, client, http_request, route)
                if is_readable and may_start_call()
                else None
            )
        read_body = functools.partial(_read_body, library, http_request)
        return calls.start_call(active, http_request.method, http_request.url, http_request.headers, read_body)
    return None


def _read_body(library: Any, http_request: Any) -> bytes:
    try:
        body: bytes = (
            http_request.read() if isinstance(http_request.stream, library.ByteStream) else http_request.content
        )
    except library.RequestNotRead:
        raise ValueError("The body is streamed.") from None
    return body


def _read_failure(library: Any, call: WatchedCall, error: Any) -> None:
    """For an event hook that calls raise_for_status()."""
    if isinstance(error, library.HTTPStatusError):
        call.answered(error.response.status_code)
        with suppress(library.ResponseNotRead):
            call.received.add(error.response.content)


def _follow(library: Any, call: WatchedCall, response: Any, proxy: type[SyncStream | AsyncStream]) -> None:
    with Guard("following a response"):
        try:
            content = response.content
        except library.ResponseNotRead:
            encoding = response.headers.get("content-encoding")
            call.answered(response.status_code, functools.partial(decompress, library, encoding) if encoding else None)
            if not response.is_closed:
                response.stream = proxy(response.stream, call)
                return
            call.end()
        else:
            call.answered(response.status_code)
            call.received.add(content)
            call.end(drained=True)
    call.end()


def decompress(library: Any, encoding: str, raw: bytes) -> bytes:
    """As much as the library's own decoders can make of a body that may be cut short."""
    body = bytearray()
    with suppress(library.DecodingError):
        for piece in library.Response(200, headers={"content-encoding": encoding}, content=iter([raw])).iter_bytes():
            body += piece
    return bytes(body)
