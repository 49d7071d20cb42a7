"""What happens in a coding agent's session, in the same terms for every agent.

A time is given as the file spells it: ISO 8601, or any unit since 1970. An `id` is only for a `Rewind` to refer to,
unless it says otherwise.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from otel_traj.document import Failure, Message, ToolDefinition
from otel_traj.providers import Reply, Request


@dataclass(slots=True)
class Prompt:
    """What the person typed, which begins a run. `messages` are as the model got them, and `task` is as typed."""

    # With the agent's name, this decides the run's id. It must be unique among all sessions, and the same in a fork.
    id: str
    time: Any
    messages: list[Message]
    task: str | None = None
    # A fork's copy of a run of another session. All up to the next prompt is only history.
    is_copy: bool = False


@dataclass(slots=True)
class Context:
    """A message that begins no run: injected context, a notification, or a remark typed while the agent works."""

    message: Message
    time: Any = None
    id: str | None = None


@dataclass(slots=True)
class Instructions:
    """The system messages and the tools from here on. None leaves either as it was."""

    system: list[Message] | None = None
    tools: list[ToolDefinition] | None = None


@dataclass(slots=True, kw_only=True)
class Call:
    """One model call, with its whole reply. With `request`, all that the model was sent, its turn is `exact`."""

    reply: Reply
    time: Any
    # If the start is not known, the time of the event before is used.
    start_time: Any = None
    request: Request | None = None
    request_model: str | None = None
    provider: str | None = None
    attempts: int = 1
    # The agent made the call for itself, as for a title. Its usage counts, but it is no part of the conversation.
    is_aside: bool = False
    id: str | None = None


@dataclass(slots=True)
class Result:
    """A tool's result. That of a refused call has `is_error`, and the text that the model was given."""

    message: Message
    time: Any = None
    start_time: Any = None
    id: str | None = None


@dataclass(slots=True)
class Interruption:
    """The person stopped the run. `message` is what the model is told of that."""

    time: Any = None
    message: Message | None = None
    id: str | None = None


@dataclass(slots=True)
class Failed:
    """The run ended in an error that was no model call's."""

    error: Failure
    time: Any = None


@dataclass(slots=True)
class Compaction:
    """From here on, the model sees `messages` instead of the history."""

    messages: list[Message]
    time: Any = None
    id: str | None = None


@dataclass(slots=True)
class Rewind:
    """The history goes back to just after the event with this id, or just `before` it. None empties it."""

    to: str | None
    before: bool = False


@dataclass(slots=True)
class SubAgent:
    """A sub-agent's work. It joins the open run, so give it after its call. `events` is None if its file is gone."""

    events: "Iterable[Event] | None"
    tool_call_id: str | None = None
    name: str | None = None


@dataclass(slots=True)
class Attributes:
    """Attributes for the run of the next model call, and for later runs. None leaves one as it was."""

    cwd: str | None = None
    git_branch: str | None = None
    version: str | None = None
    others: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Gap:
    """A code of `GAPS` for the run that is open."""

    code: str


Event = (
    Prompt
    | Context
    | Instructions
    | Call
    | Result
    | Interruption
    | Failed
    | Compaction
    | Rewind
    | SubAgent
    | Attributes
    | Gap
)


def messages_of(event: Event) -> list[Message]:
    """What the event adds to the history."""
    if isinstance(event, Call):
        return [] if event.is_aside else event.reply.choices[:1]
    if isinstance(event, Prompt):
        return event.messages
    return [event.message] if isinstance(event, Context | Result) else []


@dataclass(slots=True)
class Session:
    """`agent` and `id` become the runs' agent and conversation. `events` is read once at most, before the next session.

    A file of many sessions gives each a `version` that changes with it, so that `watch` skips the others' events.
    """

    agent: str
    id: str
    events: Iterable[Event]
    version: str | None = None
