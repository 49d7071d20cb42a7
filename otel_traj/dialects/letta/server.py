"""The Letta server's own spans: one for each function call, with the `repr()` of its arguments.

Those arguments include agents' secrets, so nothing is kept but what a reader here asks for by name.
otel-collector.yaml must let the same attributes through.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from otel_traj import jsontext
from otel_traj.dialects import values
from otel_traj.dialects.letta import conventions, messages, reprs
from otel_traj.dialects.payloads import bodies
from otel_traj.document import Failure
from otel_traj.observation import Hosted, HostedPart, Link, ModelCall, Observation, Run, ToolExecution
from otel_traj.otlp import Span
from otel_traj.providers.values import mapping, objects

# Database and validation errors quote the values that they refused. A model's errors do not.
_MODEL_ERROR = re.compile(r"LLM\w*Error|\w+: Error code: \d+")
_ERROR_TYPE = re.compile(r"\w+(?:Error|Exception)\b")
_TOOL_EVENT = re.compile(r"(?:start|finish)_(.+)_execution")

Reader = Callable[[Span], list[Observation]]


def read(span: Span) -> list[Observation]:
    reader = _reader_for(span.name)
    return (reader(span) if reader else None) or [read_link(span)]


def read_link(span: Span) -> Link:
    link = Link(**_place(span))
    if agent_id := values.label(span.attributes.get("http.agent_id")):
        link.hosted = Hosted(source="server", agent_id=agent_id)
    return link


def set_ending(run: Run, hosted: Hosted, stop_reason: str | None, status: str | None = None) -> None:
    ending = conventions.ending(stop_reason, status)
    hosted.paused = ending == "paused" and not run.error
    run.stop_reason = stop_reason if ending == "paused" else conventions.common_stop_reason(stop_reason)
    run.cancelled = run.cancelled or ending == "cancelled"
    if ending == "failed":
        run.error = run.error or Failure(type=stop_reason)
    if ending:
        hosted.part = "end"


def _place(span: Span) -> dict[str, Any]:
    return {
        "trace_id": span.trace_id,
        "span_id": span.span_id,
        "parent_id": span.parent_id,
        "start_ns": span.start_ns or span.end_ns,
        "end_ns": max(span.start_ns, span.end_ns),
        "service": values.label(span.resource.get("service.name")),
    }


def _word(span: Span, name: str) -> str | None:
    given = values.label(span.attributes.get(f"parameter.{name}"))
    return None if given == "None" else given


def _parsed(span: Span, name: str) -> tuple[Any, bool]:
    return reprs.parse(span.attributes.get(f"parameter.{name}"))


def _hosted(span: Span, part: HostedPart | None = None) -> Hosted:
    ids = {name: _word(span, name) for name in ("run_id", "step_id", "agent_id")}
    return Hosted(source="server", part=part, run_id=ids["run_id"], step_id=ids["step_id"], agent_id=ids["agent_id"])


def _failure(span: Span) -> Failure | None:
    if not span.failed:
        return None
    kind = _ERROR_TYPE.match(span.status_message)
    message = span.status_message.partition(": ")[2] if _MODEL_ERROR.match(span.status_message) else None
    return Failure(type=kind[0] if kind else None, message=message or None)


def _run_start(span: Span) -> list[Observation]:
    hosted = _hosted(span, "start")
    if not hosted.run_id:
        return []
    given = objects(_parsed(span, "input_messages")[0])
    hosted.resumes = [call_id for message in given for call_id in messages.answered_calls(message)]
    run = Run(**_place(span), hosted=hosted, conversation_id=_word(span, "conversation_id"), error=_failure(span))
    run.last_input = [read for message in given for read in messages.read_input(message)]
    return [run]


def _run_update(span: Span) -> list[Observation]:
    hosted, given = _hosted(span), span.attributes.get("parameter.update")
    # What follows may be the whole reply once more, or an error that quotes anything.
    head, cut, _ = given.partition(", metadata=") if isinstance(given, str) else ("", "", "")
    update = mapping(reprs.parse(head + ")" if cut else head)[0])
    run = Run(**_place(span), hosted=hosted, conversation_id=_word(span, "conversation_id"))
    set_ending(run, hosted, values.label(update.get("stop_reason")), values.label(update.get("status")))
    return [run] if hosted.run_id and hosted.part else []


def _step_start(span: Span) -> list[Observation]:
    hosted = _hosted(span, "start")
    call = ModelCall(
        **_place(span), hosted=hosted, request_model=_word(span, "model"), provider=_word(span, "provider_name")
    )
    return [call] if hosted.step_id else []


def _step_success(span: Span) -> list[Observation]:
    call, usage = ModelCall(**_place(span), hosted=_hosted(span)), mapping(_parsed(span, "usage")[0])
    # A streamed reply's own reason is in no span. The others are about the run, such as max_steps.
    if (reason := mapping(_parsed(span, "stop_reason")[0]).get("stop_reason")) in ("end_turn", "max_tokens_exceeded"):
        call.stop_reason = conventions.common_stop_reason(reason)
    # The server writes zeros where the model reported nothing.
    if usage.get("prompt_tokens") or usage.get("completion_tokens"):
        given, made = mapping(usage.get("prompt_tokens_details")), mapping(usage.get("completion_tokens_details"))
        call.input_tokens = values.count(usage.get("prompt_tokens"))
        call.output_tokens = values.count(usage.get("completion_tokens"))
        call.cache_read_tokens = values.count(given.get("cache_read_tokens") or given.get("cached_tokens"))
        call.cache_write_tokens = values.count(given.get("cache_creation_tokens")) or None
        call.reasoning_tokens = values.count(made.get("reasoning_tokens"))
    return [call]


def _step_error(span: Span) -> list[Observation]:
    return [ModelCall(**_place(span), hosted=_hosted(span), error=Failure(type=_word(span, "error_type")))]


def _step_cancelled(span: Span) -> list[Observation]:
    return [ModelCall(**_place(span), hosted=_hosted(span), cancelled=True)]


def _request(span: Span) -> list[Observation]:
    call = ModelCall(**_place(span), hosted=Hosted(source="server", part="request"), error=_failure(span))
    body, whole = _parsed(span, "request_data")
    bodies.fill_call(call, bodies.read_request(body) if whole else None, None)
    if call.input is None:
        call.gaps.append("unreadable_content")
    else:
        sent, call.input = call.input, messages.resolved_prompt(call.input)
        call.restated = not messages.is_as_sent(call.input, sent)
    return [call]


def _response(span: Span) -> list[Observation]:
    call = ModelCall(**_place(span), hosted=Hosted(source="server", part="response"))
    body, whole = _parsed(span, "response_data")
    bodies.fill_call(call, None, bodies.read_reply(body) if whole else None)
    if call.output and (reply := conventions.assistant_message(call.output)) is not call.output:
        call.output, call.stop_reason = reply, call.stop_reason if reply.tool_calls else "end_turn"
        call.restated = True
    return [call]


def _stored_messages(span: Span) -> list[Observation]:
    given = span.attributes.get("parameter.pydantic_msgs")
    # Making or importing an agent stores messages too, which belong to no step.
    if not isinstance(given, str) or "step_id='" not in given:
        return []
    stored, whole = reprs.parse(given)
    by_step: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for message in objects(stored):
        if step_id := values.label(message.get("step_id")):
            by_step[step_id].append(message)
    gaps = [] if whole else ["altered_content"]
    return [fact for step_id, its in by_step.items() for fact in _step_messages(span, step_id, its, gaps)]


def _step_messages(span: Span, step_id: str, stored: list[dict[str, Any]], gaps: list[str]) -> list[Observation]:
    run_id, agent_id = values.label(stored[0].get("run_id")), values.label(stored[0].get("agent_id"))
    hosted = Hosted(source="server", run_id=run_id or _word(span, "run_id"), step_id=step_id, agent_id=agent_id)
    # What the model wrote names the model. An answer to a request for approval does too, but calls no tool.
    replies = [m for m in stored if m.get("role") in ("assistant", "approval") and (m.get("tool_calls") or _said(m))]
    reply = messages.read_reply(replies)
    facts: list[Observation] = []
    if replies:
        before = stored[: stored.index(replies[0])]
        new = [read for message in before for read in messages.read_input(message)]
        call = ModelCall(
            **_place(span), hosted=hosted, input=new, output=conventions.assistant_message(reply), gaps=gaps
        )
        call.restated = call.output is not reply or messages.has_heartbeats(reply.tool_calls)
        facts.append(call)
    answers = conventions.answer_call_ids([reply])
    for message in stored:
        for call_id, result, failed in messages.read_results(message) if message.get("role") == "tool" else ():
            if call_id not in answers:
                tool = ToolExecution(**_place(span), hosted=hosted, call_id=call_id, result=result, inferred=True)
                tool.error = Failure() if failed else None
                facts.append(tool)
    return facts


def _said(message: dict[str, Any]) -> bool:
    return message.get("role") == "assistant" and bool(message.get("model"))


def _tool(span: Span) -> list[Observation]:
    name = next((found[1] for event in span.events if (found := _TOOL_EVENT.fullmatch(event.name))), None)
    arguments = jsontext.as_text(mapping(_parsed(span, "tool_args")[0]))
    return [ToolExecution(**_place(span), hosted=_hosted(span), name=values.label(name), arguments=arguments)]


def _compaction(span: Span) -> list[Observation]:
    hosted = _hosted(span, "aside")
    return [Link(**_place(span), hosted=hosted, agent_name="compaction")] if hosted.run_id else []


_READERS: dict[str, Reader] = {
    r"\w*Agent\w*\.(step|stream)": _run_start,
    r"RunManager\.update_run_by_id_async": _run_update,
    r"\w*Agent\w*\._step_checkpoint_start|StepManager\.log_step_async": _step_start,
    r"StepManager\.update_step_success_async": _step_success,
    r"StepManager\.update_step_error_async": _step_error,
    r"StepManager\.update_step_cancelled_async": _step_cancelled,
    r"\w+Client\.(request|request_async|stream_async\w*)": _request,
    # The second has no body. It marks the end of a streamed reply.
    r"\w+Client\.convert_response_to_chat_completion|\w*Agent\w*\._step_checkpoint_llm_request_finish": _response,
    r"MessageManager\.create_many_messages_async": _stored_messages,
    r"\w*Agent\w*\._execute_tool": _tool,
    r"\w*Agent\w*\.(compact|summarize_conversation_history)|[\w.]+\.(compact_messages|simple_summary)": _compaction,
}


@lru_cache(maxsize=2048)
def _reader_for(name: str) -> Reader | None:
    if len(name) > 200:
        return None
    return next((reader for pattern, reader in _READERS.items() if re.fullmatch(pattern, name)), None)
