"""Where in a run the current code is. It is kept apart from OpenTelemetry's context, which is the application's."""

from collections import deque
from contextvars import ContextVar
from typing import NamedTuple

from opentelemetry.trace import Span

from otel_traj.document import ToolCall


class Scope(NamedTuple):
    span: Span | None = None
    run_id: str | None = None
    # The tool calls that nobody has served yet, of the last reply in this task or thread.
    pending: list[ToolCall] | None = None
    # The same for the latest replies of the whole run, newest first: a reply may be fetched in a task of its own.
    pending_in_run: deque[list[ToolCall]] | None = None


_OUTSIDE_ANY_RUN = Scope()

current_scope: ContextVar[Scope] = ContextVar("otel_traj.scope", default=_OUTSIDE_ANY_RUN)
