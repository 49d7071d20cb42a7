"""Wraps a function of any kind, generators too, so that its work happens inside a block."""

import functools
import inspect
import sys
import weakref
from collections.abc import AsyncGenerator, Callable, Generator
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, TypeVar, cast

from otel_traj.capture.recorder import is_cancellation
from otel_traj.capture.runs import streaming
from otel_traj.capture.scope import Block

F = TypeVar("F", bound=Callable[..., Any])

Start = Callable[[tuple[Any, ...], dict[str, Any]], Block | None]
KeepResult = Callable[[Block, Any], None]

_YIELDS_KEPT = 100_000


class Work:
    """One call of the function."""

    def __init__(self, block: Block | None, keep_result: KeepResult | None = None) -> None:
        self.block = block
        self._keep_result = keep_result if block and block.recorder.content else None
        self._yielded: list[Any] = []
        # Whether a generator's consumer stopped reading. An event loop that shuts down cancels what it would close.
        self.is_abandoned = False
        # What a replay calls in the function's place.
        self.stand_in: Callable[..., Any] | None = None

    def __enter__(self) -> "Work":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self.block:
            self.block.end(error)

    def returned(self, result: Any) -> Any:
        if self.block and self._keep_result:
            self._keep_result(self.block, result)
        if self.block:
            streaming.note_return(self.block, result)
        return result

    def pause(self, item: Any) -> None:
        if self._keep_result and len(self._yielded) < _YIELDS_KEPT:
            self._yielded.append(item)
        if self.block:
            self.block.pause()

    def resume(self) -> None:
        if self.block:
            self.block.resume()

    def exhausted(self) -> None:
        items = self._yielded
        self.returned("".join(items) if all(isinstance(item, str) for item in items) else items)


Begin = Callable[[tuple[Any, ...], dict[str, Any]], Work]


def in_block(function: F, start: Start, keep_result: KeepResult | None = None) -> F:
    return as_work(function, lambda args, kwargs: Work(start(args, kwargs), keep_result))


def as_work(function: F, begin: Begin, through: Callable[..., Any] | None = None) -> F:
    """A function of the same kind, which calls `function`, or `through` in its place."""
    call, *others = _wrappers(through or function, begin)
    kinds = zip(
        (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction), others, strict=True
    )
    wrapper = next((wrap for fits, wrap in kinds if fits(function) or fits(type(function).__call__)), call)
    return cast(F, functools.wraps(function)(wrapper))


def continued(lazy: Any, work: Work) -> Any:
    """For a coroutine or a generator that a paused `work` returned: one of the same kind, in which the work goes on."""

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work:
        dropped.detach()
        if work.block:
            work.block.resume()
        return work

    def drop() -> None:
        if inspect.iscoroutine(lazy):
            # The wrapper has given the warning that it was never awaited.
            lazy.close()
        if work.block:
            work.block.end(GeneratorExit())

    _, *wrappers = _wrappers(lambda: lazy, begin)
    wrapper = wrappers[(CoroutineType, GeneratorType, AsyncGeneratorType).index(type(lazy))]()
    wrapper.__name__, wrapper.__qualname__ = lazy.__name__, lazy.__qualname__
    dropped = weakref.finalize(wrapper, drop)
    return wrapper


def _wrappers(function: Callable[..., Any], begin: Begin) -> list[Callable[..., Any]]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with begin(args, kwargs) as work:
            return work.returned((work.stand_in or function)(*args, **kwargs))

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with begin(args, kwargs) as work:
            return work.returned(await (work.stand_in or function)(*args, **kwargs))

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with begin(args, kwargs) as work:
            inner = (work.stand_in or function)(*args, **kwargs)
            advance, given = inner.send, None
            while True:
                try:
                    item = advance(given)
                except StopIteration as stop:
                    work.exhausted()
                    return stop.value
                work.pause(item)
                try:
                    advance, given = inner.send, (yield item)
                except BaseException as thrown:
                    work.is_abandoned = is_cancellation(thrown)
                    advance, given = inner.throw, thrown
                work.resume()

    async def generate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with begin(args, kwargs) as work:
            inner = (work.stand_in or function)(*args, **kwargs)
            advancing = _first_step(inner)
            while True:
                try:
                    item = await advancing
                except StopAsyncIteration:
                    work.exhausted()
                    return
                work.pause(item)
                try:
                    advancing = inner.asend((yield item))
                except BaseException as thrown:
                    work.is_abandoned = is_cancellation(thrown)
                    advancing = inner.athrow(thrown)
                work.resume()

    return [call, call_async, generate, generate_async]


def _first_step(inner: AsyncGenerator[Any, Any]) -> Any:
    """Hides `inner` from the event loop, which would close it in a race with the wrapper that closes it too."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
