"""Runs another program as an application would that has tracing of its own, and gives that provider to capture."""

import runpy
import sys

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import otel_traj

provider = TracerProvider()
trace.set_tracer_provider(provider)
otel_traj.instrument(tracer_provider=provider)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
