"""Model calls through aiohttp, which aiobotocore uses, and google-genai's async client wherever it is installed."""

import functools
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any

from otel_traj.capture import recorder, replaying
from otel_traj.capture.guard import Guard
from otel_traj.capture.http import calls, httpx_client, replayed
from otel_traj.capture.http.streams import Sending, Stream, WatchedCall


async def request(library: Any, original: Callable[..., Any], session: Any, args: Any, kwargs: Any) -> Any:
    if replaying.open_replays:
        original = functools.partial(replayed.aiohttp_request, library, session, _read_body, original)
    if (call := _start_call(session, args, kwargs)) is None:
        return await original(*args, **kwargs)
    with Sending(call, functools.partial(_read_failure, library)):
        response = await original(*args, **kwargs)
    with Guard("following a response"):
        is_decoded = session.auto_decompress if kwargs.get("auto_decompress") is None else kwargs["auto_decompress"]
        encoding = None if is_decoded else response.headers.get("content-encoding")
        decompress = functools.partial(httpx_client.decompress, import_module("httpx"), encoding) if encoding else None
        call.answered(response.status, decompress)
        if not response.content.at_eof():
            response.content = _Reader(response.content, call)
            return response
    call.end(drained=True)
    return response


def _read_failure(library: Any, call: WatchedCall, error: Any) -> None:
    """For a session with raise_for_status=True."""
    if isinstance(error, library.ClientResponseError) and error.status >= 400:
        call.answered(error.status)


def _start_call(session: Any, args: Any, kwargs: Any) -> WatchedCall | None:
    if (active := recorder.active) is None:
        return None
    with Guard("reading a request"):
        given = dict(zip(("method", "str_or_url"), args, strict=False), **kwargs)
        method = given["method"].upper()
        try:
            url = session._build_url(given["str_or_url"])
        except (ValueError, TypeError, AssertionError):
            # aiohttp is about to say so itself.
            return None
        added: dict[str, str] = {}
        call = calls.start_call(active, method, url, added, lambda: _read_body(session, given))
        if added:
            own = kwargs.get("headers") or {}
            kwargs["headers"] = [*(own.items() if hasattr(own, "items") else own), *added.items()]
        return call
    return None


def _read_body(session: Any, given: dict[str, Any]) -> bytes:
    try:
        data = given.get("data") if given.get("json") is None else session.json_serialize(given["json"])
        return data.encode() if isinstance(data, str) else bytes(memoryview(data))  # type: ignore[arg-type]
    except TypeError:
        raise ValueError("The body is streamed.") from None


def _reading(name: str) -> Callable[..., Awaitable[Any]]:
    async def read(self: "_Reader", *args: Any, **kwargs: Any) -> Any:
        try:
            data = await getattr(self.__wrapped__, name)(*args, **kwargs)
        except BaseException as error:
            # After a timeout of the caller's own, or a line that is too long, the stream can still be read.
            if self.__wrapped__.exception() is not None or isinstance(error, TimeoutError):
                self._self_call.end(error)
            raise
        self._self_saw(data[0] if name == "readchunk" else data)
        return data

    return read


def _iterating(name: str) -> Callable[..., Any]:
    """aiohttp's own iterator, but over the proxy's methods."""
    return lambda self, *args, **kwargs: getattr(type(self.__wrapped__), name)(self, *args, **kwargs)


class _Reader(Stream):
    """A response's `content`, through which its `read`, `text` and `json` go too."""

    read, readany, readchunk = _reading("read"), _reading("readany"), _reading("readchunk")
    readline, readuntil, readexactly = _reading("readline"), _reading("readuntil"), _reading("readexactly")
    __aiter__, iter_any = _iterating("__aiter__"), _iterating("iter_any")
    iter_chunked, iter_chunks = _iterating("iter_chunked"), _iterating("iter_chunks")

    def read_nowait(self, n: int = -1) -> bytes:
        data: bytes = self.__wrapped__.read_nowait(n)
        self._self_saw(data)
        return data

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """How a response tells its content that it was released or closed."""
        self._self_call.end()
        self.__wrapped__.set_exception(*args, **kwargs)

    def _self_saw(self, data: bytes) -> None:
        if data:
            self._self_call.received.add(data)
        if self.__wrapped__.at_eof():
            self._self_call.end(drained=True)
