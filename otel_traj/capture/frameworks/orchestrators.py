"""The entry points of CrewAI, LangGraph and smolagents."""

import sys
from collections.abc import Mapping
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
    in_tool,
    is_a,
)
from otel_traj.capture.runs.explicit import give_task
from otel_traj.capture.scope import End

# The keys under which a workflow's input usually holds the request.
_REQUEST_KEYS = ("task", "input", "question", "query", "request", "prompt", "user_message", "message")


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _last_user_text(messages: Any) -> str | None:
    """Of a text, a message or a list of messages. A message is an object, a dict or a pair of role and content."""
    for message in reversed(messages if isinstance(messages, list) else [messages]):
        if isinstance(message, str):
            return message
        if isinstance(message, tuple):
            role, content = message[0], message[-1]
        else:
            role, content = _field(message, "role") or _field(message, "type"), _field(message, "content")
        if role in ("user", "human"):
            parts = content if isinstance(content, list) else [content]
            return "\n".join(
                text for part in parts if (text := part if isinstance(part, str) else _field(part, "text"))
            )
    return None


def _request_in(given: Any) -> str | None:
    """A workflow's input as a task. Nothing is guessed from other fields, which may be settings or keys."""
    if isinstance(given, str | list):
        return _last_user_text(given)
    if text := _last_user_text(_field(given, "messages")):
        return text
    return next((value for key in _REQUEST_KEYS if isinstance(value := _field(given, key), str)), None)


def _crewai() -> list[Hook]:
    def crew_name(call: Call) -> Any:
        return None if call.self.name == "crew" else call.self.name

    def is_not_streaming(call: Call) -> bool:
        """A streaming kickoff calls itself again, with `stream` off, once its output is read."""
        return not call.self.stream

    def is_users_flow(call: Call) -> bool:
        """CrewAI's own agent loop and memory are flows too."""
        return is_not_streaming(call) and not type(call.self).__module__.startswith(
            ("crewai.agents.", "crewai.memory.")
        )

    def flow(method: str) -> Run:
        return Run(
            f"crewai.flow.runtime:Flow.{method}",
            when=is_users_flow,
            name=lambda call: call.self.name or type(call.self).__name__,
            task=lambda call: _request_in(call["inputs"]),
            returned=lambda call, result: INTERRUPTED if is_a(result, "HumanFeedbackPending") else None,
        )

    def agent(target: str) -> Run:
        return Run(
            target,
            name=lambda call: call.self.role.strip(),
            task=lambda call: call["task"].description if call["task"] else _last_user_text(call["messages"]),
        )

    def asked(call: Call) -> Any:
        return sys.modules["crewai.utilities.agent_utils"].extract_tool_call_info(call["tool_call"]) or (None,) * 3

    def failure(found: Any) -> End | None:
        return found and failed(found.message)

    def native_tool(target: str) -> Tool:
        return Tool(
            target,
            call_id=lambda call: asked(call)[0],
            name=lambda call: asked(call)[1],
            arguments=lambda call: asked(call)[2],
            result=lambda call, result: _field(result, "result"),
            returned=lambda call, result: failure(_field(result, "tool_failure")),
        )

    def text_tool(method: str) -> Tool:
        return Tool(
            f"crewai.tools.tool_usage:ToolUsage.{method}",
            name=lambda call: getattr(call["calling"], "tool_name", None),
            arguments=lambda call: call["calling"].arguments,
            returned=lambda call, result: failure(call.self.last_failure),
        )

    def all_of(tasks: Any) -> str:
        return "\n\n".join(task.description for task in tasks)

    def delegation_failure(call: Call, answer: Any) -> End | None:
        signs = ("\nError executing tool. coworker", "Error executing task with agent")
        return failed(answer.strip()) if isinstance(answer, str) and answer.startswith(signs) else None

    return [
        *(
            Run(f"crewai.crew:Crew.{method}", when=is_not_streaming, name=crew_name)
            for method in ("kickoff", "akickoff")
        ),
        Run("crewai.crew:Crew.replay", name=crew_name),
        # By now the inputs have been filled in.
        *(
            Note(f"crewai.crew:Crew.{method}", called=lambda call: give_task(all_of(call["tasks"])))
            for method in ("_execute_tasks", "_aexecute_tasks")
        ),
        *map(flow, ("kickoff_async", "resume_async")),
        *(agent(f"crewai.agent.core:Agent.{m}") for m in ("execute_task", "aexecute_task", "kickoff", "kickoff_async")),
        agent("crewai.lite_agent:LiteAgent.kickoff"),
        Run(
            "crewai.utilities.planning_handler:CrewPlanner._handle_crew_planning",
            name=lambda call: "planner",
            task=lambda call: all_of(call.self.tasks),
            sub_agent=True,
        ),
        *(
            Run(f"crewai.memory.unified_memory:Memory.{method}", name=lambda call: "memory", sub_agent=True)
            for method in ("recall", "extract_memories", "_encode_batch")
        ),
        native_tool("crewai.agents.agent_executor:AgentExecutor._execute_single_native_tool_call"),
        native_tool("crewai.agents.step_executor:execute_single_native_tool_call"),
        *map(text_tool, ("use", "ause")),
        Note("crewai.tools.tool_usage:ToolUsage._select_tool", when=in_tool, raised=lambda call, e: failed(e)),
        Note(
            "crewai.utilities.agent_utils:handle_tool_failure",
            when=in_tool,
            called=lambda call: failure(call.args[0]),
        ),
        Note(
            "crewai.tools.agent_tools.base_agent_tools:BaseAgentTool._execute",
            when=in_tool,
            returned=delegation_failure,
        ),
        *(
            Note(f"crewai.{module}:handle_max_iterations_exceeded", called=lambda call: STEP_LIMIT)
            for module in ("agents.agent_executor", "lite_agent")
        ),
    ]


def _langgraph() -> list[Hook]:
    def setting(call: Call, *path: str) -> Any:
        """From the call's config, else from that of the node that makes the call."""
        inherited = sys.modules["langchain_core.runnables.config"].var_child_runnable_config.get()
        for value in (call["config"], getattr(call.self, "config", None), inherited):
            for key in path:
                value = value and _field(value, key)
            if value:
                return value
        return None

    def graph_name(call: Call) -> Any:
        own = None if call.self.name == "LangGraph" else call.self.name
        return own or setting(call, "metadata", "langgraph_node") or setting(call, "run_name")

    def steering(error: BaseException, interrupted: End) -> End | None:
        """Interrupts and hand-offs travel up as exceptions."""
        if is_a(error, "ParentCommand"):
            return FINISHED
        return interrupted if is_a(error, "GraphBubbleUp") else None

    def loop_ending(call: Call, suppressed: Any) -> End | None:
        if suppressed:
            return INTERRUPTED
        # The prebuilt agents end at a step limit with a message of their own, and no exception.
        messages = _field(call.self.output, "messages")
        last = messages[-1] if isinstance(messages, list) and messages else None
        signs = ("Sorry, need more steps to process this request.", "Model call limits exceeded: ")
        return STEP_LIMIT if is_a(last, "AIMessage") and str(_field(last, "content")).startswith(signs) else None

    def graph(method: str) -> Run:
        return Run(
            f"langgraph.pregel.main:Pregel.{method}",
            name=graph_name,
            task=lambda call: _request_in(call["input"]),
            conversation=lambda call: setting(call, "configurable", "thread_id"),
            user=lambda call: setting(call, "configurable", "user_id"),
            yielded=lambda call, item: INTERRUPTED if isinstance(item, dict) and "__interrupt__" in item else None,
            raised=lambda call, error: steering(error, INTERRUPTED),
        )

    def told(call: Call, result: Any) -> Any:
        if is_a(result, "Command"):
            messages = _field(result.update, "messages")
            last = messages[-1] if isinstance(messages, list) and messages else None
            return _field(last, "content") if _field(last, "tool_call_id") else None
        return result.content if is_a(result, "ToolMessage") else result

    def tool_ending(call: Call, result: Any) -> End:
        # Middleware may have tried again after a failure.
        return failed(result.content) if is_a(result, "ToolMessage") and result.status == "error" else FINISHED

    def tool(target: str, **readers: Any) -> Tool:
        return Tool(target, result=told, returned=tool_ending, raised=lambda c, e: steering(e, CANCELLED), **readers)

    def model_arguments(call: Call) -> Any:
        given = call["tool_input"]
        return call.self._filter_injected_args(given) if isinstance(given, dict) else given

    return [
        # invoke(), batch() and the event streams all read from these.
        *map(graph, ("stream", "astream")),
        Note("langgraph.pregel._loop:PregelLoop._suppress_interrupt", returned=loop_ending),
        *(
            tool(
                f"langgraph.prebuilt.tool_node:ToolNode.{method}",
                name=lambda call: call["call"]["name"],
                arguments=lambda call: call["call"]["args"],
                call_id=lambda call: call["call"]["id"],
            )
            for method in ("_run_one", "_arun_one")
        ),
        *(
            tool(
                f"langchain_core.tools.base:BaseTool.{method}",
                name=lambda call: call.self.name,
                arguments=model_arguments,
                call_id=lambda call: call["tool_call_id"],
            )
            for method in ("run", "arun")
        ),
    ]


def _smolagents() -> list[Hook]:
    def ending(call: Call, result: Any) -> End:
        return (
            STEP_LIMIT if is_a(getattr(call.self.memory.steps[-1], "error", None), "AgentMaxStepsError") else FINISHED
        )

    def arguments(call: Call) -> Any:
        given = {name: value for name, value in call.kwargs.items() if name != "sanitize_inputs_outputs"}
        return dict(zip(call.self.inputs, call.args[1:], strict=False)) | given

    return [
        Run(
            "smolagents.agents:MultiStepAgent.run",
            name=lambda call: call.self.name,
            task=lambda call: call["task"],
            returned=ending,
            yielded=lambda call, step: ending(call, step) if is_a(step, "FinalAnswerStep") else None,
            raised=lambda call, error: CANCELLED if call.self.interrupt_switch and is_a(error, "AgentError") else None,
        ),
        # A manager calls its agents as tools.
        Tool(
            "smolagents.agents:MultiStepAgent.__call__",
            name=lambda call: call.self.name,
            arguments=lambda call: {"task": call["task"], **call.kwargs},
        ),
        Tool(
            "smolagents.agents:ToolCallingAgent.execute_tool_call",
            name=lambda call: call["tool_name"],
            arguments=lambda call: call["arguments"],
        ),
        Tool("smolagents.tools:Tool.__call__", name=lambda call: call.self.name, arguments=arguments),
    ]


HOOKS = [*_crewai(), *_langgraph(), *_smolagents()]
