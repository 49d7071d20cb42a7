"""Trades an API key for a session cookie, and ends the session."""

import re

from fastapi import APIRouter, Request, Response

from otel_traj.store.keys import LIFETIME_S, Sessions
from otel_traj_collector.access.middleware import cookie_name, refuse_stale_pages
from otel_traj_collector.backend import AppBackend
from otel_traj_collector.http.replies import Refusal
from otel_traj_collector.web.rendering import Form, is_https, page, redirect

router = APIRouter(include_in_schema=False)

# Browsers take //host and /\host for other sites, and drop tabs and newlines before they look.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


@router.get("/sign-in")
def sign_in_form(request: Request, backend: AppBackend) -> Response:
    target = _own_path(request.query_params.get("next"))
    if backend.gate.is_open():
        return redirect(target)
    return page(request, "sign_in.html", target=target, problem=None)


@router.post("/sign-in")
def sign_in(request: Request, backend: AppBackend, form: Form) -> Response:
    target, key = _own_path(form.get("next")), form.get("key", "").strip()
    try:
        caller = backend.gate.identify(key)
        caller.require(["read"])
    except Refusal as refusal:
        problem = refusal.detail if key else "Paste an API key."
        return page(request, "sign_in.html", status=403, target=target, problem=problem)
    response = redirect(target)
    if caller.has_key:
        sessions = Sessions(backend.database)
        # Once its cookie is replaced, nobody could sign out of the earlier session.
        if earlier := request.cookies.get(cookie_name(request)):
            sessions.end(earlier)
        token = sessions.begin(key)
        # Lax, so that a link to a run from a chat or a ticket opens it. No GET changes anything.
        response.set_cookie(
            cookie_name(request), token, LIFETIME_S, secure=is_https(request), httponly=True, samesite="lax"
        )
    return response


@router.post("/sign-out")
def sign_out(request: Request, backend: AppBackend) -> Response:
    if token := request.cookies.get(cookie_name(request)):
        sessions = Sessions(backend.database)
        with backend.gate.hiding_database_errors():
            if (found := sessions.look_up(token)) and found.organization_id:
                refuse_stale_pages(request, found.organization_id, must_be_named=False)
            sessions.end(token)
    response = redirect("/sign-in")
    response.delete_cookie(cookie_name(request), secure=is_https(request), httponly=True)
    return response


def _own_path(target: str | None) -> str:
    return target if target and _OWN_PATH.fullmatch(target) else "/"
