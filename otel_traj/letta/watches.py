"""A Letta run that this process began or joined, from its request until its spans are written."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import httpx

from otel_traj.capture.guard import warn_once
from otel_traj.capture.recorder import Parent, Recorder
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import Attributes
from otel_traj.document import Failure
from otel_traj.letta import records
from otel_traj.letta.messages import read_messages
from otel_traj.letta.records import Json, is_finished, time_ns
from otel_traj.letta.rest import Server, Stored
from otel_traj.letta.spans import plan
from otel_traj.providers import values

Seen = list[tuple[Json, int | None]]

_FETCH_LIMIT_S = 10.0
_CLOCK_SLACK_NS = 10**9
_FAILED_RUNS_SEARCHED = 20
_NOT_FOR_READING = ("content-", "x-stainless-", "accept", "host", "idempotency-key", "traceparent", "tracestate")


class ServerAccess:
    """How to reach the caller's Letta server, with the caller's credentials, which are never recorded."""

    def __init__(self, client: Any, request: httpx.Request, base_path: str) -> None:
        self._base_url = request.url.copy_with(path=base_path or "/")
        # Not a copy: httpx adds the client's `auth` while it sends.
        self._headers = request.headers
        # httpx has no public way to learn how a client connects.
        self._transport = client._transport_for_url(request.url)

    @contextmanager
    def server(self) -> Iterator[Server]:
        headers = {name: value for name, value in self._headers.items() if not name.startswith(_NOT_FOR_READING)}
        deadline = time.monotonic() + _FETCH_LIMIT_S
        theirs = self._transport
        if isinstance(theirs, httpx.BaseTransport) and type(theirs) is not httpx.HTTPTransport:
            yield Server(self._base_url, headers, theirs, deadline)
            return
        # Connections of our own, so that the caller never waits for one that we hold.
        pool = getattr(theirs, "_pool", None)
        proxy = None
        if proxy_url := getattr(pool, "_proxy_url", None):
            proxy = httpx.Proxy(bytes(proxy_url).decode(), headers=getattr(pool, "_proxy_headers", None))
        verify = getattr(pool, "_ssl_context", None) or True
        with httpx.HTTPTransport(verify=verify, uds=getattr(pool, "_uds", None), proxy=proxy) as ours:
            yield Server(self._base_url, headers, ours, deadline)


class WatchedRun:
    def __init__(
        self, recorder: Recorder, parent: Parent, known: records.LettaRun, request: Json, access: ServerAccess | None
    ):
        """`known` has what the request's address tells. Without `access`, nothing is fetched."""
        self.recorder, self._parent, self._known, self._request, self.access = recorder, parent, known, request, access
        self.run_id = known.id
        self.in_background = request.get("background") is True
        # Whether the caller has seen the run end, and when it last heard of it.
        self.is_over = False
        self.last_seen_ns = known.start_ns
        # The HTTP call's own failure. It is the run's only if no run id ever came.
        self.failure: Failure | None = None
        # Set if the call began no run and the SDK may send it again: what such a retry has in common with it.
        self.retry_key: Hashable | None = None
        self._seen: Seen = []
        self._seen_run: Json = {}
        self._polled: dict[tuple[str, str], Json] = {}
        self._stored: Stored | None = None
        attributes: Attributes = {names.OPERATION: "invoke_agent"}
        if parent.run_id is not None:
            attributes[names.RUN_NESTED] = True
        name = f"invoke_agent {known.agent_id or ''}".rstrip()
        self.span = recorder.start(name, attributes, parent, start_ns=known.start_ns)

    def add_reply(self, seen: Seen, *, continues: bool = False) -> None:
        """A resumed stream repeats everything, unless it `continues` after a given piece."""
        numbers = {message.get("seq_id") for message, _ in self._seen if values.count(message.get("seq_id"))}
        if numbers or continues:
            self._seen += [each for each in seen if values.count(each[0].get("seq_id")) not in numbers]
        elif len(seen) >= len(self._seen):
            self._seen = seen
        self.run_id = self.run_id or run_id_of(seen)
        self.is_over |= any(message.get("message_type") in ("stop_reason", "error_message") for message, _ in seen)

    def add_run(self, run: Json) -> None:
        self.run_id = self.run_id or values.text(run.get("id"))
        self._seen_run = run
        self.is_over |= is_finished(run)

    def add_polled(self, messages: list[Json]) -> None:
        """A page of the run's messages, oldest first."""
        self._polled |= {(str(item.get("id")), str(item.get("message_type"))): item for item in messages}

    def fetch(self, access: ServerAccess, *, is_last_attempt: bool, is_taken: Callable[[str], bool]) -> bool:
        """Ask the server about the run. Returns whether there is no more to learn."""
        with access.server() as server:
            run = server.run(self.run_id) if self.run_id else self._find_failed_run(server, is_taken)
            if run is None:
                return True
            if not (is_finished(run) or self.is_over or is_last_attempt):
                return False
            self.run_id = run_id = self.run_id or run["id"]
            self._stored = stored = Stored(run, server.steps(run_id))
            stored.messages = server.messages(run_id)
            return stored.is_settled

    def _find_failed_run(self, server: Server, is_taken: Callable[[str], bool]) -> Json | None:
        """An HTTP 500 does not name its run. It is the agent's only one that failed so, during the call."""
        if self.failure is None or not self._known.agent_id:
            return None
        earliest_ns, latest_ns = self._known.start_ns - _CLOCK_SLACK_NS, self.last_seen_ns + _CLOCK_SLACK_NS
        found = [
            run
            for run in islice(server.runs(agent_id=self._known.agent_id, statuses="failed"), _FAILED_RUNS_SEARCHED)
            if values.mapping(run.get("metadata")).get("error") == self.failure.message
            and earliest_ns <= (time_ns(run.get("created_at")) or 0)
            and (time_ns(run.get("completed_at")) or latest_ns) <= latest_ns
            and values.text(run.get("id"))
            and not is_taken(run["id"])
        ]
        return found[0] if len(found) == 1 else None

    def write(self) -> None:
        record = self._record()
        for kind in record.unknown_types:
            warn_once("otel-traj left out Letta messages of the unknown type %r, and recorded a gap.", kind)
        recorder = self.recorder
        root, children = plan(record, "client", content=recorder.content)
        inside = self._parent._replace(span=self.span)
        for child in children:
            span = recorder.start(
                child.name, child.attributes, inside, child.kind, detached=True, start_ns=child.start_ns
            )
            recorder.end(span, child.failure, cancelled=child.cancelled, end_ns=child.end_ns)
        self.span.set_attributes(root.attributes)
        recorder.end(self.span, root.failure, cancelled=root.cancelled, end_ns=root.end_ns)

    def _record(self) -> records.LettaRun:
        known, stored = self._known, self._stored
        record = read_messages(self._seen)
        record.id, record.agent_id, record.conversation_id = self.run_id, known.agent_id, known.conversation_id
        record.start_ns, record.end_ns = known.start_ns, self.last_seen_ns
        record.in_background = self.in_background and self.run_id is not None
        record.add_run(self._seen_run)
        if messages := (stored and stored.messages) or list(self._polled.values()):
            record.prefer(read_messages((message, None) for message in messages))
        if stored is not None:
            record.add_run(stored.run)
            record.add_steps(stored.steps, {})
        run = stored.run if stored else self._seen_run
        created_ns, completed_ns = time_ns(run.get("created_at")), time_ns(run.get("completed_at"))
        if created_ns and completed_ns and (self.in_background or not self.is_over):
            # By its length, since the two clocks may differ.
            record.end_ns = min(known.start_ns + max(completed_ns - created_ns, 0), time.time_ns())
        if record.id is None:
            record.failure = record.failure or self.failure
        record.add_request(self._request)
        record.add_totals()
        return record


def run_id_of(seen: Seen) -> str | None:
    return next((run_id for message, _ in seen if (run_id := values.text(message.get("run_id")))), None)
