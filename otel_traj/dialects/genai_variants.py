"""For producers that use the GenAI conventions' messages, with parts of their own among them."""

from collections.abc import Callable
from typing import Any

from otel_traj.dialects import names, values
from otel_traj.document import Media, Message
from otel_traj.providers.values import objects


def with_standard_parts(
    attributes: dict[str, Any], signs: tuple[str, ...], standard: Callable[[dict[str, Any]], Any]
) -> dict[str, Any]:
    """The attributes with each part put through `standard`. JSON text that holds none of `signs` is left unparsed."""
    for name in (names.INPUT_MESSAGES, names.OUTPUT_MESSAGES):
        given = attributes.get(name)
        if isinstance(given, str) and not any(sign in given for sign in signs):
            continue
        if messages := values.json_array(given):
            mapped = [{**m, "parts": [standard(part) for part in objects(m.get("parts"))]} for m in objects(messages)]
            attributes = attributes | {name: mapped}
    return attributes


def server_tool_part(part: dict[str, Any]) -> dict[str, Any]:
    """A call or result of a tool that the provider ran itself, so that it doesn't count as one of the agent's."""
    return {"type": f"server_{part['type']}", "value": {key: item for key, item in part.items() if key != "type"}}


def lacks_media(messages: list[Message]) -> bool:
    """Whether the producer left out the data of an image or a file."""
    parts = (part for message in messages for part in message.content)
    return any(isinstance(part, Media) and not (part.uri or part.sha256 or part.file_id) for part in parts)


def modality_of(mime_type: Any) -> str:
    family = (values.label(mime_type) or "").partition("/")[0]
    return family if family in ("image", "audio", "video") else "document" if family else "file"
