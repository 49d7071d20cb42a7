"""From an HTTP exchange to a model call, as a pure function. Capture's hooks and the proxy both read calls with it.

It has two steps, because a call is recorded from the moment it is sent: `read_call`, then `read_response`.
`write_response` is the way back, from a recorded turn to the answer that a client expects.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, Protocol
from urllib.parse import parse_qs, unquote, urlsplit

from otel_traj import jsontext
from otel_traj.document import Failure, Turn
from otel_traj.errors import InvalidInputError
from otel_traj.providers import Reply, Request, repeats
from otel_traj.providers.endpoints import WireFormat, format_for
from otel_traj.providers.writing import JSON, Response, Writer, reply_of

UNREADABLE_REPLY = "unreadable_reply"
INCOMPLETE_STREAM = "incomplete_stream"


class UnwritableError(InvalidInputError):
    """The call is in a format that has no writer."""


class Url(Protocol):
    """As in httpx and yarl: the path is decoded. The query is never read, since it may hold a key."""

    @property
    def scheme(self) -> str: ...
    @property
    def host(self) -> str: ...
    @property
    def port(self) -> int | None: ...
    @property
    def path(self) -> str: ...


class SplitUrl(NamedTuple):
    """A `Url` for the clients that have no type of their own for it."""

    scheme: str
    host: str
    port: int | None
    path: str

    @classmethod
    def of(cls, url: str) -> "SplitUrl":
        """Raises ValueError if `url` is malformed."""
        parts = urlsplit(url)
        return cls(parts.scheme, parts.hostname or "", parts.port, unquote(parts.path))


class Outcome(NamedTuple):
    reply: Reply | None
    failure: Failure | None


@dataclass(frozen=True, slots=True)
class HttpCall:
    wire: WireFormat
    request: Request
    host: str
    port: int
    # How often the client has sent this request before, if it says so.
    resends: int | None
    # For a long request: its own reading, and that of the earlier request whose messages it shares.
    reading: repeats.Reading | None = None
    earlier: repeats.Reading | None = None
    # How a streamed reply is framed.
    framing: Literal["sse", "array", "aws"] = "sse"


def may_be_call(method: str, path: str) -> bool:
    """Tells without the body which requests `read_call` would turn down."""
    return method == "POST" and format_for(path) is not None


def read_call(
    method: str, url: Url, headers: Mapping[str, str], body: bytes, *, remember: bool = False, query: str = ""
) -> HttpCall | None:
    """None if the request is no model call. Raises ValueError if it has a model API's path, and no JSON.

    With `remember`, a long request stays in memory for a while, and what a later one repeats of it is not read again.
    Only a caller that will write the response needs to pass the `query`.
    """
    path = url.path
    if method != "POST" or (wire := format_for(path)) is None:
        return None
    readings = repeats.read(wire.history, path, body, wire.read_request) if remember and wire.history else None
    request = copy.copy(readings[0].request) if readings else wire.read_request(path, jsontext.loads(body))
    if request is None:
        return None
    stated = headers.get("x-stainless-retry-count", "")
    resends = int(stated) if stated.isdecimal() and len(stated) < 10 else None
    port = url.port or (443 if url.scheme == "https" else 80)
    reading, earlier = readings or (None, None)
    return HttpCall(wire, request, url.host, port, resends, reading, earlier, _framing(path, query))


def _framing(path: str, query: str) -> Literal["sse", "array", "aws"]:
    if path.endswith(":streamGenerateContent") and parse_qs(query).get("alt") != ["sse"]:
        return "array"
    return "aws" if path.endswith("/invoke-with-response-stream") else "sse"


def read_response(wire: WireFormat, status_code: int, body: bytes, *, drained: bool = True) -> Outcome:
    """`body` is decompressed. `drained` says that it is all that the server sent."""
    if not 200 <= status_code < 300:
        text = body.decode("utf-8", "replace").strip()
        reported = wire.read_error(sent := jsontext.parsed(text))
        failure = Failure(str(status_code), (reported.message if reported else text) or None)
        return Outcome(Reply(error=failure, body=sent) if reported and wire.writer else None, failure)
    reply = read_reply(wire, body)
    if reply.error is not None or not drained or (reply.complete and (reply.choices or reply.id)):
        return Outcome(reply, reply.error)
    if reply.choices or reply.id:
        return Outcome(reply, Failure(INCOMPLETE_STREAM, "The stream ended before the reply did."))
    return Outcome(reply, Failure(UNREADABLE_REPLY, body[:200].decode("utf-8", "replace")))


def read_reply(wire: WireFormat, body: bytes) -> Reply:
    # The body decides, because servers ignore `stream` and mislabel their content type.
    if not body.lstrip().startswith(b"{"):
        return wire.read_stream(body)
    try:
        return wire.read_reply(jsontext.loads(body))
    except ValueError:
        # Lines of JSON, or a body that was cut short.
        return wire.read_stream(body)


def write_response(call: HttpCall, turn: Turn) -> Response:
    """The turn's reply or error, plain or streamed as `call` asks. Raises UnwritableError."""
    writer, reply = _writer_for(call), reply_of(turn)
    if (failure := turn.error) is not None:
        if (kind := failure.type or "").isdecimal() and len(kind) == 3 and kind >= "300":
            if writer.is_error(reply.body):
                return Response(int(kind), JSON, [jsontext.dumps(reply.body)])
            return writer.write_error(int(kind), failure.message)
        if kind == INCOMPLETE_STREAM and call.request.stream:
            reply.error = None
        elif not (reply.choices or reply.id or reply.body):
            # The server gave no answer, as after a timeout.
            return writer.write_error(502, failure.text)
    reply.created = int(datetime.fromisoformat(turn.start_time).timestamp()) if turn.start_time else 0
    return writer.write(reply, call.request, sse=call.framing == "sse")


def write_error(call: HttpCall, status_code: int, message: str) -> Response:
    """Raises UnwritableError."""
    return _writer_for(call).write_error(status_code, message)


def _writer_for(call: HttpCall) -> Writer:
    if call.wire.writer is None or call.framing == "aws":
        raise UnwritableError(
            "A reply cannot be written in this request's format. Use OpenAI's Chat Completions or Responses, "
            "Anthropic's Messages (on Bedrock, not streamed) or Gemini's generateContent."
        )
    return call.wire.writer
