"""The instrumentation scope of a span whose dump left it out. Several dialects know their spans by it."""

from typing import Any

from otel_traj.dialects import names, values

# By attributes that one producer alone writes.
_BY_ATTRIBUTE = {
    **dict.fromkeys(("model_request_parameters", "gen_ai.agent.call.id", "all_messages_events"), "pydantic-ai"),
    "pydantic_ai.all_messages": "pydantic-ai",
    **dict.fromkeys(("gcp.vertex.agent.event_id", "gcp.vertex.agent.invocation_id"), "gcp.vertex.agent"),
    **dict.fromkeys(("gen_ai.sdk.version", "openlit.agent.version_hash"), "openlit"),
    **dict.fromkeys(("gen_ai.client.operation.duration", "gen_ai.execute_tool.duration"), "gen_ai"),
    names.SETTINGS: names.SCOPE,
    "langsmith.span.kind": "langsmith",
    "anthropic.message.stop_reason": "com.anthropic.sdk",
    "llm.request.type": "opentelemetry.instrumentation",
}
_BY_NAME = {
    **dict.fromkeys(("litellm_request", "raw_gen_ai_request"), "litellm"),
    **dict.fromkeys(("anthropic.messages.create", "anthropic.messages.stream"), "com.anthropic.sdk"),
    **dict.fromkeys(("invocation", "execute_tool (merged)"), "gcp.vertex.agent"),
}
_OPENINFERENCE_BY_NAME = {
    **dict.fromkeys(("ChatCompletion", "Completion", "Response"), "openai"),
    **dict.fromkeys(("messages.create", "messages.stream", "Messages"), "anthropic"),
    **dict.fromkeys(("Agent workflow", "response", "generation", "mcp_tools"), "openai_agents"),
}


def likely_scope(name: str, attributes: dict[str, Any]) -> str:
    """Empty where nothing tells."""
    if "openinference.span.kind" in attributes and names.OPERATION not in attributes:
        return f"openinference.instrumentation.{_library(name, attributes)}"
    if "request_data" in attributes and "logfire.span_type" in attributes:
        provider = values.first(attributes, names.PROVIDER, "gen_ai.system")
        return "logfire.anthropic" if provider == "anthropic" or name.startswith("Message") else "logfire.openai"
    return _BY_NAME.get(name) or next((scope for key, scope in _BY_ATTRIBUTE.items() if key in attributes), "")


def _library(name: str, attributes: dict[str, Any]) -> str:
    if values.json_object(attributes.get("metadata")).keys() & {"ls_provider", "langgraph_node"}:
        return "langchain"
    is_agent = "graph.node.id" in attributes and attributes.get("llm.system") == "openai"
    return "openai_agents" if is_agent or name.startswith("handoff to ") else _OPENINFERENCE_BY_NAME.get(name, "")
