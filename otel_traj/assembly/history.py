"""One thread's messages, from calls that each repeat the history before them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from msgspec.structs import replace

from otel_traj.assembly.calls import Call
from otel_traj.assembly.replays import Replay, absorb, reply_keys, same_text
from otel_traj.assembly.tree import Place
from otel_traj.document import Message, Other, Part, Text, ToolCall
from otel_traj.document.text_calls import read_results
from otel_traj.document.transcript import pair_results
from otel_traj.observation import SAW_THE_WIRE, ModelCall


@dataclass(slots=True, eq=False)
class HistoryMessage:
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
    shown: list[HistoryMessage] | None = None
    shown_count: int = 0
    new: list[HistoryMessage] = field(default_factory=list)
    reply: HistoryMessage | None = None
    # By the index of the tool call, in the order in which the model was given them.
    results: dict[int, HistoryMessage] = field(default_factory=dict)
    unsent: list[HistoryMessage] = field(default_factory=list)
    executions: dict[int, list[Place]] = field(default_factory=dict)
    # Tool spans that followed a reply which the telemetry does not hold.
    loose_executions: list[Place] = field(default_factory=list)
    replayed_without: dict[HistoryMessage, tuple[str, ...]] = field(default_factory=dict)
    # Some of the prompt is known from other calls only.
    pieced_together: bool = False
    lacks_earlier_history: bool = False

    @property
    def prompt(self) -> list[HistoryMessage] | None:
        """What the model saw, or None if the telemetry does not say."""
        return None if self.shown is None else self.shown[: self.shown_count]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self.reply.message.tool_calls if self.reply else []

    @property
    def added(self) -> list[HistoryMessage]:
        """What the step added to the history after its prompt."""
        return [self.reply, *self.results.values(), *self.unsent] if self.reply else []


def align(calls: list[Call]) -> list[Step]:
    """The calls of one thread as steps, with each distinct message in the step that first held it."""
    thread = _Thread()
    for call in calls:
        thread.add(call)
    return thread.steps


class _Thread:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.entries: list[HistoryMessage] = []
        # The latest step whose prompt was seen.
        self.last_seen: Step | None = None
        self.last_input: list[Message] = []
        # Each input as the start of a list that later ones extend, since requests need not repeat their history.
        self._inputs: dict[Step, tuple[list[Message], int]] = {}
        # The parts and tool calls of the replies so far, by the id of the item that they came in.
        self._items: dict[str, list[Part | ToolCall]] = {}
        # The last input as sent and as resolved, and whether a reference stayed open, since the next one repeats it.
        self._last_resolved: tuple[list[Message], list[Message], bool] = [], [], False
        self._index: dict[str, list[HistoryMessage]] = defaultdict(list)
        self._indexed = 0

    def add(self, call: Call) -> None:
        step = Step(call)
        messages, facts = self._whole_input(step), call.facts
        if messages is not None:
            prompt = _Prompt(self, step, messages)
            prompt.read()
            if not prompt.extends:
                self.last_input = []
            self.last_input += messages[prompt.start :]
            self.last_seen, self._inputs[step] = step, (self.last_input, len(messages))
        if facts.output and (facts.output.content or facts.output.tool_calls or not facts.error):
            step.reply = self.new_entry(facts.output, facts.end_ns, step)
            step.unsent = [HistoryMessage(message) for message in facts.unsent]
            if facts.output_items:
                self._items |= _items_of(facts.output, facts.output_items)
        self.steps.append(step)

    def new_entry(self, message: Message, time_ns: int | None, step: Step | None = None) -> HistoryMessage:
        self.entries.append(HistoryMessage(message, len(self.entries), time_ns=time_ns, step=step))
        return self.entries[-1]

    def like(self, message: Message) -> list[HistoryMessage]:
        """Earlier entries that `message` may repeat. Most prompts never ask, so the index is built on demand."""
        for entry in self.entries[self._indexed :]:
            for key in _keys(entry.message):
                self._index[key].append(entry)
        self._indexed = len(self.entries)
        return next((self._index[key] for key in _keys(message) if key in self._index), [])

    def _whole_input(self, step: Step) -> list[Message] | None:
        """The input with what the provider kept put back in."""
        facts = step.call.facts
        step.lacks_earlier_history = facts.input_is_partial
        if facts.input is None:
            return None
        sent = self._resolved(facts.input, step)
        if not (facts.previous_response_id or facts.input_is_partial):
            return sent
        earlier = self._continued_by(facts)
        if earlier is None or earlier not in self._inputs:
            step.lacks_earlier_history = True
            return sent
        step.lacks_earlier_history |= earlier.lacks_earlier_history
        before = earlier.call.facts
        if facts.tools is None and "tools" in (before.carried_over or ()):
            step.call.facts = replace(facts, tools=before.tools)
        own, dropped = _instructions(facts), _instructions(before)
        # Telemetry may not tell instructions from a system message of the history. The same text again settles it.
        step.lacks_earlier_history |= before.carried_over is None and bool(dropped) and dropped != own
        shared, size = self._inputs[earlier]
        kept = shared[len(dropped) : size] + ([earlier.reply.message] if earlier.reply else [])
        return own + kept + sent[len(own) :]

    def _resolved(self, messages: list[Message], step: Step) -> list[Message]:
        """With each reference to an item of an earlier reply replaced by the item."""
        earlier, resolved, is_lacking = self._last_resolved
        if messages[: len(earlier)] != earlier:
            earlier, resolved, is_lacking = [], [], False
        resolved = resolved.copy()
        for message in messages[len(earlier) :]:
            if message.role == "assistant" and any(map(_referred_id, message.content)):
                pieces = [piece for part in message.content for piece in self._items.get(_referred_id(part), [part])]
                content = [piece for piece in pieces if not isinstance(piece, ToolCall)]
                calls = [piece for piece in pieces if isinstance(piece, ToolCall)]
                is_lacking |= any(map(_referred_id, content))
                message = replace(message, content=content, tool_calls=calls + message.tool_calls)
            resolved.append(message)
        self._last_resolved = messages, resolved, is_lacking
        step.lacks_earlier_history |= is_lacking
        return resolved

    def _continued_by(self, facts: ModelCall) -> Step | None:
        answered = (step for step in reversed(self.steps) if step.reply)
        if facts.previous_response_id:
            return next((step for step in answered if step.call.facts.response_id == facts.previous_response_id), None)
        messages = facts.input or []
        goes_on = facts.conversation_id or any(message.role == "tool" for message in messages)
        if not goes_on or any(message.role == "assistant" for message in messages):
            return None
        return next((step for step in answered if step.call.facts.conversation_id == facts.conversation_id), None)


def _instructions(facts: ModelCall) -> list[Message]:
    """The system message that held for this call alone, if it had one."""
    if "system" in (facts.carried_over or ()):
        return []
    return [m for m in (facts.input or [])[:1] if m.role == "system" and m.sent_as not in ("developer", "user")]


def _items_of(reply: Message, positions: dict[str, list[int]]) -> dict[str, list[Part | ToolCall]]:
    pieces: list[Part | ToolCall] = [*reply.content, *reply.tool_calls]
    # Positions mean nothing in a reply that has lost or gained a part on its way here.
    if sorted(chain.from_iterable(positions.values())) != list(range(len(pieces))):
        return {}
    return {item_id: [pieces[at] for at in found] for item_id, found in positions.items()}


def _referred_id(part: Part) -> str:
    """Empty unless the part is a reference."""
    if isinstance(part, Other) and part.kind == "item_reference":
        return str(part.value.get("id") if isinstance(part.value, dict) else part.value)
    return ""


def _keys(message: Message) -> list[str]:
    return reply_keys(message) if message.role == "assistant" else [f"{message.role} {message.text}"]


class _Prompt:
    """Finds, for each message of one prompt, the entry that it repeats, or makes one."""

    def __init__(self, thread: _Thread, step: Step, messages: list[Message]) -> None:
        self.thread, self.step, self.messages = thread, step, messages
        self.exact = step.call.facts.authority == SAW_THE_WIRE
        earlier, size = thread.last_seen, len(thread.last_input)
        self.extends = earlier is not None and messages[:size] == thread.last_input
        self.start = size if self.extends else 0
        self.entries: list[HistoryMessage] = (earlier.shown or []) if earlier and self.extends else []
        self.replays: dict[HistoryMessage, Replay] = {}
        # The assistant message that results now answer, and which of its calls they have answered.
        self.asker: HistoryMessage | None = None
        self.answered: set[int] = set()
        previous = thread.steps[-1] if thread.steps else None
        # Once the newest reply has gone by, a message is new even if the same words were said before.
        self.caught_up = previous is None or (
            self.extends and previous is earlier and previous.call.facts.error is not None
        )

    @cached_property
    def used(self) -> set[HistoryMessage]:
        return set(self.entries)

    def read(self) -> None:
        last_reply = max(
            (i for i in range(self.start, len(self.messages)) if self.messages[i].role == "assistant"), default=-1
        )
        for index in range(self.start, len(self.messages)):
            message = self.messages[index]
            if message.role == "assistant":
                self._assistant(message, is_last=index == last_reply)
            elif message.role != "tool" or not self._result(message):
                self._other(message)
        self._note_omissions()
        self._mark_context()
        self.step.shown, self.step.shown_count = self.entries, len(self.entries)

    def _assistant(self, message: Message, *, is_last: bool) -> None:
        for entry, open_to_gaps in self._replies_for(message, is_last):
            shown = self.replays.get(entry) or Replay()
            if whole := absorb(entry.message, shown, message, exact=self.exact, open_to_gaps=open_to_gaps):
                entry.message = whole
                if entry not in self.replays:
                    self.replays[entry] = shown
                    self._show_asker(entry)
                return
        if (silent := self._step_without_reply(is_last)) is not None:
            entry = silent.reply = self.thread.new_entry(message, silent.call.facts.end_ns, silent)
        else:
            entry = self._new(message)
        self.replays[entry] = Replay()
        absorb(message, self.replays[entry], message, exact=False, open_to_gaps=False)
        self._show_asker(entry)

    def _replies_for(self, message: Message, is_last: bool) -> Iterator[tuple[HistoryMessage, bool]]:
        """Entries that `message` may replay, likeliest first, each with whether it may fill that entry's gaps."""
        if self.asker in self.replays and self.asker:
            follows_directly = self.entries[-1] is self.asker and not self.answered
            if follows_directly or message.tool_calls:
                yield self.asker, follows_directly and _may_have_gaps(self.asker)
        if self.caught_up:
            return
        newest = self.thread.steps[-1]
        is_due = is_last or (self.extends and not self.replays and self.thread.last_seen is newest)
        if newest.reply and is_due and newest.reply not in self.replays:
            yield (
                newest.reply,
                _may_have_gaps(newest.reply) and (self.extends or _overlap(newest.reply.message, message)),
            )
        for entry in self._unused_like(message):
            yield entry, False

    def _step_without_reply(self, is_last: bool) -> Step | None:
        """The step whose reply the telemetry lost, if the message at hand stands where that reply would."""
        if self.caught_up:
            return None
        steps, seen = self.thread.steps, self.thread.last_seen
        since = steps[steps.index(seen) :] if seen and seen is not steps[-1] else steps[-1:] if seen else steps
        if self.extends or seen is None or (is_last and any(entry not in self.step.new for entry in self.entries[-1:])):
            return next((step for step in since if step.reply is None and not step.call.facts.error), None)
        return None

    def _result(self, message: Message) -> bool:
        """Give a result to the step that asked for it. False if none of this run did, or if it was since changed."""
        index = self._index_of_call(self.asker, message) if self.asker else None
        if index is None and not self.exact and (asker := self._omitted_asker(message)):
            self.step.pieced_together = True
            self._show_asker(asker)
            index = self._index_of_call(asker, message)
        if index is None or self.asker is None:
            return False
        self.answered.add(index)
        if (shown := self.replays.get(self.asker)) and index not in shown.calls and not self.exact:
            # No provider takes a result without its call, so the telemetry dropped it, not the agent.
            shown.calls.add(index)
            self.step.pieced_together = True
        if (asking := self.asker.step) is None:
            return False
        if (known := asking.results.get(index)) is None:
            known = asking.results[index] = self.thread.new_entry(message, None)
        elif not _same_content(known.message, message):
            return False
        elif message.is_error:
            known.message = replace(known.message, is_error=True)
        self._show(known)
        return True

    def _index_of_call(self, asker: HistoryMessage, result: Message) -> int | None:
        answered = self.answered if asker is self.asker else set()
        waiting = [index for index in range(len(asker.message.tool_calls)) if index not in answered]
        [found] = pair_results([asker.message.tool_calls[index] for index in waiting], [result])
        return None if found is None else waiting[found]

    def _omitted_asker(self, result: Message) -> HistoryMessage | None:
        for step in reversed(self.thread.steps):
            if step.reply and step.reply not in self.used and any(c.id == result.tool_call_id for c in step.tool_calls):
                return step.reply
        return None

    def _other(self, message: Message) -> None:
        known = None
        if not self.caught_up:
            alike = self._unused_like(message)
            known = next(
                (
                    e
                    for e in alike
                    if e.message.tool_call_id == message.tool_call_id and _same_content(e.message, message)
                ),
                None,
            )
        self._show(known or self._new(message))

    def _unused_like(self, message: Message) -> Iterator[HistoryMessage]:
        """Messages that follow the entry just shown come first, since a replay keeps its order."""
        alike = self.thread.like(message)
        after = self.entries[-1].position if self.entries else -1
        first = bisect_left(alike, after, key=lambda entry: entry.position)
        indexes = chain(range(first, len(alike)), range(first))
        return (alike[index] for index in indexes if alike[index] not in self.used)

    def _new(self, message: Message) -> HistoryMessage:
        self.step.new.append(self.thread.new_entry(message, self.step.call.facts.start_ns))
        return self.step.new[-1]

    def _show(self, entry: HistoryMessage) -> None:
        self.entries.append(entry)
        if "used" in self.__dict__:
            self.used.add(entry)

    def _show_asker(self, entry: HistoryMessage) -> None:
        self._show(entry)
        self.asker, self.answered = entry, set()
        if entry.step and entry.step is self.thread.steps[-1]:
            self.caught_up = True

    def _note_omissions(self) -> None:
        for entry, shown in self.replays.items():
            left_out = shown.left_out(entry.message)
            if self.step.call.facts.input_is_lossy:
                self.step.pieced_together |= bool(left_out)
            elif left_out != entry.left_out:
                entry.left_out = self.step.replayed_without[entry] = left_out

    def _mark_context(self) -> None:
        """Replies and results that no step of this run produced are history, and so is what led to them."""
        if not (new := self.step.new):
            return
        is_first = not self.thread.steps
        # An assistant message at the very end is a prefill, and says nothing about what stands before it.
        exchanged = [
            i
            for i, e in enumerate(new)
            if e.message.role == "tool" or (e.message.role == "assistant" and e is not self.entries[-1])
        ]
        own = self._text_results() if exchanged and not is_first else set()
        for index, entry in enumerate(new):
            role = entry.message.role
            if role == "tool" and index in own:
                continue
            if role in ("assistant", "tool") or (is_first and role == "user" and exchanged and index < exchanged[-1]):
                entry.context, entry.time_ns = True, None

    def _text_results(self) -> set[int]:
        """The positions of the new messages that answer calls which the last reply wrote as text."""
        reply = self.thread.steps[-1].reply
        found = read_results(reply.message, [entry.message for entry in self.step.new]) if reply else []
        return {position for position, _ in found}


def _may_have_gaps(reply: HistoryMessage) -> bool:
    return reply.step is not None and (
        reply.step.call.facts.authority < SAW_THE_WIRE or not reply.step.call.facts.output
    )


def _overlap(a: Message, b: Message) -> bool:
    return not (a.content or a.tool_calls) or not set(reply_keys(a)).isdisjoint(reply_keys(b))


def _same_content(a: Message, b: Message) -> bool:
    if a.content == b.content:
        return True
    only_text = all(isinstance(part, Text) for part in a.content + b.content)
    return only_text and same_text(a.text, b.text)
