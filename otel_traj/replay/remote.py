"""One replay for all the processes under `otel-traj replay`. The command holds it, and their hooks ask the command.

So a process may make any of the recorded calls, and no difference is lost with the process that met it.
"""

import json
import os
import secrets
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping
from contextlib import contextmanager, suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener
from typing import Any, cast

from otel_traj import jsontext
from otel_traj.capture.command import REPLAY_VARIABLE
from otel_traj.errors import ReplayError
from otel_traj.providers.http_calls import SplitUrl, Url, may_be_call
from otel_traj.replay.block import ReplayBlock
from otel_traj.replay.replayer import Answer, Live, Replayer
from otel_traj.replay.tools import RecordedTool, is_data

_ENDED = "otel-traj replay: the command has ended, or cannot be reached from this process. The request was not sent."
_HUNG_UP = (OSError, EOFError, AuthenticationError)


@contextmanager
def serving(replayer: Replayer, run_tools: bool | Collection[str], live_tools: bool) -> Iterator[dict[str, str]]:
    """Yields the variable with which a Python process joins the replay as it starts."""
    key, has_ended = secrets.token_hex(), threading.Event()

    def serve() -> None:
        while not has_ended.is_set():
            with suppress(*_HUNG_UP), listener.accept() as connection:
                name, arguments = connection.recv()
                try:
                    outcome = getattr(_Served(replayer), name)(*arguments)
                except Exception as error:
                    outcome = ReplayError(str(error))
                connection.send(outcome)

    with Listener(authkey=key.encode(), backlog=128) as listener:
        threading.Thread(target=serve, name="otel-traj-replay", daemon=True).start()
        try:
            yield {REPLAY_VARIABLE: json.dumps([listener.address, key, replayer.live, run_tools, live_tools])}
        finally:
            has_ended.set()


def join() -> None:
    """Joins the command's replay and never leaves it, so that a thread which outlives the main one reaches no model."""
    address, key, live, run_tools, live_tools = json.loads(os.environ[REPLAY_VARIABLE])
    replayer = _Remote(address, key.encode(), live)
    ReplayBlock(cast(Replayer, replayer), run_tools, live_tools).__enter__()


class _Served:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer = replayer

    def answer(self, method: str, url: Url, headers: dict[str, str], body: bytes | None, query: str) -> Answer | None:
        def read_body() -> bytes:
            if body is None:
                raise ValueError
            return body

        return self._replayer.answer(method, url, headers, read_body, query=query)

    def take_tool(self, name: str, arguments: dict[str, Any], options: dict[str, bool]) -> RecordedTool | None:
        return self._replayer.take_tool(name, arguments, **options)

    def marked(self, attributes: dict[str, Any], replayed: bool) -> dict[str, Any]:
        self._replayer.fork_attributes(attributes, replayed=replayed)
        return attributes

    def is_live(self) -> bool:
        return self._replayer.is_live

    def playbook(self) -> str:
        return self._replayer.playbook()


class _Remote:
    """Stands in for the `Replayer` in a child process. Each call has its own connection, for threads and forks."""

    def __init__(self, address: str, key: bytes, live: Live) -> None:
        self._address, self._key, self.live = address, key, live
        self._is_live = False

    @property
    def is_live(self) -> bool:
        if self.live is not None and not self._is_live:
            with suppress(ReplayError):
                self._is_live = self._ask("is_live")
        return self._is_live

    def playbook(self) -> str:
        return cast(str, self._ask("playbook"))

    def answer(
        self, method: str, url: Url, headers: Mapping[str, str], read_body: Callable[[], bytes], *, query: str
    ) -> Answer | None:
        body = None
        with suppress(ValueError):
            body = bytes(read_body()) if may_be_call(method, url.path) else None
        place = SplitUrl(url.scheme, url.host, url.port, url.path)
        try:
            return cast(Answer | None, self._ask("answer", method, place, dict(headers), body, query))
        except ReplayError as error:
            refusal = jsontext.dumps({"error": {"type": "replay_error", "message": str(error)}})
            return None if self._is_live else Answer(400, {"content-type": "application/json"}, refusal)

    def take_tool(self, name: str, arguments: Mapping[str, Any], **options: bool) -> RecordedTool | None:
        return cast(RecordedTool | None, self._ask("take_tool", name, _portable(dict(arguments)), options))

    def fork_attributes(self, attributes: MutableMapping[str, Any], *, replayed: bool) -> None:
        with suppress(ReplayError):
            attributes.update(self._ask("marked", dict(attributes), replayed))

    def _ask(self, name: str, *arguments: Any) -> Any:
        try:
            with Client(self._address, authkey=self._key) as connection:
                connection.send((name, arguments))
                outcome = connection.recv()
        except _HUNG_UP:
            raise ReplayError(_ENDED) from None
        if isinstance(outcome, ReplayError):
            raise outcome
        return outcome


def _portable(value: Any) -> Any:
    """Replaces instances of the program's own classes, which the command could not unpickle. Only data is compared."""
    if isinstance(value, dict):
        return {str(key): _portable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_portable, value))
    if type(value).__module__ in ("decimal", "datetime", "uuid"):
        return value
    return jsontext.valid_json(value) if is_data(value) else object()
