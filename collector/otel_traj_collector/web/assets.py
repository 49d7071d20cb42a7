"""The pages' own styles, scripts and icon."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import PurePosixPath

from fastapi import APIRouter, Response

from otel_traj.errors import NotFoundError

router = APIRouter(include_in_schema=False)

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def _contents() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in files(__package__).joinpath("static").iterdir()}


@cache
def asset_url(name: str) -> str:
    """It changes with the content, so a browser may keep the file for good."""
    return f"/static/{name}?v={hashlib.sha256(_contents()[name]).hexdigest()[:12]}"


@router.get("/static/{name}")
async def asset(name: str) -> Response:
    if name not in _contents():
        raise NotFoundError("There is no such file. Reload the page.")
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "X-Content-Type-Options": "nosniff"}
    return Response(_contents()[name], media_type=_TYPES[PurePosixPath(name).suffix], headers=headers)
