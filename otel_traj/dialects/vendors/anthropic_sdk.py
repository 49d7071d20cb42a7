"""The spans that Anthropic's own SDK makes as soon as a tracer provider exists."""

from msgspec.structs import replace

from otel_traj.dialects import genai, values
from otel_traj.dialects.genai_messages import Memo, result_content
from otel_traj.dialects.node import read_link
from otel_traj.document import Message, Other, Text
from otel_traj.observation import PROVIDER_SDK, ModelCall, Observation, ToolExecution
from otel_traj.otlp import Span

NAME = "anthropic"
CONTENT_SWITCH = "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"


def read(span: Span, memo: Memo) -> Observation | None:
    if not span.scope.startswith("com.anthropic.sdk"):
        return None
    found = genai.read(span, memo) or read_link(span)
    if isinstance(found, ModelCall):
        _complete_call(found, span)
    elif isinstance(found, ToolExecution) and found.result is None:
        blocks = values.json_array(span.attributes.get("anthropic.tool_result.content"))
        if blocks and not values.flag(span.attributes.get("anthropic.content.truncated")):
            found.result = "".join(part.text for part in result_content(blocks) if isinstance(part, Text))
    return found


def _complete_call(call: ModelCall, span: Span) -> None:
    get = span.attributes.get
    call.authority = PROVIDER_SDK
    call.stop_reason = call.stop_reason or values.stop_reason(get("anthropic.message.stop_reason"))
    if thinking := values.label(get("anthropic.thinking.type")):
        budget = values.count(get("anthropic.thinking.budget_tokens"))
        call.settings["thinking"] = {"type": thinking} | ({"budget_tokens": budget} if budget else {})
    if call.input:
        kept = [_without_stand_ins(message) for message in call.input]
        if kept != call.input:
            call.altered = call.input_is_lossy = True
        call.input = kept
    if values.flag(get("anthropic.content.truncated")):
        # The oldest parts go first, and leave their messages behind empty.
        call.input = [m for m in call.input or [] if m.content or m.tool_calls or m.tool_call_id] or None
        call.altered = call.input_is_lossy = True


def _without_stand_ins(message: Message) -> Message:
    """Of an image or a document, the SDK records only that it was there."""
    content = [part for part in message.content if not (isinstance(part, Other) and part.kind.startswith("anthropic_"))]
    return message if len(content) == len(message.content) else replace(message, content=content)
