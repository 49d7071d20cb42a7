"""The `with` block: puts a replayer behind capture's hooks, and holds a fork's spans back until it goes live."""

import inspect
import os
import threading
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, MutableMapping
from contextlib import ExitStack
from typing import Any

from otel_traj.capture import lifecycle
from otel_traj.capture.replaying import Answered
from otel_traj.errors import ReplayError
from otel_traj.providers.http_calls import Url
from otel_traj.replay.replayer import Replayer, placeholder_keys
from otel_traj.replay.tools import RecordedTool


class ReplayBlock:
    """What `replay()` returns: a context manager, sync or async, that yields its `Replayer`."""

    def __init__(self, replayer: Replayer, run_tools: bool | Collection[str], live_tools: bool) -> None:
        self._replayer = replayer
        self._run_tools = [run_tools] if isinstance(run_tools, str) else run_tools
        self._live_tools = live_tools
        self._undo: ExitStack | None = None
        self._held_spans: list[Callable[[], None]] = []
        self._lock = threading.RLock()
        self.may_go_live = replayer.live is not None

    def __enter__(self) -> Replayer:
        if self._undo is not None:
            raise RuntimeError("A replay is used up by its block. Call replay() again for another.")
        with ExitStack() as undo:
            undo.enter_context(lifecycle.replaying_with(self))
            if not self.may_go_live:
                undo.enter_context(_KEYS)
            self._undo = undo.pop_all()
        return self._replayer

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        if self._undo is not None:
            self._undo.close()
        self._held_spans.clear()
        replayer = self._replayer
        has_ended = error is None or (isinstance(error, SystemExit) and not error.code)
        if has_ended or (replayer.differences and isinstance(error, Exception | SystemExit)):
            # The program's own exception is most likely the SDK's report of the difference.
            try:
                replayer.finish(tools=True)
            except ReplayError as problem:
                if not (isinstance(error, ReplayError) and error.args == problem.args):
                    raise problem.with_traceback(None) from error

    async def __aenter__(self) -> Replayer:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        __tracebackhide__ = True
        self.__exit__(kind, error, traceback)

    def answer(
        self, method: str, url: Url, headers: Mapping[str, str], read_body: Callable[[], bytes], query: str
    ) -> Answered | None:
        answer = self._replayer.answer(method, url, headers, read_body, query=query)
        self._end_held_spans()
        return answer

    def playbook(self) -> str:
        return self._replayer.playbook()

    def stand_in(self, name: str, arguments: Mapping[str, Any], function: Callable[..., Any]) -> Any:
        named = self._run_tools if isinstance(self._run_tools, bool) else name in self._run_tools
        try:
            tool = self._replayer.take_tool(name, arguments, runs=named, runs_if_live=self._live_tools)
        except ReplayError as error:
            return _of_its_kind(function, error)
        self._end_held_spans()
        return tool and _of_its_kind(function, tool)

    def mark(self, attributes: MutableMapping[str, Any], *, replayed: bool) -> None:
        self._replayer.fork_attributes(attributes, replayed=replayed)

    def when_live(self, end_span: Callable[[], None]) -> None:
        with self._lock:
            self._held_spans.append(end_span)
        self._end_held_spans()

    def _end_held_spans(self) -> None:
        with self._lock:
            if not self._replayer.is_live:
                return
            held, self._held_spans = self._held_spans, []
        for end_span in held:
            end_span()


def _of_its_kind(function: Callable[..., Any], tool: RecordedTool | ReplayError) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if isinstance(tool, ReplayError):
            raise tool
        return tool.outcome(function)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return call()

    def generate(*args: Any, **kwargs: Any) -> Iterator[Any]:
        # If a generator yielded strings, the record holds them joined into one.
        items = call()
        yield from items if isinstance(items, list) else [items]

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        for item in generate():
            yield item

    kinds: list[tuple[Callable[[Any], bool], Callable[..., Any]]] = [
        (inspect.iscoroutinefunction, call_async),
        (inspect.isgeneratorfunction, generate),
        (inspect.isasyncgenfunction, generate_async),
    ]
    # Another decorator's plain wrapper may hide that the function is a coroutine or a generator.
    forms = (function, type(function).__call__, inspect.unwrap(function))
    return next((kind for form in forms for fits, kind in kinds if fits(form)), call)


class _PlaceholderKeys:
    """Keeps placeholder API keys in the environment until the last open block ends, as blocks end in any order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blocks = 0
        self._added: dict[str, str] = {}

    def __enter__(self) -> None:
        with self._lock:
            self._blocks += 1
            self._added |= placeholder_keys(os.environ)
            os.environ.update(placeholder_keys(os.environ))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._blocks -= 1
            while self._added and not self._blocks:
                name, value = self._added.popitem()
                if os.environ.get(name) == value:
                    del os.environ[name]


_KEYS = _PlaceholderKeys()
