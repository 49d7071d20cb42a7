"""Turns a template into a response. Recorded text is untrusted, so it is escaped, and only our files may run."""

import re
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from otel_traj.formats.export.registry import NAMES
from otel_traj.jsontext import plain_text
from otel_traj_collector.api.context import CALLER
from otel_traj_collector.web import figures, selection
from otel_traj_collector.web.assets import asset_url

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals.update(
    asset_url=asset_url, export_formats=NAMES, filter_labels=selection.LABELS, filter_choices=selection.CHOICES
)
for _name in ("number", "compact", "score", "percent", "dollars", "duration"):
    templates.filters[_name] = getattr(figures, _name)


def _with_code(message: str) -> Markup:
    """Our messages put commands in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


templates.filters["with_code"] = _with_code


def is_https(request: Request) -> bool:
    """As the browser sees it: a proxy may have ended TLS."""
    schemes = (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
    return "https" in schemes or request.headers.get("origin", "").startswith("https:")


def page(request: Request, template: str, *, status: int = 200, **context: Any) -> HTMLResponse:
    """Every template gets `request`, `can_write`, and `organization`, which is None unless a key was shown."""
    caller = request.scope.get(CALLER)
    reader = {
        "can_write": bool(caller and "write" in caller.scopes),
        "organization": caller.organization_id if caller and caller.has_key else None,
    }
    html = templates.get_template(template).render(reader | context, request=request)
    return HTMLResponse(plain_text(html), status, HEADERS)
