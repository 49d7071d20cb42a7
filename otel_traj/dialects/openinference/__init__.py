"""OpenInference, the conventions of Arize Phoenix and its instrumentors."""

from typing import Any

from otel_traj.dialects import names, payloads, values
from otel_traj.dialects.genai_messages import Memo
from otel_traj.dialects.node import node_fields
from otel_traj.dialects.openinference.calls import read_call
from otel_traj.dialects.openinference.flattened import visible
from otel_traj.observation import Link, Observation, Run
from otel_traj.otlp import Span

NAME = "openinference"
CONTENT_SWITCH = "unset OPENINFERENCE_HIDE_*, and for long runs set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000"

_SCOPE = "openinference.instrumentation."


def read(span: Span, memo: Memo) -> Observation | None:
    get = span.attributes.get
    kind = get("openinference.span.kind")
    # Processors also add these attributes to other dialects' spans, whose own say more.
    if not span.scope.startswith(_SCOPE) and (kind is None or names.OPERATION in span.attributes):
        return None
    if kind is None and span.dropped_attributes and any("put_messages." in key for key in span.attributes):
        kind = "LLM"
    library, node = span.scope.removeprefix(_SCOPE), node_fields(span)
    metadata = values.json_object(get("metadata"))
    output = visible(get("output.value"))
    match str(kind).upper():
        case "LLM":
            return read_call(span, node, library, metadata)
        # The Agents SDK's handoffs and tool listings are TOOL spans too.
        case "TOOL" if library != "openai_agents" or "tool.name" in span.attributes:
            call_id = values.first(span.attributes, "tool.id", "tool_call.id") or metadata.get("lc_tool_call_id")
            return payloads.read_tool(node, get("tool.name", span.name), call_id, visible(get("input.value")), output)
        case "AGENT" if library == "openai_agents":
            return _read_agents_sdk_run(span, node)
        case "AGENT" | "CHAIN" as step:
            name = values.label(get("agent.name")) or span.name.removesuffix(".run")
            chain = payloads.read_chain(node, name, metadata, output, is_agent=step == "AGENT")
            if isinstance(chain, Run):
                chain.tags = [tag for given in values.json_array(get("tag.tags")) or [] if (tag := values.label(given))]
            return chain
    return Link(**node)


def _read_agents_sdk_run(span: Span, node: dict[str, Any]) -> Run:
    """The one without an agent's name is the SDK's trace, which holds the agents that hand over to each other."""
    name = values.label(values.first(span.attributes, "agent.name", "graph.node.id"))
    run = Run(**node, run_type="agent" if name else "workflow")
    run.agent_name = name or (None if span.name == "Agent workflow" else values.label(span.name))
    if span.status_message.startswith("Max turns exceeded"):
        run.stop_reason = "max_steps"
    return run
