"""A web framework's streaming response that was made inside a run belongs to that run, which ends with its body.

A handler's `with run()` is over before the server asks for the first chunk, so each chunk is produced back in the run.
"""

import contextvars
import dis
import functools
import inspect
import itertools
import sys
import time
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Sized
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import CodeType, FrameType, GeneratorType
from typing import Any, NamedTuple, Self

import wrapt
from opentelemetry import context

from otel_traj.capture import recorder
from otel_traj.capture.guard import Guard, Patches
from otel_traj.capture.runs.inference import open_runs
from otel_traj.capture.scope import Block, Ending, Scope, current_scope, scope_now

# A run's scope, and the application's OpenTelemetry context if capture has joined its provider.
_Place = tuple[Scope, context.Context | None]

# Where a Starlette response keeps its body for us, since it wraps a sync one.
_BODY = "_otel_traj_body"

# How a `with` statement calls its `__exit__` or `__aexit__`.
_EXIT_CALL = ("LOAD_CONST", "LOAD_COMMON_CONSTANT", "PRECALL", "CALL", "GET_AWAITABLE", "SEND")

_patches = Patches()
_hooked: set[str] = set()
_is_on = False


def patch() -> None:
    global _is_on
    if _is_on:
        return
    _is_on = True
    for name in _WRAPPERS:
        if name in sys.modules or name not in _hooked:
            _hooked.add(name)
            wrapt.register_post_import_hook(functools.partial(_patch_module, name), name)


def unpatch() -> None:
    global _is_on
    _is_on = False
    _patches.undo()


def end_exited_runs() -> None:
    """For a flush in a view's `finally` or decorator, after which the host may freeze the process."""
    if view := _view.get():
        view.end_runs()


def note_exit(block: Block, frame: FrameType) -> None:
    """For the end of a `with` in `frame`."""
    if (view := _view.get()) is None:
        return
    with Guard("following a view"):
        if frame.f_lasti not in _exits_by_return(frame.f_code):
            return
        watcher = sys.getprofile() or _ReturnWatcher()
        if _is_view(frame):
            view.keep_open(block, lambda body: True)
        elif isinstance(watcher, _ReturnWatcher):
            _await_return(watcher, view, block, frame)
        elif block.scope.opted_out:
            # A profiler is running, and must not be displaced. In doubt, the opt-out covers the view's body.
            view.keep_open(block, lambda body: True)


def note_return(block: Block, returned: Any) -> None:
    """For a decorated function."""
    if (view := _view.get()) and isinstance(source := _body_of(returned), Iterator):
        view.keep_open(block, lambda body: _reads_from(body, source))


def _in_run(body: Any, scope: Scope, app_context: context.Context | None, *, prefers_async: bool) -> Any:
    """`body` as it is, unless producing it runs the application's code. Servers know files by their type."""
    is_file = hasattr(type(body), "read") or type(body).__name__.endswith("FileWrapper")
    if is_file or isinstance(body, Sized | _Body) or not isinstance(body, Iterable | AsyncIterable):
        return body
    is_async = isinstance(body, AsyncIterable) and (prefers_async or not isinstance(body, Iterable))
    return (_AsyncBody if is_async else _SyncBody)(_Production(body, scope, app_context))


class _Production:
    """A body's state. The response holds only a wrapper around it, so that we notice when the response is collected."""

    def __init__(self, body: Any, scope: Scope, app_context: context.Context | None) -> None:
        self.body = body
        self.iterator: Any = None
        self.is_exhausted = False
        self._scope, self._context = scope, app_context
        self._is_working = False
        self._active_ns = time.time_ns()
        self._blocks = list(scope.block.with_outer()) if scope.block else []
        for block in self._blocks:
            block.hold(self)
        if recorder.active is not None:
            open_runs.await_body(self)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Only for one step at a time: between two, the thread or task is the server's."""
        scope_token = current_scope.set(self._scope)
        context_token = None if self._context is None else context.attach(self._context)
        try:
            yield
        finally:
            # A coroutine that is collected ends in another context than it began in, where there is nothing to undo.
            with suppress(ValueError):
                inner = current_scope.get()
                current_scope.reset(scope_token)
                self._scope = inner
                if context_token is not None:
                    self._context = context.get_current()
                    context.detach(context_token)

    @contextmanager
    def producing(self) -> Iterator[None]:
        self._is_working = True
        try:
            with self.entered():
                yield
        except (StopIteration, StopAsyncIteration):
            self.is_exhausted = True
            self._release(Ending.of(None))
            raise
        except BaseException as error:
            self._release(Ending.of(error))
            raise
        finally:
            self._is_working, self._active_ns = False, time.time_ns()

    def is_idle_for(self, seconds: float) -> bool:
        return not self._is_working and time.time_ns() - self._active_ns >= seconds * 1e9

    def abandon(self) -> None:
        """Unless the body has ended, its client has gone or never got it."""
        self._release(Ending(time.time_ns() if self._is_working else self._active_ns, None, cancelled=True))

    def drop(self) -> None:
        # A generator's `finally` runs when it is let go, or in a task that is made then.
        with self.entered():
            self.body = self.iterator = None
        self.abandon()

    def _release(self, ending: Ending) -> None:
        blocks, self._blocks = self._blocks, []
        open_runs.bodies.pop(self, None)
        for block in blocks:
            block.release(self, ending)


class _Body:
    def __init__(self, production: _Production) -> None:
        self._production = production

    def __getattr__(self, name: str) -> Any:
        if name == "_production":
            raise AttributeError(name)
        return getattr(self._production.body, name)

    def close(self) -> None:
        """Werkzeug and Django call this when the response is over, whether or not it was sent."""
        try:
            if close := getattr(self._production.body, "close", None):
                with self._production.entered():
                    close()
        finally:
            self._production.abandon()

    def _start_again(self) -> Self:
        """What can be iterated twice still can."""
        if self._production.is_exhausted:
            self._production.iterator, self._production.is_exhausted = None, False
        return self

    def __del__(self) -> None:
        with Guard("dropping a response"):
            contextvars.copy_context().run(self._production.drop)


class _SyncBody(_Body):
    def __iter__(self) -> Self:
        return self._start_again()

    def __next__(self) -> Any:
        production = self._production
        with production.producing():
            if production.iterator is None:
                production.iterator = iter(production.body)
            return next(production.iterator)


class _AsyncBody(_Body):
    def __aiter__(self) -> Self:
        return self._start_again()

    async def __anext__(self) -> Any:
        production = self._production
        with production.producing():
            if production.iterator is None:
                production.iterator = aiter(production.body)
            return await anext(production.iterator)

    async def aclose(self) -> None:
        production = self._production
        try:
            if close := getattr(production.body, "aclose", None) or getattr(production.iterator, "aclose", None):
                with production.entered():
                    await close()
        finally:
            production.abandon()


def _patch_module(name: str, module: Any) -> None:
    with Guard(f"patching {name}"):
        for class_name, method, wrapper in _WRAPPERS[name] if _is_on else ():
            _patches.apply(getattr(module, class_name), method, wrapper)


def _place_now() -> _Place:
    scope = scope_now()
    return scope, context.get_current() if scope.block and scope.block.recorder.joined else None


def _init(keyword: str, init: Callable[..., Any], response: Any, args: Any, kwargs: Any, *, is_asgi: bool) -> Any:
    """`keyword` names the first parameter, which is the body."""
    view, scope = _view.get(), scope_now()
    # The test client's response reads a body, and makes none.
    if (view or scope.block) and not hasattr(type(response), "__test__"):
        with Guard("following a streaming response"):
            given = args[0] if args else kwargs.get(keyword)
            place = view.place_of(given) if view and not scope.opted_out else None
            place = place or (_place_now() if scope.block else None)
            if given is not None and place:
                body = _in_run(given, *place, prefers_async=is_asgi)
                args, kwargs = ((body, *args[1:]), kwargs) if args else (args, kwargs | {keyword: body})
                if is_asgi:
                    vars(response)[_BODY] = body
    return init(*args, **kwargs)


def _send(send: Callable[..., Any], response: Any, args: Any, kwargs: Any) -> Any:
    """Starlette does not close the body of a client that has gone."""

    async def send_in_run(body: Any) -> Any:
        try:
            return await send(*args, **kwargs)
        finally:
            if isinstance(body, _Body):
                body._production.abandon()

    return send(*args, **kwargs) if (body := vars(response).get(_BODY)) is None else send_in_run(body)


class _ExitedRun(NamedTuple):
    """A run that has ended inside a Flask view, and a test of whether a body came from inside that run."""

    block: Block
    place: _Place
    made: Callable[[Any], bool]


class _View:
    """One call of a Flask view, whose response may be made after a run has ended. Such runs wait for its return."""

    def __init__(self) -> None:
        self._exited: list[_ExitedRun] = []
        self._has_returned = False

    def keep_open(self, block: Block, made: Callable[[Any], bool]) -> None:
        block.hold(self)
        self._exited.append(_ExitedRun(block, _place_now(), made))
        # A task that the view started has its context, and may outlive it.
        if self._has_returned:
            block.release(self)

    def place_of(self, body: Any) -> _Place | None:
        """Of the run that made `body`. A run that opts out comes first, and then the innermost."""
        places = [each.place for each in self._exited if each.made(body)]
        return min(places, key=lambda place: not place[0].opted_out, default=None)

    def release(self) -> None:
        self._has_returned = True
        self.end_runs()
        self._exited = []

    def end_runs(self) -> None:
        for each in self._exited:
            each.block.release(self)


_view: ContextVar[_View | None] = ContextVar("otel_traj.view", default=None)


class _ReturnWatcher:
    """Learns what a frame returns, which `__exit__` is not told. It is the thread's profile function until then."""

    def __init__(self) -> None:
        self.callbacks: dict[FrameType, list[Callable[[Any], None]]] = {}

    def __call__(self, frame: FrameType, event: str, value: Any) -> None:
        if event == "return" and (callbacks := self.callbacks.pop(frame, None)):
            if not self.callbacks:
                sys.setprofile(None)
            with Guard("following a helper's result"):
                for callback in callbacks:
                    callback(value)


def _await_return(watcher: _ReturnWatcher, view: _View, block: Block, frame: FrameType) -> None:
    sources: list[Iterator[Any]] = []

    def on_return(value: Any) -> None:
        if isinstance(source := _body_of(value), Iterator):
            sources.append(source)
        else:
            block.release(view)

    view.keep_open(block, lambda body: any(_reads_from(body, source) for source in sources))
    watcher.callbacks.setdefault(frame, []).append(on_return)
    sys.setprofile(watcher)


def _reads_from(body: Any, source: Iterator[Any], depth: int = 3) -> bool:
    """Whether `body` is `source`, or a generator around it, such as that of `stream_with_context`."""
    if body is source:
        return True
    variables = inspect.getgeneratorlocals(body).values() if depth and type(body) is GeneratorType else ()
    return any(_reads_from(value, source, depth - 1) for value in variables)


def _is_view(frame: FrameType) -> bool:
    flask = sys.modules["flask"]
    if not flask.has_request_context():
        return False
    view = flask.current_app.view_functions.get(flask.request.endpoint)
    names = ("dispatch_request", flask.request.method.lower())
    functions = (view, *(getattr(getattr(view, "view_class", None), name, None) for name in names))
    return frame.f_code in [getattr(inspect.unwrap(each), "__code__", None) for each in functions if each]


@functools.lru_cache(maxsize=1024)
def _exits_by_return(code: CodeType) -> set[int]:
    """`__exit__` is not told of a `return`. Its bytecode shows one: a SWAP puts the value aside before the call."""
    offsets: set[int] = set()
    holds_value = False
    for each, following in itertools.pairwise(dis.get_instructions(code)):
        holds_value = each.opname == "SWAP" or (holds_value and each.opname in (*_EXIT_CALL, "EXTENDED_ARG"))
        if holds_value:
            offsets.update(range(each.offset, following.offset))
    return offsets


def _body_of(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) and result else result


def _dispatch(dispatch: Callable[..., Any], app: Any, args: Any, kwargs: Any) -> Any:
    token = _view.set(view := _View())
    try:
        result = dispatch(*args, **kwargs)
        with Guard("following a view's generator"):
            body = _body_of(result)
            if isinstance(body, Iterator) and (place := view.place_of(body)):
                body = _in_run(body, *place, prefers_async=False)
                result = (body, *result[1:]) if isinstance(result, tuple) else body
        return result
    finally:
        _view.reset(token)
        view.release()


def _asgi(class_name: str) -> list[tuple[str, str, Callable[..., Any]]]:
    return [
        (class_name, "__init__", functools.partial(_init, "content", is_asgi=True)),
        (class_name, "__call__", _send),
    ]


# For each module: a class, its method, and our wrapper.
_WRAPPERS: dict[str, list[tuple[str, str, Callable[..., Any]]]] = {
    "starlette.responses": _asgi("StreamingResponse"),
    "sse_starlette.sse": _asgi("EventSourceResponse"),
    "werkzeug.wrappers.response": [("Response", "__init__", functools.partial(_init, "response", is_asgi=False))],
    "flask.app": [("Flask", "dispatch_request", _dispatch)],
    "django.http.response": [
        ("StreamingHttpResponse", "__init__", functools.partial(_init, "streaming_content", is_asgi=False))
    ],
}
