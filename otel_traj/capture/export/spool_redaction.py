"""Reduces a span to what the output of `otel-traj run` will hold, before it reaches the disk. Loaded on request."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from opentelemetry.sdk.trace import ReadableSpan

from otel_traj import pipeline
from otel_traj.capture.guard import warn_once
from otel_traj.errors import SetupError
from otel_traj.formats.importers import spool
from otel_traj.otlp import read_sdk_spans
from otel_traj.redaction import Redactor

_NOT_YET = Redactor(kinds=())


def settings_to_pass_on() -> str:
    """The command's own, since its program may change the variables, or its folder."""
    get = os.environ.get
    path = get("OTEL_TRAJ_REDACT_PATTERNS_FILE")
    path = path and str(Path(path).expanduser().absolute())
    return json.dumps([get("OTEL_TRAJ_REDACT"), get("OTEL_TRAJ_REDACT_PATTERN"), path])


def line_writer(settings: str | None) -> Callable[[ReadableSpan], bytes]:
    """`settings` are those of `otel-traj run`. If the program has removed them, its own variables count."""
    kinds, pattern, path = json.loads(settings or settings_to_pass_on())
    try:
        redactor = Redactor.parse(kinds, pattern, path)
    except SetupError as error:
        warn_once("Your patterns will be applied to the output, but not to the spans that wait for it. %s", error)
        redactor = Redactor.parse(kinds)
    redactor = redactor.for_an_agents_threads()
    clean: set[int] = set()

    def write(span: ReadableSpan) -> bytes:
        found = redactor.observations(pipeline.observe(read_sdk_spans([span]), _NOT_YET), clean)
        return spool.write_line(found) if found else b""

    return write
