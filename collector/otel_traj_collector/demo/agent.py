"""An ordinary tool-calling agent on the `openai` client. It knows nothing of otel-traj."""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field, replace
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
    uses_responses: bool = False


def solve(model: Model, instructions: str, request: str, tools: Sequence[Tool], *, stream: bool = False) -> str:
    """Call the model and its tools in turn until it answers. The answer is "" if it never does."""
    history = _opening(instructions, request)
    loop = _solve_with_responses if model.uses_responses else _solve_with_chat
    return loop(model, history, tools, stream)


def with_working_api(model: Model, instructions: str, request: str, tools: Sequence[Tool]) -> Model:
    """Makes one call. More servers have Chat Completions, but OpenAI's reasoning models refuse tools there."""
    try:
        _ask(model, _chat_options(model, _opening(instructions, request), tools))
    except (openai.BadRequestError, openai.NotFoundError) as error:
        # The refusal has no code of its own, but its text points to the other route.
        if "v1/responses" not in error.message:
            raise
        return replace(model, uses_responses=True)
    return model


def _opening(instructions: str, request: str) -> list[Any]:
    return [{"role": "system", "content": instructions}, {"role": "user", "content": request}]


def _solve_with_responses(model: Model, items: list[Any], tools: Sequence[Tool], stream: bool) -> str:
    options: dict[str, Any] = {
        "model": model.name,
        "tools": [{"type": "function", "strict": False, **_definition(tool)} for tool in tools],
        # The server keeps nothing, so the model's reasoning travels with the history.
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    for _ in range(_MAX_STEPS):
        if stream:
            with model.client.responses.create(**options, input=items, stream=True) as events:
                states = [event.response for event in events if hasattr(event, "response")]
            if not states:
                return ""
            response = states[-1]
        else:
            response = model.client.responses.create(**options, input=items)
        output = [item.to_dict() for item in response.output]
        if not (calls := [item for item in output if item["type"] == "function_call"]):
            return str(response.output_text)
        items += output
        for call, result in zip(calls, _use_all(tools, calls), strict=True):
            items.append({"type": "function_call_output", "call_id": call["call_id"], "output": result})
    return ""


def _solve_with_chat(model: Model, messages: list[Any], tools: Sequence[Tool], stream: bool) -> str:
    for _ in range(_MAX_STEPS):
        reply = (_ask_streaming if stream else _ask)(model, _chat_options(model, messages, tools))
        messages.append(reply)
        if not (calls := reply.get("tool_calls")):
            return reply["content"] or ""
        for call, result in zip(calls, _use_all(tools, [call["function"] for call in calls]), strict=True):
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return ""


def _chat_options(model: Model, messages: list[Any], tools: Sequence[Tool]) -> dict[str, Any]:
    functions = [{"type": "function", "function": _definition(tool)} for tool in tools]
    return {"model": model.name, "messages": messages, "tools": functions}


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


def _use_all(tools: Sequence[Tool], functions: list[Any]) -> list[str]:
    with ThreadPoolExecutor() as pool:
        # A thread starts with an empty context. The copy keeps its tool inside the current run.
        results = [pool.submit(copy_context().run, _use, tools, function) for function in functions]
    return [result.result() for result in results]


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
    return {"name": tool.__name__, "description": inspect.getdoc(tool), "parameters": parameters}
