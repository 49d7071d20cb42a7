"""One attempt at a benchmark's task, gathered message by message."""

from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from otel_traj.document import Failure, Message, Metadata, ToolRun, Trajectory, Turn
from otel_traj.formats.files import spellings
from otel_traj.formats.files.json_values import Broken
from otel_traj.formats.files.sources import Fault, Record, Source, placed_values, record_at
from otel_traj.formats.importers.building import from_turns, turns_of
from otel_traj.formats.importers.chat_logs import mark_losses, with_context

Json = dict[str, Any]


class Rollout:
    def __init__(self) -> None:
        self.metadata = Metadata()
        self.messages: list[Message] = []
        # One for each reply that is not context, as yet without its messages.
        self.turns: list[Turn] = []
        self._unseen_ids: set[str | None] = set()
        self._is_rewritten = False

    def add(self, message: Message) -> None:
        self.messages.append(replace(message, message_id=f"message-{len(self.messages) + 1}"))

    def add_reply(self, message: Message, turn: Turn, *, is_discarded: bool = False) -> None:
        """The agent leaves a reply that `is_discarded` out of later prompts."""
        if self._is_rewritten:
            seen = (earlier.message_id or "" for earlier in self.messages if earlier.message_id not in self._unseen_ids)
            turn.history_rewritten, turn.prompt_message_ids = True, list(seen)
        turn.end_time = message.timestamp
        self.add(message)
        self.turns.append(turn)
        self._is_rewritten = is_discarded
        if is_discarded:
            self._unseen_ids.add(self.messages[-1].message_id)

    def add_command(self, command: str, output: str, duration_ns: int | None = None) -> None:
        """A command that the last reply wrote as text, in place of a tool call."""
        self.turns[-1].tool_runs.append(ToolRun(name="bash", arguments=command, result=output, duration_ns=duration_ns))

    def add_cost(self, given: Any) -> None:
        # Zero is what these programs write for a model whose price they don't know.
        if cost := spellings.number(given, "the cost"):
            self.metadata.metrics["cost_usd"] = cost

    def fail(self, kind: str, message: str | None = None, limit: str | None = None) -> None:
        """`limit` is the stop reason of a run that reached one."""
        self.metadata.status, self.metadata.stop_reason = "failed", limit or "error"
        self.metadata.error = Failure(kind, message if message != kind else None)

    def trajectory(self, **labels: Any) -> Trajectory:
        """A run that failed before its first reply is a run too, or success rates would be too high."""
        metadata, messages = self.metadata, list(with_context(self.messages))
        if metadata.error and not self.turns:
            turns = [Turn(messages=messages, error=metadata.error, fidelity="reconstructed")]
        else:
            filled = zip(self.turns, turns_of(messages), strict=True)
            turns = [replace(turn, messages=its.messages) for turn, its in filled]
        metadata.gaps += mark_losses(turns)
        metadata.attributes = {key: value for key, value in metadata.attributes.items() if value not in (None, "")}
        return from_turns(turns, metadata=metadata, **labels)


def records(source: Source, read: Callable[[Json], Trajectory], within: str = "") -> Iterator[Record | Fault]:
    """A record for each object, or for each one in its list `within`."""
    for place, value in placed_values(source):
        inner = None if isinstance(value, Broken) else value.get(within)
        for each in inner if isinstance(inner, list) else [value]:
            yield record_at(place, each if isinstance(each, dict | Broken) else {}, read)
