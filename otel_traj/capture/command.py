"""What `otel-traj run` tells the processes under it, and what they tell it. The variables are no public surface."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from opentelemetry.trace import NonRecordingSpan, Span, SpanContext, TraceFlags

from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes
from otel_traj.jsontext import valid_text

AGENT_VARIABLE = "OTEL_TRAJ_RUN_AGENT"
TASK_VARIABLE = "OTEL_TRAJ_RUN_TASK"
# With --one-run: the ids of the run, of its trace and of its span.
RUN_VARIABLE = "OTEL_TRAJ_RUN_PARENT"
# An empty file for each `otel-traj run` above this process. The first model call removes them.
NO_CALL_VARIABLE = "OTEL_TRAJ_RUN_NO_CALL"
# Under `otel-traj replay`, in JSON. The startup file spells both out. The first says how to reach the command.
REPLAY_VARIABLE = "OTEL_TRAJ_RUN_REPLAY"
# Without --proxy: for each variable that leads to the proxy, its value and the one to put back where hooks answer.
OWN_ADDRESSES_VARIABLE = "OTEL_TRAJ_RUN_OWN_ADDRESSES"

_RUN = re.compile(r"([0-9a-f]{32})-([0-9a-f]{32})-([0-9a-f]{16})")


@dataclass
class Command:
    """The command that this process runs under. Without one, every field is empty."""

    agent_id: str | None = None
    task: str | None = None
    no_call_files: list[str] = field(default_factory=list)

    @classmethod
    def from_environment(cls, *, content: bool) -> Self:
        agent_id, task, files = (os.environ.get(name, "") for name in (AGENT_VARIABLE, TASK_VARIABLE, NO_CALL_VARIABLE))
        task = task if content else ""
        return cls(valid_text(agent_id) or None, valid_text(task) or None, list(filter(None, files.split(os.pathsep))))

    def label(self, attributes: Attributes) -> None:
        """--agent and --task replace the labels of a run. Its other spans repeat the agent, in case it is killed."""
        if attributes.get(names.OPERATION) != "invoke_agent":
            given = {names.RUN_AGENT_ID: self.agent_id}
        elif attributes.get(names.RUN_NESTED):
            return
        else:
            given = {names.AGENT_ID: self.agent_id, names.TASK: self.task}
        attributes.update({name: value for name, value in given.items() if value})

    def note_call(self) -> None:
        files, self.no_call_files = self.no_call_files, []
        for file in files:
            with suppress(OSError):
                Path(file).unlink()


def write_run(run_id: str, span: Span) -> str:
    context = span.get_span_context()
    return f"{run_id}-{context.trace_id:032x}-{context.span_id:016x}"


def read_run() -> tuple[Span, str] | tuple[None, None]:
    """The span and the id of the run that the whole command is."""
    if not (found := _RUN.fullmatch(os.environ.get(RUN_VARIABLE, ""))):
        return None, None
    context = SpanContext(int(found[2], 16), int(found[3], 16), True, TraceFlags(TraceFlags.SAMPLED))
    return NonRecordingSpan(context), found[1]
