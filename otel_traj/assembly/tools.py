"""Matches tool spans with the calls that asked for them."""

from bisect import bisect_right
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import cast

from msgspec.structs import replace

from otel_traj.assembly.history import HistoryMessage, Step
from otel_traj.assembly.replays import same_arguments, same_text
from otel_traj.assembly.tree import Place
from otel_traj.document import Function, Message, Text
from otel_traj.document.text_calls import read_calls, tool_key
from otel_traj.observation import ToolExecution

# A step and the index of one of its tool calls.
Ask = tuple[Step, int]

# A span without an id is compared with the latest threads to call tools: this many of its agent, and as many others.
_MAX_THREADS = 64


def execution(place: Place) -> ToolExecution:
    return cast(ToolExecution, place.node)


def match_executions(threads: list[list[Step]], places: list[Place]) -> dict[Place, Ask]:
    """Note each tool span in the step that asked for it, and complete the steps' results."""
    spans = sorted(
        (p for p in places if isinstance(p.node, ToolExecution)), key=lambda p: (execution(p).inferred, p.start_ns)
    )
    steps = sorted((step for thread in threads for step in thread), key=lambda step: step.call.order)
    matched = _match_by_id(steps, spans)
    if unmatched := [place for place in spans if place not in matched]:
        matched |= _match_by_likeness(threads, unmatched)
    for step in steps:
        _complete_results(step)
    return matched


def _match_by_id(steps: list[Step], spans: list[Place]) -> dict[Place, Ask]:
    asks: dict[str | None, list[Ask]] = defaultdict(list)
    for step in steps:
        for index, call in enumerate(step.tool_calls):
            if call.id:
                asks[call.id].append((step, index))
    matched = {}
    for place in spans:
        if candidates := asks.get(execution(place).call_id):
            # Ids can repeat, so the latest step before the span has it.
            step = candidates[max(bisect_right(candidates, place.start_ns, key=lambda a: a[0].call.start_ns) - 1, 0)][0]
            indexes = [index for index, call in enumerate(step.tool_calls) if call.id == execution(place).call_id]
            index = next((index for index in indexes if index not in step.executions), indexes[0])
            matched[place] = step, index
            step.executions.setdefault(index, []).append(place)
    return matched


def _has_its_arguments(step: Step, index: int, tool: ToolExecution) -> bool:
    return tool.arguments is not None and same_arguments(step.tool_calls[index].function.arguments, tool.arguments)


def _has_its_result(step: Step, index: int, tool: ToolExecution) -> bool:
    return (
        tool.result is not None and index in step.results and same_text(step.results[index].message.text, tool.result)
    )


_SIGNS: list[Callable[[Step, int, ToolExecution], bool]] = [_has_its_arguments, _has_its_result, lambda *_: True]


def _match_by_likeness(threads: list[list[Step]], spans: list[Place]) -> dict[Place, Ask]:
    current = dict(_steps_at(threads, spans))
    matched: dict[Place, Ask] = {}
    for fits in _SIGNS:
        for place in (place for place in spans if place not in matched):
            tool = execution(place)
            asks = (
                (step, index)
                for step in current[place]
                for index, call in enumerate(step.tool_calls)
                if call.function.name == tool.name and _is_free(step, index, tool) and fits(step, index, tool)
            )
            if ask := next(asks, None):
                matched[place] = ask
                ask[0].executions.setdefault(ask[1], []).insert(0, place)
    _attach_loose([place for place in spans if place not in matched], current)
    return matched


def _attach_loose(spans: list[Place], current: dict[Place, list[Step]]) -> None:
    """A span that no native call asked for goes to the step that wrote its call as text, else to the latest step."""
    waiting = {step: _written(step) for step in {step for place in spans for step in current[place]}}
    for place in spans:
        tool, steps = execution(place), current[place]
        if place.holder and isinstance(place.holder.node, ToolExecution):
            # Unless a model within that tool asked for it, this is the tool's own work, or a second span of it.
            steps = [step for step in steps if step.call.place.holder is place.holder]
        name = tool_key(tool.name or "")
        named = [(step, asked) for step in steps for asked in waiting[step] if tool_key(asked.name) == name]
        same = (found for found in named if same_arguments(found[1].arguments, tool.arguments or ""))
        if found := next(chain(same, named), None):
            step = found[0]
            waiting[step].remove(found[1])
        elif steps and not steps[0].tool_calls and (not tool.inferred or steps[0].reply is None):
            step = steps[0]
        else:
            continue
        step.loose_executions.append(place)


def _written(step: Step) -> list[Function]:
    """The calls that the step's reply spells out."""
    return [call.function for call in read_calls(step.reply.message, acted_on=True)] if step.reply else []


def _is_free(step: Step, index: int, tool: ToolExecution) -> bool:
    """A span that was seen running may replace an inferred one."""
    return all(execution(other).inferred and not tool.inferred for other in step.executions.get(index, []))


def _steps_at(threads: list[list[Step]], spans: list[Place]) -> Iterator[tuple[Place, list[Step]]]:
    """For each span, the threads' latest steps before it. Those of the span's own agent come first."""
    coming = [(number, step) for number, thread in enumerate(threads) for step in thread]
    coming.sort(key=lambda item: (item[1].call.start_ns, -item[0]))
    coming.reverse()
    of_all, of_agent = _Latest(), defaultdict[Place | None, _Latest](_Latest)
    holders: dict[int, Place | None] = {}
    for place in sorted(spans, key=lambda span: span.start_ns):
        while coming and coming[-1][1].call.start_ns <= place.start_ns:
            number, step = coming.pop()
            for latest in (of_all, of_agent[holders.get(number)]):
                latest.forget(number)
            holders[number] = step.call.place.holder
            for latest in (of_all, of_agent[holders[number]]):
                latest.add(number, step)
        found = dict.fromkeys([*of_agent[place.holder].steps(), *of_all.steps()])
        # With another service's clock, a call under the span can seem to come before it.
        yield place, [s for s in found if s.call.place.depth <= place.depth or place not in s.call.place.ancestors()]


class _Latest:
    """The latest step of each thread, by the thread's number."""

    def __init__(self) -> None:
        self._all: OrderedDict[int, Step] = OrderedDict()
        self._asking: OrderedDict[int, Step] = OrderedDict()

    def forget(self, number: int) -> None:
        self._all.pop(number, None)
        self._asking.pop(number, None)

    def add(self, number: int, step: Step) -> None:
        self._all[number] = step
        if step.tool_calls or _written(step):
            self._asking[number] = step

    def steps(self) -> list[Step]:
        """Newest first. One that calls no tool matters only as the very newest, whose reply may have been lost."""
        return [*islice(reversed(self._all.values()), 2), *islice(reversed(self._asking.values()), _MAX_THREADS)]


def _complete_results(step: Step) -> None:
    for index, call in enumerate(step.tool_calls):
        tools = [execution(place) for place in step.executions.get(index, [])]
        if index not in step.results:
            texts = [tool.result for tool in tools] + [tool.error.message for tool in tools if tool.error]
            if (text := next((text for text in texts if text is not None), None)) is None:
                continue
            step.results[index] = HistoryMessage(Message("tool", [Text(text)] if text else []))
        result = step.results[index]
        failed = bool(result.message.is_error) or any(tool.error for tool in tools)
        result.message = replace(result.message, tool_call_id=call.id or result.message.tool_call_id, is_error=failed)
        result.time_ns = tools[0].end_ns if tools else None
