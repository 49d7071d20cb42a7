"""The kinds of row in the table of entry points: `Run`, `Tool` and `Note`.

A row names a function or method as "module:Class.method", one row to a target, and gives small readers of its `Call`.
A reader that raises costs only what it would have read. The work lasts until the function returns. If it is or returns
a coroutine, a generator or a contextlib context manager, sync or async, the work lasts until that is over.

A hook that is reached directly inside another for the same agent or tool joins it: `run_sync` may call `run`, and an
inner function may show an exception that the outer one turns into text.
"""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from types import AsyncGeneratorType, CoroutineType, FunctionType, GeneratorType
from typing import Any, TypeVar

from otel_traj.capture import recorder
from otel_traj.capture.guard import Guard
from otel_traj.capture.recorder import failure_of, is_cancellation
from otel_traj.capture.runs import decorating, explicit, tools
from otel_traj.capture.scope import Block, End, Ending, scope_now
from otel_traj.dialects import names
from otel_traj.document import Failure

T = TypeVar("T")

FINISHED = End()
STEP_LIMIT = End(stop_reason="max_steps")
CANCELLED = End(cancelled=True)
# The run stopped to wait for a person.
INTERRUPTED = End(stop_reason="interrupted")


def failed(error: object, kind: str = "tool_error") -> End:
    """`error` is an exception, or the text of an error of type `kind`."""
    if isinstance(error, BaseException):
        failure = failure_of(error)
        return End(failure, cancelled=failure is None)
    return End(Failure(kind, None if error is None else str(error)))


def is_a(value: object, *class_names: str) -> bool:
    """isinstance() for a framework's classes, which we must not import."""
    return any(kind.__name__ in class_names for kind in type(value).__mro__)


def in_tool(call: "Call") -> bool:
    block = scope_now().block
    return bool(block and block.tool_name)


def hand_off(agent: str | None) -> None:
    """For a reader: the model calls that follow in the innermost run are this agent's."""
    if labels := scope_now().labels:
        labels.agent_name = agent


class Call:
    """One call of a hooked function. `call["name"]` is an argument, or its default, or None."""

    def __init__(self, function: Any, is_method: bool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._function, self.args, self.kwargs = function, args, kwargs
        self.self: Any = args[0] if is_method and args else None

    def __getitem__(self, name: str) -> Any:
        return self.kwargs[name] if name in self.kwargs else self._named.get(name)

    @functools.cached_property
    def _named(self) -> dict[str, Any]:
        try:
            bound = inspect.signature(self._function).bind(*self.args, **self.kwargs)
        except TypeError:
            # Arguments that do not fit are for the function itself to refuse.
            return {}
        bound.apply_defaults()
        return bound.arguments


Reader = Callable[[Call], Any]
EndReader = Callable[[Call, Any], End | None]


def _read(reader: Callable[..., T] | None, *given: Any) -> T | None:
    if reader is not None:
        with Guard("reading a framework's call, perhaps of a version that it does not know"):
            return reader(*given)
    return None


@dataclass(frozen=True)
class Hook:
    target: str
    _: KW_ONLY
    # Whether this call counts.
    when: Reader | None = None
    # How it ended, from what it returned, from each item that it yields, or from an exception, which the answer then
    # replaces. None says nothing. After an item's answer, a consumer that stops reading does not cancel the work.
    returned: EndReader | None = None
    yielded: EndReader | None = None
    raised: EndReader | None = None
    # For work that goes on in the background: from what was returned, its task or future. `returned` then gets the
    # same object once that is done.
    until: Callable[[Call, Any], Any] | None = None

    def start(self, call: Call) -> "_Work":
        raise NotImplementedError

    def keep(self, block: Block, call: Call, result: Any) -> None:
        pass

    def wrap(self, original: Any, in_class: bool) -> Any:
        """A plain function, since wrapt's proxies can be neither pickled nor copied."""
        if type(original) in (staticmethod, classmethod):
            return type(original)(self.wrap(original.__func__, type(original) is classmethod))

        def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> decorating.Work:
            if recorder.active is not None and not scope_now().opted_out:
                call = Call(original, in_class, args, kwargs)
                with Guard(f"entering {self.target}"):
                    if self.when is None or _read(self.when, call):
                        return self.start(call)
            return decorating.Work(None)

        def bound(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
            return original.__get__(instance, type(instance))(*args, **kwargs)

        # Another library's proxy must see the instance in the way that it expects.
        return decorating.as_work(original, begin, bound if in_class and type(original) is not FunctionType else None)


@dataclass(frozen=True, kw_only=True)
class Run(Hook):
    """An agent or a workflow at work. The outermost is a run, and inside the user's `run()` it is that run.

    Inside another it is a sub-agent if a tool runs it, if its caller goes on afterwards or if it runs beside others.
    Else it takes over the conversation, as after a hand-off.
    """

    # Without a name, a run takes that of its first agent. Without a task, its first user message is the task.
    name: Reader | None = None
    task: Reader | None = None
    conversation: Reader | None = None
    user: Reader | None = None
    # The object by which hooks that call each other are known as one invocation.
    agent: Reader = lambda call: call.self
    # Inside another run it is always a sub-agent.
    sub_agent: bool = False

    def start(self, call: Call) -> "_Work":
        outer, agent = scope_now().block, _read(self.agent, call)
        if agent is not None and outer is not None and not outer.ended and outer.hooked and outer.hooked[0] is agent:
            return _Work(self, call, outer, is_own=False)
        name, task, conversation, user = (_read(r, call) for r in (self.name, self.task, self.conversation, self.user))
        block = explicit.start_invocation(name, task, conversation, user, sub_agent=self.sub_agent)
        block.hooked = (agent, self)
        caller = outer.hooked[1] if outer and outer.hooked and not outer.ended else None
        if self.sub_agent and isinstance(caller, Run) and caller.sub_agent:
            # Such as a guardrail, which may stop its agent before that has called a model.
            block.span.set_attribute(names.RUN_NEVER_MAIN, True)
        return _Work(self, call, block, is_own=True)


@dataclass(frozen=True, kw_only=True)
class Tool(Hook):
    name: Reader
    # A mapping, or JSON text.
    arguments: Reader | None = None
    call_id: Reader | None = None
    # What the model is told, from what was returned. By default that itself.
    result: Callable[[Call, Any], Any] = lambda call, result: result

    def start(self, call: Call) -> "_Work":
        outer, name = scope_now().block, _read(self.name, call)
        if not name:
            return _Work(self, call, None, is_own=False)
        if outer is not None and not outer.ended and outer.hooked and outer.tool_name == name:
            return _Work(self, call, outer, is_own=False)
        block = tools.start_tool(str(name), _read(self.arguments, call), _read(self.call_id, call))
        if block is not None:
            block.hooked = (None, self)
        return _Work(self, call, block, is_own=True)

    def keep(self, block: Block, call: Call, result: Any) -> None:
        if block.recorder.content and (told := _read(self.result, call, result)) is not None:
            tools.keep_result(block, told)


@dataclass(frozen=True, kw_only=True)
class Note(Hook):
    """A function that has no span, but tells how the innermost run or tool ends, or whose turn it is."""

    called: Callable[[Call], End | None] | None = None

    def start(self, call: Call) -> "_Work":
        work = _Work(self, call, scope_now().block, is_own=False)
        work.note(self.called)
        return work


class _Work(decorating.Work):
    """Starts and ends `block` if it `is_own`. Else it only notes how that ends."""

    def __init__(self, hook: Hook, call: Call, block: Block | None, *, is_own: bool) -> None:
        super().__init__(block if is_own else None)
        self._hook, self._call, self._noted_on = hook, call, block
        self._is_handed_on = self._stays_inside = False
        self._background: tuple[Any, Any] | None = None
        self._last_item: Any = None
        self._item_end: End | None = None

    def note(self, reader: Callable[..., End | None] | None, *given: Any) -> bool:
        end = _read(reader, self._call, *given)
        if isinstance(end, End) and self._noted_on is not None:
            self._noted_on.noted = end
        return isinstance(end, End)

    def returned(self, result: Any) -> Any:
        with Guard("following what a framework returned"):
            if self._hook.until is not None:
                if self.block and (future := _read(self._hook.until, self._call, result)) is not None:
                    self._background = future, result
                    self.block.hold(self)
                    return result
            elif type(result) in (CoroutineType, GeneratorType, AsyncGeneratorType):
                return self._hand_on(result)
            elif isinstance(result, AbstractContextManager | AbstractAsyncContextManager):
                manager: Any = result
                if type(manager).__module__ == "contextlib" and hasattr(manager, "gen"):
                    manager.gen, self._stays_inside = self._hand_on(manager.gen), True
                    return result
            self._finish(result)
        return result

    def _hand_on(self, lazy: Any) -> Any:
        continued = decorating.continued(lazy, self)
        self._is_handed_on = True
        return continued

    def _finish(self, result: Any) -> None:
        self.note(self._hook.returned, result)
        if self.block:
            self._hook.keep(self.block, self._call, result)

    def pause(self, item: Any) -> None:
        self._last_item = item
        if self.note(self._hook.yielded, item) and self._noted_on is not None:
            self._item_end = self._noted_on.noted
        # The body of a `with` is part of the work.
        if not self._stays_inside:
            super().pause(item)

    def resume(self) -> None:
        if not self._stays_inside:
            super().resume()

    def exhausted(self) -> None:
        """A generator's result is its last item."""
        self._finish(self._last_item)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._is_handed_on:
            self._is_handed_on = False
            if self.block:
                self.block.pause()
            return
        with Guard("ending a framework's call"):
            error = self._unexplained(error)
        super().__exit__(kind, error, traceback)
        if self._background:
            with Guard("waiting for a framework's work"):
                self._background[0].add_done_callback(self._done)

    def _unexplained(self, error: BaseException | None) -> BaseException | None:
        block = self._noted_on
        if error is None or block is None or self.note(self._hook.raised, error):
            return None
        if self.is_abandoned and self._item_end is not None and is_cancellation(error):
            # The agents inside were closed meanwhile, and may have noted otherwise.
            block.noted = self._item_end
            return None
        if isinstance(error, GeneratorExit) and block.noted is not None:
            return None
        if self.block is None and isinstance(self._hook, Tool):
            # The hook around this one may see only a text.
            block.noted = failed(error)
        return error

    def _done(self, future: Any) -> None:
        error: BaseException | None = None
        with Guard("ending a framework's work"):
            # exception() would silence asyncio's warning of an exception that the application never retrieved.
            unretrieved = getattr(future, "_exception", None)
            error = GeneratorExit() if future.cancelled() else unretrieved or future.exception()
            if error is None and self._background:
                self._finish(self._background[1])
            error = self._unexplained(error)
        if self.block:
            self.block.release(self, Ending.of(error))
