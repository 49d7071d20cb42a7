"""Rebuilds a plain Anthropic Messages body from a stream's events, so that one reader serves both."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from otel_traj.jsontext import parsed
from otel_traj.providers.values import count, items, joined, mapping, objects, text


def merge_events(events: Iterable[Any]) -> tuple[dict[str, Any], bool]:
    """The body, and whether `message_stop` was seen."""
    body: dict[str, Any] = {}
    usage: dict[str, Any] = {}
    blocks: defaultdict[int, _Block] = defaultdict(_Block)
    stopped = False
    for event in events:
        event = mapping(event)
        kind = event.get("type")
        if kind == "content_block_delta":
            blocks[count(event.get("index")) or 0].add(mapping(event.get("delta")))
        elif kind == "content_block_start":
            blocks[count(event.get("index")) or 0].fields = mapping(event.get("content_block"))
        elif kind == "message_start":
            body |= mapping(event.get("message"))
            # The output count that a stream opens with is a placeholder.
            usage |= {**mapping(body.get("usage")), "output_tokens": None, "output_tokens_details": None}
        elif kind == "message_delta":
            body |= mapping(event.get("delta"))
            usage |= {key: value for key, value in mapping(event.get("usage")).items() if value is not None}
        elif kind == "message_stop":
            stopped = True
        elif error := event.get("error"):
            body["error"] = error
    content = objects(body.get("content")) + [blocks[index].whole() for index in sorted(blocks)]
    return {**body, "content": content, "usage": usage}, stopped


class _Block:
    def __init__(self) -> None:
        self.fields: dict[str, Any] = {}
        self.pieces: defaultdict[str, list[str]] = defaultdict(list)
        self.citations: list[Any] = []

    def add(self, delta: dict[str, Any]) -> None:
        for key, value in delta.items():
            if key == "citation":
                self.citations.append(value)
            elif key != "type" and isinstance(value, str):
                self.pieces[key].append(value)

    def whole(self) -> dict[str, Any]:
        block = dict(self.fields)
        for key, pieces in self.pieces.items():
            block[key] = joined([text(block.get(key)) or "", *pieces])
        # Arguments that were cut short stay the text that they are.
        if arguments := block.pop("partial_json", None):
            block["input"] = parsed(arguments)
        if self.citations:
            block["citations"] = items(block.get("citations")) + self.citations
        return block
