"""Mends the times of a run whose clock stepped back, or whose hosts' clocks disagree.

A call that replays a reply began after that reply, whatever its clock says.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from otel_traj.assembly.calls import Call
from otel_traj.assembly.tree import Place
from otel_traj.document import Message
from otel_traj.observation import ModelCall, ToolExecution

# Shorter ids of tool calls, such as `call_0`, are counters and not random, so they recur.
_MIN_UNIQUE_ID = 16


def mend_times(calls: list[Call], places: list[Place]) -> None:
    """Move calls and tool spans later where the histories demand it. `calls` are in time order, before and after."""
    if len(calls) < 2:
        return
    follows = _predecessors(calls)
    if all(earlier.order < call.order for call, earlier in follows.items()):
        return
    try:
        in_order = list(TopologicalSorter({c: [follows[c]] if c in follows else [] for c in calls}).static_order())
    except CycleError:
        return
    tools = _tools_by_call(calls, places)
    shifts: dict[Call, int] = {}
    tool_shifts: dict[Place, int] = {}
    # When each call's reply and results were all there, on the mended clock.
    ready_ns: dict[Call, int] = {}
    for call in in_order:
        shift = 0
        if (earlier := follows.get(call)) and call.start_ns <= earlier.start_ns + shifts[earlier]:
            shift = max(shifts[earlier], ready_ns[earlier] + 1 - call.start_ns)
        elif earlier and shifts[earlier] and call.start_ns < ready_ns[earlier]:
            shift = shifts[earlier]
        shifts[call], ready_ns[call] = shift, call.end_ns + shift
        for tool in tools[call]:
            tool_shifts[tool] = shift + (call.end_ns - tool.start_ns if tool.start_ns < call.start_ns else 0)
            ready_ns[call] = max(ready_ns[call], tool.end_ns + tool_shifts[tool])
    for call in calls:
        if shift := shifts[call] + _shift_above(call.place, tool_shifts):
            call.facts = replace(call.facts, start_ns=call.facts.start_ns + shift, end_ns=call.facts.end_ns + shift)
    for place in places:
        node = place.node
        if not isinstance(node, ModelCall) and (shift := tool_shifts.get(place, 0) + _shift_above(place, tool_shifts)):
            place.node = replace(node, start_ns=node.start_ns + shift, end_ns=node.end_ns + shift)
    calls.sort(key=lambda call: call.order)


def _shift_above(place: Place, tool_shifts: dict[Place, int]) -> int:
    """A sub-agent moves with the tool that ran it."""
    return sum(tool_shifts.get(ancestor, 0) for ancestor in place.ancestors())


def _predecessors(calls: list[Call]) -> dict[Call, Call]:
    """For each call, the first call whose reply it continues."""
    first_with: dict[Hashable, Call] = {}
    for call in calls:
        facts = call.facts
        first_with.setdefault(facts.response_id, call)
        if facts.output:
            for mark in _reply_marks(facts.output, facts.input or [], len(facts.input or ())):
                first_with.setdefault(mark, call)
    found = {}
    for call in calls:
        earlier = next((first_with[mark] for mark in _continued(call.facts) if mark in first_with), call)
        if earlier is not call:
            found[call] = earlier
    return found


def _continued(facts: ModelCall) -> list[Hashable]:
    if facts.previous_response_id:
        return [facts.previous_response_id]
    messages = facts.input or []
    at = next((i for i in reversed(range(len(messages))) if messages[i].role == "assistant"), None)
    return [] if at is None else _reply_marks(messages[at], messages, at)


def _reply_marks(reply: Message, history: list[Message], at: int) -> list[Hashable]:
    """Words and short ids recur, so they count only at the same place in a history, and after the same message."""
    marks: list[Hashable] = [("id", c.id) for c in reply.tool_calls if c.id and len(c.id) >= _MIN_UNIQUE_ID]
    if at:
        asked = tuple((call.id, call.function.name) for call in reply.tool_calls)
        marks.append((at, history[at - 1].text, reply.text.strip(), asked))
    return marks


def _tools_by_call(calls: list[Call], places: list[Place]) -> dict[Call, list[Place]]:
    """Each tool span goes with the call that asked for it last before it, or else first after it."""
    askers: dict[str | None, list[Call]] = defaultdict(list)
    for call in calls:
        for asked in call.facts.output.tool_calls if call.facts.output else ():
            askers[f"id {asked.id}" if asked.id else None].append(call)
            askers[f"name {asked.function.name}"].append(call)
    tools: dict[Call, list[Place]] = defaultdict(list)
    for place in places:
        tool = place.node
        if isinstance(tool, ToolExecution) and (found := askers[f"id {tool.call_id}"] or askers[f"name {tool.name}"]):
            tools[found[max(bisect_right(found, place.start_ns, key=lambda c: c.start_ns) - 1, 0)]].append(place)
    return tools
