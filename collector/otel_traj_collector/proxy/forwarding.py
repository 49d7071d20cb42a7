"""One client's connection: each request goes to the upstream, and its reply comes back as it arrives."""

import asyncio
import functools
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import unquote

import h11
import httpcore
import msgspec

from otel_traj.capture.guard import warn_once
from otel_traj.capture.recorder import safe_message
from otel_traj.providers.http_calls import SplitUrl
from otel_traj_collector.proxy.recording import BODY_LIMIT_BYTES, Exchange, Recording, decompressed, header_text
from otel_traj_collector.proxy.upstream import Upstream, end_to_end
from otel_traj_collector.settings.access import Hosts

if TYPE_CHECKING:
    from otel_traj.replay.replayer import Replayer

logger = logging.getLogger("otel_traj")

_READ_BYTES = 2**16
_HEAD_LIMIT_BYTES = 2**18
# Longer than clients keep an idle connection, so that they never send into a closing one.
_IDLE_S = 600
_LINGER_S = 5
# A model may think for as long as the client waits, so only connecting has a timeout.
_EXTENSIONS = {"timeout": {"connect": 30.0}}
_WITHOUT_BODY = (b"GET", b"HEAD", b"OPTIONS")
_UPGRADE = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
_UPSTREAM_ERRORS = (
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    httpcore.TimeoutException,
    OSError,
    # httpcore's way to say that a SOCKS proxy needs another package.
    RuntimeError,
)


class Reader(asyncio.StreamReader):
    """Tells at once that the client has gone, also while nothing is being read from it."""

    on_end: Callable[[], object] | None = None

    def feed_eof(self) -> None:
        super().feed_eof()
        self._tell()

    def set_exception(self, exc: Exception) -> None:
        super().set_exception(exc)
        self._tell()

    def _tell(self) -> None:
        on_end, self.on_end = self.on_end, None
        if on_end is not None:
            on_end()


class Connection:
    """One client's connection. It has its own to the upstream, which is reused and closed as the client's is."""

    def __init__(
        self,
        reader: Reader,
        writer: asyncio.StreamWriter,
        upstream: Upstream,
        hosts: Hosts,
        recording: Recording,
        replayer: "Replayer | None",
    ) -> None:
        self._reader, self._writer = reader, writer
        self._upstream, self._hosts, self._recording = upstream, hosts, recording
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=_HEAD_LIMIT_BYTES)
        self._pool = upstream.pool()
        self._replayer = replayer
        # What is yet to be forwarded of a body that was read for the replayer. None stands for its end.
        self._read_ahead: list[bytes | None] = []

    @property
    def is_busy(self) -> bool:
        return self._http.our_state in (h11.SEND_RESPONSE, h11.SEND_BODY)

    async def serve(self) -> None:
        """Serves the client until it hangs up. Cancelling this closes both connections."""
        try:
            with suppress(OSError):
                await self._serve_requests()
                await self._linger()
        finally:
            self._reader.on_end = None
            self._writer.close()
            await self._pool.aclose()

    async def _serve_requests(self) -> None:
        try:
            while True:
                async with asyncio.timeout(_IDLE_S):
                    request = await self._next_event()
                if not isinstance(request, h11.Request):
                    return
                await self._answer(request)
                if (self._http.our_state, self._http.their_state) != (h11.DONE, h11.DONE):
                    return
                self._http.start_next_cycle()
        except h11.RemoteProtocolError as error:
            await self._refuse(error.error_status_hint, "This is not valid HTTP/1.1. Use the proxy's http:// URL.")

    async def _linger(self) -> None:
        """Drains the client's input before closing. Unread input would reset the connection and lose the reply."""
        self._writer.write_eof()
        async with asyncio.timeout(_LINGER_S):
            while await self._reader.read(_READ_BYTES):
                pass

    async def _answer(self, request: h11.Request) -> None:
        headers = {name.decode(): header_text(value) for name, value in request.headers}
        sent, is_websocket = request.headers.raw_items(), headers.get("upgrade", "").lower() == "websocket"
        if foreign := self._hosts.foreign(headers.get("host"), headers.get("origin")):
            name, value = foreign
            await self._refuse(403, f"The {name} {value[:80]!r} is refused. Allow its name with --allowed-host.")
        elif request.method == b"CONNECT" or (url := self._upstream.url_for(request.target)) is None:
            await self._refuse(
                400, "Only paths under the upstream are forwarded. Use the proxy as a base URL, not as HTTP_PROXY."
            )
        elif is_websocket and headers.get("originator", "").startswith("codex"):
            # On this status Codex goes on over HTTP at once, and so is recorded.
            await self._refuse(426, "WebSockets are not recorded. Use HTTP.")
        elif self._replayer and (replayed := await self._replayed(self._replayer, request, url, headers)):
            outgoing = httpcore.Request(request.method, url, headers=sent)
            if exchange := self._recording.exchange_for(self._upstream, outgoing, headers):
                exchange.is_replayed = True
            async for _ in await self._request_body(exchange):
                pass
            await self._relay(replayed, exchange)
        elif reason := self._upstream.misdirected(request.target, sent, has_body=request.method not in _WITHOUT_BODY):
            # The reason is logged too, since the program may hide its errors.
            warn_once(f"otel-traj proxy: {reason}")
            await self._refuse(400, reason)
        else:
            forwarded = self._upstream.headers_for(sent)
            if is_websocket:
                forwarded += _UPGRADE
            if "transfer-encoding" in headers:
                forwarded.append((b"Transfer-Encoding", b"chunked"))
            outgoing = httpcore.Request(request.method, url, headers=forwarded, extensions=_EXTENSIONS)
            await self._forward(outgoing, self._recording.exchange_for(self._upstream, outgoing, headers))

    async def _replayed(
        self, replayer: "Replayer", request: h11.Request, url: httpcore.URL, headers: dict[str, str]
    ) -> httpcore.Response | None:
        """The replay's response, or None if the request is to be forwarded. Its body can be read again either way."""
        body = b"".join([chunk async for chunk in await self._request_body(None)])
        self._read_ahead = [body, None]
        path, _, query = url.target.decode("latin-1").partition("?")
        place = SplitUrl(self._upstream.scheme, self._upstream.host, self._upstream.port, unquote(path))
        read_body = functools.partial(decompressed, body, headers.get("content-encoding", ""))
        has_body = request.method not in _WITHOUT_BODY
        if answer := replayer.answer(
            request.method.decode(), place, headers, read_body, query=query, to_model=has_body
        ):
            status, reply_headers, content = answer.status, answer.headers, answer.body
        elif replayer.is_live or replayer.allows(place.path):
            return None
        else:
            # Coding agents ask for a list of models or check their connection, and do without an answer.
            status, reply_headers, content = 404, {}, b""
        framed = [*reply_headers.items(), ("content-length", str(len(content)))]
        sent = b"" if request.method == b"HEAD" else content
        return httpcore.Response(status, headers=framed, content=sent, extensions={"reason_phrase": b""})

    async def _forward(self, request: httpcore.Request, exchange: Exchange | None) -> None:
        try:
            request.stream = await self._request_body(exchange)
            response = await self._pool.handle_async_request(request)
            await (self._tunnel(response) if response.status == 101 else self._relay(response, exchange))
        except _UPSTREAM_ERRORS as error:
            if self._writer.is_closing():
                # It is the client that has gone.
                return
            if exchange is not None:
                exchange.end(error)
            reason = safe_message(str(error)) or type(error).__name__
            logger.warning("The proxy's request to %s failed: %s", self._upstream.name, reason)
            # A reply that has begun is left unfinished, so that the client sees it break off.
            await self._refuse(502, f"No reply from {self._upstream.name}: {reason}")
        finally:
            if exchange is not None:
                exchange.end()

    async def _request_body(self, exchange: Exchange | None) -> AsyncIterator[bytes]:
        """The body to forward.

        A model call's is read first, so that it is recorded even if the upstream never takes it.
        """
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[], reason=b"Continue"))
        held = bytearray()
        chunk: bytes | None = b""
        if exchange is not None:
            while len(held) <= BODY_LIMIT_BYTES and (chunk := await self._next_chunk()) is not None:
                held += chunk
        start, is_whole = bytes(held), chunk is None
        if exchange is not None:
            exchange.requested(start if is_whole else None)

        async def chunks() -> AsyncIterator[bytes]:
            if start:
                yield start
            while not is_whole and (more := await self._next_chunk()) is not None:
                yield more
            if exchange is not None:
                # From here the model is at work, so recording delays nothing.
                exchange.begin()

        return chunks()

    async def _relay(self, response: httpcore.Response, exchange: Exchange | None) -> None:
        if exchange is not None:
            exchange.answered(response.status, response.headers)
        headers, reason = end_to_end(response.headers), response.extensions["reason_phrase"]
        await self._send(h11.Response(status_code=response.status, headers=headers, reason=reason))
        async for chunk in response.aiter_stream():
            if exchange is not None:
                exchange.add(chunk)
            await self._send(h11.Data(data=chunk))
        if exchange is not None:
            exchange.end(drained=True)
        await self._send(h11.EndOfMessage())
        await response.aclose()

    async def _tunnel(self, response: httpcore.Response) -> None:
        """A WebSocket's bytes pass both ways, until either side hangs up."""
        warn_once("The proxy forwards a WebSocket, and does not record the model calls in it.")
        headers, reason = end_to_end(response.headers) + _UPGRADE, response.extensions["reason_phrase"]
        await self._send(h11.InformationalResponse(status_code=101, headers=headers, reason=reason))
        upstream = response.extensions["network_stream"]
        # The client's last frames are still to be sent when it has gone.
        self._reader.on_end = None

        async def up() -> None:
            await upstream.write(self._http.trailing_data[0])
            while data := await self._reader.read(_READ_BYTES):
                await upstream.write(data)

        async def down() -> None:
            while data := await upstream.read(_READ_BYTES):
                self._writer.write(data)
                await self._writer.drain()

        directions = [asyncio.create_task(up()), asyncio.create_task(down())]
        try:
            await asyncio.wait(directions, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for direction in directions:
                direction.cancel()
            await asyncio.gather(*directions, return_exceptions=True)
        await response.aclose()

    async def _refuse(self, status: int, message: str) -> None:
        """Answers with an error, in the shape from which the providers' SDKs take a message."""
        if self._http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        body = msgspec.json.encode({"error": {"type": "proxy_error", "message": f"otel-traj proxy: {message}"}})
        headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body))), ("Connection", "close")]
        await self._send(h11.Response(status_code=status, headers=headers, reason=HTTPStatus(status).phrase))
        # The reply to HEAD takes no body.
        with suppress(h11.LocalProtocolError):
            await self._send(h11.Data(data=body))
            await self._send(h11.EndOfMessage())

    async def _next_chunk(self) -> bytes | None:
        if self._read_ahead:
            return self._read_ahead.pop(0)
        event = await self._next_event()
        return event.data if isinstance(event, h11.Data) else None

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self._reader.read(_READ_BYTES))
        return event

    async def _send(self, event: h11.Event) -> None:
        """Sends to the client. It waits for a slow reader, and so slows the upstream too."""
        if data := self._http.send(event):
            self._writer.write(data)
            await self._writer.drain()
