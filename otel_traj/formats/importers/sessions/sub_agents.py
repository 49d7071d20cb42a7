"""Sub-agents that outlive a call. One may be given further tasks, and each belongs to the run during which it began."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from otel_traj.formats.importers.sessions.events import (
    Call,
    Compaction,
    Context,
    Event,
    Instructions,
    Prompt,
    Result,
    SubAgent,
)
from otel_traj.formats.importers.sessions.runs import time_of


@dataclass
class Child:
    """`read` is called once, when the parent's events have reached `start_time`."""

    id: str
    name: str | None
    start_time: Any
    read: Callable[[], Iterable[Event]]


def nested(events: Iterable[Event], children: Iterable[Child], callers: dict[str, str]) -> Iterator[Event]:
    """The parent's events, with each child's work at the end of its run.

    Reading `events` fills `callers`: by each child's id, the tool call that first addressed it in the open run.
    """
    known = {child.id: _Tasks(child) for child in children}
    unfinished = list(known.values())

    def until(time: str | None) -> Iterator[Event]:
        for tasks in unfinished:
            if work := tasks.take(time):
                yield SubAgent(work, callers.get(tasks.child.id), tasks.child.name)
        unfinished[:] = [tasks for tasks in unfinished if not tasks.is_done]
        if callers.keys() - known.keys():
            yield SubAgent(None)
        callers.clear()

    for event in events:
        if isinstance(event, Prompt) and (time := time_of(event.time)):
            yield from until(time)
        yield event
    yield from until(None)


class _Tasks:
    def __init__(self, child: Child) -> None:
        self.child, self.is_done = child, False
        self._start_time = time_of(child.start_time) or ""
        self._events: list[Event] | None = None
        self._taken = 0

    def take(self, before: str | None) -> list[Event]:
        """The tasks that began before this time, after those that were taken already as their history."""
        if before and before <= self._start_time:
            return []
        events = self._events = list(self.child.read()) if self._events is None else self._events
        start = end = self._taken
        while end < len(events) and not (before and _begins_at(events[end]) >= before):
            end += 1
        self._taken, self.is_done = end, end == len(events)
        if self.is_done:
            self._events = []
        return [*_as_history(events[:start]), *events[start:end]] if end > start else []


def _begins_at(event: Event) -> str:
    return time_of(event.time) or "" if isinstance(event, Prompt) and not event.is_copy else ""


def _as_history(events: list[Event]) -> Iterator[Event]:
    if events:
        yield Prompt("", None, [], is_copy=True)
    for event in events:
        if isinstance(event, Prompt):
            yield replace(event, is_copy=True)
        elif isinstance(event, Context | Result | Compaction | Instructions) or (
            isinstance(event, Call) and not event.is_aside
        ):
            yield event
