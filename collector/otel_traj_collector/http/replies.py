"""JSON replies, and the one place where an error gets its HTTP status."""

import logging
import traceback
from collections.abc import AsyncIterator, Generator, Iterable, Mapping
from contextlib import closing

from fastapi import Response
from fastapi.responses import StreamingResponse
from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from otel_traj import jsontext
from otel_traj.errors import Error, InvalidInputError, NotFoundError

logger = logging.getLogger(__name__)

RETRY_AFTER_S = 2
_CHUNK_BYTES = 8 * 2**20
_WRITE_BYTES = 2**20


class Problem(Struct):
    """The body of every REST error. `field` names the input at fault, where there is one."""

    detail: str
    field: str | None


class Refusal(Exception):
    """A request that is answered with an error status."""

    def __init__(
        self, status: int, detail: str, *, field: str | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(detail)
        self.status, self.detail, self.field, self.headers = status, detail, field, headers


class NoSuchRoute(Refusal):
    """No route has this path and method."""


EXPECTED_ERRORS = (Refusal, Error)


def invalid(field: str, reason: str) -> Refusal:
    return Refusal(422, f"{field}: {reason}.", field=field)


def refusal_of(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case HTTPException(status_code=404):
            return NoSuchRoute(404, "path: no route has it. /openapi.json lists the routes.", field="path")
        case HTTPException():
            return NoSuchRoute(
                error.status_code, f"{error.detail}. /openapi.json lists the routes.", headers=error.headers
            )
        case NotFoundError():
            return Refusal(404, str(error))
        case InvalidInputError():
            return Refusal(422, str(error))
        case _:
            # The fault is on our side, and 503 is the one status that every OTLP sender retries.
            return Refusal(503, str(error), headers={"Retry-After": str(RETRY_AFTER_S)})


def internal_error(request: str, error: Exception) -> Refusal:
    """Logs a bug's type and place but not its message, which may quote a conversation."""
    place = "".join(traceback.format_tb(error.__traceback__, limit=-12))
    logger.error("%s failed with %s:\n%s", request, type(error).__name__, place)
    return Refusal(500, "otel-traj failed on this request. Please report it with the service's log.")


def reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(jsontext.dumps(value), status, headers, media_type="application/json")


def reply_array(items: Iterable[object]) -> Response:
    """A long array is streamed, so that it is never in memory as a whole."""
    remaining = (b"," * bool(index) + jsontext.dumps(item) for index, item in enumerate(items))

    def chunk() -> bytes:
        pieces, size_bytes = [], 0
        while size_bytes < _CHUNK_BYTES and (piece := next(remaining, b"")):
            pieces.append(piece)
            size_bytes += len(piece)
        return b"".join(pieces)

    def chunks() -> Generator[bytes, None, None]:
        yield from (b"[", first)
        yield from iter(chunk, b"")
        yield b"]"

    if len(first := chunk()) < _CHUNK_BYTES:
        return Response(b"[%b]" % first, media_type="application/json")
    return StreamingResponse(in_threads(chunks()), media_type="application/json")


def refuse(refusal: Refusal) -> Response:
    return reply(Problem(refusal.detail, refusal.field), refusal.status, refusal.headers)


async def in_threads(chunks: Generator[bytes, None, None]) -> AsyncIterator[bytes]:
    """A streamed reply's body. Unlike Starlette's own wrapper, this closes the generator when the reader leaves."""
    with closing(chunks):
        while chunk := await run_in_threadpool(next, chunks, b""):
            # The server copies what it is given twice, and one run with its files may be very large.
            for start in range(0, len(chunk), _WRITE_BYTES):
                yield chunk[start : start + _WRITE_BYTES]
