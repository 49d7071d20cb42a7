"""A refusal as a page that says what to do."""

from urllib.parse import quote, urlencode

from fastapi import Request, Response

from otel_traj_collector.access.middleware import wants_page
from otel_traj_collector.access.routes import is_for_programs
from otel_traj_collector.http.replies import NoSuchRoute, Refusal
from otel_traj_collector.web.rendering import page, redirect
from otel_traj_collector.web.selection import LABELS, POSITION

_TITLES = {
    403: "This is not allowed",
    404: "Not found",
    409: "Another organisation is signed in",
    422: "Check what was entered",
    500: "Something went wrong",
    503: "The service cannot answer now",
}


def is_from_reader(request: Request) -> bool:
    return wants_page(request) and not is_for_programs(request.scope["path"])


def _sign_in_address(request: Request) -> str:
    """A form posts to an address one step below its page. Both the sign-in and that page say that it was not saved."""
    path, query = quote(request.scope["path"]), request.url.query
    if request.method == "GET":
        here = f"{path}?{query}" if query else path
        return "/sign-in" if here == "/" else f"/sign-in?{urlencode({'next': here})}"
    back = f"{path.rpartition('/')[0] or '/'}?{query}{'&' if query else ''}note=unsaved"
    return f"/sign-in?{urlencode({'next': back})}"


def refuse(request: Request, refusal: Refusal) -> Response:
    path, is_get = request.scope["path"], request.method == "GET"
    if refusal.status == 401:
        return redirect(_sign_in_address(request))
    detail, mended = refusal.detail, None
    if is_get and refusal.field in (*LABELS, *POSITION):
        dropped = (refusal.field, *POSITION)
        mended = f"{path}?{urlencode([pair for pair in request.query_params.multi_items() if pair[0] not in dropped])}"
        if refusal.field in ("min_score", "max_score"):
            detail = f"{refusal.field} must be a number from 0 to 1."
    elif isinstance(refusal, NoSuchRoute):
        detail = "There is no page at this address. Check it, or start from the list of runs."
    response = page(
        request,
        "error.html",
        status=refusal.status,
        code=refusal.status,
        title=_TITLES.get(refusal.status, "This request cannot be used"),
        detail=detail,
        mended=mended,
        may_retry=is_get and refusal.status >= 500,
    )
    response.headers.update(refusal.headers or {})
    return response
