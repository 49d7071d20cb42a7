"""Tool definitions in the shape of OpenAI's Chat Completions: a flat list of functions with JSON Schemas."""

import re
from typing import Any

from msgspec.structs import replace

from otel_traj.document import ToolDefinition
from otel_traj.errors import InvalidInputError
from otel_traj.providers.openai_chat import read_tools
from otel_traj.providers.values import mapping

# Anthropic's and OpenAI's tools that the agent runs. The model knows their arguments without being sent a schema.
_RUN_BY_THE_AGENT = re.compile(r"(?:bash|text_editor|memory|wait)_[0-9]{8}|shell|local_shell|apply_patch")
_GEMINI_TYPES = ("STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY", "OBJECT", "NULL", "TYPE_UNSPECIFIED")
_GEMINI_KEYS = {"ref": "$ref", "defs": "$defs"}
_COUNT = re.compile(r"(?:min|max)(?:Items|Length|Properties)")


def write_tools(tool: ToolDefinition) -> list[dict[str, Any]]:
    """A function, or all those of a namespace."""
    if tool.type == "namespace":
        members = [_in_namespace(member, tool) for member in read_tools(tool.options.get("tools"))]
        return [written for member in members for written in write_tools(member)]
    is_hosted = str(mapping(tool.options.get("environment")).get("type")).startswith("container")
    if _RUN_BY_THE_AGENT.fullmatch(tool.type) and not is_hosted:
        tool = replace(tool, parameters={"type": "object", "properties": {}, "additionalProperties": True}, options={})
    elif tool.type != "function":
        raise InvalidInputError("it was offered a tool that is not a function, such as a provider's web search")
    schema = _json_schema(tool.parameters)
    given = {"description": tool.description, "parameters": schema, "strict": tool.options.get("strict")}
    return [{"type": "function", "function": {"name": tool.name} | {k: v for k, v in given.items() if v is not None}}]


def full_name(namespace: str | None, name: str) -> str:
    """Chat Completions has no namespaces, and allows no dot in a name."""
    return f"{namespace}__{name}" if namespace else name


def _in_namespace(member: ToolDefinition, namespace: ToolDefinition) -> ToolDefinition:
    description = "\n\n".join(filter(None, (namespace.description, member.description))) or None
    return replace(member, name=full_name(namespace.name, member.name), description=description)


def _json_schema(schema: Any, is_geminis: bool = False) -> Any:
    """Gemini's own schema, known by its types in capitals, as JSON Schema. Any other stays as the model saw it."""
    if not isinstance(schema, dict):
        return schema
    is_geminis = is_geminis or schema.get("type") in _GEMINI_TYPES
    written = {}
    for key, value in schema.items():
        if is_geminis:
            key = _GEMINI_KEYS.get(key) or re.sub("_([a-z])", lambda found: found[1].upper(), key)
        if key in ("properties", "$defs") and isinstance(value, dict):
            value = {name: _json_schema(member, is_geminis) for name, member in value.items()}
        elif key == "anyOf" and isinstance(value, list):
            value = [_json_schema(member, is_geminis) for member in value]
        elif key in ("items", "additionalProperties"):
            value = _json_schema(value, is_geminis)
        written[key] = value
    return _standard_keywords(written) if is_geminis else written


def _standard_keywords(schema: dict[str, Any]) -> dict[str, Any]:
    written: dict[str, Any] = {}
    for key, value in schema.items():
        if key == "type" and value in _GEMINI_TYPES:
            written |= {} if value == "TYPE_UNSPECIFIED" else {key: value.lower()}
        elif key == "$ref" and isinstance(value, str):
            written[key] = value.replace("#/defs/", "#/$defs/", 1)
        elif key == "example":
            written["examples"] = [value]
        elif _COUNT.fullmatch(key) and isinstance(value, str) and re.fullmatch("[0-9]{1,19}", value):
            # Protobuf's JSON writes a 64-bit number as text.
            written[key] = int(value)
        elif key not in ("nullable", "propertyOrdering"):
            written[key] = value
    if schema.get("nullable") is True:
        if isinstance(kind := written.get("type"), str) and kind != "null":
            written["type"] = [kind, "null"]
        for key, null in (("enum", None), ("anyOf", {"type": "null"})):
            if isinstance(written.get(key), list) and null not in written[key]:
                written[key] = [*written[key], null]
    return written
