"""Puts every HTTP request through the gate, a browser's too, before its route runs and its body is read."""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import anyio
from fastapi import Request, Response
from fastapi.routing import iter_route_contexts
from starlette import types
from starlette.routing import BaseRoute

from otel_traj.errors import UnavailableError
from otel_traj_collector.access.gate import Caller, Gate, basic_password, bearer_token
from otel_traj_collector.access.routes import ALTERNATIVES, is_for_programs, is_page, scopes_of
from otel_traj_collector.http.bodies import CALLER
from otel_traj_collector.http.replies import EXPECTED_ERRORS, Refusal, invalid
from otel_traj_collector.settings.access import Hosts, Scope
from otel_traj_collector.settings.service import Settings

# The field of a query in which a page names the organisation that it shows.
ORGANIZATION = "organization"

_HTML = re.compile(r"(?:^|,)\s*text/html\s*(?:$|,|;(?!\s*q=0(?:\.0*)?\s*(?:,|$)))", re.IGNORECASE)
_PORT = re.compile(r":([0-9]{1,5})$")
# Key look-ups have their own threads, so that callers without a key cannot use up the routes' threads or connections.
_LOOKUPS_AT_ONCE = 4
_LOOKUP_TIMEOUT_S = 6

_Answer = TypeVar("_Answer")


def caller_of(request: Request) -> Caller:
    """A public route has no caller, and fails here."""
    caller: Caller = request.scope[CALLER]
    return caller


def wants_page(request: Request) -> bool:
    return _HTML.search(request.headers.get("accept", "")) is not None


def cookie_name(request: Request) -> str:
    """Cookies know no ports, so two services on one host need different names."""
    port = _PORT.search(request.headers.get("host", ""))
    return f"otel_traj_session_{port[1]}" if port else "otel_traj_session"


def refuse_other_sites(request: Request) -> None:
    """SameSite is not enough, since it takes every port of a host for one site.

    A browser sends one of these headers with every POST. Without both, the sender holds nobody else's cookie.
    """
    if site := request.headers.get("sec-fetch-site"):
        is_ours = site in ("same-origin", "none")
    else:
        origin = request.headers.get("origin")
        is_ours = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not is_ours:
        raise Refusal(403, "Another site sent this form, so nothing was changed. Use the service's own page.")


def refuse_stale_pages(request: Request, organization_id: str, *, must_be_named: bool) -> None:
    """A browser's tabs share one cookie, so a tab may still show an organisation that is no longer signed in."""
    shown = request.query_params.get(ORGANIZATION)
    if shown is None and must_be_named:
        raise invalid(ORGANIZATION, "the form names none, so nothing was changed. Reload its page and try again")
    if shown not in (None, organization_id):
        raise Refusal(
            409,
            "That page was for another organisation, so nothing was done. "
            f"This browser is signed in to {organization_id}. Reload the page, or sign in with the other key.",
        )


class AccessCheck:
    def __init__(
        self,
        app: types.ASGIApp,
        gate: Gate,
        settings: Settings,
        routes: Sequence[BaseRoute],
        answer_error: Callable[[Request, Exception], Awaitable[Response]],
    ) -> None:
        self.app, self._gate, self._answer_error = app, gate, answer_error
        self._hosts = Hosts(settings.access.allowed_hosts, settings.host, is_loopback=self._gate.is_loopback)
        self._routes = [(route.path_regex, route.methods, route.path or "") for route in iter_route_contexts(routes)]
        self._threads = anyio.CapacityLimiter(_LOOKUPS_AT_ONCE)

    async def __call__(self, scope: types.Scope, receive: types.Receive, send: types.Send) -> None:
        if scope["type"] != "lifespan":
            request = Request(scope)
            try:
                await self._check(request)
            except EXPECTED_ERRORS as error:
                await (await self._answer_error(request, error))(scope, receive, send)
                return
        await self.app(scope, receive, send)

    async def _check(self, request: Request) -> None:
        path = request.scope["path"]
        needed = self._scopes(request.method, path)
        if needed == () and path == "/" and wants_page(request):
            needed = ("read",)
        is_change = request.method not in ("GET", "HEAD")
        if needed is not None and is_page(path) and is_change:
            refuse_other_sites(request)
        objection = self._hosts.objection(request.headers.get("host"), request.headers.get("origin"))
        if needed == ():
            # Probes and scrapes on a network come under any name, and must not depend on the database.
            if objection and self._gate.is_loopback and await self._in_thread(self._gate.is_open):
                raise Refusal(403, objection)
            return
        key = _key_of(request, needed)
        takes_cookie = not key and (is_page(path) or (needed is None and not is_for_programs(path)))
        token = request.cookies.get(cookie_name(request)) if takes_cookie else None
        try:
            caller = await self._in_thread(lambda: self._gate.resume(token) if token else self._gate.identify(key))
        except UnavailableError:
            # Diagnostics are what explains an outage, and hold nothing of a run.
            if path != "/v1/diagnostics" or (known := self._gate.identify_in_outage(key)) is None:
                raise
            caller = known
        if objection and not caller.has_key:
            raise Refusal(403, objection)
        request.scope[CALLER] = caller
        if ALTERNATIVES.get(path) not in caller.scopes:
            caller.require(needed or ())
        if token and needed and caller.has_key:
            refuse_stale_pages(request, caller.organization_id, must_be_named=is_change)

    def _scopes(self, method: str, path: str) -> tuple[Scope, ...] | None:
        """None if no route matches. Any valid key may learn that."""
        for pattern, methods, template in self._routes:
            if (not methods or method in methods) and pattern.match(path):
                return scopes_of(method, template)
        return None

    async def _in_thread(self, ask: Callable[[], _Answer]) -> _Answer:
        with anyio.move_on_after(_LOOKUP_TIMEOUT_S):
            return await anyio.to_thread.run_sync(ask, abandon_on_cancel=True, limiter=self._threads)
        raise UnavailableError("The database is too busy to answer: try again shortly.")


def _key_of(request: Request, needed: tuple[Scope, ...] | None) -> str | None:
    authorization = request.headers.get("authorization")
    key = bearer_token(authorization)
    if not key and needed == ("ingest",):
        # Langfuse's SDK sends its secret as a password, and LangSmith's in a header of its own.
        return basic_password(authorization) or request.headers.get("x-api-key")
    return key
