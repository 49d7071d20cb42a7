"""One Letta run, put together from the messages, steps and run objects of Letta's REST API."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from otel_traj.dialects.letta import conventions
from otel_traj.document import Failure, Message
from otel_traj.formats.files.spellings import epoch_ns
from otel_traj.jsontext import as_text
from otel_traj.providers import Usage, values

Json = dict[str, Any]

_FINISHED = ("completed", "failed", "cancelled", "expired")


def time_ns(text: Any) -> int | None:
    """Letta leaves the zone off some times, which are UTC."""
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        return None
    return max(epoch_ns(moment), 0)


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
class ToolReturn:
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
class LettaStep:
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
class LettaRun:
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
    steps: list[LettaStep] = field(default_factory=list)
    results: list[ToolReturn] = field(default_factory=list)
    # Messages that no reply followed.
    unanswered: list[Message] = field(default_factory=list)
    resumes: list[str] = field(default_factory=list)
    started_runs: list[str] = field(default_factory=list)
    totals: Json = field(default_factory=dict)
    unknown_types: set[str] = field(default_factory=set)

    @property
    def ending(self) -> conventions.Ending | None:
        ending = conventions.ending(self.stop_reason, self.status)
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
            sent += conventions.user_messages(Message("user", conventions.read_content(body["input"])))
        for item in values.objects(body.get("messages")):
            if answered := answered_calls(item):
                self.resumes += [call_id for call_id in answered if call_id not in self.resumes]
            elif item.get("content") is not None:
                sent += input_messages(item.get("role"), item)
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
            step = known.pop(step_id, None) or LettaStep(step_id)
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

    def prefer(self, stored: "LettaRun") -> None:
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


def input_messages(role: Any, item: Json) -> list[Message]:
    content, name = conventions.read_content(item.get("content")), values.text(item.get("name"))
    if role in ("system", "assistant"):
        return [Message(role, content, name=name)]
    return conventions.user_messages(Message("user", content, name=name))


def answered_calls(item: Json) -> list[str]:
    answers = values.objects(item.get("approvals")) + values.objects(item.get("tool_returns"))
    ids = [answer.get("tool_call_id") for answer in answers] or [item.get("approval_request_id")]
    return [call_id for each in ids if (call_id := values.text(each))]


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
