"""@tool: exact timing, arguments, result and errors of a tool."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast, overload

from otel_traj.capture import recorder
from otel_traj.capture.block import Block, is_async, refuses_generator
from otel_traj.capture.faults import Guard
from otel_traj.capture.pending import claim_call
from otel_traj.capture.scope import current_scope
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import text_attributes
from otel_traj.jsontext import as_text

F = TypeVar("F", bound=Callable[..., Any])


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
    if refuses_generator(function, "@otel_traj.tool"):
        return function
    recorded = _Tool(function, name)

    def call(*args: Any, **kwargs: Any) -> Any:
        block = recorded.start(args, kwargs)
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            _end(block, error=error)
            raise
        _end(block, result)
        return result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        block = recorded.start(args, kwargs)
        try:
            result = await function(*args, **kwargs)
        except BaseException as error:
            _end(block, error=error)
            raise
        _end(block, result)
        return result

    return cast(F, functools.wraps(function)(call_async if is_async(function) else call))


class _Tool:
    def __init__(self, function: Callable[..., Any], name: str | None) -> None:
        self._name = name or str(getattr(function, "__name__", type(function).__name__))
        self._signature: inspect.Signature | None = None
        with suppress(TypeError, ValueError):
            self._signature = inspect.signature(function)

    def start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Block | None:
        if (active := recorder.active) is not None:
            with Guard("starting a tool"):
                scope = current_scope.get()
                arguments = self._by_name(args, kwargs)
                attributes = text_attributes(
                    {
                        names.OPERATION: "execute_tool",
                        names.TOOL_NAME: self._name,
                        names.TOOL_CALL_ID: claim_call(scope, self._name, arguments),
                        names.TOOL_ARGUMENTS: _written(arguments) if active.content else None,
                    }
                )
                return Block(active, f"execute_tool {self._name}", attributes, scope)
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


def _end(block: Block | None, result: Any = None, error: BaseException | None = None) -> None:
    if block is None:
        return
    with Guard("recording a tool's result"):
        if error is None and block.recorder.content:
            block.span.set_attribute(names.TOOL_RESULT, _written(_dumped(result)))
    block.end(error)


def _dumped(value: Any) -> Any:
    """A pydantic model as its fields. Other values stay as they are."""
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
