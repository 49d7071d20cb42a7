"""A trajectory as GenAI spans in one OTLP/JSON request. The same run always gives the same spans."""

import hashlib
from datetime import datetime

import msgspec

from otel_traj import jsontext
from otel_traj.dialects import evaluations, genai_writer, names
from otel_traj.dialects.genai_writer import Attributes, text_attributes
from otel_traj.document import Failure, Feedback, Message, Trajectory, Turn
from otel_traj.document.record import standard_data
from otel_traj.document.transcript import ToolUse, Transcript, TranscriptTurn
from otel_traj.document.turn_prompts import prompts
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings
from otel_traj.otlp import Span
from otel_traj.otlp.json_writing import write_json_traces
from otel_traj.otlp.span import MAX_TIME_NS, Event
from otel_traj.providers import Reply, Request
from otel_traj.providers.writing import reply_of

_INTERNAL, _CLIENT = 1, 3
_FINISH_REASONS = {"end_turn": "stop", "max_tokens": "length"}


def write(trajectory: Trajectory) -> msgspec.Raw:
    return msgspec.Raw(write_json_traces(spans_of(trajectory)))


def spans_of(trajectory: Trajectory) -> list[Span]:
    spans = _Spans(trajectory).all()
    if not all(0 <= span.start_ns <= span.end_ns <= MAX_TIME_NS for span in spans):
        raise InvalidInputError("its times are outside the years 1970 to 2262")
    return spans


class _Spans:
    def __init__(self, trajectory: Trajectory) -> None:
        self.trajectory, self.data = trajectory, standard_data(trajectory)
        self.run_id = self.data.run_id or trajectory.id
        self.start_ns = _ns(self.data.metadata.start_time) or _ns(trajectory.created_at) or 0
        self.spans: list[Span] = []
        self.agents: dict[str, Span] = {}
        self.tools: dict[ToolUse, Span] = {}

    def all(self) -> list[Span]:
        root = self.agents["main"] = self._root()
        # Without them, the imported run would be quoted to its first user, with the others' text.
        for user_id in self.data.metadata.other_user_ids or ():
            attributes = text_attributes({names.USER_ID: user_id}) | {names.RUN_NESTED: True}
            self._span("invoke_agent", None, f"user {user_id}", root, self.start_ns, 0, attributes)
        earliest_ns = 0
        shown = [prompt for _, prompt in prompts(self.data)]
        sent = {message.message_id for prompt in shown for message in prompt}
        for read, prompt in zip(Transcript(self.data).turns, shown, strict=True):
            turn = read.turn
            # Only their times put spans in order, so no two begin in the same nanosecond.
            start_ns = max(_ns(turn.start_time) or self.start_ns, earliest_ns)
            call = self._call(read, prompt, start_ns)
            if unsent := [m for m in turn.split()[2] if m.role != "tool" and m.message_id not in sent]:
                call.attributes[names.UNSENT_MESSAGES] = genai_writer.input_messages(unsent)
            self._tools(read, call)
            earliest_ns = start_ns + 1 + sum(len(item.uses) for item in read.messages)
        by_id = {span.span_id: span for span in self.spans}
        for span in reversed(self.spans):
            if parent := by_id.get(span.parent_id or ""):
                parent.end_ns = max(parent.end_ns, span.end_ns)
                parent.start_ns = min(parent.start_ns, span.start_ns) if parent is root else parent.start_ns
        return self.spans

    def _root(self) -> Span:
        trajectory, metadata = self.trajectory, self.data.metadata
        attributes = text_attributes(
            {
                names.AGENT_ID: trajectory.agent_id,
                names.AGENT_NAME: trajectory.agent_id,
                names.TASK: trajectory.task,
                names.GROUP: metadata.group,
                names.CONVERSATION_ID: metadata.conversation_id,
                names.USER_ID: metadata.user_id,
                names.STOP_REASON: metadata.stop_reason,
                names.ATTRIBUTES: jsontext.as_text(metadata.attributes) if metadata.attributes else None,
            }
        )
        attributes |= {
            name: given for name, given in ((names.TAGS, trajectory.tags), (names.GAPS, metadata.gaps)) if given
        }
        attributes |= {names.METRIC_PREFIX + name: value for name, value in metadata.metrics.items()}
        if trajectory.reward is not None:
            attributes[names.REWARD] = trajectory.reward
        if metadata.status == "cancelled":
            attributes[names.CANCELLED] = True
        elif metadata.status in ("running", "incomplete"):
            # The end of a nested span is not the run's, which was never seen.
            attributes[names.RUN_NESTED] = True
        error = (metadata.error or Failure()) if metadata.status == "failed" else None
        end_ns = self.start_ns + (metadata.duration_ns or 0)
        root = self._span("invoke_agent", trajectory.agent_id, "run", None, self.start_ns, end_ns, attributes, error)
        root.events += map(_evaluation_event, trajectory.feedback)
        return root

    def _agent(self, turn: Turn, started_by: ToolUse | None, start_ns: int) -> Span:
        if turn.thread not in self.agents:
            parent = (started_by and self.tools.get(started_by)) or self.agents["main"]
            attributes = text_attributes({names.AGENT_NAME: turn.agent}) | {names.RUN_NESTED: True}
            key = f"thread {turn.thread}"
            self.agents[turn.thread] = self._span("invoke_agent", turn.agent, key, parent, start_ns, 0, attributes)
        return self.agents[turn.thread]

    def _call(self, read: TranscriptTurn, prompt: list[Message], start_ns: int) -> Span:
        turn, tools = read.turn, self.data.tools
        if isinstance(turn.tool_indexes, list):
            tools = [tools[index] for index in turn.tool_indexes if 0 <= index < len(tools)]
        model = turn.request_model or turn.model
        request = Request(model=model, messages=prompt, tools=tools or None, settings=turn.settings)
        request.previous_response_id = turn.previous_response_id or None
        request.partial = bool(prompt) and turn.fidelity == "reconstructed"
        attributes = genai_writer.request_attributes(request) | genai_writer.reply_attributes(_reply(turn))
        attributes |= text_attributes({names.PROVIDER: turn.provider, names.AGENT_NAME: turn.agent})
        if not prompt:
            del attributes[names.INPUT_MESSAGES]
        attributes |= text_attributes({names.FORK_OF: self.data.metadata.fork_of or None})
        if turn.replayed:
            attributes[names.REPLAYED] = True
        if turn.fidelity == "altered":
            attributes[names.ALTERED] = True
        if turn.stop_reason == "cancelled":
            attributes[names.CANCELLED] = True
        parent, end_ns = self._agent(turn, read.parent, start_ns), start_ns + (turn.duration_ns or 0)
        return self._span("chat", model, f"turn {read.index}", parent, start_ns, end_ns, attributes, turn.error)

    def _tools(self, read: TranscriptTurn, asking: Span) -> None:
        parent = self.agents[read.turn.thread]
        for index, use in enumerate(read.uses):
            call, result, run, name = use.call, use.result, use.run, use.name
            if not (run or (use.native and (result or use.delegated))):
                continue
            arguments: str | None
            if use.native and call:
                call_id, arguments, text = call.id, call.function.arguments, result and result.text
                # Only the flag is written, so that an import finds `is_error` as the producer gave it.
                error = Failure("tool_error") if use.flagged else None
            elif run:
                # What was read from a message's text is read from it again on import.
                name, call_id, arguments, text = run.name, run.tool_call_id, run.arguments or None, run.result or None
                error = run.error or None
            attributes = text_attributes(
                {
                    names.TOOL_NAME: name,
                    names.TOOL_CALL_ID: call_id,
                    names.TOOL_ARGUMENTS: arguments,
                    names.TOOL_RESULT: text,
                }
            )
            if run is None or run.inferred:
                attributes[names.TOOL_INFERRED] = True
            start_ns = max((run and _ns(run.start_time)) or asking.end_ns, asking.start_ns) + index
            end_ns = start_ns + ((run and run.duration_ns) or 0)
            key = f"tool {read.index} {index}"
            self.tools[use] = self._span("execute_tool", name, key, parent, start_ns, end_ns, attributes, error)

    def _span(
        self,
        operation: str,
        subject: str | None,
        key: str,
        parent: Span | None,
        start_ns: int,
        end_ns: int,
        attributes: Attributes,
        error: Failure | None = None,
    ) -> Span:
        stamps = {names.OPERATION: operation, names.RUN_ID: self.run_id, names.ERROR_TYPE: error and error.type}
        stamps[names.COPY_OF] = self.trajectory.id
        span = Span(
            trace_id=self._id("trace")[:32],
            span_id=self._id(key)[:16],
            parent_id=parent.span_id if parent else None,
            parent_is_remote=False,
            name=f"{operation} {subject}" if subject else operation,
            start_ns=start_ns,
            end_ns=max(start_ns, end_ns),
            attributes=text_attributes(stamps) | attributes,
            events=[],
            failed=error is not None,
            status_message=(error and error.message) or "",
            dropped_attributes=False,
            scope=names.SCOPE,
            resource={"service.name": self.trajectory.agent_id},
            kind=_CLIENT if operation == "chat" else _INTERNAL,
        )
        self.spans.append(span)
        return span

    def _id(self, key: str) -> str:
        return hashlib.sha256(f"{self.trajectory.id} {key}".encode()).hexdigest()


def _evaluation_event(given: Feedback) -> Event:
    texts = {
        names.EVALUATION_NAME: given.name,
        names.EVALUATION_EXPLANATION: given.comment,
        names.RESPONSE_ID: given.response_id,
        names.CONVERSATION_ID: given.conversation_id,
    }
    value = {} if given.value is None else {names.EVALUATION_VALUE: given.value}
    return Event(evaluations.EVENT, given.time_ns, text_attributes(texts) | value)


def _reply(turn: Turn) -> Reply:
    reply = reply_of(turn)
    reply.finish_reasons = [_FINISH_REASONS.get(reason or "", reason) for reason in reply.finish_reasons]
    return reply


def _ns(time: str | None) -> int | None:
    if (standard := spellings.time(time, "a time")) is None:
        return None
    return spellings.epoch_ns(datetime.fromisoformat(standard))
