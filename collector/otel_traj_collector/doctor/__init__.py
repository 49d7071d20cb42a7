"""Answers "why is nothing showing up?". It changes nothing, and works on a base install."""

import os

import httpx

from otel_traj.client.endpoint import Endpoint
from otel_traj.client.requests import ApiRequest
from otel_traj.errors import AccessError, Error, SetupError
from otel_traj_collector.doctor import machine, running_service, shell
from otel_traj_collector.doctor.findings import Finding, port_of
from otel_traj_collector.settings.service import DEFAULT_GRPC_PORT

_TIMEOUT_S = 20
_PROBE_TIMEOUT_S = 2


def examine(url: str | None) -> list[Finding]:
    endpoint = Endpoint(url, None, _TIMEOUT_S)
    call, address = ApiRequest("GET", "/v1/diagnostics"), httpx.URL(endpoint.url)
    response = None
    try:
        with httpx.Client(**endpoint.http_options()) as http, endpoint.reaching():
            response = http.send(endpoint.request(http, call))
            facts = endpoint.read(call, response)
    except Error as error:
        return [*_failure(endpoint, error, response), *shell.examine(os.environ, address, DEFAULT_GRPC_PORT)]
    if "received" not in facts:
        fault = f"{address} answers, but not as an otel-traj service does."
        return [*machine.examine(address, fault), *shell.examine(os.environ, address, DEFAULT_GRPC_PORT)]
    return [*running_service.examine(address, facts), *shell.examine(os.environ, address, facts["grpc_port"])]


def _failure(endpoint: Endpoint, error: Error, response: httpx.Response | None) -> list[Finding]:
    address = httpx.URL(endpoint.url)
    if isinstance(error, AccessError) and response is not None:
        return [_refusal(error, response)]
    if isinstance(error, SetupError) and response is None:
        return [Finding("tls", "problem", f"No trusted connection to {address} can be made.", str(error))]
    if response is not None and response.is_server_error and (findings := _from_probes(endpoint, error)):
        return findings
    if right := _with_other_scheme(address):
        message = f"The service on port {port_of(address)} speaks {'only' if right.scheme == 'https' else 'no'} TLS."
        return [Finding("tls", "problem", message, f"Set OTEL_TRAJ_URL, or your exporter's endpoint, to {right}.")]
    return list(machine.examine(address, str(error)))


def _from_probes(endpoint: Endpoint, error: Error) -> list[Finding]:
    """Empty if it is not our service that failed. The probes need no key, which cannot be checked in an outage."""
    answers = f"otel-traj answers at {endpoint.url}"
    with httpx.Client(**endpoint.http_options()) as http:
        if not _is_ok(http, "/healthz"):
            return []
        if _is_ok(http, "/readyz"):
            return [Finding("service", "problem", f"{answers}, but gives no diagnostics.", str(error))]
    return [
        Finding("service", "ok", f"{answers}."),
        Finding("database", "problem", "The service cannot use its database.", str(error)),
    ]


def _refusal(error: AccessError, response: httpx.Response) -> Finding:
    if "insufficient_scope" not in response.headers.get("www-authenticate", ""):
        return Finding("access", "problem", "The service refuses this shell's requests.", str(error))
    fix = (
        "The key lacks the scope read, which an agent that only sends spans does not need. "
        "Run `OTEL_TRAJ_API_KEY=KEY otel-traj doctor` with a key of the same organisation that has it."
    )
    return Finding("access", "problem", "The service knows this shell's key, but shows it no diagnostics.", fix)


def _with_other_scheme(address: httpx.URL) -> httpx.URL | None:
    """The address with http and https swapped, if the service answers there."""
    scheme = "http" if address.scheme == "https" else "https"
    other = address.copy_with(scheme=scheme, port=port_of(address))
    # No key is sent, so neither plain HTTP nor an unchecked certificate gives anything away.
    with httpx.Client(base_url=other, verify=False, trust_env=False, timeout=_PROBE_TIMEOUT_S) as http:
        return other if _is_ok(http, "/healthz") else None


def _is_ok(http: httpx.Client, probe: str) -> bool:
    try:
        return bool(http.get(probe).json() == {"status": "ok"})
    except (httpx.HTTPError, ValueError):
        return False
