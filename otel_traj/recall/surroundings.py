"""What capture knows of the calling code: its agent, its user, and where its spans go."""

import os

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource

from otel_traj.capture import lifecycle, recorder
from otel_traj.capture.scope import scope_now
from otel_traj.dialects import names


def current_agent() -> str:
    """The `agent_id` under which the calling code's run will be stored. A sub-agent's is the outermost run's."""
    scope = scope_now()
    for span in (scope.outermost and scope.outermost.span, scope.span):
        if agent_id := (getattr(span, "attributes", None) or {}).get(names.AGENT_ID):
            return str(agent_id)
    owners = (recorder.active.tracer, trace.get_tracer_provider()) if recorder.active else ()
    resource = next((owner.resource for owner in owners if hasattr(owner, "resource")), None) or Resource.create()
    return str(resource.attributes.get(SERVICE_NAME) or "unknown")


def current_user() -> str | None:
    """The user of the innermost run that names one."""
    return scope_now().user_id or None


def service_url() -> str | None:
    """OTEL_TRAJ_URL comes first, since the endpoint given to `instrument()` may be a Collector."""
    if url := os.environ.get("OTEL_TRAJ_URL"):
        return url
    endpoint = lifecycle.given_endpoint()
    return endpoint.strip().rstrip("/").removesuffix("/v1/traces") if endpoint else None
