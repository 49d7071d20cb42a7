"""httpcore's connections on asyncio's own streams.

Its default, anyio, adds a cancel scope and a turn of the event loop to every read and write, and so to every chunk.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self

import httpcore

# How long one address of a host gets before the next is tried beside it.
_NEXT_ADDRESS_S = 0.25


class _Reader(asyncio.StreamReader):
    """Keeps what came before a connection broke, which asyncio's would drop."""

    has_ended = False
    error: Exception | None = None

    def feed_eof(self) -> None:
        self.has_ended = True
        super().feed_eof()

    def set_exception(self, exc: Exception) -> None:
        self.error = exc
        self.feed_eof()


class _Stream(httpcore.AsyncNetworkStream):
    """The proxy sets no timeout for reading or writing."""

    def __init__(self, reader: _Reader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        data = await self._reader.read(max_bytes)
        if not data and self._reader.error is not None:
            raise httpcore.ReadError(self._reader.error)
        return data

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if buffer:
            try:
                self._writer.write(buffer)
                await self._writer.drain()
            except OSError as error:
                # On this error httpcore still looks for a reply, such as a 413.
                raise httpcore.WriteError(error) from error

    async def aclose(self) -> None:
        self._writer.transport.abort()

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> Self:
        async with _connecting(timeout):
            await self._writer.start_tls(ssl_context, server_hostname=server_hostname)
        return self

    def get_extra_info(self, info: str) -> Any:
        # httpcore asks whether an idle connection is readable, to learn that the server has closed it.
        return self._reader.has_ended if info == "is_readable" else self._writer.get_extra_info(info)


class Sockets(httpcore.AsyncNetworkBackend):
    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, local_address: Any = None, socket_options: Any = None
    ) -> httpcore.AsyncNetworkStream:
        loop, reader = asyncio.get_running_loop(), _Reader()
        async with _connecting(timeout):
            transport, protocol = await loop.create_connection(
                lambda: asyncio.StreamReaderProtocol(reader), host, port, happy_eyeballs_delay=_NEXT_ADDRESS_S
            )
        # Writes are not buffered, so that closing drops nothing that was written.
        transport.set_write_buffer_limits(0)
        return _Stream(reader, asyncio.StreamWriter(transport, protocol, reader, loop))


@asynccontextmanager
async def _connecting(timeout: float | None) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(timeout):
            yield
    except TimeoutError as error:
        raise httpcore.ConnectTimeout(error) from error
    except OSError as error:
        raise httpcore.ConnectError(error) from error
