"""@tool: exact timing, arguments, result and errors of a tool."""

import inspect
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, overload

from otel_traj.capture import limits, recorder, replaying
from otel_traj.capture.guard import Guard
from otel_traj.capture.runs.decorating import F, Work, as_work
from otel_traj.capture.runs.inference import waiting_in
from otel_traj.capture.runs.pending import InferredRun, WaitingSteps
from otel_traj.capture.scope import Block, Scope, current_scope, scope_now
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import text_attributes
from otel_traj.jsontext import as_text, parsed


@overload
def tool(function: F, /, *, name: str | None = None) -> F: ...
@overload
def tool(*, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, name: str | None = None) -> F | Callable[[F], F]:
    """Record each call of a function as a tool's. `name` is the one the model knows, by default the function's."""
    if function is None:
        return lambda function: tool(function, name=name)
    if not callable(function):
        raise TypeError("Write @otel_traj.tool or @otel_traj.tool(name=...).")
    return as_work(function, _Tool(function, name).begin)


class _ToolWork(Work):
    """Also records the class of the value or the exception, which a replay gives back."""

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self.block and self._keep_result and isinstance(error, Exception):
            self.block.span.set_attribute(names.TOOL_RESULT_TYPE, type_name(type(error)))
        super().__exit__(kind, error, traceback)


class _Tool:
    def __init__(self, function: Callable[..., Any], name: str | None) -> None:
        self._function = function
        self._name = name or str(getattr(function, "__name__", type(function).__name__))
        replaying.tool_names.add(self._name)
        self._signature: inspect.Signature | None = None
        with suppress(TypeError, ValueError):
            self._signature = inspect.signature(function)

    def begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Work:
        # Not guarded, since the function must not run if this fails.
        replay = replaying.replay_now() if replaying.open_replays else None
        stand_in = replay.stand_in(self._name, self._by_name(args, kwargs), self._function) if replay else None
        work = _ToolWork(self._start(args, kwargs), _keep_typed_result)
        work.stand_in = stand_in
        return work

    def _start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Block | None:
        if recorder.active is not None and not (scope := scope_now()).opted_out:
            with Guard("starting a tool"):
                if not (scope.block and scope.block.hooked and scope.block.tool_name == self._name):
                    return start_tool(self._name, self._by_name(args, kwargs))
        return None

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if self._signature is not None:
            # Arguments that do not fit are for the function itself to refuse.
            with suppress(TypeError):
                named: dict[str, Any] = {}
                for name, value in self._signature.bind(*args, **kwargs).arguments.items():
                    if self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                        named.update(value)
                    elif name not in ("self", "cls"):
                        named[name] = _dumped(value)
                return named
        return dict(kwargs)


def start_tool(name: str, given: Any, known_id: str | None = None) -> Block | None:
    """`given` are the arguments by name, or as a model wrote them."""
    if (active := recorder.active) is None:
        return None
    scope = scope_now()
    arguments = parsed(given) if isinstance(given, str) else _dumped(given)
    arguments = dict(arguments) if isinstance(arguments, Mapping) else None
    step, call_id = waiting_in(scope).serve(scope.step, name, arguments or {})
    if step is not None:
        # If identical rollouts wait, this task or thread now prefers the one that it served.
        current_scope.set(scope._replace(step=step))
    if run := step and step.run:
        scope = Scope(*run.parent, waiting=WaitingSteps())
    shown = given if arguments is None else arguments
    attributes = text_attributes(
        {
            names.OPERATION: "execute_tool",
            names.TOOL_NAME: name,
            names.TOOL_CALL_ID: known_id or call_id,
            names.TOOL_ARGUMENTS: _written(shown) if active.content and shown is not None else None,
        }
    )
    block = Block(active, f"execute_tool {name}", attributes, scope)
    if run:
        _keep_open(run, block)
    return block


def _keep_open(run: InferredRun, block: Block) -> None:
    def release() -> None:
        run.active_ns = time.time_ns()
        run.tools.discard(block)

    run.tools.add(block)
    block.on_end = release


def type_name(kind: type) -> str:
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}:{kind.__qualname__}"


def _keep_typed_result(block: Block, result: Any) -> None:
    keep_result(block, result, type_name(str if isinstance(result, str) else type(result)))


def keep_result(block: Block, result: Any, result_type: str | None = None) -> None:
    with Guard("recording a tool's result"):
        attributes = text_attributes(
            {names.TOOL_RESULT: _written(_dumped(result)), names.TOOL_RESULT_TYPE: result_type}
        )
        block.recorder.fit(attributes, limits.TOOL_TEXT_LIMIT_BYTES)
        block.span.set_attributes(attributes)


def _dumped(value: Any) -> Any:
    """A pydantic model, or each in a list of them, as its fields. Other values stay as they are."""
    if type(value) is list and value and hasattr(type(value[0]), "model_dump"):
        return [item if type(item) is list else _dumped(item) for item in value]
    if hasattr(type(value), "model_dump"):
        with suppress(Exception):
            return value.model_dump(mode="json")
    return value


def _written(value: Any) -> str:
    try:
        return as_text(value)
    except Exception:
        # The application's objects may hold cycles, or fail to print.
        return f"<{type(value).__name__}>"
