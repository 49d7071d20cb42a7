"""When two renderings are the same message or tool call, and whether a prompt repeats an earlier reply."""

import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from otel_traj.document import Function, Media, Message, Other, Part, Reasoning, Text, ToolCall
from otel_traj.jsontext import canonical

_RANDOM = re.compile(r"[A-Za-z0-9]{20}|(?=[A-Za-z]{0,7}[0-9])[A-Za-z0-9]{8}")


def looks_random(given_id: str | None) -> bool:
    """Unlike `call_0` or `functions.search:0`, which are counted and so recur."""
    return _RANDOM.search(given_id or "") is not None


def same_text(a: str, b: str) -> bool:
    return a == b or canonical(a) == canonical(b)


def same_arguments(a: str, b: str) -> bool:
    return same_text(a or "{}", b or "{}")


def call_key(call: ToolCall) -> str:
    return f"call {call.function.name} {canonical(call.function.arguments or '{}')}"


def reply_keys(reply: Message) -> list[str]:
    """Everything that a later replay of this reply may be known by, the surest first."""
    keys = [f"id {call.id}" for call in reply.tool_calls if call.id]
    keys += [call_key(call) for call in reply.tool_calls]
    return [*keys, f"text {text}"] if (text := reply.text.strip()) or not keys else keys


@dataclass(slots=True)
class Replay:
    """The parts of one reply that a prompt has shown so far. A prompt may split a reply over several messages."""

    kinds: set[str] = field(default_factory=set)
    calls: set[int] = field(default_factory=set)
    # One message was the reply unchanged, as it mostly is.
    is_whole: bool = False

    def left_out(self, reply: Message) -> tuple[str, ...]:
        if self.is_whole:
            return ()
        kinds = sorted(_kinds(reply) - self.kinds)
        return (*kinds, *(f"tool_call:{i}" for i in range(len(reply.tool_calls)) if i not in self.calls))


def absorb(reply: Message, shown: Replay, piece: Message, *, exact: bool, open_to_gaps: bool) -> Message | None:
    """If `piece` replays more of `reply`, note that in `shown` and return the reply with its gaps filled.

    `exact` says that the piece is what the agent really sent, so that any change of it is the agent's.
    `open_to_gaps` says that the telemetry may have lost parts of the reply, and that the piece is in its place.
    """
    kinds = _kinds(piece)
    if kinds & shown.kinds or (not kinds and not piece.tool_calls and (reply.content or reply.tool_calls)):
        return None
    if piece == reply and not shown.calls:
        shown.kinds |= kinds
        shown.calls, shown.is_whole = set(range(len(reply.tool_calls))), True
        return reply
    shown.is_whole = False
    known = _kinds(reply)
    if "text" in kinds & known and _squeezed(piece.text) != _squeezed(reply.text):
        return None
    if exact and any(_parts(piece, kind) != _parts(reply, kind) for kind in kinds - {"text"}):
        return None
    calls, taken = list(reply.tool_calls), set(shown.calls)
    for replayed in piece.tool_calls:
        index = next((i for i, c in enumerate(calls) if i not in taken and _is_same_call(c, replayed, exact)), None)
        if index is not None and exact and index < max(taken, default=0):
            return None
        if index is not None:
            calls[index] = _filled(calls[index], replayed)
        elif open_to_gaps and len(taken) == len(calls):
            index = len(calls)
            calls.append(replayed)
        else:
            return None
        taken.add(index)
    missing = [part for part in piece.content if _kind(part) in kinds - known]
    if missing and not open_to_gaps:
        return None
    shown.kinds |= kinds
    shown.calls = taken
    if missing or calls != reply.tool_calls:
        content = sorted(reply.content + missing, key=lambda part: not isinstance(part, Reasoning))
        return replace(reply, content=content, tool_calls=calls)
    return reply


def _is_same_call(own: ToolCall, replayed: ToolCall, exact: bool) -> bool:
    a, b = own.function, replayed.function
    if a.name != b.name and a.name and b.name:
        return False
    if exact and a.namespace != b.namespace:
        return False
    if own.id and replayed.id:
        return own.id == replayed.id and (not exact or same_arguments(a.arguments, b.arguments))
    return not a.arguments or same_arguments(a.arguments, b.arguments)


def _filled(own: ToolCall, replayed: ToolCall) -> ToolCall:
    a, b = own.function, replayed.function
    if own.id and a.name and a.arguments:
        return own
    function = Function(a.name or b.name, a.arguments or b.arguments, a.namespace or b.namespace)
    return ToolCall(id=own.id or replayed.id, function=function)


def _squeezed(text: str) -> str:
    """Frameworks trim a reply, and join its parts with different white space."""
    return "".join(text.split())


def _kind(part: Part) -> str:
    if isinstance(part, Text):
        return "text"
    if isinstance(part, Reasoning):
        return "reasoning"
    return "media" if isinstance(part, Media) else "other"


def _kinds(message: Message) -> set[str]:
    return {_kind(part) for part in message.content if not isinstance(part, Text) or not part.text.isspace()}


def _parts(message: Message, kind: str) -> list[Part | str]:
    # Signatures and notes are the provider's bookkeeping, which a replay may drop or renew.
    parts = [part for part in message.content if _kind(part) == kind and not (isinstance(part, Other) and part.is_note)]
    return [part.text if isinstance(part, Reasoning) else part for part in parts]
