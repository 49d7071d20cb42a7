"""Letta's messages, whole or as a stream's pieces, read into a run."""

from collections.abc import Iterable

from otel_traj.dialects.letta import conventions
from otel_traj.document import Message, Part, Reasoning, Text
from otel_traj.jsontext import as_text
from otel_traj.letta.records import (
    Json,
    LettaRun,
    LettaStep,
    ToolReturn,
    answered_calls,
    input_messages,
    read_failure,
    time_ns,
)
from otel_traj.providers import values

_NOTHING_TO_KEEP = ("ping", "event_message")


def read_messages(messages: Iterable[tuple[Json, int | None]]) -> LettaRun:
    """Each comes with the time at which it was seen, if it was."""
    run = LettaRun()
    drafts: dict[str | None, _Draft] = {}
    for message, seen_ns in messages:
        kind = values.text(message.get("message_type"))
        run.id = run.id or values.text(message.get("run_id"))
        step_id = values.text(message.get("step_id"))
        if kind in _Draft.KINDS:
            if step_id not in drafts:
                drafts[step_id] = _Draft(LettaStep(step_id, run.unanswered))
                run.unanswered = []
            drafts[step_id].add(kind, message)
            drafts[step_id].step.replied_ns = seen_ns or time_ns(message.get("date"))
        elif kind == "tool_return_message":
            run.results += _results(message, step_id, seen_ns or time_ns(message.get("date")))
        else:
            _read_other(run, kind, message)
    run.steps = [draft.finish() for draft in drafts.values()]
    answers = {
        (step.id, each) for step in run.steps if step.reply for each in conventions.answer_call_ids([step.reply])
    }
    run.results = [result for result in run.results if result.key not in answers]
    return run


def _read_other(run: LettaRun, kind: str | None, message: Json) -> None:
    if kind in ("user_message", "system_message"):
        run.unanswered += input_messages(kind.removesuffix("_message"), message)
    elif kind == "summary_message":
        run.unanswered.append(Message("system", conventions.read_content(message.get("summary")), sent_as="user"))
    elif kind == "approval_response_message":
        run.resumes += answered_calls(message)
    elif kind == "stop_reason":
        run.stop_reason = values.text(message.get("stop_reason"))
    elif kind == "usage_statistics":
        run.totals = message
        run.started_runs = [each for each in values.items(message.get("run_ids")) if values.text(each)]
    elif kind == "error_message" or (kind is None and message.get("error")):
        run.failure = read_failure(message, run.stop_reason if run.ending == "failed" else None)
    elif kind not in _NOTHING_TO_KEEP:
        run.unknown_types.add(kind or "untyped")


class _Draft:
    """A step's reply while its pieces come in."""

    KINDS = frozenset(
        {
            "assistant_message",
            "reasoning_message",
            "hidden_reasoning_message",
            "tool_call_message",
            "approval_request_message",
        }
    )

    def __init__(self, step: LettaStep) -> None:
        self.step = step
        self._parts: list[list[Part]] = []
        # By call id: the pieces of its name and of its arguments.
        self._calls: dict[str | None, tuple[list[str], list[str]]] = {}

    def add(self, kind: str | None, message: Json) -> None:
        if kind == "assistant_message":
            for part in conventions.read_content(message.get("content")):
                self._add_part(part)
        elif kind in ("reasoning_message", "hidden_reasoning_message"):
            thought = values.text(message.get("reasoning")) or values.text(message.get("hidden_reasoning"))
            self._add_part(Reasoning(thought or "", values.text(message.get("signature"))))
        else:
            calls = message.get("tool_calls") or message.get("tool_call")
            for call in values.objects(calls):
                self._add_call(call, whole=isinstance(calls, list))

    def finish(self) -> LettaStep:
        content = [part for pieces in self._parts if (part := _joined(pieces)) not in (Text(""), Reasoning(""))]
        calls = [
            values.tool_call(call_id, values.joined(name), values.joined(arguments))
            for call_id, (name, arguments) in self._calls.items()
        ]
        self.step.reply = Message("assistant", content, calls)
        return self.step

    def _add_part(self, part: Part) -> None:
        if self._parts and isinstance(part, Text | Reasoning) and type(self._parts[-1][0]) is type(part):
            self._parts[-1].append(part)
        else:
            self._parts.append([part])

    def _add_call(self, call: Json, *, whole: bool) -> None:
        call_id = values.text(call.get("tool_call_id")) or next(reversed(self._calls), None)
        name = values.text(call.get("name"))
        if call_id not in self._calls or (whole and name):
            self._calls[call_id] = [], []
        names, arguments = self._calls[call_id]
        # Some providers repeat the name in every piece.
        if name and name != "".join(names):
            names.append(name)
        if (piece := call.get("arguments")) is not None:
            arguments.append(piece if isinstance(piece, str) else as_text(piece))


def _joined(pieces: list[Part]) -> Part:
    text = values.joined(piece.text for piece in pieces if isinstance(piece, Text | Reasoning))
    if isinstance(pieces[0], Reasoning):
        signatures = [piece.signature for piece in pieces if isinstance(piece, Reasoning) and piece.signature]
        return Reasoning(text, signatures[-1] if signatures else None)
    return Text(text) if isinstance(pieces[0], Text) else pieces[0]


def _results(message: Json, step_id: str | None, at_ns: int | None) -> list[ToolReturn]:
    results = []
    for index, item in enumerate(values.objects(message.get("tool_returns")) or [message]):
        returned = item.get("tool_return")
        if (pieces := values.objects(returned)) and all(piece.get("type") == "text" for piece in pieces):
            returned = Message("tool", conventions.read_content(returned)).text
        text, failed = conventions.tool_result("" if returned is None else as_text(returned))
        # The message's own fields describe only its first result.
        name = values.text(message.get("name")) if index == 0 else None
        failed = bool(failed) or item.get("status") == "error"
        results.append(ToolReturn(values.text(item.get("tool_call_id")), step_id, name, text, failed, at_ns))
    return results
