"""Writes a reply as OpenAI Responses."""

from collections.abc import Iterator
from typing import Any

from otel_traj.document import Media, Message, Reasoning, Text, ToolCall, ToolDefinition
from otel_traj.jsontext import parsed
from otel_traj.providers import openai_chat_writer, openai_responses
from otel_traj.providers.exchange import Reply, Request, Usage
from otel_traj.providers.outlines import REQUESTED
from otel_traj.providers.values import known_sum, mapping, objects, text
from otel_traj.providers.writing import Object, Writer, known, made_up_id, pieces, with_reasons

_INCOMPLETE = {"max_tokens": "max_output_tokens", "length": "max_output_tokens", "refusal": "content_filter"}
_ID_PREFIXES = {"message": "msg_", "reasoning": "rs_", "function_call": "fc_", "custom_tool_call": "ctc_"}
# For each kind of item or part with a text that is streamed: the text's key, and the name of its events.
_STREAMED = {
    "output_text": ("text", "output_text"),
    "refusal": ("refusal", "refusal"),
    "reasoning_text": ("text", "reasoning_text"),
    "summary_text": ("text", "reasoning_summary_text"),
    "function_call": ("arguments", "function_call_arguments"),
    "custom_tool_call": ("input", "custom_tool_call_input"),
}
# By the type of a tool that is no function: the item that calls it, and the key of its arguments.
_CALLS = {
    "custom": ("custom_tool_call", "input"),
    "computer": ("computer_call", "action"),
    "local_shell": ("local_shell_call", "action"),
    "shell": ("shell_call", "action"),
    "apply_patch": ("apply_patch_call", "operation"),
    "tool_search": ("tool_search_call", "arguments"),
}


def write_body(reply: Reply, request: Request) -> Object:
    message, reason = next(iter(with_reasons(reply)), (Message("assistant", []), None))
    output = [*_content_items(message), *(_call(call, request) for call in message.tool_calls)]
    for index, item in enumerate(output):
        if prefix := _ID_PREFIXES.get(item.get("type", "")):
            item.setdefault("id", made_up_id(prefix, reply, index))
    is_whole = reason in ("end_turn", "tool_calls", "stop_sequence", "compaction")
    return {
        "id": reply.id or made_up_id("resp_", reply),
        "object": "response.compaction" if reason == "compaction" else "response",
        "created_at": reply.created,
        "status": "failed" if reply.error else "completed" if is_whole else "incomplete" if reason else "in_progress",
        "error": reply.error and {"code": reply.error.type, "message": reply.error.message or ""},
        "incomplete_details": None if is_whole or not reason else {"reason": _INCOMPLETE.get(reason, reason)},
        "model": reply.model or request.model or "",
        "output": output,
        "parallel_tool_calls": request.settings.get("parallel_tool_calls", True),
        "tool_choice": request.settings.get("tool_choice", "auto"),
        "tools": REQUESTED,
        "usage": _usage(reply.usage),
        **known(service_tier=reply.usage.billing and reply.usage.billing.service_tier),
    }


def _content_items(message: Message) -> list[Object]:
    items: list[Object] = []
    for part in message.content:
        last = items[-1] if items else {}
        if isinstance(part, Text):
            if last.get("type") != "message" or part.phase or "phase" in last:
                last = known(type="message", role="assistant", status="completed", content=[], phase=part.phase)
                items.append(last)
            written = {"type": "output_text", "text": part.text, "annotations": []}
            last["content"].append({"type": "refusal", "refusal": part.text} if part.refusal else written)
        elif isinstance(part, Reasoning):
            if last.get("type") != "reasoning" or "encrypted_content" in last or not part.text:
                items.append(last := {"type": "reasoning", "summary": []})
            last["summary"] += [{"type": "summary_text", "text": part.text}] if part.text else []
            last |= known(encrypted_content=part.signature)
        elif isinstance(part, Media):
            if last.get("type") == "image_generation_call":
                last["result"] = part.data
        elif part.kind == "annotations":
            if last.get("type") == "message":
                last["content"][-1]["annotations"] = part.value
        elif mapping(part.value).get("type") == part.kind:
            items.append(dict(part.value))
    return items


def _call(call: ToolCall, request: Request) -> Object:
    name, arguments = call.function.name, call.function.arguments
    # The tool `computer_use_preview` makes calls that are named `computer`.
    offered = (tool.type for tool in request.tools or () if tool.name.removesuffix("_use_preview") == name)
    tool_type = next(offered, "function").removesuffix("_use_preview")
    kind, key = _CALLS.get(tool_type, ("function_call", "arguments"))
    item = known(type=kind, call_id=call.id, status="completed", namespace=call.function.namespace)
    if kind in _STREAMED:
        return item | {"name": name, key: arguments}
    action = parsed(arguments)
    return item | {"actions" if isinstance(action, list) else key: action}


def _usage(usage: Usage) -> Object | None:
    if (total := known_sum(usage.input_tokens, usage.output_tokens)) is None:
        return None
    cache = known(cached_tokens=usage.cache_read_tokens or 0, cache_write_tokens=usage.cache_write_tokens)
    return {
        "input_tokens": usage.input_tokens or 0,
        "input_tokens_details": cache,
        "output_tokens": usage.output_tokens or 0,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
        "total_tokens": total,
    }


def _with_request(body: Object, _: Reply, request: Request) -> Object:
    # A leading system message came from `instructions`, unless the request carries it over as an item of its input.
    first = request.messages[0] if request.messages and not request.carried_over else None
    asked = {
        "instructions": first.text if first and first.role == "system" else None,
        "tools": list(map(_tool, request.tools or ())),
    }
    return {key: asked.get(key, request.settings.get(key)) if got == REQUESTED else got for key, got in body.items()}


def _tool(tool: ToolDefinition) -> Object:
    name = tool.name if tool.name not in (tool.type, tool.options.get("server_label")) else None
    return known(type=tool.type, name=name, description=tool.description, parameters=tool.parameters) | tool.options


def write_events(body: Object, _: Request, complete: bool) -> Iterator[Object]:
    for number, event in enumerate(_events(body, complete)):
        yield event | {"sequence_number": number}


def _events(body: Object, complete: bool) -> Iterator[Object]:
    opening: Object = body | {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "error": None,
        "incomplete_details": None,
    }
    yield {"type": "response.created", "response": opening}
    yield {"type": "response.in_progress", "response": opening}
    for index, item in enumerate(objects(body.get("output"))):
        yield from (event | {"output_index": index} for event in _item_events(item))
    status, error = text(body.get("status")) or "completed", body.get("error")
    if error and status != "failed":
        # An event that wraps its error makes OpenAI's SDK raise, and a flat one does not.
        yield error if mapping(error).get("type") == "error" else {"type": "error", "error": error}
    elif complete or error:
        yield {"type": f"response.{'completed' if status in ('queued', 'in_progress') else status}", "response": body}


def _item_events(item: Object) -> Iterator[Object]:
    place = known(item_id=item.get("id"))
    lists: Object = {key: [] for key in ("summary", "content") if isinstance(item.get(key), list)}
    status = {"status": "in_progress"} if item.get("status") else {}
    yield {"type": "response.output_item.added", "item": _emptied(item) | lists | status}
    yield from _text_events(item, place)
    for key in lists:
        name = "reasoning_summary_part" if key == "summary" else "content_part"
        for index, part in enumerate(objects(item[key])):
            at = place | {f"{key}_index": index}
            yield {"type": f"response.{name}.added", **at, "part": _emptied(part)}
            yield from _text_events(part, at)
            yield {"type": f"response.{name}.done", **at, "part": part}
    yield {"type": "response.output_item.done", "item": item}


def _emptied(holder: Object) -> Object:
    key, _ = _STREAMED.get(text(holder.get("type")) or "", (None, None))
    lists: Object = {name: [] for name in ("annotations", "logprobs") if holder.get(name)}
    return holder | {key: ""} | lists if key else holder


def _text_events(holder: Object, place: Object) -> Iterator[Object]:
    if (kind := text(holder.get("type"))) not in _STREAMED:
        return
    key, name = _STREAMED[kind]
    more: dict[str, Any] = {"logprobs": []} if kind == "output_text" else {}
    for piece in pieces(holder.get(key)):
        yield {"type": f"response.{name}.delta", **place, "delta": piece, **more}
    for index, annotation in enumerate(objects(holder.get("annotations"))):
        yield {
            "type": f"response.{name}.annotation.added",
            **place,
            "annotation_index": index,
            "annotation": annotation,
        }
    yield {"type": f"response.{name}.done", **place, **more, **known(name=holder.get("name")), key: holder.get(key)}


WRITER = Writer(
    openai_responses.read_reply,
    write_body,
    write_events,
    openai_chat_writer.write_error,
    _with_request,
    names_events=True,
)
