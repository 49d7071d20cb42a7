"""Ordinary runs, calls and tool executions from a coding agent's pieces: its spans, its log records, or both.

Every piece keeps a place in its run's tree, if only as a link, so that erasing the run reaches it.
"""

import hashlib
from bisect import bisect_left, bisect_right
from collections import defaultdict
from copy import copy
from operator import attrgetter
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from otel_traj.assembly.merging import CONTENT_GAPS, first_known
from otel_traj.assembly.tree import SpanKey, fullness, span_key
from otel_traj.document import Function, Message, Text, ToolCall
from otel_traj.observation import Link, ModelCall, Node, Observation, Piece, Run, RunLabels, ToolExecution

# A call's span and its log records end within this time of each other.
_TOGETHER_NS = 2 * 10**9
# Of the calls that end next to a piece, how many on each side may be its own.
_NEIGHBOURS = 8
_SCOPE = "coding agent"
_PLACE = ("trace_id", "span_id", "parent_id", "start_ns", "end_ns", "service", "conversation_id", "user_id")

_Node = TypeVar("_Node", bound=Node)
_end = attrgetter("end_ns")


def resolve(observations: list[Observation]) -> list[Observation]:
    """`observations` with ordinary ones in place of the pieces."""
    ordinary = [item for item in observations if not item.part_of]
    if len(ordinary) == len(observations):
        return observations
    distinct: dict[SpanKey, Observation] = {}
    for item in observations:
        if item.part_of and (known := distinct.setdefault(span_key(item), item)) is not item and known != item:
            distinct[span_key(item)] = max(known, item, key=fullness)
    pieces = sorted(distinct.values(), key=lambda item: (item.end_ns, span_key(item)))
    of_trace = {item.trace_id: group for item in pieces if (group := _piece(item).group)}
    groups: dict[str, list[Observation]] = defaultdict(list)
    for item in pieces:
        groups[_piece(item).group or of_trace.get(item.trace_id, item.trace_id)].append(item)
    runs = (run for group in groups.values() for run in _split_at_prompts(group))
    return ordinary + [item for run in runs for item in _as_ordinary(run)]


def _piece(item: Node) -> Piece:
    return cast(Piece, item.part_of)


def _of_kind(pieces: list[Observation], kind: str, of_type: type[_Node]) -> list[_Node]:
    return [item for item in pieces if isinstance(item, of_type) and _piece(item).kind == kind]


def _split_at_prompts(pieces: list[Observation]) -> list[list[Observation]]:
    starts: list[int] = []
    covered_ns = 0
    for prompt in sorted(_of_kind(pieces, "prompt", Run), key=lambda each: (each.start_ns, -each.end_ns)):
        if not starts or prompt.start_ns > covered_ns:
            starts.append(prompt.start_ns)
        covered_ns = max(covered_ns, prompt.end_ns)
    runs: dict[int, list[Observation]] = defaultdict(list)
    for item in pieces:
        runs[bisect_right(starts, item.start_ns if _piece(item).is_span else item.end_ns)].append(item)
    return list(runs.values())


def _as_ordinary(pieces: list[Observation]) -> list[Observation]:
    prompts = _of_kind(pieces, "prompt", Run)
    # The run's own span comes last, and the id should not change when it does.
    logged = [prompt for prompt in prompts if not _piece(prompt).is_span]
    first = [*logged, *(item for item in pieces if _piece(item).kind == "call"), pieces[0]][0]
    run_id = f"{first.trace_id}-{first.span_id}"
    labels = RunLabels(
        agent_id=next((prompt.agent_id for prompt in prompts), None),
        task=next((prompt.task for prompt in prompts if prompt.task), None),
    )
    calls, tools = _calls(pieces), _tools(pieces)
    _complete_calls(calls, tools, labels.task, has_texts=any(call.output and call.output.text for call in calls))
    made: list[Observation] = [*calls, *tools, *_sub_agents(calls, tools, run_id)]
    if root := _root(pieces, prompts, calls, run_id):
        made.append(root)
    keys = set(map(span_key, made))
    made += [
        Link(**_place(item), gaps=item.gaps, part_of=item.part_of) for item in pieces if span_key(item) not in keys
    ]
    for item in made:
        item.run_id = run_id
    made[0].run_labels = labels
    return made


def _place(item: Node) -> dict[str, Any]:
    return {name: getattr(item, name) for name in _PLACE}


def _new_place(like: Node, *name: object) -> dict[str, Any]:
    return _place(like) | {"span_id": hashlib.sha256(ascii(name).encode()).hexdigest()[:16]}


def _root(pieces: list[Observation], prompts: list[Run], calls: list[ModelCall], run_id: str) -> Run | None:
    """Where the agent has no span for a run, a reply that asks for no tool is its end."""
    gaps = [gap for prompt in prompts for gap in prompt.gaps]
    if spans := [prompt for prompt in prompts if _piece(prompt).is_span]:
        return replace(spans[0], gaps=gaps)
    last = next((call for call in reversed(calls) if not _piece(call).thread), calls[-1] if calls else None)
    if last is None or last.stop_reason == "tool_calls" or (last.output and last.output.tool_calls):
        return None
    root = Run(**_new_place(prompts[0] if prompts else last, run_id), gaps=gaps)
    return replace(root, parent_id=None, start_ns=min(item.start_ns for item in pieces), end_ns=pieces[-1].end_ns)


def _calls(pieces: list[Observation]) -> list[ModelCall]:
    """One for each call that was logged or traced, in the order of their starts."""
    logged: list[ModelCall] = []
    parts: dict[SpanKey, list[ModelCall]] = defaultdict(list)
    asked: dict[str | None, ModelCall] = {}
    later = []
    for item in pieces:
        if not isinstance(item, ModelCall):
            continue
        piece = _piece(item)
        if piece.kind == "request":
            asked[piece.thread] = item
        elif piece.kind == "call" and not piece.is_span:
            logged.append(item)
            parts[span_key(item)] = [item, *filter(None, [asked.pop(piece.thread, None)])]
        else:
            later.append(item)
    by_id = {_piece(call).request_id: call for call in logged if _piece(call).request_id}
    for item in later:
        call = by_id.get(_piece(item).request_id) or _nearest(item, logged, parts)
        if call or _piece(item).is_span:
            parts[span_key(call or item)].append(item)
    return sorted(map(_merged_call, parts.values()), key=lambda call: (call.start_ns, call.end_ns))


def _nearest(item: ModelCall, logged: list[ModelCall], parts: dict[SpanKey, list[ModelCall]]) -> ModelCall | None:
    piece = _piece(item)

    def fits(call: ModelCall) -> bool:
        if abs(call.end_ns - item.end_ns) > _TOGETHER_NS or (piece.request_id and _piece(call).request_id):
            return False
        if not piece.is_span:
            return _piece(call).thread == piece.thread and not call.error
        is_free = not any(_piece(part).is_span for part in parts[span_key(call)])
        return is_free and call.end_ns >= item.start_ns and item.input_tokens in (None, call.input_tokens)

    at = bisect_left(logged, item.end_ns, key=_end)
    near = logged[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]
    return min(filter(fits, near), key=lambda call: abs(call.end_ns - item.end_ns), default=None)


def _merged_call(parts: list[ModelCall]) -> ModelCall:
    """The span gives the call its place. Raw bodies are believed first, then the other log records."""
    own = parts[0]
    span = next((part for part in parts if _piece(part).is_span), None)
    trusted = sorted(parts, key=lambda part: (_piece(part).kind not in ("request", "reply"), _piece(part).is_span))
    call = replace(span or own, part_of=own.part_of, scope=_SCOPE, span_name="", error=own.error or (span or own).error)
    first_known(call, trusted)
    call.start_ns = span.start_ns if span else min(part.start_ns for part in parts)
    call.settings = next((part.settings for part in trusted if part.settings), {})
    asked = next((part for part in trusted if part.input), None)
    answered = next((part for part in trusted if part.output), None)
    texts = [part for part in parts if _piece(part).kind == "text" and part.output]
    call.input, call.input_is_lossy = (asked.input, asked.input_is_lossy) if asked else (None, False)
    call.output = answered.output if answered else None
    if answered in texts:
        call.output = Message("assistant", [part for text in texts if text.output for part in text.output.content])
    call.altered = any(part.altered for part in (asked, answered) if part)
    # What a span lacks is no gap where log records hold it.
    is_spare = asked and answered and span is not asked and span is not answered
    gaps = {gap for part in parts for gap in part.gaps if not (is_spare and part is span and gap in CONTENT_GAPS)}
    if span and span.input and call.input and asked is not span:
        call.input = [message for message in span.input[:1] if message.role == "system"] + call.input
        gaps.discard("no_input")
    call.gaps = sorted(gaps)
    return call


def _tools(pieces: list[Observation]) -> list[ToolExecution]:
    """One for each execution, in the order of their starts."""
    found: dict[object, ToolExecution] = {}
    unlogged: dict[tuple[str, str | None], list[ToolExecution]] = defaultdict(list)
    by_span = sorted(_of_kind(pieces, "tool", ToolExecution), key=lambda t: (not _piece(t).is_span, not t.name))
    for item in by_span:
        piece, waiting = _piece(item), unlogged[item.trace_id, item.name]
        tool = found.get(item.call_id) or (waiting.pop(0) if waiting and not (piece.is_span or item.call_id) else None)
        if tool is None and piece.is_span and not item.name:
            continue  # A step within a tool whose own span has not come.
        if tool is None:
            tool = found[item.call_id or span_key(item)] = copy(item)
            waiting += [tool] * piece.is_span
            continue
        tool.arguments, tool.error = item.arguments or tool.arguments, item.error or tool.error
        tool.gaps = [*tool.gaps, *item.gaps]
        thread = _piece(tool).thread or piece.thread
        tool.part_of = replace(_piece(tool), request_id=piece.request_id, thread=thread)
    return sorted(found.values(), key=attrgetter("start_ns"))


def _complete_calls(calls: list[ModelCall], tools: list[ToolExecution], task: str | None, *, has_texts: bool) -> None:
    """Without bodies, the task is all that is known of a prompt, and a reply's tool calls are those that ran."""
    threads: dict[str | None, list[ModelCall]] = defaultdict(list)
    for call in calls:
        threads[_piece(call).thread].append(call)
    by_id = {_piece(call).request_id: call for call in calls if _piece(call).request_id}
    whole = {span_key(call) for call in calls if call.output and call.output.tool_calls}
    for tool in tools:
        thread = threads[_piece(tool).thread]
        before = bisect_right(thread, tool.start_ns, key=attrgetter("start_ns"))
        asker = by_id.get(_piece(tool).request_id) or (thread[before - 1] if before else None)
        if asker is None or span_key(asker) in whole:
            continue
        tool.call_id = tool.call_id or tool.span_id
        reply = asker.output or Message("assistant", [])
        asked = ToolCall(id=tool.call_id, function=Function(name=tool.name or "", arguments=tool.arguments or ""))
        asker.output = replace(reply, tool_calls=[*reply.tool_calls, asked])
        asker.restated = True
        if not has_texts or tool.arguments is None:
            asker.gaps = [*asker.gaps, "no_output"]
    for call in threads[None]:
        if task and all(message.role == "system" for message in call.input or ()):
            call.input = [*(call.input or ()), Message("user", [Text(task)])]
            call.input_is_lossy, call.gaps = True, [*call.gaps, "no_input"]
        if not call.error:
            break
    for call in calls:
        # Instructions alone are no prompt: the history would seem to have been emptied.
        if call.input and call.input[-1].role == "system" and len(call.input) == 1:
            call.input = None
        call.restated = call.restated and "no_input" not in call.gaps


def _sub_agents(calls: list[ModelCall], tools: list[ToolExecution], run_id: str) -> list[Run]:
    """A span above the calls of each sub-agent, and above each call on the side."""
    agents: dict[tuple[str, str | None], Run] = {}
    taken: set[str] = set()
    for call in calls:
        piece = _piece(call)
        if not piece.thread:
            continue
        key = call.trace_id, call.span_id if piece.is_aside else piece.thread
        if (agent := agents.get(key)) is None:
            agent = agents[key] = Run(**_new_place(call, run_id, key), nested=True, never_main=True, part_of=piece)
            if call.parent_id is None and not piece.is_aside:
                around = (tool for tool in tools if tool.start_ns <= call.start_ns <= tool.end_ns)
                free = [t for t in around if t.span_id not in taken and _piece(t).thread != piece.thread]
                if caller := max(free, key=_end, default=None):
                    agent.parent_id = caller.span_id
                    taken.add(caller.span_id)
        call.parent_id, agent.end_ns = agent.span_id, max(agent.end_ns, call.end_ns)
    for tool in tools:
        if tool.parent_id is None and (agent := agents.get((tool.trace_id, _piece(tool).thread))):
            tool.parent_id = agent.span_id
    return list(agents.values())
