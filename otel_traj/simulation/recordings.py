"""A run as the steps that can be asked again, and the recorded results that may answer a new call."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, NamedTuple

import msgspec

from otel_traj import jsontext
from otel_traj.document import Data, Message, ToolDefinition, Trajectory, Turn, prompts
from otel_traj.document.transcript import ToolUse, Transcript
from otel_traj.errors import InvalidInputError
from otel_traj.learning import Step, steps_of
from otel_traj.redaction.marks import holds_cut, holds_mark

_CONTENT_GAPS = frozenset({"no_content", "no_input", "no_output"})
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_MAX_SCHEMA_DEPTH = 4


class Key(NamedTuple):
    tool: str
    arguments: str


# The changes that were made so far, in order.
State = tuple[Key, ...]


@dataclass(frozen=True)
class Call:
    key: Key
    changes_state: bool
    is_thought: bool
    is_handoff: bool
    result: Message | None
    failed: bool

    @property
    def is_effect(self) -> bool:
        return self.changes_state and not self.failed


@dataclass(frozen=True)
class RecordedStep:
    """One model call of the main thread. `index` is its place among all of the run's turns."""

    index: int
    turn: Turn
    system: list[Message]
    history: list[Message]
    # What the user or the program said since the step before. None if the program built the history anew.
    added: list[Message] | None
    calls: list[Call]


def calls_of(transcript: Transcript, changes_state: Callable[[Step], bool]) -> dict[ToolUse, Call]:
    """The run's native tool calls. A call that starts a sub-agent changes state if the sub-agent did."""
    calls: dict[ToolUse, Call] = {}
    for use, step in reversed(list(zip(transcript.uses, steps_of(transcript), strict=True))):
        inner = (calls[each] for turn in use.delegated for each in turn.uses if each in calls)
        # What the sub-agent did says more than a name that suggests neither a read nor a change.
        own = msgspec.structs.replace(step, effect="read") if use.delegated and step.effect == "unknown" else step
        changes = changes_state(own) or any(call.is_effect for call in inner)
        calls[use] = Call(_key(use, step), changes, step.thinking, step.effect == "handoff", use.result, use.failed)
    return {use: calls[use] for use in transcript.uses if use.native}


def _key(use: ToolUse, step: Step) -> Key:
    """What identifies a call. A thought's text and a handoff's summary are left out.

    No two models word those alike, and their results do not depend on the words.
    """
    value = use.parsed_arguments
    if isinstance(value, dict):
        is_worded_freely = step.effect in ("thought", "handoff")
        prose = {argument.name for argument in step.arguments if is_worded_freely and argument.is_prose}
        value = {name: item for name, item in value.items() if item is not None and name not in prose}
    return Key(use.name, "" if step.thinking else jsontext.dumps_sorted(_with_whole_numbers(value)).decode())


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


@dataclass
class World:
    """What a run has changed so far, and how often it has made each call since."""

    # The calls of earlier runs in the conversation, which may have changed anything.
    earlier: State
    changes: State = ()
    _made: Counter[object] = field(default_factory=Counter)

    def place(self, call: Call, batch: Sequence[Call]) -> object:
        """The key under which a call's result is filed: the call and all that the result may depend on.

        For a read, that includes the changes in the same reply (`batch`), which may have run before or after it.
        """
        if call.is_thought:
            return call.key
        beside = frozenset(other.key for other in batch if other.changes_state and not call.changes_state)
        return call.key, self.earlier, self.changes, beside

    def repeats(self, call: Call, batch: Sequence[Call]) -> int:
        return self._made[self.place(call, batch)]

    def apply(self, call: Call, batch: Sequence[Call]) -> None:
        self._made[self.place(call, batch)] += 1
        if call.is_effect:
            self.changes += (call.key,)


class Recording:
    """One run's steps and tool results. Raises InvalidInputError, with the reason, if it cannot be simulated."""

    def __init__(self, run: Trajectory, changes_state: Callable[[Step], bool], *, allow_inexact: bool) -> None:
        self.run, self.changes_state = run, changes_state
        self.transcript = _usable(run, allow_inexact)
        self.data = self.transcript.data
        metadata = self.data.metadata
        self.users = frozenset(filter(None, (metadata.user_id, *(metadata.other_user_ids or ()))))
        self.steps = _steps(self.transcript, calls_of(self.transcript, changes_state))
        if not self.steps:
            raise InvalidInputError("it has no model call with a prompt")
        calls = (call.function for message in self.steps[0].history for call in message.tool_calls)
        self._earlier = tuple(Key(call.name, jsontext.canonical(call.arguments)) for call in calls)
        self._results: dict[object, list[Call]] = defaultdict(list)
        self._changes: dict[Key, list[Call]] = defaultdict(list)
        self._changing = {call.key: call.changes_state for step in self.steps for call in step.calls}
        world = World(self._earlier)
        for step in self.steps:
            for call in step.calls:
                if call.result:
                    self._results[world.place(call, step.calls)].append(call)
                if call.is_effect:
                    self._changes[call.key].append(call)
                world.apply(call, step.calls)
        self.effects = Counter(world.changes)

    def new_calls(self, reply: Transcript) -> list[Call]:
        """The calls in a new reply. The record says which change state, as only it shows what a sub-agent did."""
        calls = calls_of(reply, self.changes_state).values()
        return [replace(call, changes_state=self._changing.get(call.key, call.changes_state)) for call in calls]

    def world_before(self, position: int) -> World:
        world = World(self._earlier)
        for step in self.steps[:position]:
            for call in step.calls:
                world.apply(call, step.calls)
        return world

    def may_answer_for(self, other: "Recording") -> bool:
        """Whether this run's results may be given to `other`, which is another try of the same task.

        Both must have the same users. Without a user or a group, two conversations may be two people's.
        """
        ours, theirs = self.data.metadata, other.data.metadata
        return self.users == other.users and bool(
            self.users or ours.group or ours.conversation_id == theirs.conversation_id
        )

    def result(self, call: Call, batch: Sequence[Call], world: World) -> Call | None:
        """Finds the same call after the same changes. Repeats get the recorded results in turn, as polling needs."""
        found = self._results.get(world.place(call, batch))
        return found[min(world.repeats(call, batch), len(found) - 1)] if found else None

    def reordered_change(self, call: Call, world: World) -> Call | None:
        """Finds the result of a change that this run made, but in another order.

        There is none if the change is made more often than recorded, or after a change that this run never made.
        """
        if world.earlier != self._earlier or not Counter((*world.changes, call.key)) <= self.effects:
            return None
        found = self._changes[call.key][world.changes.count(call.key)]
        return found if found.result else None


def _usable(run: Trajectory, allow_inexact: bool) -> Transcript:
    transcript = Transcript.of(run.data)
    if transcript is None or not transcript.turns:
        raise InvalidInputError("its data has no turns in the standard form")
    metadata, turns = transcript.data.metadata, transcript.main_turns
    if metadata.status == "running":
        raise InvalidInputError("it is still running")
    lacks_reply = any(turn.reply is None and turn.error is None for turn in turns)
    if not any(turn.messages for turn in turns) or (lacks_reply and _CONTENT_GAPS.intersection(metadata.gaps)):
        raise InvalidInputError("its messages were not recorded")
    if not allow_inexact and not _is_exact(transcript.data, turns):
        raise InvalidInputError("its prompts are not exactly what the model saw (--allow-inexact takes it)")
    items = (item for turn in transcript.turns if turn.turn.thread == turns[0].thread for item in turn.messages)
    if any(item.is_feedback or any(use.call and not use.native for use in item.uses) for item in items):
        raise InvalidInputError("its tools were called in text, which only its own program can read")
    return transcript


def _is_exact(data: Data, turns: Sequence[Turn]) -> bool:
    """Whether the prompts are exact, apart from redaction, which marks every later turn as `altered`."""
    inexact = [turn for turn in turns if turn.fidelity != "exact"]
    if not inexact:
        return True
    if any(turn.fidelity != "altered" for turn in inexact) or holds_cut([turn.messages for turn in turns]):
        return False
    return holds_mark([data.tools, *(turn.messages for turn in turns[: turns.index(inexact[0]) + 1])])


def _steps(transcript: Transcript, calls: dict[ToolUse, Call]) -> list[RecordedStep]:
    thread = transcript.main_turns[0].thread
    steps: list[RecordedStep] = []
    for read, (turn, prompt) in zip(transcript.turns, prompts(transcript.data), strict=True):
        # A failed call counts only as the run's end. Before that, the program asked again.
        ends_in_error = turn.error is not None and turn is transcript.main_turns[-1]
        if turn.thread != thread or not prompt or not (turn.reply or ends_in_error):
            continue
        system = list(takewhile(lambda message: message.role == "system", prompt))
        history = prompt[len(system) :]
        added = _added(steps[-1].history, history) if steps else None
        steps.append(RecordedStep(read.index, turn, system, history, added, [calls[u] for u in read.uses if u.native]))
    return steps


def _added(before: list[Message], history: list[Message]) -> list[Message] | None:
    # A message keeps its id when a prompt repeats it without its reasoning.
    pairs = zip(before, history, strict=False)
    is_kept = all(
        old is new or old == new or (old.message_id and old.message_id == new.message_id) for old, new in pairs
    )
    rest = history[len(before) :]
    if not is_kept or sum(message.role == "assistant" for message in rest) != 1:
        return None
    return [message for message in rest if message.role in ("user", "system")]


def inferred_tools(recordings: Iterable[Recording]) -> list[ToolDefinition]:
    """Tool definitions for logs that hold none, made of the names and types in the calls. They quote no value."""
    given: dict[str, list[Any]] = defaultdict(list)
    for recording in recordings:
        for use in (use for step in recording.steps for use in recording.transcript.turns[step.index].uses):
            if use.native:
                value = jsontext.parsed(use.arguments)
                given[use.name] += [value] if isinstance(value, dict) else []
    return [ToolDefinition(name, "function", None, _schema(given[name] or [{}], 0)) for name in sorted(given)]


def _schema(values: list[Any], depth: int) -> dict[str, Any]:
    types = {_JSON_TYPES[type(value)] for value in values if value is not None}
    if "number" in types:
        types.discard("integer")
    if len(types) != 1 or depth > _MAX_SCHEMA_DEPTH:
        return {}
    schema: dict[str, Any] = {"type": types.pop()}
    if schema["type"] == "array":
        schema["items"] = _schema([item for value in values for item in value or ()], depth + 1)
    elif schema["type"] == "object":
        objects = [value for value in values if value is not None]
        names = sorted({name for value in objects for name in value})
        schema["properties"] = {name: _schema([each.get(name) for each in objects], depth + 1) for name in names}
        schema["required"] = [name for name in names if all(name in each for each in objects)]
    return schema
