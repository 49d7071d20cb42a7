"""Request bodies, bounded before and after decompression."""

import io
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from starlette.requests import ClientDisconnect

from otel_traj.errors import InvalidInputError
from otel_traj.otlp.compression import ENCODINGS, decompressed
from otel_traj_collector.api.replies import Refusal

MAX_BODY_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Body:
    sent: bytes
    encoding: str

    def content(self) -> bytes:
        """Decompression takes time, so call this off the event loop."""
        if not self.encoding:
            return self.sent
        content = io.BytesIO()
        try:
            for piece in decompressed(self.sent, self.encoding):
                content.write(piece)
                _check_size(content.tell())
        except InvalidInputError:
            raise Refusal(400, f"The body is not valid {self.encoding}, although Content-Encoding says so.") from None
        return content.getvalue()


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_body(request: Request) -> Body:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    encoding = {"identity": "", "none": "", "x-gzip": "gzip", "zlib": "deflate"}.get(encoding, encoding)
    if encoding and encoding not in ENCODINGS:
        raise Refusal(415, f"Content-Encoding {encoding[:40]!r} is not supported. Use gzip, deflate, zstd or none.")
    _check_size(int(request.headers.get("content-length", 0)))
    received = io.BytesIO()
    try:
        async for chunk in request.stream():
            received.write(chunk)
            _check_size(received.tell())
    except ClientDisconnect:
        raise Refusal(400, "The connection closed before the body was complete.") from None
    return Body(received.getvalue(), encoding)


async def _read_json_body(request: Request) -> Body:
    # A page on any site may post other types without the browser asking us first. curl may leave the type out.
    if "origin" in request.headers and media_type(request) != "application/json":
        raise Refusal(415, "Send the body with Content-Type: application/json.")
    return await read_body(request)


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_BODY_BYTES:
        raise Refusal(413, f"The body is larger than {MAX_BODY_BYTES >> 20} MiB uncompressed. Send less at a time.")


JsonBody = Annotated[Body, Depends(_read_json_body)]
