"""The environment variables that switch capture and its content on and off."""

import os
from pathlib import Path

from otel_traj.capture.faults import warn_once

# `otel-traj run` puts it on PYTHONPATH.
STARTUP_FOLDER = str(Path(__file__).parent / "startup")

_ENABLE = "ENABLE_TRAJECTORY_CAPTURE"
_REDACT = "OTEL_TRAJ_REDACT_IN_PROCESS"
_ON, _OFF = ("true", "1", "yes", "on"), ("false", "0", "no", "off")
_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT_ON = ("", "true", "span_only", "span_and_event")
# EVENT_ONLY keeps content off spans, and spans are all that we send.
_CONTENT_OFF = ("false", "no_content", "event_only")


def is_switched_off() -> bool:
    return _setting(_ENABLE) in _OFF or _setting("OTEL_SDK_DISABLED") == "true"


def is_asked_for() -> bool:
    return _setting(_ENABLE) in _ON


def is_under_run_command() -> bool:
    # The command may belong to another environment, and so have another folder.
    ending = Path(STARTUP_FOLDER).parts[-3:]
    return any(Path(entry).parts[-3:] == ending for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep))


def allows_content() -> bool:
    value = _setting(_CONTENT)
    if value not in _CONTENT_ON + _CONTENT_OFF:
        warn_once("%s=%s is not known, so messages are left out. Use SPAN_ONLY or NO_CONTENT.", _CONTENT, value)
    return value in _CONTENT_ON


def redacts_in_process() -> bool:
    value = _setting(_REDACT)
    if value not in ("", *_ON, *_OFF):
        warn_once("%s=%s is not known, so spans are redacted. Use true or false.", _REDACT, value)
    return value not in ("", *_OFF)


def snapshot() -> dict[str, str]:
    """Every setting that can change where spans go, or what they say of their source."""
    return {name: value for name, value in os.environ.items() if name.startswith("OTEL_")}


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
