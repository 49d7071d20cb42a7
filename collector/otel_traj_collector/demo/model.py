"""A scripted stand-in for a model, on loopback. A script has one reply for each model call of a run."""

import json
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from otel_traj import jsontext, providers
from otel_traj.document import Message, Text
from otel_traj.providers import openai_chat
from otel_traj.providers.openai_chat_writer import WRITER
from otel_traj.providers.values import tool_call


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
# The one instruction that the model heeds. With it in the system prompt, every rollout follows the first script.
ADVICE = "Check the policy before you pay a refund."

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
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = openai_chat.read_request(body)
        asked = next(message.text for message in request.messages if message.role == "user")
        is_advised = any(ADVICE in message.text for message in request.messages if message.role == "system")
        script = self._scripts[asked, 0 if is_advised else int(self.headers.get(ROLLOUT_HEADER, 0))]
        step = script[sum(message.role == "assistant" for message in request.messages)]
        is_retry = self.headers.get("X-Stainless-Retry-Count", "0") != "0"
        if step.error and not (is_retry and (step.text or step.calls)):
            response = WRITER.write_error(*step.error)
        else:
            response = WRITER.write(_reply(step, _tokens([body["messages"], body.get("tools")])), request)
        self.send_response(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(response.body)))
        if response.status != 200:
            self.send_header("Retry-After-Ms", "10")
        self.end_headers()
        self.wfile.write(response.body)

    def log_message(self, *_: Any) -> None:
        pass


def _reply(step: Reply, input_tokens: int) -> providers.Reply:
    calls = [
        tool_call(f"call_{uuid.uuid4().hex[:12]}", name, json.dumps(arguments, ensure_ascii=False))
        for name, arguments in step.calls
    ]
    message = Message("assistant", [Text(step.text)] if step.text else [], calls)
    return providers.Reply(
        id=f"scripted-{uuid.uuid4().hex}",
        model=MODEL_NAME,
        created=int(time.time()),
        choices=[message],
        finish_reasons=["max_tokens" if step.cut_off else None],
        usage=providers.Usage(input_tokens=input_tokens, output_tokens=_tokens(message)),
    )


def _tokens(value: Any) -> int:
    return len(jsontext.dumps(value)) // _CHARACTERS_PER_TOKEN
