"""Request bodies, bounded before and after decompression."""

import gzip
import io
import zlib
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from starlette.requests import ClientDisconnect

from otel_traj_collector.api.replies import Refusal

MAX_BODY_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Body:
    sent: bytes
    is_gzip: bool

    def content(self) -> bytes:
        """Decompression takes time, so call this off the event loop."""
        if not self.is_gzip:
            return self.sent
        try:
            with gzip.GzipFile(fileobj=io.BytesIO(self.sent)) as stream:
                content = stream.read(MAX_BODY_BYTES + 1)
        except (OSError, EOFError, zlib.error):
            raise Refusal(400, "The body is not valid gzip, although Content-Encoding says so.") from None
        _check_size(len(content))
        return content


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def read_body(request: Request) -> Body:
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip"):
        raise Refusal(415, f"Content-Encoding {encoding[:40]!r} is not supported. Use gzip, or none.")
    _check_size(int(request.headers.get("content-length", 0)))
    received = io.BytesIO()
    try:
        async for chunk in request.stream():
            received.write(chunk)
            _check_size(received.tell())
    except ClientDisconnect:
        raise Refusal(400, "The connection closed before the body was complete.") from None
    return Body(received.getvalue(), is_gzip=encoding == "gzip")


async def _read_json_body(request: Request) -> Body:
    # A page on any site may post other types without the browser asking us first. curl may leave the type out.
    if "origin" in request.headers and media_type(request) != "application/json":
        raise Refusal(415, "Send the body with Content-Type: application/json.")
    return await read_body(request)


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_BODY_BYTES:
        raise Refusal(413, f"The body is larger than {MAX_BODY_BYTES >> 20} MiB uncompressed. Send less at a time.")


JsonBody = Annotated[Body, Depends(_read_json_body)]
