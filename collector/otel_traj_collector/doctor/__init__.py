"""Answers "why is nothing showing up?". It changes nothing, and works on a base install."""

import os

import httpx

from otel_traj.client.calls import Call
from otel_traj.client.endpoint import Endpoint
from otel_traj.errors import Error
from otel_traj_collector.doctor import machine, running_service, shell
from otel_traj_collector.doctor.findings import Finding
from otel_traj_collector.settings import DEFAULT_GRPC_PORT

_TIMEOUT_S = 20


def examine(url: str | None) -> list[Finding]:
    endpoint = Endpoint(url, None, _TIMEOUT_S)
    call, address = Call("GET", "/v1/diagnostics"), httpx.URL(endpoint.url)
    try:
        with httpx.Client(**endpoint.http_options()) as http, endpoint.reaching():
            facts = endpoint.read(call, http.send(endpoint.request(http, call)))
    except Error as error:
        return [*machine.examine(address, str(error)), *shell.examine(os.environ, address, DEFAULT_GRPC_PORT)]
    if "received" not in facts:
        fault = f"{address} answers, but not as an otel-traj service does."
        return [*machine.examine(address, fault), *shell.examine(os.environ, address, DEFAULT_GRPC_PORT)]
    return [*running_service.examine(address, facts), *shell.examine(os.environ, address, facts["grpc_port"])]
