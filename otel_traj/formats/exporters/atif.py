"""A trajectory as one ATIF document, with a document embedded for each sub-agent."""

import mimetypes
from collections.abc import Container
from typing import Any

import msgspec

from otel_traj import jsontext
from otel_traj.document import (
    Media,
    Message,
    Metadata,
    Other,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolDefinition,
    Trajectory,
    Turn,
)
from otel_traj.document.identity import is_plain_log
from otel_traj.document.media import raster_type
from otel_traj.document.outcome import total
from otel_traj.document.record import standard_data
from otel_traj.document.transcript import ToolUse, Transcript, answered_calls
from otel_traj.document.turn_prompts import growing_prompts
from otel_traj.formats.atif_fields import OURS, Object, arguments_object, known, read_content

_MEDIA_TYPES = {
    "image": {"jpeg", "png", "gif", "webp"},
    "audio": {"wav", "mpeg", "mp4", "aac", "ogg", "flac", "webm", "aiff"},
}
_SUBTYPES = {"jpg": "jpeg", "mp3": "mpeg", "x-wav": "wav", "m4a": "mp4", "x-aiff": "aiff"}

_REWRITTEN = "The agent rewrote its history. The steps from here to its next reply are the whole prompt."
# What ATIF's own fields say, or what follows from them.
_IN_THE_STEP = {"messages", "model", "input_tokens", "output_tokens", "cache_read_tokens", "history_rewritten"}
_IN_THE_STEP |= {"prompt_message_ids", "prompt_token_ids", "completion_token_ids"}
_TOTALS = {"step_count", "message_count", "tools_used", "models"}


def write(trajectory: Trajectory) -> Any:
    return _Writer(trajectory).root()


class _Writer:
    def __init__(self, trajectory: Trajectory) -> None:
        self.trajectory, self.data = trajectory, standard_data(trajectory)
        self.steps: dict[str, list[Object]] = {"main": []}
        self.turns: dict[str, list[Turn]] = {"main": []}
        self.written: set[str | None] = set()
        replies = [
            self._add(number, turn, prompt) for number, (turn, prompt, _) in enumerate(growing_prompts(self.data))
        ]
        origins: dict[str, ToolUse | None] = {}
        for read in Transcript(self.data).turns:
            origins.setdefault(read.turn.thread, read.parent)
        self.children: dict[str, list[str]] = {}
        for thread, use in origins.items():
            if thread != "main":
                self.children.setdefault(use.thread if use else "main", []).append(thread)
            if use and use.call and (reply := self.data.turns[use.turn_index].reply) and use.call in reply.tool_calls:
                _refer(replies[use.turn_index], use.call.id, self._id(thread))
        parts = (part for steps in self.steps.values() for step in steps for part in _parts(step))
        self.version = "ATIF-v1.8" if any(part["type"] == "audio" for part in parts) else "ATIF-v1.7"

    def root(self) -> Object:
        trajectory, data = self.trajectory, self.data
        if not self.steps["main"]:
            # ATIF wants a step, and this run did nothing but call other agents.
            references = [{"trajectory_id": self._id(thread)} for thread in self.children["main"]]
            observation = {"results": [{"subagent_trajectory_ref": references}]}
            self.steps["main"].append({"source": "system", "message": "", "observation": observation})
        document = self._document("main")
        own = known(
            run_id=data.run_id or trajectory.id,
            # Import takes an equal log with another reward for another rollout, unless it shows that it was changed.
            updated_at=None if is_plain_log(trajectory) else trajectory.updated_at,
            task=trajectory.task,
            tags=trajectory.tags,
            metadata=_changed(data.metadata, Metadata(), _TOTALS),
            tools=msgspec.to_builtins(data.tools) if self._tools("main") != data.tools else None,
        )
        document["extra"] = known(reward=trajectory.reward, task_id=data.metadata.group) | {OURS: own}
        if self.children:
            document["notes"] = "final_metrics includes the tokens of the sub-agents."
        return document

    def _add(self, number: int, turn: Turn, prompt: list[Message]) -> Object:
        """Returns the step of the model call."""
        steps = self.steps.setdefault(turn.thread, [])
        self.turns.setdefault(turn.thread, []).append(turn)
        new, reply, after = turn.split()
        if isinstance(turn.prompt_message_ids, list):
            boundary = {"context_management": {"type": "compaction", "boundary": "replace"}, OURS: {"marker": True}}
            steps += [{"source": "system", "message": _REWRITTEN, "extra": boundary}, *_steps_of(prompt, self.written)]
        else:
            steps += _steps_of(new)
        self.written |= {message.message_id for message in turn.messages if message.message_id}
        step, *rest = _steps_of([reply or Message("assistant", []), *after])
        has_logprobs = isinstance(turn.logprobs, list) and None not in turn.logprobs
        left_out = _IN_THE_STEP | {"logprobs"} if has_logprobs else _IN_THE_STEP
        step["extra"][OURS] |= known(
            turn_number=number, no_reply=reply is None or None, turn=_changed(turn, Turn(), left_out)
        )
        metrics = known(
            prompt_tokens=turn.input_tokens,
            completion_tokens=turn.output_tokens,
            cached_tokens=turn.cache_read_tokens,
            prompt_token_ids=turn.prompt_token_ids or None,
            completion_token_ids=turn.completion_token_ids or None,
            logprobs=turn.logprobs if has_logprobs else None,
        )
        effort = turn.settings.get("reasoning_effort")
        step |= known(
            model_name=turn.model,
            reasoning_effort=effort if isinstance(effort, str) else None,
            llm_call_count=1,
            metrics=metrics,
            is_copied_context=turn.replayed or None,
        )
        steps += [step, *rest]
        return step

    def _id(self, thread: str) -> str:
        return self.trajectory.id if thread == "main" else f"{self.trajectory.id}-{thread}"

    def _document(self, thread: str) -> Object:
        turns = self.turns[thread]
        name = self.trajectory.agent_id if thread == "main" else turns[0].agent or thread
        counted = [turn for turn in self._turns_under(thread) if not turn.replayed]
        return known(
            schema_version=self.version,
            session_id=self.data.run_id,
            trajectory_id=self._id(thread),
            agent=known(
                name=name,
                version="unknown",
                model_name=next((turn.model for turn in turns if turn.model), None),
                tool_definitions=[_tool(tool) for tool in self._tools(thread)],
            ),
            steps=[{"step_id": number, **step} for number, step in enumerate(self.steps[thread], 1)],
            final_metrics=known(
                total_prompt_tokens=total(turn.input_tokens for turn in counted),
                total_completion_tokens=total(turn.output_tokens for turn in counted),
                total_cached_tokens=total(turn.cache_read_tokens for turn in counted),
                total_steps=len(self.steps[thread]),
            ),
            subagent_trajectories=[self._document(child) for child in self.children.get(thread, [])],
        )

    def _turns_under(self, thread: str) -> list[Turn]:
        return self.turns[thread] + [t for child in self.children.get(thread, []) for t in self._turns_under(child)]

    def _tools(self, thread: str) -> list[ToolDefinition]:
        offers = [turn.tool_indexes for turn in self.turns[thread]]
        return [
            tool
            for index, tool in enumerate(self.data.tools)
            if any(not isinstance(offer, list) or index in offer for offer in offers)
        ]


def _steps_of(messages: list[Message], repeated: Container[str | None] = ()) -> list[Object]:
    """A result goes into the step of its call. `repeated` are the ids of messages that earlier steps hold."""
    steps: list[Object] = []
    answered, latest = answered_calls(messages), None
    for position, message in enumerate(messages):
        copied = message.context or message.message_id in repeated
        if message.role != "tool":
            steps.append(_step(message, copied))
            latest = position if message.role == "assistant" else None
            continue
        # A step can refer only to its own calls, and moving the result to an earlier step would change the order.
        index = answered[position][1] if position in answered and answered[position][0] == latest else None
        if index is None and not (steps and steps[-1]["source"] == "agent"):
            steps.append(known(source="system", message="", is_copied_context=copied or None))
        call_id = None if index is None else steps[-1]["tool_calls"][index]["tool_call_id"]
        _results_of(steps[-1]).append(_result(message, call_id, copied))
    return steps


def _results_of(step: Object) -> list[Object]:
    results: list[Object] = step.setdefault("observation", {"results": []})["results"]
    return results


def _step(message: Message, copied: bool) -> Object:
    is_reply = message.role == "assistant"
    content = _content(message.content)
    thoughts = [part.text for part in message.content if isinstance(part, Reasoning) and is_reply]
    reasoning = "\n\n".join(filter(None, thoughts)) or None
    calls = [_call(call, index) for index, call in enumerate(message.tool_calls)]
    return known(
        timestamp=message.timestamp,
        source="agent" if is_reply else message.role,
        message=content,
        reasoning_content=reasoning,
        # ATIF allows them only in an agent's step.
        tool_calls=calls if is_reply else None,
        is_copied_context=copied or None,
        extra={OURS: _rest(message, read_content(content, reasoning)) | known(tool_calls=None if is_reply else calls)},
    )


def _result(message: Message, call_id: str | None, copied: bool) -> Object:
    content = _content(message.content)
    rest = _rest(message, read_content(content)) | known(timestamp=message.timestamp, copied=copied)
    if call_id is None or call_id != message.tool_call_id:
        rest["tool_call_id"] = message.tool_call_id
    return known(source_call_id=call_id, content=content, extra=known(is_error=message.is_error) | {OURS: rest})


def _rest(message: Message, carried: list[Part]) -> Object:
    content = None if carried == message.content else msgspec.to_builtins(message.content)
    return known(message_id=message.message_id, name=message.name, sent_as=message.sent_as, content=content)


def _call(call: ToolCall, index: int) -> Object:
    text = call.function.arguments
    arguments = arguments_object(text)
    rest = known(
        arguments=None if jsontext.as_text(arguments) == text else text,
        namespace=call.function.namespace,
        had_no_id=not call.id or None,
        had_no_name=not call.function.name or None,
    )
    written = {"tool_call_id": call.id or f"unnamed-{index + 1}", "function_name": call.function.name}
    return written | {"arguments": arguments} | known(extra=known(**{OURS: rest}))


def _content(parts: list[Part]) -> Any:
    written = [_part(part) for part in parts if not isinstance(part, Reasoning)]
    return written[0]["text"] if len(written) == 1 and "text" in written[0] else written or ""


def _part(part: Text | Media | Other) -> Object:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Other):
        return {"type": "text", "text": f"[{part.kind}]"}
    given = (
        part.mime_type
        or raster_type(part.data or "")
        or mimetypes.guess_type((part.uri or "").partition("?")[0])[0]
        or ""
    )
    kind, _, subtype = given.lower().partition("/")
    subtype = _SUBTYPES.get(subtype, subtype)
    path = part.uri or (part.data and f"data:{given};base64,{part.data}")
    if path and subtype in _MEDIA_TYPES.get(kind, ()):
        return {"type": kind, "source": {"media_type": f"{kind}/{subtype}", "path": path}}
    return {"type": "text", "text": f"[{part.modality}]"}


def _refer(step: Object, call_id: str | None, trajectory_id: str) -> None:
    results = _results_of(step)
    if (result := next((r for r in results if r.get("source_call_id") == call_id), None)) is None:
        results.append(result := {"source_call_id": call_id, "extra": {OURS: {"no_result": True}}})
    result.setdefault("subagent_trajectory_ref", []).append({"trajectory_id": trajectory_id})


def _parts(step: Object) -> list[Object]:
    contents = [step["message"], *(result.get("content") for result in step.get("observation", {}).get("results", []))]
    return [part for content in contents if isinstance(content, list) for part in content]


def _changed(value: msgspec.Struct, default: msgspec.Struct, left_out: set[str]) -> Object:
    names = (n for n in value.__struct_fields__ if n not in left_out and getattr(value, n) != getattr(default, n))
    return {name: msgspec.to_builtins(getattr(value, name)) for name in names}


def _tool(tool: ToolDefinition) -> Object:
    fields = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    function = tool.options | {key: value for key, value in fields.items() if value is not None}
    return {"type": "function", "function": function} if tool.type == "function" else {"type": tool.type, **function}
