"""Keys for a running service, and calls made with them."""

import grpc
import httpx

from otel_traj.store.keys import Keys
from otel_traj_collector.settings.access import SCOPES

GRPC_SERVICES = ("trace.v1.TraceService", "logs.v1.LogsService", "metrics.v1.MetricsService")


def new_key(service, organization="default", scopes=SCOPES, revoked=False):
    keys = Keys(service.backend.database)
    secret, key = keys.create(organization, scopes)
    if revoked:
        keys.revoke(key.id)
    return secret


def bearer(key):
    return {"authorization": f"Bearer {key}"} if key else {}


def http_client(service, key=None):
    return httpx.Client(base_url=service.url, headers=bearer(key), timeout=60, trust_env=False, verify=False)


def grpc_status(service, key, body=b"", name=GRPC_SERVICES[0], credentials=None):
    target, options = f"127.0.0.1:{service.settings.grpc_port}", [("grpc.enable_http_proxy", 0)]
    secure = credentials and grpc.secure_channel(target, credentials, options)
    with secure or grpc.insecure_channel(target, options) as channel:
        export = channel.unary_unary(f"/opentelemetry.proto.collector.{name}/Export")
        try:
            export(body, metadata=list(bearer(key).items()), timeout=30)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"
