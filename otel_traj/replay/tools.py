"""What a `@tool` function returned or raised, rebuilt from the record."""

import ast
import collections.abc
import dataclasses
import enum
import inspect
import re
import sys
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from otel_traj import jsontext
from otel_traj.capture.recorder import safe_message
from otel_traj.capture.runs.tools import type_name
from otel_traj.document import Returned, ToolRun
from otel_traj.document.transcript import pair, pair_results
from otel_traj.replay.comparing import as_lines, is_same
from otel_traj.replay.ids_and_times import Judge, without_ids_and_times
from otel_traj.replay.recording import RecordedCall

_URL = re.compile(r"https?://[^\s'\"]+")
_PLAIN = (str, int, float, bool, type(None))


@dataclasses.dataclass(eq=False, slots=True)
class RecordedTool:
    """A tool call of the record. With `follows_reply`, it is known to have come after the reply of `after`."""

    after: RecordedCall
    call_id: str | None
    name: str
    arguments: Any
    text: str | None
    # Set if the call is known to have run a `@tool` function.
    returned: Returned | None
    failed: bool
    is_asked_for: bool = True
    follows_reply: bool = True

    @property
    def raises(self) -> bool:
        return self.returned.raised if self.returned else self.failed

    def fits(self, given: Mapping[str, Any], judge: Judge | None) -> bool:
        """Whether the given arguments match the recorded ones. Without `judge`, ids and times must be equal too."""
        recorded, written = self.compared(given)
        if judge is None:
            return recorded == written
        is_alike = is_same(without_ids_and_times(recorded), without_ids_and_times(written))
        return is_alike and not judge.changes(self.after, recorded, written, is_request=True)

    def compared(self, given: Mapping[str, Any]) -> tuple[str, str]:
        """The recorded arguments and the given ones, without the program's own objects, such as a connection."""
        recorded = self.arguments if isinstance(self.arguments, dict) else {}
        if self.returned:
            names = (recorded.keys() | given.keys()) - {name for name, value in given.items() if not is_data(value)}
        else:
            # Only the model's arguments are known, which a framework renames, converts and adds to.
            names = {name for name in recorded.keys() & given.keys() if isinstance(given[name], _PLAIN)}
        old, new = (
            jsontext.valid_json({name: _whole(each[name]) for name in names if name in each})
            for each in (recorded, given)
        )
        return as_lines(old), as_lines(new)

    def outcome(self, function: Callable[..., Any]) -> Any:
        """Returns the value, or raises the exception."""
        text = self.text or ""
        if self.raises:
            raise _exception(self.returned.type if self.returned else "RuntimeError", text)
        return _value(text, self.returned.type if self.returned else None, _return_hint(function))


def tools_after(call: RecordedCall) -> Iterator[RecordedTool]:
    turn = call.turn
    _, reply, following = turn.split()
    asked = reply.tool_calls if reply else []
    messages = [message for message in following if message.role == "tool"]
    results = dict(zip(pair_results(asked, messages), messages, strict=True))
    runs: dict[int, ToolRun] = {}
    for run, at in zip(turn.tool_runs, pair(asked, [(r.tool_call_id, r.name) for r in turn.tool_runs]), strict=True):
        if at is not None and run.arguments is msgspec.UNSET:
            runs[at] = run
        elif not run.inferred:
            yield _without_call(call, run)
    for at, each in enumerate(asked):
        result, function = results.get(at), each.function
        text, failed = (result.text, bool(result.is_error)) if result else (None, False)
        yield _tool(call, each.id, function.name, function.arguments, text, runs.get(at), failed)


def unasked_tools(call: RecordedCall) -> Iterator[RecordedTool]:
    for run in call.turn.unasked_tool_runs or ():
        yield dataclasses.replace(_without_call(call, run), follows_reply=False)


def _without_call(call: RecordedCall, run: ToolRun) -> RecordedTool:
    text = run.error.message if run.error else run.result or ""
    tool = _tool(call, run.tool_call_id, run.name, run.arguments or "", text, run, bool(run.error))
    return dataclasses.replace(tool, is_asked_for=not tool.returned)


def _tool(
    after: RecordedCall,
    call_id: str | None,
    name: str,
    arguments: str,
    text: str | None,
    run: ToolRun | None,
    failed: bool,
) -> RecordedTool:
    if returned := (run and run.returned) or None:
        shown, arguments = text or "", returned.arguments or arguments
        text = text if returned.text is None else returned.text
        if returned.raised and text:
            # An error's message is recorded without the queries of its URLs, which the model was shown.
            whole = {safe_message(url): url for url in _URL.findall(shown)}
            text = _URL.sub(lambda url: whole.get(url[0], url[0]), text)
    return RecordedTool(after, call_id, name, jsontext.parsed(arguments or "{}"), text, returned, failed)


def _whole(value: Any) -> Any:
    """Turns 20.0 into 20, since a framework may convert the model's integer to a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def is_data(value: Any) -> bool:
    """Whether a value can be compared with the record.

    An object that is recorded only as its `str()` cannot, nor can a library's dataclass, which may hold its state.
    """
    try:
        return _is_data(value)
    except RecursionError:
        return False


def _is_data(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_data, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_data, value))
    if isinstance(value, enum.Enum):
        return _is_data(value.value)
    if dataclasses.is_dataclass(value) and _is_the_programs(type(value)):
        return all(_is_data(getattr(value, field.name, None)) for field in dataclasses.fields(value))
    return isinstance(value, _PLAIN) or type(value).__module__ in ("decimal", "datetime", "uuid")


def _is_the_programs(kind: type) -> bool:
    """A library's classes are in site-packages or dist-packages."""
    return "-packages" not in (getattr(sys.modules.get(kind.__module__), "__file__", None) or "")


def _return_hint(function: Callable[..., Any]) -> Any:
    with suppress(Exception):
        hint = typing.get_type_hints(inspect.unwrap(function)).get("return")
        # What a generator yielded is recorded as one text or list.
        return None if getattr(typing.get_origin(hint), "__module__", "") == collections.abc.__name__ else hint
    return None


def _value(text: str, recorded_type: str | None, hint: Any) -> Any:
    if recorded_type == "str" or (recorded_type is None and hint is str):
        return text
    if recorded_type is None and hint is None:
        return jsontext.parsed(text)
    try:
        value = jsontext.loads(text)
    except ValueError:
        return text
    if recorded_type in ("int", "float", "bool", "NoneType"):
        return value
    # An annotation also tells the types within a list or a dict.
    for kind in filter(None, (hint, recorded_type and _class_named(recorded_type, object))):
        with suppress(Exception):
            converted = msgspec.convert(value, kind, dec_hook=_validated)
            if recorded_type in (None, type_name(type(converted))):
                return converted
    return value


def _validated(kind: Any, value: Any) -> Any:
    """Lets msgspec build pydantic models."""
    return kind.model_validate(value)


def _exception(name: str, message: str) -> Exception:
    """An exception of the recorded class, with the recorded `str()`.

    If the class's constructor cannot make one from the message alone, a subclass of the same name stands in.
    """
    kind = _class_named(name, Exception) or Exception
    if issubclass(kind, KeyError):
        with suppress(Exception):
            return typing.cast(Exception, kind(ast.literal_eval(message)))
    with suppress(Exception):
        if type_name(kind) == name and str(error := kind(message)) == message:
            return typing.cast(Exception, error)
    module, _, qualified = name.rpartition(":")
    members = {"__str__": lambda _: message, "__module__": module or "builtins", "__qualname__": qualified}
    try:
        stand_in = type(qualified.rpartition(".")[2], (kind,), members)
        return typing.cast(Exception, kind.__new__(stand_in, message))
    except TypeError:
        return typing.cast(Exception, type(qualified.rpartition(".")[2], (Exception,), members)(message))


def _class_named(name: str, base: type) -> Any:
    """Finds a class among those that the program has loaded. A record must never make us import anything."""
    module, _, qualified = name.rpartition(":")
    found = getattr(sys.modules.get(module or "builtins"), "__dict__", {}).get(qualified)
    if isinstance(found, type) and issubclass(found, base):
        return found
    # The class may be defined in a function or a class, or in a script that ran as `__main__` and is now imported.
    waiting: list[type] = [base]
    seen: set[int] = set()
    candidates: list[type] = []
    while waiting:
        subclasses: list[type] = type.__subclasses__(waiting.pop())
        for kind in subclasses:
            if id(kind) not in seen:
                seen.add(id(kind))
                waiting.append(kind)
                if kind.__qualname__ == qualified and module in ("__main__", kind.__module__):
                    candidates.append(kind)
    return candidates[-1] if candidates else None
