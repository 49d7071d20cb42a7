"""Where in a run the current code is. It is kept apart from OpenTelemetry's context, which is the application's."""

import asyncio
import threading
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from opentelemetry.trace import Span

if TYPE_CHECKING:
    from otel_traj.capture.runs.block import Block
    from otel_traj.capture.runs.labels import Labels
    from otel_traj.capture.runs.pending import AgentStep, WaitingSteps


class Scope(NamedTuple):
    span: Span | None = None
    run_id: str | None = None
    inferred: bool = False
    labels: "Labels | None" = None
    # The run's replies whose tool calls are unanswered. A reply may be fetched in a task of its own.
    waiting: "WaitingSteps | None" = None
    # The last model call of this task or thread.
    step: "AgentStep | None" = None
    # The innermost run() or @tool.
    block: "Block | None" = None
    # The outermost run() or @tool, and whether this scope counts only until that ends.
    outermost: "Block | None" = None
    lapses: bool = False
    # Whether a run() around this code was given a conversation's id.
    has_conversation_id: bool = False
    # Whether a run() around this code has capture=False.
    opted_out: bool = False
    # The user of the innermost run() that names one, whether or not that run is recorded.
    user_id: str | None = None


OUTSIDE_ANY_RUN = Scope()

current_scope: ContextVar[Scope] = ContextVar("otel_traj.scope", default=OUTSIDE_ANY_RUN)


def scope_now() -> Scope:
    scope = current_scope.get()
    return OUTSIDE_ANY_RUN if scope.lapses and scope.outermost and scope.outermost.ended else scope


def caller_now() -> int:
    """Stands for the running task, else the thread."""
    # The one way to ask for the loop that does not raise, which would cost every call outside one.
    loop = asyncio._get_running_loop()
    return threading.get_ident() if loop is None else id(asyncio.current_task(loop))
