"""One try at a run: the model is asked, and the record answers it for as long as it can."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.document import Data, Failure, Function, Message, ToolCall, Turn
from otel_traj.document.endings import answer_call
from otel_traj.document.transcript import Transcript
from otel_traj.errors import InvalidInputError
from otel_traj.formats.exporters.chat_messages import with_text_results, write_messages
from otel_traj.learning import Digest, digest
from otel_traj.learning.contrast import LOOKUP
from otel_traj.llm.chat import LlmError
from otel_traj.providers.openai_chat import read_message
from otel_traj.providers.values import objects
from otel_traj.simulation.asking import Asker, Reply, StoppedError
from otel_traj.simulation.cases import Case, Fault, chat_messages
from otel_traj.simulation.recordings import Call, Key

# A try that ended in an `error` of the endpoint, or is `unfinished`, counts in no rate.
Outcome = Literal["same", "different", "left", "error", "unfinished"]
Verdict = Literal["right", "wrong", "unknown"]

_SPARE_CALLS = 5
_SHOWN_CHARS = 160
# Some servers require these fields of a reply to be sent back with it.
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
# Short words say little. Chinese and Japanese have no spaces, so there each character is a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]{4,}|\d+")
_NUMBER = re.compile(r"\b[A-Za-z]*\d\w*", re.ASCII)
_LIST_MARK = re.compile(r"^ *\d+[.)] ", re.MULTILINE)
_STEM_CHARS = 6
_ASKS = re.compile(r"[?\uff1f\u061f]|\bplease\b", re.IGNORECASE)
_ALIKE = 0.4


class Used(Struct, frozen=True):
    """What model calls took in all. A sum is unknown if one of its parts is."""

    calls: int
    input_tokens: float | None
    output_tokens: float | None
    cost_usd: float | None
    duration_ns: float | None


class Try(Struct, kw_only=True):
    """`extra` and `missing` are changes of state against the record. `answer` is the model's last text.

    `assumed_messages` counts the user's messages that were played after a reply in other words than the recorded one.
    """

    outcome: Outcome
    detail: str
    reached_end: bool
    extra: list[str]
    missing: list[str]
    deciding_step: Verdict | None
    tool_calls: int
    assumed_messages: int
    answer: str | None
    used: Used


def whole_sum(values: Iterable[float | None]) -> float | None:
    given = list(values)
    return None if None in given else sum(filter(None, given))


def most_calls(case: Case) -> int:
    return 2 * (len(case.recording.steps) - case.start) + _SPARE_CALLS


class _LeftError(Exception):
    """The record has no answer to what the model did."""


def simulate(case: Case, number: int, asker: Asker) -> Try:
    return _Simulation(case).run(number, asker)


class _Simulation:
    def __init__(self, case: Case) -> None:
        self._case, self._recording, self._steps = case, case.recording, case.recording.steps
        # The recorded step that the next call stands for.
        self._at = case.start
        self._history = case.history(case.start)
        self._world = case.recording.world_before(case.start)
        # Whether every reply so far matched the record. Text beside a reply's tool calls is not compared.
        self._is_repeat = True
        self._assumed_messages = 0
        self._changes_told = len(self._world.changes)
        self._replies: list[Reply] = []
        self._turns: list[Turn] = []

    def run(self, number: int, asker: Asker) -> Try:
        try:
            while self._step(number, asker):
                if len(self._replies) >= most_calls(self._case):
                    raise _LeftError(f"It had not ended after {len(self._replies)} calls.")
        except StoppedError:
            return self._ended("unfinished", "")
        except LlmError as error:
            if not (self._is_repeat and (failure := self._steps[self._at].turn.error)):
                return self._ended("error", str(error))
            self._turns.append(Turn(error=Failure(failure.type, str(error))))
            return self._ended("same", "The call failed, as it did in the record.")
        except (_LeftError, InvalidInputError) as reason:
            return self._ended("left", str(reason))
        return self._ended("same", "")

    def _step(self, number: int, asker: Asker) -> bool:
        """Asks the model once and answers its reply from the record. Returns whether the run goes on."""
        step, request = self._steps[self._at], self._case.request(self._at, self._history)
        draw = self._recording.run.id, number, len(self._replies)
        reply = asker.ask(request, draw, failed_before=step.turn.error is not None)
        message = self._add_reply(reply)
        alone = Transcript(Data(tools=self._case.tools, turns=[replace(self._turns[-1], messages=[message])]))
        calls = self._recording.new_calls(alone)
        recorded = step.turn.reply
        self._is_repeat &= bool(recorded) and _keys(calls) == _keys(step.calls)
        self._is_repeat &= bool(calls) or bool(recorded and message.text.strip() == recorded.text.strip())
        if self._is_repeat:
            return self._repeat(message, calls)
        if reply.cut_short and step.turn.stop_reason != "max_tokens":
            raise _LeftError("Its reply was cut off at the token limit.")
        return self._use_tools(message, calls) if calls else self._hear_user(message)

    def _add_reply(self, reply: Reply) -> Message:
        """Adds the reply to the history with the server's own fields, which may hold signatures that it needs again."""
        message = read_message(reply.message | {"role": "assistant"})
        calls = [
            replace(call, id=call.id or f"sim{len(self._replies):03}{index:03}")
            for index, call in enumerate(message.tool_calls)
        ]
        [sent] = chat_messages([Message("assistant", [], calls)])
        for written, given in zip(sent.get("tool_calls", ()), objects(reply.message.get("tool_calls")), strict=False):
            written |= {name: given[name] for name in ("extra_content",) if name in given}
        sent |= {name: reply.message[name] for name in _REASONING_FIELDS if reply.message.get(name)}
        self._history.append(sent | {"content": message.text or sent["content"]})
        self._replies.append(reply)
        message = replace(message, tool_calls=[self._as_recorded(call) for call in calls])
        self._turns.append(Turn(messages=[message], stop_reason="max_tokens" if reply.cut_short else None))
        return message

    def _as_recorded(self, call: ToolCall) -> ToolCall:
        """Splits a name such as `namespace__tool`, under which the model is offered the tools of a namespace."""
        namespace, _, name = call.function.name.rpartition("__")
        if any(tool.type == "namespace" and tool.name == namespace for tool in self._case.tools):
            return replace(call, function=Function(name, call.function.arguments, namespace))
        return call

    def _repeat(self, message: Message, calls: list[Call]) -> bool:
        """Goes on after a reply that matches the record. The program would have done the same as it did then."""
        recorded = self._steps[self._at].calls
        for call in recorded:
            self._world.apply(call, recorded)
        self._add_results(message, recorded)
        if not recorded:
            self._changes_told = len(self._world.changes)
        if self._at + 1 == len(self._steps):
            return False
        self._at += 1
        added = self._steps[self._at].added
        is_whole = added is not None and all(call.result for call in recorded)
        self._history = self._history + chat_messages(added or []) if is_whole else self._case.history(self._at)
        return True

    def _use_tools(self, message: Message, calls: list[Call]) -> bool:
        last, reached = self._steps[-1], self._next_pause()
        may_end = reached + 1 == len(self._steps) and _tools(calls) == _tools(last.calls)
        is_answer = may_end and answer_call(message, last.turn.settings, self._case.tools, [])
        if is_answer and self._recording.transcript.final_use:
            # Its arguments are the answer, whose words are not compared.
            for call in last.calls:
                self._world.apply(call, last.calls)
            return False
        # The recorded step that this reply stands for: the next with these calls, or else with these tools.
        ahead = range(self._at, reached + 1)
        equal = next((at for at in ahead if _keys(self._steps[at].calls) == _keys(calls)), None)
        alike = next((at for at in ahead if _tools(self._steps[at].calls) == _tools(calls)), None)
        ends_run = equal == len(self._steps) - 1
        found: list[Call] = []
        for index, call in enumerate(calls):
            # A run may end before its last calls have results.
            if not (answered := self._result(call, calls) or (last.calls[index] if ends_run else None)):
                self._add_results(message, found)
                raise _LeftError(f"No recorded result fits {_shown(call.key)}.")
            self._world.apply(answered, calls)
            found.append(answered)
        self._add_results(message, found)
        is_done = Counter(self._world.changes) >= self._recording.effects
        if ends_run and (is_done or any(call.is_handoff or not call.result for call in found)):
            return False
        if (at := alike if equal is None else equal) is not None and at + 1 < len(self._steps):
            self._at = at + 1
            if at == equal:
                self._history += chat_messages(self._steps[self._at].added or [])
        return True

    def _result(self, call: Call, batch: list[Call]) -> Call | None:
        sources, world = self._case.sources, self._world
        exact = (source.result(call, batch, world) for source in sources)
        reordered = (source.reordered_change(call, world) for source in sources)
        return next(filter(None, exact), None) or next(filter(None, reordered), None)

    def _add_results(self, message: Message, found: Sequence[Call]) -> None:
        pairs = zip(message.tool_calls, found, strict=False)
        results = [replace(call.result, tool_call_id=asked.id) for asked, call in pairs if call.result]
        self._turns[-1].messages += results
        self._history += with_text_results([piece for result in results for piece in write_messages(result)])

    def _next_pause(self) -> int:
        """The next recorded step that called no tool, or else the last."""
        return next((at for at in range(self._at, len(self._steps)) if not self._steps[at].calls), len(self._steps) - 1)

    def _hear_user(self, message: Message) -> bool:
        """Plays the user's next recorded message, if the same changes were made and the model says about the same."""
        self._at = at = self._next_pause()
        if at + 1 == len(self._steps):
            return False
        recorded, added = self._steps[at].turn.reply, self._steps[at + 1].added
        if not added:
            raise _LeftError("Only the agent's program knows which prompt follows this reply.")
        if Counter(self._world.changes) != Counter(self._recording.world_before(at).changes):
            raise _LeftError("The user's next message followed other changes than these.")
        tells_of_changes, self._changes_told = len(self._world.changes) > self._changes_told, len(self._world.changes)
        if not (recorded and says_the_same(message.text, recorded.text, after_changes=tells_of_changes)):
            raise _LeftError(f"The user's next message does not answer: {jsontext.shorten(message.text, _SHOWN_CHARS)}")
        self._assumed_messages += message.text.strip() != recorded.text.strip()
        self._at += 1
        self._history += chat_messages(added)
        return True

    def _ended(self, outcome: Outcome, detail: str) -> Try:
        made, recorded = Counter(self._world.changes), self._recording.effects
        is_whole, counts = outcome == "same", outcome in ("same", "left")
        extra = [_shown(key) for key in (made - recorded).elements()]
        missing = [_shown(key) for key in (recorded - made).elements()] if is_whole else []
        if is_whole and (extra or missing):
            outcome = "different"
            detail = " ".join([*(f"Extra: {call}." for call in extra), *(f"Missing: {call}." for call in missing)])
        elif counts and extra:
            # Whatever would have followed, a change that the record lacks has been made.
            outcome, detail = "different", " ".join([*(f"Extra: {call}." for call in extra), detail])
        elif is_whole and self._turns[-1].reply and not self._is_repeat:
            outcome, detail = self._by_answer(self._turns[-1].reply)
        verdict: Verdict | None = None
        if counts and self._case.failed:
            verdict = self._verdict(self._case.fault, is_whole) if self._case.fault else "unknown"
        names = Used.__struct_fields__[1:]
        sums = (whole_sum(getattr(reply, name) for reply in self._replies) for name in names)
        texts = (turn.reply.text for turn in reversed(self._turns) if turn.reply)
        return Try(
            outcome=outcome,
            detail=detail,
            reached_end=is_whole,
            extra=extra,
            missing=missing,
            deciding_step=verdict,
            tool_calls=sum(len(turn.reply.tool_calls) for turn in self._turns if turn.reply),
            assumed_messages=self._assumed_messages,
            answer=next(filter(None, texts), None),
            used=Used(len(self._replies), *sums),
        )

    def _by_answer(self, reply: Message) -> tuple[Outcome, str]:
        """Judges the answer of a try that made the run's changes. If there were none, the detail quotes both."""
        recorded = self._steps[-1].turn.reply
        ours, theirs = _words(reply), _words(recorded) if recorded else ""
        if theirs and not ours:
            return "different", "It ended without an answer."
        if ours == theirs or self._recording.effects:
            return "same", ""
        ours, theirs = (jsontext.shorten(text, _SHOWN_CHARS // 2) for text in (ours, theirs))
        return "same", f"It answered: {ours} Recorded: {theirs or 'no text'}"

    def _verdict(self, fault: Fault, is_whole: bool) -> Verdict:
        """Whether the try got the deciding step right, by the evidence on which `failures` blamed that step."""
        turn, tool = fault.blame.turn, fault.blame.tool
        if turn is None or turn < self._steps[self._case.start].index:
            return "unknown"
        if self._is_repeat and is_whole:
            return "wrong"
        run = self._as_run()
        worked = any(step.tool == tool and step.error is None for step in run.steps)
        before, now = fault.successes.departures(fault.run), fault.successes.departures(run)
        # A model that does nothing makes none of the mistakes either.
        lacks_a_change = any(each.kind == "missing_call" and each.rank < LOOKUP for each in now)
        if fault.blame.twin and (blamed := next((each for each in before if each.tool == tool), None)):
            if kinds := {each.kind for each in now if each.tool == tool}:
                return "wrong" if is_whole or kinds != {"missing_call"} else "unknown"
            if blamed.kind != "extra_call":
                return "right" if worked else "wrong" if is_whole else "unknown"
            if {each.tool for each in now if each.kind == "extra_call"} - {each.tool for each in before}:
                return "wrong"
            last = self._turns[-1].reply
            turned_to_user = self._steps[self._at].index >= turn and last and not last.tool_calls
            return "right" if not lacks_a_change and (is_whole or turned_to_user) else "unknown"
        if fault.kind != "feedback" and any(mark.kind == fault.kind and mark.tool == tool for mark in run.marks):
            return "wrong"
        is_mended = worked if tool else fault.kind != "feedback"
        return "right" if is_whole and is_mended and not lacks_a_change else "unknown"

    def _as_run(self) -> Digest:
        earlier = self._recording.data.turns[: self._steps[self._case.start].index]
        data = Data(tools=self._case.tools, turns=earlier + self._turns)
        return digest(replace(self._recording.run, data=msgspec.to_builtins(data)))


def says_the_same(one: str, other: str, *, after_changes: bool) -> bool:
    """Whether one user message could follow both replies: they share many words, or only report the same changes."""
    if not one.strip() or one.strip() == other.strip():
        return one.strip() == other.strip()
    if after_changes and not (_ASKS.search(one) or _ASKS.search(other)):
        return True
    # A yes to one order or price is no yes to another.
    ours, theirs = (set(_NUMBER.findall(_LIST_MARK.sub("", text))) for text in (one, other))
    if not (ours <= theirs or theirs <= ours):
        return False
    ours, theirs = ({word[:_STEM_CHARS] for word in _WORD.findall(text.lower())} for text in (one, other))
    return bool(ours & theirs) and 2 * len(ours & theirs) >= _ALIKE * (len(ours) + len(theirs))


def _words(reply: Message) -> str:
    """The reply's text or, if it has none, its calls' arguments, which may be the answer."""
    return reply.text.strip() or " ".join(call.function.arguments for call in reply.tool_calls)


def _keys(calls: Sequence[Call]) -> list[Key]:
    return [call.key for call in calls]


def _tools(calls: Sequence[Call]) -> set[str]:
    return {call.key.tool for call in calls}


def _shown(key: Key) -> str:
    return jsontext.shorten(f"{key.tool} {key.arguments}", _SHOWN_CHARS)
