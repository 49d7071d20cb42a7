"""The simulation's model calls: within the caps, and saved on arrival so that none is paid for twice."""

import bisect
import hashlib
import re
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from otel_traj import jsontext, prices
from otel_traj.errors import Error, SetupError
from otel_traj.formats.exporters.chat_messages import Json
from otel_traj.llm.chat import Answer, ChatModel, LlmError, estimate_tokens
from otel_traj.providers import hosts
from otel_traj.providers.values import mapping, objects

KEPT_DAYS = 7
TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")

# In tokens: the most that any model writes in one reply, and a limit that hosted models accept.
_LONGEST_REPLY, _USUAL_LIMIT = 128_000, 16_384
_SHORTEST_LIMIT = 16
_FILE = re.compile(r"[A-Za-z0-9+/]{4000,}")
_FILE_TOKENS = 1500
_RETRIES, _RATE_LIMIT_RETRIES = 2, 6
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 120
# With these statuses a server refuses only this request, so the simulation goes on.
_BAD_REQUEST = (400, 413, 422)
_MAX_SERVER_ERRORS = 3
_TABLES = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, time REAL, reply BLOB);
"""


class StoppedError(Error):
    """The simulation has stopped, and makes no further call."""


class Reply(Struct):
    """A model's reply and what it took. `message` is kept as the server sent it."""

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

    @property
    def provider(self) -> str | None:
        return hosts.provider_at(urlsplit(self.url or "").hostname or "")

    def cost_usd(self, input_tokens: int | None, output_tokens: int | None) -> float | None:
        if self.price and input_tokens is not None and output_tokens is not None:
            return (input_tokens * self.price[0] + output_tokens * self.price[1]) / 1e6
        return prices.cost_usd(self.model, input_tokens, output_tokens, provider=self.provider)

    def limited(self, request: Json, tokens: int | None) -> Json:
        """Sets the request's token limit, under the name that the server accepts.

        OpenAI's reasoning models refuse `max_tokens`, and some other servers know no other name.
        """
        is_new = self.provider in ("openai", "azure.ai.openai") or TOKEN_LIMITS[1] in request
        rest = {name: value for name, value in request.items() if name not in TOKEN_LIMITS}
        return request if tokens is None else rest | {TOKEN_LIMITS[is_new]: tokens}


def request_tokens(request: Json) -> int:
    """Estimates a request's tokens. Each file counts as a fixed number, since the length of its base64 says little."""
    text, files = _FILE.subn("", jsontext.as_text(request))
    return estimate_tokens(text) + files * _FILE_TOKENS


class SavedReplies:
    """Replies in SQLite, under a hash of their request, so no prompt is stored. It is safe for threads."""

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

    def delete(self, keys: Iterable[bytes]) -> None:
        with self._lock, self._connection:
            self._connection.execute("BEGIN")
            self._connection.executemany("DELETE FROM replies WHERE key = ?", ((key,) for key in keys))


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
    """Asks the model within the caps, or without `model` gives only saved replies. It is safe for threads."""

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
        self._lock = threading.Condition()
        self._server_errors = 0
        self._keys: set[bytes] = set()
        # The most that each call under way may cost.
        self._reserved: list[float] = []
        self.calls = self.reused = 0
        # The total so far, with estimates for the calls whose tokens the server did not count.
        self.cost_usd = 0.0
        self.stopped: str | None = None
        # Set if a stop or a passing failure ended a try, so that running the simulation again may finish it.
        self.may_resume = False

    def stop(self, reason: str) -> StoppedError:
        with self._lock:
            self.stopped, self.may_resume = self.stopped or reason, True
            self._lock.notify_all()
            return StoppedError(self.stopped)

    def delete_replies(self) -> None:
        self._saved.delete(self._keys)

    def ask(self, request: Json, draw: object, *, failed_before: bool = False) -> Reply:
        """Gives the saved reply, or asks the model.

        `draw` tells apart equal requests that each need a reply of their own, such as those of two tries.

        Raises LlmError if this request failed, and StoppedError if no other should be made. A step that
        `failed_before`, in the record, says nothing of the server's health if it fails again.
        """
        key = hashlib.sha256(jsontext.dumps([self.target.url, self.target.model, draw, request])).digest()
        self._keys.add(key)
        if not self._fresh and (reply := self._saved.get(key)):
            with self._lock:
                self.reused += 1
        else:
            self._saved.put(key, reply := self._retried(request, failed_before))
        reply.cost_usd = self._cost(reply)
        return reply

    def _cost(self, reply: Reply) -> float | None:
        is_known = reply.cost_usd is not None and not self.target.price
        return reply.cost_usd if is_known else self.target.cost_usd(reply.input_tokens, reply.output_tokens)

    def _retried(self, request: Json, failed_before: bool) -> Reply:
        """Retries here, since the SDK's own retries would escape the caps, and their waits would count as latency."""
        attempt = 0
        while True:
            try:
                return self._send(request)
            except LlmError as error:
                retries = _RATE_LIMIT_RETRIES if error.status == 429 else 0 if error.billed_tokens else _RETRIES
                if error.retry_after_s is None or error.retry_after_s > _LONGEST_WAIT_S or attempt >= retries:
                    raise self._given_up(error, failed_before) from None
                with self._lock:
                    self._lock.wait_for(lambda: self.stopped, error.retry_after_s or _FIRST_WAIT_S * 2**attempt)
                attempt += 1

    def _given_up(self, error: LlmError, failed_before: bool) -> Error:
        """The error to raise when retries are over.

        A bad request, a timeout or a server error ends only its try. Repeated server errors stop the simulation, as
        does any failure that every try would meet, such as a wrong key.
        """
        if error.status in _BAD_REQUEST:
            return error
        if (error.status or 0) < 500 and not error.billed_tokens:
            return self.stop(str(error))
        with self._lock:
            self._server_errors += not failed_before
            self.may_resume |= not failed_before
            return error if self._server_errors < _MAX_SERVER_ERRORS else self.stop(str(error))

    def _send(self, request: Json) -> Reply:
        if self._model is None:
            raise StoppedError("The reply is not saved.")
        own = next((limit for name in TOKEN_LIMITS if isinstance(limit := request.get(name), int)), None)
        read = request_tokens(request)
        limit, most_usd = self._reserve(read, own)
        cost: float | None = None
        try:
            began = time.monotonic_ns()
            answer = self._model.complete(**self.target.limited(request, limit))
            reply = _reply(answer, time.monotonic_ns() - began)
            if (cost := self._cost(reply)) is None:
                cost = self.target.cost_usd(read, request_tokens(reply.message))
        except LlmError as error:
            cost = most_usd if error.billed_tokens else 0
            raise
        finally:
            with self._lock:
                self._reserved.remove(most_usd)
                self.cost_usd += cost or 0
                self._lock.notify_all()
        if reply.cut_short and limit != own and (reply.output_tokens or _LONGEST_REPLY) >= (limit or 0):
            raise self.stop(f"A reply was cut off to keep within the cap of ${self._max_cost_usd:g} (--max-cost).")
        self._server_errors = 0
        return reply

    def _reserve(self, read: int, own: int | None) -> tuple[int | None, float]:
        """The token limit to send, and the most that the call then costs. Near the cap, the limit is lowered."""

        def cost(tokens: int) -> float:
            return self.target.cost_usd(read, tokens) or 0

        def left() -> float:
            return self._max_cost_usd - self.cost_usd - sum(self._reserved)

        longest = own or _LONGEST_REPLY
        lowered = min(longest, _USUAL_LIMIT)
        with self._lock:
            self._lock.wait_for(lambda: self.stopped or not self._reserved or cost(lowered) <= left())
            if self.stopped:
                raise StoppedError(self.stopped)
            if self.calls >= self._max_calls:
                raise self.stop(f"It reached the cap of {self._max_calls:,} calls (--max-calls).")
            limit = own
            if cost(longest) > left():
                limit = bisect.bisect_right(range(1, lowered + 1), left(), key=cost)
                if limit < _SHORTEST_LIMIT:
                    raise self.stop(f"The next call would pass the cap of ${self._max_cost_usd:g} (--max-cost).")
            self.calls += 1
            self._reserved.append(cost(limit or longest))
            return limit, self._reserved[-1]


def _reply(answer: Answer, duration_ns: int) -> Reply:
    choices, usage = objects(answer.completion["choices"]), answer.usage
    if not choices:
        raise LlmError("The model's reply holds no message.", retry_after_s=0)
    counts = usage.input_tokens, usage.output_tokens, usage.cost_usd
    return Reply(mapping(choices[0].get("message")), answer.cut_short, *counts, duration_ns)
