"""The fast way to read a message gives what the general way gives."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from otel_traj.dialects.genai_messages import read_message, read_messages

TEXTS = st.sampled_from(["a", "é\n", "a\0", ""])
VALUES = TEXTS | st.sampled_from([None, 7, {"city": "Oslo"}, [{"type": "text", "content": "x"}]])
PART = st.one_of(
    st.fixed_dictionaries({"type": st.just("text"), "content": TEXTS}),
    st.fixed_dictionaries({"type": st.just("tool_call"), "name": TEXTS}, optional={"id": TEXTS, "arguments": VALUES}),
    st.fixed_dictionaries({"type": st.just("tool_call_response"), "response": VALUES}, optional={"id": TEXTS}),
    st.fixed_dictionaries(
        {"type": st.sampled_from(["text", "reasoning"])}, optional={"content": VALUES, "value": VALUES}
    ),
)
MESSAGE = st.fixed_dictionaries(
    {"role": st.sampled_from(["system", "user", "assistant", "tool", "model"]), "parts": st.lists(PART, max_size=2)},
    optional={"finish_reason": TEXTS},
)


@settings(max_examples=500)
@given(MESSAGE)
def test_messages(message):
    assert read_messages(json.dumps([message]), {}) == read_message(message)
