"""The environment variables that switch capture and its content on and off, and the standard OTLP settings."""

import os
from contextlib import suppress
from pathlib import Path

from otel_traj.capture.guard import warn_once
from otel_traj.settings import named_service_url, switch, text

# `otel-traj run` puts it on PYTHONPATH.
STARTUP_FOLDER = str(Path(__file__).parent / "startup")

_ENABLE = "ENABLE_TRAJECTORY_CAPTURE"
_REDACT = "OTEL_TRAJ_REDACT_IN_PROCESS"
_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT_ON = ("true", "span_only", "span_and_event")
# EVENT_ONLY keeps content off spans, and spans are all that we send.
_CONTENT_OFF = ("false", "no_content", "event_only")
_EXPORTER_PROTOCOLS = {"otlp_proto_grpc": "grpc", "otlp_proto_http": "http"}
_LONGEST_TIMEOUT_S = 3600


def is_switched_off() -> bool:
    # OpenTelemetry's specification lets only "true" switch its own variables on.
    return switch(_ENABLE) is False or _lower_case("OTEL_SDK_DISABLED") == "true"


def is_asked_for() -> bool:
    return switch(_ENABLE) is True


def is_under_run_command() -> bool:
    # The command may belong to another environment, and so have another folder.
    ending = Path(STARTUP_FOLDER).parts[-3:]
    return any(Path(entry).parts[-3:] == ending for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep))


def allows_content(*, to_standard_endpoint: bool = False) -> bool:
    """A standard endpoint is often a company's tracing backend, set for every process by someone else."""
    if value := _lower_case(_CONTENT):
        if value not in _CONTENT_ON + _CONTENT_OFF:
            warn_once("%s=%s is not known, so messages are left out. Use SPAN_ONLY or NO_CONTENT.", _CONTENT, value)
        return value in _CONTENT_ON
    if to_standard_endpoint and not is_asked_for():
        warn_once(
            "otel-traj sends no prompts, replies or tool results to the endpoint in OTEL_EXPORTER_OTLP_*. To send them "
            "there, pass capture_content=True, or set %s=SPAN_ONLY or %s=true. For an otel-traj service, set "
            "OTEL_TRAJ_URL.",
            _CONTENT,
            _ENABLE,
        )
        return False
    return True


def standard(name: str) -> str:
    """An OTEL_EXPORTER_OTLP_* setting. The one for traces comes first."""
    values = (text(f"OTEL_EXPORTER_OTLP_{signal}{name}") for signal in ("TRACES_", ""))
    return next(filter(None, values), "")


def standard_endpoint(given: str | None) -> str | None:
    """None also if an otel-traj service is named, which comes first."""
    return None if named_service_url(given) else standard("ENDPOINT") or None


def allows_standard_export() -> bool:
    return any(name == "otlp" or name in _EXPORTER_PROTOCOLS for name in _exporters())


def standard_protocol() -> str | None:
    """Either "grpc" or "http", if a setting says which. As in the SDK, an exporter's name comes first."""
    named = [_EXPORTER_PROTOCOLS[name] for name in _exporters() if name in _EXPORTER_PROTOCOLS]
    protocol = named[0] if named else standard("PROTOCOL").lower().partition("/")[0]
    return protocol if protocol in ("grpc", "http") else None


def standard_timeout_s() -> float | None:
    """In seconds, as Python's SDK reads it."""
    with suppress(ValueError):
        if (timeout_s := float(standard("TIMEOUT"))) > 0:
            return min(timeout_s, _LONGEST_TIMEOUT_S)
    return None


def redacts_in_process() -> bool:
    is_on = switch(_REDACT)
    if is_on is None and (value := text(_REDACT)):
        warn_once("%s=%s is not known, so spans are redacted. Use true or false.", _REDACT, value)
        return True
    return bool(is_on)


def snapshot() -> dict[str, str]:
    """Every setting that can change where spans go, or what they say of their source."""
    return {name: value for name, value in os.environ.items() if name.startswith("OTEL_")}


def _exporters() -> list[str]:
    return [name.strip() for name in (_lower_case("OTEL_TRACES_EXPORTER") or "otlp").split(",")]


def _lower_case(name: str) -> str:
    return text(name).lower()
