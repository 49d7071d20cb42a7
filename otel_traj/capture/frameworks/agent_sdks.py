"""The entry points of OpenAI Agents, Pydantic AI and LlamaIndex."""

from otel_traj.capture.frameworks.hooks import Hook

HOOKS: list[Hook] = []
