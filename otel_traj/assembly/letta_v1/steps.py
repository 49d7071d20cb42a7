"""One step of a hosted run, from what each route says about it."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.assembly.letta_v1.facts import RunFacts, StepFacts, about, rank
from otel_traj.assembly.merging import first_known
from otel_traj.document import Message, Text, ToolCall
from otel_traj.observation import Hosted, ModelCall, Node, ToolExecution

# A server may shorten a call's id for the provider's sake. Below this length, a shared beginning proves nothing.
_SHORTENED_ID_CHARS = 20


@dataclass(eq=False)
class MergedStep:
    call: ModelCall
    tools: list[ToolExecution] = field(default_factory=list)
    # Until prompts are completed, `call.input` is the whole prompt if this is set, else what was new to the step.
    saw_prompt: bool = False
    aside: str | None = None


def merge_steps(run: RunFacts) -> list[MergedStep]:
    """In time order, on the clock of the most trusted source."""
    offsets = _clock_offsets(run)
    steps = [_merge(step, offsets) for step in run.steps if step.calls]
    return sorted(steps, key=lambda step: (step.call.start_ns, step.call.end_ns, step.call.span_id))


def keep_in_order(steps: list[MergedStep]) -> None:
    """Later stages order turns, and match tools, by time. Routes' clocks may be coarse, or disagree."""
    for earlier, later in pairwise(steps):
        if (behind := earlier.call.start_ns + 1 - later.call.start_ns) > 0:
            for node in (later.call, *later.tools):
                _shift(node, behind)
    for step in steps:
        for tool in step.tools:
            _shift(tool, max(0, step.call.start_ns - tool.start_ns))


def complete_prompts(steps: list[MergedStep], history: list[Message]) -> None:
    """Give each step its whole prompt: the one that was seen, else what the steps before it add up to."""
    full_ids: dict[str | None, str] = {}
    for step in steps:
        call = step.call
        if step.saw_prompt:
            call.input = history = [_with_full_ids(message, full_ids) for message in call.input or []]
        elif call.input is not None or call.output is not None or history:
            call.input = history = history + (call.input or [])
            call.input_is_partial = True
        if call.output:
            history = [*history, call.output, *results_of(step.tools)]
            for call_id in filter(None, (asked.id for asked in call.output.tool_calls)):
                full_ids |= {call_id[:size]: call_id for size in range(_SHORTENED_ID_CHARS, len(call_id))}
                full_ids.pop(call_id, None)


def results_of(tools: Iterable[ToolExecution]) -> Iterator[Message]:
    for tool in tools:
        if tool.result is not None:
            content = [Text(tool.result)] if tool.result else []
            yield Message("tool", [*content], tool_call_id=tool.call_id, is_error=True if tool.error else None)


def _with_full_ids(message: Message, full_ids: dict[str | None, str]) -> Message:
    if message.tool_call_id in full_ids:
        return replace(message, tool_call_id=full_ids[message.tool_call_id])
    if any(call.id in full_ids for call in message.tool_calls):
        return replace(message, tool_calls=[replace(c, id=full_ids.get(c.id, c.id)) for c in message.tool_calls])
    return message


def _shift(node: Node, by_ns: int) -> None:
    node.start_ns, node.end_ns = node.start_ns + by_ns, node.end_ns + by_ns


def _clock_offsets(run: RunFacts) -> dict[int, int]:
    """The offset of each source's clock, by rank. It is measured at the last step that a more trusted source saw."""
    offsets: dict[int, int] = {}
    for step in run.steps:
        for fact in step.calls:
            if rank(fact) != rank(step.calls[0]):
                offsets[rank(fact)] = step.calls[0].start_ns + offsets.get(rank(step.calls[0]), 0) - fact.start_ns
    return offsets


def _merge(step: StepFacts, offsets: dict[int, int]) -> MergedStep:
    best = [fact for fact in step.calls if rank(fact) == rank(step.calls[0])]
    requests = [fact for fact in best if about(fact).part == "request"]
    since = requests[-1].start_ns if requests else 0
    responses = [fact for fact in best if about(fact).part == "response" and fact.start_ns >= since]
    # Of one source's reports, such as a stream that broke off and its later reading, the last knows most.
    reports = [fact for fact in step.calls if about(fact).part not in ("request", "response")]
    reports.sort(key=lambda fact: (rank(fact), fact.cancelled, -fact.end_ns))
    sources = [*responses, *requests[-1:], *reports] or best
    timed = [*requests, *responses] or best
    call = ModelCall(
        trace_id=best[0].trace_id,
        span_id=best[0].span_id,
        start_ns=min(fact.start_ns for fact in timed),
        end_ns=max(fact.end_ns for fact in timed),
        hosted=Hosted(source=about(best[0]).source, step_id=step.id),
        settings=next((fact.settings for fact in sources if fact.settings), {}),
        gaps=sorted({gap for fact in best for gap in fact.gaps}),
    )
    first_known(call, sources)
    _shift(call, offsets.get(rank(best[0]), 0))
    prompt = requests[-1].input if requests else None
    said = [fact.input for fact in reports if fact.input is not None]
    call.input = prompt or next(filter(None, said), [] if said else None)
    _set_reply(call, responses, reports)
    call.restated |= bool(prompt) and requests[-1].restated
    _set_ending(call, sources)
    asked = call.output.tool_calls if call.output else []
    return MergedStep(call, list(_merge_tools(call, asked, step.tools, offsets)), bool(prompt), step.aside)


def _set_reply(call: ModelCall, responses: list[ModelCall], reports: list[ModelCall]) -> None:
    """The model's own words, if they were seen and hold the tool calls that the server went on with."""
    report = next((fact for fact in reports if fact.output), None)
    stored = report.output if report else None
    raw = next((fact for fact in responses if fact.output), None)
    call.output, call.altered = stored, bool(report and report.altered)
    # Another route's reply is in the plainer form, and does not say whether that is the model's own.
    call.restated = bool(report and (report.restated or about(report).source != "server"))
    if raw is None or raw.output is None:
        return
    kept = [asked.id for asked in stored.tool_calls] if stored else None
    calls = [asked for asked in raw.output.tool_calls if kept is None or asked.id in kept]
    if kept is None or len(calls) == len(kept):
        call.output, call.other_choices = replace(raw.output, tool_calls=calls), raw.other_choices
        call.altered, call.restated = len(calls) < len(raw.output.tool_calls), raw.restated


def _set_ending(call: ModelCall, sources: list[ModelCall]) -> None:
    """The most trusted source that tells how the step ended is believed."""
    ended = [fact for fact in sources if fact.output or fact.error or fact.cancelled]
    believed = [fact for fact in ended if rank(fact) == rank(ended[0])]
    errors = [fact.error for fact in believed if fact.error]
    call.error = max(errors, key=lambda error: error.message is not None, default=None)
    call.cancelled = bool(believed) and not call.error and all(fact.cancelled for fact in believed)
    if call.output and not call.output.tool_calls and call.stop_reason == "tool_calls":
        call.stop_reason = "end_turn"


def _merge_tools(
    call: ModelCall, asked: list[ToolCall], facts: list[ToolExecution], offsets: dict[int, int]
) -> Iterator[ToolExecution]:
    """One execution for each call that has a result or was seen running."""
    timings = [fact for fact in facts if fact.call_id is None and fact.result is None]
    for tool_call in asked:
        reports = [fact for fact in facts if fact.call_id == tool_call.id and fact.call_id]
        report = next((fact for fact in reports if fact.result is not None), next(iter(reports), None))
        timing = next((fact for fact in timings if _is_run_of(fact, tool_call)), None)
        if timing:
            timings.remove(timing)
        if (timed := timing or report) is None:
            continue
        tool = copy(report or timed)
        tool.call_id, tool.name, tool.inferred = tool_call.id, tool_call.function.name, timed.inferred
        tool.start_ns, tool.end_ns = timed.start_ns, timed.end_ns
        _shift(tool, offsets.get(rank(timed), 0))
        if tool.inferred:
            tool.start_ns = min(call.end_ns, tool.end_ns)
        yield tool


def _is_run_of(timing: ToolExecution, asked: ToolCall) -> bool:
    """The server takes some arguments out, and may add some of its own."""
    given, used = jsontext.parsed(asked.function.arguments), jsontext.parsed(timing.arguments)
    if timing.name not in (None, asked.function.name) or not isinstance(given, dict) or not isinstance(used, dict):
        return False
    shared = given.keys() & used.keys()
    return all(given[name] == used[name] for name in shared) and bool(shared or timing.name or not used)
