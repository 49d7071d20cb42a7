"""A trajectory as one ATIF document, with a document embedded for each sub-agent."""

from collections.abc import Iterable
from typing import Any

import msgspec

from otel_traj.document import Message, Metadata, ToolDefinition, Trajectory, Turn
from otel_traj.formats.atif.fields import OURS, Object, known
from otel_traj.formats.atif.steps import results_of, steps_of
from otel_traj.formats.runs import around_reply, standard_data, thread_origins, whole_prompts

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
        self.origins = thread_origins(self.data.turns)
        self.steps: dict[str, list[Object]] = {"main": []}
        self.turns: dict[str, list[Turn]] = {"main": []}
        self.written: set[str | None] = set()
        pairs = zip(self.data.turns, whole_prompts(self.data), strict=True)
        replies = [self._add(number, turn, prompt) for number, (turn, prompt) in enumerate(pairs)]
        self.children: dict[str, list[str]] = {}
        for thread, origin in self.origins.items():
            if thread != "main":
                self.children.setdefault(self.data.turns[origin[0]].thread if origin else "main", []).append(thread)
            if origin:
                _refer(replies[origin[0]], origin[1], self._id(thread))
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
        new, reply, after = around_reply(turn)
        if isinstance(turn.prompt_message_ids, list):
            boundary = {"context_management": {"type": "compaction", "boundary": "replace"}, OURS: {"marker": True}}
            steps += [{"source": "system", "message": _REWRITTEN, "extra": boundary}, *steps_of(prompt, self.written)]
        else:
            steps += steps_of(new)
        self.written |= {message.message_id for message in turn.messages if message.message_id}
        step, *rest = steps_of([reply or Message("assistant", []), *after])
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
        )
        steps += [step, *rest]
        return step

    def _id(self, thread: str) -> str:
        return self.trajectory.id if thread == "main" else f"{self.trajectory.id}-{thread}"

    def _document(self, thread: str) -> Object:
        turns = self.turns[thread]
        name = self.trajectory.agent_id if thread == "main" else turns[0].agent or thread
        counted = self._turns_under(thread)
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
                total_prompt_tokens=_total(turn.input_tokens for turn in counted),
                total_completion_tokens=_total(turn.output_tokens for turn in counted),
                total_cached_tokens=_total(turn.cache_read_tokens for turn in counted),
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


def _refer(step: Object, call_index: int, trajectory_id: str) -> None:
    call_id = step["tool_calls"][call_index]["tool_call_id"]
    results = results_of(step)
    if (result := next((r for r in results if r.get("source_call_id") == call_id), None)) is None:
        results.append(result := {"source_call_id": call_id, "extra": {OURS: {"no_result": True}}})
    result.setdefault("subagent_trajectory_ref", []).append({"trajectory_id": trajectory_id})


def _parts(step: Object) -> list[Object]:
    contents = [step["message"], *(result.get("content") for result in step.get("observation", {}).get("results", []))]
    return [part for content in contents if isinstance(content, list) for part in content]


def _changed(value: msgspec.Struct, default: msgspec.Struct, left_out: set[str]) -> Object:
    names = (n for n in value.__struct_fields__ if n not in left_out and getattr(value, n) != getattr(default, n))
    return {name: msgspec.to_builtins(getattr(value, name)) for name in names}


def _total(counts: Iterable[int | None]) -> int | None:
    found = [count for count in counts if count is not None]
    return sum(found) if found else None


def _tool(tool: ToolDefinition) -> Object:
    fields = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    function = tool.options | {key: value for key, value in fields.items() if value is not None}
    return {"type": "function", "function": function} if tool.type == "function" else {"type": tool.type, **function}
