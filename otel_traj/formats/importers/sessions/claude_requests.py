"""The requests that Claude Code records among a session's lines.

`api-request-shape` has the system prompt and the tools. `api-request` has the settings, and names its messages by hash:
the first `keep` of the request `base`, then `tail`. A message is in an `api-request-blob`, or else in ordinary lines.
"""

import hashlib
from typing import Any, NamedTuple

from msgspec.structs import replace

from otel_traj.document import Message
from otel_traj.formats.files import spellings
from otel_traj.jsontext import dumps_sorted
from otel_traj.providers import Request, anthropic_messages
from otel_traj.providers.values import count, items, mapping, text

# A request builds on a recent one, and keeping them all would take memory by the square of a session's length.
_REQUESTS_KEPT = 16


class _Record(NamedTuple):
    line: dict[str, Any]
    hashes: list[str] | None


class Requests:
    """The requests recorded in one session file."""

    def __init__(self) -> None:
        self._shapes: dict[str, Request] = {}
        self._messages: dict[str, list[Message]] = {}
        self._recent: dict[str, _Record] = {}
        self._user_lines: list[list[Any]] = []

    def add_shape(self, line: dict[str, Any]) -> Request:
        shape = self._shapes[str(line.get("shapeHash"))] = anthropic_messages.read_request(line.get("shape"))
        return shape

    def add_blob(self, line: dict[str, Any]) -> None:
        if (message := mapping(line.get("message"))).get("role") in ("system", "user", "assistant"):
            self._messages[str(line.get("hash"))] = anthropic_messages.read_message(message)

    def add_reply(self, content: Any, read: list[Message]) -> None:
        self._add("assistant", content, read)

    def add_user_line(self, content: Any, read: list[Message]) -> None:
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else items(content)
        self._user_lines.append(blocks)
        self._add("user", blocks, read)
        if blocks is not content:
            self._add("user", content, read)

    def join_user_lines(self) -> None:
        """Notes the user lines since the last reply as one message, which is how Claude Code sends them."""
        if len(self._user_lines) > 1:
            blocks = [block for line in self._user_lines for block in line]
            self._add("user", blocks, anthropic_messages.read_message({"content": blocks}))
        self._user_lines = []

    def _add(self, role: str, content: Any, read: list[Message]) -> None:
        digest = hashlib.sha256(dumps_sorted({"role": role, "content": content}))
        self._messages.setdefault(digest.hexdigest(), read)

    def add_request(self, line: dict[str, Any]) -> None:
        keep, base = count(spellings.counts(line.get("keep"))), self._recent.get(str(line.get("base")))
        kept = (base.hashes or [])[:keep] if base else []
        is_whole = len(kept) == keep and isinstance(line.get("tail"), list)
        hashes = [*kept, *map(str, items(line.get("tail")))] if is_whole else None
        self._recent[str(line.get("id"))] = _Record(line, hashes)
        if len(self._recent) > _REQUESTS_KEPT:
            del self._recent[next(iter(self._recent))]

    def find(self, reference: Any) -> tuple[Request | None, Any]:
        """The request, if every part of it is known, and when it was sent."""
        if not (record := self._recent.get(text(reference) or "")):
            return None, None
        line, hashes = record
        shape = self._shapes.get(str(line.get("shapeHash")))
        if not (shape and hashes and all(key in self._messages for key in hashes)):
            return None, line.get("timestamp")
        given = anthropic_messages.read_request(line.get("params"))
        messages = [*shape.messages, *(message for key in hashes for message in self._messages[key])]
        request = replace(shape, model=given.model, messages=messages, settings=shape.settings | given.settings)
        return request, line.get("timestamp")
