import json

import jsonschema
import pytest

from otel_traj.dialects import genai_writer
from otel_traj.document import Function, Media, Message, Other, Reasoning, Text, ToolCall, ToolDefinition
from support.needs import shared

ELIDED = Media("image", "image/png", size_bytes=6000, sha256="0" * 64)
MESSAGES = [
    Message("system", [Text("a")], sent_as="developer"),
    Message("user", [Media("image", uri="u"), Media("audio", file_id="f"), ELIDED, Other("x", [1])], name="ann"),
    Message("assistant", [Reasoning("r", "s"), Text("no", True)], [ToolCall(id="c", function=Function("f", "{ }"))]),
    Message("tool", [Text("bad")], tool_call_id="c", is_error=True),
    Message("tool", [Text("a"), Text("b")], tool_call_id="c"),
]
TOOLS = [ToolDefinition("f", "function", parameters={"type": "object"}, options={"strict": True})]


def test_every_kind_of_part():
    written = json.loads(genai_writer.input_messages(MESSAGES))
    assert (written[0]["role"], written[1]["name"]) == ("developer", "ann")
    elided = {"content": "", "size_bytes": 6000, "sha256": ELIDED.sha256}
    assert [part for message in written[1:] for part in message["parts"]] == [
        {"type": "uri", "modality": "image", "uri": "u"},
        {"type": "file", "modality": "audio", "file_id": "f"},
        {"type": "blob", "modality": "image", "mime_type": "image/png", **elided},
        {"type": "x", "value": [1]},
        {"type": "reasoning", "content": "r", "signature": "s"},
        {"type": "text", "content": "no", "refusal": True},
        {"type": "tool_call", "id": "c", "name": "f", "arguments": "{ }"},
        {"type": "tool_call_response", "id": "c", "response": "bad", "is_error": True},
        {"type": "tool_call_response", "id": "c", "response": [{"type": "text", "content": x} for x in "ab"]},
    ]


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        ("input-messages", genai_writer.input_messages(MESSAGES)),
        ("output-messages", genai_writer.output_messages([MESSAGES[2]] * 2, ["tool_calls"])),
        ("tool-definitions", genai_writer.tool_definitions(TOOLS)),
    ],
    ids=["input", "output", "tools"],
)
def test_attributes_fit_the_conventions_schemas(schema, written):
    path = shared(f"public/semconv-genai-schemas/gen-ai-{schema}.json")
    jsonschema.validate(json.loads(written), json.loads(path.read_text()))
