"""An ordinary tool-calling agent on the `openai` client. It knows nothing of otel-traj."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

import openai

Tool = Callable[..., Any]

_MAX_STEPS = 10
_JSON_TYPES = {str: "string", int: "integer", float: "number"}


@dataclass(frozen=True)
class Model:
    client: openai.OpenAI
    name: str
    headers: Mapping[str, str] = field(default_factory=dict)


def solve(model: Model, instructions: str, request: str, tools: Sequence[Tool], *, stream: bool = False) -> str:
    """Call the model and its tools in turn until it answers. The answer is "" if it never does."""
    messages: list[dict[str, Any]] = [{"role": "system", "content": instructions}, {"role": "user", "content": request}]
    for _ in range(_MAX_STEPS):
        options = {"model": model.name, "messages": messages, "tools": [_definition(tool) for tool in tools]}
        reply = (_ask_streaming if stream else _ask)(model, options)
        messages.append(reply)
        if not (calls := reply.get("tool_calls")):
            return reply["content"] or ""
        with ThreadPoolExecutor() as pool:
            # A thread starts with an empty context. The copy keeps its tool inside the current run.
            results = [pool.submit(copy_context().run, _use, tools, call["function"]) for call in calls]
        for call, result in zip(calls, results, strict=True):
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result.result()})
    return ""


def _ask(model: Model, options: dict[str, Any]) -> dict[str, Any]:
    message = model.client.chat.completions.create(**options, extra_headers=model.headers).choices[0].message
    return _reply(message.content, [call.to_dict() for call in message.tool_calls or []])


def _ask_streaming(model: Model, options: dict[str, Any]) -> dict[str, Any]:
    text = ""
    calls: dict[int, dict[str, Any]] = {}
    with model.client.chat.completions.create(
        **options, stream=True, stream_options={"include_usage": True}, extra_headers=model.headers
    ) as chunks:
        for delta in (choice.delta for chunk in chunks for choice in chunk.choices):
            text += delta.content or ""
            for piece in delta.tool_calls or []:
                empty = {"id": piece.id, "type": "function", "function": {"name": "", "arguments": ""}}
                function = calls.setdefault(piece.index, empty)["function"]
                for key in function:
                    function[key] += getattr(piece.function, key, None) or ""
    return _reply(text or None, list(calls.values()))


def _reply(text: str | None, calls: list[Any]) -> dict[str, Any]:
    return {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})


def _use(tools: Sequence[Tool], function: dict[str, str]) -> str:
    try:
        result = {tool.__name__: tool for tool in tools}[function["name"]](**json.loads(function["arguments"] or "{}"))
    except Exception as error:  # The model gets to see what went wrong, and may try again.
        return f"{type(error).__name__}: {error}"
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


def _definition(tool: Tool) -> dict[str, Any]:
    given = inspect.signature(tool).parameters
    properties = {name: {"type": _JSON_TYPES[parameter.annotation]} for name, parameter in given.items()}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": tool.__name__, "description": inspect.getdoc(tool), "parameters": parameters}
    return {"type": "function", "function": function}
