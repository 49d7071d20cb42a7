"""A Letta server on loopback that replays recordings, and pages its lists as the real one does (pagination.json)."""

import json
import re
import threading
import warnings
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

RECORDINGS = Path(__file__).parents[1] / "recordings" / "letta-server"
SCENARIOS = sorted(path.name for path in RECORDINGS.iterdir() if path.is_dir())


def recorded(scenario, name):
    return json.loads((RECORDINGS / scenario / f"{name}.json").read_text())


def events_of(scenario, call):
    text = (RECORDINGS / scenario / call["response_file"]).read_text()
    return [f"{event}\n\n".encode() for event in text.split("\n\n") if event.strip()]


def edited(value, edits):
    """With each key of `edits` replaced by its value, in every text at any depth."""
    if isinstance(value, dict):
        return {name: edited(item, edits) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [edited(item, edits) for item in value]
    if isinstance(value, bytes):
        return edited(value.decode(), edits).encode()
    for old, new in edits.items() if isinstance(value, str) else ():
        value = value.replace(old, new)
    return value


@dataclass
class Seen:
    method: str
    path: str
    query: dict
    headers: dict


class LettaServer:
    """`runs` are rest.json's entries, oldest first. `replies` answer the POSTs to each path, in turn.

    A reply is (status, JSON) or (status, [bytes]) for a stream, in which an Event is waited for and None cuts the line.
    `overrides` gives such a reply, or a function that returns one or None, for every GET of a path.
    """

    def __init__(self, *scenarios, key=None, edits=None):
        self.key, self.runs, self.replies, self.overrides, self.requests = key, [], {}, {}, []
        for scenario in scenarios:
            self.runs += edited(recorded(scenario, "rest"), edits or {})
            for call in recorded(scenario, "client_calls"):
                body = events_of(scenario, call) if "response_file" in call else call.get("response")
                if call["method"] == "POST":
                    self.replies.setdefault(call["path"], deque()).append((call["status"], edited(body, edits or {})))
        self.runs.sort(key=lambda entry: entry["run"]["created_at"])
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.letta = self
        self._http.handle_error = lambda *_: None  # Tests hang up on purpose.
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    @property
    def reads(self):
        return [request for request in self.requests if request.method == "GET"]

    def answer(self, request):
        self.requests.append(request)
        if self.key and request.headers.get("authorization") != f"Bearer {self.key}":
            return 401, {"detail": "Unauthorized"}
        if request.method == "POST":
            waiting = self.replies.get(request.path)
            return waiting.popleft() if waiting else (404, {"detail": "Not Found"})
        override = self.overrides.get(request.path)
        return (override() if callable(override) else override) or self._read(request.path, request.query)

    def _read(self, path, query):
        if path == "/v1/runs/":
            return self._list_runs(query)
        agents = [{"id": each, "name": name_of(each)} for each in {entry["run"]["agent_id"] for entry in self.runs}]
        if path == "/v1/agents/":
            return 200, [agent for agent in agents if query.get("name") in (None, agent["name"])]
        found = {f"/v1/agents/{agent['id']}": agent for agent in agents}
        for entry in self.runs:
            base = f"/v1/runs/{entry['run']['id']}"
            if path == f"{base}/steps":
                return 200, _page(entry["steps"], query, "desc", follows_order=True)
            if path == f"{base}/messages":
                return 200, _page(entry["messages"], query, "asc")
            if path == base:
                return 200, entry["run"]
            for metrics in entry["step_metrics"] if path.endswith("/metrics") else ():
                if path == f"/v1/steps/{metrics.get('id')}/metrics":
                    return 200, metrics
        return (200, found[path]) if path in found else (404, {"detail": "Not Found"})

    def _list_runs(self, query):
        if int(query.get("limit", 100)) > 1000:
            return 422, {"detail": "limit"}
        runs = [entry["run"] for entry in self.runs]
        for name, field in (("agent_id", "agent_id"), ("statuses", "status")):
            runs = [run for run in runs if query.get(name) in (None, run[field])]
        runs = runs[::-1] if query.get("order", "desc") == "desc" else runs
        ids = [run["id"] for run in runs]
        # In either order, `before` gives what follows the cursor and `after` what precedes it.
        if "before" in query:
            runs = runs[ids.index(query["before"]) + 1 :]
        elif "after" in query:
            runs = runs[: ids.index(query["after"])]
        return 200, runs[: int(query.get("limit", 100))]


def name_of(agent_id):
    return f"helper-{agent_id[6:10]}"


def _page(items, query, default_order, follows_order=False):
    """The limit counts rows, and the items of one row share its id."""
    rows = list(dict.fromkeys(item["id"] for item in items))
    descending = query.get("order", default_order) == "desc"
    if descending and follows_order:
        rows.reverse()
    if "after" in query:
        rows = rows[rows.index(query["after"]) + 1 :]
    elif "before" in query:
        rows = rows[: rows.index(query["before"])]
    if descending and not follows_order:
        rows.reverse()
    return [item for row in rows[: int(query.get("limit", 100))] for item in items if item["id"] == row]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        url = urlsplit(self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, body = self.server.letta.answer(Seen(self.command, url.path, dict(parse_qsl(url.query)), headers))
        self.send_response(status)
        self.send_header("retry-after-ms", "1")
        if isinstance(body, list) and body and not isinstance(body[0], dict):
            self._stream(body)
            return
        content = json.dumps(body).encode()
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def _stream(self, pieces):
        self.send_header("content-type", "text/event-stream; charset=utf-8")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            if piece is None:
                self.close_connection = True
                return
            if isinstance(piece, threading.Event):
                piece.wait(60)
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


def sdk_call(client, call):
    """Make a recorded call through letta-client, sync or async. Returns what its method returns."""
    resource, target, action = re.fullmatch(r"/v1/(\w+)/([^/]+)/messages/?(\w*)", call["path"]).groups()
    messages = getattr(client, resource).messages
    method = {"": "create", "async": "create_async"}.get(action, action)
    # The SDK calls `stream` deprecated, and programs still use it.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return getattr(messages, method)(target, **call.get("request") or {})


def replay(url, scenario, **options):
    """What the scenario's caller did. Returns each call's result: a reply, a list of chunks, or an exception."""
    import letta_client

    calls = [call for call in recorded(scenario, "client_calls") if call["method"] == "POST"]
    retries = 2 if len(calls) > 1 and calls[0]["status"] == 500 else 0
    results = []
    with letta_client.Letta(base_url=url, max_retries=retries, **{"api_key": "key"} | options) as client:
        for call in calls[:1] if retries else calls:
            try:
                result = sdk_call(client, call)
                results.append(list(result) if "response_file" in call else result)
            except letta_client.APIError as error:
                results.append(error)
    return results
