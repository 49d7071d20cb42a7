"""Patches `send` on the clients of httpx and httpx2, above any transport, mock or redirect."""

import functools
import importlib
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import wrapt
from opentelemetry import context
from opentelemetry.instrumentation.utils import is_instrumentation_enabled
from opentelemetry.trace import Span, set_span_in_context

from otel_traj import jsontext
from otel_traj.capture import recorder
from otel_traj.capture.calls import Call
from otel_traj.capture.faults import Guard, warn_once
from otel_traj.capture.streams import AsyncStream, SyncStream
from otel_traj.capture.wire import format_for

_LIBRARIES = ("httpx", "httpx2")

# For each patched class, its `send` before and after.
_patches: dict[type, tuple[Any, Any]] = {}
# The libraries that are patched when the application imports them.
_awaited: set[str] = set()
_sending: ContextVar["_Send | None"] = ContextVar("otel_traj.sending", default=None)


def patch() -> None:
    for name in _LIBRARIES:
        with Guard(f"patching {name}"), suppress(ImportError):
            if name in sys.modules:
                # This waits if another thread is still importing it.
                _patch_library(importlib.import_module(name))
            elif name not in _awaited:
                _awaited.add(name)
                wrapt.register_post_import_hook(_patch_library, name)


def _patch_library(library: Any) -> None:
    if recorder.active is None:
        return
    with Guard(f"patching {library.__name__}"):
        for client, wrapper in ((library.Client, _send), (library.AsyncClient, _send_async)):
            if client not in _patches:
                original = vars(client)["send"]
                client.send = wrapt.FunctionWrapper(original, functools.partial(wrapper, library))
                _patches[client] = (original, vars(client)["send"])


def unpatch() -> None:
    for client, (original, ours) in list(_patches.items()):
        # Under somebody else's patch ours stays in place, and does nothing until the next instrument().
        if vars(client)["send"] is ours:
            client.send = original  # type: ignore[attr-defined]
            del _patches[client]


def span_being_sent() -> Span | None:
    """The span of the model call whose request this code is sending."""
    send = _sending.get()
    return send.call.span if send is not None and send.in_progress else None


def _send(library: Any, send: Callable[..., Any], client: Any, args: Any, kwargs: Any) -> Any:
    if (call := _start_call(library, args, kwargs)) is None:
        return send(*args, **kwargs)
    with _Send(library, call):
        response = send(*args, **kwargs)
    _follow(library, call, response, SyncStream)
    return response


async def _send_async(library: Any, send: Callable[..., Any], client: Any, args: Any, kwargs: Any) -> Any:
    if (call := _start_call(library, args, kwargs)) is None:
        return await send(*args, **kwargs)
    with _Send(library, call):
        response = await send(*args, **kwargs)
    _follow(library, call, response, AsyncStream)
    return response


def _start_call(library: Any, args: Any, kwargs: Any) -> Call | None:
    if (active := recorder.active) is None:
        return None
    with Guard("reading a request"):
        http_request = args[0] if args else kwargs["request"]
        if http_request.method != "POST" or (wire := format_for(path := http_request.url.path)) is None:
            return None
        # A transport that forwards the request through a second client is still one call.
        if ((outer := _sending.get()) and outer.in_progress) or not is_instrumentation_enabled():
            return None
        try:
            if isinstance(http_request.stream, library.ByteStream):
                http_request.read()
            body = jsontext.loads(http_request.content)
        except (library.RequestNotRead, ValueError):
            warn_once("otel-traj skipped a request to %s: its body is streamed, or is not JSON.", path)
            return None
        if (request := wire.read_request(path, body)) is not None:
            return Call(active, wire, request, http_request)
    return None


class _Send:
    """The time inside the real `send`."""

    def __init__(self, library: Any, call: Call) -> None:
        self._library = library
        self.call = call
        self.in_progress = True

    def __enter__(self) -> None:
        call = self.call
        self._token = _sending.set(self)
        self._context_token = context.attach(set_span_in_context(call.span)) if call.recorder.joined else None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.in_progress = False
        # The garbage collector closes an abandoned coroutine in any context.
        with suppress(ValueError):
            _sending.reset(self._token)
            if self._context_token is not None:
                context.detach(self._context_token)
        if error is None:
            return
        with Guard("reading a failed response"):
            # An event hook that calls raise_for_status().
            if isinstance(error, self._library.HTTPStatusError):
                self.call.answered(error.response.status_code)
                with suppress(self._library.ResponseNotRead):
                    self.call.feed(error.response.content)
        self.call.end(error)


def _follow(library: Any, call: Call, response: Any, proxy: type[SyncStream | AsyncStream]) -> None:
    with Guard("following a response"):
        try:
            content = response.content
        except library.ResponseNotRead:
            encoding = response.headers.get("content-encoding")
            call.answered(response.status_code, functools.partial(_decompress, library, encoding) if encoding else None)
            if not response.is_closed:
                response.stream = proxy(response.stream, call)
                return
            call.end()
        else:
            call.answered(response.status_code)
            call.feed(content)
            call.end(drained=True)
    call.end()


def _decompress(library: Any, encoding: str, raw: bytes) -> bytes:
    """As much as the library's own decoders can make of a body that may be cut short."""
    body = bytearray()
    with suppress(library.DecodingError):
        for piece in library.Response(200, headers={"content-encoding": encoding}, content=iter([raw])).iter_bytes():
            body += piece
    return bytes(body)
