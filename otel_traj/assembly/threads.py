"""Splits a run's calls into threads: the main conversation, and one for each sub-agent."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby

from otel_traj.assembly.calls import Call
from otel_traj.assembly.replays import reply_keys
from otel_traj.assembly.tree import Place
from otel_traj.observation import ModelCall, Run, ToolExecution

# Of the calls that gave the same reply, how many are tried as the one that a later call continues.
_MAX_SIDE_BY_SIDE = 64


@dataclass(eq=False)
class Thread:
    calls: list[Call]
    parent: "Thread | None" = None
    # The tool span that it ran under.
    tool: Place | None = None
    # Only its history sets it apart, so it may be a helper call rather than a sub-agent.
    guessed: bool = False
    is_main: bool = False


def find_threads(calls: list[Call]) -> list[Thread]:
    """Threads in the order of their first calls."""
    sub_agents = _sub_agents_without_a_tool(calls)
    paths = {call: _path(call.place, sub_agents) for call in calls}
    shared = _shared_length(list(paths.values()))
    by_path: dict[tuple[Place, ...], Thread] = {}
    for call, path in paths.items():
        by_path.setdefault(path[shared:], Thread([])).calls.append(call)
    for path, thread in by_path.items():
        thread.is_main = not path
        thread.guessed = any(place.node.part_of and place.node.part_of.is_aside for place in path[-1:])
        above = next((size for size in reversed(range(len(path))) if path[:size] in by_path), None)
        if above is not None:
            thread.parent = by_path[path[:above]]
            thread.tool = next((place for place in path[above:] if isinstance(place.node, ToolExecution)), None)
    threads = [part for thread in by_path.values() for part in _split(thread)]
    return sorted(threads, key=lambda thread: thread.calls[0].order)


def _path(place: Place, sub_agents: set[Place]) -> tuple[Place, ...]:
    """The spans above `place` that each begin a thread, outermost first."""
    path = []
    holder = place.holder
    while holder:
        node = holder.node
        is_sub_agent = holder in sub_agents or (isinstance(node, Run) and node.nested and not node.takes_over)
        if is_sub_agent or isinstance(node, ToolExecution):
            path.append(holder)
        holder = holder.holder
    return tuple(reversed(path))


def _shared_length(paths: list[tuple[Place, ...]]) -> int:
    for length, places in enumerate(zip(*paths, strict=False)):
        # Another server's agent is a sub-agent even where the run made no call of its own.
        node = places[0].node
        if len(set(places)) > 1 or (isinstance(node, Run) and (node.hosted or node.never_main)):
            return length
    return min(map(len, paths))


def _sub_agents_without_a_tool(calls: list[Call]) -> set[Place]:
    """Agent spans after which their caller goes on, or that run side by side. Any other is a handoff."""
    own_calls: dict[Place, list[Call]] = defaultdict(list)
    for call in calls:
        if call.place.holder and isinstance(call.place.holder.node, Run):
            own_calls[call.place.holder].append(call)
    found = set()
    latest_under: dict[Place | None, Place] = {}
    for agent, its_calls in own_calls.items():
        if agent.holder in own_calls and own_calls[agent.holder][-1].start_ns >= agent.end_ns:
            found.add(agent)
        sibling = latest_under.get(agent.holder)
        if agent.holder and sibling and _runs_beside(agent, its_calls[0], sibling, own_calls[sibling][-1]):
            found |= {agent} if _runs_as_a_tool(agent, own_calls[sibling]) else {agent, sibling}
        if sibling is None or its_calls[-1].end_ns > own_calls[sibling][-1].end_ns:
            latest_under[agent.holder] = agent
    return found


def _runs_beside(agent: Place, its_first: Call, sibling: Place, siblings_last: Call) -> bool:
    """Other producers may end a call late, so there a short overlap does not count. Our hooks' times are exact."""
    if isinstance(agent.node, Run) and agent.node.takes_over:
        return min(siblings_last.end_ns, sibling.end_ns) > its_first.start_ns
    return siblings_last.end_ns > its_first.end_ns - _duration(its_first) / 2


def _runs_as_a_tool(agent: Place, calls: list[Call]) -> bool:
    """Whether the agent ran between one of these calls, which asked for a tool, and the next."""
    following = bisect_left(calls, agent.start_ns, key=lambda call: call.start_ns)
    if not 0 < following < len(calls):
        return False
    asker = calls[following - 1]
    asks = asker.facts.stop_reason == "tool_calls" or bool(asker.facts.output and asker.facts.output.tool_calls)
    return asks and asker.end_ns <= agent.start_ns and agent.end_ns <= calls[following].start_ns


def _duration(call: Call) -> int:
    return call.end_ns - call.start_ns


def _split(thread: Thread) -> list[Thread]:
    """Agents that take turns may each keep a history. So histories are compared only within one turn."""
    kept, others = [], []
    for _, calls in groupby(thread.calls, _taken_over_by):
        thread.calls = list(calls)
        others += _split_by_history(thread)[1:]
        kept += thread.calls
    thread.calls = kept
    return [thread, *others]


def _taken_over_by(call: Call) -> Place | None:
    holder = call.place.holder
    while holder and not (isinstance(holder.node, Run) and holder.node.takes_over):
        holder = holder.holder
    return holder


def _split_by_history(thread: Thread) -> list[Thread]:
    """A history that begins while another is still going is a thread of its own. One that begins afterwards is not."""
    if len(thread.calls) < 3 or all(map(_replays_reply, thread.calls, thread.calls[1:])):
        return [thread]
    first, *others = _conversations(thread.calls)
    thread.calls = first
    threads = [thread]
    going = [thread]
    for calls in others:
        going = [other for other in going if other.calls[-1].order > calls[0].order]
        if thread in going:
            threads.append(Thread(calls, parent=going[-1], guessed=True))
            going.append(threads[-1])
        else:
            thread.calls += calls
            going.insert(0, thread)
    return threads


def _replays_reply(earlier: Call, later: Call) -> bool:
    if not later.facts.previous_response_id:
        for message in reversed(later.facts.input or ()):
            if message.role == "assistant":
                return message == earlier.facts.output
    return False


def _conversations(calls: list[Call]) -> list[list[Call]]:
    """Each call goes with the latest one whose reply it replays."""
    conversations: list[list[Call]] = []
    conversation_of: dict[Call, list[Call]] = {}
    repliers: dict[str, list[Call]] = defaultdict(list)
    for index, call in enumerate(calls):
        facts = call.facts
        before = calls[index - 1] if index else None
        candidates = next((repliers[key] for key in _replayed_keys(facts) if key in repliers), [])
        if candidates:
            latest = reversed(candidates[-_MAX_SIDE_BY_SIDE:])
            last_in_theirs = (c for c in latest if conversation_of[c][-1] is c and _extends(c, call))
            conversation = conversation_of[next(last_in_theirs, candidates[-1])]
        elif before and (facts.input is None or (before.facts.output is None and _extends(before, call))):
            conversation = conversation_of[before]
        else:
            conversations.append(conversation := [])
        conversation.append(call)
        conversation_of[call] = conversation
        for key in reply_keys(facts.output) if facts.output else ():
            repliers[key].append(call)
        if facts.response_id:
            repliers[f"response {facts.response_id}"].append(call)
    return conversations


def _extends(earlier: Call, later: Call) -> bool:
    start = earlier.facts.input or []
    return (later.facts.input or [])[: len(start)] == start


def _replayed_keys(facts: ModelCall) -> list[str]:
    if facts.previous_response_id:
        return [f"response {facts.previous_response_id}"]
    keys: list[str] = []
    for message in reversed(facts.input or []):
        if message.role == "assistant":
            return keys + reply_keys(message)
        if message.tool_call_id:
            keys.append(f"id {message.tool_call_id}")
    return keys
