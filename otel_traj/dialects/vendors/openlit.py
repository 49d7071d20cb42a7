"""OpenLIT: the GenAI conventions, with a history that leaves things out and defaults in place of what is unknown."""

from otel_traj.dialects import genai, values
from otel_traj.dialects.genai_messages import Memo
from otel_traj.dialects.node import read_link
from otel_traj.observation import ModelCall, Observation
from otel_traj.otlp import Span

NAME = "openlit"
# The variable overrides the argument, and the conventions' SPAN_ONLY counts as false.
CONTENT_SWITCH = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true, and no capture_message_content=False"

# Written whether or not the request had them.
_FILLERS = {"seed": 0, "max_tokens": -1, "frequency_penalty": 0, "presence_penalty": 0, "temperature": 1, "top_p": 1}


def read(span: Span, memo: Memo) -> Observation | None:
    if not span.scope.startswith("openlit"):
        return None
    found = genai.read(span, memo) or read_link(span)
    if isinstance(found, ModelCall):
        # Replayed messages lose their tool calls and inline images.
        found.input_is_lossy = True
        found.settings = {key: value for key, value in found.settings.items() if value != _FILLERS.get(key)}
        found.cache_read_tokens = found.cache_read_tokens or None
        found.cache_write_tokens = found.cache_write_tokens or None
        if not found.input_tokens and not found.output_tokens:
            found.input_tokens = found.output_tokens = None
        found.user_id = found.user_id or values.label(span.attributes.get("gen_ai.request.user"))
    return found
