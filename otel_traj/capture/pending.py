"""Works out which of a model's tool calls a running tool serves."""

from typing import Any

from otel_traj.capture.scope import Scope, current_scope
from otel_traj.document import Message, ToolCall
from otel_traj.jsontext import parsed

_SCALARS = (str, int, float)


def expect_reply(scope: Scope, history: list[Message]) -> list[ToolCall]:
    """The list for the tool calls of the coming reply. Calls that `history` answers are pending no longer."""
    pending: list[ToolCall] = []
    if scope.pending_in_run is not None:
        if unserved := [calls for calls in scope.pending_in_run.copy() if calls]:
            answered = {message.tool_call_id for message in history if message.role == "tool"}
            for calls in unserved:
                calls[:] = [call for call in calls if call.id not in answered]
        scope.pending_in_run.appendleft(pending)
    current_scope.set(scope._replace(pending=pending))
    return pending


def claim_call(scope: Scope, name: str, arguments: dict[str, Any]) -> str | None:
    """The id of the pending call with this name and these arguments. In doubt, None."""
    others = scope.pending_in_run.copy() if scope.pending_in_run else ()
    for calls in (scope.pending or [], *others):
        while (call := _match(list(calls), name, arguments)) is not None:
            try:
                calls.remove(call)
            except ValueError:
                # A tool in another thread took it first.
                continue
            return call.id
    return None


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
