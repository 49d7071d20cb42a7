"""Model calls through lm15, the HTTP client on bare sockets that DSPy carries with it."""

import functools
from collections.abc import Callable
from typing import Any

from otel_traj.capture import recorder, replaying
from otel_traj.capture.guard import Guard
from otel_traj.capture.http import calls, replayed
from otel_traj.capture.http.streams import AsyncStream, Sending, SyncStream, WatchedCall
from otel_traj.providers.http_calls import SplitUrl


def stream(library: Any, original: Callable[..., Any], transport: Any, args: Any, kwargs: Any) -> Any:
    if replaying.open_replays:
        original = functools.partial(replayed.lm15_stream, library, original)
    if (call := _start_call(args, kwargs)) is None:
        return original(*args, **kwargs)
    with Sending(call):
        response = original(*args, **kwargs)
    _follow(call, response, SyncStream)
    return response


async def stream_async(library: Any, original: Callable[..., Any], transport: Any, args: Any, kwargs: Any) -> Any:
    if replaying.open_replays:
        original = functools.partial(replayed.lm15_stream_async, library, original)
    if (call := _start_call(args, kwargs)) is None:
        return await original(*args, **kwargs)
    with Sending(call):
        response = await original(*args, **kwargs)
    _follow(call, response, AsyncStream)
    return response


def _start_call(args: Any, kwargs: Any) -> WatchedCall | None:
    if (active := recorder.active) is None:
        return None
    with Guard("reading a request"):
        request = args[0] if args else kwargs["request"]
        try:
            url = SplitUrl.of(request.url)
        except ValueError:
            # lm15 is about to say so itself.
            return None
        headers = {name.lower(): value for name, value in request.headers}
        own = set(headers)
        call = calls.start_call(active, request.method.upper(), url, headers, lambda: request.body)
        if added := [(name, value) for name, value in headers.items() if name not in own]:
            request.headers.extend(added)
        return call
    return None


def _follow(call: WatchedCall, response: Any, proxy: type[SyncStream | AsyncStream]) -> None:
    with Guard("following a response"):
        release = response._release

        def end_and_release(body_consumed: bool) -> Any:
            """A response that is closed early leaves its chunks unfinished."""
            call.end()
            return release(body_consumed)

        # The chunks are decompressed already.
        call.answered(response.status)
        response._chunks, response._release = proxy(response._chunks, call), end_and_release
        return
    call.end()
