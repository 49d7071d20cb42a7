"""The scope that each route asks for."""

from otel_traj_collector.settings.access import SCOPES, Scope

_RUNS = "/v1/trajectories"
_PLAYBOOK = ("/v1/playbooks/{id:path}", "/v1/playbooks/{id}")

# The first segments of the pages' routes. Only these take a session cookie in the place of a key.
_PAGES = (
    "",
    "rows",
    "suggestions",
    "export",
    "overview",
    "failures",
    "playbook",
    "compare",
    "trajectories",
    "conversations",
    "sign-in",
    "sign-out",
)
_PAGE_SCOPES: dict[str, Scope] = {"GET": "read", "POST": "write"}

# None is a route that anyone may call. It must say nothing about any organisation.
DECLARED: dict[tuple[str, str], Scope | None] = {
    # Only as plain text. As a page it needs `read`.
    ("GET", "/"): None,
    ("GET", "/static/{name}"): None,
    ("GET", "/sign-in"): None,
    ("POST", "/sign-in"): None,
    ("POST", "/sign-out"): None,
    ("GET", "/healthz"): None,
    ("GET", "/readyz"): None,
    ("GET", "/metrics"): None,
    ("GET", "/openapi.json"): None,
    **{
        ("POST", f"{prefix}/v1/{signal}"): "ingest"
        for prefix in ("", "/api/public/otel", "/otel")
        for signal in ("traces", "logs", "metrics")
    },
    # Whoever may send an evaluation in a span may post one.
    ("POST", "/v1/feedback"): "ingest",
    ("GET", "/v1/diagnostics"): "read",
    ("GET", "/v1/conversations"): "read",
    # As the router spells it, since the id may hold a slash, and as OpenAPI does.
    ("GET", "/v1/conversations/{id:path}"): "read",
    ("GET", "/v1/conversations/{id}"): "read",
    ("GET", "/v1/playbook"): "read",
    ("GET", "/v1/playbooks"): "read",
    **{("GET", path): "read" for path in _PLAYBOOK},
    **{
        ("POST", f"{path}/{change}"): "write"
        for path in _PLAYBOOK
        for change in ("learn", "edit", "promote", "stop", "rollback")
    },
    ("POST", "/mcp"): "read",
    ("GET", f"{_RUNS}/"): "read",
    ("GET", f"{_RUNS}/stats"): "read",
    ("GET", f"{_RUNS}/ids"): "read",
    ("GET", f"{_RUNS}/failures"): "read",
    ("GET", f"{_RUNS}/export"): "read",
    ("POST", f"{_RUNS}/search"): "read",
    ("POST", f"{_RUNS}/recall"): "read",
    ("POST", f"{_RUNS}/wait"): "read",
    ("GET", f"{_RUNS}/{{id}}"): "read",
    ("GET", f"{_RUNS}/{{id}}/similar"): "read",
    ("POST", f"{_RUNS}/"): "write",
    ("POST", f"{_RUNS}/import"): "write",
    ("POST", f"{_RUNS}/import/files"): "write",
    ("POST", f"{_RUNS}/rank"): "write",
    ("POST", f"{_RUNS}/failures/explain"): "write",
    ("POST", f"{_RUNS}/prune"): "write",
    ("POST", f"{_RUNS}/erase"): "write",
    ("PATCH", f"{_RUNS}/{{id}}"): "write",
    ("DELETE", f"{_RUNS}/{{id}}"): "write",
    # Not ingest: the answer is the whole record.
    ("POST", f"{_RUNS}/{{id}}/reward"): "write",
    ("POST", f"{_RUNS}/{{id}}/process"): "write",
}

# A second scope that will do. An agent that may only send spans still gets its playbook's text.
ALTERNATIVES: dict[str, Scope] = {"/v1/playbook": "ingest"}


def is_page(path: str) -> bool:
    return path.removeprefix("/").partition("/")[0] in _PAGES


def is_for_programs(path: str) -> bool:
    return path.startswith(("/v1/", "/api/", "/otel/", "/mcp", "/healthz", "/readyz", "/metrics", "/openapi.json"))


def scopes_of(method: str, path: str) -> tuple[Scope, ...]:
    """Empty for a public route. One that is not declared asks for every scope. `path` is the route's template."""
    route = ("GET" if method == "HEAD" else method, path)
    if route not in DECLARED:
        return (_PAGE_SCOPES[route[0]],) if is_page(path) and route[0] in _PAGE_SCOPES else SCOPES
    return (scope,) if (scope := DECLARED[route]) else ()
