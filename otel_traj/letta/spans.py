"""A Letta run as GenAI spans: the run's, one for each step, and one for each tool result."""

from otel_traj import jsontext
from otel_traj.capture import limits
from otel_traj.dialects import genai_writer, names
from otel_traj.dialects.genai_writer import text_attributes
from otel_traj.dialects.letta import conventions
from otel_traj.dialects.letta.spans import (
    TICK_NS,
    PlannedSpan,
    chat_attributes,
    run_attributes,
    tool_attributes,
    tool_failure,
)
from otel_traj.document import Failure
from otel_traj.letta.records import LettaRun, LettaStep, ToolReturn
from otel_traj.providers import Reply


def plan(run: LettaRun, source: str, *, content: bool) -> tuple[PlannedSpan, list[PlannedSpan]]:
    """The run's span, and its children."""
    planner = _Planner(run, source, content)
    children = planner.children()
    return planner.root(), children


class _Planner:
    def __init__(self, run: LettaRun, source: str, content: bool) -> None:
        self._run, self._content = run, content
        self._hosted = text_attributes({names.HOSTED_RUN_ID: run.id, names.HOSTED_SOURCE: source}) if run.id else {}
        self._now_ns = run.start_ns
        self._calls = {(step.id, call.id): call for step in run.steps if step.reply for call in step.reply.tool_calls}
        self._results: dict[str | None, list[ToolReturn]] = {}
        for result in run.results:
            self._results.setdefault(result.step_id, []).append(result)

    def root(self) -> PlannedSpan:
        run = self._run
        attributes = self._hosted | run_attributes(run.agent_id, run.stop_reason)
        attributes |= text_attributes({names.AGENT_NAME: run.agent_name, names.CONVERSATION_ID: run.conversation_id})
        for name, items in (
            (names.HOSTED_RESUMES, run.resumes if run.id else []),
            (names.HOSTED_STARTED_RUNS, [each for each in run.started_runs if each != run.id]),
            (names.GAPS, ["unknown_message"] if run.unknown_types else []),
        ):
            if items:
                attributes[name] = [jsontext.valid_text(item) for item in items]
        end_ns = max(run.end_ns, self._now_ns)
        return PlannedSpan("run", attributes, run.start_ns, end_ns, self._failure(), run.is_cancelled)

    def children(self) -> list[PlannedSpan]:
        run = self._run
        steps = run.steps
        if not steps and run.ending in ("failed", "cancelled", None):
            # A step is made up, since only a step's span can hold the request.
            steps = [LettaStep(None, run.unanswered, failure=self._failure(), cancelled=run.is_cancelled)]
        planned: list[PlannedSpan] = []
        # After a pause, the first results belong to a step of the run before.
        own = {step.id for step in steps}
        for step_id in [each for each in self._results if each not in own]:
            planned += self._tools(self._results.pop(step_id), None)
        for step in steps:
            start_ns = self._now_ns
            results = self._results.pop(step.id, [])
            is_open = step is steps[-1] and step.reply is not None and not results and step.usage.input_tokens is None
            cut_short = is_open and run.ending is None
            planned.append(self._chat(step, cancelled=step.cancelled or cut_short))
            planned += self._tools(results, step.tools_ns)
            if step.total_ns is not None:
                self._advance(start_ns + step.total_ns)
        return planned

    def _failure(self) -> Failure | None:
        run = self._run
        if run.ending != "failed":
            return None
        of_last_step = run.steps[-1].failure if run.steps else None
        return run.failure or of_last_step or Failure(run.stop_reason or "error", None)

    def _advance(self, to_ns: int | None) -> int:
        """Letta dates messages to the second and by its own clock, so each time is kept in order and in the run."""
        self._now_ns = max(min(to_ns or self._run.end_ns, self._run.end_ns), self._now_ns + TICK_NS)
        return self._now_ns

    def _chat(self, step: LettaStep, *, cancelled: bool) -> PlannedSpan:
        attributes = self._hosted | chat_attributes(step.provider, step.model)
        attributes |= text_attributes({names.HOSTED_STEP_ID: step.id})
        if self._content:
            attributes[names.INPUT_MESSAGES] = genai_writer.input_messages(step.input)
        reply = Reply(usage=step.usage)
        if step.reply is not None:
            reply.choices = [conventions.assistant_message(step.reply)]
            if not (cancelled or step.failure):
                reply.finish_reasons = ["tool_calls" if reply.choices[0].tool_calls else "stop"]
        replied = genai_writer.reply_attributes(reply, content=self._content)
        limits.CallLimit(attributes).fit_reply(replied)
        start_ns = self._now_ns
        took_ns = step.model_ns or (step.total_ns if step.reply is None else None)
        end_ns = self._advance(step.replied_ns if took_ns is None else start_ns + took_ns)
        attributes |= replied
        return PlannedSpan(f"step {step.id}", attributes, start_ns, end_ns, step.failure, cancelled)

    def _tools(self, results: list[ToolReturn], took_ns: int | None) -> list[PlannedSpan]:
        if not results:
            return []
        start_ns = self._now_ns
        end_ns = self._advance(start_ns + took_ns if took_ns else results[-1].at_ns or start_ns)
        return [self._tool(result, index, start_ns, end_ns) for index, result in enumerate(results)]

    def _tool(self, result: ToolReturn, index: int, start_ns: int, end_ns: int) -> PlannedSpan:
        call = self._calls.get(result.key)
        name = call.function.name if call else result.name
        attributes = self._hosted | tool_attributes(name, result.call_id, result.text if self._content else None)
        arguments = call.function.arguments if call and self._content else None
        attributes |= text_attributes({names.HOSTED_STEP_ID: result.step_id, names.TOOL_ARGUMENTS: arguments})
        limits.fit(attributes, 2 * limits.TOOL_TEXT_LIMIT_BYTES)
        key = f"tool {result.step_id} {result.call_id or index}"
        return PlannedSpan(key, attributes, start_ns, end_ns, tool_failure(result.failed))
