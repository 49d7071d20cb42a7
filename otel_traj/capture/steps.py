"""Puts each model call in its run, and infers the tools that ran between two calls."""

from otel_traj.capture import handover
from otel_traj.capture.inferred import InferredRun, open_runs
from otel_traj.capture.pending import Answers, Step, Waiting
from otel_traj.capture.recorder import Recorder
from otel_traj.capture.scope import Scope, caller_now, current_scope
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import text_attributes
from otel_traj.document import Failure
from otel_traj.document.fingerprints import Prompt
from otel_traj.providers import Reply, Request


def waiting_in(scope: Scope) -> Waiting:
    return open_runs.waiting if scope.waiting is None else scope.waiting


def begin_step(recorder: Recorder, scope: Scope, request: Request, start_ns: int, *, is_retry: bool) -> Step:
    run, prompt = None, Prompt(request.messages)
    if is_retry:
        run = open_runs.take_failed(caller_now()) if scope.run_id is None else None
    else:
        open_runs.end_failed(caller_now())
        if (answers := Answers(request, prompt)) and (answered := waiting_in(scope).take_answered(answers, scope.step)):
            run = answered.run
            _infer_tools(recorder, answered, answers, start_ns)
    if scope.run_id is None:
        run = run or InferredRun(recorder, scope, start_ns)
        run.failure = None
    step = Step(run.scope if run else scope._replace(step=None), run, prompt, request.conversation_id)
    current_scope.set(scope._replace(step=step))
    return step


def await_tools(step: Step, reply: Reply, replied_ns: int) -> None:
    """If the reply calls tools, the step waits for their results."""
    if step.calls or not any(choice.tool_calls for choice in reply.choices):
        return
    step.replied(reply, replied_ns)
    handover.patch()
    if step.run is None:
        waiting_in(step.scope).add(step)
    else:
        step.run.active_ns = replied_ns
        open_runs.await_results(step)


def await_poll(step: Step, queued_ns: int) -> None:
    """An inferred run stays open while its background response is being made."""
    step.catch_up = None
    if step.run is not None:
        step.run.active_ns = queued_ns
        open_runs.await_results(step)


def stop_awaiting_poll(step: Step) -> None:
    if step.run is not None and not open_runs.waiting.take(step):
        # The run was idle for so long that its span has ended.
        step.run = None


def end_step(step: Step, end_ns: int, failure: Failure | None, *, cancelled: bool, may_be_retried: bool) -> None:
    step.catch_up = step.prompt = None
    if (run := step.run) is None or step.calls:
        return
    run.active_ns, run.failure = end_ns, failure
    if failure is not None and may_be_retried:
        open_runs.await_retry(step.caller, run)
    else:
        run.end(cancelled=cancelled)


def _infer_tools(recorder: Recorder, step: Step, answers: Answers, end_ns: int) -> None:
    for call, result in answers.paired(step.calls):
        name = call.function.name
        if call not in step.unserved:
            continue
        step.unserved.remove(call)
        if name in step.served_names:
            step.served_names.remove(name)
            continue
        attributes = text_attributes(
            {
                names.OPERATION: "execute_tool",
                names.TOOL_NAME: name,
                names.TOOL_CALL_ID: call.id,
                names.TOOL_ARGUMENTS: call.function.arguments if recorder.content else None,
                names.TOOL_RESULT: result.text if recorder.content else None,
            }
        )
        attributes[names.TOOL_INFERRED] = True
        # The application's current span belongs to the next call, so it is no parent for this one.
        span = recorder.start(f"execute_tool {name}", attributes, step.scope, detached=True, start_ns=step.replied_ns)
        recorder.end(span, Failure("tool_error", None) if result.is_error else None, end_ns=end_ns)
