"""Letta's runs: the server's own export, and the spans that otel-traj makes of its client's calls and its records."""

from otel_traj.dialects import genai, names, values
from otel_traj.dialects.genai_messages import Memo
from otel_traj.dialects.letta import server
from otel_traj.observation import Observation, Run
from otel_traj.otlp import Span

NAME = "letta"
CONTENT_SWITCH = "capture_content=True"

_OWN_SCOPES = (names.SCOPE, f"{names.SCOPE}.letta")
_OTHER_DIALECTS = ("gen_ai.", "openinference.", "otel_traj.")


def read(span: Span, memo: Memo) -> Observation | list[Observation] | None:
    if names.HOSTED_RUN_ID in span.attributes and span.scope in _OWN_SCOPES:
        observation = genai.read(span, memo)
        if isinstance(observation, Run) and observation.hosted:
            server.set_ending(observation, observation.hosted, values.label(span.attributes.get(names.STOP_REASON)))
        return observation
    return server.read(span) if is_from_server(span) else None


def is_from_server(span: Span) -> bool:
    """Its database and HTTP instrumentation count too, since their errors can quote secrets."""
    if span.scope.startswith("letta."):
        return True
    service = span.resource.get("service.name")
    in_server = isinstance(service, str) and service.startswith("letta-server")
    return in_server and not any(name.startswith(_OTHER_DIALECTS) for name in span.attributes)
