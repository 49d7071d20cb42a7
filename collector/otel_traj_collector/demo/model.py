"""A scripted stand-in for a model, on loopback. A script has one reply for each model call of a run."""

import json
import re
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass(frozen=True)
class Reply:
    """A reply, or an HTTP error. `error` alone fails every attempt; beside a reply, it fails only the first."""

    text: str | None = None
    calls: tuple[tuple[str, dict[str, Any]], ...] = ()
    cut_off: bool = False
    error: tuple[int, str] | None = None


Script = list[Reply]

OUTAGE = Reply(error=(500, "Scripted failure: the model server is down."))
CONTEXT_OVERFLOW = Reply(error=(400, "Scripted failure: the prompt is longer than the context window."))


def say(text: str) -> Reply:
    return Reply(text)


def cut_off(text: str) -> Reply:
    return Reply(text, cut_off=True)


def call(tool: str, /, **arguments: Any) -> Reply:
    return Reply(calls=((tool, arguments),))


def at_once(*replies: Reply) -> Reply:
    return Reply(calls=tuple(each for reply in replies for each in reply.calls))


def after_rate_limit(reply: Reply) -> Reply:
    return Reply(reply.text, reply.calls, error=(429, "Scripted failure: too many requests."))


MODEL_NAME = "scripted-demo-model"
# Rollouts of one task send the same prompt. This header picks the script, where a real model would sample.
ROLLOUT_HEADER = "X-Demo-Rollout"

_CHARACTERS_PER_TOKEN = 4


@contextmanager
def scripted_model(scripts: Mapping[tuple[str, int], Script]) -> Iterator[str]:
    """Serve `scripts`, which are keyed by the user's request and the rollout's number. Yields the base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Handler, scripts)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), name="scripted-model", daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def __init__(self, scripts: Mapping[tuple[str, int], Script], *connection: Any) -> None:
        self._scripts = scripts
        with suppress(ConnectionError):
            super().__init__(*connection)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        messages = request["messages"]
        asked = next(message["content"] for message in messages if message["role"] == "user")
        script = self._scripts[asked, int(self.headers.get(ROLLOUT_HEADER, 0))]
        step = script[sum(message["role"] == "assistant" for message in messages)]
        is_retry = self.headers.get("X-Stainless-Retry-Count", "0") != "0"
        if step.error and not (is_retry and (step.text or step.calls)):
            status, reason = step.error
            self._send(status, "application/json", json.dumps({"error": {"message": reason, "type": "scripted"}}))
        elif request.get("stream"):
            events = [*map(json.dumps, _chunks(_completion(step, request))), "[DONE]"]
            self._send(200, "text/event-stream", "".join(f"data: {event}\n\n" for event in events))
        else:
            self._send(200, "application/json", json.dumps(_completion(step, request)))

    def log_message(self, *_: Any) -> None:
        pass

    def _send(self, status: int, content_type: str, body: str) -> None:
        content = body.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(content)))
        if status != 200:
            self.send_header("Retry-After-Ms", "10")
        self.end_headers()
        self.wfile.write(content)


def _completion(step: Reply, request: dict[str, Any]) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": step.text}
    if step.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{uuid.uuid4().hex[:12]}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)},
            }
            for name, arguments in step.calls
        ]
    finish_reason = "tool_calls" if step.calls else "length" if step.cut_off else "stop"
    read, written = _tokens([request["messages"], request.get("tools")]), _tokens(message)
    return {
        "id": f"scripted-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": MODEL_NAME,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


def _chunks(completion: dict[str, Any]) -> Iterator[dict[str, Any]]:
    (choice,) = completion["choices"]
    envelope = completion | {"object": "chat.completion.chunk", "usage": None}
    for delta in _deltas(choice["message"]):
        yield envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield envelope | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield envelope | {"choices": [], "usage": completion["usage"]}


def _deltas(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield {"role": "assistant"}
    for word in _words(message["content"] or ""):
        yield {"content": word}
    for index, call in enumerate(message.get("tool_calls", [])):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for word in _words(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": word}}]}


def _words(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def _tokens(value: Any) -> int:
    return len(json.dumps(value)) // _CHARACTERS_PER_TOKEN
