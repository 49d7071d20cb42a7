"""The entry points of DSPy, AutoGen, Strands and Google ADK."""

from otel_traj.capture.frameworks.hooks import Hook

HOOKS: list[Hook] = []
