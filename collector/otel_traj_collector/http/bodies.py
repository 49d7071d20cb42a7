"""Request bodies, bounded in size, before and after decompression, and in the time they take to arrive."""

import asyncio
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from starlette.requests import ClientDisconnect

from otel_traj.errors import InvalidInputError, TooLargeError
from otel_traj.otlp.bounds import weigh
from otel_traj.otlp.compression import ENCODINGS, LEAST_PIECE_BYTES, decompressed
from otel_traj_collector.http.backpressure import RESERVATION, ByteBudget, Reservation
from otel_traj_collector.http.replies import Refusal

MAX_BODY_BYTES = 64 * 2**20
# Where AccessCheck leaves the caller in a request's ASGI scope. A public route has none.
CALLER = "otel_traj.caller"

# For routes that anyone may call. They take nothing from the budget, which is for those who may send runs.
_MAX_PUBLIC_BYTES = 2**16
# Larger content is measured before it is kept, so that a decompression bomb takes next to no memory.
_KEPT_UNMEASURED_BYTES = 4 * 2**20
# Millions of empty frames would take many seconds.
_MAX_FRAMES = 2**17
# The timeout restarts whenever this much more has arrived, so that a slow link can carry a large body.
_PROGRESS_BYTES = 2**20
# Few threads, since a decompressor can hold a window as large as the content.
_decompressing = ThreadPoolExecutor(2, thread_name_prefix="otel-traj-decompress")


@dataclass(frozen=True)
class Body:
    sent: bytes
    encoding: str
    # None for content that the budget has counted already.
    reservation: Reservation | None = None

    def content(self, *, is_protobuf: bool = False) -> bytes:
        """Decompression takes time, so call this off the event loop."""
        content = _decompressing.submit(self._decompressed).result() if self.encoding else self.sent
        if content is None:
            raise _too_large(MAX_BODY_BYTES)
        if self.reservation:
            try:
                self.reservation.grow_to(weigh(content, is_protobuf=is_protobuf))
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
        if self.reservation:
            self.reservation.grow_to(len(self.sent) + size_bytes)
        content = io.BytesIO()
        content.writelines(kept if size_bytes <= _KEPT_UNMEASURED_BYTES else self._pieces())
        return content.getvalue()

    def _pieces(self) -> Iterator[bytes]:
        try:
            for count, piece in enumerate(decompressed(self.sent, self.encoding)):
                if count > _MAX_FRAMES + len(self.sent) // LEAST_PIECE_BYTES:
                    raise Refusal(413, f"The body has too many {self.encoding} frames. Compress it as one.")
                yield piece
        except InvalidInputError:
            raise Refusal(400, f"The body is not valid {self.encoding}, although Content-Encoding says so.") from None


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_body(request: Request, most_bytes: int = MAX_BODY_BYTES) -> Body:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    encoding = {"identity": "", "none": "", "x-gzip": "gzip", "zlib": "deflate"}.get(encoding, encoding)
    is_public = CALLER not in request.scope
    if encoding and (is_public or encoding not in ENCODINGS):
        raise Refusal(415, f"Content-Encoding {encoding[:40]!r} is not supported. Use gzip, deflate, zstd or none.")
    most_bytes = _MAX_PUBLIC_BYTES if is_public else most_bytes
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise _too_large(most_bytes)
    reservation: Reservation = request.scope[RESERVATION]
    if is_public:
        reservation = Reservation(ByteBudget(), reservation.limits)
    try:
        return Body(await _receive(request, reservation, most_bytes), encoding, reservation)
    except ClientDisconnect:
        raise Refusal(400, "The connection closed before the body was complete.") from None
    except TimeoutError:
        raise Refusal(408, too_slow(reservation.limits.body_timeout_s)) from None


def too_slow(timeout_s: float) -> str:
    return f"The body did not arrive within {timeout_s:g} s (--body-timeout). Send less at a time."


async def _receive(request: Request, reservation: Reservation, most_bytes: int) -> bytes:
    timeout_s, clock = reservation.limits.body_timeout_s, asyncio.get_running_loop().time
    # The buffer is closed, since an error's traceback would keep it alive. It grows and hands over without a copy.
    with io.BytesIO() as received:
        async with asyncio.timeout(timeout_s) as deadline:
            async for chunk in request.stream():
                if (size_bytes := received.tell() + len(chunk)) > most_bytes:
                    raise _too_large(most_bytes)
                reservation.grow_to(size_bytes)
                if size_bytes // _PROGRESS_BYTES > received.tell() // _PROGRESS_BYTES and not deadline.expired():
                    deadline.reschedule(clock() + timeout_s)
                received.write(chunk)
        return received.getvalue()


async def _read_json_body(request: Request) -> Body:
    # A page on any site may post other types without a CORS preflight. curl may leave the type out.
    if "origin" in request.headers and media_type(request) != "application/json":
        raise Refusal(415, "Send the body with Content-Type: application/json.")
    return await read_body(request)


def _too_large(most_bytes: int) -> Refusal:
    size = f"{most_bytes >> 20} MiB" if most_bytes >> 20 else f"{most_bytes >> 10} KiB"
    return Refusal(413, f"The body is larger than {size} uncompressed. Send less at a time.")


JsonBody = Annotated[Body, Depends(_read_json_body)]
