"""Keeps a program's sub-agents and side calls, such as for a title or a choice of model, in the run that they serve.

Each has a history of its own, and the proxy sees no call stack. So they are told by what they were asked.
"""

import time
from collections.abc import Hashable
from typing import Any

from otel_traj.capture.recorder import Parent, Recorder
from otel_traj.capture.runs.inference import IDLE_S
from otel_traj.capture.runs.pending import InferredRun, WaitingSteps
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes
from otel_traj.document import Text
from otel_traj.document.fingerprints import last_round
from otel_traj.document.outcome import typed_text
from otel_traj.providers import Request

# The longest time between a side call and the run that it serves.
SIDE_CALL_WAIT_S = 5.0

# The settings that ask for JSON, at the top or one level down.
_JSON_SETTINGS = {"response_format", "output_format", "format", "response_schema", "response_json_schema"}


class _Run(InferredRun):
    def __init__(
        self, recorder: Recorder, outer: Parent, start_ns: int, labels: Attributes, request: Request, asked: str
    ) -> None:
        super().__init__(recorder, outer, start_ns, labels)
        self.asked = asked
        self.role = _role(request)
        self.host: _Run | None = None
        self.has_ended = self.is_held = self._cancelled = False

    def join(self, host: "_Run") -> None:
        self.host = host
        self._span.set_attribute(names.RUN_NESTED, True)
        # As for a running tool, the host is not idle meanwhile.
        host.tools.add(self)

    def end(self, *, cancelled: bool = False) -> None:
        self.has_ended, self._cancelled = True, cancelled
        if self.is_held:
            return
        super().end(cancelled=cancelled)
        if self.host is not None:
            self.host.active_ns = max(self.host.active_ns, self.active_ns)
            self.host.tools.discard(self)

    def release(self) -> None:
        self.is_held = False
        if self.has_ended:
            self.end(cancelled=self._cancelled)


class SubRuns:
    """Finds the run that a sub-agent or a side call serves. Only the recording thread may use it."""

    def __init__(self) -> None:
        # The latest run with tools in each session.
        self._agents: dict[Hashable, _Run] = {}
        # Possible side calls that have no run to serve yet: by owner and, without a session, by what was asked.
        self._held: dict[Hashable, list[_Run]] = {}

    def begin(
        self,
        owner: Hashable,
        has_session: bool,
        waiting: WaitingSteps,
        request: Request,
        recorder: Recorder,
        outer: Parent,
        start_ns: int,
        labels: Attributes,
    ) -> InferredRun:
        """The run of a request that continues no other."""
        said = (typed_text(message).strip() for message in reversed(request.messages) if message.role == "user")
        asked = next(filter(None, said), "")
        key = (owner, None if has_session else asked)
        if host := self._host(owner, waiting, request, asked):
            run = _Run(recorder, host.parent, start_ns, labels, request, asked)
            run.join(host)
        elif (agent := self._agents.get(owner)) and _is_notification(request):
            resumed = outer._replace(run_id=agent.parent.run_id)
            run = self._agents[owner] = _Run(recorder, resumed, start_ns, labels, request, asked)
        elif request.tools:
            side = self._take_side_call(key, asked)
            run = _Run(
                recorder, outer._replace(run_id=side.parent.run_id if side else None), start_ns, labels, request, asked
            )
            if side is not None:
                side.join(run)
                side.release()
            if has_session:
                self._agents[owner] = run
        else:
            run = _Run(recorder, outer, start_ns, labels, request, asked)
            if asked and (has_session or _asks_for_json(request.settings)):
                run.is_held = True
                self._held.setdefault(key, []).append(run)
        return run

    def sweep(self, *, everything: bool = False) -> None:
        self._agents = {owner: run for owner, run in self._agents.items() if run.tools or _is_recent(run, IDLE_S)}
        for key, runs in list(self._held.items()):
            for run in runs:
                if everything or not _is_recent(run):
                    run.release()
            runs[:] = [run for run in runs if run.is_held]
            if not runs:
                del self._held[key]

    def _host(self, owner: Hashable, waiting: WaitingSteps, request: Request, asked: str) -> _Run | None:
        """The run whose tool call holds the request, or else the one at work in the same session."""
        if any(message.role == "assistant" for message in request.messages):
            return None
        askers = {step.run for step in waiting.with_argument(asked) if not step.answered_by}
        host = askers.pop() if len(askers) == 1 else self._agents.get(owner)
        # The same instructions and tools mean the same agent, on another request.
        return host if isinstance(host, _Run) and _is_recent(host) and host.role != _role(request) else None

    def _take_side_call(self, key: Hashable, asked: str) -> _Run | None:
        held = reversed(self._held.get(key, ())) if asked else ()
        return next((run for run in held if run.is_held and asked in run.asked and _is_recent(run)), None)


def _is_recent(run: _Run, seconds: float = SIDE_CALL_WAIT_S) -> bool:
    return not run.has_ended or time.time_ns() - run.active_ns < seconds * 1e9


def _is_notification(request: Request) -> bool:
    """Whether only the program has spoken since the last reply, as when a background sub-agent has finished."""
    start, _ = last_round(request.messages, None)
    added = [message for message in request.messages[start:] if message.role == "user"]
    is_text = all(isinstance(part, Text) for message in added for part in message.content)
    return bool(start and added and is_text) and not any(map(typed_text, added))


def _role(request: Request) -> int:
    instructions = next((message.text for message in request.messages[:1] if message.role == "system"), None)
    return hash((instructions, *(tool.name for tool in request.tools or ())))


def _asks_for_json(settings: dict[str, Any]) -> bool:
    groups = [settings, *(value for value in settings.values() if isinstance(value, dict))]
    return any(group.get(name) for group in groups for name in _JSON_SETTINGS)
