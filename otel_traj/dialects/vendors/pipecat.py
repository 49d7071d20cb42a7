"""Pipecat and its ports: the GenAI conventions, with the content in attributes named `input`, `output` and `tools`."""

from otel_traj.dialects import genai, genai_legacy, names, values
from otel_traj.dialects.genai_messages import Memo, read_instructions, read_tool_definitions, with_instructions
from otel_traj.document import Message, Text
from otel_traj.observation import Observation
from otel_traj.otlp import Span

NAME = "pipecat"
CONTENT_SWITCH = "enable_tracing=True"


def read(span: Span, memo: Memo) -> Observation | None:
    get = span.attributes.get
    if "input" not in span.attributes or get(names.OPERATION) != "chat":
        return None
    call = genai.read_any_call(span, memo)
    if call.input is None and (messages := genai_legacy.read_whole(call, get("input"), "user")):
        call.input = with_instructions(messages, read_instructions(get(names.SYSTEM_INSTRUCTIONS)))
    # It is the text that was spoken. A reply's tool calls are only in the next prompt.
    if call.output is None and (spoken := values.text(get("output"))):
        call.output = Message("assistant", [Text(spoken)])
    call.tools = call.tools or read_tool_definitions(get("tools")) or None
    return call
