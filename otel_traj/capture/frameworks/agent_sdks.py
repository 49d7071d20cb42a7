"""The entry points of OpenAI Agents, Pydantic AI and LlamaIndex."""

from typing import Any

from otel_traj.capture.frameworks.hooks import (
    CANCELLED,
    FINISHED,
    INTERRUPTED,
    STEP_LIMIT,
    Call,
    Hook,
    Note,
    Run,
    Tool,
    failed,
    hand_off,
    in_tool,
    is_a,
)
from otel_traj.capture.scope import End, scope_now


def _at_limit(error: object, stop_reason: str = "max_steps", kind: str = "") -> End:
    """A limit that the application sees as an exception."""
    return failed(error, kind)._replace(stop_reason=stop_reason)


def _openai_task(given: Any) -> str | None:
    """`given` is a text, a list of items, or the state of a paused run."""
    given = getattr(given, "_original_input", given)
    if not isinstance(given, str):
        given = next((item["content"] for item in reversed(given) if item.get("role") == "user"), "")
    return given if isinstance(given, str) else "".join(part.get("text", "") for part in given)


def _openai_stream_ending(call: Call, outcome: Any) -> End | None:
    """A stream's loop returns or is cancelled, and leaves the exception for its reader to raise."""
    stream = call["streamed_result"]
    if any(result.output.tripwire_triggered for result in stream.input_guardrail_results):
        return failed(None, "InputGuardrailTripwireTriggered")
    if stream._stored_exception is not None and not is_a(stream._stored_exception, "MaxTurnsExceeded"):
        return failed(stream._stored_exception)
    if outcome is None and stream.interruptions:
        return INTERRUPTED
    return CANCELLED if outcome is None and stream._cancel_mode != "none" and stream.final_output is None else None


def _openai_run(target: str, given: str, **endings: Any) -> Run:
    return Run(
        target,
        name=lambda call: call["starting_agent"].name,
        task=lambda call: _openai_task(call[given]),
        conversation=lambda call: (
            getattr(call["session"], "session_id", None)
            or call["conversation_id"]
            or getattr(call["run_config"], "group_id", None)
        ),
        # One runner serves all runs, and a guardrail may start another inside this one.
        agent=lambda call: call,
        sub_agent=True,
        **endings,
    )


_OPENAI_AGENTS: list[Hook] = [
    _openai_run(
        "agents.run:AgentRunner.run",
        "input",
        returned=lambda call, result: INTERRUPTED if result.interruptions else None,
        raised=lambda call, error: _at_limit(error) if is_a(error, "MaxTurnsExceeded") else None,
    ),
    _openai_run(
        "agents.run:start_streaming", "starting_input", returned=_openai_stream_ending, raised=_openai_stream_ending
    ),
    *(
        Note(target, called=lambda call: hand_off(call["bindings"].public_agent.name))
        for target in ("agents.run:run_single_turn", "agents.run_internal.run_loop:run_single_turn_streamed")
    ),
    # A handler for the limit gives an answer in place of the exception.
    *(
        Note(
            f"{module}:resolve_run_error_handler_result",
            when=lambda call: call["error_kind"] == "max_turns",
            returned=lambda call, answer: _at_limit(call["error"]) if answer is None else STEP_LIMIT,
        )
        for module in ("agents.run", "agents.run_internal.run_loop")
    ),
    Tool(
        "agents.run_internal.tool_execution:_invoke_function_tool_with_metadata",
        name=lambda call: call["function_tool"].name,
        arguments=lambda call: call["arguments"],
        call_id=lambda call: call["context"].tool_call_id,
        result=lambda call, result: result.output,
    ),
    Note(
        "agents.tool:maybe_invoke_function_tool_failure_error_function",
        when=in_tool,
        called=lambda call: failed(call["error"]),
    ),
    Note(
        "agents.tool:default_tool_timeout_error_message",
        when=in_tool,
        returned=lambda call, text: failed(text, "ToolTimeoutError"),
    ),
    Note(
        "agents.mcp.server:_MCPServerWithClientSession.call_tool",
        when=in_tool,
        returned=lambda call, result: failed(None) if result.model_dump(by_alias=True)["isError"] else None,
    ),
]


def _pydantic_task(call: Call) -> str | None:
    prompt = call.self.user_prompt_node.user_prompt
    return prompt if isinstance(prompt, str | None) else "".join(part for part in prompt if isinstance(part, str))


def _pydantic_error(call: Call, error: Any) -> End | None:
    if is_a(error, "RunCancelled"):
        return _at_limit(error, "timeout") if isinstance(error, TimeoutError) else CANCELLED
    is_of_steps = is_a(error, "UsageLimitExceeded") and ("request_limit" in str(error) or "calls_limit" in str(error))
    return _at_limit(error) if is_of_steps else None


def _pydantic_result(call: Call, run: Any) -> End | None:
    if run.result is None:
        # The application left its loop over the nodes, or its stream, before the end.
        return CANCELLED
    return INTERRUPTED if is_a(run.result.output, "DeferredToolRequests") else None


_PYDANTIC_AI: list[Hook] = [
    # Every way to run leads here. The public methods name an agent from their caller's frame, which a hook would hide.
    Run(
        "pydantic_ai.agent:_PreparedAgentRun.open",
        name=lambda call: None if call.self.agent_name == "agent" else call.self.agent_name,
        task=_pydantic_task,
        conversation=lambda call: call.self.state.conversation_id,
        user=lambda call: call.self.state.user_id,
        sub_agent=True,
        returned=_pydantic_result,
        raised=_pydantic_error,
    ),
    Tool(
        "pydantic_ai.tool_manager:ToolManager.execute_tool_call",
        name=lambda call: call["validated"].call.tool_name,
        arguments=lambda call: call["validated"].call.args,
        call_id=lambda call: call["validated"].call.tool_call_id,
        result=lambda call, result: result.return_value if is_a(result, "ToolReturn") else result,
        raised=lambda call, error: FINISHED if is_a(error, "ApprovalRequired", "CallDeferred") else None,
    ),
    Tool(
        "pydantic_ai._tool_execution:_ToolCallProcessor._run_output_tool_call",
        name=lambda call: call["call"].tool_name,
        arguments=lambda call: call["call"].args,
        call_id=lambda call: call["call"].tool_call_id,
        result=lambda call, result: result.final_result and result.final_result.output,
        returned=lambda call, result: None if result.final_result else failed(result.raise_exc),
    ),
]


def _llama_name(call: Call) -> str | None:
    if is_a(call.self, "AgentWorkflow"):
        name = call.self.root_agent
    else:
        name = call.self.name if is_a(call.self, "BaseWorkflowAgent") else type(call.self).__name__
    return _unless_default(name)


def _unless_default(name: str) -> str | None:
    return None if name == "Agent" else name


def _llama_task(call: Call) -> Any:
    message = call.kwargs.get("user_msg") or getattr(call["start_event"], "user_msg", None)
    return getattr(message, "content", message)


def _llama_error(call: Call, error: Any) -> End | None:
    if is_a(error, "WorkflowRuntimeError") and str(error).startswith("Max iterations"):
        return _at_limit(error)
    if is_a(error, "WorkflowTimeoutError"):
        return _at_limit(error, "timeout")
    return CANCELLED if is_a(error, "WorkflowCancelledByUser") else None


def _llama_stop(call: Call) -> End | None:
    """A reader of the stream may leave at its last event, so that the workflow's task is cancelled while it ends."""
    event, block = call["event"], scope_now().block
    if is_a(event, "WorkflowFailedEvent"):
        return _llama_error(call, event.exception) or failed(event.exception)
    if is_a(event, "WorkflowTimedOutEvent"):
        return _at_limit(None, "timeout", "WorkflowTimeoutError")
    return CANCELLED if is_a(event, "WorkflowCancelledEvent") else (block and block.noted) or FINISHED


def _llama_tool_error(call: Call, event: Any) -> End | None:
    output = event.tool_output
    return failed(output.exception or output.content) if output.is_error else None


_LLAMA_AGENTS = (
    "llama_index.core.agent.workflow.base_agent:BaseWorkflowAgent",
    "llama_index.core.agent.workflow.multi_agent_workflow:AgentWorkflow",
)
_LLAMAINDEX: list[Hook] = [
    # Agents are workflows too.
    Run(
        "workflows.workflow:Workflow.run",
        name=_llama_name,
        task=_llama_task,
        until=lambda call, handler: handler._result_task,
        raised=_llama_error,
    ),
    Note(
        "workflows.plugins.basic:InternalAsyncioAdapter.write_to_event_stream",
        when=lambda call: is_a(call["event"], "StopEvent"),
        called=_llama_stop,
    ),
    *(Note(f"{agent}._generate_early_stopping_response", called=lambda call: STEP_LIMIT) for agent in _LLAMA_AGENTS),
    Note(
        f"{_LLAMA_AGENTS[1]}.run_agent_step",
        called=lambda call: hand_off(_unless_default(call["ev"].current_agent_name)),
    ),
    *(
        Tool(
            f"{agent}.call_tool",
            name=lambda call: call["ev"].tool_name,
            arguments=lambda call: call["ev"].tool_kwargs,
            result=lambda call, event: event.tool_output.content,
            returned=_llama_tool_error,
            raised=lambda call, error: FINISHED if is_a(error, "WaitingForEvent") else None,
        )
        for agent in _LLAMA_AGENTS
    ),
]

HOOKS = [*_OPENAI_AGENTS, *_PYDANTIC_AI, *_LLAMAINDEX]
