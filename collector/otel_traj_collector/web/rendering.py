"""Turns a template into a response. Recorded text is untrusted, so it is escaped, and the page may run only our files."""

from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from otel_traj.jsontext import plain_text
from otel_traj_collector.web import figures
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
templates.globals["asset_url"] = asset_url
for _name in ("number", "compact", "score", "percent", "dollars", "duration"):
    templates.filters[_name] = getattr(figures, _name)


def page(request: Request, template: str, *, status: int = 200, **context: Any) -> HTMLResponse:
    html = templates.get_template(template).render(request=request, **context)
    return HTMLResponse(plain_text(html), status, HEADERS)
