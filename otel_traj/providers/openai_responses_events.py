"""Rebuilds a plain Responses body from a stream's events, so that one reader serves both."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from otel_traj.providers.values import count, items, joined, mapping, objects, text

_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled", "response.done")
# For each kind of delta: its item's type, the list in the item that it adds to, the part's type, and the text's key.
_DELTAS = {
    "response.output_text.delta": ("message", "content", "output_text", "text"),
    "response.refusal.delta": ("message", "content", "refusal", "refusal"),
    "response.reasoning_text.delta": ("reasoning", "content", "reasoning_text", "text"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary", "summary_text", "text"),
    "response.function_call_arguments.delta": ("function_call", "", "", "arguments"),
    "response.custom_tool_call_input.delta": ("custom_tool_call", "", "", "input"),
    "response.mcp_call_arguments.delta": ("mcp_call", "", "", "arguments"),
    "response.code_interpreter_call_code.delta": ("code_interpreter_call", "", "", "code"),
}


def is_whole(event: Any) -> bool:
    """Whether this one event holds the whole reply, as a stream's last one usually does."""
    event = mapping(event)
    return event.get("type") in _ENDINGS and bool(mapping(event.get("response")).get("output"))


def merge_events(events: Iterable[Any]) -> tuple[dict[str, Any], bool]:
    """The body, and whether the stream reached its end."""
    body: dict[str, Any] = {}
    output: defaultdict[int, _Item] = defaultdict(_Item)
    ended, error = False, None
    for event in events:
        event = mapping(event)
        kind, index = text(event.get("type")), count(event.get("output_index")) or 0
        if kind in _DELTAS:
            output[index].add(kind, event)
        elif kind == "response.output_item.added":
            output[index].fields = mapping(event.get("item"))
        elif kind == "response.output_item.done":
            output[index] = _Item(mapping(event.get("item")))
        elif is_whole(event):
            return {**event["response"], "error": event["response"].get("error") or error}, True
        elif kind == "error" or event.get("error"):
            error = event.get("error") or event
        elif response := mapping(event.get("response")):
            body, ended = response, kind in _ENDINGS
    items_so_far = [output[index].whole() for index in sorted(output)]
    return {**body, "output": items_so_far, "error": body.get("error") or error}, ended


class _Item:
    def __init__(self, fields: dict[str, Any] | None = None) -> None:
        self.fields = fields or {}
        self.deltas: defaultdict[tuple[str, int], list[dict[str, Any]]] = defaultdict(list)

    def add(self, kind: str, event: dict[str, Any]) -> None:
        self.deltas[kind, count(event.get("content_index", event.get("summary_index"))) or 0].append(event)

    def whole(self) -> dict[str, Any]:
        item = dict(self.fields)
        for (kind, _), events in self.deltas.items():
            item_type, holder, part_type, key = _DELTAS[kind]
            item.setdefault("type", item_type)
            words = joined(text(event.get("delta")) or "" for event in events)
            if holder:
                logprobs = [entry for event in events for entry in objects(event.get("logprobs"))]
                item[holder] = [*items(item.get(holder)), {"type": part_type, key: words, "logprobs": logprobs}]
            else:
                item[key] = words
        return item
