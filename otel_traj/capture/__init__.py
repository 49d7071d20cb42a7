"""Records an agent's model calls, runs and tools as spans. docs/capture.md is the manual."""

from otel_traj.capture.lifecycle import flush, instrument, uninstrument
from otel_traj.capture.runs.explicit import run
from otel_traj.capture.runs.tools import tool

__all__ = ["flush", "instrument", "run", "tool", "uninstrument"]
