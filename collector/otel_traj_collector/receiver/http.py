"""OTLP over HTTP: https://opentelemetry.io/docs/specs/otlp/#otlphttp"""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from google.rpc import code_pb2, status_pb2

from otel_traj.errors import InvalidInputError
from otel_traj.otlp import read_protobuf_traces
from otel_traj_collector.api.bodies import Body, media_type, read_body
from otel_traj_collector.api.context import AppBackend, Organization
from otel_traj_collector.api.replies import Refusal, reply
from otel_traj_collector.receiver.traces import accept

PROTOBUF = "application/x-protobuf"
PATHS = ("/v1/traces",)

_RPC_CODES = {
    400: code_pb2.INVALID_ARGUMENT,
    405: code_pb2.UNIMPLEMENTED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    415: code_pb2.INVALID_ARGUMENT,
    500: code_pb2.INTERNAL,
    503: code_pb2.UNAVAILABLE,
}

router = APIRouter(tags=["otlp"])


def _message(description: str) -> dict[str, Any]:
    return {"description": description, "content": {PROTOBUF: {"schema": {"type": "string", "format": "binary"}}}}


async def _read_protobuf_body(request: Request) -> Body:
    if media_type(request) != PROTOBUF:
        raise Refusal(415, f"Content-Type must be {PROTOBUF}. Set the exporter's protocol to http/protobuf.")
    return await read_body(request)


@router.post(
    "/v1/traces",
    response_class=Response,
    openapi_extra={"requestBody": {"required": True, **_message("An ExportTraceServiceRequest.")}},
    responses={
        200: _message("The spans are committed. An ExportTraceServiceResponse."),
        400: _message("The body is malformed. A google.rpc.Status."),
        413: _message("The body is too large. A google.rpc.Status."),
        415: _message("The content type or encoding is not supported. A google.rpc.Status."),
        503: _message("The database is unavailable; send again after Retry-After. A google.rpc.Status."),
    },
)
def export_traces(
    organization_id: Organization, backend: AppBackend, body: Annotated[Body, Depends(_read_protobuf_body)]
) -> Response:
    """Receive spans as OTLP protobuf, plain or gzipped."""
    try:
        batch = read_protobuf_traces(body.content())
    except InvalidInputError as error:
        raise Refusal(400, str(error)) from error
    return Response(accept(backend.assembler, organization_id, batch).SerializeToString(), media_type=PROTOBUF)


def refuse(request: Request, refusal: Refusal) -> Response:
    """A google.rpc.Status, in the encoding that the sender used."""
    code = _RPC_CODES.get(refusal.status, code_pb2.UNKNOWN)
    if media_type(request) == "application/json":
        return reply({"code": code, "message": refusal.detail}, refusal.status, refusal.headers)
    status = status_pb2.Status(code=code, message=refusal.detail)
    return Response(status.SerializeToString(), refusal.status, refusal.headers, media_type=PROTOBUF)
