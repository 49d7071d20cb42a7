"""Replies that leave their run open, and which of them a later request or a running tool belongs to.

Batched rollouts wait by the thousand, and their tool-call ids may all be the same. So steps are found by hashes of what
was said, and none is chosen where several that differ would fit.
"""

import os
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice, repeat
from typing import Any

from msgspec.structs import replace

from otel_traj.capture.recorder import Parent, Recorder
from otel_traj.capture.runs.labels import Labels
from otel_traj.dialects import names, values
from otel_traj.dialects.genai_writer import Attributes
from otel_traj.document import Failure, Message, ToolCall
from otel_traj.document.continuations import Held, OpenReply, closest, needed_keys, open_reply
from otel_traj.document.endings import answer_call, is_next_request
from otel_traj.document.fingerprints import INJECTED_ROUNDS, Fingerprint, Prompt, last_round
from otel_traj.document.transcript import pair_results
from otel_traj.jsontext import parsed
from otel_traj.providers import Reply, Request

WAITING_LIMIT = 10_000

# More steps than this under one key are not compared: the key does not tell them apart.
_COMPARED = 64
_IDS_KEPT = 2 * WAITING_LIMIT
_SCALARS = (str, int, float)
# The key of every step that has an `OpenReply`.
_OPEN = "open"


def new_run_id() -> str:
    return os.urandom(16).hex()


class InferredRun:
    """A run that no run() marks: model calls that are joined by their tool results."""

    def __init__(self, recorder: Recorder, outer: Parent, start_ns: int, labels: Attributes) -> None:
        """With a run id in `outer`, this is a part of that run."""
        run_id = outer.run_id or new_run_id()
        stamped = Parent(outer.span, run_id, inferred=True)
        attributes = {names.OPERATION: "invoke_agent", **labels}
        self._span = recorder.start("invoke_agent", attributes, stamped, start_ns=start_ns)
        self._recorder = recorder
        self.parent = Parent(self._span, run_id, inferred=True, labels=Labels(labels, None) if labels else None)
        # The last moment at which the run was seen working, and so its end.
        self.active_ns = start_ns
        self.failure: Failure | None = None
        # Its last reply called a final-answer tool, and waits only in case the agent refuses the answer.
        self.has_answered = False
        # The @tools that are running for this run.
        self.tools: set[object] = set()

    def end(self, *, cancelled: bool = False) -> None:
        end_ns = time.time_ns() if self.tools else self.active_ns
        if self.has_answered and self.failure is None and not cancelled:
            # With content off, nothing else tells a final call from one that was cut off.
            self._span.set_attribute(names.STOP_REASON, "end_turn")
        self._recorder.end(self._span, self.failure, cancelled=cancelled, end_ns=end_ns)

    def is_idle_for(self, seconds: float) -> bool:
        return not self.tools and time.time_ns() - self.active_ns >= seconds * 1e9


class AgentStep:
    """A model call, as much of it as is needed to recognise what follows from it."""

    def __init__(
        self,
        parent: Parent,
        run: InferredRun | None,
        waiting: "WaitingSteps",
        caller: int,
        prompt: Prompt,
        request: Request,
    ) -> None:
        self.parent = parent
        self.run = run
        # Where the step waits for its tool results.
        self.waiting = waiting
        self.caller = caller
        # Until the reply has come.
        self.asked: tuple[Request, Prompt] | None = request, prompt
        self.replied_ns = 0
        self.calls: list[ToolCall] = []
        # The calls that no @tool has taken, and the names of @tools that could not tell which call was theirs.
        self.unserved: list[ToolCall] = []
        self.served_names: list[str] = []
        # While the reply is streaming: reads what has arrived.
        self.catch_up: Callable[[], None] | None = None
        # One for each choice that calls tools.
        self.replies: list[Fingerprint] = []
        self.keys: set[Hashable] = set()
        # One for each choice that may be continued although it has no native calls.
        self.open_replies: list[OpenReply] = []
        # The name of the final-answer tool that the reply calls.
        self.answered_by: str | None = None

    def replied(self, reply: Reply, replied_ns: int) -> bool:
        """Whether the step begins to wait, because a later request may continue this reply."""
        if self.asked is None:
            return False
        request, prompt = self.asked
        held = Held(reply.id, request.conversation_id)
        reasons = map(values.stop_reason, chain(reply.finish_reasons, repeat(None)))
        found = (open_reply(request.messages, *each, held) for each in zip(reply.choices, reasons, strict=False))
        self.open_replies = [each for each in found if each]
        self.replies = [prompt.with_reply(choice) for choice in reply.choices if choice.tool_calls]
        if not (self.replies or self.open_replies):
            return False
        self.calls = [call for choice in reply.choices for call in choice.tool_calls]
        self.calls += [call for each in self.open_replies for call in each.calls]
        self.unserved, self.replied_ns, self.catch_up, self.asked = list(self.calls), replied_ns, None, None
        if answer := answer_call(reply.choices[0], request.settings, request.tools, request.messages):
            self.answered_by = answer.function.name
        elif self.calls:
            self.keys.add(("caller", self.caller))
        for each in self.replies:
            self.keys.update([("response", reply.id), ("conversation", request.conversation_id), ("whole", each.whole)])
            self.keys.update([("same", each.whole, each.ids), *_loose_keys(each)], (("id", its) for its in each.ids))
        for opened in self.open_replies:
            self.keys.update([_OPEN, *opened.keys])
        for call in self.calls:
            arguments = _arguments(call)
            self.keys.update(_tool_keys(call.function.name, arguments))
            self.keys.update(("text", value.strip()) for value in arguments.values() if isinstance(value, str))
        return True

    def claim(self, name: str, arguments: dict[str, Any]) -> ToolCall | None:
        """Take the unserved call with this name and these arguments. In doubt, None."""
        while (call := _match(list(self.unserved), name, arguments)) is not None:
            try:
                self.unserved.remove(call)
            except ValueError:
                # A tool in another thread took it first.
                continue
            return call
        return None

    def asks_for(self, name: str) -> bool:
        return any(call.function.name == name for call in self.calls)


class ToolResults:
    """The tool results that follow the last reply in a request, or the last one before `end`."""

    def __init__(self, request: Request, prompt: Prompt, end: int | None = None) -> None:
        messages = request.messages
        start, end = last_round(messages, end)
        self.request, self._prompt, self._start = request, prompt, start
        self.results = [message for message in messages[start:end] if message.role == "tool"]
        self.ids = {result.tool_call_id for result in self.results if result.tool_call_id}
        self._names = {result.name for result in self.results}
        if self.results and start:
            self._names.update(call.function.name for call in messages[start - 1].tool_calls)

    def __bool__(self) -> bool:
        return bool(self.results or self.request.previous_response_id)

    @cached_property
    def repeated(self) -> Fingerprint:
        """The reply that they answer, as the request repeats it."""
        return self._prompt.up_to(self._start)

    def before(self) -> "ToolResults":
        """The tool results of the round before."""
        return ToolResults(self.request, self._prompt, self.repeated.length)

    def may_answer(self, step: AgentStep) -> bool:
        """By ids, or by names where either side has none."""
        return any(
            call.id in self.ids if call.id and self.ids else call.function.name in self._names for call in step.calls
        )

    def repeat(self, step: AgentStep) -> bool:
        """Whether the request agrees with the step, but for what agents leave out."""
        seen = self.repeated
        return self.may_answer(step) and any(
            (own.said == seen.said or own.length > seen.length) and not own.contradicts(seen) for own in step.replies
        )

    def resemble(self, step: AgentStep, signs: int) -> bool:
        """For an edited history: whether it has kept this many of the calls, the first request and the last message."""
        seen = self.repeated
        return self.may_answer(step) and any(
            not seen.calls
            or (seen.calls[0] in own.calls) + (own.request == seen.request) + (own.last == seen.last) >= signs
            for own in step.replies
        )

    def paired(self, calls: list[ToolCall]) -> list[tuple[ToolCall, Message]]:
        results = self.results
        if self.ids.isdisjoint(call.id for call in calls):
            # The agent has renamed the calls.
            results = [replace(result, tool_call_id=None) for result in results]
        indexes = zip(pair_results(calls, results), results, strict=True)
        return [(calls[index], result) for index, result in indexes if index is not None]


class WaitingSteps:
    """Steps, oldest first. It takes no lock, because a finalizer may end a call in the middle of any method."""

    def __init__(self) -> None:
        self._steps: OrderedDict[AgentStep, bool] = OrderedDict()
        self._by_key: dict[Hashable, dict[AgentStep, None]] = {}
        # For each of the latest tool-call ids, a true value if only one reply has used it.
        self._is_unique: OrderedDict[str, object] = OrderedDict()

    def __contains__(self, step: AgentStep) -> bool:
        return step in self._steps

    def steps(self) -> list[AgentStep]:
        return list(self._steps)

    def add(self, step: AgentStep) -> AgentStep | None:
        """Returns the step that had to make room, if any."""
        for call_id in {call.id for call in step.calls if call.id}:
            # One atomic step, so that of threads with the same id only one is the first.
            if self._is_unique.setdefault(call_id, first := object()) is not first:
                self._is_unique[call_id] = False
                with suppress(KeyError):
                    self._is_unique.move_to_end(call_id)
            if len(self._is_unique) > _IDS_KEPT:
                self._is_unique.popitem(last=False)
        for key in step.keys:
            self._index(key, step)
        self._steps[step] = True
        if len(self._steps) > WAITING_LIMIT:
            return next((oldest for oldest in _oldest(self._steps) if self.take(oldest)), None)
        return None

    def take(self, step: AgentStep) -> bool:
        """Removes the step. Of threads that race for it, only one gets True."""
        if not self._steps.pop(step, False):
            return False
        for key in step.keys:
            (steps := self._by_key.get(key, {})).pop(step, None)
            if not steps:
                # Another thread may have added one since.
                for other in list(self._by_key.pop(key, ())):
                    self._index(key, other)
        return True

    def take_continued(self, answers: ToolResults, own: AgentStep | None) -> tuple[AgentStep, ToolResults] | None:
        """The step that the request continues, and its results. `own` is the last step of the asking task or thread."""
        if own is not None and own.catch_up is not None and (answers or answers.repeated.text):
            own.catch_up()
        request = answers.request
        for step, results in self._continued(answers, own) if self._steps else ():
            if self.take(step):
                if not (step.answered_by and is_next_request(step.answered_by, request.messages, request.settings)):
                    return step, results
                if step.run:
                    step.run.end()
                break
        return None

    def _continued(self, answers: ToolResults, own: AgentStep | None) -> Iterator[tuple[AgentStep, ToolResults]]:
        results = answers
        for _ in range(1 + INJECTED_ROUNDS):
            if not results:
                break
            yield from ((step, results) for step in self._answered(results, own))
            if not results.ids or any(call_id in self._is_unique for call_id in results.ids):
                break
            # No reply had these ids, so the agent has renamed the calls, or made them itself.
            while steps := self._under(("whole", results.repeated.whole)):
                yield own if own in steps else steps[0], results
            results = results.before()
        if _OPEN in self._by_key:
            yield from ((step, answers) for step in self._resumed(answers.request, own))

    def _resumed(self, request: Request, own: AgentStep | None) -> Iterator[AgentStep]:
        for key in needed_keys(request.messages, Held(request.previous_response_id, request.conversation_id)):
            steps = self._under(key)
            replies = [next(each for each in step.open_replies if key in each.keys) for step in steps]
            if len(steps) > _COMPARED and any(key != each.whole for each in replies):
                continue
            fitting = [steps[index] for index in closest(replies, request.messages)]
            yield from sorted(fitting, key=lambda step: (step is not own, len(step.unserved)))

    def _answered(self, answers: ToolResults, own: AgentStep | None) -> Iterator[AgentStep]:
        """The steps that these answers may be joined to, the surest first."""
        request, seen = answers.request, answers.repeated
        sole = own if own is not None and self._is_sole(own) else None
        if request.previous_response_id:
            steps = self._under(("response", request.previous_response_id))
            if len(steps) > 1:
                steps = [step for step in steps if answers.may_answer(step)]
            yield from _unambiguous(steps, sole)
            return
        if request.conversation_id:
            steps = self._under(("conversation", request.conversation_id))
            yield from _unambiguous([step for step in steps if answers.may_answer(step)], sole)
        for call_id in filter(self._is_unique.get, answers.ids):
            yield from (step for step in self._under(("id", call_id)) if answers.resemble(step, 1))
        # An agent may add ids to a reply that had none.
        for key in dict.fromkeys([("same", seen.whole, seen.ids), ("same", seen.whole, ())]):
            if own is not None and key in own.keys:
                yield own
            while steps := self._under(key):
                yield min(steps, key=lambda step: (len(step.unserved), bool(step.run and step.run.tools)))
        for loose in _loose_keys(seen):
            if len(steps := self._under(loose)) <= _COMPARED:
                yield from _unambiguous([step for step in steps if answers.repeat(step)], sole)
        if sole is not None and answers.resemble(sole, 2):
            yield sole

    def serve(self, own: AgentStep | None, name: str, arguments: dict[str, Any]) -> tuple[AgentStep | None, str | None]:
        """The step that a starting tool works for, and the id of its call if that is certain."""
        if own is not None and own.catch_up is not None:
            own.catch_up()
        if own is not None and own.catch_up is None and not self._is_sole(own):
            own = None
        if own is not None and (own.catch_up is not None or own.asks_for(name)):
            asking = [own]
        elif len(asking := self._under(("tool", name))) > _COMPARED:
            asking = min(filter(None, map(self._under, _tool_keys(name, arguments))), key=len, default=[])
        fitting = [step for step in asking if _match(list(step.unserved), name, arguments)]
        # Within one run() the choice only names a call. Between runs it would move the tool's work to another.
        if (len(fitting) == 1 and len(asking) <= _COMPARED) or not any(step.run for step in asking):
            for step in fitting:
                if call := step.claim(name, arguments):
                    return step, call.id
        if own is None and len(asking) == 1:
            own = asking[0]
        if own is not None and (own.unserved or own.catch_up is not None):
            own.served_names.append(name)
        return own, None

    def with_argument(self, text: str) -> list[AgentStep]:
        """The steps with a tool call that has this text for an argument."""
        return self._under(("text", text)) if text else []

    def _is_sole(self, own: AgentStep) -> bool:
        """A task's or thread's last step is no guide if it has other runs waiting, as when it batches rollouts."""
        return own in self if own.run is None else self._under(("caller", own.caller)) == [own]

    def _under(self, key: Hashable) -> list[AgentStep]:
        return [step for step in _oldest(self._by_key.get(key, ())) if step in self._steps]

    def _index(self, key: Hashable, step: AgentStep) -> None:
        # Repeat if another thread has removed the key meanwhile.
        while step not in self._by_key.get(key, ()):
            self._by_key.setdefault(key, {})[step] = None


def _oldest(steps: Iterable[AgentStep]) -> list[AgentStep]:
    """At most _COMPARED + 1 steps. `chain` starts iterating inside `list`, so no thread can change them midway."""
    return list(islice(chain(steps), _COMPARED + 1))


def _loose_keys(reply: Fingerprint) -> list[Hashable]:
    """For a reply that is repeated in part, or after a history that the agent has changed or trimmed."""
    return [
        ("history", reply.history, reply.calls, reply.text),
        ("said", reply.said, reply.calls[:1]),
        ("ends", reply.request, reply.last, reply.calls[:1]),
    ]


def _tool_keys(name: str, arguments: dict[str, Any]) -> list[Hashable]:
    scalars = [("argument", name, key, str(value)) for key, value in arguments.items() if type(value) in _SCALARS]
    return [("tool", name), *scalars]


def _unambiguous(steps: list[AgentStep], sole: AgentStep | None) -> list[AgentStep]:
    """The asking task's or thread's own step, else all of `steps` if they are interchangeable, else none."""
    if sole is not None and sole in steps:
        return [sole]
    kinds = {tuple(reply.whole for reply in step.replies) for step in steps}
    return steps if len(kinds) == 1 and len(steps) <= _COMPARED else []


def _arguments(call: ToolCall) -> dict[str, Any]:
    asked = parsed(call.function.arguments)
    return asked if isinstance(asked, dict) else {}


def _match(calls: list[ToolCall], name: str, given: dict[str, Any]) -> ToolCall | None:
    possible = []
    for call in calls:
        if call.function.name != name:
            continue
        asked = _arguments(call)
        verdicts = [_same(value, given[key]) if key in given else None for key, value in asked.items()]
        if False in verdicts:
            continue
        possible.append((all(verdicts), len(verdicts), call))
    if certain := [entry for entry in possible if entry[0]]:
        return max(certain, key=lambda entry: entry[1])[2]
    return possible[0][2] if len(possible) == 1 else None


def _same(asked: Any, given: Any) -> bool | None:
    """None where the application may have converted the value into something that cannot be compared."""
    if type(asked) in _SCALARS and type(given) in _SCALARS:
        return bool(asked == given) or str(asked) == str(given)
    try:
        if type(asked) is type(given) and asked == given:
            return True
    except Exception:
        return None
    return False if isinstance(asked, bool) and isinstance(given, bool) else None
