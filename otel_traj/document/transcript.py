"""The one way to read a run: its turns, each tool call with its result, timing and sub-agent, and its ending.

Reading takes linear time, and accepts any `Data`: ids may repeat or be missing, and results may answer no call.
Calls that a model wrote as text are read like native ones, though no message holds them as such.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from msgspec import UnsetType
from msgspec.structs import replace

from otel_traj.document.data import Data, Failure, ToolRun, Turn
from otel_traj.document.endings import answer_text, final_call
from otel_traj.document.failures import error_of
from otel_traj.document.messages import Message, Text, ToolCall
from otel_traj.document.record import read_data
from otel_traj.document.text_calls import final_answer, is_only_results, read_calls, read_results, tool_key
from otel_traj.jsontext import canonical, parsed

# Sub-agents below this depth are read after their callers, not inside them.
_MAX_NESTING = 8


@dataclass(eq=False)
class ToolUse:
    """One use of a tool. `call` is None if only the tool's span was recorded."""

    name: str
    call: ToolCall | None
    turn_index: int
    thread: str
    # It was asked for in earlier history, so it is not one of this run's.
    context: bool = False
    result: Message | None = None
    run: ToolRun | None = None
    # The turns of the sub-agent that it started.
    delegated: list["TranscriptTurn"] = field(default_factory=list, repr=False)
    # If not, `call` and `result` are read from text or from a span, and are not among the run's messages.
    native: bool = True

    @property
    def arguments(self) -> str:
        return self.call.function.arguments if self.call else (self.run and self.run.arguments) or ""

    @property
    def parsed_arguments(self) -> Any:
        """The object or array that `arguments` spells, or else its text. No text counts as an empty object."""
        return parsed(self.arguments.strip() or "{}")

    @property
    def duration_ns(self) -> int | None:
        """As measured. The gap between two model calls is not a tool's duration."""
        return self.run.duration_ns if self.run and not self.run.inferred else None

    @cached_property
    def error(self) -> str | None:
        """What went wrong, on one short line that may be empty. None if the call did not fail."""
        if self.run and self.run.error and self.run.error.text:
            return error_of(Message("tool", [Text(self.run.error.text)], is_error=True))
        return error_of(self.result) if self.result else None

    @property
    def failed(self) -> bool:
        return self.error is not None

    @property
    def flagged(self) -> bool:
        """Whether the producer itself said that it failed."""
        return bool(self.result and self.result.is_error)


@dataclass(slots=True, eq=False)
class TranscriptMessage:
    """A message, linked to the calls that it makes or answers."""

    message: Message
    # One for each of the message's tool calls. A reply without native calls has the tools that it led to.
    uses: list[ToolUse] = field(default_factory=list)
    # The call whose result this is.
    answers: ToolUse | None = None
    # The text calls whose results stand in its text.
    reports: list[ToolUse] = field(default_factory=list)
    # It hands a tool's output back, so whatever its role, no person said it.
    is_feedback: bool = False


@dataclass(slots=True, eq=False)
class TranscriptTurn:
    """A turn, with its position among all of the run's turns."""

    index: int
    turn: Turn
    messages: list[TranscriptMessage] = field(default_factory=list)
    # The turn's own: its calls in order, then the tools that ran without a recorded call.
    uses: list[ToolUse] = field(default_factory=list)
    # The call that started the sub-agent whose turn this is.
    parent: ToolUse | None = None


@dataclass(slots=True, frozen=True)
class Event:
    """One place in reading order. A turn's events lie between its `start` and its `end`.

    A `call` has `use`, and the `message` that asked for it. A `result` has both too, and follows its call once the
    call's sub-agent has ended. Any other message is a `message`, and so is a result that cannot stand with its call,
    and one that holds more than the results of text calls.
    """

    kind: Literal["start", "message", "call", "result", "end"]
    turn: TranscriptTurn
    # The turn at each level of sub-agents, outermost first and ending with `turn`. Empty in the main thread.
    within: tuple[Turn, ...]
    message: Message | None = None
    use: ToolUse | None = None


class Transcript:
    """A run's data with its calls, results and sub-agents linked. The data is not changed."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.turns = [_read_turn(index, turn) for index, turn in enumerate(data.turns)]
        threads: dict[str, list[TranscriptTurn]] = defaultdict(list)
        for turn in self.turns:
            threads[turn.turn.thread].append(turn)
        for turns in threads.values():
            _attach_results([item for turn in turns for item in turn.messages])
            _attach_text_calls(turns)
        _attach_sub_agents(self.turns)

    @classmethod
    def of(cls, raw: dict[str, Any] | UnsetType) -> "Transcript | None":
        """None for free-form data, also if it happens to have a key named `turns`."""
        data = read_data(raw)
        is_ours = isinstance(raw, dict) and "schema_version" in raw
        return cls(data) if data and (is_ours or any(turn.messages for turn in data.turns)) else None

    @cached_property
    def uses(self) -> list[ToolUse]:
        """The run's own tool calls in order, those of sub-agents included."""
        return [use for turn in self.turns for use in turn.uses]

    @property
    def has_text_calls(self) -> bool:
        """Whether a tool was used without a native call."""
        return not all(use.native for use in self.uses)

    @cached_property
    def main_turns(self) -> list[Turn]:
        """The turns of the main thread or, in a run that has none, of its first thread."""
        turns = self.data.turns
        return [t for t in turns if t.thread == "main"] or [t for t in turns if t.thread == turns[0].thread]

    @cached_property
    def requests(self) -> list[Message]:
        """What the user said in the main thread. A sub-agent's prompt is not the user's, nor is a tool's output."""
        thread = self.main_turns[0].thread if self.turns else None
        items = (item for turn in self.turns if turn.turn.thread == thread for item in turn.messages)
        return [i.message for i in items if i.message.role == "user" and not (i.message.context or i.is_feedback)]

    @cached_property
    def final_use(self) -> ToolUse | None:
        """The call of a final-answer tool with which the run completed."""
        if self.data.metadata.status != "completed":
            return None
        call = final_call(main_or_all(self.data.turns), self.data.tools)
        return next(use for use in reversed(self.uses) if use.call is call) if call else None

    @cached_property
    def resumed_pieces(self) -> list[Message]:
        """The replies that make up the last one, if that was cut and resumed."""
        pieces = _resumed_pieces(main_or_all(self.data.turns))
        return pieces if len(pieces) > 1 and any(piece.text.strip() for piece in pieces) else []

    @property
    def answer(self) -> Message | None:
        """What the final call says, else the last reply with words in it.

        Without a main thread, any of the run's agents may have given it.
        """
        if self.final_use and (text := answer_text(self.final_use.arguments)):
            return Message("assistant", [Text(text)])
        turns = main_or_all(self.data.turns)
        if pieces := self.resumed_pieces:
            return replace(pieces[-1], content=[part for piece in pieces for part in piece.content])
        messages = (message for turn in reversed(turns) for message in reversed(turn.messages))
        last = next((m for m in messages if m.role == "assistant" and not m.context and m.text.strip()), None)
        if last and self.has_text_calls and (text := final_answer(last.text)) != last.text:
            return replace(last, content=[Text(text)])
        return last

    @property
    def failure(self) -> Failure | None:
        """The error that the run ended on."""
        return self.data.metadata.error or (self.main_turns[-1].error if self.turns else None)

    def events(self) -> Iterator[Event]:
        """The run in reading order: each message once, a result after its call, and a sub-agent between the two."""
        seen: set[int] = set()
        for turn in self.turns:
            yield from _events(turn, () if turn.turn.thread == "main" else (turn.turn,), seen)


def main_or_all(turns: list[Turn]) -> list[Turn]:
    """The turns of the main thread, or all of them in a run that only called other agents."""
    return [turn for turn in turns if turn.thread == "main"] or turns


def _resumed_pieces(turns: list[Turn]) -> list[Message]:
    """The last reply, after the cut replies that it goes on from."""
    pieces: list[Message] = []
    for turn in reversed(turns):
        new, reply, _ = turn.split()
        if reply is None or (pieces and turn.stop_reason not in ("max_tokens", "server_timeout")):
            break
        pieces.append(reply)
        if new or turn.history_rewritten:
            break
    return pieces[::-1]


def pair(calls: Sequence[ToolCall], answers: Sequence[tuple[str | None, str | None]]) -> list[int | None]:
    """For each answer, given as its call id and its tool's name, the index of the call that it answers.

    By id, else by name, else by position. A call has one answer at most, and two different ids never match.
    """
    found: list[int | None] = [None] * len(answers)
    free = dict(enumerate(calls))
    for by_id, by_name in ((True, True), (True, False), (False, True), (False, False)):
        if not free or None not in found:
            break
        # A key is an id and a name, where None stands for any, and an empty id for a call that has none.
        waiting: dict[tuple[str | None, str | None], list[int]] = {}
        for position, (given, name) in enumerate(answers):
            if found[position] is not None or (by_id and not given) or (by_name and not name):
                continue
            if not waiting:
                for index, call in reversed(free.items()):
                    for call_id in (call.id or "", None):
                        waiting.setdefault((call_id, call.function.name if by_name else None), []).append(index)
            fitting = waiting.get((given if by_id else "" if given else None, name if by_name else None))
            while fitting and found[position] is None:
                if free.pop(index := fitting.pop(), None):
                    found[position] = index
    return found


def pair_results(calls: Sequence[ToolCall], results: Sequence[Message]) -> list[int | None]:
    return pair(calls, [(result.tool_call_id, result.name) for result in results])


def answered_calls(messages: Sequence[Message]) -> dict[int, tuple[int, int]]:
    """For one thread's messages: by a result's position, the position of the message that asked, and the call's index.

    A result is paired within the latest message that holds its id, else within the latest reply.
    """
    latest: dict[str | None, int] = {}
    results: dict[int, list[int]] = defaultdict(list)
    for position, message in enumerate(messages):
        if message.role == "tool":
            if (asker := latest.get(message.tool_call_id, latest.get(None))) is not None:
                results[asker].append(position)
        elif message.role == "assistant" or message.tool_calls:
            latest[None] = position
            for call in message.tool_calls:
                latest[call.id or None] = position
    found: dict[int, tuple[int, int]] = {}
    for asker, positions in results.items():
        indexes = pair_results(messages[asker].tool_calls, [messages[position] for position in positions])
        for at, index in zip(positions, indexes, strict=True):
            if index is not None:
                found[at] = asker, index
    return found


def _read_turn(index: int, turn: Turn) -> TranscriptTurn:
    read = TranscriptTurn(index, turn)
    for message in turn.messages:
        read.messages.append(item := TranscriptMessage(message))
        for call in message.tool_calls:
            item.uses.append(ToolUse(call.function.name, call, index, turn.thread, message.context))
        if not message.context:
            read.uses += item.uses
    calls = [use.call for use in read.uses if use.call]
    places = pair(calls, [(run.tool_call_id, run.name) for run in turn.tool_runs])
    for run, place in zip(turn.tool_runs, places, strict=True):
        # Position alone does not make a span of one tool the timing of another.
        if place is not None and _may_be_run_of(run, calls[place]):
            read.uses[place].run = run
        else:
            read.uses.append(ToolUse(run.name, None, index, turn.thread, result=_result(run), run=run, native=False))
    return read


def _may_be_run_of(run: ToolRun, call: ToolCall) -> bool:
    return run.name in ("", call.function.name) or bool(call.id and call.id == run.tool_call_id)


def _result(run: ToolRun) -> Message | None:
    if not (run.error or isinstance(run.result, str)):
        return None
    text = run.result or (run.error.text if run.error else "")
    return Message("tool", [Text(text)] if text else [], is_error=bool(run.error))


def _attach_results(items: list[TranscriptMessage]) -> None:
    for position, (asker, index) in answered_calls([item.message for item in items]).items():
        item, use = items[position], items[asker].uses[index]
        # Earlier history cannot answer a call that this run made.
        if use.context or not item.message.context:
            item.answers, use.result = use, item.message


def _attach_text_calls(turns: list[TranscriptTurn]) -> None:
    """For one thread. What looks like a call counts once a result or a span shows that a program reads the replies."""
    # Each reply that calls tools, with the messages up to the next: a tool may ask a model something in between.
    askers: list[tuple[TranscriptTurn, TranscriptMessage, list[ToolCall], list[TranscriptMessage]]] = []
    for turn in turns:
        reply = turn.turn.reply
        for item in turn.messages:
            if item.message is reply and ((calls := read_calls(reply, acted_on=True)) or turn.uses):
                askers.append((turn, item, calls, []))
            elif askers:
                askers[-1][3].append(item)
    is_acted_on = False
    for turn, item, calls, later in askers:
        if any(use.call for use in turn.uses):
            continue
        results = read_results(item.message, [other.message for other in later])
        if calls and (results or turn.uses or (is_acted_on and read_calls(item.message))):
            turn.uses, is_acted_on = _with_text_calls(turn, calls), True
        item.uses = turn.uses
        for (position, result), index in zip(results, pair_results(calls, [r for _, r in results]), strict=True):
            if index is not None:
                use = turn.uses[index]
                use.result = replace(result, is_error=bool(result.is_error or use.flagged))
                later[position].reports.append(use)
                # After a result in the model's own message, a user message only asks the model to go on.
                for other in later[position : position + 1 + (later[position].message.role == "assistant")]:
                    other.is_feedback = True
        if later and not calls:
            # Such as the output of a model's code, in which the tools ran.
            spoken = next((other for other in later if other.message.role != "assistant"), later[0])
            spoken.is_feedback = is_only_results(spoken.message)


def _with_text_calls(turn: TranscriptTurn, calls: list[ToolCall]) -> list[ToolUse]:
    """A use for each call, then the turn's other tools. A call takes a span by arguments, else name, else position."""
    uses = [ToolUse(call.function.name, call, turn.index, turn.turn.thread, native=False) for call in calls]
    ran = turn.uses
    keys: list[Callable[[ToolUse], object]] = [
        lambda use: (tool_key(use.name), canonical(use.arguments)),
        lambda use: tool_key(use.name),
        lambda _: None,
    ]
    for key in keys:
        waiting: dict[object, deque[ToolUse]] = defaultdict(deque)
        for use in uses if ran else ():
            if not use.run:
                waiting[key(use)].append(use)
        unmatched = []
        for span in ran:
            if fitting := waiting[key(span)]:
                use = fitting.popleft()
                use.run, use.result = span.run, span.result
            else:
                unmatched.append(span)
        ran = unmatched
    return uses + ran


def _attach_sub_agents(turns: list[TranscriptTurn]) -> None:
    """A sub-agent's turn belongs to the latest call with its parent's id, in the thread that first called it."""
    latest: dict[str, ToolUse] = {}
    parents: dict[tuple[str, str], ToolUse] = {}
    for turn in turns:
        thread, call_id = turn.turn.thread, turn.turn.parent_tool_call_id
        if call_id and thread != "main":
            use, known = latest.get(call_id), parents.get((thread, call_id))
            if use and use.thread != thread and (known is None or known.thread == use.thread):
                known = parents[thread, call_id] = use
            if known:
                turn.parent = known
                known.delegated.append(turn)
        for use in turn.uses:
            if given := (use.call and use.call.id) or (use.run and use.run.tool_call_id):
                latest[given] = use


def _events(turn: TranscriptTurn, within: tuple[Turn, ...], seen: set[int]) -> Iterator[Event]:
    if turn.index in seen:
        return
    seen.add(turn.index)
    yield Event("start", turn, within)
    for item in turn.messages:
        is_result = item.answers and item.answers.context == item.message.context
        if not (is_result or (item.reports and is_only_results(item.message))):
            yield Event("message", turn, within, item.message, item.answers)
        for use in item.uses:
            yield Event("call", turn, within, item.message, use)
            for delegated in use.delegated if len(within) < _MAX_NESTING else ():
                yield from _events(delegated, (*within, delegated.turn), seen)
            if use.result and use.result.context == use.context:
                yield Event("result", turn, within, use.result, use)
    yield Event("end", turn, within)
