"""What a browser's request shows: that it wants a page, whose session it is, and which site and page sent it."""

import re

from fastapi import Request

from otel_traj_collector.api.replies import Refusal, invalid

# The field of a query in which a page names the organisation that it shows.
ORGANIZATION = "organization"

_HTML = re.compile(r"(?:^|,)\s*text/html\s*(?:$|,|;(?!\s*q=0(?:\.0*)?\s*(?:,|$)))", re.IGNORECASE)
_PORT = re.compile(r":([0-9]{1,5})$")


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
