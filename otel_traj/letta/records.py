"""One Letta run, put together from the messages, steps and run objects of Letta's REST API."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from otel_traj.document import Failure, Message, Part, Reasoning, Text
from otel_traj.jsontext import as_text
from otel_traj.providers import Usage, letta, parts, values

Json = dict[str, Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FINISHED = ("completed", "failed", "cancelled", "expired")
_NOTHING_TO_KEEP = ("ping", "event_message")


def time_ns(text: Any) -> int | None:
    """Letta leaves the zone off some times, which are UTC."""
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None
    return max((moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000, 0)


def is_finished(run: Json) -> bool:
    return run.get("status") in _FINISHED


def read_failure(error: Any, kind: str | None) -> Failure:
    """From an error event, an error body, or what a run or a step stores of its error."""
    fields = values.mapping(error)
    if isinstance(fields.get("error"), dict):
        fields = fields["error"]
    message = fields.get("detail") or fields.get("message") or fields.get("error") or error
    return Failure(kind or values.text(fields.get("error_type")), as_text(message) if message else None)


@dataclass
class Result:
    call_id: str | None
    step_id: str | None
    name: str | None
    text: str
    failed: bool
    at_ns: int | None

    @property
    def key(self) -> tuple[str | None, str | None]:
        """Some models use the same call id in every step."""
        return self.step_id, self.call_id


@dataclass
class Step:
    id: str | None
    input: list[Message] = field(default_factory=list)
    reply: Message | None = None
    replied_ns: int | None = None
    model: str | None = None
    provider: str | None = None
    usage: Usage = field(default_factory=Usage)
    failure: Failure | None = None
    cancelled: bool = False
    # The server's own measures, where they were asked for.
    model_ns: int | None = None
    tools_ns: int | None = None
    total_ns: int | None = None


@dataclass
class Run:
    id: str | None = None
    agent_id: str | None = None
    agent_name: str | None = None
    conversation_id: str | None = None
    # Nobody need wait for such a run, so an unknown end does not mean that the caller gave up.
    in_background: bool = False
    status: str | None = None
    stop_reason: str | None = None
    failure: Failure | None = None
    start_ns: int = 0
    end_ns: int = 0
    steps: list[Step] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    # Messages that no reply followed.
    unanswered: list[Message] = field(default_factory=list)
    resumes: list[str] = field(default_factory=list)
    started_runs: list[str] = field(default_factory=list)
    totals: Json = field(default_factory=dict)
    unknown_types: set[str] = field(default_factory=set)

    @property
    def ending(self) -> letta.Ending | None:
        ending = letta.ending(self.stop_reason, self.status)
        if ending is None and self.failure is not None:
            return "failed"
        return ending or ("completed" if self.stop_reason else None)

    @property
    def is_cancelled(self) -> bool:
        return self.ending == "cancelled" or (self.ending is None and not self.in_background)

    def add_request(self, body: Json) -> None:
        """What the caller sent, which no reply repeats."""
        sent: list[Message] = []
        if body.get("input") is not None:
            sent += letta.user_messages(Message("user", letta.read_content(body["input"])))
        for item in values.objects(body.get("messages")):
            if answered := _answered_calls(item):
                self.resumes += [call_id for call_id in answered if call_id not in self.resumes]
            elif item.get("content") is not None:
                sent += _input_messages(item.get("role"), item)
        if self.steps:
            self.steps[0].input = self.steps[0].input or sent
        else:
            self.unanswered = self.unanswered or sent

    def add_run(self, run: Json) -> None:
        self.id = self.id or values.text(run.get("id"))
        self.agent_id = values.text(run.get("agent_id")) or self.agent_id
        self.conversation_id = values.text(run.get("conversation_id")) or self.conversation_id
        if not is_finished(run):
            return
        self.status = "failed" if run["status"] == "expired" else run["status"]
        self.stop_reason = values.text(run.get("stop_reason")) or self.stop_reason
        if self.ending == "failed" and (error := values.mapping(run.get("metadata")).get("error")):
            self.failure = self.failure or read_failure(error, self.stop_reason)

    def add_steps(self, stored: list[Json], metrics: dict[str, Json]) -> None:
        """The server's list, oldest first. It also has the steps that left no message."""
        known = {step.id: step for step in self.steps}
        self.steps = []
        for item in stored:
            step_id = values.text(item.get("id"))
            step = known.pop(step_id, None) or Step(step_id)
            step.model, step.provider = values.text(item.get("model")), values.text(item.get("provider_name"))
            step.usage = _usage(item)
            if item.get("status") == "failed":
                kind = values.text(item.get("error_type")) or values.text(item.get("stop_reason")) or "error"
                step.failure = read_failure(item.get("error_data"), kind)
            step.cancelled = step.reply is None and item.get("status") in ("cancelled", "pending")
            measured = metrics.get(step_id or "", {})
            step.model_ns, step.tools_ns, step.total_ns = (
                values.count(measured.get(name)) for name in ("llm_request_ns", "tool_execution_ns", "step_ns")
            )
            self.steps.append(step)
        self.steps += known.values()
        if self.unanswered and self.steps and self.steps[-1].reply is None:
            self.steps[-1].input, self.unanswered = self.unanswered, []

    def add_totals(self) -> None:
        """The usage of a run with one step is that step's."""
        if len(self.steps) == 1 and self.totals.get("step_count") == 1 and self.steps[0].usage == Usage():
            self.steps[0].usage = _usage(self.totals)

    def prefer(self, stored: "Run") -> None:
        """Take the server's record of the messages, which is fuller than a reply, and keep what only we saw."""
        seen_steps = {step.id: step for step in self.steps}
        for step in stored.steps:
            if seen := seen_steps.pop(step.id, None):
                step.replied_ns = seen.replied_ns
        self.steps = [*stored.steps, *seen_steps.values()]
        seen_results = {result.key: result for result in self.results}
        self.results = [seen_results.pop(result.key, result) for result in stored.results]
        self.results += seen_results.values()
        self.unanswered = stored.unanswered
        self.resumes += [call_id for call_id in stored.resumes if call_id not in self.resumes]
        self.unknown_types |= stored.unknown_types


def read_messages(messages: Iterable[tuple[Json, int | None]]) -> Run:
    """From whole messages or a stream's pieces, each with the time at which it was seen, if it was."""
    run = Run()
    drafts: dict[str | None, _Draft] = {}
    for message, seen_ns in messages:
        kind = values.text(message.get("message_type"))
        run.id = run.id or values.text(message.get("run_id"))
        step_id = values.text(message.get("step_id"))
        if kind in _Draft.KINDS:
            if step_id not in drafts:
                drafts[step_id] = _Draft(Step(step_id, run.unanswered))
                run.unanswered = []
            drafts[step_id].add(kind, message)
            drafts[step_id].step.replied_ns = seen_ns or time_ns(message.get("date"))
        elif kind == "tool_return_message":
            run.results += _results(message, step_id, seen_ns or time_ns(message.get("date")))
        else:
            _read_other(run, kind, message)
    run.steps = [draft.finish() for draft in drafts.values()]
    answers = {(step.id, each) for step in run.steps if step.reply for each in letta.answer_call_ids([step.reply])}
    run.results = [result for result in run.results if result.key not in answers]
    return run


def _read_other(run: Run, kind: str | None, message: Json) -> None:
    if kind in ("user_message", "system_message"):
        run.unanswered += _input_messages(kind.removesuffix("_message"), message)
    elif kind == "summary_message":
        run.unanswered.append(Message("system", letta.read_content(message.get("summary")), sent_as="user"))
    elif kind == "approval_response_message":
        run.resumes += _answered_calls(message)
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

    def __init__(self, step: Step) -> None:
        self.step = step
        self._parts: list[list[Part]] = []
        # By call id: the pieces of its name and of its arguments.
        self._calls: dict[str | None, tuple[list[str], list[str]]] = {}

    def add(self, kind: str | None, message: Json) -> None:
        if kind == "assistant_message":
            for part in letta.read_content(message.get("content")):
                self._add_part(part)
        elif kind in ("reasoning_message", "hidden_reasoning_message"):
            thought = values.text(message.get("reasoning")) or values.text(message.get("hidden_reasoning"))
            self._add_part(Reasoning(thought or "", values.text(message.get("signature"))))
        else:
            calls = message.get("tool_calls") or message.get("tool_call")
            for call in values.objects(calls):
                self._add_call(call, whole=isinstance(calls, list))

    def finish(self) -> Step:
        content = [part for pieces in self._parts if (part := _joined(pieces)) not in (Text(""), Reasoning(""))]
        calls = [
            parts.tool_call(call_id, values.joined(name), values.joined(arguments))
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


def _input_messages(role: Any, item: Json) -> list[Message]:
    content, name = letta.read_content(item.get("content")), values.text(item.get("name"))
    if role in ("system", "assistant"):
        return [Message(role, content, name=name)]
    return letta.user_messages(Message("user", content, name=name))


def _answered_calls(item: Json) -> list[str]:
    answers = values.objects(item.get("approvals")) + values.objects(item.get("tool_returns"))
    ids = [answer.get("tool_call_id") for answer in answers] or [item.get("approval_request_id")]
    return [call_id for each in ids if (call_id := values.text(each))]


def _results(message: Json, step_id: str | None, at_ns: int | None) -> list[Result]:
    results = []
    for index, item in enumerate(values.objects(message.get("tool_returns")) or [message]):
        returned = item.get("tool_return")
        if (pieces := values.objects(returned)) and all(piece.get("type") == "text" for piece in pieces):
            returned = Message("tool", letta.read_content(returned)).text
        text, failed = letta.tool_result("" if returned is None else as_text(returned))
        # The message's own fields describe only its first result.
        name = values.text(message.get("name")) if index == 0 else None
        failed = bool(failed) or item.get("status") == "error"
        results.append(Result(values.text(item.get("tool_call_id")), step_id, name, text, failed, at_ns))
    return results


def _usage(item: Json) -> Usage:
    # The server writes zeros for a step whose model did not answer.
    if not (item.get("prompt_tokens") or item.get("completion_tokens")):
        return Usage()
    details = values.mapping(item.get("prompt_tokens_details"))
    written = values.count(item.get("cache_write_tokens"))
    return Usage(
        input_tokens=values.count(item.get("prompt_tokens")),
        output_tokens=values.count(item.get("completion_tokens")),
        cache_read_tokens=values.count(item.get("cached_input_tokens")),
        cache_write_tokens=values.count(details.get("cache_creation_tokens")) if written is None else written,
        reasoning_tokens=values.count(item.get("reasoning_tokens")),
    )
