"""A turn while it is being put together."""

from dataclasses import dataclass, field

from otel_traj.assembly.calls import Call
from otel_traj.assembly.tree import Place
from otel_traj.document import Message, ToolCall


@dataclass(slots=True, eq=False)
class Entry:
    """One distinct message of a thread, however often it is replayed."""

    message: Message
    position: int = 0
    context: bool = False
    time_ns: int | None = None
    # The step whose reply this is.
    step: "Step | None" = None
    # The parts that the latest replay left out.
    left_out: tuple[str, ...] = ()
    id: str = ""


@dataclass(slots=True, eq=False)
class Step:
    call: Call
    # The prompt is the first `shown_count` of these. Steps that extend it add to the same list.
    shown: list[Entry] | None = None
    shown_count: int = 0
    new: list[Entry] = field(default_factory=list)
    reply: Entry | None = None
    # By the index of the tool call, in the order in which the model was given them.
    results: dict[int, Entry] = field(default_factory=dict)
    unsent: list[Entry] = field(default_factory=list)
    executions: dict[int, list[Place]] = field(default_factory=dict)
    # Tool spans that followed a reply which the telemetry does not hold.
    loose_executions: list[Place] = field(default_factory=list)
    replayed_without: dict[Entry, tuple[str, ...]] = field(default_factory=dict)
    # Some of the prompt is known from other calls only.
    pieced_together: bool = False
    lacks_earlier_history: bool = False

    @property
    def prompt(self) -> list[Entry] | None:
        """What the model saw, or None if the telemetry does not say."""
        return None if self.shown is None else self.shown[: self.shown_count]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self.reply.message.tool_calls if self.reply else []

    @property
    def added(self) -> list[Entry]:
        """What the step added to the history after its prompt."""
        return [self.reply, *self.results.values(), *self.unsent] if self.reply else []
