"""Coding agents' own telemetry. It tells of a call in several spans and log records, which assembly/pieces.py joins."""

from typing import Protocol

from otel_traj.dialects.coding_agents import claude_code, codex, gemini_cli
from otel_traj.observation import Observation
from otel_traj.otlp import LogRecord, Span


class Agent(Protocol):
    NAME: str

    def read_log(self, record: LogRecord) -> list[Observation]: ...


class TracedAgent(Agent, Protocol):
    def read_span(self, span: Span) -> Observation: ...


BY_SCOPE: dict[str, TracedAgent] = {
    "com.anthropic.claude_code.tracing": claude_code,
    "com.anthropic.claude_code.events": claude_code,
    "gemini-cli": gemini_cli,
}


def agent_of(record: LogRecord) -> Agent | None:
    # Codex's scope is the name of a module of its source, and varies.
    return BY_SCOPE.get(record.scope) or (codex if codex.event_of(record) else None)
