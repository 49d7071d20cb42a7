"""Recognises letta-client's requests and hands them to letta/, which loads with the first of them.

This is the one import from a lower layer to a higher. The import contract in pyproject.toml declares it.
"""

import re
from typing import Any

from otel_traj.capture.http.streams import WatchedCall
from otel_traj.capture.recorder import Recorder

_ROUTE = re.compile(
    r"(?P<base>.*)/v1/(?P<resource>agents|conversations|runs)/(?P<id>[^/]+)"
    r"(?:/(?P<action>messages(?:/stream|/async)?|stream))?/?"
)
# Other APIs have such paths too.
_LETTA_ID = re.compile(r"(?:agent|conv|run)-[0-9a-f]{8}-[0-9a-f-]{27}")
_LETTA_CLIENTS = ("Letta/", "AsyncLetta/")

_letta: Any = None


def route_of(http_request: Any) -> re.Match[str] | None:
    route = _ROUTE.fullmatch(http_request.url.path)
    if route is None or not (route["action"] or route["resource"] == "runs"):
        return None
    is_letta = _LETTA_ID.fullmatch(route["id"]) or http_request.headers.get("user-agent", "").startswith(_LETTA_CLIENTS)
    return route if is_letta else None


def start_call(recorder: Recorder, client: Any, http_request: Any, route: re.Match[str]) -> WatchedCall | None:
    global _letta
    from otel_traj.letta import calls

    _letta = calls
    return calls.start(recorder, client, http_request, route)


def flush(timeout_s: float) -> None:
    if _letta is not None:
        _letta.flush(timeout_s)


def stop() -> None:
    if _letta is not None:
        _letta.stop()
