"""The entry points of DSPy, AutoGen, Strands and Google ADK."""

import re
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
    is_a,
)
from otel_traj.capture.scope import End, scope_now
from otel_traj.jsontext import as_text

_TOKEN_LIMIT = End(stop_reason="max_tokens")
_TIME_LIMIT = End(stop_reason="timeout")


def _own_name(call: Call) -> Any:
    return call.self.name


# DSPy

_DSPY_OPTIONS = ("config", "demos", "history", "lm", "max_iters", "signature")


def _dspy_is_agent(call: Call) -> bool:
    """Within an agent, a module that is only a prompt is one of its steps."""
    block = scope_now().block
    return not (block and block.hooked and type(call.self).__name__ in ("Predict", "ChainOfThought"))


def _dspy_name(call: Call) -> str:
    """One of DSPy's own modules goes by its signature, if the user wrote that as a class."""
    kind, signature = type(call.self), vars(call.self).get("signature")
    if kind.__module__.startswith("dspy.") and isinstance(signature, type) and signature.__name__ != "StringSignature":
        return signature.__name__
    return kind.__name__


def _dspy_task(call: Call) -> str:
    """The one input, or a line for each. Images, histories and other objects are left to the messages."""
    given = [("", value) for value in call.args[1:]]
    given += [(f"{name}: ", value) for name, value in call.kwargs.items() if name not in _DSPY_OPTIONS]
    inputs = [(label, as_text(value)) for label, value in given if _is_plain(value)]
    return inputs[0][1] if len(inputs) == 1 else "\n".join(label + text for label, text in inputs)


def _is_plain(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
    return all(isinstance(item, str | int | float) for item in items)


def _dspy_forced_end(call: Call) -> End | None:
    return STEP_LIMIT if call["break_reason"] == "max_iters" else None


_DSPY: list[Hook] = [
    *(
        Run(f"dspy.primitives.module:Module.{method}", when=_dspy_is_agent, name=_dspy_name, task=_dspy_task)
        for method in ("__call__", "acall")
    ),
    *(
        Tool(f"dspy.adapters.types.tool:Tool.{method}", name=_own_name, arguments=lambda call: call.kwargs)
        for method in ("__call__", "acall")
    ),
    *(
        Note(f"dspy.predict.react:ReAct.{method}", called=_dspy_forced_end)
        for method in ("_forced_submit", "_aforced_submit")
    ),
]


# AutoGen

# A team says why it stopped only in words. Conditions that are met together are joined by commas.
_AUTOGEN_STOPS = {
    r"Maximum number of (messages|turns) \d+ reached(, current message count: \d+)?|Max rounds reached": STEP_LIMIT,
    r"Token usage limit reached(, \w+ token count: \d+)+": _TOKEN_LIMIT,
    r"Timeout of \S+ seconds reached": _TIME_LIMIT,
    r"External termination requested": CANCELLED,
}


def _autogen_task(call: Call) -> Any:
    task = call["task"] or call["messages"]
    last = task[-1] if isinstance(task, list | tuple) and task else task
    if not hasattr(last, "to_text"):
        return last if isinstance(last, str) else None
    if isinstance(getattr(last, "content", None), list):
        return "\n".join(part for part in last.content if isinstance(part, str))
    return last.to_text()


def _autogen_team_end(call: Call, item: Any) -> End | None:
    if not is_a(item, "TaskResult"):
        return CANCELLED
    reason = item.stop_reason or ""
    if re.sub("|".join(_AUTOGEN_STOPS), "", reason).strip(",. "):
        return FINISHED
    return next((end for pattern, end in _AUTOGEN_STOPS.items() if re.search(pattern, reason)), FINISHED)


def _autogen_agent_end(call: Call, item: Any) -> End | None:
    if not is_a(item, "Response", "TaskResult"):
        return None
    last = item.chat_message if is_a(item, "Response") else item.messages[-1]
    # With the default of one round of tools, their results are meant to be the answer.
    may_loop = getattr(call.self, "_max_tool_iterations", 1) > 1
    return STEP_LIMIT if may_loop and is_a(last, "ToolCallSummaryMessage") else FINISHED


_AUTOGEN: list[Hook] = [
    *(
        Run(
            f"autogen_agentchat.agents:{method}",
            name=_own_name,
            task=_autogen_task,
            yielded=_autogen_agent_end,
            returned=_autogen_agent_end,
        )
        for method in (
            "BaseChatAgent.run",
            "BaseChatAgent.run_stream",
            "AssistantAgent.on_messages",
            "AssistantAgent.on_messages_stream",
        )
    ),
    Run(
        "autogen_agentchat.teams:BaseGroupChat.run_stream",
        name=_own_name,
        task=_autogen_task,
        yielded=_autogen_team_end,
    ),
    Run(
        "autogen_agentchat.teams._group_chat._selector_group_chat:SelectorGroupChatManager.select_speaker",
        name=lambda call: "selector",
        sub_agent=True,
    ),
    # A member's turn, whatever its class.
    Run(
        "autogen_agentchat.teams._group_chat._chat_agent_container:ChatAgentContainer.handle_request",
        name=lambda call: call.self._agent.name,
        agent=lambda call: call.self._agent,
    ),
    Tool(
        "autogen_agentchat.agents:AssistantAgent._execute_tool_call",
        name=lambda call: call["tool_call"].name,
        arguments=lambda call: call["tool_call"].arguments,
        call_id=lambda call: call["tool_call"].id,
        result=lambda call, pair: pair[1].content,
        returned=lambda call, pair: failed(pair[1].content) if pair[1].is_error else None,
    ),
]


# Strands

_STRANDS_STOPS = {
    "cancelled": CANCELLED,
    "interrupt": INTERRUPTED,
    "checkpoint": INTERRUPTED,
    "limit_turns": STEP_LIMIT,
    "limit_structured_output_attempts": STEP_LIMIT,
    "limit_output_tokens": _TOKEN_LIMIT,
    "limit_total_tokens": _TOKEN_LIMIT,
}


def _strands_name(call: Call) -> Any:
    return None if call.self.name == "Strands Agents" else call.self.name


def _strands_group_name(call: Call) -> Any:
    return type(call.self).__name__ if call.self.id in ("default_swarm", "default_graph") else call.self.id


def _strands_task(call: Call) -> str | None:
    """From a text, content blocks or messages."""
    given = call["prompt"] or call["task"]
    if not isinstance(given, list):
        return given if isinstance(given, str) else None
    said = [message["content"] for message in given if message.get("role") == "user"]
    return "\n".join(block["text"] for block in (said[-1] if said else given) if "text" in block)


def _strands_session(call: Call) -> Any:
    manager = getattr(call.self, "_session_manager", None) or getattr(call.self, "session_manager", None)
    return getattr(manager, "session_id", None)


def _strands_agent_end(call: Call, event: Any) -> End | None:
    reason = getattr(event.get("result"), "stop_reason", None)
    return _STRANDS_STOPS.get(reason, FINISHED) if reason else None


def _strands_group_end(call: Call, event: Any) -> End | None:
    if event.get("type") != "multiagent_result":
        return CANCELLED
    result = event["result"]
    if result.status.value != "failed":
        return INTERRUPTED if result.status.value == "interrupted" else FINISHED
    errors = [node.result for node in result.results.values() if isinstance(node.result, Exception)]
    if errors:
        return failed(errors[-1])
    group = call.self
    steps = len(getattr(result, "node_history", None) or getattr(result, "execution_order", ()))
    limits = (getattr(group, name, None) for name in ("max_handoffs", "max_iterations", "max_node_executions"))
    if any(limit is not None and steps >= limit for limit in limits):
        return STEP_LIMIT
    if group.execution_timeout is not None and result.execution_time >= group.execution_timeout * 1000:
        return _TIME_LIMIT
    return failed(None, "failed")


def _strands_tool_text(call: Call, event: Any) -> str | None:
    if not (result := event and event.get("tool_result")):
        return None
    blocks = [block for block in result.get("content", ()) if "text" in block or "json" in block]
    return "\n".join(as_text(block.get("text", block.get("json"))) for block in blocks)


def _strands_tool_end(call: Call, event: Any) -> End | None:
    if not (result := event.get("tool_result")):
        return None
    return failed(event.exception or _strands_tool_text(call, event)) if result.get("status") == "error" else FINISHED


_STRANDS: list[Hook] = [
    Run(
        "strands.agent.agent:Agent.stream_async",
        name=_strands_name,
        task=_strands_task,
        conversation=_strands_session,
        yielded=_strands_agent_end,
    ),
    Run(
        "strands.agent.agent:Agent.structured_output_async",
        name=_strands_name,
        task=_strands_task,
        conversation=_strands_session,
    ),
    *(
        Run(
            f"strands.multiagent.{group}.stream_async",
            name=_strands_group_name,
            task=_strands_task,
            conversation=_strands_session,
            yielded=_strands_group_end,
        )
        for group in ("swarm:Swarm", "graph:Graph")
    ),
    Tool(
        "strands.tools.executors._executor:ToolExecutor._stream",
        name=lambda call: call["tool_use"]["name"],
        arguments=lambda call: call["tool_use"].get("input"),
        call_id=lambda call: call["tool_use"].get("toolUseId"),
        result=_strands_tool_text,
        yielded=_strands_tool_end,
    ),
]


# Google ADK


def _adk_task(call: Call) -> str | None:
    message = call["new_message"]
    return "\n".join(part.text for part in message.parts or () if part.text) if message else None


def _adk_session(call: Call) -> Any:
    """An agent that serves as a tool gets a session that is thrown away."""
    block = scope_now().block
    return None if block and block.tool_name else call["session_id"]


def _adk_end(call: Call, event: Any) -> End:
    code = getattr(event, "error_code", None)
    if code:
        code = getattr(code, "name", code)
        return {"INVOCATION_ABORTED": CANCELLED, "MAX_TOKENS": _TOKEN_LIMIT}.get(code) or failed(
            event.error_message, code
        )
    waits = event and (event.long_running_tool_ids or event.actions.requested_tool_confirmations)
    return INTERRUPTED if waits else FINISHED


def _adk_progress(call: Call, event: Any) -> End:
    """Programs often stop reading at the final response. To stop at any other event cancels the run."""
    return _adk_end(call, event) if event.is_final_response() else CANCELLED


def _adk_limit(call: Call, error: BaseException) -> End | None:
    return STEP_LIMIT if is_a(error, "LlmCallsLimitExceededError") else None


def _adk_tool_result(call: Call, result: Any) -> Any:
    """A long-running tool that returns nothing gives its result later."""
    if call["tool"].is_long_running and not result:
        return None
    return result if isinstance(result, dict) else {"result": result}


def _adk_call_id(given: str | None) -> str | None:
    """ADK makes up an id where the model gave none, and never sends it."""
    return None if given is None or given.startswith("adk-") else given


_ADK: list[Hook] = [
    *(
        Run(
            f"google.adk.runners:Runner.{method}",
            name=lambda call: call.self.agent.name,
            task=_adk_task,
            conversation=_adk_session,
            user=lambda call: call["user_id"],
            yielded=_adk_progress,
            returned=_adk_end,
            raised=_adk_limit,
        )
        for method in ("run", "run_async")
    ),
    # A transfer closes the agent's generator, so no event is too early for its end.
    Run("google.adk.agents.base_agent:BaseAgent.run_async", name=_own_name, yielded=_adk_end, raised=_adk_limit),
    Tool(
        "google.adk.flows.llm_flows.tools._caller:_call_tool_async",
        name=lambda call: call["tool"].name,
        arguments=lambda call: call["args"],
        call_id=lambda call: _adk_call_id(call["tool_context"].function_call_id),
        result=_adk_tool_result,
    ),
    # A call to a sub-agent with mode="task".
    Tool(
        "google.adk.workflow._llm_agent_wrapper:_dispatch_task_fc",
        name=lambda call: call["fc"].name,
        arguments=lambda call: call["fc"].args,
        call_id=lambda call: _adk_call_id(call["fc"].id),
    ),
]

HOOKS: list[Hook] = [*_DSPY, *_AUTOGEN, *_STRANDS, *_ADK]
