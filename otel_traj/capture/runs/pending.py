"""Replies whose tool calls are unanswered, and which of them a later request or a running tool belongs to.

Batched rollouts wait by the thousand, and their tool-call ids may all be the same. So steps are found by hashes of what
was said, and none is chosen where several that differ would fit.
"""

import os
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import Any

from opentelemetry.trace import Span

from otel_traj.capture.recorder import Parent, Recorder
from otel_traj.capture.runs.labels import Labels
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes
from otel_traj.document import Failure, Message, ToolCall
from otel_traj.document.fingerprints import Fingerprint, Prompt
from otel_traj.document.transcript import pair_results
from otel_traj.jsontext import parsed
from otel_traj.providers import Reply, Request

WAITING_LIMIT = 10_000

# More steps than this under one key are not compared: the key does not tell them apart.
_COMPARED = 64
_IDS_KEPT = 2 * WAITING_LIMIT
_SCALARS = (str, int, float)


def new_run_id() -> str:
    return os.urandom(16).hex()


class InferredRun:
    """A run that no run() marks: model calls that are joined by their tool results."""

    def __init__(self, recorder: Recorder, outer: Span | None, start_ns: int, labels: Attributes) -> None:
        run_id = new_run_id()
        stamped = Parent(outer, run_id, inferred=True)
        attributes = {names.OPERATION: "invoke_agent", **labels}
        self._span = recorder.start("invoke_agent", attributes, stamped, start_ns=start_ns)
        self._recorder = recorder
        self.parent = Parent(self._span, run_id, inferred=True, labels=Labels(labels, None) if labels else None)
        # The last moment at which the run was seen working, and so its end.
        self.active_ns = start_ns
        self.failure: Failure | None = None
        # The @tools that are running for this run.
        self.tools: set[object] = set()

    def end(self, *, cancelled: bool = False) -> None:
        end_ns = time.time_ns() if self.tools else self.active_ns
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
        conversation_id: str | None,
    ) -> None:
        self.parent = parent
        self.run = run
        # Where the step waits for its tool results.
        self.waiting = waiting
        self.caller = caller
        # Until the reply has come.
        self.prompt: Prompt | None = prompt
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
        self._conversation_id = conversation_id

    def replied(self, reply: Reply, replied_ns: int) -> None:
        prompt, self.prompt = self.prompt or Prompt([]), None
        self.calls = [call for choice in reply.choices for call in choice.tool_calls]
        self.unserved, self.replied_ns, self.catch_up = list(self.calls), replied_ns, None
        self.replies = [prompt.with_reply(choice) for choice in reply.choices if choice.tool_calls]
        self.keys = {("caller", self.caller), ("response", reply.id), ("conversation", self._conversation_id)}
        for each in self.replies:
            self.keys.update([("same", each.whole, each.ids), *_loose_keys(each)], (("id", its) for its in each.ids))
        for call in self.calls:
            self.keys.update(_tool_keys(call.function.name, _arguments(call)))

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
    """The tool results that follow the last reply in a request."""

    def __init__(self, request: Request, prompt: Prompt) -> None:
        messages = request.messages
        end = len(messages)
        if end and messages[-1].role == "assistant" and not messages[-1].tool_calls:
            # A prefill.
            end -= 1
        start = end
        while start and messages[start - 1].role != "assistant":
            start -= 1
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
        indexes = zip(pair_results(calls, self.results), self.results, strict=True)
        return [(calls[index], result) for index, result in indexes if index is not None]


class WaitingSteps:
    """Steps, oldest first. It takes no lock, because a finalizer may end a call in the middle of any method."""

    def __init__(self) -> None:
        self._steps: OrderedDict[AgentStep, bool] = OrderedDict()
        self._by_key: dict[Hashable, dict[AgentStep, None]] = {}
        # For each of the latest tool-call ids, whether only one reply has used it.
        self._is_unique: OrderedDict[str, bool] = OrderedDict()

    def __contains__(self, step: AgentStep) -> bool:
        return step in self._steps

    def steps(self) -> list[AgentStep]:
        return list(self._steps)

    def add(self, step: AgentStep) -> AgentStep | None:
        """Returns the step that had to make room, if any."""
        for call_id in {call.id for call in step.calls if call.id}:
            self._is_unique[call_id] = self._is_unique.pop(call_id, None) is None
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

    def take_answered(self, answers: ToolResults, own: AgentStep | None) -> AgentStep | None:
        """`own` is the last step of the task or thread that asks."""
        if own is not None and own.catch_up is not None:
            own.catch_up()
        if not self._steps:
            return None
        return next((step for step in self._answered(answers, own) if self.take(step)), None)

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
