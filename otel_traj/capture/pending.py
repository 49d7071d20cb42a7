"""Replies whose tool calls are unanswered, and which of them a later request or a running tool belongs to."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from otel_traj.capture.scope import Scope, caller_now
from otel_traj.document import Message, ToolCall
from otel_traj.jsontext import parsed
from otel_traj.providers import Request

if TYPE_CHECKING:
    from otel_traj.capture.inferred import InferredRun

WAITING_LIMIT = 10_000

_SCALARS = (str, int, float)


class Step:
    """A model call, as much of it as is needed to recognise what follows from it."""

    def __init__(self, scope: Scope, run: "InferredRun | None", history: list[Message]) -> None:
        self.scope = scope
        self.run = run
        self.caller = caller_now()
        self.response_id: str | None = None
        self.replied_ns = 0
        self.calls: list[ToolCall] = []
        # The calls that no @tool has taken, and the names of @tools that could not tell which call was theirs.
        self.unserved: list[ToolCall] = []
        self.served_names: list[str] = []
        # While the reply is streaming: reads what has arrived.
        self.catch_up: Callable[[], None] | None = None
        self._length = len(history)
        self._mark = _mark(history, self._length)

    def leads_to(self, history: list[Message]) -> bool:
        return len(history) > self._length and _mark(history, self._length) == self._mark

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


class Answers:
    """The tool results that follow the last reply in a request."""

    def __init__(self, request: Request) -> None:
        messages = request.messages
        end = len(messages)
        if end and messages[-1].role == "assistant" and not messages[-1].tool_calls:
            # A prefill.
            end -= 1
        start = end
        while start and messages[start - 1].role != "assistant":
            start -= 1
        self.request = request
        self.results = [message for message in messages[start:end] if message.role == "tool"]
        self.ids = {result.tool_call_id for result in self.results if result.tool_call_id}
        self._names = {result.name for result in self.results}
        if self.results and start:
            self._names.update(call.function.name for call in messages[start - 1].tool_calls)

    def __bool__(self) -> bool:
        return bool(self.results or self.request.previous_response_id)

    def fit(self, step: Step, *, is_own: bool) -> int:
        """0 if these are not the step's answers, 2 if the history agrees as well, else 1."""
        by_id = any(call.id in self.ids for call in step.calls)
        if previous := self.request.previous_response_id:
            return 1 + (by_id or not self.ids) if previous == step.response_id else 0
        if by_id:
            return 1 + step.leads_to(self.request.messages)
        if any(call.function.name in self._names and not (call.id and self.ids) for call in step.calls):
            return 2 if step.leads_to(self.request.messages) else int(is_own)
        return 0

    def paired(self, calls: list[ToolCall]) -> list[tuple[ToolCall, Message]]:
        """Each result with its call: by id, else by name, else by position."""
        left = list(calls)
        pairs = []
        for result in self.results:
            given = result.tool_call_id
            fitting = [call for call in left if given and call.id == given]
            fitting = fitting or [call for call in left if not (given and call.id)]
            if fitting:
                call = next((call for call in fitting if call.function.name == result.name), fitting[0])
                left.remove(call)
                pairs.append((call, result))
        return pairs


class Waiting:
    """Steps, oldest first. It takes no lock, because a finalizer may end a call in the middle of any method."""

    def __init__(self) -> None:
        self._steps: dict[Step, bool] = {}

    def __contains__(self, step: Step) -> bool:
        return step in self._steps

    def steps(self) -> list[Step]:
        return list(self._steps.copy())

    def add(self, step: Step) -> Step | None:
        """Returns the step that had to make room, if any."""
        self._steps[step] = True
        if len(self._steps) > WAITING_LIMIT:
            return next((oldest for oldest in self._steps.copy() if self.take(oldest)), None)
        return None

    def take(self, step: Step) -> bool:
        """True for one caller only."""
        return self._steps.pop(step, False)

    def take_answered(self, answers: Answers, own: Step | None) -> Step | None:
        """`own` is the last step of the task or thread that asks."""
        if own is not None:
            if own.catch_up is not None:
                own.catch_up()
            if answers.fit(own, is_own=True) == 2 and self.take(own):
                return own
        caller = caller_now()
        ranked = [
            ((fit, step is own, step.caller == caller, -len(step.unserved), not (step.run and step.run.tools)), step)
            for step in self.steps()
            if (fit := answers.fit(step, is_own=step is own))
        ]
        ranked.sort(key=lambda entry: entry[0], reverse=True)
        return next((step for _, step in ranked if self.take(step)), None)

    def serve(self, own: Step | None, name: str, arguments: dict[str, Any]) -> tuple[Step | None, str | None]:
        """The step that a starting tool works for, and the id of its call if that is certain."""
        if own is not None and own.catch_up is not None:
            own.catch_up()
        if own is not None and own.catch_up is None and own not in self:
            own = None
        if own is not None and (own.catch_up is not None or own.asks_for(name)):
            asking = [own]
        else:
            caller = caller_now()
            asking = sorted((s for s in self.steps() if s.asks_for(name)), key=lambda step: step.caller != caller)
        for step in asking:
            if call := step.claim(name, arguments):
                return step, call.id
        if own is None and len(asking) == 1:
            own = asking[0]
        if own is not None and (own.unserved or own.catch_up is not None):
            own.served_names.append(name)
        return own, None


def _mark(history: list[Message], length: int) -> int:
    """Tells histories apart by their first request and their last message, without reading the rest."""
    if not length:
        return 0
    request = next((history[at].text for at in range(length) if history[at].role == "user"), None)
    return hash((request, history[length - 1].text))


def _match(calls: list[ToolCall], name: str, given: dict[str, Any]) -> ToolCall | None:
    possible = []
    for call in calls:
        if call.function.name != name:
            continue
        asked = parsed(call.function.arguments)
        asked = asked if isinstance(asked, dict) else {}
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
