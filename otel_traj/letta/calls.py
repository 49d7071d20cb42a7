"""letta-client's message calls, seen as HTTP traffic.

That is one place for every resource, sync or async, raw or parsed. It also shows what the SDK hides: each retry,
which may be a run of its own on the server, and a stream's error event.
"""

import os
import re
import time
from collections.abc import Callable, Hashable
from typing import Any

import httpx
from opentelemetry.trace import Span

from otel_traj import jsontext
from otel_traj.capture.guard import Guard
from otel_traj.capture.http.streams import Received
from otel_traj.capture.recorder import Recorder, failure_of
from otel_traj.capture.scope import caller_now, scope_now
from otel_traj.document import Failure
from otel_traj.letta import records
from otel_traj.letta.completing import completer, may_fetch
from otel_traj.letta.watches import Seen, ServerAccess, WatchedRun, run_id_of
from otel_traj.providers import streams, values

_STARTS = ("messages", "messages/stream", "messages/async")
# Failures that come before any run, and that the SDK retries.
_RETRIED_STATUSES = (408, 409, 429, 503)
_NOT_CONNECTED = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)

_open_calls: dict[int, "_LettaCall"] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_calls.clear)


def start(recorder: Recorder, client: Any, request: httpx.Request, route: re.Match[str]) -> "_LettaCall | None":
    """`route` has the groups base, resource, id and action."""
    resource, action = route["resource"], route["action"]
    if request.method == "GET":
        watch = completer.watch_of(route["id"]) if resource == "runs" and action in (None, "messages") else None
        return _Poll(recorder, watch, newest_first=request.url.params.get("order") == "desc") if watch else None
    resumes = action == "stream" and resource != "agents"
    if request.method != "POST" or not (resumes or (action in _STARTS and resource != "runs")):
        return None
    body = values.mapping(jsontext.parsed(request.read().decode("utf-8", "replace")))
    known = records.LettaRun(agent_id=values.text(body.get("agent_id")), start_ns=time.time_ns())
    if resource == "runs":
        known.id = route["id"]
    elif resource == "agents" or route["id"].startswith("agent-"):
        known.agent_id = route["id"]
    elif route["id"] != "default":
        known.conversation_id = route["id"]
    parent = scope_now().parent
    access = ServerAccess(client, request, route["base"]) if may_fetch() else None
    completer.prepare()
    if resumes:
        return _Resumption(
            recorder,
            known.id,
            bool(body.get("starting_after")),
            lambda: WatchedRun(recorder, parent, known, {}, access),
        )
    retry_key = (caller_now(), request.url.path, request.content)
    is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
    watch = completer.take_for_retry(retry_key) if is_retry else None
    watch = watch or WatchedRun(recorder, parent, known, body, access)
    watch.access = access
    watch.in_background |= action == "messages/async"
    return _Start(recorder, watch, retry_key)


def flush(timeout_s: float) -> None:
    completer.flush(timeout_s)


def stop() -> None:
    for call in list(_open_calls.values()):
        call.end(dropped=True)
    completer.stop()


class _LettaCall:
    """Buffers the reply's bytes and parses them once. It holds no response, so a dropped one can be collected."""

    span: Span | None = None

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._status_code: int | None = None
        self._decompress: Callable[[bytes], bytes] | None = None
        self.received = Received()
        _open_calls[id(self)] = self

    def answered(self, status_code: int, decompress: Callable[[bytes], bytes] | None = None) -> None:
        self._status_code, self._decompress = status_code, decompress

    def end(self, error: BaseException | None = None, *, drained: bool = False, dropped: bool = False) -> None:
        # Popping is atomic and takes no lock, so it is safe from any thread and from a finalizer.
        if _open_calls.pop(id(self), None) is None:
            return
        chunks, times_ns = self.received.chunks, self.received.times_ns
        with Guard("reading Letta's reply"):
            # A dropped stream is noticed whenever the garbage collector runs, long after its last use.
            end_ns = times_ns[-1] if dropped and times_ns else time.time_ns()
            if self._decompress is not None:
                chunks[:], times_ns[:] = [self._decompress(self._body())], [end_ns]
            self._ended(error, drained, end_ns)
        self.received.release()

    def _ended(self, error: BaseException | None, drained: bool, end_ns: int) -> None:
        raise NotImplementedError

    @property
    def _succeeded(self) -> bool:
        return self._status_code is not None and 200 <= self._status_code < 300

    def _body(self) -> bytes:
        return b"".join(self.received.chunks)

    def _json(self) -> Any:
        return jsontext.parsed(self._body().decode("utf-8", "replace").strip())

    def _events(self) -> Seen:
        """Each event of a stream, with the time of the chunk that ended it."""
        seen: Seen = []
        pending = bytearray()
        chunks = self.received.chunks
        for index, (chunk, at_ns) in enumerate(zip(chunks, self.received.times_ns, strict=False), 1):
            searched = max(len(pending) - 3, 0)
            pending += chunk
            cut = max(pending.rfind(b"\n\n", searched), pending.rfind(b"\n\r\n", searched)) + 1
            whole = len(pending) if index == len(chunks) else cut
            seen += [(event, at_ns) for event in streams.read_events(bytes(pending[:whole])) if isinstance(event, dict)]
            del pending[:whole]
        return seen


class _Start(_LettaCall):
    def __init__(self, recorder: Recorder, watch: WatchedRun, retry_key: Hashable) -> None:
        super().__init__(recorder)
        self._watch, self.span, self._retry_key = watch, watch.span, retry_key

    def _ended(self, error: BaseException | None, drained: bool, end_ns: int) -> None:
        watch = self._watch
        watch.last_seen_ns, watch.failure = end_ns, failure_of(error)
        try:
            if self._succeeded:
                self._read_reply(drained)
            elif self._status_code is not None:
                watch.failure = records.read_failure(self._json(), str(self._status_code))
        finally:
            if watch.run_id is None:
                watch.is_over = True
                may_be_retried = self._status_code in _RETRIED_STATUSES or isinstance(error, _NOT_CONNECTED)
                watch.retry_key = self._retry_key if may_be_retried else None
                # Only an error inside the server can have left a run behind.
                if may_be_retried or self._status_code not in range(500, 600):
                    watch.access = None
            completer.add(watch)

    def _read_reply(self, drained: bool) -> None:
        watch, body = self._watch, self._json()
        if not isinstance(body, dict):
            watch.add_reply(self._events())
        elif "messages" in body:
            messages = values.objects(body["messages"])
            for key, kind in (("stop_reason", "stop_reason"), ("usage", "usage_statistics")):
                if isinstance(body.get(key), dict):
                    messages.append(body[key] | {"message_type": kind})
            watch.add_reply([(message, None) for message in messages])
            watch.is_over = True
        else:
            watch.add_run(body)
        if drained and watch.run_id is None and not watch.is_over:
            watch.failure = Failure("unreadable_reply", self._body()[:200].decode("utf-8", "replace"))


class _Resumption(_LettaCall):
    """A stream of a run that is under way. Which run that is may show only in its events."""

    def __init__(self, recorder: Recorder, run_id: str | None, continues: bool, new: Callable[[], WatchedRun]) -> None:
        super().__init__(recorder)
        self._run_id, self._continues, self._new_watch = run_id, continues, new

    def _ended(self, error: BaseException | None, drained: bool, end_ns: int) -> None:
        seen = self._events() if self._succeeded else []
        if not seen or (run_id := self._run_id or run_id_of(seen)) is None:
            return
        if watch := completer.watch_of(run_id):
            watch.last_seen_ns = end_ns
            watch.add_reply(seen, continues=self._continues)
            completer.note_update(watch)
        elif not completer.knows(run_id):
            watch = self._new_watch()
            watch.last_seen_ns, watch.in_background = end_ns, True
            watch.add_reply(seen)
            completer.add(watch)


class _Poll(_LettaCall):
    """The caller's own look at a run that waits, or at its messages."""

    def __init__(self, recorder: Recorder, watch: WatchedRun, *, newest_first: bool) -> None:
        super().__init__(recorder)
        self._watch, self._newest_first = watch, newest_first

    def _ended(self, error: BaseException | None, drained: bool, end_ns: int) -> None:
        body = self._json() if self._succeeded else None
        if isinstance(body, dict):
            self._watch.add_run(body)
        elif isinstance(body, list):
            self._watch.add_polled(values.objects(body[::-1] if self._newest_first else body))
        completer.note_update(self._watch)
