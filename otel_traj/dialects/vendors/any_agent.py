"""any-agent: the GenAI conventions' names around an operation and an output of its own."""

from otel_traj.dialects import genai, names, values
from otel_traj.dialects.genai_messages import Memo
from otel_traj.document import Message, Text
from otel_traj.observation import ModelCall, Observation
from otel_traj.otlp import Span
from otel_traj.providers import openai_chat
from otel_traj.providers.values import objects, tool_call

NAME = "any-agent"
CONTENT_SWITCH = "nothing: it always records content"

_ARGUMENTS = "gen_ai.tool.args"
_OUTPUT = ("gen_ai.output", "genai.output")


def read(span: Span, memo: Memo) -> Observation | None:
    attributes = span.attributes
    operation = attributes.get(names.OPERATION)
    if operation == "call_llm":
        return _read_call(span, memo)
    if operation != "execute_tool" or attributes.keys().isdisjoint((_ARGUMENTS, *_OUTPUT)):
        return None
    tool = genai.read_tool(span)
    tool.arguments = tool.arguments or values.text(attributes.get(_ARGUMENTS))
    tool.result = tool.result or values.text(values.first(attributes, *_OUTPUT))
    return tool


def _read_call(span: Span, memo: Memo) -> ModelCall:
    """Only a trace's first call has its prompt."""
    call = genai.read_call(span, memo)
    output = values.text(values.first(span.attributes, *_OUTPUT))
    asked = objects(values.json_array(output))
    if asked and all("tool.name" in each for each in asked):
        calls = [tool_call(None, each["tool.name"], each.get("tool.args")) for each in asked]
        call.output = Message("assistant", [], calls)
    elif asked and all("function" in each and "id" in each for each in asked):
        call.output = openai_chat.read_message({"role": "assistant", "tool_calls": asked})
    elif output:
        call.output = Message("assistant", [Text(output)])
    # It writes zeros where the framework reports no usage.
    if not call.input_tokens and not call.output_tokens:
        call.input_tokens = call.output_tokens = None
    return call
