"""An observation as Langfuse stores it, back in the attributes of the producer that sent it."""

from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import genai_legacy, names, values
from otel_traj.dialects.payloads import langchain
from otel_traj.dialects.vendors import langfuse
from otel_traj.otlp import Event, Span
from otel_traj.providers.values import mapping, objects

Fields = dict[str, Any]

_NOT_CALLS = ("span", "event", "agent", "tool", "chain", "retriever", "evaluator", "embedding", "guardrail")
_ADK = "gcp.vertex.agent."


def restore(span: Span, observation: Fields, metadata: Fields, *, has_children: bool) -> None:
    """`span` comes with the attributes that Langfuse kept, which may or may not include the content."""
    kind, kept = str(observation.get("type")).strip().lower(), span.attributes
    given, output = values.text(observation.get("input")), values.text(observation.get("output"))
    model = values.first(observation, "model", "provided_model_name")
    if model and kind not in _NOT_CALLS:
        kind = "generation"
    usage = values.json_object(observation.get("usage_details")) or _older_usage(observation)
    if "ai.operationId" in kept:
        moved = _of_vercel(kept, given, output)
    elif "openinference.span.kind" in kept and names.OPERATION not in kept:
        moved = {"input.value": given, "output.value": output}
    elif span.scope == _ADK[:-1] and span.name == "call_llm":
        moved = {f"{_ADK}llm_request": given, f"{_ADK}llm_response": output}
    elif span.scope.startswith("strands") and not _has_parts(given):
        span.events, moved = _of_strands(span, given, output), {}
    elif names.TOOL_NAME in kept:
        moved = {names.TOOL_ARGUMENTS: given, names.TOOL_RESULT: output}
        moved |= {f"{_ADK}tool_call_args": given, f"{_ADK}tool_response": output} if span.scope == _ADK[:-1] else {}
    elif kept.get(names.OPERATION) in ("invoke_agent", "invoke_workflow", "create_agent", "embeddings"):
        moved = {}
    elif kind == "generation" and (names.OPERATION in kept or names.REQUEST_MODEL in kept or _has_parts(given)):
        moved = {names.OPERATION: "chat", names.REQUEST_MODEL: model} | _of_conventions(span, given, output)
        if not any(name.startswith("gen_ai.usage.") for name in kept):
            counts = langfuse.read_usage(usage)
            moved |= {names.INPUT_TOKENS: counts.input_tokens, names.OUTPUT_TOKENS: counts.output_tokens}
    elif kind == "span" and span.scope and not span.scope.startswith("langfuse"):
        moved = {}
    else:
        if kind == "generation" and has_children and not model and not any(usage.values()):
            kind = "span"  # An application's own span around its calls.
        if not span.parent_id:
            # A graph's root may be stored with the metadata of its first node.
            metadata = {key: value for key, value in metadata.items() if key != "langgraph_node"}
        own = {
            "type": _kind_of_span(span, metadata, output) if kind == "span" else kind,
            "input": given,
            "output": output,
            "model.name": model,
            "model.parameters": observation.get("model_parameters"),
            "usage_details": usage,
        }
        own |= {f"metadata.{key}": value for key, value in metadata.items() if isinstance(value, str | int)}
        moved = {langfuse.PREFIX + key: value for key, value in own.items()}
    span.attributes = {name: value for name, value in moved.items() if value is not None} | kept


def _older_usage(observation: Fields) -> Fields:
    """It has zeros where nothing was reported."""
    usage = values.json_object(observation.get("usage"))
    counts = {
        "input": usage.get("input") or values.first(observation, "input_usage", "prompt_tokens"),
        "output": usage.get("output") or values.first(observation, "output_usage", "completion_tokens"),
    }
    return counts if usage.get("unit") in (None, "TOKENS") and any(map(values.count, counts.values())) else {}


def _kind_of_span(span: Span, metadata: Fields, output: str | None) -> str:
    """Older LangChain handlers have no type but this one for chains and tools."""
    if "tool_call_id" in (output or "") and langchain.fields_of(jsontext.parsed(output)).get("type") == "tool":
        return "tool"
    return "chain" if "langgraph_node" in metadata or span.name == "LangGraph" or not span.parent_id else "span"


def _has_parts(given: str | None) -> bool:
    return any("parts" in message for message in objects(values.json_array(given)))


def _of_vercel(kept: Fields, given: str | None, output: str | None) -> Fields:
    if kept["ai.operationId"] == "ai.toolCall":
        return {"ai.toolCall.args": given, "ai.toolCall.result": output}
    match reply := jsontext.parsed(output):
        case {"role": "assistant", "tool_calls": calls}:
            answer = {"ai.response.text": reply.get("content"), "ai.response.toolCalls": calls}
        case [{"toolCallId": _}, *_]:
            answer = {"ai.response.toolCalls": output}
        case _:
            answer = {"ai.response.text": output}
    # The tools may stand beside the messages.
    return answer | {"ai.prompt.messages": values.json_object(given).get("messages", given)}


def _of_strands(span: Span, given: str | None, output: str | None) -> list[Event]:
    """Each message was an event."""
    messages = objects(values.json_array(given))
    events = [Event(f"gen_ai.{message.get('role')}.message", span.start_ns, message) for message in messages]
    return [*events, Event(genai_legacy.CHOICE, span.end_ns, values.json_object(output))] if output else events


def _of_conventions(span: Span, given: str | None, output: str | None) -> Fields:
    request = values.json_object(given)
    messages = values.text(request.get("messages", given))
    if _has_parts(messages) or _has_parts(output):
        found = {names.INPUT_MESSAGES: messages, names.OUTPUT_MESSAGES: output}
        return found | {names.TOOL_DEFINITIONS: request.get("tools")}
    # The producer's own dialect would look for events or attributes that are gone.
    span.scope = f"langfuse:{span.scope}"
    events, choice = objects(values.json_array(messages)), values.json_object(output)
    found = {genai_legacy.PROMPT: given, genai_legacy.COMPLETION: output}
    if events and all(event.get("event.name") in tuple(genai_legacy.ROLES) for event in events):
        span.events += [Event(event["event.name"], span.start_ns, event) for event in events]
        del found[genai_legacy.PROMPT]
    if "message" in choice and ("finish_reason" in choice or "role" in mapping(choice["message"])):
        span.events.append(Event(genai_legacy.CHOICE, span.end_ns, choice))
        del found[genai_legacy.COMPLETION]
    return found
