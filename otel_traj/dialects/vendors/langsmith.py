"""LangSmith's OpenTelemetry export. Inputs and outputs stand whole in `gen_ai.prompt` and `gen_ai.completion`."""

from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import genai, names, payloads, values
from otel_traj.dialects.genai_legacy import COMPLETION, PROMPT
from otel_traj.dialects.genai_messages import Memo
from otel_traj.dialects.node import node_fields
from otel_traj.observation import Link, ModelCall, Observation, Run
from otel_traj.otlp import Span

NAME = "langsmith"
CONTENT_SWITCH = "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS"

_METADATA = "langsmith.metadata."
_SETTINGS = ("temperature", "max_tokens")


def read(span: Span, memo: Memo) -> Observation | None:
    if span.scope != "langsmith":
        return None
    get, node = span.attributes.get, node_fields(span)
    metadata = {key.removeprefix(_METADATA): v for key, v in span.attributes.items() if key.startswith(_METADATA)}
    node["conversation_id"] = node["conversation_id"] or values.label(values.first(metadata, "thread_id", "session_id"))
    node["user_id"] = node["user_id"] or values.label(metadata.get("user_id"))
    # The operation's name will not do: that of a prompt template is `chat` too.
    match get("langsmith.span.kind"):
        case "llm":
            return _read_call(span, node, metadata, memo)
        case "tool":
            call_id = get(names.TOOL_CALL_ID) or metadata.get("lc_tool_call_id")
            return payloads.read_tool(node, get(names.TOOL_NAME, span.name), call_id, get(PROMPT), _returned(span))
        case "chain":
            chain = payloads.read_chain(node, span.name, metadata, get(COMPLETION), is_agent=False)
            if isinstance(chain, Run):
                chain.tags = sorted(filter(None, (values.label(get("langsmith.span.tags")) or "").split(", ")))
            return chain
    return Link(**node)


def _returned(span: Span) -> Any:
    """What is no object is wrapped in one. Hidden outputs are an empty one."""
    outputs = jsontext.parsed(span.attributes.get(COMPLETION))
    return outputs["output"] if isinstance(outputs, dict) and list(outputs) == ["output"] else outputs or None


def _read_call(span: Span, node: dict[str, Any], metadata: dict[str, Any], memo: Memo) -> ModelCall:
    call = genai.read_call(span, memo)
    call.conversation_id, call.user_id = node["conversation_id"], node["user_id"]
    call.agent_name = call.agent_name or values.label(metadata.get("lc_agent_name"))
    # `gen_ai.system` is a guess from the model's name.
    call.provider = values.label(metadata.get("ls_provider"))
    call.settings = {name: metadata[f"ls_{name}"] for name in _SETTINGS if f"ls_{name}" in metadata}
    given, returned = jsontext.parsed(span.attributes.get(PROMPT)), _returned(span)
    request, reply = payloads.read_request(given), payloads.read_reply(returned)
    if (given and request is None) or (returned and reply is None):
        call.gaps.append("unreadable_content")
    payloads.fill_call(call, request, reply)
    return call
