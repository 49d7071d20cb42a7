"""Request bodies, bounded in size, before and after decompression, and in the time they take to arrive."""

import asyncio
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from starlette.requests import ClientDisconnect

from otel_traj.errors import InvalidInputError, UnavailableError
from otel_traj.otlp.bounds import TooLargeError, weigh
from otel_traj.otlp.compression import ENCODINGS, decompressed
from otel_traj_collector.admission import SHARE, Share
from otel_traj_collector.api.replies import Refusal

MAX_BODY_BYTES = 64 * 2**20

_TOO_LARGE = f"The body is larger than {MAX_BODY_BYTES >> 20} MiB uncompressed. Send less at a time."
# Beyond this, content is first only measured, so that a bomb takes next to no memory.
_KEPT_UNMEASURED_BYTES = 4 * 2**20
_SMALL_CHUNK_BYTES = 4096
# 64 MiB in one frame is at most half as many pieces. Millions of empty frames would take many seconds.
_MAX_PIECES = 2**18
# Few threads, and always the same: a piece can be 16 MiB, and malloc keeps that much for each thread that had one.
_decompressing = ThreadPoolExecutor(2, thread_name_prefix="otel-traj-decompress")
# The server would otherwise go on reading, and discarding, a body that never ends.
_CLOSE = {"Connection": "close"}


@dataclass(frozen=True)
class Body:
    sent: bytes
    encoding: str
    # None for content that has been admitted already.
    share: Share | None = None

    def content(self, *, is_protobuf: bool = False) -> bytes:
        """Decompression takes time, so call this off the event loop."""
        content = _decompressing.submit(self._decompressed).result() if self.encoding else self.sent
        if content is None:
            raise Refusal(413, _TOO_LARGE)
        if self.share:
            try:
                self.share.grow_to(weigh(content, is_protobuf=is_protobuf))
            except TooLargeError as error:
                raise Refusal(413, str(error)) from None
        return content

    def _decompressed(self) -> bytes | None:
        """None if it is too large. An error's traceback would keep the pieces until the next garbage collection."""
        kept, size_bytes = [], 0
        for piece in self._pieces():
            if (size_bytes := size_bytes + len(piece)) > MAX_BODY_BYTES:
                return None
            if size_bytes <= _KEPT_UNMEASURED_BYTES:
                kept.append(piece)
        piece = b""  # For the same reason.
        if self.share:
            self.share.grow_to(len(self.sent) + size_bytes)
        content = io.BytesIO()
        content.writelines(kept if size_bytes <= _KEPT_UNMEASURED_BYTES else self._pieces())
        return content.getvalue()

    def _pieces(self) -> Iterator[bytes]:
        try:
            for count, piece in enumerate(decompressed(self.sent, self.encoding)):
                if count > _MAX_PIECES:
                    raise Refusal(413, f"The body has too many {self.encoding} frames. Compress it as one.")
                yield piece
        except InvalidInputError:
            raise Refusal(400, f"The body is not valid {self.encoding}, although Content-Encoding says so.") from None


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_body(request: Request) -> Body:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    encoding = {"identity": "", "none": "", "x-gzip": "gzip", "zlib": "deflate"}.get(encoding, encoding)
    if encoding and encoding not in ENCODINGS:
        raise Refusal(415, f"Content-Encoding {encoding[:40]!r} is not supported. Use gzip, deflate, zstd or none.")
    _check_size(int(request.headers.get("content-length", 0)))
    share: Share = request.scope[SHARE]
    try:
        async with asyncio.timeout(share.limits.body_timeout_s):
            return Body(await _receive(request, share), encoding, share)
    except ClientDisconnect:
        raise Refusal(400, "The connection closed before the body was complete.") from None
    except TimeoutError:
        raise Refusal(408, too_slow(share.limits.body_timeout_s), headers=_CLOSE) from None


async def _receive(request: Request, share: Share) -> bytes:
    """A body with no room is still read to its end, and discarded, since most senders listen only after that."""
    size_bytes, no_room = 0, None
    # One growing buffer would leave each of its earlier sizes behind in the heap.
    chunks: list[bytes] = []
    try:
        async for chunk in request.stream():
            _check_size(size_bytes := size_bytes + len(chunk), _CLOSE)
            if no_room:
                continue
            try:
                share.grow_to(size_bytes)
                chunks.append(chunks.pop() + chunk if chunks and len(chunks[-1]) < _SMALL_CHUNK_BYTES else chunk)
            except UnavailableError as error:
                no_room = str(error)
                chunks.clear()
        if no_room:
            raise UnavailableError(no_room)
        return b"".join(chunks)
    finally:
        chunks.clear()  # An error's traceback would keep them.


def too_slow(timeout_s: float) -> str:
    return f"The body did not arrive within {timeout_s:g} s (--body-timeout). Send less at a time."


async def _read_json_body(request: Request) -> Body:
    # A page on any site may post other types without the browser asking us first. curl may leave the type out.
    if "origin" in request.headers and media_type(request) != "application/json":
        raise Refusal(415, "Send the body with Content-Type: application/json.")
    return await read_body(request)


def _check_size(size_bytes: int, headers: dict[str, str] | None = None) -> None:
    if size_bytes > MAX_BODY_BYTES:
        raise Refusal(413, _TOO_LARGE, headers=headers)


JsonBody = Annotated[Body, Depends(_read_json_body)]
