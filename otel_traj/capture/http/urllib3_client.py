"""Model calls through urllib3, and so through requests and botocore.

A call is followed from the outermost of a session, a pool manager and a pool, since the first two follow redirects.
The application gets the library's own response, whose methods for reading report to the call.
"""

import functools
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from otel_traj.capture import recorder, replaying
from otel_traj.capture.guard import Guard
from otel_traj.capture.http import calls, replayed
from otel_traj.capture.http.streams import Sending, WatchedCall
from otel_traj.providers.http_calls import SplitUrl

_BODY = "_otel_traj_body"
_POOL_PARAMETERS = ("method", "url", "body", "headers")
_MANAGER_PARAMETERS = ("method", "url")


class _Body:
    """Lives on a response that has yet to be read, and ends the call when that is dropped."""

    def __init__(self, call: WatchedCall, response: Any) -> None:
        self.call = call
        self._status = response.status
        self._decompress = _decompressor(response)
        self.is_decoded = self.is_reading = False
        call.answered(self._status, self._decompress)

    def add(self, data: bytes | None, decode_content: bool | None) -> None:
        if decode_content and self._decompress and not self.is_decoded:
            self.is_decoded = True
            self.call.answered(self._status)
        if data:
            self.call.received.add(data)

    def __del__(self) -> None:
        self.call.end(dropped=True)


def send(requests: Any, original: Callable[..., Any], session: Any, args: Any, kwargs: Any) -> Any:
    call = None
    added: dict[str, str] = {}
    with Guard("reading a request"):
        if isinstance(request := args[0] if args else kwargs.get("request"), requests.PreparedRequest):
            call = _start_call(request.method, request.url, request.body, None, added)
            request.headers.update(added)
    if call is None:
        return original(*args, **kwargs)
    with Sending(call, functools.partial(_read_failure, requests)):
        response = original(*args, **kwargs)
    with Guard("following a response"):
        if _take_content(call, response):
            call.end(drained=True)
        elif isinstance(response.raw, sys.modules["urllib3"].HTTPResponse):
            setattr(response.raw, _BODY, _Body(call, response.raw))
            return response
    call.end()
    return response


def urlopen(urllib3: Any, original: Callable[..., Any], pool: Any, args: Any, kwargs: Any) -> Any:
    if replaying.open_replays and isinstance(pool, urllib3.HTTPConnectionPool):
        request = dict(zip(_POOL_PARAMETERS, args, strict=False), **kwargs)
        original = functools.partial(replayed.urlopen, urllib3, pool, request, _as_bytes, original)
    call = None
    added: dict[str, str] = {}
    with Guard("reading a request"):
        is_pool = isinstance(pool, urllib3.HTTPConnectionPool)
        given = dict(zip(_POOL_PARAMETERS if is_pool else _MANAGER_PARAMETERS, args, strict=False), **kwargs)
        call = _start_call(given.get("method"), given.get("url"), given.get("body"), pool if is_pool else None, added)
        if added:
            headers = (pool.headers if given.get("headers") is None else given["headers"]).copy()
            headers.update(added)
            if is_pool and len(args) >= len(_POOL_PARAMETERS):
                args = (*args[:3], headers, *args[4:])
            else:
                kwargs = kwargs | {"headers": headers}
    if call is None:
        return original(*args, **kwargs)
    with Sending(call):
        response = original(*args, **kwargs)
    with Guard("following a response"):
        body = _Body(call, response)
        if not kwargs.get("preload_content", True):
            setattr(response, _BODY, body)
            return response
        body.add(response.data, response.decode_content)
        call.end(drained=True)
    call.end()
    return response


def _start_call(method: Any, target: Any, body: Any, pool: Any, added: dict[str, str]) -> WatchedCall | None:
    """`added` receives the headers to add to the request."""
    if (active := recorder.active) is None or not (isinstance(method, str) and isinstance(target, str)):
        return None
    if pool is not None and target.startswith("/"):
        url = SplitUrl(pool.scheme, pool.host, pool.port, unquote(target.partition("?")[0]))
    else:
        try:
            url = SplitUrl.of(target)
        except ValueError:
            # The library is about to say so itself.
            return None
    return calls.start_call(active, method.upper(), url, added, lambda: _as_bytes(body)) if url.host else None


def _as_bytes(body: Any) -> bytes:
    if isinstance(body, str | bytes | bytearray | memoryview):
        return body.encode() if isinstance(body, str) else bytes(body)
    raise ValueError("The body is streamed.")


def _read_failure(requests: Any, call: WatchedCall, error: Any) -> None:
    """For a hook that calls raise_for_status()."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        _take_content(call, error.response)


def _take_content(call: WatchedCall, response: Any) -> bool:
    """Whether requests has read the body. Asking for `content` would read it."""
    call.answered(response.status_code)
    if is_read := isinstance(response._content, bytes):
        call.received.add(response.content)
    return is_read


def _reading(*, fills: bool) -> Callable[..., Any]:
    """`fills`: the method returns less than it was asked for only at the end, as `read` does and `read1` does not."""

    def read(urllib3: Any, original: Callable[..., Any], response: Any, args: Any, kwargs: Any) -> Any:
        if (body := getattr(response, _BODY, None)) is None:
            return original(*args, **kwargs)
        try:
            data = original(*args, **kwargs)
        except BaseException as error:
            body.call.end(error)
            raise
        with Guard("following a response"):
            amount, decode_content = _read_options(*args, **kwargs)
            body.add(data, response.decode_content if decode_content is None else decode_content)
            # A decoder may hold more after the connection has given its last byte.
            if response.isclosed() and (not body.is_decoded or (len(data) != amount if fills else not data)):
                body.call.end(drained=True)
        return data

    return read


read, read1 = _reading(fills=True), _reading(fills=False)


def read_chunked(urllib3: Any, original: Callable[..., Any], response: Any, args: Any, kwargs: Any) -> Any:
    chunks = original(*args, **kwargs)
    body = getattr(response, _BODY, None)
    return chunks if body is None else _followed(chunks, body, _read_options(*args, **kwargs)[1])


def _followed(chunks: Iterator[bytes], body: _Body, decode_content: bool | None) -> Iterator[bytes]:
    body.is_reading = True
    try:
        for chunk in chunks:
            body.add(chunk, decode_content)
            body.is_reading = False
            yield chunk
            body.is_reading = True
    except GeneratorExit:
        body.call.end(dropped=True)
        raise
    except BaseException as error:
        body.call.end(error)
        raise
    body.call.end(drained=True)


def close(urllib3: Any, original: Callable[..., Any], response: Any, args: Any, kwargs: Any) -> Any:
    # urllib3 closes a broken response just before it raises, and the call must end with that error.
    if (body := getattr(response, _BODY, None)) is not None and not body.is_reading:
        # The garbage collector closes a response too, long after its last use.
        body.call.end(dropped=True)
    return original(*args, **kwargs)


def _read_options(amt: int | None = None, decode_content: bool | None = None, *_: Any, **__: Any) -> tuple[Any, Any]:
    return amt, decode_content


def _decompressor(response: Any) -> Callable[[bytes], bytes] | None:
    encoding = response.headers.get("content-encoding")
    return functools.partial(_decompress, sys.modules["urllib3"], encoding) if encoding else None


def _decompress(urllib3: Any, encoding: str, raw: bytes) -> bytes:
    """As much as the library's own decoders can make of a body that may be cut short."""
    body = bytearray()
    response = urllib3.HTTPResponse(io.BytesIO(raw), {"content-encoding": encoding}, preload_content=False)
    with suppress(urllib3.exceptions.DecodeError):
        for piece in response.stream(1024, decode_content=True):
            body += piece
    return bytes(body)
