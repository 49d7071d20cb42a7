"""Assertions on the tool calls of a test: which were made, which were not, and that nothing else changed state."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

from otel_traj import jsontext
from otel_traj.capture.replaying import tool_names
from otel_traj.document import Trajectory
from otel_traj.document.record import standard_data
from otel_traj.learning.effects import StateTools, arguments_of, effect_of
from otel_traj.replay.comparing import as_lines, is_same
from otel_traj.replay.recording import RecordedCall
from otel_traj.replay.replayer import ObservedCall, Replayer
from otel_traj.replay.tools import RecordedTool, tools_after, unasked_tools

_SHOWN_CHARS = 200


class _Expected(NamedTuple):
    name: str
    arguments: Mapping[str, Any]
    is_whole: bool = False

    def fits(self, call: ObservedCall) -> bool:
        given = arguments_of(call.arguments)
        if call.name != self.name or (self.is_whole and given.keys() != self.arguments.keys()):
            return False
        return all(name in given and _is_equal(value, given[name]) for name, value in self.arguments.items())


class ToolEffects:
    """What the fixture `tool_effects` gives. The order of calls never counts."""

    def __init__(self, calls: Callable[[], list[ObservedCall]], replayer: Replayer | None = None) -> None:
        self._calls = calls
        self._replayer = replayer
        self._state_tools = StateTools.from_environment()
        self._expected: list[_Expected] = []

    @property
    def calls(self) -> list[ObservedCall]:
        """Each call so far that a `@tool` function got, or that a reply asked of another tool."""
        return self._calls()

    def assert_called(self, name: str, /, **arguments: Any) -> None:
        """The tool was called with at least these arguments."""
        __tracebackhide__ = True
        self._expect(_Expected(name, arguments))

    def assert_called_with(self, name: str, /, **arguments: Any) -> None:
        """The tool was called with these arguments and no others."""
        __tracebackhide__ = True
        self._expect(_Expected(name, arguments, is_whole=True))

    def assert_not_called(self, name: str, /, **arguments: Any) -> None:
        """No call of the tool had these arguments. Without any, it was never called."""
        __tracebackhide__ = True
        calls = self.calls
        if found := next(filter(_Expected(name, arguments).fits, calls), None):
            _fail(f"This call should not have been made: {_shown(*found)}", calls)
        self._require_seen([name])

    def assert_no_other_changes(self) -> None:
        """Fails if a call that may change state has no earlier `assert_called` or `assert_called_with` of its own."""
        __tracebackhide__ = True
        calls = self.calls
        changes = [call for call in calls if may_change_state(call.name, call.arguments, self._state_tools)]
        if others := _unmatched(changes, self._expected):
            listed = "".join(f"\n  {_shown(*call)}" for call in others)
            advice = f"If a tool only reads, say so: OTEL_TRAJ_STATE_TOOLS='!{others[0].name}'"
            _fail(f"These calls may change state, and no assertion expects them:{listed}\n{advice}", calls)
        records = self._replayer.recording.records if self._replayer else ()
        offered = (tool.name for record in records for tool in standard_data(record).tools)
        self._require_seen(name for name in offered if may_change_state(name, {}, self._state_tools))

    def _require_seen(self, names: Iterable[str]) -> None:
        """Fails after going live if one of these tools is no `@tool`, since the replayer does not see live replies."""
        __tracebackhide__ = True
        if self._replayer and self._replayer.is_live and (unseen := sorted({*names} - tool_names)):
            problem = f"The replay went live, so calls of {unseen[0]} are unknown. Decorate it with @otel_traj.tool."
            _fail(problem, self.calls)

    def _expect(self, expected: _Expected) -> None:
        __tracebackhide__ = True
        calls = self.calls
        if not any(map(expected.fits, calls)):
            whole = ", with no other arguments" if expected.is_whole else ""
            _fail(f"This call was not made{whole}: {_shown(expected.name, dict(expected.arguments))}", calls)
        self._expected.append(expected)


def may_change_state(name: str, arguments: Any, state_tools: StateTools) -> bool:
    """A tool with an unknown effect is taken to change state, so that a test errs on the side of failing."""
    said = state_tools.says(name)
    return effect_of(name, arguments_of(arguments), None)[0] not in ("read", "thought") if said is None else said


def recorded_uses(records: Iterable[Trajectory], run_tools: bool | Collection[str] = False) -> Iterator[RecordedTool]:
    """The tool calls that a replay of these runs makes. A sub-agent's are left out if its `@tool` is not run."""
    named = [run_tools] if isinstance(run_tools, str) else run_tools
    for record in records:
        skipped: set[str] = set()
        turns = standard_data(record).turns
        decorated = tool_names | {run.name for turn in turns for run in turn.tool_runs if run.returned}
        for number, turn in enumerate(turns, 1):
            is_skipped = turn.parent_tool_call_id in skipped
            call = RecordedCall(turn, record.id, number, number)
            for tool in (*unasked_tools(call), *tools_after(call)):
                runs = not tool.returned or (named if isinstance(named, bool) else tool.name in named)
                if tool.call_id and (is_skipped or not runs):
                    skipped.add(tool.call_id)
                if not is_skipped and (tool.returned or tool.name not in decorated):
                    yield tool


def _is_equal(expected: Any, given: Any) -> bool:
    """Compares values as a record holds them: dates and tuples as JSON, and secrets as redaction marks."""
    if expected == given:
        return True
    ours, theirs = (as_lines(jsontext.valid_json(value)) for value in (expected, given))
    return is_same(ours, theirs) or is_same(theirs, ours)


def _unmatched(calls: list[ObservedCall], expected: list[_Expected]) -> list[ObservedCall]:
    """The calls that are left when each assertion takes at most one.

    This is a maximum bipartite matching, so that a loose assertion does not take the only call that fits a strict one.
    """
    fitting = [[at for at, each in enumerate(expected) if each.fits(call)] for call in calls]
    taken_by: dict[int, int] = {}

    def assign(call: int, tried: set[int]) -> bool:
        for at in sorted(fitting[call], key=taken_by.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in taken_by or assign(taken_by[at], tried):
                    taken_by[at] = call
                    return True
        return False

    return [call for index, call in enumerate(calls) if not assign(index, set())]


def _shown(name: str, arguments: Any) -> str:
    given = arguments_of(arguments).items()
    return f"{name}({', '.join(f'{key}={jsontext.shorten(repr(value), _SHOWN_CHARS)}' for key, value in given)})"


def _fail(problem: str, calls: list[ObservedCall]) -> NoReturn:
    __tracebackhide__ = True
    listed = "".join(f"\n  {_shown(*call)}" for call in calls)
    raise AssertionError(f"{problem}\n" + (f"The calls that were made:{listed}" if calls else "No tool was called."))
