"""One model call, from its request to the end of its reply."""

import os
import time
from collections.abc import Callable, Hashable
from typing import Any

from opentelemetry.trace import SpanKind

from otel_traj import jsontext
from otel_traj.capture import retries
from otel_traj.capture.faults import Guard, warn_once
from otel_traj.capture.pending import expect_reply
from otel_traj.capture.recorder import Recorder, failure_of, is_cancellation
from otel_traj.capture.scope import current_scope
from otel_traj.capture.wire import WireFormat
from otel_traj.dialects import genai_writer, names
from otel_traj.document import Failure
from otel_traj.providers import Reply, Request

_open_calls: dict[int, "Call"] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_calls.clear)


class Call:
    """Buffers the reply's bytes and parses them once. It holds no response, so a dropped one can be collected."""

    def __init__(self, recorder: Recorder, wire: WireFormat, request: Request, http_request: Any) -> None:
        self.recorder = recorder
        self._wire = wire
        self._status_code: int | None = None
        self._decompress: Callable[[bytes], bytes] | None = None
        self._chunks: list[bytes] = []
        self._first_chunk_ns: int | None = None
        self._start_ns = self._last_seen_ns = time.time_ns()
        self._is_stream = request.stream

        scope = current_scope.get()
        url = http_request.url
        attributes = genai_writer.request_attributes(request, content=recorder.content)
        attributes[names.OPERATION] = wire.operation
        attributes[names.PROVIDER] = wire.provider(url.host)
        attributes[names.SERVER_ADDRESS] = url.host
        attributes[names.SERVER_PORT] = url.port or (443 if url.scheme == "https" else 80)

        self._retry_key: Hashable = None
        stated = http_request.headers.get("x-stainless-retry-count", "")
        if stated.isdecimal() and len(stated) < 10:
            self._resends = int(stated)
        else:
            self._retry_key = retries.request_key(scope, url.path, http_request.content)
            self._resends = retries.resend_count(self._retry_key)
        if self._resends:
            attributes[names.RESEND_COUNT] = self._resends

        self._pending = expect_reply(scope, request.messages)
        name = f"{wire.operation} {request.model or ''}".rstrip()
        self.span = recorder.start(name, attributes, scope, SpanKind.CLIENT)
        _open_calls[id(self)] = self

    def answered(self, status_code: int, decompress: Callable[[bytes], bytes] | None = None) -> None:
        self._status_code = status_code
        self._decompress = decompress
        self._last_seen_ns = time.time_ns()

    def feed(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._last_seen_ns = time.time_ns()
        if self._first_chunk_ns is None:
            self._first_chunk_ns = self._last_seen_ns

    def end(self, error: BaseException | None = None, *, drained: bool = False, dropped: bool = False) -> None:
        """End the span, unless that has happened. `drained` says that the server's whole body was read."""
        # Popping is atomic and takes no lock, so it is safe from any thread and from a finalizer.
        if _open_calls.pop(id(self), None) is None:
            return
        failure, cancelled = failure_of(error), is_cancellation(error)
        with Guard("reading a model's reply"):
            reported, complete = self._read_body(drained)
            failure = reported or failure
            cancelled = cancelled or not complete
        with Guard("ending a model call"):
            if failure is not None and self._retry_key is not None:
                retries.note_failure(self._retry_key, self._resends)
            # A dropped stream is noticed whenever the garbage collector runs, long after its last use.
            end_ns = self._last_seen_ns if dropped and self._status_code else None
            self.recorder.end(self.span, failure, cancelled=cancelled, end_ns=end_ns)

    def _read_body(self, drained: bool) -> tuple[Failure | None, bool]:
        """Record the reply. Returns the failure that it shows, and whether it is whole."""
        if self._status_code is None:
            return None, False
        body = b"".join(self._chunks)
        self._chunks.clear()
        if self._decompress is not None:
            body = self._decompress(body)
        if not 200 <= self._status_code < 300:
            return self._http_failure(body), True
        reply = self._read_reply(body)
        attributes = genai_writer.reply_attributes(reply, content=self.recorder.content)
        if self._is_stream and self._first_chunk_ns is not None:
            attributes[names.TIME_TO_FIRST_CHUNK] = (self._first_chunk_ns - self._start_ns) / 1e9
        self.span.set_attributes(attributes)
        for choice in reply.choices:
            self._pending.extend(choice.tool_calls)
        if reply.error is not None or not drained or (reply.complete and (reply.choices or reply.id)):
            return reply.error, reply.complete
        if reply.choices or reply.id:
            return Failure("incomplete_stream", "The stream ended before the reply did."), False
        warn_once("otel-traj could not read a model's reply, and recorded the call as failed.")
        return Failure("unreadable_reply", body[:200].decode("utf-8", "replace")), False

    def _read_reply(self, body: bytes) -> Reply:
        # The body decides, because servers ignore `stream` and mislabel their content type.
        if not body.lstrip().startswith(b"{"):
            return self._wire.read_stream(body)
        try:
            return self._wire.read_reply(jsontext.loads(body))
        except ValueError:
            return Reply(complete=False)

    def _http_failure(self, body: bytes) -> Failure:
        text = body.decode("utf-8", "replace").strip()
        reported = self._wire.read_error(jsontext.parsed(text))
        return Failure(str(self._status_code), (reported.message if reported else text) or None)


def end_open_calls() -> None:
    for call in list(_open_calls.values()):
        call.end(dropped=True)
