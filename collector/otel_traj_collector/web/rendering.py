"""Templates, static files and forms. Recorded text is untrusted, so it is escaped, and only our own scripts run."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import PurePosixPath
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from otel_traj.document.failures import run_failed
from otel_traj.errors import NotFoundError
from otel_traj.formats.exporters.registry import NAMES
from otel_traj.jsontext import plain_text
from otel_traj_collector import display
from otel_traj_collector.http.bodies import CALLER, read_body
from otel_traj_collector.http.replies import Refusal
from otel_traj_collector.web import selection, texts
from otel_traj_collector.web.entries import folded
from otel_traj_collector.web.markdown import Markdown

router = APIRouter(include_in_schema=False)

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_MAX_FORM_BYTES = 2**16

UNKNOWN = "\N{EN DASH}"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_FORMATS = {
    "trajectory": "the whole record",
    "atif": "agent interchange format",
    "otlp": "OpenTelemetry spans",
    "letta": "Letta trajectory",
    "chat": "messages for fine-tuning",
    "trl-sft": "prompts and completions",
    "trl-kto": "labelled completions",
    "trl-dpo": "preference pairs",
    "art": "rollouts with rewards",
}
_BIDI_CONTROL = re.compile("[\u202a-\u202e\u2066-\u2069]")
# Recorded text never holds a bare < or >, so it cannot pose as a field.
_FIELD_OR_BIDI_CONTROL = re.compile(f"(<input [^>]*>)|{_BIDI_CONTROL.pattern}")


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


async def _fields(request: Request) -> dict[str, str]:
    """Anyone may send the form for signing in, so the size is known before any of it is read."""
    length = request.headers.get("content-length")
    if length is None or int(length) > _MAX_FORM_BYTES or "content-encoding" in request.headers:
        raise Refusal(413, "The form is too large. Go back and enter less.")
    return dict(parse_qsl((await read_body(request)).sent.decode(errors="replace"), keep_blank_values=True))


Form = Annotated[dict[str, str], Depends(_fields)]


def is_https(request: Request) -> bool:
    """As the browser sees it: a proxy may have ended TLS."""
    schemes = (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
    return "https" in schemes or request.headers.get("origin", "").startswith("https:")


def page(request: Request, template: str, *, status: int = 200, **context: Any) -> HTMLResponse:
    """Every template gets `request`, `markdown`, `can_write` and `organization`, which is None without a key."""
    caller = request.scope.get(CALLER)
    reader = {
        "can_write": bool(caller and "write" in caller.scopes),
        "organization": caller.organization_id if caller and caller.has_key else None,
    }
    html = _templates().get_template(template).render(reader | context, request=request, markdown=Markdown())
    return HTMLResponse(_with_visible_bidi_controls(plain_text(html)), status, HEADERS)


def redirect(address: str) -> RedirectResponse:
    return RedirectResponse(address, 303, HEADERS)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(
        asset_url=asset_url,
        run_path=selection.run_path,
        conversation_path=lambda given: f"/conversations/{quote(str(given)[:512], safe='', errors='replace')}",
        folded=folded,
        run_failed=run_failed,
        export_formats={name: _FORMATS.get(name, "") for name in NAMES},
        filter_labels=selection.LABELS,
        filter_choices=selection.CHOICES,
    )
    for name in ("number", "compact", "score", "percent", "dollars", "duration", "day"):
        templates.filters[name] = _or_unknown(getattr(display, name))
    for name in ("glimpse", "scalar", "columns", "without_bold"):
        templates.filters[name] = getattr(texts, name)
    templates.filters["counted"] = lambda count, noun: display.counted(count, noun) or f"{UNKNOWN} {noun}s"
    templates.filters["significant"] = display.significant
    templates.filters["with_code"] = _with_code
    templates.tests["brief"] = texts.is_brief
    return templates


@cache
def _contents() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in files(__package__).joinpath("static").iterdir()}


def _or_unknown(as_text: Callable[[Any], str]) -> Callable[[Any], str]:
    return lambda value: as_text(value) or UNKNOWN


def _with_code(message: str) -> Markup:
    """Our messages put commands in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


def _with_visible_bidi_controls(html: str) -> str:
    """A stray bidi control can reorder the page's own text. Form fields keep theirs, to send back the same value."""
    if not _BIDI_CONTROL.search(html):
        return html
    return _FIELD_OR_BIDI_CONTROL.sub(lambda found: found[1] or f"[U+{ord(found[0]):04X}]", html)
