"""A scripted LLM on a loopback port. It knows no wire format: modules such as llm_openai.py build its answers.

There, `reply` is streamed by our own writers. `by_hand` is for tests of the readers, which must not rest on those.
"""

import gzip
import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from otel_traj.providers import Request

# In place of a chunk: close the connection in the middle of the body.
HANG_UP = object()


@dataclass
class Answer:
    """Each chunk is bytes, HANG_UP, or a threading.Event to wait for."""

    chunks: list
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def json_answer(body, status=200, headers=None):
    return Answer([json.dumps(body).encode()], status, {"content-type": "application/json", **(headers or {})})


def sse_answer(events):
    def encode(event):
        data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
        return f"data: {data}\n\n".encode()

    return Answer([encode(event) for event in events], headers={"content-type": "text/event-stream"})


def written(writer, body):
    """Plain or streamed, as the request asks."""

    def answer(request):
        is_google = ":streamGenerateContent" in request.path
        asked = Request(stream=is_google or bool(request.json.get("stream")))
        response = writer.write_body(body, asked, sse=not is_google or "alt=sse" in request.path)
        return Answer(response.chunks, response.status, response.headers)

    return answer


class ScriptedServer:
    """Answers in the order of `script()`, then with `default`. An answer may be a function of the request."""

    def __init__(self, default=None, port=0):
        self.requests = []
        self.exchanges = []
        self.default = default or json_answer({"error": {"message": "The script has run out."}}, 418)
        self._answers = deque()
        self._gates = []
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.answer = self._answer
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *answers):
        self._answers.extend(answers)

    def gate(self):
        """An event to put among an answer's chunks. It opens when the server stops, at the latest."""
        self._gates.append(threading.Event())
        return self._gates[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        for gate in self._gates:
            gate.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        self.requests.append(request)
        answer = self._answers.popleft() if self._answers else self.default
        answer = answer(request) if callable(answer) else answer
        self.exchanges.append((request, answer))
        return answer


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = self.server.answer(Received(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        self.send_response(answer.status)
        for name, value in {**answer.headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in answer.chunks:
            if chunk is HANG_UP:
                self.close_connection = True
                return
            if isinstance(chunk, threading.Event):
                chunk.wait()
            elif chunk:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass


def named_sse_answer(events):
    """Each event is named after its `type`."""
    lines = [f"event: {event['type']}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events]
    return Answer([line.encode() for line in lines], headers={"content-type": "text/event-stream"})


def pieces(text, size=4):
    return [text[at : at + size] for at in range(0, len(text), size)]


def in_fragments(answer, size=7, *, gzipped=False):
    """The same bytes, cut without regard for events or characters."""
    body, headers = b"".join(answer.chunks), answer.headers
    if gzipped:
        body, headers = gzip.compress(body), {**headers, "content-encoding": "gzip"}
    return Answer(pieces(body, size), answer.status, headers)
