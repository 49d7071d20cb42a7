"""The entry points of CrewAI, LangGraph and smolagents."""

from otel_traj.capture.frameworks.hooks import Hook

HOOKS: list[Hook] = []
