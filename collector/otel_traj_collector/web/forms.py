"""Reads what a page's form sends."""

from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Request

from otel_traj_collector.api.bodies import read_body
from otel_traj_collector.api.replies import Refusal

_MAX_BYTES = 2**16


async def _fields(request: Request) -> dict[str, str]:
    """Anyone may send the form for signing in, so the size is known before any of it is read."""
    length = request.headers.get("content-length")
    if length is None or int(length) > _MAX_BYTES or "content-encoding" in request.headers:
        raise Refusal(413, "The form is too large. Go back and enter less.")
    return dict(parse_qsl((await read_body(request)).sent.decode(errors="replace"), keep_blank_values=True))


Form = Annotated[dict[str, str], Depends(_fields)]
