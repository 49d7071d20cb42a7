"""The simulation's model calls: within the caps, and saved on arrival so that none is paid for twice."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from otel_traj import jsontext, prices
from otel_traj.errors import Error, SetupError
from otel_traj.formats.exporters.chat_messages import Json
from otel_traj.llm.chat import ChatModel, LlmError, estimate_tokens
from otel_traj.providers import hosts
from otel_traj.providers.values import mapping, objects

KEPT_DAYS = 7

_REPLY_TOKENS = 500
# With these a server refuses one request, and may take the next.
_BAD_REQUEST = (400, 413, 422)
_MAX_SERVER_ERRORS = 3
_TABLES = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, time REAL, reply BLOB);
"""


class StoppedError(Error):
    """No further call is made."""


class Reply(Struct):
    """`message` is as the server sent it."""

    message: Json
    cut_short: bool
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    duration_ns: int


@dataclass(frozen=True)
class Target:
    """The model to ask. `price` is dollars for a million input and output tokens, in place of the list price."""

    model: str
    url: str | None
    price: tuple[float, float] | None = None

    def cost_usd(self, input_tokens: int | None, output_tokens: int | None) -> float | None:
        if self.price and input_tokens is not None and output_tokens is not None:
            return (input_tokens * self.price[0] + output_tokens * self.price[1]) / 1e6
        provider = hosts.provider_at(urlsplit(self.url or "").hostname or "")
        return prices.cost_usd(self.model, input_tokens, output_tokens, provider=provider)


class SavedReplies:
    """Threads may share one. Prompts are kept only as hashes."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()

    def get(self, key: bytes) -> Reply | None:
        with self._lock:
            row = self._connection.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
        return msgspec.json.decode(row[0], type=Reply) if row else None

    def put(self, key: bytes, reply: Reply) -> None:
        with self._lock:
            row = key, time.time(), jsontext.dumps(reply)
            self._connection.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", row)


@contextmanager
def saved_replies(path: Path) -> Iterator[SavedReplies]:
    advice = "Delete that file, or name another with --replies."
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
    except OSError as error:
        raise SetupError(f"Cannot save replies in {path}: {error.strerror}. Name a file with --replies.") from error
    try:
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)) as connection:
            connection.executescript(_TABLES)
            connection.execute("DELETE FROM replies WHERE time < ?", (time.time() - KEPT_DAYS * 86_400,))
            yield SavedReplies(connection)
    except sqlite3.Error as error:
        raise SetupError(f"Cannot save replies in {path}: {error}. {advice}") from error


class Asker:
    """Without `model`, it gives only saved replies. The caps count what this one sends. Threads may share it."""

    def __init__(
        self,
        target: Target,
        model: ChatModel | None,
        saved: SavedReplies,
        *,
        max_calls: int = 0,
        max_cost_usd: float = 0,
        fresh: bool = False,
    ) -> None:
        self.target, self._model, self._saved, self._fresh = target, model, saved, fresh
        self._max_calls, self._max_cost_usd = max_calls, max_cost_usd
        self._lock = threading.Lock()
        self._server_errors = 0
        self.calls = self.reused = 0
        # It includes estimates: of calls under way, and of those whose tokens the server did not count.
        self.cost_usd = 0.0
        self.stopped: str | None = None

    def stop(self, reason: str) -> StoppedError:
        self.stopped = self.stopped or reason
        return StoppedError(self.stopped)

    def ask(self, request: Json, draw: object, *, failed_before: bool = False) -> Reply:
        """`draw` tells apart equal requests that each need a reply of their own, such as those of two tries.

        Raises LlmError if this request failed, and StoppedError if no other should be made. A step that
        `failed_before`, in the record, says nothing of the server's health if it fails again.
        """
        key = hashlib.sha256(jsontext.dumps([self.target.url, self.target.model, draw, request])).digest()
        if not self._fresh and (reply := self._saved.get(key)):
            with self._lock:
                self.reused += 1
        else:
            self._saved.put(key, reply := self._send(request, failed_before))
        reply.cost_usd = self._cost(reply)
        return reply

    def _cost(self, reply: Reply) -> float | None:
        is_known = reply.cost_usd is not None and not self.target.price
        return reply.cost_usd if is_known else self.target.cost_usd(reply.input_tokens, reply.output_tokens)

    def _send(self, request: Json, failed_before: bool) -> Reply:
        if self._model is None:
            raise StoppedError("The reply is not saved.")
        expected = self.target.cost_usd(estimate_tokens(jsontext.as_text(request)), _REPLY_TOKENS) or 0
        self._reserve(expected)
        began = time.monotonic_ns()
        try:
            answer = self._model.complete(**request)
        except LlmError as error:
            with self._lock:
                self.cost_usd -= 0 if error.billed_tokens else expected
                is_servers = (error.status or 0) >= 500
                self._server_errors += is_servers and not failed_before
                if error.status in _BAD_REQUEST or (is_servers and self._server_errors < _MAX_SERVER_ERRORS):
                    raise
                raise self.stop(str(error)) from None
        choice, usage = next(iter(objects(answer.completion["choices"])), {}), answer.usage
        counts = usage.input_tokens, usage.output_tokens, usage.cost_usd
        reply = Reply(mapping(choice.get("message")), answer.cut_short, *counts, time.monotonic_ns() - began)
        with self._lock:
            self._server_errors = 0
            self.cost_usd += 0 if (cost := self._cost(reply)) is None else cost - expected
        return reply

    def _reserve(self, expected_usd: float) -> None:
        with self._lock:
            if self.stopped:
                raise StoppedError(self.stopped)
            if self.calls >= self._max_calls:
                raise self.stop(f"It reached the cap of {self._max_calls:,} calls (--max-calls).")
            if self.cost_usd + expected_usd > self._max_cost_usd:
                raise self.stop(f"The next call would pass the cap of ${self._max_cost_usd:g} (--max-cost).")
            self.calls += 1
            self.cost_usd += expected_usd
