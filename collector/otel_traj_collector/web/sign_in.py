"""Trades an API key for a session cookie."""

import re
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from otel_traj.store.sessions import LIFETIME_S, Sessions
from otel_traj_collector.access.browsers import cookie_name
from otel_traj_collector.api.bodies import Body, read_body
from otel_traj_collector.api.context import AppBackend
from otel_traj_collector.api.replies import Refusal
from otel_traj_collector.web.rendering import HEADERS, is_https, page

router = APIRouter(include_in_schema=False)

_MAX_FORM_BYTES = 2**16
# Browsers take //host and /\host for other sites, and drop tabs and newlines before they look.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


async def _form(request: Request) -> Body:
    """Anyone may send this form, so its size is known before any of it is read."""
    length = request.headers.get("content-length")
    if length is None or int(length) > _MAX_FORM_BYTES or "content-encoding" in request.headers:
        raise Refusal(413, "That is too long for an API key. Paste only the key.")
    return await read_body(request)


@router.get("/sign-in")
def sign_in_form(request: Request, backend: AppBackend) -> Response:
    target = _own_path(request.query_params.get("next"))
    if backend.gate.is_open():
        return RedirectResponse(target, 303, HEADERS)
    return page(request, "sign_in.html", target=target, problem=None)


@router.post("/sign-in")
def sign_in(request: Request, backend: AppBackend, body: Annotated[Body, Depends(_form)]) -> Response:
    form = dict(parse_qsl(body.sent.decode(errors="replace")))
    target, key = _own_path(form.get("next")), form.get("key", "").strip()
    try:
        caller = backend.gate.identify(key)
        caller.require(["read"])
    except Refusal as refusal:
        problem = refusal.detail if key else "Paste an API key."
        return page(request, "sign_in.html", status=403, target=target, problem=problem)
    response = RedirectResponse(target, 303, HEADERS)
    if caller.has_key:
        token = Sessions(backend.database).begin(key)
        # Lax, so that a link to a run from a chat or a ticket opens it. No GET changes anything.
        response.set_cookie(
            cookie_name(request), token, LIFETIME_S, secure=is_https(request), httponly=True, samesite="lax"
        )
    return response


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    response = RedirectResponse("/sign-in", 303, HEADERS)
    response.delete_cookie(cookie_name(request), secure=is_https(request), httponly=True)
    return response


def _own_path(target: str | None) -> str:
    return target if target and _OWN_PATH.fullmatch(target) else "/"
