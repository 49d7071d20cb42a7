"""Describes routes for /openapi.json. Schemas are generated from the same types that the routes read and write."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI, Response

from otel_traj.document import Data
from otel_traj_collector.access.routes import ALTERNATIVES, scopes_of
from otel_traj_collector.http.inputs import Input
from otel_traj_collector.http.replies import Problem

_REFERENCE = "#/components/schemas/{name}"
_KEY_SCHEME = {
    "type": "http",
    "scheme": "bearer",
    "description": "From `otel-traj keys create`. Each route names its scope. None is needed until the first exists.",
}
_REFUSALS = {
    "401": "The API key is missing, unknown or revoked.",
    "403": "The API key lacks the scope, or a service without keys was called with a foreign Host or Origin.",
    "503": "The database is unavailable; try again after Retry-After.",
}

# Filled as the routes are declared.
_components: dict[str, Any] = {}


def operation(
    replies: Mapping[int, Any],
    *,
    query: type[Input] | None = None,
    body: type[Input] | None = None,
    errors: tuple[int, ...] = (),
) -> dict[str, Any]:
    """Arguments for a route's decorator. `replies` gives the type for each status of success, None for no body."""
    extra: dict[str, Any] = {}
    if query:
        extra["parameters"] = _parameters(query)
        errors += (422,)
    if body:
        extra["requestBody"] = {"required": True, **_content(body)}
        errors += (400, 413, 415, 422)
    kinds: list[tuple[int | str, Any]] = [*replies.items(), *((status, Problem) for status in sorted(errors))]
    responses = {
        status: {"description": HTTPStatus(status).phrase if isinstance(status, int) else "Error", **_content(kind)}
        for status, kind in [*kinds, ("default", Problem)]
    }
    return {"status_code": min(replies), "response_class": Response, "responses": responses, "openapi_extra": extra}


def add_schemas(app: FastAPI) -> None:
    generate = app.openapi

    def document() -> dict[str, Any]:
        either = {"anyOf": [_schema(Data), {"type": "object"}]}
        record = _components["Trajectory"]
        schemas = _components | {"Trajectory": record | {"properties": record["properties"] | {"data": either}}}
        generated = generate()
        paths = {
            path: {method: _secured(described, method, path) for method, described in operations.items()}
            for path, operations in generated["paths"].items()
        }
        ours = {"schemas": schemas, "securitySchemes": {"key": _KEY_SCHEME}}
        return generated | {"paths": paths, "components": generated.get("components", {}) | ours}

    app.openapi = document  # type: ignore[method-assign]


def _secured(described: dict[str, Any], method: str, path: str) -> dict[str, Any]:
    if not (scopes := scopes_of(method.upper(), path)):
        return described | {"security": []}
    responses = described["responses"]
    # OTLP has an error body of its own.
    error = responses.get("503") or _content(Problem)
    refusals = {status: error | {"description": text} for status, text in _REFUSALS.items() if status not in responses}
    other = [{"key": [ALTERNATIVES[path]]}] if path in ALTERNATIVES else []
    return described | {"security": [{"key": list(scopes)}, *other], "responses": responses | refusals}


def _schema(kind: Any) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    _components.update(components)
    return schema


def _content(kind: Any) -> dict[str, Any]:
    return {} if kind is None else {"content": {"application/json": {"schema": _schema(kind)}}}


def _parameters(query: type[Input]) -> list[dict[str, Any]]:
    _, components = msgspec.json.schema_components([query])
    described = components[query.__name__]
    # A query string has no null: an optional parameter is left out.
    return [
        {"name": name, "in": "query", "schema": next(s for s in schema.get("anyOf", [schema]) if s != {"type": "null"})}
        | ({"required": True} if name in described["required"] else {})
        for name, schema in described["properties"].items()
    ]
