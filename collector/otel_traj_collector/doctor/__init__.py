"""Answers "why is nothing showing up?". It changes nothing, and works on a base install."""

import os

import httpx

from otel_traj.client.calls import Call
from otel_traj.client.endpoint import Endpoint
from otel_traj.errors import AccessError, Error, SetupError
from otel_traj_collector.doctor import machine, running_service, shell
from otel_traj_collector.doctor.findings import Finding
from otel_traj_collector.settings import DEFAULT_GRPC_PORT

_TIMEOUT_S = 20


def examine(url: str | None) -> list[Finding]:
    endpoint = Endpoint(url, None, _TIMEOUT_S)
    call, address = Call("GET", "/v1/diagnostics"), httpx.URL(endpoint.url)
    response = None
    try:
        with httpx.Client(**endpoint.http_options()) as http, endpoint.reaching():
            response = http.send(endpoint.request(http, call))
            facts = endpoint.read(call, response)
    except Error as error:
        return [*_failure(address, error, response), *shell.examine(os.environ, address, DEFAULT_GRPC_PORT)]
    if "received" not in facts:
        fault = f"{address} answers, but not as an otel-traj service does."
        return [*machine.examine(address, fault), *shell.examine(os.environ, address, DEFAULT_GRPC_PORT)]
    return [*running_service.examine(address, facts), *shell.examine(os.environ, address, facts["grpc_port"])]


def _failure(address: httpx.URL, error: Error, response: httpx.Response | None) -> list[Finding]:
    if isinstance(error, AccessError):
        return [Finding("access", "problem", "The service refuses this check, which needs the scope read.", str(error))]
    if isinstance(error, SetupError) and response is None:
        return [Finding("tls", "problem", f"No trusted connection to {address} can be made.", str(error))]
    # Without its database a service with keys cannot check keys, so it tells nothing else.
    if response is not None and response.status_code == 503 and "The database" in str(error):
        return [
            Finding("service", "ok", f"otel-traj answers at {address}."),
            Finding("database", "problem", "The service cannot reach its database.", str(error)),
        ]
    return list(machine.examine(address, str(error)))
