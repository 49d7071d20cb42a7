"""One model call, from its request to the end of its reply. A background response ends in a later request."""

import dataclasses
import os
import re
import time
from collections.abc import Callable, Hashable, MutableMapping

from opentelemetry.trace import SpanKind

from otel_traj.capture import prompts
from otel_traj.capture.guard import Guard, warn_once
from otel_traj.capture.http.proxies import CAPTURED_HEADER, upstream_behind
from otel_traj.capture.http.streams import Received, may_start_call
from otel_traj.capture.limits import CallLimit, without_tokens
from otel_traj.capture.recorder import Recorder, failure_of, is_cancellation
from otel_traj.capture.runs import inference
from otel_traj.capture.runs.inference import Client, open_runs
from otel_traj.capture.scope import caller_now, scope_now
from otel_traj.dialects import genai_writer, names
from otel_traj.document import Failure
from otel_traj.document.fingerprints import Prompt
from otel_traj.document.text_calls import read_calls
from otel_traj.providers import Reply, http_calls
from otel_traj.providers.endpoints import format_for
from otel_traj.providers.http_calls import HttpCall, Url

PENDING_LIMIT = 1_000

_POLL_PATH = re.compile(r"/(?:responses|interactions)/([^/]+)(?:/cancel)?/?$")
# An HTTP library's errors may quote the URL, and its query may hold a key.
_QUERY = re.compile(r"\?[^\s'\"?=]+=[^\s'\"]*")
_PROMPT_ATTRIBUTES = (names.INPUT_MESSAGES, names.TOOL_DEFINITIONS)

# Background responses that are unfinished, by response id, oldest first.
_pending: dict[str, "CapturedCall"] = {}
_open_calls: dict[int, "CapturedCall"] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_calls.clear)


class CapturedCall:
    """Buffers the reply's bytes and parses them once. It holds no response, so a dropped one can be collected."""

    def __init__(
        self, recorder: Recorder, call: HttpCall, path: str, content: bytes, client: Client, start_ns: int
    ) -> None:
        wire, request = call.wire, call.request
        self.recorder = recorder
        self._wire = wire
        self.unsure_wire = wire if wire.is_foreign_reply else None
        self._status_code: int | None = None
        self.has_failed = False
        self._decompress: Callable[[bytes], bytes] | None = None
        self.received = Received()
        self._start_ns = self._answered_ns = start_ns
        self._is_stream = request.stream

        scope = scope_now()
        if scope.has_conversation_id:
            request.conversation_id = None
        attributes = genai_writer.request_attributes(request, content=recorder.content, prompt=False)
        attributes[names.OPERATION] = wire.operation
        attributes[names.PROVIDER] = wire.provider(call.host)
        attributes[names.SERVER_ADDRESS] = call.host
        attributes[names.SERVER_PORT] = call.port

        self._prompt: prompts.WrittenPrompt | None = None
        if recorder.content:
            hashed, self._prompt = prompts.prompts_of(call, recorder.redact)
        else:
            hashed = Prompt(request.messages)
        self._is_redacted = self._prompt is not None and self._prompt.is_redacted
        if self._is_redacted:
            attributes[names.ALTERED] = True
        # The application's processors get the prompt on the span. Ours get it beside the span, and cut it if they must.
        self._limit = None
        if recorder.joined:
            attributes |= self._prompt.attributes() if self._prompt else {}
            self._limit = CallLimit(attributes)

        self._attempt: tuple[Hashable, str, bytes] | None = None
        if call.resends is not None:
            self._resends = call.resends
        else:
            self._attempt = ((client.caller, scope.run_id), path, content)
            self._resends = inference.resend_count(*self._attempt)
        if self._resends:
            attributes[names.RESEND_COUNT] = self._resends

        self._step = inference.begin_step(
            recorder, scope, client, request, hashed, start_ns, is_retry=self._resends > 0
        )
        # For the span of a reply that is fetched later. Assembly takes the prompt from this call's own span.
        self._labels = {key: value for key, value in attributes.items() if key not in _PROMPT_ATTRIBUTES}
        name = f"{wire.operation} {request.model or ''}".rstrip()
        self.span = recorder.start(name, attributes, self._step.parent, SpanKind.CLIENT, start_ns=self._start_ns)
        _open_calls[id(self)] = self

    def answered(self, status_code: int, decompress: Callable[[bytes], bytes] | None = None) -> None:
        self._status_code = status_code
        self._decompress = decompress
        if 200 <= status_code < 300:
            self._step.catch_up = self.catch_up
        self._answered_ns = time.time_ns()

    @property
    def _last_seen_ns(self) -> int:
        times_ns = self.received.times_ns
        return times_ns[-1] if times_ns else self._answered_ns

    def end(
        self, error: BaseException | None = None, *, drained: bool = False, dropped: bool = False, at_ns: int = 0
    ) -> None:
        """End the span, unless that has happened. `drained` says that the server's whole body was read."""
        # Popping is atomic and takes no lock, so it is safe from any thread and from a finalizer.
        if _open_calls.pop(id(self), None) is None:
            return
        # A dropped stream is noticed whenever the garbage collector runs, long after its last use.
        end_ns = self._last_seen_ns if dropped and self._status_code else at_ns or time.time_ns()
        # If its tools have started already, the reply was over by then.
        end_ns = self._step.replied_ns or end_ns
        failure, cancelled = failure_of(error), is_cancellation(error)
        if failure is not None and failure.message:
            failure = Failure(failure.type, _QUERY.sub("", failure.message))
        reply = None
        with Guard("reading a model's reply"):
            if self._is_foreign(drained):
                # A span that never ends is never exported.
                self.received.release()
                inference.end_step(self._step, end_ns, None, cancelled=False, may_be_retried=False)
                return
            reply, reported = self._read_body(drained)
            failure = reported or failure
            cancelled = cancelled or reply is None or not reply.complete
        with Guard("ending a model call"):
            self.has_failed = failure is not None
            if self.has_failed and self._attempt is not None:
                inference.note_failure(*self._attempt, self._resends)
            prompt, self._prompt = self._prompt, None
            with prompts.Ending(self.span, prompt):
                self.recorder.end(self.span, failure, cancelled=cancelled, end_ns=end_ns)
            if reply is not None and reply.pending and reply.id:
                inference.await_poll(self._step, end_ns)
                _await_reply(reply.id, self)
                return
            if reply is not None and failure is None and (reply.complete or _may_be_acted_on(reply)):
                inference.await_tools(self._step, reply, end_ns)
            again = inference.may_be_retried(self._status_code)
            inference.end_step(self._step, end_ns, failure, cancelled=cancelled, may_be_retried=again)

    def keep_waiting(self) -> None:
        """A poll found the background response unfinished, so the agent is still at work."""
        if run := self._step.run:
            run.active_ns = time.time_ns()

    def finish(self, reply: Reply) -> None:
        """Record how the background response ended, in a child span that assembly merges with the request's."""
        end_ns = time.time_ns()
        attributes = self._reply_attributes(reply)
        parent = self._step.parent._replace(span=self.span)
        span = self.recorder.start(
            "retrieve", self._labels | attributes, parent, SpanKind.CLIENT, detached=True, start_ns=self._start_ns
        )
        cancelled = "cancelled" in reply.finish_reasons
        self.recorder.end(span, reply.error, cancelled=cancelled, end_ns=end_ns)
        inference.stop_awaiting_poll(self._step)
        if reply.error is None and not cancelled:
            inference.await_tools(self._step, reply, end_ns)
        inference.end_step(self._step, end_ns, reply.error, cancelled=cancelled, may_be_retried=False)

    def catch_up(self) -> None:
        """An agent may stop reading at the finish reason, and go on to its tools with the stream still open."""
        reply = self.read_reply(self._body())
        if reply.error is None and _may_be_acted_on(reply) and id(self) in _open_calls:
            inference.await_tools(self._step, reply, self._last_seen_ns)

    def _is_foreign(self, drained: bool) -> bool:
        is_foreign = self._wire.is_foreign_reply
        return bool(is_foreign and self._status_code and is_foreign(self._status_code, self._body(), drained))

    def _body(self) -> bytes:
        body = b"".join(self.received.chunks)
        return body if self._decompress is None else self._decompress(body)

    def _read_body(self, drained: bool) -> tuple[Reply | None, Failure | None]:
        """Record the reply. Returns it, and the failure that it shows."""
        if self._status_code is None:
            return None, None
        body = self._body()
        self.received.release()
        reply, failure = http_calls.read_response(self._wire, self._status_code, body, drained=drained)
        if reply is None:
            return None, failure
        attributes = self._reply_attributes(reply)
        if self._is_stream and self.received.times_ns and self._status_code < 300:
            attributes[names.TIME_TO_FIRST_CHUNK] = (self.received.times_ns[0] - self._start_ns) / 1e9
        self.span.set_attributes(attributes)
        if failure is None or failure.type != http_calls.UNREADABLE_REPLY:
            return reply, failure
        warn_once("otel-traj could not read a model's reply, and recorded the call as failed.")
        return None, failure

    def _reply_attributes(self, reply: Reply) -> genai_writer.Attributes:
        attributes = genai_writer.reply_attributes(reply, content=self.recorder.content)
        if self._is_redacted:
            # They would spell what was removed.
            attributes = without_tokens(attributes)
        if self._limit is not None:
            self._limit.fit_reply(attributes)
        return attributes

    def read_reply(self, body: bytes) -> Reply:
        return http_calls.read_reply(self._wire, body)


class Poll:
    """Has no span of its own. The first poll that finds the response finished hands it to the call that began it."""

    span = None

    def __init__(self, response_id: str, call: CapturedCall) -> None:
        self.recorder = call.recorder
        self.received = Received()
        self._response_id, self._call = response_id, call
        self._succeeded = False
        self._decompress: Callable[[bytes], bytes] | None = None

    def answered(self, status_code: int, decompress: Callable[[bytes], bytes] | None = None) -> None:
        self._succeeded, self._decompress = 200 <= status_code < 300, decompress

    def end(self, error: BaseException | None = None, *, drained: bool = False, dropped: bool = False) -> None:
        # A poll that fails says nothing about the response.
        if not self._succeeded:
            return
        self._succeeded = False
        with Guard("reading a background response"):
            body = b"".join(self.received.chunks)
            self.received.release()
            reply = self._call.read_reply(body if self._decompress is None else self._decompress(body))
            if reply.pending or not reply.complete or reply.id != self._response_id:
                self._call.keep_waiting()
            elif _pending.pop(self._response_id, None):
                self._call.finish(reply)


def start_call(
    recorder: Recorder, method: str, url: Url, headers: MutableMapping[str, str], read_body: Callable[[], bytes]
) -> CapturedCall | Poll | None:
    """What follows a request that is about to be sent, if anything does.

    `read_body` is called only for a model API's path. It raises ValueError if reading would use the body up.
    `headers` are changed only in a request to our own proxy.
    """
    path = url.path
    if poll := poll_for(method, path):
        return poll if may_start_call() else None
    if not http_calls.may_be_call(method, path):
        return None
    upstream = upstream_behind(url.host, url.port)
    if not may_start_call(format_for(path)):
        # What the application keeps out of the record, the proxy must leave out too.
        if upstream:
            headers[CAPTURED_HEADER] = "true"
        return None
    try:
        content = read_body()
        call = http_calls.read_call(method, url, headers, content, remember=recorder.content)
    except ValueError:
        if not upstream:
            warn_once("otel-traj skipped a request to %s: its body is streamed, or is not JSON.", path)
        return None
    if call is None:
        return None
    if upstream:
        call = dataclasses.replace(call, host=upstream[0], port=upstream[1])
        headers[CAPTURED_HEADER] = "true"
    return CapturedCall(recorder, call, path, content, Client(caller_now(), {}), time.time_ns())


def may_be_poll(method: str, path: str) -> bool:
    return method in ("GET", "POST") and _POLL_PATH.search(path) is not None


def poll_for(method: str, path: str) -> Poll | None:
    """The poll that this request is, if it fetches or cancels a pending response."""
    found = _POLL_PATH.search(path) if _pending and method in ("GET", "POST") else None
    return Poll(found[1], call) if found and (call := _pending.get(found[1])) else None


def end_failed_run() -> None:
    """End the run whose last call failed in this task or thread: its client is no longer retrying."""
    open_runs.end_failed(caller_now())


def end_open_calls() -> None:
    """For when capture stops. Inferred runs end too."""
    for call in list(_open_calls.values()):
        call.end(dropped=True)
    _pending.clear()
    open_runs.end_all()


def _may_be_acted_on(reply: Reply) -> bool:
    """An agent may stop reading a stream at the finish reason, or as soon as the text has called a tool."""
    return any(reply.finish_reasons) or any(map(read_calls, reply.choices))


def _await_reply(response_id: str, call: CapturedCall) -> None:
    _pending[response_id] = call
    if len(_pending) > PENDING_LIMIT:
        warn_once("otel-traj has too many unfinished background responses, and stops following the oldest.")
        _pending.pop(next(iter(_pending.copy())), None)
