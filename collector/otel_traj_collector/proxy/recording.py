"""Hands the proxy's exchanges to capture, on a thread of its own: forwarding only notes bytes and times."""

import dataclasses
import functools
import hashlib
import itertools
import mmap
import queue
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

import cramjam
import httpcore

from otel_traj.capture import recorder
from otel_traj.capture.guard import Guard, warn_once
from otel_traj.capture.http import calls
from otel_traj.capture.http.calls import CapturedCall, Poll
from otel_traj.capture.http.proxies import CAPTURED_HEADER
from otel_traj.capture.http.streams import Received
from otel_traj.capture.recorder import Parent, Recorder
from otel_traj.capture.replaying import ForkSpan
from otel_traj.capture.runs import inference
from otel_traj.capture.runs.labels import Labels
from otel_traj.capture.runs.pending import WaitingSteps
from otel_traj.capture.scope import Scope, current_scope, scope_now
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes, text_attributes
from otel_traj.providers import Request, http_calls
from otel_traj.providers.http_calls import SplitUrl
from otel_traj_collector.proxy.sub_runs import SubRuns
from otel_traj_collector.proxy.upstream import OUR_HEADERS, Headers, Upstream, keys_in

# The limit for one request or reply, before and after it is decompressed. More is forwarded, and not recorded.
BODY_LIMIT_BYTES = 2**26
# The limit for all the bodies that wait for the recording thread.
BACKLOG_LIMIT_BYTES = 2**28

# The headers that name a session: ours, then Claude Code's, Codex's and OpenCode's.
_SESSION_HEADERS = (f"{OUR_HEADERS}conversation", "x-claude-code-session-id", "session-id", "x-opencode-session-id")
_SHORTEST_KEY = 8
_FAILURES_KEPT = 1024
# cramjam, because HTTP clients start to ask for an encoding once brotli or zstandard is installed beside them.
_CODECS = {"gzip": cramjam.gzip, "x-gzip": cramjam.gzip, "deflate": cramjam.zlib}
_CODECS |= {"br": cramjam.brotli, "zstd": cramjam.zstd}


class _Owner(NamedTuple):
    """Whose call it is. Calls that differ in any of these fields are never inferred to be one run."""

    agent: str | None
    user: str | None
    conversation: str | None
    run: str | None

    def labels(self) -> Attributes:
        of_agent = {names.AGENT_ID: self.agent, names.AGENT_NAME: self.agent}
        return text_attributes(of_agent | {names.USER_ID: self.user, names.CONVERSATION_ID: self.conversation})


class Exchange:
    """A request and its reply as the event loop sees them. Its methods do no more than note and queue."""

    def __init__(
        self, recording: "Recording", url: SplitUrl, request: httpcore.Request, headers: Mapping[str, str]
    ) -> None:
        self.method, self.url, self.headers = request.method.decode(), url, headers
        self.body: bytes | None = None
        self.start_ns = time.time_ns()
        self.status_code: int | None = None
        self.is_replayed = False
        self.received = Received()
        self._recording = recording
        self._sent = (request.url.target, request.headers)
        self._reply_headers: Headers = []
        self._reply_bytes = 0
        self._has_begun = self._has_ended = False

    def requested(self, body: bytes | None) -> None:
        if body is None:
            warn_once("The proxy forwarded a request of more than 64 MiB, and did not record it.")
        self.body = body

    def begin(self) -> None:
        if not self._has_begun and self.body is not None:
            self._has_begun = True
            self._recording.submit(functools.partial(self._recording.begin, self), len(self.body))

    def answered(self, status_code: int, headers: Headers) -> None:
        self._reply_headers, self.status_code = headers, status_code

    def add(self, chunk: bytes) -> None:
        if self._reply_bytes <= BODY_LIMIT_BYTES:
            self._reply_bytes += len(chunk)
            self.received.add(chunk)

    def end(self, error: BaseException | None = None, *, drained: bool = False) -> None:
        self.begin()
        if self._has_begun and not self._has_ended:
            self._has_ended = True
            if self._reply_bytes > BODY_LIMIT_BYTES:
                warn_once("The proxy forwarded a reply of more than 64 MiB, and recorded only its start.")
            work = functools.partial(self._recording.end, self, error, drained, time.time_ns())
            self._recording.submit(work, self._reply_bytes)

    def reply_decoder(self) -> Callable[[bytes], bytes]:
        """A function that decompresses the reply and hides keys.

        It holds no reference to the exchange, so that can be freed.
        """
        encodings = b",".join(value for name, value in self._reply_headers if name.lower() == b"content-encoding")
        # An error may quote the key that it refuses.
        has_succeeded = 200 <= (self.status_code or 0) < 300
        keys = [] if has_succeeded else [key for key in keys_in(*self._sent) if len(key) >= _SHORTEST_KEY]

        def decode(body: bytes) -> bytes:
            body = decompressed(body, header_text(encodings))
            for key in keys:
                body = body.replace(key, b"[key]")
            return body

        return decode


class _NamedRun:
    """A run that clients name in a header. Nothing tells of its end, so it ends when it has been idle for long."""

    def __init__(self, active: Recorder, run_id: str, labels: Attributes, start_ns: int) -> None:
        attributes = {names.OPERATION: "invoke_agent", **labels}
        span = active.start("invoke_agent", attributes, Parent(run_id=run_id), start_ns=start_ns)
        self.scope = Scope(span, run_id, labels=Labels(labels, None))
        self.active_ns = start_ns
        # Sessions are held here, since otherwise only the steps that wait in one keep it alive.
        self.sessions: set[WaitingSteps] = set()
        self._recorder, self._span = active, span

    def end(self) -> None:
        self._recorder.end(self._span, end_ns=self.active_ns)


class _OpenCall(NamedTuple):
    call: CapturedCall | Poll
    request: Request | None = None
    waiting: WaitingSteps | None = None
    run: _NamedRun | None = None
    # What a retry has in common with this call, and its caller.
    attempt: tuple[Hashable, int] | None = None


class Recording:
    """Records exchanges on its own thread.

    Calls join the run in which this is made, if there is one. `agent_id` is for the calls that name no agent.
    """

    def __init__(self, agent_id: str | None) -> None:
        self.calls = 0
        self._agent_id = agent_id
        self._outer = scope_now()
        self._queue: queue.SimpleQueue[tuple[Callable[[], None], int] | None] = queue.SimpleQueue()
        # Each counter is written by one thread only, and so needs no lock.
        self._queued_bytes = self._done_bytes = 0
        self._thread = threading.Thread(target=self._work, name="otel-traj-proxy-recording", daemon=True)
        # Only the recording thread uses the fields below.
        self._open: dict[Exchange, _OpenCall] = {}
        self._sessions: weakref.WeakValueDictionary[_Owner, WaitingSteps] = weakref.WeakValueDictionary()
        self._outer_sessions: set[WaitingSteps] = set()
        self._runs: dict[str, _NamedRun] = {}
        self._sub_runs = SubRuns()
        self._callers = itertools.count()
        self._failed: OrderedDict[Hashable, list[int]] = OrderedDict()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._queue.put(None)
        self._thread.join()

    def exchange_for(
        self, upstream: Upstream, request: httpcore.Request, headers: Mapping[str, str]
    ) -> Exchange | None:
        """An exchange to record the request in, or None if the request is only to be forwarded."""
        with Guard("looking at a request"):
            method, path = request.method.decode(), unquote(request.url.target.partition(b"?")[0])
            if recorder.active is None or CAPTURED_HEADER in headers:
                return None
            if not http_calls.may_be_call(method, path) and not calls.may_be_poll(method, path):
                return None
            if self._queued_bytes - self._done_bytes > BACKLOG_LIMIT_BYTES:
                warn_once("The proxy gets calls faster than it can record them, and leaves some out. Start another.")
                return None
            return Exchange(self, SplitUrl(upstream.scheme, upstream.host, upstream.port, path), request, headers)
        return None

    def submit(self, work: Callable[[], None], size_bytes: int) -> None:
        self._queued_bytes += size_bytes
        self._queue.put((work, size_bytes))

    def _work(self) -> None:
        swept_at = time.monotonic()
        while True:
            with suppress(queue.Empty):
                if not self._do(self._queue.get(timeout=inference.SWEEP_EVERY_S)):
                    break
            if time.monotonic() - swept_at >= inference.SWEEP_EVERY_S:
                swept_at = time.monotonic()
                self._end_named_runs(inference.IDLE_S)
                self._sub_runs.sweep()
        self._end_named_runs(float("-inf"))
        self._sub_runs.sweep(everything=True)

    def _do(self, item: tuple[Callable[[], None], int] | None) -> bool:
        if item is not None:
            with Guard("recording a call in the proxy"):
                item[0]()
            self._done_bytes += item[1]
        return item is not None

    def begin(self, exchange: Exchange) -> None:
        if (active := recorder.active) is None:
            return
        path, headers = exchange.url.path, exchange.headers
        if poll := calls.poll_for(exchange.method, path):
            poll.received = exchange.received
            self._open[exchange] = _OpenCall(poll)
            return
        body, exchange.body = decompressed(exchange.body or b"", headers.get("content-encoding", "")), None
        try:
            call = http_calls.read_call(exchange.method, exchange.url, headers, body, remember=active.content)
        except ValueError:
            warn_once("The proxy did not record a request to %s: its body is not JSON, or is too large.", path)
            return
        if call is None:
            return
        owner = self._owner(headers)
        if owner.conversation and call.resends == 0:
            # Coding agents retry by themselves, and their SDK takes each attempt for the first.
            call = dataclasses.replace(call, resends=None)
        labels = owner.labels()
        run = self._named_run(active, owner, labels, exchange.start_ns) if owner.run else None
        waiting = self._sessions.setdefault(owner, WaitingSteps())
        scope = (run.scope if run else self._outer)._replace(waiting=waiting, step=None)
        if scope.run_id is not None:
            (run.sessions if run else self._outer_sessions).add(waiting)
            scope = scope._replace(labels=Labels(labels, scope.labels))
        current_scope.set(scope._replace(has_conversation_id=scope.has_conversation_id or bool(owner.conversation)))
        self._catch_up(call.request, waiting)
        key = (owner, exchange.url, hash(body))
        failed = self._failed.get(key) if call.resends != 0 else None
        caller = failed.pop() if failed else next(self._callers)
        begin_run = functools.partial(self._sub_runs.begin, owner, bool(owner.conversation), waiting, call.request)
        client = inference.Client(caller, labels, begin_run)
        captured = CapturedCall(active, call, path, body, client, exchange.start_ns)
        captured.received = exchange.received
        if isinstance(captured.span, ForkSpan):
            captured.span.note_answer(replayed=exchange.is_replayed)
        self._open[exchange] = _OpenCall(captured, call.request, waiting, run, (key, caller))
        self.calls += 1

    def end(self, exchange: Exchange, error: BaseException | None, drained: bool, end_ns: int) -> None:
        if (opened := self._open.pop(exchange, None)) is None:
            return
        if exchange.status_code is not None:
            opened.call.answered(exchange.status_code, exchange.reply_decoder())
        if isinstance(opened.call, Poll):
            opened.call.end()
            return
        opened.call.end(error, drained=drained, at_ns=end_ns)
        if opened.run is not None:
            opened.run.active_ns = max(opened.run.active_ns, end_ns)
        if opened.call.has_failed and opened.attempt is not None:
            self._failed.setdefault(opened.attempt[0], []).append(opened.attempt[1])
            if len(self._failed) > _FAILURES_KEPT:
                self._failed.popitem(last=False)

    def _catch_up(self, request: Request, waiting: WaitingSteps) -> None:
        """Reads the open replies that this request may follow.

        A client may go on as soon as it has read a reply's last event, before the upstream has ended the stream.
        """
        for exchange, opened in self._open.items():
            if opened.waiting is not waiting or not 200 <= (exchange.status_code or 0) < 300:
                continue
            if isinstance(opened.call, CapturedCall) and opened.request and _may_follow(opened.request, request):
                opened.call.answered(200, exchange.reply_decoder())
                opened.call.catch_up()

    def _owner(self, headers: Mapping[str, str]) -> _Owner:
        agent, user, run = (headers.get(OUR_HEADERS + name) or None for name in ("agent", "user", "run"))
        return _Owner(agent or self._agent_id, user, next(filter(None, map(headers.get, _SESSION_HEADERS)), None), run)

    def _named_run(self, active: Recorder, owner: _Owner, labels: Attributes, start_ns: int) -> _NamedRun:
        run_id = _run_id(owner.run or "", owner.user, owner.conversation)
        if run_id not in self._runs:
            self._runs[run_id] = _NamedRun(active, run_id, labels, start_ns)
        return self._runs[run_id]

    def _end_named_runs(self, idle_s: float) -> None:
        busy = {opened.run for opened in self._open.values()}
        for run_id, run in list(self._runs.items()):
            if run not in busy and time.time_ns() - run.active_ns >= idle_s * 1e9:
                with Guard("ending a run in the proxy"):
                    self._runs.pop(run_id).end()


def _run_id(name: str, user: str | None, conversation: str | None) -> str:
    """The id of a named run. It is a hash, as ids are not redacted, and differs between users and sessions."""
    return hashlib.sha256(repr((name, user, conversation)).encode()).hexdigest()[:32]


def header_text(value: bytes) -> str:
    """Decodes a header's value. Most clients write UTF-8, and JavaScript's write Latin-1."""
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def _may_follow(earlier: Request, later: Request) -> bool:
    """Whether `later` may continue `earlier`. This cheap test saves reading every open stream for each request."""
    if later.previous_response_id or later.conversation_id:
        return True
    count = len(earlier.messages)
    return 0 < count < len(later.messages) and earlier.messages[-1].text == later.messages[count - 1].text


def decompressed(body: bytes, encodings: str) -> bytes:
    """Decompresses as much as it can of a body that may be cut short, up to the limit."""
    for encoding in reversed(encodings.lower().split(",")):
        if codec := _CODECS.get(encoding.strip()):
            # A mapping takes memory only where it is written.
            room = mmap.mmap(-1, BODY_LIMIT_BYTES)
            output = cramjam.Buffer(room, copy=False)
            with suppress(cramjam.DecompressionError):
                codec.decompress_into(body, output)
            body = room[: output.tell()]
    return body
