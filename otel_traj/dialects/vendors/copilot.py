"""Copilot CLI: the GenAI conventions, but a call's input is only what was added since the last reply."""

from otel_traj.dialects import genai
from otel_traj.dialects.genai_messages import Memo
from otel_traj.observation import ModelCall, Observation
from otel_traj.otlp import Span

NAME = "copilot"
CONTENT_SWITCH = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true"


def read(span: Span, memo: Memo) -> Observation | None:
    if span.scope != "github.copilot":
        return None
    found = genai.read(span, memo)
    if isinstance(found, ModelCall) and found.input:
        # Nothing tells a session's first call from one that follows earlier requests.
        found.input_is_partial = not any(message.role == "assistant" for message in found.input)
    return found
