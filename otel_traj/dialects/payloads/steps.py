"""The spans around calls: tools that are traced as functions, and the chains and graphs of LangChain."""

from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import values
from otel_traj.dialects.node import limit_reached
from otel_traj.dialects.payloads import langchain
from otel_traj.document import Failure
from otel_traj.observation import Link, Run, ToolExecution
from otel_traj.providers.values import items, mapping

_GRAPHS = ("langgraph", "langchain_create_agent")


def read_tool(node: dict[str, Any], name: Any, call_id: Any, arguments: Any, result: Any) -> ToolExecution:
    tool = ToolExecution(**node, name=values.label(name), call_id=values.label(call_id), result=values.text(result))
    signature = values.json_object(arguments)
    by_keyword = signature.get("args") == [] and "kwargs" in signature
    tool.arguments = values.text(signature["kwargs"] if by_keyword else arguments)
    message = langchain.fields_of(jsontext.parsed(result)) if "tool_call_id" in (tool.result or "") else {}
    if message.get("type") == "tool":
        read = langchain.read_message(message)
        tool.call_id, tool.result = read.tool_call_id or tool.call_id, read.text
        if read.is_error and not tool.error:
            tool.error = Failure(None, read.text)
    return tool


def read_chain(node: dict[str, Any], name: str, metadata: dict[str, Any], output: Any, *, is_agent: bool) -> Run | Link:
    """A span that the vendor calls a chain or an agent. Any step with "agent" in its name may be called one."""
    # LangChain names what the application did not after its class.
    own_name = None if name == "LangGraph" or name.startswith("Runnable") else values.label(name)
    if "langgraph_node" in metadata:
        # Never a run, or the graph would fall apart into its nodes until its own span arrives.
        link = Link(**node)
        if own_name and _is_inner_agent(own_name, metadata, output):
            link.agent_name = own_name
        return link
    is_graph = name == "LangGraph" or metadata.get("ls_integration") in _GRAPHS
    if not (is_agent or is_graph or node["parent_id"] is None):
        return Link(**node)
    run = Run(**node, run_type="agent" if is_agent and not is_graph else "workflow")
    run.agent_name = run.agent_name or own_name
    run.stop_reason = limit_reached(run.error)
    return run


def _is_inner_agent(name: str, metadata: dict[str, Any], output: Any) -> bool:
    """A graph inside another has the metadata of the node that runs it, as any step in that node does."""
    if "lc_tool_call_id" in metadata and metadata.get("checkpoint_ns") == metadata.get("langgraph_checkpoint_ns"):
        return True
    # Agents sign their replies. Most steps are ruled out without parsing the graph's whole state.
    if not isinstance(output, str) or f'"name": "{name}"' not in output:
        return False
    last = [langchain.fields_of(item) for item in items(mapping(jsontext.parsed(output)).get("messages"))[-1:]]
    return any(message.get("type") == "ai" and message.get("name") == name for message in last)
