"""A run's calls as the document's turns."""

from bisect import bisect_left
from collections.abc import Iterator

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from otel_traj.assembly.calls import fold_retries
from otel_traj.assembly.history import HistoryMessage, Step, align
from otel_traj.assembly.merging import CONTENT_GAPS
from otel_traj.assembly.replays import same_arguments
from otel_traj.assembly.runs import RunParts
from otel_traj.assembly.threads import Thread, find_threads
from otel_traj.assembly.tools import Ask, execution, match_executions
from otel_traj.assembly.tree import Place
from otel_traj.document import Fidelity, Media, Message, Returned, ToolDefinition, ToolRun, Turn, format_time
from otel_traj.document.outcome import gaps_in
from otel_traj.jsontext import as_text, dumps_sorted, parsed
from otel_traj.observation import ToolExecution
from otel_traj.redaction import holds_mark


def build_turns(run: RunParts) -> tuple[list[Turn], list[ToolDefinition], set[str]]:
    """The turns in time order, every tool that was offered, and the gaps that showed."""
    threads = {thread: align(thread.calls) for thread in find_threads(fold_retries(run.calls))}
    asks = match_executions(list(threads.values()), run.places)
    steps = sorted((step for thread in threads.values() for step in thread), key=lambda step: step.call.order)
    for number, entry in enumerate((entry for step in steps for entry in step.new + step.added), 1):
        entry.id = f"message-{number}"
    turns: dict[Step, Turn] = {}
    # A span with no call id goes by its own id where a sub-agent has to name it.
    delegating = {thread.tool for thread in threads}
    call_ids: dict[Place | None, str | None] = {
        place: execution(place).call_id or (place.node.span_id if place in delegating else None)
        for step in steps
        for place in step.loose_executions
    }
    sub_threads = 0
    for thread, its_steps in threads.items():
        sub_threads += not thread.is_main
        parent_call_id = call_ids.get(thread.tool) or _parent_tool_call_id(thread, threads, asks)
        for step, turn in _thread_turns(its_steps):
            turn.thread = "main" if thread.is_main else f"sub-{sub_threads}"
            turn.parent_tool_call_id = parent_call_id
            turn.tool_runs += [_loose_tool_run(place, call_ids[place]) for place in step.loose_executions]
            turns[step] = turn
    _keep_unasked(run.places, steps, turns, {*asks, *call_ids})
    tools = _index_tools(steps, turns)
    # Without these cycles a run's memory is free at once. Left to the garbage collector, it costs a tenth of ingest.
    for step in steps:
        if step.reply:
            step.reply.step = None
    in_order = [turns[step] for step in steps]
    return (
        in_order,
        tools,
        {*(gap for step in steps for gap in _gaps(step)), *gaps_in(in_order, tools)},
    )


def _thread_turns(steps: list[Step]) -> Iterator[tuple[Step, Turn]]:
    history: list[HistoryMessage] = []
    elided = False
    any_altered = _is_altered([entry for step in steps for entry in step.new + step.added])
    for step in steps:
        turn, facts = _turn(step), step.call.facts
        history += step.new
        prompt = step.prompt
        differs = prompt is not None and prompt != history
        if prompt is not None and differs and not facts.input_is_lossy:
            history, elided = prompt, _is_altered(prompt)
            turn.history_rewritten, turn.prompt_message_ids = True, [entry.id for entry in history]
        elided = elided or (any_altered and _is_altered(step.new + step.added[:1]))
        fidelity: Fidelity = "exact" if CONTENT_GAPS.isdisjoint(facts.gaps) else "reconstructed"
        if facts.altered or facts.restated or elided:
            fidelity = "altered"
        if prompt is None or step.pieced_together or step.lacks_earlier_history or (differs and facts.input_is_lossy):
            fidelity = "reconstructed"
        turn.fidelity = fidelity
        if facts.previous_response_id and step is steps[0]:
            turn.previous_response_id = facts.previous_response_id
        history += step.added
        elided = elided or (any_altered and _is_altered(step.added))
        yield step, turn


def _is_altered(entries: list[HistoryMessage]) -> bool:
    """By redaction, or by leaving media out. Every later prompt that holds these is altered too."""
    return holds_mark([[entry.message for entry in entries]]) or _has_elided_media(entries)


def _has_elided_media(entries: list[HistoryMessage]) -> bool:
    return any(type(part) is Media and part.is_elided for entry in entries for part in entry.message.content)


def _turn(step: Step) -> Turn:
    call, facts = step.call, step.call.facts
    return Turn(
        step_id=(facts.hosted and facts.hosted.step_id) or facts.span_id,
        model=facts.response_model or facts.request_model,
        request_model=facts.request_model,
        provider=facts.provider,
        response_id=facts.response_id,
        start_time=format_time(facts.start_ns),
        end_time=format_time(facts.end_ns),
        duration_ns=facts.end_ns - facts.start_ns,
        input_tokens=facts.input_tokens,
        output_tokens=facts.output_tokens,
        cache_read_tokens=facts.cache_read_tokens,
        cache_write_tokens=facts.cache_write_tokens,
        reasoning_tokens=facts.reasoning_tokens,
        stop_reason=_stop_reason(step),
        agent=next((place.agent_name for place in call.places if place.agent_name), None),
        error=facts.error,
        attempts=call.attempts,
        settings=facts.settings,
        messages=[_message(entry) for entry in step.new + step.added],
        tool_runs=_tool_runs(step),
        replayed_without={entry.id: list(parts) for entry, parts in step.replayed_without.items()} or UNSET,
        other_choices=facts.other_choices or UNSET,
        prompt_token_ids=facts.prompt_token_ids or UNSET,
        completion_token_ids=facts.completion_token_ids or UNSET,
        logprobs=facts.logprobs or UNSET,
        billing=facts.billing or UNSET,
        replayed=facts.replayed or UNSET,
        reply_outline=facts.reply_outline or UNSET,
    )


def _stop_reason(step: Step) -> str | None:
    facts = step.call.facts
    if facts.error or facts.cancelled:
        return "error" if facts.error else "cancelled"
    # Several providers report a plain stop for a reply that calls tools.
    return "tool_calls" if step.tool_calls and facts.stop_reason in (None, "end_turn") else facts.stop_reason


def _message(entry: HistoryMessage) -> Message:
    message = entry.message
    return replace(
        message,
        is_error=bool(message.is_error) if message.role == "tool" else None,
        context=entry.context,
        message_id=entry.id,
        timestamp=None if entry.time_ns is None else format_time(entry.time_ns),
    )


def _tool_runs(step: Step) -> list[ToolRun]:
    runs = []
    for index, places in sorted(step.executions.items()):
        call = step.tool_calls[index]
        runs.append(run := _tool_run(places[0], call.id, call.function.name))
        if functions := [place for place in places if execution(place).result_type]:
            shown = step.results[index].message.text if index in step.results else None
            # If the program tried again, the last try counts.
            run.returned = _returned(max(functions, key=lambda p: p.end_ns), call.function.arguments, shown)
    return runs


def _returned(place: Place, asked_with: str | None, shown: str | None) -> Returned | UnsetType:
    """A program may change the model's arguments, and word the function's value in its own way."""
    tool = execution(place)
    if not tool.result_type:
        return UNSET
    text = (tool.error.message or "") if tool.error else tool.result
    is_shown = text == shown or (tool.result_type != "str" and not tool.error and text == as_text(parsed(shown)))
    is_as_asked = same_arguments(tool.arguments or "", asked_with or "")
    return Returned(
        type=tool.result_type,
        raised=tool.error is not None,
        text=None if is_shown else text,
        arguments=None if is_as_asked else tool.arguments,
    )


def _loose_tool_run(place: Place, call_id: str | None) -> ToolRun:
    """No message may be made up for it, so it keeps its own arguments, result and error."""
    tool = execution(place)
    return replace(
        _tool_run(place, call_id, tool.name or ""),
        arguments=UNSET if tool.arguments is None else tool.arguments,
        result=UNSET if tool.result is None else tool.result,
        error=tool.error or UNSET,
        returned=_returned(place, tool.arguments, tool.error.message if tool.error else tool.result),
    )


def _keep_unasked(places: list[Place], steps: list[Step], turns: dict[Step, Turn], placed: set[Place | None]) -> None:
    """The program's own calls of a `@tool`, such as a search before the first prompt. Only a replay needs them."""
    functions = [p for p in places if type(p.node) is ToolExecution and p.node.result_type and p not in placed]
    for place in sorted(functions, key=lambda p: (p.start_ns, p.node.span_id)):
        if not (place.holder and isinstance(place.holder.node, ToolExecution)):
            following = bisect_left(steps, place.start_ns, key=lambda step: step.call.start_ns)
            turn = turns[steps[min(following, len(steps) - 1)]]
            turn.unasked_tool_runs = turn.unasked_tool_runs or []
            turn.unasked_tool_runs.append(_loose_tool_run(place, execution(place).call_id))


def _tool_run(place: Place, call_id: str | None, name: str) -> ToolRun:
    tool = execution(place)
    return ToolRun(
        tool_call_id=call_id,
        name=name,
        start_time=format_time(tool.start_ns),
        duration_ns=tool.end_ns - tool.start_ns,
        inferred=tool.inferred,
    )


def _parent_tool_call_id(thread: Thread, threads: dict[Thread, list[Step]], asks: dict[Place, Ask]) -> str | None:
    if thread.tool:
        step, index = asks.get(thread.tool, (None, 0))
        return step.tool_calls[index].id if step else execution(thread.tool).call_id
    callers = threads[thread.parent] if thread.parent else []
    if not (before := bisect_left(callers, thread.calls[0].order, key=lambda step: step.call.order)):
        return None
    step, last = callers[before - 1], threads[thread][-1]
    if len(step.tool_calls) == 1 and not thread.guessed:
        return step.tool_calls[0].id
    # With no tool span to go by, the call is the one whose result holds the thread's answer.
    answer = last.reply.message.text.strip() if last.reply else ""
    indexes = [index for index, result in step.results.items() if answer and answer in result.message.text]
    return step.tool_calls[indexes[0]].id if len(indexes) == 1 else None


def _index_tools(steps: list[Step], turns: dict[Step, Turn]) -> list[ToolDefinition]:
    """Each definition is stored once. A turn that was not offered them all says which it was."""
    tools: list[ToolDefinition] = []
    index_of: dict[bytes, int] = {}
    offered: dict[Step, list[int]] = {}
    last: list[ToolDefinition] = []
    indexes: list[int] = []
    for step in steps:
        facts = step.call.facts
        if facts.tools is not None or facts.input is not None:
            if (given := facts.tools or []) != last:
                last, indexes = given, []
                for tool in given:
                    indexes.append(index_of.setdefault(dumps_sorted(tool), len(tools)))
                    if indexes[-1] == len(tools):
                        tools.append(tool)
            offered[step] = indexes
    everything = list(range(len(tools)))
    for step, indexes in offered.items():
        if indexes != everything:
            turns[step].tool_indexes = indexes
    return tools


def _gaps(step: Step) -> Iterator[str]:
    facts = step.call.facts
    answered = not facts.error and not facts.cancelled
    yield from facts.gaps
    if step.shown is None and step.reply is None and answered:
        yield "no_content"
    elif step.shown is None:
        yield "no_input"
    elif step.reply is None and answered:
        yield "no_output"
    if step.lacks_earlier_history:
        yield "no_earlier_history"
    if facts.altered:
        yield "altered_content"
