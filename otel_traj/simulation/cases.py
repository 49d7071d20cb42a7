"""What is simulated of each run: from which step, with which requests, and which other runs may answer its calls."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from otel_traj.document import Message, Reasoning, ToolDefinition, Trajectory, Turn
from otel_traj.document.record import raw_metadata
from otel_traj.errors import InvalidInputError
from otel_traj.formats.exporters.chat_messages import (
    Json,
    json_schema,
    with_call_ids,
    with_text_results,
    write_messages,
    write_tools,
)
from otel_traj.learning import Blame, Digest, StateTools, Step, analyse, digest
from otel_traj.learning.contrast import Agreement, Successes
from otel_traj.learning.tasks import tasks_of
from otel_traj.providers.values import items, mapping
from otel_traj.simulation.asking import TOKEN_LIMITS
from otel_traj.simulation.recordings import Recording, inferred_tools

# The recorded settings that are sent again, each with other APIs' names for it. `seed` is left out, since it would make
# all tries the same.
_KEPT_SETTINGS = {
    "temperature": (),
    "top_p": (),
    "stop": ("stop_sequences",),
    "max_tokens": ("max_output_tokens",),
    "max_completion_tokens": (),
}


@dataclass(frozen=True)
class Change:
    """What differs from the record. `start` counts from 1, as `show` does."""

    model: str
    system: str | None = None
    tools: list[ToolDefinition] | None = None
    # Fields to set in each request. A value of None removes the recorded setting.
    settings: dict[str, Any] = field(default_factory=dict)
    start: int | Literal["deciding"] = 1


@dataclass(frozen=True)
class Fault:
    """Why a run failed, and the successes that show what is right, if there are any."""

    kind: str
    blame: Blame
    run: Digest
    successes: Successes


class Skipped(Struct):
    id: str
    reason: str


@dataclass
class Case:
    """One run to simulate. `start` and other positions are indexes in `recording.steps`.

    `sources` are the runs whose results may answer tool calls, beginning with the run itself.
    """

    recording: Recording
    change: Change
    task: str
    start: int
    sources: list[Recording]
    failed: bool
    fault: Fault | None
    inferred_tools: list[ToolDefinition]

    @property
    def tools(self) -> list[ToolDefinition]:
        return self.change.tools or self.recording.data.tools or self.inferred_tools

    def history(self, position: int) -> list[Json]:
        return chat_messages(self.recording.steps[position].history)

    def request(self, position: int, history: list[Json]) -> Json:
        """The request that sends `history` with the system prompt, tools and settings of the step at `position`."""
        turn, first = self.recording.steps[position].turn, self.recording.steps[0]
        system = chat_messages(self.recording.steps[position].system)
        # An agent that was handed the run keeps its own instructions.
        if self.change.system is not None and turn.agent == first.turn.agent:
            system = [{"role": system[0]["role"] if system else "system", "content": self.change.system}]
        tools = self.tools
        if tools is self.recording.data.tools and isinstance(turn.tool_indexes, list):
            tools = [tool for index, tool in enumerate(tools) if index in turn.tool_indexes]
        request = _settings(turn, self.change)
        if tools:
            request["tools"] = [written for tool in tools for written in write_tools(tool)]
            request["tool_choice"] = _tool_choice(turn.settings)
            request["parallel_tool_calls"] = turn.settings.get("parallel_tool_calls")
        request |= self.change.settings | {"messages": system + history}
        return {name: value for name, value in request.items() if value is not None}


def chat_messages(messages: Sequence[Message]) -> list[Json]:
    """Messages as Chat Completions takes them, without the recorded model's reasoning, which many servers refuse."""
    bare = [replace(m, content=[part for part in m.content if not isinstance(part, Reasoning)]) for m in messages]
    return with_text_results(with_call_ids([piece for message in bare for piece in write_messages(message)], bare))


def _settings(turn: Turn, change: Change) -> Json:
    """The turn's recorded settings, as Chat Completions spells them."""
    given = turn.settings
    request = {
        name: next((given[each] for each in (name, *others) if each in given), None)
        for name, others in _KEPT_SETTINGS.items()
        if not (name in TOKEN_LIMITS and change.settings.keys() & TOKEN_LIMITS)
    }
    # The reasoning effort is kept only for the same model. Others have other levels, or refuse the field.
    if change.model in (turn.request_model, turn.model):
        request["reasoning_effort"] = given.get("reasoning_effort") or mapping(given.get("reasoning")).get("effort")
    return request | {"response_format": _response_format(given)}


def _response_format(given: Json) -> Json | None:
    if "type" in (chat := mapping(given.get("response_format"))):
        return chat
    # Responses has it in `text`, and Anthropic in `output_config`.
    found = mapping(
        mapping(given.get("text") or given.get("output_config")).get("format") or given.get("output_format")
    )
    if schema := found.get("schema") or given.get("response_json_schema") or given.get("response_schema"):
        named = {"name": "answer"} | {key: found[key] for key in ("name", "description", "strict") if key in found}
        return {"type": "json_schema", "json_schema": named | {"schema": json_schema(schema)}}
    is_json = found.get("type") == "json_object" or given.get("response_mime_type") == "application/json"
    return {"type": "json_object"} if is_json else None


def _tool_choice(settings: Json) -> Any:
    """The recorded tool choice for Chat Completions, whether it was sent there or to Responses, Anthropic or Gemini."""
    given, config = settings.get("tool_choice"), mapping(settings.get("tool_config"))
    if gemini := mapping(config.get("functionCallingConfig") or config.get("function_calling_config")):
        names = items(gemini.get("allowedFunctionNames") or gemini.get("allowed_function_names"))
        mode = str(gemini.get("mode")).lower()
        given = {"name": names[0]} if mode == "any" and len(names) == 1 else mode
    choice = mapping(given)
    if name := choice.get("name") or mapping(choice.get("function")).get("name"):
        return {"type": "function", "function": {"name": name}}
    return {"any": "required", "required": "required", "none": "none"}.get(str(choice.get("type", given)))


def cases_of(
    chosen: Sequence[Trajectory],
    others: Sequence[Trajectory],
    change: Change,
    state_tools: StateTools,
    *,
    allow_inexact: bool = False,
) -> tuple[list[Case], list[Skipped]]:
    """A case for each chosen run, or the reason why it is skipped.

    `others` are not simulated. They supply tool results, and show what the successful runs of a task do.
    """
    by_agent: dict[tuple[str, str], dict[str, Trajectory]] = defaultdict(dict)
    for run in (*others, *chosen):
        if not _is_fork(run):
            by_agent[run.organization_id, run.agent_id][run.id] = run
    agents = {key: _Agent(list(runs.values()), state_tools, allow_inexact) for key, runs in by_agent.items()}
    cases, skipped = [], []
    for run in chosen:
        try:
            if _is_fork(run):
                raise InvalidInputError("it is a fork, whose first steps are another run's")
            cases.append(agents[run.organization_id, run.agent_id].case(run.id, change))
        except InvalidInputError as error:
            skipped.append(Skipped(run.id, str(error)))
    return cases, skipped


def _is_fork(run: Trajectory) -> bool:
    return bool(raw_metadata(run).get("fork_of"))


class _Agent:
    def __init__(self, runs: list[Trajectory], state_tools: StateTools, allow_inexact: bool) -> None:
        self._digests = {run.id: digest(run) for run in sorted(runs, key=lambda run: run.id)}
        tasks, _ = tasks_of(self._digests.values())
        self._agreement = Agreement(tasks, state_tools)
        self._tries = {run.id: tries for tries in tasks for run in tries}
        modes = analyse(self._digests.values(), state_tools).modes
        self._blames = {blame.id: (mode.kind, blame) for mode in modes for blame in mode.runs}
        self._recordings: dict[str, Recording] = {}
        self._refusals: dict[str, str] = {}
        self._by_task: dict[str, list[Recording]] = defaultdict(list)
        changes_state = partial(_changes_state, state_tools, self._agreement)
        # Sorted by id, so that a resumed simulation takes each result from the same run.
        for run in sorted(runs, key=lambda run: run.id):
            try:
                self._recordings[run.id] = recording = Recording(run, changes_state, allow_inexact=allow_inexact)
                self._by_task[self._task(run.id)].append(recording)
            except InvalidInputError as error:
                self._refusals[run.id] = str(error)
        self._inferred_tools = cache(self._infer_tools)

    def case(self, run_id: str, change: Change) -> Case:
        if run_id in self._refusals:
            raise InvalidInputError(self._refusals[run_id])
        recording, task, fault = self._recordings[run_id], self._task(run_id), self._fault(run_id)
        tries = (other for other in self._by_task[task] if other is not recording and other.may_answer_for(recording))
        failed = self._digests[run_id].failed
        # A log leaves out the tools that were offered, whether or not the model called any.
        is_logged = recording.data.metadata.run_type == "imported" or any(step.calls for step in recording.steps)
        lacks_tools = is_logged and not (change.tools or recording.data.tools)
        inferred = self._inferred_tools(recording.users) if lacks_tools else []
        start = _start(recording, change, failed, fault)
        case = Case(recording, change, task, start, [recording, *tries], failed, fault, inferred)
        # Building the requests now finds content that Chat Completions cannot hold, before any call is paid for.
        for position in _whole_prompts(recording, start):
            case.request(position, case.history(position))
        return case

    def _task(self, run_id: str) -> str:
        run = self._digests[run_id]
        return repr((run.agent_id, run.group, None if run.group else self._tries.get(run_id, [run])[0].id))

    def _fault(self, run_id: str) -> Fault | None:
        if run_id not in self._blames:
            return None
        kind, blame = self._blames[run_id]
        tries, twin = self._tries[run_id], self._digests[blame.twin or run_id]
        # The twin is of a similar task if this one has no success.
        successes = Successes(tries if twin in tries else [twin], self._agreement, with_arguments=twin in tries)
        return Fault(kind, blame, self._digests[run_id], successes)

    def _infer_tools(self, users: frozenset[str]) -> list[ToolDefinition]:
        # The keys of an argument may be a user's text, so other users' runs are not read.
        return inferred_tools(each for each in self._recordings.values() if each.users <= users)


def _changes_state(state_tools: StateTools, agreement: Agreement, step: Step) -> bool:
    """Whether a call changes state.

    Unlike in failure modes, a write on which successes disagree counts too, since it alters what later reads return.
    """
    said = state_tools.says(step.tool)
    return step.effect in ("write", "handoff") or agreement.changes_state(step) if said is None else said


def _start(recording: Recording, change: Change, failed: bool, fault: Fault | None) -> int:
    if change.start != "deciding":
        turn = change.start - 1
    elif fault and fault.blame.turn is not None:
        turn = fault.blame.turn
    else:
        raise InvalidInputError("no step is known to have decided it" if failed else "it did not fail")
    if turn >= len(recording.data.turns):
        raise InvalidInputError(f"it has no step {change.start}")
    # If the turn is a sub-agent's, the simulation starts at the step that called the sub-agent.
    return max((position for position, step in enumerate(recording.steps) if step.index <= turn), default=0)


def _whole_prompts(recording: Recording, start: int) -> Iterator[int]:
    """The steps whose prompts, between them, hold every message from `start` on."""
    steps = recording.steps
    return (at for at in range(start, len(steps)) if at + 1 == len(steps) or steps[at + 1].added is None)
