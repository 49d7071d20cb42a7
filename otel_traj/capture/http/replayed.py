"""What each hook calls during a replay in the place of its library's own method: a response made from an answer.

Nothing here is guarded. A fault of ours must stop the request, since the alternative is to send it.
"""

import asyncio
import inspect
import io
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from datetime import timedelta
from http.client import responses
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from otel_traj.capture import replaying
from otel_traj.capture.http.streams import span_being_sent
from otel_traj.capture.replaying import Answered, ForkSpan
from otel_traj.document import Failure
from otel_traj.providers.http_calls import SplitUrl

# These hand a request to an application in this process, whose own model calls are answered in their turn.
_IN_PROCESS = ("ASGITransport", "WSGITransport", "_TestClientTransport")


def _answer(method: str, url: str, headers: Any, read_body: Callable[[], bytes]) -> Answered | None:
    if (replay := replaying.replay_now()) is None:
        return None
    pairs: Iterable[tuple[Any, Any]] = headers.items() if hasattr(headers, "items") else headers or ()
    lowered = {str(name).lower(): str(value) for name, value in pairs}
    answer = replay.answer(method.upper(), SplitUrl.of(url), lowered, read_body, urlsplit(url).query)
    if isinstance(span := span_being_sent(), ForkSpan):
        span.note_answer(replayed=answer is not None)
    return answer


def _error_class(errors: Any, failure: Failure, base: type, *, timeout: Any, other: Any) -> Any:
    """The library's class of the recorded name. The run may have been recorded through another library."""
    kind = getattr(errors, failure.type or "", None)
    if isinstance(kind, type) and issubclass(kind, base):
        return kind
    return timeout if "timeout" in (failure.type or "").lower() else other


def _httpx_response(library: Any, client: Any, request: Any, read_body: Callable[[], bytes]) -> Any:
    if type(client._transport).__name__ in _IN_PROCESS and not request.url.path.startswith("/v1/"):
        return None
    if (answer := _answer(request.method, str(request.url), request.headers, read_body)) is None:
        return None
    if failure := answer.unanswered:
        kind = _error_class(
            library, failure, library.RequestError, timeout=library.ReadTimeout, other=library.ConnectError
        )
        raise kind(failure.message or "", request=request)
    stream = library.ByteStream(answer.body)
    response = library.Response(answer.status, headers=answer.headers, stream=stream, request=request)
    response.elapsed = timedelta()
    return response


def httpx_send(library: Any, client: Any, send: Any, request: Any, **options: Any) -> Any:
    response = _httpx_response(library, client, request, request.read)
    if response is None:
        return send(request, **options)
    for hook in client.event_hooks["response"]:
        hook(response)
    if not options.get("stream"):
        response.read()
    return response


async def httpx_send_async(library: Any, client: Any, read_body: Any, send: Any, request: Any, **options: Any) -> Any:
    response = _httpx_response(library, client, request, lambda: read_body(library, request))
    if response is None:
        return await send(request, **options)
    for hook in client.event_hooks["response"]:
        await hook(response)
    if not options.get("stream"):
        await response.aread()
    return response


def urlopen(
    urllib3: Any, pool: Any, given: Mapping[str, Any], read_body: Any, send: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """For a connection pool, in which the requests of a pool manager, of requests and of botocore all end."""
    target, host = given["url"], f"[{pool.host}]" if ":" in pool.host else pool.host
    url = f"{pool.scheme}://{host}:{pool.port or ''}{target}" if target.startswith("/") else target
    answer = _answer(given["method"], url, given.get("headers") or pool.headers, lambda: read_body(given.get("body")))
    if answer is None:
        return send(*args, **kwargs)
    if failure := answer.unanswered:
        if "timeout" in (failure.type or "").lower():
            raise urllib3.exceptions.ReadTimeoutError(pool, target, failure.message or "")
        raise urllib3.exceptions.ProtocolError(failure.message or "")
    return urllib3.HTTPResponse(
        io.BytesIO(answer.body),
        answer.headers,
        answer.status,
        reason=responses.get(answer.status, ""),
        preload_content=kwargs.get("preload_content", True),
        decode_content=kwargs.get("decode_content", True),
        request_url=target,
    )


class _NoConnection:
    """What aiohttp's response and stream ask of a connection whose request is sent and whose reply has come."""

    connected, output_size, _reading_paused = True, 0, False

    def pause_reading(self, *args: Any, **kwargs: Any) -> None:
        pass

    resume_reading = pause_reading


async def aiohttp_request(aiohttp: Any, session: Any, read_body: Any, send: Any, /, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(("method", "str_or_url"), args, strict=False), **kwargs)
    url = session._build_url(given["str_or_url"]).update_query(given.get("params") or {})
    sent = session._prepare_headers(given.get("headers"))
    if (answer := _answer(given["method"], str(url), sent, lambda: read_body(session, given))) is None:
        return await send(*args, **kwargs)
    if failure := answer.unanswered:
        is_timeout = "timeout" in (failure.type or "").lower()
        raise (aiohttp.ServerTimeoutError if is_timeout else aiohttp.ClientConnectionError)(failure.message or "")
    multidict, loop = import_module("multidict"), asyncio.get_running_loop()
    parts: dict[str, Any] = {
        **dict.fromkeys(("writer", "continue100", "timer")),
        "request_info": aiohttp.RequestInfo(url, given["method"], multidict.CIMultiDictProxy(sent), url),
        "traces": [],
        "loop": loop,
        "session": session,
        "stream_writer": _NoConnection(),
    }
    # They differ between releases.
    taken = inspect.signature(aiohttp.ClientResponse).parameters
    response = session._response_class(given["method"], url, **{name: parts[name] for name in parts if name in taken})
    response.version, response.status = aiohttp.HttpVersion11, answer.status
    response.reason = responses.get(answer.status, "")
    response._headers = multidict.CIMultiDictProxy(multidict.CIMultiDict(answer.headers))
    response._raw_headers = tuple((name.encode(), value.encode()) for name, value in answer.headers.items())
    response.content = aiohttp.StreamReader(_NoConnection(), max(len(answer.body), 2**16), loop=loop)
    response.content.feed_data(answer.body)
    response.content.feed_eof()
    check = session.raise_for_status if given.get("raise_for_status") is None else given["raise_for_status"]
    if callable(check):
        await check(response)
    elif check:
        response.raise_for_status()
    return response


def _lm15_parts(library: Any, request: Any) -> tuple[dict[str, Any], bytes] | None:
    if (answer := _answer(request.method, request.url, request.headers, lambda: request.body)) is None:
        return None
    if failure := answer.unanswered:
        kind = _error_class(
            library, failure, library.TransportError, timeout=library.ReadTimeout, other=library.ConnectError
        )
        raise kind(failure.message or "")
    head = {"status": answer.status, "reason": responses.get(answer.status, ""), "http_version": "HTTP/1.1"}
    return head | {"headers": list(answer.headers.items())}, answer.body


def lm15_stream(library: Any, send: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
    if (parts := _lm15_parts(library, request)) is None:
        return send(request, *args, **kwargs)
    return library.TransportResponse(**parts[0], chunks=iter([parts[1]]), release=lambda body_consumed: None)


async def lm15_stream_async(library: Any, send: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
    if (parts := _lm15_parts(library, request)) is None:
        return await send(request, *args, **kwargs)

    async def chunks(body: bytes) -> AsyncIterator[bytes]:
        yield body

    async def release(body_consumed: bool) -> None:
        pass

    return library.AsyncTransportResponse(**parts[0], chunks=chunks(parts[1]), release=release)
