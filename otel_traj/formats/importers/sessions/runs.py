"""A session's events as trajectories, one for each request of the user's."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.dialects import shapes
from otel_traj.document import Failure, Message, Metadata, ToolDefinition, ToolRun, Trajectory, Turn
from otel_traj.document.endings import final_call
from otel_traj.document.identity import SESSION
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings
from otel_traj.formats.importers.building import from_turns, turn_of
from otel_traj.formats.importers.sessions.events import (
    Attributes,
    Call,
    Compaction,
    Context,
    Event,
    Failed,
    Gap,
    Instructions,
    Interruption,
    Prompt,
    Result,
    Rewind,
    Session,
    SubAgent,
)

# A run without exact prompts repeats this much of the runs before it at most, so a session's size stays linear.
CONTEXT_BYTES = 32_768
# Besides the user, the environment and other agents write to a model in that role.
_SENDERS = ("observation", "agent_message")


def runs_of(session: Session, *, is_growing: bool = False) -> Iterator[Trajectory]:
    """A session's runs. With `is_growing`, a last run that has not ended is `running`, not `incomplete`."""
    history, attributes = _History(), dict[str, Any]()
    run = _Run(session, None, history, attributes)
    for event in session.events:
        if isinstance(event, Prompt):
            yield from run.finished()
            history.told = history.told or history.compacted
            # What could not be read before the first request is missing from its prompt.
            gaps = set() if run.is_copy or run.main.turns else run.gaps & {shapes.GAP}
            run = _Run(session, event, history, attributes, gaps=gaps)
        run.main.add(event)
    yield from run.finished(is_growing=is_growing)


class _Entry(NamedTuple):
    """A message, and through `previous` the history that ends in it."""

    message: Message
    time: str | None
    previous: "_Entry | None"


class _History:
    """What one agent has been shown, across runs. Rewinding makes it a tree."""

    def __init__(self) -> None:
        self.system: list[Message] = []
        self.tools: list[ToolDefinition] | None = None
        self.last: _Entry | None = None
        # The last entry that a turn holds already. What follows it is new to the next call.
        self.told: _Entry | None = None
        # The end of what the latest compaction left. To the runs after it, that is history.
        self.compacted: _Entry | None = None
        self._around: dict[str, tuple[_Entry | None, _Entry | None]] = {}

    def add(self, messages: Iterable[Message], time: str | None, event_id: str | None) -> None:
        before = self.last
        for message in messages:
            self.last = _Entry(message, time, self.last)
        if event_id:
            self._around[event_id] = self._around.get(event_id, (before,))[0], self.last

    def rewind(self, event: Rewind) -> None:
        if event.to is None:
            self.last = self.told = self.compacted = None
        elif around := self._around.get(event.to):
            self.last = self.told = around[not event.before]
            self.compacted = None

    def since(self, start: _Entry | None) -> list[_Entry]:
        entries, entry = [], self.last
        while entry is not None and entry is not start:
            entries.append(entry)
            entry = entry.previous
        return entries[::-1]

    def context(self) -> tuple[list[Message], bool]:
        """The latest whole exchanges that fit in CONTEXT_BYTES, and whether they are the whole history.

        If even the last exchange is too long, only its request and its answer are given.
        """
        messages: list[Message] = []
        size_bytes, whole, entry = 0, 0, self.told
        while entry and (size_bytes := size_bytes + len(jsontext.dumps(entry.message))) <= CONTEXT_BYTES:
            messages.append(entry.message)
            whole = len(messages) if entry.message.role == "user" else whole
            entry = entry.previous
        if entry is None:
            return messages[::-1], True
        if whole:
            return messages[:whole][::-1], False
        while entry and entry.message.role != "user":
            entry = entry.previous
        answer = [m for m in messages[:1] if m.role == "assistant" and not m.tool_calls]
        fits = entry and answer and len(jsontext.dumps(entry.message)) <= CONTEXT_BYTES
        return [entry.message, *answer] if entry and fits else [], False


@dataclass
class _Run:
    session: Session
    prompt: Prompt | None
    history: _History
    session_attributes: dict[str, Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    threads: list["_Thread"] = field(default_factory=list)
    tools: dict[bytes, ToolDefinition] = field(default_factory=dict)
    offers: list[tuple[Turn, list[bytes]]] = field(default_factory=list)
    gaps: set[str] = field(default_factory=set)
    message_count: int = 0

    def __post_init__(self) -> None:
        self.main = _Thread(self, self.history)

    @property
    def is_copy(self) -> bool:
        return bool(self.prompt and self.prompt.is_copy)

    def finished(self, *, is_growing: bool = False) -> Iterator[Trajectory]:
        if shapes.GAP in self.gaps:
            # What could not be read may have been the reply.
            self.main.keep_unanswered(Turn(fidelity="reconstructed"))
        main, threads = self.main, [thread for thread in self.threads if thread.turns]
        if not threads:
            return
        for number, thread in enumerate((thread for thread in threads if thread is not main), 1):
            for turn in thread.turns:
                turn.thread = f"sub-{number}" if main.turns else "main"
        turns = list(heapq.merge(*(thread.turns for thread in threads), key=lambda turn: turn.start_time or ""))
        indexes = {key: index for index, key in enumerate(self.tools)}
        for turn, keys in self.offers:
            turn.tool_indexes = UNSET if keys == list(indexes) else [indexes[key] for key in keys]
        tools = list(self.tools.values())
        metadata = Metadata(
            start_time=time_of(self.prompt.time) if self.prompt else None,
            end_time=main.stopped_at,
            run_type=SESSION,
            conversation_id=self.session.id,
            attributes=self.attributes,
            error=main.error,
        )
        last = threads[0].turns[-1]
        if main.is_interrupted or last.stop_reason == "cancelled":
            metadata.status, metadata.stop_reason = "cancelled", "cancelled"
        elif last.error and not main.error:
            metadata.error = last.error
        elif not (main.error or (last.reply and not last.reply.tool_calls) or final_call(threads[0].turns, tools)):
            metadata.status = "running" if is_growing else "incomplete"
            self.gaps.add("no_final_reply")
        metadata.gaps = sorted(self.gaps)
        run_id = f"{self.session.agent}-{self.prompt.id if self.prompt else self.session.id}"
        task = self.prompt.task if self.prompt else None
        yield from_turns(turns, run_id=run_id, agent_id=self.session.agent, tools=tools, metadata=metadata, task=task)


class _Thread:
    """One agent's turns in one run."""

    def __init__(self, run: _Run, history: _History, name: str | None = None, tool_call_id: str | None = None) -> None:
        self._run, self._history, self._name, self._tool_call_id = run, history, name, tool_call_id
        self.turns: list[Turn] = []
        self.is_interrupted = False
        self.error: Failure | None = None
        self.stopped_at: str | None = None
        self._latest_time: str | None = None
        self._is_copying = False
        # The last prompt with its reply and results: as given, and the ids under which the turns hold them.
        self._shown: list[Message] = []
        self._shown_ids: list[str] = []
        # The messages as the events tell them, less system ones. None where the history was replaced.
        self._conversation: list[Message] | None = None
        self._tools: tuple[list[ToolDefinition] | None, list[bytes]] = None, []
        run.threads.append(self)

    def add(self, event: Event) -> None:
        run, history, given = self._run, self._history, getattr(event, "time", None)
        if not (time := time_of(given)) and given:
            run.gaps.add(shapes.GAP)
        match event:
            case Prompt():
                history.add(event.messages, time, event.id)
            case Context():
                history.add([event.message], time, event.id)
            case Instructions():
                history.system = history.system if event.system is None else event.system
                history.tools = history.tools if event.tools is None else event.tools
            case Call(is_aside=True):
                aside = _Thread(run, _History(), self._name)
                aside._latest_time = self._latest_time
                aside._call(event, time)
            case Call():
                self._call(event, time)
            case Result():
                self._result(event, time)
            case Interruption():
                self.keep_unanswered(Turn(stop_reason="cancelled", fidelity="reconstructed"))
                self._follow_reply([event.message] if event.message else [], time, event.id)
                self.is_interrupted, self.stopped_at = True, time
            case Failed():
                self.keep_unanswered(Turn(error=event.error, fidelity="reconstructed"))
                self.error, self.stopped_at = event.error, time
            case Compaction():
                # A request that has had no reply yet stays the run's own.
                waiting = history.since(history.told) if not self.turns else []
                history.last, self._conversation = None, None
                history.add(event.messages, time, event.id)
                history.told, history.compacted = None if self.turns else history.last, history.last
                for entry in waiting:
                    history.add([] if entry.message in event.messages else [entry.message], entry.time, None)
            case Rewind():
                history.rewind(event)
                self._conversation = None
            case SubAgent(events=None):
                run.gaps.add("no_subagent")
            case SubAgent():
                thread = _Thread(run, _History(), event.name, event.tool_call_id)
                for inner in event.events or ():
                    thread.add(inner)
            case Attributes() if self is run.main:
                given = {"cwd": event.cwd, "git_branch": event.git_branch, "agent_version": event.version}
                run.session_attributes |= {key: value for key, value in (given | event.others).items() if value}
            case Gap():
                run.gaps.add(event.code)
        self._latest_time = time or self._latest_time
        self._is_copying = event.is_copy if isinstance(event, Prompt) else self._is_copying

    def keep_unanswered(self, turn: Turn) -> None:
        """Adds this turn to a request that has had no model call, which would otherwise make no run."""
        if not self.turns and self._run.prompt and self is self._run.main and not self._run.is_copy:
            self._open_turn(None, turn)

    def _call(self, call: Call, time: str | None) -> None:
        reply, request = call.reply, call.request
        if not (self._run.is_copy or self._is_copying):
            start_time = time_of(call.start_time) or self._latest_time
            turn = turn_of(reply, call.request_model or (request.model if request else None))
            turn = replace(
                turn,
                provider=call.provider,
                start_time=min(start_time, time) if start_time and time else start_time or time,
                end_time=time,
                stop_reason="error" if reply.error else turn.stop_reason,
                error=reply.error,
                attempts=call.attempts,
                fidelity="exact" if request else "reconstructed",
                settings=request.settings if request else {},
            )
            self._open_turn(request.messages if request else None, turn)
            self._offer(turn, request.tools or [] if request else self._history.tools)
            self.is_interrupted, self.error, self.stopped_at = False, None, None
        self._follow_reply(reply.choices[:1], time, call.id)

    def _open_turn(self, exact: list[Message] | None, turn: Turn) -> None:
        history, run = self._history, self._run
        if not run.attributes:
            run.attributes = dict(run.session_attributes)
        waiting = history.since(history.told)
        earlier: list[Message] = []
        if self._conversation is None:
            earlier, is_whole = history.context()
            self._conversation = list(earlier)
            if exact is None and not is_whole:
                run.gaps.add("no_earlier_history")
        self._conversation += [entry.message for entry in waiting]
        history.told = history.last
        prompt = [*history.system, *self._conversation] if exact is None else list(exact)
        if exact is not None:
            self._restate_results(prompt)
        ids = self._known_ids(prompt, turn)
        new = [index for index, known in enumerate(ids) if not known]
        # What stands before a reply or a result that this run did not produce is history too.
        history_end = max((index for index in new if prompt[index].role in ("assistant", "tool")), default=-1)
        if exact is None:
            history_end = len(history.system) + len(earlier) - 1
        times = {id(entry.message): entry.time for entry in waiting}
        for index in new:
            message = prompt[index]
            is_context = message.role == "assistant" or (index <= history_end and message.role != "system")
            ids[index] = self._store(turn, message, times.get(id(message)), is_context=is_context)
        if turn.history_rewritten:
            turn.prompt_message_ids = list(ids)
        turn.agent, turn.parent_tool_call_id = self._name, self._tool_call_id
        self._shown, self._shown_ids = prompt, ids
        self.turns.append(turn)

    def _restate_results(self, prompt: list[Message]) -> None:
        """Gives the last turn's tool results the text that the model saw, as an agent may add to them when sending."""
        for back, (stored, sent) in enumerate(
            zip(
                reversed(self.turns[-1].messages if self.turns else []),
                prompt[len(self._shown) - 1 :: -1],
                strict=False,
            )
        ):
            if not (stored.role == sent.role == "tool" and stored.tool_call_id == sent.tool_call_id):
                break
            self.turns[-1].messages[-1 - back] = replace(stored, content=sent.content)
            self._shown[-1 - back] = sent

    def _known_ids(self, prompt: list[Message], turn: Turn) -> list[str]:
        """For each message its id, or "" if it is new."""
        if prompt[: len(self._shown)] == self._shown:
            return self._shown_ids + [""] * (len(prompt) - len(self._shown))
        turn.history_rewritten = True
        known: dict[bytes, list[str]] = {}
        for message, message_id in zip(reversed(self._shown), reversed(self._shown_ids), strict=True):
            known.setdefault(jsontext.dumps(message), []).append(message_id)
        return [ids.pop() if (ids := known.get(jsontext.dumps(message))) else "" for message in prompt]

    def _store(self, turn: Turn, message: Message, time: str | None, *, is_context: bool = False) -> str:
        if not shapes.is_understood(replace(message, sent_as=None) if message.sent_as in _SENDERS else message):
            self._run.gaps.add(shapes.GAP)
        self._run.message_count += 1
        message_id = f"message-{self._run.message_count}"
        timestamp = None if is_context else time
        turn.messages.append(replace(message, context=is_context, message_id=message_id, timestamp=timestamp))
        return message_id

    def _follow_reply(self, messages: list[Message], time: str | None, event_id: str | None) -> None:
        """Adds a reply or results to the last turn. Context that came in between is moved behind them, to the next."""
        history = self._history
        waiting = history.since(history.told) if self.turns else []
        history.last = history.told if waiting else history.last
        history.add(messages, time, event_id)
        history.told = history.last
        for entry in waiting:
            history.add([entry.message], entry.time, None)
        for message in messages if self.turns else ():
            self._shown.append(message)
            self._shown_ids.append(self._store(self.turns[-1], message, time))
        if self._conversation is not None:
            self._conversation += messages

    def _result(self, result: Result, time: str | None) -> None:
        message, turn = result.message, self.turns[-1] if self.turns else None
        calls = turn.reply.tool_calls if turn and turn.reply else []
        if turn and (call := next((call for call in calls if call.id == message.tool_call_id), None)):
            start_time = time_of(result.start_time) or turn.end_time
            tool_run = ToolRun(tool_call_id=call.id, name=call.function.name, start_time=start_time)
            tool_run.inferred = result.start_time is None
            if start_time and time and start_time <= time:
                took = datetime.fromisoformat(time) - datetime.fromisoformat(start_time)
                tool_run.duration_ns = took // timedelta(microseconds=1) * 1000
            turn.tool_runs.append(tool_run)
        if turn or self._run.is_copy or self._is_copying:
            self._follow_reply([message], time, result.id)
        else:
            self._history.add([message], time, result.id)

    def _offer(self, turn: Turn, tools: list[ToolDefinition] | None) -> None:
        if tools is None:
            return
        if tools != self._tools[0]:
            self._tools = tools, [jsontext.dumps(tool) for tool in tools]
            self._run.tools |= zip(self._tools[1], tools, strict=True)
        self._run.offers.append((turn, self._tools[1]))


def time_of(given: Any) -> str | None:
    return None if given is None else _read_time(str(given))


# An event's time is often that of the one before, or is asked for again.
@lru_cache(maxsize=64)
def _read_time(text: str) -> str | None:
    with suppress(InvalidInputError):
        return spellings.time(text, "time")
    return None
