"""OTLP over HTTP: https://opentelemetry.io/docs/specs/otlp/#otlphttp"""

from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, Request, Response
from google.rpc import code_pb2, status_pb2

from otel_traj.errors import InvalidInputError, TooLargeError
from otel_traj.otlp import Signal, read_json, read_protobuf
from otel_traj.otlp.answers import LATE_HEADER, MISSING_BASE_STATUS, REFERENCES_HEADER, REFERENCES_TYPE
from otel_traj_collector.access.gate import NOBODY, WITHOUT_KEY
from otel_traj_collector.access.middleware import caller_of
from otel_traj_collector.backend import AppBackend, Organization
from otel_traj_collector.http.bodies import CALLER, Body, media_type, read_body
from otel_traj_collector.http.replies import Refusal, reply
from otel_traj_collector.receiver.intake import MissingBasesError, accept

PROTOBUF = "application/x-protobuf"
JSON = "application/json"

_PROTOBUF_TYPES = (PROTOBUF, "application/protobuf", REFERENCES_TYPE)
# Langfuse's SDK adds the second to the base URL that it is given, and LangSmith's the third.
_PREFIXES = ("", "/api/public/otel", "/otel")
_SIGNALS: dict[str, Signal] = {f"{prefix}/v1/{signal}": signal for prefix in _PREFIXES for signal in get_args(Signal)}
_DESCRIPTIONS = {
    "traces": "Receive spans over OTLP.",
    "logs": "Receive log records over OTLP. Those with a model call's messages or an evaluation are kept.",
    "metrics": "Accept metrics over OTLP and discard them, so that a shared exporter setting causes no errors.",
}
_RPC_CODES = {
    400: code_pb2.INVALID_ARGUMENT,
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    404: code_pb2.NOT_FOUND,
    405: code_pb2.UNIMPLEMENTED,
    408: code_pb2.DEADLINE_EXCEEDED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    415: code_pb2.INVALID_ARGUMENT,
    500: code_pb2.INTERNAL,
    503: code_pb2.UNAVAILABLE,
}

router = APIRouter(tags=["otlp"])


async def _read_otlp_body(request: Request) -> Body:
    if media_type(request) not in (*_PROTOBUF_TYPES, JSON):
        raise Refusal(415, f"Content-Type must be {PROTOBUF} or {JSON}. Set the exporter's protocol to http/protobuf.")
    return await read_body(request)


def export(
    request: Request,
    organization_id: Organization,
    backend: AppBackend,
    body: Annotated[Body, Depends(_read_otlp_body)],
) -> Response:
    signal, is_json = _SIGNALS[request.scope["path"]], media_type(request) == JSON
    try:
        content = body.content(is_protobuf=not is_json)
        batch = read_json(content, signal, bounded=True) if is_json else read_protobuf(content, signal)
    except InvalidInputError as error:
        raise Refusal(413 if isinstance(error, TooLargeError) else 400, str(error)) from error
    refers = media_type(request) == REFERENCES_TYPE
    try:
        receipt = accept(backend, organization_id, signal, batch, can_resend=refers)
    except MissingBasesError:
        return reply({"missing": batch.missing_bases}, MISSING_BASE_STATUS)
    headers = {REFERENCES_HEADER: "1"} | ({LATE_HEADER: str(receipt.late)} if receipt.late else {})
    answer = receipt.as_json() if is_json else receipt.as_protobuf()
    return Response(answer, 200, headers, PROTOBUF if refers else media_type(request))


def _message(description: str) -> dict[str, Any]:
    content = {PROTOBUF: {"schema": {"type": "string", "format": "binary"}}, JSON: {"schema": {"type": "object"}}}
    return {"description": description, "content": content}


for _path, _signal in _SIGNALS.items():
    if _path != f"/v1/{_signal}":
        router.add_api_route(_path, export, methods=["POST"], include_in_schema=False)
        continue
    router.add_api_route(
        _path,
        export,
        methods=["POST"],
        name=f"export_{_signal}",
        description=_DESCRIPTIONS[_signal],
        response_class=Response,
        openapi_extra={"requestBody": {"required": True, **_message(f"An OTLP export request of {_signal}.")}},
        responses={
            200: _message("What is kept is committed. An OTLP export response, in the request's encoding."),
            400: _message("The body is malformed. A google.rpc.Status."),
            408: _message("The body took too long to arrive. A google.rpc.Status."),
            413: _message("The body is too large. A google.rpc.Status."),
            415: _message("The content type or encoding is not supported. A google.rpc.Status."),
            503: _message("The service cannot take this now; send again after Retry-After. A google.rpc.Status."),
        },
    )


def is_from_exporter(request: Request, refusal: Refusal) -> bool:
    """Also true of an exporter that has a wrong path."""
    path = request.scope["path"]
    seems_otlp = media_type(request) in _PROTOBUF_TYPES or path == "/" or path.endswith(get_args(Signal))
    return path in _SIGNALS or (request.method == "POST" and refusal.status in (404, 405) and seems_otlp)


def refuse(request: Request, refusal: Refusal) -> Response:
    """A google.rpc.Status, in the encoding that the sender used."""
    path, message = request.scope["path"], refusal.detail
    if path not in _SIGNALS:
        message = f"Nothing receives at {path[:80]!r}. Send spans to /v1/traces and log records to /v1/logs."
    if request.method == "POST":
        sender = _sender(request, refusal.status)
        request.app.state.backend.arrivals.refuse(sender, _SIGNALS.get(path, "unknown"), message)
    code = _RPC_CODES.get(refusal.status, code_pb2.UNKNOWN)
    if media_type(request) == JSON:
        return reply({"code": code, "message": message}, refusal.status, refusal.headers)
    status = status_pb2.Status(code=code, message=message)
    return Response(status.SerializeToString(), refusal.status, refusal.headers, media_type=PROTOBUF)


def _sender(request: Request, status: int) -> str:
    """The organisation under which a refusal with this status is counted."""
    if CALLER in request.scope:
        return caller_of(request).organization_id
    return WITHOUT_KEY if status == 401 else NOBODY
