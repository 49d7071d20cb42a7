"""What the reply writers share. Each turns a reply into a plain body, and a plain body into a stream's events."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.document import Failure, Message, Turn
from otel_traj.providers import outlines
from otel_traj.providers.exchange import Reply, Request
from otel_traj.providers.usage import usage_of

Object = dict[str, Any]

JSON = "application/json"
EVENT_STREAM = "text/event-stream"

_WORD = re.compile(r"\s*\S+|\s+")
_MOST_PIECES = 32


class Response(NamedTuple):
    status: int
    content_type: str
    chunks: list[bytes]

    @property
    def body(self) -> bytes:
        return b"".join(self.chunks)

    @property
    def headers(self) -> dict[str, str]:
        """An error's headers tell the SDKs of OpenAI and Anthropic not to retry, since it would only come again."""
        return {"content-type": self.content_type} | ({"x-should-retry": "false"} if self.status >= 400 else {})


@dataclass(frozen=True)
class Writer:
    """One wire format's functions. They accept finish reasons in the document's words or in the provider's."""

    read_reply: Callable[[Any], Reply]
    body: Callable[[Reply, Request], Object]
    # Makes a stream's events, given the plain body, the request, and whether the stream reaches its end.
    events: Callable[[Object, Request, bool], Iterable[Any]]
    # Makes an error's body, given the failure and its HTTP status, if it has one.
    error: Callable[[Failure, int | None], Object]
    # Puts back what an outline leaves out because the request or the turn holds it.
    restore: Callable[[Object, Reply, Request], Object] = lambda body, *_: body
    names_events: bool = False

    def write(self, reply: Reply, request: Request, *, sse: bool = True) -> Response:
        """Writes the reply's recorded body, or a new one if that is another API's or differs from its messages."""
        fits = isinstance(reply.body, dict) and _said(self.read_reply(reply.body)) == _said(reply)
        body = self.restore(reply.body if fits else self.body(reply, request), reply, request)
        if reply.error and not body.get("error"):
            body = body | self.error(reply.error, None)
        return self.write_body(body, request, sse=sse, complete=reply.complete)

    def write_body(self, body: Object, request: Request, *, sse: bool = True, complete: bool = True) -> Response:
        """Writes a body, as a stream if the request asks for one. Without `sse`, a stream is one JSON array."""
        if not request.stream:
            return Response(200, JSON, [jsontext.dumps(without(body, outlines.STREAM))])
        events = list(self.events(body, request, complete))
        if sse:
            return Response(200, EVENT_STREAM, list(map(self._server_sent, events)))
        items = [(b",\r\n" if index else b"") + jsontext.dumps(event) for index, event in enumerate(events)]
        return Response(200, JSON, [b"[", *items, b"]"])

    def write_error(self, status: int, message: str | None) -> Response:
        return Response(status, JSON, [jsontext.dumps(self.error(Failure(None, message), status))])

    def is_error(self, body: Any) -> bool:
        return isinstance(body, dict) and self.read_reply(body).error is not None

    def _server_sent(self, event: Any) -> bytes:
        name = f"event: {event['type']}\n".encode() if self.names_events else b""
        return b"%bdata: %b\n\n" % (name, event.encode() if isinstance(event, str) else jsontext.dumps(event))


def _said(reply: Reply) -> Any:
    return reply.id, reply.choices


def reply_of(turn: Turn) -> Reply:
    """What the turn's model answered. The finish reason is in the document's words."""
    reason = None if turn.error or turn.stop_reason == "cancelled" else turn.stop_reason
    choices = [turn.reply, *(turn.other_choices or [])] if turn.reply else []
    reply = Reply(
        id=turn.response_id,
        model=None if turn.error and turn.model == turn.request_model else turn.model,
        # Ids and timestamps come from assembly, not from the model.
        choices=[replace(choice, message_id=None, timestamp=None) for choice in choices],
        finish_reasons=[reason],
        usage=usage_of(turn),
        prompt_token_ids=turn.prompt_token_ids or None,
        completion_token_ids=turn.completion_token_ids or None,
        logprobs=turn.logprobs or None,
        error=turn.error,
        complete=turn.error is None and turn.stop_reason != "cancelled",
    )
    reply.body = outlines.body_of(turn.reply_outline, reply) if turn.reply_outline else None
    return reply


def with_reasons(reply: Reply) -> Iterable[tuple[Message, str | None]]:
    """Each choice, and why it ended. A reply that is whole has a reason for each, as programs count on it."""
    for index, choice in enumerate(reply.choices):
        reason = reply.finish_reasons[index] if index < len(reply.finish_reasons) else None
        if reason in (None, "stop", "end_turn") and reply.complete:
            reason = "tool_calls" if choice.tool_calls else "end_turn"
        yield choice, reason


def pieces(text: Any) -> list[str]:
    """Words, or a few at a time in a long text, since an SDK's work grows with the number of chunks."""
    words = _WORD.findall(text) if isinstance(text, str) else []
    size = len(words) // _MOST_PIECES + 1
    return ["".join(words[at : at + size]) for at in range(0, len(words), size)]


def made_up_id(prefix: str, reply: Reply, index: int = 0) -> str:
    """An id for a record that has none. It is the same each time that the reply is written."""
    return prefix + hashlib.sha256(jsontext.dumps([reply.id or reply.choices, index])).hexdigest()[:24]


def known(**fields: Any) -> Object:
    return {key: value for key, value in fields.items() if value is not None}


def without(fields: Object, *keys: str) -> Object:
    return {key: value for key, value in fields.items() if key not in keys}
