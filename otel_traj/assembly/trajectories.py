"""A run's parts as one trajectory."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from operator import attrgetter

import msgspec

from otel_traj.assembly import letta_v1, pieces
from otel_traj.assembly.calls import Call
from otel_traj.assembly.duplicate_runs import without_copies
from otel_traj.assembly.evaluations import assign_evaluations, reward_among
from otel_traj.assembly.runs import RunParts, find_runs
from otel_traj.assembly.tree import Place, SpanKey, build_tree, span_key
from otel_traj.assembly.turns import build_turns
from otel_traj.document import (
    NATURAL_ENDINGS,
    Data,
    Failure,
    Feedback,
    Metadata,
    Status,
    ToolDefinition,
    Trajectory,
    Turn,
    format_time,
    trajectory_id,
)
from otel_traj.document.continuations import is_probably_last, is_unanswered_step
from otel_traj.document.endings import awaits_resumption, final_call
from otel_traj.document.outcome import PENDING, judge_outcome, user_request, with_totals
from otel_traj.document.recalled import recalled_ids, without_recalled
from otel_traj.document.record import with_feedback
from otel_traj.document.scores import RewardRange
from otel_traj.document.transcript import Transcript, main_or_all
from otel_traj.jsontext import plain_text
from otel_traj.observation import SEQUENCE_BLOCK, Evaluation, Observation, PlaybookUse, Run, RunLabels, ToolExecution

_LABELS = ("agent_id", "task", "group", "tags", "attributes")
_OF_ANY_SPAN = ("unreadable_span", "dropped_spans")


@dataclass(slots=True)
class Assembled:
    """A run's trajectory, with what a store needs to keep it up to date."""

    run_id: str
    # Every run id that a part of this run may have had while other spans were still missing.
    possible_ids: set[str]
    # The ids that Letta's V1 server gave. Another route may report one of those runs by itself, at any later time.
    hosted_ids: set[str]
    agent_id: str
    task: str | None
    tags: list[str]
    data: Data
    # Of `data`. It is kept because linking a run's calls again is a large part of storing it.
    transcript: Transcript
    start_ns: int
    end_ns: int
    # The evaluations that may be its reward, oldest first.
    rewards: list[Evaluation]
    feedback: list[Feedback]

    @property
    def reward(self) -> Evaluation | None:
        return reward_among(self.rewards)

    @property
    def id(self) -> str:
        return trajectory_id(self.run_id)

    @property
    def may_resume(self) -> bool:
        """The run has not ended, and late spans would still join it. Those of a bare loop join only for minutes."""
        metadata = self.data.metadata
        if metadata.status == "running":
            return metadata.run_type != "loop"
        return "no_root" in metadata.gaps or (metadata.run_type == "hosted" and "no_final_reply" in metadata.gaps)

    def trajectory(self, reward_range: RewardRange) -> Trajectory:
        record = Trajectory(
            id=self.id,
            agent_id=self.agent_id,
            task=self.task,
            tags=self.tags,
            reward=self.reward.value if self.reward else None,
            outcome_score=reward_range.score(self.reward.value) if self.reward else None,
            score_source="reward" if self.reward else None,
            created_at=format_time(self.start_ns),
            updated_at=format_time(self.end_ns),
            data=msgspec.to_builtins(self.data),
        )
        return with_feedback(record, self.feedback)


@dataclass(slots=True)
class Assembly:
    runs: list[Assembled]
    # Rewards and metrics whose run is not among these spans.
    unclaimed: list[Evaluation]


def assemble(observations: list[Observation], busy_traces: Container[str] = ()) -> Assembly:
    """The result is the same for any order and repetition of spans. More are expected in `busy_traces` only."""
    observations = without_copies(observations)
    tree = build_tree(pieces.resolve(letta_v1.resolve(observations)))
    runs = find_runs(tree)
    unclaimed = assign_evaluations([item for item in observations if type(item) is Evaluation], runs, tree)
    short = _short_of_spans(observations)
    assembly = Assembly([_assemble_run(run, busy_traces, short) for run in runs], unclaimed)
    # A run's place refers to itself, which would leave the whole tree to the garbage collector.
    for place in tree.values():
        place.outer_run = None
    return assembly


def give_by_conversation(assembly: Assembly) -> None:
    """Feedback on a conversation goes to the last of its runs that began before it, else to the first."""
    by_conversation: dict[str | None, list[Assembled]] = defaultdict(list)
    for run in sorted(assembly.runs, key=attrgetter("start_ns")):
        by_conversation[run.data.metadata.conversation_id].append(run)
    for given in assembly.unclaimed:
        if given.conversation_id and (runs := by_conversation[given.conversation_id]):
            run = next((run for run in reversed(runs) if run.start_ns <= given.end_ns), runs[0])
            if given.feedback:
                run.feedback.append(given.feedback)
            elif given.metric is None:
                run.rewards = sorted([*run.rewards, given], key=attrgetter("end_ns", "value"))


def _short_of_spans(observations: list[Observation]) -> set[SpanKey]:
    """The spans of every run whose numbering has a hole. The run's own span ends last, so its number is the count."""
    numbers: dict[tuple[str, int], dict[SpanKey, int]] = defaultdict(dict)
    for item in observations:
        if item.sequence:
            block, number = divmod(item.sequence, SEQUENCE_BLOCK)
            numbers[item.run_id or item.trace_id, block][span_key(item)] = number
    short = {run for (run, _), block in numbers.items() if len(set(block.values())) < max(block.values())}
    return {key for (run, _), block in numbers.items() if run in short for key in block}


def _assemble_run(run: RunParts, busy_traces: Container[str], short: set[SpanKey]) -> Assembled:
    turns, tools, gaps = build_turns(run)
    if short and any(span_key(place.node) in short for call in run.calls for place in call.places):
        gaps.add("dropped_spans")
    root = run.root.node if run.root and isinstance(run.root.node, Run) else None
    # The spans of an application around the calls tell how the run ended, but not when it began.
    timed = [run.root] if run.root and root else [p for p in run.places if isinstance(p.node, ToolExecution)]
    spans: list[Call | Place] = [*run.calls, *timed]
    start_ns, end_ns = min(span.start_ns for span in spans), max(span.end_ns for span in spans)
    data = Data(run_id=run.run_id, tools=tools, turns=turns)
    transcript = Transcript(data)
    data.metadata = metadata = with_totals(_metadata(run, gaps), transcript)
    metadata.start_time, metadata.end_time = format_time(start_ns), format_time(end_ns)
    metadata.duration_ns = end_ns - start_ns
    _set_ending(metadata, run, turns, tools, idle=not any(trace_id in busy_traces for trace_id in metadata.trace_ids))
    data.outcome = judge_outcome(metadata, transcript)
    labels = _labels(run, root)
    agent_id = labels.agent_id or _agent_id(run, root, turns)
    metadata.group, metadata.attributes = labels.group, labels.attributes | _playbook_attributes(run, agent_id)
    metadata.recalled_ids = recalled_ids(turns)
    task = without_recalled(labels.task) if labels.task else user_request(turns)
    return Assembled(
        run_id=run.run_id,
        possible_ids=run.possible_ids,
        hosted_ids=run.hosted_ids,
        agent_id=agent_id,
        task=plain_text(task) if task else None,
        tags=list(dict.fromkeys(labels.tags)),
        data=data,
        transcript=transcript,
        start_ns=start_ns,
        end_ns=end_ns,
        rewards=[given for given in run.evaluations if given.metric is None],
        feedback=[given.feedback for given in run.evaluations if given.feedback],
    )


def _labels(run: RunParts, root: Run | None) -> RunLabels:
    """Labels on the run's own span come first. It may be missing, or be a command's, which knows less than the code."""
    repeating = sorted((place for place in run.places if place.node.run_labels), key=attrgetter("start_ns"))
    found = [root or RunLabels(), *(place.node.run_labels for place in repeating)]
    given = {name: value for each in reversed(found) for name in _LABELS if (value := getattr(each, name))}
    return RunLabels(**given)


def _playbook_attributes(run: RunParts, agent_id: str) -> dict[str, str | int]:
    """Of each agent's playbook, the first version that the run was given."""
    uses: dict[str, PlaybookUse] = {}
    for place in sorted((p for p in run.places if p.node.playbook), key=lambda p: (p.start_ns, span_key(p.node))):
        if use := place.node.playbook:
            is_own = use.agent_id in (None, agent_id)
            uses.setdefault("otel_traj.playbook" if is_own else f"otel_traj.playbook.{use.agent_id}", use)
    return {
        f"{prefix}.{name}": value
        for prefix, use in uses.items()
        for name in ("version", "trial", "unit")
        if (value := getattr(use, name)) is not None
    }


def _metadata(run: RunParts, gaps: set[str]) -> Metadata:
    places = ([run.root] if run.root else []) + [place for call in run.calls for place in call.places]
    gaps = gaps | {gap for place in run.places if place.node.gaps for gap in _gaps_beside_the_calls(place)}
    trace_ids = [place.node.trace_id for place in places] + [t for hosted in run.hosted for t in hosted.trace_ids]
    metadata = Metadata(
        run_type=run.run_type,
        conversation_id=next((place.conversation_id for place in places if place.conversation_id), None),
        user_id=next((place.user_id for place in places if place.user_id), None),
        trace_ids=list(dict.fromkeys(trace_ids)),
        metrics={
            given.metric: given.value for given in run.evaluations if given.metric is not None and not given.feedback
        },
        gaps=sorted(gaps),
    )
    if others := run.user_ids - {metadata.user_id}:
        metadata.other_user_ids = sorted(others)
    if origin := next((call.facts.fork_of for call in run.calls if call.facts.fork_of), None):
        # The program names its origin's conversation again, which would gain this run and give it its feedback.
        metadata.fork_of, metadata.conversation_id = origin, None
    return metadata


def _gaps_beside_the_calls(place: Place) -> list[str]:
    """The gaps of a run's or a tool's span all count. Of any other span, only those in `_OF_ANY_SPAN` do."""
    gaps = place.node.gaps
    return gaps if isinstance(place.node, Run | ToolExecution) else [gap for gap in gaps if gap in _OF_ANY_SPAN]


def _set_ending(metadata: Metadata, run: RunParts, turns: list[Turn], tools: list[ToolDefinition], idle: bool) -> None:
    root = run.root.node if run.root else None
    hosted = root.hosted if root else None
    final = main_or_all(turns)[-1]
    # A server's run outlives the failure of a call that it made on the side.
    last = final if hosted else turns[-1]
    error: Failure | None = last.error or (root.error if root else None)
    has_answered = final_call(main_or_all(turns), tools) is not None
    broke_off, unfinished = final.stop_reason in PENDING, root is None
    if run.run_type in ("loop", "inferred"):
        # Nothing marks the end of such a run but its last reply.
        new, reply, _ = final.split()
        earlier = [message for turn in main_or_all(turns)[:-1] for message in turn.messages] + new
        if not (has_answered or (isinstance(root, Run) and root.stop_reason == "end_turn")):
            broke_off |= final.stop_reason == "tool_calls" or awaits_resumption(reply, final.stop_reason)
            broke_off |= bool(reply and final.stop_reason in NATURAL_ENDINGS and is_unanswered_step(earlier, reply))
        # Capture keeps the run's span open in case the agent refuses the answer, which would revise the run.
        if run.run_type == "loop" or has_answered or (reply and is_probably_last(earlier, reply)):
            unfinished = broke_off and (run.run_type == "loop" or root is None)
    if hosted:
        broke_off, unfinished = hosted.paused, hosted.paused or hosted.part != "end"
    status: Status
    if unfinished and not idle:
        status, stop_reason, error = "running", None, None
    elif root and root.cancelled:
        status, stop_reason = "failed" if last.error else "cancelled", "error" if last.error else "cancelled"
    elif error:
        status, stop_reason = "failed", "error"
    elif unfinished or broke_off or (isinstance(root, Run) and root.stop_reason == "interrupted"):
        status, stop_reason = "incomplete", None
    else:
        status, stop_reason = "cancelled" if final.stop_reason == "cancelled" else "completed", final.stop_reason
        stop_reason = "end_turn" if has_answered else stop_reason
    if isinstance(root, Run) and root.stop_reason and not last.error:
        stop_reason = root.stop_reason
    if status != "running" and (unfinished or broke_off):
        metadata.gaps = sorted([*metadata.gaps, "no_final_reply" if broke_off else "no_root"])
    metadata.status, metadata.stop_reason, metadata.error = status, stop_reason, error


def _agent_id(run: RunParts, root: Run | None, turns: list[Turn]) -> str:
    first = main_or_all(turns)[0]
    # A workflow's name is often the framework's default, so the agent that it began with comes first.
    named = (root.agent_name if root and root.run_type == "agent" else None) or first.agent
    return named or run.calls[0].facts.service or "unknown"
